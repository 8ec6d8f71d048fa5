//! Formats the `lifecycle` block whose `ignore_changes` leaves attributes to another writer.

use itertools::Itertools;
use tfchurn_formats::InstanceKey;

use super::candidate::CandidateAttribute;
use super::context::{MAX_CANDIDATES, RuleContext};
use crate::facts::roles;

/// Whether `candidate` is a label or a description, which is safe to ignore. A list entry has no stable path.
fn is_ignorable(candidate: &CandidateAttribute<'_>) -> bool {
    roles::is_label_or_description(&candidate.path) && !candidate.get_annotations().is_list_member
}

/// Returns the paths that `ignore_changes` needs for the next plan to be empty: the candidates that satisfy
/// `has_cause`, and the labels whose change repeats for any other reason. One-time edits are excluded.
pub fn list_ignored_paths<'a, 's>(
    context: &'a RuleContext<'_, 's>,
    has_cause: impl Fn(&CandidateAttribute<'s>) -> bool,
) -> Vec<&'a str> {
    let is_repeated = |candidate: &CandidateAttribute<'_>| {
        candidate.history.was_new_value_applied || candidate.get_annotations().reverts_drift
    };
    let ignored = context
        .candidates
        .iter()
        .filter(|candidate| has_cause(candidate) || is_ignorable(candidate) && is_repeated(candidate));
    ignored.map(|candidate| &*candidate.path).sorted().dedup().collect()
}

/// Formats a `lifecycle` block that ignores `paths`.
pub fn format_lifecycle(context: &RuleContext<'_, '_>, paths: &[&str]) -> String {
    let traversals = match paths {
        [only] => format_traversal(only),
        _ => format!("\n{}  ", paths.iter().map(|path| format!("    {},\n", format_traversal(path))).join("")),
    };
    let comment = match context.candidates.len() {
        MAX_CANDIDATES.. => {
            format!("# Only the first {MAX_CANDIDATES} changes were examined. Plan again for the rest.\n")
        }
        _ => String::new(),
    };
    format!("{comment}lifecycle {{\n  ignore_changes = [{traversals}]\n}}\n")
}

/// Converts an attribute path to HCL: `labels.team` becomes `labels["team"]`.
fn format_traversal(path: &str) -> String {
    let is_map = |head: &str| roles::is_label_or_description(head) || head.ends_with("metadata");
    let is_identifier = |key: &str| !key.starts_with(|c: char| c.is_ascii_digit() || c == '-');
    match path.rsplit_once('.').filter(|_| !path.ends_with(']')) {
        Some((head, key)) if is_map(head) || !is_identifier(key) => format!("{head}{}", InstanceKey::Name(key.into())),
        _ => path.to_owned(),
    }
}

/// Returns the summary and HCL of a fix. Offers `ignore_changes` as an alternative to `summary` only if `candidate` is
/// a label or a description, because elsewhere it would hide real changes.
pub fn offer_ignore_changes<'s>(
    summary: String,
    context: &RuleContext<'_, 's>,
    candidate: &CandidateAttribute<'s>,
    has_cause: impl Fn(&CandidateAttribute<'s>) -> bool,
) -> (String, Option<String>) {
    if !is_ignorable(candidate) {
        return (summary, None);
    }
    let paths =
        list_ignored_paths(context, |other| other.path == candidate.path || is_ignorable(other) && has_cause(other));
    let offer = match paths.len() {
        1 => "Or ignore it, which also hides your own later edits to it.".to_owned(),
        path_count => format!("Or ignore the {path_count} keys below, which also hides your own later edits to them."),
    };
    (format!("{summary} {offer}"), Some(format_lifecycle(context, &paths)))
}
