//! The keys of a checkpoint. It is a cache, so a change to its meaning needs only a new `RULES_VERSION`.

use std::collections::BTreeSet;

use tfchurn_analysis::facts::state::StateFacts;
use tfchurn_analysis::history::checkpoint_parts::{
    BlockReplacements, ChangingRun, EventDetails, FrequencyWindow, RemovalIndex, ResourceEvent, ResourceHistory,
    RunTotals, SerialGap, SerialHistory, TrackerState, WindowOrigin,
};
use tfchurn_analysis::history::{Checkpoint, SkipReason, StateEntry};

use super::codec::{self, Decode, DecodeError, Encode, V2};
use super::macros::{self, record, record_as, record_enum};

type StateResult = Result<StateFacts, SkipReason>;

record!(Checkpoint { 1 => input_end, 2 => late_plans, 3 => origin, 4 => totals });
record!(WindowOrigin { 1 => time, 2 => baseline, 3 => history_from, 4 => serials, 5 => removals });
record!(StateEntry { 1 => created, 2 => sequence, 3 => is_baseline, 4 => facts });
record_enum!(StateResult { 1 => Ok(facts), 2 => Err(reason) });
record_enum!(SkipReason { 1 => Undecodable(message), 2 => NotFound, 3 => Disallowed, 4 => Denied(message) });
record!(SerialHistory {
    1 => through, 2 => highest_serials, 3 => has_locks, 4 => increment_count, 5 => jump_count, 6 => unreadable_count,
});
record!(SerialGap { 1 => first_serial, 2 => last_serial, 3 => start, 4 => end });
record!(RemovalIndex { 1 => times, 2 => current_version });
record!(RunTotals {
    1 => through, 2 => first_run_at, 3 => last_run_at, 4 => tracker, 5 => runs_with_plans, 6 => skipped_runs,
    7 => activity, 8 => default_outcomes, 9 => gap_count, 10 => last_gap, 11 => unmatched_logs, 12 => hints,
    13 => oldest_surplus_at,
});
record!(TrackerState {
    1 => run_count, 2 => resources, 3 => active_keys, 4 => keys_by_finding, 5 => frequency_window, 6 => frequent_keys,
    7 => ordinal,
});
record!(ResourceHistory { 1 => address } optional {
    2 => replacements, 3 => unconfirmed_replacements, 4 => streak, 5 => streak_started_at, 6 => clean_run_count,
    7 => is_interrupted, 8 => intervals, 9 => events, 10 => finding_diagnoses, 11 => merged_into,
});
record!(ResourceEvent { 1 => run_number, 2 => at, 3 => outcome } optional { 4 => former_address, 5 => details });
record!(EventDetails { 1 => diagnosis, 2 => next_run_at } optional { 3 => is_rewrite, 4 => who, 5 => changed_paths });
record!(FrequencyWindow { 1 => runs, 2 => deleted });
record!(ChangingRun { 1 => number, 2 => ordinal, 3 => blocks });
record!(BlockReplacements { 1 => block } optional { 2 => continued, 3 => started });
record_as!(BTreeSet<u32> as Vec<u32>, |keys| keys.iter().copied().collect(), Self::from_iter);

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;
    use tfchurn_analysis::facts::FingerprintKey;
    use tfchurn_analysis::facts::state::StateDiffer;
    use tfchurn_analysis::history::{
        AnalysisOptions, CheckpointUpdate, LedgerHeader, MemoryStore, SegmentLimits, StateEntry, analyze_with_limits,
    };

    use super::super::{decode, encode};
    use super::*;

    /// 30 runs that replace one resource, and another one only in the first 5.
    fn make_store() -> MemoryStore {
        let mut differ = StateDiffer::new(FingerprintKey::from_secret(b"k"), None);
        let states = (1..=30).map(|serial: i64| {
            let resources = [("always", serial), ("fixed", serial.min(5))].map(|(name, run)| {
                let attributes = json!({"id": format!("{name}-{run}"), "triggers": {"at": format!("2026-01-01T00:{run:02}:00Z")}});
                json!({"mode": "managed", "type": "null_resource", "name": name, "instances": [{"attributes": attributes}]})
            });
            let state = json!({"version": 4, "serial": serial, "lineage": "first", "resources": resources});
            let facts = Ok(differ.read_next_version(serial, serial, &mut state.to_string().into_bytes()).unwrap());
            StateEntry { sequence: serial, created: serial, is_baseline: false, facts }
        });
        MemoryStore { states: states.collect(), ..MemoryStore::default() }
    }

    #[test]
    fn a_decoded_checkpoint_resumes_to_the_same_summary() {
        let (mut store, header, thresholds, retention) =
            (make_store(), LedgerHeader::default(), &Default::default(), &Default::default());
        let options = AnalysisOptions { state: "state", thresholds, retention, co_owners: &BTreeMap::new() };
        let limits = SegmentLimits { run_count: 2, min_run_count: 2, change_count: 0 };
        let expected = analyze_with_limits(&mut store, &header, None, &options, limits).unwrap();
        let CheckpointUpdate::Replace(checkpoint) = expected.checkpoint else { panic!("30 runs made no checkpoint") };
        let record = encode(&checkpoint);
        let decoded: Checkpoint = decode(&record).unwrap();
        assert_eq!(encode(&decoded), record);
        let actual = analyze_with_limits(&mut store, &header, Some(decoded), &options, limits).unwrap();
        assert!(matches!(actual.checkpoint, CheckpointUpdate::Keep));
        assert_eq!(json!(actual.workspace), json!(expected.workspace));
    }
}
