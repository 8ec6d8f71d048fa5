//! The indexes through which plans find their workspace.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use sqlx::FromRow;
use tfchurn_analysis::facts::Millis;
use tfchurn_analysis::link::{Activity, LinkCandidate, MatchKey, list_state_keys};

use super::db::{row, sql};
use super::{Store, WorkspaceId, hash_text};

/// A command that ran for longer than this is no evidence of when a plan was made.
const MAX_COMMAND_DURATION: Millis = 12 * 3600 * 1000;

#[derive(FromRow)]
struct CandidateRow {
    id: i64,
    state: String,
    started_at: Option<Millis>,
    ended_at: Option<Millis>,
    is_unreadable: i64,
}

fn encode_match_key(key: MatchKey<'_>) -> i64 {
    match key {
        MatchKey::Lineage(lineage) => hash_text(&format!("lineage {lineage}")),
        MatchKey::Instance(fingerprint) => fingerprint.0.cast_signed(),
    }
}

impl Store {
    /// Those of `ids` that are stored workspaces.
    pub async fn filter_existing_workspaces(&self, ids: HashSet<WorkspaceId>) -> anyhow::Result<HashSet<WorkspaceId>> {
        let select = "SELECT id FROM workspaces WHERE id IN (VALUES {rows})";
        let rows = self.db.fetch_by_keys::<(i64,)>(select, ids.iter().map(|id| id.0).collect_vec()).await?;
        Ok(rows.into_iter().map(|(id,)| WorkspaceId(id)).collect())
    }

    /// Adds the state versions that were ingested since the last call to `link_index`.
    ///
    /// Ingest jobs do not do this, so that a fleet whose plans all name their state never pays for the index.
    pub async fn update_link_index(&self) -> anyhow::Result<()> {
        let select = "SELECT id, unindexed_from, ingest_count FROM workspaces WHERE unindexed_from IS NOT NULL";
        for (id, unindexed_from, ingest_count) in self.db.fetch_all::<(i64, Millis, i64)>(sql!(select)).await? {
            let mut after = (unindexed_from, i64::MIN);
            loop {
                let (page_start, mut keys) = (after, Vec::new());
                for (entry_key, entry) in self.load_state_page(WorkspaceId(id), Some(after)).await? {
                    // The workspace's analysis reports an entry that cannot be decoded.
                    if let Some(facts) = entry.ok().and_then(|entry| entry.facts.ok()) {
                        keys.extend(list_state_keys(&facts).map(encode_match_key));
                    }
                    after = entry_key;
                }
                if after == page_start {
                    break;
                }
                let insert = "INSERT INTO link_index (match_key, workspace_id) VALUES {rows} ON CONFLICT DO NOTHING";
                let mut tx = self.db.begin().await?;
                tx.execute_rows(insert, keys.into_iter().sorted_unstable().dedup().map(|key| row![key, id]).collect())
                    .await?;
                tx.commit().await?;
            }
            let update = "UPDATE workspaces SET unindexed_from = NULL WHERE id = $1 AND ingest_count = $2";
            self.db.execute(sql!(update, id, ingest_count)).await?;
        }
        Ok(())
    }

    /// The ids of the workspaces that have each of `keys`.
    pub async fn look_up_keys<'a>(&self, keys: Vec<MatchKey<'a>>) -> anyhow::Result<HashMap<MatchKey<'a>, Vec<i64>>> {
        let keys: HashMap<i64, MatchKey<'a>> = keys.into_iter().map(|key| (encode_match_key(key), key)).collect();
        let select = "SELECT match_key, workspace_id FROM link_index WHERE match_key IN (VALUES {rows})";
        let rows = self.db.fetch_by_keys::<(i64, i64)>(select, keys.keys().copied().collect_vec()).await?;
        Ok(rows.into_iter().into_group_map().into_iter().map(|(key, ids)| (keys[&key], ids)).collect())
    }

    pub async fn load_link_candidates(&self) -> anyhow::Result<Vec<LinkCandidate>> {
        let select = "SELECT id, state, started_at, ended_at, is_unreadable FROM workspaces WHERE ingest_count > 0";
        let candidates = self.db.fetch_all::<CandidateRow>(sql!(select)).await?.into_iter().map(|row| {
            let CandidateRow { id, state, started_at, ended_at, is_unreadable } = row;
            LinkCandidate { id, state, started_at, ended_at, is_unreadable: is_unreadable == 1 }
        });
        Ok(candidates.collect())
    }

    /// The workspace of the plans other than `plan_id` whose URL has the stem `stem`, if they all have the same one.
    pub async fn find_stem_workspace(&self, stem: &str, plan_id: i64) -> anyhow::Result<Option<i64>> {
        self.find_only_workspace("stem_id", stem, plan_id).await
    }

    /// The workspace of the plans in `directory`, if they all have the same one.
    pub async fn find_directory_workspace(&self, directory: &str) -> anyhow::Result<Option<i64>> {
        self.find_only_workspace("directory_id", directory, 0).await
    }

    async fn find_only_workspace(&self, column: &str, prefix: &str, plan_id: i64) -> anyhow::Result<Option<i64>> {
        let select = format!(
            "SELECT DISTINCT workspace_id FROM plans WHERE {column} = $1 AND workspace_id IS NOT NULL AND needs_link = 0
                 AND id <> $2 AND (is_certain = 1 OR provisional_until <= {{now}}) LIMIT 2"
        );
        let rows = self.db.fetch_all::<(i64,)>(sql!(select, hash_text(prefix), plan_id)).await?;
        Ok(rows.into_iter().exactly_one().ok().map(|(id,)| id))
    }

    /// The commands that ran between `from` and `to`. In a workspace without locks, each state write counts as one.
    pub async fn load_activity(&self, from: Millis, to: Millis) -> anyhow::Result<Activity> {
        let select = "
            SELECT workspace_id, created_at, ended_at FROM operations
            WHERE created_at BETWEEN $3 AND $2 AND (ended_at IS NULL OR ended_at >= $1)
            UNION ALL SELECT workspace_id, created_at, created_at FROM state_versions
            WHERE created_at BETWEEN $1 AND $2
                AND NOT EXISTS (SELECT 1 FROM operations WHERE operations.workspace_id = state_versions.workspace_id)";
        let rows = self
            .db
            .fetch_all::<(i64, Millis, Option<Millis>)>(sql!(select, from, to, from - MAX_COMMAND_DURATION))
            .await?;
        Ok(rows.into_iter().map(|(id, start, end)| (id, (start, end))).into_group_map().into_iter().collect())
    }
}
