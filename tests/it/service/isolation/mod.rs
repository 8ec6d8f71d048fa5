//! One object, record, workspace, source, connection or one-off command does not affect another's results.

mod incremental;
mod jobs;
mod linking;
mod overlap;
mod records;
mod relay;
mod retention;
mod settings;

use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use super::*;

const STATE_URL: &str = "gs://states/prod/default.tfstate";
const OTHER_STATE: &str = "/other/default.tfstate";

/// Compacts all but the last 25 runs of [`build_expired_history`].
const SHORT_RETENTION: &str = "retention: {age: 30d, runs: 25}";
const EXPIRED_PLAN_COUNT: u64 = 50;

/// Runs a statement in the default SQLite database, and returns the number of rows that it changed.
fn execute_sql(tfchurn: &Tfchurn, sql: &str) -> u64 {
    let (url, sql) = (tfchurn.get_sqlite_url(), sql.to_owned());
    block_on(async move {
        let mut connection = SqliteConnection::connect(&url).await.unwrap();
        let result = sqlx::query(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        result.rows_affected()
    })
}

/// Returns the result of `SELECT COUNT(*) FROM from_clause` in the default SQLite database.
fn count_rows(tfchurn: &Tfchurn, from_clause: &str) -> u64 {
    let (url, sql) = (tfchurn.get_sqlite_url(), format!("SELECT COUNT(*) FROM {from_clause}"));
    block_on(async move {
        let mut connection = SqliteConnection::connect(&url).await.unwrap();
        let row_count = sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        row_count
    })
}

/// Returns the number of runs of [`STATE_URL`] that are not compacted.
fn count_retained_runs(tfchurn: &Tfchurn) -> u64 {
    count_rows(tfchurn, &format!("workspace_runs WHERE state = '{STATE_URL}'"))
}

/// Returns the `unconfirmed_replacements` of [`TOPIC`], or 0 if it is not listed.
fn get_planned_replacements(summary: &Value, state: &str) -> u64 {
    find_resource(summary, state, TOPIC)["unconfirmed_replacements"].as_u64().unwrap_or_default()
}

/// Returns a workspace with two runs, the second of which replaces [`HOOK`].
fn build_other_history() -> History {
    let mut history = History::new("other/default");
    history.apply_replacements(HOOK, 2);
    history
}

/// Returns a history whose only run creates [`TOPIC`].
fn build_topic_history(name: &str, start_time: i64) -> History {
    let mut history = History::starting_at(name, start_time);
    history.set_instance(TOPIC, json!({"id": TOPIC_ID, "name": "events"})).apply();
    history
}

/// Returns a history from 100 days ago, and the [`EXPIRED_PLAN_COUNT`] plans that replace its [`TOPIC`].
fn build_expired_history() -> (History, Vec<Version>) {
    let mut history = build_topic_history("prod/default", now_micros() - 100 * DAY);
    let plans = apply_topic_plans(&mut history, PlanFormat::Json, EXPIRED_PLAN_COUNT);
    (history, plans)
}

#[derive(Debug, Clone, Copy)]
enum PlanFormat {
    Text,
    Json,
}

/// Runs `run_count` applies that write no state, and returns for each a plan that replaces [`TOPIC`].
/// The plans are in `plans/ci/`, so their names do not identify a workspace.
fn apply_topic_plans(history: &mut History, format: PlanFormat, run_count: u64) -> Vec<Version> {
    let apply_plan = |_| {
        let planned_at = history.advance_clock(HOUR).clock + 10 * SECOND;
        history.run_command("OperationTypePlan").apply();
        let (extension, content) = match format {
            PlanFormat::Text => ("txt", format_topic_plan()),
            PlanFormat::Json => ("json", build_json_plan(planned_at).to_string()),
        };
        Version::new(&format!("plans/ci/{planned_at}.{extension}"), planned_at + 20 * SECOND, content)
    };
    (0..run_count).map(apply_plan).collect()
}

fn format_topic_plan() -> String {
    format_replacement_plan(TOPIC, TOPIC_ID, "will be replaced due to changes in replace_triggered_by", "")
}

/// Returns the `terraform show -json` output of a plan that replaces [`TOPIC`].
fn build_json_plan(planned_at: i64) -> Value {
    json!({
        "format_version": "1.2",
        "terraform_version": "1.11.4",
        "timestamp": format_rfc3339(planned_at),
        "planned_values": {"root_module": {}},
        "resource_changes": [{
            "address": TOPIC,
            "mode": "managed",
            "type": "google_pubsub_topic",
            "name": "events",
            "provider_name": "registry.terraform.io/hashicorp/google",
            "action_reason": "replace_by_triggers",
            "change": {
                "actions": ["delete", "create"],
                "before": {"id": TOPIC_ID, "name": "events"},
                "after": {"name": "events"},
                "after_unknown": {"id": true},
            },
        }],
        "applyable": true,
        "complete": true,
        "errored": false,
    })
}
