//! The pages of one workspace and of one resource.

use std::cmp::Reverse;
use std::slice;

use askama::Template;
use axum::extract::{Query, State};
use itertools::Itertools;
use jiff::Timestamp;
use serde::Deserialize;
use tfchurn_analysis::model::Finding;
use tfchurn_analysis::summary::{
    Event, Fault, FindingInterval, Outcome, Problem, Resource, RunRecord, SourceStatus, Workspace, list_faults,
};

use super::app::{App, HandlerResult, render_not_found, render_page};
use super::grid::Grid;
use super::pagination::{Pager, Paginator};
use crate::config::Settings;
use crate::render::escape::escape_control_characters;
use crate::render::html::format_sentence;
use crate::render::names::{format_resource_path, format_workspace_path};
use crate::render::{
    Card, Coverage, FaultCounts, Headline, StuckLock, WorkspaceNames, list_limitations, remove_duplicate_pending,
    wording,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WorkspaceQuery {
    state: String,
    /// Only for the resource page.
    address: String,
}

/// What both pages are made from.
struct WorkspaceView<'a> {
    workspace: &'a Workspace,
    runs: &'a [RunRecord],
    faults: Vec<Fault<'a>>,
    headline: Headline,
    problems: Vec<&'a Problem>,
    sources: &'a [SourceStatus],
    names: &'a WorkspaceNames,
    now: Timestamp,
}

/// Loads the workspace of `state`, and calls `render` with it on a blocking thread.
async fn render_with_workspace(
    app: App,
    state: &str,
    render: impl FnOnce(WorkspaceView<'_>) -> HandlerResult + Send + 'static,
) -> HandlerResult {
    let (permit, now) = (app.acquire_permit().await?, Timestamp::now());
    let status = app.store.load_status(now).await?;
    let Some(stored) = app.store.load_workspace(state, &app.settings.thresholds, now).await? else {
        return render_not_found("No workspace has that state URL. It may not have been read yet.");
    };
    let runs = app.store.load_runs(state).await?.unwrap_or_default();
    let names = WorkspaceNames::from_states(app.store.list_states().await?.iter().map(String::as_str));
    let render = move || {
        let (workspace, sources) = (&stored.workspace, status.sources.as_slice());
        let problems = status.problems.iter().filter(|problem| problem.object == workspace.state);
        let problems = problems.chain(&stored.problem).collect_vec();
        let faults = remove_duplicate_pending(list_faults(workspace, app.settings.get_policy(), now));
        let coverage = Coverage { workspaces: vec![workspace], problems: problems.clone(), sources };
        let headline = build_headline(workspace, &faults, &coverage, &app.settings, now);
        render(WorkspaceView { workspace, runs: &runs, faults, headline, problems, sources, names: &names, now })
    };
    permit.run_blocking(render).await
}

fn build_headline(
    workspace: &Workspace,
    faults: &[Fault<'_>],
    coverage: &Coverage<'_>,
    settings: &Settings,
    now: Timestamp,
) -> Headline {
    let faults = faults.iter().filter(|fault| fault.needs_attention()).count();
    let is_stuck = workspace.findings.contains(&Finding::StuckLock)
        && settings.get_policy().find_mute(&workspace.state, &[], Finding::StuckLock, None, now).is_none();
    Headline::new(&FaultCounts::Open { faults, affected_workspaces: 1 }, is_stuck.into(), coverage)
}

#[derive(Template)]
#[template(path = "web/templates/workspace.html")]
struct WorkspacePage<'a> {
    view: &'a WorkspaceView<'a>,
    workspace: &'a Workspace,
    cards: Vec<Card>,
    pager: Pager,
    grid: Grid<'a>,
    limitations: Vec<String>,
}

pub async fn get_workspace_page(
    State(app): State<App>,
    Query(query): Query<WorkspaceQuery>,
    Query(paginator): Query<Paginator>,
) -> HandlerResult {
    render_with_workspace(app, &query.state, move |view| {
        let workspace = view.workspace;
        let by_replacements = workspace.resources.iter().sorted_by_key(|resource| Reverse(resource.replacements));
        let resources = view.faults.iter().flat_map(Fault::list_resources).chain(by_replacements);
        let grid = Grid::new(resources.unique_by(|resource| &resource.address).collect(), view.runs, &paginator);
        let (shown, pager) = paginator.paginate("faults", view.faults.iter().collect(), 10);
        let (cards, limitations) = (build_cards(&shown, view.names), list_limitations([workspace]));
        render_page(&WorkspacePage { view: &view, workspace, cards, pager, grid, limitations })
    })
    .await
}

#[derive(Template)]
#[template(path = "web/templates/resource.html")]
struct ResourcePage<'a> {
    view: &'a WorkspaceView<'a>,
    workspace: &'a Workspace,
    address: &'a str,
    /// Of the resources that `address` matches, the one that was replaced last.
    resource: &'a Resource,
    /// `address` matches only `resource`, and exactly.
    is_single: bool,
    cards: Vec<Card>,
    grid: Grid<'a>,
    /// The latest first.
    timeline: Vec<(&'a RunRecord, &'a Event)>,
    pager: Pager,
    ended_findings: Vec<&'a FindingInterval>,
}

pub async fn get_resource_page(
    State(app): State<App>,
    Query(WorkspaceQuery { state, address }): Query<WorkspaceQuery>,
    Query(paginator): Query<Paginator>,
) -> HandlerResult {
    render_with_workspace(app, &state, move |view| {
        let (workspace, address) = (view.workspace, address.as_str());
        // A fault's address may lack the instance key, and a link to it must still work after the fault has ended.
        let matches_address = |resource: &Resource| {
            resource.address.as_str().strip_prefix(address).is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
        };
        let mut matching = workspace.resources.iter().filter(|resource| matches_address(resource)).collect_vec();
        if matching.is_empty() {
            let has_root = |resource: &&Resource| resource.diagnosis.root.iter().any(|root| root.as_str() == address);
            matching.extend(workspace.resources.iter().filter(has_root));
        }
        let get_replacement_time = |resource: &&&Resource| resource.last_replacement.as_ref().map(|last| last.at);
        let Some(&resource) = matching.iter().max_by_key(get_replacement_time) else {
            return render_not_found(
                "That resource has had no replacement and no finding, or it has moved to another address.",
            );
        };
        let addresses: foldhash::HashSet<_> = matching.iter().map(|resource| &resource.address).collect();
        let events = view.runs.iter().rev().flat_map(|run| run.events.iter().map(move |event| (run, event)));
        let events =
            events.filter(|(_, event)| event.outcome != Outcome::Untouched && addresses.contains(&event.address));
        let (timeline, pager) = paginator.paginate("events", events.collect(), 25);
        let is_related = |fault: &&Fault<'_>| fault.address == address || fault.list_resources().any(matches_address);
        let faults = view.faults.iter().filter(is_related).take(10).collect_vec();
        let related = faults.iter().flat_map(|fault| fault.list_resources()).chain(matching.iter().copied());
        render_page(&ResourcePage {
            view: &view,
            workspace,
            address,
            resource,
            is_single: matching.len() == 1 && resource.address.as_str() == address,
            cards: build_cards(&faults, view.names),
            grid: Grid::new(related.unique_by(|resource| &resource.address).collect(), view.runs, &paginator),
            timeline,
            pager,
            ended_findings: resource
                .finding_intervals
                .iter()
                .rev()
                .filter(|interval| interval.until.is_some())
                .take(10)
                .collect(),
        })
    })
    .await
}

fn build_cards(faults: &[&Fault<'_>], names: &WorkspaceNames) -> Vec<Card> {
    faults.iter().map(|&fault| Card::new(slice::from_ref(fault), names)).collect()
}
