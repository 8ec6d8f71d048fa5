//! Selects the unchanged instances of a block with a changed one. The `moved` blocks for an index shift must name them.

use foldhash::HashSet;
use itertools::Itertools;

use super::{Action, Plan};
use crate::{Address, Path, ReadError, Step, Value};

fn has_index(address: &Address) -> bool {
    address.indexed_levels().next().is_some()
}

impl Plan {
    /// Fills `unchanged_instances` from the no-ops in `unchanged`. `decode` returns the attributes and sensitive paths
    /// of an instance, and is called only for the selected ones.
    pub(super) fn add_unchanged_instances<T>(
        &mut self,
        unchanged: Vec<(Address, T)>,
        decode: impl Fn(T) -> Result<(Value, Vec<Path>), ReadError>,
    ) -> Result<(), ReadError> {
        let changed = self.changes.iter().filter(|change| matches!(change.action, Action::Replace | Action::Update));
        let changed = changed.map(|change| &change.address).filter(|address| has_index(address));
        let blocks: HashSet<_> = changed.filter(|_| !unchanged.is_empty()).map(Address::block).collect();
        let is_selected =
            |address: &Address| !blocks.is_empty() && has_index(address) && blocks.contains(&address.block());
        for (address, encoded) in unchanged.into_iter().filter(|(address, _)| is_selected(address)) {
            let (mut attributes, sensitive) = decode(encoded)?;
            mask_paths(&mut attributes, sensitive.iter().map(|path| &path.0[..]).collect());
            self.unchanged_instances.push((address, attributes));
        }
        self.unchanged_instances.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(())
    }
}

/// Replaces the parts of `value` at `paths` with a placeholder.
fn mask_paths(value: &mut Value, paths: Vec<&[Step]>) {
    if paths.iter().any(|steps| steps.is_empty()) {
        *value = Value::Sensitive;
    }
    let mut paths_by_step = paths.into_iter().filter_map(<[Step]>::split_first).into_group_map();
    let mut descend =
        |step, inner: &mut Value| paths_by_step.remove(&step).map_or((), |paths| mask_paths(inner, paths));
    match value {
        Value::List(items) => items.iter_mut().enumerate().for_each(|(index, item)| descend(Step::Index(index), item)),
        Value::Map(entries) => entries.iter_mut().for_each(|(key, inner)| descend(Step::Key(key.clone()), inner)),
        _ => {}
    }
}
