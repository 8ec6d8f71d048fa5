//! Finds the workspace that a plan or a log belongs to. A plan that fits none, or two, is not guessed.
//!
//! The caller tries three kinds of evidence in order: [`UnlinkedPlan::find_named_state`],
//! [`UnlinkedPlan::match_content`], and [`ContextMatcher`]. Each needs only a few rows of an index.

mod context;
mod names;

use foldhash::HashMap;
use itertools::Itertools;

pub use context::{Activity, ContextMatcher, LinkCandidate, RelatedFileLinks, UPLOAD_DELAY};
pub use names::{get_directory, get_stem};

use crate::facts::state::StateFacts;
use crate::facts::{Fingerprint, Millis, PlanMatchKeys};
use crate::policy::PlanMapping;

/// Something that both a state and a plan made on it contain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum MatchKey<'a> {
    Lineage(&'a str),
    /// An object's id at its address.
    Instance(Fingerprint),
}

/// The keys that a state version adds to the index of its workspace.
pub fn list_state_keys(facts: &StateFacts) -> impl Iterator<Item = MatchKey<'_>> {
    let listed = facts.instances.iter().flatten().map(|(_, identity)| identity);
    let changed = facts.deltas.iter().flatten().filter(|delta| delta.before != delta.after);
    let instances = listed.chain(changed.filter_map(|delta| delta.after.as_ref()));
    instances
        .filter_map(|identity| identity.instance_fingerprint)
        .map(MatchKey::Instance)
        .chain([MatchKey::Lineage(&facts.lineage)])
}

/// A plan or a log that needs a workspace.
#[derive(Clone, Copy)]
pub struct UnlinkedPlan<'a> {
    pub url: &'a str,
    pub created: Millis,
    pub keys: &'a PlanMatchKeys,
}

impl<'a> UnlinkedPlan<'a> {
    /// The URL, followed by `#unit` for a Terragrunt unit.
    fn format_name(&self) -> String {
        self.keys.unit.as_ref().map_or_else(|| self.url.to_owned(), |unit| format!("{}#{unit}", self.url))
    }

    /// The state URL that one of `mappings` gives the plan, or else the one in its own backend.
    pub fn find_named_state(&self, mappings: &[PlanMapping]) -> Option<String> {
        let name = self.format_name();
        let mapped = mappings.iter().find_map(|mapping| {
            let mut state = String::new();
            mapping.pattern.0.captures(&name)?.expand(&mapping.state, &mut state);
            Some(state)
        });
        mapped.or_else(|| self.keys.state.clone())
    }

    /// The keys to look up: its lineage if it has one, and otherwise its instances.
    pub fn list_keys(&self) -> Vec<MatchKey<'a>> {
        match &self.keys.lineage {
            Some(lineage) => vec![MatchKey::Lineage(lineage)],
            None => self.keys.instance_fingerprints.iter().copied().map(MatchKey::Instance).collect(),
        }
    }

    /// The workspaces that have the most of the plan's keys, and at least half. `None` when the plan has no content that
    /// could identify a workspace. `index` gives the workspaces that have each key.
    pub fn match_content(&self, index: &HashMap<MatchKey<'a>, Vec<i64>>) -> Option<Vec<i64>> {
        let keys = self.list_keys();
        if keys.is_empty() && self.keys.state.is_none() {
            return None;
        }
        let counts = keys.iter().filter_map(|key| index.get(key)).flatten().counts();
        let best = counts.into_iter().filter(|(_, count)| 2 * count >= keys.len()).max_set_by_key(|(_, count)| *count);
        Some(best.into_iter().map(|(workspace_id, _)| *workspace_id).collect())
    }

    /// The notice for a plan that fits all of `states`, which are none or several.
    pub fn describe_failure(&self, states: &[&str]) -> String {
        let subject = self.keys.unit.as_ref().map_or("this plan".to_owned(), |unit| format!("the plan of {unit}"));
        match (states, &self.keys.state) {
            ([first, second, ..], _) => {
                format!("{subject} fits both {first} and {second}: map it with the setting `plans`")
            }
            (_, Some(state)) => format!("{subject} is for {state}, which is in none of the sources"),
            _ => format!("{subject} fits no workspace: add its state as a source, or map it with the setting `plans`"),
        }
    }
}
