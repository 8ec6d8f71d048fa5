//! End-to-end tests of `scan` and `serve`.

mod buckets;
mod costs;
mod credentials;
mod database;
mod directories;
mod doctor;
mod exactly_once;
mod fault_lifecycle;
mod headlines;
mod incomplete_history;
mod invalid_input;
mod isolation;
mod maintenance;
mod recordings;
mod selection;
mod serving;
mod storage_failures;

use serde_json::{Value, json};
use tfchurn_testkit::*;

const BUCKET: &str = "states";
const SOURCE: &str = "gs://states";
const STATE: &str = "/prod/default.tfstate";
const HOOK: &str = "null_resource.hook";
/// A resource that holds data, and whose replacement leaves no trace in the state.
const TOPIC: &str = "google_pubsub_topic.events";
const TOPIC_ID: &str = "projects/acme/topics/events";

/// Short timeouts, for tests of persistent request failures.
const SHORT_TIMEOUTS: &str = "reading: {timeout: 2s, retry_for: 1s}";

/// Five runs, of which the last four replace [`HOOK`].
fn build_recurring_history() -> History {
    let mut history = History::new("prod/default");
    history.apply_replacements(HOOK, 5);
    history
}

fn start_bucket(versions: impl IntoIterator<Item = Version>) -> (Gcs, Tfchurn) {
    let gcs = Gcs::start();
    gcs.load(BUCKET, versions);
    let tfchurn = Tfchurn::with_emulator(&gcs);
    (gcs, tfchurn)
}

/// Runs one `scan` into the default SQLite database.
#[track_caller]
fn scan_into_sqlite(tfchurn: &Tfchurn) -> Output {
    tfchurn.scan(&[SOURCE, "--database", &tfchurn.get_sqlite_url()])
}

/// The text of a plan that replaces `address`. `phrase` ends its header, and `edit` is one more line of its diff.
fn format_replacement_plan(address: &str, id: &str, phrase: &str, edit: &str) -> String {
    let (resource_type, name) = address.split_once('.').unwrap();
    format!(
        "{address}: Refreshing state... [id={id}]\n\nTerraform will perform the following actions:\n\n  \
         # {address} {phrase}\n-/+ resource \"{resource_type}\" \"{name}\" {{\n      \
         ~ id = \"{id}\" -> (known after apply)\n      {edit}\n    }}\n\nPlan: 1 to add, 0 to change, 1 to destroy.\n"
    )
}

fn get_hook_replacements(summary: &Value) -> u64 {
    get_replacement_count(summary, STATE, HOOK)
}

#[track_caller]
fn wait_for_hook_replacements(server: &Server, count: u64) -> Value {
    let summary =
        server.wait_for_summary(&format!("{count} replacements"), |summary| get_hook_replacements(summary) >= count);
    assert_eq!(get_hook_replacements(&summary), count);
    summary
}
