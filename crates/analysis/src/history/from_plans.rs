//! Computes counts and findings from plans alone, for `explain`, with the tracker that `scan` uses.

use std::borrow::Cow;

use foldhash::HashSet;
use itertools::Itertools;
use tfchurn_formats::plan::{Action, ApplyLog, PlanFormat, Reason, Scope};

use super::run::ResolvedRun;
use super::summarize::is_raised_by_plan;
use super::tracker::{FindingTracker, TrackerState};
use crate::diagnose::RunFacts;
use crate::facts::Change;
use crate::facts::plan::PlanFacts;
use crate::model::Finding;
use crate::policy::Thresholds;

/// A plan whose apply was started.
#[derive(Clone, Copy)]
pub struct PlannedRun<'a> {
    pub plan: &'a PlanFacts,
    /// The log of the apply, if that failed. Otherwise the run made every change of `plan`.
    pub failure_log: Option<&'a ApplyLog>,
}

/// The counts and the open findings of one resource.
#[derive(Debug, Clone, Default)]
pub struct ResourceTotals {
    pub replacements: u64,
    pub streak: u64,
    /// Sorted.
    pub findings: Vec<Finding>,
}

/// Replays `runs`, oldest first, and returns the totals of the resource behind each change of `last_plan`.
///
/// With `is_pending`, `last_plan` follows `runs` and is not applied. Otherwise it is the plan of the last run.
pub fn replay_plans(
    runs: &[PlannedRun<'_>],
    last_plan: &PlanFacts,
    is_pending: bool,
    thresholds: &Thresholds,
) -> Vec<ResourceTotals> {
    let next_plans = runs.iter().skip(1).map(|run| Some(run.plan)).chain([is_pending.then_some(last_plan)]);
    let resolved = runs.iter().zip(next_plans).map(|(run, next_plan)| resolve_run(run, next_plan)).collect_vec();
    let last_step = RunFacts { plan: Some(last_plan), ..RunFacts::default() };
    let steps = resolved.iter().map(ResolvedRun::to_step).chain([last_step]).collect_vec();
    let mut state = TrackerState::default();
    let mut tracker = FindingTracker::new(&mut state, thresholds);
    for (index, run) in resolved.iter().enumerate() {
        // Plans may have no time, and the totals do not depend on one.
        tracker.count_run(run, &steps[..=index], 0);
    }
    let totals = last_plan.changes.iter().map(|change| {
        let key =
            tracker.get_or_insert_key(change.moved_from.as_ref().filter(|_| is_pending).unwrap_or(&change.address));
        let resource = tracker.get_resource(key);
        let is_raised = |finding: &Finding| is_pending && is_raised_by_plan(*finding, &steps, change);
        let pending = [Finding::PendingReplacement, Finding::Drift].into_iter().filter(is_raised);
        let findings = resource.list_findings().into_iter().chain(pending).sorted().collect();
        ResourceTotals { replacements: resource.replacements, streak: resource.streak, findings }
    });
    totals.collect()
}

fn resolve_run<'a>(run: &PlannedRun<'a>, next_plan: Option<&PlanFacts>) -> ResolvedRun<'a> {
    let PlannedRun { plan, failure_log } = *run;
    let completed = failure_log.iter().flat_map(|log| &log.completed);
    let completed: HashSet<_> = completed.map(|step| (&step.address, step.action)).collect();
    let is_partial = plan.scope != Scope::Full || plan.incomplete || failure_log.is_some() && completed.is_empty();
    let mut resolved = ResolvedRun {
        plan: Some(Cow::Borrowed(plan)),
        is_partial,
        // The stream of a refresh-only apply looks like that of a clean one.
        is_full: !is_partial && (plan.form != PlanFormat::Stream || !plan.changes.is_empty()),
        has_failed: failure_log.is_some(),
        ..ResolvedRun::default()
    };
    for Change { address, action, moved_from, annotations, .. } in &plan.changes {
        let is_done = |step| failure_log.is_none() || completed.contains(&(address, step));
        let is_recreated =
            *action == Action::Create && annotations.as_ref().is_some_and(|annotations| annotations.reverts_drift);
        // A create whose provisioner fails does not complete, but it leaves a tainted object.
        let is_tainted = || {
            next_plan
                .and_then(|next| next.find_change(address))
                .is_some_and(|next| next.reason == Some(Reason::Tainted))
        };
        let is_created =
            is_done(Action::Create) || (*action == Action::Create || is_done(Action::Delete)) && is_tainted();
        let outcome = match action {
            Action::Replace | Action::Create if !is_created => {
                resolved.unfinished.insert(address.clone());
                is_done(Action::Delete).then_some(Action::Delete)
            }
            Action::Update | Action::Delete => is_done(*action).then_some(*action),
            _ => Some(if is_recreated { Action::Replace } else { *action }),
        };
        if let Some(action) = outcome.or(moved_from.as_ref().map(|_| Action::Move)) {
            resolved
                .changes
                .to_mut()
                .push(Change { moved_from: moved_from.clone(), ..Change::new(address.clone(), action) });
        }
    }
    resolved
}
