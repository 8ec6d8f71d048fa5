//! Multipart uploads and deletes, with the preconditions that Terraform's locks depend on.

use axum::http::HeaderMap;
use bytes::Bytes;
use memchr::memmem;

use super::Request;
use super::api::ApiResponse;
use super::bucket::{Bucket, Version, now_micros};
use super::read::{get_header, get_supplied_key};

pub fn upload(
    bucket: &mut Bucket,
    request: &Request,
    headers: &HeaderMap,
    body: &Bytes,
) -> Result<ApiResponse, ApiResponse> {
    check_precondition(bucket, request)?;
    let data =
        extract_media(headers, body).ok_or_else(|| ApiResponse::error(400, "invalid", "Not a multipart upload."))?;
    let version = Version { key: get_supplied_key(headers), ..Version::new(&request.name, now_micros(), data) };
    let response = ApiResponse::json(version.to_json(&request.bucket, |_| true));
    bucket.insert(version);
    Ok(response)
}

pub fn delete(bucket: &mut Bucket, request: &Request) -> Result<ApiResponse, ApiResponse> {
    request.find_version(bucket)?;
    check_precondition(bucket, request)?;
    bucket.delete_live_version(&request.name, now_micros());
    Ok(ApiResponse { status: 204, headers: Vec::new(), body: Bytes::new(), has_content_length: true })
}

/// Generation 0 means that no version is live.
fn check_precondition(bucket: &Bucket, request: &Request) -> Result<(), ApiResponse> {
    let live = bucket.find(&request.name, None).map_or(0, |version| version.generation);
    match request.get_integer_parameter("ifGenerationMatch") {
        Some(expected) if expected != live => {
            Err(ApiResponse::error(412, "conditionNotMet", "A precondition did not hold."))
        }
        _ => Ok(()),
    }
}

/// The second part of a `multipart/related` body. The first is the object's metadata.
fn extract_media(headers: &HeaderMap, body: &Bytes) -> Option<Bytes> {
    let boundary =
        format!("\r\n--{}", get_header(headers, "content-type")?.split_once("boundary=")?.1.trim_matches('"'));
    let part = memmem::find(body, boundary.as_bytes())?;
    let start = part + memmem::find(&body[part..], b"\r\n\r\n")? + 4;
    Some(body.slice(start..memmem::rfind(body, boundary.as_bytes())?))
}
