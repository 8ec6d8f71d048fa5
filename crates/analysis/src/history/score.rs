//! Scores how well a plan matches what a run did to the state.

use foldhash::HashSet;
use tfchurn_formats::Address;
use tfchurn_formats::plan::{Action, PlanFormat, Scope};

use super::timeline::Timeline;
use crate::facts::plan::PlanFacts;
use crate::facts::state::Digester;
use crate::facts::{AttributeChange, Change, PlanRecord, roles};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MatchScore {
    /// Planned changes that the state shows.
    pub confirmed_count: usize,
    /// Those of them for which it shows the planned values.
    pub exact_count: usize,
    /// Planned changes that the state shows were not made, as after a failed apply.
    pub undone_count: usize,
    /// Differences that a refresh or the API might explain.
    pub unexplained_count: usize,
}

impl MatchScore {
    pub fn is_perfect(self) -> bool {
        self.undone_count + self.unexplained_count == 0
    }
}

/// Whether the state shows a planned change's new values. `None` if the change may leave no trace in state.
pub fn has_planned_values(planned: &Change, observed: Option<&Change>) -> Option<bool> {
    let actual = observed.map_or(&[][..], |observed| &observed.attributes);
    // A field that the API drops reads as zero again after each apply.
    let is_set =
        |attribute: &&AttributeChange| !attribute.before.is_absent_or_zero() && !attribute.after.is_absent_or_zero();
    let mut visible =
        planned.attributes.iter().filter(is_set).filter(|attribute| attribute.is_visible_in_state()).peekable();
    visible.peek().filter(|_| actual.len() < Digester::MAX_CHANGED_ATTRIBUTES)?;
    let get_normalized = |attribute: &AttributeChange| attribute.after.get_digest().map(|digest| digest.normalized);
    Some(visible.any(|expected| {
        actual.iter().any(|actual| {
            get_normalized(actual) == get_normalized(expected)
                && roles::strip_indexes(&actual.path) == roles::strip_indexes(&expected.path)
        })
    }))
}

/// Scores the plan in `record` against the run with the index `run_index`. `None` if they contradict each other.
pub fn score_plan(record: &PlanRecord, timeline: &Timeline<'_>, run_index: usize) -> Option<MatchScore> {
    let (plan, run) = (record.plan.as_ref()?, timeline.runs.get(run_index)?);
    if run.is_blind || (timeline.intervals[run_index].state.is_none() && timeline.intervals[run_index].write_count > 0)
    {
        return (plan.changes.is_empty() && !run.has_written).then(MatchScore::default);
    }
    let mut score = MatchScore::default();
    let moved_away: HashSet<&Address> =
        plan.changes.iter().chain(&run.observed).filter_map(|change| change.moved_from.as_ref()).collect();
    for observed in
        run.observed.iter().filter(|observed| record.drifted_addresses.binary_search(&observed.address).is_err())
    {
        score.unexplained_count += usize::from(!is_explained(observed, plan, &moved_away)?);
    }
    for planned in &plan.changes {
        let (address, observed) = (&planned.address, Change::find_by_address(&run.observed, &planned.address));
        let instance = timeline.get_instance_at(planned.moved_from.as_ref().unwrap_or(address), run_index);
        let would_show = instance.is_none_or(|identity| Timeline::has_unique_marker(address, identity));
        let has_values = matches!(planned.action, Action::Replace | Action::Update)
            .then(|| has_planned_values(planned, observed))
            .flatten();
        match (planned.action, observed.map(|observed| observed.action)) {
            (Action::Replace, Some(Action::Delete)) => {
                (score.confirmed_count, score.undone_count) = (score.confirmed_count + 1, score.undone_count + 1)
            }
            (_, Some(Action::Replace | Action::Create | Action::Delete | Action::Move)) => score.confirmed_count += 1,
            (Action::Delete, None) if moved_away.contains(address) => score.confirmed_count += 1,
            (Action::Create, _) if instance.is_some() && record.recreated_addresses.binary_search(address).is_err() => {
                return None;
            }
            (Action::Replace | Action::Update | Action::Delete | Action::Forget, _) if instance.is_none() => {
                return None;
            }
            (Action::Replace | Action::Create, _) if would_show => score.undone_count += 1,
            (Action::Delete | Action::Forget | Action::Move | Action::Import, _) => score.undone_count += 1,
            _ => score.confirmed_count += usize::from(has_values == Some(true)),
        }
        score.exact_count += usize::from(has_values == Some(true));
        score.unexplained_count += usize::from(has_values == Some(false) && planned.moved_from.is_none());
    }
    (score.is_perfect() || score.confirmed_count > 0).then_some(score)
}

/// Whether the plan accounts for a change in the state. `None` if that change rules the plan out.
fn is_explained(observed: &Change, plan: &PlanFacts, moved_away: &HashSet<&Address>) -> Option<bool> {
    let planned = plan.find_change(&observed.address);
    match (observed.action, planned.map(|planned| planned.action)) {
        (Action::Replace, Some(Action::Replace | Action::Create))
        | (Action::Delete, Some(Action::Delete | Action::Forget | Action::Replace | Action::Create))
        | (Action::Create | Action::Move | Action::Update, Some(_)) => Some(true),
        _ if moved_away.contains(&observed.address) || planned.is_some_and(|planned| planned.moved_from.is_some()) => {
            Some(true)
        }
        // Text leaves out most of what the refresh found.
        (Action::Update | Action::Delete, None)
            if plan.scope == Scope::RefreshOnly && plan.form <= PlanFormat::Text =>
        {
            Some(true)
        }
        (Action::Update | Action::Move, None) => Some(false),
        (Action::Delete, None) if plan.form <= PlanFormat::Text => Some(false),
        _ => None,
    }
}
