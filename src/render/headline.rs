//! The one line that every output starts with. Only this module may say that there are no faults.

use itertools::Itertools;
use tfchurn_analysis::summary::{Problem, SourceStatus, Workspace};

use super::wording::{format_count, format_number};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Headline {
    pub text: String,
    /// Everything was read, there was history to compare, and nothing in it needs attention.
    pub is_clear: bool,
}

/// The faults that need attention, as an output counts them.
pub enum FaultCounts {
    /// Those that hold now.
    Open { faults: usize, affected_workspaces: usize },
    /// Those of a report's period.
    Period { new: usize, continuing: usize, fixed: usize, drift: usize },
}

/// What a headline is about, and how completely that was read.
pub struct Coverage<'a> {
    pub workspaces: Vec<&'a Workspace>,
    pub problems: Vec<&'a Problem>,
    pub sources: &'a [SourceStatus],
}

impl Coverage<'_> {
    /// The reasons why a fault may be missing, the most serious first.
    fn list_caveats(&self) -> Vec<String> {
        let count_sources = |matches: fn(&SourceStatus) -> bool| self.sources.iter().filter(|s| matches(s)).count();
        let is_listing_error = |problem: &&&Problem| {
            self.sources.iter().any(|status| status.source == problem.object && status.error.is_some())
        };
        let counts = [
            (count_sources(|status| status.error.is_some()), "source", "cannot be listed"),
            (count_sources(|status| status.stale), "source", "out of date"),
            (self.problems.iter().filter(|problem| !is_listing_error(problem)).count(), "object", "unread"),
        ];
        let caveats = counts.into_iter().filter(|(total, ..)| *total > 0);
        let caveats = caveats.map(|(total, noun, predicate)| format!("{} {predicate}", format_count(total, noun)));
        caveats.chain(self.sources.iter().any(SourceStatus::is_reading).then(|| "still reading".into())).collect()
    }
}

impl Headline {
    pub fn new(faults: &FaultCounts, stuck_lock_count: usize, coverage: &Coverage<'_>) -> Self {
        let workspaces = format_count(coverage.workspaces.len(), "workspace");
        let findings = match *faults {
            FaultCounts::Open { faults: 0, .. } | FaultCounts::Period { new: 0, continuing: 0, fixed: 0, drift: 0 } => {
                None
            }
            FaultCounts::Open { faults, affected_workspaces } => Some(match coverage.workspaces.len() {
                1 => format!("{} in {workspaces}", format_count(faults, "fault")),
                _ => format!(
                    "{} in {} of {workspaces}",
                    format_count(faults, "fault"),
                    format_number(affected_workspaces)
                ),
            }),
            FaultCounts::Period { new, continuing, fixed, drift } => {
                let drift = if drift > 0 { format!(", {} with drift", format_number(drift)) } else { String::new() };
                let (continuing, fixed) = (format_number(continuing), format_number(fixed));
                Some(format!("{}, {continuing} continuing, {fixed} fixed{drift}", format_count(new, "new fault")))
            }
        };
        let stuck_locks = (stuck_lock_count > 0).then(|| match findings {
            Some(_) => format_count(stuck_lock_count, "stuck lock"),
            None => format!("{} in {workspaces}", format_count(stuck_lock_count, "stuck lock")),
        });
        let (findings, caveats) = (findings.into_iter().chain(stuck_locks).collect_vec(), coverage.list_caveats());
        let is_read = coverage.sources.iter().all(|status| status.error.is_none() && !status.is_reading());
        let has_history = coverage.workspaces.iter().any(|workspace| workspace.has_comparable_runs());
        let text = if !findings.is_empty() {
            findings.iter().chain(&caveats).join(", ")
        } else if coverage.workspaces.is_empty() && is_read {
            "No Terraform state was found".into()
        } else if coverage.workspaces.is_empty() {
            format!("No result yet: {}", caveats.join(", "))
        } else if !caveats.is_empty() {
            format!("Incomplete result for {workspaces}: {}", caveats.join(", "))
        } else if has_history {
            format!("No faults found in {workspaces}")
        } else {
            format!("No faults found in {workspaces}, but there is no earlier run to compare with")
        };
        Self { text, is_clear: findings.is_empty() && caveats.is_empty() && has_history }
    }
}
