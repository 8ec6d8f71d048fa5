//! Derives the changes that one command made from the states before and after it.

use foldhash::{HashMap, HashSet};
use itertools::{EitherOrBoth, Itertools};
use tfchurn_formats::Address;
use tfchurn_formats::plan::{Action, Reason};

use crate::facts::state::get_identity_rule;
use crate::facts::state::{Delta, Identity};
use crate::facts::{AttributeChange, Change};

/// The deltas at one address over all the writes of a command, oldest first.
struct NetDelta<'a> {
    address: &'a Address,
    deltas: &'a [&'a Delta],
    before: Option<&'a Identity>,
    after: Option<&'a Identity>,
}

impl<'a> NetDelta<'a> {
    fn new(deltas: &'a [&'a Delta]) -> Self {
        let (first, last) = (deltas[0], deltas[deltas.len() - 1]);
        Self { address: &first.address, deltas, before: first.before.as_ref(), after: last.after.as_ref() }
    }

    fn is_replaced(&self, is_locked: bool) -> bool {
        let Some((before, after)) = self.before.zip(self.after) else { return false };
        match before.identity_attributes_differ(after) {
            Some(true) => true,
            Some(false) if !get_identity_rule(self.address.resource_type()).may_repeat => false,
            // An apply taints only an object that it made. Outside a lock, it may be `taint` or `untaint`.
            _ => {
                self.deltas.iter().any(|delta| delta.deposed || delta.id_changed || delta.after.is_none())
                    || (is_locked && before.tainted != after.tainted)
            }
        }
    }

    fn merge_attributes(&self) -> Vec<AttributeChange> {
        let lists = self.deltas.iter().map(|delta| delta.attributes.clone());
        let merged = lists.reduce(|earlier, later| {
            let pairs = earlier.into_iter().merge_join_by(later, |earlier, later| earlier.path.cmp(&later.path));
            let changes = pairs.map(|pair: EitherOrBoth<_>| {
                pair.reduce(|earlier, later| AttributeChange { before: earlier.before, ..later })
            });
            changes.filter(|change| change.before != change.after).collect()
        });
        merged.unwrap_or_default()
    }
}

/// Lists the net changes of one command's `deltas`, by address. A move is one change, at its new address.
pub fn list_state_changes<'a>(deltas: impl Iterator<Item = &'a Delta>, is_locked: bool) -> Vec<Change> {
    let deltas: Vec<&Delta> = deltas.sorted_by(|a, b| a.address.cmp(&b.address)).collect();
    let net_deltas: Vec<_> = deltas.chunk_by(|a, b| a.address == b.address).map(NetDelta::new).collect();
    let move_sources = find_move_sources(&net_deltas);
    let moved_away: HashSet<&Address> = move_sources.values().copied().collect();
    let changes = net_deltas.iter().filter_map(|net| {
        let before = net.before.filter(|_| !moved_away.contains(net.address));
        let (attributes, moved_from) = (net.merge_attributes(), move_sources.get(net.address));
        let action = match (before, net.after) {
            _ if moved_from.is_some() => Action::Move,
            (None, None) => return None,
            (None, Some(_)) => Action::Create,
            (Some(_), None) => Action::Delete,
            _ if net.is_replaced(is_locked) => Action::Replace,
            _ if attributes.is_empty() => return None,
            _ => Action::Update,
        };
        Some(Change {
            reason: before.filter(|before| before.tainted && action == Action::Replace).map(|_| Reason::Tainted),
            moved_from: moved_from.copied().cloned(),
            instance_fingerprint: before.and_then(|before| before.instance_fingerprint),
            attributes: if action == Action::Move { Vec::new() } else { attributes },
            dependencies: net.deltas.last().map(|delta| delta.dependencies.clone()).unwrap_or_default(),
            ..Change::new(net.address.clone(), action)
        })
    });
    changes.collect()
}

/// Maps the new address of each moved object to its old one.
///
/// A unique marker at another address proves a move. An id that is built from arguments does so only if the old
/// address is now empty and the new one was empty, since an index shift passes such ids from one instance to the next.
fn find_move_sources<'a>(net_deltas: &[NetDelta<'a>]) -> HashMap<&'a Address, &'a Address> {
    // The addresses that each object left and arrived at. `Some(None)` stands for more than one.
    let mut addresses: HashMap<_, [Option<Option<&Address>>; 2]> = HashMap::default();
    addresses.reserve(2 * net_deltas.len());
    for net in net_deltas {
        let is_exchanged = net.before.zip(net.after).is_none_or(|(before, after)| {
            before.identity_attributes_differ(after) == Some(true)
                && !get_identity_rule(net.address.resource_type()).may_repeat
        });
        for (side, identity) in [net.before, net.after].into_iter().enumerate().filter(|_| is_exchanged) {
            if let Some(identity) =
                identity.filter(|identity| identity.id.is_some() || !identity.identity_attributes.is_empty())
            {
                let address = &mut addresses.entry((identity.id, &identity.identity_attributes)).or_default()[side];
                *address = Some(address.is_none().then_some(net.address));
            }
        }
    }
    addresses.into_values().filter_map(|[from, to]| Some((to??, from??))).collect()
}
