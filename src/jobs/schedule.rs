//! Enqueues the periodic jobs: once for `scan`, and at every interval for `serve`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tfchurn_analysis::facts::Millis;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::settings::check_analyzer_version;
use super::{WRONG_KEY, Worker, list};

/// How soon `serve` notices a due listing, or a job that another replica has enqueued or dropped.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(3);
const COMPACTION_INTERVAL: Duration = Duration::from_secs(60);
/// How often `scan` checks on jobs that another process is running.
const SCAN_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How often an error that persists is logged.
const ERROR_LOG_INTERVAL: Duration = Duration::from_secs(60);

impl Worker {
    /// Runs one whole pass, and waits for the jobs that other processes run. Returns a warning about the settings, if any.
    pub async fn scan(self: &Arc<Self>) -> anyhow::Result<Option<&'static str>> {
        let warning = self.apply_scan_settings().await?;
        self.store.retry_failed_jobs().await?;
        while !self.store.schedule_listings(0).await? {}
        let scheduled_at = self.store.get_time().await?;
        self.finish_all_jobs(scheduled_at).await?;
        if self.options.is_persistent {
            self.schedule_compaction().await?;
            self.finish_all_jobs(scheduled_at).await?;
        }
        Ok(warning)
    }

    async fn finish_all_jobs(self: &Arc<Self>, scheduled_at: Millis) -> anyhow::Result<()> {
        self.run_due_jobs().await?;
        while self.store.has_unfinished_jobs(scheduled_at).await? {
            sleep(SCAN_POLL_INTERVAL).await;
            check_analyzer_version(&self.load_settings().await?)?;
            self.store.expire_future_leases().await?;
            self.run_due_jobs().await?;
        }
        Ok(())
    }

    async fn schedule_compaction(&self) -> anyhow::Result<()> {
        let settings = self.load_settings().await?;
        if !settings.is_provisional && !self.store.has_pending_plans().await? {
            self.store.schedule_compaction(settings.analysis.retention.age.as_millis()).await?;
        }
        Ok(())
    }

    /// Runs until the key stops being the database's. Any other error is logged, and its step is tried again.
    pub async fn serve(self: &Arc<Self>) -> anyhow::Error {
        let interval = self.options.interval;
        list::register_metrics(interval);
        let (scheduled, unused) = (&Notify::new(), &Notify::new());
        let schedule_listings = || async {
            self.store.schedule_listings(interval.as_millis()).await.inspect_err(|_| list::count_pass(false))?;
            scheduled.notify_one();
            Ok(())
        };
        let maintain = || async {
            self.store.expire_future_leases().await?;
            self.maintain_service_settings().await
        };
        let wait_for_key_change = async {
            while self.store.has_key(&self.key).await.ok().flatten() != Some(false) {
                sleep(MAINTENANCE_INTERVAL).await;
            }
        };
        let (list_interval, compaction_interval) =
            (POLL_INTERVAL.min(interval.to_duration()), COMPACTION_INTERVAL.min(interval.to_duration()));
        tokio::select! {
            never = repeat_step("schedule", list_interval, unused, schedule_listings) => match never {},
            never = repeat_step("run jobs", POLL_INTERVAL, scheduled, || self.run_due_jobs()) => match never {},
            never = repeat_step("compact", compaction_interval, unused, || self.schedule_compaction()) => match never {},
            never = repeat_step("maintain", MAINTENANCE_INTERVAL, unused, maintain) => match never {},
            () = wait_for_key_change => anyhow::anyhow!(WRONG_KEY),
        }
    }
}

/// Runs `step` again after each `interval`, or sooner when `wakeup` is notified.
async fn repeat_step<F: Future<Output = anyhow::Result<()>>>(
    name: &str,
    interval: Duration,
    wakeup: &Notify,
    mut step: impl FnMut() -> F,
) -> Infallible {
    let mut logged_at = None::<Instant>;
    loop {
        match step().await {
            Ok(()) => logged_at = None,
            Err(error) if logged_at.is_none_or(|at| at.elapsed() > ERROR_LOG_INTERVAL) => {
                tracing::error!(stage = name, error = format!("{error:#}"), "failed, and will be tried again");
                logged_at = Some(Instant::now());
            }
            Err(_) => {}
        }
        let _ = timeout(interval, wakeup.notified()).await;
    }
}
