//! Discards the records of a workspace that cannot be decoded, so that `reread` can replace them from the source.

use tfchurn_analysis::facts::{Millis, PlanMatchKeys, PlanRecord};
use tfchurn_analysis::history::{CompactedTotals, EntryKey};

use super::admin::reset_objects;
use super::db::{Statement, row, sql};
use super::diagnostics::INSERT_DIAGNOSTICS;
use super::jobs::enqueue_jobs;
use super::ledger::invalidate_checkpoint;
use super::{Job, JobRequest, Store, WorkspaceId, hash_text, records};
use crate::source::{Version, WorkspaceListing};

const LOSS_NOTICE: &str = "`reread` discarded stored history that could not be decoded, and the source no longer has \
                           all of its versions, so counts may be low";

impl Store {
    /// Returns whether the totals of the compacted runs were discarded. What `listing` cannot replace gives a notice.
    pub async fn discard_undecodable_records(&self, job: &Job, listing: &WorkspaceListing) -> anyhow::Result<bool> {
        let id = job.get_workspace_id();
        let state_keys = self.find_undecodable_states(id).await?;
        let plan_deletions = self.build_undecodable_plan_deletions(id).await?;
        let select = "SELECT record FROM workspace_records WHERE workspace_id = $1 AND kind = 'totals'";
        let totals = self.db.fetch_optional::<(Vec<u8>,)>(sql!(select, id.0)).await?;
        let has_lost_totals = totals.is_some_and(|(record,)| records::decode::<CompactedTotals>(&record).is_err());

        let (mut tx, _) = self.begin_under_lease(job).await?;
        invalidate_checkpoint(&mut tx, id, Millis::MIN).await?;
        let skip = "UPDATE state_versions SET facts = NULL, skip_reason = 'not-found'
                    WHERE (workspace_id, created_at, sequence) IN (VALUES {rows})";
        tx.execute_rows(skip, state_keys.iter().map(|key| row![id.0, key.0, key.1]).collect()).await?;
        for statement in plan_deletions {
            tx.execute(statement).await?;
        }
        let is_listed = |key| listing.states.binary_search_by_key(key, Version::sort_key).is_ok();
        let mut is_irreplaceable = !state_keys.iter().all(is_listed);
        if has_lost_totals {
            // The compacted versions and plans must be read again.
            tx.execute(sql!("DELETE FROM workspace_records WHERE workspace_id = $1 AND kind = 'totals'", id.0)).await?;
            let update = "UPDATE workspaces SET compacted_through = NULL, thinned_through = NULL WHERE id = $1
                          RETURNING started_at";
            let started_at = tx.fetch_all::<(Option<Millis>,)>(sql!(update, id.0)).await?.pop().and_then(|row| row.0);
            let first_operation_at = listing.operations.first().map(|operation| operation.started);
            let listed_from =
                listing.states.first().map(|version| version.created).into_iter().chain(first_operation_at);
            is_irreplaceable |= listed_from.min().is_none_or(|from| Some(from) > started_at);
            let plans =
                "plans WHERE record IS NULL AND COALESCE(workspace_id, CAST($1 AS BIGINT)) = CAST($1 AS BIGINT)";
            let id_text = id.0.to_string();
            reset_objects(&mut tx, &format!("id IN (SELECT object_id FROM {plans})"), &id_text).await?;
            let sources =
                tx.fetch_all::<(String,)>(sql!(format!("SELECT DISTINCT source FROM {plans}"), id_text)).await?;
            enqueue_jobs(&mut tx, sources.iter().map(|(source,)| JobRequest::for_source(source)).collect()).await?;
            tx.execute(sql!("DELETE FROM plans WHERE workspace_id = $1 AND record IS NULL", id.0)).await?;
        }
        if is_irreplaceable {
            // Its own subject id keeps the notice through later ingests.
            let notice = row![hash_text(&format!("loss {}", job.target)), &job.target, &job.source, false, LOSS_NOTICE];
            tx.execute_rows(INSERT_DIAGNOSTICS, vec![notice]).await?;
        }
        tx.commit().await?;
        Ok(has_lost_totals)
    }

    async fn find_undecodable_states(&self, id: WorkspaceId) -> anyhow::Result<Vec<EntryKey>> {
        let (mut keys, mut after) = (Vec::new(), None);
        loop {
            let page_start = after;
            for (key, entry) in self.load_state_page(id, after).await? {
                keys.extend(entry.is_err().then_some(key));
                after = Some(key);
            }
            if after == page_start {
                return Ok(keys);
            }
        }
    }

    async fn build_undecodable_plan_deletions(&self, id: WorkspaceId) -> anyhow::Result<Vec<Statement>> {
        let (select, mut deletions) =
            ("SELECT id FROM plans WHERE workspace_id = $1 AND record IS NOT NULL", Vec::new());
        for (plan_id,) in self.db.fetch_all::<(i64,)>(sql!(select, id.0)).await? {
            let select = "SELECT match_keys, record FROM plans WHERE id = $1 AND record IS NOT NULL";
            if let Some((keys, plan)) = self.db.fetch_optional::<(Vec<u8>, Vec<u8>)>(sql!(select, plan_id)).await?
                && (records::decode::<PlanMatchKeys>(&keys).is_err() || records::decode::<PlanRecord>(&plan).is_err())
            {
                // An inspect job may store the plan again before this statement runs.
                let delete = "DELETE FROM plans WHERE id = $1 AND match_keys = $2 AND record = $3";
                deletions.push(sql!(delete, plan_id, keys, plan));
            }
        }
        Ok(deletions)
    }
}
