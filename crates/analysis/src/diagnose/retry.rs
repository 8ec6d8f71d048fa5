//! Detects a change that retries one from a failed apply. Such a change has the cause of the first attempt.

use tfchurn_formats::plan::Action;

use super::RunFacts;
use super::run_change::{MAX_SEARCHED_RUNS, RunOutcome};
use crate::facts::Change;

/// If `change`, in the last of `runs`, is a retry, returns the position and the planned change of the first attempt.
pub fn find_first_attempt<'a>(runs: &[RunFacts<'a>], change: &Change) -> Option<(usize, &'a Change)> {
    let address = &change.address;
    let mut earlier_runs = runs.iter().enumerate().rev().skip(1).take(MAX_SEARCHED_RUNS);
    match change.action {
        // A replacement failed after destroying the old object.
        Action::Create if !change.get_annotations().reverts_drift => {
            let (position, run) = earlier_runs.find(|(_, run)| {
                Change::find_by_address(run.observed, address).is_some()
                    || matches!(RunOutcome::from_run(run, address), Some(RunOutcome::Clean))
            })?;
            let (planned, observed) =
                (run.plan?.find_change(address)?, Change::find_by_address(run.observed, address)?);
            (planned.action == Action::Replace && observed.action == Action::Delete).then_some((position, planned))
        }
        // The provider stored the values of a rejected update. The next refresh reverts them, which looks like drift.
        Action::Update if change.reverts_drift() => {
            let failed_runs = earlier_runs.take_while(|(_, run)| RunOutcome::from_run(run, address).is_none());
            let attempts = failed_runs.filter_map(|(position, run)| Some((position, run.plan?.find_change(address)?)));
            attempts.filter(|(_, attempt)| explains_drift(attempt, change)).last()
        }
        _ => None,
    }
}

/// Whether `attempt` changed every attribute that has drift in `change`, from the same old value.
fn explains_drift(attempt: &Change, change: &Change) -> bool {
    change.attributes.iter().filter(|attribute| attribute.get_annotations().reverts_drift).all(|drifted| {
        attempt
            .attributes
            .iter()
            .any(|attempted| (&attempted.path, attempted.before) == (&drifted.path, drifted.before))
    })
}
