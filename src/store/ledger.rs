//! The rows of a workspace's ledger: one for each state version, and one for each operation.

use std::collections::BTreeMap;

use anyhow::Context;
use sqlx::FromRow;
use tfchurn_analysis::facts::Millis;
use tfchurn_analysis::history::{EntryKey, LockEntry, SkipReason, StateEntry};
use tfchurn_formats::lock::{Lock, LockOperation};

use super::db::{Param, Tx, row, sql};
use super::{Store, WorkspaceId, records};
use crate::source::VersionId;

/// The stored size at which a page of state versions ends. Decoded, a page takes about 20 times as much memory.
const MAX_PAGE_BYTES: i64 = 256 * 1024;

pub(super) const UPSERT_WORKSPACE_RECORDS: &str = "
    INSERT INTO workspace_records (workspace_id, kind, covers_through, record) VALUES {rows}
    ON CONFLICT (workspace_id, kind) DO UPDATE SET covers_through = excluded.covers_through, record = excluded.record";

#[derive(Debug, Clone)]
pub struct StateVersion {
    pub id: VersionId,
    /// It is older than the requested history, and is stored only so that the next version can be compared with it.
    pub is_baseline: bool,
    /// `None` if it was read.
    pub skip_reason: Option<SkipReason>,
    /// The encoded `StateFacts` of a version that is to be written. [`Store::load_ledger_index`] leaves it out.
    pub facts: Option<Vec<u8>>,
}

#[derive(Debug, Clone)]
pub struct StoredOperation {
    pub id: VersionId,
    pub ended: Option<Millis>,
    pub lock: Result<Lock, SkipReason>,
}

/// Which versions and operations a ledger has. It is also the form in which new ones are written.
#[derive(Debug, Default)]
pub struct LedgerIndex {
    pub states: BTreeMap<EntryKey, StateVersion>,
    pub operations: BTreeMap<EntryKey, StoredOperation>,
}

impl StateVersion {
    pub fn encode(id: VersionId, entry: &StateEntry) -> Self {
        let (skip_reason, facts) =
            (entry.facts.as_ref().err().cloned(), entry.facts.as_ref().ok().map(records::encode));
        Self { id, is_baseline: entry.is_baseline, skip_reason, facts }
    }

    pub fn was_read(&self) -> bool {
        self.skip_reason.is_none()
    }
}

impl LedgerIndex {
    /// The time of the last operation that changed anything, if it migrated the state to another backend.
    pub fn find_migration_time(&self) -> Option<Millis> {
        let locks = self
            .operations
            .iter()
            .filter_map(|(key, stored)| Some((key.0, stored.lock.as_ref().ok()?.classify_operation())));
        let (started, kind) = locks.rev().find(|(_, kind)| *kind != LockOperation::Plan)?;
        (kind == LockOperation::MigrationSource).then_some(started)
    }
}

/// The columns that `state_versions` and `operations` share.
#[derive(FromRow)]
struct EntryColumns {
    created_at: Millis,
    sequence: i64,
    version_id: String,
    skip_reason: Option<String>,
    skip_message: Option<String>,
}

#[derive(FromRow)]
struct StateRow {
    #[sqlx(flatten)]
    entry: EntryColumns,
    is_baseline: i64,
    #[sqlx(default)]
    facts: Option<Vec<u8>>,
}

#[derive(FromRow)]
struct OperationRow {
    #[sqlx(flatten)]
    entry: EntryColumns,
    ended_at: Option<Millis>,
    command: Option<String>,
    who: Option<String>,
    requested_at: Option<String>,
}

impl EntryColumns {
    const NAMES: &str = "created_at, sequence, version_id, skip_reason, skip_message";

    fn get_key(&self) -> EntryKey {
        (self.created_at, self.sequence)
    }

    fn get_skip_reason(&self) -> Option<SkipReason> {
        let message = self.skip_message.clone().unwrap_or_default();
        Some(match self.skip_reason.as_deref()? {
            "not-found" => SkipReason::NotFound,
            "disallowed" => SkipReason::Disallowed,
            "denied" => SkipReason::Denied(message),
            _ => SkipReason::Undecodable(message),
        })
    }

    /// The start of a row: the workspace id, and then the values of [`Self::NAMES`].
    fn to_row(workspace: WorkspaceId, key: EntryKey, id: &str, skip_reason: Option<&SkipReason>) -> Vec<Param> {
        let (reason, message) = match skip_reason {
            None => (None, None),
            Some(SkipReason::NotFound) => (Some("not-found"), None),
            Some(SkipReason::Disallowed) => (Some("disallowed"), None),
            Some(SkipReason::Denied(message)) => (Some("denied"), Some(message)),
            Some(SkipReason::Undecodable(message)) => (Some("undecodable"), Some(message)),
        };
        row![workspace.0, key.0, key.1, id, reason, message]
    }
}

/// Inserts the versions and operations of `entries`, and replaces those that have the same key.
pub(super) async fn write_ledger_entries(tx: &mut Tx, id: WorkspaceId, entries: LedgerIndex) -> anyhow::Result<()> {
    let format_upsert = |table: &str, columns: &[&str]| {
        let updates =
            columns.iter().chain(&["skip_reason", "skip_message"]).map(|name| format!("{name} = excluded.{name}"));
        format!(
            "INSERT INTO {table} (workspace_id, {}, {}) VALUES {{rows}}
             ON CONFLICT (workspace_id, created_at, sequence) DO UPDATE SET {}",
            EntryColumns::NAMES,
            columns.join(", "),
            itertools::join(updates, ", ")
        )
    };
    let states = entries.states.into_iter().map(|(key, version)| {
        let mut row = EntryColumns::to_row(id, key, &version.id, version.skip_reason.as_ref());
        row.extend(row![version.is_baseline, version.facts]);
        row
    });
    tx.execute_rows(&format_upsert("state_versions", &["is_baseline", "facts"]), states.collect()).await?;
    let operations = entries.operations.into_iter().map(|(key, operation)| {
        let mut row = EntryColumns::to_row(id, key, &operation.id, operation.lock.as_ref().err());
        let lock = operation.lock.as_ref().ok();
        let requested_at = lock.and_then(|lock| lock.requested_at).map(|time| time.to_string());
        row.extend(row![operation.ended, lock.map(|lock| &lock.operation), lock.map(|lock| &lock.who), requested_at]);
        row
    });
    let upsert = format_upsert("operations", &["ended_at", "command", "who", "requested_at"]);
    Ok(tx.execute_rows(&upsert, operations.collect()).await?)
}

/// Deletes the checkpoint of workspace `id` if it depends on anything from the time `changed_at` on.
pub(super) async fn invalidate_checkpoint(tx: &mut Tx, id: WorkspaceId, changed_at: Millis) -> anyhow::Result<()> {
    let delete =
        "DELETE FROM workspace_records WHERE workspace_id = $1 AND kind = 'checkpoint' AND covers_through >= $2";
    tx.execute(sql!(delete, id.0, changed_at)).await?;
    Ok(())
}

impl StateRow {
    fn decode(self) -> anyhow::Result<StateEntry> {
        let facts = match self.entry.get_skip_reason() {
            Some(reason) => Err(reason),
            None => Ok(records::decode(&self.facts.unwrap_or_default()).with_context(|| {
                format!("cannot decode the ledger entry of state version {}", self.entry.version_id)
            })?),
        };
        Ok(StateEntry {
            created: self.entry.created_at,
            sequence: self.entry.sequence,
            is_baseline: self.is_baseline == 1,
            facts,
        })
    }
}

impl Store {
    pub async fn load_ledger_index(&self, id: WorkspaceId) -> anyhow::Result<LedgerIndex> {
        let select = format!("SELECT {}, is_baseline FROM state_versions WHERE workspace_id = $1", EntryColumns::NAMES);
        let states = self.db.fetch_all::<StateRow>(sql!(select, id.0)).await?.into_iter().map(|row| {
            let (key, skip_reason) = (row.entry.get_key(), row.entry.get_skip_reason());
            (
                key,
                StateVersion {
                    id: row.entry.version_id.into(),
                    is_baseline: row.is_baseline == 1,
                    skip_reason,
                    facts: None,
                },
            )
        });
        Ok(LedgerIndex { states: states.collect(), operations: self.load_operations(id, Millis::MIN).await? })
    }

    async fn load_operations(
        &self,
        id: WorkspaceId,
        after: Millis,
    ) -> anyhow::Result<BTreeMap<EntryKey, StoredOperation>> {
        let select = format!(
            "SELECT {}, ended_at, command, who, requested_at FROM operations WHERE workspace_id = $1 AND created_at > $2",
            EntryColumns::NAMES
        );
        let operations = self.db.fetch_all::<OperationRow>(sql!(select, id.0, after)).await?.into_iter().map(|row| {
            let lock = Lock {
                operation: row.command.unwrap_or_default(),
                who: row.who.unwrap_or_default(),
                requested_at: row.requested_at.and_then(|text| text.parse().ok()),
            };
            let (key, lock) = (row.entry.get_key(), row.entry.get_skip_reason().map_or(Ok(lock), Err));
            (key, StoredOperation { id: row.entry.version_id.into(), ended: row.ended_at, lock })
        });
        Ok(operations.collect())
    }

    /// The operations that started after `after`, in order.
    pub(super) async fn load_locks(&self, id: WorkspaceId, after: Millis) -> anyhow::Result<Vec<LockEntry>> {
        let operations = self.load_operations(id, after).await?.into_iter();
        let to_entry =
            |((created, sequence), StoredOperation { ended, lock, .. })| LockEntry { created, sequence, ended, lock };
        Ok(operations.map(to_entry).collect())
    }

    /// The state versions that follow the key `after`, in order, up to [`MAX_PAGE_BYTES`]. Each is decoded on demand.
    pub(super) async fn load_state_page(
        &self,
        id: WorkspaceId,
        after: Option<EntryKey>,
    ) -> anyhow::Result<impl Iterator<Item = (EntryKey, anyhow::Result<StateEntry>)> + use<>> {
        let select = format!(
            "SELECT {}, is_baseline, facts FROM state_versions JOIN (
                 SELECT created_at, sequence, size, SUM(size) OVER (ORDER BY created_at, sequence) AS total_size
                 FROM (SELECT created_at, sequence, COALESCE(length(facts), 0) AS size FROM state_versions
                       WHERE workspace_id = $1 AND (created_at, sequence) > ($2, $3)
                       ORDER BY created_at, sequence LIMIT 256) AS sizes
             ) AS page USING (created_at, sequence)
             WHERE workspace_id = $1 AND total_size - size < {MAX_PAGE_BYTES}",
            EntryColumns::NAMES
        );
        let (created, sequence) = after.unwrap_or((Millis::MIN, i64::MIN));
        let mut rows = self.db.fetch_all::<StateRow>(sql!(select, id.0, created, sequence)).await?;
        rows.sort_by_key(|row| row.entry.get_key());
        Ok(rows.into_iter().map(|row| (row.entry.get_key(), row.decode())))
    }

    pub async fn load_state(&self, id: WorkspaceId, key: EntryKey) -> anyhow::Result<StateEntry> {
        let select = format!(
            "SELECT {}, is_baseline, facts FROM state_versions WHERE workspace_id = $1 AND created_at = $2 AND sequence = $3",
            EntryColumns::NAMES
        );
        let row = self.db.fetch_optional::<StateRow>(sql!(select, id.0, key.0, key.1)).await?;
        row.context("a ledger entry was deleted while the workspace was being read")?.decode()
    }
}
