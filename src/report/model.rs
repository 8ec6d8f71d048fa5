//! The content of a report: one period compared with the one before. This is also the JSON of `report --format json` and of the webhook.

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use tfchurn_analysis::model::Finding;
use tfchurn_analysis::summary::{
    Fault, FindingInterval, Problem, SourceStatus, Summary, Workspace, group_faults, list_faults_at, list_faults_where,
};

use crate::config::Settings;
use crate::render::{
    Card, Coverage, FaultCounts, Headline, Overview, StuckLock, WorkspaceNames, remove_duplicate_pending, wording,
};
use crate::store::FleetQuery;

/// How many periods the trend shows.
const TREND_PERIOD_COUNT: i32 = 8;

#[derive(Debug, Serialize)]
pub struct Report<'a> {
    pub headline: String,
    pub workspaces: usize,
    pub current: Totals,
    pub previous: Totals,
    /// Periods of the same length, oldest first, ending with `previous` and `current`.
    pub trend: Vec<Totals>,
    pub new: Vec<Card>,
    pub continuing: Vec<Card>,
    pub fixed: Vec<Card>,
    pub drift: Vec<Card>,
    pub intended: Vec<Card>,
    pub muted: Vec<Card>,
    /// The workspaces with the most replacements in the period.
    pub busiest: Vec<WorkspaceTotals<'a>>,
    pub stuck_locks: Vec<StuckLock<'a>>,
    /// With the sources that cannot be listed.
    pub problems: Vec<Problem>,
    /// With the stale sources.
    pub notices: Vec<Problem>,
    pub blind_spots: Vec<String>,
    #[serde(skip)]
    pub names: WorkspaceNames,
    #[serde(skip)]
    pub now: Timestamp,
    #[serde(skip)]
    time_zone: &'a TimeZone,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Totals {
    pub from: Timestamp,
    pub to: Timestamp,
    pub runs: u64,
    pub replacements: u64,
    /// The number of fault groups that held at `to`, without drift and intended and muted ones.
    pub faults: u64,
}

#[derive(Debug, Serialize)]
pub struct WorkspaceTotals<'a> {
    pub state: &'a str,
    pub replacements: u64,
    pub previous: u64,
}

fn needs_fix(fault: &Fault<'_>) -> bool {
    fault.needs_attention() && fault.kind != Finding::Drift
}

/// A fault that turns from `recurring` to `frequent` is neither fixed nor new.
fn is_same_family(one: Finding, other: Finding) -> bool {
    one == other || one.is_repeating() && other.is_repeating()
}

/// The faults of one workspace at one time, indexed by their addresses and those of their resources.
struct FaultIndex<'a>(foldhash::HashMap<&'a str, Vec<Finding>>);

impl<'a> FaultIndex<'a> {
    fn new(faults: &[Fault<'a>]) -> Self {
        let mut kinds_by_address = foldhash::HashMap::<_, Vec<_>>::default();
        for fault in faults {
            Self::list_addresses(fault).for_each(|name| kinds_by_address.entry(name).or_default().push(fault.kind));
        }
        Self(kinds_by_address)
    }

    fn list_addresses(fault: &Fault<'a>) -> impl Iterator<Item = &'a str> {
        fault.list_resources().map(|resource| resource.address.as_str()).chain([fault.address])
    }

    fn contains(&self, fault: &Fault<'a>) -> bool {
        Self::list_addresses(fault)
            .filter_map(|name| self.0.get(name))
            .flatten()
            .any(|kind| is_same_family(*kind, fault.kind))
    }
}

impl<'a> Report<'a> {
    /// Returns the query that loads what the report on `period` needs, including its trend.
    pub fn build_query(settings: &Settings, (from, to): (Timestamp, Timestamp), now: Timestamp) -> FleetQuery {
        let trend_start =
            to.checked_sub(to.duration_since(from).saturating_mul(TREND_PERIOD_COUNT)).unwrap_or(Timestamp::MIN);
        FleetQuery::since(trend_start, &settings.thresholds, now)
    }

    /// Covers the time after `from` and up to `to`. Locks, problems, causes and mutes are as of `now`.
    pub fn new(summary: &'a Summary, settings: &'a Settings, period: (Timestamp, Timestamp), now: Timestamp) -> Self {
        Self::with_names(summary, settings, period, now, WorkspaceNames::with_public_links(summary, settings))
    }

    pub fn with_names(
        summary: &'a Summary,
        settings: &'a Settings,
        (from, to): (Timestamp, Timestamp),
        now: Timestamp,
        names: WorkspaceNames,
    ) -> Self {
        let list_faults_at_time = |workspace: &'a Workspace, time| {
            remove_duplicate_pending(list_faults_at(workspace, settings.get_policy(), now, time))
        };
        let (mut new, mut continuing, mut fixed, mut others) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for workspace in &summary.workspaces {
            let faults = list_faults_at_time(workspace, to);
            let (before, after) = (FaultIndex::new(&list_faults_at_time(workspace, from)), FaultIndex::new(&faults));
            // A pending replacement ends when its plan is applied, which is no fix.
            let ended = |interval: &FindingInterval| {
                interval.finding != Finding::PendingReplacement
                    && interval.until.is_some_and(|end| from < end && end <= to)
            };
            let ended = list_faults_where(workspace, settings.get_policy(), now, ended).into_iter();
            fixed.extend(ended.filter(|fault| needs_fix(fault) && !after.contains(fault)));
            for fault in faults {
                match (needs_fix(&fault), before.contains(&fault)) {
                    (true, false) => new.push(fault),
                    (true, true) => continuing.push(fault),
                    (false, _) => others.push(fault),
                }
            }
        }

        let length = to.duration_since(from);
        let compute_totals = |periods_ago: i32| {
            let get_end = |periods_ago| to.checked_sub(length.saturating_mul(periods_ago)).unwrap_or(Timestamp::MIN);
            let (from, to) = (get_end(periods_ago + 1), get_end(periods_ago));
            let (runs, replacements) = summary.count_activity(from, to);
            let faults =
                summary.workspaces.iter().flat_map(|workspace| list_faults_at_time(workspace, to)).filter(needs_fix);
            Totals { from, to, runs, replacements, faults: group_faults(faults).len() as u64 }
        };
        let trend = (0..TREND_PERIOD_COUNT).rev().map(compute_totals).collect_vec();
        let (previous, current) = (trend[trend.len() - 2], trend[trend.len() - 1]);
        let workspace_totals = summary.workspaces.iter().map(|workspace| WorkspaceTotals {
            state: &workspace.state,
            replacements: workspace.count_activity(from, to).1,
            previous: workspace.count_activity(previous.from, from).1,
        });
        let busiest = workspace_totals
            .filter(|totals| totals.replacements > 0)
            .sorted_by_key(|totals| Reverse(totals.replacements));
        let unlisted = summary.sources.iter().filter_map(|status| {
            Some(Problem {
                object: status.source.clone(),
                message: status.error.clone()?,
                source: status.source.clone(),
            })
        });
        let problems =
            unlisted.chain(summary.problems.iter().cloned()).unique_by(|p| (p.object.clone(), p.message.clone()));

        let build_cards = |groups: &[Vec<Fault<'_>>]| groups.iter().map(|group| Card::new(group, &names)).collect_vec();
        let [new, continuing, fixed] = [new, continuing, fixed].map(|faults| build_cards(&group_faults(faults)));
        let overview = Overview::from_faults(summary, others, settings, now);
        let drift = overview.faults.len();
        let counts = FaultCounts::Period { new: new.len(), continuing: continuing.len(), fixed: fixed.len(), drift };
        // A source that was listed after the period's end is up to date for that period.
        let is_behind = |status: &SourceStatus| status.stale && status.last_success_at < Some(to);
        let sources = summary
            .sources
            .iter()
            .map(|status| SourceStatus { stale: is_behind(status), ..status.clone() })
            .collect_vec();
        let coverage = Coverage { sources: &sources, ..Coverage::from_summary(summary) };
        Self {
            headline: Headline::new(&counts, overview.count_stuck_locks(), &coverage).text,
            workspaces: summary.workspaces.len(),
            current,
            previous,
            trend,
            new,
            continuing,
            fixed,
            drift: build_cards(&overview.faults),
            intended: build_cards(&overview.intended),
            muted: build_cards(&overview.muted),
            busiest: busiest.take(5).collect(),
            problems: problems.collect(),
            notices: list_stale_sources(&sources).chain(summary.notices.iter().cloned()).collect(),
            blind_spots: overview.list_limitations(),
            stuck_locks: overview.locks,
            names,
            now,
            time_zone: &settings.report.time_zone,
        }
    }

    /// The sections that need action, with their titles.
    pub(super) fn list_open_sections(&self) -> [(&'static str, &[Card]); 3] {
        [("New", &self.new), ("Continuing", &self.continuing), ("Drift", &self.drift)]
    }

    pub(super) fn format_period(&self) -> String {
        let to_local = |time: Timestamp| time.to_zoned_datetime(self.time_zone.clone());
        let (from, to) = (to_local(self.current.from), to_local(self.current.to));
        format!("{} to {}", from.strftime("%Y-%m-%d %H:%M"), to.strftime("%Y-%m-%d %H:%M %Z"))
    }

    /// The end of a period, in the shortest format that distinguishes it from the others.
    pub(super) fn format_period_label(&self, totals: &Totals) -> String {
        let format = match totals.to.duration_since(totals.from).as_hours() {
            ..23 => "%a %H:%M",
            23..1080 => "%b %-d",
            _ => "%b %Y",
        };
        totals.to.to_zoned_datetime(self.time_zone.clone()).strftime(format).to_string()
    }

    pub(super) fn format_comparison(&self) -> String {
        let format_totals = |totals: &Totals| {
            format!(
                "{} in {}",
                wording::format_count(totals.replacements, "replacement"),
                wording::format_count(totals.runs, "run")
            )
        };
        if self.previous.runs == 0 {
            return format!("{}. No run is known from the period before.", format_totals(&self.current));
        }
        format!("{}, against {} in the period before.", format_totals(&self.current), format_totals(&self.previous))
    }
}

/// The service may have stopped. A database also keeps the sources that `serve` no longer has.
fn list_stale_sources(sources: &[SourceStatus]) -> impl Iterator<Item = Problem> {
    sources.iter().filter(|status| status.stale).filter_map(|status| {
        let message = format!(
            "it was last read on {}. Check that `tfchurn serve` runs, or `tfchurn forget` it if it is no longer watched",
            wording::format_date(&status.last_success_at?)
        );
        Some(Problem { object: status.source.clone(), message, source: status.source.clone() })
    })
}
