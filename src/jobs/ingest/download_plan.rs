//! Compares a workspace's listing with its ledger, and decides what to download. It does no I/O.

use foldhash::{HashMap, HashSet};
use tfchurn_analysis::facts::Millis;
use tfchurn_analysis::history::{EntryKey, SkipReason};

use crate::source::{Operation, Version, VersionId, WorkspaceListing};
use crate::store::{IngestInput, LedgerIndex, StateVersion, StoredOperation};

pub struct DownloadOptions<'a> {
    /// The `--since` cutoff.
    pub since: Option<Millis>,
    /// Access has changed, so the versions that were denied are tried again.
    pub retries_denied: bool,
    /// Whether the version or operation with this key and these details must not be downloaded.
    pub is_restricted: &'a (dyn Fn(EntryKey, Option<&str>) -> bool + Sync),
}

#[derive(Default)]
pub struct DownloadPlan<'a> {
    /// Earlier versions are not read, except for the state that the first later one is compared with.
    pub cutoff: Millis,
    pub operations: Vec<&'a Operation>,
    /// Stored operations that have ended since.
    pub ended_operations: Vec<(EntryKey, StoredOperation)>,
    pub states: Vec<&'a Version>,
    /// The stored version before `states`, if it can still be downloaded.
    pub base: Option<&'a Version>,
    /// `states` includes stored versions, because an older one has appeared or `reread` was requested.
    pub is_rewind: bool,
}

/// Gives each listed version and operation the key under which its id is stored, and each new one a key of its own.
/// A source may use a position as the sequence, and positions shift when versions expire.
pub fn adopt_stored_keys(listing: &mut WorkspaceListing, ledger: &LedgerIndex) {
    let stored_states = ledger.states.iter().map(|(key, stored)| (&stored.id, *key)).collect();
    assign_keys(&mut listing.states, &stored_states, |version| {
        (&version.id, &mut version.created, &mut version.sequence)
    });
    listing.states.sort_by_key(Version::sort_key);
    let stored_operations = ledger.operations.iter().map(|(key, stored)| (&stored.id, *key)).collect();
    assign_keys(&mut listing.operations, &stored_operations, |new| (&new.id, &mut new.started, &mut new.sequence));
    listing.operations.sort_by_key(Operation::sort_key);
}

fn assign_keys<T>(
    listed: &mut Vec<T>,
    stored_keys: &HashMap<&VersionId, EntryKey>,
    get_fields: impl Fn(&mut T) -> (&VersionId, &mut Millis, &mut i64),
) {
    let (taken_keys, mut seen_ids): (HashSet<_>, _) = (stored_keys.values().collect(), HashSet::default());
    let mut previous = (Millis::MIN, i64::MIN);
    listed.retain_mut(|entry| {
        let (id, created, sequence) = get_fields(entry);
        if let Some(key) = stored_keys.get(id) {
            (*created, *sequence) = *key;
        } else {
            if previous.0 == *created {
                *sequence = (*sequence).max(previous.1.saturating_add(1));
            }
            while taken_keys.contains(&(*created, *sequence)) {
                *sequence += 1;
            }
        }
        previous = (*created, *sequence);
        seen_ids.insert(id.clone())
    });
}

impl<'a> DownloadPlan<'a> {
    pub fn new(
        input: &IngestInput,
        ledger: &LedgerIndex,
        listing: &'a WorkspaceListing,
        options: &DownloadOptions<'_>,
    ) -> Self {
        // Stored history stays, and grows without a gap, whatever `--since` is now.
        let first_state = ledger.states.iter().find(|(_, stored)| !stored.is_baseline).map(|(key, _)| key);
        let stored_from = first_state.into_iter().chain(ledger.operations.keys().next()).map(|key| key.0);
        let requested_from =
            stored_from.chain(input.read_since).fold(options.since.unwrap_or(Millis::MIN), Millis::min);
        let mut plan =
            Self { cutoff: input.compacted_through.map_or(requested_from, |time| time + 1), ..Self::default() };
        let is_reread = input.reread_count > 0;
        let should_retry = |reason: &SkipReason, key: EntryKey, details: Option<&str>| {
            let may_have_changed = match reason {
                SkipReason::Disallowed => true,
                SkipReason::Denied(_) => options.retries_denied,
                _ => false,
            };
            (is_reread || may_have_changed) && !(options.is_restricted)(key, details)
        };
        plan.add_operations(ledger, listing, input.thinned_through, &should_retry);
        let cutoff = plan.cutoff;
        let needs_download = |version: &Version| match ledger.states.get(&version.sort_key()) {
            None => true,
            Some(StateVersion { skip_reason: Some(reason), .. }) => {
                should_retry(reason, version.sort_key(), version.details.as_deref())
            }
            Some(stored) => is_reread || stored.is_baseline && version.created >= cutoff,
        };
        plan.add_states(ledger, listing, options, &needs_download);
        plan
    }

    fn add_operations(
        &mut self,
        ledger: &LedgerIndex,
        listing: &'a WorkspaceListing,
        thinned_through: Option<Millis>,
        should_retry: &dyn Fn(&SkipReason, EntryKey, Option<&str>) -> bool,
    ) {
        for operation in
            listing.operations.iter().filter(|listed| listed.ended.is_none_or(|ended| ended >= self.cutoff))
        {
            let (key, details) = (operation.sort_key(), operation.details.as_deref());
            match ledger.operations.get(&key) {
                Some(stored) if !stored.lock.as_ref().is_err_and(|reason| should_retry(reason, key, details)) => {
                    if stored.ended != operation.ended {
                        self.ended_operations.push((key, StoredOperation { ended: operation.ended, ..stored.clone() }));
                    }
                }
                None if Some(operation.started) <= thinned_through => {}
                _ => self.operations.push(operation),
            }
        }
        // Without versioning, a lock that is released leaves nothing behind.
        for (key, stored) in ledger.operations.iter().filter(|(_, stored)| stored.ended.is_none()) {
            if listing.operations.binary_search_by_key(key, Operation::sort_key).is_err() {
                let ended = Some(listing.listed_at.max(key.0));
                self.ended_operations.push((*key, StoredOperation { ended, ..stored.clone() }));
            }
        }
    }

    fn add_states(
        &mut self,
        ledger: &LedgerIndex,
        listing: &'a WorkspaceListing,
        options: &DownloadOptions<'_>,
        needs_download: &dyn Fn(&Version) -> bool,
    ) {
        let listed = &listing.states;
        let read_keys = || ledger.states.iter().filter(|(_, stored)| stored.was_read()).map(|(key, _)| *key);
        let was_read = |version: &Version| ledger.states.get(&version.sort_key()).is_some_and(StateVersion::was_read);
        // Nothing can be read again up to a stored version that is no longer available, nor can the next stored one,
        // since its deltas are against that version.
        let last_lost = read_keys().rfind(|key| {
            let found = listed.binary_search_by_key(key, Version::sort_key).ok();
            found.is_none_or(|index| (options.is_restricted)(*key, listed[index].details.as_deref()))
        });
        let baseline_index = listed.partition_point(|version| version.created < self.cutoff).saturating_sub(1);
        let usable =
            &listed[baseline_index.max(listed.partition_point(|version| Some(version.sort_key()) <= last_lost))..];
        let search_start = last_lost.and_then(|_| usable.iter().position(was_read)).map_or(0, |index| index + 1);
        let first = (search_start..usable.len()).find(|index| needs_download(&usable[*index])).unwrap_or(usable.len());
        self.base = usable[..first].iter().rfind(|version| was_read(version));
        self.states = usable[first..].iter().filter(|version| was_read(version) || needs_download(version)).collect();
        self.is_rewind = self.states.first().is_some_and(|first| read_keys().next_back() >= Some(first.sort_key()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_of_one_second_keep_their_order_when_positions_shift() {
        let stored = |id: &str| StateVersion { id: id.into(), is_baseline: false, skip_reason: None, facts: None };
        let states = [((1000, 0), stored("a")), ((1000, 1), stored("b")), ((1000, 2), stored("c"))].into();
        // The version `a` has expired, so `d` is listed at the position that `c` is stored under.
        let listed = (0..).zip(["b", "c", "d"]);
        let listed =
            listed.map(|(sequence, id)| Version { id: id.into(), created: 1000, sequence, ..Version::default() });
        let mut listing = WorkspaceListing { states: listed.collect(), ..WorkspaceListing::default() };
        adopt_stored_keys(&mut listing, &LedgerIndex { states, ..LedgerIndex::default() });
        let actual: Vec<_> = listing.states.iter().map(|version| (version.id.as_str(), version.sequence)).collect();
        assert_eq!(actual, [("b", 1), ("c", 2), ("d", 3)]);
    }
}
