//! The input of a rule: one change of one resource, and the runs around it.

use tfchurn_formats::Address;
use tfchurn_formats::plan::{Action, Reason};

use super::attribute_history::AttributeHistory;
use super::candidate::CandidateAttribute;
use super::run_change::{RunChange, RunOutcome};
use super::run_index::RunIndex;
use super::{Diagnoser, RunFacts, find_first_attempt};
use crate::facts::{AttributeChange, Change, ValueClass, roles};

/// The maximum length of [`RuleContext::candidates`]. A state can show any number of changed attributes.
pub const MAX_CANDIDATES: usize = 32;

pub struct RuleContext<'a, 's> {
    diagnoser: &'a Diagnoser<'s>,
    position: usize,
    /// The change to diagnose.
    pub current: RunChange<'s>,
    /// The same as `current.change`.
    pub change: &'s Change,
    /// The attributes that force the replacement or, if none does, all arguments that change.
    pub candidates: Vec<CandidateAttribute<'s>>,
    /// What earlier runs did to the resource, newest first.
    pub earlier_runs: Vec<RunOutcome<'s>>,
    /// The change was applied, and the next run with an outcome for the resource is clean.
    pub is_next_run_clean: bool,
    /// Another workspace that manages and changes the same cloud object.
    pub co_owner: Option<&'a str>,
}

impl<'a, 's> RuleContext<'a, 's> {
    /// Returns `None` if the run at `position` has no change for `address`. If that change retries one that failed,
    /// returns the context of the first attempt.
    pub fn new(
        diagnoser: &'a Diagnoser<'s>,
        position: usize,
        address: &Address,
        co_owner: Option<&'a str>,
    ) -> Option<Self> {
        let runs = diagnoser.runs;
        let current = RunChange::find(runs.get(position)?, address)?;
        let change = current.change;
        if let Some((first_position, _)) = find_first_attempt(&runs[..=position], change) {
            return Self::new(diagnoser, first_position, address, co_owner);
        }
        let earlier_runs =
            RunOutcome::list_earlier(&runs[..position], change.moved_from.as_ref().unwrap_or(&change.address));
        let is_forced = current.attributes.iter().any(|attribute| attribute.forces_replacement);
        let is_candidate = |attribute: &&AttributeChange| match current.plan_form {
            _ if !matches!(change.action, Action::Replace | Action::Update) => false,
            Some(_) if is_forced => attribute.forces_replacement,
            Some(_) => true,
            // A state does not distinguish arguments from computed attributes.
            None => {
                roles::is_known_argument(&attribute.path)
                    || &*attribute.path == "name" && attribute.after.get_class() < ValueClass::Hash
            }
        };
        let attributes = current.list_primary_attributes().filter(is_candidate).take(MAX_CANDIDATES);
        let candidates = attributes.map(|attribute| {
            let history = AttributeHistory::new(attribute, &earlier_runs, has_idle_runs(&runs[..position]));
            CandidateAttribute::new(attribute, current.get_diff_kind(attribute), history)
        });
        let candidates = candidates.collect();
        let is_next_run_clean = current.is_applied
            && matches!(RunOutcome::find_next(&runs[position + 1..], address), Some(RunOutcome::Clean));
        Some(Self { diagnoser, position, current, change, candidates, earlier_runs, is_next_run_clean, co_owner })
    }

    pub fn get_address(&self) -> &'s Address {
        &self.change.address
    }

    /// Returns Terraform's own reason for the action, from the plan or else from the state.
    pub fn get_reason(&self) -> Option<Reason> {
        self.change.reason.or(self.current.observed.and_then(|observed| observed.reason))
    }

    /// Returns the lookup tables over all changes of the current run.
    pub fn get_run_index(&self) -> &'a RunIndex<'s> {
        self.diagnoser.get_run_index(self.position)
    }

    /// Returns the runs within `max_distance` of the current one, nearest first, each with whether it is earlier.
    pub fn list_nearby_runs(&self, max_distance: usize) -> impl Iterator<Item = (&'a RunIndex<'s>, bool)> + '_ {
        (1..=max_distance)
            .flat_map(|distance| [self.position.checked_sub(distance), Some(self.position + distance)])
            .flatten()
            .filter(|position| *position < self.diagnoser.runs.len())
            .map(|position| (self.diagnoser.get_run_index(position), position < self.position))
    }

    pub fn find_candidate(
        &self,
        predicate: impl Fn(&CandidateAttribute<'s>) -> bool,
    ) -> Option<&CandidateAttribute<'s>> {
        self.candidates.iter().find(|candidate| predicate(candidate))
    }

    /// Whether any candidate is an edit, which would require this change even if nothing else were wrong.
    pub fn has_edit(&self) -> bool {
        self.candidates.iter().any(CandidateAttribute::is_edit)
    }

    /// Whether `other` changed in each of the last `run_count` runs with an outcome for it, the current one included.
    pub fn has_changed_in_last_runs(&self, other: &Address, run_count: usize) -> bool {
        let runs = self.diagnoser.runs[..=self.position].iter().rev();
        let outcomes = runs.filter_map(|run| RunOutcome::from_run(run, other));
        outcomes.take(run_count).all(|outcome| outcome.as_change().is_some())
    }

    /// Counts the current run and the consecutive runs before it whose change to the resource satisfies `predicate`.
    pub fn count_streak(&self, predicate: impl Fn(&RunChange<'s>) -> bool) -> usize {
        1 + self.earlier_runs.iter().map_while(RunOutcome::as_change).take_while(predicate).count()
    }

    /// Returns the most recent change to the resource before the current one.
    pub fn find_previous_change(&self) -> Option<RunChange<'s>> {
        self.earlier_runs.iter().find_map(RunOutcome::as_change)
    }
}

/// Whether at least two of the last four `runs` have no plan and changed nothing. One such run may be a declined
/// apply, but two were more likely clean.
fn has_idle_runs(runs: &[RunFacts<'_>]) -> bool {
    let recent_runs = runs.iter().rev().take(4);
    recent_runs.filter(|run| run.is_applied && !run.is_partial && run.plan.is_none() && run.observed.is_empty()).count()
        > 1
}
