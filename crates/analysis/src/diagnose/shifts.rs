//! Detects values that move from one index to another within a run, for the rule `index-shift`.

use std::cmp::Reverse;

use foldhash::HashMap;
use itertools::Itertools;
use tfchurn_formats::Address;
use tfchurn_formats::plan::Action;

use super::run_change::RunChange;
use crate::facts::{AttributeChange, DiffKind, Fingerprint, Side, ValueClass, ValueDigest, roles};

/// The index shifts in one run.
#[derive(Default)]
pub struct Shifts<'a> {
    /// By the address pattern that the members share.
    pub groups: HashMap<String, InstanceGroup<'a>>,
    pub moves: HashMap<&'a Address, ValueMove<'a>>,
}

/// The changed instances whose addresses differ only in the index at one level.
pub struct InstanceGroup<'a> {
    /// The depth of that level.
    depth: usize,
    /// Each member's index and change, sorted by index.
    members: Vec<(u64, RunChange<'a>)>,
    /// The number of members that have a [`ValueMove`] in this group.
    pub moved_count: usize,
}

/// A value that moves between an instance and another member of its group.
pub struct ValueMove<'a> {
    /// The [`InstanceGroup::depth`] of the group.
    pub depth: usize,
    pub attribute: &'a AttributeChange,
    pub other_index: u64,
    /// The instance receives the other's old value. Otherwise the other receives the instance's old value.
    pub is_incoming: bool,
}

/// The sorted indexes of the members that have a value, by attribute path and fingerprint.
type IndexesByValue<'a> = HashMap<(&'a str, Fingerprint), Vec<u64>>;

impl<'a> Shifts<'a> {
    pub fn new(changes: impl Iterator<Item = RunChange<'a>>) -> Self {
        let mut shifts = Self::default();
        for member in changes {
            for (level, index) in member.change.address.indexed_levels() {
                let empty_group = InstanceGroup { depth: level.depth, members: Vec::new(), moved_count: 0 };
                shifts.groups.entry(level.format_pattern()).or_insert(empty_group).members.push((index, member));
            }
        }
        let groups = shifts.groups.values_mut().filter(|group| group.members.len() > 1);
        // An instance has at most one move, and the innermost level takes precedence.
        for group in groups.sorted_by_key(|group| Reverse(group.depth)) {
            group.members.sort_by_key(|(index, _)| *index);
            let old_values = group.index_values(|attribute| attribute.before);
            let new_values = group.index_values(|attribute| attribute.after);
            let is_resized =
                group.members.iter().any(|(_, member)| matches!(member.change.action, Action::Create | Action::Delete));
            for (index, member) in &group.members {
                if !shifts.moves.contains_key(&member.change.address)
                    && let Some(value_move) = group.find_move(*index, member, [&old_values, &new_values], is_resized)
                {
                    shifts.moves.insert(&member.change.address, value_move);
                    group.moved_count += 1;
                }
            }
        }
        shifts
    }
}

impl<'a> InstanceGroup<'a> {
    /// Whether every index between `first` and `second` is a member, and so changes in this run.
    fn is_contiguous(&self, first: u64, second: u64) -> bool {
        let find_position = |index| self.members.partition_point(|member| member.0 < index);
        find_position(first).abs_diff(find_position(second)) as u64 == first.abs_diff(second)
    }

    fn index_values(&self, get_side: fn(&AttributeChange) -> Side) -> IndexesByValue<'a> {
        let mut indexes = IndexesByValue::default();
        for (index, member) in &self.members {
            for attribute in member.attributes {
                for fingerprint in
                    get_side(attribute).get_digest().into_iter().flat_map(|value| [value.exact, value.normalized])
                {
                    indexes.entry((&attribute.path, fingerprint)).or_default().push(*index);
                }
            }
        }
        indexes.values_mut().for_each(Vec::dedup);
        indexes
    }

    /// Returns a value that `member`, at `index`, exchanges with another member. `is_resized` says that the run creates
    /// or deletes a member.
    fn find_move(
        &self,
        index: u64,
        member: &RunChange<'a>,
        [old_values, new_values]: [&IndexesByValue<'a>; 2],
        is_resized: bool,
    ) -> Option<ValueMove<'a>> {
        if !matches!(member.change.action, Action::Replace | Action::Update) {
            return None;
        }
        let is_forced = member.attributes.iter().any(|attribute| attribute.forces_replacement);
        let is_candidate = |attribute: &&AttributeChange| {
            attribute.forces_replacement == is_forced && !roles::is_output(&attribute.path)
        };
        let moves = member.attributes.iter().filter(is_candidate).filter_map(|attribute| {
            let (before, after, path) =
                (attribute.before.get_digest()?, attribute.after.get_digest()?, &*attribute.path);
            let is_equivalent = before.normalized == after.normalized
                && !matches!(attribute.get_annotations().diff_kind, Some(DiffKind::Differs(_)));
            if is_equivalent || after.class.is_flag() {
                return None;
            }
            // Sizes and times can be equal by chance, and a rollout passes a version from one instance to the next.
            // Such a value counts only if the list is resized and every instance in between changes too.
            let is_release = after.class == ValueClass::Version || roles::is_release_attribute(path);
            let is_identifying = path == "name"
                || !is_release
                    && (matches!(after.class, ValueClass::Plain | ValueClass::Uuid)
                        || roles::is_trigger(path) && after.class != ValueClass::Time);
            let find_nearest = |values: &IndexesByValue<'a>, value: ValueDigest, is_incoming| {
                let fingerprints = if before.normalized == after.normalized {
                    &[value.exact][..]
                } else {
                    &[value.exact, value.normalized]
                };
                let indexes = fingerprints.iter().find_map(|fingerprint| values.get(&(path, *fingerprint)))?;
                let position = indexes.partition_point(|other| *other < index);
                let other_index = indexes[position.saturating_sub(1)..indexes.len().min(position + 2)]
                    .iter()
                    .copied()
                    .filter(|other| *other != index)
                    .filter(|other| is_identifying || is_resized && self.is_contiguous(index, *other))
                    .min_by_key(|other| other.abs_diff(index))?;
                Some(ValueMove { depth: self.depth, attribute, other_index, is_incoming })
            };
            find_nearest(old_values, after, true).or_else(|| find_nearest(new_values, before, false))
        });
        moves.min_by_key(|value_move| (!value_move.is_incoming, &*value_move.attribute.path != "name"))
    }
}
