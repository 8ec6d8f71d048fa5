//! Claims due jobs up to each kind's limit, runs them concurrently, and records their failures.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::Worker;
use super::resources::PANIC_MESSAGE;
use super::settings::format_analyzer_version;
use crate::store::{Job, JobKind};

/// How long a kind that had no due job is not polled, while other jobs run.
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The number of objects that one task inspects and commits together.
const INSPECT_BATCH_SIZE: usize = 16;

/// The tasks of one kind of job.
struct JobPool {
    kind: JobKind,
    batch_size: usize,
    free_task_count: usize,
    next_poll_at: Instant,
}

impl Worker {
    fn create_pools(&self) -> [JobPool; 6] {
        let download_limit = self.sources.values().map(|source| source.get_concurrency()).fold(32, usize::max);
        [
            (JobKind::List, 1, download_limit / 4),
            (JobKind::Inspect, INSPECT_BATCH_SIZE, download_limit / INSPECT_BATCH_SIZE),
            (JobKind::Ingest, 1, download_limit / 4),
            (JobKind::Link, 1, 1),
            // One more than there are CPUs, so that a commit leaves none idle.
            (JobKind::Analyze, 1, self.resources.cpu_count + 1),
            (JobKind::MatchOwners, 1, 1),
        ]
        .map(|(kind, batch_size, free_task_count)| JobPool {
            kind,
            batch_size,
            free_task_count,
            next_poll_at: Instant::now(),
        })
    }

    /// Runs jobs until none is running or due. It claims only what it can start, which leaves the rest to other replicas.
    pub(super) async fn run_due_jobs(self: &Arc<Self>) -> anyhow::Result<()> {
        let (mut pools, mut tasks, analyzer_version) = (self.create_pools(), JoinSet::new(), format_analyzer_version());
        let mut first_error = None;
        loop {
            let (now, is_idle) = (Instant::now(), tasks.is_empty());
            let can_poll = |pool: &JobPool| pool.free_task_count > 0 && (is_idle || pool.next_poll_at <= now);
            let mut due_kinds = Vec::new();
            // Running jobs go on after an error, and the loop ends with the last of them.
            if pools.iter().any(can_poll) && !(is_idle && first_error.is_some()) {
                match self.store.list_due_kinds().await {
                    Ok(kinds) => due_kinds = kinds,
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
            for (index, pool) in pools.iter_mut().enumerate().filter(|(_, pool)| can_poll(pool)) {
                if !due_kinds.contains(&pool.kind) {
                    pool.next_poll_at = now + IDLE_POLL_INTERVAL;
                    continue;
                }
                let (kind, limit) = (pool.kind, pool.free_task_count * pool.batch_size);
                let jobs = self.store.claim_jobs(kind, limit, &analyzer_version).await.unwrap_or_else(|error| {
                    first_error.get_or_insert(error);
                    Vec::new()
                });
                if jobs.len() < limit {
                    pool.next_poll_at = Instant::now() + IDLE_POLL_INTERVAL;
                }
                for batch in jobs.chunks(pool.batch_size).map(<[Job]>::to_vec) {
                    let worker = Arc::clone(self);
                    tasks.spawn(async move { (index, worker.run_batch(kind, &batch).await) });
                    pool.free_task_count -= 1;
                }
            }
            if tasks.is_empty() {
                self.resources.buffers.clear();
                return first_error.map_or(Ok(()), Err);
            }
            let first_finished = timeout(IDLE_POLL_INTERVAL, tasks.join_next()).await.ok().flatten();
            for finished in first_finished.into_iter().chain(std::iter::from_fn(|| tasks.try_join_next())) {
                let (index, outcome) = finished?;
                pools[index].free_task_count += 1;
                first_error = first_error.or(outcome.err());
            }
        }
    }

    /// Runs `jobs`, which are all of `kind`. It fails only if their failure cannot be recorded.
    async fn run_batch(self: &Arc<Self>, kind: JobKind, jobs: &[Job]) -> anyhow::Result<()> {
        let work = async {
            match kind {
                JobKind::List => self.list_source(&jobs[0]).await,
                JobKind::Inspect => self.inspect_objects(jobs).await,
                JobKind::Ingest => self.ingest_workspace(&jobs[0]).await,
                JobKind::Link => self.link_plans(&jobs[0]).await,
                JobKind::Analyze => self.analyze_workspace(&jobs[0]).await,
                JobKind::MatchOwners => self.match_owners(&jobs[0]).await,
                JobKind::Report => unreachable!("`report::schedule` claims its own jobs"),
            }
        };
        let message = match self.store.run_with_heartbeat(jobs, AssertUnwindSafe(work).catch_unwind()).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) if error.is::<crate::store::records::DecodeError>() => {
                format!("{error:#}. `tfchurn reread` replaces what cannot be decoded")
            }
            Ok(Err(error)) => format!("{error:#}"),
            Err(_) => PANIC_MESSAGE.to_owned(),
        };
        for job in jobs {
            tracing::error!(%kind, target = job.target, attempts = job.attempts, error = message, "a job failed");
            self.store.fail_job(job, &message).await?;
        }
        Ok(())
    }
}
