//! Downloads a workspace's new operations and state versions in order, and turns them into ledger entries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt, stream};
use tfchurn_analysis::facts::Millis;
use tfchurn_analysis::facts::state::{StateDiffer, StateFacts};
use tfchurn_analysis::history::{SkipReason, StateEntry};
use tfchurn_formats::content;
use tfchurn_formats::limits::MAX_OBJECT_BYTES;
use tokio_util::task::AbortOnDropHandle;

use super::IngestContext;
use super::download_plan::DownloadPlan;
use crate::jobs::resources::{MAX_PREFETCH, PANIC_MESSAGE};
use crate::source::{FetchError, Operation, Source, Version};
use crate::store::{LedgerIndex, StateVersion, StoredOperation};

/// After this long, or with this many bytes of new entries, a job commits and lets other workspaces go first.
const MAX_BATCH_DURATION: Duration = Duration::from_secs(20);
const MAX_BATCH_BYTES: usize = 16 << 20;
/// A smaller state is usually decoded in less time than it takes to hand it to another thread.
const MAX_INLINE_DECODE_BYTES: usize = 1 << 20;

/// The content, or why the ledger will have none. The outer `Err` is a transient failure.
type Download<T> = Result<Result<T, SkipReason>, String>;

/// Why a batch ended early.
pub struct Interruption {
    /// The time of the first version that it did not read.
    pub at: Millis,
    /// `None` if the batch reached its limit.
    pub error: Option<String>,
    /// A version that was read before is denied now.
    pub is_newly_denied: bool,
}

#[derive(Default)]
pub struct IngestBatch {
    pub entries: LedgerIndex,
    /// Holds the last state that was read, if its snapshot should be stored.
    pub differ: Option<StateDiffer>,
    pub interruption: Option<Interruption>,
}

/// Awaits `fetch` unless the settings restrict it, and sorts its errors into permanent and transient ones.
async fn download<T>(
    source: &dyn Source,
    details: Option<&str>,
    is_noncurrent: bool,
    fetch: impl Future<Output = Result<T, FetchError>>,
) -> Download<T> {
    if source.get_restriction(details).is_some() {
        return Ok(Err(SkipReason::Disallowed));
    }
    match fetch.await {
        Ok(content) => Ok(Ok(content)),
        Err(FetchError::NotFound) => Ok(Err(SkipReason::NotFound)),
        Err(FetchError::Undecodable(message)) => Ok(Err(SkipReason::Undecodable(message))),
        // If the live version is denied, the whole workspace is, and reading stops.
        Err(FetchError::Denied(message)) if is_noncurrent => Ok(Err(SkipReason::Denied(message))),
        Err(FetchError::Denied(message) | FetchError::Failed(message)) => Err(message),
    }
}

/// The results of `start` for `items` in order, with up to `limit` of them running while the caller works.
fn prefetch<I, T: Send + 'static, F: Future<Output = Download<T>> + Send + 'static>(
    items: Vec<I>,
    limit: usize,
    start: impl Fn(I) -> F,
) -> impl Stream<Item = Download<T>> {
    let tasks = stream::iter(items).map(move |item| AbortOnDropHandle::new(tokio::spawn(start(item))));
    tasks.buffered(limit).map(|joined| joined.unwrap_or_else(|_| Err(PANIC_MESSAGE.to_owned())))
}

impl IngestContext<'_> {
    pub(super) async fn read_batch(&self, plan: &DownloadPlan<'_>) -> anyhow::Result<IngestBatch> {
        let slot_count = (plan.operations.len() + plan.states.len()).min(MAX_PREFETCH);
        let _slots = self.worker.resources.download_slots.acquire_many(slot_count as u32).await?;
        let mut batch = IngestBatch::default();
        batch.entries.operations.extend(plan.ended_operations.iter().cloned());
        batch.interruption = self.read_operations(&plan.operations, &mut batch.entries).await;
        // A state write is stored only with the operation that says what it is.
        if batch.interruption.is_none() && (!plan.states.is_empty() || self.input.reread_count > 0) {
            self.read_states(plan, &mut batch).await?;
        }
        Ok(batch)
    }

    async fn read_operations(&self, operations: &[&Operation], entries: &mut LedgerIndex) -> Option<Interruption> {
        let deadline = Instant::now() + MAX_BATCH_DURATION;
        let mut downloads =
            prefetch(operations.iter().copied().cloned().collect(), 2 * MAX_PREFETCH, |operation: Operation| {
                let (source, url) = (Arc::clone(self.source), self.job.target.clone());
                async move {
                    let fetch = source.read_operation(&url, &operation);
                    download(&*source, operation.details.as_deref(), operation.ended.is_some(), fetch).await
                }
            });
        for operation in operations {
            let interrupt = |error| Some(Interruption { at: operation.started, error, is_newly_denied: false });
            if Instant::now() > deadline {
                return interrupt(None);
            }
            let lock = match downloads.next().await? {
                Ok(lock) => lock,
                Err(error) => return interrupt(Some(error)),
            };
            self.worker.options.progress.inc(1);
            let stored = StoredOperation { id: operation.id.clone(), ended: operation.ended, lock };
            entries.operations.insert(operation.sort_key(), stored);
        }
        None
    }

    async fn read_states(&self, plan: &DownloadPlan<'_>, batch: &mut IngestBatch) -> anyhow::Result<()> {
        let (worker, id) = (self.worker, self.job.get_workspace_id());
        let snapshot = match self.ledger.states.iter().rfind(|(_, stored)| stored.was_read()) {
            Some((key, _)) if !plan.is_rewind => worker.store.load_snapshot(id, *key).await?,
            _ => None,
        };
        let base = plan.base.filter(|_| snapshot.is_none());
        let versions: Vec<Version> = base.into_iter().chain(plan.states.iter().copied()).cloned().collect();
        let max_size =
            versions.iter().map(|version| version.size).filter(|size| *size <= MAX_OBJECT_BYTES).fold(1, u64::max);
        // Two large downloads saturate the network. Small ones need many in flight to hide the latency.
        let limit = (worker.resources.get_budget_bytes() / 32 / max_size).clamp(2, MAX_PREFETCH as u64);
        let _permit = worker.resources.reserve_memory(max_size * (limit.min(versions.len() as u64) + 2)).await?;
        let mut downloads = prefetch(versions.clone(), limit as usize, |version| self.download_state(version));

        let (mut differ, mut batch_bytes) = (StateDiffer::new(worker.key.clone(), snapshot), 0);
        let (deadline, can_pause) =
            (Instant::now() + MAX_BATCH_DURATION, !plan.is_rewind && self.input.reread_count == 0);
        for (index, version) in versions.into_iter().enumerate() {
            let (key, at) = (version.sort_key(), version.created);
            if index > 1 && can_pause && (batch_bytes > MAX_BATCH_BYTES || Instant::now() > deadline) {
                batch.interruption = Some(Interruption { at, error: None, is_newly_denied: false });
                break;
            }
            let mut entry = StateEntry {
                created: at,
                sequence: key.1,
                is_baseline: at < plan.cutoff,
                facts: Err(SkipReason::NotFound),
            };
            let mut outcome = downloads.next().await.unwrap_or(Ok(Err(SkipReason::NotFound)));
            worker.options.progress.inc(1);
            let stored = match &mut outcome {
                Ok(Ok(bytes)) => {
                    let old =
                        if index == 0 && base.is_some() { Some(worker.store.load_state(id, key).await?) } else { None };
                    let stored;
                    (differ, stored) = self.decode_state(differ, &version, std::mem::take(bytes), entry, old).await?;
                    Some(stored)
                }
                Ok(Err(reason)) => {
                    entry.facts = Err(reason.clone());
                    Some(StateVersion::encode(version.id, &entry))
                }
                Err(_) => None,
            };
            // A failure must not replace facts that are stored.
            let had_facts = self.ledger.states.get(&key).is_some_and(StateVersion::was_read);
            let Some(stored) = stored.filter(|stored| stored.was_read() || !had_facts) else {
                const MESSAGE: &str = "a version that was read before cannot be read again; the next pass tries again";
                let is_newly_denied = matches!(outcome, Ok(Err(SkipReason::Denied(_))));
                let error = Some(outcome.err().unwrap_or_else(|| MESSAGE.into()));
                batch.interruption = Some(Interruption { at, error, is_newly_denied });
                if plan.is_rewind {
                    // Half a rewind would count some changes twice.
                    batch.entries.states.clear();
                    return Ok(());
                }
                break;
            };
            batch_bytes += stored.facts.as_ref().map_or(0, Vec::len);
            batch.entries.states.insert(key, stored);
        }
        batch.differ = Some(differ);
        Ok(())
    }

    fn download_state(&self, version: Version) -> impl Future<Output = Download<Vec<u8>>> + use<> {
        let (worker, source, url) = (Arc::clone(self.worker), Arc::clone(self.source), self.job.target.clone());
        async move {
            let fetch = async {
                if version.size > MAX_OBJECT_BYTES {
                    let limit = bytesize::ByteSize(MAX_OBJECT_BYTES);
                    return Err(FetchError::Undecodable(format!("it is larger than the limit of {limit}")));
                }
                source.read(&url, &version, None, &worker.resources.buffers).await
            };
            download(&*source, version.details.as_deref(), version.ended.is_some(), fetch).await
        }
    }

    /// Compares the state in `bytes` with the previous one, and encodes `entry` with the result. `stored_base` is the
    /// stored entry of a version that is read again only for the next to be compared with.
    async fn decode_state(
        &self,
        mut differ: StateDiffer,
        version: &Version,
        mut bytes: Vec<u8>,
        mut entry: StateEntry,
        stored_base: Option<StateEntry>,
    ) -> anyhow::Result<(StateDiffer, StateVersion)> {
        let is_inline = bytes.len() < MAX_INLINE_DECODE_BYTES && !content::is_gzip(&bytes);
        let (id, resources) = (version.id.clone(), &self.worker.resources);
        let work = move || {
            let facts = differ.read_next_version(entry.sequence, entry.created, &mut bytes);
            entry.facts = facts.map_err(|error| SkipReason::Undecodable(error.to_string()));
            // The base keeps its deltas. Its instance list brings the identities up to date with the key and the reader.
            if let (Ok(new), Some(StateEntry { facts: Ok(old), is_baseline: baseline, .. })) =
                (&mut entry.facts, stored_base)
            {
                (*new, entry.is_baseline) = (StateFacts { instances: new.instances.take(), ..old }, baseline);
            }
            (StateVersion::encode(id, &entry), differ, bytes)
        };
        let (stored, differ, spent_buffer) = if is_inline { work() } else { resources.run_blocking(work).await? };
        resources.buffers.recycle(spent_buffer);
        Ok((differ, stored))
    }
}
