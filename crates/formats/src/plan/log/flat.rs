//! Takes the attribute lines of a 0.11 plan, such as `tags.team: "old" => "new" (forces new resource)`, and returns
//! nested values and the paths that force replacement.

use compact_str::CompactString;
use itertools::Itertools;

use super::token;
use crate::limits::MAX_DEPTH;
use crate::plan::{Action, Change};
use crate::{Path, ReadError, Step, Value};

struct Attribute {
    key: String,
    before: Value,
    after: Value,
    forces_replacement: bool,
}

#[derive(Default)]
pub struct FlatDiff(Vec<Attribute>);

/// The part of an attribute's key below the current level, and the attribute.
type Row<'a> = (&'a str, &'a Attribute);

impl FlatDiff {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Ignores a `line` that is not an attribute.
    pub fn read_line(&mut self, line: &str) -> Result<(), ReadError> {
        let Some((key, values)) = line.split_once(": ") else { return Ok(()) };
        let values = values.trim_start();
        if !key.starts_with(char::is_alphabetic) || !values.starts_with(['"', '<']) {
            return Ok(());
        } else if key.matches('.').count() > MAX_DEPTH {
            return Err(ReadError::TooDeep);
        }
        let (first, rest) = token::parse_scalar(values);
        let (before, (after, annotations)) = match rest.strip_prefix(" => ") {
            Some(new) => (first, token::parse_scalar(new)),
            None => (Value::Null, (first, rest)),
        };
        // An absent value is printed as empty, and a value that depends on another resource as its expression.
        let [before, mut after] = [before, after].map(|value| if value.is_empty() { Value::Null } else { value });
        if after.as_text().is_some_and(|text| text.contains("${")) && before != after {
            after = Value::Unknown;
        }
        // `id` is marked in every replacement, whatever the cause.
        let forces_replacement = key != "id" && annotations.contains("(forces new resource)");
        self.0.push(Attribute { key: key.into(), before, after, forces_replacement });
        Ok(())
    }

    pub fn finish(self, change: &mut Change) {
        let rows: Vec<Row<'_>> = self.0.iter().map(|attribute| (attribute.key.as_str(), attribute)).collect();
        (change.before, change.after) = unflatten(&rows, &mut Vec::new(), change);
        if change.action == Action::Replace && change.replace_paths.len() > 1 {
            // The size of a map is marked in addition to its changed keys, so keep only the deepest paths.
            change.replace_paths.sort();
            change.replace_paths.reverse();
            change.replace_paths.dedup_by(|outer, inner| inner.starts_with(outer));
        }
    }
}

/// Builds the values before and after from `rows`, which have the key prefix `steps`, and adds their marked paths to
/// `change`. Terraform sorts the keys, so the rows with one name are adjacent.
fn unflatten(rows: &[Row<'_>], steps: &mut Vec<Step>, change: &mut Change) -> (Value, Value) {
    let own_row = rows.iter().find(|(rest, _)| matches!(*rest, "" | "#" | "%"));
    if let Some((rest, attribute)) = own_row {
        change.replace_paths.extend(attribute.forces_replacement.then(|| Path(steps.clone())));
        if rest.is_empty() {
            return (attribute.before.clone(), attribute.after.clone());
        }
    }
    let inner = rows.iter().filter(|(rest, _)| !matches!(*rest, "" | "#" | "%"));
    let has_only_indexes = || inner.clone().all(|(rest, _)| rest.starts_with(is_index_character));
    let is_list = !steps.is_empty() && own_row.map_or_else(has_only_indexes, |(rest, _)| *rest == "#");
    // The keys of a map can contain dots.
    let is_map = own_row.is_some_and(|(rest, _)| *rest == "%");
    let split = inner.map(|&(rest, row)| (rest.split_once('.').filter(|_| !is_map).unwrap_or((rest, "")), row));
    let mut sides: [Vec<(CompactString, Value)>; 2] = Default::default();
    for (position, (name, group)) in split.chunk_by(|((name, _), _)| *name).into_iter().enumerate() {
        // The index of an item in a set is a hash of its value.
        steps.push(if is_list { Step::Index(position) } else { Step::Key(name.into()) });
        let values = unflatten(&group.map(|((_, rest), row)| (rest, row)).collect_vec(), steps, change);
        steps.pop();
        for (side, value) in sides.iter_mut().zip([values.0, values.1]) {
            side.extend((is_list || !value.is_empty()).then(|| (name.into(), value)));
        }
    }
    let [before, after] = sides.map(|side| match is_list {
        true => Value::List(side.into_iter().map(|(_, item)| item).collect()),
        false => Value::Map(side),
    });
    let is_unknown = own_row.is_some_and(|(_, size)| matches!(size.after, Value::Unknown));
    (before, if is_unknown { Value::Unknown } else { after })
}

fn is_index_character(character: char) -> bool {
    character.is_ascii_digit() || character == '~'
}
