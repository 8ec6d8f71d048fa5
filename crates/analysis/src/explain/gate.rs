//! `--fail-on`: the conditions that make `explain` exit with status 1.

use std::str::FromStr;

use strum::IntoEnumIterator;
use tfchurn_formats::Address;
use tfchurn_formats::plan::Action;

use super::{ExplainedChange, Explanation};
use crate::model::{Cause, Finding};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    Replace,
    Finding(Finding),
    Cause(Cause),
}

impl Gate {
    /// Returns the values of `--fail-on`. `stuck-lock` is left out, because it is never the finding of a change.
    pub fn list_names() -> impl Iterator<Item = &'static str> {
        let findings = Finding::iter().filter(|finding| *finding != Finding::StuckLock).map(Into::into);
        std::iter::once("replace").chain(findings).chain(Cause::iter().map(Into::into))
    }

    fn matches(self, change: &ExplainedChange) -> bool {
        match self {
            Self::Replace => change.action == Action::Replace,
            Self::Finding(finding) => change.gate_findings.contains(&finding),
            Self::Cause(cause) => change.diagnosis.cause == Some(cause),
        }
    }
}

impl FromStr for Gate {
    type Err = strum::ParseError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        if name == "replace" {
            Ok(Self::Replace)
        } else {
            name.parse().map(Self::Finding).or_else(|_| name.parse().map(Self::Cause))
        }
    }
}

impl Explanation {
    /// Returns the changes that match any of `gates`. `only_new` leaves out the churn that history already has.
    pub fn list_gate_matches<'a>(&'a self, gates: &'a [Gate], only_new: bool) -> impl Iterator<Item = &'a Address> {
        (self.plans.iter().flat_map(|plan| &plan.changes))
            .filter(move |change| !(only_new && change.history.as_ref().is_some_and(|history| history.known)))
            .filter(|change| gates.iter().any(|gate| gate.matches(change)))
            .map(|change| &change.address)
    }
}
