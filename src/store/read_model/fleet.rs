//! Queries for all workspaces, a page at a time.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use sqlx::FromRow;
use tfchurn_analysis::policy::Thresholds;
use tfchurn_analysis::summary::{Problem, Resource, Summary, Workspace};

use super::StoredWorkspace;
use super::fault_members::OPEN;
use super::workspaces::{MAX_LIST_LENGTH, WorkspaceEntry, bind_list};
use crate::store::Store;
use crate::store::db::sql;

/// A page ends after the workspace that takes it to this number of resources.
const MAX_PAGE_RESOURCES: i64 = 10_000;

/// Which parts of each workspace to load.
#[derive(Debug, Clone, Copy)]
pub struct FleetQuery {
    /// Loads only the resources whose `in_fault_until` is at least this. With [`OPEN`], followers lack their details.
    pub(super) min_fault_end: i64,
    /// Loads only the activity from this time on.
    pub(super) activity_since: Timestamp,
    /// A lock that was taken at or before this time is stuck.
    pub(super) stuck_lock_cutoff: Timestamp,
    now: Timestamp,
}

impl FleetQuery {
    pub fn for_all_resources(thresholds: &Thresholds, now: Timestamp) -> Self {
        let stuck_lock_cutoff = now.checked_sub(thresholds.stuck_lock.0).unwrap_or(Timestamp::MIN);
        Self { min_fault_end: i64::MIN, activity_since: Timestamp::MIN, stuck_lock_cutoff, now }
    }

    /// What an output of the present needs: the resources of open faults, and 31 days of activity.
    pub fn open_faults(thresholds: &Thresholds, now: Timestamp) -> Self {
        let activity_since = now - jiff::SignedDuration::from_hours(31 * 24);
        Self { min_fault_end: OPEN, activity_since, ..Self::for_all_resources(thresholds, now) }
    }

    /// What a report needs: the resources of faults that held at or after `start`, and the activity since then.
    pub fn since(start: Timestamp, thresholds: &Thresholds, now: Timestamp) -> Self {
        Self {
            min_fault_end: start.as_millisecond(),
            activity_since: start,
            ..Self::for_all_resources(thresholds, now)
        }
    }
}

/// Reads the workspaces in the order of their state URLs.
pub struct FleetReader {
    store: Store,
    query: FleetQuery,
    entries: Vec<WorkspaceEntry>,
    /// The index in `entries` of the next workspace to load.
    next_index: usize,
    /// The sources, problems and notices so far. It has no workspaces.
    status: Summary,
}

/// The order in which [`FleetReader::add_top_resources`] ranks resources.
#[derive(Debug, Clone, Copy)]
pub enum ResourceOrder {
    LatestReplacement,
    StreakThenReplacements,
}

/// Selects from the replaced resources that a [`FleetQuery`] leaves out because they are in no fault.
pub struct TopResources<'a> {
    pub order: ResourceOrder,
    pub limit: usize,
    pub includes_workspace: &'a (dyn Fn(&Workspace) -> bool + Sync),
    /// Takes a state URL and an address. `None` includes every resource, and lets the database skip most rows.
    pub includes_resource: Option<&'a ResourceFilter<'a>>,
}

type ResourceFilter<'a> = dyn Fn([&str; 2]) -> bool + Sync + 'a;

#[derive(FromRow)]
struct RankedResourceRow {
    workspace_id: i64,
    address: String,
    primary_rank: i64,
    secondary_rank: i64,
    record: Vec<u8>,
}

impl Store {
    pub async fn read_fleet(&self, query: FleetQuery) -> anyhow::Result<FleetReader> {
        // The backlog is read first, so that work which ends meanwhile is either counted in it or included below.
        let status = self.load_status(query.now).await?;
        let entries = self.list_entries(sql!("1 = 1")).await?;
        Ok(FleetReader { store: self.clone(), query, entries, next_index: 0, status })
    }

    /// Loads what `query` selects of every workspace, as of the latest commit by any replica.
    pub async fn load_summary(&self, query: FleetQuery) -> anyhow::Result<Summary> {
        let mut reader = self.read_fleet(query).await?;
        let workspaces = reader.read_remaining().await?;
        Ok(reader.finish(workspaces))
    }
}

impl FleetReader {
    /// Returns `None` after the last page.
    pub async fn read_page(&mut self) -> anyhow::Result<Option<Vec<Workspace>>> {
        let remaining = &self.entries[self.next_index..];
        let entries = &remaining[..get_page_length(remaining.iter())];
        if entries.is_empty() {
            return Ok(None);
        }
        self.next_index += entries.len();
        let mut workspaces = Vec::with_capacity(entries.len());
        for StoredWorkspace { workspace, problem } in self.store.load_workspaces(entries, self.query).await? {
            self.status.problems.extend(problem);
            self.status.notices.extend(workspace.notices.iter().map(|notice| Problem {
                object: notice.object.clone(),
                message: notice.message.clone(),
                source: find_entry(entries, &workspace).source.clone(),
            }));
            workspaces.push(workspace);
        }
        Ok(Some(workspaces))
    }

    /// Returns a summary of `workspaces`, with the sources, and with the problems and notices of all pages read.
    pub fn finish(mut self, workspaces: Vec<Workspace>) -> Summary {
        for list in [&mut self.status.problems, &mut self.status.notices] {
            list.sort();
            list.dedup();
        }
        Summary { workspaces: workspaces.into_iter().map(Arc::new).collect(), ..self.status }
    }

    pub async fn read_remaining(&mut self) -> anyhow::Result<Vec<Workspace>> {
        let mut workspaces = Vec::with_capacity(self.entries.len());
        while let Some(page) = self.read_page().await? {
            workspaces.extend(page);
        }
        Ok(workspaces)
    }

    /// Adds the resources that `top` selects to `workspaces`, which this reader returned. Of resources with
    /// equal rank, the one with the lower state URL and address is kept. Returns how many resources pass the filters
    /// of `top`, have a replacement or a finding, and are still not in `workspaces`.
    pub async fn add_top_resources(
        &mut self,
        workspaces: &mut [Workspace],
        top: &TopResources<'_>,
    ) -> anyhow::Result<usize> {
        let (mut candidates, mut total_count) = (Vec::new(), 0);
        for (index, workspace) in workspaces.iter().enumerate() {
            let entry = find_entry(&self.entries, workspace);
            let is_churning = |resource: &&Resource| resource.has_replacements() || !resource.findings.is_empty();
            let loaded_count = workspace.resources.iter().filter(is_churning).count();
            let unloaded_count = (entry.churning_resources as usize).saturating_sub(loaded_count);
            if unloaded_count > 0 && (top.includes_workspace)(workspace) {
                candidates.push((index, entry));
                total_count += if top.includes_resource.is_none() { unloaded_count } else { 0 };
            }
        }
        if top.limit == 0 && top.includes_resource.is_none() {
            return Ok(total_count);
        }
        let (primary, secondary) = match top.order {
            ResourceOrder::LatestReplacement => ("COALESCE(last_replaced_at, 0)", "CAST(0 AS BIGINT)"),
            ResourceOrder::StreakThenReplacements => ("streak", "replacements"),
        };
        let select = format!(
            "SELECT workspace_id, address, {primary} AS primary_rank, {secondary} AS secondary_rank, record FROM \
             resource_summaries WHERE in_fault_until < $1 AND replacements + unconfirmed_replacements > 0 AND \
             ({primary}, {secondary}) > ($2, $3) AND workspace_id IN ({{list}})"
        );
        let get_rank = |row: &RankedResourceRow| (row.primary_rank, row.secondary_rank);
        // Each with the index of its workspace, the highest rank first.
        let mut kept: Vec<(usize, RankedResourceRow)> = Vec::new();
        let mut remaining = candidates.as_slice();
        while let Some(page) = remaining.split_off(..get_page_length(remaining.iter().map(|(_, entry)| *entry)))
            && !page.is_empty()
        {
            // Once `kept` is full, only a row that outranks its last one matters.
            let is_full = kept.len() == top.limit && top.includes_resource.is_none();
            let cutoff = kept.last().filter(|_| is_full).map_or((i64::MIN, 0), |(_, row)| get_rank(row));
            let indexes: HashMap<_, _> = page.iter().map(|(index, entry)| (entry.workspace_id, *index)).collect();
            let statement = sql!(select.clone(), self.query.min_fault_end, cutoff.0, cutoff.1);
            for row in
                self.store.db.fetch_all::<RankedResourceRow>(bind_list(statement, indexes.keys().copied())).await?
            {
                let index = indexes[&row.workspace_id];
                if top.includes_resource.is_none_or(|includes| includes([&workspaces[index].state, &row.address])) {
                    total_count += usize::from(top.includes_resource.is_some());
                    kept.push((index, row));
                }
            }
            kept.sort_by(|(a_index, a), (b_index, b)| {
                (Reverse(get_rank(a)), a_index, &a.address).cmp(&(Reverse(get_rank(b)), b_index, &b.address))
            });
            kept.truncate(top.limit);
        }
        for (index, row) in &kept {
            let workspace = &mut workspaces[*index];
            match find_entry(&self.entries, workspace).decode_record::<Resource>(&row.record) {
                Ok(resource) => {
                    // A commit since the first query may have moved a loaded resource out of its fault.
                    if let Err(at) = workspace.resources.binary_search_by(|other| other.address.cmp(&resource.address))
                    {
                        workspace.resources.insert(at, resource);
                    }
                }
                Err(problem) => self.status.problems.push(problem),
            }
        }
        Ok(total_count.saturating_sub(kept.len()))
    }
}

/// `entries` is sorted by state URL, and `workspace` was loaded from one of them.
fn find_entry<'a>(entries: &'a [WorkspaceEntry], workspace: &Workspace) -> &'a WorkspaceEntry {
    &entries[entries.partition_point(|entry| entry.state < workspace.state)]
}

/// Returns how many of the first `entries` make one page.
fn get_page_length<'a>(entries: impl Iterator<Item = &'a WorkspaceEntry>) -> usize {
    let mut resource_count = 0;
    let fits = |entry: &&WorkspaceEntry| {
        let has_room = resource_count < MAX_PAGE_RESOURCES;
        resource_count += entry.churning_resources;
        has_room
    };
    entries.take(MAX_LIST_LENGTH).take_while(fits).count()
}
