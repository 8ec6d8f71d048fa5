//! Finds the attributes in a state that may become keys. A state has no schema, so it does not say which attributes
//! the configuration sets, and it does not mark the provider's copies of a sensitive value.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use tfchurn_formats::state::Instance;
use tfchurn_formats::{IndexedInstance, Path, Step};

use super::instances::{BlockInstances, Row};
use super::keys::{Column, KeyForm, shorten_resource_paths};
use super::leaves::list_leaves;
use super::printable;
use crate::facts::roles;
use crate::facts::state::get_identity_rule;

/// The number of slots whose attribute paths are considered.
const SAMPLE_COUNT: usize = 8;

/// The number of paths of one instance that are considered, names first.
const MAX_PATHS_PER_INSTANCE: usize = 256;

/// Shorter secrets are ignored, because they occur in names by chance.
const MIN_SECRET_BYTES: usize = 3;

/// How an attribute's values differ between earlier versions of the state and the live one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ValueStability {
    None,
    /// A slot had another value.
    Changed,
    /// A value left one index and arrived at another.
    Moved,
}

pub struct Attribute<'s> {
    /// The resource inside a module call. Empty for a counted resource.
    inner: &'s str,
    path: Path,
    /// One for each slot.
    values: Vec<Option<&'s str>>,
    /// The provider sets it, so the configuration cannot know it at plan time.
    pub is_computed: bool,
    pub movement: ValueStability,
}

/// Returns the scalar attributes of the block, the best names first.
pub fn list_attributes<'s>(instances: &BlockInstances<'s>) -> Vec<Attribute<'s>> {
    let samples = instances.rows.iter().step_by(instances.rows.len().div_ceil(SAMPLE_COUNT).max(1)).flatten();
    let get_rank = |path: &Path| printable::get_name_rank(path).unwrap_or(usize::MAX);
    let paths = samples.flat_map(|(inner, instance)| {
        let paths = list_leaves(&instance.attributes).into_iter().map(|(path, _)| path);
        paths.sorted_by_cached_key(get_rank).take(MAX_PATHS_PER_INSTANCE).map(move |path| (*inner, path, *instance))
    });
    let attributes = paths.unique_by(|(inner, path, _)| (*inner, path.clone())).map(|(inner, path, instance)| {
        let (values, is_computed) = (instances.get_values(inner, &path), is_computed(instance, &path));
        Attribute { inner, path, values, is_computed, movement: ValueStability::None }
    });
    attributes.sorted_by_cached_key(|attribute| get_rank(&attribute.path)).collect()
}

fn is_computed(instance: &Instance, path: &Path) -> bool {
    let (resource_type, printed) = (instance.address.resource_type(), path.to_string());
    roles::is_output(&printed)
        || roles::is_label_copy(&printed)
        || roles::is_value_generator_type(resource_type) && !printable::is_passthrough(path)
        // A file's name is a marker of replacement, but the configuration sets it.
        || get_identity_rule(resource_type).attributes.contains(&printed.as_str()) && printed != "filename"
}

/// Returns, for each slot, the lowercased values that are marked sensitive or are named like credentials.
pub fn list_secrets(instances: &BlockInstances) -> Vec<BTreeSet<String>> {
    let list_in_instance = |instance: &&Instance| {
        let marked = instance.sensitive_paths.iter().flat_map(|path| list_leaves(instance.attributes.get_path(path)));
        let named = list_leaves(&instance.attributes).into_iter();
        let named = named.filter(|(path, _)| {
            printable::is_secret_path(path)
                && matches!(path.0.last(), Some(Step::Key(name)) if roles::is_credential_attribute(name))
                && printable::get_name_rank(path).is_none()
        });
        let texts = marked.chain(named).filter_map(|(_, value)| value.as_text());
        texts.filter(|text| text.len() >= MIN_SECRET_BYTES).map(str::to_lowercase).collect_vec()
    };
    instances.rows.iter().map(|row| row.values().flat_map(list_in_instance).collect()).collect()
}

impl<'s> Attribute<'s> {
    pub fn format_name(&self) -> String {
        if self.inner.is_empty() { self.path.to_string() } else { format!("{}.{}", self.inner, self.path) }
    }

    /// In a module call, `name` may leave out the resource.
    pub fn has_name(&self, name: &str) -> bool {
        self.format_name() == name || self.path.to_string() == name
    }

    /// Whether two slots of one module instance have different values.
    pub fn has_distinct_values(&self, slots: &[IndexedInstance]) -> bool {
        let known = slots.iter().zip(&self.values).filter_map(|(slot, value)| Some((slot.prefix, (*value)?)));
        known.tuple_windows().any(|(left, right)| left.0 == right.0 && left.1 != right.1)
    }

    /// Whether each value is the key that its slot already has.
    pub fn equals_index(&self, slots: &[IndexedInstance]) -> bool {
        slots.iter().zip(&self.values).all(|(slot, value)| *value == Some(&slot.index.to_string()))
    }

    /// Whether each value contains its slot's index, counted from 0 or from 1, as `"web-${count.index}"` does.
    pub fn contains_index(&self, slots: &[IndexedInstance]) -> bool {
        let contains_number = |value: &str, number: u64| {
            value.split(|character: char| !character.is_ascii_digit()).any(|digits| digits.parse() == Ok(number))
        };
        self.has_distinct_values(slots)
            && [0, 1].into_iter().any(|first| {
                let mut values = slots.iter().zip(&self.values);
                values.all(|(slot, value)| {
                    value.is_some_and(|value| contains_number(value, slot.index.saturating_add(first)))
                })
            })
    }

    /// Updates `movement` from an `earlier` version of the block. `slots` are the live ones.
    pub fn compare_with(&mut self, slots: &[IndexedInstance], earlier: &BlockInstances) {
        let old_values = earlier.slots.iter().zip(earlier.get_values(self.inner, &self.path));
        let old: HashMap<_, _> = old_values.filter_map(|(slot, value)| Some((*slot, value?))).collect();
        let new: HashMap<_, _> =
            slots.iter().zip(&self.values).filter_map(|(slot, value)| Some((*slot, (*value)?))).collect();
        let vacated: HashSet<_> = (old.iter().filter(|(slot, value)| new.get(slot) != Some(value)))
            .map(|(slot, value)| (slot.prefix, *value))
            .collect();
        let movements = new.iter().map(|(slot, value)| match old.get(slot) {
            Some(old_value) if old_value == value => ValueStability::None,
            _ if vacated.contains(&(slot.prefix, *value)) => ValueStability::Moved,
            Some(_) => ValueStability::Changed,
            None => ValueStability::None,
        });
        self.movement = movements.fold(self.movement, Ord::max);
    }

    /// Returns `None` when a value may be secret. `secrets` is the result of [`list_secrets`].
    pub fn to_column(&self, instances: &BlockInstances<'s>, secrets: &[BTreeSet<String>]) -> Option<Column<'s>> {
        let list_instances = || instances.rows.iter().filter_map(|row| row.get(self.inner));
        let is_marked =
            list_instances().flat_map(|instance| &instance.sensitive_paths).any(|marked| self.path.starts_with(marked));
        if is_marked || self.is_secret_payload(list_instances().next()?) {
            return None;
        }
        let mut keys = self.values.clone();
        let form = if shorten_resource_paths(&mut keys, false) { KeyForm::LastSegment } else { KeyForm::Whole };
        let is_in_id = |(key, row): (&Option<&str>, &Row)| {
            let id = row.get(self.inner).and_then(|instance| instance.attributes.get("id").as_text());
            key.is_none_or(|key| id.is_some_and(|id| id.contains(key)))
        };
        let is_in_ids = keys.iter().zip(&instances.rows).all(is_in_id);
        let contains_secret = |(key, secrets): (&Option<&str>, &BTreeSet<String>)| {
            key.map(str::to_lowercase).is_some_and(|key| secrets.iter().any(|secret| key.contains(secret)))
        };
        let is_safe =
            printable::are_printable(&self.path, &keys, is_in_ids) && !keys.iter().zip(secrets).any(contains_secret);
        is_safe.then(|| Column { attribute: self.format_name(), keys, form, tier: 0 })
    }

    /// Older states do not mark what a provider declares sensitive, such as `data.username` in a Kubernetes secret.
    fn is_secret_payload(&self, instance: &Instance) -> bool {
        let is_metadata = matches!(self.path.0.first(), Some(Step::Key(name)) if name == "metadata");
        self.path.0.len() > 1 && !is_metadata && printable::contains_secret_word(instance.address.resource_type())
    }

    /// Whether the values look like identifiers that an API assigns, such as `folders/482913770125` or `10.0.3.7`.
    pub fn looks_generated(&self, column: &Column) -> bool {
        let is_generated_word = |word: &&str| {
            word.len() >= 6 && word.bytes().all(|byte| byte.is_ascii_hexdigit()) && word.contains(char::is_numeric)
        };
        let keys = || column.keys.iter().flatten();
        let words = keys().flat_map(|key| printable::split_words(key));
        let key_count = keys().count();
        // A project number in every key is constant.
        let has_generated_word =
            words.filter(is_generated_word).counts().values().any(|count| *count < key_count || key_count == 1);
        let is_named = printable::get_name_rank(&self.path).is_some() || printable::is_passthrough(&self.path);
        has_generated_word || !is_named && !keys().all(|key| key.contains(char::is_alphabetic))
    }
}
