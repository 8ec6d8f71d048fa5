//! Replays commands into runs, and the states between them.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tfchurn_formats::Address;
use tfchurn_formats::lock::LockOperation;

use super::commands::Command;
use super::continuity::{Discontinuities, SerialGap, list_placements};
use super::state_changes::list_state_changes;
use super::{SkipReason, StateEntry};
use crate::facts::observations::Observation;
use crate::facts::state::get_identity_rule;
use crate::facts::state::{Identity, StateFacts};
use crate::facts::{Change, Fingerprint, Millis};

/// One finished apply, as far as locks and states show it.
pub struct Run<'a> {
    pub start: Millis,
    pub end: Millis,
    /// The lock holder. `None` without a lock.
    pub who: Option<&'a str>,
    pub has_written: bool,
    /// Its result is unknown: its state cannot be compared with the one before, or may be in a gap.
    pub is_blind: bool,
    /// The index of the first run after the last readable state. `observed` covers the runs from that one on.
    pub observed_from: usize,
    /// It left an object tainted.
    pub has_failed: bool,
    /// The changes that its state writes show, by address.
    pub observed: Vec<Change>,
}

/// The time before a run, or after the last one. Interval `i` ends with run `i`.
#[derive(Default)]
pub struct StateInterval<'a> {
    /// The state at its end, from which the run's plan was made. `None` before the first state, and if it is unreadable.
    pub state: Option<&'a StateFacts>,
    /// The number of writes so far. It is equal for two intervals if nothing was written in between.
    pub write_count: usize,
    pub plan_lock_ends: Vec<Millis>,
    /// The changes made by commands that are not runs, such as `state mv` and `import`, with their times.
    pub maintenance: Vec<(Millis, Vec<Change>)>,
    pub new_lineage_at: Option<Millis>,
}

pub type Observations<'a> = BTreeMap<&'a Address, &'a [Observation]>;

#[derive(Default)]
pub struct Timeline<'a> {
    pub runs: Vec<Run<'a>>,
    /// Runs before this time were not read.
    pub since: Option<Millis>,
    /// One more than there are runs.
    pub intervals: Vec<StateInterval<'a>>,
    /// The instances after the last command.
    pub instances: HashMap<&'a Address, &'a Identity>,
    /// For each instance fingerprint, the indexes of the first and last interval whose states hold it.
    pub lifetimes: HashMap<Fingerprint, (usize, Option<usize>)>,
    /// The observations that state checks use, at each time that they changed.
    pub observations: Vec<(Millis, Observations<'a>)>,
    /// When the state was migrated to another backend, if that was the last command.
    pub migrated_at: Option<Millis>,
    /// The last readable state.
    pub latest: Option<&'a StateFacts>,
    pub gaps: Vec<SerialGap>,
    /// The creation times of the state versions that are copies of earlier ones, in order.
    pub copy_times: Vec<Millis>,
    /// The number of runs when `latest` was written.
    latest_run_count: usize,
    /// For each address, its objects and the index of the interval in which each arrived.
    placements: HashMap<&'a Address, Vec<(usize, Option<&'a Identity>)>>,
    has_plans: bool,
    current_observations: Observations<'a>,
    have_observations_changed: bool,
}

impl<'a> Timeline<'a> {
    /// `lifetimes` and `get_instance_at` serve only to match plans, so they stay empty unless `has_plans` is set.
    pub fn new(commands: &[Command<'a>], breaks: Discontinuities, since: Option<Millis>, has_plans: bool) -> Self {
        let mut timeline = Self { intervals: vec![StateInterval::default()], since, has_plans, ..Self::default() };
        let Discontinuities { copies, gaps } = breaks;
        let mut index = 0;
        while index < commands.len() {
            let copy_count = (index..).take_while(|later| copies.contains(later)).count();
            if copy_count > 0 {
                timeline.replay_copies(&commands[index..index + copy_count]);
            } else {
                let next_gap = gaps.get(gaps.partition_point(|(_, inside)| inside.end <= index));
                timeline.replay_command(&commands[index], next_gap.is_some_and(|(_, inside)| inside.contains(&index)));
            }
            index += copy_count.max(1);
        }
        Self { gaps: gaps.into_iter().map(|(gap, _)| gap).collect(), ..timeline }
    }

    /// The object at `address` in the state of the interval with the index `interval`.
    pub fn get_instance_at(&self, address: &Address, interval: usize) -> Option<&'a Identity> {
        let history = self.placements.get(address)?;
        history[..history.partition_point(|entry| entry.0 <= interval)].last()?.1
    }

    /// Whether the object has a marker that never repeats, so that state is certain to show its replacement.
    pub fn has_unique_marker(address: &Address, identity: &Identity) -> bool {
        !identity.identity_attributes.is_empty() && !get_identity_rule(address.resource_type()).may_repeat
    }

    /// The index of the interval that contains `time`. A run belongs to the interval before it.
    pub fn find_interval_at(&self, time: Millis) -> usize {
        self.runs.partition_point(|run| run.end < time)
    }

    fn get_last_interval(&mut self) -> &mut StateInterval<'a> {
        let last = self.intervals.len() - 1;
        &mut self.intervals[last]
    }

    /// Applies only the net effect of consecutive copies, so that old objects do not seem to be in this interval's state.
    fn replay_copies(&mut self, copies: &[Command<'a>]) {
        let writes = copies.iter().flat_map(|command| command.writes);
        let versions: Vec<_> = writes.filter_map(|write| Some((write.created, write.facts.as_ref().ok()?))).collect();
        let Some(&(restored_at, restored)) = versions.last() else { return };
        let mut placements = BTreeMap::new();
        for (created, facts) in versions {
            self.copy_times.push(created);
            if facts.instances.is_some() {
                placements = self.instances.keys().map(|address| (*address, None)).collect();
            }
            placements.extend(list_placements(facts));
        }
        placements.retain(|address, identity| self.instances.get(address).copied() != *identity);
        if self.latest.is_some_and(|old| old.lineage != restored.lineage) {
            self.get_last_interval().new_lineage_at = Some(restored_at);
        }
        self.get_last_interval().write_count += usize::from(!placements.is_empty());
        self.get_last_interval().state = Some(restored);
        (self.latest, self.latest_run_count) = (Some(restored), self.runs.len());
        placements.into_iter().for_each(|(address, identity)| self.set_instance(address, identity));
        self.record_observations(restored_at);
    }

    fn replay_command(&mut self, command: &Command<'a>, is_in_gap: bool) {
        let (old, readable) = (self.latest, || command.writes.iter().filter_map(|write| write.facts.as_ref().ok()));
        let new = readable().next_back();
        let same_lineage = old.zip(new).is_none_or(|(old, new)| old.lineage == new.lineage || old.lineage.is_empty());
        let is_run = match (command.get_operation(), command.writes) {
            (None, [write]) => is_unlocked_run(write, old, self.intervals[self.runs.len()].write_count),
            (operation, _) => operation == Some(LockOperation::Apply),
        };
        // A serial that does not rise is a pushed or restored copy, whose old ids look like replacements.
        let is_restored =
            command.lock.is_none() && old.zip(new).is_some_and(|(old, new)| new.serial <= old.serial && old.serial > 0);
        let deltas = || readable().flat_map(|facts| facts.deltas.iter().flatten());
        let observed = if same_lineage && !is_restored {
            list_state_changes(deltas(), command.lock.is_some())
        } else {
            Vec::new()
        };
        if !same_lineage {
            self.get_last_interval().new_lineage_at = Some(command.start);
        }
        self.migrated_at = (command.get_operation() == Some(LockOperation::MigrationSource)).then_some(command.end);
        if is_run {
            let starts_chain = |facts: &StateFacts| {
                facts.deltas.is_none()
                    && (old.is_some() || facts.instances.as_ref().is_some_and(|instances| !instances.is_empty()))
            };
            self.runs.push(Run {
                start: command.start,
                end: command.end,
                who: command.lock.map(|lock| lock.who.as_str()),
                has_written: !command.writes.is_empty(),
                observed_from: self.latest_run_count,
                is_blind: is_in_gap
                    // The bucket has kept its lock, but no state version from that time.
                    || old.is_none() && command.writes.is_empty()
                    || !same_lineage
                    || is_restored
                    || readable().any(starts_chain)
                    || command.writes.last().is_some_and(|write| write.facts.is_err()),
                has_failed: deltas().any(|delta| {
                    delta.after.as_ref().is_some_and(|after| after.tainted && delta.before.as_ref() != Some(after))
                }),
                observed,
            });
            let StateInterval { state, write_count, .. } = *self.get_last_interval();
            self.intervals.push(StateInterval { state, write_count, ..StateInterval::default() });
        } else if command.get_operation() == Some(LockOperation::Plan) {
            self.get_last_interval().plan_lock_ends.push(command.end);
        } else if !observed.is_empty() {
            self.get_last_interval().maintenance.push((command.end, observed));
        }
        command.writes.iter().for_each(|write| self.replay_write(write));
        self.record_observations(command.end);
    }

    fn record_observations(&mut self, time: Millis) {
        if std::mem::take(&mut self.have_observations_changed) {
            self.observations.push((time, self.current_observations.clone()));
        }
    }

    fn replay_write(&mut self, write: &'a StateEntry) {
        self.get_last_interval().write_count += 1;
        self.get_last_interval().state = write.facts.as_ref().ok();
        let Ok(facts) = &write.facts else { return };
        (self.latest, self.latest_run_count) = (Some(facts), self.runs.len());
        if facts.instances.is_some() {
            let addresses: Vec<&Address> = self.instances.keys().copied().collect();
            addresses.into_iter().for_each(|address| self.set_instance(address, None));
        }
        list_placements(facts).for_each(|(address, identity)| self.set_instance(address, identity));
    }

    fn set_instance(&mut self, address: &'a Address, identity: Option<&'a Identity>) {
        let interval = self.runs.len();
        let old = match identity {
            Some(identity) => self.instances.insert(address, identity),
            None => self.instances.remove(address),
        };
        if self.has_plans {
            self.placements.entry(address).or_default().push((interval, identity));
            if let Some((_, last)) = old.and_then(|old| self.lifetimes.get_mut(&old.instance_fingerprint?)) {
                *last = interval.checked_sub(1);
            }
            if let Some(fingerprint) = identity.and_then(|identity| identity.instance_fingerprint) {
                self.lifetimes.entry(fingerprint).or_insert((interval, None)).1 = Some(usize::MAX);
            }
        }
        let observations =
            identity.map(|identity| &identity.observations[..]).filter(|observations| !observations.is_empty());
        let old = match observations {
            Some(observations) => self.current_observations.insert(address, observations),
            None => self.current_observations.remove(address),
        };
        self.have_observations_changed |= old != observations;
    }
}

/// Whether a write that no lock covers is a run. A baseline is not, nor is the empty state that `init` writes.
fn is_unlocked_run(write: &StateEntry, old: Option<&StateFacts>, earlier_write_count: usize) -> bool {
    match &write.facts {
        _ if write.is_baseline => false,
        Err(reason) => earlier_write_count > 0 || *reason == SkipReason::NotFound,
        Ok(new) => {
            let is_first_and_empty =
                old.is_none() && new.instances.as_ref().is_some_and(Vec::is_empty) && new.serial <= 1;
            !is_first_and_empty
        }
    }
}
