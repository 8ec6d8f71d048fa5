//! Lookup tables over all changes of one run. Each is built when a rule first needs it.

use std::cell::OnceCell;
use std::hash::Hash;

use foldhash::HashMap;
use tfchurn_formats::Address;
use tfchurn_formats::plan::{Action, Reason};

use super::RunFacts;
use super::run_change::RunChange;
use super::shifts::Shifts;
use crate::facts::{AttributeChange, Change, Fingerprint, Side, ValueOrigin, roles};

/// A table keeps only the first changes for each key, so that a lookup has a bounded cost.
const MAX_CHANGES_PER_KEY: usize = 8;

type LazyTable<'a, Key> = OnceCell<HashMap<Key, Vec<&'a Change>>>;

#[derive(Default)]
pub struct RunIndex<'a> {
    run: RunFacts<'a>,
    shifts: OnceCell<Shifts<'a>>,
    by_entry: LazyTable<'a, (Direction, Fingerprint)>,
    by_object: LazyTable<'a, Fingerprint>,
    by_block: LazyTable<'a, String>,
    by_output: LazyTable<'a, (Fingerprint, Fingerprint)>,
    independent_by_module: LazyTable<'a, Option<&'a str>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Adds,
    Removes,
}

/// Returns the normalized fingerprints of what `attribute` adds or removes: entries of a document, or its whole value.
pub fn list_entries(attribute: &AttributeChange, direction: Direction) -> Vec<Fingerprint> {
    let annotations = attribute.get_annotations();
    let (side, document_entries) = match direction {
        Direction::Adds => (attribute.after, &annotations.added_values),
        Direction::Removes => (attribute.before, &annotations.removed_values),
    };
    match side {
        _ if !annotations.added_values.is_empty() || !annotations.removed_values.is_empty() => document_entries.clone(),
        Side::Known(value) if !value.class.is_flag() => vec![value.normalized],
        _ => Vec::new(),
    }
}

impl<'a> RunIndex<'a> {
    pub fn new(run: RunFacts<'a>) -> Self {
        Self { run, ..Self::default() }
    }

    fn get_planned_changes(&self) -> &'a [Change] {
        self.run.plan.map_or(&[], |plan| &plan.changes)
    }

    pub fn find_change(&self, address: &Address) -> Option<RunChange<'a>> {
        RunChange::find(&self.run, address)
    }

    /// Whether the run has a complete plan with exactly one change.
    pub fn has_single_change(&self) -> bool {
        self.run.plan.is_some_and(|plan| !plan.incomplete && plan.changes.len() == 1)
    }

    pub fn get_shifts(&self) -> &Shifts<'a> {
        self.shifts.get_or_init(|| {
            let planned = self.get_planned_changes();
            let unplanned =
                self.run.observed.iter().filter(|change| Change::find_by_address(planned, &change.address).is_none());
            Shifts::new(planned.iter().chain(unplanned).filter_map(|change| self.find_change(&change.address)))
        })
    }

    /// Returns the planned changes that add or remove `entry`.
    pub fn list_by_entry(&self, direction: Direction, entry: Fingerprint) -> &[&'a Change] {
        let table = self.by_entry.get_or_init(|| {
            build_table(self.get_planned_changes().iter().flat_map(|change| {
                let attributes = itertools::iproduct!(&change.attributes, [Direction::Adds, Direction::Removes]);
                attributes.flat_map(move |(attribute, direction)| {
                    list_entries(attribute, direction).into_iter().map(move |entry| ((direction, entry), change))
                })
            }))
        });
        table.get(&(direction, entry)).map_or(&[], Vec::as_slice)
    }

    /// Returns the planned changes to the cloud object with the fingerprint `object`.
    pub fn list_by_object(&self, object: Fingerprint) -> &[&'a Change] {
        let table = self.by_object.get_or_init(|| {
            build_table(
                self.get_planned_changes()
                    .iter()
                    .filter_map(|change| Some((change.get_annotations().object_fingerprint?, change))),
            )
        });
        table.get(&object).map_or(&[], Vec::as_slice)
    }

    /// Returns the observed replacements and updates of the instances of the resource block `block`.
    pub fn list_by_block(&self, block: &str) -> &[&'a Change] {
        let table = self.by_block.get_or_init(|| {
            let changes =
                self.run.observed.iter().filter(|change| matches!(change.action, Action::Replace | Action::Update));
            build_table(changes.map(|change| (change.address.block(), change)))
        });
        table.get(block).map_or(&[], Vec::as_slice)
    }

    /// Returns the observed changes in which an output goes from the normalized fingerprint `old` to `new`.
    pub fn list_by_output(&self, old: Fingerprint, new: Fingerprint) -> &[&'a Change] {
        let table = self.by_output.get_or_init(|| {
            build_table(self.run.observed.iter().flat_map(|change| {
                let outputs = change.attributes.iter().filter(|attribute| !roles::is_known_argument(&attribute.path));
                outputs.filter_map(move |output| {
                    Some(((output.before.get_digest()?.normalized, output.after.get_digest()?.normalized), change))
                })
            }))
        });
        table.get(&(old, new)).map_or(&[], Vec::as_slice)
    }

    /// Returns the planned changes that no other resource causes, in the module instance `module` or, for `None`, in
    /// all of them.
    pub fn list_independent_changes(&self, module: Option<&'a str>) -> &[&'a Change] {
        let has_upstream = |change: &Change| {
            let mut origins = change.attributes.iter().map(|attribute| &attribute.get_annotations().origin);
            change.reason == Some(Reason::Triggered)
                || origins.any(|origin| matches!(origin, Some(ValueOrigin::Resource(_))))
        };
        let is_independent = |change: &&Change| {
            (matches!(change.action, Action::Replace | Action::Update) || change.get_annotations().reverts_drift)
                && !has_upstream(change)
        };
        let table = self.independent_by_module.get_or_init(|| {
            let changes = self.get_planned_changes().iter().filter(is_independent);
            build_table(changes.flat_map(|change| [(None, change), (Some(change.address.module()), change)]))
        });
        table.get(&module).map_or(&[], Vec::as_slice)
    }
}

fn build_table<'a, Key: Eq + Hash>(pairs: impl Iterator<Item = (Key, &'a Change)>) -> HashMap<Key, Vec<&'a Change>> {
    let mut table: HashMap<Key, Vec<&Change>> = HashMap::default();
    for (key, change) in pairs {
        let changes = table.entry(key).or_default();
        if changes.len() < MAX_CHANGES_PER_KEY && changes.last().is_none_or(|last| last.address != change.address) {
            changes.push(change);
        }
    }
    table
}
