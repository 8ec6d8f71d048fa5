//! Checkpoints change nothing, and a bounded window changes no count.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tfchurn_analysis::facts::state::StateDiffer;
use tfchurn_analysis::facts::{Millis, PlanRecord};
use tfchurn_analysis::history::{
    Checkpoint, CheckpointUpdate, LedgerHeader, LockEntry, MemoryStore, PlanHeader, SegmentLimits, SkipReason,
    StateEntry, compact_with_limits, count_plan_changes, get_plan_serial,
};
use tfchurn_analysis::policy::{Age, Retention};
use tfchurn_analysis::summary::Workspace;
use tfchurn_formats::lock::Lock;
use tfchurn_formats::{content, plan};
use tfchurn_testkit::{Recording, Version};

use super::builder::make_key;
use super::generator::{Apply, Command, generate_commands, simulate_commands};
use super::{UNBOUNDED, analyze_store};

/// The smallest window that the default thresholds allow.
const SMALLEST: SegmentLimits = SegmentLimits { run_count: 2, min_run_count: 2, change_count: 0 };
/// Segments of 2 to 4 runs, depending on the changes in states and plans.
const SMALL: SegmentLimits = SegmentLimits { run_count: 4, min_run_count: 2, change_count: 10 };

fn apply_update(checkpoint: Option<Checkpoint>, update: CheckpointUpdate) -> Option<Checkpoint> {
    match update {
        CheckpointUpdate::Keep => checkpoint,
        CheckpointUpdate::Replace(checkpoint) => Some(*checkpoint),
        CheckpointUpdate::Discard => None,
    }
}

fn remove_diagnoses(mut workspace: Workspace) -> Workspace {
    for resource in &mut workspace.resources {
        (resource.diagnosis, resource.other_findings, resource.former_diagnosis) = Default::default();
    }
    workspace
}

/// The summary, and each event of a listed resource under its current address, as the SQL views show them.
fn analyze_from_start(store: &MemoryStore, limits: SegmentLimits) -> (Workspace, Vec<String>) {
    let mut store = store.clone();
    let analysis = analyze_store(&mut store, &LedgerHeader::default(), None, limits);
    let events = store.runs.iter().flat_map(|run| run.events.iter().map(move |event| (run, event)));
    let events = events.filter_map(|(run, event)| {
        let (_, address) = analysis.resource_keys.iter().find(|(key, _)| *key == event.key)?;
        Some(format!("{} {:?} {address} {:?} {:?}", run.number, run.plan, event.outcome, event.changed))
    });
    let mut events: Vec<_> = events.collect();
    events.sort();
    (analysis.workspace, events)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Default::default()
    })]

    #[test]
    fn analyzing_each_command_from_a_checkpoint_equals_a_replay(commands in generate_commands(), is_smallest: bool) {
        let (header, limits) = (LedgerHeader::default(), if is_smallest { SMALLEST } else { SMALL });
        let (mut checkpoint, mut previous): (Option<Checkpoint>, MemoryStore) = Default::default();
        for mut expected_store in simulate_commands(&commands) {
            let new_plans = &expected_store.plans[previous.plans.len()..];
            let oldest = new_plans.iter().map(|(plan, _)| plan.keys.executed_at.unwrap_or(plan.created)).min();
            checkpoint.take_if(|checkpoint| oldest.is_some_and(|time| time <= checkpoint.get_input_end()));
            let mut store = MemoryStore { runs: previous.runs, ..expected_store.clone() };
            let actual = analyze_store(&mut store, &header, checkpoint.clone(), limits);
            let expected = analyze_store(&mut expected_store, &header, None, limits);
            checkpoint = apply_update(checkpoint, actual.checkpoint);
            prop_assert_eq!(actual.workspace, expected.workspace);
            prop_assert_eq!(&store.runs, &expected_store.runs);
            prop_assert_eq!(actual.resource_keys, expected.resource_keys);
            prop_assert_eq!(actual.next_compaction_at, expected.next_compaction_at);
            prop_assert_eq!(&checkpoint, &apply_update(None, expected.checkpoint));
            previous = store;
        }
    }

    #[test]
    fn a_bounded_window_gives_the_same_counts_and_intervals(commands in generate_commands()) {
        let store = simulate_commands(&commands).pop().unwrap();
        let (expected, expected_events) = analyze_from_start(&store, UNBOUNDED);
        for limits in [SMALLEST, SMALL] {
            let (actual, actual_events) = analyze_from_start(&store, limits);
            prop_assert_eq!(&actual_events, &expected_events);
            prop_assert_eq!(remove_diagnoses(actual), remove_diagnoses(expected.clone()));
        }
    }

    #[test]
    fn a_bounded_window_compacts_the_same_runs(commands in generate_commands(), runs in 0..20_usize) {
        let store = simulate_commands(&commands).pop().unwrap();
        let [actual, expected] = [SMALLEST, UNBOUNDED].map(|limits| {
            let (mut store, retention) = (store.clone(), Retention { age: Age::from_hours(1), runs });
            let (header, thresholds) = Default::default();
            let compaction = compact_with_limits(&mut store, &header, &thresholds, &retention, Millis::MAX / 2, limits);
            let header = store.apply_compaction(compaction.unwrap().unwrap());
            let workspace = remove_diagnoses(analyze_store(&mut store, &header, None, limits).workspace);
            (workspace, store.states, store.locks)
        });
        prop_assert_eq!(actual, expected);
    }
}

const TRACELESS_APPLY: Apply = Apply {
    job_mask: 1,
    replaces_topic: true,
    updates_topic: false,
    is_release: false,
    fails: false,
    has_plan: true,
    has_log: false,
    has_clock: false,
    upload_delay: 0,
};

#[test]
fn plans_without_a_clock_are_matched_when_all_are_uploaded_after_the_last_run() {
    let commands: Vec<_> =
        (0..60).rev().map(|upload_delay| Command::Apply(Apply { upload_delay, ..TRACELESS_APPLY })).collect();
    let mut stores = simulate_commands(&commands);
    let header = LedgerHeader::default();
    let checkpoint = apply_update(None, analyze_store(&mut stores[58], &header, None, SMALLEST).checkpoint);
    assert!(checkpoint.is_some());
    let workspace = analyze_store(&mut stores[59], &header, checkpoint, SMALLEST).workspace;
    assert_eq!((workspace.runs_with_plans, workspace.replacements), (60, 120));
}

#[test]
fn a_checkpoint_has_a_bounded_number_of_events_and_makes_old_entries_unnecessary() {
    let mut store = simulate_commands(&vec![Command::Apply(TRACELESS_APPLY); 200]).pop().unwrap();
    let header = LedgerHeader::default();
    let expected = analyze_store(&mut store, &header, None, SMALLEST);
    let checkpoint = apply_update(None, expected.checkpoint).unwrap();
    assert!(checkpoint.totals.tracker.resources.iter().all(|resource| resource.events.len() <= 21));
    store.states.drain(..180);
    store.locks.drain(..180);
    store.plans.drain(..180);
    let actual = analyze_store(&mut store, &header, Some(checkpoint), SMALLEST);
    assert!(matches!(actual.checkpoint, CheckpointUpdate::Keep));
    assert_eq!(actual.workspace, expected.workspace);
}

/// Ingests the versions of a recording that has one workspace.
fn ingest_versions(versions: &[Version]) -> MemoryStore {
    let (mut store, mut differ) = (MemoryStore::default(), StateDiffer::new(make_key(), None));
    for version in versions {
        let (created, sequence) = (version.generation / 1000, version.generation);
        let bytes = content::unpack(&version.data).unwrap();
        if version.name.ends_with(".tflock") {
            let (ended, lock) = (version.deleted.map(|time| time / 1000), Ok(Lock::parse(&bytes).unwrap()));
            store.locks.push(LockEntry { sequence, created, ended, lock });
        } else if version.name.ends_with(".tfstate") {
            let facts = differ
                .read_next_version(sequence, created, &mut bytes.to_vec())
                .map_err(|error| SkipReason::Undecodable(error.to_string()));
            store.states.push(StateEntry { sequence, created, is_baseline: false, facts });
        } else {
            for plan in plan::read_plans(&bytes).unwrap_or_default() {
                let (record, keys) = PlanRecord::new(&plan, &make_key());
                let (serial, change_count) = (get_plan_serial(&record), count_plan_changes(&record));
                let (id, url) = (store.plans.len() as i64, version.name.clone());
                store.plans.push((PlanHeader { id, url, created, sequence, keys, serial, change_count }, record));
            }
        }
    }
    store
}

#[test]
fn recordings_give_the_same_counts_in_a_window_of_one_run_per_segment() {
    let limits = SegmentLimits { run_count: 1, min_run_count: 1, change_count: 0 };
    let mut windowed_count = 0;
    for recording in ["corpus", "scenarios"].into_iter().flat_map(Recording::load_all) {
        // A shorter history fits into one window.
        if !matches!(&recording.truth.workspaces[..], [workspace] if workspace.runs.len() > 6) {
            continue;
        }
        let store = ingest_versions(&recording.versions);
        let [actual, expected] = [limits, UNBOUNDED].map(|limits| analyze_from_start(&store, limits));
        assert_eq!(actual.1, expected.1, "{}", recording.name);
        assert_eq!(remove_diagnoses(actual.0), remove_diagnoses(expected.0), "{}", recording.name);
        windowed_count += 1;
    }
    assert!(windowed_count > 0);
}
