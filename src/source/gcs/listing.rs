//! Lists objects with the JSON API, under the widest prefix that the source and its grant allow.

use compact_str::CompactString;
use jiff::Timestamp;
use serde::Deserialize;

use super::details::Details;
use super::error::RequestError;
use super::{GcsSource, URL_PREFIX, layout};
use crate::source::{FetchError, ListMode, ObjectVersions, Version};

pub const PAGE_SIZE: usize = 1000;
const FIELDS: &str =
    "nextPageToken,items(name,generation,size,timeCreated,timeDeleted,storageClass,customerEncryption)";

/// The prefix with which the source `gs://b/team-a` is listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// `team-a`, which also finds `team-a.tfstate`.
    Name,
    /// `team-a/`, because the source ends in a slash.
    Directory,
    /// `team-a/`, because `team-a` was denied. A grant on a managed folder covers only prefixes inside the folder.
    GrantedDirectory,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    #[serde(default)]
    items: Vec<ObjectMetadata>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectMetadata {
    name: String,
    #[serde(with = "serde_with::As::<serde_with::DisplayFromStr>")]
    generation: i64,
    #[serde(with = "serde_with::As::<serde_with::DisplayFromStr>")]
    size: u64,
    time_created: Timestamp,
    time_deleted: Option<Timestamp>,
    #[serde(default)]
    storage_class: CompactString,
    customer_encryption: Option<CustomerEncryption>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CustomerEncryption {
    key_sha256: Box<str>,
}

impl ObjectMetadata {
    pub fn to_version(&self) -> Version {
        let key_hash = self.customer_encryption.as_ref().map(|encryption| &*encryption.key_sha256);
        Version {
            ended: self.time_deleted.map(Timestamp::as_millisecond),
            details: Details { cold_class: self.storage_class.parse().ok(), key_hash }.encode(),
            ..layout::create_version(self.generation, self.time_created.as_millisecond(), self.size)
        }
    }
}

impl GcsSource {
    pub(super) fn get_prefix(&self, scope: Scope) -> String {
        match (self.get_object_name(&self.url), scope) {
            ("", _) => String::new(),
            // The prefix of a single state must also match its lock.
            (name, Scope::Name) => name.strip_suffix(".tfstate").unwrap_or(name).to_owned(),
            (name, Scope::Directory | Scope::GrantedDirectory) => format!("{name}/"),
        }
    }

    /// Lists all objects of the source. The first success determines `self.scope`.
    pub(super) async fn list_source(&self, mode: ListMode) -> Result<ObjectVersions, FetchError> {
        let mut scope = self.scope.get().copied().unwrap_or(Scope::Name);
        let prefix = self.get_prefix(scope);
        let mut result = self.list_prefix(&prefix, mode).await;
        let is_denied = matches!(&result, Err(RequestError::Rejected(rejection)) if rejection.is_missing_permission());
        if is_denied && self.scope.get().is_none() && !prefix.is_empty() {
            scope = Scope::GrantedDirectory;
            result = self.list_prefix(&self.get_prefix(scope), mode).await.inspect(|_| {
                tracing::warn!(source = self.url, "the grant covers only this source with a trailing slash");
            });
        }
        let objects = result.map_err(|error| self.to_fetch_error(&error, "storage.objects.list"))?;
        self.scope.get_or_init(|| scope);
        Ok(objects)
    }

    /// Lists all versions of the objects whose URLs start with `url_prefix`.
    pub(super) async fn list_url_prefix(&self, url_prefix: &str) -> Result<ObjectVersions, FetchError> {
        let result = self.list_prefix(self.get_object_name(url_prefix), ListMode::AllVersions).await;
        result.map_err(|error| self.to_fetch_error(&error, "storage.objects.list"))
    }

    async fn list_prefix(&self, prefix: &str, mode: ListMode) -> Result<ObjectVersions, RequestError> {
        let versions = if mode == ListMode::AllVersions { "true" } else { "false" };
        let (path, page_size) = (format!("b/{}/o", self.bucket), PAGE_SIZE.to_string());
        let (mut objects, mut page_token) = (ObjectVersions::new(), None::<String>);
        loop {
            let mut query =
                vec![("prefix", prefix), ("versions", versions), ("fields", FIELDS), ("maxResults", &page_size)];
            query.extend(page_token.as_deref().map(|token| ("pageToken", token)));
            let page: Page = self.client.get_json(&path, &query).await?;
            for items in page.items.chunk_by(|a, b| a.name == b.name) {
                let url = format!("{URL_PREFIX}{}/{}", self.bucket, items[0].name);
                if layout::is_object_in_source(&url, &self.url) {
                    objects.entry(url).or_default().extend(items.iter().map(ObjectMetadata::to_version));
                }
            }
            // A page may be short or empty. Only a missing token ends the listing.
            page_token = page.next_page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                break;
            }
        }
        // Generations are not guaranteed to increase with time.
        objects.values_mut().for_each(|versions| versions.sort_by_key(Version::sort_key));
        self.apply_autoclass(&mut objects).await;
        Ok(objects)
    }
}
