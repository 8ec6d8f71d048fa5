//! Gives the changes of the last plan the findings that `scan` would report for the same plans.

use itertools::Itertools;
use tfchurn_formats::plan::{Action, Scope};

use super::sequence::{PlanSequence, SequenceEntry};
use super::{ChangeHistory, ExplainedChange};
use crate::facts::plan::PlanFacts;
use crate::history::{PlannedRun, replay_plans};
use crate::model::Finding;
use crate::policy::Thresholds;

/// Sets the findings and the history of `changes`, those of the last plan. `facts` has one entry for each plan.
pub fn add_findings(
    changes: &mut [ExplainedChange],
    sequence: &PlanSequence<'_>,
    facts: &[PlanFacts],
    thresholds: &Thresholds,
) {
    let plan = &facts[sequence.earlier.len()];
    let runs = sequence.earlier.iter().zip(facts).filter_map(|(entry, plan)| to_run(entry, plan)).collect_vec();
    let before_apply = replay_plans(&runs, plan, true, thresholds);
    let replay_with = |last_run| replay_plans(&[&runs[..], &[last_run]].concat(), plan, false, thresholds);
    let after_apply = replay_with(PlannedRun { plan, failure_log: None });
    let current = to_run(&sequence.last, plan).map_or_else(|| before_apply.clone(), replay_with);

    let totals = itertools::izip!(&plan.changes, before_apply, after_apply, current);
    let totals = totals.filter(|(change, ..)| change.action != Action::Move);
    for (change, (_, before, after, mut current)) in changes.iter_mut().zip(totals) {
        let applies = |finding: &Finding| !finding.is_repeating() || change.continues(*finding);
        let gate_findings = before.findings.iter().merge(&after.findings).dedup().copied().filter(applies).collect();
        // Only a full plan raises `drift`.
        current.findings.retain(|finding| *finding != Finding::Drift || plan.scope == Scope::Full);
        change.findings = current.findings.iter().copied().filter(applies).collect();
        change.gate_findings = gate_findings;
        current.findings.retain(|finding| finding.is_repeating());
        let has_history = !sequence.earlier.is_empty() && (current.replacements > 0 || !current.findings.is_empty());
        change.history = has_history.then_some(ChangeHistory {
            replacements: current.replacements,
            unconfirmed_replacements: 0,
            streak: current.streak,
            findings: current.findings,
            known: false,
        });
    }
}

/// Returns `None` when nothing shows that an apply of the plan was started.
fn to_run<'a>(entry: &SequenceEntry<'a>, plan: &'a PlanFacts) -> Option<PlannedRun<'a>> {
    let failure_log = entry.log.filter(|log| !entry.is_applied && !log.declined);
    (entry.is_applied || failure_log.is_some()).then_some(PlannedRun { plan, failure_log })
}
