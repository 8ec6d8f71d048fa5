//! The runs of one workspace, and what each did to its resources.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tfchurn_formats::Address;

use super::Outcome;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replacement {
    pub at: Timestamp,
    /// Who held the lock.
    pub who: Option<String>,
    /// The paths of the attributes that changed.
    pub changed: Vec<String>,
    /// Only a plan shows it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfirmed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunRecord {
    /// From 1, over all the workspace's runs.
    pub number: u64,
    /// The start of its lock, or `at` for a run without one.
    #[serde(skip)]
    pub started_at: Timestamp,
    /// Its end.
    pub at: Timestamp,
    pub who: Option<String>,
    /// The URL of the applied plan or the log.
    pub plan: Option<String>,
    /// The state after the run shows the values of that plan, and nothing that the plan does not explain.
    #[serde(default)]
    pub matches_plan: bool,
    /// The outcome for every resource that has no event: `Untouched` or `Skipped`.
    pub others: Outcome,
    /// What it did to each resource that it replaced, updated or left unfinished.
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub address: Address,
    /// Identifies the resource within its workspace, across moves. `Analysis::resource_keys` gives its current address.
    #[serde(skip)]
    pub key: u32,
    pub outcome: Outcome,
    /// The paths of the attributes that changed.
    pub changed: Vec<Arc<str>>,
}
