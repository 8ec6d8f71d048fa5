//! The `list` job: polls a source, and enqueues what is new in it.

use std::sync::LazyLock;

use prometheus::{Histogram, IntCounterVec, register_gauge, register_histogram, register_int_counter_vec};

use super::Worker;
use crate::config::Age;
use crate::source::poll::{ObjectChanges, PollOptions, poll_source};
use crate::store::Job;

static PASSES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("tfchurn_passes_total", "Listings of a source by this process.", &["outcome"])
        .expect("a new name")
});
static PASS_SECONDS: LazyLock<Histogram> = LazyLock::new(|| {
    let buckets = vec![0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0];
    register_histogram!("tfchurn_pass_duration_seconds", "How long a listing of a source took.", buckets)
        .expect("a new name")
});

/// Creates the series at zero, so that the first increase is visible.
pub fn register_metrics(interval: Age) {
    ["ok", "error"].into_iter().for_each(|outcome| drop(PASSES.with_label_values(&[outcome])));
    LazyLock::force(&PASS_SECONDS);
    crate::source::register_metrics();
    if let Ok(gauge) = register_gauge!("tfchurn_interval_seconds", "The time between passes.") {
        gauge.set(interval.to_duration().as_secs_f64());
    }
}

pub fn count_pass(is_success: bool) {
    PASSES.with_label_values(&[if is_success { "ok" } else { "error" }]).inc();
}

impl Worker {
    pub(super) async fn list_source(&self, job: &Job) -> anyhow::Result<()> {
        let _timer = PASS_SECONDS.start_timer();
        let outcome = self.poll_and_commit(job).await;
        count_pass(matches!(outcome, Ok(true)));
        outcome.map(drop)
    }

    /// Returns whether the source could be listed.
    async fn poll_and_commit(&self, job: &Job) -> anyhow::Result<bool> {
        let (store, url, source) = (&self.store, job.target.as_str(), &**self.get_source(&job.target)?);
        let (known, sweep_state) = (store.load_known_workspaces(url).await?, store.load_sweep_state(url).await?);
        let options = PollOptions {
            sweep_every: self.settings.reading.sweep_every.get(),
            interval: self.options.interval.as_millis(),
            max_age: self.options.since.map(Age::as_millis),
        };
        let polled = match poll_source(source, &self.selection, &known, sweep_state, options).await {
            Ok(polled) => polled,
            Err(error) => {
                tracing::warn!(source = url, %error, "cannot list");
                return store.commit_failed_listing(job, &error.to_string()).await.map(|()| false);
            }
        };
        let objects = if polled.other_objects.has_changed {
            polled.other_objects.diff(&store.load_known_objects(url).await?, source, &self.selection)
        } else {
            ObjectChanges::default()
        };
        let (changed_workspaces, new_objects) = (polled.changed_workspaces.len(), objects.added.len());
        let entry_count: usize = polled.changed_workspaces.iter().map(|changed| changed.listing.count_entries()).sum();
        self.options.progress.inc_length((new_objects + entry_count) as u64);
        let sweep = polled.other_objects.is_complete;
        store.commit_listing(job, polled, objects).await?;
        tracing::info!(source = url, changed_workspaces, new_objects, sweep, "listed");
        Ok(true)
    }
}
