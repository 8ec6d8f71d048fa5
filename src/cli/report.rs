//! `tfchurn report`.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::common::{ConfigArgs, DatabaseArgs, ExitStatus, block_on, print_message, print_result};
use crate::config::Age;
use crate::report::{Destinations, Report};
use crate::source::Selection;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    config: ConfigArgs,
    /// The length of the period
    #[arg(long, default_value = "7d", value_name = "AGE")]
    since: Age,
    /// The end of the period, such as 2026-09-28 or 2026-09-28T09:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// How to print it
    #[arg(long, value_enum, default_value_t = Format::Markdown)]
    format: Format,
    /// Also send it now to each destination, whatever `serve` has sent
    #[arg(long)]
    send: bool,
    #[command(flatten)]
    destinations: Destinations,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Markdown,
    Html,
    Json,
}

pub fn run(args: Args) -> anyhow::Result<ExitStatus> {
    let (settings, now) = (args.config.load()?, Timestamp::now());
    let to = args.until.as_deref().map_or(Ok(now), |text| parse_time(text, &settings.report.time_zone))?;
    let from = to.checked_sub(args.since.0).ok().context("--since is too long")?;
    block_on(async {
        let channels = if args.send { args.destinations.create_channels(&settings.report)? } else { Vec::new() };
        ensure!(
            !args.send || !channels.is_empty(),
            "--send needs TFCHURN_SLACK_URL, TFCHURN_WEBHOOK_URL or TFCHURN_SMTP_URL"
        );
        let store = args.database.open_existing().await?;
        let (include, exclude) = (settings.include.clone(), settings.exclude.clone());
        let selection = Selection { sources: store.list_sources().await?.into_iter().collect(), include, exclude };
        let query = Report::build_query(&settings, (from, to), now);
        let summary = store.with_selection(selection.into()).load_summary(query).await?;
        let report = Report::new(&summary, &settings, (from, to), now);
        print_result(&match args.format {
            Format::Markdown => report.render_markdown(),
            Format::Html => report.render_html()?,
            Format::Json => serde_json::to_string_pretty(&report)? + "\n",
        })?;
        // What a scan could not read is part of the report, and no failure of this command.
        let mut status = ExitStatus::Done;
        for channel in channels {
            match channel.send(&report).await {
                Ok(()) => print_message(format_args!("sent the report by {}", channel.get_name())),
                Err(error) => {
                    print_message(format_args!("{error:#}"));
                    status = ExitStatus::Incomplete;
                }
            }
        }
        Ok(status)
    })
}

/// A time without an offset is in the report's zone.
fn parse_time(text: &str, zone: &TimeZone) -> anyhow::Result<Timestamp> {
    let time = text.parse().or_else(|_| zone.to_timestamp(text.parse::<DateTime>()?));
    time.ok().with_context(|| format!("--until {text:?} is not a time such as 2026-09-28 or 2026-09-28T09:00Z"))
}
