use tfchurn_formats::plan::Action;

use super::Rule;
use crate::diagnose::context::RuleContext;
use crate::diagnose::run_change::RunChange;
use crate::diagnose::{Diagnosis, Evidence};
use crate::facts::roles;
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::DeletedOutside,
    headline: "something else deletes it",
    explanation: "The object was in state and the refresh found it gone, so Terraform creates it again. Clean-up \
                  jobs, expiry and people do this. So does a fresh CI runner, to a `local_file`.",
    signal: "A plan creates an address that it refreshed, or reports as deleted, or that the last apply created.",
    false_positives: "A new resource. An entry that another resource removed: `owner-fight`. An expired `time_rotating`, \
                 which is a scheduled rotation and is marked as intended.",
    fix: "Find what deletes it in the audit log, and stop that. In place of a `local_file`, pass the content on as a \
          local value or an output.",
    check,
};

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let resource_type = context.get_address().resource_type();
    if context.change.action != Action::Create || roles::is_rotating_type(resource_type) {
        return None;
    }
    let is_create = |earlier: &RunChange<'_>| earlier.is_applied && earlier.change.action == Action::Create;
    let is_reported = context.change.get_annotations().reverts_drift;
    let previous = context.find_previous_change();
    let was_present = context.current.observed.is_some_and(|observed| observed.action == Action::Replace)
        || previous.is_some_and(|previous| {
            is_create(&previous)
                && previous.observed.is_none()
                && context.current.observed.is_none()
                && !context.current.is_applied
        });
    if !is_reported && !was_present {
        return None;
    }
    let run_count =
        context.count_streak(|earlier| is_create(earlier) && earlier.change.get_annotations().reverts_drift);
    let fix = if resource_type.starts_with("local_") {
        "A fresh runner starts without the file. Pass the content on as a local value or an output, and drop the file."
    } else {
        "Find what deletes it in the audit log, and stop that. If it should be gone, remove it from the configuration."
    };
    let evidence = if is_reported { Evidence::MissingOnRefresh } else { Evidence::CreatedWithoutDestroy };
    let diagnosis = Diagnosis::new(is_reported, evidence);
    Some(diagnosis.with_evidence((run_count > 1).then_some(Evidence::MissingStreak { run_count })).with_fix(fix, None))
}
