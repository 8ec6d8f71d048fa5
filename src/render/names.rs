//! Short names for workspaces, and links to their pages.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tfchurn_analysis::summary::Summary;

use crate::config::Settings;

#[derive(Debug, Clone)]
pub struct WorkspaceNames {
    /// The directory prefix that all state URLs share, which a short name leaves out.
    pub common_prefix: String,
    /// The fleet page's URL, without its last slash.
    base_url: Option<String>,
}

impl WorkspaceNames {
    /// With links from `public_url`, where it is set.
    pub fn with_public_links(summary: &Summary, settings: &Settings) -> Self {
        Self::new(summary.workspaces.iter().map(|workspace| workspace.state.as_str()), settings.public_url.as_deref())
    }

    /// With links from one page to another, which work under any path prefix.
    pub fn with_relative_links(summary: &Summary) -> Self {
        Self::from_states(summary.workspaces.iter().map(|workspace| workspace.state.as_str()))
    }

    /// With relative links. `states` are the state URLs of all workspaces.
    pub fn from_states<'a>(states: impl Iterator<Item = &'a str>) -> Self {
        Self::new(states, Some("."))
    }

    fn new<'a>(states: impl Iterator<Item = &'a str>, base_url: Option<&str>) -> Self {
        // A name keeps its last directory, since most states are called `default`.
        let mut prefixes = states.map(|state| {
            let directory = &state[..state.rfind('/').unwrap_or(0)];
            &state[..directory.rfind('/').map_or(0, |slash| slash + 1)]
        });
        let first = prefixes.next().unwrap_or_default();
        let common_prefix = prefixes.fold(first, |shared, other| {
            let parts = shared.split_inclusive('/').zip(other.split_inclusive('/'));
            &shared[..parts.take_while(|(left, right)| left == right).map(|(part, _)| part.len()).sum()]
        });
        Self {
            common_prefix: common_prefix.into(),
            base_url: base_url.map(|base_url| base_url.trim_end_matches('/').into()),
        }
    }

    pub fn get_short_name<'a>(&self, state: &'a str) -> &'a str {
        let name = state.strip_prefix(&self.common_prefix).unwrap_or(state);
        ["/default.tfstate", ".tfstate"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
    }

    pub fn format_fleet_url(&self) -> Option<String> {
        Some(format!("{}/", self.base_url.as_ref()?))
    }

    pub fn format_workspace_url(&self, state: &str) -> Option<String> {
        Some(format!("{}/{}", self.base_url.as_ref()?, format_workspace_path(state)))
    }

    pub fn format_resource_url(&self, state: &str, address: &str) -> Option<String> {
        Some(format!("{}/{}", self.base_url.as_ref()?, format_resource_path(state, address)))
    }
}

/// Leaves nothing that could end a link in HTML, Markdown or Slack.
const PERCENT_ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/').remove(b':');

pub fn format_workspace_path(state: &str) -> String {
    format!("workspace?state={}", utf8_percent_encode(state, PERCENT_ENCODED))
}

pub fn format_resource_path(state: &str, address: &str) -> String {
    format!(
        "resource?state={}&address={}",
        utf8_percent_encode(state, PERCENT_ENCODED),
        utf8_percent_encode(address, PERCENT_ENCODED)
    )
}
