//! From a workspace's ledger and plans to its runs, replacements and findings.
//!
//! The result is a pure function of what the [`HistoryStore`] holds. That is why polling and one backfill agree, and why
//! a late plan or a better rule corrects the past.
//!
//! [`analyze`] moves a window of runs through the history (`segments`, `replay`). For each window:
//!
//! 1. `commands` groups state writes under locks, and `timeline` turns them into runs.
//! 2. `assignment` gives each plan and log to a run, and `resolve` decides what each run did.
//! 3. `tracker` counts the runs that are new, and raises and ends findings.
//! 4. `diagnoses` explains them. `summarize` turns the last window into the workspace's summary.
//!
//! A [`Checkpoint`] holds the state between two windows, so that one more apply replays only the last.

mod analysis;
mod assignment;
mod checkpoint;
mod commands;
mod compaction;
mod continuity;
mod diagnoses;
mod frequent;
mod from_plans;
mod ledger;
mod matcher;
mod notices;
mod owners;
mod reconcile;
mod removals;
mod replay;
mod resolve;
mod resource;
mod run;
mod score;
mod segments;
mod state_changes;
mod store;
mod summarize;
mod timeline;
mod tracker;
mod window;

use jiff::Timestamp;

use crate::facts::Millis;

pub use analysis::{Analysis, AnalysisOptions, CheckpointUpdate, analyze, analyze_with_limits};
pub use checkpoint::Checkpoint;
pub use compaction::{Compaction, compact, compact_with_limits};
pub use from_plans::{PlannedRun, ResourceTotals, replay_plans};
pub use ledger::{CompactedTotals, EntryKey, LedgerHeader, LockEntry, SkipReason, StateEntry};
pub use owners::{ObjectChangePeriod, find_co_owners};
pub use segments::SegmentLimits;
pub use store::{HistoryStore, MemoryStore, PlanHeader, count_plan_changes, get_plan_serial};

/// The types inside a [`Checkpoint`]. They are public only so that a store can encode them.
pub mod checkpoint_parts {
    pub use super::checkpoint::{RunTotals, WindowOrigin};
    pub use super::continuity::{SerialGap, SerialHistory};
    pub use super::frequent::{BlockReplacements, ChangingRun, FrequencyWindow};
    pub use super::removals::RemovalIndex;
    pub use super::resource::{EventDetails, ResourceEvent, ResourceHistory};
    pub use super::tracker::TrackerState;
}

/// Raise this when a change to these rules or to `diagnose` must cause stored analyses and checkpoints to be made again.
pub const RULES_VERSION: u32 = 3;

/// Converts `time`, saturating where it is out of range.
pub fn to_timestamp(time: Millis) -> Timestamp {
    Timestamp::from_millisecond(time).unwrap_or(Timestamp::MAX)
}
