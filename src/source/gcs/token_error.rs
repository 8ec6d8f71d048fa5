//! A failed request for an access token.

use std::error::Error;
use std::fmt;
use std::sync::LazyLock;

use google_cloud_auth::errors::CredentialsError;
use regex::Regex;

use super::credentials::{CredentialsKind, SETUP_ADVICE};
use super::error::format_root_cause;

/// The `error` field of an OAuth error response, which the library exposes only inside its message.
static OAUTH_ERROR_CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""error"\s*:\s*"([a-z_]{1,40})""#).expect("a valid pattern"));

#[derive(Debug)]
pub struct TokenError {
    kind: CredentialsKind,
    pub is_transient: bool,
    /// The status and error code of the response, or the I/O error. It holds no other text from the server.
    detail: String,
}

impl TokenError {
    pub fn new(kind: CredentialsKind, error: &CredentialsError) -> Self {
        let chain = || std::iter::successors(Some(error as &(dyn Error + 'static)), |error| (*error).source());
        let status = chain().find_map(|error| match error.downcast_ref::<reqwest::Error>() {
            Some(error) => error.status().map(|status| status.as_u16()),
            None => error.downcast_ref::<google_cloud_gax::error::Error>()?.http_status_code(),
        });
        let code = chain().find_map(|error| Some(OAUTH_ERROR_CODE.captures(&error.to_string())?[1].to_owned()));
        let detail = match (status, code) {
            (Some(status), Some(code)) => format!("HTTP {status}, {code}"),
            (Some(status), None) => format!("HTTP {status}"),
            // For a redirect, the library appends the response body to its message.
            (None, _) => format_root_cause(error).split(", body=").next().unwrap_or_default().to_owned(),
        };
        Self { kind, is_transient: error.is_transient(), detail }
    }

    pub fn from_timeout(kind: CredentialsKind) -> Self {
        Self { kind, is_transient: true, detail: "timed out".to_owned() }
    }
}

impl fmt::Display for TokenError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = &self.detail;
        match self.kind {
            CredentialsKind::MetadataServer if self.is_transient => {
                write!(out, "the metadata server keeps failing to issue a token ({detail}): try again later")
            }
            _ if self.is_transient => write!(
                out,
                "requests to Google's token endpoint keep failing ({detail}): try again later, and check that the \
                 network and any proxy allow the endpoint"
            ),
            CredentialsKind::MetadataServer | CredentialsKind::Anonymous => write!(
                out,
                "no Google credentials were found: there is no credentials file, and the metadata server issued no \
                 token ({detail}). {SETUP_ADVICE}"
            ),
            CredentialsKind::UserLogin => write!(
                out,
                "cannot refresh the gcloud login ({detail}): run `gcloud auth application-default login` again"
            ),
            CredentialsKind::ServiceAccountKey => {
                write!(out, "cannot sign a token with the service account key ({detail}): create a new key")
            }
            CredentialsKind::Impersonation => write!(
                out,
                "cannot impersonate the service account ({detail}): the caller needs \
                 roles/iam.serviceAccountTokenCreator on it, and an expired login needs `gcloud auth \
                 application-default login --impersonate-service-account=ACCOUNT`"
            ),
            CredentialsKind::ExternalAccount => write!(
                out,
                "cannot exchange the external account's token ({detail}): check the file's credential_source and \
                 audience, and roles/iam.workloadIdentityUser on any service account that it impersonates"
            ),
        }
    }
}
