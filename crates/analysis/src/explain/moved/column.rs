//! Reads one attribute of all instances of a counted block, as candidates for their `for_each` keys.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use tfchurn_formats::config::{Config, Origin, ValueSources};
use tfchurn_formats::plan::{Action, Change, Plan};
use tfchurn_formats::{Path, Value};

use super::StateVersion;
use crate::fix::keys::{Column, KeyForm, MAX_COLUMNS, shorten_resource_paths};
use crate::fix::leaves::list_leaves;
use crate::fix::printable;

/// The maximum number of substrings of a value that are tried as the list element.
const MAX_TRIES: usize = 8;

/// What the plan shows of one resource instance.
#[derive(Clone, Copy, Default)]
pub struct Row<'p> {
    pub is_in_state: bool,
    pub change: Option<&'p Change>,
    /// The attributes of the object that is there now. A text plan has none for an unchanged one.
    pub before: Option<&'p Value>,
    pub id: Option<&'p str>,
}

impl Row<'_> {
    pub fn exists(&self, version: StateVersion) -> bool {
        match (self.change, version) {
            (None, _) => self.is_in_state || self.before.is_some(),
            (Some(change), StateVersion::BeforeApply) => change.action != Action::Create,
            (Some(change), StateVersion::AfterApply) => !matches!(change.action, Action::Delete | Action::Forget),
        }
    }
}

pub struct Attribute<'p> {
    name: String,
    path: Path,
    /// The key of each row for which the plan shows one, by [`StateVersion`].
    keys: [Vec<Option<&'p str>>; 2],
    form: KeyForm,
    is_in_ids: bool,
    /// Lower is better.
    pub rank: (bool, usize),
}

impl<'p> Attribute<'p> {
    /// Returns the keys of the rows at `indexes`, or `None` when they are not safe to print.
    pub fn to_column(&self, version: StateVersion, indexes: &[usize]) -> Option<Column<'p>> {
        let keys = indexes.iter().map(|index| self.keys[version as usize][*index]).collect_vec();
        let is_printable = printable::are_printable(&self.path, &keys, self.is_in_ids);
        is_printable.then(|| Column { attribute: self.name.clone(), keys, form: self.form, tier: 0 })
    }
}

/// The prefix and the suffix around the part of a value that differs between instances.
#[derive(Clone, Copy, Default)]
struct Affixes<'p>(&'p str, &'p str);

impl<'p> Affixes<'p> {
    /// Returns the affixes of each occurrence of `part` in `text`.
    fn list_around(text: &'p str, part: &str) -> Vec<Self> {
        text.match_indices(part)
            .take(MAX_TRIES)
            .map(|(start, _)| Self(&text[..start], &text[start + part.len()..]))
            .collect()
    }

    fn strip(self, text: &str) -> Option<&str> {
        text.strip_prefix(self.0)?.strip_suffix(self.1).filter(|part| !part.is_empty())
    }
}

/// Returns `None` when the attribute may be secret. `inner` is the resource's address inside a module call.
pub fn read_attribute<'p>(
    plan: &Plan,
    config: &Config,
    rows: &[Row<'p>],
    sample: &Change,
    inner: &str,
    path: Path,
) -> Option<Attribute<'p>> {
    let changes = || rows.iter().filter_map(|row| row.change);
    if changes().flat_map(|change| &change.sensitive_paths).any(|marked| path.starts_with(marked)) {
        return None;
    }
    let planned = rows.iter().map(|row| row.change?.after.get_path(&path).as_text()).collect_vec();
    let configured = planned.iter().copied().flatten().collect_vec();
    let stored =
        rows.iter().enumerate().filter_map(|(index, row)| Some((index, row.before?.get_path(&path).as_text()?)));
    let stored = normalize_stored_values(stored.collect(), &configured);

    let makeup = config.trace_with_constants(&sample.address, &path);
    let source_values = collect_source_values(plan, &makeup);
    let affixes = find_element_affixes(&configured, &stored, &source_values);
    let mut keys = (0..rows.len()).map(|index| stored.get(&index).copied()).chain(planned).collect_vec();
    keys.iter_mut().flatten().for_each(|key| *key = affixes.and_then(|affixes| affixes.strip(key)).unwrap_or(key));
    let is_shortened = shorten_resource_paths(&mut keys, affixes.is_some());
    let (planned, mut before) = (keys.split_off(rows.len()), keys);
    let is_in_ids = fill_from_ids(&mut before, rows);
    let after = itertools::izip!(rows, &before, planned).map(|(row, before, planned)| {
        if row.change.is_none_or(|change| change.action == Action::Move) { *before } else { planned }
    });
    let keys = [before.clone(), after.collect_vec()];
    if keys.iter().flatten().flatten().any(|key| source_values.get(*key) == Some(&true)) {
        return None;
    }

    let form = match affixes {
        _ if is_shortened => KeyForm::LastSegment,
        Some(_) if is_only_list_value(rows, &keys[StateVersion::BeforeApply as usize], sample) => KeyForm::ListElement,
        Some(_) => KeyForm::ListPart,
        None => KeyForm::Whole,
    };
    let is_indexed = makeup.trace.origins.iter().any(|(origin, _)| *origin == Origin::CountIndex);
    let rank = (!is_indexed, printable::get_name_rank(&path).unwrap_or(usize::MAX));
    let name = if inner.is_empty() { path.to_string() } else { format!("{inner}.{path}") };
    Some(Attribute { name, path, keys, form, is_in_ids, rank })
}

/// The arguments that the change gives a new value. An unknown one is an argument only if it forces the replacement.
pub fn list_changed_arguments(change: &Change) -> Vec<Path> {
    let before: HashMap<_, _> = list_leaves(&change.before).into_iter().collect();
    let is_argument = |path: &Path, new: &Value| {
        *new != Value::Unknown || change.replace_paths.iter().take(MAX_COLUMNS).any(|forcing| path.starts_with(forcing))
    };
    let leaves = list_leaves(&change.after).into_iter();
    let changed = leaves.filter(|(path, new)| before.get(path).is_some_and(|old| old != new) && is_argument(path, new));
    changed.map(|(path, _)| path).collect()
}

/// Whether every argument that shifts in `sample` contains its key, as it must when the list consists of strings.
fn is_only_list_value(rows: &[Row], keys: &[Option<&str>], sample: &Change) -> bool {
    let index = rows.iter().position(|row| row.change.is_some_and(|change| change.address == sample.address));
    index.and_then(|index| keys[index]).is_some_and(|key| {
        let contains_key = |path: &Path| sample.before.get_path(path).as_text().is_some_and(|old| old.contains(key));
        list_changed_arguments(sample).iter().take(MAX_COLUMNS).all(contains_key)
    })
}

/// Converts `stored` values to the case and the length that `configured` values have, such as a name for a path.
fn normalize_stored_values<'p>(
    mut stored: BTreeMap<usize, &'p str>,
    configured: &[&'p str],
) -> BTreeMap<usize, &'p str> {
    let exact: HashSet<&str> = configured.iter().copied().collect();
    let by_lowercase: HashMap<String, &str> = configured.iter().map(|text| (text.to_lowercase(), *text)).collect();
    let get_suffix = |text: &'p str, slash_count: usize| {
        text.rmatch_indices('/').nth(slash_count).map_or(text, |(slash, _)| &text[slash + 1..])
    };
    let is_unmatched = |text: &str| !exact.contains(text);
    let slash_count = configured.first().map(|text| text.matches('/').count()).filter(|slash_count| {
        stored
            .values()
            .any(|text| is_unmatched(text) && by_lowercase.contains_key(&get_suffix(text, *slash_count).to_lowercase()))
    });
    for text in stored.values_mut().filter(|text| is_unmatched(text)) {
        let short = slash_count.map_or(*text, |slash_count| get_suffix(text, slash_count));
        *text = by_lowercase.get(&short.to_lowercase()).unwrap_or(&short);
    }
    stored
}

/// The literals and variable values that the attribute may be made from, and whether each has a secret's name.
fn collect_source_values(plan: &Plan, makeup: &ValueSources) -> HashMap<String, bool> {
    let constants = makeup.constants.iter().filter_map(|constant| Some((constant.value.as_text()?.to_owned(), false)));
    let mut source_values: HashMap<_, _> = constants.collect();
    let origins: HashSet<_> = makeup.trace.origins.iter().map(|(origin, _)| origin).collect();
    // A JSON plan has the variables, but no source that says which are used.
    let is_used = |name: &str| plan.modules.is_empty() || origins.contains(&Origin::Variable(name.to_owned()));
    for (name, value) in plan.variables.entries().iter().filter(|(name, _)| is_used(name)) {
        for (path, leaf) in list_leaves(value) {
            let is_secret = printable::contains_secret_word(name) || printable::is_secret_path(&path);
            *source_values.entry(leaf.as_text().unwrap_or_default().to_owned()).or_default() |= is_secret;
        }
    }
    source_values
}

/// Finds the text that the configuration puts around each element of its list, as in `"user:${var.people[count.index]}"`.
fn find_element_affixes<'p>(
    configured: &[&'p str],
    stored: &BTreeMap<usize, &str>,
    source_values: &HashMap<String, bool>,
) -> Option<Affixes<'p>> {
    let sample = configured.first()?;
    let parts = source_values.keys().filter(|part| !part.is_empty() && sample.contains(part.as_str()));
    let parts = parts.sorted_by_key(|part| (std::cmp::Reverse(part.len()), *part)).take(MAX_TRIES);
    parts.flat_map(|part| Affixes::list_around(sample, part)).find(|affixes| {
        configured.iter().all(|text| affixes.strip(text).is_some_and(|part| source_values.contains_key(part)))
            && stored.values().all(|text| affixes.strip(text).is_some())
    })
}

/// Extracts missing `keys` from the ids of `rows`, if all known keys have the same affixes in their ids.
///
/// Returns whether every known key is part of its object's id.
fn fill_from_ids<'p>(keys: &mut [Option<&'p str>], rows: &[Row<'p>]) -> bool {
    let known: Vec<_> = keys.iter().zip(rows).filter_map(|(key, row)| key.zip(row.id)).collect();
    let Some((key, id)) = known.first() else { return false };
    let fits = |affixes: &Affixes| known.iter().all(|(key, id)| affixes.strip(id) == Some(key));
    let Some(affixes) = Affixes::list_around(id, key).into_iter().find(fits) else {
        return known.iter().all(|(key, id)| id.contains(key));
    };
    for (missing, row) in keys.iter_mut().zip(rows).filter(|(_, row)| row.change.is_none() && row.before.is_none()) {
        let part = row.id.and_then(|id| affixes.strip(id));
        *missing = part.filter(|part| part.matches('/').count() == key.matches('/').count());
    }
    true
}
