//! Finds the resource that produced an argument's old value, for plans that do not include their configuration.

use foldhash::HashMap;
use tfchurn_formats::plan::{Action, Change, Plan};
use tfchurn_formats::{Address, Step, Value};

use super::diff::{self, Leaf, has_unknown};
use super::diff_kind::as_document;
use crate::facts::value_digest::normalize_name;
use crate::facts::{ValueClass, roles};

/// The maximum number of owners of one value, and of scalars that are indexed for one attribute.
const MAX_ENTRIES: usize = 8;

/// A changed resource that had a given value.
struct Owner<'a> {
    change: &'a Change,
    /// The top-level attribute that held the value.
    attribute: &'a str,
    is_generator: bool,
}

/// The old values, in lower case, that the plan's changes will replace.
#[derive(Default)]
pub struct ValueIndex<'a> {
    by_value: HashMap<String, Vec<Owner<'a>>>,
    /// Keyed by the last segment of a resource path.
    by_name: HashMap<String, Vec<Owner<'a>>>,
    has_reads: bool,
}

pub enum ValueMatch<'a> {
    /// The old value equals one of this resource's.
    Exact(&'a Address),
    /// The old value contains one of this resource's.
    Substring(&'a Address),
}

impl<'a> ValueIndex<'a> {
    /// `deleted_objects` has the old attributes of the objects that were deleted outside Terraform.
    pub fn new(
        plan: &'a Plan,
        deleted_objects: &HashMap<&Address, &'a Value>,
        old_ids: &HashMap<&Address, &'a Value>,
    ) -> Self {
        let mut index = Self { has_reads: !plan.deferred_reads.is_empty(), ..Self::default() };
        for action in [Action::Replace, Action::Create, Action::Update] {
            for change in plan.changes.iter().filter(|change| change.action == action) {
                let is_generator = roles::is_generator_type(change.address.resource_type());
                let before = deleted_objects.get(&change.address).copied().unwrap_or(&change.before);
                let id = old_ids.get(&change.address).filter(|_| action == Action::Create).map(|id| ("id", *id));
                let unknown: foldhash::HashSet<&str> = change
                    .after
                    .entries()
                    .iter()
                    .filter(|entry| has_unknown(&entry.1))
                    .map(|entry| entry.0.as_str())
                    .collect();
                let forcing = change.replace_paths.iter().filter_map(|path| match path.0.first() {
                    Some(Step::Key(key)) => Some(key.as_str()),
                    _ => None,
                });
                let forcing: foldhash::HashSet<&str> = forcing.collect();
                for (attribute, old) in before.entries().iter().map(|(name, old)| (name.as_str(), old)).chain(id) {
                    let is_identity = action != Action::Update && matches!(attribute, "id" | "name" | "arn" | "email");
                    // In an update, an unknown attribute is as likely to be an argument as a computed result.
                    let is_result = action != Action::Update
                        || roles::is_output(attribute)
                        || roles::path_contains_word(attribute, "version");
                    if is_identity
                        || is_result && unknown.contains(attribute) && is_generated_by_resource(&forcing, attribute)
                    {
                        for text in diff::collect_scalars(old, MAX_ENTRIES) {
                            index.insert(text, change, attribute, is_generator);
                        }
                    }
                }
            }
        }
        index
    }

    fn insert(&mut self, text: &str, change: &'a Change, attribute: &'a str, is_generator: bool) {
        if matches!(text, "-" | "none") || ValueClass::classify(text).is_flag() {
            return;
        }
        let name = normalize_name(text);
        let named = (name.len() < text.len()).then(|| self.by_name.entry(name.into_owned()).or_default());
        for owners in named.into_iter().chain([self.by_value.entry(text.to_ascii_lowercase()).or_default()]) {
            if owners.len() < MAX_ENTRIES {
                owners.push(Owner { change, attribute, is_generator });
            }
        }
    }

    pub fn find_owner(&self, change: &Change, leaf: &Leaf<'_>) -> Option<ValueMatch<'a>> {
        let top_level = match leaf.path.0.first() {
            Some(Step::Key(key)) => key.as_str(),
            _ => "",
        };
        let is_time = leaf.before.as_text().is_some_and(|text| ValueClass::classify(text) == ValueClass::Time);
        let find_in = |index: &HashMap<String, Vec<Owner<'a>>>, text: &str, generators_only: bool| {
            let is_plausible = |owner: &&Owner<'a>| {
                // Resources that take one value from a third have it under the same attribute name.
                let is_sibling = owner.attribute == top_level && (top_level == "name" || self.has_reads)
                    || top_level == "name" && owner.change.after.get("name") == &Value::Unknown && !owner.is_generator;
                let is_coincidence = text.len() < 3 && !shares_word(top_level, owner.attribute) && !owner.is_generator;
                let needs_generator =
                    generators_only || is_time && !matches!(owner.attribute, "id" | "name" | "arn" | "self_link");
                owner.change.address != change.address
                    && !is_sibling
                    && !is_coincidence
                    && (owner.is_generator || !needs_generator)
            };
            index.get(text)?.iter().find(is_plausible).map(|owner| &owner.change.address)
        };
        let document = as_document(leaf.before);
        let texts = diff::collect_scalars(document.as_deref().unwrap_or(leaf.before), 8 * MAX_ENTRIES);
        let texts: Vec<String> = texts.into_iter().map(str::to_ascii_lowercase).collect();
        let exact_match = texts.iter().filter(|text| document.is_none() || text.len() >= 4).find_map(|text| {
            find_in(&self.by_value, text, false)
                .or_else(|| find_in(&self.by_value, &normalize_name(text), false))
                .or_else(|| find_in(&self.by_name, text, false))
                .or_else(|| text.find("projects/").and_then(|offset| find_in(&self.by_value, &text[offset..], false)))
        });
        let is_encoded = document.is_some() && !matches!(leaf.before, Value::List(_) | Value::Map(_));
        if let Some(address) = exact_match {
            return Some(if is_encoded { ValueMatch::Substring(address) } else { ValueMatch::Exact(address) });
        }
        // A short substring is significant only if a generator resource produced it.
        let is_distinctive =
            |substring: &str| substring.len() >= 12 || substring.len() >= 7 && substring.contains(['.', ':', '/', '@']);
        let mut substrings = texts.iter().flat_map(|text| list_substrings(text));
        substrings
            .find_map(|substring| find_in(&self.by_value, substring, !is_distinctive(substring)))
            .map(ValueMatch::Substring)
    }
}

/// Whether the resource generates `attribute`. Inputs that force replacement and settings that many resources share do
/// not count.
fn is_generated_by_resource(forcing: &foldhash::HashSet<&str>, attribute: &str) -> bool {
    !matches!(attribute, "project" | "region" | "zone" | "location" | "availability_zone" | "vpc_id" | "owner_id")
        && !roles::is_label_copy(attribute)
        && !roles::is_label_or_description(attribute)
        && !forcing.contains(attribute)
}

fn shares_word(one: &str, other: &str) -> bool {
    roles::split_words(other).any(|word| roles::path_contains_word(one, word)) || one == "launch_template"
}

/// Returns the sequences of whole words near the start of `text` that have at least 4 characters, and its suffixes.
fn list_substrings(text: &str) -> impl Iterator<Item = &str> {
    const MAX_WORDS: usize = 48;
    const MAX_SPAN_WORDS: usize = 14;
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).take(MAX_WORDS);
    let offset = move |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    let bounds: Vec<_> = words.map(|word| (offset(word), offset(word) + word.len())).collect();
    let spans: Vec<&str> = (0..bounds.len())
        .flat_map(|first| (first..bounds.len().min(first + MAX_SPAN_WORDS)).rev().map(move |last| (first, last)))
        .map(|(first, last)| &text[bounds[first].0..bounds[last].1])
        .collect();
    // A name that allows no separator has its random suffix appended directly.
    let suffixes = (4..=16).rev().filter_map(move |length| text.get(text.len().checked_sub(length)?..));
    spans.into_iter().filter(|span| span.len() >= 4).chain(suffixes)
}
