//! Selects the attributes whose values become the `for_each` keys.

use foldhash::HashSet;
use itertools::Itertools;
use tfchurn_formats::IndexedInstance;

use super::printable::MAX_KEY_BYTES;

/// The number of columns that are tried, alone and in pairs.
pub const MAX_COLUMNS: usize = 12;

/// How a key relates to the value of its attribute.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyForm {
    Whole,
    /// The last segment of a resource path.
    LastSegment,
    /// The part of the value that the configuration takes from its list.
    ListPart,
    /// As `ListPart`, and the list is known to consist of these strings.
    ListElement,
}

/// One attribute across the slots. Every key in it is safe to print.
pub struct Column<'a> {
    /// The attribute path, after the resource's address for a module call.
    pub attribute: String,
    /// One for each slot. `None` where the value is missing or unknown.
    pub keys: Vec<Option<&'a str>>,
    pub form: KeyForm,
    /// Lower is better. A pair of columns in one tier is preferred to a single column in a higher tier.
    pub tier: u8,
}

/// The key of one slot, or the reason why it gets a placeholder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Key {
    Known(String),
    Missing,
    /// Another instance has the same key, or already has the target address.
    Duplicate,
}

pub struct Keys {
    /// One for each slot.
    pub by_slot: Vec<Key>,
    /// The columns that the keys are made from. Empty when no column gives a key.
    pub sources: Vec<(String, KeyForm)>,
}

impl Keys {
    pub fn count_placeholders(&self) -> usize {
        self.by_slot.iter().filter(|key| !matches!(key, Key::Known(_))).count()
    }

    /// Returns the attributes in `sources`, each in backticks, joined by "and".
    pub(super) fn format_attributes(&self) -> String {
        self.sources.iter().map(|(attribute, _)| format!("`{attribute}`")).join(" and ")
    }
}

pub fn get_last_segment(text: &str) -> &str {
    text.rsplit('/').next().unwrap_or(text)
}

/// Replaces resource paths by their last segments, and returns whether it did.
/// With `is_from_list`, the list holds these values, so they stay whole unless they are too long.
pub fn shorten_resource_paths(keys: &mut [Option<&str>], is_from_list: bool) -> bool {
    let is_path = |key: &&str| key.contains("projects/") && (!is_from_list || key.len() > MAX_KEY_BYTES);
    // The Google provider stores the `bucket` of a grant as `b/NAME`.
    let is_bucket = |key: &&str| !is_from_list && key.strip_prefix("b/").is_some_and(|name| !name.contains('/'));
    let has_path =
        keys.iter().flatten().any(is_path) || keys.iter().any(Option::is_some) && keys.iter().flatten().all(is_bucket);
    if has_path {
        keys.iter_mut().flatten().for_each(|key| *key = get_last_segment(key));
    }
    has_path
}

/// Returns the keys from the first column or pair of columns that is unique across `slots`, or else from the one with
/// the fewest placeholders. `columns` are sorted by preference. `named` are the addresses of instances that already
/// have a string key.
pub fn select_keys(slots: &[IndexedInstance], named: &HashSet<String>, columns: &[Column]) -> Keys {
    // A move to an occupied address is ignored by Terraform, or chained to that address's own move.
    let quoted = slots.iter().filter(|slot| slot.is_quoted).map(IndexedInstance::to_string);
    let occupied: HashSet<String> = quoted.chain(named.iter().cloned()).collect();
    let columns = &columns[..columns.len().min(MAX_COLUMNS)];
    let singles = columns.iter().map(|column| vec![find_unwrapped_column(column, columns)]);
    let candidates = singles.chain(columns.iter().combinations(2));
    let mut best = Keys { by_slot: vec![Key::Missing; slots.len()], sources: Vec::new() };
    for candidate in candidates.sorted_by_key(|candidate| candidate.iter().map(|column| column.tier).max()) {
        let keys = join_columns(slots, &occupied, &candidate);
        if keys.count_placeholders() < best.count_placeholders() {
            best = keys;
        }
        if best.count_placeholders() == 0 {
            break;
        }
    }
    best
}

/// Returns the shortest column that `column` only wraps in a constant prefix and suffix, as an e-mail address wraps
/// an account name. That one is closest to the element of the list.
fn find_unwrapped_column<'c, 'a>(column: &'c Column<'a>, columns: &'c [Column<'a>]) -> &'c Column<'a> {
    let is_wrapped = |candidate: &&Column| {
        let affixes = column.keys.iter().zip(&candidate.keys).map(|(outer, inner)| {
            let inner = inner.filter(|inner| inner.contains(char::is_alphabetic))?;
            outer.as_ref()?.split_once(inner)
        });
        candidate.tier <= column.tier
            && !candidate.keys.iter().all_equal()
            && affixes.dedup().exactly_one().is_ok_and(|affixes| affixes.is_some_and(|affixes| affixes != ("", "")))
    };
    let candidate = columns.iter().filter(|_| column.form != KeyForm::ListElement).filter(is_wrapped);
    candidate.min_by_key(|candidate| candidate.keys.first().copied().flatten().map(str::len)).unwrap_or(column)
}

fn join_columns(slots: &[IndexedInstance], occupied: &HashSet<String>, columns: &[&Column]) -> Keys {
    let join_row = |row: usize| columns.iter().map(|column| column.keys[row]).collect::<Option<Vec<_>>>();
    let keys = (0..slots.len()).map(|row| Some(join_row(row)?.join("/"))).collect_vec();
    let counts = slots.iter().map(|slot| slot.prefix).zip(&keys).counts();
    let by_slot = slots.iter().zip(&keys).map(|(slot, key)| match key {
        None => Key::Missing,
        Some(text) if counts[&(slot.prefix, key)] > 1 || occupied.contains(&slot.format_target(text)) => Key::Duplicate,
        Some(text) => Key::Known(text.clone()),
    });
    let sources = columns.iter().map(|column| (column.attribute.clone(), column.form)).collect();
    Keys { by_slot: by_slot.collect(), sources }
}
