//! `objects.list`: by name and then by generation, in pages that are not a snapshot.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE;
use itertools::{Either, Itertools};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Request;
use super::api::ApiResponse;
use super::bucket::Bucket;

const MAX_PAGE_SIZE: usize = 1000;

/// Where a page starts.
#[derive(Default, Serialize, Deserialize)]
struct PageToken {
    page: usize,
    name: String,
    generation: i64,
}

/// Returns one page, and adds the number of its versions to `listed_count`.
pub fn list_page(
    bucket: &Bucket,
    request: &Request,
    sizes: &[usize],
    listed_count: &mut usize,
) -> Result<ApiResponse, ApiResponse> {
    let start: PageToken = match request.get_parameter("pageToken") {
        None => PageToken::default(),
        Some(token) => (BASE64_URL_SAFE.decode(token).ok().and_then(|token| serde_json::from_slice(&token).ok()))
            .ok_or_else(|| ApiResponse::error(400, "invalid", "Invalid page token."))?,
    };
    let size = if sizes.is_empty() { MAX_PAGE_SIZE } else { sizes[start.page % sizes.len()] };
    let size = request.get_integer_parameter("maxResults").map_or(size, |max_results| size.min(max_results as usize));
    let prefix = request.get_parameter("prefix").unwrap_or_default();
    let first_name = prefix.max(&start.name);
    let includes_noncurrent = request.get_parameter("versions") == Some("true");

    let mut versions = (bucket.objects.range::<str, _>((Included(first_name), Unbounded)))
        .take_while(|(name, _)| name.starts_with(prefix))
        .flat_map(|(name, object)| {
            let generations = if *name == start.name { start.generation.. } else { 0.. };
            match includes_noncurrent {
                true => Either::Left(object.versions.range(generations).map(|(_, version)| version)),
                false => Either::Right(object.get_live_version().into_iter()),
            }
        });

    let fields: Option<Vec<_>> =
        request.get_parameter("fields").map(|fields| fields.split([',', '(', ')', '/']).collect());
    let includes_field = |field: &str| fields.as_ref().is_none_or(|fields| fields.contains(&field));
    let (mut items, mut prefixes) = (Vec::new(), BTreeSet::new());
    for version in versions.by_ref().take(size) {
        match request.get_parameter("delimiter").and_then(|delimiter| version.name[prefix.len()..].find(delimiter)) {
            Some(offset) => drop(prefixes.insert(&version.name[..=prefix.len() + offset])),
            None => items.push(version.to_json(&request.bucket, includes_field)),
        }
    }
    *listed_count += items.len();

    let next = versions.next().map(|next| {
        let token = PageToken { page: start.page + 1, name: next.name.clone(), generation: next.generation };
        json!(BASE64_URL_SAFE.encode(json!(token).to_string())).to_string()
    });
    let members = [
        ("nextPageToken", next),
        ("prefixes", (!prefixes.is_empty()).then(|| json!(prefixes).to_string())),
        ("items", (!items.is_empty()).then(|| format!("[{}]", items.join(",")))),
    ];
    let members = members.into_iter().filter(|(name, _)| includes_field(name));
    Ok(ApiResponse::json(format!(
        "{{{}}}",
        members.filter_map(|(name, value)| Some(format!("\"{name}\":{}", value?))).join(",")
    )))
}
