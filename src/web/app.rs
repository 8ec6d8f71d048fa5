//! The state and the response helpers that all handlers share.

use std::sync::Arc;

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::Settings;
use crate::store::Store;

/// How many requests may hold query results at once. Further ones wait. `/metrics` and the probes never do.
const MAX_CONCURRENT_QUERIES: usize = 2;

#[derive(Clone)]
pub struct App {
    pub store: Store,
    pub settings: Arc<Settings>,
    query_permits: Arc<Semaphore>,
}

/// Counts towards [`MAX_CONCURRENT_QUERIES`] until it is dropped.
pub struct QueryPermit(OwnedSemaphorePermit);

impl App {
    pub fn new(store: Store, settings: Arc<Settings>) -> Self {
        Self { store, settings, query_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_QUERIES)) }
    }

    pub async fn acquire_permit(&self) -> Result<QueryPermit, Unavailable> {
        Ok(QueryPermit(Arc::clone(&self.query_permits).acquire_owned().await?))
    }
}

impl QueryPermit {
    /// Runs `render` on a blocking thread, so that it delays no probe. Keeps the permit until `render` returns, even
    /// if the client disconnects.
    pub async fn run_blocking<T: Send + 'static>(
        self,
        render: impl FnOnce() -> Result<T, Unavailable> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let render_with_permit = move || {
            let _permit = self.0;
            render()
        };
        tokio::task::spawn_blocking(render_with_permit).await?
    }
}

pub type HandlerResult = Result<Response, Unavailable>;

pub fn render_page(template: &impl Template) -> HandlerResult {
    Ok(Html(template.render()?).into_response())
}

pub fn render_not_found(reason: &str) -> HandlerResult {
    #[derive(Template)]
    #[template(path = "web/templates/not_found.html")]
    struct NotFoundPage<'a> {
        reason: &'a str,
    }
    Ok((StatusCode::NOT_FOUND, render_page(&NotFoundPage { reason })?).into_response())
}

/// Becomes status 503. The error goes only to the log, since it may name the database.
pub struct Unavailable(anyhow::Error);

impl Unavailable {
    pub fn log(self) {
        tracing::warn!(error = format!("{:#}", self.0), "cannot answer a request");
    }
}

impl<E: Into<anyhow::Error>> From<E> for Unavailable {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Unavailable {
    fn into_response(self) -> Response {
        self.log();
        (StatusCode::SERVICE_UNAVAILABLE, "tfchurn cannot read its database. Its log says why.\n").into_response()
    }
}
