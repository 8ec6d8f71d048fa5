//! Checks on the current state, from a recorded bucket to the output of `scan`.

use serde_json::{Value, json};
use tfchurn_testkit::*;

fn scan_reported_pool(plans: PlanFormats) -> Value {
    let gcs = Gcs::start();
    gcs.load("corpus", Recording::load("default-service-account").select_versions(plans));
    let output = Tfchurn::with_emulator(&gcs).scan(&["gs://corpus"]).assert_success();
    assert!(!output.join_streams().contains("gserviceaccount"));
    let resources = output.parse_json()["workspaces"][0]["resources"].take();
    // The cluster lists the same pool, and the other pool has the custom account.
    assert_eq!(resources.as_array().unwrap().len(), 1);
    resources[0].clone()
}

#[test]
fn state_alone_names_the_pool_and_a_saved_plan_adds_the_line() {
    let pool = scan_reported_pool(PlanFormats::None);
    assert_eq!(pool["address"], r#"module.gke.google_container_node_pool.pools["general"]"#);
    assert_eq!((&pool["findings"], &pool["source"]), (&json!(["default-service-account"]), &Value::Null));

    let pool = scan_reported_pool(PlanFormats::Saved);
    assert_eq!(pool["source"], "main.tf:4");
    assert!(pool["evidence"][1].as_str().unwrap().starts_with("A custom account is passed in at main.tf:3"));
}
