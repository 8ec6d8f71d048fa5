//! Finds the counted blocks in a list of addresses.

use std::collections::BTreeMap;

use tfchurn_formats::Address;

/// What a list of addresses shows of one counted block.
pub struct CountedBlock<'a> {
    pub name: &'a str,
    /// The prefix of its first slot, which is a valid ADDRESS for `tfchurn fix`.
    pub prefix: &'a str,
    pub max_index: u64,
}

/// Returns the counted blocks in `addresses`, by block.
pub fn list_counted_blocks<'a>(addresses: impl Iterator<Item = &'a Address>) -> BTreeMap<String, CountedBlock<'a>> {
    let mut blocks = BTreeMap::new();
    for level in addresses.flat_map(Address::levels) {
        if let Some(slot) = level.to_slot() {
            let first = CountedBlock { name: level.name, prefix: level.prefix, max_index: 0 };
            let block = blocks.entry(level.block()).or_insert(first);
            block.max_index = block.max_index.max(slot.index);
        }
    }
    blocks
}
