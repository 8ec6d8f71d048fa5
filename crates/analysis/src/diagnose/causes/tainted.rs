use tfchurn_formats::plan::Reason;

use super::Rule;
use crate::diagnose::context::RuleContext;
use crate::diagnose::{Diagnosis, Evidence};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::Tainted,
    headline: "its last creation failed",
    explanation: "When a create or one of its provisioners fails, Terraform keeps the object and marks it as tainted. \
                  The next run replaces it. If that fails too, the loop goes on.",
    signal: "The plan gives the taint as its reason, or the state before the run has the mark.",
    false_positives: "An argument or a name with the word in it, such as a Kubernetes node `taint`.",
    fix: "Read the error of the failed apply and cure it. If the object is sound, run `terraform untaint`.",
    check,
};

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    if context.get_reason() != Some(Reason::Tainted) {
        return None;
    }
    let run_count =
        context.count_streak(|earlier| earlier.is_applied && earlier.change.reason == Some(Reason::Tainted));
    let escaped_address = context.get_address().as_str().replace('\'', r"'\''");
    let diagnosis = Diagnosis::new(true, Evidence::Tainted);
    let fix = format!(
        "Cure the create or provisioner that fails. If the object is sound, run \
         `terraform untaint '{escaped_address}'`."
    );
    Some(diagnosis.with_evidence((run_count > 1).then_some(Evidence::TaintedStreak { run_count })).with_fix(fix, None))
}
