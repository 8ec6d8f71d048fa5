//! Finds the paths at which two values differ.

use foldhash::{HashMap, HashMapExt, HashSet};
use itertools::{EitherOrBoth, Itertools};
use tfchurn_formats::expansion::can_expand_paths;
use tfchurn_formats::{Path, Step, Value};

use crate::facts::value_digest::normalize_name;

/// One difference. Its values are scalars, unless a whole collection is unknown, sensitive or reordered.
pub struct Leaf<'a> {
    pub path: Path,
    pub before: &'a Value,
    pub after: &'a Value,
    /// The leaf is part of an entry that is added to or removed from a list with other entries.
    pub is_list_member: bool,
    /// An index in `path` may differ from the one in the resulting state.
    pub is_realigned: bool,
}

/// The flags that a [`Leaf`] inherits from its enclosing lists.
#[derive(Clone, Copy, Default)]
struct ListPosition {
    is_list_member: bool,
    is_realigned: bool,
}

#[derive(Default)]
struct ValueDiffer<'a> {
    sensitive_paths: HashSet<Path>,
    /// Whether an empty value differs from a missing one, as it does inside a JSON document.
    is_strict: bool,
    path: Path,
    leaves: Vec<Leaf<'a>>,
}

/// Returns the differences between two sets of resource attributes. No path extends below a `sensitive` one.
pub fn diff_attributes<'a>(before: &'a Value, after: &'a Value, sensitive: &[Path]) -> Vec<Leaf<'a>> {
    let mut differ =
        ValueDiffer { sensitive_paths: sensitive.iter().map(strip_indexes).collect(), ..ValueDiffer::default() };
    differ.walk(before, after, ListPosition::default());
    differ.leaves
}

/// Returns the differences inside one value. The paths are part of the value, so they must not be stored.
pub fn diff_document<'a>(before: &'a Value, after: &'a Value) -> Vec<Leaf<'a>> {
    let mut differ = ValueDiffer { is_strict: true, ..ValueDiffer::default() };
    differ.walk(before, after, ListPosition::default());
    differ.leaves
}

/// Removes the indexes from `path`, because the forms of a plan order a set's entries differently.
pub fn strip_indexes(path: &Path) -> Path {
    Path(path.0.iter().filter(|step| matches!(step, Step::Key(_))).cloned().collect())
}

impl<'a> ValueDiffer<'a> {
    fn walk(&mut self, before: &'a Value, after: &'a Value, position: ListPosition) {
        let both_empty = before.is_empty() && after.is_empty();
        if before == after && !has_hidden(after) || both_empty && !self.is_strict {
            return;
        }
        let should_expand = !both_empty
            && (self.sensitive_paths.is_empty() || !self.sensitive_paths.contains(&strip_indexes(&self.path)))
            && [before, after].into_iter().all(|value| self.can_expand(value));
        match (before, after) {
            (Value::Map(_), Value::Map(_) | Value::Null) | (Value::Null, Value::Map(_)) if should_expand => {
                self.walk_maps(before, after, position);
            }
            (Value::List(_), Value::List(_) | Value::Null) | (Value::Null, Value::List(_)) if should_expand => {
                self.walk_lists(before, after, position);
            }
            _ if !self.is_strict && before.as_text().is_some() && before.as_text() == after.as_text() => {}
            _ => self.push(before, after, position),
        }
    }

    /// Applies [`can_expand_paths`] once to a whole document, or once to each attribute of a resource.
    fn can_expand(&self, value: &Value) -> bool {
        match (&self.path.0[..], self.is_strict) {
            ([], true) => can_expand_paths("", value),
            ([Step::Key(name)], false) => can_expand_paths(name, value),
            ([], false) => matches!(value, Value::Map(_)) || can_expand_paths("", value),
            _ => true,
        }
    }

    fn push(
        &mut self,
        before: &'a Value,
        after: &'a Value,
        ListPosition { is_list_member, is_realigned }: ListPosition,
    ) {
        // A value that is not expanded is unknown, or hidden, if any part of it is.
        let is_hidden = |value: &Value| has_hidden(value) && !matches!(value, Value::EncodedJson(_));
        let before = if is_hidden(before) { &Value::Sensitive } else { before };
        let after = match after {
            _ if has_unknown(after) => &Value::Unknown,
            _ if is_hidden(after) => &Value::Sensitive,
            _ => after,
        };
        self.leaves.push(Leaf { path: self.path.clone(), before, after, is_list_member, is_realigned });
    }

    fn descend(&mut self, step: Step, before: &'a Value, after: &'a Value, position: ListPosition) {
        self.path.0.push(step);
        self.walk(before, after, position);
        self.path.0.pop();
    }

    fn walk_maps(&mut self, before: &'a Value, after: &'a Value, position: ListPosition) {
        let sorted = |value: &'a Value| value.entries().iter().sorted_by(|a, b| a.0.cmp(&b.0));
        for pair in sorted(before).merge_join_by(sorted(after), |a, b| a.0.cmp(&b.0)) {
            let (key, old, new) = match pair {
                EitherOrBoth::Both((key, old), (_, new)) => (key, old, new),
                EitherOrBoth::Left((key, old)) => (key, old, &Value::Null),
                EitherOrBoth::Right((key, new)) => (key, &Value::Null, new),
            };
            if old != new || has_hidden(new) {
                self.descend(Step::Key(key.clone()), old, new, position);
            }
        }
    }

    /// Ignores the entries that both lists have, and pairs the others by similarity.
    fn walk_lists(&mut self, before: &'a Value, after: &'a Value, position: ListPosition) {
        let (old, new) = (before.items(), after.items());
        if let ([old], [new]) = (old, new) {
            return self.descend(Step::Index(0), old, new, position);
        }
        let (mut removed, added) = find_unmatched_indexes(old, new);
        if removed.is_empty() && added.is_empty() {
            let is_reordered = old.iter().zip(new).any(|(old, new)| format_canonical(old) != format_canonical(new));
            if is_reordered {
                self.push(before, after, position);
            }
            return;
        }
        let is_entry = !old.is_empty() && !new.is_empty() || old.iter().chain(new).all(|item| item.as_text().is_some());
        let unmatched = ListPosition { is_list_member: position.is_list_member || is_entry, is_realigned: true };
        let leaf_count = self.leaves.len();
        removed.reverse();
        for index in added {
            match take_most_similar(&mut removed, old, &new[index]) {
                Some(from) => {
                    let is_realigned = position.is_realigned || from != index || old.len() != new.len();
                    self.descend(
                        Step::Index(index),
                        &old[from],
                        &new[index],
                        ListPosition { is_realigned, ..position },
                    );
                }
                None => self.descend(Step::Index(index), &Value::Null, &new[index], unmatched),
            }
        }
        for index in removed.into_iter().rev() {
            self.descend(Step::Index(index), &old[index], &Value::Null, unmatched);
        }
        // An empty block was added or removed.
        if self.leaves.len() == leaf_count && (old.is_empty() || new.is_empty()) {
            self.push(before, after, position);
        }
    }
}

/// Whether any part of `value` is hidden. A text plan prints a hidden value only where it changes.
fn has_hidden(value: &Value) -> bool {
    contains_part(value, |part| matches!(part, Value::Sensitive))
}

pub fn has_unknown(value: &Value) -> bool {
    contains_part(value, |part| matches!(part, Value::Unknown))
}

fn contains_part(value: &Value, predicate: fn(&Value) -> bool) -> bool {
    predicate(value)
        || matches!(value, Value::EncodedJson(inner) if contains_part(inner, predicate))
        || value
            .items()
            .iter()
            .chain(value.entries().iter().map(|entry| &entry.1))
            .any(|part| contains_part(part, predicate))
}

/// Returns the indexes of the entries that only `old` has, and of those that only `new` has.
fn find_unmatched_indexes(old: &[Value], new: &[Value]) -> (Vec<usize>, Vec<usize>) {
    if old.is_empty() || new.is_empty() {
        return ((0..old.len()).collect(), (0..new.len()).collect());
    }
    let mut pending: HashMap<String, Vec<usize>> = HashMap::with_capacity(old.len());
    for (index, item) in old.iter().enumerate().rev() {
        pending.entry(format_canonical(item)).or_default().push(index);
    }
    let added = new
        .iter()
        .positions(|item| has_hidden(item) || pending.get_mut(&format_canonical(item)).and_then(Vec::pop).is_none())
        .collect();
    (pending.into_values().flatten().sorted_unstable().collect(), added)
}

/// Removes and returns the index of the `old` entry that is most similar to `item`. `removed` is in descending order,
/// and only its last few indexes are candidates.
fn take_most_similar(removed: &mut Vec<usize>, old: &[Value], item: &Value) -> Option<usize> {
    const MAX_CANDIDATES: usize = 16;
    const MAX_NEW_FIELDS: usize = 32;
    /// Bounds the linear search in an old entry, which can stay a candidate for every new one.
    const MAX_OLD_FIELDS: usize = 256;
    let get_similarity = |other: &Value| match (other.as_text(), item.as_text()) {
        (Some(other), Some(text)) => usize::from(normalize_name(other) == normalize_name(text)),
        _ => item
            .entries()
            .iter()
            .take(MAX_NEW_FIELDS)
            .filter(|field| !field.1.is_empty() && other.entries().iter().take(MAX_OLD_FIELDS).any(|old| old == *field))
            .count(),
    };
    let best = (removed.len().saturating_sub(MAX_CANDIDATES)..removed.len())
        .max_by_key(|index| get_similarity(&old[removed[*index]]))?;
    Some(removed.remove(best))
}

/// Formats `value` so that equal values give equal strings, ignoring key order and empty entries.
pub fn format_canonical(value: &Value) -> String {
    let mut text = String::new();
    write_canonical(value, &mut text);
    text
}

/// Like [`format_canonical`], but also ignores list order and a list around a single entry.
pub fn format_unordered(value: &Value) -> String {
    let parts = match value {
        Value::EncodedJson(inner) => return format_unordered(inner),
        Value::List(items) => {
            items.iter().filter(|item| !matches!(item, Value::Null)).map(format_unordered).collect_vec()
        }
        Value::Map(entries) => entries
            .iter()
            .filter(|entry| !entry.1.is_empty())
            .map(|(key, entry)| format!("({key} {})", format_unordered(entry)))
            .collect(),
        scalar => return format_canonical(scalar),
    };
    match <[String; 1]>::try_from(parts) {
        Ok([only]) => only,
        Err(parts) => format!("[{}]", parts.iter().sorted().join("\"")),
    }
}

fn write_canonical(value: &Value, output: &mut String) {
    match value {
        Value::EncodedJson(inner) => write_canonical(inner, output),
        Value::List(items) => {
            output.push('[');
            for item in items {
                write_canonical(item, output);
                output.push('"');
            }
            output.push(']');
        }
        Value::Map(entries) => {
            output.push('{');
            for (key, entry) in entries.iter().filter(|entry| !entry.1.is_empty()).sorted_by(|a, b| a.0.cmp(&b.0)) {
                output.extend([key, " "]);
                write_canonical(entry, output);
                output.push('"');
            }
            output.push('}');
        }
        Value::Unknown => output.push('?'),
        scalar => output.push_str(scalar.as_text().unwrap_or_default()),
    }
}

/// Returns up to `limit` non-empty scalars of `value`, in depth-first order.
pub fn collect_scalars(value: &Value, limit: usize) -> Vec<&str> {
    let (mut found, mut pending) = (Vec::new(), vec![value]);
    while let Some(value) = pending.pop().filter(|_| found.len() < limit) {
        match value {
            Value::EncodedJson(inner) => pending.push(inner),
            Value::List(items) => pending.extend(items.iter().rev()),
            Value::Map(entries) => pending.extend(entries.iter().rev().map(|entry| &entry.1)),
            scalar => found.extend(scalar.as_text().filter(|text| !text.is_empty())),
        }
    }
    found
}
