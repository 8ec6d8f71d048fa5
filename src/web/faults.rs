//! The pages about the faults of all workspaces: the front page, one fault's occurrences, and the report.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::{Html, IntoResponse};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::Offset;
use serde::Deserialize;
use tfchurn_analysis::summary::{Fault, FaultGroup, Resource, SourceStatus, Summary, Workspace};

use super::app::{App, HandlerResult, render_not_found, render_page};
use super::pagination::{Pager, Paginator};
use super::search::Search;
use crate::config::Age;
use crate::render::escape::escape_control_characters;
use crate::render::html::{Bar, format_sentence, scale_bars};
use crate::render::names::{format_resource_path, format_workspace_path};
use crate::render::{Card, Headline, MAX_LIST_ITEMS, Overview, WorkspaceNames, wording};
use crate::report::Report;
use crate::store::{FleetQuery, ResourceOrder, TopResources};

#[derive(Template)]
#[template(path = "web/templates/faults.html")]
struct FaultsPage<'a> {
    search: &'a Search,
    overview: &'a Overview<'a>,
    headline: Headline,
    names: &'a WorkspaceNames,
    now: Timestamp,
    weekly_replacement_count: u64,
    days: Vec<Bar>,
    filters: [FilterMenu<'a>; 4],
    is_filtered: bool,
    cards: Vec<Card>,
    pager: Pager,
    /// The latest replaced resources that are in no fault, and how many there are in all.
    other_replacements: Vec<(&'a Workspace, &'a Resource)>,
    other_replacement_count: usize,
}

/// An empty value selects everything.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FaultsQuery {
    #[serde(rename = "q")]
    search: Search,
    kind: String,
    cause: String,
    harm: String,
    /// `intended` or `muted`, in place of the faults that need attention.
    show: String,
}

struct FilterMenu<'a> {
    parameter: &'static str,
    /// The label of the empty value.
    default_label: &'static str,
    selected: &'a str,
    /// Each value with its number of fault groups.
    options: BTreeMap<&'static str, usize>,
}

/// Returns the values that the filters `kind`, `cause` and `harm` compare with.
fn get_filter_values(fault: &Fault<'_>) -> [&'static str; 3] {
    [fault.kind.into(), fault.get_diagnosis().cause.map_or("unknown", Into::into), fault.harm.into()]
}

impl FaultsQuery {
    fn matches(&self, fault: &Fault<'_>) -> bool {
        let (diagnosis, values) = (fault.get_diagnosis(), get_filter_values(fault));
        let fields = (fault.list_resources().map(|resource| resource.address.as_str()))
            .chain([fault.workspace.state.as_str()])
            .chain(diagnosis.source.iter().chain(&diagnosis.module).map(String::as_str))
            .chain(values);
        let mut filters = [&self.kind, &self.cause, &self.harm].into_iter().zip(values);
        filters.all(|(selected, value)| selected.is_empty() || selected == value) && self.search.matches(fields)
    }

    fn build_menus(&self, overview: &Overview<'_>, groups: &[FaultGroup<'_>]) -> [FilterMenu<'_>; 4] {
        let count_values = |index: usize| {
            groups.iter().map(|group| get_filter_values(&group[0])[index]).counts().into_iter().collect()
        };
        let suppressed = [("intended", overview.intended.len()), ("muted", overview.muted.len())].into();
        [
            ("kind", "Any finding", &self.kind, count_values(0)),
            ("cause", "Any cause", &self.cause, count_values(1)),
            ("harm", "Any harm", &self.harm, count_values(2)),
            ("show", "Needs a fix", &self.show, suppressed),
        ]
        .map(|(parameter, default_label, selected, options)| FilterMenu {
            parameter,
            default_label,
            selected,
            options,
        })
    }
}

pub async fn get_faults_page(
    State(app): State<App>,
    Query(query): Query<FaultsQuery>,
    Query(paginator): Query<Paginator>,
) -> HandlerResult {
    let (permit, now) = (app.acquire_permit().await?, Timestamp::now());
    let matches_search = |fields: [&str; 2]| query.search.matches(fields);
    let top = TopResources {
        order: ResourceOrder::LatestReplacement,
        limit: MAX_LIST_ITEMS,
        includes_workspace: &|_| true,
        includes_resource: if query.search.is_empty() { None } else { Some(&matches_search) },
    };
    let fleet_query = FleetQuery::open_faults(&app.settings.thresholds, now);
    let mut reader = app.store.read_fleet(fleet_query).await?;
    let mut workspaces = reader.read_remaining().await?;
    let omitted_count = reader.add_top_resources(&mut workspaces, &top).await?;
    let summary = reader.finish(workspaces);
    let render = move || {
        let (overview, names) =
            (Overview::new(&summary, &app.settings, now), WorkspaceNames::with_relative_links(&summary));
        let groups = match query.show.as_str() {
            "intended" => &overview.intended,
            "muted" => &overview.muted,
            _ => &overview.faults,
        };
        let matching = groups.iter().map(|group| group.iter().filter(|f| query.matches(f)).cloned().collect_vec());
        let (shown, pager) = paginator.paginate("page", matching.filter(|group| !group.is_empty()).collect(), 50);
        let mut other_replacements = overview.list_other_replacements();
        other_replacements.retain(|(workspace, resource)| {
            query.search.matches([workspace.state.as_str(), resource.address.as_str()])
        });
        let filters = query.build_menus(&overview, groups);
        render_page(&FaultsPage {
            search: &query.search,
            overview: &overview,
            headline: overview.build_headline(),
            names: &names,
            now,
            weekly_replacement_count: summary.count_activity(now - Age::from_days(7).0, now).1,
            days: build_daily_bars(&summary, now),
            is_filtered: !query.search.text.is_empty() || filters.iter().any(|menu| !menu.selected.is_empty()),
            filters,
            cards: shown.iter().map(|group| Card::new(group, &names)).collect(),
            pager,
            other_replacement_count: other_replacements.len() + omitted_count,
            other_replacements,
        })
    };
    permit.run_blocking(render).await
}

/// The replacements on each of the last 30 days, in UTC.
fn build_daily_bars(summary: &Summary, now: Timestamp) -> Vec<Bar> {
    let midnight = Offset::UTC.to_timestamp(Offset::UTC.to_datetime(now).start_of_day()).unwrap_or(now);
    let days = (0..30).rev().map(|days_ago| midnight - Age::from_days(days_ago).0);
    scale_bars(
        days.map(|day| (wording::format_date(&day), summary.count_activity(day, day + Age::from_days(1).0).1))
            .collect(),
    )
}

#[derive(Template)]
#[template(path = "web/templates/occurrences.html")]
struct OccurrencesPage<'a> {
    names: WorkspaceNames,
    sources: &'a [SourceStatus],
    card: Card,
    occurrences: Vec<&'a Fault<'a>>,
    pager: Pager,
}

/// Identifies one fault.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OccurrencesQuery {
    state: String,
    address: String,
    kind: String,
}

/// Lists every fault in the group of the one that `query` identifies.
pub async fn get_occurrences_page(
    State(app): State<App>,
    Query(query): Query<OccurrencesQuery>,
    Query(paginator): Query<Paginator>,
) -> HandlerResult {
    let (permit, now) = (app.acquire_permit().await?, Timestamp::now());
    let summary = app.store.load_summary(FleetQuery::open_faults(&app.settings.thresholds, now)).await?;
    let render = move || {
        let (overview, names) =
            (Overview::new(&summary, &app.settings, now), WorkspaceNames::with_relative_links(&summary));
        let is_requested = |fault: &Fault<'_>| {
            [&fault.workspace.state, fault.address, fault.kind.into()] == [&query.state, &query.address, &query.kind]
        };
        let Some(group) = overview.list_groups().find(|group| group.iter().any(is_requested)) else {
            return render_not_found("That fault no longer holds there.");
        };
        let (occurrences, pager) = paginator.paginate("page", group.iter().collect(), 100);
        let card = Card::new(group, &names);
        render_page(&OccurrencesPage { card, names, sources: &summary.sources, occurrences, pager })
    };
    permit.run_blocking(render).await
}

/// The report on the last 7 days. Its styles are inline, and it has no script.
pub async fn get_report_page(State(app): State<App>) -> HandlerResult {
    let policy =
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'";
    let (permit, now) = (app.acquire_permit().await?, Timestamp::now());
    let period = (now - Age::from_days(7).0, now);
    let summary = app.store.load_summary(Report::build_query(&app.settings, period, now)).await?;
    let render = move || {
        let report =
            Report::with_names(&summary, &app.settings, period, now, WorkspaceNames::with_relative_links(&summary));
        Ok(([(header::CONTENT_SECURITY_POLICY, policy)], Html(report.render_html()?)).into_response())
    };
    permit.run_blocking(render).await
}
