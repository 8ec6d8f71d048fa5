//! Turns the counted history of each resource into its entry in the workspace's summary.

use std::collections::BTreeMap;

use tfchurn_formats::plan::Action;

use super::checkpoint::RunTotals;
use super::diagnoses::EventDiagnoser;
use super::resource::ResourceHistory;
use super::run::MergedPlan;
use super::to_timestamp;
use super::tracker::{FindingTracker, TrackerState};
use super::window::Window;
use crate::diagnose::{self, Diagnosis, RunFacts};
use crate::facts::{Change, Fingerprint, Millis};
use crate::model::Finding;
use crate::summary::{Outcome, RecentOutcomes, Replacement, Resource};

/// How many of the latest runs are evidence for the diagnosis of an unapplied plan.
const PENDING_CONTEXT_RUNS: usize = 40;

/// Whether `change`, of the unapplied plan that is the last of `steps`, raises `finding`.
pub fn is_raised_by_plan(finding: Finding, steps: &[RunFacts<'_>], change: &Change) -> bool {
    match finding {
        Finding::PendingReplacement => change.action == Action::Replace,
        Finding::Drift => {
            change.reverts_drift()
                && diagnose::find_first_attempt(steps, change).is_none_or(|(_, first)| first.reverts_drift())
        }
        _ => false,
    }
}

impl Window<'_> {
    /// Raises `pending-replacement` and `drift`, each diagnosed with its plan as one more step.
    pub fn raise_plan_findings(&self, state: &mut TrackerState, co_owners: &BTreeMap<Fingerprint, String>) {
        let pending = self.resolution.pending.iter().map(|plan| (Finding::PendingReplacement, plan));
        let mut plans = pending.chain(self.resolution.newest.iter().map(|plan| (Finding::Drift, plan))).peekable();
        if plans.peek().is_none() {
            return;
        }
        let (run_steps, mut tracker) = (self.list_steps(), FindingTracker::new(state, self.thresholds));
        for (finding, MergedPlan { plan, files }) in plans {
            let mut steps = run_steps[run_steps.len().saturating_sub(PENDING_CONTEXT_RUNS)..].to_vec();
            steps.push(RunFacts { plan: Some(plan), ..RunFacts::default() });
            let diagnoser = EventDiagnoser::new(self, &steps, co_owners);
            let uploaded_at = files.iter().map(|file| file.created).min().unwrap_or_default();
            for change in plan.changes.iter().filter(|change| is_raised_by_plan(finding, &steps, change)) {
                let key = tracker.get_or_insert_key(change.moved_from.as_ref().unwrap_or(&change.address));
                let resource = tracker.get_resource(key);
                resource.raise_finding(finding, None, uploaded_at);
                resource.finding_diagnoses.insert(finding, diagnoser.diagnose_change(steps.len() - 1, &change.address));
            }
        }
    }

    /// When the workspace's state was deleted, or migrated to another backend.
    pub fn get_end_time(&self) -> Option<Millis> {
        self.header.deleted_at.or(self.timeline.migrated_at)
    }

    /// Ends the findings of the resources that the current state lacks, and all findings if the workspace has ended.
    pub fn end_findings_of_removed(&self, state: &mut TrackerState, last_write_at: Millis) {
        let is_readable = self.timeline.intervals.last().is_some_and(|interval| interval.state.is_some());
        for resource in &mut state.resources {
            let is_removed =
                is_readable && !resource.is_interrupted && !self.timeline.instances.contains_key(&resource.address);
            if let Some(at) = self.get_end_time().or(is_removed.then_some(last_write_at)) {
                resource.end_findings_where(|_| true, at);
            }
        }
    }

    /// The cloud objects that the latest runs changed more than once, with the first and last time.
    pub fn list_changed_objects(&self) -> BTreeMap<Fingerprint, (Millis, Millis)> {
        let mut periods = BTreeMap::new();
        for (run, resolved) in
            self.timeline.runs.iter().zip(&self.resolution.runs).rev().take(RecentOutcomes::MAX_RUN_COUNT)
        {
            let changes =
                resolved.changes.iter().filter(|change| matches!(change.action, Action::Replace | Action::Update));
            for object in changes.filter_map(|change| self.find_cloud_object(&change.address)) {
                periods.entry(object).or_insert((run.end, run.end)).0 = run.end;
            }
        }
        periods.retain(|_, (first, last)| first < last);
        periods
    }

    /// The entries of the listed resources, by address. Consumes the resources of `totals`.
    pub fn summarize_resources(
        &self,
        totals: &mut RunTotals,
        co_owners: &BTreeMap<Fingerprint, String>,
    ) -> Vec<Resource> {
        let steps = self.list_steps();
        let diagnoser = EventDiagnoser::new(self, &steps, co_owners);
        let compacted = self.header.compacted.as_ref().map_or(&[][..], |totals| &totals.resources);
        let histories = std::mem::take(&mut totals.tracker.resources).into_iter().enumerate();
        let listed = histories.filter(|(_, history)| history.is_listed()).map(|(key, history)| {
            let recent = list_recent_outcomes(&history, totals);
            summarize_resource(history, compacted.get(key), recent, &diagnoser)
        });
        let mut resources: Vec<_> = listed.collect();
        resources.sort_unstable_by(|a, b| a.address.cmp(&b.address));
        resources
    }
}

fn list_recent_outcomes(history: &ResourceHistory, totals: &RunTotals) -> RecentOutcomes {
    let first_number = totals.tracker.run_count + 1 - totals.default_outcomes.len() as u64;
    let mut outcomes = totals.default_outcomes.clone();
    for event in history.events.iter().filter(|event| event.run_number >= first_number) {
        outcomes[(event.run_number - first_number) as usize] = event.outcome;
    }
    outcomes.into_iter().collect()
}

/// `compacted` is the resource's entry at the time of the last compaction.
fn summarize_resource(
    mut history: ResourceHistory,
    compacted: Option<&Resource>,
    recent: RecentOutcomes,
    diagnoser: &EventDiagnoser<'_>,
) -> Resource {
    diagnoser.clear_co_owned_details(&mut history);
    let last_index = history.find_events(Outcome::extends_streak).next();
    let replacement_diagnosis = diagnoser.diagnose_replacements(&mut history, compacted, last_index);
    let findings = history.list_findings();
    let last_finding = history.intervals.last().map(|interval| interval.finding);
    let past_finding = last_finding.filter(|_| findings.is_empty() && !history.has_replacements());
    let explained_findings = findings.iter().copied().chain(past_finding);
    let mut diagnoses =
        explained_findings.map(|finding| (finding, diagnose_finding(&mut history, compacted, finding, diagnoser)));
    let diagnosis = diagnoses.next().and_then(|(_, first)| first).or(replacement_diagnosis).unwrap_or_default();
    let other_findings = diagnoses.filter_map(|(finding, diagnosis)| Some((finding, diagnosis?))).collect();
    let former_diagnosis = history.find_former_interval().and_then(|interval| {
        let retained =
            history.find_raising_event(&interval).and_then(|index| diagnoser.diagnose_event(&mut history, index));
        retained.or_else(|| Some(compacted?.get_interval_diagnosis(&interval).clone())).map(Box::new)
    });
    let last_replacement = last_index.map(|index| {
        let event = &mut history.events[index];
        let (who, changed) =
            event.details.take().map(|details| (details.who, details.changed_paths)).unwrap_or_default();
        Replacement { unconfirmed: event.outcome == Outcome::Planned, at: to_timestamp(event.at), who, changed }
    });
    Resource {
        replacements: history.replacements,
        unconfirmed_replacements: history.unconfirmed_replacements,
        streak: history.streak,
        streak_started_at: history.streak_started_at.filter(|_| history.streak > 0).map(to_timestamp),
        findings,
        diagnosis,
        other_findings,
        former_diagnosis,
        last_replacement: last_replacement.or_else(|| compacted?.last_replacement.clone()),
        recent,
        finding_intervals: history.intervals,
        address: history.address,
    }
}

/// `None` for the findings that the diagnosis of the resource's replacements explains.
fn diagnose_finding(
    history: &mut ResourceHistory,
    compacted: Option<&Resource>,
    finding: Finding,
    diagnoser: &EventDiagnoser<'_>,
) -> Option<Diagnosis> {
    if finding == Finding::PerpetualDiff {
        let last_index = history.find_events(Outcome::is_update).next()?;
        let latest = diagnoser.diagnose_event(history, last_index)?;
        let standing = latest.intended.then(|| diagnoser.find_standing_fault(history, compacted, finding)).flatten();
        return Some(standing.map_or(latest, |(diagnosis, _)| diagnosis));
    }
    let current = history.finding_diagnoses.remove(&finding)?;
    // Compaction may have deleted the saved plan that gave a state check its source line.
    let compacted = compacted
        .filter(|compacted| finding == Finding::DefaultServiceAccount && compacted.findings.contains(&finding));
    let earlier = compacted.map(|compacted| compacted.get_finding_diagnosis(finding));
    Some(earlier.filter(|earlier| current.source.is_none() && earlier.source.is_some()).cloned().unwrap_or(current))
}
