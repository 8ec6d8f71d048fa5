//! Compaction with failing objects and sources, and plans of runs that are already compacted.

use super::*;

const RUN_COUNT: u64 = EXPIRED_PLAN_COUNT + 1;

fn start_expired_bucket() -> (Gcs, Tfchurn) {
    let (history, plans) = build_expired_history();
    let (gcs, tfchurn) = start_bucket([history.list_versions(), plans].concat());
    (gcs, tfchurn.with_config(&format!("{SHORT_RETENTION}\n{SHORT_TIMEOUTS}")))
}

#[track_caller]
fn assert_compacted(tfchurn: &Tfchurn, summary: &Value) {
    assert_eq!(find_workspace(summary, STATE)["runs"], RUN_COUNT);
    assert_eq!(get_planned_replacements(summary, STATE), EXPIRED_PLAN_COUNT);
    assert_eq!(count_retained_runs(tfchurn), 25);
}

/// Asserts that `scan` and `serve` report `failing_url`, and still summarize and compact [`STATE_URL`].
fn assert_compaction_continues(tfchurn: &Tfchurn, sources: &[&str], failing_url: &str) {
    let has_problem = |summary: &Value| !join_messages(&summary["problems"], failing_url).is_empty();
    let output = tfchurn.scan(&[sources, &["--database", &tfchurn.get_sqlite_url()]].concat());
    let summary = output.assert_exit_code(2).parse_json();
    assert!(has_problem(&summary), "{:#}", summary["problems"]);
    assert_compacted(tfchurn, &summary);

    std::fs::remove_file(tfchurn.get_directory().join("tfchurn.db")).unwrap();
    let server = tfchurn.serve(sources);
    wait_until("compaction", || (1..RUN_COUNT).contains(&count_retained_runs(tfchurn)));
    assert_compacted(tfchurn, &server.wait_for_summary(&format!("a problem of {failing_url}"), has_problem));
}

#[test]
fn an_unreadable_object_does_not_block_compaction() {
    let (gcs, tfchurn) = start_expired_bucket();
    gcs.put(BUCKET, "exports/inventory.json", "{}");
    gcs.fail_reads("inventory.json", InjectedFailure::Status(403), usize::MAX);
    assert_compaction_continues(&tfchurn, &[SOURCE], "exports/inventory.json");
}

#[test]
fn an_unavailable_state_does_not_block_the_compaction_of_another() {
    let (gcs, tfchurn) = start_expired_bucket();
    gcs.load(BUCKET, build_other_history().list_versions());
    gcs.fail_reads("other/default.tfstate", InjectedFailure::Status(503), usize::MAX);
    assert_compaction_continues(&tfchurn, &[SOURCE], OTHER_STATE);
}

#[test]
fn a_denied_source_does_not_block_the_compaction_of_another() {
    let (gcs, tfchurn) = start_expired_bucket();
    gcs.load("denied", build_other_history().list_versions());
    gcs.set_denied("denied", true);
    assert_compaction_continues(&tfchurn, &[SOURCE, "gs://denied"], "gs://denied");
}

#[test]
fn forget_after_compaction_counts_all_plans_again() {
    let (_gcs, tfchurn) = start_expired_bucket();
    assert_compacted(&tfchurn, &scan_into_sqlite(&tfchurn).assert_success().parse_json());
    for url in [STATE_URL, SOURCE] {
        tfchurn.run(&["forget", url]).assert_success();
        assert_eq!(count_retained_runs(&tfchurn), 0, "after forget {url}");
        assert_compacted(&tfchurn, &scan_into_sqlite(&tfchurn).assert_success().parse_json());
    }
}

#[test]
fn a_plans_source_that_is_added_after_compaction_causes_a_notice() {
    let (history, plans) = build_expired_history();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    let tfchurn = tfchurn.with_config(SHORT_RETENTION);
    gcs.load("artifacts", plans);
    assert_eq!(scan_into_sqlite(&tfchurn).assert_success().parse_json()["notices"], json!([]));
    assert_eq!(count_retained_runs(&tfchurn), 25);

    // The second scan finds nothing new, and must keep the notice.
    for _ in 0..2 {
        let output = tfchurn.scan(&[SOURCE, "gs://artifacts", "--database", &tfchurn.get_sqlite_url()]);
        let summary = output.assert_success().parse_json();
        assert_eq!(get_planned_replacements(&summary, STATE), 25, "the plans of the retained runs count");
        assert!(join_messages(&summary["notices"], STATE_URL).contains("forget"), "{:#}", summary["notices"]);
    }
}
