use itertools::Itertools;
use tfchurn_formats::plan::{Action, PlanFormat};
use tfchurn_formats::{Address, Path};

use super::Rule;
use crate::diagnose::candidate::CandidateAttribute;
use crate::diagnose::context::RuleContext;
use crate::diagnose::run_index::{Direction, list_entries};
use crate::diagnose::{AttributeEvidence, Diagnosis, Evidence};
use crate::facts::{AttributeChange, Change, DiffKind, Fingerprint, ValueClass, ValueOrigin, roles};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::OwnerFight,
    headline: "two owners undo each other",
    explanation: "Two resources or two workspaces manage one thing and want it different. An authoritative list, such \
                  as an IAM binding or inline rules, removes what a separate resource adds. Each apply undoes the \
                  other's.",
    signal: "An entry that one resource removes is added by another in a nearby run, or has a member resource in the \
             same state. Or two workspaces hold one cloud id, and both keep changing it.",
    false_positives: "An entry that is removed on each run and that no resource adds: `external-drift` or \
                 `server-default`. An entry that moves from one resource to another once.",
    fix: "Keep one owner: only additive resources, or one authoritative list. For two workspaces, release the object \
          from one with a `removed` block and read it there with a data source.",
    check,
};

/// How many runs before and after the current one are searched for the conflicting change.
const MAX_RUN_DISTANCE: usize = 2;

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    check_other_workspace(context)
        .or_else(|| check_opposite_change(context))
        .or_else(|| check_conflicting_entry(context))
        .or_else(|| check_alternating_value(context))
}

/// Matches a cloud object that another workspace manages and changes too.
fn check_other_workspace(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let other = context.co_owner?;
    // Saved and JSON plans report all drift, so an applied one would show another owner's change.
    if context.current.is_applied
        && context.current.plan_form >= Some(PlanFormat::Json)
        && !context.change.reverts_drift()
    {
        return None;
    }
    let undone = context.find_candidate(|candidate| {
        candidate.get_annotations().reverts_drift
            || candidate.history.was_new_value_applied
                && candidate.get_origin().is_none()
                && !matches!(candidate.diff_kind, Some(DiffKind::Equivalent(_)))
    });
    let lacks_attributes = context.current.plan_form.is_none()
        && context.candidates.is_empty()
        && context.change.action == Action::Replace;
    let is_plain_edit = |candidate: &CandidateAttribute<'_>| {
        candidate.get_origin().is_none()
            && (candidate.get_diff_class().is_some_and(|class| !class.is_generated())
                || candidate.is_addition()
                || candidate.is_removal())
    };
    let is_first_edit = (context.earlier_runs.is_empty() || !context.current.is_applied)
        && context.find_candidate(is_plain_edit).is_some();
    let is_alternating = context.find_candidate(|candidate| candidate.history.revert_count > 0).is_some();
    if undone.is_none() && !lacks_attributes && !is_first_edit && !is_alternating && !context.change.reverts_drift() {
        return None;
    }
    let diagnosis = Diagnosis::new(undone.is_some(), Evidence::SharedWithWorkspace { workspace: other.to_owned() });
    Some(add_removed_block_fix(
        diagnosis.with_evidence(undone.map(|candidate| Evidence::UndoesOtherOwner { path: candidate.path.clone() })),
        context.get_address(),
    ))
}

/// Matches a value that alternates in text plans. Those do not name their workspace, so the plans of two workspaces
/// that manage one object at the same address look like one history.
fn check_alternating_value(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let candidate = context.find_candidate(|candidate| {
        let is_setting = !roles::is_trigger(&candidate.path) && !roles::is_caller_attribute(&candidate.path);
        candidate.history.revert_count > 1
            && candidate.history.change_streak > 2
            && is_setting
            && candidate.get_diff_class().is_some_and(|class| class < ValueClass::Hash)
    })?;
    let evidence = AttributeEvidence::Alternates.with_path(&candidate.path);
    let is_workspace_unknown =
        context.current.plan_form == Some(PlanFormat::Text) && context.current.observed.is_none();
    is_workspace_unknown.then(|| add_removed_block_fix(Diagnosis::new(false, evidence), context.get_address()))
}

/// Adds the fix that removes `address` from one of the two states.
fn add_removed_block_fix(diagnosis: Diagnosis, address: &Address) -> Diagnosis {
    let hcl = format!("removed {{\n  from = {}\n\n  lifecycle {{\n    destroy = false\n  }}\n}}\n", address.block());
    let fix = "Keep one owner. In the other, put a `removed` block in place of the resource, and read the object with \
               a data source.";
    diagnosis.with_fix(fix, address.key().is_none().then_some(hcl))
}

/// Matches nearby plans that change one cloud object in opposite directions.
fn check_opposite_change(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let object = context.change.get_annotations().object_fingerprint?;
    let find_reversed_candidate = |other: &Change| {
        context.find_candidate(|candidate| {
            let is_opposite = |attribute: &&AttributeChange| {
                (attribute.before, attribute.after) == (candidate.after, candidate.before)
                    && candidate.before != candidate.after
            };
            // At the same address this is an ordinary revert, unless the other change shows as drift.
            let is_other_owner = other.address != *context.get_address() || candidate.get_annotations().reverts_drift;
            is_other_owner
                && other
                    .attributes
                    .iter()
                    .filter(|attribute| roles::strip_indexes(&attribute.path) == roles::strip_indexes(&candidate.path))
                    .any(|attribute| is_opposite(&attribute))
        })
    };
    let mut others = context.list_nearby_runs(MAX_RUN_DISTANCE).flat_map(|(run, _)| run.list_by_object(object));
    let (other, candidate) = others
        .find_map(|other| Some((other, find_reversed_candidate(other)?)))
        .filter(|(other, _)| context.change.moved_from.as_ref() != Some(&other.address))?;
    let evidence = Evidence::ReversedByPlan { path: candidate.get_display_path(), other: other.address.clone() };
    Some(add_removed_block_fix(Diagnosis::new(true, evidence).with_location_of(candidate), context.get_address()))
}

/// Matches a list entry that one resource adds and another removes.
fn check_conflicting_entry(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let is_recreated = context.change.action == Action::Create;
    let annotated = context
        .candidates
        .iter()
        .find_map(|candidate| as_conflicting_resource(candidate.get_origin()))
        .or(as_conflicting_resource(context.change.get_annotations().origin.as_ref()));
    let other = annotated.or_else(|| find_conflicting_resource(context))?;
    let removal = context.find_candidate(CandidateAttribute::is_removal).or(context.candidates.first());
    let evidence = match removal {
        Some(candidate) if !is_recreated && !candidate.is_addition() => {
            Evidence::RemovesEntry { path: Path::get_top_level(&candidate.path).into(), other: other.clone() }
        }
        _ => Evidence::RestoresEntry { other: other.clone() },
    };
    let fix = format!(
        "Keep one owner: manage the entry in either `{}` or `{other}`. Use only additive resources, or only one \
         authoritative list.",
        context.get_address()
    );
    Some(Diagnosis::new(true, evidence).with_fix(fix, None))
}

fn as_conflicting_resource(origin: Option<&ValueOrigin>) -> Option<&Address> {
    if let Some(ValueOrigin::ConflictingResource(address)) = origin { Some(address) } else { None }
}

/// Returns a related resource that, in a nearby run, adds an entry that this change removes, or removes one that it
/// restores.
fn find_conflicting_resource<'s>(context: &RuleContext<'_, 's>) -> Option<&'s Address> {
    let change = context.change;
    let was_created = || {
        context
            .find_previous_change()
            .is_some_and(|previous| previous.is_applied && previous.change.action == Action::Create)
    };
    let is_restored = change.get_annotations().reverts_drift
        || change.action == Action::Create && was_created()
        || context
            .find_candidate(|candidate| candidate.history.was_new_value_applied && !candidate.is_removal())
            .is_some();
    let removed = context
        .candidates
        .iter()
        .filter(|candidate| candidate.is_removal() || candidate.get_diff_class() == Some(ValueClass::Plain));
    let removed: Vec<Fingerprint> =
        removed.flat_map(|candidate| list_entries(candidate, Direction::Removes)).unique().collect();
    let added = if is_restored { list_change_entries(change, Direction::Adds) } else { Vec::new() };
    if removed.is_empty() && added.is_empty() {
        return None;
    }
    let is_repeated = context.find_candidate(|candidate| candidate.history.was_new_value_applied).is_some();
    context.list_nearby_runs(MAX_RUN_DISTANCE).find_map(|(run, is_earlier)| {
        // The current run deletes or updates `other`, so the entry is being moved and is not in conflict.
        let is_migrating = |other: &Change| {
            context.get_run_index().find_change(&other.address).is_some_and(|current| {
                current.change.action == Action::Delete
                    || current.change.action == Action::Update && other.action == Action::Create
            })
        };
        let is_related = |other: &&&Change| {
            other.address != change.address
                && are_related(change, other, is_repeated || is_restored)
                && !is_migrating(other)
        };
        let mut adders = removed.iter().flat_map(|value| run.list_by_entry(Direction::Adds, *value)).filter(is_related);
        let mut removers =
            added.iter().flat_map(|value| run.list_by_entry(Direction::Removes, *value)).filter(is_related);
        // An entry that another resource adds once, in a later run, has only moved.
        let adder = adders.find(|other| {
            (is_earlier || is_repeated || other.reverts_drift())
                && has_overlap(&removed, &list_change_entries(other, Direction::Adds))
        });
        let remover = || {
            removers.find(|other| {
                other.action == Action::Update && has_overlap(&list_change_entries(other, Direction::Removes), &added)
            })
        };
        adder.or_else(remover).map(|other| &other.address)
    })
}

fn list_change_entries(change: &Change, direction: Direction) -> Vec<Fingerprint> {
    change.attributes.iter().flat_map(|attribute| list_entries(attribute, direction)).unique().collect()
}

/// Whether two lists conflict. They do not if both remove the same entries.
fn removes_other_entries(first: &Change, other: &Change) -> bool {
    list_change_entries(first, Direction::Removes) != list_change_entries(other, Direction::Removes)
}

/// Whether at least half of the `removed` entries are in `added`.
fn has_overlap(removed: &[Fingerprint], added: &[Fingerprint]) -> bool {
    2 * removed.iter().filter(|value| added.contains(value)).count() >= removed.len().max(1)
}

/// Whether both changes manage one object, or have the types of a container and its entry, such as `aws_route_table`
/// and `aws_route`. Two lists of the same type are related only if the change repeats.
fn are_related(first: &Change, other: &Change, is_repeated: bool) -> bool {
    let (first_type, other_type) = (first.address.resource_type(), other.address.resource_type());
    if first_type == other_type {
        let has_members =
            |change: &Change| change.attributes.iter().any(|attribute| attribute.get_annotations().is_list_member);
        return first.get_annotations().object_fingerprint.is_some()
            && first.get_annotations().object_fingerprint == other.get_annotations().object_fingerprint
            || is_repeated && has_members(first) && has_members(other) && removes_other_entries(first, other);
    }
    let is_generic = |word: &&str| matches!(*word, "compute" | "v" | "cloud");
    roles::split_words(first_type)
        .skip(1)
        .filter(|word| !is_generic(word))
        .any(|word| roles::path_contains_word(other_type, word))
        || [(first, other_type), (other, first_type)].iter().any(|(container, entry_type)| {
            container.action == Action::Update
                && container.attributes.iter().any(|attribute| {
                    roles::split_words(entry_type).last().is_some_and(|noun| attribute.path.starts_with(noun))
                })
        })
}
