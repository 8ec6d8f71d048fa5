//! Plans link to the right workspace after a change of the `plans` setting, or a state migration.

use super::*;

const NEW_STATE: &str = "/moved/default.tfstate";

/// Starts a bucket with 3 plans, and the workspaces `prod` and `other` that they fit equally.
fn start_ambiguous_bucket() -> (Gcs, Tfchurn) {
    let start_time = now_micros() - DAY;
    start_bucket(["prod/default", "other/default"].into_iter().flat_map(|name| {
        let mut history = build_topic_history(name, start_time);
        let plans = apply_topic_plans(&mut history, PlanFormat::Json, 3);
        [history.list_versions(), plans].concat()
    }))
}

fn set_plans_setting(tfchurn: Tfchurn, state: &str) -> Tfchurn {
    tfchurn.with_config(&format!("plans: [{{pattern: '^{SOURCE}/plans/ci/', state: '{SOURCE}{state}'}}]"))
}

fn get_planned_counts(summary: &Value, states: [&str; 2]) -> [u64; 2] {
    states.map(|state| get_planned_replacements(summary, state))
}

#[test]
fn a_scan_with_a_corrected_plans_setting_moves_linked_plans() {
    let (_gcs, mut tfchurn) = start_ambiguous_bucket();
    for (state, expected_counts) in [(STATE, [3, 0]), (OTHER_STATE, [0, 3])] {
        tfchurn = set_plans_setting(tfchurn, state);
        let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
        assert_eq!(get_planned_counts(&summary, [STATE, OTHER_STATE]), expected_counts, "the setting names {state}");
    }
}

#[test]
fn a_restart_with_a_corrected_plans_setting_moves_linked_plans() {
    let (_gcs, mut tfchurn) = start_ambiguous_bucket();
    for (state, expected_counts) in [(STATE, [3, 0]), (OTHER_STATE, [0, 3])] {
        tfchurn = set_plans_setting(tfchurn, state);
        let server = tfchurn.serve(&[SOURCE]);
        server.wait_for_summary(&format!("all plans in {state}"), |summary| {
            get_planned_counts(summary, [STATE, OTHER_STATE]) == expected_counts
        });
        server.terminate().assert_success();
    }
}

/// Moves the state to [`NEW_STATE`] as `init -migrate-state` does. Returns the new history and its start time.
fn migrate_state(old_history: &mut History) -> (History, i64) {
    let start_time = old_history.advance_clock(HOUR).clock;
    let mut new_history = History::starting_at("moved/default", start_time);
    old_history.advance_clock(MINUTE).run_command("migration source state");
    new_history.state = old_history.state.clone();
    new_history.run_command("migration destination state");
    (new_history, start_time)
}

/// Copies the state object to [`NEW_STATE`] without a lock. Returns the new history and the time of the copy.
fn copy_state(old_history: &mut History) -> (History, i64) {
    let mut new_history = History::starting_at("moved/default", old_history.clock + HOUR);
    let copy_time = new_history.clock;
    // The write increments the serial, and a copy has the serial of its original.
    new_history.state = State { serial: old_history.state.serial - 1, ..old_history.state.clone() };
    new_history.apply_without_lock();
    (new_history, copy_time)
}

/// Applies 3 plans before `move_state` and 2 after it, and asserts that each counts in the workspace that applied it.
fn assert_plans_follow_state(move_state: fn(&mut History) -> (History, i64), format: PlanFormat) {
    let mut old_history = build_topic_history("prod/default", now_micros() - DAY);
    let old_plans = apply_topic_plans(&mut old_history, format, 3);
    let (gcs, tfchurn) = start_bucket([old_history.list_versions(), old_plans].concat());
    let assert_counts = |output: Output, expected_counts: [u64; 2], stage: &str| {
        let summary = output.assert_success().parse_json();
        let actual_counts = get_planned_counts(&summary, [STATE, NEW_STATE]);
        assert_eq!(actual_counts, expected_counts, "{stage}, with the notices {:#}", summary["notices"]);
    };
    assert_counts(scan_into_sqlite(&tfchurn), [3, 0], "before the move");

    let (mut new_history, start_time) = move_state(&mut old_history);
    gcs.load(BUCKET, old_history.list_versions());
    for new_count in [1, 2] {
        gcs.load(BUCKET, apply_topic_plans(&mut new_history, format, 1));
        gcs.load(BUCKET, new_history.list_versions().into_iter().filter(|version| version.created >= start_time));
        assert_counts(scan_into_sqlite(&tfchurn), [3, new_count], "after the move");
    }
    assert_counts(tfchurn.scan(&[SOURCE]), [3, 2], "in a backfill");
}

#[test]
fn text_plans_follow_a_migrated_state() {
    assert_plans_follow_state(migrate_state, PlanFormat::Text);
}

#[test]
fn json_plans_follow_a_migrated_state() {
    assert_plans_follow_state(migrate_state, PlanFormat::Json);
}

#[test]
fn text_plans_follow_a_copied_state() {
    assert_plans_follow_state(copy_state, PlanFormat::Text);
}

#[test]
fn json_plans_follow_a_copied_state() {
    assert_plans_follow_state(copy_state, PlanFormat::Json);
}
