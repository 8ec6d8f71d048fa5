//! The view model of one fault, shared by `scan`, `explain`, the pages and the reports. It defines their labels.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use tfchurn_analysis::diagnose::{Confidence, Diagnosis};
use tfchurn_analysis::model::{Cause, Finding};
use tfchurn_analysis::summary::{Fault, Harm, RecentOutcomes};

use super::{WorkspaceNames, wording};

/// The maximum number of names in one row.
const MAX_LISTED: usize = 6;

/// One fault across all workspaces that have it. The details are those of its worst occurrence.
#[derive(Debug, Clone, Serialize)]
pub struct Card {
    pub kind: Finding,
    pub address: String,
    pub harm: Harm,
    /// What happens, such as "Replaced in 5 runs in a row".
    pub symptom: String,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub since: Timestamp,
    /// The total of all its resources in all workspaces, over the whole history.
    pub replacements: u64,
    pub unconfirmed_replacements: u64,
    pub recent: RecentOutcomes,
    /// The addresses of the other resources in the fault.
    pub followers: Vec<String>,
    /// None of its workspaces has had a run within `thresholds.dormant`.
    pub dormant: bool,
    /// The mute's reason.
    pub muted: Option<String>,
    /// It is deliberate, and raises no alert.
    #[serde(skip)]
    pub(super) is_intended: bool,
    pub workspaces: usize,
    /// The worst first. Empty only for the changes of a plan.
    pub places: Vec<Occurrence>,
    /// Labelled sentences that only the changes of a plan have.
    #[serde(skip)]
    pub(super) plan_rows: Vec<(&'static str, String)>,
}

/// The fault in one workspace.
#[derive(Debug, Clone, Serialize)]
pub struct Occurrence {
    pub state: String,
    #[serde(skip)]
    pub name: String,
    pub address: String,
    pub url: Option<String>,
}

/// The value of one labelled row of a card.
pub(super) enum RowValue<'a> {
    /// With names in backticks.
    Sentence(String),
    /// Up to [`MAX_LISTED`] names, and the number of omitted ones.
    Names(Vec<&'a str>, usize),
}

impl Card {
    /// Builds the card of `group`, one of the groups that `group_faults` returns.
    pub fn new(group: &[Fault<'_>], names: &WorkspaceNames) -> Self {
        let first = &group[0];
        let to_occurrence = |fault: &Fault<'_>| Occurrence {
            state: fault.workspace.state.clone(),
            name: names.get_short_name(&fault.workspace.state).into(),
            address: fault.address.into(),
            url: names.format_resource_url(&fault.workspace.state, fault.address),
        };
        let symptom = match (first.kind, first.list_resources().map(|resource| resource.streak).max()) {
            (Finding::Recurring, Some(streak @ 2..)) if first.is_unconfirmed() => {
                format!("Replacement planned in {streak} runs in a row")
            }
            (Finding::Recurring, Some(streak @ 2..)) => format!("Replaced in {streak} runs in a row"),
            _ if first.is_unconfirmed() => "Replacement planned again and again".into(),
            _ => wording::describe_finding(&first.kind).into(),
        };
        Self {
            kind: first.kind,
            address: first.address.into(),
            harm: first.harm,
            symptom,
            diagnosis: Diagnosis { fix: first.get_fix().cloned(), ..first.get_diagnosis().clone() },
            since: group.iter().map(|fault| fault.since).fold(first.since, Timestamp::min),
            replacements: group.iter().map(Fault::count_replacements).sum(),
            unconfirmed_replacements: group.iter().map(Fault::count_unconfirmed_replacements).sum(),
            is_intended: first.is_intended(),
            recent: first.lead.recent.clone(),
            followers: first.followers.iter().map(|follower| follower.address.to_string()).collect(),
            dormant: group.iter().all(|fault| fault.is_dormant),
            muted: first.mute.map(|mute| mute.reason.clone()),
            workspaces: group.iter().map(|fault| &fault.workspace.state).unique().count(),
            places: group.iter().map(to_occurrence).collect(),
            plan_rows: Vec::new(),
        }
    }

    /// Builds the card of a planned change, which has no workspace, counts or start time.
    pub(super) fn from_diagnosis(address: &str, symptom: String, diagnosis: Diagnosis) -> Self {
        Self {
            kind: Finding::PendingReplacement,
            address: address.into(),
            harm: Harm::Local,
            symptom,
            is_intended: diagnosis.intended,
            diagnosis,
            since: Timestamp::UNIX_EPOCH,
            replacements: 0,
            unconfirmed_replacements: 0,
            recent: RecentOutcomes::default(),
            followers: Vec::new(),
            dormant: false,
            muted: None,
            workspaces: 0,
            places: Vec::new(),
            plan_rows: Vec::new(),
        }
    }

    pub fn format_replacement_count(&self) -> String {
        wording::format_replacement_count(self.replacements, self.unconfirmed_replacements)
    }

    pub fn get_url(&self) -> Option<&str> {
        self.places.first()?.url.as_deref()
    }

    /// The workspace's name, or the number of workspaces.
    pub fn format_location(&self) -> String {
        if self.workspaces == 1 {
            self.places[0].name.clone()
        } else {
            wording::format_count(self.workspaces, "workspace")
        }
    }

    /// The harm, for a finding that replaces resources.
    pub fn get_risk(&self) -> Option<Harm> {
        self.kind.is_replacement().then_some(self.harm)
    }

    /// Why the fault raises no alert.
    pub fn get_suppression_reason(&self) -> Option<&'static str> {
        [(self.muted.is_some(), "muted"), (self.is_intended, "intended"), (self.dormant, "dormant")]
            .into_iter()
            .find_map(|(applies, reason)| applies.then_some(reason))
    }

    /// A one-line description: the mute's reason, or else the cause, or else the finding.
    pub fn format_note(&self) -> String {
        let cause = self.diagnosis.cause.as_ref().filter(|_| self.kind.is_repeating()).map(wording::format_cause);
        self.muted.clone().or(cause).unwrap_or_else(|| wording::describe_finding(&self.kind).into())
    }

    /// Returns only the key of `follower` when it is an instance of the card's address.
    pub fn abbreviate_follower<'a>(&self, follower: &'a str) -> &'a str {
        follower.strip_prefix(&self.address).filter(|key| key.starts_with('[')).unwrap_or(follower)
    }

    pub fn get_followers_label(&self) -> &'static str {
        if self.diagnosis.cause == Some(Cause::IndexShift) { "Shifts too" } else { "Also hits" }
    }

    /// The symptom, with its risk and its start.
    pub fn format_headline(&self) -> String {
        let risk = self.get_risk().filter(|harm| *harm != Harm::Local).map(|harm| wording::describe_harm(&harm));
        let since = (!self.places.is_empty()).then(|| format!("since {}", wording::format_date(&self.since)));
        [Some(self.symptom.as_str()), since.as_deref(), risk, self.get_suppression_reason()]
            .into_iter()
            .flatten()
            .join(" · ")
    }

    /// The labels and values of the rows, in order. The fix comes last, so that its code can follow.
    pub(super) fn list_rows(&self) -> Vec<(&'static str, RowValue<'_>)> {
        fn take_names<'a, T: AsRef<str> + ?Sized + 'a>(names: impl Iterator<Item = &'a T>) -> RowValue<'a> {
            let mut names = names.map(AsRef::as_ref);
            RowValue::Names(names.by_ref().take(MAX_LISTED).collect(), names.count())
        }
        let diagnosis = &self.diagnosis;
        let mut rows = vec![("Where", take_names(self.places.iter().map(|place| &place.name).unique()))];
        if let Some(cause) = &diagnosis.cause {
            let qualifier = if diagnosis.confidence == Some(Confidence::Likely) { ", likely" } else { "" };
            rows.push(("Cause", RowValue::Sentence(format!("{} ({cause}{qualifier})", wording::format_cause(cause)))));
        }
        if !diagnosis.evidence.is_empty() {
            rows.push(("Evidence", RowValue::Sentence(diagnosis.evidence.iter().join(" "))));
        }
        rows.extend([
            ("Forced by", take_names(diagnosis.forced_by.iter())),
            (
                self.get_followers_label(),
                take_names(self.followers.iter().map(|follower| self.abbreviate_follower(follower))),
            ),
        ]);
        rows.extend(self.plan_rows.iter().map(|(label, sentence)| (*label, RowValue::Sentence(sentence.clone()))));
        rows.extend([("Line", take_names(diagnosis.source.iter())), ("Module", take_names(diagnosis.module.iter()))]);
        rows.extend(diagnosis.fix.iter().map(|fix| (self.get_fix_label(), RowValue::Sentence(fix.summary.clone()))));
        rows.retain(|(_, value)| !matches!(value, RowValue::Names(names, _) if names.is_empty()));
        rows
    }

    /// Whether the finding is about the current state and not about a change.
    pub(super) fn is_check(&self) -> bool {
        self.kind == Finding::DefaultServiceAccount
    }

    /// Without a cause, the advice is about how to find one.
    pub fn get_fix_label(&self) -> &'static str {
        if self.diagnosis.cause.is_some() || self.is_check() { "Fix" } else { "Next step" }
    }

    /// The command that writes the fix for the first occurrence.
    pub fn get_command(&self) -> Option<&str> {
        self.diagnosis.fix.as_ref()?.command.as_deref()
    }

    pub(super) fn get_hcl(&self) -> Option<&str> {
        self.diagnosis.fix.as_ref()?.hcl.as_deref()
    }
}
