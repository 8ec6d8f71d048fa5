//! The settings of a bucket. tfchurn works without them, so a request that fails here is no error.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;

use super::GcsSource;
use super::details::Details;
use super::error::RequestError;
use crate::source::{ObjectVersions, Version};

/// How long a bucket's Autoclass setting is cached.
const AUTOCLASS_TTL: Duration = Duration::from_hours(1);

/// The settings of a bucket that decide how much history it keeps, and what reading it costs.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Policy {
    versioning: Value,
    lifecycle: Value,
    autoclass: Value,
}

impl Policy {
    pub fn has_versioning(&self) -> bool {
        self.versioning["enabled"] == true
    }

    pub fn has_delete_rule(&self) -> bool {
        self.lifecycle["rule"].as_array().into_iter().flatten().any(|rule| rule["action"]["type"] == "Delete")
    }
}

#[derive(Default)]
pub struct AutoclassCache {
    is_enabled: bool,
    expires_at: Option<Instant>,
}

impl GcsSource {
    /// Fails without `storage.buckets.get`, which tfchurn does not need otherwise.
    pub(super) async fn fetch_policy(&self) -> Result<Policy, RequestError> {
        self.client.get_json(&format!("b/{}", self.bucket), &[("fields", "versioning,lifecycle,autoclass")]).await
    }

    /// Removes the storage class from the details of `objects` if the bucket has Autoclass, which has no retrieval fees.
    pub(super) async fn apply_autoclass(&self, objects: &mut ObjectVersions) {
        let has_fee = |version: &Version| self.client.has_unaccepted_fee(Details::decode(version.details.as_deref()));
        if !objects.values().flatten().any(has_fee) {
            return;
        }
        let mut cache = self.autoclass.lock().await;
        if cache.expires_at.is_none_or(|time| time <= Instant::now()) {
            match self.fetch_policy().await {
                // The last known value stays, and the next listing tries again.
                Err(error) if error.is_transient() => {}
                result => {
                    cache.is_enabled = result.is_ok_and(|policy| policy.autoclass["enabled"] == true);
                    cache.expires_at = Some(Instant::now() + AUTOCLASS_TTL);
                }
            }
        }
        if cache.is_enabled {
            for version in objects.values_mut().flatten() {
                version.details = Details { cold_class: None, ..Details::decode(version.details.as_deref()) }.encode();
            }
        }
    }

    /// Finds out whether the bucket has a hierarchical namespace, if `objects` suggests that versioning is off.
    ///
    /// That is fixed when a bucket is created. The request needs only `storage.objects.list` on the source's prefix.
    pub(super) async fn detect_namespace(&self, objects: &ObjectVersions) {
        let has_noncurrent_version = objects.values().flatten().any(|version| version.ended.is_some());
        if objects.is_empty() || has_noncurrent_version || self.is_hierarchical.get().is_some() {
            return;
        }
        let prefix = self.scope.get().map(|&scope| self.get_prefix(scope)).unwrap_or_default();
        match self.client.get_json::<Value>(&format!("b/{}/storageLayout", self.bucket), &[("prefix", &prefix)]).await {
            Err(error) if error.is_transient() => {}
            result => {
                let is_enabled = result.is_ok_and(|layout| layout["hierarchicalNamespace"]["enabled"] == true);
                self.is_hierarchical.get_or_init(|| is_enabled);
            }
        }
    }
}
