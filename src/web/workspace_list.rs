//! The page that lists the workspaces.

use std::cmp::Reverse;

use askama::Template;
use axum::extract::{Query, State};
use jiff::Timestamp;
use serde::Deserialize;
use tfchurn_analysis::model::Finding;
use tfchurn_analysis::summary::{SourceStatus, Workspace, list_faults};

use super::app::{App, HandlerResult, render_page};
use super::pagination::{Pager, Paginator};
use super::search::Search;
use crate::config::{Age, Settings};
use crate::render::escape::escape_control_characters;
use crate::render::html::format_sentence;
use crate::render::names::format_workspace_path;
use crate::render::{WorkspaceNames, remove_duplicate_pending, wording};
use crate::store::FleetQuery;

#[derive(Template)]
#[template(path = "web/templates/workspaces.html")]
struct WorkspacesPage {
    search: Search,
    names: WorkspaceNames,
    sources: Vec<SourceStatus>,
    now: Timestamp,
    rows: Vec<Row>,
    pager: Pager,
}

struct Row {
    /// Without its resources and activity.
    workspace: Workspace,
    /// The number of its faults that need attention.
    fault_count: usize,
    weekly_replacement_count: u64,
}

impl Row {
    fn new(workspace: Workspace, settings: &Settings, now: Timestamp) -> Self {
        let faults = remove_duplicate_pending(list_faults(&workspace, settings.get_policy(), now));
        Self {
            fault_count: faults.iter().filter(|fault| fault.needs_attention()).count(),
            weekly_replacement_count: workspace.count_activity(now - Age::from_days(7).0, now).1,
            workspace: Workspace { resources: Vec::new(), activity: Vec::new(), ..workspace },
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WorkspacesQuery {
    #[serde(rename = "q")]
    search: Search,
}

pub async fn get_workspaces_page(
    State(app): State<App>,
    Query(WorkspacesQuery { search }): Query<WorkspacesQuery>,
    Query(paginator): Query<Paginator>,
) -> HandlerResult {
    let (_permit, now) = (app.acquire_permit().await?, Timestamp::now());
    let mut reader = app.store.read_fleet(FleetQuery::open_faults(&app.settings.thresholds, now)).await?;
    let mut rows = Vec::new();
    while let Some(workspaces) = reader.read_page().await? {
        rows.extend(workspaces.into_iter().map(|workspace| Row::new(workspace, &app.settings, now)));
    }
    let names = WorkspaceNames::from_states(rows.iter().map(|row| row.workspace.state.as_str()));
    rows.retain(|row| search.matches([row.workspace.state.as_str()]));
    rows.sort_by_key(|row| Reverse((row.fault_count, row.weekly_replacement_count)));
    let (rows, pager) = paginator.paginate("page", rows, 100);
    render_page(&WorkspacesPage { search, names, sources: reader.finish(Vec::new()).sources, now, rows, pager })
}
