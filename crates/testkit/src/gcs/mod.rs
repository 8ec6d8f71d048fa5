//! A fake of versioned Cloud Storage on loopback. It implements the token endpoints, and the part of the JSON API that
//! tfchurn and Terraform's `gcs` backend use.

mod api;
mod auth;
mod bucket;
mod list;
mod read;
mod write;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::serve::ListenerExt;
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use self::bucket::Bucket;
pub use self::bucket::{Version, gzip, list_versions_at, now_micros, shift_to_end_at};
use super::http::RUNTIME;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    List,
    Read,
    /// Of an object or a bucket.
    Metadata,
    /// `storageLayout` of a bucket.
    Layout,
    Write,
    Delete,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub operation: Operation,
    pub bucket: String,
    /// Empty for a listing or a bucket's settings.
    pub name: String,
    pub query: HashMap<String, String>,
    /// The `x-goog-user-project` header.
    pub quota_project: Option<String>,
}

/// A failure to return instead of the normal response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InjectedFailure {
    /// An error with this HTTP status. 404 simulates a version that was deleted after the listing.
    Status(u16),
    /// An error of the JSON API.
    JsonError { status: u16, reason: &'static str, message: &'static str },
    /// An error with a body that is not JSON.
    TextError { status: u16, body: &'static str },
    /// The connection closes after half of the body.
    Disconnect,
    /// Half of the body is sent, and the connection stays open.
    Stall,
}

#[derive(Debug, Clone, Default)]
pub struct Traffic {
    pub requests: Vec<Request>,
    /// The number of versions that listings returned.
    pub listed_count: usize,
    /// The number of object bytes that were sent.
    pub downloaded_bytes: usize,
    /// The number of requests that got an injected failure.
    pub failure_count: usize,
}

impl Traffic {
    pub fn count_requests(&self, operation: Operation) -> usize {
        self.requests.iter().filter(|request| request.operation == operation).count()
    }

    pub fn count_reads(&self, name: &str) -> usize {
        self.requests.iter().filter(|request| request.operation == Operation::Read && request.name == name).count()
    }
}

type FailureInjector = Box<dyn FnMut(&Request) -> Option<InjectedFailure> + Send>;

#[derive(Default)]
struct Service {
    buckets: HashMap<String, Bucket>,
    /// See [`Gcs::set_page_sizes`]. If empty, each page has up to 1,000 versions.
    page_sizes: Vec<usize>,
    latency: Duration,
    injector: Option<FailureInjector>,
    traffic: Traffic,
    requires_tokens: bool,
    tokens: auth::Tokens,
}

type SharedService = Arc<Mutex<Service>>;

pub struct Gcs {
    service: SharedService,
    address: SocketAddr,
    server: AbortHandle,
}

impl Gcs {
    /// The external identity's token that `/token` exchanges for an access token.
    pub const SUBJECT_TOKEN: &str = auth::SUBJECT_TOKEN;

    pub fn start() -> Self {
        let _runtime = RUNTIME.enter();
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(4096).unwrap();
        let (service, address) = (SharedService::default(), listener.local_addr().unwrap());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server =
            RUNTIME.spawn(axum::serve(listener, api::build_router(service.clone())).into_future()).abort_handle();
        Self { service, address, server }
    }

    /// `http://127.0.0.1:PORT`.
    pub fn get_url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Inserts or updates `versions` atomically, and creates the bucket if it does not exist.
    pub fn load(&self, bucket: &str, versions: impl IntoIterator<Item = Version>) {
        self.update_bucket(bucket, |bucket| versions.into_iter().for_each(|version| bucket.insert(version)));
    }

    /// Loads `versions` as they were at `time`. Repeated calls with later times replay a history in stages.
    pub fn load_until(&self, bucket: &str, versions: &[Version], time: i64) {
        self.load(bucket, list_versions_at(versions, time));
    }

    /// Writes an object now.
    pub fn put(&self, bucket: &str, name: &str, data: impl Into<Bytes>) {
        self.load(bucket, [Version::new(name, now_micros(), data)]);
    }

    /// Deletes the live version now. It stays as a noncurrent one.
    pub fn delete(&self, bucket: &str, name: &str) {
        self.update_bucket(bucket, |bucket| bucket.delete_live_version(name, now_micros()));
    }

    /// Permanently deletes the versions that match `is_expired`, as a lifecycle rule does.
    pub fn expire(&self, bucket: &str, is_expired: impl Fn(&Version) -> bool) {
        self.update_bucket(bucket, |bucket| {
            bucket.objects.values_mut().for_each(|object| object.versions.retain(|_, version| !is_expired(version)));
        });
    }

    /// Returns all versions, sorted by name and then by generation.
    pub fn list_versions(&self, bucket: &str) -> Vec<Version> {
        self.update_bucket(bucket, |bucket| {
            bucket.objects.values().flat_map(|object| object.versions.values().cloned()).collect()
        })
    }

    /// From now on, overwritten and deleted versions are not kept.
    pub fn disable_versioning(&self, bucket: &str) {
        self.update_bucket(bucket, |bucket| bucket.is_unversioned = true);
    }

    /// Sets whether every request to the bucket gets 403.
    pub fn set_denied(&self, bucket: &str, is_denied: bool) {
        self.update_bucket(bucket, |bucket| bucket.is_denied = is_denied);
    }

    /// The bucket's settings get 403, as with `roles/storage.objectViewer` alone.
    pub fn hide_settings(&self, bucket: &str) {
        self.update_bucket(bucket, |bucket| bucket.are_settings_hidden = true);
    }

    /// Requests get 403 unless their object name or prefix starts with `prefix`.
    pub fn grant_managed_folder(&self, bucket: &str, prefix: &str) {
        self.update_bucket(bucket, |bucket| bucket.granted_prefix = prefix.to_owned());
    }

    pub fn enable_autoclass(&self, bucket: &str) {
        self.update_bucket(bucket, |bucket| bucket.has_autoclass = true);
    }

    /// It also disables versioning.
    pub fn enable_hierarchical_namespace(&self, bucket: &str) {
        self.update_bucket(bucket, |bucket| (bucket.is_hierarchical, bucket.is_unversioned) = (true, true));
    }

    /// Each listing cycles through `sizes` as its page sizes. A 0 is an empty page with a next page token.
    pub fn set_page_sizes(&self, sizes: &[usize]) {
        self.lock().page_sizes = sizes.to_vec();
    }

    pub fn set_latency(&self, latency: Duration) {
        self.lock().latency = latency;
    }

    /// Calls `injector` for each request. It runs under a lock, so it must not call this `Gcs`.
    pub fn inject_failures(&self, injector: impl FnMut(&Request) -> Option<InjectedFailure> + Send + 'static) {
        self.lock().injector = Some(Box::new(injector));
    }

    /// The next `count` reads of objects whose names end with `suffix` get `failure`.
    pub fn fail_reads(&self, suffix: &str, failure: InjectedFailure, count: usize) {
        let (suffix, mut failures) = (suffix.to_owned(), std::iter::repeat_n(failure, count));
        self.inject_failures(move |request| {
            (request.operation == Operation::Read && request.name.ends_with(&suffix)).then(|| failures.next())?
        });
    }

    /// With `probability`, a request gets 408, 429, 5xx or a closed connection.
    pub fn fail_at_random(&self, probability: f64, seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let failures = [408, 429, 500, 502, 503]
            .map(InjectedFailure::Status)
            .into_iter()
            .chain([InjectedFailure::Disconnect; 2])
            .collect::<Vec<_>>();
        self.inject_failures(move |_| (rng.f64() < probability).then(|| failures[rng.usize(..failures.len())]));
    }

    /// Stops injecting failures.
    pub fn clear_failures(&self) {
        self.lock().injector = None;
    }

    /// Returns the traffic since the previous call, and resets it.
    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.lock().traffic)
    }

    /// Requests get 401 without a token from this server's token endpoint.
    pub fn require_tokens(&self) {
        self.lock().requires_tokens = true;
    }

    /// Every token issued so far stops working.
    pub fn revoke_tokens(&self) {
        let mut service = self.lock();
        service.tokens.revoked_count = service.tokens.issued_scopes.len();
    }

    pub fn count_issued_tokens(&self) -> usize {
        self.lock().tokens.issued_scopes.len()
    }

    pub fn get_last_token_scopes(&self) -> String {
        self.lock().tokens.issued_scopes.last().unwrap().clone()
    }

    /// The next token requests get `failures` in order: `Status`, `Stall`, or `None` for a normal response.
    pub fn fail_token_requests(&self, failures: impl IntoIterator<Item = impl Into<Option<InjectedFailure>>>) {
        self.lock().tokens.failures.extend(failures.into_iter().map(Into::into));
    }

    /// From now on, this server issues tokens as a metadata server too.
    pub fn attach_service_account(&self) {
        self.lock().tokens.has_attached_account = true;
    }

    pub fn get_impersonation_url(&self) -> String {
        self.get_url() + auth::IMPERSONATION_PATH
    }

    /// Application Default Credentials that are exchanged for tokens here.
    pub fn build_credentials(&self) -> Value {
        json!({
            "type": "authorized_user",
            "client_id": auth::CLIENT_ID,
            "client_secret": auth::CLIENT_SECRET,
            "refresh_token": auth::REFRESH_TOKEN,
            "token_uri": format!("{}/token", self.get_url()),
        })
    }

    fn lock(&self) -> MutexGuard<'_, Service> {
        self.service.lock().unwrap()
    }

    fn update_bucket<T>(&self, bucket: &str, update: impl FnOnce(&mut Bucket) -> T) -> T {
        update(self.lock().buckets.entry(bucket.to_owned()).or_default())
    }
}

impl Drop for Gcs {
    fn drop(&mut self) {
        self.server.abort();
    }
}
