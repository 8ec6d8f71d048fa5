//! Commands whose sources overlap, and sources that are listed at different speeds.

use super::*;

#[test]
fn a_failed_download_is_retried_after_a_scan_of_a_narrower_source() {
    let mut history = build_recurring_history();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    let tfchurn = tfchurn.with_config(SHORT_TIMEOUTS);
    tfchurn.scan(&["gs://states/prod", "--database", &tfchurn.get_sqlite_url()]).assert_success();

    gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
    gcs.fail_reads("prod/default.tfstate", InjectedFailure::Status(503), usize::MAX);
    scan_into_sqlite(&tfchurn).assert_exit_code(2);
    gcs.clear_failures();
    assert_eq!(get_hook_replacements(&scan_into_sqlite(&tfchurn).assert_success().parse_json()), 5);
}

#[test]
fn an_overlapping_source_downloads_no_plan_again() {
    let (history, plans) = build_expired_history();
    let (gcs, tfchurn) = start_bucket([history.list_versions(), plans].concat());
    let tfchurn = tfchurn.with_config(SHORT_RETENTION);
    scan_into_sqlite(&tfchurn).assert_success();
    gcs.take_traffic();

    let output = tfchurn.scan(&["gs://states/prod", "gs://states/plans", "--database", &tfchurn.get_sqlite_url()]);
    assert_eq!(get_planned_replacements(&output.parse_json(), STATE), EXPIRED_PLAN_COUNT);
    assert_eq!(gcs.take_traffic().count_requests(Operation::Read), 0);
    assert_eq!(output.assert_success().parse_json()["problems"], json!([]));
}

#[test]
fn after_forget_compaction_waits_for_the_listing_of_a_separate_plans_source() {
    let (history, plans) = build_expired_history();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    gcs.load("artifacts", plans);
    let tfchurn = tfchurn.with_config(SHORT_RETENTION);
    let scan = || tfchurn.scan(&[SOURCE, "gs://artifacts", "--database", &tfchurn.get_sqlite_url()]).assert_success();
    scan();
    tfchurn.run(&["forget", STATE_URL]).assert_success();
    let summary = scan().parse_json();
    assert_eq!((get_planned_replacements(&summary, STATE), &summary["notices"]), (EXPIRED_PLAN_COUNT, &json!([])));
    assert_eq!(count_retained_runs(&tfchurn), 25);
}
