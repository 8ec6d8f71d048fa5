//! The database: Postgres or SQLite, behind one SQL text. All SQL is in this module.
//!
//! The schema is in `migrations/`, and the format of its blobs is in [`records`].

mod admin;
mod analysis;
mod connect;
mod db;
mod deliveries;
mod diagnostics;
mod ids;
mod ingest;
mod jobs;
mod ledger;
mod link_index;
mod objects;
mod owners;
mod plans;
mod read_model;
pub mod records;
mod repair;
mod settings;
mod sources;
mod statement;
mod status;
mod upgrade;

use std::sync::Arc;

use jiff::SignedDuration;
use tfchurn_analysis::facts::Millis;

pub use analysis::{AnalysisInput, EncodedAnalysis, StoredHistory};
pub use connect::DatabaseLocation;
use db::{Db, Statement, sql};
pub use diagnostics::Diagnostics;
pub use ids::{WorkspaceId, hash_text};
pub use ingest::{IngestInput, IngestProgress, IngestResult};
pub use jobs::{Job, JobKind, JobRequest};
pub use ledger::{LedgerIndex, StateVersion, StoredOperation};
pub use objects::{EncodedPlan, InspectOutcome, StoredObject};
pub use plans::{LinkResult, ProvisionalPlan};
pub use read_model::{FleetQuery, FleetReader, ResourceOrder, StoredWorkspace, TopResources};
pub use settings::StoredSettings;

use crate::source::Selection;

#[derive(Clone)]
pub struct Store {
    db: Db,
    /// The objects that this process shows. `None` shows all.
    selection: Option<Arc<Selection>>,
    /// The key in `source_sets` of the sources that this process works on. `None` covers all.
    source_set_id: Option<i64>,
    /// How old a source's last complete listing may be before outputs call it stale.
    stale_after: SignedDuration,
    lease_tokens: Arc<jobs::LeaseTokens>,
}

impl Store {
    /// Connects to the database at `location`, and upgrades it if an earlier release wrote it.
    pub async fn open(location: &DatabaseLocation) -> anyhow::Result<Self> {
        // A command that does not poll cannot know the interval of the service that does.
        let stale_after = SignedDuration::from_hours(24);
        let db = location.open().await?;
        Ok(Self { db, selection: None, source_set_id: None, stale_after, lease_tokens: Arc::default() })
    }

    pub fn with_selection(self, selection: Arc<Selection>) -> Self {
        Self { selection: Some(selection), ..self }
    }

    /// For a process that lists its sources every `interval`. The limit is that of the alert `TfchurnStale`.
    pub fn with_interval(self, interval: SignedDuration) -> Self {
        Self { stale_after: interval.saturating_mul(3).saturating_add(SignedDuration::from_mins(30)), ..self }
    }

    /// Waits for SQLite to move its write-ahead log into the database file, so that a copy of that file is complete.
    pub async fn close(&self) {
        if let Db::Sqlite(pool) = &self.db {
            pool.close().await;
        }
    }

    pub async fn ping(&self) -> anyhow::Result<()> {
        self.db.execute(sql!("SELECT 1")).await?;
        Ok(())
    }

    /// The time by the database's clock.
    pub async fn get_time(&self) -> anyhow::Result<Millis> {
        Ok(self.db.fetch_optional::<(Millis,)>(sql!("SELECT {now}")).await?.map_or(0, |(now,)| now))
    }

    /// Whether this process's selection includes `url`.
    fn is_selected(&self, url: &str) -> bool {
        self.selection.as_ref().is_none_or(|selection| selection.includes(url))
    }

    /// Replaces `{listed}` with the condition that a row's `source` is one that this process lists, and `{own}` with
    /// the condition that it is one of those, or lies inside one.
    fn filter_by_source(&self, statement: Statement) -> Statement {
        let format_condition = |max_nested: u8| match self.source_set_id {
            None => "true".to_owned(),
            Some(id) => format!(
                "EXISTS (SELECT 1 FROM source_sets WHERE set_id = {id} AND member = source AND is_nested <= {max_nested})"
            ),
        };
        let text = statement.text.replace("{own}", &format_condition(1)).replace("{listed}", &format_condition(0));
        Statement { text: text.into(), ..statement }
    }
}
