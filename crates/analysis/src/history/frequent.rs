//! The finding `frequent`: a resource block that is replaced on and off.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

/// The resources of one block that one run replaced, by key.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct BlockReplacements {
    pub block: String,
    /// Those that had a streak or a `recurring` finding already.
    pub continued: Vec<u32>,
    /// The others.
    pub started: Vec<u32>,
}

/// One run that changed anything.
#[derive(Debug, Clone, PartialEq)]
pub struct ChangingRun {
    pub number: u64,
    /// Its position among the runs that skipped nothing. Consecutive ordinals have no clean run between them.
    pub ordinal: u64,
    pub blocks: Vec<BlockReplacements>,
}

/// The latest runs that changed anything.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FrequencyWindow {
    /// Oldest first.
    pub runs: Vec<ChangingRun>,
    /// The keys of resources that were deleted since. Their replacements still count for their block.
    pub deleted: BTreeSet<u32>,
}

impl BlockReplacements {
    fn list_keys(&self) -> impl Iterator<Item = u32> {
        self.continued.iter().chain(&self.started).copied()
    }
}

impl FrequencyWindow {
    /// Adds `run`, and drops the oldest runs beyond `max_length`.
    pub fn push_run(&mut self, run: ChangingRun, max_length: usize) {
        run.blocks.iter().flat_map(BlockReplacements::list_keys).for_each(|key| _ = self.deleted.remove(&key));
        self.runs.push(run);
        self.runs.drain(..self.runs.len().saturating_sub(max_length));
    }

    /// The keys of the replaced resources of each block that had replacements in at least `min_run_count` runs, with a
    /// pause between two of them.
    pub fn find_frequent_keys(&self, min_run_count: usize) -> BTreeSet<u32> {
        // Only a streak that starts after the block's first run can follow a pause.
        let later_blocks = self.runs.iter().skip(1).flat_map(|run| &run.blocks);
        let candidates = later_blocks.filter(|replaced| !replaced.started.is_empty());
        let mut runs_by_block: HashMap<_, _> = candidates.map(|replaced| (&replaced.block, Vec::new())).collect();
        for run in &self.runs {
            for replaced in &run.blocks {
                runs_by_block.get_mut(&replaced.block).into_iter().for_each(|runs| runs.push((run.ordinal, replaced)));
            }
        }
        let frequent = runs_by_block.values().filter(|runs| runs.len() >= min_run_count && has_pause(runs));
        let keys = frequent.flatten().flat_map(|(_, replaced)| replaced.list_keys());
        keys.filter(|key| !self.deleted.contains(key)).collect()
    }
}

/// Whether the block as a whole, or one of its resources, was left alone between two of `runs`.
fn has_pause(runs: &[(u64, &BlockReplacements)]) -> bool {
    let mut earlier_keys = HashSet::default();
    runs.array_windows().any(|[(previous_ordinal, previous), (ordinal, replaced)]| {
        if replaced.continued.is_empty() && previous_ordinal + 1 < *ordinal {
            return true;
        }
        earlier_keys.extend(previous.list_keys());
        replaced.started.iter().any(|key| earlier_keys.contains(key))
    })
}
