//! Routes requests, and applies latency, authentication, permissions and injected failures to all of them.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::{get, post};
use bytes::Bytes;
use futures::{StreamExt, stream};
use serde_json::json;

use super::bucket::{Bucket, Version};
use super::{InjectedFailure, Operation, Request, Service, SharedService, auth, list, read, write};

const CHUNK_BYTES: usize = 256 << 10;

pub struct ApiResponse {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
    pub has_content_length: bool,
}

impl ApiResponse {
    pub fn json(body: String) -> Self {
        Self {
            status: 200,
            headers: vec![("content-type", "application/json".into())],
            body: body.into(),
            has_content_length: true,
        }
    }

    pub fn error(status: u16, reason: &str, message: &str) -> Self {
        let errors = [json!({"domain": "global", "reason": reason, "message": message})];
        Self {
            status,
            ..Self::json(json!({"error": {"code": status, "message": message, "errors": errors}}).to_string())
        }
    }
}

impl Request {
    pub(super) fn get_parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(super) fn get_integer_parameter(&self, name: &str) -> Option<i64> {
        self.get_parameter(name)?.parse().ok()
    }

    /// Returns the version that the request's name and `generation` select, or a 404 response.
    pub(super) fn find_version<'a>(&self, bucket: &'a Bucket) -> Result<&'a Version, ApiResponse> {
        let build_not_found =
            || ApiResponse::error(404, "notFound", &format!("No such object: {}/{}", self.bucket, self.name));
        bucket.find(&self.name, self.get_integer_parameter("generation")).ok_or_else(build_not_found)
    }
}

pub fn build_router(service: SharedService) -> Router {
    let route = |operation: Operation| {
        move |State(service): State<SharedService>,
              Path(mut path): Path<HashMap<String, String>>,
              Query(query): Query<HashMap<String, String>>,
              headers: HeaderMap,
              body: Bytes| {
            let is_media = operation == Operation::Metadata && query.get("alt").is_some_and(|alt| alt == "media");
            let operation = if is_media { Operation::Read } else { operation };
            let name = path.remove("name").or_else(|| query.get("name").cloned()).unwrap_or_default();
            let quota_project = headers.get("x-goog-user-project").map(|value| value.to_str().unwrap().to_owned());
            let request = Request { operation, bucket: path.remove("bucket").unwrap(), name, query, quota_project };
            handle_request(service, request, headers, body)
        }
    };
    auth::build_router(&service)
        .route("/storage/v1/b/{bucket}/storageLayout", get(route(Operation::Layout)))
        .route("/storage/v1/b/{bucket}", get(route(Operation::Metadata)))
        .route("/storage/v1/b/{bucket}/o", get(route(Operation::List)))
        .route("/storage/v1/b/{bucket}/o/{name}", get(route(Operation::Metadata)).delete(route(Operation::Delete)))
        .route("/upload/storage/v1/b/{bucket}/o", post(route(Operation::Write)))
        // Terraform's client downloads through the XML API.
        .route("/{bucket}/{*name}", get(route(Operation::Read)))
        .layer(DefaultBodyLimit::disable())
        .with_state(service)
}

async fn handle_request(shared: SharedService, request: Request, headers: HeaderMap, body: Bytes) -> Response {
    let latency = shared.lock().unwrap().latency;
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let mut service = shared.lock().unwrap();
    let failure = service.injector.as_mut().and_then(|injector| injector(&request));
    let api_response = match failure {
        Some(InjectedFailure::Status(403)) => ApiResponse::error(403, "forbidden", "An injected failure."),
        Some(InjectedFailure::JsonError { status, reason, message }) => ApiResponse::error(status, reason, message),
        Some(InjectedFailure::TextError { status, body }) => {
            ApiResponse { status, headers: Vec::new(), body: body.into(), has_content_length: true }
        }
        Some(InjectedFailure::Status(status)) => ApiResponse::error(status, "injected", "An injected failure."),
        _ => service.dispatch_request(&request, &headers, &body).unwrap_or_else(|error| error),
    };
    let is_download = request.operation == Operation::Read && api_response.status < 300;
    service.traffic.failure_count += usize::from(failure.is_some());
    service.traffic.requests.push(request);
    build_response(api_response, failure, is_download.then(|| shared.clone()))
}

impl Service {
    fn dispatch_request(
        &mut self,
        request: &Request,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Result<ApiResponse, ApiResponse> {
        if self.requires_tokens && !self.tokens.allows_reading(headers) {
            return Err(ApiResponse::error(401, "authError", "Invalid Credentials"));
        }
        let build_not_found = || ApiResponse::error(404, "notFound", "The specified bucket does not exist.");
        let bucket = self.buckets.get_mut(&request.bucket).ok_or_else(build_not_found)?;
        let is_bucket_metadata = request.operation == Operation::Metadata && request.name.is_empty();
        let is_granted = request.get_parameter("prefix").unwrap_or(&request.name).starts_with(&bucket.granted_prefix);
        if bucket.is_denied || !is_granted || is_bucket_metadata && bucket.are_settings_hidden {
            let permission = match request.operation {
                _ if is_bucket_metadata => "buckets.get",
                Operation::List | Operation::Layout => "objects.list",
                _ => "objects.get",
            };
            let message = format!("Permission 'storage.{permission}' denied on resource (or it may not exist).");
            return Err(ApiResponse::error(403, "forbidden", &message));
        }
        match request.operation {
            Operation::Metadata if is_bucket_metadata => {
                let versioning = json!({"enabled": !bucket.is_unversioned});
                let mut settings = json!({"name": request.bucket, "versioning": versioning});
                if bucket.has_autoclass
                    && request.get_parameter("fields").is_none_or(|fields| fields.contains("autoclass"))
                {
                    settings["autoclass"] = json!({"enabled": true});
                }
                Ok(ApiResponse::json(settings.to_string()))
            }
            Operation::Layout => {
                Ok(ApiResponse::json(json!({"hierarchicalNamespace": {"enabled": bucket.is_hierarchical}}).to_string()))
            }
            Operation::Metadata => {
                Ok(ApiResponse::json(request.find_version(bucket)?.to_json(&request.bucket, |_| true)))
            }
            Operation::List => list::list_page(bucket, request, &self.page_sizes, &mut self.traffic.listed_count),
            Operation::Read => read::download(request.find_version(bucket)?, headers),
            Operation::Write => write::upload(bucket, request, headers, body),
            Operation::Delete => write::delete(bucket, request),
        }
    }
}

/// Streams the body in chunks, so that `download_counter` counts little more than the client has read.
fn build_response(
    api_response: ApiResponse,
    failure: Option<InjectedFailure>,
    download_counter: Option<SharedService>,
) -> Response {
    let ApiResponse { status, headers, body, has_content_length } = api_response;
    let mut response = Response::builder().status(status);
    for (name, value) in
        headers.into_iter().chain(has_content_length.then(|| ("content-length", body.len().to_string())))
    {
        response = response.header(name, value);
    }
    let end = if matches!(failure, Some(InjectedFailure::Disconnect | InjectedFailure::Stall)) {
        body.len() / 2
    } else {
        body.len()
    };
    let chunks = stream::iter((0..end).step_by(CHUNK_BYTES)).map(move |start| {
        let chunk = body.slice(start..end.min(start + CHUNK_BYTES));
        if let Some(service) = &download_counter {
            service.lock().unwrap().traffic.downloaded_bytes += chunk.len();
        }
        Ok(chunk)
    });
    let ending = match failure {
        Some(InjectedFailure::Stall) => stream::pending().boxed(),
        Some(InjectedFailure::Disconnect) => stream::once(async {
            // Gives the server time to flush the first half.
            tokio::time::sleep(Duration::from_millis(5)).await;
            Err(io::Error::other("cut"))
        })
        .boxed(),
        _ => stream::empty().boxed(),
    };
    response.body(Body::from_stream(chunks.chain(ending))).unwrap()
}
