//! The Cloud Storage backend.

mod checks;
mod client;
mod credentials;
mod details;
mod error;
pub mod layout;
mod listing;
mod policy;
mod rejection;
mod token_error;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tfchurn_formats::lock::Lock;
use tokio::sync::Mutex;

use super::{
    BufferPool, Check, FetchError, ListFilter, ListMode, Operation, Restriction, Source, SourceListing, Version,
    VersionId, WorkspaceListing,
};
pub use client::Client;
use details::Details;
use error::RequestError;
use listing::{ObjectMetadata, PAGE_SIZE, Scope};
use policy::AutoclassCache;

pub const URL_PREFIX: &str = "gs://";

/// Returns an environment variable, unless it is empty.
pub fn get_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A bucket, or a prefix in one.
pub struct GcsSource {
    url: String,
    bucket: String,
    client: Arc<Client>,
    /// Set by a trailing slash in the source, or else by the first listing that succeeds. It never changes afterwards,
    /// so that a narrowed grant fails the listing and does not make workspaces look deleted.
    scope: OnceLock<Scope>,
    autoclass: Mutex<AutoclassCache>,
    is_hierarchical: OnceLock<bool>,
}

impl GcsSource {
    /// With `is_directory`, only the objects whose URLs start with `url` and a slash are listed.
    pub fn new(url: &str, client: Arc<Client>, is_directory: bool) -> anyhow::Result<Self> {
        let bucket = url.strip_prefix(URL_PREFIX).and_then(|path| path.split('/').next()).unwrap_or_default();
        let is_valid = bucket.starts_with(|c: char| c.is_ascii_alphanumeric())
            && bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        anyhow::ensure!(is_valid, "{url} does not name a bucket: write gs://BUCKET or gs://BUCKET/PREFIX");
        Ok(Self {
            url: url.to_owned(),
            bucket: bucket.to_owned(),
            client,
            scope: if is_directory { Scope::Directory.into() } else { OnceLock::new() },
            autoclass: Mutex::default(),
            is_hierarchical: OnceLock::new(),
        })
    }

    fn get_object_name<'a>(&self, url: &'a str) -> &'a str {
        url.get(URL_PREFIX.len() + self.bucket.len() + 1..).unwrap_or_default()
    }

    /// `permission` is the IAM permission that the failed request needs.
    fn to_fetch_error(&self, error: &RequestError, permission: &str) -> FetchError {
        FetchError::Failed(error.format_message(&self.bucket, permission))
    }
}

#[async_trait]
impl Source for GcsSource {
    fn url(&self) -> &str {
        &self.url
    }

    async fn list(&self, mode: ListMode, filter: ListFilter<'_>) -> Result<SourceListing, FetchError> {
        let objects = self.list_source(mode).await?;
        if mode == ListMode::LiveOnly {
            return Ok(layout::group_objects(objects, filter));
        }
        self.detect_namespace(&objects).await;
        let mut listing = layout::group_objects(objects, filter);
        listing.notices = self.build_notices(&listing);
        Ok(listing)
    }

    async fn list_workspace(&self, state_url: &str) -> Result<WorkspaceListing, FetchError> {
        // `NAME.tf` is the longest prefix of both `NAME.tfstate` and `NAME.tflock`.
        let url_prefix = state_url.strip_suffix("state").filter(|prefix| prefix.ends_with(".tf")).unwrap_or(state_url);
        Ok(layout::extract_workspace(self.list_url_prefix(url_prefix).await?, state_url))
    }

    /// A listing is not a snapshot, and `NAME.tflock` sorts before `NAME.tfstate`. So a run that starts between two
    /// pages can appear with its state version and without its lock.
    async fn refresh_operations(&self, state_url: &str, listing: &mut WorkspaceListing) -> Result<(), FetchError> {
        if let Some(state) = listing.states.last()
            && listing.operations.last().and_then(|operation| operation.ended).is_some_and(|end| end < state.created)
        {
            let locks = self.list_url_prefix(&layout::get_lock_url(state_url)).await?;
            listing.operations = layout::extract_workspace(locks, state_url).operations;
            // A later operation would appear without the state versions that it wrote.
            listing.operations.retain(|operation| operation.started <= state.created);
        }
        Ok(())
    }

    async fn read(
        &self,
        url: &str,
        version: &Version,
        max_bytes: Option<u64>,
        buffers: &BufferPool,
    ) -> Result<Vec<u8>, FetchError> {
        let (name, generation) = (self.get_object_name(url), layout::parse_generation(version)?);
        let result = self.client.download(&self.bucket, name, generation, version, max_bytes, buffers).await;
        result.map_err(|error| match error.get_status() {
            Some(404) => FetchError::NotFound,
            Some(400 | 403) => FetchError::Denied(error.format_message(&self.bucket, "storage.objects.get")),
            _ => self.to_fetch_error(&error, "storage.objects.get"),
        })
    }

    async fn read_operation(&self, state_url: &str, operation: &Operation) -> Result<Lock, FetchError> {
        layout::read_lock(self, state_url, &operation.to_lock_version()).await
    }

    async fn get_live_version(&self, url: &str) -> Result<Version, FetchError> {
        let path = format!("b/{}/o/{}", self.bucket, utf8_percent_encode(self.get_object_name(url), NON_ALPHANUMERIC));
        match self.client.get_json::<ObjectMetadata>(&path, &[]).await {
            Ok(metadata) => Ok(metadata.to_version()),
            Err(error) if error.get_status() == Some(404) => {
                Err(FetchError::Failed("there is no such object or bucket".into()))
            }
            Err(error) => Err(self.to_fetch_error(&error, "storage.objects.get")),
        }
    }

    async fn read_live_lock(&self, state_url: &str) -> Option<Lock> {
        let version = self.get_live_version(&layout::get_lock_url(state_url)).await.ok();
        let version = version.filter(|version| self.get_restriction(version.details.as_deref()).is_none())?;
        layout::read_lock(self, state_url, &version).await.ok()
    }

    fn get_restriction(&self, details: Option<&str>) -> Option<Restriction> {
        self.client.get_restriction(Details::decode(Some(details?)))
    }

    /// `gs://b/prod.tfstate` is out of scope if only the prefix `prod/` is listed.
    fn is_in_scope(&self, url: &str) -> bool {
        self.scope.get().is_none_or(|&scope| self.get_object_name(url).starts_with(&self.get_prefix(scope)))
    }

    fn get_page_size(&self) -> Option<usize> {
        Some(PAGE_SIZE)
    }

    fn get_concurrency(&self) -> usize {
        self.client.executor.concurrency
    }

    fn format_version_id(&self, id: &VersionId) -> String {
        format!("generation {id}")
    }

    fn get_unused_lock_notice(&self) -> &'static str {
        layout::UNUSED_LOCK_NOTICE
    }

    async fn run_checks(&self, listing: &SourceListing) -> Vec<Check> {
        let mut checks = Vec::from_iter(self.check_grant());
        if !listing.workspaces.is_empty() {
            checks.extend(self.check_history(listing).await);
        }
        checks
    }
}
