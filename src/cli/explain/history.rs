//! Loads the history of each explained plan from `--server` or `--database`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use tfchurn_analysis::explain::{ExplainedPlan, MatchedBy, WorkspaceHistory};
use tfchurn_analysis::policy::Thresholds;
use tfchurn_analysis::summary::{RunRecord, SourceStatus, Summary, Workspace};
use tfchurn_formats::limits::MAX_OBJECT_BYTES;

use crate::source::{is_in_source, normalize_url};
use crate::store::{Store, StoredWorkspace};

const SERVER_TIMEOUT: Duration = Duration::from_secs(30);

/// History whose source was last listed longer ago than this says nothing about the live state.
const MAX_LISTING_AGE: SignedDuration = SignedDuration::from_mins(30);

pub enum HistorySource<'a> {
    /// A `tfchurn serve` and its whole summary. Any narrower request would send a part of the plan.
    Server {
        url: &'a str,
        summary: Summary,
    },
    Database {
        store: Store,
        thresholds: &'a Thresholds,
        sources: Vec<SourceStatus>,
    },
}

/// A plan's workspace, or a notice that says why none was found.
type WorkspaceMatch = Result<(Arc<Workspace>, MatchedBy), String>;

impl<'a> HistorySource<'a> {
    pub async fn from_server(url: &'a str) -> anyhow::Result<Self> {
        Ok(Self::Server { url, summary: fetch_json(url, "summary", &[]).await? })
    }

    pub async fn from_database(store: Store, thresholds: &'a Thresholds) -> anyhow::Result<Self> {
        Ok(Self::Database { sources: store.load_status(Timestamp::now()).await?.sources, store, thresholds })
    }

    /// Adds the history of its workspace to `plan`, or else a notice. `state_flag` is the URL given with `--state`.
    pub async fn add_history(&self, plan: &mut ExplainedPlan, state_flag: Option<&str>) -> anyhow::Result<()> {
        let (workspace, matched_by) = match self.match_workspace(plan, state_flag).await? {
            Ok(found) => found,
            Err(notice) => {
                plan.notices.extend((!plan.changes.is_empty()).then_some(notice));
                return Ok(());
            }
        };
        let runs: Vec<RunRecord> = match self {
            _ if !plan.needs_runs() => Vec::new(),
            Self::Server { url, .. } => fetch_json(url, "runs", &[("state", &workspace.state)]).await?,
            Self::Database { store, .. } => store.load_runs(&workspace.state).await?.unwrap_or_default(),
        };
        let (Self::Server { summary: Summary { sources, .. }, .. } | Self::Database { sources, .. }) = self;
        let is_current =
            sources.iter().any(|status| is_in_source(&workspace.state, &status.source) && is_current(status));
        let plan_url = normalize_url(&plan.file).ok();
        plan.add_history(&WorkspaceHistory { workspace: &workspace, matched_by, runs: &runs, is_current, plan_url });
        Ok(())
    }

    /// Tries `state_flag`, or else the plan's backend and lineage. Only a plan with neither is matched by addresses.
    async fn match_workspace(&self, plan: &ExplainedPlan, state_flag: Option<&str>) -> anyhow::Result<WorkspaceMatch> {
        let state = state_flag.or(plan.state.as_deref());
        if let Some(state) = state
            && let Some(workspace) = self.load_workspace(state).await?
        {
            return Ok(Ok((workspace, if state_flag.is_some() { MatchedBy::StateFlag } else { MatchedBy::Backend })));
        }
        let (states, matched_by) = match &plan.lineage {
            Some(lineage) if state_flag.is_none() => (self.find_states_by_lineage(lineage).await?, MatchedBy::Lineage),
            _ if state.is_some() => (Vec::new(), MatchedBy::Backend),
            _ => (self.find_states_by_addresses(plan).await?, MatchedBy::Addresses),
        };
        if let [only] = states.as_slice()
            && let Some(workspace) = self.load_workspace(only).await?
        {
            return Ok(Ok((workspace, matched_by)));
        }
        Ok(Err(match (state, states.len()) {
            (Some(state), _) => format!("There is no history for `{state}`."),
            _ if plan.lineage.is_some() => "There is no history for the lineage of this plan's state.".into(),
            (None, ..=1) => "No workspace has history at these addresses.".into(),
            (None, count) => {
                format!(
                    "{count} workspaces have history at these addresses, so none was used. Name one with `--state`."
                )
            }
        }))
    }

    async fn load_workspace(&self, state: &str) -> anyhow::Result<Option<Arc<Workspace>>> {
        Ok(match self {
            Self::Server { summary, .. } => summary.workspaces.iter().find(|other| other.state == state).cloned(),
            Self::Database { store, thresholds, .. } => {
                match store.load_workspace(state, thresholds, Timestamp::now()).await? {
                    Some(StoredWorkspace { problem: Some(problem), .. }) => bail!("{state}: {}", problem.message),
                    stored => stored.map(|stored| Arc::new(stored.workspace)),
                }
            }
        })
    }

    async fn find_states_by_lineage(&self, lineage: &str) -> anyhow::Result<Vec<String>> {
        match self {
            Self::Server { summary, .. } => Ok(find_states(summary, |other| other.lineage.as_deref() == Some(lineage))),
            Self::Database { store, .. } => store.find_states_by_lineage(lineage).await,
        }
    }

    async fn find_states_by_addresses(&self, plan: &ExplainedPlan) -> anyhow::Result<Vec<String>> {
        match self {
            Self::Server { summary, .. } => Ok(find_states(summary, |workspace| {
                workspace.resources.iter().any(|resource| plan.has_change_at(&resource.address))
            })),
            Self::Database { store, .. } => {
                store.find_states_by_addresses(&plan.changes.iter().map(|change| &change.address).collect_vec()).await
            }
        }
    }
}

/// Returns the state URLs of the workspaces that meet `predicate` and are not deleted.
fn find_states(summary: &Summary, predicate: impl Fn(&Workspace) -> bool) -> Vec<String> {
    let matching = summary.workspaces.iter().filter(|workspace| !workspace.deleted && predicate(workspace));
    matching.map(|workspace| workspace.state.clone()).collect()
}

/// Whether the source was listed recently and everything in it was read.
fn is_current(status: &SourceStatus) -> bool {
    let is_recent = |listed_at| Timestamp::now().duration_since(listed_at) <= MAX_LISTING_AGE;
    status.error.is_none() && status.backlog == 0 && status.last_success_at.is_some_and(is_recent)
}

/// Downloads `/api/v1/{endpoint}`. No error includes `server`, which may contain a password.
async fn fetch_json<T: DeserializeOwned>(server: &str, endpoint: &str, query: &[(&str, &str)]) -> anyhow::Result<T> {
    let url = url::Url::parse(&format!("{}/api/v1/{endpoint}", server.trim_end_matches('/'))).ok();
    let url = url
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .context("--server must be an http:// or https:// URL")?;
    let mut request = reqwest::Client::builder().timeout(SERVER_TIMEOUT).build()?.get(url).query(query);
    if let Some(token) = std::env::var("TFCHURN_TOKEN").ok().filter(|token| !token.is_empty()) {
        request = request.bearer_auth(token.trim());
    }
    let mut response =
        request.send().await.map_err(reqwest::Error::without_url).context("the server did not answer")?;
    match response.status() {
        reqwest::StatusCode::UNAUTHORIZED => bail!("the server requires its token in TFCHURN_TOKEN"),
        status => ensure!(status.is_success(), "the server answered {status}"),
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend(chunk);
        ensure!(body.len() as u64 <= MAX_OBJECT_BYTES, "the server's answer is too large");
    }
    serde_json::from_slice(&body).ok().with_context(|| format!("the server's answer is not tfchurn's {endpoint}"))
}
