//! Converts a database of format 1, whose tables a migration has renamed to `v1_*`. Nothing else reads that format.
//!
//! A record that cannot be decoded is copied as it is. It then shows as a problem of its workspace, like any other.

use foldhash::HashMap;
use sqlx::FromRow;
use tfchurn_analysis::facts::state::Snapshot;
use tfchurn_analysis::facts::{Millis, PlanMatchKeys, PlanRecord};
use tfchurn_analysis::summary::RunRecord;

use super::db::{Db, MAINTENANCE_TIMEOUT, Tx, row, sql};
use super::diagnostics::INSERT_DIAGNOSTICS;
use super::jobs::enqueue_jobs;
use super::ledger::{UPSERT_WORKSPACE_RECORDS, write_ledger_entries};
use super::objects::{UPSERT_OBJECTS, UPSERT_PLANS};
use super::read_model::write::{EncodedRuns, EncodedSummary, write_runs, write_summary};
use super::records::{self, v1};
use super::{
    Diagnostics, EncodedPlan, JobKind, JobRequest, LedgerIndex, StateVersion, StoredObject, StoredOperation,
    WorkspaceId,
};
use crate::source::Version;

const PAGE_ROWS: i64 = 256;

/// Format 1 stored only a digest of the thresholds and the retention. These two are the digests of the defaults.
const COPY_TABLES: [&str; 4] = [
    "INSERT INTO meta (name, value) SELECT name, value FROM v1_meta WHERE name = 'key'",
    "INSERT INTO settings (id, analysis, analyzer_version, reader_version, is_provisional)
     SELECT 1, '{}', '', CAST(reader.value AS BIGINT),
            CASE WHEN rules.value IN ('434251441548956688', '-5630618602268452575') THEN 0 ELSE 1 END
     FROM v1_meta AS reader, v1_meta AS rules WHERE reader.name = 'reader' AND rules.name = 'rules'",
    "INSERT INTO sources (source, last_success_at, error, has_plans)
     SELECT source, last_success_at, error, (SELECT COUNT(*) FROM v1_meta WHERE name = 'has plans: ' || source)
     FROM v1_sources",
    "INSERT INTO deliveries (channel, period, sent_at, is_start)
     SELECT channel, period, sent_at, CASE attempts WHEN 0 THEN 1 ELSE 0 END FROM v1_deliveries WHERE sent_at IS NOT NULL",
];

#[derive(FromRow)]
struct WorkspaceRow {
    state: String,
    source: String,
    reread: i64,
    readings: i64,
    remarks: Option<String>,
}

#[derive(FromRow)]
struct PlanRow {
    url: String,
    generation: i64,
    part: i64,
    source: String,
    created: Millis,
    state: Option<String>,
    unlinked: Option<String>,
    fresh: i64,
    loose_until: Millis,
    clues: Vec<u8>,
    document: Vec<u8>,
}

#[derive(FromRow)]
struct ObjectRow {
    url: String,
    generation: i64,
    source: String,
    plan_count: i64,
}

/// Converts the database in one transaction, unless that has been done.
pub(super) async fn upgrade_records(db: &Db) -> anyhow::Result<()> {
    // Checking first lets a read-only user through.
    if db.fetch_optional::<(String,)>(sql!("SELECT value FROM meta WHERE name = 'format'")).await?.is_some() {
        return Ok(());
    }
    let mut tx = db.begin_with_timeout(MAINTENANCE_TIMEOUT).await?;
    // Another replica that is converting holds this row until it commits.
    let insert = "INSERT INTO meta (name, value) VALUES ('format', $1) ON CONFLICT DO NOTHING";
    if tx.execute(sql!(insert, records::FORMAT_VERSION.to_string())).await? == 0 {
        return Ok(());
    }
    for statement in COPY_TABLES {
        tx.execute(sql!(statement)).await?;
    }
    for (source, remarks) in
        tx.fetch_all::<(String, Option<String>)>(sql!("SELECT source, remarks FROM v1_sources")).await?
    {
        let rows = parse_remarks(remarks).to_rows(JobRequest::for_source(&source).id, &source, &source);
        tx.execute_rows(INSERT_DIAGNOSTICS, rows).await?;
    }
    for workspace in tx.fetch_all(sql!("SELECT state, source, reread, readings, remarks FROM v1_workspaces")).await? {
        convert_workspace(&mut tx, workspace).await?;
    }
    convert_plans(&mut tx).await?;
    convert_objects(&mut tx).await?;
    for table in ["ledger", "heads", "summaries", "workspaces", "plans", "objects", "sources", "deliveries", "meta"] {
        tx.execute(sql!(format!("DROP TABLE v1_{table}"))).await?;
    }
    Ok(tx.commit().await?)
}

fn parse_remarks(json: Option<String>) -> Diagnostics {
    let mut lists: HashMap<String, Vec<String>> =
        json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    let mut take = |name| lists.remove(name).unwrap_or_default();
    Diagnostics { problems: take("problems"), notices: take("notices") }
}

async fn convert_workspace(tx: &mut Tx, old: WorkspaceRow) -> anyhow::Result<()> {
    let (id, state) = (WorkspaceId::from_state_url(&old.state), &old.state);
    let insert = "INSERT INTO workspaces (id, state, state_bytes, source, reread_count, ingest_count, unindexed_from)
                  VALUES ($1, $2, $3, $4, $5, $6, $7)";
    tx.execute(sql!(
        insert,
        id.0,
        state,
        state.as_bytes().to_vec(),
        &old.source,
        old.reread,
        old.readings,
        Millis::MIN
    ))
    .await?;
    tx.execute_rows(INSERT_DIAGNOSTICS, parse_remarks(old.remarks).to_rows(id.0, state, &old.source)).await?;
    convert_summary_and_runs(tx, id, state).await?;

    let pages =
        tx.fetch_all::<(Vec<u8>,)>(sql!("SELECT entries FROM v1_ledger WHERE state = $1 ORDER BY page", state)).await?;
    let Ok(ledger) = v1::decode_ledger(pages.iter().map(|(page,)| page.as_slice())) else {
        let undecodable: Vec<u8> = pages.into_iter().flat_map(|(page,)| page).collect();
        return Ok(tx.execute_rows(UPSERT_WORKSPACE_RECORDS, vec![row![id.0, "totals", 0, undecodable]]).await?);
    };
    let header = &ledger.header;
    let mut workspace_records = Vec::from_iter(
        header.compacted.as_ref().map(|totals| row![id.0, "totals", totals.through, records::encode(totals)]),
    );
    let select = "SELECT snapshot FROM v1_heads WHERE state = $1 AND snapshot IS NOT NULL";
    if let Some((blob,)) = tx.fetch_all::<(Vec<u8>,)>(sql!(select, state)).await?.pop()
        && let Ok(snapshot) = v1::decode::<Snapshot>(&blob)
        && let Some(entry) = ledger.states.iter().rfind(|entry| entry.sequence == snapshot.sequence)
    {
        workspace_records.push(row![id.0, "snapshot", entry.created, records::encode(&snapshot)]);
    }
    tx.execute_rows(UPSERT_WORKSPACE_RECORDS, workspace_records).await?;

    // In format 1, a version's id and sequence are both its generation.
    let states = ledger
        .states
        .iter()
        .map(|entry| (entry.get_key(), StateVersion::encode(entry.sequence.to_string().into(), entry)));
    let operations = ledger.locks.iter().map(|entry| {
        (
            entry.get_key(),
            StoredOperation { id: entry.sequence.to_string().into(), ended: entry.ended, lock: entry.lock.clone() },
        )
    });
    let entries = LedgerIndex { states: states.collect(), operations: operations.collect() };
    let update = "UPDATE workspaces SET read_since = $2, read_watermark = $3, deleted_at = $4, thinned_through = $5,
                                        compacted_through = $6, started_at = $7, ended_at = $8 WHERE id = $1";
    let mut update = sql!(update, id.0, header.since, header.read_watermark, header.deleted_at, header.thinned_through);
    let (compacted, first_state_at) = (header.compacted.as_ref(), ledger.states.first().map(|entry| entry.created));
    let started_at = compacted.map(|totals| totals.history_from).or(first_state_at);
    let ended_at = entries.find_migration_time().or(header.deleted_at);
    update.params.extend(row![compacted.map(|totals| totals.through), started_at, ended_at]);
    tx.execute(update).await?;
    write_ledger_entries(tx, id, entries).await
}

/// Fills the read model, so that a command that only reads shows the workspace before its first analysis.
async fn convert_summary_and_runs(tx: &mut Tx, id: WorkspaceId, state: &str) -> anyhow::Result<()> {
    let select = "SELECT summary, runs FROM v1_summaries WHERE state = $1";
    let Some((summary, runs)) = tx.fetch_all::<(Vec<u8>, Vec<u8>)>(sql!(select, state)).await?.pop() else {
        return Ok(());
    };
    let (Ok(workspace), Ok(mut runs)) = (v1::decode_summary(&summary), v1::decode::<Vec<RunRecord>>(&runs)) else {
        return Ok(());
    };
    let keys: Vec<_> = (0..).zip(workspace.resources.iter().map(|resource| resource.address.clone())).collect();
    for event in runs.iter_mut().flat_map(|run| &mut run.events) {
        event.key = keys.binary_search_by(|(_, address)| address.cmp(&event.address)).map_or(u32::MAX, |at| keys[at].0);
    }
    write_summary(tx, EncodedSummary::encode(&workspace, &keys)?).await?;
    write_runs(tx, 0, EncodedRuns::encode(id, &runs)?).await
}

fn build_object(url: &str, source: &str, generation: i64, created: Millis) -> StoredObject {
    let version = Version { id: generation.to_string().into(), sequence: generation, created, ..Version::default() };
    StoredObject { url: url.into(), source: source.into(), version }
}

async fn convert_plans(tx: &mut Tx) -> anyhow::Result<()> {
    let mut after = (String::new(), 0, 0);
    loop {
        let select = "SELECT url, generation, part, source, created, state, unlinked, fresh, loose_until, clues, document
                      FROM v1_plans WHERE (url, generation, part) > ($1, $2, $3) ORDER BY url, generation, part LIMIT +$4";
        let page = tx.fetch_all::<PlanRow>(sql!(select, after.0, after.1, after.2, PAGE_ROWS)).await?;
        let Some(last) = page.last() else {
            return enqueue_jobs(tx, vec![JobRequest::for_service(JobKind::Link, "")]).await;
        };
        after = (last.url.clone(), last.generation, last.part);
        let (mut plans, mut links) = (Vec::new(), Vec::new());
        for old in page {
            let object = build_object(&old.url, &old.source, old.generation, old.created);
            let plan = match (v1::decode::<PlanRecord>(&old.document), v1::decode::<PlanMatchKeys>(&old.clues)) {
                (Ok(plan), Ok(keys)) => EncodedPlan::encode(&plan, &keys),
                _ => EncodedPlan { match_keys: Some(old.clues), record: Some(old.document), ..EncodedPlan::default() },
            };
            plans.push(object.to_plan_row(old.part, plan, old.loose_until));
            let workspace_id = old.state.map(|state| WorkspaceId::from_state_url(&state).0);
            links.push(row![object.get_id().wrapping_add(old.part), workspace_id, old.unlinked, old.fresh]);
        }
        tx.execute_rows(UPSERT_PLANS, plans).await?;
        let update =
            "UPDATE plans SET workspace_id = new.column2, unlinked_reason = new.column3, needs_link = new.column4
                      FROM (VALUES {rows}) AS new WHERE id = new.column1";
        tx.execute_rows(update, links).await?;
    }
}

/// Keeps the objects that were inspected without a problem or a notice. The next listing finds the others again.
async fn convert_objects(tx: &mut Tx) -> anyhow::Result<()> {
    let mut after = (String::new(), 0);
    loop {
        let select = "
            SELECT url, generation, source,
                (SELECT COUNT(*) FROM v1_plans p WHERE p.url = o.url AND p.generation = o.generation) AS plan_count
            FROM v1_objects o WHERE (url, generation) > ($1, $2) AND due IS NULL AND problem IS NULL AND notice IS NULL
            ORDER BY url, generation LIMIT +$3";
        let page = tx.fetch_all::<ObjectRow>(sql!(select, after.0, after.1, PAGE_ROWS)).await?;
        let Some(last) = page.last() else { break };
        after = (last.url.clone(), last.generation);
        let (mut objects, mut compacted_plans) = (Vec::new(), Vec::new());
        for old in page {
            let object = build_object(&old.url, &old.source, old.generation, 0);
            objects.push(object.to_row());
            // Format 1 kept no trace of a compacted plan, so any object without a stored plan may be one.
            compacted_plans.extend((old.plan_count == 0).then(|| object.to_plan_row(0, EncodedPlan::default(), 0)));
        }
        tx.execute_rows(UPSERT_OBJECTS, objects).await?;
        tx.execute_rows(UPSERT_PLANS, compacted_plans).await?;
    }
    tx.execute(sql!("UPDATE plans SET needs_link = 0, was_compacted = 1 WHERE record IS NULL")).await?;
    Ok(())
}
