//! Finds the cloud objects that two workspaces both change.

use std::collections::BTreeMap;

use crate::facts::{Fingerprint, Millis};

/// The first and last time that the recent runs of one workspace changed one cloud object.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectChangePeriod {
    pub object: Fingerprint,
    pub state: String,
    pub lineage: String,
    pub first: Millis,
    pub last: Millis,
}

/// For each workspace and each of its objects, finds another workspace that changed the object in an overlapping period.
///
/// A copy of the same lineage does not count. Of several, it picks the first by URL, so that a run in one of many
/// owners does not outdate the analyses of the others.
pub fn find_co_owners(mut claims: Vec<ObjectChangePeriod>) -> BTreeMap<String, BTreeMap<Fingerprint, String>> {
    claims.sort_unstable();
    let mut owners: BTreeMap<String, BTreeMap<Fingerprint, String>> = BTreeMap::new();
    for same_object in claims.chunk_by(|one, next| one.object == next.object) {
        for own in same_object {
            let overlaps = |other: &&ObjectChangePeriod| {
                other.first < own.last && own.first < other.last && other.lineage != own.lineage
            };
            if let Some(other) = same_object.iter().find(overlaps) {
                owners.entry(own.state.clone()).or_default().insert(own.object, other.state.clone());
            }
        }
    }
    owners
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_co_owner_has_another_lineage_and_changes_the_object_at_the_same_time() {
        let claim = |object, state: &str, lineage: &str, first, last| ObjectChangePeriod {
            object: Fingerprint(object),
            state: state.into(),
            lineage: lineage.into(),
            first,
            last,
        };
        let owners = find_co_owners(vec![
            claim(1, "third", "c", 0, 9),
            claim(1, "second", "b", 5, 9),
            claim(1, "first", "a", 0, 6),
            claim(1, "later", "d", 9, 12),
            claim(2, "original", "e", 0, 9),
            claim(2, "copy", "e", 0, 9),
        ]);
        let actual: Vec<_> =
            owners.iter().map(|(state, others)| (state.as_str(), others[&Fingerprint(1)].as_str())).collect();
        assert_eq!(actual, [("first", "second"), ("second", "first"), ("third", "first")]);
    }
}
