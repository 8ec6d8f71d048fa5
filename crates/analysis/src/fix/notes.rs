//! The notes of `tfchurn fix` on index gaps, tainted and deposed instances, and related counted blocks.

use itertools::Itertools;

use super::block::list_counted_blocks;
use super::hcl::{describe_other_calls, format_list};
use super::instances::{BlockInstances, DecodedState};

pub fn list_state_notes(snapshot: &DecodedState, block: &str, instances: &BlockInstances) -> Vec<String> {
    let tainted = instances.rows.iter().flat_map(|row| row.values()).filter(|instance| instance.is_tainted);
    let tainted = format_list(tainted.map(|instance| &instance.address));
    let deposed = format_list(instances.deposed.iter().dedup());
    let has_gap = (instances.slots.chunk_by(|left, right| left.prefix == right.prefix))
        .any(|slots| slots.iter().zip(0..).any(|(slot, index)| slot.index != index));

    let blocks = list_counted_blocks(snapshot.list_addresses());
    let siblings = blocks.get(block).filter(|own| own.max_index > 0).and_then(|own| {
        let module = block.strip_suffix(own.name);
        let siblings = blocks.iter().filter(|(name, other)| {
            *name != block && name.strip_suffix(other.name) == module && other.max_index == own.max_index
        });
        format_list(siblings.map(|(_, other)| other.prefix))
    });
    let notes = [
        has_gap.then(|| {
            "Some indexes have no instance, as after an apply that stopped partway. The plan creates each element of \
             the list that has none."
                .to_owned()
        }),
        tainted.map(|tainted| format!("The plan also replaces what is tainted: {tainted}.")),
        deposed.map(|deposed| format!("The plan also destroys the deposed objects of {deposed}.")),
        siblings.map(|list| {
            format!("If the same list also drives {list}, convert that too, with its own blocks from `tfchurn fix`.")
        }),
        describe_other_calls(block, &blocks),
    ];
    notes.into_iter().flatten().collect()
}
