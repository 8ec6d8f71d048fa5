//! Traces each finding to its root cause, and groups the findings that share one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use tfchurn_formats::Address;

use crate::diagnose::Diagnosis;
use crate::model::{Cause, Finding};
use crate::summary::{FindingInterval, Harm, Resource, Workspace};

/// The maximum number of `root` references to follow. Diagnoses from different runs can form a chain or a cycle.
const MAX_ROOT_DEPTH: usize = 8;

/// Returns the diagnosis of `resource` for `interval`, which is its own or a follower's. The result is empty if the
/// resource has only diagnoses of unrelated findings.
pub fn get_diagnosis<'a>(resource: &'a Resource, interval: &FindingInterval) -> &'a Diagnosis {
    static EMPTY: LazyLock<Diagnosis> = LazyLock::new(Diagnosis::default);
    let kind = interval.finding;
    let applies = resource.other_findings.contains_key(&kind)
        || match resource.findings.first() {
            Some(&first) => first == kind || first.is_repeating() && kind.is_repeating(),
            None => kind.is_repeating() || !resource.has_replacements(),
        };
    if applies { resource.get_interval_diagnosis(interval) } else { &EMPTY }
}

/// One finding of one resource, traced to its root cause.
pub struct Member<'a> {
    pub resource: &'a Resource,
    pub interval: &'a FindingInterval,
    /// The first resource of the cascade, or the address of `resource` itself.
    pub root: &'a Address,
    /// `None` if the workspace does not list `root`.
    pub root_resource: Option<&'a Resource>,
    /// The cause of the root's change.
    pub cause: Option<Cause>,
    /// The block whose indexes shift, if that is the cause.
    shifted_block: Option<&'a str>,
}

impl<'a> Member<'a> {
    pub fn new(workspace: &'a Workspace, resource: &'a Resource, interval: &'a FindingInterval) -> Self {
        let (mut root, mut root_resource) = (&resource.address, Some(resource));
        for _ in 0..MAX_ROOT_DEPTH {
            let Some(next) =
                root_resource.and_then(|root_resource| get_diagnosis(root_resource, interval).root.as_ref())
            else {
                break;
            };
            (root, root_resource) = (next, workspace.find_resource(next));
        }
        let diagnosis = root_resource.map(|root_resource| get_diagnosis(root_resource, interval));
        let shifted_block =
            diagnosis.and_then(|diagnosis| diagnosis.find_shifted_level(root)).map(|level| level.prefix);
        Self {
            resource,
            interval,
            root,
            root_resource,
            cause: diagnosis.and_then(|diagnosis| diagnosis.cause),
            shifted_block,
        }
    }

    /// Returns the shifted block that this member belongs to. The last instance of a list receives no value from
    /// another one and may have no cause, so it is looked up in `shifts`.
    fn find_shift(&self, shifts: &BTreeSet<&'a str>) -> Option<&'a str> {
        if self.cause.is_some() || shifts.is_empty() {
            return self.shifted_block;
        }
        self.root.indexed_levels().filter_map(|(level, _)| shifts.get(level.prefix).copied()).last()
    }

    pub fn get_harm(&self) -> Harm {
        let harm = Harm::from_resource_type(self.resource.address.resource_type());
        if get_diagnosis(self.resource, self.interval).keeps_object { harm.min(Harm::Outage) } else { harm }
    }

    pub fn is_root(&self) -> bool {
        *self.root == self.resource.address
    }
}

/// What the members of one fault share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKey<'a> {
    /// The members' finding. `Recurring` also stands for `Frequent`, and for `PerpetualDiff` within a cascade.
    family: Finding,
    /// The shifted block, or else the root's address without its instance key.
    pub address: &'a str,
    pub cause: Option<Cause>,
}

impl<'a> GroupKey<'a> {
    fn new(family: Finding, member: &Member<'a>, shifted_block: Option<&'a str>) -> Self {
        match shifted_block {
            Some(address) => Self { family, address, cause: Some(Cause::IndexShift) },
            None => Self { family, address: member.root.resource(), cause: member.cause },
        }
    }
}

type Groups<'a> = BTreeMap<GroupKey<'a>, Vec<Member<'a>>>;

/// Returns the members of each fault of `workspace`.
pub fn group_by_root<'a>(workspace: &'a Workspace, members: Vec<Member<'a>>) -> Groups<'a> {
    let repeating = || members.iter().filter(|member| member.interval.finding.is_repeating());
    let cascades: BTreeSet<_> = repeating().filter(|member| !member.is_root()).map(|member| member.root).collect();
    let shifts: BTreeSet<_> = repeating().filter_map(|member| member.shifted_block).collect();
    let mut groups = Groups::new();
    for member in members {
        let family = match member.interval.finding {
            // An index shift leaves some instances `recurring` and others `frequent`.
            Finding::Frequent => Finding::Recurring,
            Finding::PerpetualDiff if cascades.contains(member.root) => Finding::Recurring,
            kind => kind,
        };
        let shift = if family == Finding::Recurring { member.find_shift(&shifts) } else { member.shifted_block };
        groups.entry(GroupKey::new(family, &member, shift)).or_default().push(member);
    }
    add_recent_members(workspace, &mut groups);
    groups
}

/// Adds the resources that a shift or a cascade has replaced too few times for a finding of their own.
fn add_recent_members<'a>(workspace: &'a Workspace, groups: &mut Groups<'a>) {
    let repeating = groups.iter().filter(|(key, _)| key.family == Finding::Recurring);
    let first_intervals: BTreeMap<_, _> = repeating
        .filter_map(|(key, members)| {
            Some((*key, members.iter().map(|member| member.interval).min_by_key(|interval| interval.since)?))
        })
        .collect();
    let Some(&any_interval) = first_intervals.values().next() else { return };
    let shifts =
        first_intervals.keys().filter(|key| key.cause == Some(Cause::IndexShift)).map(|key| key.address).collect();
    for resource in workspace.resources.iter().filter(|resource| resource.findings.is_empty()) {
        let Some(last_replacement) = &resource.last_replacement else { continue };
        let member = Member::new(workspace, resource, any_interval);
        let shift = member.find_shift(&shifts);
        if shift.is_none() && member.is_root() {
            continue;
        }
        let key = GroupKey::new(Finding::Recurring, &member, shift);
        let contains_replacement = |interval: &&&FindingInterval| {
            interval.since <= last_replacement.at && interval.until.is_none_or(|until| last_replacement.at <= until)
        };
        if let Some(&interval) = first_intervals.get(&key).filter(contains_replacement) {
            groups.entry(key).or_default().push(Member { interval, ..member });
        }
    }
}
