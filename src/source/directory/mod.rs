//! The backend for a local directory or file.
//!
//! It also reads copies of a Cloud Storage bucket, where `NAME#GENERATION` and `NAME@GENERATION` are versions of `NAME`.
//! A file without such a suffix has one version, whose id is its modification time in microseconds.

mod cache;
mod walk;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use tfchurn_formats::lock::Lock;

use super::gcs::layout;
use super::{
    BufferPool, Check, FetchError, ListFilter, ListMode, Operation, Source, SourceListing, Version, VersionId,
    WorkspaceListing,
};
use cache::DirectoryCache;
use walk::{GENERATION_SEPARATORS, WalkResult, get_modified_time, split_generation, walk_source};

pub struct DirectorySource {
    /// An absolute path.
    url: String,
    cache: Arc<DirectoryCache>,
}

/// Returns the absolute path of `path`, without a generation suffix.
pub fn normalize_path(path: &str) -> anyhow::Result<String> {
    // A missing path is reported by its first listing, so that it does not stop the other sources.
    let path = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    // A state may exist only as `NAME#GENERATION` files, and must have the URL that a listing of its directory gives it.
    let resolve_parent = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let path = if path.exists() { path } else { resolve_parent().unwrap_or(path) };
    let text = path.to_string_lossy();
    Ok(if path.is_file() { split_generation(&text).0 } else { &text }.to_owned())
}

impl DirectorySource {
    pub fn new(url: &str, cache: Arc<DirectoryCache>) -> Self {
        Self { url: url.to_owned(), cache }
    }

    async fn walk(&self) -> Result<WalkResult, FetchError> {
        let (url, cache) = (self.url.clone(), Arc::clone(&self.cache));
        let result = run_blocking(move || walk_source(&url, &cache)).await;
        result.map_err(|error| FetchError::Failed(format!("cannot list it: {error}")))
    }
}

#[async_trait]
impl Source for DirectorySource {
    fn url(&self) -> &str {
        &self.url
    }

    async fn list(&self, _: ListMode, filter: ListFilter<'_>) -> Result<SourceListing, FetchError> {
        let WalkResult { objects, unlisted, mut external_links } = self.walk().await?;
        external_links.retain(|url| !filter.selection.excludes(url));
        let notice = external_links.first().map(|example| {
            let count = external_links.len();
            format!("links to folders outside it are not followed ({count}, such as {example}): add those as sources")
        });
        Ok(SourceListing { unlisted, notices: Vec::from_iter(notice), ..layout::group_objects(objects, filter) })
    }

    async fn list_workspace(&self, state_url: &str) -> Result<WorkspaceListing, FetchError> {
        Ok(layout::extract_workspace(self.walk().await?.objects, state_url))
    }

    async fn read(
        &self,
        url: &str,
        version: &Version,
        max_bytes: Option<u64>,
        buffers: &BufferPool,
    ) -> Result<Vec<u8>, FetchError> {
        let (url, generation) = (url.to_owned(), layout::parse_generation(version)?);
        let length = max_bytes.unwrap_or(version.size);
        let mut buffer = buffers.acquire(usize::try_from(length.min(version.size)).unwrap_or_default());
        let result = run_blocking(move || {
            let mut copies = GENERATION_SEPARATORS.iter().map(|separator| format!("{url}{separator}{generation}"));
            let copy = copies.find(|path| Path::new(path).exists());
            let file = File::open(copy.as_ref().unwrap_or(&url))?;
            (&file).take(length).read_to_end(&mut buffer)?;
            // Terraform rewrites a local state in place, so the file may no longer be the version that was listed.
            let is_listed = copy.is_some() || get_modified_time(&file.metadata()?)?.as_microsecond() == generation;
            if is_listed { Ok(buffer) } else { Err(io::ErrorKind::NotFound.into()) }
        });
        result.await.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => FetchError::NotFound,
            io::ErrorKind::PermissionDenied => FetchError::Denied(format!("cannot read it: {error}")),
            _ => FetchError::Failed(format!("cannot read it: {error}")),
        })
    }

    async fn read_operation(&self, state_url: &str, operation: &Operation) -> Result<Lock, FetchError> {
        layout::read_lock(self, state_url, &operation.to_lock_version()).await
    }

    async fn get_live_version(&self, url: &str) -> Result<Version, FetchError> {
        let version = self.list_workspace(url).await?.states.pop();
        version.ok_or_else(|| FetchError::Failed("there is no such file".into()))
    }

    /// Reads the lock file of Terraform's `local` backend, or else the lock in a copy of a bucket.
    async fn read_live_lock(&self, state_url: &str) -> Option<Lock> {
        let state_path = Path::new(state_url);
        let local_lock = state_path.with_file_name(format!(".{}.lock.info", state_path.file_name()?.display()));
        let copied_lock = layout::get_lock_url(state_url);
        let bytes = run_blocking(|| std::fs::read(local_lock).or_else(|_| std::fs::read(copied_lock))).await;
        Lock::parse(&bytes.ok()?).ok()
    }

    fn format_version_id(&self, id: &VersionId) -> String {
        format!("generation {id}")
    }

    fn get_unused_lock_notice(&self) -> &'static str {
        layout::UNUSED_LOCK_NOTICE
    }

    async fn run_checks(&self, listing: &SourceListing) -> Vec<Check> {
        let message = format!("{} earlier versions", listing.count_noncurrent_versions());
        Vec::from_iter((!listing.workspaces.is_empty()).then(|| Check::passed("versions", message)))
    }
}

async fn run_blocking<T: Send + 'static>(task: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(task).await?
}
