use super::Rule;
use crate::diagnose::context::RuleContext;
use crate::diagnose::ignore::offer_ignore_changes;
use crate::diagnose::{AttributeEvidence, Diagnosis};
use crate::facts::{Side, ValueClass};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::NeverSticks,
    headline: "the API does not keep a value",
    explanation: "Terraform sends a value, and the API ignores it, overrides it or never returns it. The next refresh \
                  finds it missing, and the plan sets it again.",
    signal: "A plan sets the same value again, straight after an apply that set it. It takes two plans.",
    false_positives: "A newly added argument, which one plan cannot tell from this. The same plan twice with no apply \
                 between.",
    fix: "Check that the API honours the argument for this kind of object, and use the one that it does. If it is \
          only not read back, upgrade the provider or report it there.",
    check,
};

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let candidate = context.find_candidate(|candidate| {
        let sets_value = candidate.is_addition()
            || candidate.get_diff_class().is_some() && candidate.after.get_class() != ValueClass::Zero;
        candidate.history.was_new_value_applied
            && !candidate.history.was_clean_before
            && sets_value
            && (candidate.after != Side::Hidden || candidate.before == Side::Absent)
    })?;
    let (display_path, is_dropped) =
        (candidate.get_display_path(), candidate.is_addition() || candidate.before.is_absent_or_zero());
    let evidence = match is_dropped {
        true => AttributeEvidence::MissingAfterApply.with_path(&display_path),
        false => AttributeEvidence::OverriddenAfterApply.with_path(&display_path),
    };
    let fix = format!(
        "Check that the API honours `{display_path}` here, and remove it if not. If it is only not read back, \
         upgrade the provider."
    );
    let (summary, hcl) = offer_ignore_changes(fix, context, candidate, |other| other.history.was_new_value_applied);
    let repeated = candidate.history.get_repeat_evidence().filter(|_| candidate.history.repeat_count > 1);
    Some(
        Diagnosis::new(is_dropped && candidate.history.repeat_count > 0, evidence)
            .with_evidence(repeated)
            .with_location_of(candidate)
            .with_fix(summary, hcl),
    )
}
