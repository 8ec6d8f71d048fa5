//! Failures of Cloud Storage requests.

use super::*;

#[test]
fn transient_failures_are_retried_within_the_pass() {
    let failures = [
        InjectedFailure::Status(408),
        InjectedFailure::Status(429),
        InjectedFailure::Status(503),
        InjectedFailure::Disconnect,
        InjectedFailure::Stall,
    ];
    std::thread::scope(|scope| {
        for failure in failures {
            scope.spawn(move || {
                let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
                let mut failed_requests = Vec::new();
                gcs.inject_failures(move |request| {
                    let kind = (request.operation, request.name.clone());
                    (!failed_requests.contains(&kind)).then(|| failed_requests.push(kind)).map(|()| failure)
                });
                let output = tfchurn.with_config("reading: {timeout: 2s, retry_for: 1m}").scan(&[SOURCE]);
                assert_eq!(
                    (output.exit_code, get_hook_replacements(&output.parse_json())),
                    (Some(0), 4),
                    "{failure:?}: {output}"
                );
                assert!(gcs.take_traffic().failure_count >= 3, "a listing, a lock and a state");
            });
        }
    });
}

#[test]
fn a_persistent_failure_is_reported_for_one_workspace_and_retried_in_a_later_pass() {
    std::thread::scope(|scope| {
        for failure in [InjectedFailure::Status(500), InjectedFailure::Status(403), InjectedFailure::Stall] {
            scope.spawn(move || {
                let history = build_recurring_history();
                let middle = history
                    .list_versions()
                    .iter()
                    .filter(|version| version.name == history.get_object_name())
                    .nth(3)
                    .unwrap()
                    .generation;
                let (gcs, tfchurn) = start_bucket(history.list_versions());
                gcs.load(
                    BUCKET,
                    History::new("other/default").advance_clock(SECOND).apply_replacements(HOOK, 3).list_versions(),
                );
                gcs.inject_failures(move |request| {
                    (request.query.get("generation") == Some(&middle.to_string())).then_some(failure)
                });
                let tfchurn = tfchurn.with_config(SHORT_TIMEOUTS);
                let summary = scan_into_sqlite(&tfchurn).assert_exit_code(2).parse_json();
                assert_ne!(join_messages(&summary["problems"], STATE), "", "{failure:?}");
                assert_eq!(get_replacement_count(&summary, "other/default.tfstate", HOOK), 2, "{failure:?}");

                gcs.clear_failures();
                assert_same_workspaces(
                    &scan_into_sqlite(&tfchurn).assert_success().parse_json(),
                    &tfchurn.scan(&[SOURCE]).parse_json(),
                    "after recovery",
                );
            });
        }
    });
}

#[test]
fn a_version_deleted_after_the_listing_does_not_block_later_ones() {
    let history = build_recurring_history();
    let oldest = history
        .list_versions()
        .iter()
        .filter(|version| version.name == history.get_object_name())
        .nth(1)
        .unwrap()
        .generation;
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    gcs.inject_failures(move |request| {
        (request.query.get("generation")? == &oldest.to_string()).then_some(InjectedFailure::Status(404))
    });
    let summary = scan_into_sqlite(&tfchurn).parse_json();
    assert_eq!((get_hook_replacements(&summary), gcs.take_traffic().failure_count), (3, 1), "a 404 is not retried");

    gcs.expire(BUCKET, |version| version.generation == oldest);
    assert_eq!(get_hook_replacements(&scan_into_sqlite(&tfchurn).parse_json()), 3);
    assert_eq!(gcs.take_traffic().count_requests(Operation::Read), 0);
}

#[test]
fn a_listing_that_fails_halfway_deletes_nothing() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let tfchurn = tfchurn.with_config(SHORT_TIMEOUTS);
    let before = scan_into_sqlite(&tfchurn).assert_success().parse_json();
    gcs.set_page_sizes(&[3]);
    gcs.inject_failures(|request| request.query.contains_key("pageToken").then_some(InjectedFailure::Status(500)));
    assert_same_workspaces(
        &scan_into_sqlite(&tfchurn).assert_exit_code(2).assert_contains(SOURCE).parse_json(),
        &before,
        "after a failed listing",
    );
}

#[test]
fn denied_and_missing_buckets_are_reported_and_other_buckets_are_read() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    gcs.set_denied("locked", true);
    let summary = tfchurn.scan(&["gs://locked", SOURCE, "gs://misspelt"]).assert_exit_code(2).parse_json();
    assert_eq!(get_hook_replacements(&summary), 4);
    assert!(join_messages(&summary["problems"], "gs://locked").contains("roles/storage.objectViewer"), "{summary:#}");
    assert!(join_messages(&summary["problems"], "gs://misspelt").contains("exist"), "{summary:#}");
    assert_eq!(gcs.take_traffic().count_requests(Operation::List), 3, "403 and 404 are not retried");
}

#[test]
fn serve_recovers_when_access_is_granted() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    gcs.set_denied(BUCKET, true);
    let server = tfchurn.serve(&[SOURCE]);
    server.wait_for_summary("the problem", |summary| !join_messages(&summary["problems"], SOURCE).is_empty());
    assert_eq!(server.get("/healthz").status, 200);
    gcs.set_denied(BUCKET, false);
    server.wait_for_summary("recovery", |summary| {
        get_hook_replacements(summary) == 4 && summary["problems"][0].is_null()
    });
}

#[test]
fn an_unreachable_endpoint_is_a_problem_of_the_source() {
    let summary = Tfchurn::new().with_config(SHORT_TIMEOUTS).scan(&[SOURCE]).assert_exit_code(2).parse_json();
    assert_ne!(join_messages(&summary["problems"], SOURCE), "");
}
