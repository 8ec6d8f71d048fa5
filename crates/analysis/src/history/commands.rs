//! Groups state writes under the locks that cover them.

use tfchurn_formats::lock::{Lock, LockOperation};

use super::{LockEntry, StateEntry};
use crate::facts::Millis;

/// One finished Terraform command: a lock with its writes, or a single write that no lock covers.
pub struct Command<'a> {
    pub start: Millis,
    pub end: Millis,
    pub lock: Option<&'a Lock>,
    pub writes: &'a [StateEntry],
}

impl<'a> Command<'a> {
    fn from_unlocked_write(write: &'a StateEntry) -> Self {
        Self { start: write.created, end: write.created, lock: None, writes: std::slice::from_ref(write) }
    }

    pub fn get_operation(&self) -> Option<LockOperation> {
        self.lock.map(Lock::classify_operation)
    }
}

/// Lists the commands that ended before `limit`, in order. The list stops at a lock that is still held.
pub fn list_commands<'a>(states: &'a [StateEntry], locks: &'a [LockEntry], limit: Option<Millis>) -> Vec<Command<'a>> {
    let limit = limit.unwrap_or(Millis::MAX);
    let mut writes = &states[..states.partition_point(|entry| entry.created < limit)];
    let mut commands = Vec::new();
    let mut locks = locks.iter().filter_map(|entry| Some((entry, entry.lock.as_ref().ok()?))).peekable();
    while let Some((entry, lock)) = locks.next().filter(|(entry, _)| entry.created < limit) {
        let unlocked_count = writes.partition_point(|write| write.created < entry.created || write.is_baseline);
        commands.extend(writes.split_off(..unlocked_count).into_iter().flatten().map(Command::from_unlocked_write));
        // A lock whose release was never seen ended when the next one was taken, at the latest.
        let next_start = locks.peek().map(|(next, _)| next.created);
        let end = entry.ended.into_iter().chain(next_start).min().filter(|end| *end < limit);
        match (end, lock.classify_operation()) {
            (Some(end), LockOperation::Plan) => {
                commands.push(Command { start: entry.created, end, lock: Some(lock), writes: &[] })
            }
            (Some(end), _) => {
                let covered =
                    writes.split_off(..writes.partition_point(|write| write.created <= end)).unwrap_or_default();
                commands.push(Command { start: entry.created, end, lock: Some(lock), writes: covered });
            }
            (None, LockOperation::Plan) => {}
            (None, _) => return commands,
        }
    }
    commands.extend(writes.iter().map(Command::from_unlocked_write));
    commands
}
