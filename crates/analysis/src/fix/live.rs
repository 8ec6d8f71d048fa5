//! Writes the `moved` blocks of one counted block from the live state.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use itertools::Itertools;

use super::attributes::{Attribute, ValueStability, list_attributes, list_secrets};
use super::hcl::{MoveSet, format_list};
use super::instances::{BlockInstances, DecodedState};
use super::keys::{Column, Keys, MAX_COLUMNS, select_keys};
use super::notes::list_state_notes;
use super::target::resolve_block;

pub struct LiveBlock<'s> {
    snapshot: &'s DecodedState,
    block: String,
    instances: BlockInstances<'s>,
    attributes: Vec<Attribute<'s>>,
    /// One set for each slot.
    secrets: Vec<BTreeSet<String>>,
}

pub struct LiveMoves {
    pub hcl: String,
    /// Why some keys are placeholders. Empty when none is.
    pub placeholder_reasons: Vec<String>,
}

impl<'s> LiveBlock<'s> {
    /// Fails unless `address` names a counted block of `snapshot`, or one of its instances.
    pub fn find(snapshot: &'s DecodedState, address: &str) -> anyhow::Result<Self> {
        let block = resolve_block(snapshot, address)?;
        let instances = BlockInstances::collect(snapshot, &block);
        let (attributes, slots) = (list_attributes(&instances), &instances.slots);
        // `for_each` over port numbers or account numbers gives keys that only look like indexes.
        let has_numeric_names = slots.iter().all(|slot| slot.is_quoted && slot.index > 0)
            && attributes.iter().any(|attribute| attribute.equals_index(slots));
        ensure!(!has_numeric_names, "`{}` is already keyed by value, so there is nothing to move", slots[0].prefix);
        Ok(Self { snapshot, block, secrets: list_secrets(&instances), instances, attributes })
    }

    /// Records which attributes had their values at other indexes in an `earlier` version of the state.
    pub fn compare_with(&mut self, earlier: &DecodedState) {
        if earlier.lineage == self.snapshot.lineage {
            let earlier = BlockInstances::collect(earlier, &self.block);
            for attribute in self.attributes.iter_mut().filter(|attribute| !attribute.is_computed) {
                attribute.compare_with(&self.instances.slots, &earlier);
            }
        }
    }

    /// Whether an earlier version has shown a shift, so that further versions need not be read.
    pub fn has_seen_shift(&self) -> bool {
        self.attributes.iter().any(|attribute| attribute.movement == ValueStability::Moved)
    }

    /// `state_name` is for the first line. `key_attribute` is the argument of `--key`.
    pub fn write_moves(&self, state_name: &str, key_attribute: Option<&str>) -> anyhow::Result<LiveMoves> {
        let columns = match key_attribute {
            Some(name) => self.list_requested_columns(name)?,
            None => self.list_candidate_columns(),
        };
        let keys = select_keys(&self.instances.slots, &self.instances.named, &columns);
        let mut notes = Vec::from_iter(self.describe_selection(&keys, key_attribute));
        notes.extend(list_state_notes(self.snapshot, &self.block, &self.instances));
        let moves = MoveSet::new(&self.instances.slots, &keys, &notes);
        let serial = self.snapshot.serial;
        let hcl = moves
            .format_hcl(&format!("For {state_name} at serial {serial} only. After an apply, run `tfchurn fix` again."));
        let placeholder_reasons = match key_attribute {
            Some(name) if columns.is_empty() => {
                vec![format!(
                    "The values of `{name}` are sensitive or do not look like names, so they are not printed."
                )]
            }
            Some(name) if keys.sources.is_empty() => vec![format!("The values of `{name}` are not unique.")],
            _ => moves.placeholder_reasons,
        };
        Ok(LiveMoves { hcl, placeholder_reasons })
    }

    fn list_requested_columns(&self, name: &str) -> anyhow::Result<Vec<Column<'s>>> {
        let requested = self.attributes.iter().filter(|attribute| attribute.has_name(name)).collect_vec();
        if requested.iter().all(|attribute| attribute.is_computed) {
            let cause = match requested[..] {
                [] => "the instances have no such string or number attribute",
                _ => "the provider computes it, so `for_each` cannot know it at plan time",
            };
            match format_list(self.list_candidate_columns().into_iter().map(|column| column.attribute)) {
                None => bail!("cannot use --key {name}: {cause}"),
                Some(candidates) => bail!("cannot use --key {name}: {cause}. Try {candidates}"),
            }
        }
        Ok(requested.iter().filter_map(|attribute| attribute.to_column(&self.instances, &self.secrets)).collect())
    }

    /// Returns the columns that may be selected without `--key`, the best first.
    fn list_candidate_columns(&self) -> Vec<Column<'s>> {
        let (slots, has_seen_shift, has_one_slot_per_module) =
            (&self.instances.slots, self.has_seen_shift(), self.has_one_slot_per_module());
        let configured = self.attributes.iter().filter(|attribute| !attribute.is_computed);
        let varying = configured.filter(|attribute| has_one_slot_per_module || attribute.has_distinct_values(slots));
        let sorted = varying.sorted_by_key(|attribute| attribute.movement != ValueStability::Moved);
        let columns = sorted.filter_map(|attribute| {
            let column = attribute.to_column(&self.instances, &self.secrets)?;
            let tier = match (attribute.movement, attribute.looks_generated(&column)) {
                (ValueStability::Moved, false) => 0,
                (ValueStability::Moved, true) => 1,
                (_, true) => return None,
                // It took new values in a shift without following the elements, so the provider generates it.
                (ValueStability::Changed, _) if has_seen_shift => return None,
                _ if attribute.contains_index(slots) => 3,
                _ => 2,
            };
            Some(Column { tier, ..column })
        });
        columns.take(4 * MAX_COLUMNS).sorted_by_key(|column| column.tier).collect()
    }

    /// Whether no module instance has more than one slot.
    fn has_one_slot_per_module(&self) -> bool {
        self.instances.slots.iter().map(|slot| slot.prefix).all_unique()
    }

    fn describe_selection(&self, keys: &Keys, key_attribute: Option<&str>) -> Option<String> {
        let name = &keys.sources.first().filter(|_| key_attribute.is_none())?.0;
        let attribute = self.attributes.iter().find(|attribute| attribute.format_name() == *name)?;
        Some(if attribute.movement == ValueStability::Moved {
            format!("Earlier versions of the state show that the values of `{name}` moved between indexes.")
        } else if self.has_one_slot_per_module() {
            format!("With one instance, `{name}` is only the most likely key. Choose another with `--key`.")
        } else if attribute.contains_index(&self.instances.slots) {
            format!("`{name}` seems to be made from the index. Use static keys, so that each instance keeps its value.")
        } else {
            format!("The instances differ in {}. Choose another attribute with `--key`.", keys.format_attributes())
        })
    }
}
