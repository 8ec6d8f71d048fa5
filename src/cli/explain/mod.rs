//! `tfchurn explain`.

mod history;

use anyhow::{bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tfchurn_analysis::explain::{Explanation, Gate, Input, Problem};
use tfchurn_formats::content::{self, ContentType};
use tfchurn_formats::plan::{self, Plan};

use self::history::HistorySource;
use super::common::{ConfigArgs, DatabaseArgs, ExitStatus, block_on, print_message, print_result, read_input};
use crate::config::{Secret, Settings};
use crate::render::escape::escape_control_characters;
use crate::render::explanation::{render_markdown, render_text};

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// For a pull request comment
    Markdown,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files, gs:// objects or -, in any form. Plans of one workspace are successive runs, and the last is explained
    #[arg(required = true, value_name = "PLAN")]
    plans: Vec<String>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Exit with status 1 when a change is a replacement, or has this finding or cause
    #[arg(long, value_name = "KIND|CAUSE", value_delimiter = ',',
        value_parser = PossibleValuesParser::new(Gate::list_names()).try_map(|name| name.parse::<Gate>()))]
    fail_on: Vec<Gate>,
    /// Let churn that history already has pass --fail-on
    #[arg(long, requires = "fail_on")]
    only_new: bool,
    /// Take history from a running `tfchurn serve`, with TFCHURN_TOKEN if it needs one. Nothing of the plan is sent
    #[arg(long, env = "TFCHURN_SERVER", hide_env_values = true, value_name = "URL")]
    server: Option<Secret>,
    /// The workspace whose history applies, for a plan that does not name its state
    #[arg(long, value_name = "URL")]
    state: Option<String>,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

/// The maximum number of columns of the text output.
const MAX_WIDTH: usize = 100;

pub fn run(args: Args) -> anyhow::Result<ExitStatus> {
    let settings = args.config.load()?;
    let has_history = args.server.is_some() || args.database.database.is_some();
    ensure!(
        has_history || !args.only_new && args.state.is_none(),
        "--only-new and --state need history: add --server or --database"
    );
    let (mut inputs, mut problems) = (Vec::new(), Vec::new());
    for file in &args.plans {
        match read_plans(file, &settings) {
            Ok(plans) => inputs.extend(plans.into_iter().map(|plan| Input { file: file.clone(), plan })),
            Err(error) => problems.push(Problem { object: file.clone(), message: format!("{error:#}") }),
        }
    }
    let mut explanation = Explanation::new(&inputs, &settings.thresholds);
    // Freeing the values of a large plan one by one takes a measurable share of the run time.
    std::mem::forget(inputs);
    if has_history && !explanation.plans.is_empty() {
        let workspace_count = explanation.plans.len();
        ensure!(
            args.state.is_none() || workspace_count == 1,
            "--state names one workspace, and the plans are of {workspace_count}"
        );
        let state = args.state.as_deref().map(crate::source::normalize_url).transpose()?;
        let result = block_on(async {
            let source = match &args.server {
                Some(url) => HistorySource::from_server(url.expose_secret()).await?,
                None => {
                    HistorySource::from_database(args.database.open_existing().await?, &settings.thresholds).await?
                }
            };
            for plan in &mut explanation.plans {
                source.add_history(plan, state.as_deref()).await?;
            }
            Ok(())
        });
        if let Err(error) = result {
            problems.push(Problem { object: "history".into(), message: format!("{error:#}") });
        }
    }
    explanation.problems = problems;
    print_result(&match args.format {
        Format::Text => render_text(
            &explanation,
            console::Term::stdout().size_checked().map_or(MAX_WIDTH, |size| MAX_WIDTH.min(size.1.into())),
        ),
        Format::Json => serde_json::to_string_pretty(&explanation)? + "\n",
        Format::Markdown => render_markdown(&explanation),
    })?;
    Ok(report_status(&explanation, &args))
}

/// Returns the exit status, and prints to stderr why it is not 0.
fn report_status(explanation: &Explanation, args: &Args) -> ExitStatus {
    let mut status = ExitStatus::Done;
    let incomplete = explanation.plans.iter().find(|plan| plan.incomplete && !args.fail_on.is_empty());
    let mut matches = explanation.list_gate_matches(&args.fail_on, args.only_new);
    if let Some(first) = matches.next() {
        let more =
            Some(matches.count()).filter(|more| *more > 0).map_or_else(String::new, |more| format!(" and {more} more"));
        print_message(format_args!("--fail-on matches {}{more}", escape_control_characters(first.as_str())));
        status = ExitStatus::Matched;
    } else if let Some(plan) = incomplete {
        print_message(format_args!(
            "--fail-on cannot judge {}, which does not show a whole plan",
            escape_control_characters(plan.get_name())
        ));
        status = ExitStatus::Incomplete;
    }
    for Problem { object, message } in &explanation.problems {
        print_message(format_args!(
            "cannot read {}: {}",
            escape_control_characters(object),
            escape_control_characters(message)
        ));
        status = ExitStatus::Incomplete;
    }
    status
}

fn read_plans(file: &str, settings: &Settings) -> anyhow::Result<Vec<Plan>> {
    let bytes = read_input(file, settings)?;
    let unpacked = content::unpack(&bytes)?;
    match plan::read_plans(&unpacked) {
        Ok(plans) if !plans.is_empty() => Ok(plans),
        _ if content::detect_content_type(&unpacked) == ContentType::State => {
            bail!("it is a state and not a plan: try `tfchurn scan`")
        }
        Ok(_) => bail!("it holds no plan"),
        Err(error) => Err(error.into()),
    }
}
