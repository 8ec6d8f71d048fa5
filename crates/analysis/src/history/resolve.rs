//! Decides which plan each run applied, and which plans are pending.

use std::collections::{BTreeMap, BTreeSet};

use tfchurn_formats::plan::{Action, Scope};

use super::assignment::{Assignment, assign_files};
use super::matcher::StoredPlan;
use super::run::{MergedPlan, ResolvedRun, merge_plans, resolve_run};
use super::score::{MatchScore, score_plan};
use super::timeline::Timeline;
use crate::policy::Age;

/// Each unapplied plan is scored against each later run on the same state, and there may be thousands of those.
const MAX_UNAPPLIED_PLANS: usize = 50;

/// A plan is no longer pending once its workspace has a run or a plan that is this much newer.
const MAX_PENDING_AGE: Age = Age::from_days(30);

#[derive(Default)]
pub struct Resolution<'a> {
    /// One for each run of the timeline.
    pub runs: Vec<ResolvedRun<'a>>,
    /// Plans on the current state that were not applied, oldest first.
    pub pending: Vec<MergedPlan<'a>>,
    /// The newest full plan, if no apply has followed it.
    pub newest: Option<MergedPlan<'a>>,
    /// For each file, the index of its state interval.
    pub intervals: Vec<Option<usize>>,
    /// Logs with replacements that no run counts, oldest first.
    pub unmatched_logs: Vec<&'a StoredPlan>,
}

/// `files` must be in the order of their upload.
pub fn resolve_runs<'a>(timeline: &'a Timeline<'_>, files: &'a [StoredPlan]) -> Resolution<'a> {
    let Assignment { mut plans, logs, intervals, unmatched_logs } = assign_files(timeline, files);
    let mut resolution = Resolution { intervals, unmatched_logs, ..Resolution::default() };
    // A run before `since` may have applied an early plan, so it needs evidence in state and is never pending.
    let is_early = |file: &&StoredPlan| Some(file.record.planned_at.unwrap_or(file.created)) < timeline.since;
    // The plans that earlier runs did not apply, for as long as the state that they were made from is current.
    let mut unapplied: Vec<&StoredPlan> =
        plans[0].extract_if(.., |file| is_early(file) && file.record.log.is_none()).collect();
    for index in 0..timeline.runs.len() {
        let add_score = |file: &&'a StoredPlan| (*file, score_plan(&file.record, timeline, index));
        let earlier = unapplied
            .iter()
            .map(add_score)
            .map(|(file, score)| (file, score.filter(|score| score.confirmed_count > 0)));
        let candidates: Vec<_> = earlier.chain(plans[index].iter().map(add_score)).collect();
        let (mut resolved, applied) = resolve_run(timeline, index, &candidates, logs[index]);
        remove_counted_replacements(&mut resolved, timeline, &resolution.runs);
        resolution.runs.push(resolved);
        let is_refuted = |(file, score): &(&StoredPlan, Option<MatchScore>)| {
            let has_changes = file.record.plan.as_ref().is_some_and(|plan| !plan.changes.is_empty());
            has_changes
                && (file.record.log.is_none() || file.record.is_declined())
                && (score.is_none() || logs[index].is_some())
                && !applied.iter().any(|other| std::ptr::eq(*other, *file))
        };
        let same_state = timeline.intervals[index].write_count == timeline.intervals[index + 1].write_count;
        unapplied = candidates
            .into_iter()
            .filter(|candidate| same_state && is_refuted(candidate))
            .map(|candidate| candidate.0)
            .collect();
        unapplied.drain(..unapplied.len().saturating_sub(MAX_UNAPPLIED_PLANS));
    }
    let declined = logs.iter().rev().skip(1).take_while(|log| log.is_some_and(|log| log.0.record.is_declined()));
    let since_last_apply = plans[timeline.runs.len() - declined.count()..].iter().flatten().copied();
    let since_last_apply: Vec<&StoredPlan> = since_last_apply.filter(|file| !is_early(file)).collect();
    let is_full = |file: &&&StoredPlan| {
        file.record.plan.as_ref().is_some_and(|plan| plan.scope == Scope::Full && !plan.incomplete)
    };
    let newest = since_last_apply.iter().filter(is_full).max_by_key(|file| file.created);
    let is_newest = |merged: &MergedPlan<'_>| {
        merged.files.iter().any(|file| newest.is_some_and(|newest| std::ptr::eq(*newest, *file)))
    };
    resolution.newest = merge_plans(since_last_apply.iter().copied()).into_iter().find(is_newest);
    // A pull request that is planned again overwrites its file, and its earlier plan is no longer pending.
    let latest_versions: BTreeMap<&str, _> =
        files.iter().map(|file| (file.url.as_str(), (file.created, file.sequence))).collect();
    let last_activity = files.last().map(|file| file.created).max(timeline.runs.last().map(|run| run.end));
    let is_open = |file: &&StoredPlan| {
        !is_early(file)
            && latest_versions[file.url.as_str()] == (file.created, file.sequence)
            && Some(file.created + MAX_PENDING_AGE.as_millis()) >= last_activity
    };
    resolution.pending = merge_plans(unapplied.into_iter().chain(plans.pop().unwrap_or_default()).filter(is_open));
    resolution
}

/// The first readable state after unreadable ones also shows the replacements of their runs. Removes those that the
/// logs of these runs have already counted.
fn remove_counted_replacements(resolved: &mut ResolvedRun<'_>, timeline: &Timeline<'_>, earlier: &[ResolvedRun<'_>]) {
    if resolved.url.is_some() || resolved.changes.is_empty() {
        return;
    }
    let covered = timeline.runs.iter().zip(earlier).skip(timeline.runs[earlier.len()].observed_from);
    let changes = covered.filter(|(run, _)| run.is_blind).flat_map(|(_, resolved)| resolved.changes.iter());
    let counted: BTreeSet<_> =
        changes.filter(|change| change.action == Action::Replace).map(|change| &change.address).collect();
    if !counted.is_empty() {
        resolved
            .changes
            .to_mut()
            .retain(|change| change.action != Action::Replace || !counted.contains(&change.address));
    }
}
