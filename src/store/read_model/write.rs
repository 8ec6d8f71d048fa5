//! Replaces the read model's rows of one workspace, inside the caller's transaction.
//!
//! The `encode` functions do the CPU-bound work and no I/O, so that they can run on a blocking thread.

use std::fmt::Write;

use foldhash::HashMap;
use itertools::Itertools;
use sqlx::FromRow;
use tfchurn_analysis::model::Cause;
use tfchurn_analysis::summary::{FindingInterval, Outcome, Resource, RunRecord, Workspace};
use tfchurn_formats::Address;

use super::columns::{encode_activity, encode_notices, encode_outcome};
use super::fault_members::{compute_fault_ends, select_open_fault_resources};
use crate::store::db::{Param, Tx, row, sql};
use crate::store::{WorkspaceId, hash_text, records};

/// The size at which a batch of events ends. It bounds the memory and the duration of one statement.
const MAX_EVENT_BATCH_BYTES: usize = 256 * 1024;

/// The rows of consecutive runs of one workspace, for [`write_runs`].
pub struct EncodedRuns {
    workspace_id: WorkspaceId,
    runs: Vec<EncodedRun>,
}

struct EncodedRun {
    version: RunVersion,
    row: Vec<Param>,
    /// The JSON object members `"resource_key":[run,outcome,path_list]`, each followed by a comma.
    events: String,
}

#[derive(PartialEq, Eq, FromRow)]
struct RunVersion {
    run: i64,
    digest: i64,
}

impl EncodedRuns {
    pub fn encode(workspace_id: WorkspaceId, runs: &[RunRecord]) -> anyhow::Result<Self> {
        Ok(Self { workspace_id, runs: runs.iter().map(|run| encode_run(workspace_id, run)).try_collect()? })
    }
}

fn encode_run(workspace_id: WorkspaceId, run: &RunRecord) -> anyhow::Result<EncodedRun> {
    let (mut events, mut path_lists, mut path_list_indexes) = (String::new(), Vec::new(), HashMap::default());
    for event in &run.events {
        let path_list = *path_list_indexes.entry(&event.changed).or_insert_with(|| {
            path_lists.push(&event.changed);
            path_lists.len() - 1
        });
        write!(events, r#""{}":[{},{},{path_list}],"#, event.key, run.number, encode_outcome(event.outcome))?;
    }
    let (started_at, ended_at) = (run.started_at.as_millisecond(), run.at.as_millisecond());
    let (default_outcome, path_lists) = (encode_outcome(run.others), serde_json::to_string(&path_lists)?);
    let content =
        (started_at, ended_at, &run.who, &run.plan, run.matches_plan, default_outcome, &path_lists, hash_text(&events));
    let version = RunVersion { run: run.number.cast_signed(), digest: hash_text(&serde_json::to_string(&content)?) };
    let row = row![
        workspace_id.0,
        version.run,
        started_at,
        ended_at,
        run.who.as_deref(),
        run.events.iter().filter(|event| event.outcome == Outcome::Replaced).count() as i64,
        run.plan.as_deref(),
        run.matches_plan,
        default_outcome,
        path_lists,
        version.digest,
    ];
    Ok(EncodedRun { version, row, events })
}

/// Replaces a workspace's runs from `first_run_number` on, and their events, with `encoded`. The leading runs that are
/// already stored with the same content are not written again.
pub async fn write_runs(tx: &mut Tx, first_run_number: u64, encoded: EncodedRuns) -> anyhow::Result<()> {
    let EncodedRuns { workspace_id, runs } = encoded;
    let select = "SELECT run, digest FROM runs WHERE workspace_id = $1 AND run >= $2 ORDER BY run";
    let stored: Vec<RunVersion> = tx.fetch_all(sql!(select, workspace_id.0, first_run_number.cast_signed())).await?;
    let unchanged_count = stored.iter().zip(&runs).take_while(|(stored, run)| **stored == run.version).count();
    if let Some(first_changed) = stored.get(unchanged_count) {
        delete_runs(tx, workspace_id, first_changed.run, i64::MAX).await?;
    }
    let (mut run_rows, mut events) = (Vec::new(), String::new());
    for run in runs.into_iter().skip(unchanged_count) {
        run_rows.push(run.row);
        events.push_str(&run.events);
        if events.len() >= MAX_EVENT_BATCH_BYTES {
            insert_events(tx, workspace_id, &std::mem::take(&mut events)).await?;
        }
    }
    insert_events(tx, workspace_id, &events).await?;
    let insert_runs = "INSERT INTO runs (workspace_id, run, started_at, ended_at, who, replacements, plan_url, \
                       matches_plan, default_outcome, path_lists, digest) VALUES {rows}";
    Ok(tx.execute_rows(insert_runs, run_rows).await?)
}

/// `events` is in the form of [`EncodedRun::events`].
///
/// A backfill can have 500,000 events, and one JSON parameter is much cheaper to bind than five for each event. It is
/// an object, with repeated keys, because that is the only input for which both databases have `json_each`.
async fn insert_events(tx: &mut Tx, workspace_id: WorkspaceId, events: &str) -> anyhow::Result<()> {
    let insert = "INSERT INTO run_events (workspace_id, resource_key, run, outcome, path_list) SELECT $1, CAST(key AS \
                  BIGINT), CAST(value ->> 0 AS BIGINT), CAST(value ->> 1 AS BIGINT), CAST(value ->> 2 AS BIGINT) FROM \
                  json_each(json($2))";
    if let Some(members) = events.strip_suffix(',') {
        tx.execute(sql!(insert, workspace_id.0, format!("{{{members}}}"))).await?;
    }
    Ok(())
}

/// Deletes the runs of `workspace_id` up to and including `run_number`, and their events.
pub async fn delete_runs_through(tx: &mut Tx, workspace_id: WorkspaceId, run_number: u64) -> anyhow::Result<()> {
    delete_runs(tx, workspace_id, 0, run_number.cast_signed()).await
}

/// Deletes every row of `workspace_id` from the read model.
pub async fn delete_workspace(tx: &mut Tx, workspace_id: WorkspaceId) -> anyhow::Result<()> {
    delete_runs(tx, workspace_id, 0, i64::MAX).await?;
    delete_summary(tx, workspace_id).await
}

async fn delete_runs(tx: &mut Tx, workspace_id: WorkspaceId, first: i64, last: i64) -> anyhow::Result<()> {
    for table in ["runs", "run_events"] {
        let delete = format!("DELETE FROM {table} WHERE workspace_id = $1 AND run BETWEEN $2 AND $3");
        // Without runs there are no events.
        if tx.execute(sql!(delete, workspace_id.0, first, last)).await? == 0 {
            break;
        }
    }
    Ok(())
}

async fn delete_summary(tx: &mut Tx, workspace_id: WorkspaceId) -> anyhow::Result<()> {
    let delete_from = |table: &str| sql!(format!("DELETE FROM {table} WHERE workspace_id = $1"), workspace_id.0);
    // A new workspace, or one without resources, has no rows in the later tables.
    if tx.execute(delete_from("workspace_summaries")).await? > 0
        && tx.execute(delete_from("resource_summaries")).await? > 0
    {
        tx.execute(delete_from("resource_findings")).await?;
        tx.execute(delete_from("resource_keys")).await?;
    }
    Ok(())
}

/// The rows of a workspace, its resources and their findings, for [`write_summary`].
pub struct EncodedSummary {
    workspace_id: WorkspaceId,
    workspace_row: Vec<Param>,
    resource_rows: Vec<Vec<Param>>,
    finding_rows: Vec<Vec<Param>>,
    /// The `resource_index` of each `resource_key`.
    resource_indexes: HashMap<u32, usize>,
}

impl EncodedSummary {
    /// `resource_keys` has the key that events use for each resource, with its current address.
    pub fn encode(workspace: &Workspace, resource_keys: &[(u32, Address)]) -> anyhow::Result<Self> {
        let workspace_id = WorkspaceId::from_state_url(&workspace.state);
        let fault_ends = compute_fault_ends(&workspace.resources);
        let (mut resource_rows, mut finding_rows) = (Vec::new(), Vec::new());
        for ((resource, &in_fault_until), index) in workspace.resources.iter().zip(&fault_ends).zip(0_i64..) {
            let last_replacement = resource.last_replacement.as_ref();
            resource_rows.push(row![
                workspace_id.0,
                index,
                resource.address.as_str(),
                hash_text(resource.address.as_str()),
                resource.address.resource_type(),
                resource.replacements.cast_signed(),
                resource.unconfirmed_replacements.cast_signed(),
                resource.streak.cast_signed(),
                resource.findings.iter().join(","),
                resource.diagnosis.cause.map(<&str>::from),
                resource.diagnosis.intended,
                last_replacement.map(|last| last.at.as_millisecond()),
                last_replacement.and_then(|last| last.who.as_deref()),
                in_fault_until,
                records::encode(resource),
            ]);
            finding_rows.extend(resource.finding_intervals.iter().map(|interval| {
                row![
                    workspace_id.0,
                    index,
                    <&str>::from(interval.finding),
                    get_interval_cause(resource, interval).map(<&str>::from),
                    interval.since.as_millisecond(),
                    interval.until.map(|until| until.as_millisecond()),
                ]
            }));
        }
        let lock = workspace.lock.as_ref();
        let is_churning = |resource: &&Resource| resource.has_replacements() || !resource.findings.is_empty();
        let workspace_row = row![
            workspace_id.0,
            &workspace.state,
            workspace.lineage.as_deref(),
            workspace.serial.map(u64::cast_signed),
            workspace.deleted,
            workspace.runs.cast_signed(),
            workspace.runs_with_plans.cast_signed(),
            workspace.skipped_runs.cast_signed(),
            workspace.replacements.cast_signed(),
            workspace.unconfirmed_replacements.cast_signed(),
            workspace.instances.map(u64::cast_signed),
            workspace.traceless_instances.cast_signed(),
            workspace.history_from.map(|time| time.as_millisecond()),
            workspace.last_run_at.map(|time| time.as_millisecond()),
            workspace.has_locks,
            lock.map(|lock| &lock.who),
            lock.map(|lock| &lock.operation),
            lock.map(|lock| lock.since.as_millisecond()),
            workspace.resources.iter().filter(is_churning).count() as i64,
            fault_ends.iter().copied().max().unwrap_or(i64::MIN),
            records::encode(&select_open_fault_resources(workspace, &fault_ends)),
            encode_notices(&workspace.notices)?,
            encode_activity(&workspace.activity),
        ];
        let find_index =
            |address| workspace.resources.binary_search_by_key(&address, |resource| &resource.address).ok();
        let resource_indexes =
            resource_keys.iter().filter_map(|(key, address)| Some((*key, find_index(address)?))).collect();
        Ok(Self { workspace_id, workspace_row, resource_rows, finding_rows, resource_indexes })
    }
}

/// Replaces all rows of a workspace except those of its runs.
pub async fn write_summary(tx: &mut Tx, summary: EncodedSummary) -> anyhow::Result<()> {
    delete_summary(tx, summary.workspace_id).await?;
    let insert_workspace = "INSERT INTO workspace_summaries (workspace_id, state, lineage, serial, deleted, runs, \
                            runs_with_plans, skipped_runs, replacements, unconfirmed_replacements, instances, \
                            traceless_instances, history_from, last_run_at, has_locks, lock_holder, lock_operation, \
                            locked_at, churning_resources, in_fault_until, open_fault_resources, notices, activity) VALUES {rows}";
    tx.execute_rows(insert_workspace, vec![summary.workspace_row]).await?;
    let insert_resources = "INSERT INTO resource_summaries (workspace_id, resource_index, address, address_hash, type, \
                            replacements, unconfirmed_replacements, streak, findings, cause, intended, \
                            last_replaced_at, last_replaced_by, in_fault_until, record) VALUES {rows}";
    tx.execute_rows(insert_resources, summary.resource_rows).await?;
    if !summary.resource_indexes.is_empty() {
        let insert_keys = "INSERT INTO resource_keys (workspace_id, resource_key, resource_index) SELECT $1, CAST(key AS \
                           BIGINT), CAST(CAST(value AS TEXT) AS BIGINT) FROM json_each(json($2))";
        tx.execute(sql!(insert_keys, summary.workspace_id.0, serde_json::to_string(&summary.resource_indexes)?))
            .await?;
    }
    let insert_findings =
        "INSERT INTO resource_findings (workspace_id, resource_index, kind, cause, started_at, ended_at) VALUES {rows}";
    Ok(tx.execute_rows(insert_findings, summary.finding_rows).await?)
}

/// The cause of `interval`, if it is known: a resource keeps the diagnoses of its open findings and of the latest
/// repeating one that has ended.
fn get_interval_cause(resource: &Resource, interval: &FindingInterval) -> Option<Cause> {
    if interval.until.is_none() {
        return resource.get_finding_diagnosis(interval.finding).cause;
    }
    let latest_ended =
        resource.finding_intervals.iter().rfind(|other| other.finding.is_repeating() && other.until.is_some());
    resource.former_diagnosis.as_ref().filter(|_| latest_ended == Some(interval))?.cause
}
