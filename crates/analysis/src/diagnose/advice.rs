//! The details that every diagnosis has, and the diagnosis when no rule matches.

use itertools::Itertools;
use tfchurn_formats::plan::{Action, PlanFormat};

use super::candidate::CandidateAttribute;
use super::context::RuleContext;
use super::{AttributeEvidence, Diagnosis, Evidence};
use crate::facts::{Side, ValueClass};
use crate::model::Cause;

const UPLOAD_PLANS_ADVICE: &str = "Upload this workspace's plans: they name the attribute that forces the change.";

/// Adds the forcing paths, a default source line, and the warnings that apply to any cause.
pub fn add_common_details(mut diagnosis: Diagnosis, context: &RuleContext<'_, '_>) -> Diagnosis {
    let forcing = context.current.attributes.iter().filter(|attribute| attribute.forces_replacement);
    diagnosis.forced_by = forcing.map(|attribute| attribute.path.to_string()).sorted().dedup().collect();
    diagnosis.keeps_object = context.change.keeps_object;
    if diagnosis.source.is_none() {
        let location = context.candidates.iter().find_map(|candidate| candidate.get_annotations().source.as_ref());
        diagnosis = diagnosis.with_location(location.or(context.change.get_annotations().source.as_ref()));
    }
    if context.change.action == Action::Replace
        && let Some(secret) = context.find_candidate(CandidateAttribute::is_credential)
    {
        let evidence = match diagnosis.evidence.last() {
            Some(Evidence::Attribute(path, _)) if *path == secret.path => {
                Evidence::SameAttribute(path.clone(), AttributeEvidence::Credential)
            }
            _ => AttributeEvidence::Credential.with_path(&secret.path),
        };
        diagnosis.evidence.push(evidence);
    }
    let is_fixable_in_module = !diagnosis.intended && diagnosis.cause.is_some_and(|cause| cause != Cause::Cascade);
    if let (Some(fix), Some(module), true) = (&mut diagnosis.fix, &diagnosis.module, is_fixable_in_module) {
        fix.summary +=
            &format!(" The line is in the module `{module}`: upgrade it, change what you pass in, or fork it.");
    }
    diagnosis
}

/// Returns the diagnosis of a replacement that is counted, although neither a plan nor state describes it.
pub fn diagnose_missing_change() -> Diagnosis {
    Diagnosis::default().with_fix(UPLOAD_PLANS_ADVICE, None)
}

/// Returns a diagnosis without a cause, whose fix says how to determine the cause.
pub fn diagnose_unknown_cause(context: &RuleContext<'_, '_>) -> Diagnosis {
    let diagnosis = Diagnosis::default();
    if let Some(hash) = context.find_candidate(CandidateAttribute::is_unstable_hash) {
        let evidence =
            AttributeEvidence::NewInEachRun { class: ValueClass::Hash, run_count: hash.history.new_value_streak }
                .with_path(&hash.path);
        let advice =
            "Plan again with no edit. If the hash is new then too, make the build of that content reproducible.";
        return diagnosis.with_evidence(evidence).with_location_of(hash).with_fix(advice, None);
    }
    let candidate = context.find_candidate(|candidate| candidate.after != Side::Unknown).or(context.candidates.first());
    let (Some(form), Some(candidate)) = (context.current.plan_form, candidate) else {
        let evidence = candidate.map(|candidate| AttributeEvidence::ChangedInSameRun.with_path(&candidate.path));
        let advice = match context.current.plan_form {
            Some(_) if context.change.action != Action::Replace => {
                "This plan shows no argument that changes. If the next one has it too, report it to the provider."
            }
            Some(_) => {
                "This plan names nothing that forces the change. The text of the plan, or Terraform 0.15 and later, \
                 would."
            }
            None if context.current.observed.is_none() => {
                "A `-json` log shows no attributes. The saved plan, or its JSON or text, would."
            }
            None => UPLOAD_PLANS_ADVICE,
        };
        return diagnosis.with_evidence(evidence).with_fix(advice, None);
    };
    let (evidence, advice) = match candidate.after {
        Side::Unknown if form == PlanFormat::Saved => (
            AttributeEvidence::UnknownUntilApply,
            "Check what its expression refers to, or whether the provider marks it as computed.",
        ),
        Side::Unknown => {
            (AttributeEvidence::UnknownUntilApply, "The saved plan (`plan -out`) would show where it comes from.")
        }
        Side::Hidden if candidate.before.get_class() == ValueClass::Hash => {
            (AttributeEvidence::ContentChanged, "The plans after the next applies settle it: an edit is then gone.")
        }
        Side::Hidden => (AttributeEvidence::HiddenChange, "The saved plan or its JSON would show how it differs."),
        _ if candidate.is_addition() => (
            AttributeEvidence::Added,
            "The plan after the next apply settles it: a new argument is then gone, and one that the API drops is \
             back.",
        ),
        _ if candidate.is_removal() => (
            AttributeEvidence::Removed,
            "The plan after the next apply settles it: it is back only if something else adds it.",
        ),
        _ => (AttributeEvidence::Changed, "The plan after the next apply settles it: an edit is then gone."),
    };
    diagnosis.with_evidence(evidence.with_path(&candidate.path)).with_location_of(candidate).with_fix(advice, None)
}
