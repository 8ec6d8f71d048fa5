//! Series of whole workspaces, and the fleet's trend.

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use tfchurn_analysis::summary::Workspace;

use super::families::{Families, format_bool, to_unix_seconds};
use super::labels;
use crate::config::{Age, Settings};
use crate::render::WorkspaceNames;

const WINDOWS: [(&str, Age); 3] = [("1d", Age::from_days(1)), ("7d", Age::from_days(7)), ("30d", Age::from_days(30))];
const TREND_DAYS: i64 = 30;

/// A counter's name, the name of its lifetime gauge, its help text and its value.
type CounterDefinition = (&'static str, &'static str, &'static str, fn(&Workspace) -> u64);

const COUNTERS: [CounterDefinition; 3] = [
    ("tfchurn_runs_total", "tfchurn_lifetime_runs", "Finished applies.", |workspace| workspace.runs),
    (
        "tfchurn_replacements_total",
        "tfchurn_lifetime_replacements",
        "Replacements of all the workspace's resources.",
        |workspace| workspace.replacements,
    ),
    (
        "tfchurn_runs_with_plans_total",
        "tfchurn_lifetime_runs_with_plans",
        "Runs that have an applied plan or a log.",
        |workspace| workspace.runs_with_plans,
    ),
];

pub fn add_series(
    families: &mut Families,
    workspaces: &[&Workspace],
    names: &WorkspaceNames,
    settings: &Settings,
    now: Timestamp,
) {
    let mut info =
        families.add_gauge("tfchurn_workspace_info", "Always 1. The labels include those of the labels setting.");
    for workspace in workspaces {
        let url = names.format_workspace_url(&workspace.state).unwrap_or_default();
        let fixed_labels = [
            ("state", workspace.state.as_str()),
            ("dormant", format_bool(workspace.is_dormant(&settings.thresholds, now))),
            ("deleted", format_bool(workspace.deleted)),
            ("url", &url),
        ];
        info.add_series(fixed_labels.into_iter().chain(labels::extract_labels(&workspace.state, settings)), 1);
    }
    add_totals(families, workspaces);
    add_window_totals(families, workspaces, now);
    add_trend(families, workspaces, now);
}

fn add_totals(families: &mut Families, workspaces: &[&Workspace]) {
    fn get_labels<'a>(workspace: &'a &Workspace) -> [(&'a str, &'a str); 1] {
        [("state", &workspace.state)]
    }
    for (name, _, help, get_value) in COUNTERS {
        families.add_counter(name, help).add_each(workspaces, get_labels, |workspace| Some(get_value(workspace)));
    }
    for (counter_name, name, _, get_value) in COUNTERS {
        families
            .add_lifetime_gauge(name, counter_name)
            .add_each(workspaces, get_labels, |workspace| Some(get_value(workspace)));
    }
    families.add_gauge("tfchurn_last_run_timestamp_seconds", "When the latest run ended.").add_each(
        workspaces,
        get_labels,
        |workspace| workspace.last_run_at.map(to_unix_seconds),
    );
    families
        .add_gauge("tfchurn_instances", "Managed instances in the current state. Absent when it cannot be read.")
        .add_each(workspaces, get_labels, |workspace| workspace.instances);
    families
        .add_gauge("tfchurn_traceless_instances", "Instances whose replacement only a plan or a log can show.")
        .add_each(workspaces, get_labels, |workspace| workspace.instances.and(Some(workspace.traceless_instances)));
}

fn add_window_totals(families: &mut Families, workspaces: &[&Workspace], now: Timestamp) {
    struct WindowTotals<'a> {
        labels: [(&'a str, &'a str); 2],
        runs: u64,
        replacements: u64,
    }
    let mut recent = Vec::new();
    for workspace in workspaces {
        for (window, age) in WINDOWS {
            // The window has no upper bound, since the bucket's clock may be ahead of this one.
            let (runs, replacements) = workspace.count_activity(now - age.0, Timestamp::MAX);
            recent.push(WindowTotals { labels: [("state", &workspace.state), ("window", window)], runs, replacements });
        }
    }
    families.add_gauge("tfchurn_recent_runs", "Runs that ended within the window.").add_each(
        &recent,
        |totals| totals.labels,
        |totals| Some(totals.runs),
    );
    families.add_gauge("tfchurn_recent_replacements", "Replacements within the window.").add_each(
        &recent,
        |totals| totals.labels,
        |totals| Some(totals.replacements),
    );
}

/// Prometheus takes no samples from the past, so the day is a label.
fn add_trend(families: &mut Families, workspaces: &[&Workspace], now: Timestamp) {
    let mut family =
        families.add_gauge("tfchurn_daily_replacements", "The fleet's replacements on each recent day, in UTC.");
    let day = Age::from_days(1).0;
    let last_midnight = now - SignedDuration::from_secs(now.as_second().rem_euclid(day.as_secs()));
    for days_ago in (0..TREND_DAYS).rev() {
        let start = last_midnight - Age::from_days(days_ago).0;
        let before = start - SignedDuration::from_secs(1);
        let replacements = workspaces.iter().map(|workspace| workspace.count_activity(before, before + day).1).sum();
        family.add_series([("day", Offset::UTC.to_datetime(start).date().to_string().as_str())], replacements);
    }
}
