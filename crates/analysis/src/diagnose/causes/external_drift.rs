use tfchurn_formats::plan::PlanFormat;

use super::Rule;
use crate::diagnose::candidate::CandidateAttribute;
use crate::diagnose::context::RuleContext;
use crate::diagnose::ignore::{format_lifecycle, list_ignored_paths};
use crate::diagnose::{AttributeEvidence, Diagnosis, Evidence};
use crate::facts::{Side, roles};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::ExternalDrift,
    headline: "something else changes it",
    explanation: "A person, a deployment tool or an autoscaler changes the object, and Terraform changes it back.",
    signal: "The plan undoes what its refresh found. Or, since the text of a plan often leaves that out: runs have \
             one target and different starting values, or a value that had held is set again.",
    false_positives: "A refreshed value with no planned action, such as an `etag`. A starting value that is the same \
                 default after every apply: `server-default` or `never-sticks`. A rollback, which starts from the \
                 value that the last run set.",
    fix: "Choose one writer. Stop the other, copy its value into the configuration, or leave the field to it with \
          `ignore_changes`.",
    check,
};

/// Words in the paths of attributes that an autoscaler commonly writes.
pub const AUTOSCALED_WORDS: &str = "desired replicas capacity";

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let matches =
        context.candidates.iter().filter_map(|candidate| Some((candidate, check_candidate(context, candidate)?)));
    let (candidate, diagnosis) =
        matches.min_by_key(|(candidate, _)| roles::is_label_or_description(&candidate.path))?;
    let (path, display_path) = (&candidate.path, candidate.get_display_path());
    let diagnosis = diagnosis.with_location_of(candidate);
    Some(if has_other_writer(candidate) {
        let paths =
            list_ignored_paths(context, |other| has_other_writer(other) && check_candidate(context, other).is_some());
        let fix = match paths.len() {
            1 => format!(
                "Stop the other writer, or leave `{path}` to it. Ignoring it also hides your own later edits to it."
            ),
            path_count => format!(
                "Stop the other writer, or leave the {path_count} attributes below to it. Ignoring them also hides \
                 your own later edits to them."
            ),
        };
        diagnosis.with_fix(fix, Some(format_lifecycle(context, &paths)))
    } else {
        diagnosis.with_fix(
            format!(
                "Find who changed `{display_path}` in the audit log. Apply to undo it, or copy it into the \
                 configuration to keep it."
            ),
            None,
        )
    })
}

/// Whether another tool commonly writes the attribute, so that `ignore_changes` is a valid fix.
fn has_other_writer(candidate: &CandidateAttribute<'_>) -> bool {
    let path = &candidate.path;
    !candidate.get_annotations().is_list_member
        && (roles::is_label_or_description(path)
            || roles::path_contains_word(path, AUTOSCALED_WORDS)
            || roles::path_contains_word(path, "image")
            || path.ends_with("node_count")
            || path.ends_with("target_size"))
}

fn check_candidate(context: &RuleContext<'_, '_>, candidate: &CandidateAttribute<'_>) -> Option<Diagnosis> {
    let (display_path, history) = (candidate.get_display_path(), candidate.history);
    if matches!(candidate.after, Side::Unknown | Side::Hidden) {
        return None;
    }
    if candidate.get_annotations().reverts_drift {
        // A default that the API adds, or a field that it drops, is also reported as drift directly after each apply.
        let is_blank = candidate.before.is_absent_or_zero()
            || candidate.after.is_absent_or_zero()
            || context.current.plan_form == Some(PlanFormat::Text);
        let is_api_behavior = is_blank
            && !candidate.get_annotations().is_list_member
            && !history.was_clean_before
            && !history.has_varying_old_value
            && (history.repeat_count > 0
                || history.was_created_without
                || history.was_new_value_applied && candidate.before.is_absent_or_zero());
        let evidence = AttributeEvidence::ChangedOutside.with_path(&display_path);
        return (!is_api_behavior).then(|| Diagnosis::new(true, evidence));
    }
    if history.has_varying_old_value {
        let evidence = Evidence::VaryingOldValue { path: display_path };
        return Some(Diagnosis::new(history.change_streak > 2, evidence));
    }
    let is_autoscaled = history.repeat_count == 0
        && candidate.get_diff_class().is_some()
        && !candidate.before.is_absent_or_zero()
        && (roles::path_contains_word(&candidate.path, AUTOSCALED_WORDS)
            || roles::path_contains_word(&candidate.path, "count size image"));
    if history.was_new_value_applied && (history.was_clean_before || is_autoscaled) {
        return Some(Diagnosis::new(false, Evidence::UndoneSinceApply { path: display_path }));
    }
    let is_unmanaged_entry =
        history.repeat_count > 0 && candidate.is_removal() && roles::is_access_list(&candidate.path);
    is_unmanaged_entry.then(|| Diagnosis::new(false, Evidence::UnmanagedEntry { path: display_path }))
}
