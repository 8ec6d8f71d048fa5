//! Retention: replaces a workspace's old runs by their totals, and deletes old plans that were never applied.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::checkpoint::RunTotals;
use super::replay::{Replay, create_baseline};
use super::segments::SegmentLimits;
use super::window::CountedRuns;
use super::{CompactedTotals, EntryKey, HistoryStore, LedgerHeader, StateEntry, to_timestamp};
use crate::facts::Millis;
use crate::policy::{Age, Retention, Thresholds};

/// The weekly report's trend looks this far back, even just after `rekey` has compacted every run.
const REPORT_PERIOD: Age = Age::from_days(56);

/// The changes that the store must make in one transaction. It must also discard its checkpoint.
#[derive(Debug)]
pub struct Compaction {
    pub header: LedgerHeader,
    /// The state entries created up to this time are deleted.
    pub through: Option<Millis>,
    /// The state entries to insert in their place.
    pub baseline: Vec<StateEntry>,
    /// The lock entries to delete, in order.
    pub lock_keys: Vec<EntryKey>,
    /// The plans to delete, in order.
    pub plan_ids: Vec<i64>,
}

/// When there will be something to delete. It waits 5% longer than `retention.age`, so that compactions are rare.
pub(super) fn get_next_compaction_time(
    header: &LedgerHeader,
    totals: &RunTotals,
    retention: &Retention,
) -> Option<Millis> {
    let stored_run_count = totals.tracker.run_count - header.compacted.as_ref().map_or(0, |totals| totals.runs);
    let oldest_run = totals.first_run_at.filter(|_| stored_run_count > retention.runs as u64);
    let (oldest, age) = (oldest_run.into_iter().chain(totals.oldest_surplus_at).min()?, retention.age.as_millis());
    Some(oldest.saturating_add(age.saturating_add(age / 20)))
}

/// Finds all that `retention` allows to delete at the time `now`. `None` if no compaction is due.
pub fn compact(
    store: &mut impl HistoryStore,
    header: &LedgerHeader,
    thresholds: &Thresholds,
    retention: &Retention,
    now: Millis,
) -> Result<Option<Compaction>> {
    compact_with_limits(store, header, thresholds, retention, now, SegmentLimits::from_thresholds(thresholds))
}

/// Like [`compact`], with a window of another size.
pub fn compact_with_limits(
    store: &mut impl HistoryStore,
    header: &LedgerHeader,
    thresholds: &Thresholds,
    retention: &Retention,
    now: Millis,
    limits: SegmentLimits,
) -> Result<Option<Compaction>> {
    if header.read_watermark.is_some() {
        return Ok(None);
    }
    let cutoff = now - retention.age.as_millis();
    let (mut run_ends, mut lock_keys, mut plan_ids) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    let mut collect = |counted: CountedRuns| {
        run_ends.extend(counted.runs.iter().map(|run| run.at.as_millisecond()));
        lock_keys.extend(counted.surplus_locks.into_iter().filter(|(created, _)| *created <= cutoff));
        plan_ids.extend(counted.surplus_plans.into_iter().filter(|(created, _)| *created <= cutoff).map(|(_, id)| id));
    };
    let mut replay = Replay::new(store, header, thresholds, limits);
    replay.rewind()?;
    while let Some(advance) = replay.find_next_advance()? {
        collect(replay.advance_window(advance)?);
    }
    let due_at = replay.evaluate_window(None, |window, totals| {
        collect(window.count_runs(totals, None));
        get_next_compaction_time(header, totals, retention)
    })?;
    if due_at.is_none_or(|due_at| due_at > now) {
        return Ok(None);
    }
    let thinned_through = lock_keys.last().map(|(created, _)| *created).max(header.thinned_through);
    let (mut header, mut baseline) = (LedgerHeader { thinned_through, ..header.clone() }, Vec::new());
    run_ends.truncate(run_ends.len().saturating_sub(retention.runs));
    let through = run_ends.into_iter().take_while(|end| *end <= cutoff).last();
    if let Some(through) = through {
        header.compacted = Some(compute_totals(&mut replay, through, &mut plan_ids)?);
        baseline = create_baseline(&replay.states[..replay.states.partition_point(|entry| entry.created <= through)]);
        let locks = replay.store.read_locks(None)?;
        lock_keys.extend(locks.iter().filter(|entry| !entry.is_after(through)).map(|entry| entry.get_key()));
    }
    let (lock_keys, plan_ids) = (lock_keys.into_iter().collect(), plan_ids.into_iter().collect());
    Ok(Some(Compaction { header, through, baseline, lock_keys, plan_ids }))
}

/// Replays the runs that ended up to `through`, and adds the ids of their plans to `plan_ids`.
fn compute_totals(
    replay: &mut Replay<'_, impl HistoryStore>,
    through: Millis,
    plan_ids: &mut BTreeSet<i64>,
) -> Result<CompactedTotals> {
    replay.rewind()?;
    let window_end = loop {
        match replay.find_next_advance()? {
            Some(advance) if advance.through < through => _ = replay.advance_window(advance)?,
            advance => break advance.map(|advance| advance.input_end),
        }
    };
    plan_ids.extend(replay.list_passed_plan_ids());
    let history_from = replay.get_history_from().unwrap_or(through);
    replay.evaluate_window(window_end, |window, totals| {
        window.count_runs(totals, Some(through));
        let run_count = window.timeline.runs.partition_point(|run| run.end <= through);
        let plans = window.plans.iter().zip(&window.resolution.intervals);
        let compacted = plans.filter(|(file, index)| index.map_or(file.created <= through, |index| index < run_count));
        plan_ids.extend(compacted.map(|(file, _)| file.id));
        let report_start = to_timestamp(through - REPORT_PERIOD.as_millis());
        let mut resources = window.summarize_resources(totals, &BTreeMap::new());
        resources.retain_mut(|resource| {
            resource.finding_intervals.retain(|interval| interval.until.is_none_or(|until| until > report_start));
            resource.has_replacements() || !resource.finding_intervals.is_empty()
        });
        let activity = totals.activity.iter().copied().filter(|(at, _)| *at > report_start.as_second()).collect();
        let (runs, runs_with_plans) = (totals.tracker.run_count, totals.runs_with_plans);
        CompactedTotals { through, history_from, runs, runs_with_plans, resources, activity }
    })
}
