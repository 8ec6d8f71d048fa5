//! `tfchurn serve`.

use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::Context;
use indicatif::ProgressBar;
use tokio::net::TcpListener;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::common::{ExitStatus, block_on};
use super::watch::{DEFAULT_INTERVAL, WatchArgs, listen_for_stop_signal};
use crate::config::{Age, Secret};
use crate::{metrics, report, web};

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Json,
    Text,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    watch: WatchArgs,
    /// Where to serve metrics, the API and the page
    #[arg(long, env = "TFCHURN_LISTEN", default_value = "127.0.0.1:9464", value_name = "ADDRESS")]
    listen: String,
    /// The time between passes
    #[arg(long, env = "TFCHURN_INTERVAL", default_value = DEFAULT_INTERVAL, value_name = "AGE")]
    interval: Age,
    /// [default: text on a terminal, otherwise json]
    #[arg(long, env = "TFCHURN_LOG_FORMAT", value_enum)]
    log_format: Option<LogFormat>,
    /// error, warn, info or debug
    #[arg(long, env = "TFCHURN_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
    #[command(flatten)]
    destinations: report::Destinations,
}

fn start_logging(args: &Args) {
    let on_terminal = std::io::stderr().is_terminal();
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).with_ansi(on_terminal);
    let layer = match args.log_format.unwrap_or(if on_terminal { LogFormat::Text } else { LogFormat::Json }) {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        LogFormat::Text => layer.boxed(),
    };
    // Only our own lines are known to hold no secret, so no level turns on a library's.
    tracing_subscriber::registry().with(layer).with(Targets::new().with_target("tfchurn", args.log_level)).init();
}

/// A blank value is an error, since it usually comes from a secret that failed to load.
fn read_token() -> anyhow::Result<Option<Secret>> {
    let Some(value) = std::env::var_os("TFCHURN_TOKEN") else { return Ok(None) };
    let token: Secret = value.to_str().context("TFCHURN_TOKEN is not valid UTF-8")?.parse()?;
    anyhow::ensure!(
        !token.expose_secret().is_empty(),
        "TFCHURN_TOKEN is set but blank: set it to a token, or unset it to serve without authentication"
    );
    Ok(Some(token))
}

pub fn run(args: Args) -> anyhow::Result<ExitStatus> {
    start_logging(&args);
    let settings = args.watch.load_settings()?;
    metrics::check_labels(&settings)?;
    let token = read_token()?;
    block_on(async {
        let stop = listen_for_stop_signal()?;
        let worker = args
            .watch
            .create_worker(
                &settings,
                &args.watch.database.get_location_or_default()?,
                args.interval,
                ProgressBar::hidden(),
            )
            .await?;
        let store = worker.get_store().clone().with_interval(args.interval.0);
        let reports = report::schedule_reports(store.clone(), Arc::clone(&settings), &args.destinations)?;
        let listener = TcpListener::bind(&args.listen)
            .await
            .with_context(|| format!("cannot listen on {}: choose another address with --listen", args.listen))?;
        let address = listener.local_addr()?;
        worker.start_service().await?;
        tracing::info!(%address, page = format!("http://{address}/"), "listening");
        let hosts = web::AllowedHosts::for_listener(address, &args.listen, settings.public_url.as_deref());
        let server = axum::serve(listener, web::build_router(store, Arc::clone(&settings), token, hosts));
        let outcome = tokio::select! {
            error = worker.serve() => Err(error),
            outcome = server => outcome.context("the HTTP server stopped").map(|()| ExitStatus::Done),
            () = reports => Err(anyhow::anyhow!("the report schedule stopped")),
            () = stop => Ok(ExitStatus::Done),
        };
        let _ = tokio::time::timeout(std::time::Duration::from_secs(3), worker.stop_service()).await;
        worker.stop().await;
        tracing::info!("stopped");
        outcome
    })
}
