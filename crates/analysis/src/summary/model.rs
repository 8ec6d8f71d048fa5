//! The JSON of `scan --format json` and `/api/v1/summary`.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tfchurn_formats::Address;

use super::Replacement;
use crate::diagnose::Diagnosis;
use crate::model::Finding;
use crate::policy::Thresholds;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// By state URL.
    pub workspaces: Vec<Arc<Workspace>>,
    /// What could not be read. Any of these makes the exit status 2.
    pub problems: Vec<Problem>,
    /// What was read but could not be used, or limits what can be seen: a plan that fits no workspace, a bucket without versioning.
    pub notices: Vec<Problem>,
    pub sources: Vec<SourceStatus>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Problem {
    pub object: String,
    pub message: String,
    /// The source that it was found in.
    pub source: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceStatus {
    pub source: String,
    /// When it was last listed in full without an error.
    pub last_success_at: Option<Timestamp>,
    /// Why its latest listing failed.
    pub error: Option<String>,
    /// Workspaces and other objects that wait to be read.
    pub backlog: u64,
    /// Its last complete listing is much older than the interval between passes.
    #[serde(default)]
    pub stale: bool,
}

impl SourceStatus {
    /// Its first listing, or the reading of what was listed, has not ended.
    pub fn is_reading(&self) -> bool {
        self.backlog > 0 || self.last_success_at.is_none() && self.error.is_none()
    }
}

/// Why a workspace's counts may be too low. The summary's `notices` repeat these.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkspaceNotice {
    pub object: String,
    pub message: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    pub state: String,
    pub runs: u64,
    pub replacements: u64,
    /// The sum of its resources' `unconfirmed_replacements`.
    #[serde(default)]
    pub unconfirmed_replacements: u64,
    /// Current managed instances. `None` when the state cannot be read.
    pub instances: Option<u64>,
    /// How many of those are of types whose replacement state alone cannot show.
    pub traceless_instances: u64,
    /// How many runs have an applied plan or a log.
    pub runs_with_plans: u64,
    /// How many runs that are not compacted are known to have skipped the resources that they did not change.
    #[serde(default)]
    pub skipped_runs: u64,
    pub has_locks: bool,
    pub lineage: Option<String>,
    /// The serial of the newest state. `None` when that state cannot be read.
    #[serde(default)]
    pub serial: Option<u64>,
    /// The time of the oldest version read. Counts are since then.
    pub history_from: Option<Timestamp>,
    pub last_run_at: Option<Timestamp>,
    /// The state was deleted, or its backend migrated. Counts stay, and findings end.
    pub deleted: bool,
    /// The lock that is held now.
    pub lock: Option<HeldLock>,
    /// Findings of the workspace itself: `stuck-lock`.
    pub findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<WorkspaceNotice>,
    /// Each resource with a replacement, or a finding now or in the past, by address.
    pub resources: Vec<Resource>,
    /// Each retained run's end in Unix seconds, and its number of replacements, oldest first.
    #[serde(skip)]
    pub activity: Vec<(i64, u32)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldLock {
    pub who: String,
    pub operation: String,
    pub since: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    pub address: Address,
    pub replacements: u64,
    /// Replacements that a plan holds, in runs that wrote no state and have no log. They are not in `replacements`.
    #[serde(default)]
    pub unconfirmed_replacements: u64,
    /// The number of latest runs in a row that replaced it, unconfirmed replacements included.
    pub streak: u64,
    /// The end of the streak's first run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub streak_started_at: Option<Timestamp>,
    /// The findings that hold now, the most severe first.
    pub findings: Vec<Finding>,
    /// The diagnosis of the first finding, or else of the latest replacement.
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// The diagnoses of its further findings.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub other_findings: BTreeMap<Finding, Diagnosis>,
    /// The diagnosis of the change that raised its last ended finding. The apply that fixes a fault often replaces
    /// the resource for another reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former_diagnosis: Option<Box<Diagnosis>>,
    pub last_replacement: Option<Replacement>,
    /// What each of the workspace's latest runs did to it, oldest first.
    pub recent: RecentOutcomes,
    /// When each finding held, oldest first.
    #[serde(rename = "spells")]
    pub finding_intervals: Vec<FindingInterval>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingInterval {
    pub finding: Finding,
    /// The first run that counts towards the finding, such as the first replacement of the streak.
    pub since: Timestamp,
    /// When the finding reached its threshold, if that is later than `since`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raised_at: Option<Timestamp>,
    /// `None` while it holds.
    pub until: Option<Timestamp>,
}

impl FindingInterval {
    pub fn get_raise_time(&self) -> Timestamp {
        self.raised_at.unwrap_or(self.since)
    }

    pub fn is_open_at(&self, time: Timestamp) -> bool {
        self.get_raise_time() <= time && self.until.is_none_or(|until| time < until)
    }
}

/// What one run did to one resource.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Replaced,
    Updated,
    Untouched,
    /// The run is known to have skipped it, or its result could not be read.
    Skipped,
    /// An unconfirmed replacement.
    Planned,
}

impl Outcome {
    const LETTERS: [(Self, char); 5] = [
        (Self::Replaced, 'R'),
        (Self::Updated, 'u'),
        (Self::Untouched, '.'),
        (Self::Skipped, '?'),
        (Self::Planned, 'P'),
    ];

    pub fn is_update(self) -> bool {
        self == Self::Updated
    }

    pub fn extends_streak(self) -> bool {
        matches!(self, Self::Replaced | Self::Planned)
    }
}

/// Outcomes as one letter each: `R` replaced, `u` updated, `.` untouched, `?` skipped, `P` planned.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RecentOutcomes(String);

impl RecentOutcomes {
    pub const MAX_RUN_COUNT: usize = 20;

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Outcome> + '_ {
        self.0.chars().filter_map(|letter| Outcome::LETTERS.iter().find(|known| known.1 == letter).map(|known| known.0))
    }
}

impl FromIterator<Outcome> for RecentOutcomes {
    fn from_iter<I: IntoIterator<Item = Outcome>>(outcomes: I) -> Self {
        Self(outcomes.into_iter().map(|outcome| Outcome::LETTERS[outcome as usize].1).collect())
    }
}

impl Resource {
    /// Whether it has any replacement, confirmed or not.
    pub fn has_replacements(&self) -> bool {
        self.replacements + self.unconfirmed_replacements > 0
    }

    /// The diagnosis of the finding of `interval`, whether or not it has ended.
    pub fn get_interval_diagnosis(&self, interval: &FindingInterval) -> &Diagnosis {
        let former =
            self.former_diagnosis.as_deref().filter(|_| interval.finding.is_repeating() && interval.until.is_some());
        former.unwrap_or_else(|| self.get_finding_diagnosis(interval.finding))
    }

    pub fn get_finding_diagnosis(&self, finding: Finding) -> &Diagnosis {
        self.other_findings.get(&finding).unwrap_or(&self.diagnosis)
    }
}

impl Workspace {
    pub fn find_resource(&self, address: &Address) -> Option<&Resource> {
        self.resources
            .binary_search_by(|resource| resource.address.cmp(address))
            .ok()
            .map(|index| &self.resources[index])
    }

    /// Whether some run's result can be compared with an earlier state.
    pub fn has_comparable_runs(&self) -> bool {
        self.runs > 1 && self.runs > self.skipped_runs
    }

    pub fn is_dormant(&self, thresholds: &Thresholds, now: Timestamp) -> bool {
        self.last_run_at.is_some_and(|last| now.duration_since(last) > thresholds.dormant.0)
    }

    /// The number of runs that ended after `from` and up to `to`, and the number of their replacements.
    pub fn count_activity(&self, from: Timestamp, to: Timestamp) -> (u64, u64) {
        let count_until = |time: Timestamp| self.activity.partition_point(|run| run.0 <= time.as_second());
        let runs = self.activity.get(count_until(from)..count_until(to)).unwrap_or_default();
        (runs.len() as u64, runs.iter().map(|run| u64::from(run.1)).sum())
    }
}

impl Summary {
    pub fn find_workspace(&self, state: &str) -> Option<&Workspace> {
        self.workspaces.iter().find(|workspace| workspace.state == state).map(AsRef::as_ref)
    }

    /// The number of runs that ended after `from` and up to `to`, and the number of their replacements.
    pub fn count_activity(&self, from: Timestamp, to: Timestamp) -> (u64, u64) {
        let counts = self.workspaces.iter().map(|workspace| workspace.count_activity(from, to));
        counts.fold((0, 0), |total, (runs, replacements)| (total.0 + runs, total.1 + replacements))
    }
}
