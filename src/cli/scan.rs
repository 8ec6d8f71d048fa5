//! `tfchurn scan`.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;

use super::common::{ExitStatus, block_on, print_result};
use super::watch::{DEFAULT_INTERVAL, WatchArgs, listen_for_stop_signal};
use crate::render;
use crate::store::{DatabaseLocation, FleetQuery};

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Markdown,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    watch: WatchArgs,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

/// Drawn only when stderr is a terminal.
fn create_progress_bar() -> anyhow::Result<ProgressBar> {
    let bar = ProgressBar::new(0).with_style(ProgressStyle::with_template(
        "{spinner} Reading history {bar:30} {human_pos}/{human_len} versions, {elapsed}",
    )?);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    Ok(bar)
}

pub fn run(args: Args) -> anyhow::Result<ExitStatus> {
    let (settings, progress) = (args.watch.load_settings()?, create_progress_bar()?);
    let summary = block_on(async {
        let database = args.watch.database.get_location()?.unwrap_or(DatabaseLocation::Memory);
        let worker = args
            .watch
            .create_worker(
                &settings,
                &database,
                DEFAULT_INTERVAL.parse().map_err(anyhow::Error::msg)?,
                progress.clone(),
            )
            .await?;
        let scan = async {
            worker.scan().await?.into_iter().for_each(super::common::print_message);
            worker.get_store().load_summary(FleetQuery::for_all_resources(&settings.thresholds, Timestamp::now())).await
        };
        let outcome = tokio::select! {
            outcome = scan => outcome,
            () = listen_for_stop_signal()? => Err(anyhow::anyhow!("interrupted")),
        };
        worker.stop().await;
        outcome
    });
    progress.finish_and_clear();
    let (summary, now) = (summary?, Timestamp::now());
    print_result(&match args.format {
        Format::Table => render::render_table(
            &summary,
            &settings,
            now,
            console::Term::stdout().size_checked().map_or(120, |(_, columns)| columns.into()),
        ),
        Format::Json => serde_json::to_string_pretty(&summary)? + "\n",
        Format::Markdown => render::render_markdown(&summary, &settings, now),
    })?;
    Ok(if summary.problems.is_empty() && !summary.workspaces.is_empty() {
        ExitStatus::Done
    } else {
        ExitStatus::Incomplete
    })
}
