//! Selects the set of blocks that is valid for the live state, and says which state that is.

use super::rename::Rename;
use super::shift::Shift;
use super::{Moves, Proposal, StateVersion};
use crate::diagnose::Fix;
use crate::explain::ExplainedPlan;
use crate::explain::status::PlanStatus;
use crate::fix::hcl::format_label;
use crate::summary::format_fix_command;

/// What is known of the state that the blocks will be applied to.
struct TargetState<'a> {
    status: PlanStatus,
    state: Option<&'a str>,
    /// The serial that the plan was made from.
    serial: Option<u64>,
}

impl TargetState<'_> {
    fn format_before_label(&self) -> String {
        let serial = self.serial.map_or_else(String::new, |serial| format!(" at serial {serial}"));
        format!("Only BEFORE this plan is applied: for {}{serial}.", self.state.unwrap_or("the plan's state"))
    }

    fn format_after_label(&self) -> String {
        format!("Only AFTER this plan is applied: for {} as that apply leaves it.", self.state.unwrap_or("the state"))
    }

    fn format_command(&self, address: &str) -> String {
        match self.state {
            Some(state) => format_fix_command(state, address),
            None => format!("terraform state pull | {}", format_fix_command("-", address)),
        }
    }
}

impl ExplainedPlan {
    /// Sets the fixes of the index shifts and renames to those that are valid for `status`.
    pub(in crate::explain) fn set_moved_blocks(&mut self) {
        let target = TargetState { status: self.status, state: self.state.as_deref(), serial: self.identity.serial };
        let is_applied = self.status == PlanStatus::Applied;
        let version = if is_applied { StateVersion::AfterApply } else { StateVersion::BeforeApply };
        for Proposal { members, moves } in &self.proposals {
            let (fix, hcl_after_apply) = match moves {
                Moves::Shift(shift) => format_shift(shift, &target),
                Moves::Rename(rename) => (format_rename(rename, &target), None),
            };
            let lead = &mut self.changes[members[0]];
            lead.moved_blocks_version = Some(version);
            (lead.diagnosis.fix, lead.hcl_after_apply) = (Some(fix), hcl_after_apply);
            let summary = format!("See the fix for `{}`, which covers this too.", lead.address);
            for index in &members[1..] {
                self.changes[*index].diagnosis.fix = Some(Fix { summary: summary.clone(), ..Fix::default() });
            }
        }
    }
}

/// Returns the fix, and the blocks for after the apply when the fix has those for before it.
fn format_shift(shift: &Shift, target: &TargetState) -> (Fix, Option<String>) {
    let before = || shift.before.format_hcl(&target.format_before_label());
    let after = || Some(shift.after.as_ref()?.format_hcl(&target.format_after_label()));
    let (advice, hcl, hcl_after_apply) = match (target.status, &shift.after) {
        (PlanStatus::Pending, _) => (
            "History shows no apply since this plan, so do not apply it, and paste these `moved` blocks.",
            Some(before()),
            None,
        ),
        (PlanStatus::Applied, Some(_)) => {
            ("This plan was applied, and these `moved` blocks are for the state that it left.", after(), None)
        }
        (PlanStatus::Applied | PlanStatus::Superseded, _) => {
            ("The state may have changed since this plan, so blocks from the plan could destroy instances.", None, None)
        }
        (PlanStatus::Unknown, Some(_)) => (
            "Paste one set of `moved` blocks: the first if this plan has not been applied, the second if it has. The \
             wrong set destroys instances.",
            Some(before()),
            after(),
        ),
        (PlanStatus::Unknown, None) => {
            ("Paste these `moved` blocks only if this plan has not been applied.", Some(before()), None)
        }
    };
    let command = target.format_command(&shift.address);
    let summary = format!("{} {advice} For blocks that fit the live state, run `{command}`.", shift.edit);
    (Fix { summary, hcl, command: Some(command) }, hcl_after_apply)
}

fn format_rename(rename: &Rename, target: &TargetState) -> Fix {
    let label = format!("{} After the apply there is nothing to move.", target.format_before_label());
    let (summary, hcl) = match target.status {
        PlanStatus::Pending | PlanStatus::Unknown => {
            (rename.summary.as_str(), Some(format_label(&label) + &rename.hcl))
        }
        PlanStatus::Applied => (
            "This plan was applied, so there is nothing left to move. Next time, add `moved` blocks with the rename.",
            None,
        ),
        PlanStatus::Superseded => (
            "The state may have changed since this plan. Plan again: if the new plan still has this rename, `tfchurn \
             explain` gives its `moved` blocks.",
            None,
        ),
    };
    Fix { summary: summary.into(), hcl, command: None }
}
