//! Registers and schedules sources, and stores what their listings found.

use std::sync::Arc;

use itertools::Itertools;
use sqlx::FromRow;
use tfchurn_analysis::facts::Millis;

use super::db::{row, sql};
use super::diagnostics::replace_diagnostics;
use super::jobs::{enqueue_jobs, format_workspace_enqueue};
use super::ledger::UPSERT_WORKSPACE_RECORDS;
use super::objects::write_object_changes;
use super::{Diagnostics, Job, JobKind, JobRequest, Store, WorkspaceId, hash_text, records};
use crate::source::poll::{KnownWorkspaces, ListingDigests, ObjectChanges, PollResult, SweepState};
use crate::source::{Selection, is_in_source};

#[derive(FromRow)]
struct KnownWorkspaceRow {
    state: String,
    source: String,
    listing_digest: Option<i64>,
    live_digest: Option<i64>,
}

/// The range of `state_bytes` that start with `prefix`. No UTF-8 text contains the byte 0xff.
fn get_prefix_range(prefix: &str) -> (Vec<u8>, Vec<u8>) {
    (prefix.as_bytes().to_vec(), [prefix.as_bytes(), &[0xff]].concat())
}

impl Store {
    /// Returns a store that works on the sources of `selection`, and shows only those.
    ///
    /// Where the sources of two processes overlap, a workspace belongs to the narrower source, and the other process
    /// includes that source in its set. So a one-off `scan` never takes a workspace away from a service.
    pub async fn register_sources(self, selection: Arc<Selection>) -> anyhow::Result<Self> {
        let set_id = hash_text(&selection.sources.iter().join("\n"));
        // The empty member is the source of the jobs that any process may run.
        let members = selection.sources.iter().map(String::as_str).chain([""]);
        let insert = "INSERT INTO source_sets (set_id, member, is_nested) VALUES {rows} ON CONFLICT DO NOTHING";
        let mut tx = self.db.begin().await?;
        tx.execute_rows(insert, members.map(|member| row![set_id, member, false]).collect()).await?;
        let select = "SELECT set_id, member FROM source_sets WHERE set_id <> $1 AND is_nested = 0 AND member <> ''
                      UNION SELECT 0, source FROM sources";
        let mut nested = Vec::new();
        for (other_id, sources) in
            tx.fetch_all::<(i64, String)>(sql!(select, set_id)).await?.into_iter().into_group_map()
        {
            let other = Selection { sources: sources.into_iter().collect(), ..Selection::default() };
            for (id, outer, inner) in [(set_id, &*selection, &other), (other_id, &other, &*selection)] {
                let inside = inner.sources.iter().filter(|url| id != 0 && outer.find_source(url).is_some());
                nested.extend(inside.map(|url| row![id, url, true]));
            }
        }
        tx.execute_rows(insert, nested).await?;
        tx.commit().await?;
        Ok(Self { source_set_id: Some(set_id), ..self.with_selection(selection) })
    }

    pub async fn list_sources(&self) -> anyhow::Result<Vec<String>> {
        Ok(self.db.fetch_all(sql!("SELECT source FROM sources")).await?.into_iter().map(|(source,)| source).collect())
    }

    /// Enqueues the listing of each of this process's sources for which no replica has done so within `interval`.
    /// A listing that is still pending is not repeated, unless `interval` is 0.
    /// Returns false if another replica was doing that at the same time, in which case nothing is enqueued.
    pub async fn schedule_listings(&self, interval: Millis) -> anyhow::Result<bool> {
        // `forget` may have deleted the source's row. A time in the future is from before a clock correction.
        let select = "SELECT member, COALESCE(scheduled_at, 0) FROM source_sets LEFT JOIN sources ON source = member
                      WHERE set_id = $1 AND is_nested = 0 AND member <> ''
                          AND ABS({now} - COALESCE(scheduled_at, 0)) >= $2
                          AND ($2 = 0 OR NOT EXISTS (SELECT 1 FROM jobs WHERE kind = 'list' AND target = member
                                                     AND last_error IS NULL))";
        let due = self.db.fetch_all::<(String, Millis)>(sql!(select, self.source_set_id, interval)).await?;
        if due.is_empty() {
            return Ok(true);
        }
        let mut tx = self.db.begin().await?;
        enqueue_jobs(&mut tx, due.iter().map(|(source, _)| JobRequest::for_source(source)).collect()).await?;
        for (source, scheduled_at) in due {
            let update = "INSERT INTO sources (source, scheduled_at) VALUES ($1, {now}) ON CONFLICT (source)
                          DO UPDATE SET scheduled_at = excluded.scheduled_at WHERE sources.scheduled_at = $2";
            if tx.execute(sql!(update, source, scheduled_at)).await? == 0 {
                return Ok(false);
            }
        }
        tx.commit().await?;
        Ok(true)
    }

    /// An undecodable sweep state is replaced by the default, which only costs a sweep.
    pub async fn load_sweep_state(&self, source: &str) -> anyhow::Result<SweepState> {
        let select = "SELECT sweep_state FROM sources WHERE source = $1 AND sweep_state IS NOT NULL";
        let row = self.db.fetch_optional::<(Vec<u8>,)>(sql!(select, source)).await?;
        Ok(row.and_then(|(record,)| records::decode(&record).ok()).unwrap_or_default())
    }

    /// The stored workspaces whose state URL lies in `source`.
    pub async fn load_known_workspaces(&self, source: &str) -> anyhow::Result<KnownWorkspaces> {
        let select = "SELECT state, source, listing_digest, live_digest FROM workspaces
                      WHERE state_bytes >= $1 AND state_bytes < $2";
        let (start, end) = get_prefix_range(source);
        let rows = self.db.fetch_all::<KnownWorkspaceRow>(sql!(select, start, end)).await?;
        let known = rows.into_iter().filter(|row| is_in_source(&row.state, source)).map(|row| {
            let digests = row.listing_digest.zip(row.live_digest).filter(|_| row.source.len() >= source.len());
            (row.state, digests.map(|(full, live)| ListingDigests { full, live }))
        });
        Ok(known.collect())
    }

    /// Records why the listing of `job` failed, and changes nothing else.
    pub async fn commit_failed_listing(&self, job: &Job, error: &str) -> anyhow::Result<()> {
        let Some((mut tx, _)) = self.begin_completion(job).await? else { return Ok(()) };
        tx.execute(sql!("UPDATE sources SET error = $2 WHERE source = $1", &job.target, error)).await?;
        Ok(tx.commit().await?)
    }

    /// Stores a listing, and enqueues what is new in it and what could not be read in the previous pass.
    pub async fn commit_listing(&self, job: &Job, polled: PollResult, objects: ObjectChanges) -> anyhow::Result<()> {
        let source = &job.target;
        let (mut ids, mut workspaces, mut listings) = (Vec::new(), Vec::new(), Vec::new());
        let changed = polled.changed_workspaces.into_iter();
        let changed = changed.map(|workspace| (WorkspaceId::from_state_url(&workspace.state_url).0, workspace));
        for (id, workspace) in changed.sorted_by_key(|(id, _)| *id) {
            let (state, digests) = (&workspace.state_url, workspace.digests);
            ids.push(id);
            workspaces.push(row![id, state, state.as_bytes().to_vec(), source, digests.full, digests.live]);
            listings.push(row![id, "listing", None::<i64>, records::encode(&workspace.listing)]);
        }
        let select = "SELECT id FROM workspaces WHERE state_bytes >= $1 AND state_bytes < $2 AND needs_retry = 1";
        let (start, end) = get_prefix_range(source);
        ids.extend(self.db.fetch_all::<(i64,)>(sql!(select, start, end)).await?.into_iter().map(|(id,)| id));
        let ids = ids.into_iter().sorted().dedup().map(|id| row![id]).collect_vec();
        let Some((mut tx, _)) = self.begin_completion(job).await? else { return Ok(()) };
        // This locks the jobs of the stored workspaces before their rows. The second call adds the new workspaces.
        let enqueue = format_workspace_enqueue(JobKind::Ingest, "id IN (VALUES {rows})");
        tx.execute_rows(&enqueue, ids.clone()).await?;
        let upsert = "
            INSERT INTO workspaces (id, state, state_bytes, source, listing_digest, live_digest) VALUES {rows}
            ON CONFLICT (id) DO UPDATE SET listing_digest = excluded.listing_digest, live_digest = excluded.live_digest,
                source = CASE WHEN length(excluded.source) > length(workspaces.source) THEN excluded.source
                         ELSE workspaces.source END";
        tx.execute_rows(upsert, workspaces).await?;
        tx.execute_rows(&enqueue, ids).await?;
        tx.execute_rows(UPSERT_WORKSPACE_RECORDS, listings).await?;
        write_object_changes(&mut tx, source, objects).await?;
        let update = "UPDATE sources SET last_success_at = {now}, error = NULL, sweep_state = $2 WHERE source = $1";
        tx.execute(sql!(update, source, records::encode(&polled.sweep_state))).await?;
        if let Some(found) = polled.diagnostics {
            replace_diagnostics(&mut tx, job, &Diagnostics { problems: found.problems, notices: found.notices })
                .await?;
        }
        Ok(tx.commit().await?)
    }
}
