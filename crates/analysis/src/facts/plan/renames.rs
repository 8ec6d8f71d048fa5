//! Finds objects that a plan destroys at one address and creates at another.

use foldhash::HashMap;
use tfchurn_formats::plan::{Action, Change, Reason};
use tfchurn_formats::{Address, Value};

use super::diff;
use crate::facts::value_digest::normalize_name;
use crate::facts::{ValueClass, roles};

/// A value that more deletes than this have in common identifies none of them.
const MAX_CANDIDATES: usize = 32;

/// Maps the address of each such delete to that of its create, and the reverse.
pub fn find_renamed_addresses(changes: &[Change]) -> HashMap<&Address, &Address> {
    let filter_by_action = |action| changes.iter().filter(move |change| change.action == action);
    let mut renamed = HashMap::default();
    if filter_by_action(Action::Create).next().is_none() {
        return renamed;
    }
    let mut deletes: HashMap<_, Vec<&Change>> = HashMap::default();
    for delete in filter_by_action(Action::Delete) {
        for key in get_match_keys(delete, &delete.before) {
            deletes.entry(key).or_default().push(delete);
        }
    }
    for create in filter_by_action(Action::Create).filter(|_| !deletes.is_empty()) {
        let lists = get_match_keys(create, &create.after).filter_map(|key| deletes.get(&key));
        let Some(candidates) = lists.min_by_key(|list| list.len()).filter(|list| list.len() <= MAX_CANDIDATES) else {
            continue;
        };
        let unmatched = candidates.iter().filter(|delete| !renamed.contains_key(&delete.address));
        let matches: Vec<_> = unmatched.filter(|delete| is_same_object(delete, create)).collect();
        let matched = match matches.as_slice() {
            [only] => Some(only),
            several => several.iter().find(|delete| delete.address.within_module() == create.address.within_module()),
        };
        if let Some(delete) = matched {
            renamed.extend([(&delete.address, &create.address), (&create.address, &delete.address)]);
        }
    }
    renamed
}

/// Returns the keys under which a delete and a create can match: the type with each attribute, and the type alone.
fn get_match_keys<'a>(change: &'a Change, attributes: &'a Value) -> impl Iterator<Item = (&'a str, &'a str, String)> {
    let resource_type = change.address.resource_type();
    let values = attributes
        .entries()
        .iter()
        .filter_map(move |(name, value)| Some((resource_type, name.as_str(), get_match_value(name, value)?)));
    values.chain([(resource_type, "", String::new())])
}

fn get_match_value(name: &str, value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(normalize_name(text).into_owned()),
        Value::List(blocks) if name == "metadata" => get_match_value("name", blocks.first()?.get("name")),
        Value::Map(_) if roles::is_trigger(name) => Some(diff::format_canonical(value)),
        _ => None,
    }
}

/// Whether `create` makes the object that `delete` removes, under another address.
///
/// A different name or scope rules that out, and an equal name confirms it. Without a name, no argument may differ, and
/// either a distinctive argument is equal or only the address's module or key has changed.
fn is_same_object(delete: &Change, create: &Change) -> bool {
    let is_name =
        |name: &str| matches!(name, "name" | "metadata" | "account_id" | "identifier" | "function_name" | "filename");
    let (mut has_same_name, mut has_same_argument, mut differs) = (false, false, false);
    let old_values: HashMap<_, _> = delete.before.entries().iter().map(|(name, value)| (name, value)).collect();
    for (name, new) in create.after.entries() {
        let old = old_values.get(name).copied().unwrap_or(&Value::Null);
        let is_same = match (get_match_value(name, old), get_match_value(name, new)) {
            (Some(old), Some(new)) => old == new,
            _ if new.is_empty() || old.is_empty() || diff::has_unknown(new) => continue,
            _ => {
                differs |= new.as_text().is_some() && old.as_text() != new.as_text()
                    || new.items().first().is_some_and(|item| item.as_text().is_some()) && old != new;
                continue;
            }
        };
        let is_scope =
            roles::path_contains_word(name, "project region zone location namespace group bucket parent id type");
        if !is_same && (is_name(name) || is_scope && !name.ends_with("_type")) {
            return false;
        }
        differs |= !is_same;
        has_same_name |= is_same && is_name(name);
        let is_setting = matches!(name.as_str(), "project" | "region" | "zone" | "location")
            || new.as_text().is_some_and(|text| ValueClass::classify(text).is_flag());
        has_same_argument |= is_same && !is_setting;
    }
    let is_refactored = delete.reason == Some(Reason::WrongRepetition)
        || delete.address.within_module() == create.address.within_module();
    let is_nameless = create.after.get("name") == &Value::Unknown && !is_refactored;
    has_same_name || !differs && !is_nameless && (has_same_argument || is_refactored)
}
