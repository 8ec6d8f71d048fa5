//! Merges what a database or a server knows of a workspace into the explanation of one of its plans.

use foldhash::HashSet;
use itertools::Itertools;
use serde::Serialize;
use tfchurn_formats::Address;
use tfchurn_formats::plan::Action;

use super::moved::Moves;
use super::{ExplainedChange, ExplainedPlan, find_change_index};
use crate::diagnose::{Confidence, Diagnosis};
use crate::facts::roles::strip_indexes;
use crate::model::{Cause, Finding};
use crate::summary::{Resource, RunRecord, Workspace, format_fix_command};

/// The maximum number of notices about index shifts that the plan does not show.
const MAX_SHIFT_NOTICES: usize = 5;

/// The stored history of a plan's workspace.
pub struct WorkspaceHistory<'a> {
    pub workspace: &'a Workspace,
    pub matched_by: MatchedBy,
    /// It may be empty unless [`ExplainedPlan::needs_runs`].
    pub runs: &'a [RunRecord],
    /// The workspace's source was listed recently and has no backlog.
    pub is_current: bool,
    /// The URL that a scan would give the plan's file.
    pub plan_url: Option<String>,
}

/// How a plan's workspace was identified.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum MatchedBy {
    #[serde(rename = "stated")]
    StateFlag,
    Backend,
    Lineage,
    /// It is the only workspace with history at the plan's addresses.
    Addresses,
}

/// What earlier runs did to the resource of a change.
#[derive(Debug, Serialize)]
pub struct ChangeHistory {
    pub replacements: u64,
    pub unconfirmed_replacements: u64,
    pub streak: u64,
    /// The findings that hold, apart from a pending replacement.
    pub findings: Vec<Finding>,
    /// The database or the server already has this change as churn. `--only-new` lets it pass.
    pub known: bool,
}

impl ExplainedPlan {
    /// Whether the plan has `moved` blocks, whose validity depends on the workspace's runs.
    pub fn needs_runs(&self) -> bool {
        !self.proposals.is_empty()
    }

    pub fn has_change_at(&self, address: &Address) -> bool {
        find_change_index(&self.changes, address).is_some()
    }

    /// Adds counts and findings to the changes, and selects the `moved` blocks that are valid for the live state.
    pub fn add_history(&mut self, history: &WorkspaceHistory<'_>) {
        let state = &history.workspace.state;
        self.matched_by = Some(history.matched_by);
        if history.matched_by == MatchedBy::Addresses {
            self.notices.push(format!(
                "The plan does not name its state. History is from `{state}`, the only workspace with any at these \
                 addresses."
            ));
        } else {
            self.state = Some(state.clone());
        }
        for change in &mut self.changes {
            if let Some(resource) = history.workspace.find_resource(&change.address) {
                change.add_history(resource);
            }
        }
        // A follower is intended exactly when its root is, and history may have changed the root's diagnosis.
        for index in 0..self.changes.len() {
            let root = self.changes[index].diagnosis.root.as_ref();
            if let Some(root_index) = root.and_then(|root| find_change_index(&self.changes, root)) {
                self.changes[index].diagnosis.intended = self.changes[root_index].diagnosis.intended;
            }
        }
        self.status = self.infer_status(history);
        self.set_moved_blocks();
        self.notices.extend(self.list_shift_notices(history.workspace));
    }

    /// Returns a notice with the `tfchurn fix` command for each index shift in `workspace` that the plan does not show.
    fn list_shift_notices(&self, workspace: &Workspace) -> Vec<String> {
        let shifted = self.proposals.iter().filter_map(|proposal| match &proposal.moves {
            Moves::Shift(shift) => Some(shift.block.clone()),
            Moves::Rename(_) => None,
        });
        let mut seen_blocks: HashSet<String> = shifted.collect();
        let unmoved = workspace.resources.iter().filter(|resource| !self.moved_addresses.contains(&resource.address));
        let levels = unmoved.filter_map(|resource| {
            let mut diagnoses = resource.findings.iter().map(|finding| resource.get_finding_diagnosis(*finding));
            diagnoses.find_map(|diagnosis| diagnosis.find_shifted_level(&resource.address))
        });
        let notices = levels.filter(|level| seen_blocks.insert(level.block())).map(|level| {
            format!(
                "History has an index shift in `{}` that this plan does not show. For its `moved` blocks, run `{}`.",
                level.prefix,
                format_fix_command(&workspace.state, level.prefix)
            )
        });
        notices.take(MAX_SHIFT_NOTICES).collect()
    }
}

impl ExplainedChange {
    /// Whether this change is another occurrence of its resource's `finding`. An update is no replacement, for example.
    pub(super) fn continues(&self, finding: Finding) -> bool {
        match finding {
            Finding::Recurring | Finding::Frequent => self.action != Action::Update,
            Finding::PerpetualDiff => self.action == Action::Update,
            Finding::Drift => self.gate_findings.contains(&finding),
            _ => false,
        }
    }

    fn add_history(&mut self, resource: &Resource) {
        // A pending replacement may come from this very plan, which the service has read too.
        let mut findings = resource.findings.clone();
        findings.retain(|finding| *finding != Finding::PendingReplacement);
        let known = findings.iter().any(|finding| self.continues(*finding)) && self.is_same_change(resource);
        let mut added = findings.clone();
        added.retain(|finding| self.continues(*finding) || *finding == Finding::DefaultServiceAccount);
        for own_findings in [&mut self.findings, &mut self.gate_findings] {
            *own_findings = own_findings.iter().chain(&added).copied().sorted().dedup().collect();
        }
        if known && is_stored_diagnosis_better(&resource.diagnosis, &self.diagnosis) {
            let own = std::mem::replace(&mut self.diagnosis, resource.diagnosis.clone());
            (self.diagnosis.forced_by, self.diagnosis.keeps_object) = (own.forced_by, own.keeps_object);
            if own.source.is_some() {
                (self.diagnosis.source, self.diagnosis.module) = (own.source, own.module);
            }
        }
        let Resource { replacements, unconfirmed_replacements, streak, .. } = *resource;
        self.history = Some(ChangeHistory { replacements, unconfirmed_replacements, streak, findings, known });
    }

    /// Whether `resource` has churned at the attributes of this change or, without attributes, for the same cause.
    fn is_same_change(&self, resource: &Resource) -> bool {
        let (own, stored) = (&self.diagnosis, &resource.diagnosis);
        let changed = resource.last_replacement.iter().flat_map(|replacement| &replacement.changed);
        let churned = stored.forced_by.iter().chain(changed).map(|path| strip_indexes(path)).collect_vec();
        let is_within = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let has_churned = |path: &String| {
            let new = strip_indexes(path);
            churned.iter().any(|old| is_within(old, &new) || is_within(&new, old)) || stored.has_evidence_about(path)
        };
        match self.action {
            Action::Replace if !own.forced_by.is_empty() => {
                own.forced_by.iter().all(has_churned)
                    || stored.cause.is_none() && stored.forced_by.is_empty() && !own.intended
            }
            Action::Update if !self.changed.is_empty() => {
                self.changed.iter().any(has_churned) || own.cause == stored.cause
            }
            _ => own.cause.is_none() || stored.cause.is_none() || own.cause == stored.cause,
        }
    }
}

/// A diagnosis from many runs replaces a likely one from a single plan, but never a certain one.
fn is_stored_diagnosis_better(stored: &Diagnosis, own: &Diagnosis) -> bool {
    use Cause::*;
    match (own.cause, stored.cause) {
        (_, None) | (Some(IndexShift | KeyRename), _) => false,
        (None, _) => true,
        _ if own.confidence == Some(Confidence::Certain) => false,
        // The plan itself would show these causes if they applied.
        (Some(ConfigChange), Some(NormalisedValue | DeferredData | IndexShift | Cascade | Tainted | Requested)) => {
            false
        }
        _ => true,
    }
}
