//! The job queue continues after invalid input, lost connections, clock corrections and failing jobs.

use super::relay::Relay;
use super::*;

#[test]
fn a_nul_in_a_log_prefix_does_not_affect_a_scan_into_postgres() {
    let postgres = Postgres::start();
    let mut history = build_recurring_history();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    // The NUL is past the start of the file, which would otherwise be classified as binary.
    let mut log = "Downloading the provider plugins\n".repeat(400);
    log.extend(format_topic_plan().lines().map(|line| format!("[unit\0a] {line}\n")));
    gcs.put(BUCKET, "logs/pipeline.log", log);
    for expected_count in [4, 5] {
        let summary = tfchurn.scan(&[SOURCE, "--database", &postgres.get_url()]).assert_success().parse_json();
        assert_eq!(get_hook_replacements(&summary), expected_count);
        assert_ne!(join_messages(&summary["notices"], "logs/pipeline.log"), "", "the unlinked plan has no notice");
        gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
    }
}

/// Calls `interrupt` on the relay of a running service, and asserts that the service counts two later applies.
fn assert_passes_resume(interrupt: fn(&Relay)) {
    let postgres = Postgres::start();
    let relay = Relay::start(&postgres);
    let mut history = build_recurring_history();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    let server = tfchurn.serve(&[SOURCE, "--database", relay.get_database_url()]);
    wait_for_hook_replacements(&server, 4);

    interrupt(&relay);
    for expected_count in ["5", "6"] {
        gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
        // An HTTP request would take a silent connection from the pool in place of a job.
        wait_until(&format!("{expected_count} rows in replacement_events"), || {
            postgres.query("SELECT COUNT(*) FROM replacement_events") == expected_count
        });
        assert!(relay.has_silent_connection(), "the relay interrupted no connection");
    }
}

#[test]
fn passes_resume_after_all_open_connections_stop_responding() {
    assert_passes_resume(Relay::silence_open_connections);
}

#[test]
fn passes_resume_after_a_commit_is_lost() {
    assert_passes_resume(Relay::drop_next_commit);
}

/// Adds 3 hours to the stored times, which is equivalent to setting the clock back by 3 hours.
fn shift_job_times(tfchurn: &Tfchurn) {
    let offset_millis = 3 * HOUR / 1000;
    let assignments = ["run_at", "enqueued_at", "updated_at", "started_at"]
        .map(|column| format!("{column} = {column} + {offset_millis}"));
    execute_sql(tfchurn, &format!("UPDATE jobs SET {}", assignments.join(", ")));
    assert_eq!(execute_sql(tfchurn, &format!("UPDATE sources SET scheduled_at = scheduled_at + {offset_millis}")), 1);
}

#[test]
fn a_running_service_continues_after_a_clock_correction() {
    let mut history = build_recurring_history();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    let server = tfchurn.serve(&[SOURCE]);
    wait_for_hook_replacements(&server, 4);
    shift_job_times(&tfchurn);
    for expected_count in [5, 6] {
        gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
        wait_for_hook_replacements(&server, expected_count);
    }
}

#[test]
fn a_lease_from_before_a_clock_correction_expires() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    gcs.fail_reads(".tfstate", InjectedFailure::Stall, 1000);
    let server = tfchurn.serve(&[SOURCE]);
    wait_until("a stalled download", || gcs.take_traffic().failure_count > 0);
    server.kill();
    assert_ne!(count_rows(&tfchurn, "jobs WHERE lease_token IS NOT NULL"), 0, "the killed process held no lease");

    shift_job_times(&tfchurn);
    gcs.clear_failures();
    wait_for_hook_replacements(&tfchurn.serve(&[SOURCE]), 4);
}

#[test]
fn a_failing_job_records_its_error_and_is_a_problem_of_its_workspace() {
    let postgres = Postgres::start();
    let (gcs, tfchurn) = start_bucket(build_other_history().list_versions());
    let tfchurn = tfchurn.env("TFCHURN_DATABASE", postgres.get_url());
    tfchurn.scan(&[SOURCE]).assert_success();
    postgres
        .query(&format!("ALTER TABLE workspace_summaries ADD CONSTRAINT reject_prod CHECK (state <> '{STATE_URL}')"));
    gcs.load(BUCKET, build_recurring_history().list_versions());
    gcs.load(BUCKET, History::new("third/default").apply_replacements(HOOK, 3).list_versions());

    let summary = tfchurn.scan(&[SOURCE]).assert_exit_code(2).parse_json();
    assert_eq!(summary["problems"].as_array().unwrap().len(), 1, "{:#}", summary["problems"]);
    assert!(join_messages(&summary["problems"], STATE_URL).contains("reject_prod"), "{:#}", summary["problems"]);
    assert_eq!(get_replacement_count(&summary, OTHER_STATE, HOOK), 1);
    assert_eq!(get_replacement_count(&summary, "/third/default.tfstate", HOOK), 2);
    let failed_jobs = "SELECT target FROM jobs WHERE attempts >= 1 AND last_error LIKE '%reject_prod%'";
    assert_eq!(postgres.query(failed_jobs), STATE_URL);

    postgres.query("ALTER TABLE workspace_summaries DROP CONSTRAINT reject_prod");
    assert_eq!(get_hook_replacements(&tfchurn.scan(&[SOURCE]).assert_success().parse_json()), 4);
    assert_eq!(postgres.query(failed_jobs), "");
}
