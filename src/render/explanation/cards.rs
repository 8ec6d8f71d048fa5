//! Selects and ranks the groups of a plan that get a [`Card`], and summarizes its other changes.

use std::cmp::Reverse;

use itertools::Itertools;
use tfchurn_analysis::diagnose::Diagnosis;
use tfchurn_analysis::explain::{ChangeGroup, ChangeHistory, ExplainedChange, ExplainedPlan, StateVersion};
use tfchurn_analysis::model::Finding;
use tfchurn_analysis::summary::Harm;
use tfchurn_formats::Address;
use tfchurn_formats::plan::{Action, PlanFormat, Scope};

use crate::render::{Card, wording};

/// The maximum number of addresses in a sentence.
const MAX_LISTED: usize = 5;

/// After this many cards, a group with no cause and no replacement is only named.
const MAX_UNDIAGNOSED_RANK: usize = 2;

/// What the text and the Markdown say about one plan. Sentences have names in backticks.
pub struct PlanSection<'a> {
    /// Such as "2 to replace, 1 to create".
    pub totals: String,
    pub notices: Vec<String>,
    /// The groups that get a card, the worst first.
    groups: Vec<ChangeGroup<'a>>,
    pub closing_sentences: Vec<String>,
}

/// One fault or one intended replacement, with the alternative sets of `moved` blocks that fix it.
pub struct PlanCard<'a> {
    pub card: Card,
    pub moved_blocks: Vec<(StateVersion, &'a str)>,
}

impl<'a> PlanSection<'a> {
    pub fn new(plan: &'a ExplainedPlan) -> Self {
        let has_replacement = |group: &ChangeGroup<'_>| group.members.iter().any(|c| c.action == Action::Replace);
        let (mut groups, edits): (Vec<_>, Vec<_>) = (ChangeGroup::list(&plan.changes).into_iter())
            .partition(|group| !group.get_diagnosis().intended || has_replacement(group));
        groups.sort_by_cached_key(|group| {
            let Diagnosis { intended, cause, .. } = group.get_diagnosis();
            (*intended, Reverse(get_harm(group)), cause.is_none(), Reverse(group.members.len()))
        });
        // Most added arguments have no cause, and their cards would hide the faults.
        let is_undiagnosed =
            |group: &mut ChangeGroup<'_>| group.get_diagnosis().cause.is_none() && !has_replacement(group);
        let undiagnosed = groups.extract_if(MAX_UNDIAGNOSED_RANK.min(groups.len()).., is_undiagnosed).collect_vec();
        let format_members = |groups: &[ChangeGroup<'_>]| {
            format_addresses(groups.iter().flat_map(|group| &group.members).map(|change| &change.address))
        };
        let other = if groups.is_empty() && plan.deposed.is_empty() { "" } else { " other" };
        let about_edits = format_members(&edits).map(|addresses| match edits.iter().map(|g| g.members.len()).sum() {
            // A create or a delete may be half of a rename or of a shift whose evidence is missing.
            _ if plan.incomplete || plan.form == PlanFormat::Stream => {
                format!("The plan shows too little to tell whether these{other} changes are intended: {addresses}.")
            }
            1_usize => format!("The{other} change is an ordinary edit."),
            count => format!("The{other} {count} changes are ordinary edits."),
        });
        let about_undiagnosed = format_members(&undiagnosed).map(|names| format!("No clear cause yet: {names}."));
        let about_history = match plan.earlier_plans {
            0 => None,
            1 => Some("The plan before it was read as history.".into()),
            count => Some(format!("The {count} plans before it were read as history.")),
        };
        Self {
            totals: format_totals(plan),
            notices: plan.notices.iter().cloned().chain(about_history).collect(),
            groups,
            closing_sentences: [describe_deposed(plan), about_undiagnosed, about_edits].into_iter().flatten().collect(),
        }
    }

    pub fn list_cards(&self) -> impl Iterator<Item = PlanCard<'a>> {
        self.groups.iter().map(build_card)
    }
}

fn build_card<'a>(group: &ChangeGroup<'a>) -> PlanCard<'a> {
    let (lead, members) = (group.members[0], || group.members.iter().copied());
    let data_holders = list_destroyed(group).filter(|address| holds_data(address)).collect_vec();
    let risk = match data_holders.as_slice() {
        [only] if only.as_str() == group.address => Some("Any data in it is lost.".into()),
        _ => format_addresses(data_holders.into_iter()).map(|addresses| format!("Any data is lost in {addresses}.")),
    };
    let kept = format_addresses(members().filter(|change| change.diagnosis.keeps_object).map(|change| &change.address))
        .map(|kept| format!("The old object of {kept} is not destroyed, and Terraform stops managing it."));
    let rows = [("History", lead.history.as_ref().and_then(describe_history)), ("Risk", risk), ("Kept", kept)];
    let mut diagnosis = lead.diagnosis.clone();
    if let Some(fix) = diagnosis.fix.as_mut().filter(|_| lead.moved_blocks_version.is_some()) {
        // The summary has the command, and the blocks are in `moved_blocks`.
        (fix.command, fix.hcl) = (None, None);
    }
    let card = Card {
        harm: get_harm(group).unwrap_or(Harm::Local),
        followers: members().skip(1).map(|change| change.address.to_string()).collect(),
        plan_rows: rows.into_iter().filter_map(|(label, sentence)| Some((label, sentence?))).collect(),
        ..Card::from_diagnosis(&group.address, list_action_counts(members()).join(", "), diagnosis)
    };
    PlanCard { card, moved_blocks: members().flat_map(ExplainedChange::list_moved_blocks).collect() }
}

fn list_destroyed<'a>(group: &ChangeGroup<'a>) -> impl Iterator<Item = &'a Address> {
    let destroyed = group.members.iter().filter(|change| matches!(change.action, Action::Replace | Action::Delete));
    destroyed.filter(|change| !change.diagnosis.keeps_object).map(|change| &change.address)
}

/// The worst harm among the objects that `group` destroys.
fn get_harm(group: &ChangeGroup<'_>) -> Option<Harm> {
    list_destroyed(group).map(|address| Harm::from_resource_type(address.resource_type())).max()
}

fn holds_data(address: &Address) -> bool {
    Harm::from_resource_type(address.resource_type()) == Harm::Data
}

fn list_action_counts<'a>(changes: impl Iterator<Item = &'a ExplainedChange>) -> impl Iterator<Item = String> {
    changes.map(|change| change.action).sorted().dedup_with_count().map(|(count, action)| match action {
        Action::Other => format!("{count} other"),
        _ => format!("{count} to {action}"),
    })
}

fn format_totals(plan: &ExplainedPlan) -> String {
    let others = [(plan.deposed.len(), "deposed to destroy"), (plan.moves, "to move")];
    let others = others.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
    match list_action_counts(plan.changes.iter()).chain(others).join(", ") {
        totals if !totals.is_empty() => totals,
        _ if plan.incomplete || plan.scope != Scope::Full => "no changes are shown".into(),
        _ => "no changes to resources".into(),
    }
}

fn describe_history(history: &ChangeHistory) -> Option<String> {
    Some(match (history.streak, history.replacements) {
        _ if history.findings.contains(&Finding::PerpetualDiff) => "Updated in the same way on every run.".into(),
        (_, confirmed) if history.unconfirmed_replacements > 0 => format!(
            "Replacement was planned in {}, and a state or log confirms it in {confirmed}.",
            wording::format_count(confirmed + history.unconfirmed_replacements, "earlier run")
        ),
        (_, 0) => return None,
        (1, 1) => "Replaced once, in the last run.".into(),
        (_, 1) => "Replaced once before.".into(),
        (..=1, total) => format!("Replaced {total} times before."),
        (streak, total) if streak == total => format!("Replaced in each of the last {streak} runs."),
        (streak, total) => format!("Replaced in each of the last {streak} runs, and {total} times in all."),
    })
}

fn describe_deposed(plan: &ExplainedPlan) -> Option<String> {
    let risk = format_addresses(plan.deposed.iter().filter(|address| holds_data(address)))
        .map(|addresses| format!(" Any data is lost in the deposed object of {addresses}."));
    Some(format!(
        "The plan destroys a deposed object of {}: the old object that an unfinished `create_before_destroy` \
         replacement left behind.{}",
        format_addresses(plan.deposed.iter())?,
        risk.unwrap_or_default()
    ))
}

/// Lists the first few `addresses` and counts the rest. Returns `None` when there are none.
fn format_addresses<'a>(mut addresses: impl Iterator<Item = &'a Address>) -> Option<String> {
    let listed = addresses.by_ref().take(MAX_LISTED).map(|address| format!("`{address}`")).join(", ");
    match addresses.count() {
        0 => Some(listed).filter(|listed| !listed.is_empty()),
        omitted_count => Some(format!("{listed} and {omitted_count} more")),
    }
}
