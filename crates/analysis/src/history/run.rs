//! Combines what state, a log and the candidate plans show about one run.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use itertools::Itertools;
use tfchurn_formats::Address;
use tfchurn_formats::plan::{Action, PlanFormat, Scope};

use super::matcher::StoredPlan;
use super::reconcile::{infer_module_moves, merge_applied_plan, merge_apply_log, merge_logged_moves};
use super::score::MatchScore;
use super::timeline::Timeline;
use crate::diagnose::RunFacts;
use crate::facts::plan::PlanFacts;
use crate::facts::{ApplyRecord, Change};
use crate::summary::Outcome;

/// All that is known of one run.
#[derive(Default)]
pub struct ResolvedRun<'a> {
    pub plan: Option<Cow<'a, PlanFacts>>,
    /// The URL of the applied plan, or else of the log.
    pub url: Option<&'a str>,
    /// What it did, by address.
    pub changes: Cow<'a, [Change]>,
    /// It is known to have skipped the resources that it did not change.
    pub is_partial: bool,
    /// An applied full plan shows that the resources that it did not change needed no change.
    pub is_full: bool,
    /// The state shows the values of its plan, and nothing that the plan does not explain.
    pub matches_plan: bool,
    /// Its plan was not applied to the end.
    pub has_failed: bool,
    /// It wrote no state and has no log, so only its plan says that anything was done.
    pub is_unconfirmed: bool,
    /// Planned replacements and creates that a failure kept from finishing.
    pub unfinished: BTreeSet<Address>,
}

impl ResolvedRun<'_> {
    /// Whether it finished a replacement or an update at `address` whose outcome satisfies `predicate`.
    pub fn has_outcome(&self, address: &Address, predicate: fn(Outcome) -> bool) -> bool {
        let change = Change::find_by_address(&self.changes, address).filter(|_| !self.unfinished.contains(address));
        change.is_some_and(|change| match change.action {
            Action::Replace => predicate(Outcome::Replaced),
            Action::Update => predicate(Outcome::Updated),
            _ => false,
        })
    }

    pub fn to_step(&self) -> RunFacts<'_> {
        let (failed, partial) = (self.has_failed, self.is_partial);
        RunFacts {
            plan: self.plan.as_deref(),
            observed: &self.changes,
            is_applied: true,
            is_failed: failed,
            is_partial: partial,
        }
    }
}

/// One plan, merged from all the files that have the same actions.
pub struct MergedPlan<'a> {
    pub plan: Cow<'a, PlanFacts>,
    pub files: Vec<&'a StoredPlan>,
}

fn is_object_action(action: Action) -> bool {
    matches!(action, Action::Replace | Action::Update | Action::Create | Action::Delete)
}

fn list_object_actions(plan: &PlanFacts) -> Vec<(&Address, Action)> {
    plan.changes
        .iter()
        .filter(|change| is_object_action(change.action))
        .map(|change| (&change.address, change.action))
        .collect()
}

/// Merges the files that have the same actions, oldest plan first. The last file of the most detailed form has priority.
pub fn merge_plans<'a>(files: impl IntoIterator<Item = &'a StoredPlan>) -> Vec<MergedPlan<'a>> {
    let mut groups: BTreeMap<_, Vec<(&StoredPlan, &PlanFacts)>> = BTreeMap::new();
    for (file, plan) in files.into_iter().filter_map(|file| Some((file, file.record.plan.as_ref()?))) {
        groups.entry(list_object_actions(plan)).or_default().push((file, plan));
    }
    let plans = groups.into_values().map(|mut group| {
        group.reverse();
        group.sort_by_key(|(_, plan)| std::cmp::Reverse(plan.form));
        let mut plan = Cow::Borrowed(group[0].1);
        group.iter().dedup_by(|a, b| a.1.form == b.1.form).skip(1).for_each(|other| plan.to_mut().merge(other.1));
        MergedPlan { plan, files: group.into_iter().map(|member| member.0).collect() }
    });
    plans.sorted_by_key(|merged| merged.files.iter().map(|file| file.created).max()).collect()
}

/// Resolves the run with this `index`, given the scored `candidates` and its `log`. Also returns the files of the
/// applied plan.
pub fn resolve_run<'a>(
    timeline: &'a Timeline<'_>,
    index: usize,
    candidates: &[(&'a StoredPlan, Option<MatchScore>)],
    log: Option<(&'a StoredPlan, bool)>,
) -> (ResolvedRun<'a>, Vec<&'a StoredPlan>) {
    if let Some((file, _)) = log.filter(|log| log.0.record.is_declined()) {
        return (ResolvedRun { url: Some(&file.url), is_partial: true, ..ResolvedRun::default() }, Vec::new());
    }
    let run = &timeline.runs[index];
    // The output of a failed plan serves as the log of an apply that completed no step.
    static FAILED_APPLY: LazyLock<ApplyRecord> = LazyLock::new(ApplyRecord::default);
    let apply_log = log.map(|(file, _)| file.record.log.as_ref().unwrap_or(&FAILED_APPLY));
    let eligible = candidates.iter().filter_map(|(file, score)| {
        let plan = file.record.plan.as_ref()?;
        let mismatch = score.map_or((true, usize::MAX), |score| (score.undone_count > 0, score.unexplained_count));
        apply_log
            .map_or(score.is_some() && !plan.incomplete, |log| is_confirmed_by(plan, log))
            .then_some((*file, mismatch))
    });
    // A plan gets the best score of its forms, since text says less about the refresh.
    let eligible: Vec<_> = eligible.collect();
    let get_best_mismatch = |merged: &MergedPlan<'_>| {
        eligible.iter().filter(|own| merged.files.iter().any(|file| std::ptr::eq(*file, own.0))).map(|own| own.1).min()
    };
    let is_logged = |merged: &MergedPlan<'_>| merged.files.iter().any(|file| file.record.log.is_some());
    let best_last =
        eligible.iter().sorted_by_key(|(_, mismatch)| std::cmp::Reverse(*mismatch)).map(|candidate| candidate.0);
    let mut best =
        merge_plans(best_last).into_iter().min_set_by_key(|merged| (!is_logged(merged), get_best_mismatch(merged)));
    let is_certain = best.len() == 1;
    let mut resolved = ResolvedRun {
        url: log.map(|log| log.0.url.as_str()),
        is_partial: run.is_blind && apply_log.is_none(),
        is_unconfirmed: !run.has_written && apply_log.is_none(),
        ..ResolvedRun::default()
    };
    if apply_log.is_none() && best.is_empty() && run.observed.iter().all(|change| change.moved_from.is_none()) {
        return (ResolvedRun { changes: Cow::Borrowed(&run.observed), ..resolved }, Vec::new());
    }
    let mut changes: BTreeMap<Address, Change> =
        run.observed.iter().map(|change| (change.address.clone(), change.clone())).collect();
    if let Some(apply_log) = apply_log {
        merge_apply_log(&mut changes, apply_log, log.is_some_and(|log| log.1), |address| {
            timeline.get_instance_at(address, index).is_some()
        });
        resolved.is_partial = apply_log.partial || !apply_log.succeeded;
    }
    let mut applied = Vec::new();
    match best.pop() {
        Some(merged) if is_certain => {
            resolved.has_failed = apply_log
                .map_or(run.has_failed || get_best_mismatch(&merged).is_some_and(|mismatch| mismatch.0), |log| {
                    !log.succeeded
                });
            resolved.matches_plan = get_best_mismatch(&merged) == Some((false, 0));
            merge_applied_plan(&mut changes, &merged, apply_log, resolved.has_failed);
            let is_unfinished = |planned: &&Change| match (planned.action, changes.get(&planned.address)) {
                (Action::Replace, done) => done.is_none_or(|done| done.action != Action::Replace),
                (Action::Create, done) => done.is_none() && resolved.has_failed,
                _ => false,
            };
            let unfinished = merged.plan.changes.iter().filter(is_unfinished);
            resolved.unfinished = unfinished.map(|change| change.address.clone()).collect();
            // A log without steps confirms any plan, so that plan proves nothing about what it leaves alone.
            let failed_early = resolved.has_failed
                && (merged.plan.incomplete || apply_log.is_some_and(|log| log.completed_actions.is_empty()));
            resolved.is_partial =
                merged.plan.scope != Scope::Full || apply_log.is_some_and(|log| log.partial) || failed_early;
            // The stream of a refresh-only apply looks like that of a clean one.
            resolved.is_full = !resolved.is_partial
                && !merged.plan.incomplete
                && (merged.plan.form != PlanFormat::Stream || !merged.plan.changes.is_empty());
            resolved.url = Some(&merged.files[0].url);
            (resolved.plan, applied) = (Some(merged.plan), merged.files);
        }
        // Any of several plans may have been applied. One can still say why the replacements that state shows were made.
        Some(MergedPlan { plan, .. }) => {
            let mut plan = plan.into_owned();
            plan.changes
                .retain(|planned| changes.get(&planned.address).is_some_and(|change| change.action == planned.action));
            resolved.plan = Some(Cow::Owned(PlanFacts { incomplete: true, ..plan }));
        }
        None if let Some(apply_log) = apply_log => merge_logged_moves(&mut changes, apply_log),
        None => {
            infer_module_moves(&mut changes, index.checked_sub(1).map_or(&[], |last| &timeline.runs[last].observed));
        }
    }
    resolved.changes = changes.into_values().collect();
    (resolved, applied)
}

/// Whether `log` shows only steps of `plan` and, if it succeeded, all of them.
fn is_confirmed_by(plan: &PlanFacts, log: &ApplyRecord) -> bool {
    let is_planned = |(address, done): &(Address, Action)| match plan.find_change(address).map(|planned| planned.action)
    {
        Some(Action::Replace) => true,
        // A stream does not say that the object it deletes is a deposed one.
        planned => {
            planned == Some(*done)
                || *done == Action::Delete
                || (*done == Action::Replace && planned == Some(Action::Create))
        }
    };
    log.completed_actions.iter().all(|done| plan.incomplete || is_planned(done))
        && (!log.succeeded || list_object_actions(plan).iter().all(|(address, _)| log.has_completed(address)))
}
