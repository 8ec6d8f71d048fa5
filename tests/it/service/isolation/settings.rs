//! Settings and workspaces belong to the database's service, and a one-off `scan` does not change them.

use super::*;

/// More than the 100 runs that the default retention keeps.
const RUN_COUNT: u64 = 140;
const CONFIG_ARGS: [&str; 3] = [SOURCE, "--config", "service.yaml"];

/// Starts a bucket whose runs the default settings would compact and report as `recurring`, and writes a config file
/// that prevents both. Only commands with [`CONFIG_ARGS`] read that file.
fn start_configured_bucket() -> (Gcs, Tfchurn, History) {
    let mut history = History::starting_at("prod/default", now_micros() - 500 * DAY);
    let (gcs, tfchurn) = start_bucket(history.apply_replacements(HOOK, RUN_COUNT as usize).list_versions());
    tfchurn.write_file("service.yaml", "thresholds: {recurring: 500}\nretention: {age: 1000d}");
    (gcs, tfchurn, history)
}

fn is_hook_recurring(summary: &Value) -> bool {
    find_resource(summary, STATE, HOOK)["findings"].as_array().unwrap().contains(&json!("recurring"))
}

/// Adds one apply, scans without the config file, and asserts that the settings of that file still apply.
fn assert_scan_keeps_settings(gcs: &Gcs, tfchurn: &Tfchurn, mut history: History) {
    history.clock = now_micros() - HOUR;
    gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
    let summary = scan_into_sqlite(tfchurn).assert_success().parse_json();
    assert_eq!(get_hook_replacements(&summary), RUN_COUNT);
    assert!(!is_hook_recurring(&summary), "the scan applied the default thresholds");
    assert_eq!(count_retained_runs(tfchurn), RUN_COUNT + 1, "the scan applied the default retention");
}

#[test]
fn a_scan_without_the_config_file_keeps_the_settings_of_a_running_service() {
    let (gcs, tfchurn, history) = start_configured_bucket();
    let server = tfchurn.serve(&CONFIG_ARGS);
    wait_for_hook_replacements(&server, RUN_COUNT - 1);
    assert_scan_keeps_settings(&gcs, &tfchurn, history);
    server.wait_for_passes(2);
    assert!(!is_hook_recurring(&server.get_summary()));
    assert_eq!(count_retained_runs(&tfchurn), RUN_COUNT + 1);
}

#[test]
fn a_scan_without_the_config_file_keeps_the_settings_of_a_stopped_service() {
    let (gcs, tfchurn, history) = start_configured_bucket();
    let server = tfchurn.serve(&CONFIG_ARGS);
    wait_for_hook_replacements(&server, RUN_COUNT - 1);
    server.terminate().assert_success();
    // Simulates a service that stopped a week ago.
    execute_sql(&tfchurn, &format!("UPDATE settings SET service_seen_at = service_seen_at - {}", 7 * DAY / 1000));
    assert_scan_keeps_settings(&gcs, &tfchurn, history);
}

#[test]
fn a_scan_without_the_config_file_keeps_the_settings_of_an_earlier_scan() {
    let (gcs, tfchurn, history) = start_configured_bucket();
    let scan_with_config = || {
        let output = tfchurn.scan(&[&CONFIG_ARGS[..], &["--database", &tfchurn.get_sqlite_url()]].concat());
        output.assert_success().parse_json()
    };
    scan_with_config();
    assert_scan_keeps_settings(&gcs, &tfchurn, history);

    // Control: the default values do change this history when a config file sets them.
    tfchurn.write_file("service.yaml", "thresholds: {recurring: 3}\nretention: {age: 400d, runs: 100}");
    assert!(is_hook_recurring(&scan_with_config()));
    assert_eq!(count_retained_runs(&tfchurn), 100);
}

#[test]
fn the_thresholds_of_the_later_replica_apply_during_and_after_a_rolling_restart() {
    let postgres = Postgres::start();
    let mut history = build_recurring_history();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    let tfchurn = tfchurn.env("TFCHURN_DATABASE", postgres.get_url());
    tfchurn.write_file("service.yaml", "thresholds: {recurring: 500}");
    let old_replica = tfchurn.serve(&[SOURCE]);
    assert!(is_hook_recurring(&wait_for_hook_replacements(&old_replica, 4)));

    // With this interval, the old replica lists the source for both.
    let new_replica = tfchurn.serve(&[&CONFIG_ARGS[..], &["--interval", "1h"]].concat());
    new_replica.wait_for_summary("the new thresholds", |summary| !is_hook_recurring(summary));
    for expected_count in [5, 6] {
        gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
        for replica in [&old_replica, &new_replica] {
            assert!(!is_hook_recurring(&wait_for_hook_replacements(replica, expected_count)));
        }
    }

    old_replica.terminate().assert_success();
    gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
    tfchurn.scan(&[SOURCE]).assert_success();
    assert!(!is_hook_recurring(&wait_for_hook_replacements(&new_replica, 7)));
}

/// Asserts that a service on `service_source` lists `expected_states` before and after a scan of `scan_source`.
fn assert_scan_keeps_workspaces(service_source: &str, scan_source: &str, expected_states: &[&str]) {
    let mut history = build_recurring_history();
    let (gcs, tfchurn) = start_bucket([history.list_versions(), build_other_history().list_versions()].concat());
    let has_expected_states = |summary: &Value| {
        expected_states.iter().all(|state| {
            let workspace = find_workspace(summary, state);
            workspace["replacements"].as_u64() > Some(0) && workspace["deleted"] != true
        })
    };
    // With this interval, no later pass can restore a workspace that the scan has hidden.
    let server = tfchurn.serve(&[service_source, "--interval", "1h"]);
    server.wait_for_summary("the first pass", has_expected_states);

    gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
    let output = tfchurn.scan(&[scan_source, "--database", &tfchurn.get_sqlite_url()]);
    assert_eq!(get_hook_replacements(&output.assert_success().parse_json()), 5);
    let summary = server.get_summary();
    assert!(has_expected_states(&summary), "{summary:#}");
    assert_eq!(get_hook_replacements(&summary), 5);
    server.terminate().assert_success();

    gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
    let summary = wait_for_hook_replacements(&tfchurn.serve(&[service_source]), 6);
    assert!(has_expected_states(&summary), "after a restart: {summary:#}");
}

#[test]
fn a_scan_of_a_narrower_source_hides_no_workspace_from_the_service() {
    assert_scan_keeps_workspaces(SOURCE, "gs://states/prod", &[STATE, OTHER_STATE]);
}

#[test]
fn a_scan_of_a_wider_source_hides_no_workspace_from_the_service() {
    assert_scan_keeps_workspaces("gs://states/prod", SOURCE, &[STATE]);
}
