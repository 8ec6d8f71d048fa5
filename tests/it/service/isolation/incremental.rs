//! An analysis that resumes from a checkpoint equals a full replay.

use super::*;

/// Runs an apply that creates a resource and replaces [`TOPIC`], and returns its plan.
/// The state shows only the create, so the replacement is not counted without the plan.
fn apply_create_with_replacement(history: &mut History) -> Value {
    let mut plan = build_json_plan(history.advance_clock(HOUR).clock + 10 * SECOND);
    plan["resource_changes"].as_array_mut().unwrap().push(json!({
        "address": "null_resource.marker",
        "mode": "managed",
        "type": "null_resource",
        "name": "marker",
        "provider_name": "registry.terraform.io/hashicorp/null",
        "change": {"actions": ["create"], "before": null, "after": {"triggers": null}, "after_unknown": {"id": true}},
    }));
    history.run_command("OperationTypePlan");
    history.set_instance("null_resource.marker", json!({"id": "7310582946013", "triggers": null})).apply();
    plan
}

/// Runs `run_count` applies, of which every tenth changes nothing and the others replace [`HOOK`].
fn apply_mixed_runs(history: &mut History, run_count: usize) {
    for _ in 0..run_count / 10 {
        history.apply_replacements(HOOK, 4).apply().apply_replacements(HOOK, 5).advance_clock(HOUR);
    }
}

#[test]
fn staged_scans_with_a_late_plan_equal_one_scan() {
    let mut history = build_topic_history("prod/default", now_micros() - 10 * DAY);
    let late_plan = apply_create_with_replacement(&mut history);
    let (gcs, tfchurn) = start_bucket([]);
    let scan_after_runs = |history: &mut History, run_count: usize| {
        apply_mixed_runs(history, run_count);
        gcs.load(BUCKET, history.list_versions());
        scan_into_sqlite(&tfchurn).assert_success().parse_json()
    };
    let count_checkpoints = || count_rows(&tfchurn, "workspace_records WHERE kind = 'checkpoint'");
    for run_count in [150, 200, 80] {
        assert_eq!(get_replacement_count(&scan_after_runs(&mut history, run_count), STATE, TOPIC), 0);
    }
    assert_eq!(count_checkpoints(), 1, "before the late plan");

    gcs.load(BUCKET, [Version::new("plans/ci/late.json", history.clock, late_plan.to_string())]);
    assert_eq!(get_replacement_count(&scan_after_runs(&mut history, 0), STATE, TOPIC), 1);
    let summary = scan_after_runs(&mut history, 20);
    assert_eq!(count_checkpoints(), 1, "after the late plan");

    // Of 450 runs, 45 change nothing and 1 creates the hook.
    assert_eq!((get_hook_replacements(&summary), get_replacement_count(&summary, STATE, TOPIC)), (404, 1));
    assert_eq!((count_rows(&tfchurn, "replacement_events"), count_retained_runs(&tfchurn)), (405, 452));
    assert_same_workspaces(&summary, &tfchurn.scan(&[SOURCE]).assert_success().parse_json(), "staged scans");
}
