//! How Terraform's `gcs` backend stores a workspace: the state is `NAME.tfstate`, and its lock is `NAME.tflock`.
//!
//! The directory source uses this too, because it reads copies of buckets.

use bytesize::ByteSize;
use compact_str::ToCompactString;
use tfchurn_analysis::facts::Millis;
use tfchurn_formats::content;
use tfchurn_formats::lock::Lock;

use crate::source::listing::get_current_time;
use crate::source::{
    BufferPool, FetchError, ListFilter, ObjectVersions, Operation, Source, SourceListing, Version, WorkspaceListing,
    is_in_source,
};

const STATE_SUFFIX: &str = ".tfstate";
const LOCK_SUFFIX: &str = ".tflock";
const MAX_LOCK_BYTES: u64 = 64 << 10;

pub const UNUSED_LOCK_NOTICE: &str = "it is a lock, but is not used: a lock must lie beside its state, as NAME.tflock";

/// Returns a live version without details. Its id is the decimal `generation`, as in released databases.
pub fn create_version(generation: i64, created: Millis, size: u64) -> Version {
    Version { id: generation.to_compact_string(), created, sequence: generation, ended: None, size, details: None }
}

/// The inverse of [`create_version`].
pub fn parse_generation(version: &Version) -> Result<i64, FetchError> {
    version.id.parse().map_err(|_| FetchError::Failed(format!("the version id {:?} is not a generation", version.id)))
}

pub fn get_lock_url(state_url: &str) -> String {
    format!("{}{LOCK_SUFFIX}", state_url.strip_suffix(STATE_SUFFIX).unwrap_or(state_url))
}

/// If `url` is a lock, returns the two states that it may belong to: `NAME` and `NAME.tfstate`.
pub fn get_state_urls(url: &str) -> Option<[String; 2]> {
    url.strip_suffix(LOCK_SUFFIX).map(|stem| [stem.to_owned(), format!("{stem}{STATE_SUFFIX}")])
}

/// Whether the source `source_url` contains `url`, either as an object or as the lock of a state.
pub fn is_object_in_source(url: &str, source_url: &str) -> bool {
    is_in_source(url, source_url) || (url.ends_with(LOCK_SUFFIX) && url == get_lock_url(source_url))
}

/// Groups `objects` into workspaces and other objects.
pub fn group_objects(mut objects: ObjectVersions, filter: ListFilter<'_>) -> SourceListing {
    let ListFilter { selection, is_known_state } = filter;
    let mut listing = SourceListing {
        version_count: objects.values().map(Vec::len).sum(),
        live_version_count: objects.values().flatten().filter(|version| version.ended.is_none()).count(),
        ..SourceListing::default()
    };
    let empty = WorkspaceListing::empty();
    let locks: Vec<_> = objects.extract_if(.., |url, _| url.ends_with(LOCK_SUFFIX)).collect();
    for (url, versions) in objects.into_iter().filter(|(url, _)| selection.includes(url)) {
        if url.ends_with(STATE_SUFFIX) || is_known_state(&url) {
            listing.workspaces.insert(url, WorkspaceListing { states: versions, ..empty.clone() });
        } else {
            listing.other_objects.insert(url, versions);
        }
    }
    for (url, versions) in locks {
        let Some([stem, suffixed]) = get_state_urls(&url) else { continue };
        let is_stem_a_state = listing.workspaces.contains_key(&stem) && !stem.ends_with(STATE_SUFFIX);
        let state_url = if is_stem_a_state { stem } else { suffixed };
        // Locks alone do not create a workspace.
        if listing.workspaces.contains_key(&state_url) || (is_known_state(&state_url) && selection.includes(&state_url))
        {
            listing.workspaces.entry(state_url).or_insert_with(|| empty.clone()).operations = to_operations(versions);
        }
    }
    listing
}

/// Returns the workspace `state_url` from `objects`.
pub fn extract_workspace(mut objects: ObjectVersions, state_url: &str) -> WorkspaceListing {
    WorkspaceListing {
        states: objects.remove(state_url).unwrap_or_default(),
        operations: to_operations(objects.remove(&get_lock_url(state_url)).unwrap_or_default()),
        listed_at: get_current_time(),
    }
}

fn to_operations(lock_versions: Vec<Version>) -> Vec<Operation> {
    lock_versions.into_iter().map(Operation::from_lock_version).collect()
}

/// Downloads and decodes one version of the lock of `state_url`.
pub async fn read_lock(source: &dyn Source, state_url: &str, version: &Version) -> Result<Lock, FetchError> {
    if version.size > MAX_LOCK_BYTES {
        return Err(FetchError::Undecodable(format!("it is larger than the limit of {}", ByteSize(MAX_LOCK_BYTES))));
    }
    let bytes = source.read(&get_lock_url(state_url), version, None, &BufferPool::default()).await?;
    let lock = content::unpack(&bytes).and_then(|bytes| Lock::parse(&bytes));
    lock.map_err(|error| FetchError::Undecodable(error.to_string()))
}
