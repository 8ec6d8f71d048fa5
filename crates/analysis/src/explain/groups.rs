//! Groups the changes of a plan into faults, with the rules that group the findings of a workspace.

use itertools::Itertools;
use jiff::Timestamp;
use tfchurn_formats::plan::Action;

use super::{ExplainedChange, find_change_index};
use crate::diagnose::Diagnosis;
use crate::model::{Cause, Finding};
use crate::policy::{Policy, Thresholds};
use crate::summary::{Fault, FindingInterval, Resource, Workspace, group_faults, list_faults};

/// The changes that have one root cause, such as a cascade, an index shift or a rename.
pub struct ChangeGroup<'a> {
    /// The address of the root, or of the block when several instances share the cause.
    pub address: String,
    /// Never empty. The first is the change whose diagnosis explains the group.
    pub members: Vec<&'a ExplainedChange>,
}

impl<'a> ChangeGroup<'a> {
    /// Groups `changes`, which are sorted by address. The groups are in the order of their first members.
    pub fn list(changes: &'a [ExplainedChange]) -> Vec<Self> {
        let workspace = Workspace { resources: changes.iter().map(to_resource).collect(), ..Workspace::default() };
        let policy = Policy { thresholds: &Thresholds::default(), mutes: &[] };
        let groups = group_faults(list_faults(&workspace, policy, Timestamp::UNIX_EPOCH)).into_iter().map(|faults| {
            let resources = faults.iter().flat_map(Fault::list_resources);
            let indexes = resources.filter_map(|resource| find_change_index(changes, &resource.address));
            let mut members = indexes.map(|index| &changes[index]).collect_vec();
            members.sort_by_cached_key(|ExplainedChange { address, action, diagnosis, .. }| {
                let is_in_place = matches!(action, Action::Replace | Action::Update);
                (diagnosis.root.is_some(), !is_in_place, *action != Action::Delete, address.key(), address)
            });
            let lead = &members[0].address;
            let address = match faults.as_slice() {
                [_] if members.len() == 1 => lead.to_string(),
                [fault] => fault.address.to_owned(),
                _ => lead.block(),
            };
            Self { address, members }
        });
        groups.sorted_by_key(|group| &group.members[0].address).collect()
    }

    pub fn get_diagnosis(&self) -> &'a Diagnosis {
        &self.members[0].diagnosis
    }
}

/// Describes `change` as a resource with one open finding. Only the fields that decide the grouping are set.
fn to_resource(change: &ExplainedChange) -> Resource {
    const FINDING: Finding = Finding::PendingReplacement;
    let Diagnosis { cause, root, shifted, module, intended, .. } = &change.diagnosis;
    let diagnosis = Diagnosis {
        cause: *cause,
        // The create of a rename belongs with its delete.
        root: change.renamed_from.clone().filter(|_| *cause == Some(Cause::KeyRename)).or_else(|| root.clone()),
        shifted: shifted.clone(),
        // Each call of a module needs its own `moved` blocks, so the calls are not merged.
        module: module.clone().filter(|_| !matches!(cause, Some(Cause::IndexShift | Cause::KeyRename))),
        intended: *intended,
        ..Diagnosis::default()
    };
    let interval = FindingInterval { finding: FINDING, since: Timestamp::UNIX_EPOCH, raised_at: None, until: None };
    Resource {
        address: change.address.clone(),
        findings: vec![FINDING],
        finding_intervals: vec![interval],
        diagnosis,
        replacements: 0,
        unconfirmed_replacements: 0,
        streak: 0,
        streak_started_at: None,
        other_findings: Default::default(),
        former_diagnosis: None,
        last_replacement: None,
        recent: Default::default(),
    }
}
