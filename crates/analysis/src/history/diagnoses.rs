//! Chooses the events whose diagnoses explain a resource's findings, and caches those diagnoses for a checkpoint.

use std::collections::BTreeMap;

use tfchurn_formats::Address;

use super::resource::{EventDetails, ResourceHistory};
use super::run::ResolvedRun;
use super::tracker::TrackerState;
use super::window::{Window, list_changed_paths};
use crate::diagnose::{Confidence, Diagnoser, Diagnosis, RunFacts};
use crate::facts::{Change, Fingerprint, Millis, Side, roles};
use crate::model::{Cause, Finding};
use crate::summary::{Outcome, RecentOutcomes, Resource};

/// The diagnosis of one event, with the address that the resource had in that run.
type AddressedDiagnosis = (Diagnosis, Address);

/// Diagnoses the events of the runs in one window.
pub struct EventDiagnoser<'a> {
    window: &'a Window<'a>,
    diagnoser: Diagnoser<'a>,
    co_owners: &'a BTreeMap<Fingerprint, String>,
}

impl<'a> EventDiagnoser<'a> {
    pub fn new(
        window: &'a Window<'a>,
        steps: &'a [RunFacts<'a>],
        co_owners: &'a BTreeMap<Fingerprint, String>,
    ) -> Self {
        Self { window, diagnoser: Diagnoser::new(steps), co_owners }
    }

    fn find_co_owner(&self, address: &Address) -> Option<&'a str> {
        self.co_owners.get(&self.window.find_cloud_object(address)?).map(String::as_str)
    }

    pub fn diagnose_change(&self, step_index: usize, address: &Address) -> Diagnosis {
        self.diagnoser.diagnose(step_index, address, self.find_co_owner(address))
    }

    /// A checkpoint does not depend on co-owners, so its diagnoses of a co-owned resource are made again where possible.
    pub fn clear_co_owned_details(&self, resource: &mut ResourceHistory) {
        if self.find_co_owner(&resource.address).is_some() {
            let events = resource.events.iter_mut();
            events
                .filter(|event| self.window.find_run_index(event.run_number).is_some())
                .for_each(|event| event.details = None);
        }
    }

    /// The details of the event with this `index`. `None` if they are not cached and its run has left the window.
    pub fn get_details<'r>(&self, resource: &'r mut ResourceHistory, index: usize) -> Option<&'r EventDetails> {
        if resource.events[index].details.is_none() {
            let run_index = self.window.find_run_index(resource.events[index].run_number)?;
            let (runs, address) = (&self.window.timeline.runs[run_index..], resource.get_event_address(index));
            let resolved = &self.window.resolution.runs[run_index];
            resource.events[index].details = Some(Box::new(EventDetails {
                diagnosis: self.diagnose_change(run_index, address),
                is_rewrite: has_added_or_removed_trigger(resolved, address),
                who: runs[0].who.map(str::to_owned),
                changed_paths: list_changed_paths(resolved, address).iter().map(ToString::to_string).collect(),
                next_run_at: runs.get(1).unwrap_or(&runs[0]).end,
            }));
        }
        resource.events[index].details.as_deref()
    }

    pub fn diagnose_event(&self, resource: &mut ResourceHistory, index: usize) -> Option<Diagnosis> {
        self.get_details(resource, index).map(|details| details.diagnosis.clone())
    }

    /// Diagnoses the events whose outcome satisfies `predicate`, newest first, until the rest cannot affect
    /// `find_standing_fault`. Returns their indexes.
    fn diagnose_recent_events(&self, resource: &mut ResourceHistory, predicate: fn(Outcome) -> bool) -> Vec<usize> {
        let (mut indexes, mut release_count, mut was_faulty) = (Vec::new(), 0, false);
        for index in resource.find_events(predicate).take(RecentOutcomes::MAX_RUN_COUNT).collect::<Vec<_>>() {
            let Some(details) = self.get_details(resource, index) else { continue };
            indexes.push(index);
            let is_faulty = !details.diagnosis.intended;
            release_count += usize::from(!is_faulty && !details.is_rewrite);
            if std::mem::replace(&mut was_faulty, is_faulty) && is_faulty
                || release_count >= self.window.thresholds.clear.get()
            {
                break;
            }
        }
        indexes
    }

    /// The fault behind an open `finding`, for a resource whose latest change was deliberate.
    ///
    /// An edit, even one meant as the fix, does not show that the fault is gone. Only `thresholds.clear` deliberate
    /// changes of value do. A single faulty run among releases, such as a failed create, is no standing fault.
    pub fn find_standing_fault(
        &self,
        resource: &mut ResourceHistory,
        compacted: Option<&Resource>,
        finding: Finding,
    ) -> Option<AddressedDiagnosis> {
        let interval = resource.list_open_intervals().find(|interval| interval.finding == finding)?;
        let raised_at = interval.get_raise_time().as_millisecond();
        let indexes = self.diagnose_recent_events(resource, get_outcome_predicate(finding));
        let retained = indexes.into_iter().filter_map(|index| {
            let (event, address) = (&resource.events[index], resource.get_event_address(index));
            let details = event.details.as_ref()?;
            Some((event.at >= raised_at, details.is_rewrite, &details.diagnosis, address))
        });
        let compacted = compacted.filter(|compacted| compacted.findings.contains(&finding));
        let compacted =
            compacted.map(|compacted| (true, false, compacted.get_finding_diagnosis(finding), &compacted.address));
        let (mut newest_first, mut release_count) = (retained.chain(compacted).peekable(), 0);
        loop {
            let (was_raised, is_rewrite, diagnosis, address) = newest_first.next()?;
            release_count += usize::from(diagnosis.intended && !is_rewrite);
            if !was_raised || release_count >= self.window.thresholds.clear.get() {
                return None;
            }
            if !diagnosis.intended && newest_first.peek().is_none_or(|(_, _, earlier, _)| !earlier.intended) {
                let mut diagnosis = diagnosis.clone();
                diagnosis.mark_edited();
                return Some((diagnosis, address.clone()));
            }
        }
    }

    /// The diagnosis of the resource's replacements, of which `last_index` is the last event. Ends its findings if a
    /// move has fixed an index shift.
    pub fn diagnose_replacements(
        &self,
        resource: &mut ResourceHistory,
        compacted: Option<&Resource>,
        last_index: Option<usize>,
    ) -> Option<Diagnosis> {
        let event_count = resource.find_events(Outcome::extends_streak).count();
        // A streak that began in compacted runs has less evidence now than it had then.
        let has_lost_evidence =
            resource.streak > event_count as u64 && event_count < self.window.thresholds.recurring.get();
        let latest = last_index
            .and_then(|index| Some((self.diagnose_event(resource, index)?, resource.get_event_address(index).clone())))
            .filter(|(diagnosis, _)| !has_lost_evidence || diagnosis.confidence == Some(Confidence::Certain))
            .or_else(|| compacted.map(|compacted| (compacted.diagnosis.clone(), compacted.address.clone())))?;
        let mut findings = [Finding::Recurring, Finding::Frequent].into_iter().filter(|_| latest.0.intended);
        let standing = findings.find_map(|finding| self.find_standing_fault(resource, compacted, finding));
        let (diagnosis, address) = standing.as_ref().unwrap_or(&latest);
        if diagnosis.cause != Some(Cause::IndexShift) {
            return Some(standing.unwrap_or(latest).0);
        }
        let old_levels: Vec<_> = address.indexed_levels().collect();
        let new_levels: Vec<_> = resource.address.indexed_levels().collect();
        // The move from `count` to `for_each` is the fix for an index shift.
        if new_levels.len() < old_levels.len() {
            let details = last_index.and_then(|index| resource.events[index].details.as_ref());
            let fixed_at = details.map_or(0, |details| details.next_run_at);
            resource.end_findings_where(|finding| matches!(finding, Finding::Recurring | Finding::Frequent), fixed_at);
            return Some(Diagnosis { shifted: None, ..latest.0 });
        }
        // The block may have moved to another address since the shift.
        let shifted_depth = diagnosis.find_shifted_level(address).map(|level| level.depth);
        let position = old_levels.iter().position(|(level, _)| Some(level.depth) == shifted_depth);
        let shifted = position.map(|position| new_levels[position].0.prefix.to_owned());
        Some(Diagnosis { shifted, ..standing.unwrap_or(latest).0 })
    }
}

/// Selects the events that count towards `finding`.
fn get_outcome_predicate(finding: Finding) -> fn(Outcome) -> bool {
    if finding == Finding::PerpetualDiff { Outcome::is_update } else { Outcome::extends_streak }
}

fn has_added_or_removed_trigger(run: &ResolvedRun<'_>, address: &Address) -> bool {
    let attributes = Change::find_by_address(&run.changes, address).into_iter().flat_map(|change| &change.attributes);
    attributes
        .filter(|attribute| roles::is_trigger(&attribute.path))
        .any(|attribute| attribute.before == Side::Absent || attribute.after == Side::Absent)
}

impl Window<'_> {
    /// The fingerprint of the object at `address`, if its id names the same object in any workspace.
    pub fn find_cloud_object(&self, address: &Address) -> Option<Fingerprint> {
        self.timeline.instances.get(address).filter(|identity| identity.is_id_global)?.id
    }

    /// Caches the details of the events that a later summary may need, and drops the other events and details.
    ///
    /// The runs up to `next_origin` are about to leave the window.
    pub fn cache_diagnoses(&self, tracker: &mut TrackerState, next_origin: Millis) {
        let (steps, co_owners) = (self.list_steps(), BTreeMap::new());
        let diagnoser = EventDiagnoser::new(self, &steps, &co_owners);
        let lookahead = &self.resolution.runs[self.find_run_index(tracker.run_count + 1).unwrap_or_default()..];
        let thresholds = [self.thresholds.recurring, self.thresholds.frequent_window, self.thresholds.perpetual];
        let max_event_count = thresholds.into_iter().map(usize::from).fold(RecentOutcomes::MAX_RUN_COUNT, usize::max);
        for resource in &mut tracker.resources {
            let open_intervals =
                resource.list_open_intervals().filter(|interval| interval.finding.is_repeating()).copied();
            let intervals = open_intervals.chain(resource.find_former_interval());
            let mut needed: Vec<usize> =
                intervals.filter_map(|interval| resource.find_raising_event(&interval)).collect();
            for findings in [&[Finding::Recurring, Finding::Frequent][..], &[Finding::PerpetualDiff]] {
                let predicate = get_outcome_predicate(findings[0]);
                let Some(last) = resource.find_events(predicate).next().filter(|_| resource.is_listed()) else {
                    continue;
                };
                let has_finding = findings.iter().any(|finding| resource.has_finding(*finding));
                // If the next window has a newer event and enough earlier ones, it can make the diagnoses itself.
                // Diagnosing for every batch would be most of the cost of a workspace with much churn.
                let depth = if has_finding { self.thresholds.clear.get() } else { 1 };
                let oldest = resource.find_events(predicate).nth(depth - 1);
                if oldest.is_some_and(|index| resource.events[index].at > next_origin)
                    && lookahead.iter().any(|run| run.has_outcome(&resource.address, predicate))
                {
                    continue;
                }
                needed.extend(if has_finding {
                    diagnoser.diagnose_recent_events(resource, predicate)
                } else {
                    vec![last]
                });
            }
            needed.iter().for_each(|index| _ = diagnoser.get_details(resource, *index));
            resource.prune_events(&needed, max_event_count);
        }
    }
}
