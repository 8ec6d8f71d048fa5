use tfchurn_formats::plan::Action;

use super::Rule;
use crate::diagnose::candidate::CandidateAttribute;
use crate::diagnose::context::RuleContext;
use crate::diagnose::ignore::offer_ignore_changes;
use crate::diagnose::run_change::RunOutcome;
use crate::diagnose::{AttributeEvidence, Diagnosis, Evidence};
use crate::facts::{DiffKind, ValueClass, roles};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::ServerDefault,
    headline: "the API fills in a default",
    explanation: "The configuration leaves a field out and the API gives it a value. The provider takes that for \
                  something to remove, and the API fills it in again.",
    signal: "A plan only removes values, blocks or JSON keys that no earlier plan set. It is certain once they are \
             back after an apply.",
    false_positives: "An argument that was deleted on purpose, and is gone after one apply. Empty values that any \
                 replacement drops.",
    fix: "State the default in the configuration, as the left-hand side of the plan shows it. A newer provider may \
          mark the field as computed.",
    check,
};

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    context.current.plan_form?;
    let is_repeated_removal = |candidate: &CandidateAttribute<'_>| {
        candidate.history.was_new_value_applied
            && (candidate.is_removal() || candidate.after.get_class() == ValueClass::Zero)
    };
    let was_unchanged = matches!(context.earlier_runs.first(), Some(RunOutcome::Unobserved))
        && context.change.action == Action::Replace;
    let has_only_removals = !context.has_edit()
        && !was_unchanged
        && !context.is_next_run_clean
        && context.find_candidate(CandidateAttribute::is_addition).is_none();
    let candidate = context
        .find_candidate(is_repeated_removal)
        .or_else(|| context.find_candidate(|candidate| has_only_removals && removes_unconfigured_value(candidate)))?;
    let display_path = candidate.get_display_path();
    let evidence = match candidate.diff_kind {
        Some(DiffKind::EntriesRemoved) if candidate.before != candidate.after => {
            AttributeEvidence::UnconfiguredKeys.with_path(&display_path)
        }
        _ if candidate.history.was_created_without => Evidence::CreatedWithout { path: display_path.clone() },
        _ => AttributeEvidence::UnconfiguredValue.with_path(&display_path),
    };
    let is_certain = candidate.history.repeat_count > 0 || candidate.history.was_created_without;
    let fix_prefix = if is_certain { "Write" } else { "Unless you have just removed it yourself, write" };
    let fix = format!(
        "{fix_prefix} what the plan removes from `{display_path}` into the configuration. A newer provider \
         may also cure it."
    );
    let (summary, hcl) =
        offer_ignore_changes(fix, context, candidate, |other| has_only_removals && removes_unconfigured_value(other));
    Some(
        Diagnosis::new(is_certain, evidence)
            .with_evidence(candidate.history.get_repeat_evidence())
            .with_location_of(candidate)
            .with_fix(summary, hcl),
    )
}

/// Whether `candidate` removes a value that no known plan has set.
fn removes_unconfigured_value(candidate: &CandidateAttribute<'_>) -> bool {
    let (path, history) = (&*candidate.path, candidate.history);
    // Users often remove their own labels, variables and list entries. Keys that a platform adds contain its name.
    let is_platform_key = roles::path_contains_word(path, "goog google googleapis gke io aws azure hidden kubernetes");
    let is_label = roles::is_label_or_description(path) || roles::path_contains_word(path, "env variables settings");
    let is_user_defined = roles::is_access_list(path)
        || candidate.get_annotations().is_list_member && roles::path_contains_word(path, "tags")
        || is_label && path.contains(['.', '[']) && !path.starts_with("settings") && !is_platform_key;
    candidate.is_removal()
        && !roles::is_trigger(path)
        && !history.was_old_value_configured
        && !history.was_clean_before
        && (!is_user_defined || history.was_created_without)
}
