//! Read-only access to the storage that holds states, locks and plans.
//!
//! [`Source`] is the interface of a storage backend. To add a backend, implement it in a module of its own, add its URL
//! scheme to `registry.rs`, and add a fixture to `tests/it/source_conformance`.

mod buffers;
mod check;
mod directory;
pub mod doctor;
mod error;
mod gcs;
mod http;
mod listing;
pub mod poll;
mod registry;
mod selection;

use async_trait::async_trait;
use tfchurn_formats::lock::Lock;

pub use buffers::BufferPool;
pub use check::{Check, CheckStatus};
pub use error::{FetchError, Restriction};
pub use http::register_metrics;
pub use listing::{
    ListFilter, ListMode, ObjectVersions, Operation, SourceListing, UnlistedPath, Version, VersionId, WorkspaceListing,
};
pub use registry::{is_remote_url, normalize_url, open_source, open_sources, open_sources_with_environment};
pub use selection::{Selection, is_in_source};

/// A bucket, a prefix in one, a directory or a file. Objects are named by URL, and no method writes.
#[async_trait]
pub trait Source: Send + Sync {
    /// The normalized URL that identifies this source.
    fn url(&self) -> &str;

    /// Lists the objects that `filter` selects, grouped into workspaces and other objects.
    async fn list(&self, mode: ListMode, filter: ListFilter<'_>) -> Result<SourceListing, FetchError>;

    /// Lists all state versions and operations of one workspace. Both are empty if it does not exist.
    async fn list_workspace(&self, state_url: &str) -> Result<WorkspaceListing, FetchError>;

    /// Adds the operation of the newest state version to `listing`, if it started while the listing was in progress.
    ///
    /// This may cost a request. A backend whose listings cannot miss such an operation keeps the default.
    async fn refresh_operations(&self, _state_url: &str, _listing: &mut WorkspaceListing) -> Result<(), FetchError> {
        Ok(())
    }

    /// Returns the stored bytes of `version`, or only the first `max_bytes`. It does not check for a [`Restriction`].
    async fn read(
        &self,
        url: &str,
        version: &Version,
        max_bytes: Option<u64>,
        buffers: &BufferPool,
    ) -> Result<Vec<u8>, FetchError>;

    /// Returns the lock that `operation` held on `state_url`. It does not check for a [`Restriction`].
    async fn read_operation(&self, state_url: &str, operation: &Operation) -> Result<Lock, FetchError>;

    /// Returns the current version of the object at `url`. This needs no permission to list.
    async fn get_live_version(&self, url: &str) -> Result<Version, FetchError>;

    /// Returns the lock that is held on `state_url` now, if there is a readable one. This needs no permission to list.
    async fn read_live_lock(&self, state_url: &str) -> Option<Lock>;

    /// Returns why the current settings forbid downloading the version or operation that has these `details`.
    fn get_restriction(&self, _details: Option<&str>) -> Option<Restriction> {
        None
    }

    /// Whether [`Self::list`] would include `url` if it existed, so that its absence means that it is deleted.
    fn is_in_scope(&self, _url: &str) -> bool {
        true
    }

    /// The number of versions that one list request returns, or `None` if listing is free.
    fn get_page_size(&self) -> Option<usize> {
        None
    }

    /// The number of concurrent downloads that is needed to hide the backend's latency. It is 0 for local files.
    fn get_concurrency(&self) -> usize {
        0
    }

    /// Names a version in the backend's own terms, such as `generation 123`.
    fn format_version_id(&self, id: &VersionId) -> String;

    /// The notice for a lock that was listed among the other objects. It says where the backend expects locks.
    fn get_unused_lock_notice(&self) -> &'static str;

    /// The backend's own checks for `tfchurn doctor`, given a listing made with [`ListMode::AllVersions`].
    async fn run_checks(&self, listing: &SourceListing) -> Vec<Check>;
}
