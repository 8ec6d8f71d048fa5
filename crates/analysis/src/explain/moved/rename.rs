//! Pairs each destroyed object with the created one that has the same values.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use tfchurn_formats::plan::{Action, Change};
use tfchurn_formats::{Path, Value};

use crate::fix::hcl::format_moved_block;
use crate::fix::keys::get_last_segment;
use crate::fix::leaves::list_leaves;

/// A change, and the known values of its object.
type Object<'p> = (&'p Change, BTreeMap<Path, String>);

/// The blocks are for the state before the plan is applied.
#[derive(Debug)]
pub struct Rename {
    pub summary: String,
    pub hcl: String,
}

/// `changes` are the deletes and creates of one rename.
pub fn propose_rename(changes: &[&Change]) -> Option<Rename> {
    let by_type = changes.iter().copied().into_group_map_by(|change| change.address.resource_type());
    let mut pairs: Vec<_> = by_type.values().flat_map(|changes| pair_objects(changes)).collect();
    pairs.sort_by_key(|(old, _)| &old.address);
    if pairs.is_empty() {
        return None;
    }
    let blocks = if pairs.len() == 1 { "this `moved` block" } else { "these `moved` blocks" };
    let mut summary =
        format!("Paste {blocks} into the root module, so that Terraform keeps what exists under its new address.");
    let unpaired_count = changes.iter().filter(|change| change.action == Action::Delete).count() - pairs.len();
    if unpaired_count > 0 {
        summary += &format!(" The plan does not show a new address for {unpaired_count} of the destroyed objects.");
    }
    let hcl = pairs.iter().map(|(old, new)| format_moved_block(old.address.as_str(), new.address.as_str())).join("");
    Some(Rename { summary, hcl })
}

fn list_objects<'p>(changes: &[&'p Change], action: Action) -> Vec<Object<'p>> {
    let get_known_values = |value: &Value| {
        let texts = list_leaves(value).into_iter().filter_map(|(path, leaf)| Some((path, leaf.as_text()?)));
        // State may hold a long resource path where the configuration has its name.
        let is_link = |text: &str| text.starts_with("projects/") || text.starts_with("https://www.googleapis.com/");
        texts
            .map(|(path, text)| (path, if is_link(text) { get_last_segment(text) } else { text }.to_lowercase()))
            .collect()
    };
    let get_value = |change: &'p Change| if action == Action::Delete { &change.before } else { &change.after };
    changes
        .iter()
        .filter(|change| change.action == action)
        .map(|change| (*change, get_known_values(get_value(change))))
        .collect()
}

fn group_values_by_path<'o>(objects: &'o [Object<'_>]) -> HashMap<&'o Path, HashSet<&'o str>> {
    let mut values: HashMap<_, HashSet<_>> = HashMap::default();
    for (path, text) in objects.iter().flat_map(|(_, known)| known) {
        values.entry(path).or_default().insert(text.as_str());
    }
    values
}

/// Objects of one type pair up when they alone agree on every attribute that the two sides have in common.
fn pair_objects<'p>(changes: &[&'p Change]) -> Vec<(&'p Change, &'p Change)> {
    let (old, new) = (list_objects(changes, Action::Delete), list_objects(changes, Action::Create));
    let (old_values, new_values) = (group_values_by_path(&old), group_values_by_path(&new));
    // An attribute that was edited along with the rename, or is made from the key, has no value in common.
    let shared = old_values.iter().filter(|(path, old)| new_values.get(*path).is_some_and(|new| !old.is_disjoint(new)));
    let shared: HashSet<&Path> = shared.map(|(path, _)| *path).collect();

    let mut by_values: HashMap<_, [Vec<&Change>; 2]> = HashMap::default();
    for (side, objects) in [&old, &new].into_iter().enumerate() {
        for (change, known) in objects {
            let identity: Vec<_> = known.iter().filter(|(path, _)| shared.contains(path)).collect();
            by_values.entry(identity).or_default()[side].push(change);
        }
    }
    let mut pairs = Vec::new();
    for [old, new] in by_values.into_values() {
        // The resources of a renamed module may have equal values, and still keep their names inside it.
        let by_name = |changes: &[&'p Change]| changes.iter().copied().into_group_map_by(|c| c.address.within_module());
        let (old_names, new_names) = (by_name(&old), by_name(&new));
        let same_name_objects = old_names.iter().filter_map(|(name, old)| Some((old, new_names.get(name)?)));
        let get_single_pair = |(old, new): (&Vec<&'p Change>, &Vec<&'p Change>)| {
            (old.len() == 1 && new.len() == 1).then(|| (old[0], new[0]))
        };
        match get_single_pair((&old, &new)) {
            Some(pair) => pairs.push(pair),
            None => pairs.extend(same_name_objects.filter_map(get_single_pair)),
        }
    }
    pairs
}
