//! The settings that every process of one database analyzes with.
//!
//! They are stored, and not taken from each process's config file, so that a one-off `scan` or a replica that has not
//! been restarted yet cannot change findings or compact history under other settings.

use anyhow::Context;
use sqlx::FromRow;
use tfchurn_analysis::facts::Millis;
use tfchurn_analysis::policy::AnalysisSettings;

use super::Store;
use super::admin::request_reread;
use super::db::{MAINTENANCE_TIMEOUT, sql};
use super::jobs::{JobKind, JobRequest, enqueue_jobs, format_workspace_enqueue};

#[derive(Debug, Clone, PartialEq)]
pub struct StoredSettings {
    pub analysis: AnalysisSettings,
    /// Identifies the rules, so that only processes with the same ones claim jobs.
    pub analyzer_version: String,
    /// When this rises, every state is read again.
    pub reader_version: i64,
    /// `analysis` holds defaults in place of settings that are not known, so nothing is compacted.
    pub is_provisional: bool,
}

#[derive(FromRow)]
struct SettingsRow {
    analysis: String,
    analyzer_version: String,
    reader_version: i64,
    is_provisional: i64,
    service_idle_time: Option<Millis>,
}

impl SettingsRow {
    fn parse(self) -> anyhow::Result<(StoredSettings, Option<Millis>)> {
        let Self { analysis, analyzer_version, reader_version, is_provisional, service_idle_time } = self;
        let analysis = serde_json::from_str(&analysis).context("cannot decode the row in the table `settings`")?;
        let settings =
            StoredSettings { analysis, analyzer_version, reader_version, is_provisional: is_provisional == 1 };
        Ok((settings, service_idle_time))
    }
}

const SELECT_SETTINGS: &str = "SELECT analysis, analyzer_version, reader_version, is_provisional,
                                      ABS({now} - service_seen_at) AS service_idle_time FROM settings";

impl Store {
    /// Returns the settings, and the time since a `serve` process with those settings was last running, if any was.
    pub async fn load_settings(&self) -> anyhow::Result<Option<(StoredSettings, Option<Millis>)>> {
        self.db.fetch_optional(sql!(SELECT_SETTINGS)).await?.map(SettingsRow::parse).transpose()
    }

    /// Records that a `serve` process with the stored settings was running `age` milliseconds ago.
    pub async fn record_service_heartbeat(&self, age: Millis) -> anyhow::Result<()> {
        self.db.execute(sql!("UPDATE settings SET service_seen_at = {now} - $1", age)).await?;
        Ok(())
    }

    /// Stores `new`, and enqueues the work that it makes out of date.
    pub async fn publish_settings(&self, new: &StoredSettings) -> anyhow::Result<()> {
        let mut tx = self.db.begin_with_timeout(MAINTENANCE_TIMEOUT).await?;
        // This also locks the row, so that replicas publish one after another.
        let insert = "INSERT INTO settings (id, analysis, analyzer_version, reader_version, is_provisional)
                      VALUES (1, '{}', '', $1, 1) ON CONFLICT (id) DO UPDATE SET id = 1";
        tx.execute(sql!(insert, new.reader_version)).await?;
        let row: SettingsRow =
            tx.fetch_all(sql!(SELECT_SETTINGS)).await?.pop().context("the table `settings` is empty")?;
        let (old, _) = row.parse()?;
        let update =
            "UPDATE settings SET analysis = $1, analyzer_version = $2, reader_version = $3, is_provisional = $4";
        let analysis = serde_json::to_string(&new.analysis)?;
        let reader_version = new.reader_version.max(old.reader_version);
        tx.execute(sql!(update, analysis, &new.analyzer_version, reader_version, new.is_provisional)).await?;

        if old.reader_version < new.reader_version {
            request_reread(&mut tx, "").await?;
        }
        let rules_changed =
            old.analyzer_version != new.analyzer_version || old.analysis.thresholds != new.analysis.thresholds;
        if rules_changed || old.analysis.retention != new.analysis.retention || old.is_provisional != new.is_provisional
        {
            tx.execute(sql!(format_workspace_enqueue(JobKind::Analyze, "true"))).await?;
        }
        if rules_changed {
            tx.execute(sql!("DELETE FROM workspace_records WHERE kind = 'checkpoint'")).await?;
        }
        if old.analysis.plans != new.analysis.plans {
            tx.execute(sql!("UPDATE plans SET needs_link = 1 WHERE match_keys IS NOT NULL")).await?;
        }
        // A link job that is running discards its results on any change.
        if old.analysis != new.analysis {
            enqueue_jobs(&mut tx, vec![JobRequest::for_service(JobKind::Link, "")]).await?;
        }
        Ok(tx.commit().await?)
    }
}
