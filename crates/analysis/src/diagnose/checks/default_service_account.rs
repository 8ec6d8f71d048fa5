//! `default-service-account`: nodes or instances that run as the default Compute Engine account.
//!
//! That account is shared by the whole project and often has the Editor role. Leaving the argument empty selects it,
//! and the provider accepts whatever the API then reports, so no plan shows a diff.

use foldhash::{HashMap, HashSet};
use tfchurn_formats::Address;

use crate::diagnose::{AccountLoss, Confidence, Diagnosis, Evidence};
use crate::facts::observations::{AccountHint, AccountObservation, Workload};

/// Returns a diagnosis for each of `instances` that has a workload running as the default account.
pub fn check<'h>(
    instances: &[(&Address, Vec<&AccountObservation>)],
    hints: impl Iterator<Item = &'h AccountHint>,
) -> Vec<(Address, Diagnosis)> {
    let hints: HashMap<_, _> = hints.map(|hint| ((hint.block.as_str(), hint.workload.get_argument()), hint)).collect();
    let pool_resources: HashSet<_> = instances
        .iter()
        .flat_map(|(_, observations)| observations)
        .filter(|observation| observation.workload == Workload::Pool)
        .filter_map(|observation| observation.pool)
        .collect();
    let check_instance = |(address, observations): &(&Address, Vec<&AccountObservation>)| {
        let block = address.block();
        let find_hint = |workload: Workload| hints.get(&(block.as_str(), workload.get_argument())).copied();
        let inline_pool_hint = find_hint(Workload::InlinePool(0));
        let is_reported = |observation: &&&AccountObservation| {
            let is_copy_of_resource = observation.workload != Workload::Pool
                && observation.pool.is_some_and(|pool| pool_resources.contains(&pool));
            observation.is_default
                && !is_copy_of_resource
                && (!observation.probably_managed_elsewhere || inline_pool_hint.is_some())
        };
        let workloads: Vec<_> = observations.iter().filter(is_reported).map(|reported| reported.workload).collect();
        let hint = match *workloads.first()? {
            // A cluster that declares inline pools creates none from its own `node_config`.
            Workload::DefaultPool => inline_pool_hint.or(find_hint(Workload::DefaultPool)),
            workload => find_hint(workload),
        };
        Some(((*address).clone(), build_diagnosis(&workloads, hint)))
    };
    instances.iter().filter_map(check_instance).collect()
}

/// `workloads` is not empty, and `hint` is about its first element.
fn build_diagnosis(workloads: &[Workload], hint: Option<&AccountHint>) -> Diagnosis {
    let workload = hint.filter(|_| workloads[0] == Workload::DefaultPool).map_or(workloads[0], |hint| hint.workload);
    let (blocks, name) = workload.get_argument();
    let argument = format!("{}.{name}", blocks.join("."));
    let mut evidence: Vec<_> = workloads.iter().copied().map(Evidence::RunsAsDefaultAccount).collect();
    let (location, advice, hcl) = if let Some(hint) = hint
        && let Some(passed_at) = &hint.passed_at
    {
        let (loss, advice) = classify_loss(hint, argument);
        let location = match &hint.empty_values[..] {
            [only_empty_value] if hint.is_set => only_empty_value,
            _ => &hint.location,
        };
        evidence.insert(1, Evidence::AccountLost { passed_at: passed_at.line.clone(), loss: Box::new(loss) });
        (Some(location), advice, None)
    } else {
        let advice = format!("Set `{argument}` to an account with only the roles that it needs.");
        (hint.map(|hint| &hint.location), advice, Some(format_example_hcl(workload)))
    };
    Diagnosis { confidence: Some(Confidence::Certain), evidence, ..Diagnosis::default() }
        .with_location(location)
        .with_fix(format!("{advice} {}", describe_side_effect(workload)), hcl)
}

/// Returns why the custom account does not reach `argument`, and the advice for that case.
fn classify_loss(hint: &AccountHint, argument: String) -> (AccountLoss, String) {
    let line = hint.location.line.clone();
    let empty_lines: Vec<_> = hint.empty_values.iter().map(|location| location.line.clone()).collect();
    let (advice, loss) = match (hint.uses_custom_account, empty_lines.is_empty()) {
        _ if !hint.is_set => (format!("Set `{argument}` to that account."), AccountLoss::NeverSet { line, argument }),
        (true, false) => (
            "Remove that value or name the account there. Unlike `lookup`, `coalesce` skips an empty value.".into(),
            AccountLoss::Overridden { line, empty_lines },
        ),
        (false, false) => {
            (format!("Pass the account on to `{argument}`."), AccountLoss::NotPassedOn { line, empty_lines })
        }
        (false, true) => (format!("Use that account in `{argument}`."), AccountLoss::Unused { line, argument }),
        (true, true) => (
            "Look for an empty entry in the variables, for `ignore_changes`, or for a change that was never applied."
                .into(),
            AccountLoss::Ineffective { line },
        ),
    };
    (loss, advice)
}

/// Returns what changing the account of `workload` does to the resource.
fn describe_side_effect(workload: Workload) -> &'static str {
    match workload {
        Workload::Pool => "The change replaces the pool.",
        Workload::DefaultPool | Workload::InlinePool(_) | Workload::Autopilot => {
            "The change can replace the cluster: read the plan."
        }
        Workload::AutoProvisioning => "Pools that exist already keep their account.",
        Workload::Instance => "The change stops the instance, and needs `allow_stopping_for_update`.",
        Workload::Template => "The change replaces the template, and running instances keep their account.",
    }
}

fn format_example_hcl(workload: Workload) -> String {
    let (blocks, name) = workload.get_argument();
    let argument = format!("{name} = google_service_account.NAME.email\n");
    blocks.iter().rev().fold(argument, |inner, block| format!("{block} {{\n{}}}\n", textwrap::indent(&inner, "  ")))
}
