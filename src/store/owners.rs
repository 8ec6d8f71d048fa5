//! Stores which cloud objects each workspace changes, and which of them another workspace changes too.

use std::collections::BTreeMap;

use itertools::Itertools;
use sqlx::FromRow;
use tfchurn_analysis::facts::{Fingerprint, Millis};
use tfchurn_analysis::history::ObjectChangePeriod;

use super::db::{Tx, row, sql};
use super::jobs::{JobKind, JobRequest, enqueue_jobs, format_workspace_enqueue};
use super::{Store, WorkspaceId};

/// By cloud object, the state URL of another workspace that changes it.
pub type CoOwners = BTreeMap<Fingerprint, String>;

#[derive(FromRow)]
struct ClaimRow {
    fingerprint: i64,
    state: String,
    lineage: String,
    first_at: Millis,
    last_at: Millis,
}

/// Replaces the objects that a workspace has changed lately, and enqueues the search for their other owners.
pub(super) async fn write_changed_objects(
    tx: &mut Tx,
    id: WorkspaceId,
    lineage: &str,
    spans: &BTreeMap<Fingerprint, (Millis, Millis)>,
) -> anyhow::Result<()> {
    let deleted_count = tx.execute(sql!("DELETE FROM changed_objects WHERE workspace_id = $1", id.0)).await?;
    let rows = spans.iter().map(|(object, (first, last))| row![id.0, object.0.cast_signed(), lineage, *first, *last]);
    let insert = "INSERT INTO changed_objects (workspace_id, fingerprint, lineage, first_at, last_at, updated_at)
                  SELECT *, {now} FROM (VALUES {rows}) AS new";
    tx.execute_rows(insert, rows.collect()).await?;
    if deleted_count > 0 || !spans.is_empty() {
        enqueue_jobs(tx, vec![JobRequest::for_service(JobKind::MatchOwners, "")]).await?;
    }
    Ok(())
}

impl Store {
    pub(super) async fn load_co_owners(&self, id: WorkspaceId) -> anyhow::Result<CoOwners> {
        let select = "SELECT fingerprint, other_state FROM co_owners WHERE workspace_id = $1";
        let rows = self.db.fetch_all::<(i64, String)>(sql!(select, id.0)).await?;
        Ok(rows.into_iter().map(|(object, other)| (Fingerprint(object.cast_unsigned()), other)).collect())
    }

    /// Every claim on the objects that have co-owners now, or that two lineages share and one has changed since `since`.
    pub async fn load_shared_claims(&self, since: Millis) -> anyhow::Result<Vec<ObjectChangePeriod>> {
        // A join would give every pair of an object's owners, and a thousand workspaces may share one object.
        let select = "
            SELECT fingerprint, state, lineage, first_at, last_at
            FROM changed_objects JOIN workspaces ON id = workspace_id
            WHERE fingerprint IN (
                SELECT fingerprint FROM changed_objects
                WHERE fingerprint IN (SELECT fingerprint FROM changed_objects WHERE updated_at >= $1)
                GROUP BY fingerprint HAVING MIN(lineage) <> MAX(lineage)
                UNION SELECT fingerprint FROM co_owners)";
        let claims =
            self.db.fetch_all::<ClaimRow>(sql!(select, since)).await?.into_iter().map(|row| ObjectChangePeriod {
                object: Fingerprint(row.fingerprint.cast_unsigned()),
                state: row.state,
                lineage: row.lineage,
                first: row.first_at,
                last: row.last_at,
            });
        Ok(claims.collect())
    }

    /// Stores the co-owners of all workspaces, by state URL, and enqueues the analysis of those for which they changed.
    pub async fn replace_co_owners(&self, by_state: BTreeMap<String, CoOwners>) -> anyhow::Result<()> {
        let mut new: BTreeMap<i64, CoOwners> =
            by_state.into_iter().map(|(state, owners)| (WorkspaceId::from_state_url(&state).0, owners)).collect();
        let select = "SELECT workspace_id, fingerprint, other_state FROM co_owners";
        let rows = self.db.fetch_all::<(i64, i64, String)>(sql!(select)).await?.into_iter();
        let rows = rows.map(|(id, object, other)| (id, (Fingerprint(object.cast_unsigned()), other)));
        for (id, old) in rows.into_group_map() {
            if *new.entry(id).or_default() == old.into_iter().collect() {
                new.remove(&id);
            }
        }
        for (id, owners) in new {
            let mut tx = self.db.begin().await?;
            tx.execute(sql!(format_workspace_enqueue(JobKind::Analyze, "id = $1"), id)).await?;
            tx.execute(sql!("DELETE FROM co_owners WHERE workspace_id = $1", id)).await?;
            let rows = owners.into_iter().map(|(object, other)| row![id, object.0.cast_signed(), other]).collect();
            tx.execute_rows("INSERT INTO co_owners (workspace_id, fingerprint, other_state) VALUES {rows}", rows)
                .await?;
            tx.commit().await?;
        }
        Ok(())
    }
}
