//! The source, database and config arguments that `scan`, `serve` and `doctor` share.

use std::sync::Arc;

use indicatif::ProgressBar;

use super::common::{ConfigArgs, DatabaseArgs};
use super::key::KeyArgs;
use crate::config::{Age, Glob, Settings};
use crate::jobs::{Worker, WorkerOptions};
use crate::source::open_sources;
use crate::store::{DatabaseLocation, Store};

pub const DEFAULT_INTERVAL: &str = "5m";

#[derive(Debug, clap::Args)]
pub struct WatchArgs {
    /// gs://BUCKET[/PREFIX], a folder or a file, holding states, locks or plans
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<String>,
    /// Read only this much history, such as 30d [default: all]
    #[arg(long, env = "TFCHURN_SINCE", value_name = "AGE")]
    since: Option<Age>,
    /// Read only objects whose names match; `*` crosses slashes
    #[arg(long, value_name = "GLOB")]
    include: Vec<Glob>,
    /// Leave out objects whose names match
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<Glob>,
    #[command(flatten)]
    pub database: DatabaseArgs,
    #[command(flatten)]
    pub key: KeyArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl WatchArgs {
    pub fn load_settings(&self) -> anyhow::Result<Arc<Settings>> {
        let mut settings = self.config.load()?;
        settings.include.extend(self.include.iter().cloned());
        settings.exclude.extend(self.exclude.iter().cloned());
        Ok(Arc::new(settings))
    }

    pub async fn create_worker(
        &self,
        settings: &Arc<Settings>,
        database: &DatabaseLocation,
        interval: Age,
        progress: ProgressBar,
    ) -> anyhow::Result<Arc<Worker>> {
        let sources = open_sources(&self.sources, &settings.reading)?;
        let store = Store::open(database).await?;
        let options = WorkerOptions {
            since: self.since,
            interval,
            is_persistent: !matches!(database, DatabaseLocation::Memory),
            progress,
        };
        Worker::new(store, self.key.load_or_create_key(database)?, Arc::clone(settings), sources, options).await
    }
}

/// Resolves on SIGTERM or Ctrl-C. The handlers are in place when this returns.
pub fn listen_for_stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        Ok(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
