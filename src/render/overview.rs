//! The faults of all workspaces, grouped and split into those that need attention, intended ones and muted ones.

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use tfchurn_analysis::model::Finding;
use tfchurn_analysis::summary::{
    Fault, FaultGroup, HeldLock, Resource, SourceStatus, Summary, Workspace, group_faults, list_faults,
};

use super::wording::{format_count, format_date, format_number};
use super::{Coverage, FaultCounts, Headline};
use crate::config::Settings;

pub struct Overview<'a> {
    pub summary: &'a Summary,
    /// Those that need attention, the worst first.
    pub faults: Vec<FaultGroup<'a>>,
    pub intended: Vec<FaultGroup<'a>>,
    pub muted: Vec<FaultGroup<'a>>,
    pub locks: Vec<StuckLock<'a>>,
}

#[derive(Debug, Serialize)]
pub struct StuckLock<'a> {
    pub state: &'a str,
    #[serde(flatten)]
    pub lock: &'a HeldLock,
    /// The mute's reason.
    pub muted: Option<&'a str>,
}

impl StuckLock<'_> {
    pub const ADVICE: &'static str = "If that run is over, release the lock with `terraform force-unlock`.";
}

/// Removes each `pending-replacement` fault that only repeats a `recurring` or `frequent` one of the same workspace.
pub fn remove_duplicate_pending(mut faults: Vec<Fault<'_>>) -> Vec<Fault<'_>> {
    if faults.iter().any(|fault| fault.kind == Finding::PendingReplacement) {
        let recurring = faults.iter().filter(|fault| fault.kind == Finding::Recurring).flat_map(Fault::list_resources);
        let recurring: foldhash::HashSet<_> = recurring.map(|resource| &resource.address).collect();
        let repeating = faults.iter().filter(|fault| fault.kind.is_repeating() && fault.kind.is_replacement());
        let known: foldhash::HashSet<_> =
            repeating.filter_map(|fault| Some((fault.address, fault.get_diagnosis().cause?))).collect();
        let alerting = faults.iter().filter(|fault| fault.kind == Finding::Recurring && fault.needs_attention());
        let alerting: foldhash::HashSet<_> = alerting.map(|fault| fault.address).collect();
        let is_duplicate = |fault: &Fault<'_>| {
            // The same condition as in the alert `TerraformPendingDataLoss`.
            if fault.is_pending_data_loss() {
                return alerting.contains(fault.address);
            }
            fault.get_diagnosis().cause.is_some_and(|cause| known.contains(&(fault.address, cause)))
                || fault.list_resources().all(|resource| recurring.contains(&resource.address))
        };
        faults.retain(|fault| fault.kind != Finding::PendingReplacement || !is_duplicate(fault));
    }
    faults
}

impl<'a> Overview<'a> {
    pub fn new(summary: &'a Summary, settings: &'a Settings, now: Timestamp) -> Self {
        let all = summary
            .workspaces
            .iter()
            .flat_map(|workspace| remove_duplicate_pending(list_faults(workspace, settings.get_policy(), now)));
        Self::from_faults(summary, all, settings, now)
    }

    /// With the given faults in place of those that hold now.
    pub fn from_faults(
        summary: &'a Summary,
        faults: impl IntoIterator<Item = Fault<'a>>,
        settings: &'a Settings,
        now: Timestamp,
    ) -> Self {
        let (muted, rest): (Vec<_>, Vec<_>) =
            group_faults(faults).into_iter().partition(|group| group[0].mute.is_some());
        let (intended, faults) = rest.into_iter().partition(|group| group[0].is_intended());
        let stuck = summary.workspaces.iter().filter(|workspace| workspace.findings.contains(&Finding::StuckLock));
        let locks = stuck.filter_map(|workspace| {
            let mute = settings.get_policy().find_mute(&workspace.state, &[], Finding::StuckLock, None, now);
            let muted = mute.map(|mute| mute.reason.as_str());
            Some(StuckLock { state: &workspace.state, lock: workspace.lock.as_ref()?, muted })
        });
        let locks = locks.sorted_by_key(|stuck| (stuck.muted.is_some(), stuck.lock.since)).collect();
        Self { summary, faults, intended, muted, locks }
    }

    pub fn list_groups(&self) -> impl Iterator<Item = &FaultGroup<'a>> {
        [&self.faults, &self.intended, &self.muted].into_iter().flatten()
    }

    pub fn build_headline(&self) -> Headline {
        let affected_workspaces = self.faults.iter().flatten().map(|fault| &fault.workspace.state).unique().count();
        let faults = FaultCounts::Open { faults: self.faults.len(), affected_workspaces };
        Headline::new(&faults, self.count_stuck_locks(), &Coverage::from_summary(self.summary))
    }

    /// Without the muted ones.
    pub fn count_stuck_locks(&self) -> usize {
        self.locks.iter().filter(|lock| lock.muted.is_none()).count()
    }

    /// The total replacements and runs behind the headline, or advice if there is no workspace.
    pub fn format_totals(&self) -> String {
        let list_workspaces = || self.summary.workspaces.iter();
        if self.summary.workspaces.is_empty() && self.summary.sources.iter().any(SourceStatus::is_reading) {
            return "Workspaces appear here as their history is read.".into();
        }
        if self.summary.workspaces.is_empty() {
            return "A source is a bucket, folder or file that holds state. Check its prefix, and any include and \
                    exclude globs."
                .into();
        }
        let runs = format_count(list_workspaces().map(|workspace| workspace.runs).sum::<u64>(), "run");
        let replacements =
            format_count(list_workspaces().map(|workspace| workspace.replacements).sum::<u64>(), "replacement");
        let from = list_workspaces().filter_map(|workspace| workspace.history_from).min();
        let since = from.map(|from| format!(" since {}", format_date(&from))).unwrap_or_default();
        let planned = match list_workspaces().map(|workspace| workspace.unconfirmed_replacements).sum::<u64>() {
            0 => String::new(),
            total => format!(", and {} planned that no state or log confirms", format_number(total)),
        };
        format!("{replacements} in {runs}{since}{planned}.")
    }

    /// Replaced resources that are part of no fault, the latest first.
    pub fn list_other_replacements(&self) -> Vec<(&'a Workspace, &'a Resource)> {
        let members = self.list_groups().flatten().flat_map(|fault| {
            let without_finding = fault.list_resources().filter(|resource| resource.findings.is_empty());
            without_finding.map(|resource| (&fault.workspace.state, &resource.address))
        });
        let members: foldhash::HashSet<_> = members.collect();
        let listed = self.summary.workspaces.iter().flat_map(|workspace| {
            let replaced =
                workspace.resources.iter().filter(|other| other.has_replacements() && other.findings.is_empty());
            replaced.map(|resource| (workspace.as_ref(), resource))
        });
        listed
            .filter(|(workspace, resource)| !members.contains(&(&workspace.state, &resource.address)))
            .sorted_by_key(|(_, resource)| Reverse(resource.last_replacement.as_ref().map(|last| last.at)))
            .collect()
    }

    /// Sentences on why a fault may have been missed.
    pub fn list_limitations(&self) -> Vec<String> {
        let backlog: u64 = self.summary.sources.iter().map(|source| source.backlog).sum();
        let unfinished =
            (backlog > 0).then(|| format!("Reading is not finished: {} to go.", format_count(backlog, "object")));
        unfinished.into_iter().chain(list_limitations(self.summary.workspaces.iter().map(AsRef::as_ref))).collect()
    }
}

/// Sentences on what the history of `workspaces` cannot show.
pub fn list_limitations<'a>(workspaces: impl IntoIterator<Item = &'a Workspace>) -> Vec<String> {
    let live = workspaces.into_iter().filter(|workspace| !workspace.deleted).collect_vec();
    let instances: u64 = live.iter().filter_map(|workspace| workspace.instances).sum();
    let traceless: u64 = live.iter().map(|workspace| workspace.traceless_instances).sum();
    let without_history_count = live.iter().filter(|workspace| !workspace.has_comparable_runs()).count();
    let mut sentences = Vec::new();
    if traceless > 0 {
        sentences.push(format!(
            "{} of {} {} whose replacement state alone cannot show. Only plans or apply logs in a source reveal those.",
            format_number(traceless),
            format_count(instances, "resource"),
            if traceless == 1 { "is of a type" } else { "are of types" },
        ));
    }
    if without_history_count > 0 {
        sentences.push(format!(
            "There is no earlier run to compare with in {}.",
            format_count(without_history_count, "workspace")
        ));
    }
    sentences
}

impl<'a> Coverage<'a> {
    pub fn from_summary(summary: &'a Summary) -> Self {
        let workspaces = summary.workspaces.iter().map(AsRef::as_ref).collect();
        Coverage { workspaces, problems: summary.problems.iter().collect(), sources: &summary.sources }
    }
}
