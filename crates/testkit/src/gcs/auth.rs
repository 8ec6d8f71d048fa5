//! The endpoints that issue access tokens, with the checks that Google's make.

use std::collections::{HashMap, VecDeque};

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::{InjectedFailure, SharedService};

pub const CLIENT_ID: &str = "tests";
pub const CLIENT_SECRET: &str = "CANARY-client-secret";
pub const REFRESH_TOKEN: &str = "CANARY-refresh-token";
pub const SUBJECT_TOKEN: &str = "CANARY-subject-token";
pub const IMPERSONATION_PATH: &str = "/v1/projects/-/serviceAccounts/reader@example.com:generateAccessToken";
const TOKEN_PREFIX: &str = "CANARY-access-token-";

const CLOUD_PLATFORM: &str = "https://www.googleapis.com/auth/cloud-platform";
const IAM: &str = "https://www.googleapis.com/auth/iam";
const READ_ONLY: &str = "https://www.googleapis.com/auth/devstorage.read_only";
/// What `gcloud auth application-default login` grants.
const LOGIN_SCOPES: [&str; 4] = [
    "openid",
    "https://www.googleapis.com/auth/userinfo.email",
    CLOUD_PLATFORM,
    "https://www.googleapis.com/auth/sqlservice.login",
];

#[derive(Default)]
pub struct Tokens {
    /// The scopes of each issued token, separated by spaces. A token's number is its index plus 1.
    pub issued_scopes: Vec<String>,
    /// Tokens up to this number get 401.
    pub revoked_count: usize,
    /// Each token request pops one. `None` gives the normal response.
    pub failures: VecDeque<Option<InjectedFailure>>,
    pub has_attached_account: bool,
}

impl Tokens {
    fn issue_token(&mut self, scopes: &str) -> String {
        self.issued_scopes.push(scopes.to_owned());
        format!("{TOKEN_PREFIX}{}", self.issued_scopes.len())
    }

    /// Returns the scopes of a valid bearer token. The signature of a service account's own JWT is not checked.
    fn get_scopes(&self, headers: &HeaderMap) -> Option<String> {
        let token = headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")?;
        if let Some(number) = token.strip_prefix(TOKEN_PREFIX) {
            let number = number.parse::<usize>().ok().filter(|number| *number > self.revoked_count)?;
            return self.issued_scopes.get(number - 1).cloned();
        }
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
        Some(serde_json::from_slice::<Value>(&claims).ok()?["scope"].as_str()?.to_owned())
    }

    fn has_scope(&self, headers: &HeaderMap, required: &str) -> bool {
        let scopes = self.get_scopes(headers).unwrap_or_default();
        scopes.split(' ').any(|scope| scope == required || scope == CLOUD_PLATFORM)
    }

    pub fn allows_reading(&self, headers: &HeaderMap) -> bool {
        self.has_scope(headers, READ_ONLY)
    }
}

pub fn build_router(service: &SharedService) -> Router<SharedService> {
    Router::new()
        .route("/token", post(exchange_grant))
        .route(IMPERSONATION_PATH, post(impersonate_account))
        .route("/computeMetadata/v1/instance/service-accounts/default/token", get(issue_metadata_token))
        .route_layer(axum::middleware::from_fn_with_state(service.clone(), inject_failure))
}

async fn inject_failure(
    State(service): State<SharedService>,
    request: axum::extract::Request,
    next: axum::middleware::Next,
) -> Response {
    let failure = service.lock().unwrap().tokens.failures.pop_front().flatten();
    match failure {
        None => next.run(request).await,
        Some(InjectedFailure::Status(status)) => {
            (StatusCode::from_u16(status).unwrap(), "CANARY-response").into_response()
        }
        Some(InjectedFailure::Stall) => std::future::pending().await,
        Some(failure) => panic!("a token endpoint cannot inject {failure:?}"),
    }
}

fn build_oauth_error(status: StatusCode, code: &str) -> Response {
    (status, Json(json!({"error": code, "error_description": "CANARY-description"}))).into_response()
}

fn build_token_response(service: &SharedService, scopes: &str) -> Response {
    let token = service.lock().unwrap().tokens.issue_token(scopes);
    let token_type = "urn:ietf:params:oauth:token-type:access_token";
    Json(json!({"access_token": token, "token_type": "Bearer", "issued_token_type": token_type, "expires_in": 3599}))
        .into_response()
}

/// The OAuth token endpoint, and the Security Token Service.
async fn exchange_grant(State(service): State<SharedService>, headers: HeaderMap, body: String) -> Response {
    let form: HashMap<String, String> = serde_json::from_str(&body)
        .unwrap_or_else(|_| url::form_urlencoded::parse(body.as_bytes()).into_owned().collect());
    let get_field = |name: &str| form.get(name).map_or("", String::as_str);
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{CLIENT_ID}:{CLIENT_SECRET}")));
    let is_known_client = (get_field("client_id"), get_field("client_secret")) == (CLIENT_ID, CLIENT_SECRET)
        || headers.get(header::AUTHORIZATION).is_some_and(|value| *value == basic);
    let scopes = get_field("scope");
    let code = match get_field("grant_type") {
        "refresh_token" if !is_known_client => return build_oauth_error(StatusCode::UNAUTHORIZED, "invalid_client"),
        "refresh_token" if get_field("refresh_token") != REFRESH_TOKEN => "invalid_grant",
        "refresh_token" if scopes.is_empty() => return build_token_response(&service, &LOGIN_SCOPES.join(" ")),
        "refresh_token" if !scopes.split(' ').all(|scope| LOGIN_SCOPES.contains(&scope)) => "invalid_scope",
        "refresh_token" => return build_token_response(&service, scopes),
        "urn:ietf:params:oauth:grant-type:token-exchange" => match get_field("subject_token") {
            _ if scopes.is_empty() => "invalid_request",
            SUBJECT_TOKEN => return build_token_response(&service, scopes),
            _ => "invalid_grant",
        },
        _ => "unsupported_grant_type",
    };
    build_oauth_error(StatusCode::BAD_REQUEST, code)
}

async fn impersonate_account(State(service): State<SharedService>, headers: HeaderMap, body: String) -> Response {
    let tokens = &mut service.lock().unwrap().tokens;
    if !tokens.has_scope(&headers, IAM) {
        return StatusCode::FORBIDDEN.into_response();
    }
    let request: Value = serde_json::from_str(&body).unwrap();
    let scopes: Vec<String> = serde_json::from_value(request["scope"].clone()).unwrap();
    let expires_at = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    Json(json!({"accessToken": tokens.issue_token(&scopes.join(" ")), "expireTime": expires_at})).into_response()
}

async fn issue_metadata_token(
    State(service): State<SharedService>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
) -> Response {
    if headers.get("metadata-flavor").is_none_or(|flavor| flavor != "Google") {
        return StatusCode::FORBIDDEN.into_response();
    }
    if !service.lock().unwrap().tokens.has_attached_account {
        return StatusCode::NOT_FOUND.into_response();
    }
    let scopes = query.get("scopes").map_or(CLOUD_PLATFORM.to_owned(), |scopes| scopes.replace(',', " "));
    ([("metadata-flavor", "Google")], build_token_response(&service, &scopes)).into_response()
}
