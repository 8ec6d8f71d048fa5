//! Moves a window of bounded size through a stored history, and counts the runs that leave it into a checkpoint.

use anyhow::{Context, Result};
use foldhash::HashMap;
use itertools::Itertools;

use super::checkpoint::{Checkpoint, RunTotals};
use super::commands::list_commands;
use super::continuity::{list_placements, may_copy_lock_before, remove_copied_locks};
use super::matcher::StoredPlan;
use super::removals::RemovalIndex;
use super::segments::{SegmentLimits, WindowStep, count_deltas, list_segment_ends};
use super::timeline::Timeline;
use super::window::{CountedRuns, Window};
use super::{EntryKey, HistoryStore, LedgerHeader, LockEntry, PlanHeader, StateEntry};
use crate::facts::Millis;
use crate::facts::state::StateFacts;
use crate::policy::Thresholds;

/// A plan that the store has listed, and the time that decides which windows include it.
struct ListedPlan {
    id: i64,
    url: String,
    created: Millis,
    sequence: i64,
    time: Millis,
    change_count: u32,
}

pub struct Replay<'a, S> {
    pub store: &'a mut S,
    header: &'a LedgerHeader,
    thresholds: &'a Thresholds,
    limits: SegmentLimits,
    /// `origin.baseline` is kept at the start of `states`, and `late_plans` is not updated, until `to_checkpoint`.
    checkpoint: Checkpoint,
    /// The baseline, and the entries after the origin that have been read.
    pub states: Vec<StateEntry>,
    has_read_all_states: bool,
    /// All locks after the origin, without copies.
    locks: Vec<LockEntry>,
    /// The newest lock, even if it is a copy.
    pub last_lock: Option<LockEntry>,
    /// All plans that were uploaded after the origin at which the replay began, by time.
    listed_plans: Vec<ListedPlan>,
    /// The plans of the last window, in the order of their upload.
    plans: Vec<StoredPlan>,
}

impl<'a, S: HistoryStore> Replay<'a, S> {
    pub fn new(store: &'a mut S, header: &'a LedgerHeader, thresholds: &'a Thresholds, limits: SegmentLimits) -> Self {
        let (checkpoint, states, locks, last_lock, listed_plans, plans) = Default::default();
        let has_read_all_states = false;
        Self {
            store,
            header,
            thresholds,
            limits,
            checkpoint,
            states,
            has_read_all_states,
            locks,
            last_lock,
            listed_plans,
            plans,
        }
    }

    /// Positions the replay at the start of the ledger.
    pub fn rewind(&mut self) -> Result<()> {
        self.seek(Checkpoint::from_header(self.header))
    }

    /// Positions the replay at `checkpoint`. Returns false if a replay from the start would not arrive there, because
    /// of a late plan or because the history has become shorter. The caller must then rewind.
    pub fn resume(&mut self, checkpoint: Checkpoint) -> Result<bool> {
        self.seek(checkpoint)?;
        let segment_ends = self.read_segments()?;
        Ok(matches!(segment_ends[..], [lookahead_end, _, ..] if lookahead_end == self.checkpoint.input_end)
            && self.list_late_plans() == self.checkpoint.late_plans)
    }

    fn seek(&mut self, checkpoint: Checkpoint) -> Result<()> {
        (self.checkpoint, self.has_read_all_states, self.plans) = (checkpoint, false, Vec::new());
        self.states = std::mem::take(&mut self.checkpoint.origin.baseline);
        self.read_state_page()?;
        self.read_locks()?;
        self.list_plans()
    }

    /// The key after which the next page of states starts.
    fn get_state_cursor(&self) -> Option<EntryKey> {
        self.states.last().map(StateEntry::get_key).max(self.checkpoint.origin.time.map(|time| (time, i64::MAX)))
    }

    fn read_state_page(&mut self) -> Result<()> {
        let page = self.store.read_states(self.get_state_cursor())?;
        self.has_read_all_states = page.is_empty();
        self.states.extend(page);
        Ok(())
    }

    fn read_locks(&mut self) -> Result<()> {
        let origin = self.checkpoint.origin.time;
        let mut locks = self.store.read_locks(origin.map(|time| time - 1))?;
        if origin.is_some_and(|time| locks.iter().any(|entry| may_copy_lock_before(entry, time))) {
            locks = self.store.read_locks(None)?;
        }
        self.last_lock = locks.last().cloned();
        let compacted_until = self.header.compacted.as_ref().map(|totals| totals.through);
        remove_copied_locks(&mut locks, self.get_history_from(), compacted_until);
        locks.retain(|entry| origin.is_none_or(|time| entry.is_after(time)));
        self.locks = locks;
        Ok(())
    }

    fn list_plans(&mut self) -> Result<()> {
        let headers = self.store.list_plans(self.checkpoint.origin.time)?;
        let is_index_needed = headers.iter().any(RemovalIndex::is_needed_for);
        let index = if is_index_needed { self.complete_removal_index()? } else { RemovalIndex::default() };
        let plans = headers.into_iter().map(|header| {
            let time = index.estimate_plan_time(&header);
            let PlanHeader { id, url, created, sequence, change_count, .. } = header;
            ListedPlan { id, url, created, sequence, time, change_count }
        });
        self.listed_plans = plans.sorted_by_key(|plan| plan.time).collect();
        Ok(())
    }

    /// Extends the origin's index to the end of the ledger. The entries beyond one window are not kept in memory.
    fn complete_removal_index(&mut self) -> Result<RemovalIndex> {
        while !self.has_read_all_states && count_deltas(&self.states) / 8 < self.limits.change_count {
            self.read_state_page()?;
        }
        let origin = &self.checkpoint.origin;
        let mut index = origin.removals.clone();
        self.states.iter().filter(|entry| Some(entry.created) > origin.time).for_each(|entry| index.add_entry(entry));
        let mut cursor = self.get_state_cursor().filter(|_| !self.has_read_all_states);
        while cursor.is_some() {
            let page = self.store.read_states(cursor)?;
            page.iter().for_each(|entry| index.add_entry(entry));
            cursor = page.last().map(StateEntry::get_key);
        }
        Ok(index)
    }

    /// The listed plans whose time is after `start` and up to `end`.
    fn get_listed_plans(&self, start: Option<Millis>, end: Millis) -> &[ListedPlan] {
        let plans = &self.listed_plans[..self.listed_plans.partition_point(|plan| plan.time <= end)];
        &plans[plans.partition_point(|plan| Some(plan.time) <= start)..]
    }

    /// The ids of the listed plans that have left the window.
    pub fn list_passed_plan_ids(&self) -> Vec<i64> {
        let passed = self.listed_plans.iter().take_while(|plan| Some(plan.time) <= self.checkpoint.origin.time);
        passed.map(|plan| plan.id).collect()
    }

    fn list_late_plans(&self) -> Vec<(i64, Millis)> {
        let input_end = self.checkpoint.input_end;
        let late = self.get_listed_plans(None, input_end).iter().filter(|plan| plan.created > input_end);
        late.map(|plan| (plan.id, plan.time)).sorted().collect()
    }

    pub fn get_history_from(&self) -> Option<Millis> {
        let oldest = self.states.first().and_then(|entry| Some(entry.created).max(self.header.since));
        self.checkpoint.origin.history_from.or(oldest)
    }

    /// Reads states until the window is full or the ledger ends. Returns the ends of the segments that are not counted.
    fn read_segments(&mut self) -> Result<Vec<Millis>> {
        loop {
            let read_until = self.get_state_cursor().map(|key| key.0).filter(|_| !self.has_read_all_states);
            let limit = read_until.into_iter().chain(self.header.read_watermark).min();
            let (commands, through) = (list_commands(&self.states, &self.locks, limit), self.checkpoint.totals.through);
            let counted_count =
                commands.iter().rposition(|command| Some(command.end) <= through).map_or(0, |last| last + 1);
            let plans = self.get_listed_plans(through, Millis::MAX).iter().map(|plan| (plan.time, plan.change_count));
            let segment_ends = list_segment_ends(&commands[counted_count..], plans, self.limits);
            if self.has_read_all_states || WindowStep::from_segment_ends(&segment_ends).is_some() {
                return Ok(segment_ends);
            }
            self.read_state_page()?;
        }
    }

    /// The next move of the window. `None` if the window reaches the end of the history.
    pub fn find_next_advance(&mut self) -> Result<Option<WindowStep>> {
        Ok(WindowStep::from_segment_ends(&self.read_segments()?))
    }

    /// Counts the next batch of runs into the checkpoint, and drops what the next window does not need.
    pub fn advance_window(&mut self, advance: WindowStep) -> Result<CountedRuns> {
        let counted = self.evaluate_window(Some(advance.input_end), |window, totals| {
            let counted = window.count_runs(totals, Some(advance.through));
            window.cache_diagnoses(&mut totals.tracker, advance.origin);
            counted
        })?;
        let passed_count = self.states.partition_point(|entry| entry.created <= advance.origin);
        let history_from = self.get_history_from().filter(|_| passed_count > 0);
        let origin = &mut self.checkpoint.origin;
        let passed = &self.states[..passed_count];
        passed
            .iter()
            .filter(|entry| Some(entry.created) > origin.time)
            .for_each(|entry| origin.removals.add_entry(entry));
        origin.serials.scan_commands(&list_commands(passed, &self.locks, Some(advance.origin + 1)));
        (origin.time, origin.history_from) = (Some(advance.origin), origin.history_from.or(history_from));
        let baseline = create_baseline(passed);
        self.states.splice(..passed_count, baseline);
        self.locks.retain(|entry| entry.is_after(advance.origin));
        self.plans.retain(|plan| plan.time > advance.origin);
        self.checkpoint.input_end = advance.input_end;
        Ok(counted)
    }

    /// Resolves the window from its origin up to `end`, or to the end of the history, and passes it to `evaluate`.
    pub fn evaluate_window<T>(
        &mut self,
        end: Option<Millis>,
        evaluate: impl FnOnce(&Window<'_>, &mut RunTotals) -> T,
    ) -> Result<T> {
        self.read_plans(end.unwrap_or(Millis::MAX))?;
        let commands = list_commands(&self.states, &self.locks, end.map(|end| end + 1).or(self.header.read_watermark));
        let breaks = self.checkpoint.origin.serials.clone().scan_commands(&commands);
        let timeline = Timeline::new(&commands, breaks, self.header.since, !self.plans.is_empty());
        let totals = &mut self.checkpoint.totals;
        let window = Window::new(&timeline, &self.plans, &self.locks, totals, self.header, self.thresholds);
        Ok(evaluate(&window, totals))
    }

    /// Adds the plans up to the time `end` to `self.plans`.
    fn read_plans(&mut self, end: Millis) -> Result<()> {
        let read_until = self.plans.iter().map(|plan| plan.time).max().max(self.checkpoint.origin.time);
        let ids: Vec<i64> = self.get_listed_plans(read_until, end).iter().map(|plan| plan.id).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let mut records: HashMap<_, _> = self.store.read_plans(&ids)?.into_iter().collect();
        let plans = self.get_listed_plans(read_until, end).iter().map(|plan| {
            let &ListedPlan { id, ref url, created, sequence, time, .. } = plan;
            let record = records.remove(&id).with_context(|| format!("plan {id} ({url}) is listed but not stored"))?;
            Ok(StoredPlan { id, url: url.clone(), created, sequence, time, record })
        });
        self.plans.extend(plans.collect::<Result<Vec<_>>>()?);
        self.plans.sort_by(|a, b| (a.created, &a.url, a.sequence, a.id).cmp(&(b.created, &b.url, b.sequence, b.id)));
        Ok(())
    }

    pub fn to_checkpoint(&self) -> Checkpoint {
        let mut checkpoint = Checkpoint { late_plans: self.list_late_plans(), ..self.checkpoint.clone() };
        let baseline = self.states.iter().take_while(|entry| Some(entry.created) <= checkpoint.origin.time);
        checkpoint.origin.baseline = baseline.cloned().collect();
        checkpoint
    }

    pub fn has_locks(&self) -> bool {
        self.last_lock.is_some() || self.checkpoint.origin.serials.has_locks
    }
}

/// The entries that can stand for all of `states`: the last readable one with all its instances, and the last one.
pub fn create_baseline(states: &[StateEntry]) -> Vec<StateEntry> {
    let readable = || states.iter().filter_map(|entry| Some((entry, entry.facts.as_ref().ok()?)));
    let mut instances = HashMap::default();
    for (_, facts) in readable() {
        if facts.instances.is_some() {
            instances.clear();
        }
        instances.extend(list_placements(facts));
    }
    let instances = instances.into_iter().filter_map(|(address, identity)| Some((address.clone(), identity?.clone())));
    let last_readable = readable().next_back().map(|(entry, facts)| {
        let instances = Some(instances.sorted_unstable_by(|a, b| a.0.cmp(&b.0)).collect());
        let facts = Ok(StateFacts { lineage: facts.lineage.clone(), serial: facts.serial, deltas: None, instances });
        StateEntry { is_baseline: true, facts, ..*entry }
    });
    let last_unreadable = states.last().filter(|entry| entry.facts.is_err());
    last_readable
        .into_iter()
        .chain(last_unreadable.map(|entry| StateEntry { is_baseline: true, ..entry.clone() }))
        .collect()
}
