//! Decides, when a workspace is written, which of its resources a later query for faults has to load.

use foldhash::HashSet;
use jiff::Timestamp;
use tfchurn_analysis::diagnose::Diagnosis;
use tfchurn_analysis::model::Cause;
use tfchurn_analysis::policy::{Policy, Thresholds};
use tfchurn_analysis::summary::{RecentOutcomes, Resource, Workspace, list_faults};
use tfchurn_formats::Address;

/// The `in_fault_until` of a resource that an open fault may include.
pub const OPEN: i64 = i64::MAX;

/// Returns `in_fault_until` for each of `resources`: an upper bound on the end of any fault that includes it.
///
/// A fault includes a resource that has one of its findings, the root of a cascade, and a resource that a cascade or
/// an index shift replaced while the fault held.
pub fn compute_fault_ends(resources: &[Resource]) -> Vec<i64> {
    fn get_own_end(resource: &Resource) -> i64 {
        let ends =
            resource.finding_intervals.iter().map(|interval| interval.until.map_or(OPEN, |end| end.as_millisecond()));
        ends.max().unwrap_or(i64::MIN)
    }
    fn list_diagnoses(resource: &Resource) -> impl Iterator<Item = &Diagnosis> {
        resource.other_findings.values().chain(resource.former_diagnosis.as_deref()).chain([&resource.diagnosis])
    }
    let latest_end = resources.iter().map(get_own_end).max().unwrap_or(i64::MIN);
    let earliest_start =
        resources.iter().flat_map(|resource| &resource.finding_intervals).map(|interval| interval.since).min();
    let roots: HashSet<&Address> =
        resources.iter().flat_map(list_diagnoses).filter_map(|diagnosis| diagnosis.root.as_ref()).collect();
    let has_index_shift =
        resources.iter().flat_map(list_diagnoses).any(|diagnosis| diagnosis.cause == Some(Cause::IndexShift));
    let may_join_fault = |resource: &Resource| {
        let was_replaced_since = resource.last_replacement.as_ref().map(|last| last.at) >= earliest_start;
        let may_follow = list_diagnoses(resource).any(|diagnosis| diagnosis.root.is_some())
            || has_index_shift && resource.address.as_str().contains('[');
        roots.contains(&resource.address) || was_replaced_since && may_follow
    };
    resources.iter().map(|resource| if may_join_fault(resource) { latest_end } else { get_own_end(resource) }).collect()
}

/// Returns the resources from which the open faults of `workspace` can be computed again, under any settings.
/// `fault_ends` is the result of [`compute_fault_ends`].
pub fn select_open_fault_resources(workspace: &Workspace, fault_ends: &[i64]) -> Vec<Resource> {
    // The settings and the time decide whether a fault is muted or dormant, but not which resource leads it.
    let policy = Policy { thresholds: &Thresholds::default(), mutes: &[] };
    let open_faults = list_faults(workspace, policy, Timestamp::UNIX_EPOCH);
    let leads: HashSet<&Address> = open_faults.iter().map(|fault| &fault.lead.address).collect();
    let selected = workspace.resources.iter().zip(fault_ends).filter(|(_, end)| **end == OPEN).map(|(resource, _)| {
        let is_follower = !resource.findings.is_empty() && !leads.contains(&resource.address);
        if is_follower { trim_follower(resource) } else { resource.clone() }
    });
    selected.collect()
}

/// Keeps what assigns `resource` to a fault, and its counts. Outputs show the other details only for a fault's lead.
fn trim_follower(resource: &Resource) -> Resource {
    let trim_diagnosis = |diagnosis: &Diagnosis| Diagnosis {
        cause: diagnosis.cause,
        root: diagnosis.root.clone(),
        shifted: diagnosis.shifted.clone(),
        keeps_object: diagnosis.keeps_object,
        ..Diagnosis::default()
    };
    Resource {
        address: resource.address.clone(),
        findings: resource.findings.clone(),
        diagnosis: trim_diagnosis(&resource.diagnosis),
        other_findings: resource.other_findings.iter().map(|(kind, other)| (*kind, trim_diagnosis(other))).collect(),
        finding_intervals: resource
            .finding_intervals
            .iter()
            .copied()
            .filter(|interval| interval.until.is_none())
            .collect(),
        former_diagnosis: None,
        last_replacement: None,
        streak_started_at: None,
        recent: RecentOutcomes::default(),
        ..*resource
    }
}
