//! Lifecycle rules, deleted and migrated workspaces, retention, `forget`, `reread` and `rekey`.

use serde_json::json;

use super::*;

const STATE_URL: &str = "gs://states/prod/default.tfstate";

#[test]
fn counts_stay_when_a_lifecycle_rule_deletes_the_versions_behind_them() {
    let mut history = build_recurring_history();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    let before = scan_into_sqlite(&tfchurn).assert_success().parse_json();
    gcs.expire(BUCKET, |version| version.deleted.is_some());
    assert_same_workspaces(&scan_into_sqlite(&tfchurn).assert_success().parse_json(), &before, "after the rule ran");

    // Even the last version that was read is gone by the next pass.
    gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
    gcs.expire(BUCKET, |version| version.created < history.clock - MINUTE);
    assert_eq!(get_hook_replacements(&scan_into_sqlite(&tfchurn).assert_success().parse_json()), 5);
}

#[test]
fn states_that_outlive_their_locks_still_count() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let oldest_lock_time = gcs.list_versions(BUCKET)[4].created;
    gcs.expire(BUCKET, |version| version.name.ends_with(".tflock") && version.created < oldest_lock_time);
    let summary = tfchurn.scan(&[SOURCE]).assert_success().parse_json();
    assert_eq!((get_hook_replacements(&summary), &find_workspace(&summary, STATE)["runs"]), (4, &5.into()));
}

#[track_caller]
fn assert_workspace_deleted(summary: &Value) {
    assert_eq!(find_workspace(summary, STATE)["deleted"], true);
    assert_eq!((get_hook_replacements(summary), &find_resource(summary, STATE, HOOK)["findings"]), (4, &json!([])));
}

#[test]
fn a_deleted_workspace_keeps_its_counts_and_loses_its_findings() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    assert_eq!(
        find_resource(&scan_into_sqlite(&tfchurn).assert_success().parse_json(), STATE, HOOK)["findings"][0],
        "recurring"
    );
    gcs.delete(BUCKET, "prod/default.tfstate");
    assert_workspace_deleted(&scan_into_sqlite(&tfchurn).assert_success().parse_json());
    assert_workspace_deleted(&tfchurn.scan(&[SOURCE]).assert_success().parse_json());
    gcs.expire(BUCKET, |_| true);
    assert_workspace_deleted(&scan_into_sqlite(&tfchurn).parse_json());
}

#[test]
fn a_workspace_whose_versions_all_expire_between_passes_is_deleted() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    gcs.load(BUCKET, History::new("other/default").list_versions());
    scan_into_sqlite(&tfchurn).assert_success();
    gcs.expire(BUCKET, |version| version.name.starts_with("prod/"));
    assert_workspace_deleted(&scan_into_sqlite(&tfchurn).assert_success().parse_json());
}

#[test]
fn a_migrated_workspace_stops_alerting_under_its_old_name() {
    let (gcs, tfchurn) = start_bucket([]);
    let configuration = r#"resource "null_resource" "hook" { triggers = { at = uuid() } }"#;
    let terraform = Terraform::new(configuration).with_gcs_backend(&gcs, BUCKET, "prod").init();
    (0..5).for_each(|_| drop(terraform.apply()));
    assert_eq!(
        find_resource(&scan_into_sqlite(&tfchurn).assert_success().parse_json(), STATE, HOOK)["findings"][0],
        "recurring"
    );

    // `init -migrate-state` does not delete the old state object.
    let terraform = terraform.with_gcs_backend(&gcs, BUCKET, "moved");
    terraform.run(&["init", "-migrate-state", "-force-copy"]);
    terraform.apply();
    let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
    assert_workspace_deleted(&summary);
    assert_eq!(get_replacement_count(&summary, "moved/default.tfstate", HOOK), 1);
    assert_same_workspaces(&summary, &tfchurn.scan(&[SOURCE]).parse_json(), "migrated");
}

#[test]
fn retention_drops_old_runs_and_keeps_totals() {
    let mut history = History::starting_at("prod/default", now_micros() - 200 * DAY);
    let (gcs, tfchurn) = start_bucket([]);
    let tfchurn = tfchurn.with_config("retention: {age: 30d, runs: 25}");
    history.apply_replacements("null_resource.fixed_long_ago", 4);
    for total in [60, 120, 180] {
        for _ in 0..60 {
            history.apply_replacements(HOOK, 1).advance_clock(HOUR);
        }
        gcs.load(BUCKET, history.list_versions());
        scan_into_sqlite(&tfchurn).assert_success();
        let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
        assert_eq!(find_workspace(&summary, STATE)["runs"], total + 4);
        assert_eq!(
            (get_hook_replacements(&summary), &find_resource(&summary, STATE, HOOK)["streak"]),
            (total - 1, &(total - 1).into())
        );
        assert_eq!(find_resource(&summary, STATE, HOOK)["findings"][0], "recurring");
        assert_eq!(get_replacement_count(&summary, STATE, "null_resource.fixed_long_ago"), 3);
    }
    gcs.take_traffic();
    let server = tfchurn.serve(&[SOURCE]);
    wait_for_hook_replacements(&server, 179);
    server.wait_for_passes(2);
    assert_eq!(gcs.take_traffic().count_requests(Operation::Read), 0, "what was dropped must not be read again");
}

#[test]
fn forget_removes_one_workspace() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    gcs.load(BUCKET, History::new("other/default").apply_replacements(HOOK, 3).list_versions());
    scan_into_sqlite(&tfchurn).assert_success();
    gcs.expire(BUCKET, |version| version.name.starts_with("prod/"));
    tfchurn.run(&["forget", STATE_URL]).assert_success();
    let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
    assert_eq!(
        (find_workspace(&summary, STATE), get_replacement_count(&summary, "other/default.tfstate", HOOK)),
        (&Value::Null, 2)
    );
    tfchurn.run(&["forget", STATE_URL]).assert_exit_code(2).assert_contains(STATE_URL);
}

#[test]
fn forget_covers_every_workspace_of_a_source() {
    // The source `prod` also holds `prod.tfstate`, which is not below its slash.
    let names = ["prod", "prod/default", "production/default"];
    let (_gcs, tfchurn) =
        start_bucket(names.iter().flat_map(|name| History::new(name).apply_replacements(HOOK, 2).list_versions()));
    tfchurn
        .scan(&["gs://states/prod", "gs://states/production", "--database", &tfchurn.get_sqlite_url()])
        .assert_success();
    tfchurn.run(&["forget", "gs://states/prod"]).assert_success().assert_contains("Workspaces forgotten: 2.");
    let report = tfchurn.run(&["report", "--format", "json"]).assert_success().parse_json();
    assert_eq!(report["workspaces"], 1);
    assert_eq!(report["busiest"][0]["state"], "gs://states/production/default.tfstate");
}

#[test]
fn reread_downloads_again_and_keeps_the_counts() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let recording = Recording::load("token-in-triggers");
    gcs.load(BUCKET, recording.select_versions(PlanFormats::Saved));
    let before = scan_into_sqlite(&tfchurn).assert_success().parse_json();
    for (command, other_is_read) in [(&["reread", STATE_URL][..], false), (&["reread"], true)] {
        gcs.take_traffic();
        tfchurn.run(command).assert_success();
        assert_same_workspaces(&scan_into_sqlite(&tfchurn).assert_success().parse_json(), &before, "after reread");
        let traffic = gcs.take_traffic();
        assert_eq!(traffic.count_reads("prod/default.tfstate"), 6);
        assert_eq!(traffic.count_reads(&recording.truth.workspaces[0].state) > 0, other_is_read);
    }
}

#[test]
fn a_different_key_is_rejected_until_rekey_and_adds_no_replacements() {
    let mut history = History::new("prod/default");
    history.replace_instance("null_resource.steady").apply_replacements(HOOK, 5);
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    let tfchurn = tfchurn.env("TFCHURN_KEY", "a".repeat(32));
    scan_into_sqlite(&tfchurn).assert_success();

    let tfchurn = tfchurn.env("TFCHURN_KEY", "b".repeat(32));
    gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
    scan_into_sqlite(&tfchurn).assert_exit_code(2).assert_contains("rekey");
    tfchurn.run(&["serve", SOURCE, "--listen", "127.0.0.1:0"]).assert_exit_code(2).assert_contains("rekey");

    tfchurn.run(&["rekey"]).assert_success();
    let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
    assert_eq!(
        (get_hook_replacements(&summary), get_replacement_count(&summary, STATE, "null_resource.steady")),
        (5, 0)
    );
}

fn change_key(tfchurn: Tfchurn) -> Tfchurn {
    let tfchurn = tfchurn.env("TFCHURN_KEY", "b".repeat(32));
    tfchurn.run(&["rekey"]).assert_success().assert_contains("has the new key");
    tfchurn
}

#[test]
fn recent_activity_and_ended_findings_survive_rekey() {
    let mut history = History::starting_at("prod/default", now_micros() - 10 * DAY);
    history.apply_replacements(HOOK, 4).advance_clock(8 * DAY).apply_replacements(HOOK, 2);
    (0..12).for_each(|_| _ = history.apply());
    let (_gcs, tfchurn) = start_bucket(history.list_versions());
    let get_report_totals = |tfchurn: &Tfchurn| {
        scan_into_sqlite(tfchurn).assert_success();
        let report = tfchurn.run(&["report", "--format", "json"]).assert_success().parse_json();
        let totals = |period: &Value| json!([period["runs"], period["replacements"], period["faults"]]);
        let fixed = &report["fixed"][0];
        json!([totals(&report["trend"][6]), totals(&report["trend"][7]), fixed["address"], fixed["cause"]])
    };
    let expected = json!([[4, 3, 1], [14, 2, 0], HOOK, "volatile-value"]);
    assert_eq!(get_report_totals(&tfchurn), expected);
    let tfchurn = change_key(tfchurn);
    assert_eq!(get_report_totals(&tfchurn), expected);
    let server = tfchurn.serve(&[SOURCE]);
    wait_for_hook_replacements(&server, 5);
    assert_eq!(server.sum_metric(&format!(r#"tfchurn_recent_replacements{{state="{STATE_URL}",window="7d""#)), 2.0);
}

#[test]
fn a_streaks_diagnosis_and_the_line_of_a_default_account_survive_rekey() {
    let streak = Recording::load("token-in-triggers").select_versions(PlanFormats::Saved);
    let last_plan = streak.iter().find(|version| version.name.ends_with("run-06.tfplan")).unwrap();
    let (gcs, tfchurn) = start_bucket(list_versions_at(&streak, last_plan.created - 1));
    gcs.load(BUCKET, Recording::load("default-service-account").select_versions(PlanFormats::Saved));
    let get_diagnosis = |tfchurn: &Tfchurn| {
        let summary = scan_into_sqlite(tfchurn).assert_success().parse_json();
        let get_first_resource =
            |name: &str| &find_workspace(&summary, &format!("{name}/default.tfstate"))["resources"][0];
        let (hook, pool) = (get_first_resource("token-in-triggers"), get_first_resource("default-service-account"));
        assert_eq!(json!([pool["findings"], pool["source"]]), json!([["default-service-account"], "main.tf:4"]));
        assert!(hook["cause"] == "volatile-value" && hook["source"].is_string(), "{hook:#}");
        (hook["streak"].as_u64().unwrap(), json!([hook["confidence"], hook["source"], hook["fix"]]))
    };
    let (_, expected) = get_diagnosis(&tfchurn);
    let tfchurn = change_key(tfchurn);
    assert_eq!(get_diagnosis(&tfchurn), (4, expected.clone()));
    // A later run without a plan must not replace the diagnosis from the compacted runs.
    gcs.load(BUCKET, Recording::load("token-in-triggers").select_versions(PlanFormats::None));
    assert_eq!(get_diagnosis(&tfchurn), (5, expected));
}

#[test]
fn a_missing_key_file_is_detected() {
    use std::os::unix::fs::PermissionsExt;

    let (_gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    scan_into_sqlite(&tfchurn).assert_success();
    let key = tfchurn.get_directory().join("tfchurn.db.key");
    assert_eq!(std::fs::metadata(&key).unwrap().permissions().mode() & 0o077, 0, "others can read the key");
    std::fs::remove_file(key).unwrap();
    scan_into_sqlite(&tfchurn).assert_exit_code(2).assert_contains("rekey");
}
