//! Resolves the ADDRESS argument to a counted block of the state.

use anyhow::{Context, bail};
use itertools::Itertools;
use tfchurn_formats::Address;

use super::block::list_counted_blocks;
use super::instances::{BlockInstances, DecodedState};

/// The number of counted blocks that an error lists.
const MAX_SUGGESTIONS: usize = 20;

/// Returns the block as [`tfchurn_formats::Level::block`] names it. It has at least one slot.
pub fn resolve_block(snapshot: &DecodedState, text: &str) -> anyhow::Result<String> {
    let text = text.trim().replace("[*]", "");
    // A module call is parsed as the start of a resource's address.
    let resource = Address::parse(&text);
    let address = resource.clone().or_else(|| Address::parse(&format!("{text}.type.name"))).context(
        "ADDRESS is not the address of a resource or a module call. Put it in single quotes, so that the shell keeps \
         the quotes of its keys",
    )?;
    let mut levels: Vec<_> = address.levels().collect();
    levels.truncate(levels.len() - usize::from(resource.is_none()));
    let (last, enclosing) = levels.split_last().context("ADDRESS is empty")?;

    let last_block = last.block();
    let is_at_address = |address: &Address| {
        let found = address.levels();
        address.find_level(&last_block).is_some()
            && enclosing.iter().zip(found).all(|(given, found)| given.key.is_empty() || given.key == found.key)
    };
    if !snapshot.list_addresses().any(is_at_address) {
        bail!("the state has no managed instance at `{text}`. {}", suggest_blocks(snapshot, last.name));
    }

    let own = BlockInstances::collect(snapshot, &last_block);
    // An ADDRESS that names a whole `for_each` block does not stand for an enclosing module call.
    let is_named_block = own.slots.is_empty() && !own.named.is_empty() && last.key.is_empty();
    // In `module.a[2].type.name[0]`, the last index may only make the resource conditional.
    let is_conditional = !last.key.is_empty() && own.slots.iter().all(|slot| slot.index == 0);
    let counted_call = enclosing
        .iter()
        .rev()
        .find(|level| level.to_slot().is_some() && !BlockInstances::collect(snapshot, &level.block()).slots.is_empty());
    match counted_call {
        Some(call) if !is_named_block && (own.slots.is_empty() || is_conditional) => Ok(call.block()),
        _ if !own.slots.is_empty() => Ok(last_block),
        _ if !own.named.is_empty() => bail!("`{}` is already keyed by name, so there is nothing to move", last.prefix),
        _ => bail!("`{}` has no `count`. {}", last.prefix, suggest_blocks(snapshot, last.name)),
    }
}

/// Lists the blocks called `name` first, then the largest.
fn suggest_blocks(snapshot: &DecodedState, name: &str) -> String {
    let blocks = list_counted_blocks(snapshot.list_addresses());
    let sorted = blocks.values().sorted_by_key(|block| (block.name != name, std::cmp::Reverse(block.max_index)));
    let listed: String = sorted.take(MAX_SUGGESTIONS).map(|block| format!("\n  {}", block.prefix)).collect();
    match blocks.len() {
        0 => "The state has no counted blocks".into(),
        1..=MAX_SUGGESTIONS => format!("Its counted blocks are:{listed}"),
        count => format!("Its counted blocks are:{listed}\n  and {} more", count - MAX_SUGGESTIONS),
    }
}
