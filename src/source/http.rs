//! The concurrency limit, timeout, retries and counters that all remote backends share.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use prometheus::{IntCounter, IntCounterVec, register_int_counter, register_int_counter_vec};
use tokio::sync::Semaphore;
use tokio::time::Timeout;

use crate::config::ReadingSettings;

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(30))
    .with_jitter()
    .without_max_times();

static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Requests that this process made to object storage.";
    register_int_counter_vec!("tfchurn_storage_requests_total", help, &["operation", "outcome"]).expect("a new name")
});

pub static DOWNLOADED_BYTES: LazyLock<IntCounter> = LazyLock::new(|| {
    register_int_counter!("tfchurn_downloaded_bytes_total", "Bytes that this process downloaded.").expect("a new name")
});

/// Registers the counters, so that they are exported before the first request.
pub fn register_metrics() {
    LazyLock::force(&DOWNLOADED_BYTES);
    for (operation, outcome) in itertools::iproduct!(["list", "read"], ["ok", "retry", "error"]) {
        REQUESTS.with_label_values(&[operation, outcome]);
    }
}

/// How a request is retried after an error.
#[derive(Debug, Clone, Copy)]
pub enum RetryPolicy {
    Never,
    /// For an error that the next attempt repairs by itself, such as an expired token.
    Once,
    /// Until `reading.retry_for` has passed since the first error.
    UntilDeadline,
}

/// Runs the requests of one backend within the limits of the `reading` settings.
pub struct RequestExecutor {
    permits: Semaphore,
    pub concurrency: usize,
    pub timeout: Duration,
    retry_for: Duration,
}

impl RequestExecutor {
    pub fn new(settings: &ReadingSettings) -> Self {
        let concurrency = settings.concurrency.get().min(Semaphore::MAX_PERMITS);
        let (timeout, retry_for) = (settings.timeout.to_duration(), settings.retry_for.to_duration());
        Self { permits: Semaphore::new(concurrency), concurrency, timeout, retry_for }
    }

    /// Applies `reading.timeout` to one step of a request, such as receiving the next chunk.
    pub fn with_timeout<F: Future>(&self, step: F) -> Timeout<F> {
        tokio::time::timeout(self.timeout, step)
    }

    /// Calls `attempt` until it succeeds or the policy of its error forbids a retry. No permit is held during backoff.
    ///
    /// `operation` is the label of `tfchurn_storage_requests_total`: `list` or `read`.
    pub async fn execute<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        operation: &str,
        attempt: impl Fn() -> F,
        get_retry_policy: impl Fn(&E) -> RetryPolicy,
    ) -> Result<T, E> {
        let count_outcome = |outcome: &str| REQUESTS.with_label_values(&[operation, outcome]).inc();
        let attempt_with_permit = || async {
            let _permit = self.permits.acquire().await;
            attempt().await
        };
        let (mut first_error_at, mut has_retried_once) = (None, false);
        let result = attempt_with_permit
            .retry(BACKOFF)
            .adjust(|error, delay| {
                let elapsed = first_error_at.get_or_insert_with(Instant::now).elapsed();
                delay.filter(|delay| match get_retry_policy(error) {
                    RetryPolicy::Never => false,
                    RetryPolicy::Once => !std::mem::replace(&mut has_retried_once, true),
                    RetryPolicy::UntilDeadline => elapsed + *delay < self.retry_for,
                })
            })
            .notify(|_, _| count_outcome("retry"))
            .await;
        count_outcome(if result.is_ok() { "ok" } else { "error" });
        result
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    fn create_executor(concurrency: usize, retry_for: Duration) -> RequestExecutor {
        RequestExecutor { permits: Semaphore::new(concurrency), concurrency, timeout: Duration::MAX, retry_for }
    }

    #[tokio::test]
    async fn the_policy_and_the_deadline_limit_the_attempts() {
        for (policy, retry_for, expected_attempts) in [
            (RetryPolicy::Never, Duration::MAX, 1),
            (RetryPolicy::Once, Duration::ZERO, 2),
            (RetryPolicy::UntilDeadline, Duration::ZERO, 1),
            (RetryPolicy::UntilDeadline, Duration::MAX, 3),
        ] {
            let attempts = Cell::new(0);
            let succeed_on_third_attempt = || async {
                attempts.update(|count| count + 1);
                if attempts.get() == 3 { Ok(()) } else { Err(()) }
            };
            let result = create_executor(1, retry_for).execute("read", succeed_on_third_attempt, |()| policy).await;
            assert_eq!((attempts.get(), result.is_ok()), (expected_attempts, expected_attempts == 3), "{policy:?}");
        }
    }

    #[tokio::test]
    async fn no_more_than_the_concurrency_are_in_flight() {
        let (executor, in_flight) = (create_executor(3, Duration::ZERO), Cell::new(0));
        let count_in_flight = || async {
            in_flight.update(|count| count + 1);
            tokio::task::yield_now().await;
            Ok::<_, ()>(in_flight.replace(in_flight.get() - 1))
        };
        let requests = (0..10).map(|_| executor.execute("read", count_in_flight, |()| RetryPolicy::Never));
        assert_eq!(futures::future::try_join_all(requests).await.unwrap().into_iter().max(), Some(3));
    }
}
