use tfchurn_formats::plan::{Action, PlanFormat};

use super::Rule;
use super::external_drift::AUTOSCALED_WORDS;
use crate::diagnose::candidate::CandidateAttribute;
use crate::diagnose::context::RuleContext;
use crate::diagnose::{AttributeEvidence, Diagnosis, Evidence};
use crate::facts::{Side, ValueOrigin, roles};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::ConfigChange,
    headline: "a deliberate change",
    explanation: "Someone edited the configuration or its inputs, as for a release, or a `time_rotating` period \
                  ended. This is counted, and marked as intended.",
    signal: "Known values differ in meaning, or a resource is added or removed, and no other cause fits.",
    false_positives: "Several faults look like this on their first run, and get their own cause when they come back.",
    fix: "None.",
    check,
};

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let diagnose_intended = |evidence| Some(Diagnosis::new(true, evidence).into_intended());
    let is_recreated = context.change.get_annotations().reverts_drift
        || context.current.observed.is_some_and(|observed| observed.action == Action::Replace);
    match context.change.action {
        _ if is_recreated
            && roles::is_rotating_type(context.get_address().resource_type())
            && context.candidates.is_empty() =>
        {
            diagnose_intended(Evidence::RotationEnded)
        }
        Action::Create => diagnose_intended(Evidence::Created),
        Action::Delete => diagnose_intended(Evidence::Deleted),
        Action::Forget => diagnose_intended(Evidence::Forgotten),
        Action::Move => diagnose_intended(Evidence::Moved),
        Action::Import => diagnose_intended(Evidence::Imported),
        Action::Other => None,
        Action::Replace | Action::Update => check_edit(context),
    }
}

/// Matches a replacement or an update that has a deliberately changed argument.
fn check_edit(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let candidate = context
        .find_candidate(|candidate| {
            candidate.is_edit() && !may_be_drift(context, candidate) && !candidate.is_unstable_hash()
        })
        .or_else(|| context.find_candidate(|candidate| is_one_time_change(context, candidate)))?;
    let (display_path, history) = (candidate.get_display_path(), candidate.history);
    let evidence = match candidate.get_origin() {
        Some(ValueOrigin::Resource(new)) => AttributeEvidence::RefersToNewResource(new.clone()),
        _ if candidate.is_addition() => AttributeEvidence::GainsValue,
        _ if candidate.is_removal() => AttributeEvidence::LosesValue,
        _ => AttributeEvidence::Edited,
    };
    let clean_run = if history.had_clean_run {
        Some(Evidence::CleanRunBetween)
    } else if context.is_next_run_clean {
        Some(Evidence::CleanRunAfter)
    } else {
        history.was_clean_before.then_some(Evidence::CleanRunBefore)
    };
    Some(
        Diagnosis::new(clean_run.is_some(), evidence.with_path(&display_path))
            .with_evidence(clean_run)
            .with_location_of(candidate)
            .into_intended(),
    )
}

/// Whether `candidate` may be drift: a text plan omits most drift, and autoscalers often write these fields.
fn may_be_drift(context: &RuleContext<'_, '_>, candidate: &CandidateAttribute<'_>) -> bool {
    let is_autoscaled = roles::path_contains_word(&candidate.path, AUTOSCALED_WORDS);
    is_autoscaled
        && context.current.plan_form == Some(PlanFormat::Text)
        && context.earlier_runs.is_empty()
        && !context.is_next_run_clean
}

/// Whether the surrounding runs or the attribute's path show that a change other than an edit of a value, such as an
/// addition or a removal, is deliberate.
fn is_one_time_change(context: &RuleContext<'_, '_>, candidate: &CandidateAttribute<'_>) -> bool {
    let history = candidate.history;
    if candidate.after == Side::Unknown {
        return matches!(candidate.get_origin(), Some(ValueOrigin::Resource(_)));
    }
    let is_new_argument =
        candidate.is_addition() && (history.was_created_without || candidate.get_annotations().is_list_member);
    let is_dropped_argument = candidate.is_removal() && history.was_old_value_configured;
    let is_trigger_edit =
        roles::is_trigger(&candidate.path) && candidate.after != Side::Hidden && !candidate.is_unstable_hash();
    !history.was_new_value_applied
        && (context.is_next_run_clean
            || history.was_clean_before
            || is_new_argument
            || is_dropped_argument
            || is_trigger_edit)
}
