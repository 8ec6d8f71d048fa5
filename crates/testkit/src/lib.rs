//! Fakes, fixtures and process helpers for tests and benchmarks. Servers listen on loopback and stop when dropped.
//!
//! ```ignore
//! let gcs = Gcs::start();
//! gcs.load("corpus", Recording::load("token-in-triggers").select_versions(PlanFormats::Saved));
//! let tfchurn = Tfchurn::with_emulator(&gcs);
//! let summary = tfchurn.scan(&["gs://corpus"]).assert_success().parse_json();
//! let server = tfchurn.serve(&["gs://corpus"]);
//! server.wait_for_page("/metrics", "tfchurn_finding{");
//! ```
//!
//! Every function is blocking, and may also be called from an async test.

mod certificate;
mod gcs;
mod history;
mod http;
mod pgbouncer;
mod postgres;
mod process;
mod recording;
pub mod saved_plan;
mod server;
mod summary;
mod terraform;
mod tfchurn;

pub use certificate::Certificate;
pub use gcs::{
    Gcs, InjectedFailure, Operation, Request, Traffic, Version, gzip, list_versions_at, now_micros, shift_to_end_at,
};
pub use history::{DAY, HOUR, History, MINUTE, SECOND, State, build_lock_json, format_rfc3339};
pub use http::{HttpResponse, block_on, find_free_port, get_http_client, http_get, send_request, try_http_get};
pub use pgbouncer::PgBouncer;
pub use postgres::Postgres;
pub use process::{Output, Process, run_process, wait_for_value, wait_until};
pub use recording::{PlanFormats, Recording, ResourceTruth, RunTruth, Truth, WorkspaceTruth, get_fixtures_directory};
pub use server::Server;
pub use summary::{
    assert_no_secret, assert_same_workspaces, find_resource, find_workspace, get_replacement_count, join_messages,
};
pub use terraform::Terraform;
pub use tfchurn::Tfchurn;
