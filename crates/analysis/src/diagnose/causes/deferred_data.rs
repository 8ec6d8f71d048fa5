use super::Rule;
use crate::diagnose::context::RuleContext;
use crate::diagnose::{AttributeEvidence, Diagnosis, Evidence};
use crate::facts::{Side, ValueOrigin, roles};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::DeferredData,
    headline: "a data source is read too late",
    explanation: "A data source with `depends_on`, or inside a module that has one, is read during apply whenever a \
                  dependency has a change pending. Its results are unknown in the plan, so what uses them is changed, \
                  although the values turn out the same.",
    signal: "The plan postpones a read, and an argument that refers to it, or sits near it, becomes unknown.",
    false_positives: "An unknown that comes from a replaced resource: `cascade`. One whose old value is a time: \
                 `volatile-value`.",
    fix: "Remove the `depends_on`. Pass the value into the module, or refer to the resource itself.",
    check,
};

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let reads = context.candidates.iter().filter_map(|candidate| {
        let Some(ValueOrigin::DeferredRead(read)) = candidate.get_origin() else { return None };
        // If an argument is edited too, an unknown value with only a guessed origin may be a computed attribute.
        let is_argument = !candidate.get_annotations().is_origin_guessed
            || !context.has_edit()
            || roles::is_known_argument(&candidate.path);
        (candidate.after == Side::Unknown && is_argument).then_some((candidate, read))
    });
    let (candidate, read) = reads.min_by_key(|(candidate, _)| {
        (candidate.get_annotations().is_origin_guessed, candidate.before == Side::Absent)
    })?;
    let (path, repeat_count) = (&candidate.path, candidate.history.repeat_count);
    let diagnosis = match candidate.get_annotations().is_origin_guessed {
        false => Diagnosis::new(true, AttributeEvidence::ComesFromDeferredRead(read.clone()).with_path(path)),
        true => {
            Diagnosis::new(repeat_count > 0, AttributeEvidence::UnknownNearDeferredRead(read.clone()).with_path(path))
        }
    };
    let module_clause = if read.module().is_empty() { String::new() } else { format!(" or on `{}`", read.module()) };
    let fix = format!(
        "Remove the `depends_on` on the data source{module_clause}. Pass the value in, or refer to the resource \
         that it waits for."
    );
    let streak = (repeat_count > 0).then_some(Evidence::SameValueStreak { run_count: repeat_count + 1 });
    Some(diagnosis.with_evidence(streak).with_location_of(candidate).with_fix(fix, None))
}
