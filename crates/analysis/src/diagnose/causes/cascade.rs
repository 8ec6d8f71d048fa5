use tfchurn_formats::Address;
use tfchurn_formats::plan::{Action, PlanFormat, Reason};

use super::Rule;
use crate::diagnose::candidate::CandidateAttribute;
use crate::diagnose::context::RuleContext;
use crate::diagnose::{AttributeEvidence, Diagnosis, Evidence, Fix};
use crate::facts::{AttributeChange, Change, Side, ValueClass, ValueOrigin, roles};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::Cascade,
    headline: "it follows another resource",
    explanation: "A resource that is replaced gets new outputs, and whatever uses them changes too. \
                  `replace_triggered_by` does the same on purpose. The whole chain is one fault, named after its \
                  first resource, the `root`, and is intended when the root's change is.",
    signal: "The plan names `replace_triggered_by`. Or an argument becomes unknown, and it refers to a resource that \
             the plan changes, or its old value is that resource's. In state: it depends on a resource replaced in \
             the same run.",
    false_positives: "Two unrelated replacements in one plan. An unknown from a postponed read: `deferred-data`.",
    fix: "Cure the root.",
    check,
};

/// The maximum number of dependencies or arguments that are examined. A state also lists indirect dependencies.
const MAX_DEPENDENCIES: usize = 256;

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let (upstream, diagnosis) = check_trigger(context)
        .or_else(|| check_argument(context))
        .or_else(|| check_state(context))
        .or_else(|| check_generator(context))?;
    let fix = "Find what changes first, in `replace_triggered_by` or the arguments, and cure that. The saved plan \
               would name it.";
    Some(Diagnosis { root: upstream.cloned(), ..diagnosis.with_fix(fix, None) })
}

/// Sets the `root` of a cascade's `diagnosis`, and copies the source line and `intended` from `root_diagnosis`.
pub fn attach_root(diagnosis: &mut Diagnosis, root: Address, root_diagnosis: &Diagnosis) {
    let cause = root_diagnosis.cause.map_or_else(String::new, |cause| format!(" ({cause})"));
    if diagnosis.evidence[0].get_upstream() != Some(&root) {
        diagnosis.evidence.push(Evidence::CascadeRoot(root.clone()));
    }
    let summary = format!("Cure `{root}`{cause}, and this stops too.");
    diagnosis.fix = (!root_diagnosis.intended).then_some(Fix { summary, hcl: None, command: None });
    diagnosis.intended = root_diagnosis.intended;
    if root_diagnosis.source.is_some() {
        (diagnosis.source, diagnosis.module) = (root_diagnosis.source.clone(), root_diagnosis.module.clone());
    }
    diagnosis.root = Some(root);
}

/// The direct upstream resource, if it is known, and the diagnosis.
type CascadeMatch<'a> = Option<(Option<&'a Address>, Diagnosis)>;

/// Matches a replacement by `replace_triggered_by`.
fn check_trigger<'a>(context: &'a RuleContext<'_, '_>) -> CascadeMatch<'a> {
    if context.get_reason() != Some(Reason::Triggered) {
        return None;
    }
    if let Some(ValueOrigin::Resource(upstream)) = &context.change.get_annotations().origin {
        return Some((Some(upstream), Diagnosis::new(true, Evidence::TriggeredBy(upstream.clone()))));
    }
    // Only a saved plan names the trigger. Otherwise it is known if exactly one change qualifies.
    let get_single_address = |changes: &[&'a Change]| if let [change] = changes { Some(&change.address) } else { None };
    let independent_changes = context.get_run_index().list_independent_changes(Some(context.get_address().module()));
    let generators: Vec<_> = independent_changes
        .iter()
        .copied()
        .filter(|change| roles::is_generator_type(change.address.resource_type()))
        .collect();
    let upstream = find_changed_dependency(context)
        .map(|change| &change.address)
        .or_else(|| get_single_address(independent_changes))
        .or_else(|| get_single_address(&generators))
        .or_else(|| get_single_address(context.get_run_index().list_independent_changes(None)));
    Some((upstream, Diagnosis::new(true, Evidence::TriggeredByUnknown)))
}

/// Matches an argument that the plan links to another changed resource.
fn check_argument<'a>(context: &'a RuleContext<'_, '_>) -> CascadeMatch<'a> {
    let references = context.candidates.iter().filter_map(|candidate| {
        let Some(ValueOrigin::Resource(upstream)) = candidate.get_origin() else { return None };
        let change = context.get_run_index().find_change(upstream)?.change;
        // A reference to a newly added resource is an edit.
        let is_new = change.action == Action::Create
            && !change.get_annotations().reverts_drift
            && change.get_annotations().origin.is_none();
        (!is_new).then_some((candidate, change))
    });
    let (candidate, upstream) =
        references.min_by_key(|(candidate, _)| candidate.get_annotations().is_origin_guessed)?;
    let (is_certain, address) = (!candidate.get_annotations().is_origin_guessed, &upstream.address);
    let evidence = match is_certain {
        true => AttributeEvidence::ComesFrom(address.clone(), upstream.action),
        false => AttributeEvidence::SeemsToComeFrom(address.clone(), upstream.action),
    };
    Some((Some(address), Diagnosis::new(is_certain, evidence.with_path(&candidate.path)).with_location_of(candidate)))
}

/// Matches a change without a plan whose dependency changed in the same run.
fn check_state<'a>(context: &'a RuleContext<'_, '_>) -> CascadeMatch<'a> {
    if context.current.plan_form.is_some() || !matches!(context.change.action, Action::Replace | Action::Update) {
        return None;
    }
    let mut arguments =
        context.current.attributes.iter().filter(|attribute| !roles::is_output(&attribute.path)).take(MAX_DEPENDENCIES);
    if let Some((attribute, upstream)) =
        arguments.find_map(|attribute| Some((attribute, find_source_in_state(context, attribute)?)))
    {
        let evidence = AttributeEvidence::TookValueFrom(upstream.clone()).with_path(&attribute.path);
        return Some((Some(upstream), Diagnosis::new(true, evidence)));
    }
    let upstream = find_changed_dependency(context)?;
    let is_generator = roles::is_generator_type(upstream.address.resource_type());
    let is_own_reason = |candidate: &CandidateAttribute<'_>| !is_generator || is_version_change(candidate);
    let has_own_reason = context.find_candidate(|candidate| candidate.is_edit() && is_own_reason(candidate)).is_some();
    // If the dependency is only updated, `replace_triggered_by` and a deferred read are indistinguishable.
    let is_plausible = context.change.action == Action::Replace && upstream.action == Action::Replace;
    let evidence = Evidence::DependencyChanged(upstream.address.clone());
    (is_plausible && !has_own_reason).then(|| (Some(&upstream.address), Diagnosis::new(false, evidence)))
}

fn is_version_change(candidate: &CandidateAttribute<'_>) -> bool {
    candidate.get_diff_class() == Some(ValueClass::Version)
}

/// Matches an argument that seems to be derived from a replaced `random_`, `time_` or `tls_` resource.
fn check_generator<'a>(context: &'a RuleContext<'_, '_>) -> CascadeMatch<'a> {
    let (candidate, generator) =
        context.candidates.iter().find_map(|candidate| Some((candidate, find_generator(context, candidate)?)))?;
    let evidence = AttributeEvidence::SeemsToComeFrom(generator.clone(), Action::Replace).with_path(&candidate.path);
    Some((Some(generator), Diagnosis::new(false, evidence)))
}

/// Returns a `random_`, `time_` or `tls_` resource that is replaced whenever `candidate` changes. A function such as
/// `formatdate` makes their values differ, and only saved and JSON plans contain the reference.
pub(super) fn find_generator<'s>(
    context: &RuleContext<'_, 's>,
    candidate: &CandidateAttribute<'_>,
) -> Option<&'s Address> {
    let may_be_derived = match context.current.plan_form {
        None => !is_version_change(candidate),
        Some(form) => form == PlanFormat::Text && matches!(candidate.after, Side::Unknown | Side::Hidden),
    };
    if !may_be_derived || candidate.get_origin().is_some() {
        return None;
    }
    let is_source = |other: &&&Change| {
        let resource_type = other.address.resource_type();
        let can_generate = match candidate.before.get_class() {
            ValueClass::Time | ValueClass::Date => resource_type.starts_with("time_") && resource_type != "time_sleep",
            ValueClass::Uuid => resource_type.starts_with("random_uuid"),
            _ => {
                context.current.observed.is_some()
                    && roles::is_value_generator_type(resource_type)
                    && resource_type != "time_sleep"
            }
        };
        can_generate
            && other.action == Action::Replace
            && other.address != *context.get_address()
            && context.has_changed_in_last_runs(&other.address, candidate.history.change_streak)
    };
    let run_index = context.get_run_index();
    let generator = match context.current.observed {
        Some(observed) => observed
            .dependencies
            .iter()
            .take(MAX_DEPENDENCIES)
            .flat_map(|block| run_index.list_by_block(block))
            .find(is_source),
        None if roles::is_value_generator_type(context.get_address().resource_type()) => None,
        None => run_index.list_independent_changes(Some(context.get_address().module())).iter().find(is_source),
    };
    generator.map(|other| &other.address)
}

/// Returns the dependency with an output that has the same old and new value as `attribute`.
pub(super) fn find_source_in_state<'s>(
    context: &RuleContext<'_, 's>,
    attribute: &AttributeChange,
) -> Option<&'s Address> {
    let dependencies = &context.current.observed?.dependencies;
    let (old, new) = (attribute.before.get_digest()?, attribute.after.get_digest()?);
    if dependencies.is_empty() || new.class.is_flag() || old.normalized == new.normalized {
        return None;
    }
    let is_dependency = |other: &&&Change| {
        dependencies.iter().take(MAX_DEPENDENCIES).any(|block| **block == *other.address.block())
            && other.address != *context.get_address()
    };
    context
        .get_run_index()
        .list_by_output(old.normalized, new.normalized)
        .iter()
        .find(is_dependency)
        .map(|other| &other.address)
}

/// Returns the nearest replaced dependency or, if there is none, an updated one.
fn find_changed_dependency<'s>(context: &RuleContext<'_, 's>) -> Option<&'s Change> {
    let blocks = context.current.observed?.dependencies.iter().take(MAX_DEPENDENCIES);
    let changed = blocks
        .flat_map(|block| context.get_run_index().list_by_block(block))
        .filter(|other| other.address != *context.get_address());
    let key = context.get_address().key();
    changed
        .max_by_key(|other| (other.action == Action::Replace, other.dependencies.len(), other.address.key() == key))
        .copied()
}
