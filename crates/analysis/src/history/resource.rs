//! The counts, finding intervals and recent events of one resource.

use std::collections::BTreeMap;

use tfchurn_formats::Address;

use super::to_timestamp;
use crate::diagnose::Diagnosis;
use crate::facts::Millis;
use crate::model::Finding;
use crate::summary::{FindingInterval, Outcome, Resource};

/// The history of one resource, under all the addresses that it has had.
#[derive(Debug, Clone, PartialEq)]
pub struct ResourceHistory {
    pub address: Address,
    pub replacements: u64,
    pub unconfirmed_replacements: u64,
    pub streak: u64,
    /// The end of the first run of the latest streak.
    pub streak_started_at: Option<Millis>,
    /// The number of runs in a row that showed no replacement.
    pub clean_run_count: usize,
    /// A replacement destroyed its old object, and has not created the new one yet.
    pub is_interrupted: bool,
    /// Oldest first.
    pub intervals: Vec<FindingInterval>,
    /// Oldest first. A checkpoint keeps only those that a finding or a diagnosis may still need.
    pub events: Vec<ResourceEvent>,
    /// The diagnoses of the findings that come from a state check or an unapplied plan, and not from an event.
    pub finding_diagnoses: BTreeMap<Finding, Diagnosis>,
    /// The key of the resource that moved to this one's address, and took over its counts.
    pub merged_into: Option<u32>,
}

/// What one run did to the resource.
#[derive(Debug, Clone, PartialEq)]
pub struct ResourceEvent {
    pub run_number: u64,
    /// The end of the run.
    pub at: Millis,
    pub outcome: Outcome,
    /// The resource's address in that run, if it has moved since.
    pub former_address: Option<Address>,
    /// Computed on demand, while the run is in the window.
    pub details: Option<Box<EventDetails>>,
}

/// All that a summary needs from the run of an event.
#[derive(Debug, Clone, PartialEq)]
pub struct EventDetails {
    pub diagnosis: Diagnosis,
    /// A trigger was added or removed, as in an attempt at a fix. A release only changes a trigger's value.
    pub is_rewrite: bool,
    pub who: Option<String>,
    pub changed_paths: Vec<String>,
    /// The end of the next run, or of this one if it is the last.
    pub next_run_at: Millis,
}

impl ResourceHistory {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            replacements: 0,
            unconfirmed_replacements: 0,
            streak: 0,
            streak_started_at: None,
            clean_run_count: 0,
            is_interrupted: false,
            intervals: Vec::new(),
            events: Vec::new(),
            finding_diagnoses: BTreeMap::new(),
            merged_into: None,
        }
    }

    /// Continues from the summary that compaction has kept.
    pub(super) fn from_compacted(resource: &Resource) -> Self {
        let last_replaced_at = resource.last_replacement.as_ref().map(|last| last.at);
        let outcomes = resource.recent.iter().rev().filter(|outcome| *outcome != Outcome::Skipped);
        Self {
            replacements: resource.replacements,
            unconfirmed_replacements: resource.unconfirmed_replacements,
            streak: resource.streak,
            streak_started_at: resource.streak_started_at.or(last_replaced_at).map(|at| at.as_millisecond()),
            clean_run_count: outcomes.take_while(|outcome| !outcome.extends_streak()).count(),
            intervals: resource.finding_intervals.clone(),
            ..Self::new(resource.address.clone())
        }
    }

    pub(super) fn has_replacements(&self) -> bool {
        self.replacements + self.unconfirmed_replacements > 0
    }

    /// Whether the workspace's summary lists it.
    pub(super) fn is_listed(&self) -> bool {
        self.has_replacements() || !self.intervals.is_empty()
    }

    pub(super) fn list_open_intervals(&self) -> impl Iterator<Item = &FindingInterval> {
        self.intervals.iter().filter(|interval| interval.until.is_none())
    }

    /// The findings that hold now, the most severe first.
    pub(super) fn list_findings(&self) -> Vec<Finding> {
        let mut findings: Vec<_> = self.list_open_intervals().map(|interval| interval.finding).collect();
        findings.sort();
        findings
    }

    pub(super) fn has_finding(&self, finding: Finding) -> bool {
        self.list_open_intervals().any(|interval| interval.finding == finding)
    }

    /// Starts `finding` at the time `at`, unless it holds already. `since` is the first run that counts towards it.
    pub(super) fn raise_finding(&mut self, finding: Finding, since: Option<Millis>, at: Millis) {
        if !self.has_finding(finding) {
            let earlier = since.filter(|since| *since < at);
            let (since, raised_at) = (to_timestamp(earlier.unwrap_or(at)), earlier.map(|_| to_timestamp(at)));
            self.intervals.push(FindingInterval { finding, since, raised_at, until: None });
        }
    }

    pub(super) fn end_finding(&mut self, finding: Finding, at: Millis) {
        self.end_findings_where(|open| open == finding, at);
    }

    pub(super) fn end_findings_where(&mut self, predicate: impl Fn(Finding) -> bool, at: Millis) {
        for interval in &mut self.intervals {
            if interval.until.is_none() && predicate(interval.finding) {
                interval.until = Some(to_timestamp(at).max(interval.get_raise_time()));
            }
        }
    }

    pub(super) fn set_address(&mut self, address: Address) {
        let former_address = std::mem::replace(&mut self.address, address);
        self.events.iter_mut().for_each(|event| _ = event.former_address.get_or_insert_with(|| former_address.clone()));
    }

    /// The resource's address in the run of the event with this `index`.
    pub(super) fn get_event_address(&self, index: usize) -> &Address {
        self.events[index].former_address.as_ref().unwrap_or(&self.address)
    }

    /// The indexes of the events whose outcome satisfies `predicate`, newest first.
    pub(super) fn find_events(&self, predicate: fn(Outcome) -> bool) -> impl Iterator<Item = usize> {
        (0..self.events.len()).rev().filter(move |index| predicate(self.events[*index].outcome))
    }

    /// The index of the last change before `interval` reached its threshold.
    pub(super) fn find_raising_event(&self, interval: &FindingInterval) -> Option<usize> {
        let raised_at = interval.get_raise_time().as_millisecond();
        self.events.iter().rposition(|event| event.outcome != Outcome::Skipped && event.at <= raised_at)
    }

    /// Keeps the events at the `needed` indexes, and the last `max_count` of each kind without their details.
    pub(super) fn prune_events(&mut self, needed: &[usize], max_count: usize) {
        let get_kind = |outcome: Outcome| usize::from(outcome.extends_streak()) + 2 * usize::from(outcome.is_update());
        let mut remaining_counts = [0; 3];
        self.events.iter().for_each(|event| remaining_counts[get_kind(event.outcome)] += 1);
        let mut is_needed = (0..).map(|index| needed.contains(&index));
        self.events.retain_mut(|event| {
            let (remaining_count, is_needed) =
                (&mut remaining_counts[get_kind(event.outcome)], is_needed.next() == Some(true));
            *remaining_count -= 1;
            event.details.take_if(|_| !is_needed);
            is_needed || *remaining_count < max_count
        });
    }

    /// The last ended interval of a finding that repeated changes raise.
    pub(super) fn find_former_interval(&self) -> Option<FindingInterval> {
        self.intervals.iter().rfind(|interval| interval.finding.is_repeating() && interval.until.is_some()).copied()
    }
}
