//! Loads what an ingest job starts from, and commits its new ledger entries. The ledger is also the cursor.

use anyhow::Context;
use sqlx::FromRow;
use tfchurn_analysis::facts::Millis;
use tfchurn_analysis::facts::state::Snapshot;
use tfchurn_analysis::history::EntryKey;

use super::db::{row, sql};
use super::diagnostics::replace_diagnostics;
use super::jobs::{enqueue_jobs, format_workspace_enqueue};
use super::ledger::{UPSERT_WORKSPACE_RECORDS, invalidate_checkpoint, write_ledger_entries};
use super::{Diagnostics, Job, JobKind, JobRequest, LedgerIndex, Store, WorkspaceId, records};
use crate::source::WorkspaceListing;

#[derive(FromRow)]
pub struct IngestInput {
    pub read_since: Option<Millis>,
    pub deleted_at: Option<Millis>,
    pub thinned_through: Option<Millis>,
    pub compacted_through: Option<Millis>,
    /// The number of `reread` requests that no ingest has completed.
    pub reread_count: i64,
    pub ingest_count: i64,
    listing: Vec<u8>,
}

impl IngestInput {
    pub fn decode_listing(&self) -> anyhow::Result<WorkspaceListing> {
        records::decode(&self.listing).context("cannot decode the stored listing")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IngestProgress {
    Complete,
    /// The batch reached its limit of time or size, and the job goes to the end of the queue.
    Paused,
    /// A download failed, and the next pass tries again.
    Failed,
    /// Complete, except for noncurrent versions that were denied. The next pass checks those again.
    PartlyDenied,
}

impl IngestProgress {
    pub fn has_reached_end(self) -> bool {
        matches!(self, Self::Complete | Self::PartlyDenied)
    }
}

pub struct IngestResult {
    pub entries: LedgerIndex,
    /// The encoded [`Snapshot`], with the creation time of its version. `None` keeps the stored one.
    pub snapshot: Option<(Millis, Vec<u8>)>,
    pub progress: IngestProgress,
    pub diagnostics: Diagnostics,
    pub read_since: Millis,
    pub read_watermark: Option<Millis>,
    pub deleted_at: Option<Millis>,
    /// The time of the workspace's first version.
    pub started_at: Option<Millis>,
    pub migrated_at: Option<Millis>,
    /// The newest state version could not be read.
    pub is_unreadable: bool,
}

impl Store {
    /// Returns `None` if the workspace has been deleted or has no listing.
    pub async fn load_ingest_input(&self, id: WorkspaceId) -> anyhow::Result<Option<IngestInput>> {
        let select = "SELECT read_since, deleted_at, thinned_through, compacted_through, reread_count, ingest_count,
                             record AS listing
                      FROM workspaces JOIN workspace_records ON workspace_id = id AND kind = 'listing' WHERE id = $1";
        Ok(self.db.fetch_optional(sql!(select, id.0)).await?)
    }

    /// The snapshot of the state version `key`. A snapshot only saves a download, so an undecodable one is ignored.
    pub async fn load_snapshot(&self, id: WorkspaceId, key: EntryKey) -> anyhow::Result<Option<Snapshot>> {
        let select = "SELECT record FROM workspace_records WHERE workspace_id = $1 AND kind = 'snapshot' AND covers_through = $2";
        let row = self.db.fetch_optional::<(Vec<u8>,)>(sql!(select, id.0, key.0)).await?;
        let snapshot = row.and_then(|(record,)| records::decode::<Snapshot>(&record).ok());
        Ok(snapshot.filter(|snapshot| snapshot.sequence == key.1))
    }

    pub async fn commit_ingest(&self, job: &Job, input: &IngestInput, result: IngestResult) -> anyhow::Result<()> {
        let (id, progress) = (job.get_workspace_id(), result.progress);
        let Some((mut tx, _)) = self.begin_completion(job).await? else { return Ok(()) };
        let next_kind = if progress == IngestProgress::Paused { JobKind::Ingest } else { JobKind::Analyze };
        tx.execute(sql!(format_workspace_enqueue(next_kind, "id = $1"), id.0)).await?;

        let first_state_at = result.entries.states.keys().next().map(|key| key.0);
        let first_change_at =
            result.entries.operations.keys().next().map(|key| key.0).into_iter().chain(first_state_at);
        let read_since = input.read_since.map_or(result.read_since, |since| since.min(result.read_since));
        let changed_at = if input.read_since == Some(read_since) { first_change_at.min() } else { Some(Millis::MIN) };
        let update = "
            UPDATE workspaces SET needs_retry = $2, reread_count = reread_count - $3, ingest_count = ingest_count + 1,
                read_since = $4, read_watermark = $5, deleted_at = $6, ended_at = $7, is_unreadable = $8,
                started_at = CASE WHEN started_at < $9 THEN started_at ELSE $9 END,
                unindexed_from = CASE WHEN $10 IS NULL OR unindexed_from < $10 THEN unindexed_from ELSE $10 END
            WHERE id = $1";
        let needs_retry = matches!(progress, IngestProgress::Failed | IngestProgress::PartlyDenied);
        let completed_rereads = if progress.has_reached_end() { input.reread_count } else { 0 };
        let mut statement = sql!(update, id.0, needs_retry, completed_rereads, read_since, result.read_watermark);
        let ended_at = result.migrated_at.or(result.deleted_at);
        statement.params.extend(row![
            result.deleted_at,
            ended_at,
            result.is_unreadable,
            result.started_at,
            first_state_at
        ]);
        tx.execute(statement).await?;
        write_ledger_entries(&mut tx, id, result.entries).await?;
        if let Some(changed_at) = changed_at.filter(|_| input.ingest_count > 0) {
            invalidate_checkpoint(&mut tx, id, changed_at).await?;
        }
        let snapshot = result.snapshot.map(|(created, record)| row![id.0, "snapshot", created, record]);
        tx.execute_rows(UPSERT_WORKSPACE_RECORDS, snapshot.into_iter().collect()).await?;
        replace_diagnostics(&mut tx, job, &result.diagnostics).await?;

        let provisional = "SELECT id FROM plans WHERE match_keys IS NOT NULL AND provisional_until > {now}
                           UNION ALL SELECT id FROM plans WHERE workspace_id IS NULL AND record IS NOT NULL LIMIT 1";
        if !tx.fetch_all::<(i64,)>(sql!(provisional)).await?.is_empty() {
            enqueue_jobs(&mut tx, vec![JobRequest::for_service(JobKind::Link, "")]).await?;
        }
        Ok(tx.commit().await?)
    }
}
