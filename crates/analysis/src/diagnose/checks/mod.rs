//! Checks on the current state, for faults that no plan shows as a diff.
//!
//! To add a check, extract its facts in [`crate::facts::observations`], add a module here that turns them into
//! diagnoses, and call it from [`run_checks`].

mod default_service_account;

use tfchurn_formats::Address;

use super::Diagnosis;
use crate::facts::observations::{Observation, PlanHint};
use crate::model::Finding;

/// Returns the findings of a state, from the observations of its `instances` and the `hints` of its newest saved plan.
pub fn run_checks(instances: &[(&Address, &[Observation])], hints: &[PlanHint]) -> Vec<(Address, Finding, Diagnosis)> {
    let instances = instances.iter().map(|(address, observations)| {
        (*address, observations.iter().map(|Observation::DefaultServiceAccount(observation)| observation).collect())
    });
    let hints = hints.iter().map(|PlanHint::DefaultServiceAccount(hint)| hint);
    let diagnoses = default_service_account::check(&instances.collect::<Vec<_>>(), hints);
    diagnoses.into_iter().map(|(address, diagnosis)| (address, Finding::DefaultServiceAccount, diagnosis)).collect()
}
