//! Finds breaks in a workspace's sequence of versions: copies of earlier versions, and serials that were never read.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::{Range, RangeInclusive};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use tfchurn_formats::Address;
use tfchurn_formats::lock::Lock;

use super::LockEntry;
use super::commands::Command;
use crate::facts::Millis;
use crate::facts::state::{Identity, StateFacts};

/// Terraform writes a lock within `-lock-timeout` of the time in it. A copy of the lock is written later than that.
const MAX_LOCK_DELAY: Millis = 3600 * 1000;

/// State versions that were written, and deleted before tfchurn listed them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SerialGap {
    pub first_serial: u64,
    pub last_serial: u64,
    /// The creation times of the readable versions before and after the gap.
    pub start: Millis,
    pub end: Millis,
}

/// What the detection of copies and gaps remembers of the commands that it has seen.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SerialHistory {
    /// The end of the last of those commands.
    pub through: Option<Millis>,
    /// By lineage.
    pub highest_serials: BTreeMap<String, u64>,
    pub has_locks: bool,
    /// How often the serial rose by 1.
    pub increment_count: u64,
    /// How often it rose by more, where that was not taken as a gap.
    pub jump_count: u64,
    /// The number of unreadable versions since the last readable one.
    pub unreadable_count: u64,
}

/// The breaks in a list of commands.
pub struct Discontinuities {
    /// The indexes of the commands that only copy an earlier state version.
    pub copies: HashSet<usize>,
    /// Oldest first, each with the indexes of the commands inside it.
    pub gaps: Vec<(SerialGap, Range<usize>)>,
}

/// Whether `entry` could be a copy of a lock that was created up to `time`.
pub fn may_copy_lock_before(entry: &LockEntry, time: Millis) -> bool {
    let requested_at = entry.lock.as_ref().ok().and_then(|lock| lock.requested_at).map(|at| at.as_millisecond());
    requested_at.is_some_and(|requested_at| requested_at <= time || entry.created - requested_at > MAX_LOCK_DELAY)
}

/// Removes the copies that restoring a bucket makes from `locks`.
pub fn remove_copied_locks(locks: &mut Vec<LockEntry>, history_from: Option<Millis>, compacted_until: Option<Millis>) {
    // The locks up to this time were compacted, or stored without `requested_at`, so a copy has no original to equal.
    let last_incomparable =
        locks.iter().rfind(|entry| entry.lock.as_ref().is_ok_and(|lock| lock.requested_at.is_none()));
    let incomparable: RangeInclusive<_> = history_from.map(|from| from.saturating_sub(MAX_LOCK_DELAY))
        ..=last_incomparable.map(|entry| entry.created).max(compacted_until);
    let mut seen = HashSet::default();
    locks.retain(|entry| {
        let Ok(Lock { requested_at: Some(requested_at), operation, who }) = &entry.lock else { return true };
        let time = requested_at.as_millisecond();
        let is_incomparable_copy = entry.created - time > MAX_LOCK_DELAY && incomparable.contains(&Some(time));
        seen.insert((*requested_at, operation.clone(), who.clone())) && !is_incomparable_copy
    });
}

fn list_readable_writes<'a>(commands: &[Command<'a>]) -> impl Iterator<Item = (usize, Millis, &'a StateFacts)> {
    commands.iter().enumerate().flat_map(|(index, command)| {
        command.writes.iter().filter_map(move |write| Some((index, write.created, write.facts.as_ref().ok()?)))
    })
}

impl SerialHistory {
    /// Finds the breaks in `commands`, which must follow those that `self` has seen, and records them as seen.
    pub fn scan_commands(&mut self, commands: &[Command<'_>]) -> Discontinuities {
        let mut copies = self.find_repeated_serials(commands);
        if !copies.is_empty() {
            remove_diverging_writes(commands, &mut copies);
        }
        let gaps = self.find_serial_gaps(commands, &copies);
        self.through = commands.last().map(|command| command.end).or(self.through);
        Discontinuities { copies, gaps }
    }

    /// The indexes of the unlocked writes whose lineage has already reached their serial, as after a restore.
    fn find_repeated_serials(&mut self, commands: &[Command<'_>]) -> HashSet<usize> {
        let mut repeated = HashSet::default();
        for (index, created, facts) in list_readable_writes(commands) {
            match self.highest_serials.get_mut(&facts.lineage) {
                None => _ = self.highest_serials.insert(facts.lineage.clone(), facts.serial),
                Some(highest) if facts.serial > *highest => *highest = facts.serial,
                Some(_) if commands[index].lock.is_none() && Some(created) > self.through => _ = repeated.insert(index),
                Some(_) => {}
            }
        }
        repeated
    }

    /// The jumps in serial that neither an unreadable version nor a push explains.
    ///
    /// The `gcs` backend adds 1 for each write, but the local backend adds more. So a jump is a gap only in a workspace
    /// that has locks, or whose serial has mostly risen by 1.
    fn find_serial_gaps(
        &mut self,
        commands: &[Command<'_>],
        copies: &HashSet<usize>,
    ) -> Vec<(SerialGap, Range<usize>)> {
        self.has_locks |= commands.iter().any(|command| command.lock.is_some());
        let mut gaps = Vec::new();
        let mut previous: Option<(usize, Millis, &StateFacts)> = None;
        for (index, command) in commands.iter().enumerate() {
            let sets_serial = copies.contains(&index) || command.lock.is_some_and(Lock::sets_serial);
            for write in command.writes {
                // The baseline of a window repeats versions that have been seen.
                let is_new = Some(write.created) > self.through;
                let Ok(new) = &write.facts else {
                    self.unreadable_count += u64::from(is_new);
                    continue;
                };
                let skipped_count = if is_new { std::mem::take(&mut self.unreadable_count) } else { 0 };
                let Some((old_index, start, old)) = previous.replace((index, write.created, new)) else { continue };
                if sets_serial || old.lineage != new.lineage {
                    continue;
                }
                match new.serial.saturating_sub(old.serial).saturating_sub(skipped_count) {
                    0 => {}
                    1 => self.increment_count += 1,
                    _ if self.has_locks || self.increment_count > self.jump_count + 1 => {
                        let (first_serial, last_serial) = (old.serial + 1, new.serial - 1);
                        gaps.push((
                            SerialGap { first_serial, last_serial, start, end: write.created },
                            old_index + 1..index,
                        ));
                    }
                    _ => self.jump_count += 1,
                }
            }
        }
        gaps
    }
}

/// Removes from `copies` each write that holds other objects than the earlier versions with the same serial.
fn remove_diverging_writes(commands: &[Command<'_>], copies: &mut HashSet<usize>) {
    let mut hashes_by_serial: HashMap<(&str, u64), HashSet<u64>> = HashMap::default();
    let mut instance_hashes: HashMap<&Address, u64> = HashMap::default();
    let mut state_hash = 0;
    for (index, _, facts) in list_readable_writes(commands) {
        if facts.instances.is_some() {
            instance_hashes.clear();
            state_hash = 0;
        }
        for (address, identity) in list_placements(facts) {
            let new_hash = identity.map_or(0, |identity| {
                FixedState::default().hash_one((address, identity.id, &identity.identity_attributes, identity.tainted))
            });
            state_hash ^= instance_hashes.insert(address, new_hash).unwrap_or(0) ^ new_hash;
        }
        let known_hashes = hashes_by_serial.entry((&facts.lineage, facts.serial)).or_default();
        if known_hashes.insert(state_hash) && known_hashes.len() > 1 {
            copies.remove(&index);
        }
    }
}

/// The object that a version puts at each address: all instances if it lists them, and otherwise those that changed.
pub fn list_placements(facts: &StateFacts) -> impl Iterator<Item = (&Address, Option<&Identity>)> {
    let listed = facts.instances.iter().flatten().map(|(address, identity)| (address, Some(identity)));
    let deltas = facts.deltas.iter().filter(|_| facts.instances.is_none()).flatten();
    listed.chain(deltas.filter(|delta| delta.before != delta.after).map(|delta| (&delta.address, delta.after.as_ref())))
}
