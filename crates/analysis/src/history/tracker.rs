//! Counts replacements run by run, and records when each finding begins and ends.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use tfchurn_formats::Address;
use tfchurn_formats::plan::Action;

use super::CompactedTotals;
use super::frequent::{BlockReplacements, ChangingRun, FrequencyWindow};
use super::resource::{ResourceEvent, ResourceHistory};
use super::run::ResolvedRun;
use crate::diagnose::{self, RunFacts};
use crate::facts::{Change, Millis};
use crate::model::Finding;
use crate::policy::Thresholds;
use crate::summary::Outcome;

/// All that a [`FindingTracker`] knows after some number of runs.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TrackerState {
    pub run_count: u64,
    /// The index of a resource is its key. Compacted resources come first, in the order of the compacted totals.
    pub resources: Vec<ResourceHistory>,
    /// The resources that a clean run affects: those with a streak, a `recurring` finding or an interrupted replacement.
    pub active_keys: BTreeSet<u32>,
    /// For each finding that `set_finding` manages, the resources that have it.
    pub keys_by_finding: BTreeMap<Finding, BTreeSet<u32>>,
    pub frequency_window: FrequencyWindow,
    /// The resources that are `frequent` unless they are `recurring`.
    pub frequent_keys: BTreeSet<u32>,
    /// The `ChangingRun::ordinal` of the last run.
    pub ordinal: u64,
}

impl TrackerState {
    pub(super) fn from_compacted(totals: &CompactedTotals) -> Self {
        let mut state = Self { run_count: totals.runs, ..Self::default() };
        for (resource, key) in totals.resources.iter().zip(0..) {
            state.resources.push(ResourceHistory::from_compacted(resource));
            state.active_keys.insert(key);
            for finding in &resource.findings {
                state.keys_by_finding.entry(*finding).or_default().insert(key);
            }
        }
        state
    }

    /// The resource that holds the counts of `key` now, which is another one after a merge.
    pub(super) fn get_merged_resource(&self, key: u32) -> &ResourceHistory {
        let resource = &self.resources[key as usize];
        resource.merged_into.map_or(resource, |key| self.get_merged_resource(key))
    }
}

pub struct FindingTracker<'a> {
    state: &'a mut TrackerState,
    thresholds: &'a Thresholds,
    keys_by_address: HashMap<Address, u32>,
}

impl<'a> FindingTracker<'a> {
    pub fn new(state: &'a mut TrackerState, thresholds: &'a Thresholds) -> Self {
        let unmerged = state.resources.iter().zip(0..).filter(|(resource, _)| resource.merged_into.is_none());
        let keys_by_address = unmerged.map(|(resource, key)| (resource.address.clone(), key)).collect();
        Self { state, thresholds, keys_by_address }
    }

    pub fn find_key(&self, address: &Address) -> Option<u32> {
        self.keys_by_address.get(address).copied()
    }

    pub fn get_or_insert_key(&mut self, address: &Address) -> u32 {
        self.find_key(address).unwrap_or_else(|| {
            let key = self.state.resources.len() as u32;
            self.state.resources.push(ResourceHistory::new(address.clone()));
            self.keys_by_address.insert(address.clone(), key);
            key
        })
    }

    pub fn get_resource(&mut self, key: u32) -> &mut ResourceHistory {
        &mut self.state.resources[key as usize]
    }

    /// Gives `finding` to exactly the resources with these `keys`, from the time `at`.
    pub fn set_finding(&mut self, finding: Finding, keys: BTreeSet<u32>, at: Millis) {
        let old_keys = self.state.keys_by_finding.remove(&finding).unwrap_or_default();
        old_keys.difference(&keys).for_each(|key| self.get_resource(*key).end_finding(finding, at));
        for key in keys.difference(&old_keys) {
            let since = self.find_first_counted_time(&self.state.resources[*key as usize], finding);
            self.get_resource(*key).raise_finding(finding, since, at);
        }
        self.state.keys_by_finding.insert(finding, keys);
    }

    /// The end of the first run that counts towards `finding`, whose threshold `resource` has just reached.
    fn find_first_counted_time(&self, resource: &ResourceHistory, finding: Finding) -> Option<Millis> {
        let first = match finding {
            Finding::PerpetualDiff => {
                resource.find_events(Outcome::is_update).take(self.thresholds.perpetual.get()).last()
            }
            Finding::Frequent => {
                let first_number = self.state.frequency_window.runs.first()?.number;
                let replacements = resource.find_events(Outcome::extends_streak);
                replacements.take_while(|index| resource.events[*index].run_number >= first_number).last()
            }
            _ => None,
        };
        first.map(|index| resource.events[index].at)
    }

    /// Resets all streaks, because a new lineage began at the time `at`.
    pub fn start_lineage(&mut self, at: Millis) {
        for key in std::mem::take(&mut self.state.active_keys) {
            let resource = self.get_resource(key);
            (resource.streak, resource.is_interrupted) = (0, false);
            resource.end_finding(Finding::Recurring, at);
        }
        (self.state.frequency_window, self.state.frequent_keys) = Default::default();
        self.set_finding(Finding::Frequent, BTreeSet::new(), at);
    }

    /// Gives each resource that `changes` move its new address.
    pub fn record_moves(&mut self, changes: &[Change], at: Millis) {
        // Remove all old addresses before inserting any new one, since two resources may swap.
        let moves = changes
            .iter()
            .filter_map(|change| Some((self.keys_by_address.remove(change.moved_from.as_ref()?)?, &change.address)));
        for (key, address) in moves.collect::<Vec<_>>() {
            self.get_resource(key).set_address(address.clone());
            if let Some(former_key) = self.keys_by_address.insert(address.clone(), key) {
                // Another resource had this address before, and an address has one count.
                self.record_deletion(former_key, at);
                let empty = ResourceHistory { merged_into: Some(key), ..ResourceHistory::new(address.clone()) };
                let former = std::mem::replace(self.get_resource(former_key), empty);
                let resource = self.get_resource(key);
                resource.replacements += former.replacements;
                resource.unconfirmed_replacements += former.unconfirmed_replacements;
                resource.events.extend(former.events);
                resource.events.sort_by_key(|event| event.run_number);
            }
        }
    }

    fn record_deletion(&mut self, key: u32, at: Millis) {
        let resource = self.get_resource(key);
        resource.end_findings_where(|_| true, at);
        (resource.streak, resource.is_interrupted) = (0, false);
        self.state.active_keys.remove(&key);
        self.state.frequent_keys.remove(&key);
        self.state.keys_by_finding.values_mut().for_each(|keys| _ = keys.remove(&key));
        self.state.frequency_window.deleted.insert(key);
    }

    /// Counts `run`, which ended at the time `at` and is the last of `steps`. Returns its events.
    pub fn count_run<'r>(
        &mut self,
        run: &'r ResolvedRun<'_>,
        steps: &[RunFacts<'_>],
        at: Millis,
    ) -> Vec<(u32, &'r Address, Outcome)> {
        self.state.run_count += 1;
        self.record_moves(&run.changes, at);
        let replaced = if run.is_unconfirmed { Outcome::Planned } else { Outcome::Replaced };
        let (mut events, mut blocks) = (Vec::with_capacity(run.changes.len()), Vec::new());
        // The resources for which this is no clean run, and those for which it is one although it is partial.
        let (mut replacing_keys, mut planned_keys) = (HashSet::default(), HashSet::default());
        for address in &run.unfinished {
            let key = self.get_or_insert_key(address);
            self.get_resource(key).is_interrupted |=
                Change::find_by_address(&run.changes, address).is_some_and(|change| change.action == Action::Delete);
            self.state.active_keys.insert(key);
            replacing_keys.insert(key);
            events.push((key, address, Outcome::Skipped));
        }
        for Change { address, action, .. } in
            run.changes.iter().filter(|change| !run.unfinished.contains(&change.address))
        {
            match (action, self.find_key(address)) {
                (Action::Create, Some(key)) if !self.get_resource(key).is_interrupted => {}
                (Action::Replace, known_key) | (Action::Create, known_key @ Some(_)) => {
                    let key = known_key.unwrap_or_else(|| self.get_or_insert_key(address));
                    self.record_replacement(key, replaced, at, &mut blocks);
                    replacing_keys.insert(key);
                    events.push((key, address, replaced));
                }
                (Action::Update, _) => {
                    let key = self.get_or_insert_key(address);
                    // Without a planned update, this may be the refresh of a resource that the run otherwise skips.
                    planned_keys.extend(run.plan.as_ref().and_then(|plan| plan.find_change(address)).map(|_| key));
                    events.push((key, address, Outcome::Updated));
                }
                (Action::Delete, Some(key)) => self.record_deletion(key, at),
                _ => {}
            }
        }
        let run_number = self.state.run_count;
        for &(key, _, outcome) in &events {
            let event = ResourceEvent { run_number, at, outcome, former_address: None, details: None };
            self.get_resource(key).events.push(event);
        }
        let is_clean = |key: &u32| !replacing_keys.contains(key) && (!run.is_partial || planned_keys.contains(key));
        let clean_keys: Vec<u32> = self.state.active_keys.iter().copied().filter(is_clean).collect();
        clean_keys.into_iter().for_each(|key| self.record_clean_run(key, run.is_full, at));
        self.update_frequent_findings(run, blocks, at);
        let perpetual = diagnose::find_perpetual_diffs(steps, self.thresholds.perpetual.get());
        let perpetual_keys = perpetual.iter().map(|address| self.get_or_insert_key(address)).collect();
        self.set_finding(Finding::PerpetualDiff, perpetual_keys, at);
        events
    }

    /// Also adds `key` to `blocks`. The instances of a block are consecutive, since changes are sorted by address.
    fn record_replacement(&mut self, key: u32, outcome: Outcome, at: Millis, blocks: &mut Vec<BlockReplacements>) {
        let resource = &mut self.state.resources[key as usize];
        let block = resource.address.resource();
        let replaced = match blocks.last_mut() {
            Some(last) if last.block == block => last,
            _ => blocks.push_mut(BlockReplacements { block: block.to_owned(), ..BlockReplacements::default() }),
        };
        let continues = resource.streak > 0 || resource.has_finding(Finding::Recurring);
        if continues { &mut replaced.continued } else { &mut replaced.started }.push(key);
        match outcome {
            Outcome::Planned => resource.unconfirmed_replacements += 1,
            _ => resource.replacements += 1,
        }
        if resource.streak == 0 {
            resource.streak_started_at = Some(at);
        }
        (resource.streak, resource.clean_run_count, resource.is_interrupted) = (resource.streak + 1, 0, false);
        if resource.streak >= self.thresholds.recurring.get() as u64 {
            resource.raise_finding(Finding::Recurring, resource.streak_started_at, at);
        }
        self.state.active_keys.insert(key);
    }

    /// A lock looks the same for a clean, a declined and a targeted apply. So without a full plan, it takes
    /// `thresholds.clear` clean runs to end `recurring`.
    fn record_clean_run(&mut self, key: u32, has_full_plan: bool, at: Millis) {
        let resource = &mut self.state.resources[key as usize];
        resource.clean_run_count += 1;
        resource.streak = 0;
        if has_full_plan || resource.clean_run_count >= self.thresholds.clear.get() {
            resource.end_finding(Finding::Recurring, at);
        }
        resource.is_interrupted &= !has_full_plan;
        if !resource.is_interrupted && !resource.has_finding(Finding::Recurring) {
            self.state.active_keys.remove(&key);
        }
    }

    fn update_frequent_findings(&mut self, run: &ResolvedRun<'_>, blocks: Vec<BlockReplacements>, at: Millis) {
        let state = &mut *self.state;
        state.ordinal += u64::from(!run.is_partial || !blocks.is_empty());
        if !blocks.is_empty() || (!run.is_partial && !run.changes.is_empty()) {
            let run = ChangingRun { number: state.run_count, ordinal: state.ordinal, blocks };
            state.frequency_window.push_run(run, self.thresholds.frequent_window.get());
            state.frequent_keys = state.frequency_window.find_frequent_keys(self.thresholds.frequent.get());
        }
        let is_recurring = |key: &u32| state.resources[*key as usize].has_finding(Finding::Recurring);
        let keys = state.frequent_keys.iter().copied().filter(|key| !is_recurring(key)).collect();
        self.set_finding(Finding::Frequent, keys, at);
    }
}
