//! The JSON API and the readiness probe.

use std::time::Duration;

use anyhow::Context;
use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::app::{App, HandlerResult, Unavailable};
use crate::store::{FleetQuery, FleetReader};

const READINESS_TIMEOUT: Duration = Duration::from_secs(3);

/// How the JSON of a `Summary` starts.
const SUMMARY_PREFIX: &[u8] = br#"{"workspaces":["#;

pub async fn check_readiness(State(app): State<App>) -> Result<&'static str, Unavailable> {
    tokio::time::timeout(READINESS_TIMEOUT, app.store.ping()).await.context("the database does not answer")??;
    Ok("ok\n")
}

/// Streams the JSON of the whole `Summary`, a page of workspaces at a time. A database error before the first page
/// gives status 503, and a later one aborts the response.
pub async fn get_summary(State(app): State<App>) -> HandlerResult {
    let permit = app.acquire_permit().await?;
    let reader =
        app.store.read_fleet(FleetQuery::for_all_resources(&app.settings.thresholds, Timestamp::now())).await?;
    drop(permit);
    let mut writer = SummaryWriter { app, reader: Some(reader), has_workspaces: false };
    let first_chunk = [SUMMARY_PREFIX, &writer.read_chunk().await?.unwrap_or_default()].concat();
    let later_chunks =
        stream::try_unfold(writer, async |mut writer| Ok(writer.read_chunk().await?.map(|chunk| (chunk, writer))));
    let chunks = stream::iter([Ok(first_chunk)]).chain(later_chunks).map_err(|error: Unavailable| {
        error.log();
        "the summary is incomplete"
    });
    Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(chunks)).into_response())
}

/// Writes the JSON that follows [`SUMMARY_PREFIX`].
struct SummaryWriter {
    app: App,
    /// `None` after the last chunk.
    reader: Option<FleetReader>,
    /// Whether a workspace has been written, so that the next one needs a comma.
    has_workspaces: bool,
}

impl SummaryWriter {
    async fn read_chunk(&mut self) -> Result<Option<Vec<u8>>, Unavailable> {
        let Some(mut reader) = self.reader.take() else { return Ok(None) };
        // A permit for each chunk, so that a slow client holds none while it reads.
        let permit = self.app.acquire_permit().await?;
        let Some(workspaces) = reader.read_page().await? else {
            let status = serde_json::to_vec(&reader.finish(Vec::new()))?;
            return Ok(Some(
                status.strip_prefix(SUMMARY_PREFIX).context("`workspaces` is not the first field")?.into(),
            ));
        };
        let mut needs_comma = self.has_workspaces;
        (self.reader, self.has_workspaces) = (Some(reader), needs_comma || !workspaces.is_empty());
        let serialize = move || {
            let mut chunk = Vec::new();
            for workspace in workspaces {
                chunk.extend(std::mem::replace(&mut needs_comma, true).then_some(b','));
                serde_json::to_writer(&mut chunk, &workspace)?;
            }
            Ok(Some(chunk))
        };
        permit.run_blocking(serialize).await
    }
}

#[derive(Deserialize)]
pub struct RunsQuery {
    state: String,
}

pub async fn get_runs(State(app): State<App>, Query(query): Query<RunsQuery>) -> HandlerResult {
    let permit = app.acquire_permit().await?;
    let Some(runs) = app.store.load_runs(&query.state).await? else {
        return Ok((StatusCode::NOT_FOUND, Json(json!({"error": "no workspace has that state URL"}))).into_response());
    };
    permit.run_blocking(|| Ok(Json(runs).into_response())).await
}
