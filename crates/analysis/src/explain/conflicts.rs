//! Finds cloud objects that the plans of two workspaces change in opposite directions.

use foldhash::HashMap;
use tfchurn_formats::plan::Action;

use super::sequence::{PlanSequence, are_different_states};
use crate::facts::plan::PlanFacts;
use crate::facts::{Change, Fingerprint, Side, roles};

/// A cloud object, an attribute path, and the attribute's old and new value.
type Edit = (Fingerprint, String, Side, Side);

/// The name of the workspace that makes each edit. It is empty when all plans are of one state.
pub struct EditIndex<'a>(HashMap<Edit, &'a str>);

impl<'a> EditIndex<'a> {
    /// `facts` has one list for each of `sequences`, with one entry for each plan.
    pub fn new(sequences: &[PlanSequence<'a>], facts: &[Vec<PlanFacts>]) -> Self {
        let mut index = HashMap::default();
        for (sequence, facts) in sequences.iter().zip(facts) {
            let last = sequence.last.input;
            for (input, plan) in sequence.earlier.iter().map(|entry| entry.input).chain([last]).zip(facts) {
                let is_other_state = !std::ptr::eq(input, last) && are_different_states(&input.plan, &last.plan);
                if is_other_state || sequences.len() > 1 {
                    let name = if is_other_state { input.file.as_str() } else { sequence.get_name() };
                    index.extend(plan.changes.iter().flat_map(list_edits).map(|edit| (edit, name)));
                }
            }
        }
        Self(index)
    }

    /// Returns a workspace other than `own_name` that reverses one of the edits of `change`.
    ///
    /// Ids repeat across accounts and clusters, so a shared id alone does not show a second owner.
    pub fn find_opposite_edit(&self, change: &Change, own_name: &str) -> Option<&'a str> {
        if self.0.is_empty() {
            return None;
        }
        list_edits(change).find_map(|(object, path, old, new)| {
            self.0.get(&(object, path, new, old)).copied().filter(|name| *name != own_name)
        })
    }
}

fn list_edits(change: &Change) -> impl Iterator<Item = Edit> {
    let object = change
        .get_annotations()
        .object_fingerprint
        .filter(|_| !matches!(change.action, Action::Create | Action::Delete));
    let edited = change.attributes.iter().filter(|attribute| attribute.before != attribute.after);
    edited.filter_map(move |edit| Some((object?, roles::strip_indexes(&edit.path), edit.before, edit.after)))
}
