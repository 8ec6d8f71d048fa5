//! What the analysis keeps of the runs that it no longer replays.

use super::continuity::{SerialGap, SerialHistory};
use super::removals::RemovalIndex;
use super::tracker::TrackerState;
use super::{LedgerHeader, StateEntry};
use crate::facts::Millis;
use crate::facts::observations::PlanHint;
use crate::summary::Outcome;

/// The state of a replay at one point of a workspace's history. It is a cache: a replay from the start makes it again.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Checkpoint {
    /// See [`Self::get_input_end`].
    pub input_end: Millis,
    /// The id and time of each plan that was made up to `input_end`, and uploaded later. By id.
    pub late_plans: Vec<(i64, Millis)>,
    pub origin: WindowOrigin,
    pub totals: RunTotals,
}

/// The state of the workspace where the window starts.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct WindowOrigin {
    /// The window holds the entries after this time. `None` if it starts with the ledger.
    pub time: Option<Millis>,
    /// The state entries that stand for all those up to `time`.
    pub baseline: Vec<StateEntry>,
    /// `Workspace::history_from`, once the oldest state entry has left the window.
    pub history_from: Option<Millis>,
    pub serials: SerialHistory,
    pub removals: RemovalIndex,
}

/// The result of counting the runs up to some time, compacted ones included.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunTotals {
    /// The runs that ended up to this time are counted. `None` if only the compacted runs are.
    pub through: Option<Millis>,
    /// The ends of the first and last counted run that is not compacted.
    pub first_run_at: Option<Millis>,
    pub last_run_at: Option<Millis>,
    pub tracker: TrackerState,
    pub runs_with_plans: u64,
    pub skipped_runs: u64,
    /// As in `Workspace::activity`.
    pub activity: Vec<(i64, u32)>,
    /// The `RunRecord::others` of the latest runs, oldest first.
    pub default_outcomes: Vec<Outcome>,
    pub gap_count: u64,
    pub last_gap: Option<SerialGap>,
    /// The URLs of the latest logs that match no run, oldest first.
    pub unmatched_logs: Vec<String>,
    /// The hints of the newest saved plan.
    pub hints: Vec<PlanHint>,
    /// The creation time of the oldest plan or plan lock that compaction may delete before its run.
    pub oldest_surplus_at: Option<Millis>,
}

impl Checkpoint {
    /// The starting point of a replay, before any entry of the ledger.
    pub(super) fn from_header(header: &LedgerHeader) -> Self {
        let Some(compacted) = &header.compacted else { return Self::default() };
        let totals = RunTotals {
            tracker: TrackerState::from_compacted(compacted),
            runs_with_plans: compacted.runs_with_plans,
            activity: compacted.activity.clone(),
            ..RunTotals::default()
        };
        let origin = WindowOrigin { history_from: Some(compacted.history_from), ..WindowOrigin::default() };
        Self { origin, totals, ..Self::default() }
    }

    /// The checkpoint depends on the history up to this time. The store must discard it when
    ///
    /// - a ledger entry that was created up to this time changes;
    /// - a plan is linked or unlinked whose `created` or `keys.at` is up to this time;
    /// - the header's `since` or `compacted`, the thresholds or [`RULES_VERSION`](super::RULES_VERSION) change.
    pub fn get_input_end(&self) -> Millis {
        self.input_end
    }
}
