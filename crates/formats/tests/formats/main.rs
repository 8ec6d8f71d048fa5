//! Tests of the decoders through their public API, and their shared helpers.

mod address;
mod config;
mod content;
mod corpus;
mod deposed_and_retained;
mod json;
mod limits;
mod log_layouts;
mod partial_runs;
mod quoted_text;
mod redact;
mod saved;
mod state;
mod terraform_output;
mod text;

use serde_json::json;
use tfchurn_formats::plan::{self, Change, Plan};
use tfchurn_formats::{Path, ReadError, Value, content::unpack};
use tfchurn_testkit::{PlanFormats, Recording};

fn try_read_plans(bytes: impl AsRef<[u8]>) -> Result<Vec<Plan>, ReadError> {
    plan::read_plans(&unpack(bytes.as_ref())?)
}

#[track_caller]
fn read_single_plan(bytes: impl AsRef<[u8]>) -> Plan {
    let mut plans = try_read_plans(bytes).unwrap();
    assert_eq!(plans.len(), 1, "{plans:#?}");
    plans.remove(0)
}

/// Returns the file with the suffix `form` of a recorded run that has nested values, unknowns and replacements.
fn load_sample(form: &str) -> Vec<u8> {
    let versions = Recording::load("timestamp-cascade").select_versions(PlanFormats::All);
    let name = format!("prod/run-02.{form}");
    versions.iter().find(|version| version.name.ends_with(&name)).unwrap().data.to_vec()
}

fn list_actions(plan: &Plan) -> Vec<String> {
    plan.changes.iter().map(|change| format!("{} {}", change.action, change.address)).collect()
}

fn format_paths(paths: &[Path]) -> Vec<String> {
    paths.iter().map(Path::to_string).collect()
}

#[track_caller]
fn find_change<'a>(plan: &'a Plan, address: &str) -> &'a Change {
    plan.changes.iter().find(|change| change.address.as_str() == address).unwrap()
}

/// Converts `value` for assertions, since its `Debug` prints a placeholder.
fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Unknown => json!("(unknown)"),
        Value::Sensitive => json!("(hidden)"),
        Value::Bool(flag) => json!(flag),
        Value::Number(number) => number.parse().unwrap(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(entries) => entries.iter().map(|(key, value)| (key.as_str(), to_json(value))).collect(),
        Value::EncodedJson(inner) => json!({"(json)": to_json(inner)}),
        Value::Null | Value::String(_) => json!(value.as_text()),
    }
}

fn encode_utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(unit).collect()
}
