use super::Rule;
use crate::diagnose::context::RuleContext;
use crate::diagnose::{AttributeEvidence, Diagnosis};
use crate::facts::{DiffKind, Normalization, Side, ValueClass, roles};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::NormalisedValue,
    headline: "the API spells a value its own way",
    explanation: "The API stores a value in a form of its own, and the provider compares that with the configuration \
                  letter by letter. The two mean the same and never match.",
    signal: "Old and new are equal apart from letter case, whitespace, order, JSON layout, units, a long path for a \
             short name, a project number for its id, or an alias for what it resolves to. Or the same two texts are \
             back after each apply. It needs a plan: state looks the same each time.",
    false_positives: "Links whose project, region or name really differ. Carriage returns: `machine-dependent`. A new \
                 spelling that holds after one apply.",
    fix: "Write the value as the API returns it, which is the left-hand side in the plan. A newer provider may \
          compare the two properly.",
    check,
};

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let normalized = context.candidates.iter().filter_map(|candidate| {
        if let Some(DiffKind::Equivalent(normalization)) = candidate.diff_kind {
            Some((candidate, normalization))
        } else {
            None
        }
    });
    let Some((candidate, normalization)) =
        normalized.min_by_key(|(candidate, _)| std::cmp::Reverse(candidate.history.repeat_count))
    else {
        return check_unknown_normalization(context);
    };
    let is_repeated = candidate.history.repeat_count > 0 || candidate.history.was_new_value_applied;
    if !is_repeated
        && (context.has_edit()
            || context.is_next_run_clean
            || candidate.history.was_old_value_configured
                && normalization <= Normalization::Case
                && candidate.history.was_clean_before)
    {
        return None;
    }

    let path = &candidate.path;
    let hint = match normalization {
        Normalization::Whitespace => "  Try `trimspace(…)`, or `jsonencode(…)` for JSON.",
        _ => "",
    };
    let fix = format!(
        "Write `{path}` as the API returns it: the left-hand value in the plan.{hint} A newer provider may also cure \
         it."
    );
    let is_certain = is_repeated || normalization == Normalization::Whitespace;
    Some(
        Diagnosis::new(is_certain, AttributeEvidence::Normalized(normalization).with_path(path))
            .with_evidence(candidate.history.get_repeat_evidence())
            .with_location_of(candidate)
            .with_fix(fix, None),
    )
}

/// Matches an attribute that the API returns as the same different text after each apply, by an unknown normalization.
fn check_unknown_normalization(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let is_text = |side: Side| !side.get_class().is_flag();
    let candidate = context.find_candidate(|candidate| {
        let is_repeated = candidate.history.repeat_count > 0
            && !candidate.history.has_varying_old_value
            && !candidate.get_annotations().reverts_drift;
        is_repeated
            && candidate.get_diff_class().is_some_and(|class| class != ValueClass::Number)
            && is_text(candidate.before)
            && is_text(candidate.after)
            && !roles::path_contains_word(&candidate.path, "image")
    })?;
    let evidence = AttributeEvidence::ReadBackDifferently.with_path(&candidate.path);
    let fix = format!(
        "If the two values in the plan mean the same, write `{}` as the left-hand one. If not, the API refuses the \
         change.",
        candidate.path
    );
    Some(
        Diagnosis::new(false, evidence)
            .with_evidence(candidate.history.get_repeat_evidence())
            .with_location_of(candidate)
            .with_fix(fix, None),
    )
}
