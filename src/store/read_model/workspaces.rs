//! Queries for given workspaces.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use jiff::Timestamp;
use sqlx::FromRow;
use tfchurn_analysis::history::to_timestamp;
use tfchurn_analysis::model::Finding;
use tfchurn_analysis::policy::Thresholds;
use tfchurn_analysis::summary::{Event, HeldLock, Problem, Resource, RunRecord, Workspace};
use tfchurn_formats::Address;

use super::FleetQuery;
use super::columns::{decode_activity, decode_notices, decode_outcome};
use super::fault_members::OPEN;
use crate::store::db::{Statement, sql};
use crate::store::{Store, WorkspaceId, hash_text, records};

/// The most values in one `IN` list.
pub(super) const MAX_LIST_LENGTH: usize = 256;

/// A workspace as loaded from the read model.
pub struct StoredWorkspace {
    pub workspace: Workspace,
    /// Set if a stored record could not be decoded. `workspace` then lacks that part.
    pub problem: Option<Problem>,
}

/// Identifies a workspace that this process shows.
#[derive(Clone, FromRow)]
pub(super) struct WorkspaceEntry {
    pub workspace_id: i64,
    pub state: String,
    pub source: String,
    pub churning_resources: i64,
}

#[derive(FromRow)]
struct WorkspaceRow {
    workspace_id: i64,
    lineage: Option<String>,
    serial: Option<i64>,
    deleted: i64,
    runs: i64,
    runs_with_plans: i64,
    skipped_runs: i64,
    replacements: i64,
    unconfirmed_replacements: i64,
    instances: Option<i64>,
    traceless_instances: i64,
    history_from: Option<i64>,
    last_run_at: Option<i64>,
    has_locks: i64,
    lock_holder: Option<String>,
    lock_operation: Option<String>,
    locked_at: Option<i64>,
    in_fault_until: i64,
    open_fault_resources: Vec<u8>,
    notices: Option<String>,
    activity: Vec<u8>,
}

#[derive(FromRow)]
struct ResourceRow {
    workspace_id: i64,
    record: Vec<u8>,
}

#[derive(FromRow)]
struct RunRow {
    run: i64,
    started_at: i64,
    ended_at: i64,
    who: Option<String>,
    plan_url: Option<String>,
    matches_plan: i64,
    default_outcome: i64,
    path_lists: String,
}

#[derive(FromRow)]
struct EventRow {
    run: i64,
    resource_key: i64,
    outcome: i64,
    path_list: i64,
}

#[derive(FromRow)]
struct AddressRow {
    resource_key: i64,
    address: String,
}

impl Store {
    /// Loads the workspace of `state` with all its resources. `thresholds` and `now` decide whether its lock is stuck.
    pub async fn load_workspace(
        &self,
        state: &str,
        thresholds: &Thresholds,
        now: Timestamp,
    ) -> anyhow::Result<Option<StoredWorkspace>> {
        let entries = self.find_entry(state).await?;
        Ok(self.load_workspaces(entries.as_slice(), FleetQuery::for_all_resources(thresholds, now)).await?.pop())
    }

    /// Loads the retained runs of `state`, oldest first. Returns `None` if there is no such workspace.
    pub async fn load_runs(&self, state: &str) -> anyhow::Result<Option<Vec<RunRecord>>> {
        let Some(WorkspaceEntry { workspace_id, .. }) = self.find_entry(state).await? else { return Ok(None) };
        let select = "SELECT * FROM runs WHERE workspace_id = $1 ORDER BY run";
        let run_rows: Vec<RunRow> = self.db.fetch_all(sql!(select, workspace_id)).await?;
        let select = "SELECT resource_key, address FROM resource_keys JOIN resource_summaries USING (workspace_id, resource_index) WHERE workspace_id = $1";
        let address_rows: Vec<AddressRow> = self.db.fetch_all(sql!(select, workspace_id)).await?;
        let addresses: HashMap<i64, Address> =
            address_rows.iter().filter_map(|row| Some((row.resource_key, Address::parse(&row.address)?))).collect();
        let mut runs = Vec::with_capacity(run_rows.len());
        // A row is several times the size of its event, so only those of a few runs are held at once.
        for chunk in run_rows.chunks(32) {
            let select = "SELECT run, resource_key, outcome, path_list FROM run_events WHERE workspace_id = $1 AND run \
                          BETWEEN $2 AND $3";
            let (first, last) = (chunk[0].run, chunk[chunk.len() - 1].run);
            let event_rows: Vec<EventRow> = self.db.fetch_all(sql!(select, workspace_id, first, last)).await?;
            let mut events_by_run = event_rows.into_iter().into_group_map_by(|row| row.run);
            for row in chunk {
                runs.push(row.decode(&events_by_run.remove(&row.run).unwrap_or_default(), &addresses));
            }
        }
        Ok(Some(runs))
    }

    /// Returns the state URL of every workspace, sorted.
    pub async fn list_states(&self) -> anyhow::Result<Vec<String>> {
        Ok(self.list_entries(sql!("1 = 1")).await?.into_iter().map(|entry| entry.state).collect())
    }

    /// Returns the state URLs, sorted, of the workspaces that have `lineage` and are not deleted.
    pub async fn find_states_by_lineage(&self, lineage: &str) -> anyhow::Result<Vec<String>> {
        let entries = self.list_entries(sql!("s.deleted = 0 AND s.lineage = $1", lineage)).await?;
        Ok(entries.into_iter().map(|entry| entry.state).collect())
    }

    /// Returns the state URLs, sorted, of the workspaces that have history at any of `addresses` and are not deleted.
    pub async fn find_states_by_addresses(&self, addresses: &[&Address]) -> anyhow::Result<Vec<String>> {
        let mut states = Vec::new();
        for chunk in addresses.chunks(MAX_LIST_LENGTH) {
            let condition = "s.deleted = 0 AND s.workspace_id IN (SELECT workspace_id FROM resource_summaries WHERE \
                             address_hash IN ({list}))";
            let hashes = chunk.iter().map(|address| hash_text(address.as_str()));
            let entries = self.list_entries(bind_list(sql!(condition), hashes)).await?;
            states.extend(entries.into_iter().map(|entry| entry.state));
        }
        Ok(states.into_iter().sorted().dedup().collect())
    }

    async fn find_entry(&self, state: &str) -> anyhow::Result<Option<WorkspaceEntry>> {
        let entries = self.list_entries(sql!("s.workspace_id = $1", WorkspaceId::from_state_url(state).0)).await?;
        Ok(entries.into_iter().find(|entry| entry.state == state))
    }

    /// Lists, by state URL, the workspaces that this process shows and whose summary `s` meets `condition`.
    pub(super) async fn list_entries(&self, condition: Statement) -> anyhow::Result<Vec<WorkspaceEntry>> {
        let select = format!(
            "SELECT s.workspace_id, s.state, w.source, s.churning_resources FROM workspace_summaries s JOIN \
             workspaces w ON w.state = s.state WHERE {} AND {{own}}",
            condition.text
        );
        let mut entries: Vec<WorkspaceEntry> =
            self.db.fetch_all(self.filter_by_source(Statement { text: select.into(), ..condition })).await?;
        entries.retain(|entry| self.is_selected(&entry.state));
        // Postgres would sort by its locale's collation.
        entries.sort_unstable_by(|a, b| a.state.cmp(&b.state));
        Ok(entries)
    }

    /// Loads up to [`MAX_LIST_LENGTH`] workspaces in the order of `entries`, without those deleted since the listing.
    pub(super) async fn load_workspaces(
        &self,
        entries: &[WorkspaceEntry],
        query: FleetQuery,
    ) -> anyhow::Result<Vec<StoredWorkspace>> {
        let select = sql!("SELECT * FROM workspace_summaries WHERE workspace_id IN ({list})");
        let workspace_rows: Vec<WorkspaceRow> =
            self.db.fetch_all(bind_list(select, entries.iter().map(|entry| entry.workspace_id))).await?;
        let since = query.min_fault_end;
        let ids = workspace_rows.iter().filter(|row| row.in_fault_until >= since).map(|row| row.workspace_id);
        let select = "SELECT workspace_id, record FROM resource_summaries WHERE in_fault_until >= $1 AND workspace_id IN ({list})";
        let resource_rows: Vec<ResourceRow> =
            if since == OPEN { Vec::new() } else { self.db.fetch_all(bind_list(sql!(select, since), ids)).await? };
        let entries = entries.to_vec();
        let decode = move || {
            let mut rows: HashMap<_, _> = workspace_rows.into_iter().map(|row| (row.workspace_id, row)).collect();
            let mut records = resource_rows.into_iter().map(|row| (row.workspace_id, row.record)).into_group_map();
            let workspaces = entries.iter().filter_map(|entry| {
                let records = records.remove(&entry.workspace_id).unwrap_or_default();
                Some(rows.remove(&entry.workspace_id)?.decode(entry, &records, query))
            });
            workspaces.collect()
        };
        Ok(tokio::task::spawn_blocking(decode).await?)
    }
}

impl WorkspaceEntry {
    /// Decodes a record of one or more of this workspace's resources.
    pub fn decode_record<T: records::Decode>(&self, record: &[u8]) -> Result<T, Problem> {
        records::decode(record).map_err(|error| self.build_decode_problem("a stored resource", &error))
    }

    fn build_decode_problem(&self, subject: &str, error: &dyn std::error::Error) -> Problem {
        let Self { state, source, .. } = self;
        let message = format!("cannot decode {subject} of this workspace ({error}): run `tfchurn reread {state}`");
        Problem { object: state.clone(), message, source: source.clone() }
    }
}

impl WorkspaceRow {
    fn decode(self, entry: &WorkspaceEntry, resource_records: &[Vec<u8>], query: FleetQuery) -> StoredWorkspace {
        let (mut resources, mut problems): (Vec<_>, Vec<_>) =
            resource_records.iter().map(|record| entry.decode_record::<Resource>(record)).partition_result();
        if query.min_fault_end == OPEN {
            resources = entry.decode_record(&self.open_fault_resources).unwrap_or_else(|problem| {
                problems.push(problem);
                Vec::new()
            });
        }
        resources.sort_unstable_by(|a, b| a.address.cmp(&b.address));
        let notices = decode_notices(self.notices.as_deref()).unwrap_or_else(|error| {
            problems.push(entry.build_decode_problem("the stored notices", &error));
            Vec::new()
        });
        let lock = self.locked_at.map(|locked_at| HeldLock {
            who: self.lock_holder.unwrap_or_default(),
            operation: self.lock_operation.unwrap_or_default(),
            since: to_timestamp(locked_at),
        });
        // This finding depends on the current time, so it is not stored.
        let is_stuck = self.deleted == 0 && lock.as_ref().is_some_and(|lock| lock.since <= query.stuck_lock_cutoff);
        let workspace = Workspace {
            state: entry.state.clone(),
            runs: self.runs.cast_unsigned(),
            replacements: self.replacements.cast_unsigned(),
            unconfirmed_replacements: self.unconfirmed_replacements.cast_unsigned(),
            instances: self.instances.map(i64::cast_unsigned),
            traceless_instances: self.traceless_instances.cast_unsigned(),
            runs_with_plans: self.runs_with_plans.cast_unsigned(),
            skipped_runs: self.skipped_runs.cast_unsigned(),
            has_locks: self.has_locks != 0,
            lineage: self.lineage,
            serial: self.serial.map(i64::cast_unsigned),
            history_from: self.history_from.map(to_timestamp),
            last_run_at: self.last_run_at.map(to_timestamp),
            deleted: self.deleted != 0,
            lock,
            findings: is_stuck.then_some(Finding::StuckLock).into_iter().collect(),
            notices,
            resources,
            activity: decode_activity(&self.activity, query.activity_since),
        };
        StoredWorkspace { workspace, problem: problems.into_iter().min() }
    }
}

impl RunRow {
    /// Leaves out the events of resources that are not in `addresses`: those with no replacement and no finding.
    fn decode(&self, event_rows: &[EventRow], addresses: &HashMap<i64, Address>) -> RunRecord {
        let path_lists: Vec<Vec<Arc<str>>> = serde_json::from_str(&self.path_lists).unwrap_or_default();
        let events = event_rows.iter().filter_map(|row| {
            Some(Event {
                address: addresses.get(&row.resource_key)?.clone(),
                key: row.resource_key as u32,
                outcome: decode_outcome(row.outcome),
                changed: path_lists.get(row.path_list as usize).cloned().unwrap_or_default(),
            })
        });
        RunRecord {
            number: self.run.cast_unsigned(),
            started_at: to_timestamp(self.started_at),
            at: to_timestamp(self.ended_at),
            who: self.who.clone(),
            plan: self.plan_url.clone(),
            matches_plan: self.matches_plan != 0,
            others: decode_outcome(self.default_outcome),
            events: events.sorted_by(|a, b| a.address.cmp(&b.address)).collect(),
        }
    }
}

/// Replaces `{list}` in `statement` with one parameter for each of `values`.
pub(super) fn bind_list(mut statement: Statement, values: impl Iterator<Item = i64>) -> Statement {
    let (mut values, first) = (values.map(Some).collect_vec(), statement.params.len() + 1);
    // NULL matches nothing. Padding keeps the list from being empty, and the number of prepared statements small.
    values.resize(values.len().next_power_of_two(), None);
    statement.params.extend(values.into_iter().map(Into::into));
    let placeholders = format!("${}", (first..=statement.params.len()).format(", $"));
    Statement { text: statement.text.replace("{list}", &placeholders).into(), ..statement }
}
