//! Detects the finding `perpetual-diff`: an in-place update of the same attribute in every run.

use tfchurn_formats::Address;
use tfchurn_formats::plan::Action;

use super::RunFacts;
use super::run_change::{MAX_SEARCHED_RUNS, RunChange, RunOutcome};
use crate::facts::{AttributeChange, DiffKind, Side, ValueOrigin, roles};

/// The maximum number of attributes of one resource that are examined.
const MAX_ATTRIBUTES: usize = 64;

/// Returns the sorted addresses that have a perpetual diff in the last `run_count` of `runs`, which were all applied.
pub fn find_perpetual_diffs(runs: &[RunFacts<'_>], run_count: usize) -> Vec<Address> {
    let runs = &runs[runs.len().saturating_sub(MAX_SEARCHED_RUNS)..];
    let last_full_position = runs.iter().rposition(|run| !run.is_partial).unwrap_or(0);
    let changes = runs[last_full_position..]
        .iter()
        .flat_map(|run| run.plan.map_or(&[][..], |plan| &plan.changes).iter().chain(run.observed));
    let mut updated: Vec<_> =
        changes.filter(|change| change.action == Action::Update).map(|change| &change.address).collect();
    updated.sort();
    updated.dedup();
    updated.into_iter().filter(|address| has_perpetual_diff(runs, address, run_count)).cloned().collect()
}

fn has_perpetual_diff(runs: &[RunFacts<'_>], address: &Address, run_count: usize) -> bool {
    let outcomes = runs.iter().rev().map(|run| (run.is_partial || run.is_failed, RunOutcome::from_run(run, address)));
    let updates: Vec<RunChange<'_>> = outcomes
        .filter(|(may_have_skipped, outcome)| !may_have_skipped || outcome.is_some())
        .map_while(|(_, outcome)| outcome?.as_change().filter(|update| update.change.action == Action::Update))
        .take(run_count)
        .collect();
    let Some(newest) = updates.first().filter(|_| updates.len() == run_count) else { return false };
    let arguments = newest.list_primary_attributes().filter(|attribute| !roles::is_output(&attribute.path));
    arguments.take(MAX_ATTRIBUTES).any(|attribute| {
        let holds_in_every_update = |predicate: &dyn Fn(&RunChange<'_>, &AttributeChange) -> bool| {
            updates
                .iter()
                .all(|update| update.find_same_attribute(attribute).is_some_and(|same| predicate(update, same)))
        };
        holds_in_every_update(&|update, same| update.plan_form.is_some() && has_same_new_value(attribute, same))
            || holds_in_every_update(&has_generated_value)
    })
}

fn has_same_new_value(newest: &AttributeChange, other: &AttributeChange) -> bool {
    newest.after == other.after
        && match newest.after {
            Side::Known(_) => true,
            Side::Absent => !newest.get_annotations().is_list_member || newest.before == other.before,
            // A deferred read returns the old value again.
            Side::Unknown => {
                matches!(newest.get_annotations().origin, Some(ValueOrigin::DeferredRead(_)))
                    && newest.before == other.before
                    && newest.before.get_digest().is_some()
            }
            Side::Hidden => false,
        }
}

/// Whether `update` sets `attribute` to a value from a clock, a UUID generator or a token.
fn has_generated_value(update: &RunChange<'_>, attribute: &AttributeChange) -> bool {
    let is_argument = roles::is_known_argument(&attribute.path);
    let diff_kind = update.get_diff_kind(attribute).filter(|_| update.plan_form.is_some() || is_argument);
    match (&attribute.get_annotations().origin, diff_kind) {
        (Some(ValueOrigin::VolatileFunction(_)), _) => true,
        (_, Some(DiffKind::Differs(class))) => class.is_generated(),
        _ => {
            attribute.after == Side::Unknown
                && attribute.before.get_class().is_generated()
                && (is_argument || attribute.get_annotations().source.is_some())
        }
    }
}
