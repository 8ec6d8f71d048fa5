//! `tfchurn explain`: what a plan changes, why, and how to stop it.
//!
//! [`Explanation::new`] sorts the plans into workspaces, diagnoses each workspace's last plan, and gets its findings
//! from [`crate::history`]. [`ExplainedPlan::add_history`] then merges in what a database or a server knows.

mod conflicts;
mod findings;
mod gate;
mod groups;
mod history;
mod json;
mod moved;
mod sequence;
mod status;

use foldhash::HashSet;
use itertools::Itertools;
use serde::Serialize;
use tfchurn_formats::Address;
use tfchurn_formats::config::Config;
use tfchurn_formats::plan::{Action, Plan, PlanFormat, Scope};

use self::conflicts::EditIndex;
pub use self::gate::Gate;
pub use self::groups::ChangeGroup;
pub use self::history::{ChangeHistory, MatchedBy, WorkspaceHistory};
use self::moved::Proposal;
pub use self::moved::StateVersion;
pub use self::sequence::Input;
use self::sequence::PlanSequence;
use self::status::{PlanIdentity, PlanStatus};
use crate::diagnose::{Diagnoser, Diagnosis, RunFacts};
use crate::facts::plan::PlanFacts;
use crate::facts::{Change, FingerprintKey, ValueOrigin};
use crate::model::Finding;
use crate::policy::Thresholds;

/// The result of `explain`. It serializes to the command's JSON output.
#[derive(Debug, Default)]
pub struct Explanation {
    /// The last plan of each workspace, in the order given.
    pub plans: Vec<ExplainedPlan>,
    pub problems: Vec<Problem>,
}

/// An input that could not be read.
#[derive(Debug, Serialize)]
pub struct Problem {
    pub object: String,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct ExplainedPlan {
    /// The PLAN argument that it was read from.
    pub file: String,
    pub state: Option<String>,
    unit: Option<String>,
    #[serde(skip)]
    pub lineage: Option<String>,
    /// The number of earlier plans of the workspace that were used as evidence.
    pub earlier_plans: usize,
    /// The number of resources that only move to a new address.
    pub moves: usize,
    /// The plan is truncated, failed or is only an apply log, so `changes` may be missing some.
    pub incomplete: bool,
    /// Sentences about what limits the explanation.
    pub notices: Vec<String>,
    #[serde(rename = "history")]
    matched_by: Option<MatchedBy>,
    /// Sorted by address.
    #[serde(skip)]
    pub changes: Vec<ExplainedChange>,
    /// The addresses whose deposed objects the plan destroys.
    #[serde(skip)]
    pub deposed: Vec<Address>,
    #[serde(skip)]
    pub scope: Scope,
    #[serde(skip)]
    pub form: PlanFormat,
    /// The addresses that the configuration's own `moved` blocks vacate.
    #[serde(skip)]
    moved_addresses: HashSet<Address>,
    #[serde(skip)]
    proposals: Vec<Proposal>,
    #[serde(skip)]
    identity: PlanIdentity,
    #[serde(skip)]
    status: PlanStatus,
}

#[derive(Debug, Serialize)]
pub struct ExplainedChange {
    pub address: Address,
    pub action: Action,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// The paths of the arguments that an update or a replacement changes.
    changed: Vec<String>,
    /// The findings that hold now, as `scan` would report them.
    pub findings: Vec<Finding>,
    /// The findings that the change has before or after its apply. `--fail-on` matches these.
    gate_findings: Vec<Finding>,
    pub history: Option<ChangeHistory>,
    /// The `moved` blocks for the state after the apply, when `fix.hcl` has those for the state before it.
    hcl_after_apply: Option<String>,
    /// The state that `fix.hcl` is valid for. It is set only on the change that has the fix of a shift or a rename.
    #[serde(skip)]
    pub moved_blocks_version: Option<StateVersion>,
    /// The address that held the object before, when this change is the create of a rename.
    #[serde(skip)]
    renamed_from: Option<Address>,
}

impl Explanation {
    /// Explains the last plan of each workspace in `inputs`, with the earlier plans as its history.
    pub fn new(inputs: &[Input], thresholds: &Thresholds) -> Self {
        let (key, sequences) = (FingerprintKey::random(), sequence::group_by_workspace(inputs));
        let configs = sequences.iter().map(|sequence| Config::new(&sequence.last.input.plan.modules)).collect_vec();
        let facts = sequences.iter().zip(&configs).map(|(sequence, config)| {
            let earlier = sequence.earlier.iter().map(|entry| PlanFacts::new(&entry.input.plan, &key));
            earlier.chain([PlanFacts::with_config(&sequence.last.input.plan, config, &key)]).collect_vec()
        });
        let facts = facts.collect_vec();
        let edits = EditIndex::new(&sequences, &facts);
        let plans = itertools::izip!(&sequences, &facts, &configs).map(|(sequence, facts, config)| {
            let mut changes = diagnose_changes(sequence, facts, &edits);
            findings::add_findings(&mut changes, sequence, facts, thresholds);
            ExplainedPlan::new(sequence, changes, config)
        });
        Self { plans: plans.collect(), problems: Vec::new() }
    }
}

impl ExplainedPlan {
    fn new(sequence: &PlanSequence<'_>, changes: Vec<ExplainedChange>, config: &Config) -> Self {
        let Input { file, plan } = sequence.last.input;
        let proposals = moved::list_proposals(&changes, plan, config);
        let mut explained = Self {
            file: file.clone(),
            state: plan.state_url.clone(),
            unit: plan.unit.clone(),
            lineage: sequence::get_lineage(plan).map(str::to_owned),
            earlier_plans: sequence.earlier.len(),
            moves: plan.changes.iter().filter(|change| change.action == Action::Move).count(),
            incomplete: plan.is_truncated || plan.errored || plan.is_log_only,
            notices: list_notices(plan),
            matched_by: None,
            changes,
            deposed: plan.deposed.clone(),
            scope: plan.scope,
            form: plan.format,
            moved_addresses: plan.changes.iter().filter_map(|change| change.moved_from.clone()).collect(),
            identity: if proposals.is_empty() { PlanIdentity::default() } else { PlanIdentity::new(plan) },
            proposals,
            status: PlanStatus::from_log(sequence.last.log),
        };
        explained.set_moved_blocks();
        explained
    }

    /// The state URL, or else the Terragrunt unit, or else the file.
    pub fn get_name(&self) -> &str {
        self.state.as_deref().or(self.unit.as_deref()).unwrap_or(&self.file)
    }
}

impl ExplainedChange {
    /// Returns the sets of `moved` blocks in this change's fix, each with the state that it is valid for.
    pub fn list_moved_blocks(&self) -> impl Iterator<Item = (StateVersion, &str)> {
        let hcl = self.diagnosis.fix.as_ref().and_then(|fix| fix.hcl.as_deref());
        let after_apply = self.hcl_after_apply.as_deref().map(|hcl| (StateVersion::AfterApply, hcl));
        self.moved_blocks_version.zip(hcl).into_iter().chain(after_apply)
    }
}

/// Returns the index of the change at `address` in `changes`, which are sorted by address.
fn find_change_index(changes: &[ExplainedChange], address: &Address) -> Option<usize> {
    changes.binary_search_by(|change| change.address.cmp(address)).ok()
}

/// Diagnoses the last plan of `sequence`. `facts` has one entry for each plan, and unapplied plans are evidence too.
fn diagnose_changes(sequence: &PlanSequence<'_>, facts: &[PlanFacts], edits: &EditIndex<'_>) -> Vec<ExplainedChange> {
    let applied_flags = sequence.earlier.iter().map(|entry| entry.is_applied).chain([false]);
    let steps = facts.iter().zip(applied_flags).map(|(plan, applied)| RunFacts {
        plan: Some(plan),
        is_applied: applied,
        is_partial: plan.scope != Scope::Full || plan.incomplete,
        ..RunFacts::default()
    });
    let steps = steps.collect_vec();
    let (diagnoser, last_index) = (Diagnoser::new(&steps), steps.len() - 1);
    let explain_change = |change: &Change| {
        let co_owner = edits.find_opposite_edit(change, sequence.get_name());
        let edited = change.attributes.iter().filter(|_| matches!(change.action, Action::Replace | Action::Update));
        ExplainedChange {
            address: change.address.clone(),
            action: change.action,
            diagnosis: diagnoser.diagnose(last_index, &change.address, co_owner),
            changed: edited.map(|attribute| attribute.path.to_string()).dedup().collect(),
            findings: Vec::new(),
            gate_findings: Vec::new(),
            history: None,
            hcl_after_apply: None,
            moved_blocks_version: None,
            renamed_from: match (&change.get_annotations().origin, change.action) {
                (Some(ValueOrigin::RenamedAddress(old_address)), Action::Create) => Some(old_address.clone()),
                _ => None,
            },
        }
    };
    facts[last_index].changes.iter().filter(|change| change.action != Action::Move).map(explain_change).collect()
}

fn list_notices(plan: &Plan) -> Vec<String> {
    let notices = [
        (plan.is_truncated, "The text starts or ends in the middle of the plan, so changes may be missing."),
        (plan.errored, "Planning failed, so changes may be missing."),
        (plan.is_log_only, "This is an apply log without its plan, so there is nothing to explain."),
        (
            plan.format == PlanFormat::Stream && !plan.changes.is_empty(),
            "A `-json` log shows no attributes, so renames, index shifts and most other causes cannot be seen.",
        ),
        (plan.scope == Scope::Targeted, "The plan is targeted, and says nothing about what it skipped."),
        (plan.scope == Scope::RefreshOnly, "The plan only refreshes, and says nothing about pending changes."),
    ];
    notices.into_iter().filter(|(applies, _)| *applies).map(|(_, notice)| notice.to_owned()).collect()
}
