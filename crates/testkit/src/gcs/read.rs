//! Downloads: customer-supplied keys, decompressive transcoding and ranges.

use std::io::Read;

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;

use super::api::ApiResponse;
use super::bucket::{Version, compute_checksum};

/// Larger objects get no `x-goog-hash` header, so that benchmarks do not measure this server's hashing.
const MAX_HASHED_BYTES: usize = 16 << 10;

pub fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn get_supplied_key(headers: &HeaderMap) -> Option<[u8; 32]> {
    BASE64_STANDARD.decode(get_header(headers, "x-goog-encryption-key")?).ok()?.try_into().ok()
}

pub fn download(version: &Version, headers: &HeaderMap) -> Result<ApiResponse, ApiResponse> {
    check_key(version, headers)?;
    let size = version.data.len();
    let mut response = ApiResponse {
        status: 200,
        body: version.data.clone(),
        has_content_length: true,
        headers: vec![
            ("content-type", "application/octet-stream".into()),
            ("x-goog-generation", version.generation.to_string()),
            ("x-goog-metageneration", "1".into()),
            ("x-goog-storage-class", version.storage_class.into()),
            ("x-goog-stored-content-length", size.to_string()),
            ("x-goog-stored-content-encoding", if version.gzip_encoded { "gzip" } else { "identity" }.into()),
        ],
    };
    if size <= MAX_HASHED_BYTES {
        response.headers.push(("x-goog-hash", format!("crc32c={}", compute_checksum(&version.data))));
    }
    if version.gzip_encoded {
        if !get_header(headers, "accept-encoding").is_some_and(|accepted| accepted.contains("gzip")) {
            let mut decompressed = Vec::new();
            GzDecoder::new(&version.data[..]).read_to_end(&mut decompressed).unwrap();
            response.headers.push(("x-guploader-response-body-transformations", "gunzipped".into()));
            return Ok(ApiResponse { body: decompressed.into(), has_content_length: false, ..response });
        }
        response.headers.push(("content-encoding", "gzip".into()));
    }
    let Some((first, last)) =
        get_header(headers, "range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'))
    else {
        return Ok(response);
    };
    let (start, end) = match (first.parse::<usize>().ok(), last.parse::<usize>().ok()) {
        (Some(first), last) => (first, last.map_or(size, |last| size.min(last + 1))),
        (None, suffix) => (size.saturating_sub(suffix.unwrap_or_default()), size),
    };
    if start >= end {
        return Err(ApiResponse::error(
            416,
            "requestedRangeNotSatisfiable",
            "The requested range cannot be satisfied.",
        ));
    }
    response.headers.push(("content-range", format!("bytes {start}-{}/{size}", end - 1)));
    Ok(ApiResponse { status: 206, body: version.data.slice(start..end), ..response })
}

fn check_key(version: &Version, headers: &HeaderMap) -> Result<(), ApiResponse> {
    let has_matching_headers = get_header(headers, "x-goog-encryption-algorithm") == Some("AES256")
        && get_header(headers, "x-goog-encryption-key-sha256") == version.compute_key_digest().as_deref();
    let reason = match (version.key, get_supplied_key(headers)) {
        (None, None) => return Ok(()),
        (Some(key), Some(supplied)) if key == supplied && has_matching_headers => return Ok(()),
        (Some(_), Some(_)) => "customerEncryptionKeyIsIncorrect",
        (Some(_), None) => "resourceIsEncryptedWithCustomerEncryptionKey",
        (None, Some(_)) => "resourceNotEncryptedWithCustomerEncryptionKey",
    };
    Err(ApiResponse::error(400, reason, "The customer-supplied encryption key does not fit the object."))
}
