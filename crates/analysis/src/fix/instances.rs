//! The instances of one counted block in one version of a state.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use tfchurn_formats::state::{Instance, State};
use tfchurn_formats::{Address, IndexedInstance, Path, ReadError, content};

/// One version of a state, with its attribute values.
pub struct DecodedState {
    pub lineage: String,
    pub serial: u64,
    instances: Vec<Arc<Instance>>,
}

impl DecodedState {
    /// Accepts gzip, a byte order mark and UTF-16.
    pub fn decode(bytes: &[u8]) -> Result<Self, ReadError> {
        let (state, _) = State::default().read_next(&[], &content::unpack(bytes)?, &mut |instance| instance)?;
        let instances = state.instances().cloned().collect();
        Ok(Self { lineage: state.lineage, serial: state.serial, instances })
    }

    /// Returns the addresses of the current instances, without deposed objects.
    pub(super) fn list_addresses(&self) -> impl Iterator<Item = &Address> {
        self.instances.iter().filter(|instance| !instance.is_deposed).map(|instance| &instance.address)
    }
}

/// The resource instances of one slot, by their address inside the module call. A resource slot has one, under `""`.
pub type Row<'s> = BTreeMap<&'s str, &'s Instance>;

pub struct BlockInstances<'s> {
    /// Sorted.
    pub slots: Vec<IndexedInstance<'s>>,
    /// One for each slot.
    pub rows: Vec<Row<'s>>,
    /// The addresses of the block's instances whose keys are names.
    pub named: HashSet<String>,
    /// The addresses in the block that have a deposed object.
    pub deposed: Vec<&'s Address>,
}

impl<'s> BlockInstances<'s> {
    pub fn collect(snapshot: &'s DecodedState, block: &str) -> Self {
        let (mut rows, mut named, mut deposed) =
            (BTreeMap::<IndexedInstance, Row>::new(), HashSet::default(), Vec::new());
        let mut prefixes_with_names = HashSet::default();
        for instance in &snapshot.instances {
            let Some(level) = instance.address.find_level(block) else { continue };
            match level.to_slot() {
                _ if instance.is_deposed => deposed.push(&instance.address),
                Some(slot) => _ = rows.entry(slot).or_default().insert(level.inner, instance),
                None if level.key.is_empty() => {}
                None => {
                    named.insert(format!("{}{}", level.prefix, level.key));
                    prefixes_with_names.insert(level.prefix);
                }
            }
        }
        // Among names, `["443"]` is a name too.
        let numeric_names = rows.extract_if(.., |slot, _| slot.is_quoted && prefixes_with_names.contains(slot.prefix));
        named.extend(numeric_names.map(|(slot, _)| slot.to_string()));
        let (slots, rows) = rows.into_iter().unzip();
        Self { slots, rows, named, deposed }
    }

    /// Returns each slot's value at `path` in its resource `inner`.
    pub fn get_values(&self, inner: &str, path: &Path) -> Vec<Option<&'s str>> {
        let get_value =
            |row: &Row<'s>| row.get(inner)?.attributes.get_path(path).as_text().filter(|text| !text.is_empty());
        self.rows.iter().map(get_value).collect()
    }
}
