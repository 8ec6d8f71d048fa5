//! Reconciles the changes that state shows for a run with its log, its applied plan, or the run before it.

use std::collections::BTreeMap;

use itertools::Itertools;
use tfchurn_formats::Address;
use tfchurn_formats::plan::Action;

use super::matcher::StoredPlan;
use super::run::MergedPlan;
use super::score::has_planned_values;
use crate::facts::{ApplyRecord, Change};

fn set_action(changes: &mut BTreeMap<Address, Change>, address: &Address, action: Action) {
    changes.entry(address.clone()).or_insert_with(|| Change::new(address.clone(), action)).action = action;
}

/// Adds the steps of `log` to `changes`. `is_certain` says that the log is certain to be this run's, and `existed`
/// whether the state before the run had an object at an address.
pub fn merge_apply_log(
    changes: &mut BTreeMap<Address, Change>,
    log: &ApplyRecord,
    is_certain: bool,
    existed: impl Fn(&Address) -> bool,
) {
    if is_certain && log.succeeded {
        // The refresh found an object that something else had replaced.
        let unlogged = changes.values_mut().filter(|change| !log.has_completed(&change.address));
        unlogged.filter(|change| change.action == Action::Replace).for_each(|change| change.action = Action::Update);
    }
    for (address, done) in &log.completed_actions {
        match (done, changes.get(address).map(|change| change.action)) {
            (Action::Replace, observed) if observed != Some(Action::Create) => {
                set_action(changes, address, Action::Replace)
            }
            (Action::Create, None | Some(Action::Update)) if existed(address) => {
                set_action(changes, address, Action::Replace)
            }
            (Action::Delete, None) if existed(address) => {}
            (_, None) => set_action(changes, address, *done),
            _ => {}
        }
    }
}

/// Adds the changes of the applied plan that leave no trace in state, and corrects those that the plan explains.
pub fn merge_applied_plan(
    changes: &mut BTreeMap<Address, Change>,
    applied: &MergedPlan<'_>,
    log: Option<&ApplyRecord>,
    failed: bool,
) {
    let (plan, has_log) = (&applied.plan, log.is_some());
    let is_listed = |list: fn(&StoredPlan) -> &Vec<Address>, address: &Address| {
        applied.files.iter().any(|file| list(file).binary_search(address).is_ok())
    };
    for change in changes.values_mut().filter(|change| change.action == Action::Replace) {
        let is_planned = plan
            .find_change(&change.address)
            .is_some_and(|planned| matches!(planned.action, Action::Replace | Action::Create));
        if !is_planned && is_listed(|file| &file.record.drifted_addresses, &change.address) {
            change.action = Action::Update;
        }
    }
    for planned in &plan.changes {
        let (address, observed) = (&planned.address, changes.get(&planned.address));
        let observed_action = observed.map(|observed| observed.action);
        let is_replacement = planned.action == Action::Replace
            || (planned.action == Action::Create && is_listed(|file| &file.record.recreated_addresses, address));
        // After a failure, only a trace in the state or a line in the log shows what was done.
        let is_done = match (observed_action, has_planned_values(planned, observed)) {
            (Some(Action::Delete), _) => false,
            (Some(Action::Create), _) => true,
            _ if has_log => false,
            (Some(Action::Move), _) => !failed,
            (_, shown) => shown.unwrap_or(!failed),
        };
        if is_replacement && is_done {
            set_action(changes, address, Action::Replace);
        } else if planned.action == Action::Update && observed_action.is_none() && !has_log && !failed {
            set_action(changes, address, Action::Update);
        } else if (planned.action, observed_action) == (Action::Update, Some(Action::Update))
            && log.is_some_and(|log| !log.succeeded && !log.has_completed(address))
        {
            // Many providers store the new values although the API refused them.
            changes.remove(address);
        }
    }
    for (to, from) in plan.changes.iter().filter_map(|planned| Some((&planned.address, planned.moved_from.as_ref()?))) {
        let moved = changes.entry(to.clone()).or_insert_with(|| Change::new(to.clone(), Action::Move));
        moved.moved_from = Some(from.clone());
        let planned = |address| plan.find_change(address).map(|planned| planned.action);
        if moved.action == Action::Create || (moved.action == Action::Replace && planned(to) != Some(Action::Replace)) {
            moved.action = Action::Move;
        }
        // What state shows at the old address is the move itself, or a new resource that took its name.
        match planned(from) {
            None => drop(changes.remove(from)),
            Some(Action::Create) => set_action(changes, from, Action::Create),
            Some(_) => {}
        }
    }
}

/// Merges a delete and a create in `changes` into a move, if `log` shows a replacement at the new address and no step
/// at the old one.
pub fn merge_logged_moves(changes: &mut BTreeMap<Address, Change>, log: &ApplyRecord) {
    const MAX_CANDIDATES: usize = 256;
    let get_type_and_key = |address: &Address| (address.resource_type().to_owned(), address.key());
    let vacated =
        changes.values().filter(|change| change.action == Action::Delete && !log.has_completed(&change.address));
    let mut vacated = vacated.map(|change| change.address.clone()).into_group_map_by(get_type_and_key);
    for (to, _) in log.completed_actions.iter().filter(|done| done.1 == Action::Replace) {
        if let Some(change) = changes.get_mut(to).filter(|change| change.action == Action::Create)
            && let Some(sources) = vacated.get_mut(&get_type_and_key(to))
        {
            change.action = Action::Replace;
            let candidates =
                sources.iter().take(MAX_CANDIDATES).positions(|from| sources.len() == 1 || from.name() == to.name());
            if let Ok(only) = candidates.exactly_one() {
                let from = change.moved_from.insert(sources.swap_remove(only)).clone();
                changes.remove(&from);
            }
        }
    }
}

/// A resource that is replaced as its module moves keeps no id, so state shows a delete and a create. Merges those
/// into a move if the rest of the module moved, and `previous_changes` replaced the resource too.
pub fn infer_module_moves(changes: &mut BTreeMap<Address, Change>, previous_changes: &[Change]) {
    let moves = changes.values().filter_map(|change| Some((change.moved_from.as_ref()?, &change.address)));
    let modules: BTreeMap<&str, &str> = moves
        .filter(|(from, to)| from.within_module() == to.within_module() && !from.module().is_empty())
        .map(|(from, to)| (from.module(), to.module()))
        .collect();
    if modules.is_empty() {
        return;
    }
    let has_action = |address: &Address, action| changes.get(address).is_some_and(|change| change.action == action);
    let replaced =
        previous_changes.iter().filter(|change| change.action == Action::Replace).map(|change| &change.address);
    let moved = replaced.filter(|from| has_action(from, Action::Delete)).filter_map(|from| {
        let to = Address::parse(&format!("{}.{}", modules.get(from.module())?, from.within_module()))?;
        has_action(&to, Action::Create).then_some((from, to))
    });
    for (from, to) in moved.collect::<Vec<_>>() {
        changes.remove(from);
        changes.insert(to.clone(), Change { moved_from: Some(from.clone()), ..Change::new(to, Action::Replace) });
    }
}
