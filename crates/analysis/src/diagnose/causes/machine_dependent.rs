use super::Rule;
use crate::diagnose::candidate::CandidateAttribute;
use crate::diagnose::context::RuleContext;
use crate::diagnose::{AttributeEvidence, Diagnosis, Evidence};
use crate::facts::{DiffKind, ValueClass, ValueOrigin, roles};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::MachineDependent,
    headline: "a value depends on the machine",
    explanation: "An argument depends on where or by whom the plan is made: the path of the checkout, its line \
                  endings, the caller's identity, or an archive that each machine builds differently. Each machine \
                  undoes the last one's work.",
    signal: "Two paths have one tail and different roots. Two texts differ only in carriage returns. A hash or an \
             identity goes back to a value that it had before.",
    false_positives: "A log with Windows line endings throughout. A file that was renamed or edited. A version that is \
                 rolled back, or a switch that is turned on and off.",
    fix: "Use paths relative to `path.module`, strip carriage returns, and build archives reproducibly or only once.",
    check,
};

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let (candidate, diagnosis) =
        context.candidates.iter().find_map(|candidate| Some((candidate, check_candidate(context, candidate)?)))?;
    let run_count = candidate.history.change_streak;
    Some(
        diagnosis
            .with_evidence((run_count > 1).then_some(Evidence::ChangeStreak { run_count }))
            .with_location_of(candidate),
    )
}

fn check_candidate(context: &RuleContext<'_, '_>, candidate: &CandidateAttribute<'_>) -> Option<Diagnosis> {
    let (path, history) = (&candidate.path, candidate.history);
    let expression = if let Some(ValueOrigin::MachineDependent(expression)) = candidate.get_origin() {
        Some(expression)
    } else {
        None
    };
    let is_same_file = candidate
        .before
        .get_digest()
        .zip(candidate.after.get_digest())
        .is_some_and(|(old, new)| old.normalized == new.normalized);
    let hash_diff = (candidate.before.get_class() == ValueClass::Hash).then_some(DiffKind::Differs(ValueClass::Hash));
    match candidate.diff_kind.or(hash_diff)? {
        DiffKind::CarriageReturns => {
            let fix = "Check the file out with Unix line endings (`* text=auto eol=lf` in `.gitattributes`), or wrap \
                       it in `replace(…, \"\\r\", \"\")`.";
            Some(Diagnosis::new(true, AttributeEvidence::DiffersInCarriageReturns.with_path(path)).with_fix(fix, None))
        }
        diff_kind
            if diff_kind == DiffKind::DifferentRoot
                || expression.is_some() && (is_same_file || history.change_streak > 1) =>
        {
            let evidence = match expression {
                Some(expression) => AttributeEvidence::MachineExpression(expression.clone()).with_path(path),
                None => AttributeEvidence::DiffersInRootDirectory.with_path(path),
            };
            let fix = format!(
                "Keep absolute paths out of `{path}`: use one relative to `path.module`, or `filesha256(…)` of the \
                 file."
            );
            Some(Diagnosis::new(expression.is_some() || history.change_streak > 1, evidence).with_fix(fix, None))
        }
        DiffKind::Differs(class) if history.revert_count > 0 && !candidate.get_annotations().reverts_drift => {
            let is_identity = roles::is_caller_attribute(path) && class != ValueClass::Version;
            let was_stable = history.had_clean_run || history.may_have_had_clean_run;
            // A single return to a value that had been stable is an ordinary revert.
            let is_opaque = matches!(class, ValueClass::Hash | ValueClass::Uuid | ValueClass::Token)
                && (history.revert_count > 1 || !was_stable);
            let is_alternating = history.revert_count > 1
                && class == ValueClass::Plain
                && roles::is_trigger(path)
                && !(was_stable || context.is_next_run_clean || candidate.after.get_class().is_flag());
            let is_deliberate_switch = roles::is_release_attribute(path)
                || roles::path_contains_word(path, "slot color colour active enabled");
            let fix = if class == ValueClass::Hash {
                "Build the artefact once and store it, or build it reproducibly: fixed file times, modes and order."
            } else {
                "Set the value in the configuration, and do not derive it from the caller or the machine."
            };
            let evidence = AttributeEvidence::ReturnsToEarlierValue.with_path(path);
            (is_identity || (is_opaque || is_alternating) && !is_deliberate_switch)
                .then(|| Diagnosis::new(false, evidence).with_fix(fix, None))
        }
        _ => None,
    }
}
