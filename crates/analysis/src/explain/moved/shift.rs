//! Moves each instance of a `count` to the key that `for_each` will give it, before and after a plan is applied.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use tfchurn_formats::config::Config;
use tfchurn_formats::plan::{Action, Change, Plan, PlanFormat};
use tfchurn_formats::{Address, IndexedInstance};

use super::column::{self, Row};
use super::{StateVersion, is_in_place};
use crate::explain::sequence::find_change;
use crate::fix::block::{CountedBlock, list_counted_blocks};
use crate::fix::hcl::{MoveSet, describe_other_calls};
use crate::fix::keys::{MAX_COLUMNS, select_keys};
use crate::fix::printable;

/// The number of indexes that get a placeholder when a text plan leaves them out.
const MAX_OMITTED_INDEXES: u64 = 10_000;

#[derive(Debug)]
pub struct Shift {
    /// The block without its keys.
    pub block: String,
    /// The ADDRESS for `tfchurn fix`.
    pub address: String,
    /// The sentences that say what to change in the configuration.
    pub edit: String,
    pub before: MoveSet,
    /// `None` when the plan is incomplete, so that its result is not known.
    pub after: Option<MoveSet>,
}

/// What a plan shows of one counted block.
#[derive(Default)]
struct BlockRows<'p> {
    /// For each slot, its resources by their address inside the module call.
    slots: BTreeMap<IndexedInstance<'p>, HashMap<&'p str, Row<'p>>>,
    /// The addresses of the block's instances whose keys are names.
    named: HashSet<String>,
}

/// The instances of a plan by shifted block, collected in one pass.
pub struct PlanIndex<'p> {
    plan: &'p Plan,
    shifted: HashMap<String, BlockRows<'p>>,
    counted: BTreeMap<String, CountedBlock<'p>>,
}

impl<'p> PlanIndex<'p> {
    pub fn new<'b>(plan: &'p Plan, blocks: impl Iterator<Item = &'b String>) -> Self {
        let shifted = blocks.map(|block| (block.clone(), BlockRows::default())).collect();
        let mut index = Self { plan, shifted, counted: BTreeMap::new() };
        if index.shifted.is_empty() {
            return index;
        }
        index.counted = list_counted_blocks(plan.prior_instances.iter().map(|(address, _)| address));
        // The configuration's own `moved` blocks take these to the addresses that their changes have.
        let moved: HashSet<_> = plan.changes.iter().filter_map(|change| change.moved_from.as_ref()).collect();
        for (address, id) in plan.prior_instances.iter().filter(|(address, _)| !moved.contains(address)) {
            index.update_rows(address, |row| (row.is_in_state, row.id) = (true, id.as_text()));
        }
        for (address, attributes) in &plan.unchanged_instances {
            index.update_rows(address, |row| row.before = Some(attributes));
        }
        for change in &plan.changes {
            index.update_rows(&change.address, |row| {
                row.change = Some(change);
                row.before = (change.action != Action::Create).then_some(&change.before);
                row.id = row.id.or(change.before.get("id").as_text());
            });
        }
        index
    }

    fn update_rows(&mut self, address: &'p Address, update: impl Fn(&mut Row<'p>)) {
        for level in address.levels() {
            let Some(rows) = self.shifted.get_mut(&level.block()) else { continue };
            match level.to_slot() {
                Some(slot) => update(rows.slots.entry(slot).or_default().entry(level.inner).or_default()),
                None => _ = rows.named.insert(format!("{}{}", level.prefix, level.key)),
            }
        }
    }
}

/// `changes` are those of the shift in `block`.
pub fn propose_shift(index: &PlanIndex, config: &Config, block: &str, changes: &[&Change]) -> Option<Shift> {
    let (plan, rows) = (index.plan, index.shifted.get(block)?);
    let samples = changes.iter().filter(|change| is_in_place(change));
    let samples = samples.filter_map(|change| Some((change.address.find_level(block)?, *change)));
    let samples = samples.unique_by(|(level, _)| level.inner).take(MAX_COLUMNS).collect_vec();
    let (level, sample) = samples.first()?;

    let slots = list_slots(plan, rows);
    let attributes = samples.iter().flat_map(|(level, sample)| {
        let get_row = |slot| rows.slots.get(slot).and_then(|resources| resources.get(level.inner)).copied();
        let inner_rows = slots.iter().map(|slot| get_row(slot).unwrap_or_default()).collect_vec();
        let shifted = inner_rows.iter().filter_map(|row| row.change).filter(|change| is_in_place(change));
        let paths = shifted.take(MAX_COLUMNS).flat_map(column::list_changed_arguments).unique();
        let paths = paths.sorted_by_cached_key(|path| printable::get_name_rank(path).unwrap_or(usize::MAX));
        let read_attribute = |path| column::read_attribute(plan, config, &inner_rows, sample, level.inner, path);
        paths.take(MAX_COLUMNS).filter_map(read_attribute).collect_vec()
    });
    let attributes = attributes.sorted_by_key(|attribute| attribute.rank).collect_vec();

    let mut notes = Vec::from_iter(describe_other_calls(block, &index.counted));
    if plan.format < PlanFormat::Json && may_omit_instances(plan, rows, &slots) {
        notes.push(
            "This text does not list unchanged instances. Any that have no block below need one too, or they are \
             destroyed. `tfchurn fix` covers them all."
                .into(),
        );
    }
    let write_moves = |version: StateVersion| {
        let exists =
            |slot| rows.slots.get(slot).is_none_or(|resources| resources.values().any(|row| row.exists(version)));
        let indexes = slots.iter().positions(exists).collect_vec();
        let columns = attributes.iter().filter_map(|attribute| attribute.to_column(version, &indexes)).collect_vec();
        let slots = indexes.iter().map(|index| slots[*index]).collect_vec();
        let keys = select_keys(&slots, &rows.named, &columns);
        (!slots.is_empty()).then(|| MoveSet::new(&slots, &keys, &notes))
    };
    let before = write_moves(StateVersion::BeforeApply)?;
    let after = if plan.is_truncated || plan.errored { None } else { write_moves(StateVersion::AfterApply) };

    let count = config.locate_repetition(&sample.address, (!level.inner.is_empty()).then_some(level.depth));
    let edit =
        if slots[0].is_quoted { "Key `for_each` by value, not by index" } else { "Change `count` to `for_each`" };
    let line = count.as_ref().map_or_else(String::new, |count| format!(" at {}", count.line));
    let module = count.and_then(|count| count.module);
    let module = module.map(|module| format!(" That line is in `{module}`, which needs a new release or a fork."));
    let edit = format!("{edit}{line}.{}", module.unwrap_or_default());
    Some(Shift { block: block.to_owned(), address: level.prefix.to_owned(), edit, before, after })
}

/// Returns the sorted slots. A text plan may leave unchanged ones out, so for it the lower indexes are added.
fn list_slots<'p>(plan: &Plan, rows: &BlockRows<'p>) -> Vec<IndexedInstance<'p>> {
    let shown = rows.slots.keys().copied().collect_vec();
    if plan.format >= PlanFormat::Json {
        return shown;
    }
    let last_slots = shown.chunk_by(|left, right| left.prefix == right.prefix).filter_map(<[IndexedInstance]>::last);
    let lower = last_slots
        .flat_map(|last| (0..last.index.min(MAX_OMITTED_INDEXES)).map(|index| IndexedInstance { index, ..*last }));
    lower.chain(shown.iter().copied()).sorted().dedup().collect()
}

/// Whether the text lacks the refresh lines, which name every instance.
fn may_omit_instances(plan: &Plan, rows: &BlockRows, slots: &[IndexedInstance]) -> bool {
    plan.is_truncated
        || rows.slots.len() < slots.len()
        || plan.prior_instances.iter().all(|(address, _)| find_change(plan, address).is_some())
}
