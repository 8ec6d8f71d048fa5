//! The stored facts of one workspace: an entry for each version of its state and of its lock.

use tfchurn_formats::lock::Lock;

use crate::facts::Millis;
use crate::facts::state::StateFacts;
use crate::summary::Resource;

/// The order of ledger entries: `(created, sequence)`.
pub type EntryKey = (Millis, i64);

/// Why a version gave no facts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SkipReason {
    /// Its content cannot be decoded, for this reason. It is not downloaded again.
    Undecodable(String),
    /// It was deleted between the listing and the download.
    NotFound,
    /// The settings do not allow its download. It is read when they do.
    Disallowed,
    /// The source denied the download of this noncurrent version, with this message. Each pass checks that again.
    Denied(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct StateEntry {
    /// Orders the entries that have the same `created`. The source supplies it.
    pub sequence: i64,
    pub created: Millis,
    /// It is no run, and serves only as the state before the first one, because of `--since` or compaction.
    pub is_baseline: bool,
    pub facts: Result<StateFacts, SkipReason>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct LockEntry {
    /// Orders the entries that have the same `created`. The source supplies it.
    pub sequence: i64,
    pub created: Millis,
    /// `None` while it is held.
    pub ended: Option<Millis>,
    pub lock: Result<Lock, SkipReason>,
}

impl StateEntry {
    pub fn get_key(&self) -> EntryKey {
        (self.created, self.sequence)
    }
}

impl LockEntry {
    /// Whether the lock belongs to a later command than the one that ended at `time`.
    pub(super) fn is_after(&self, time: Millis) -> bool {
        self.created >= time && self.ended != Some(time)
    }

    pub fn get_key(&self) -> EntryKey {
        (self.created, self.sequence)
    }
}

/// The part of a workspace's ledger that is not an entry.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LedgerHeader {
    pub compacted: Option<CompactedTotals>,
    /// Compaction has deleted plan locks up to this time, and they must not be read from the source again.
    pub thinned_through: Option<Millis>,
    /// Runs before this time were not read, because of `--since`.
    pub since: Option<Millis>,
    /// Reading stopped before this time, so the entries from this time on are incomplete.
    pub read_watermark: Option<Millis>,
    /// Since when the state has had no live version.
    pub deleted_at: Option<Millis>,
}

/// The totals of the runs that compaction has deleted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CompactedTotals {
    /// The end of the last of those runs.
    pub through: Millis,
    pub history_from: Millis,
    pub runs: u64,
    pub runs_with_plans: u64,
    pub resources: Vec<Resource>,
    /// As in the summary, for the last weeks of those runs.
    pub activity: Vec<(i64, u32)>,
}
