//! Decides whose settings the database uses: those of a running `serve`, and otherwise those of a config file.

use tfchurn_analysis::facts::Millis;
use tfchurn_analysis::facts::state::StateDiffer;
use tfchurn_analysis::history::RULES_VERSION;

use super::Worker;
use crate::store::StoredSettings;

/// A service whose last heartbeat is older than this counts as stopped.
const SERVICE_TIMEOUT: Millis = 15_000;

/// Changes with the release, and with the rules and the state reader between releases.
pub fn format_analyzer_version() -> String {
    format!("{} (rules {RULES_VERSION}, reader {})", env!("CARGO_PKG_VERSION"), StateDiffer::VERSION)
}

/// Fails if `stored` is from another release, since this process could then claim no job.
pub fn check_analyzer_version(stored: &StoredSettings) -> anyhow::Result<()> {
    let (stored, own) = (&stored.analyzer_version, format_analyzer_version());
    anyhow::ensure!(
        *stored == own,
        "the service on this database runs tfchurn {stored}, and this is {own}: use the same release"
    );
    Ok(())
}

impl Worker {
    fn get_own_settings(&self) -> StoredSettings {
        StoredSettings {
            analysis: self.settings.get_analysis_settings(),
            analyzer_version: format_analyzer_version(),
            reader_version: StateDiffer::VERSION.into(),
            is_provisional: false,
        }
    }

    fn is_own_settings(&self, stored: &StoredSettings) -> bool {
        *stored == StoredSettings { reader_version: stored.reader_version, ..self.get_own_settings() }
    }

    /// The settings that jobs use now.
    pub(super) async fn load_settings(&self) -> anyhow::Result<StoredSettings> {
        Ok(self.store.load_settings().await?.map_or_else(|| self.get_own_settings(), |(stored, _)| stored))
    }

    /// Makes this service's settings the database's. In a rolling restart, the newest replica's settings thus apply
    /// on all replicas at once.
    pub async fn start_service(&self) -> anyhow::Result<()> {
        // The heartbeat comes first too, so that no other replica finds the new settings without a running service.
        self.store.record_service_heartbeat(0).await?;
        self.store.publish_settings(&self.get_own_settings()).await?;
        self.store.record_service_heartbeat(0).await
    }

    /// Records a heartbeat for the stored settings if they are this service's, or replaces them if theirs has stopped.
    pub(super) async fn maintain_service_settings(&self) -> anyhow::Result<()> {
        match self.store.load_settings().await? {
            Some((stored, _)) if self.is_own_settings(&stored) => self.store.record_service_heartbeat(0).await,
            Some((_, Some(idle_time))) if idle_time < SERVICE_TIMEOUT => Ok(()),
            _ => self.start_service().await,
        }
    }

    /// Marks the service with these settings as stopped. Another replica with the same ones undoes that.
    pub async fn stop_service(&self) -> anyhow::Result<()> {
        if self.is_own_settings(&self.load_settings().await?) {
            self.store.record_service_heartbeat(SERVICE_TIMEOUT).await?;
        }
        Ok(())
    }

    /// Publishes as much of this `scan`'s settings as it may. Returns a warning if its config file is overruled.
    pub(super) async fn apply_scan_settings(&self) -> anyhow::Result<Option<&'static str>> {
        let own = self.get_own_settings();
        let Some((stored, service_idle_time)) = self.store.load_settings().await? else {
            return self.store.publish_settings(&own).await.map(|()| None);
        };
        let is_service_running = service_idle_time.is_some_and(|idle_time| idle_time < SERVICE_TIMEOUT);
        if is_service_running {
            check_analyzer_version(&stored)?;
        }
        let mut new = own.clone();
        if is_service_running || !self.settings.is_from_file {
            (new.analysis, new.is_provisional) = (stored.analysis.clone(), stored.is_provisional);
        } else if service_idle_time.is_some() {
            // Compaction cannot be undone, so even a stopped service keeps its retention.
            new.analysis.retention = stored.analysis.retention.clone();
        }
        if new != stored {
            self.store.publish_settings(&new).await?;
        }
        const WARNING: &str = "this database belongs to `tfchurn serve`, whose `thresholds`, `retention` and `plans` \
                               settings overrule those in the config file";
        Ok((self.settings.is_from_file && new.analysis != own.analysis).then_some(WARNING))
    }
}
