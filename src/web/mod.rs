//! The HTTP server of `serve`: pages, the JSON API, `/metrics` and the probes.

mod api;
mod app;
mod faults;
mod grid;
mod host;
mod pagination;
mod scrape;
mod search;
mod security;
mod workspace;
mod workspace_list;

use std::sync::Arc;

use axum::http::header;
use axum::routing::{MethodRouter, get};
use axum::{Router, middleware};

pub use host::AllowedHosts;

use self::app::App;
use crate::config::{Secret, Settings};
use crate::store::Store;

/// Every route but the probes requires `token` and one of `hosts`, where those are given.
pub fn build_router(
    store: Store,
    settings: Arc<Settings>,
    token: Option<Secret>,
    hosts: Option<AllowedHosts>,
) -> Router {
    let mut protected = Router::new()
        .route("/", get(faults::get_faults_page))
        .route("/places", get(faults::get_occurrences_page))
        .route("/workspaces", get(workspace_list::get_workspaces_page))
        .route("/workspace", get(workspace::get_workspace_page))
        .route("/resource", get(workspace::get_resource_page))
        .route("/report", get(faults::get_report_page))
        .route("/page.css", serve_asset("text/css; charset=utf-8", include_str!("assets/page.css")))
        .route("/page.js", serve_asset("text/javascript; charset=utf-8", include_str!("assets/page.js")))
        .route("/icon.svg", serve_asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/metrics", get(scrape::get_metrics).with_state(scrape::Scraper::new(&store, &settings)))
        .route("/api/v1/summary", get(api::get_summary))
        .route("/api/v1/runs", get(api::get_runs));
    if let Some(token) = token {
        protected = protected.layer(middleware::from_fn_with_state(token, security::require_token));
    }
    if let Some(hosts) = hosts {
        protected = protected.layer(middleware::from_fn_with_state(hosts, host::require_allowed_host));
    }
    let router = protected.route("/healthz", get("ok\n")).route("/readyz", get(api::check_readiness));
    security::add_security_headers(router.with_state(App::new(store, settings)))
}

fn serve_asset(content_type: &'static str, content: &'static str) -> MethodRouter<App> {
    get(([(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "private, max-age=300")], content))
}
