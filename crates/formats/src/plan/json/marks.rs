//! Decodes `after_unknown`, `before_sensitive` and `after_sensitive`: trees with the shape of a value, in which `true`
//! marks an unknown or sensitive part.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::expansion::can_expand_paths;
use crate::{Path, ReadError, Step, Value};

/// Returns `Null` without parsing for a tree that has no mark, as most do.
pub fn parse_tree(json: Option<&RawValue>) -> Result<Value, ReadError> {
    super::parse_value(json.filter(|json| json.get().contains("true")))
}

fn has_mark(marks: &Value) -> bool {
    matches!(marks, Value::Bool(true))
        || marks.items().iter().any(has_mark)
        || marks.entries().iter().any(|(_, marks)| has_mark(marks))
}

/// Sets the marked parts of `value` to `Unknown`. JSON plans omit an unknown map entry, and write `null` for an unknown
/// list item.
pub fn set_unknown(value: &mut Value, marks: &Value) {
    match (&mut *value, marks) {
        (_, Value::Bool(true)) => *value = Value::Unknown,
        (Value::Null, Value::List(_) | Value::Map(_)) if has_mark(marks) => {
            *value = if marks.items().is_empty() { Value::Map(Vec::new()) } else { Value::List(Vec::new()) };
            set_unknown(value, marks);
        }
        (Value::List(items), Value::List(marks)) => {
            items.resize(items.len().max(marks.len()), Value::Null);
            items.iter_mut().zip(marks).for_each(|(item, marks)| set_unknown(item, marks));
        }
        (Value::Map(entries), Value::Map(marks)) => {
            let mut merged: BTreeMap<_, _> = entries.drain(..).collect();
            for (key, marks) in marks.iter().filter(|(_, marks)| has_mark(marks)) {
                set_unknown(merged.entry(key.clone()).or_default(), marks);
            }
            entries.extend(merged);
        }
        _ => {}
    }
}

/// Returns the marked paths of `trees`. An attribute that fails [`can_expand_paths`] is marked as a whole.
pub fn list_paths(trees: &[Option<&RawValue>]) -> Result<Vec<Path>, ReadError> {
    let mut paths = Vec::new();
    for &tree in trees {
        match parse_tree(tree)? {
            Value::Map(attributes) => {
                for (name, marks) in attributes.into_iter().filter(|(_, marks)| has_mark(marks)) {
                    let marks = if can_expand_paths(&name, &marks) { marks } else { Value::Bool(true) };
                    collect_paths(&marks, &mut vec![Step::Key(name)], &mut paths);
                }
            }
            marks => paths.extend(has_mark(&marks).then(Path::default)),
        }
    }
    Ok(paths)
}

fn collect_paths(marks: &Value, steps: &mut Vec<Step>, paths: &mut Vec<Path>) {
    paths.extend(matches!(marks, Value::Bool(true)).then(|| Path(steps.clone())));
    let items = marks.items().iter().enumerate().map(|(index, marks)| (Step::Index(index), marks));
    let entries = marks.entries().iter().map(|(key, marks)| (Step::Key(key.clone()), marks));
    for (step, marks) in items.chain(entries) {
        steps.push(step);
        collect_paths(marks, steps, paths);
        steps.pop();
    }
}
