//! Dates a plan that has no clock, by when the objects that it names left the state.
//!
//! A plan may be uploaded long after its run, as in a copied bucket. Its header has a sample of its objects: those with
//! the smallest fingerprints. So it is enough to index the smallest fingerprints that each state version removed.

use std::collections::BTreeMap;
use std::hash::Hasher;

use itertools::Itertools;
use siphasher::sip::SipHasher13;

use super::continuity::list_placements;
use super::{PlanHeader, StateEntry};
use crate::facts::{Fingerprint, Millis};

/// How many of the objects that one state version removes are indexed.
const SAMPLE_SIZE: usize = 4;

/// When a sample of objects, and each state version, ceased to be current.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RemovalIndex {
    /// For each fingerprint, the times of its removal and of its return, alternating and oldest first.
    pub times: BTreeMap<Fingerprint, Vec<Millis>>,
    /// The fingerprint of the lineage and serial of the last readable version.
    pub current_version: Option<Fingerprint>,
}

fn compute_version_fingerprint(lineage: &str, serial: u64) -> Fingerprint {
    let mut hasher = SipHasher13::new_with_keys(serial, 0);
    hasher.write(lineage.as_bytes());
    Fingerprint(hasher.finish())
}

impl RemovalIndex {
    /// Entries must be added in key order.
    pub(super) fn add_entry(&mut self, entry: &StateEntry) {
        let Ok(facts) = &entry.facts else { return };
        let version = compute_version_fingerprint(&facts.lineage, facts.serial);
        let removed = facts.deltas.iter().flatten().filter_map(|delta| {
            let remaining = delta.after.as_ref().and_then(|after| after.instance_fingerprint);
            delta.before.as_ref()?.instance_fingerprint.filter(|before| Some(*before) != remaining)
        });
        let old_version = self.current_version.replace(version).filter(|old| *old != version);
        for fingerprint in removed.k_smallest(SAMPLE_SIZE).chain(old_version) {
            let times = self.times.entry(fingerprint).or_default();
            times.extend(times.len().is_multiple_of(2).then_some(entry.created));
        }
        for fingerprint in
            list_placements(facts).filter_map(|(_, identity)| identity?.instance_fingerprint).chain([version])
        {
            if let Some(times) = self.times.get_mut(&fingerprint).filter(|times| times.len() % 2 == 1) {
                times.push(entry.created);
            }
        }
    }

    /// Whether `estimate_plan_time` uses the index for `plan`.
    pub(super) fn is_needed_for(plan: &PlanHeader) -> bool {
        plan.keys.executed_at.is_none() && (plan.serial.is_some() || !plan.keys.instance_fingerprints.is_empty())
    }

    /// The latest time at which `plan` can have been made. The index must have all the entries up to its upload.
    pub(super) fn estimate_plan_time(&self, plan: &PlanHeader) -> Millis {
        if let Some(at) = plan.keys.executed_at {
            return at.min(plan.created);
        }
        let version = plan.keys.lineage.as_ref().zip(plan.serial);
        let version = version.map(|(lineage, serial)| compute_version_fingerprint(lineage, serial));
        let removal_times = plan.keys.instance_fingerprints.iter().chain(&version).filter_map(|fingerprint| {
            let times = self.times.get(fingerprint)?;
            let count = times.partition_point(|time| *time <= plan.created);
            (count % 2 == 1).then(|| times[count - 1])
        });
        removal_times.min().unwrap_or(plan.created)
    }
}
