//! Proposes the `moved` blocks that stop an index shift or a renamed key from replacing anything.

mod advice;
mod column;
mod rename;
mod shift;

use foldhash::HashMap;
use itertools::Itertools;
use tfchurn_formats::config::Config;
use tfchurn_formats::plan::{Action, Change, Plan};

use super::sequence::find_change;
use super::{ChangeGroup, ExplainedChange, find_change_index};
use crate::model::Cause;

/// The version of the state that a set of `moved` blocks is valid for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StateVersion {
    BeforeApply,
    AfterApply,
}

/// The `moved` blocks for one fault.
#[derive(Debug)]
pub(super) struct Proposal {
    /// The indexes of the changes that it covers. The first gets the blocks, and the others refer to it.
    pub members: Vec<usize>,
    pub moves: Moves,
}

#[derive(Debug)]
pub(super) enum Moves {
    Shift(shift::Shift),
    Rename(rename::Rename),
}

/// Returns a proposal for each index shift and rename among `explained`, which are the changes of `plan`.
pub(super) fn list_proposals(explained: &[ExplainedChange], plan: &Plan, config: &Config) -> Vec<Proposal> {
    if !explained.iter().any(|change| matches!(change.diagnosis.cause, Some(Cause::IndexShift | Cause::KeyRename))) {
        return Vec::new();
    }
    let get_changes = |members: &[usize]| -> Vec<&Change> {
        members.iter().filter_map(|index| find_change(plan, &explained[*index].address)).collect()
    };
    // One edit converts every resource of a counted module, and every instance of a module around a counted block.
    let (mut proposals, mut shifts) = (Vec::new(), HashMap::<String, Vec<usize>>::default());
    for group in ChangeGroup::list(explained) {
        let indexes = group.members.iter().filter_map(|change| find_change_index(explained, &change.address));
        let indexes = indexes.collect_vec();
        for index in &indexes {
            if let Some(level) = explained[*index].diagnosis.find_shifted_level(&explained[*index].address) {
                shifts.entry(level.block()).or_default().push(*index);
            }
        }
        let is_renamed = |index: &usize| explained[*index].diagnosis.cause == Some(Cause::KeyRename);
        let members = indexes.into_iter().filter(is_renamed).collect_vec();
        let moves = rename::propose_rename(&get_changes(&members)).map(Moves::Rename);
        proposals.extend(moves.map(|moves| Proposal { members, moves }));
    }
    let index = shift::PlanIndex::new(plan, shifts.keys());
    proposals.extend(shifts.into_iter().filter_map(|(block, members)| {
        let moves = Moves::Shift(shift::propose_shift(&index, config, &block, &get_changes(&members))?);
        Some(Proposal { members, moves })
    }));
    proposals
}

/// Whether the address has an object both before and after `change`.
fn is_in_place(change: &Change) -> bool {
    matches!(change.action, Action::Replace | Action::Update)
}
