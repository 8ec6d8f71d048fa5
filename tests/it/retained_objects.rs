//! Replacements with `destroy = false`, which retain the old object.

use serde_json::json;
use tfchurn_testkit::{Gcs, History, SECOND, Tfchurn, Version, find_workspace};

const PLAN: &str = r#"Terraform will perform the following actions:

 # a_b.c must be replaced, but the existing object will not be destroyed
+/. resource "a_b" "c" {
      ~ name = "x" -> "y" # forces replacement
    }

Plan: 1 to add, 0 to change, 0 to destroy.
"#;

#[test]
fn a_log_of_a_replacement_that_keeps_the_old_object_counts_once() {
    let steps =
        "a_b.c: Creating...\na_b.c: Creation complete after 1s [id=new]\n\nApply complete! Resources: 1 added.\n";
    for log in [PLAN.to_owned() + steps, steps.to_owned()] {
        let mut history = History::new("app/default");
        history.set_instance("a_b.c", json!({"id": "old", "name": "x"})).apply();
        let log_version = Version::new("logs/app/apply.log", history.clock + 30 * SECOND, log.clone());
        history.set_instance("a_b.c", json!({"id": "new", "name": "y"})).apply();
        let gcs = Gcs::start();
        gcs.load("states", history.list_versions().into_iter().chain([log_version]));
        let summary = Tfchurn::with_emulator(&gcs).scan(&["gs://states"]).assert_success().parse_json();
        assert_eq!(find_workspace(&summary, "app/default.tfstate")["resources"][0]["replacements"], 1, "{log}");
    }
}
