//! The endpoint, credentials and encryption keys that all Cloud Storage sources share.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use google_cloud_auth::credentials::{CacheableResource, Credentials, anonymous};
use google_cloud_gax::retry_policy::NeverRetry;
use google_cloud_storage::client::Storage;
use google_cloud_storage::model::CommonObjectRequestParams;
use google_cloud_storage::model_ext::{KeyAes256, ReadRange};
use google_cloud_storage::read_resume_policy::NeverResume;
use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use super::credentials::{CredentialsKind, CredentialsLoader};
use super::details::Details;
use super::error::RequestError;
use super::rejection::Rejection;
use super::token_error::TokenError;
use crate::config::ReadingSettings;
use crate::source::http::{DOWNLOADED_BYTES, RequestExecutor};
use crate::source::{BufferPool, Restriction, Version};

pub struct Client {
    endpoint: String,
    is_anonymous: bool,
    billing_project: Option<String>,
    accepts_retrieval_fees: bool,
    /// Customer-supplied encryption keys, by `Details::key_hash`.
    keys: HashMap<String, KeyAes256>,
    session: Mutex<Option<Arc<Session>>>,
    credentials_loader: Mutex<CredentialsLoader>,
    pub(super) executor: RequestExecutor,
}

/// One set of credentials, and the HTTP clients that use it.
struct Session {
    credentials: Credentials,
    credentials_kind: CredentialsKind,
    http: reqwest::Client,
    storage: Storage,
}

impl Client {
    /// `get_variable` looks up the environment variables for the endpoint and the encryption keys.
    pub fn new(settings: &ReadingSettings, get_variable: &dyn Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        let emulator = get_variable("STORAGE_EMULATOR_HOST");
        let is_anonymous = emulator.is_some();
        let endpoint = emulator
            .or_else(|| get_variable("TFCHURN_STORAGE_ENDPOINT"))
            .unwrap_or_else(|| "https://storage.googleapis.com".to_owned());
        let default_scheme = if is_anonymous { "http://" } else { "https://" };
        let scheme = if endpoint.contains("://") { "" } else { default_scheme };
        let key_list = get_variable("TFCHURN_ENCRYPTION_KEYS");
        let keys: Option<_> = key_list.iter().flat_map(|list| list.split(',')).map(parse_encryption_key).collect();
        Ok(Self {
            endpoint: format!("{scheme}{}", endpoint.trim_end_matches('/').trim_end_matches("/storage/v1")),
            is_anonymous,
            billing_project: settings.billing_project.clone(),
            accepts_retrieval_fees: settings.cold_storage,
            keys: keys.context("TFCHURN_ENCRYPTION_KEYS must hold 32-byte keys in base64, separated by commas")?,
            session: Mutex::new(None),
            credentials_loader: Mutex::default(),
            executor: RequestExecutor::new(settings),
        })
    }

    pub(super) fn get_restriction(&self, details: Details<'_>) -> Option<Restriction> {
        if self.has_unaccepted_fee(details) {
            return Some(Restriction::RetrievalFee(
                "it is in Coldline or Archive, where reading has a fee; set reading.cold_storage to pay it",
            ));
        }
        details.key_hash.is_some_and(|hash| !self.keys.contains_key(hash)).then_some(Restriction::MissingKey(
            "it is encrypted with a customer-supplied key that is not in TFCHURN_ENCRYPTION_KEYS",
        ))
    }

    /// Whether the storage class has a retrieval fee while `reading.cold_storage` is off.
    pub(super) fn has_unaccepted_fee(&self, details: Details<'_>) -> bool {
        details.cold_class.is_some() && !self.accepts_retrieval_fees
    }

    /// Returns the current session, or loads the credentials and creates one.
    async fn get_session(&self) -> Result<Arc<Session>, RequestError> {
        let mut current = self.session.lock().await;
        if let Some(session) = &*current {
            return Ok(Arc::clone(session));
        }
        let (credentials, credentials_kind) = if self.is_anonymous {
            (anonymous::Builder::new().build(), CredentialsKind::Anonymous)
        } else {
            self.credentials_loader.lock().await.load(self.billing_project.as_deref()).await?
        };
        let builder = Storage::builder().with_endpoint(&self.endpoint).with_credentials(credentials.clone());
        let builder =
            builder.with_retry_policy(NeverRetry).with_read_resume_policy(NeverResume).with_grpc_subchannel_count(1);
        let storage = builder.build().await.map_err(|error| RequestError::from_transport_error(&error))?;
        let http = reqwest::Client::builder()
            .user_agent(concat!("tfchurn/", env!("CARGO_PKG_VERSION")))
            .read_timeout(self.executor.timeout)
            .build()?;
        Ok(Arc::clone(current.insert(Arc::new(Session { credentials, credentials_kind, http, storage }))))
    }

    /// Returns the headers with the session's token. Concurrent calls share one request to the token endpoint.
    async fn get_auth_headers(&self, session: &Session) -> Result<HeaderMap, RequestError> {
        let kind = session.credentials_kind;
        match self.executor.with_timeout(session.credentials.headers(Default::default())).await {
            Ok(Ok(CacheableResource::New { data, .. })) => Ok(data),
            Ok(Ok(CacheableResource::NotModified)) => Ok(HeaderMap::new()),
            Ok(Err(error)) => Err(RequestError::Token(TokenError::new(kind, &error))),
            Err(_) => Err(RequestError::Token(TokenError::from_timeout(kind))),
        }
    }

    /// Calls `send` with a session and its authorization headers, and retries as its error allows.
    async fn execute_authorized<T, F: Future<Output = Result<T, RequestError>>>(
        &self,
        operation: &str,
        send: impl Fn(Arc<Session>, HeaderMap) -> F,
    ) -> Result<T, RequestError> {
        // An invalid endpoint or missing credentials fail here, so they are neither retried nor counted as requests.
        self.get_session().await?;
        let attempt = || async {
            let session = self.get_session().await?;
            let result = async { send(Arc::clone(&session), self.get_auth_headers(&session).await?).await }.await;
            if result.as_ref().is_err_and(RequestError::needs_new_token) {
                // The library caches a rejected token until it expires, and a failed token request indefinitely.
                self.session.lock().await.take_if(|current| Arc::ptr_eq(current, &session));
            }
            result
        };
        self.executor.execute(operation, attempt, RequestError::get_retry_policy).await
    }

    /// Downloads `generation` of the object `name`, or only its first `max_bytes`.
    pub(super) async fn download(
        &self,
        bucket: &str,
        name: &str,
        generation: i64,
        version: &Version,
        max_bytes: Option<u64>,
        buffers: &BufferPool,
    ) -> Result<Vec<u8>, RequestError> {
        let length = max_bytes.unwrap_or(version.size).min(version.size);
        let key = Details::decode(version.details.as_deref()).key_hash.and_then(|hash| self.keys.get(hash));
        self.execute_authorized("read", |session, _| async move {
            // The crate accepts gzip, so it receives the stored bytes of a gzipped object, and checks their CRC.
            let mut request =
                session.storage.read_object(format!("projects/_/buckets/{bucket}"), name).set_generation(generation);
            if length < version.size {
                request = request.set_read_range(ReadRange::head(length));
            }
            if let Some(key) = key {
                request = request.set_key(key.clone());
            }
            if let Some(project) = &self.billing_project {
                request = request.with_quota_project(project);
            }
            let mut response = self.executor.with_timeout(request.send()).await??;
            let length = usize::try_from(length).unwrap_or(usize::MAX);
            let mut buffer = buffers.acquire(length);
            while let Some(chunk) = self.executor.with_timeout(response.next()).await?.transpose()? {
                buffer.extend_from_slice(&chunk);
                DOWNLOADED_BYTES.inc_by(chunk.len() as u64);
                if buffer.len() > length {
                    // A server may ignore the range. Without a range, a longer body is not the listed version.
                    buffer.truncate(length);
                    return max_bytes
                        .map(|_| buffer)
                        .ok_or_else(|| RequestError::Transport("it sent more than the listed size".into()));
                }
            }
            Ok(buffer)
        })
        .await
    }

    /// Gets the resource `path` of the JSON API. The storage crate lists only over gRPC, which emulators do not serve.
    pub(super) async fn get_json<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<T, RequestError> {
        self.execute_authorized("list", |session, auth_headers| async move {
            let mut request = session
                .http
                .get(format!("{}/storage/v1/{path}", self.endpoint))
                .query(query)
                .query(&[("prettyPrint", "false")])
                .headers(auth_headers);
            if let Some(project) = &self.billing_project {
                request = request.query(&[("userProject", project)]);
            }
            let response = self.executor.with_timeout(request.send()).await??;
            let (status, body) = (response.status(), response.bytes().await);
            if !status.is_success() {
                return Err(RequestError::Rejected(Rejection::from_body(status.as_u16(), &body.unwrap_or_default())));
            }
            serde_json::from_slice(&body?)
                .map_err(|_| RequestError::Transport("its reply is not the JSON that was expected".into()))
        })
        .await
    }
}

/// Decodes a key in base64, and returns it with the hash that listings show for it.
fn parse_encryption_key(text: &str) -> Option<(String, KeyAes256)> {
    let key = KeyAes256::new(&BASE64_STANDARD.decode(text.trim()).ok()?).ok()?;
    Some((BASE64_STANDARD.encode(CommonObjectRequestParams::from(key.clone()).encryption_key_sha256_bytes), key))
}
