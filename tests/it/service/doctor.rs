//! `doctor` reports each setup problem with its fix.

use super::*;

#[test]
fn a_valid_setup_passes_and_creates_no_database() {
    let (_gcs, tfchurn) = start_bucket(Recording::load("token-in-triggers").select_versions(PlanFormats::Saved));
    let output = tfchurn.run(&["doctor", SOURCE]).assert_success();
    assert!(!output.join_streams().contains("--versioning"), "{output}");
    assert_no_secret("the output", &output.join_streams());
    assert!(!tfchurn.get_directory().join("tfchurn.db").exists());
}

#[test]
fn a_bucket_without_versioning_gets_the_command_that_turns_it_on() {
    let (gcs, tfchurn) = start_bucket([]);
    gcs.disable_versioning(BUCKET);
    gcs.load(BUCKET, build_recurring_history().list_versions());
    tfchurn.run(&["doctor", SOURCE]).assert_contains("gcloud storage buckets update gs://states --versioning");
}

#[test]
fn every_problem_is_reported_in_one_run() {
    let (gcs, tfchurn) = start_bucket([]);
    gcs.set_denied("locked", true);
    let database = "postgres://user:CANARY@127.0.0.1:1/db";
    let output = tfchurn.run(&["doctor", "gs://locked", "gs://misspelt", "--database", database]).assert_exit_code(2);
    let output = output
        .assert_contains("roles/storage.objectViewer")
        .assert_contains("gs://misspelt")
        .assert_contains("127.0.0.1:1");
    assert_no_secret("the output", &output.join_streams());
}

#[test]
fn a_missing_read_permission_is_reported() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    gcs.fail_reads("", InjectedFailure::Status(403), usize::MAX);
    tfchurn.run(&["doctor", SOURCE]).assert_exit_code(2).assert_contains("roles/storage.objectViewer");
}

#[test]
fn missing_credentials_are_reported() {
    let (gcs, _) = start_bucket(build_recurring_history().list_versions());
    let tfchurn = Tfchurn::with_credentials(&gcs);
    std::fs::remove_file(tfchurn.get_directory().join("credentials.json")).unwrap();
    tfchurn.run(&["doctor", SOURCE]).assert_exit_code(2).assert_contains("gcloud auth application-default login");
}

#[test]
fn a_state_is_detected_under_any_name() {
    let (gcs, tfchurn) = start_bucket([]);
    gcs.put(BUCKET, "notes.json", b"{}".to_vec());
    tfchurn.run(&["doctor", SOURCE]).assert_exit_code(2).assert_contains("none found: check the bucket");
    gcs.put(BUCKET, "prod.json", build_recurring_history().state.to_bytes());
    tfchurn.run(&["doctor", SOURCE]).assert_success();
}
