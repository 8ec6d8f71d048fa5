//! The error of one request to Cloud Storage, with its retry policy and its message.

use std::error::Error;

use tokio::time::error::Elapsed;

use super::credentials::SETUP_ADVICE;
use super::rejection::Rejection;
use super::token_error::TokenError;
use crate::source::http::RetryPolicy;

#[derive(Debug)]
pub enum RequestError {
    Rejected(Rejection),
    /// Why no credentials could be loaded.
    Credentials(String),
    Token(TokenError),
    /// A timeout, a broken connection, or a body that is truncated or malformed.
    Transport(String),
}

impl RequestError {
    pub fn from_transport_error(error: &dyn Error) -> Self {
        Self::Transport(format_root_cause(error))
    }

    /// The HTTP status of Cloud Storage's response, if there was one.
    pub fn get_status(&self) -> Option<u16> {
        if let Self::Rejected(rejection) = self { Some(rejection.status) } else { None }
    }

    /// Whether Google recommends a retry.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Rejected(rejection) => matches!(rejection.status, 408 | 429 | 500..),
            Self::Credentials(_) => false,
            Self::Token(error) => error.is_transient,
            Self::Transport(_) => true,
        }
    }

    pub fn get_retry_policy(&self) -> RetryPolicy {
        match self.get_status() {
            // The second attempt has a new token.
            Some(401) => RetryPolicy::Once,
            _ if self.is_transient() => RetryPolicy::UntilDeadline,
            _ => RetryPolicy::Never,
        }
    }

    pub fn needs_new_token(&self) -> bool {
        matches!(self, Self::Token(_)) || self.get_status() == Some(401)
    }

    /// `permission` is the IAM permission that the request needed on `bucket`.
    pub fn format_message(&self, bucket: &str, permission: &str) -> String {
        match self {
            Self::Rejected(rejection) => rejection.format_message(bucket, permission),
            Self::Credentials(reason) => format!("{reason}. {SETUP_ADVICE}"),
            Self::Token(error) => error.to_string(),
            Self::Transport(reason) => format!(
                "cannot reach Cloud Storage ({reason}): check the network, any proxy, and the endpoint if you set one"
            ),
        }
    }
}

/// Returns the message of the innermost error, shortened to 200 characters. The outer ones only name the URL.
pub fn format_root_cause(error: &dyn Error) -> String {
    let root = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    root.to_string().chars().filter(|character| !character.is_control()).take(200).collect()
}

impl From<google_cloud_storage::Error> for RequestError {
    fn from(error: google_cloud_storage::Error) -> Self {
        match (error.http_status_code(), error.status()) {
            (Some(status), Some(details)) => Self::Rejected(Rejection::from_error(status, details)),
            (Some(status), None) => {
                Self::Rejected(Rejection::from_body(status, &error.http_payload().cloned().unwrap_or_default()))
            }
            // The token expired just after `Client::execute_authorized` checked it. The retry reports the token's error.
            (None, _) if error.is_authentication() => Self::Transport("the access token expired".into()),
            (None, _) => Self::from_transport_error(&error),
        }
    }
}

impl From<Elapsed> for RequestError {
    fn from(_: Elapsed) -> Self {
        Self::Transport("timed out".into())
    }
}

impl From<reqwest::Error> for RequestError {
    fn from(error: reqwest::Error) -> Self {
        Self::from_transport_error(&error.without_url())
    }
}
