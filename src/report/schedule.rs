//! Sends each period's report once on each channel.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use prometheus::{IntCounterVec, register_int_counter_vec};
use tfchurn_analysis::summary::SourceStatus;

use super::channels::SEND_TIMEOUT;
use super::{Channel, Destinations, Report};
use crate::config::Settings;
use crate::store::{JobKind, JobRequest, Store};

const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Outlasts an attempt, and then a database outage while its success is recorded.
const LEASE_DURATION: Duration = SEND_TIMEOUT.saturating_mul(5);

static DELIVERIES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!(
        "tfchurn_report_deliveries_total",
        "Attempts to send the report.",
        &["channel", "outcome"]
    )
    .expect("registered once")
});

/// Checks the settings, and returns the task that sends the report on its schedule until it is dropped.
pub fn schedule_reports(
    store: Store,
    settings: Arc<Settings>,
    destinations: &Destinations,
) -> anyhow::Result<impl Future<Output = ()> + use<>> {
    let channels = destinations.create_channels(&settings.report)?;
    Ok(async move {
        let sender = ReportSender { store, settings, started_at: Timestamp::now() };
        join_all(channels.iter().map(|channel| sender.run(channel))).await;
        std::future::pending().await
    })
}

struct ReportSender {
    store: Store,
    settings: Arc<Settings>,
    started_at: Timestamp,
}

impl ReportSender {
    async fn run(&self, channel: &Channel) {
        for outcome in ["ok", "error"] {
            DELIVERIES.with_label_values(&[channel.get_name(), outcome]);
        }
        let mut finished_period = None;
        loop {
            let period = self.settings.report.get_last_period(Timestamp::now());
            if finished_period != Some(period) {
                match self.send_if_due(channel, period).await {
                    Ok(is_finished) => finished_period = is_finished.then_some(period),
                    Err(error) => {
                        tracing::warn!(
                            channel = channel.get_name(),
                            error = format!("{error:#}"),
                            "the report is delayed"
                        );
                        tokio::time::sleep(2 * POLL_INTERVAL).await;
                    }
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Sends the report for `period` if this replica gets its job. Returns true once no report is owed.
    async fn send_if_due(&self, channel: &Channel, period: Option<(Timestamp, Timestamp)>) -> anyhow::Result<bool> {
        let (store, now) = (&self.store, Timestamp::now());
        let cursor = store.load_delivery_cursor(channel.get_name(), now).await?;
        let Some(period @ (_, end)) = period.filter(|(_, end)| *end > cursor.period_end) else { return Ok(true) };
        let sources = store.load_status(now).await?.sources;
        if !is_ready(&sources, end, cursor.has_sent_report, now.duration_since(end.max(self.started_at))) {
            return Ok(false);
        }
        let request = JobRequest::for_service(JobKind::Report, channel.get_name());
        let Some(job) = store.claim_request(&request, LEASE_DURATION.as_millis().try_into()?).await? else {
            return Ok(false);
        };
        let send = async {
            // Another replica may have sent it since the cursor was loaded.
            if store.load_delivery_cursor(channel.get_name(), now).await?.period_end < end {
                let summary = store.load_summary(Report::build_query(&self.settings, period, now)).await?;
                let outcome = channel.send(&Report::new(&summary, &self.settings, period, now)).await;
                DELIVERIES.with_label_values(&[channel.get_name(), if outcome.is_ok() { "ok" } else { "error" }]).inc();
                outcome?;
                tracing::info!(channel = channel.get_name(), period_end = %end, "sent the report");
            }
            anyhow::Ok(())
        };
        if let Err(error) = send.await {
            store.fail_job(&job, &format!("{error:#}")).await?;
            return Err(error);
        }
        let commit = || store.commit_delivery(&job, end);
        commit.retry(ConstantBuilder::new().with_delay(POLL_INTERVAL).without_max_times()).await?;
        Ok(true)
    }
}

/// Whether the sources are read up to `end`, or `waited` has reached its limit. The report then says what is missing.
fn is_ready(sources: &[SourceStatus], end: Timestamp, has_sent: bool, waited: SignedDuration) -> bool {
    let is_read = |source: &SourceStatus| source.backlog == 0 && source.last_success_at.is_some_and(|at| at >= end);
    let is_backfilling =
        |source: &SourceStatus| source.error.is_none() && (source.backlog > 0 || source.last_success_at.is_none());
    let max_wait_minutes =
        if !has_sent && (sources.is_empty() || sources.iter().any(is_backfilling)) { 24 * 60 } else { 15 };
    !sources.is_empty() && sources.iter().all(is_read) || waited.as_mins() >= max_wait_minutes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_report_waits_for_reading_but_not_for_ever() {
        let end = Timestamp::constant(1000, 0);
        let source = |listed: Option<i64>, backlog, error: Option<&str>| SourceStatus {
            last_success_at: listed.map(|second| Timestamp::constant(second, 0)),
            backlog,
            error: error.map(Into::into),
            ..SourceStatus::default()
        };
        for (source, has_sent, minutes) in [
            (source(Some(1001), 0, None), false, 0),
            (source(None, 0, None), false, 1440),
            (source(Some(1001), 5, None), false, 1440),
            (source(Some(1001), 5, None), true, 15),
            (source(Some(999), 0, None), true, 15),
            (source(None, 0, Some("denied")), false, 15),
        ] {
            let sources = [source];
            let wait = (0..2000).find(|wait| is_ready(&sources, end, has_sent, SignedDuration::from_mins(*wait)));
            assert_eq!(wait, Some(minutes), "{sources:?}");
        }
    }
}
