//! Decides whether a plan has been applied, and so which of its `moved` blocks fit the live state.

use foldhash::HashSet;
use itertools::Itertools;
use jiff::Timestamp;
use tfchurn_formats::Address;
use tfchurn_formats::plan::{Action, ApplyLog, Plan};

use super::ExplainedPlan;
use super::history::{MatchedBy, WorkspaceHistory};
use crate::summary::{Outcome, RunRecord};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PlanStatus {
    Unknown,
    /// The state is still the one that the plan was made from.
    Pending,
    /// The state is the result of the plan.
    Applied,
    /// There is evidence of a later apply, and none that the state is this plan's result.
    Superseded,
}

impl PlanStatus {
    pub fn from_log(log: Option<&ApplyLog>) -> Self {
        match log {
            Some(log) if log.succeeded => Self::Applied,
            Some(log) if !log.declined => Self::Superseded,
            _ => Self::Unknown,
        }
    }
}

/// The facts that locate a plan among its workspace's runs.
#[derive(Debug, Default)]
pub struct PlanIdentity {
    /// The serial of the state that it was made from.
    pub serial: Option<u64>,
    made_at: Option<Timestamp>,
    /// The number of managed instances after a complete apply.
    final_instance_count: u64,
}

impl PlanIdentity {
    pub fn new(plan: &Plan) -> Self {
        let mut addresses: HashSet<&Address> = plan.prior_instances.iter().map(|(address, _)| address).collect();
        let deleted_outside =
            plan.drift.iter().filter(|change| change.action == Action::Delete).map(|change| &change.address);
        for address in deleted_outside.chain(plan.changes.iter().filter_map(|change| change.moved_from.as_ref())) {
            addresses.remove(address);
        }
        for change in &plan.changes {
            match change.action {
                Action::Delete | Action::Forget => addresses.remove(&change.address),
                _ => addresses.insert(&change.address),
            };
        }
        let serial = plan.prior_state_version.as_ref().map(|(_, serial)| *serial);
        Self { serial, made_at: plan.created_at, final_instance_count: addresses.len() as u64 }
    }
}

impl ExplainedPlan {
    /// Combines `status`, which is what the plan's own log shows, with the `history` of its workspace.
    pub(super) fn infer_status(&self, history: &WorkspaceHistory<'_>) -> PlanStatus {
        let WorkspaceHistory { workspace, runs, .. } = history;
        let is_applying = workspace.lock.as_ref().is_some_and(|lock| lock.operation == "apply");
        let is_other_lineage =
            self.lineage.is_some() && workspace.lineage.is_some() && self.lineage != workspace.lineage;
        if is_applying || is_other_lineage || workspace.deleted {
            return PlanStatus::Superseded;
        }
        let is_possible_apply = |run: &RunRecord| {
            let has_url = run.plan.is_some() && run.plan == history.plan_url;
            has_url || run.events.iter().any(|event| event.outcome.extends_streak()) && self.matches_events(run)
        };
        let is_outdated = match (self.identity.serial.zip(workspace.serial), self.identity.made_at) {
            (Some((planned, newest)), _) if planned > newest => return self.status,
            (Some((planned, newest)), _) => planned < newest,
            (None, Some(made_at)) => workspace.last_run_at.is_some_and(|last_run_at| made_at <= last_run_at),
            // A text plan has no time, so only a run that looks like its apply can date it.
            (None, None) if runs.iter().any(is_possible_apply) => return PlanStatus::Superseded,
            (None, None) => return self.status,
        };
        let is_current = history.is_current && workspace.instances.is_some();
        match self.status {
            _ if is_outdated && is_current && self.is_last_write(history) => PlanStatus::Applied,
            _ if is_outdated => PlanStatus::Superseded,
            PlanStatus::Unknown if is_current && history.matched_by != MatchedBy::Addresses => PlanStatus::Pending,
            status => status,
        }
    }

    /// Whether this plan was applied in full, and nothing has written the state since.
    ///
    /// Runs record no creates or deletes, so a later write cannot be shown to have left a block alone.
    fn is_last_write(&self, history: &WorkspaceHistory<'_>) -> bool {
        let WorkspaceHistory { workspace, runs, plan_url: Some(url), .. } = history else { return false };
        // A URL that several runs applied is overwritten by each plan, and identifies none.
        let Ok(run) = runs.iter().filter(|run| run.plan.as_ref() == Some(url)).exactly_one() else { return false };
        let is_only_write = self.identity.serial.zip(workspace.serial).is_some_and(|(old, new)| new - old == 1);
        self.identity.made_at.is_some_and(|made_at| made_at <= run.at)
            && run.matches_plan
            && (is_only_write || workspace.last_run_at == Some(run.at))
            && workspace.instances == Some(self.identity.final_instance_count)
            && self.matches_events(run)
    }

    /// Whether `run` replaced exactly the instances that this plan replaces.
    fn matches_events(&self, run: &RunRecord) -> bool {
        let replaced = run.events.iter().filter(|event| event.outcome == Outcome::Replaced);
        let replaced: HashSet<&Address> = replaced.map(|event| &event.address).collect();
        let planned = self.changes.iter().filter(|change| change.action == Action::Replace);
        planned.map(|change| &change.address).collect::<HashSet<_>>() == replaced
    }
}
