//! Gives the analysis access to a workspace's ledger and plans, and commits its results.

use std::collections::BTreeMap;

use anyhow::Context;
use sqlx::FromRow;
use tfchurn_analysis::facts::{Fingerprint, Millis, PlanRecord};
use tfchurn_analysis::history::{
    Analysis, Checkpoint, CheckpointUpdate, Compaction, EntryKey, HistoryStore, LedgerHeader, LockEntry, PlanHeader,
    StateEntry,
};
use tfchurn_analysis::summary::RunRecord;
use tokio::runtime::Handle;

use super::db::{row, sql};
use super::jobs::{Completion, format_pending_condition, format_workspace_enqueue};
use super::ledger::{UPSERT_WORKSPACE_RECORDS, invalidate_checkpoint, write_ledger_entries};
use super::owners::{CoOwners, write_changed_objects};
use super::read_model::write::{EncodedRuns, EncodedSummary, delete_runs_through, write_runs, write_summary};
use super::{Job, JobKind, LedgerIndex, StateVersion, Store, WorkspaceId, records};

pub struct AnalysisInput {
    pub header: LedgerHeader,
    pub checkpoint: Option<Checkpoint>,
    pub co_owners: CoOwners,
    pub has_summary: bool,
}

#[derive(FromRow)]
struct HeaderRow {
    read_since: Option<Millis>,
    read_watermark: Option<Millis>,
    deleted_at: Option<Millis>,
    thinned_through: Option<Millis>,
    totals: Option<Vec<u8>>,
    checkpoint: Option<Vec<u8>>,
    summary_count: i64,
}

#[derive(FromRow)]
struct PlanHeaderRow {
    id: i64,
    url: String,
    created_at: Millis,
    sequence: i64,
    serial: Option<i64>,
    change_count: i64,
    match_keys: Vec<u8>,
}

/// The history of the workspace of `job`. Its methods block, so it must be used outside the runtime's threads.
#[derive(Clone)]
pub struct StoredHistory {
    pub store: Store,
    pub job: Job,
    /// Whether run rows and checkpoints are written. A `scan` without a database has no use for them.
    pub is_persistent: bool,
}

impl HistoryStore for StoredHistory {
    fn read_states(&mut self, after: Option<EntryKey>) -> anyhow::Result<Vec<StateEntry>> {
        let page = Handle::current().block_on(self.store.load_state_page(self.job.get_workspace_id(), after))?;
        page.map(|(_, entry)| entry).collect()
    }

    fn read_locks(&mut self, after: Option<Millis>) -> anyhow::Result<Vec<LockEntry>> {
        Handle::current().block_on(self.store.load_locks(self.job.get_workspace_id(), after.unwrap_or(Millis::MIN)))
    }

    fn list_plans(&mut self, after: Option<Millis>) -> anyhow::Result<Vec<PlanHeader>> {
        let select = "SELECT id, url, created_at, sequence, serial, change_count, match_keys FROM plans
                      WHERE workspace_id = $1 AND created_at > $2 AND match_keys IS NOT NULL";
        let query = self.store.db.fetch_all::<PlanHeaderRow>(sql!(select, self.job.id, after.unwrap_or(Millis::MIN)));
        let headers = Handle::current().block_on(query)?.into_iter().map(|row| {
            Ok(PlanHeader {
                keys: records::decode(&row.match_keys).with_context(|| format_plan_error(&row.url))?,
                id: row.id,
                url: row.url,
                created: row.created_at,
                sequence: row.sequence,
                serial: row.serial.map(i64::cast_unsigned),
                change_count: row.change_count.try_into()?,
            })
        });
        headers.collect()
    }

    fn read_plans(&mut self, ids: &[i64]) -> anyhow::Result<Vec<(i64, PlanRecord)>> {
        let select = "SELECT id, url, record FROM plans WHERE id IN (VALUES {rows}) AND record IS NOT NULL";
        let query = self.store.db.fetch_by_keys::<(i64, String, Vec<u8>)>(select, ids.iter().copied());
        let rows = Handle::current().block_on(query)?.into_iter();
        rows.map(|(id, url, record)| Ok((id, records::decode(&record).with_context(|| format_plan_error(&url))?)))
            .collect()
    }

    fn write_runs(&mut self, first_number: u64, runs: Vec<RunRecord>) -> anyhow::Result<()> {
        if !self.is_persistent {
            return Ok(());
        }
        let encoded = EncodedRuns::encode(self.job.get_workspace_id(), &runs)?;
        Handle::current().block_on(async {
            let (mut tx, _) = self.store.begin_under_lease(&self.job).await?;
            write_runs(&mut tx, first_number, encoded).await?;
            Ok(tx.commit().await?)
        })
    }
}

fn format_plan_error(url: &str) -> String {
    format!("cannot decode the stored plan {url}")
}

/// An [`Analysis`] as rows and records.
pub struct EncodedAnalysis {
    pub next_compaction_at: Option<Millis>,
    summary: EncodedSummary,
    runs: Option<(u64, EncodedRuns)>,
    /// The new checkpoint, with the time that it covers.
    checkpoint: Option<(Millis, Vec<u8>)>,
    discards_checkpoint: bool,
    lineage: String,
    changed_objects: BTreeMap<Fingerprint, (Millis, Millis)>,
}

impl StoredHistory {
    pub fn encode_analysis(&self, analysis: Analysis) -> anyhow::Result<EncodedAnalysis> {
        let runs = self.is_persistent.then(|| EncodedRuns::encode(self.job.get_workspace_id(), &analysis.runs));
        Ok(EncodedAnalysis {
            next_compaction_at: analysis.next_compaction_at,
            summary: EncodedSummary::encode(&analysis.workspace, &analysis.resource_keys)?,
            runs: runs.transpose()?.map(|runs| (analysis.first_run_number, runs)),
            checkpoint: match &analysis.checkpoint {
                CheckpointUpdate::Replace(new) if self.is_persistent => {
                    Some((new.get_input_end(), records::encode(&**new)))
                }
                _ => None,
            },
            discards_checkpoint: !matches!(analysis.checkpoint, CheckpointUpdate::Keep),
            lineage: analysis.workspace.lineage.unwrap_or(analysis.workspace.state),
            changed_objects: analysis.changed_objects,
        })
    }
}

impl Store {
    /// Returns `None` if the workspace has been deleted or has no ledger yet. An undecodable checkpoint is ignored, which costs a replay.
    pub async fn load_analysis_input(&self, id: WorkspaceId) -> anyhow::Result<Option<AnalysisInput>> {
        let select = "
            SELECT read_since, read_watermark, deleted_at, thinned_through,
                (SELECT record FROM workspace_records WHERE workspace_id = $1 AND kind = 'totals') AS totals,
                (SELECT record FROM workspace_records WHERE workspace_id = $1 AND kind = 'checkpoint') AS checkpoint,
                (SELECT COUNT(*) FROM workspace_summaries WHERE workspace_id = $1) AS summary_count
            FROM workspaces WHERE id = $1 AND ingest_count > 0";
        let Some(row) = self.db.fetch_optional::<HeaderRow>(sql!(select, id.0)).await? else { return Ok(None) };
        let HeaderRow { read_since: since, read_watermark, deleted_at, thinned_through, .. } = row;
        let totals = row.totals.as_deref().map(records::decode).transpose();
        let compacted = totals.context("cannot decode the totals of its compacted runs")?;
        Ok(Some(AnalysisInput {
            header: LedgerHeader { compacted, thinned_through, since, read_watermark, deleted_at },
            checkpoint: row.checkpoint.and_then(|record| records::decode(&record).ok()),
            co_owners: self.load_co_owners(id).await?,
            has_summary: row.summary_count > 0,
        }))
    }

    /// Completes `job`. Without an `analysis`, the stored summary stays.
    pub async fn commit_analysis(&self, job: &Job, analysis: Option<EncodedAnalysis>) -> anyhow::Result<()> {
        let id = job.get_workspace_id();
        let Some((mut tx, completion)) = self.begin_completion(job).await? else { return Ok(()) };
        let compact_at = analysis.as_ref().and_then(|analysis| analysis.next_compaction_at);
        tx.execute(sql!("UPDATE workspaces SET compact_at = $2 WHERE id = $1", id.0, compact_at)).await?;
        let Some(analysis) = analysis else { return Ok(tx.commit().await?) };
        write_summary(&mut tx, analysis.summary).await?;
        if let Some((first_run_number, runs)) = analysis.runs {
            write_runs(&mut tx, first_run_number, runs).await?;
        }
        // A plan that was linked during the analysis may precede the new checkpoint.
        if let Some((time, record)) = analysis.checkpoint.filter(|_| completion == Completion::Done) {
            tx.execute_rows(UPSERT_WORKSPACE_RECORDS, vec![row![id.0, "checkpoint", time, record]]).await?;
        } else if analysis.discards_checkpoint {
            invalidate_checkpoint(&mut tx, id, Millis::MIN).await?;
        }
        write_changed_objects(&mut tx, id, &analysis.lineage, &analysis.changed_objects).await?;
        Ok(tx.commit().await?)
    }

    /// Whether plans are still being listed, read or linked. A source or an object that fails does not count.
    pub async fn has_pending_plans(&self) -> anyhow::Result<bool> {
        let is_pending = format_pending_condition(&[JobKind::List, JobKind::Inspect, JobKind::Link], 3600 * 1000);
        let select = format!(
            "SELECT id FROM settings WHERE {is_pending} OR EXISTS (SELECT 1 FROM plans WHERE needs_link = 1)
                 OR EXISTS (SELECT 1 FROM sources WHERE sweep_state IS NULL AND error IS NULL AND {{listed}})"
        );
        Ok(self.db.fetch_optional::<(i64,)>(self.filter_by_source(sql!(select))).await?.is_some())
    }

    /// Enqueues the workspaces that have runs to compact, and compacts the unlinked plans older than `max_age`.
    pub async fn schedule_compaction(&self, max_age: Millis) -> anyhow::Result<()> {
        let due = "compact_at <= {now} AND {own} AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = workspaces.id)";
        self.db.execute(self.filter_by_source(sql!(format_workspace_enqueue(JobKind::Analyze, due)))).await?;
        let update = "UPDATE plans SET match_keys = NULL, record = NULL, was_compacted = 1
                      WHERE workspace_id IS NULL AND created_at < {now} - $1 AND needs_link = 0 AND record IS NOT NULL
                          AND provisional_until < {now}";
        self.db.execute(sql!(update, max_age)).await?;
        Ok(())
    }

    /// Replaces old runs by their totals. Returns false, and changes nothing, if the job's inputs have changed.
    pub async fn commit_compaction(&self, job: &Job, compaction: Compaction) -> anyhow::Result<bool> {
        let (id, header) = (job.get_workspace_id(), compaction.header);
        let mut old = self.load_ledger_index(id).await?;
        let baseline = compaction.baseline.iter().filter_map(|entry| {
            Some((entry.get_key(), StateVersion::encode(old.states.remove(&entry.get_key())?.id, entry)))
        });
        let baseline = LedgerIndex { states: baseline.collect(), ..LedgerIndex::default() };
        let (mut tx, has_new_inputs) = self.begin_under_lease(job).await?;
        if has_new_inputs {
            return Ok(false);
        }
        let update = "UPDATE workspaces SET thinned_through = $2, compacted_through = $3, unindexed_from = $4,
                                            ingest_count = ingest_count + 1 WHERE id = $1";
        let compacted_through = header.compacted.as_ref().map(|totals| totals.through);
        tx.execute(sql!(update, id.0, header.thinned_through, compacted_through, Millis::MIN)).await?;
        tx.execute(sql!("DELETE FROM link_index WHERE workspace_id = $1", id.0)).await?;
        invalidate_checkpoint(&mut tx, id, Millis::MIN).await?;
        if let Some((through, totals)) = compaction.through.zip(header.compacted) {
            let delete = "DELETE FROM state_versions WHERE workspace_id = $1 AND created_at <= $2";
            tx.execute(sql!(delete, id.0, through)).await?;
            write_ledger_entries(&mut tx, id, baseline).await?;
            tx.execute_rows(UPSERT_WORKSPACE_RECORDS, vec![row![id.0, "totals", through, records::encode(&totals)]])
                .await?;
            delete_runs_through(&mut tx, id, totals.runs).await?;
        }
        let delete = "DELETE FROM operations WHERE (workspace_id, created_at, sequence) IN (VALUES {rows})";
        tx.execute_rows(delete, compaction.lock_keys.iter().map(|key| row![id.0, key.0, key.1]).collect()).await?;
        // The row stays while its object exists, so that `forget` knows to read that object again.
        for statement in [
            "UPDATE plans SET match_keys = NULL, record = NULL, was_compacted = 1, needs_link = 0 WHERE id IN (VALUES {rows})",
            "DELETE FROM plans WHERE id IN (VALUES {rows}) AND NOT EXISTS (SELECT 1 FROM objects WHERE objects.id = object_id)",
        ] {
            tx.execute_rows(statement, compaction.plan_ids.iter().map(|id| row![*id]).collect()).await?;
        }
        tx.commit().await?;
        Ok(true)
    }
}
