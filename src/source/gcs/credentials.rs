//! Finds Application Default Credentials, and requests the scope that each type of credentials allows.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use google_cloud_auth::credentials::{
    Credentials, external_account, external_account_authorized_user, impersonated, mds, service_account, user_account,
};
use serde_json::Value;

use super::error::RequestError;
use super::get_variable;

const READ_ONLY_SCOPES: [&str; 1] = ["https://www.googleapis.com/auth/devstorage.read_only"];
/// The time for the metadata server to send any response. It covers the start of a GKE pod, when connections fail.
const METADATA_PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// After a failed probe, the other sources of the same pass fail without a probe of their own.
const METADATA_PROBE_INTERVAL: Duration = Duration::from_secs(10);

pub const SETUP_ADVICE: &str = "Run `gcloud auth application-default login`, set GOOGLE_APPLICATION_CREDENTIALS to a \
                                credentials file, or use Workload Identity";

/// The type of credentials, which decides the advice when a token request fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CredentialsKind {
    Anonymous,
    UserLogin,
    ServiceAccountKey,
    Impersonation,
    ExternalAccount,
    MetadataServer,
}

#[derive(Default)]
enum MetadataProbe {
    #[default]
    NotRun,
    Succeeded,
    FailedAt(Instant),
}

#[derive(Default)]
pub struct CredentialsLoader {
    metadata_probe: MetadataProbe,
}

/// Calls `build` on any of the library's builders, which share no trait.
macro_rules! build_with_quota_project {
    ($builder:expr, $project:expr) => {
        $project.into_iter().fold($builder, |builder, project| builder.with_quota_project_id(project)).build().ok()
    };
}

impl CredentialsLoader {
    /// Reads the credentials file again on each call, so a new login takes effect. No token is requested yet.
    ///
    /// `billing_project` overrides `GOOGLE_CLOUD_QUOTA_PROJECT`, which overrides the file's `quota_project_id`.
    pub async fn load(
        &mut self,
        billing_project: Option<&str>,
    ) -> Result<(Credentials, CredentialsKind), RequestError> {
        let quota_project = billing_project.map(str::to_owned).or_else(|| get_variable("GOOGLE_CLOUD_QUOTA_PROJECT"));
        if let Some((path, content)) = read_credentials_file()? {
            // A parser's message could quote the file.
            return parse_credentials(&content, quota_project).ok_or_else(|| {
                RequestError::Credentials(format!("the Google credentials file {} is not valid", path.display()))
            });
        }
        // Without a universe domain, the storage client would request it from the metadata server with no timeout.
        let universe = get_variable("GOOGLE_CLOUD_UNIVERSE_DOMAIN").unwrap_or_else(|| "googleapis.com".to_owned());
        let builder = mds::Builder::default().with_scopes(READ_ONLY_SCOPES).with_universe_domain(universe);
        let credentials =
            if self.has_metadata_server().await { build_with_quota_project!(builder, quota_project) } else { None };
        credentials.map(|credentials| (credentials, CredentialsKind::MetadataServer)).ok_or_else(|| {
            RequestError::Credentials(
                "no Google credentials were found: there is no credentials file and no metadata server".into(),
            )
        })
    }

    async fn has_metadata_server(&mut self) -> bool {
        match self.metadata_probe {
            MetadataProbe::Succeeded => return true,
            MetadataProbe::FailedAt(time) if time.elapsed() < METADATA_PROBE_INTERVAL => return false,
            _ => {}
        }
        let is_present = tokio::time::timeout(METADATA_PROBE_TIMEOUT, wait_for_metadata_server()).await == Ok(true);
        self.metadata_probe =
            if is_present { MetadataProbe::Succeeded } else { MetadataProbe::FailedAt(Instant::now()) };
        is_present
    }
}

/// Any response counts, even an error status: the token request then reports or retries the error.
async fn wait_for_metadata_server() -> bool {
    let host = get_variable("GCE_METADATA_HOST").unwrap_or_else(|| "metadata.google.internal".to_owned());
    let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let Ok(client) = builder.tls_certs_only([]).build() else { return false };
    while client.get(format!("http://{host}/")).header("Metadata-Flavor", "Google").send().await.is_err() {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    true
}

/// Returns the file of `GOOGLE_APPLICATION_CREDENTIALS`, which must exist, or else gcloud's file if there is one.
fn read_credentials_file() -> Result<Option<(PathBuf, Vec<u8>)>, RequestError> {
    let get_path = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let describe_error = |path: &Path, error: std::io::Error| {
        RequestError::Credentials(format!("cannot read the Google credentials file {}: {error}", path.display()))
    };
    if let Some(path) = get_path("GOOGLE_APPLICATION_CREDENTIALS") {
        let content = std::fs::read(&path).map_err(|error| describe_error(&path, error))?;
        return Ok(Some((path, content)));
    }
    let (variable, subdirectory) = if cfg!(windows) { ("APPDATA", "gcloud") } else { ("HOME", ".config/gcloud") };
    let directories = [get_path("CLOUDSDK_CONFIG"), get_path(variable).map(|root| root.join(subdirectory))];
    for path in directories.iter().flatten().map(|directory| directory.join("application_default_credentials.json")) {
        match std::fs::read(&path) {
            Ok(content) => return Ok(Some((path, content))),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => return Err(describe_error(&path, error)),
        }
    }
    Ok(None)
}

fn parse_credentials(content: &[u8], quota_project: Option<String>) -> Option<(Credentials, CredentialsKind)> {
    let json: Value = serde_json::from_slice(content).ok()?;
    let (credentials, kind) = match json["type"].as_str()? {
        // A refresh may request only scopes that the login was granted. gcloud's logins have `cloud-platform`, and
        // Google rejects `devstorage.read_only` for them although it is narrower.
        "authorized_user" => {
            (build_with_quota_project!(user_account::Builder::new(json), quota_project), CredentialsKind::UserLogin)
        }
        "external_account_authorized_user" => {
            let builder = external_account_authorized_user::Builder::new(json);
            (build_with_quota_project!(builder, quota_project), CredentialsKind::UserLogin)
        }
        "service_account" => {
            let scopes = service_account::AccessSpecifier::from_scopes(READ_ONLY_SCOPES);
            let builder = service_account::Builder::new(json).with_access_specifier(scopes);
            (build_with_quota_project!(builder, quota_project), CredentialsKind::ServiceAccountKey)
        }
        // The scopes apply to the service account's token, and not to that of the source credentials.
        "impersonated_service_account" => {
            let builder = impersonated::Builder::new(json).with_scopes(READ_ONLY_SCOPES);
            (build_with_quota_project!(builder, quota_project), CredentialsKind::Impersonation)
        }
        "external_account" => {
            let builder = external_account::Builder::new(json).with_scopes(READ_ONLY_SCOPES);
            (build_with_quota_project!(builder, quota_project), CredentialsKind::ExternalAccount)
        }
        _ => return None,
    };
    Some((credentials?, kind))
}
