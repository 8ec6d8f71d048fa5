//! Counts the runs of one window, and adds the findings that come from state checks and unapplied plans.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use tfchurn_formats::Address;
use tfchurn_formats::lock::LockOperation;
use tfchurn_formats::plan::{Action, PlanFormat};

use super::checkpoint::RunTotals;
use super::matcher::StoredPlan;
use super::notices::MAX_UNMATCHED_LOGS;
use super::resolve::{Resolution, resolve_runs};
use super::run::ResolvedRun;
use super::timeline::{Observations, Timeline};
use super::tracker::FindingTracker;
use super::{EntryKey, LedgerHeader, LockEntry, to_timestamp};
use crate::diagnose::{Diagnosis, RunFacts, checks};
use crate::facts::observations::PlanHint;
use crate::facts::{Change, Millis, roles};
use crate::model::Finding;
use crate::policy::Thresholds;
use crate::summary::{Event, Outcome, RecentOutcomes, RunRecord};

/// Of the unapplied plans between two runs, the latest are kept as long as the runs are. The same goes for plan locks.
const RETAINED_PER_INTERVAL: usize = 10;

/// Consecutive runs of a workspace, matched with their plans. The first may be counted in a checkpoint already.
pub struct Window<'a> {
    pub timeline: &'a Timeline<'a>,
    pub resolution: Resolution<'a>,
    pub plans: &'a [StoredPlan],
    locks: &'a [LockEntry],
    pub header: &'a LedgerHeader,
    pub thresholds: &'a Thresholds,
    /// The index and the number of the first run that was not counted when the window was made.
    first_new_index: usize,
    pub first_new_number: u64,
}

pub struct CountedRuns {
    pub runs: Vec<RunRecord>,
    /// The creation time and id of each plan between these runs that compaction may delete once it is old.
    pub surplus_plans: Vec<(Millis, i64)>,
    /// Likewise for plan locks.
    pub surplus_locks: Vec<EntryKey>,
}

impl<'a> Window<'a> {
    pub fn new(
        timeline: &'a Timeline<'a>,
        plans: &'a [StoredPlan],
        locks: &'a [LockEntry],
        totals: &RunTotals,
        header: &'a LedgerHeader,
        thresholds: &'a Thresholds,
    ) -> Self {
        let first_new_index = timeline.runs.partition_point(|run| Some(run.end) <= totals.through);
        let (resolution, first_new_number) = (resolve_runs(timeline, plans), totals.tracker.run_count + 1);
        Self { timeline, resolution, plans, locks, header, thresholds, first_new_index, first_new_number }
    }

    /// The index of the run with this `number`, if the window holds it.
    pub fn find_run_index(&self, number: u64) -> Option<usize> {
        (self.first_new_index as u64 + number).checked_sub(self.first_new_number).map(|index| index as usize)
    }

    pub fn list_steps(&self) -> Vec<RunFacts<'_>> {
        self.resolution.runs.iter().map(ResolvedRun::to_step).collect()
    }

    /// Adds the new runs that ended up to `through` to `totals`. `None` adds all, and what happened after the last.
    pub fn count_runs(&self, totals: &mut RunTotals, through: Option<Millis>) -> CountedRuns {
        let Timeline { runs, intervals, observations, gaps, .. } = self.timeline;
        let end_index = through.map_or(intervals.len(), |through| runs.partition_point(|run| run.end <= through));
        let indexes = self.first_new_index..end_index;
        let mut plans = self.plans.iter().filter_map(|file| file.record.plan.as_ref());
        if let Some(saved) = plans.rfind(|plan| plan.form == PlanFormat::Saved) {
            totals.hints.clone_from(&saved.hints);
        }
        let records = {
            let mut tracker = FindingTracker::new(&mut totals.tracker, self.thresholds);
            let counted_count = observations.partition_point(|(at, _)| Some(*at) <= totals.last_run_at);
            let (counted, new_observations) = observations.split_at(counted_count);
            // A saved plan that is newer than the checkpoint may have better hints for the findings in it.
            for (address, finding, diagnosis) in
                counted.last().into_iter().flat_map(|last| diagnose_observations(&last.1, &totals.hints))
            {
                if let Some(key) = tracker.find_key(&address) {
                    tracker.get_resource(key).finding_diagnoses.insert(finding, diagnosis);
                }
            }
            self.track_intervals(&mut tracker, indexes.clone(), new_observations, &totals.hints)
        };
        for (record, run) in records.iter().zip(&runs[self.first_new_index..]) {
            let replacement_count = record.events.iter().filter(|event| event.outcome == Outcome::Replaced).count();
            totals.activity.push((record.at.as_second(), replacement_count as u32));
            totals.runs_with_plans += u64::from(record.plan.is_some());
            totals.skipped_runs += u64::from(record.others == Outcome::Skipped);
            totals.default_outcomes.push(record.others);
            (totals.first_run_at, totals.last_run_at) = (totals.first_run_at.or(Some(run.end)), Some(run.end));
        }
        totals.default_outcomes.drain(..totals.default_outcomes.len().saturating_sub(RecentOutcomes::MAX_RUN_COUNT));

        let start = std::mem::replace(&mut totals.through, through);
        let is_new = |time: Millis| Some(time) > start && through.is_none_or(|through| time <= through);
        for gap in gaps.iter().filter(|gap| is_new(gap.end)) {
            (totals.gap_count, totals.last_gap) = (totals.gap_count + 1, Some(gap.clone()));
        }
        let unmatched_logs = self.resolution.unmatched_logs.iter().filter(|file| is_new(file.time));
        totals.unmatched_logs.extend(unmatched_logs.map(|file| file.url.clone()));
        totals.unmatched_logs.drain(..totals.unmatched_logs.len().saturating_sub(MAX_UNMATCHED_LOGS));
        let (surplus_plans, surplus_locks) = self.list_prunable_plans_and_locks(&indexes, is_new);
        let surplus_times = surplus_plans.iter().chain(&surplus_locks).map(|(created, _)| *created);
        totals.oldest_surplus_at = surplus_times.chain(totals.oldest_surplus_at).min();
        CountedRuns { runs: records, surplus_plans, surplus_locks }
    }

    /// Passes the intervals with these `indexes`, and the run that ends each, to `tracker`.
    fn track_intervals(
        &self,
        tracker: &mut FindingTracker<'_>,
        indexes: Range<usize>,
        observations: &[(Millis, Observations<'_>)],
        hints: &[PlanHint],
    ) -> Vec<RunRecord> {
        let (steps, mut observations, mut records) = (self.list_steps(), observations.iter().peekable(), Vec::new());
        for (index, number) in indexes.zip(self.first_new_number..) {
            let (interval, run) = (&self.timeline.intervals[index], self.timeline.runs.get(index));
            interval.new_lineage_at.into_iter().for_each(|at| tracker.start_lineage(at));
            interval.maintenance.iter().for_each(|(at, changes)| tracker.record_moves(changes, *at));
            if let Some((run, resolved)) = run.zip(self.resolution.runs.get(index)) {
                let events = tracker.count_run(resolved, &steps[..=index], run.end).into_iter();
                let events = events.map(|(key, address, outcome)| Event {
                    address: address.clone(),
                    key,
                    outcome,
                    changed: list_changed_paths(resolved, address),
                });
                records.push(RunRecord {
                    number,
                    started_at: to_timestamp(run.start),
                    at: to_timestamp(run.end),
                    who: run.who.map(str::to_owned),
                    plan: resolved.url.map(str::to_owned),
                    matches_plan: resolved.matches_plan,
                    others: if resolved.is_partial { Outcome::Skipped } else { Outcome::Untouched },
                    events: events.collect(),
                });
            }
            while let Some((at, observed)) = observations.next_if(|(at, _)| run.is_none_or(|run| *at <= run.end)) {
                let mut keys = BTreeSet::new();
                for (address, finding, diagnosis) in diagnose_observations(observed, hints) {
                    let key = tracker.get_or_insert_key(&address);
                    tracker.get_resource(key).finding_diagnoses.insert(finding, diagnosis);
                    keys.insert(key);
                }
                tracker.set_finding(Finding::DefaultServiceAccount, keys, *at);
            }
        }
        records
    }

    /// The plans and plan locks in the intervals with these `indexes` that may be deleted before their runs are:
    /// each plan's upload time and id, and each lock's key.
    /// Scheduled plans accumulate even in a workspace that has no runs.
    fn list_prunable_plans_and_locks(
        &self,
        indexes: &Range<usize>,
        is_new: impl Fn(Millis) -> bool,
    ) -> (Vec<(Millis, i64)>, Vec<EntryKey>) {
        let applied_urls: BTreeSet<&str> = self.resolution.runs.iter().filter_map(|run| run.url).collect();
        let plans = self.plans.iter().zip(&self.resolution.intervals).filter(|(file, index)| {
            index.map_or(is_new(file.time), |index| indexes.contains(&index))
                && file.record.log.is_none()
                && !applied_urls.contains(file.url.as_str())
        });
        let locks = self.locks.iter().take_while(|entry| self.timeline.find_interval_at(entry.created) < indexes.end);
        let locks = locks.filter(|entry| {
            is_new(entry.created)
                && entry.lock.as_ref().is_ok_and(|lock| lock.classify_operation() == LockOperation::Plan)
        });
        (
            skip_latest_per_interval(plans.map(|(file, index)| (*index, (file.created, file.id)))),
            skip_latest_per_interval(
                locks.map(|entry| (Some(self.timeline.find_interval_at(entry.created)), entry.get_key())),
            ),
        )
    }
}

fn skip_latest_per_interval<T>(items: impl Iterator<Item = (Option<usize>, T)>) -> Vec<T> {
    items.into_group_map().into_values().flat_map(|items| items.into_iter().rev().skip(RETAINED_PER_INTERVAL)).collect()
}

fn diagnose_observations(observations: &Observations<'_>, hints: &[PlanHint]) -> Vec<(Address, Finding, Diagnosis)> {
    checks::run_checks(&observations.iter().map(|(address, observed)| (*address, *observed)).collect::<Vec<_>>(), hints)
}

/// The arguments that `run` changed at `address`, forcing ones first. It prefers the plan to state, and omits computed
/// attributes, which change in every replacement.
pub fn list_changed_paths(run: &ResolvedRun<'_>, address: &Address) -> Vec<Arc<str>> {
    const MAX_PATHS: usize = 12;
    let planned = run.plan.as_ref().and_then(|plan| plan.find_change(address));
    let planned = planned.filter(|planned| !planned.attributes.is_empty() && planned.action != Action::Create);
    let change = planned.or_else(|| Change::find_by_address(&run.changes, address));
    let attributes = || change.into_iter().flat_map(|change| &change.attributes);
    let others = attributes().filter(|attribute| !attribute.forces_replacement && !roles::is_output(&attribute.path));
    let ordered = attributes().filter(|attribute| attribute.forces_replacement).chain(others);
    ordered.take(MAX_PATHS).map(|attribute| Arc::clone(&attribute.path)).collect()
}
