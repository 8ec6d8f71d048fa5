//! The job queue that all replicas share.
//!
//! A claim is a lease that its holder renews, timed by the database's clock. The transaction that stores a job's result
//! also completes the job, and does nothing once another process has taken the lease over. A row lock would hold a
//! connection for the length of each download, and SQLite has none.
//!
//! To avoid deadlocks, a transaction changes a workspace's job before the workspace's other rows.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use itertools::Itertools;
use sqlx::FromRow;
use strum::IntoEnumIterator;
use tfchurn_analysis::facts::Millis;

use super::db::{Tx, row, sql};
use super::{Store, WorkspaceId, hash_text};

const LEASE_DURATION: Millis = 20_000;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(4);
/// How long a running job delays the jobs that wait for its kind, so that a stalled download delays nothing for long.
const MAX_PREREQUISITE_AGE: Millis = 10_000;
/// From this attempt on, a job whose lease keeps expiring gets longer leases and is reported.
pub(super) const CRASH_LOOP_ATTEMPTS: i64 = 4;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::IntoStaticStr,
    strum::EnumIter,
    strum::EnumString
)]
#[strum(serialize_all = "kebab-case")]
pub enum JobKind {
    /// Lists a source, and enqueues what is new.
    List,
    /// Identifies an object, and stores the plans in it.
    Inspect,
    /// Adds a workspace's new state versions and operations to its ledger.
    Ingest,
    /// Assigns plans to workspaces.
    Link,
    /// Turns a workspace's ledger and plans into runs and findings, and compacts them.
    Analyze,
    /// Finds the cloud objects that two workspaces change.
    MatchOwners,
    /// Sends the report on one channel.
    Report,
}

impl JobKind {
    /// The kinds whose results a job of this kind uses, and how long it waits for them at most.
    ///
    /// A job that runs early is enqueued again, so this only saves work and avoids a finding that a plan would explain.
    fn get_prerequisites(self) -> Option<(&'static [Self], Millis)> {
        match self {
            Self::Link => Some((&[Self::List, Self::Inspect, Self::Ingest], 60_000)),
            Self::Analyze => Some((&[Self::List, Self::Inspect, Self::Link], 300_000)),
            Self::MatchOwners => Some((&[Self::Ingest, Self::Analyze], 60_000)),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct JobRequest {
    pub id: i64,
    pub kind: JobKind,
    /// The URL of the source, object or state, or the name of the report's channel.
    pub target: String,
    /// Empty for a job that any process may run.
    pub source: String,
}

impl JobRequest {
    /// A workspace has one job at a time, so its ledger never changes while it is analyzed.
    pub fn for_workspace(kind: JobKind, state: &str, source: &str) -> Self {
        Self { id: WorkspaceId::from_state_url(state).0, kind, target: state.into(), source: source.into() }
    }

    pub fn for_source(source: &str) -> Self {
        Self { source: source.into(), ..Self::for_service(JobKind::List, source) }
    }

    pub fn for_service(kind: JobKind, target: &str) -> Self {
        Self { id: hash_text(&format!("{kind} {target}")), kind, target: target.into(), source: String::new() }
    }
}

/// A claimed job.
#[derive(Debug, Clone, FromRow)]
pub struct Job {
    pub id: i64,
    pub target: String,
    pub source: String,
    pub attempts: i64,
    pub enqueued_at: Millis,
    /// The database's time at the claim.
    pub started_at: Millis,
    lease_token: i64,
    request_count: i64,
}

impl Job {
    pub fn get_workspace_id(&self) -> WorkspaceId {
        WorkspaceId(self.id)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Completion {
    Done,
    /// The job's inputs changed while it ran, and it runs again.
    Requeued,
    /// Another process has the job, so the transaction must not commit.
    LeaseLost,
}

/// Issues lease tokens that share their upper half, so that a process can release all its leases at once.
pub struct LeaseTokens {
    base: i64,
    issued_count: AtomicU32,
}

impl Default for LeaseTokens {
    fn default() -> Self {
        let random = getrandom::u32().expect("the operating system gives random bytes");
        Self { base: i64::from(random >> 1) << 32, issued_count: AtomicU32::new(0) }
    }
}

/// Ends an `INSERT INTO jobs`. A pending ingest absorbs a request to analyze, since it makes that request itself.
const ON_JOB_CONFLICT: &str = "
    ON CONFLICT (id) DO UPDATE
    SET kind = excluded.kind, source = excluded.source, request_count = jobs.request_count + 1,
        run_at = CASE WHEN jobs.lease_token IS NULL AND jobs.run_at > {now} THEN {now} ELSE jobs.run_at END
    WHERE jobs.kind <> 'ingest' OR excluded.kind = 'ingest'";
const INSERT_JOBS: &str = "INSERT INTO jobs (id, kind, target, source, run_at, enqueued_at, updated_at)";

pub(super) async fn enqueue_jobs(tx: &mut Tx, requests: Vec<JobRequest>) -> anyhow::Result<()> {
    let requests = requests.into_iter().sorted_by_key(|request| request.id).dedup_by(|a, b| a.id == b.id);
    let rows = requests.map(|job| row![job.id, <&str>::from(job.kind), job.target, job.source]).collect();
    let select =
        "SELECT column1, column2, column3, column4, {now}, {now}, {now} FROM (VALUES {rows}) AS new WHERE true";
    Ok(tx.execute_rows(&format!("{INSERT_JOBS} {select} {ON_JOB_CONFLICT}"), rows).await?)
}

/// The statement that enqueues a job of `kind` for each row of `workspaces` that meets the SQL `condition`.
pub(super) fn format_workspace_enqueue(kind: JobKind, condition: &str) -> String {
    format!(
        "{INSERT_JOBS} SELECT id, '{kind}', state, source, {{now}}, {{now}}, {{now}} FROM workspaces
         WHERE {condition} ORDER BY id {ON_JOB_CONFLICT}"
    )
}

/// Deletes `job`, or releases it if it was enqueued again while it ran.
pub(super) async fn complete_job(tx: &mut Tx, job: &Job) -> anyhow::Result<Completion> {
    let delete = "DELETE FROM jobs WHERE id = $1 AND lease_token = $2 AND request_count = $3";
    if tx.execute(sql!(delete, job.id, job.lease_token, job.request_count)).await? > 0 {
        return Ok(Completion::Done);
    }
    let release = "UPDATE jobs SET lease_token = NULL, run_at = {now}, updated_at = {now}, enqueued_at = started_at,
                                   attempts = 0, last_error = NULL
                   WHERE id = $1 AND lease_token = $2";
    let is_held = tx.execute(sql!(release, job.id, job.lease_token)).await? > 0;
    Ok(if is_held { Completion::Requeued } else { Completion::LeaseLost })
}

/// The SQL for the end of a lease that starts now. A job that keeps killing its process is retried less and less often.
fn format_lease_end(duration: Millis) -> String {
    format!(
        "{{now}} + {duration} * CASE WHEN attempts < {CRASH_LOOP_ATTEMPTS} OR lease_token IS NULL THEN 1
                                     WHEN attempts < 180 THEN attempts ELSE 180 END"
    )
}

/// The SQL condition that a job of one of `kinds` is about to give a result. Failing jobs never count, and a listing
/// counts only if it is the first of its source, or the first after `forget` or `reread`.
pub(super) fn format_pending_condition(kinds: &[JobKind], max_running_time: Millis) -> String {
    format!(
        "EXISTS (SELECT 1 FROM jobs AS other WHERE kind IN ('{}') AND last_error IS NULL AND {{own}}
                 AND (lease_token IS NULL OR started_at > {{now}} - {max_running_time})
                 AND (kind <> 'list' OR EXISTS (SELECT 1 FROM sources WHERE sources.source = other.target AND {{listed}}
                                                AND sweep_state IS NULL AND error IS NULL)))",
        kinds.iter().format("', '")
    )
}

/// The delay after the failure of attempt number `attempts`: 4 seconds, doubling up to an hour.
pub fn compute_backoff(attempts: i64) -> Millis {
    (2000 << attempts.clamp(0, 11)).min(3_600_000)
}

impl Store {
    /// The kinds that have a due job in any source. This is much cheaper than an attempt to claim each kind.
    pub async fn list_due_kinds(&self) -> anyhow::Result<Vec<JobKind>> {
        let select = format!(
            "SELECT column1 FROM (VALUES ('{}')) AS kinds
             WHERE EXISTS (SELECT 1 FROM jobs WHERE kind = column1 AND run_at <= {{now}})",
            JobKind::iter().format("'), ('")
        );
        Ok(self.db.fetch_all::<(String,)>(sql!(select)).await?.iter().map(|(kind,)| kind.parse()).try_collect()?)
    }

    /// Claims up to `limit` due jobs of `kind`, the oldest first. A process whose `analyzer_version` is not the one in
    /// the stored settings claims nothing, so that it cannot mark work as done under other rules.
    pub async fn claim_jobs(&self, kind: JobKind, limit: usize, analyzer_version: &str) -> anyhow::Result<Vec<Job>> {
        let scope = if kind == JobKind::List { "{listed}" } else { "{own}" };
        let is_ready = kind.get_prerequisites().map_or("true".to_owned(), |(kinds, max_wait)| {
            let is_pending = format_pending_condition(kinds, MAX_PREREQUISITE_AGE);
            format!("(enqueued_at <= {{now}} - {max_wait} OR NOT {is_pending})")
        });
        let condition =
            format!("kind = '{kind}' AND {scope} AND {is_ready} AND $3 = (SELECT analyzer_version FROM settings)");
        self.claim_matching(&condition, limit, analyzer_version, LEASE_DURATION).await
    }

    /// Enqueues `request` unless it is waiting already, and claims it for `lease_duration` if it is due.
    pub async fn claim_request(&self, request: &JobRequest, lease_duration: Millis) -> anyhow::Result<Option<Job>> {
        let insert = format!("{INSERT_JOBS} VALUES ($1, $2, $3, $4, {{now}}, {{now}}, {{now}}) ON CONFLICT DO NOTHING");
        self.db.execute(sql!(insert, request.id, <&str>::from(request.kind), &request.target, &request.source)).await?;
        let condition = format!("kind = '{}' AND target = $3", request.kind);
        Ok(self.claim_matching(&condition, 1, &request.target, lease_duration).await?.pop())
    }

    async fn claim_matching(
        &self,
        condition: &str,
        limit: usize,
        param: &str,
        lease: Millis,
    ) -> anyhow::Result<Vec<Job>> {
        let token = self.lease_tokens.base | i64::from(self.lease_tokens.issued_count.fetch_add(1, Ordering::Relaxed));
        let claim = format!(
            "WITH due AS MATERIALIZED (
                 SELECT id FROM jobs WHERE run_at <= {{now}} AND {condition} ORDER BY run_at LIMIT +$2 {{skip_locked}})
             UPDATE jobs SET lease_token = $1, run_at = {}, started_at = {{now}}, updated_at = {{now}},
                 attempts = attempts + 1,
                 last_error = CASE WHEN lease_token IS NOT NULL AND attempts + 1 >= {CRASH_LOOP_ATTEMPTS}
                              THEN 'the process stopped during each attempt: check its memory limit' ELSE last_error END
             WHERE id IN (SELECT id FROM due)
             RETURNING id, target, source, attempts, enqueued_at, started_at, lease_token, request_count",
            format_lease_end(lease)
        );
        Ok(self.db.fetch_all(self.filter_by_source(sql!(claim, token, limit as i64, param))).await?)
    }

    /// Runs `work`, and renews the leases of `jobs` until it ends.
    pub async fn run_with_heartbeat<T>(&self, jobs: &[Job], work: impl Future<Output = T>) -> T {
        let heartbeat = async {
            loop {
                tokio::time::sleep(HEARTBEAT_INTERVAL).await;
                for job in jobs {
                    let lease_end = format_lease_end(LEASE_DURATION);
                    let renew = format!(
                        "UPDATE jobs SET run_at = {lease_end}, updated_at = {{now}} WHERE id = $1 AND lease_token = $2"
                    );
                    // A lost lease is detected when the job completes.
                    let _ = self.db.execute(sql!(renew, job.id, job.lease_token)).await;
                }
            }
        };
        tokio::select! {
            result = work => result,
            never = heartbeat => never,
        }
    }

    /// Begins the transaction that stores the result of `job`. Returns `None` if another process has taken it over.
    pub(super) async fn begin_completion(&self, job: &Job) -> anyhow::Result<Option<(Tx, Completion)>> {
        let mut tx = self.db.begin().await?;
        let completion = complete_job(&mut tx, job).await?;
        Ok((completion != Completion::LeaseLost).then_some((tx, completion)))
    }

    /// Begins a transaction that stores a part of the result of `job`, and fails if another process has taken it over.
    /// Also returns whether the job's inputs have changed since its claim.
    pub(super) async fn begin_under_lease(&self, job: &Job) -> anyhow::Result<(Tx, bool)> {
        let mut tx = self.db.begin().await?;
        let lock = "UPDATE jobs SET updated_at = {now} WHERE id = $1 AND lease_token = $2 RETURNING request_count";
        let Some((request_count,)) = tx.fetch_all::<(i64,)>(sql!(lock, job.id, job.lease_token)).await?.pop() else {
            anyhow::bail!("another process took over the job for {}", job.target);
        };
        Ok((tx, request_count != job.request_count))
    }

    /// Completes a job that has no result left to store.
    pub async fn finish_job(&self, job: &Job) -> anyhow::Result<()> {
        let Some((tx, _)) = self.begin_completion(job).await? else { return Ok(()) };
        Ok(tx.commit().await?)
    }

    /// Records `error`, and releases `job` until its backoff ends.
    pub async fn fail_job(&self, job: &Job, error: &str) -> anyhow::Result<()> {
        let fail = "UPDATE jobs SET lease_token = NULL, last_error = $3, updated_at = {now},
                                    run_at = {now} + CASE WHEN request_count = $5 THEN $4 ELSE 0 END
                    WHERE id = $1 AND lease_token = $2";
        let backoff = compute_backoff(job.attempts);
        self.db.execute(sql!(fail, job.id, job.lease_token, error, backoff, job.request_count)).await?;
        Ok(())
    }

    /// Makes this process's failed jobs due now, so that a `scan` tries each of them once.
    pub async fn retry_failed_jobs(&self) -> anyhow::Result<()> {
        let retry = "UPDATE jobs SET run_at = {now}, last_error = NULL
                     WHERE last_error IS NOT NULL AND lease_token IS NULL AND kind <> 'report' AND {own}";
        self.db.execute(self.filter_by_source(sql!(retry))).await?;
        Ok(())
    }

    /// Expires the leases and backoffs that were set before the database's clock was corrected backwards.
    pub async fn expire_future_leases(&self) -> anyhow::Result<()> {
        let expire = "UPDATE jobs SET run_at = {now}, updated_at = {now}, enqueued_at = {now}, started_at = {now}
                      WHERE updated_at > {now} + $1";
        self.db.execute(sql!(expire, LEASE_DURATION)).await?;
        Ok(())
    }

    /// Whether any job of this process's sources is running in any process, or waits and has not failed. A listing that
    /// was enqueued after `scheduled_at` belongs to a later pass, unless a state is waiting for its first one.
    pub async fn has_unfinished_jobs(&self, scheduled_at: Millis) -> anyhow::Result<bool> {
        let select = format!(
            "SELECT id FROM jobs
             WHERE (last_error IS NULL OR lease_token IS NOT NULL AND attempts < {CRASH_LOOP_ATTEMPTS})
                 AND kind <> 'report' AND {{own}}
                 AND (kind <> 'list' OR {{listed}} AND (enqueued_at <= $1 OR EXISTS (
                     SELECT 1 FROM workspaces WHERE workspaces.source = target AND listing_digest IS NULL)))
             LIMIT 1"
        );
        Ok(self.db.fetch_optional::<(i64,)>(self.filter_by_source(sql!(select, scheduled_at))).await?.is_some())
    }

    /// Lets other processes take over this one's jobs at once. A report keeps its lease, since it may have been sent.
    pub async fn release_leases(&self) -> anyhow::Result<()> {
        let release = "UPDATE jobs SET lease_token = NULL, run_at = {now}, attempts = attempts - 1
                       WHERE lease_token BETWEEN $1 AND $2 AND kind <> 'report'";
        let base = self.lease_tokens.base;
        self.db.execute(sql!(release, base, base | i64::from(u32::MAX))).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_up_to_an_hour() {
        assert_eq!([1, 2, 3, 11, 500].map(|attempts| compute_backoff(attempts) / 1000), [4, 8, 16, 3600, 3600]);
    }
}
