//! Divides a history into segments of bounded size, and decides when the window moves forward.
//!
//! A full window has eight segments:
//!
//! ```text
//! | context, 2 | next batch, 4 | lookahead, 1 | margin, 1 |
//! ```
//!
//! The context is counted already, and is replayed only as evidence for later runs. Once the margin is complete, the
//! batch is counted into the checkpoint, with the lookahead as evidence, and its last two segments become the context.
//! The checkpoint does not depend on the margin, so a plan that arrives shortly after its run leaves it valid.

use tfchurn_formats::lock::LockOperation;

use super::StateEntry;
use super::commands::Command;
use crate::facts::Millis;
use crate::policy::Thresholds;

const CONTEXT_SEGMENTS: usize = 2;
const BATCH_SEGMENTS: usize = 4;
/// A segment without a state write ends only at this multiple of `SegmentLimits::run_count`.
const IDLE_FACTOR: usize = 10;

/// A segment ends with the run that reaches `run_count`, or both `min_run_count` and `change_count`.
#[derive(Debug, Clone, Copy)]
pub struct SegmentLimits {
    pub run_count: usize,
    pub min_run_count: usize,
    /// The changes in states and in plans together.
    pub change_count: usize,
}

impl SegmentLimits {
    pub fn from_thresholds(thresholds: &Thresholds) -> Self {
        // The context must hold the runs that make up a `perpetual-diff`.
        let min_run_count = thresholds.perpetual.get().div_ceil(CONTEXT_SEGMENTS).max(2);
        Self { run_count: min_run_count.max(50), min_run_count, change_count: 8000 }
    }
}

/// The times that define one forward move of the window.
#[derive(Debug, Clone, Copy)]
pub struct WindowStep {
    /// The start of the new context.
    pub origin: Millis,
    /// The end of the batch.
    pub through: Millis,
    /// The end of the lookahead.
    pub input_end: Millis,
}

impl WindowStep {
    /// `segment_ends` are those after the context. `None` until the margin is complete.
    pub fn from_segment_ends(segment_ends: &[Millis]) -> Option<Self> {
        let &[through, input_end, _margin_end, ..] = segment_ends.get(BATCH_SEGMENTS - 1..)? else { return None };
        Some(Self { origin: segment_ends[BATCH_SEGMENTS - CONTEXT_SEGMENTS - 1], through, input_end })
    }
}

pub fn count_deltas(entries: &[StateEntry]) -> usize {
    entries.iter().filter_map(|entry| Some(entry.facts.as_ref().ok()?.deltas.as_ref()?.len())).sum()
}

/// The end of each complete segment of `commands`. `plans` has the time and change count of each plan, oldest first.
pub fn list_segment_ends(
    commands: &[Command<'_>],
    plans: impl Iterator<Item = (Millis, u32)>,
    limits: SegmentLimits,
) -> Vec<Millis> {
    let mut plans = plans.peekable();
    let (mut ends, mut run_count, mut change_count) = (Vec::new(), 0, 0);
    for [command, next] in commands.array_windows() {
        change_count += count_deltas(command.writes);
        while let Some((_, count)) = plans.next_if(|(time, _)| *time <= command.end) {
            change_count += count as usize;
        }
        if command.get_operation().is_some_and(|operation| operation != LockOperation::Apply) {
            continue;
        }
        run_count += 1;
        let is_full =
            run_count >= limits.run_count || run_count >= limits.min_run_count && change_count >= limits.change_count;
        // A pending plan and a gap in the serials both last until the next write, so they stay within one segment.
        let may_end = !command.writes.is_empty() || run_count / IDLE_FACTOR >= limits.run_count;
        let is_next_later = next.writes.first().map_or(next.end, |write| write.created) > command.end;
        if is_full && may_end && is_next_later {
            ends.push(command.end);
            (run_count, change_count) = (0, 0);
        }
    }
    ends
}
