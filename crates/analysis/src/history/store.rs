//! How the analysis reads one workspace's history and writes its runs.

use anyhow::Result;

use super::{Compaction, EntryKey, LedgerHeader, LockEntry, StateEntry};
use crate::facts::{Millis, PlanMatchKeys, PlanRecord};
use crate::summary::RunRecord;

/// What is known of a stored plan or log without decoding it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PlanHeader {
    /// Chosen by the store. The ids of the plans in one object ascend.
    pub id: i64,
    pub url: String,
    /// When it was uploaded.
    pub created: Millis,
    pub sequence: i64,
    pub keys: PlanMatchKeys,
    /// The result of [`get_plan_serial`].
    pub serial: Option<u64>,
    /// The result of [`count_plan_changes`].
    pub change_count: u32,
}

/// The serial of the state that the plan was made from, if the plan names it.
pub fn get_plan_serial(record: &PlanRecord) -> Option<u64> {
    record.prior_state.as_ref().map(|(_, serial)| *serial)
}

/// The number of resources that the plan or log acts on, as a measure of its size in memory.
pub fn count_plan_changes(record: &PlanRecord) -> u32 {
    let planned_count = record.plan.as_ref().map_or(0, |plan| plan.changes.len());
    let logged_count = record.log.as_ref().map_or(0, |log| log.completed_actions.len());
    planned_count.max(logged_count).try_into().unwrap_or(u32::MAX)
}

/// The stored history of one workspace. Each `after` is exclusive, and `None` reads from the start.
pub trait HistoryStore {
    /// Reads one page of state entries in key order. The store bounds its size. It is empty only at the end.
    fn read_states(&mut self, after: Option<EntryKey>) -> Result<Vec<StateEntry>>;

    /// Reads all lock entries created after `after`, in key order.
    fn read_locks(&mut self, after: Option<Millis>) -> Result<Vec<LockEntry>>;

    /// Lists the workspace's plans created after `after`, in any order.
    fn list_plans(&mut self, after: Option<Millis>) -> Result<Vec<PlanHeader>>;

    /// Reads the plans with these ids, in any order.
    fn read_plans(&mut self, ids: &[i64]) -> Result<Vec<(i64, PlanRecord)>>;

    /// Deletes the runs numbered `first_number` and higher, and inserts `runs`.
    fn write_runs(&mut self, first_number: u64, runs: Vec<RunRecord>) -> Result<()>;
}

/// A [`HistoryStore`] in memory. `states` and `locks` must be in key order.
#[derive(Debug, Clone, Default)]
pub struct MemoryStore {
    pub states: Vec<StateEntry>,
    pub locks: Vec<LockEntry>,
    pub plans: Vec<(PlanHeader, PlanRecord)>,
    pub runs: Vec<RunRecord>,
}

impl MemoryStore {
    /// Makes the changes of `compaction`, and returns its header.
    pub fn apply_compaction(&mut self, compaction: Compaction) -> LedgerHeader {
        let Compaction { header, through, baseline, lock_keys, plan_ids } = compaction;
        self.states.splice(..self.states.partition_point(|entry| Some(entry.created) <= through), baseline);
        self.locks.retain(|entry| lock_keys.binary_search(&entry.get_key()).is_err());
        self.plans.retain(|(plan, _)| plan_ids.binary_search(&plan.id).is_err());
        self.runs.retain(|run| header.compacted.as_ref().is_none_or(|totals| run.number > totals.runs));
        header
    }
}

impl HistoryStore for MemoryStore {
    fn read_states(&mut self, after: Option<EntryKey>) -> Result<Vec<StateEntry>> {
        const PAGE_SIZE: usize = 4;
        let start = self.states.partition_point(|entry| Some(entry.get_key()) <= after);
        Ok(self.states[start..].iter().take(PAGE_SIZE).cloned().collect())
    }

    fn read_locks(&mut self, after: Option<Millis>) -> Result<Vec<LockEntry>> {
        Ok(self.locks.iter().filter(|entry| Some(entry.created) > after).cloned().collect())
    }

    fn list_plans(&mut self, after: Option<Millis>) -> Result<Vec<PlanHeader>> {
        Ok(self.plans.iter().map(|(header, _)| header).filter(|header| Some(header.created) > after).cloned().collect())
    }

    fn read_plans(&mut self, ids: &[i64]) -> Result<Vec<(i64, PlanRecord)>> {
        let selected = self.plans.iter().filter(|(header, _)| ids.contains(&header.id));
        Ok(selected.map(|(header, record)| (header.id, record.clone())).collect())
    }

    fn write_runs(&mut self, first_number: u64, runs: Vec<RunRecord>) -> Result<()> {
        self.runs.retain(|run| run.number < first_number);
        self.runs.extend(runs);
        Ok(())
    }
}
