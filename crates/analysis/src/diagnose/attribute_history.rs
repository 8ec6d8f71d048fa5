//! What earlier runs did to one attribute of one resource.

use tfchurn_formats::plan::Action;

use super::Evidence;
use super::run_change::{RunChange, RunOutcome};
use crate::facts::plan::MAX_ATTRIBUTES;
use crate::facts::{AttributeChange, Side};

/// Statistics of one attribute's changes up to the current run, which changes it from an *old* to a *new* value.
#[derive(Debug, Clone, Copy, Default)]
pub struct AttributeHistory {
    /// The number of consecutive runs that changed it, the current one included.
    pub change_streak: usize,
    /// The number of consecutive runs that gave it a value that it never had, the current one included.
    pub new_value_streak: usize,
    /// The number of consecutive applies directly before the current run that had the same old and new value.
    pub repeat_count: usize,
    /// The number of changes that restored an earlier value.
    pub revert_count: usize,
    /// The last apply that changed it already set the new value.
    pub was_new_value_applied: bool,
    /// The last plan that changed it set the old value.
    pub was_old_value_configured: bool,
    /// A recent run set the same new value from a different old value, and the last change did not set the old value.
    pub has_varying_old_value: bool,
    /// A run was clean since its last change or, if it has none, directly before the current run.
    pub was_clean_before: bool,
    /// A run was clean between two of its changes.
    pub had_clean_run: bool,
    /// Like `had_clean_run`, but inferred from runs of which only the state or the lock is known.
    pub may_have_had_clean_run: bool,
    /// The previous run created the resource without this attribute.
    pub was_created_without: bool,
}

/// An earlier run's outcome for the resource, and its change to the attribute.
struct HistoryEntry<'a> {
    outcome: RunOutcome<'a>,
    attribute: Option<&'a AttributeChange>,
}

impl HistoryEntry<'_> {
    fn has_change(&self, predicate: impl Fn(RunChange<'_>) -> bool) -> bool {
        self.outcome.as_change().is_some_and(predicate)
    }

    /// A plan that updates only other attributes of the resource is clean for this one.
    fn is_clean(&self) -> bool {
        matches!(self.outcome, RunOutcome::Clean)
            || self.attribute.is_none()
                && self.has_change(|run| run.plan_form.is_some() && run.change.action == Action::Update)
    }

    fn is_create_without_attribute(&self) -> bool {
        // A longer list of attributes is truncated.
        let has_all_attributes = |run: RunChange<'_>| run.plan_form.is_some() && run.attributes.len() < MAX_ATTRIBUTES;
        self.attribute.is_none()
            && self.has_change(|run| run.change.action == Action::Create && has_all_attributes(run))
    }
}

impl AttributeHistory {
    /// `earlier_runs` is sorted newest first. `has_idle_runs` says that recent runs without a plan changed nothing.
    pub fn new(current: &AttributeChange, earlier_runs: &[RunOutcome<'_>], has_idle_runs: bool) -> Self {
        let build_entry = |&outcome| HistoryEntry {
            outcome,
            attribute: RunOutcome::as_change(&outcome).and_then(|run| run.find_same_attribute(current)),
        };
        let entries: Vec<_> = earlier_runs.iter().map(build_entry).collect();
        // Every change to the attribute, newest first.
        let changes: Vec<_> =
            std::iter::once(current).chain(entries.iter().filter_map(|entry| entry.attribute)).collect();
        let earlier_streak = entries
            .iter()
            .take_while(|entry| {
                entry.attribute.is_some() && entry.has_change(|run| run.change.action != Action::Create)
            })
            .count();
        let find_last_change = |predicate: fn(RunChange<'_>) -> bool| {
            entries.iter().find_map(|entry| entry.attribute.filter(|_| entry.has_change(predicate)))
        };
        let last_planned = find_last_change(|run| run.plan_form.is_some());
        let is_changed = |entry: &HistoryEntry<'_>| entry.attribute.is_some();
        let since_last_change = &entries[..entries.iter().position(is_changed).unwrap_or(entries.len().min(1))];
        let since_first_change = &entries[..entries.iter().rposition(is_changed).unwrap_or(0)];

        let is_same_change = |other: &AttributeChange| (other.before, other.after) == (current.before, current.after);
        let sets_new_value = |other: &AttributeChange| match current.after {
            Side::Unknown => false,
            Side::Absent | Side::Hidden if current.get_annotations().is_list_member => is_same_change(other),
            new_value => other.after == new_value,
        };
        let sets_old_value = |other: &AttributeChange| {
            other
                .after
                .get_digest()
                .zip(current.before.get_digest())
                .is_some_and(|(set, old)| set.normalized == old.normalized)
        };
        let has_other_old_value = |other: &AttributeChange| {
            other.before.get_digest().zip(current.before.get_digest()).is_some_and(|(other_old, old)| other_old != old)
        };
        let repeats = entries[..earlier_streak].iter().take_while(|entry| entry.attribute.is_some_and(is_same_change));
        Self {
            change_streak: 1 + earlier_streak,
            new_value_streak: (0..=earlier_streak)
                .take_while(|index| is_new_value(changes[*index], &changes[index + 1..]))
                .count(),
            repeat_count: repeats.filter(|entry| entry.has_change(|run| run.is_applied)).count(),
            revert_count: (0..changes.len()).filter(|index| is_revert(changes[*index], &changes[index + 1..])).count(),
            was_new_value_applied: find_last_change(|run| run.is_applied).is_some_and(sets_new_value),
            was_old_value_configured: last_planned.is_some_and(sets_old_value),
            has_varying_old_value: !last_planned.or(changes.get(1).copied()).is_some_and(sets_old_value)
                && changes[1..].iter().take(3).any(|other| other.after == current.after && has_other_old_value(other)),
            was_clean_before: since_last_change.iter().any(HistoryEntry::is_clean),
            had_clean_run: since_first_change.iter().any(HistoryEntry::is_clean),
            may_have_had_clean_run: has_idle_runs
                || since_first_change.iter().any(|entry| matches!(entry.outcome, RunOutcome::Unobserved)),
            was_created_without: entries.first().is_some_and(HistoryEntry::is_create_without_attribute),
        }
    }

    /// Returns the evidence for `repeat_count`, unless that is 0.
    pub fn get_repeat_evidence(&self) -> Option<Evidence> {
        match self.repeat_count {
            0 => None,
            1 => Some(Evidence::RepeatedOnce),
            apply_count => Some(Evidence::Repeated { apply_count }),
        }
    }
}

/// Whether `change` sets a value that no `older` change had. Compares old values where the new one is not known.
fn is_new_value(change: &AttributeChange, older: &[&AttributeChange]) -> bool {
    let get_digest = |change: &AttributeChange| change.after.get_digest().or(change.before.get_digest());
    get_digest(change).is_some()
        && older.iter().all(|older| get_digest(older) != get_digest(change) && older.before != change.after)
}

/// Whether `change` restores a value of one of the `older` changes, which are sorted newest first.
fn is_revert(change: &AttributeChange, older: &[&AttributeChange]) -> bool {
    let Some(previous) = older.first() else { return false };
    match change.after {
        Side::Known(_) => {
            previous.after == change.before
                && older.iter().any(|older| [older.before, older.after].contains(&change.after))
        }
        Side::Hidden => previous.before != change.before && older.iter().any(|older| older.before == change.before),
        Side::Absent | Side::Unknown => false,
    }
}
