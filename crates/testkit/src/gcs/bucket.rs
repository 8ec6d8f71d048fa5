//! Object versions, and the bucket that holds them.

use std::collections::BTreeMap;
use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::history::format_rfc3339;

/// Returns the Unix time in microseconds.
pub fn now_micros() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

pub fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

/// Returns `versions` as a listing at `time` would have shown them.
pub fn list_versions_at(versions: &[Version], time: i64) -> Vec<Version> {
    let existing = versions.iter().filter(|version| version.created <= time);
    existing
        .map(|version| Version { deleted: version.deleted.filter(|&deleted_at| deleted_at <= time), ..version.clone() })
        .collect()
}

/// Shifts the times of `versions` so that the latest is `end`. Times inside locks and plans are unchanged.
pub fn shift_to_end_at(versions: &[Version], end: i64) -> Vec<Version> {
    let shift = end - versions.iter().map(|version| version.deleted.unwrap_or(version.created)).max().unwrap_or(end);
    let shifted = |version: &Version| Version {
        generation: version.generation + shift,
        created: version.created + shift,
        deleted: version.deleted.map(|deleted_at| deleted_at + shift),
        ..version.clone()
    };
    versions.iter().map(shifted).collect()
}

#[derive(Debug, Clone)]
pub struct Version {
    pub name: String,
    pub generation: i64,
    pub created: i64,
    /// When it stopped being the live version.
    pub deleted: Option<i64>,
    /// The stored bytes, which are compressed if `gzip_encoded` is set.
    pub data: Bytes,
    /// `Content-Encoding: gzip`.
    pub gzip_encoded: bool,
    /// A customer-supplied key.
    pub key: Option<[u8; 32]>,
    pub storage_class: &'static str,
}

impl Version {
    /// A live version whose generation is its time.
    pub fn new(name: &str, created: i64, data: impl Into<Bytes>) -> Self {
        let (name, data, storage_class) = (name.to_owned(), data.into(), "STANDARD");
        Self { name, generation: created, created, deleted: None, data, gzip_encoded: false, key: None, storage_class }
    }

    /// Compressed, with `Content-Encoding: gzip`.
    pub fn gzipped(self) -> Self {
        Self { data: gzip(&self.data).into(), gzip_encoded: true, ..self }
    }

    pub(super) fn compute_key_digest(&self) -> Option<String> {
        self.key.map(|key| BASE64_STANDARD.encode(Sha256::digest(key)))
    }

    /// Returns the object resource as JSON, with the fields that `includes_field` accepts.
    pub(super) fn to_json(&self, bucket: &str, includes_field: impl Fn(&str) -> bool) -> String {
        let mut fields = Vec::new();
        let mut add_field = |name: &str, value: &dyn Fn() -> Option<String>| {
            if let Some(value) = includes_field(name).then(value).flatten() {
                fields.push(format!("\"{name}\":{value}"));
            }
        };
        let quote = |text: &str| serde_json::to_string(text).ok();
        add_field("kind", &|| quote("storage#object"));
        add_field("bucket", &|| quote(bucket));
        add_field("name", &|| quote(&self.name));
        add_field("generation", &|| quote(&self.generation.to_string()));
        add_field("metageneration", &|| quote("1"));
        add_field("size", &|| quote(&self.data.len().to_string()));
        add_field("storageClass", &|| quote(self.storage_class));
        add_field("timeCreated", &|| quote(&format_rfc3339(self.created)));
        add_field("updated", &|| quote(&format_rfc3339(self.created)));
        add_field("timeDeleted", &|| quote(&format_rfc3339(self.deleted?)));
        add_field("crc32c", &|| quote(&compute_checksum(&self.data)).filter(|_| self.key.is_none()));
        add_field("contentEncoding", &|| quote("gzip").filter(|_| self.gzip_encoded));
        add_field("customerEncryption", &|| {
            Some(format!(r#"{{"encryptionAlgorithm":"AES256","keySha256":"{}"}}"#, self.compute_key_digest()?))
        });
        format!("{{{}}}", fields.join(","))
    }
}

pub(super) fn compute_checksum(data: &[u8]) -> String {
    BASE64_STANDARD.encode(crc32c::crc32c(data).to_be_bytes())
}

#[derive(Default)]
pub(super) struct Object {
    pub versions: BTreeMap<i64, Version>,
    live: Option<i64>,
}

impl Object {
    pub fn get_live_version(&self) -> Option<&Version> {
        self.versions.get(&self.live?).filter(|version| version.deleted.is_none())
    }
}

#[derive(Default)]
pub(super) struct Bucket {
    pub objects: BTreeMap<String, Object>,
    pub is_unversioned: bool,
    pub is_denied: bool,
    /// `roles/storage.objectViewer` does not let its holder read a bucket's settings.
    pub are_settings_hidden: bool,
    /// The only managed folder that the caller is granted, with its trailing slash. Empty grants the whole bucket.
    pub granted_prefix: String,
    pub has_autoclass: bool,
    pub is_hierarchical: bool,
}

impl Bucket {
    /// Adds a version, or replaces the one of that generation. A live version makes the previous one noncurrent.
    pub fn insert(&mut self, version: Version) {
        if version.deleted.is_none() {
            self.delete_live_version(&version.name, version.created);
        }
        let object = self.objects.entry(version.name.clone()).or_default();
        if version.deleted.is_none() {
            object.live = Some(version.generation);
        } else if self.is_unversioned {
            object.versions.remove(&version.generation);
            return;
        }
        object.versions.insert(version.generation, version);
    }

    /// Makes the live version noncurrent, if there is one.
    pub fn delete_live_version(&mut self, name: &str, deleted_at: i64) {
        if let Some(live) = self.find(name, None) {
            self.insert(Version { deleted: Some(deleted_at), ..live.clone() });
        }
    }

    /// Returns the live version if `generation` is `None`.
    pub fn find(&self, name: &str, generation: Option<i64>) -> Option<&Version> {
        let object = self.objects.get(name)?;
        generation.map_or_else(|| object.get_live_version(), |generation| object.versions.get(&generation))
    }
}
