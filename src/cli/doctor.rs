//! `tfchurn doctor`.

use std::fmt::Write;

use console::style;

use super::common::{ExitStatus, block_on, print_result};
use super::watch::WatchArgs;
use crate::source::doctor::{Section, check_sources};
use crate::source::{Check, CheckStatus, Selection, open_sources};
use crate::store::Store;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    watch: WatchArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitStatus> {
    let settings = args.watch.load_settings()?;
    let sections = block_on(async {
        let sources = open_sources(&args.watch.sources, &settings.reading)?;
        let urls = sources.iter().map(|source| source.url().to_owned()).collect();
        let selection =
            Selection { sources: urls, include: settings.include.clone(), exclude: settings.exclude.clone() };
        let mut sections = check_sources(&sources, &selection).await;
        let database =
            check_database(&args.watch).await.unwrap_or_else(|error| Check::failed("database", format!("{error:#}")));
        sections.push(Section { heading: "Database".to_owned(), checks: vec![database] });
        Ok(sections)
    })?;
    print_result(&render_sections(&sections))?;
    let has_failed =
        sections.iter().flat_map(|section| &section.checks).any(|check| check.status == CheckStatus::Failed);
    Ok(if has_failed { ExitStatus::Incomplete } else { ExitStatus::Done })
}

fn render_sections(sections: &[Section]) -> String {
    let escape = |text: &str| text.replace(char::is_control, "\u{fffd}");
    let mut output = String::new();
    for Section { heading, checks } in sections {
        let _ = writeln!(output, "{}", style(escape(heading)).bold());
        for check in checks {
            let status = match check.status {
                CheckStatus::Passed => style("ok    ").green(),
                CheckStatus::Advice => style("advice").yellow(),
                CheckStatus::Failed => style("FAILED").red().bold(),
            };
            let _ = writeln!(output, "  {status}  {:10}  {}", check.subject, escape(&check.message));
        }
    }
    output
}

async fn check_database(args: &WatchArgs) -> anyhow::Result<Check> {
    let location = args.database.get_location_or_default()?;
    if let Some(path) = location.get_file().filter(|path| !path.exists()) {
        let directory = std::path::absolute(path)?.parent().map(ToOwned::to_owned).unwrap_or_default();
        anyhow::ensure!(
            tempfile::tempfile_in(&directory).is_ok(),
            "cannot write in {}: give another --database",
            directory.display()
        );
        return Ok(Check::passed("database", format!("`tfchurn serve` will make {}", path.display())));
    }
    let store = Store::open(&location).await?;
    let key = args.key.load_key(&location)?.unwrap_or_else(tfchurn_analysis::facts::FingerprintKey::random);
    Ok(match store.has_key(&key).await? {
        None => Check::passed("database", "reachable, and ready for its first pass"),
        Some(true) => Check::passed("database", "reachable, and the fingerprint key is the right one"),
        Some(false) => Check::failed("database", crate::jobs::WRONG_KEY),
    })
}
