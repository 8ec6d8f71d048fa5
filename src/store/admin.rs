//! The fingerprint key check, and the commands `forget`, `reread` and `rekey`.

use tfchurn_analysis::facts::FingerprintKey;

use super::db::{MAINTENANCE_TIMEOUT, Tx, sql};
use super::jobs::{JobKind, JobRequest, enqueue_jobs};
use super::read_model::write::delete_workspace;
use super::{Store, WorkspaceId};

/// The ids of the workspaces that `$1` names: one state, a source, a prefix that ends before a slash, or all if empty.
const MATCHING_WORKSPACES: &str =
    "SELECT id FROM workspaces WHERE $1 IN ('', state, source) OR substr(state, 1, length($1) + 1) = $1 || '/'";

/// A value that shows whether two keys are equal, and nothing else about them.
fn compute_key_check(key: &FingerprintKey) -> String {
    format!("{:016x}", key.compute_fingerprint("key check").0)
}

/// Deletes the objects that meet the SQL `condition` on `$1`, so that the next sweep finds and inspects them again.
pub(super) async fn reset_objects(tx: &mut Tx, condition: &str, url: &str) -> anyhow::Result<()> {
    // A listing that is running has compared its source with the rows from before.
    tx.execute(sql!("UPDATE jobs SET lease_token = NULL, run_at = {now}, attempts = 0 WHERE kind = 'list'")).await?;
    tx.execute(sql!("UPDATE sources SET sweep_state = NULL")).await?;
    let ids = tx.fetch_all::<(i64,)>(sql!(format!("DELETE FROM objects WHERE {condition} RETURNING id"), url)).await?;
    let ids = ids.into_iter().map(|(id,)| vec![id.into()]).collect();
    Ok(tx.execute_rows("DELETE FROM diagnostics WHERE subject_id IN (VALUES {rows})", ids).await?)
}

/// Makes the next pass read the versions and plans of the workspaces that `url` names again. Returns their number.
pub(super) async fn request_reread(tx: &mut Tx, url: &str) -> anyhow::Result<u64> {
    let objects = format!(
        "$1 = '' AND id IN (SELECT subject_id FROM diagnostics WHERE is_problem = 1)
         OR id IN (SELECT object_id FROM plans
                   WHERE record IS NOT NULL AND ($1 = '' OR workspace_id IN ({MATCHING_WORKSPACES})))"
    );
    reset_objects(tx, &objects, url).await?;
    let update = format!(
        "UPDATE workspaces SET reread_count = reread_count + 1, listing_digest = NULL WHERE id IN ({MATCHING_WORKSPACES})"
    );
    Ok(tx.execute(sql!(update, url)).await?)
}

impl Store {
    /// Whether `key` is the database's key. Returns `None` if the database has no key yet.
    pub async fn has_key(&self, key: &FingerprintKey) -> anyhow::Result<Option<bool>> {
        let stored = self.db.fetch_optional::<(String,)>(sql!("SELECT value FROM meta WHERE name = 'key'")).await?;
        Ok(stored.map(|(check,)| check == compute_key_check(key)))
    }

    /// Makes `key` the database's key if it has none. Returns whether `key` is the database's key.
    pub async fn initialize_or_verify_key(&self, key: &FingerprintKey) -> anyhow::Result<bool> {
        let insert = "INSERT INTO meta (name, value) VALUES ('key', $1) ON CONFLICT DO NOTHING";
        self.db.execute(sql!(insert, compute_key_check(key))).await?;
        Ok(self.has_key(key).await? == Some(true))
    }

    /// See [`request_reread`].
    pub async fn reread(&self, url: &str) -> anyhow::Result<u64> {
        let mut tx = self.db.begin_with_timeout(MAINTENANCE_TIMEOUT).await?;
        let workspace_count = request_reread(&mut tx, url).await?;
        tx.commit().await?;
        Ok(workspace_count)
    }

    /// Deletes the workspaces that `url` names, and the source with that URL. Returns the numbers of both.
    pub async fn forget(&self, url: &str) -> anyhow::Result<(u64, u64)> {
        let mut tx = self.db.begin_with_timeout(MAINTENANCE_TIMEOUT).await?;
        // A compacted plan without a workspace may have belonged to one of these.
        let objects = format!(
            "source = $1 OR id IN (SELECT object_id FROM plans
                                   WHERE workspace_id IN ({MATCHING_WORKSPACES}) OR workspace_id IS NULL AND record IS NULL)"
        );
        reset_objects(&mut tx, &objects, url).await?;
        for delete in [
            format!("DELETE FROM jobs WHERE source = $1 OR id IN ({MATCHING_WORKSPACES})"),
            format!(
                "DELETE FROM diagnostics WHERE source = $1
                     OR url <> source AND url IN (SELECT state FROM workspaces WHERE id IN ({MATCHING_WORKSPACES}))"
            ),
            format!(
                "DELETE FROM plans WHERE source = $1 AND workspace_id IS NULL OR workspace_id IN ({MATCHING_WORKSPACES})"
            ),
        ] {
            tx.execute(sql!(delete, url)).await?;
        }
        let delete = format!("DELETE FROM workspaces WHERE id IN ({MATCHING_WORKSPACES}) RETURNING id");
        let workspace_ids = tx.fetch_all::<(i64,)>(sql!(delete, url)).await?;
        for (id,) in &workspace_ids {
            delete_workspace(&mut tx, WorkspaceId(*id)).await?;
        }
        // Other workspaces may name one of these as a co-owner.
        enqueue_jobs(&mut tx, vec![JobRequest::for_service(JobKind::MatchOwners, "")]).await?;
        let source_count = tx.execute(sql!("DELETE FROM sources WHERE source = $1", url)).await?;
        tx.commit().await?;
        Ok((workspace_ids.len() as u64, source_count))
    }

    /// Deletes the workspace jobs that are not running, and returns the state URL and source of each workspace that has
    /// a ledger. `rekey` claims those itself.
    pub async fn prepare_rekey(&self) -> anyhow::Result<Vec<(String, String)>> {
        let delete =
            "DELETE FROM jobs WHERE kind IN ('ingest', 'analyze') AND (lease_token IS NULL OR run_at <= {now})";
        // If `rekey` fails, the next pass enqueues those jobs again.
        self.db.execute(sql!("UPDATE workspaces SET listing_digest = NULL")).await?;
        self.db.execute(sql!(delete)).await?;
        Ok(self.db.fetch_all(sql!("SELECT state, source FROM workspaces WHERE ingest_count > 0")).await?)
    }

    /// Changes the key of a database whose runs are all compacted. Whatever remains under the old key is read again.
    pub async fn replace_key(&self, key: &FingerprintKey) -> anyhow::Result<()> {
        let mut tx = self.db.begin_with_timeout(MAINTENANCE_TIMEOUT).await?;
        request_reread(&mut tx, "").await?;
        tx.execute(sql!("DELETE FROM workspace_records WHERE kind IN ('snapshot', 'checkpoint')")).await?;
        tx.execute(sql!("UPDATE meta SET value = $1 WHERE name = 'key'", compute_key_check(key))).await?;
        Ok(tx.commit().await?)
    }
}
