//! The result of listing a source, in terms that all backends share.

use std::collections::BTreeMap;

use compact_str::CompactString;
use tfchurn_analysis::facts::Millis;

use super::selection::{Selection, is_in_source};

/// Identifies a version of one object, or an operation of one workspace. Only its source interprets the text.
pub type VersionId = CompactString;

/// One version of an object. Its bytes never change.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Version {
    pub id: VersionId,
    pub created: Millis,
    /// Orders versions with equal `created`. Unlike `id`, it may differ between two listings.
    pub sequence: i64,
    /// When it was overwritten or deleted. It is `None` for the live version.
    pub ended: Option<Millis>,
    pub size: u64,
    /// Whatever else the source needs for a download, such as a storage class. Only the source interprets it.
    pub details: Option<Box<str>>,
}

impl Version {
    pub fn sort_key(&self) -> (Millis, i64) {
        (self.created, self.sequence)
    }
}

/// One command that locked a workspace, such as a plan or an apply. The fields match those of [`Version`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Operation {
    pub id: VersionId,
    pub started: Millis,
    pub sequence: i64,
    /// When the lock was released. It is `None` while the lock is held.
    pub ended: Option<Millis>,
    /// The size of the lock in bytes.
    pub size: u64,
    pub details: Option<Box<str>>,
}

impl Operation {
    pub fn sort_key(&self) -> (Millis, i64) {
        (self.started, self.sequence)
    }

    /// For a backend that stores locks as objects, where each version of the lock object is one operation.
    pub(super) fn from_lock_version(Version { id, created, sequence, ended, size, details }: Version) -> Self {
        Self { id, started: created, sequence, ended, size, details }
    }

    /// The inverse of [`Self::from_lock_version`].
    pub(super) fn to_lock_version(&self) -> Version {
        let Self { id, started, sequence, ended, size, details } = self.clone();
        Version { id, created: started, sequence, ended, size, details }
    }
}

/// The versions of each object, oldest first, by URL.
pub type ObjectVersions = BTreeMap<String, Vec<Version>>;

/// The state versions and operations of one workspace, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct WorkspaceListing {
    pub states: Vec<Version>,
    pub operations: Vec<Operation>,
    /// When the listing ended.
    pub listed_at: Millis,
}

impl WorkspaceListing {
    /// The listing of a workspace that does not exist now.
    pub(super) fn empty() -> Self {
        Self { listed_at: get_current_time(), ..Self::default() }
    }

    /// The number of state versions and operations.
    pub fn count_entries(&self) -> usize {
        self.states.len() + self.operations.len()
    }
}

pub(super) fn get_current_time() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListMode {
    AllVersions,
    /// Only live versions and running operations are needed. A source without a page size may return more.
    LiveOnly,
}

/// Decides which objects a listing contains, and which of them are states.
#[derive(Clone, Copy)]
pub struct ListFilter<'a> {
    pub selection: &'a Selection,
    /// Whether the object at a URL is known to be a state, whatever its name.
    pub is_known_state: &'a (dyn Fn(&str) -> bool + Sync),
}

#[derive(Debug, Default)]
pub struct SourceListing {
    /// By state URL.
    pub workspaces: BTreeMap<String, WorkspaceListing>,
    /// The objects that are neither states nor locks. They may be plans or logs.
    pub other_objects: ObjectVersions,
    /// The number of listed versions, including those that the filter dropped. It estimates the cost of a listing.
    pub version_count: usize,
    pub live_version_count: usize,
    pub unlisted: Vec<UnlistedPath>,
    /// What limits the visible history. It is complete only with [`ListMode::AllVersions`].
    pub notices: Vec<String>,
}

impl SourceListing {
    /// The number of state versions and operations that have ended.
    pub(super) fn count_noncurrent_versions(&self) -> usize {
        let count = |workspace: &WorkspaceListing| {
            workspace.states.iter().filter(|version| version.ended.is_some()).count()
                + workspace.operations.iter().filter(|operation| operation.ended.is_some()).count()
        };
        self.workspaces.values().map(count).sum()
    }
}

/// A part of a source that could not be listed. The workspaces in it must not be treated as deleted.
#[derive(Debug, thiserror::Error)]
#[error("cannot list {url}: {reason}")]
pub struct UnlistedPath {
    pub url: String,
    pub reason: String,
    /// The states that `url` may be a version or a lock of.
    pub state_urls: Vec<String>,
}

impl UnlistedPath {
    /// Whether versions or operations of `state_url` may be missing from the listing.
    pub fn affects_workspace(&self, state_url: &str) -> bool {
        is_in_source(state_url, &self.url) || self.state_urls.iter().any(|url| url == state_url)
    }
}
