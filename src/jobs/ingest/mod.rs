//! The `ingest` job: adds the new state versions and operations of one workspace to its ledger.

mod batch;
mod download_plan;
mod skipped;

use std::sync::Arc;

use tfchurn_analysis::facts::Millis;
use tfchurn_analysis::history::SkipReason;

use super::Worker;
use crate::source::{Source, WorkspaceListing};
use crate::store::{Diagnostics, IngestInput, IngestProgress, IngestResult, Job, LedgerIndex, StateVersion, records};
use batch::{IngestBatch, Interruption};
use download_plan::{DownloadOptions, DownloadPlan, adopt_stored_keys};
use skipped::{describe_skipped, list_skipped};

/// The inputs of one ingest job.
struct IngestContext<'a> {
    worker: &'a Arc<Worker>,
    job: &'a Job,
    source: &'a Arc<dyn Source>,
    input: &'a IngestInput,
    ledger: &'a LedgerIndex,
    listing: &'a WorkspaceListing,
}

impl Worker {
    pub(super) async fn ingest_workspace(self: &Arc<Self>, job: &Job) -> anyhow::Result<()> {
        let (store, id, source) = (&self.store, job.get_workspace_id(), self.get_source(&job.source)?);
        let Some(mut input) = store.load_ingest_input(id).await? else { return store.finish_job(job).await };
        let mut listing = input.decode_listing()?;
        if input.reread_count > 0 && store.discard_undecodable_records(job, &listing).await? {
            (input.compacted_through, input.thinned_through) = (None, None);
        }
        let ledger = if input.ingest_count > 0 { store.load_ledger_index(id).await? } else { LedgerIndex::default() };
        adopt_stored_keys(&mut listing, &ledger);

        let context = IngestContext { worker: self, job, source, input: &input, ledger: &ledger, listing: &listing };
        let (cutoff, mut batch) = context.download().await?;
        let differ = batch.differ.take();
        let mut result = summarize_batch(&**source, &input, ledger, &listing, cutoff, batch);
        let has_new_skips = result.entries.states.values().any(|stored| !stored.was_read());
        for problem in
            result.diagnostics.problems.iter().filter(|_| has_new_skips || result.progress == IngestProgress::Failed)
        {
            tracing::warn!(state = job.target, problem, "cannot read");
        }
        let (states, locks) = (result.entries.states.len(), result.entries.operations.len());
        tracing::debug!(state = job.target, states, locks, progress = ?result.progress, "read");
        if result.progress != IngestProgress::Paused {
            self.options.progress.inc(listing.count_entries().saturating_sub(states + locks) as u64);
        }
        let last_read = result.entries.states.iter().rfind(|(_, stored)| stored.was_read());
        if let Some(((created, _), differ)) = last_read.map(|(key, _)| *key).zip(differ)
            && (self.options.is_persistent || !result.progress.has_reached_end())
        {
            let encode = move || differ.create_snapshot().map(|snapshot| (created, records::encode(&snapshot)));
            result.snapshot = self.resources.run_blocking(encode).await?;
        }
        store.commit_ingest(job, &input, result).await
    }
}

impl IngestContext<'_> {
    /// Returns the time from which versions are read, and the batch.
    async fn download(&self) -> anyhow::Result<(Millis, IngestBatch)> {
        let (retries_denied, mut newly_denied) = (self.is_denial_lifted().await, None);
        let since = self.worker.options.since.map(|age| self.job.started_at.saturating_sub(age.as_millis()));
        loop {
            let is_restricted = move |key, details: Option<&str>| {
                self.source.get_restriction(details).is_some() || Some(key) == newly_denied
            };
            let options = DownloadOptions { since, retries_denied, is_restricted: &is_restricted };
            let plan = DownloadPlan::new(self.input, self.ledger, self.listing, &options);
            let mut batch = self.read_batch(&plan).await?;
            if let Some(interruption) = &mut batch.interruption {
                // The stored facts of a newly denied version stay, and a second attempt starts after it.
                if interruption.is_newly_denied && newly_denied.is_none() {
                    newly_denied = self.find_newly_denied().await;
                    if newly_denied.is_some() {
                        continue;
                    }
                }
                if let Some(first) = plan.states.first().filter(|_| batch.differ.is_none()) {
                    interruption.at = interruption.at.min(first.created);
                }
            }
            return Ok((plan.cutoff, batch));
        }
    }
}

/// Works out the workspace's header and problems from `ledger` with `batch` added.
fn summarize_batch(
    source: &dyn Source,
    input: &IngestInput,
    mut ledger: LedgerIndex,
    listing: &WorkspaceListing,
    cutoff: Millis,
    batch: IngestBatch,
) -> IngestResult {
    let without_facts = |stored: &StateVersion| StateVersion {
        id: stored.id.clone(),
        skip_reason: stored.skip_reason.clone(),
        facts: None,
        ..*stored
    };
    ledger.states.extend(batch.entries.states.iter().map(|(key, stored)| (*key, without_facts(stored))));
    ledger.operations.extend(batch.entries.operations.clone());
    let skipped = list_skipped(&ledger, listing);
    let progress = match &batch.interruption {
        Some(Interruption { error: Some(_), .. }) => IngestProgress::Failed,
        Some(_) => IngestProgress::Paused,
        None if skipped.iter().any(|(_, reason)| matches!(reason, SkipReason::Denied(_))) => {
            IngestProgress::PartlyDenied
        }
        None => IngestProgress::Complete,
    };
    let (read_watermark, error) = batch.interruption.map(|interruption| (interruption.at, interruption.error)).unzip();
    let mut problems = describe_skipped(source, &skipped);
    problems.extend(error.flatten());
    let last_version_end = listing.states.last().map_or(Some(listing.listed_at), |version| version.ended);
    let first_keys = ledger.states.keys().next().into_iter().chain(ledger.operations.keys().next());
    IngestResult {
        entries: batch.entries,
        snapshot: None,
        progress,
        diagnostics: Diagnostics { problems, notices: Vec::new() },
        read_since: cutoff,
        read_watermark,
        deleted_at: last_version_end.map(|end| input.deleted_at.unwrap_or(end)),
        started_at: first_keys.map(|key| key.0).min(),
        migrated_at: ledger.find_migration_time(),
        is_unreadable: ledger.states.values().next_back().is_some_and(|stored| !stored.was_read()),
    }
}
