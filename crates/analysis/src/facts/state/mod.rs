//! Computes the differences between successive versions of a state.

mod digest;
mod identity_rules;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

pub use digest::{Digester, Identity, InstanceDigest};
pub use identity_rules::{IdMeaning, IdentityRule, get_identity_rule};

use tfchurn_formats::state::{State, StateDiff};
use tfchurn_formats::{Address, ReadError, content};

use super::{AttributeChange, FingerprintKey, Millis, Side};

/// What one state version changed at one address.
#[derive(Debug, Clone, PartialEq)]
pub struct Delta {
    pub address: Address,
    pub before: Option<Identity>,
    pub after: Option<Identity>,
    /// The previous object at this address is now deposed.
    pub deposed: bool,
    /// The id changed, and so did an attribute that it is built from.
    pub id_changed: bool,
    /// The attributes that differ. If the address was briefly empty, the comparison is with the object before that.
    pub attributes: Vec<AttributeChange>,
    pub dependencies: Vec<Arc<str>>,
}

/// The facts of one state version.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct StateFacts {
    pub lineage: String,
    pub serial: u64,
    /// The changes since the previous readable version, sorted by address. `None` if there is no such version.
    pub deltas: Option<Vec<Delta>>,
    /// Every current instance. Only the first version of a chain of deltas has this.
    pub instances: Option<Vec<(Address, Identity)>>,
}

/// The stored state of a [`StateDiffer`]. Resuming from it gives the same deltas as reading all versions at once.
#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    /// The sequence number of the last readable version.
    pub sequence: i64,
    pub instances: Vec<Arc<InstanceDigest>>,
    /// The objects that left the state recently, each with the time of that version.
    pub recently_destroyed: Vec<(Millis, Arc<InstanceDigest>)>,
}

/// Reads the versions of one state in order, and compares each with the previous one.
pub struct StateDiffer {
    digester: Digester,
    /// The last readable version and its sequence number.
    last: Option<(i64, State<InstanceDigest>)>,
    last_bytes: Vec<u8>,
    /// A long apply can save a state between destroying an object and creating its replacement.
    recently_destroyed: BTreeMap<Address, (Millis, Arc<InstanceDigest>)>,
}

impl StateDiffer {
    /// Increment this when a change to this module or to the identity rules requires stored states to be read again.
    pub const VERSION: u32 = 2;
    const MAX_APPLY_DURATION: Millis = 24 * 3600 * 1000;

    pub fn new(key: FingerprintKey, snapshot: Option<Snapshot>) -> Self {
        let mut differ = Self {
            digester: Digester::new(key),
            last: None,
            last_bytes: Vec::new(),
            recently_destroyed: BTreeMap::new(),
        };
        if let Some(snapshot) = snapshot {
            differ.last = Some((snapshot.sequence, State::from_instances(snapshot.instances)));
            differ.recently_destroyed =
                snapshot.recently_destroyed.into_iter().map(|entry| (entry.1.address.clone(), entry)).collect();
        }
        differ
    }

    pub fn create_snapshot(&self) -> Option<Snapshot> {
        let (sequence, state) = self.last.as_ref()?;
        Some(Snapshot {
            sequence: *sequence,
            instances: state.instances().cloned().collect(),
            recently_destroyed: self.recently_destroyed.values().cloned().collect(),
        })
    }

    /// Reads the next version from `bytes`, which is swapped with a buffer that the caller can reuse. After an error,
    /// the next call compares with the same previous version.
    pub fn read_next_version(
        &mut self,
        sequence: i64,
        created: Millis,
        bytes: &mut Vec<u8>,
    ) -> Result<StateFacts, ReadError> {
        let unpacked = content::unpack(bytes)?;
        if unpacked.len() != bytes.len() || matches!(unpacked, Cow::Owned(_)) {
            *bytes = unpacked.into_owned();
        }
        let empty_state = State::default();
        let last = self.last.as_ref().map_or(&empty_state, |last| &last.1);
        let (state, difference) =
            last.read_next(&self.last_bytes, bytes, &mut |instance| self.digester.digest_instance(instance))?;
        let mut facts =
            StateFacts { lineage: state.lineage.clone(), serial: state.serial, deltas: None, instances: None };
        if self.last.is_some() {
            facts.deltas = Some(self.compute_deltas(&state, &difference, created));
        } else {
            let current = state.instances().filter(|digest| !digest.deposed);
            facts.instances = Some(current.map(|digest| (digest.address.clone(), digest.identity.clone())).collect());
        }
        self.last = Some((sequence, state));
        std::mem::swap(&mut self.last_bytes, bytes);
        Ok(facts)
    }

    fn compute_deltas(
        &mut self,
        state: &State<InstanceDigest>,
        difference: &StateDiff<InstanceDigest>,
        now: Millis,
    ) -> Vec<Delta> {
        /// The current object and the number of deposed ones at one address, in the old and the new state.
        #[derive(Default)]
        struct AddressVersions<'a> {
            current: [Option<&'a Arc<InstanceDigest>>; 2],
            deposed: [usize; 2],
        }
        let mut by_address: BTreeMap<&Address, AddressVersions<'_>> = BTreeMap::new();
        for (side, digests) in [&difference.old, &difference.new].into_iter().enumerate() {
            for digest in digests {
                let versions = by_address.entry(&digest.address).or_default();
                if digest.deposed {
                    versions.deposed[side] += 1;
                } else {
                    versions.current[side] = Some(digest);
                }
            }
        }
        // The replacement of a deposed object can have identical bytes, and is then missing from `difference`.
        let is_only_deposed = |versions: &AddressVersions<'_>| {
            versions.deposed[1] > versions.deposed[0] && versions.current == [None, None]
        };
        if by_address.values().any(is_only_deposed) {
            for digest in state.instances().filter(|digest| !digest.deposed) {
                by_address
                    .get_mut(&digest.address)
                    .filter(|versions| is_only_deposed(versions))
                    .into_iter()
                    .for_each(|versions| versions.current = [Some(digest); 2]);
            }
        }
        self.recently_destroyed.retain(|_, (since, _)| now - *since < Self::MAX_APPLY_DURATION);
        let (mut deltas, mut unpaired) = (Vec::new(), Vec::new());
        for (address, AddressVersions { current: [old, new], deposed }) in by_address {
            let previous =
                if old.is_none() { self.recently_destroyed.remove(address).map(|entry| entry.1) } else { old.cloned() };
            if let (Some(old), None) = (old, new) {
                self.recently_destroyed.insert(address.clone(), (now, Arc::clone(old)));
            }
            let pair = previous.as_ref().zip(new);
            let attributes = pair.map(|(old, new)| self.digester.diff_attributes(old, new)).unwrap_or_default();
            let [before, after] = [old, new].map(|digest| digest.map(|digest| &digest.identity));
            let deposed = deposed[1] > deposed[0] && old.is_some();
            if before != after || deposed || !attributes.is_empty() {
                unpaired.extend(old.or(new).filter(|_| pair.is_none()).map(|only| (deltas.len(), only)));
                deltas.push(Delta {
                    address: address.clone(),
                    before: before.cloned(),
                    after: after.cloned(),
                    deposed,
                    id_changed: pair.is_some_and(|(old, new)| old.has_id_component_changed(new)),
                    dependencies: new
                        .filter(|_| !attributes.is_empty())
                        .map(|new| new.dependencies.clone())
                        .unwrap_or_default(),
                    attributes,
                });
            }
        }
        add_sibling_attributes(&mut deltas, &unpaired);
        deltas
    }
}

/// An index shift creates or deletes the last instance of a block. Adds to each such delta, which `unpaired` gives by
/// index, the attributes that changed in its siblings.
fn add_sibling_attributes(deltas: &mut [Delta], unpaired: &[(usize, &Arc<InstanceDigest>)]) {
    let is_counted = |address: &Address| address.count_index().is_some();
    let siblings = deltas.iter().filter(|delta| !delta.attributes.is_empty() && is_counted(&delta.address));
    let paths: BTreeMap<String, Vec<Arc<str>>> = siblings
        .map(|delta| {
            (
                delta.address.resource().to_owned(),
                delta.attributes.iter().map(|change| Arc::clone(&change.path)).collect(),
            )
        })
        .collect();
    for (index, digest) in unpaired.iter().filter(|(_, digest)| is_counted(&digest.address)) {
        let delta = &mut deltas[*index];
        for path in paths.get(digest.address.resource()).into_iter().flatten() {
            let Some(side) = digest.find_leaf(path).map(Side::Known) else { continue };
            let (before, after) = if delta.after.is_some() { (Side::Absent, side) } else { (side, Side::Absent) };
            delta.attributes.push(AttributeChange {
                path: Arc::clone(path),
                before,
                after,
                ..AttributeChange::default()
            });
        }
    }
}
