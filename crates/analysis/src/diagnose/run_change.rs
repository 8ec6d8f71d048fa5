//! What one run did to one resource, combined from the plan and the state.

use tfchurn_formats::plan::{Action, PlanFormat};
use tfchurn_formats::{Address, Path};

use super::RunFacts;
use crate::facts::{AttributeChange, Change, DiffKind, ValueClass, ValueOrigin, roles};

/// The maximum number of earlier outcomes that a rule sees.
const MAX_EARLIER_OUTCOMES: usize = 30;
/// The maximum number of runs that one search examines. Not every run has an outcome for a resource.
pub const MAX_SEARCHED_RUNS: usize = 200;

/// A resource's change in one run.
#[derive(Clone, Copy)]
pub struct RunChange<'a> {
    /// The planned change if there is one, otherwise `observed`.
    pub change: &'a Change,
    /// The change that the state or an apply log shows.
    pub observed: Option<&'a Change>,
    pub attributes: &'a [AttributeChange],
    /// The form of the plan that `attributes` come from. `None` if no plan lists attributes.
    pub plan_form: Option<PlanFormat>,
    pub is_applied: bool,
}

impl<'a> RunChange<'a> {
    /// Returns the change that `run` planned or made at `address`.
    pub fn find(run: &RunFacts<'a>, address: &Address) -> Option<Self> {
        let planned = run.plan.and_then(|plan| plan.find_change(address));
        let observed = Change::find_by_address(run.observed, address);
        let change = planned.or(observed)?;
        let plan_form = planned.and(run.plan).map(|plan| plan.form).filter(|form| *form != PlanFormat::Stream);
        let attributes = &if plan_form.is_some() { change } else { observed.unwrap_or(change) }.attributes;
        let is_completed = |observed: &Change| [change.action, Action::Replace].contains(&observed.action);
        let is_applied = run.is_applied && (!run.is_failed || observed.is_some_and(is_completed));
        Some(Self { change, observed, attributes, plan_form, is_applied })
    }

    /// Returns `attributes`, without the times that a `time_` resource recomputes because another argument changes.
    pub fn list_primary_attributes(&self) -> impl Iterator<Item = &'a AttributeChange> + use<'a> {
        let is_derived = |attribute: &AttributeChange| roles::is_time_component(&attribute.path);
        let has_other_argument = self.change.address.resource_type().starts_with("time_")
            && self.attributes.iter().any(|attribute| !is_derived(attribute) && !roles::is_output(&attribute.path));
        self.attributes.iter().filter(move |attribute| {
            !has_other_argument
                || !is_derived(attribute)
                || matches!(attribute.get_annotations().origin, Some(ValueOrigin::VolatileFunction(_)))
        })
    }

    /// Returns this run's change to the same attribute as `attribute`, which is from another run. Indexes in the path
    /// may differ, because the order of a set's elements is not stable.
    pub fn find_same_attribute(&self, attribute: &AttributeChange) -> Option<&'a AttributeChange> {
        let top_level = Path::get_top_level(&attribute.path);
        let has_same_path = |other: &&AttributeChange| {
            other.path == attribute.path
                || other.path.starts_with(top_level)
                    && roles::strip_indexes(&other.path) == roles::strip_indexes(&attribute.path)
        };
        let score_similarity = |other: &&AttributeChange| {
            (other.after == attribute.after && other.before == attribute.before, other.path == attribute.path)
        };
        self.attributes.iter().filter(has_same_path).max_by_key(score_similarity)
    }

    /// Returns how the old and new values of `attribute`, one of `attributes`, differ. A plan records that. For a
    /// state, it is inferred from the two digests.
    pub fn get_diff_kind(&self, attribute: &AttributeChange) -> Option<DiffKind> {
        if self.plan_form.is_some() {
            return attribute.get_annotations().diff_kind;
        }
        let (old, new) = (attribute.before.get_digest()?, attribute.after.get_digest()?);
        Some(match (old.class.min(new.class), old.class.max(new.class)) {
            (ValueClass::Path, _) if old.normalized == new.normalized => DiffKind::DifferentRoot,
            (_, ValueClass::Crlf) if old.normalized == new.normalized => DiffKind::CarriageReturns,
            (ValueClass::Path | ValueClass::Crlf, _) => DiffKind::Differs(ValueClass::Plain),
            (class, _) => DiffKind::Differs(class),
        })
    }
}

/// Whether one run changed a resource.
#[derive(Clone, Copy)]
pub enum RunOutcome<'a> {
    Changed(RunChange<'a>),
    /// A complete plan had no change for the resource.
    Clean,
    /// The state changed, but not for this resource. The run may have been targeted, or its change may not be visible
    /// in the state.
    Unobserved,
}

impl<'a> RunOutcome<'a> {
    /// Returns `None` if `run` skipped the resource or failed before it, or if only the run's lock is known.
    pub fn from_run(run: &RunFacts<'a>, address: &Address) -> Option<Self> {
        match (RunChange::find(run, address), run.plan) {
            (Some(change), _) if run.is_failed && !change.is_applied => None,
            (Some(change), _) => Some(Self::Changed(change)),
            (None, _) if run.is_partial => None,
            (None, Some(plan)) if !plan.incomplete => Some(Self::Clean),
            (None, _) => (!run.observed.is_empty()).then_some(Self::Unobserved),
        }
    }

    pub fn as_change(&self) -> Option<RunChange<'a>> {
        if let Self::Changed(change) = self { Some(*change) } else { None }
    }

    /// Returns the outcomes of `earlier_runs` for `address`, newest first, following the resource through its moves.
    pub fn list_earlier(earlier_runs: &[RunFacts<'a>], mut address: &'a Address) -> Vec<Self> {
        let outcomes = earlier_runs.iter().rev().take(MAX_SEARCHED_RUNS).filter_map(|run| {
            let outcome = Self::from_run(run, address)?;
            address = outcome.as_change().and_then(|earlier| earlier.change.moved_from.as_ref()).unwrap_or(address);
            Some(outcome)
        });
        outcomes.take(MAX_EARLIER_OUTCOMES).collect()
    }

    /// Returns the first outcome for `address` in `later_runs`.
    pub fn find_next(later_runs: &[RunFacts<'a>], address: &Address) -> Option<Self> {
        later_runs.iter().take(MAX_SEARCHED_RUNS).find_map(|run| Self::from_run(run, address))
    }
}
