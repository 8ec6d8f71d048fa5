//! Loads the plans whose link may change, and stores their links.

use std::collections::BTreeMap;

use sqlx::FromRow;
use tfchurn_analysis::facts::{Millis, PlanMatchKeys};
use tfchurn_analysis::link::UnlinkedPlan;

use super::db::{row, sql};
use super::jobs::format_workspace_enqueue;
use super::ledger::invalidate_checkpoint;
use super::{JobKind, Store, StoredSettings, WorkspaceId, records};

/// A plan that is new, unlinked, or linked by evidence that later states can change.
pub struct ProvisionalPlan {
    row: PlanRow,
    keys: PlanMatchKeys,
}

#[derive(FromRow)]
struct PlanRow {
    id: i64,
    url: String,
    created_at: Millis,
    workspace_id: Option<i64>,
    unlinked_reason: Option<String>,
    needs_link: i64,
    is_certain: i64,
    match_keys: Vec<u8>,
}

impl ProvisionalPlan {
    pub fn get_id(&self) -> i64 {
        self.row.id
    }

    pub fn as_unlinked(&self) -> UnlinkedPlan<'_> {
        UnlinkedPlan { url: &self.row.url, created: self.row.created_at, keys: &self.keys }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LinkResult {
    /// The `plans` setting or the plan's backend names the workspace, so no later state can change the link.
    Named(WorkspaceId),
    ByContent(WorkspaceId),
    ByContext(WorkspaceId),
    /// It fits no workspace, or several. This is the notice.
    Unlinked(String),
}

impl Store {
    /// The ids of the provisional plans, oldest first.
    pub async fn list_provisional_plans(&self) -> anyhow::Result<Vec<i64>> {
        let select = "SELECT created_at, id FROM plans WHERE match_keys IS NOT NULL AND provisional_until > {now}
                      UNION SELECT created_at, id FROM plans WHERE match_keys IS NOT NULL AND needs_link = 1
                      UNION SELECT created_at, id FROM plans WHERE workspace_id IS NULL AND record IS NOT NULL ORDER BY 1, 2";
        Ok(self.db.fetch_all::<(Millis, i64)>(sql!(select)).await?.into_iter().map(|(_, id)| id).collect())
    }

    /// Loads the plans `ids`, oldest first. A plan whose keys cannot be decoded is left out: if it has a workspace, the
    /// analysis of that workspace reports it.
    pub async fn load_provisional_plans(&self, ids: &[i64]) -> anyhow::Result<Vec<ProvisionalPlan>> {
        let select = "SELECT id, url, created_at, workspace_id, unlinked_reason, needs_link, is_certain, match_keys
                      FROM plans WHERE id IN (VALUES {rows}) AND match_keys IS NOT NULL";
        let mut plans = Vec::new();
        for row in self.db.fetch_by_keys::<PlanRow>(select, ids.iter().copied()).await? {
            match records::decode(&row.match_keys) {
                Ok(keys) => plans.push(ProvisionalPlan { row, keys }),
                Err(error) => {
                    let reason = format!("cannot decode the stored plan: {error}. Run `tfchurn reread`");
                    let update = "UPDATE plans SET needs_link = 0, unlinked_reason = $2 WHERE id = $1";
                    self.db.execute(sql!(update, row.id, reason)).await?;
                }
            }
        }
        plans.sort_by_key(|plan| (plan.row.created_at, plan.row.id));
        Ok(plans)
    }

    /// Stores the links that have changed, and enqueues the analysis of each workspace that gains or loses a plan.
    /// It stores nothing if the settings are no longer `settings`, since publishing them has enqueued the job again.
    pub async fn commit_links(
        &self,
        settings: &StoredSettings,
        links: Vec<(ProvisionalPlan, LinkResult)>,
    ) -> anyhow::Result<()> {
        let (mut rows, mut changed_at) = (Vec::new(), BTreeMap::new());
        for (ProvisionalPlan { row: old, keys }, link) in links {
            let (is_named, is_certain) =
                (matches!(link, LinkResult::Named(_)), matches!(link, LinkResult::Named(_) | LinkResult::ByContent(_)));
            let (workspace_id, reason) = match link {
                LinkResult::Named(id) | LinkResult::ByContent(id) | LinkResult::ByContext(id) => (Some(id.0), None),
                LinkResult::Unlinked(reason) => (None, Some(reason)),
            };
            let has_moved = old.needs_link == 1 || old.workspace_id != workspace_id;
            if has_moved || is_named || old.unlinked_reason != reason || (old.is_certain == 1) != is_certain {
                rows.push(row![old.id, workspace_id, reason, is_certain, is_named]);
            }
            let time = keys.executed_at.map_or(old.created_at, |at| at.min(old.created_at));
            for id in old.workspace_id.into_iter().chain(workspace_id).filter(|_| has_moved) {
                changed_at
                    .entry(id)
                    .and_modify(|earliest: &mut Millis| *earliest = time.min(*earliest))
                    .or_insert(time);
            }
        }
        if rows.is_empty() {
            return Ok(());
        }
        let mut tx = self.db.begin().await?;
        let lock = "UPDATE settings SET id = 1 WHERE analysis = $1";
        if tx.execute(sql!(lock, serde_json::to_string(&settings.analysis)?)).await? == 0 {
            return Ok(());
        }
        let ids = || changed_at.keys().map(|id| row![*id]).collect();
        let enqueue = format_workspace_enqueue(JobKind::Analyze, "id IN (VALUES {rows})");
        tx.execute_rows(&enqueue, ids()).await?;
        // A plan is a sign of commands whose locks a listing of live objects does not show.
        tx.execute_rows("UPDATE workspaces SET live_digest = NULL WHERE id IN (VALUES {rows})", ids()).await?;
        for (id, time) in &changed_at {
            invalidate_checkpoint(&mut tx, WorkspaceId(*id), *time).await?;
        }
        // A compacted plan that was inspected again is compacted again.
        let update = format!(
            "UPDATE plans SET workspace_id = new.column2, unlinked_reason = new.column3, is_certain = new.column4,
                 needs_link = 0,
                 provisional_until = CASE WHEN new.column5 = 1 THEN 0 ELSE provisional_until END,
                 is_late = CASE WHEN plans.workspace_id = new.column2 THEN is_late
                                WHEN was_compacted = 0 AND {is_compacted} THEN 1 ELSE 0 END,
                 match_keys = CASE WHEN {stays_compacted} THEN NULL ELSE match_keys END,
                 record = CASE WHEN {stays_compacted} THEN NULL ELSE record END
             FROM (VALUES {{rows}}) AS new LEFT JOIN workspaces ON workspaces.id = new.column2
             WHERE plans.id = new.column1",
            stays_compacted = "was_compacted = 1 AND (plans.created_at <= workspaces.compacted_through
                               OR plans.workspace_id = new.column2 AND workspaces.compacted_through IS NOT NULL)",
            is_compacted = "plans.created_at <= workspaces.compacted_through",
        );
        tx.execute_rows(&update, rows).await?;
        Ok(tx.commit().await?)
    }
}
