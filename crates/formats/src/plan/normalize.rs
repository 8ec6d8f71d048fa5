//! The conversions that all plan decoders share, so that each format of one plan gives an equal [`Plan`].

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{Action, Change, Plan, PlanFormat, Reason};
use crate::{Address, Path, Step, Value};

impl Change {
    /// Creates a change with no reason and no values.
    pub fn new(address: Address, action: Action) -> Self {
        Self {
            address,
            action,
            reason: None,
            moved_from: None,
            keeps_object: false,
            before: Value::Null,
            after: Value::Null,
            replace_paths: Vec::new(),
            sensitive_paths: Vec::new(),
            reformatted_paths: Vec::new(),
        }
    }
}

impl Action {
    /// Returns the action of a change that leaves the object as it is, or `None` for a plain no-op.
    pub(super) fn from_no_op(is_imported: bool, is_moved: bool) -> Option<Self> {
        is_imported.then_some(Self::Import).or(is_moved.then_some(Self::Move))
    }
}

impl Reason {
    /// Parses the `action_reason` of a JSON plan, or the shorter `reason` of a stream.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        Some(match name.split_once("_because_").map_or(name, |(_, cause)| cause) {
            "" => return None,
            "tainted" => Self::Tainted,
            "replace_by_request" | "requested" => Self::Requested,
            "cannot_update" => Self::CannotUpdate,
            "replace_by_triggers" | "replace_triggered_by" => Self::Triggered,
            "no_resource_config" | "no_module" | "no_move_target" => Self::NotInConfiguration,
            "wrong_repetition" => Self::WrongRepetition,
            "count_index" => Self::IndexOutOfRange,
            "each_key" => Self::KeyNotInMap,
            "config_unknown" => Self::ConfigurationUnknown,
            "dependency_pending" => Self::DependencyPending,
            _ => Self::Other,
        })
    }
}

/// Subtracts the cost of a step with `key` from the `budget_bytes` of a path. `None` means that the path must end
/// before the step. Each path copies its ancestors' keys, so without a limit, memory is quadratic in the input.
pub(super) fn subtract_step_cost(budget_bytes: usize, key: &str) -> Option<usize> {
    budget_bytes.checked_sub(size_of::<Step>() + key.len())
}

pub(super) const MAX_PATH_BYTES: usize = 2048;

/// Converts `keys` to a path. It ends at [`MAX_PATH_BYTES`], or before a set element, whose key is its whole value.
pub(super) fn build_path(keys: impl IntoIterator<Item = Value>) -> Path {
    let steps = keys.into_iter().map_while(|key| key.to_step()).scan(MAX_PATH_BYTES, |budget_bytes, step| {
        *budget_bytes = subtract_step_cost(*budget_bytes, if let Step::Key(key) = &step { key } else { "" })?;
        Some(step)
    });
    Path(steps.collect())
}

impl Plan {
    /// Sorts and deduplicates the lists, and completes `prior_instances`. Decoders fill that with the addresses after
    /// any move, and include the `imported` objects, which are refreshed although they are not in the state.
    pub(super) fn normalize(mut self, imported: &HashSet<Address>) -> Self {
        if self.format == PlanFormat::Stream {
            separate_deposed_deletes(&mut self);
        }
        self.drift.retain(|change| matches!(change.action, Action::Update | Action::Delete));
        for changes in [&mut self.changes, &mut self.drift] {
            // If an address is listed twice, any other action takes precedence over a delete.
            changes.sort_by(|a, b| {
                (&a.address, a.action == Action::Delete).cmp(&(&b.address, b.action == Action::Delete))
            });
            changes.dedup_by(|a, b| a.address == b.address);
            for change in changes {
                Path::add_terraform_data_outputs(&mut change.sensitive_paths);
                for paths in [&mut change.replace_paths, &mut change.sensitive_paths, &mut change.reformatted_paths] {
                    paths.sort();
                    paths.dedup();
                }
            }
        }
        self.deposed.sort();
        self.deposed.dedup();
        self.deferred_reads.sort_by(|a, b| a.0.cmp(&b.0));

        let get_prior_id = |change: &Change| (change.address.clone(), change.before.get("id").clone());
        let existing = self.changes.iter().filter(|change| !matches!(change.action, Action::Create | Action::Import));
        let mut prior: Vec<_> =
            self.drift.iter().map(get_prior_id).chain(self.prior_instances).chain(existing.map(get_prior_id)).collect();
        prior.retain(|(address, _)| !imported.contains(address));
        let changes = self.drift.iter().chain(&self.changes);
        let moves: HashMap<_, _> =
            changes.filter_map(|change| Some((&change.address, change.moved_from.as_ref()?))).collect();
        for (address, id) in &mut prior {
            if let Some(&old) = moves.get(address) {
                *address = old.clone();
            }
            if id.as_text().is_none() {
                *id = Value::Null;
            }
        }
        prior.sort_by(|a, b| (&a.0, a.1.is_empty()).cmp(&(&b.0, b.1.is_empty())));
        prior.dedup_by(|a, b| a.0 == b.0);
        self.prior_instances = prior;
        self
    }
}

/// Moves the deletes of deposed objects from `plan.changes` to `plan.deposed`.
///
/// A stream has no deposed keys, but each object has one `refresh_start` and at most one `planned_change`. An address
/// has a deposed object if it has two changes, or a delete and more refreshed objects than changes.
fn separate_deposed_deletes(plan: &mut Plan) {
    let refresh_counts = plan.prior_instances.iter().map(|(address, _)| address).counts();
    let by_address = std::mem::take(&mut plan.changes).into_iter().into_group_map_by(|change| change.address.clone());
    for (address, mut changes) in by_address {
        // The delete of a deposed object has no reason.
        let may_be_deposed = |change: &Change| change.action == Action::Delete && change.reason.is_none();
        changes.sort_by_key(may_be_deposed);
        let is_current_unchanged = refresh_counts.get(&address).is_some_and(|count| *count > changes.len());
        if changes.last().is_some_and(may_be_deposed) && (changes.len() > 1 || is_current_unchanged) {
            plan.deposed.push(address);
        }
        let current = changes.into_iter().next();
        plan.changes.extend(current.filter(|change| !(is_current_unchanged && may_be_deposed(change))));
    }
}
