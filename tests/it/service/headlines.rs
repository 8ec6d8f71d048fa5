//! An output says "No faults found" only when everything has been read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

const NO_FAULTS_HEADLINE: &str = "No faults found";
const WORKSPACE_PAGE: &str = "/workspace?state=gs://states/prod/default.tfstate";
const RESOURCE_PAGE: &str = "/resource?state=gs://states/prod/default.tfstate&address=null_resource.hook";

/// One replacement, and no finding.
fn build_history_without_findings() -> History {
    let mut history = History::new("prod/default");
    history.apply_replacements(HOOK, 2).apply();
    history
}

#[track_caller]
fn assert_incomplete_result(server: &Server, expected: &str) {
    for path in ["/", "/report", WORKSPACE_PAGE, RESOURCE_PAGE] {
        let page = server.wait_for_page(path, expected);
        assert!(!page.contains(NO_FAULTS_HEADLINE) && !page.contains("class=\"clear\""), "{path}: {page}");
    }
}

#[test]
fn pages_show_no_result_until_the_first_read_ends() {
    let (gcs, tfchurn) = start_bucket(build_history_without_findings().list_versions());
    gcs.load(BUCKET, History::new("slow/default").advance_clock(SECOND).apply_replacements(HOOK, 2).list_versions());
    let is_listing_blocked = Arc::new(AtomicBool::new(true));
    let is_blocked = Arc::clone(&is_listing_blocked);
    gcs.inject_failures(move |request| {
        (is_blocked.load(Ordering::SeqCst) || request.name.starts_with("slow/")).then_some(InjectedFailure::Status(503))
    });
    let server = tfchurn.with_config("reading: {retry_for: 10m}").serve(&[SOURCE]);
    let page = server.get("/").body;
    assert!(page.contains("No result yet: still reading") && !page.contains("No Terraform state"), "{page}");

    is_listing_blocked.store(false, Ordering::SeqCst);
    server.wait_for_summary("the quiet workspace", |summary| get_hook_replacements(summary) == 1);
    assert_incomplete_result(&server, "still reading");
    gcs.clear_failures();
    server.wait_for_page("/", "class=\"clear\">No faults found in 2 workspaces<");
}

#[test]
fn every_page_and_the_report_say_when_the_bucket_is_unreachable() {
    let (gcs, tfchurn) = start_bucket(build_history_without_findings().list_versions());
    let server = tfchurn.serve(&[SOURCE]);
    server.wait_for_page("/", NO_FAULTS_HEADLINE);
    gcs.set_denied(BUCKET, true);
    assert_incomplete_result(&server, "1 source cannot be listed");
    for path in ["/workspaces", WORKSPACE_PAGE, RESOURCE_PAGE] {
        assert!(server.get(path).body.contains("may be out of date"), "{path}");
    }
    tfchurn.run(&["report"]).assert_contains("Incomplete result for 1 workspace: 1 source cannot be listed");
}

#[test]
fn an_unreadable_state_makes_the_result_incomplete() {
    let (gcs, tfchurn) = start_bucket(build_history_without_findings().list_versions());
    gcs.put(BUCKET, "prod/default.tfstate", "{\"version\": 4, \"resources\": [");
    assert_incomplete_result(&tfchurn.serve(&[SOURCE]), "1 object unread");
}

#[test]
fn locks_whose_states_have_expired_are_no_history_to_compare() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    gcs.expire(BUCKET, |version| version.name.ends_with(".tfstate") && version.deleted.is_some());
    tfchurn.run(&["scan", SOURCE]).assert_success().assert_contains("but there is no earlier run to compare with");
}

#[test]
fn the_report_headline_counts_drift() {
    let mut history = History::new("prod/default");
    history.set_instance(TOPIC, json!({"id": TOPIC_ID, "name": "events"})).apply();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    let change = |before: &str, after: &str| {
        let format_values =
            |retention| json!({"id": TOPIC_ID, "name": "events", "message_retention_duration": retention});
        let change = json!({"actions": ["update"], "before": format_values(before), "after": format_values(after)});
        json!([{"address": TOPIC, "mode": "managed", "type": "google_pubsub_topic", "name": "events", "change": change}])
    };
    let plan = json!({
        "format_version": "1.2", "planned_values": {},
        "resource_drift": change("600s", "900s"), "resource_changes": change("900s", "600s"),
    });
    gcs.put(BUCKET, "plans/prod/plan.json", plan.to_string());
    scan_into_sqlite(&tfchurn).assert_success();
    tfchurn.run(&["report"]).assert_contains("# Terraform churn: 0 new faults, 0 continuing, 0 fixed, 1 with drift\n");
}

#[test]
fn a_deliberate_edit_that_would_destroy_data_is_a_fault_unless_the_object_is_kept() {
    for (phrase, is_data_loss) in
        [("must be replaced", true), ("must be replaced, but the existing object will not be destroyed", false)]
    {
        let mut history = History::new("prod/default");
        history.set_instance(TOPIC, json!({"id": TOPIC_ID, "name": "events"})).apply().apply();
        let (gcs, tfchurn) = start_bucket(history.list_versions());
        let edit = r#"~ name = "events" -> "orders" # forces replacement"#;
        gcs.put(BUCKET, "plans/prod/plan.txt", format_replacement_plan(TOPIC, TOPIC_ID, phrase, edit));
        let server = tfchurn.serve(&[SOURCE]);
        let metrics = server.wait_for_page("/metrics", "kind=\"pending-replacement\"");
        assert_eq!(metrics.contains("harm=\"data\""), is_data_loss, "{metrics}");
        let page = server.wait_for_page("/", if is_data_loss { "1 fault in 1 workspace" } else { NO_FAULTS_HEADLINE });
        assert_eq!(page.contains("Do not apply this plan"), is_data_loss, "{page}");
        assert_eq!(tfchurn.run(&["report"]).stdout.contains("1 new fault"), is_data_loss);
    }
}
