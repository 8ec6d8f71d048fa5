use tfchurn_formats::plan::Reason;

use super::Rule;
use crate::diagnose::context::RuleContext;
use crate::diagnose::{Diagnosis, Evidence};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::Requested,
    headline: "someone asked for it",
    explanation: "The plan was made with `-replace`. This is counted, and marked as intended.",
    signal: "The plan gives the request as its reason. State alone does not show it.",
    false_positives: "`replace_triggered_by`, which is a `cascade`.",
    fix: "None, unless the flag was left in a pipeline.",
    check,
};

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    if context.get_reason() != Some(Reason::Requested) {
        return None;
    }
    let diagnosis = Diagnosis::new(true, Evidence::Requested).into_intended();
    Some(match context.count_streak(|earlier| earlier.is_applied && earlier.change.reason == Some(Reason::Requested)) {
        ..3 => diagnosis,
        run_count => diagnosis
            .with_evidence(Evidence::RequestedStreak { run_count })
            .with_fix("Check whether `-replace` was left in a pipeline.", None),
    })
}
