//! `GET /metrics`. Concurrent scrapes share one rendering, and the latest is repeated during a database outage.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use bytes::Bytes;
use jiff::Timestamp;
use prometheus::{IntGauge, register_int_gauge};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::app::HandlerResult;
use crate::config::Settings;
use crate::metrics;
use crate::store::Store;

/// How long a scrape waits for a new rendering before it repeats the latest. The sum of both timeouts is below
/// Prometheus's default scrape timeout of 10 seconds.
const RENDER_TIMEOUT: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

static DATABASE_UP: LazyLock<IntGauge> = LazyLock::new(|| {
    register_int_gauge!("tfchurn_database_up", "1 when the database answered this scrape.").expect("a new name")
});

pub struct Scraper {
    store: Store,
    settings: Arc<Settings>,
    /// Locked for the duration of a rendering.
    latest_attempt: Mutex<Option<Attempt>>,
    /// The text of the latest successful rendering.
    latest_text: Mutex<Option<Bytes>>,
}

#[derive(Clone, Copy)]
struct Attempt {
    started_at: Instant,
    succeeded: bool,
}

impl Scraper {
    pub fn new(store: &Store, settings: &Arc<Settings>) -> Arc<Self> {
        let (latest_attempt, latest_text) = Default::default();
        Arc::new(Self { store: store.clone(), settings: Arc::clone(settings), latest_attempt, latest_text })
    }

    /// Waits for a rendering that started after `requested_at`, and so includes every earlier commit. Starts one
    /// unless another scrape has. Returns whether it succeeded.
    async fn refresh(self: Arc<Self>, requested_at: Instant) -> bool {
        let mut latest_attempt = self.latest_attempt.lock().await;
        if let Some(attempt) = latest_attempt.filter(|attempt| attempt.started_at > requested_at) {
            return attempt.succeeded;
        }
        let started_at = Instant::now();
        let result = self.render().await;
        let succeeded = result.is_ok();
        *latest_attempt = Some(Attempt { started_at, succeeded });
        match result {
            Ok(text) => *self.latest_text.lock().await = Some(text.into()),
            Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot query the metrics"),
        }
        succeeded
    }

    async fn render(&self) -> anyhow::Result<String> {
        let (settings, now) = (Arc::clone(&self.settings), Timestamp::now());
        let (summary, omitted) = metrics::load_fleet(&self.store, &settings, now).await?;
        Ok(tokio::task::spawn_blocking(move || metrics::render_fleet(&summary, &omitted, &settings, now)).await?)
    }
}

/// An outage must not resolve alerts, so without a new rendering this serves the latest one.
pub async fn get_metrics(State(scraper): State<Arc<Scraper>>) -> HandlerResult {
    // In a task of its own, a rendering survives both the timeout and a disconnect, and serves the next scrape.
    let mut refresh = tokio::spawn(Arc::clone(&scraper).refresh(Instant::now()));
    let is_database_up = match timeout(RENDER_TIMEOUT, &mut refresh).await {
        Ok(succeeded) => succeeded?,
        // A very large fleet can take this long without an outage.
        Err(_) => timeout(PING_TIMEOUT, scraper.store.ping()).await.is_ok_and(|result| result.is_ok()),
    };
    if is_database_up && scraper.latest_text.lock().await.is_none() {
        refresh.await?;
    }
    let fleet_text = scraper.latest_text.lock().await.clone().context("the database has not answered a scrape yet")?;
    DATABASE_UP.set(is_database_up.into());
    // Two chunks, so that no response copies the shared text.
    let chunks = [fleet_text, metrics::render_process().into()];
    let headers = [
        (header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8".to_owned()),
        (header::CONTENT_LENGTH, chunks.iter().map(Bytes::len).sum::<usize>().to_string()),
    ];
    Ok((headers, Body::from_stream(futures::stream::iter(chunks.map(Ok::<_, Infallible>)))).into_response())
}
