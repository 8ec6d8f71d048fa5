//! Runs, counts and findings, from ledgers in memory.

mod builder;
mod counting;
mod generator;
mod incremental;

use std::collections::BTreeMap;

use tfchurn_analysis::history::{
    Analysis, AnalysisOptions, Checkpoint, HistoryStore, LedgerHeader, MemoryStore, SegmentLimits, analyze_with_limits,
};

/// One window for the whole history.
const UNBOUNDED: SegmentLimits = SegmentLimits { run_count: usize::MAX, min_run_count: 0, change_count: usize::MAX };

/// Analyzes with the default settings, and writes all runs to `store`.
fn analyze_store(
    store: &mut MemoryStore,
    header: &LedgerHeader,
    checkpoint: Option<Checkpoint>,
    limits: SegmentLimits,
) -> Analysis {
    let (thresholds, retention) = (&Default::default(), &Default::default());
    let options = AnalysisOptions { state: "state", thresholds, retention, co_owners: &BTreeMap::new() };
    let analysis = analyze_with_limits(store, header, checkpoint, &options, limits).unwrap();
    store.write_runs(analysis.first_run_number, analysis.runs.clone()).unwrap();
    analysis
}
