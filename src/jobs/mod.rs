//! Runs the jobs that take a source's objects to findings. `scan` runs them once, and `serve` continuously.
//!
//! ```text
//! list ─┬─> ingest ──────────┬─> analyze <─> match-owners
//!       └─> inspect ─> link ─┘
//! ```
//!
//! Each job takes its input from the database and leaves its result there, so any replica can run any job.

mod analyze;
mod dispatch;
mod ingest;
mod inspect;
mod link;
mod list;
mod resources;
mod schedule;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use indicatif::ProgressBar;
use tfchurn_analysis::facts::FingerprintKey;
use tokio::time::timeout;

use crate::config::{Age, Settings};
use crate::source::{Selection, Source};
use crate::store::Store;
pub use analyze::rekey;
use resources::Resources;

pub const WRONG_KEY: &str = "the fingerprint key is not the one that this database was written with. Give that key in \
                             TFCHURN_KEY or --key-file; every replica needs the same one. If it is lost, `tfchurn \
                             rekey` keeps the counts and goes on with a new key";

pub struct Worker {
    store: Store,
    key: FingerprintKey,
    settings: Arc<Settings>,
    sources: BTreeMap<String, Arc<dyn Source>>,
    selection: Arc<Selection>,
    options: WorkerOptions,
    resources: Resources,
}

pub struct WorkerOptions {
    pub since: Option<Age>,
    /// The time between passes.
    pub interval: Age,
    /// The database outlives the process. If not, snapshots, run rows and compaction are skipped.
    pub is_persistent: bool,
    pub progress: ProgressBar,
}

impl Worker {
    pub async fn new(
        store: Store,
        key: FingerprintKey,
        settings: Arc<Settings>,
        sources: Vec<Arc<dyn Source>>,
        options: WorkerOptions,
    ) -> anyhow::Result<Arc<Self>> {
        anyhow::ensure!(store.initialize_or_verify_key(&key).await?, WRONG_KEY);
        let sources: BTreeMap<_, _> = sources.into_iter().map(|source| (source.url().to_owned(), source)).collect();
        let (include, exclude) = (settings.include.clone(), settings.exclude.clone());
        let selection = Arc::new(Selection { sources: sources.keys().cloned().collect(), include, exclude });
        let (store, resources) =
            (store.register_sources(Arc::clone(&selection)).await?, Resources::new(&settings.reading));
        Ok(Arc::new(Self { store, key, settings, sources, selection, options, resources }))
    }

    /// The store, limited to this worker's sources.
    pub fn get_store(&self) -> &Store {
        &self.store
    }

    /// Releases unfinished jobs and closes the database. If the database does not answer, the leases expire.
    pub async fn stop(&self) {
        let _ = timeout(Duration::from_secs(3), self.store.release_leases()).await;
        let _ = timeout(Duration::from_secs(10), self.store.close()).await;
    }

    /// The source of this worker that is or contains the source `url`.
    fn get_source(&self, url: &str) -> anyhow::Result<&Arc<dyn Source>> {
        let source = self.selection.find_source(url).and_then(|own| self.sources.get(own));
        source.with_context(|| format!("{url} is not a source of this process"))
    }
}
