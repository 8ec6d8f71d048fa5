//! Application Default Credentials, against a token endpoint on loopback.

use std::net::TcpListener;
use std::process::Command;

use serde_json::json;

use super::*;

fn start_with_required_tokens() -> (Gcs, Tfchurn) {
    let (gcs, _) = start_bucket(build_recurring_history().list_versions());
    gcs.require_tokens();
    let tfchurn = Tfchurn::with_credentials(&gcs).with_config(SHORT_TIMEOUTS);
    (gcs, tfchurn)
}

#[test]
fn one_token_serves_listings_and_downloads() {
    let (gcs, tfchurn) = start_with_required_tokens();
    let output = tfchurn.env("RUST_LOG", "trace").scan(&[SOURCE]).assert_success();
    assert_eq!((get_hook_replacements(&output.parse_json()), gcs.count_issued_tokens()), (4, 1));
    assert_no_secret("the trace", &output.join_streams());
}

#[test]
fn a_revoked_token_is_renewed() {
    let (gcs, tfchurn) = start_with_required_tokens();
    let mut history = History::new("later/default");
    let server = tfchurn.serve(&[SOURCE]);
    wait_for_hook_replacements(&server, 4);
    gcs.revoke_tokens();
    gcs.load(BUCKET, history.apply_replacements(HOOK, 3).list_versions());
    server.wait_for_summary("the new workspace", |summary| {
        get_replacement_count(summary, &history.get_object_name(), HOOK) == 2
    });
    assert_eq!(gcs.count_issued_tokens(), 2);
    assert_eq!(server.sum_metric("tfchurn_passes_total{outcome=\"error\""), 0.0);
    assert_no_secret("the logs", &server.read_logs());
}

#[test]
fn a_401_on_downloads_renews_the_token_once_for_all_of_them() {
    let (gcs, tfchurn) = start_with_required_tokens();
    gcs.set_latency(std::time::Duration::from_millis(200));
    gcs.fail_reads("", InjectedFailure::Status(401), 5);
    assert_eq!(get_hook_replacements(&tfchurn.scan(&[SOURCE]).assert_success().parse_json()), 4);
    assert!((2..=3).contains(&gcs.count_issued_tokens()), "{} tokens", gcs.count_issued_tokens());
}

#[test]
fn missing_malformed_and_revoked_credentials_advise_a_login() {
    let (gcs, tfchurn) = start_with_required_tokens();
    let mut revoked = gcs.build_credentials();
    revoked["refresh_token"] = "CANARY-revoked".into();
    for content in
        [None, Some(r#"{"type": "authorized_user", "client_secret": "CANARY"#.into()), Some(revoked.to_string())]
    {
        match content {
            Some(content) => drop(tfchurn.write_file("credentials.json", content)),
            None => std::fs::remove_file(tfchurn.get_directory().join("credentials.json")).unwrap(),
        }
        let output =
            tfchurn.scan(&[SOURCE]).assert_exit_code(2).assert_contains("gcloud auth application-default login");
        assert_no_secret("the message", &output.join_streams());
    }
    tfchurn.scan(&[SOURCE]).assert_contains("HTTP 400, invalid_grant");
    assert_eq!(gcs.take_traffic().downloaded_bytes, 0);
}

#[test]
fn an_emulator_is_sent_no_credentials() {
    let (gcs, tfchurn) = start_with_required_tokens();
    tfchurn
        .env("STORAGE_EMULATOR_HOST", gcs.get_url())
        .env("TFCHURN_STORAGE_ENDPOINT", gcs.get_url())
        .scan(&[SOURCE])
        .assert_exit_code(2);
    assert_eq!(gcs.count_issued_tokens(), 0);
}

const GCLOUD_FILE: &str = "home/.config/gcloud/application_default_credentials.json";
const READ_ONLY_SCOPE: &str = "https://www.googleapis.com/auth/devstorage.read_only";

/// With no credentials file. The bucket's server is also the metadata server, and has no service account attached.
fn start_without_credentials() -> (Gcs, Tfchurn) {
    let (gcs, tfchurn) = start_with_required_tokens();
    (gcs, tfchurn.remove_env("GOOGLE_APPLICATION_CREDENTIALS"))
}

#[test]
fn the_readme_commands_work_on_a_gcloud_login() {
    let (gcs, tfchurn) = start_without_credentials();
    tfchurn.write_file(GCLOUD_FILE, gcs.build_credentials().to_string());
    tfchurn.run(&["doctor", SOURCE]).assert_success();
    tfchurn.run(&["scan", SOURCE]).assert_success().assert_contains(HOOK);
    wait_for_hook_replacements(&tfchurn.serve(&[SOURCE]), 4);
}

#[test]
fn a_login_is_found_in_cloudsdk_config() {
    let (gcs, tfchurn) = start_without_credentials();
    let path = tfchurn.write_file("work/application_default_credentials.json", gcs.build_credentials().to_string());
    assert_eq!(
        get_hook_replacements(
            &tfchurn.env("CLOUDSDK_CONFIG", path.parent().unwrap()).scan(&[SOURCE]).assert_success().parse_json()
        ),
        4
    );
}

#[test]
fn the_token_endpoint_rejects_a_scope_that_the_login_was_not_granted() {
    let gcs = Gcs::start();
    let mut request = gcs.build_credentials();
    request["grant_type"] = "refresh_token".into();
    request["scope"] = READ_ONLY_SCOPE.into();
    let response = send_request(get_http_client().post(format!("{}/token", gcs.get_url())).json(&request)).unwrap();
    assert_eq!((response.status, &response.parse_json()["error"]), (400, &"invalid_scope".into()));
}

#[test]
fn each_type_of_credentials_file_works_with_the_narrowest_scope_that_it_allows() {
    let (gcs, tfchurn) = start_with_required_tokens();
    let token_url = format!("{}/token", gcs.get_url());
    let external_account = json!({
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/providers/ci",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": token_url,
        "credential_source": {"file": tfchurn.write_file("subject-token", Gcs::SUBJECT_TOKEN)},
    });
    let mut impersonating_account = external_account.clone();
    impersonating_account["service_account_impersonation_url"] = gcs.get_impersonation_url().into();
    let mut workforce_login = gcs.build_credentials();
    workforce_login["type"] = "external_account_authorized_user".into();
    workforce_login["token_url"] = token_url.into();
    for (credentials, expected_scope) in [
        (external_account, READ_ONLY_SCOPE),
        (impersonating_account, READ_ONLY_SCOPE),
        (build_impersonation(&gcs), READ_ONLY_SCOPE),
        (workforce_login, "cloud-platform"),
    ] {
        tfchurn.write_file("credentials.json", credentials.to_string());
        assert_eq!(get_hook_replacements(&tfchurn.scan(&[SOURCE]).assert_success().parse_json()), 4, "{credentials}");
        assert!(gcs.get_last_token_scopes().contains(expected_scope), "{credentials}");
    }
}

fn build_impersonation(gcs: &Gcs) -> Value {
    json!({
        "type": "impersonated_service_account",
        "service_account_impersonation_url": gcs.get_impersonation_url(),
        "source_credentials": gcs.build_credentials(),
    })
}

#[test]
fn a_service_account_key_signs_its_own_token() {
    let (gcs, tfchurn) = start_with_required_tokens();
    let key = run_process(Command::new("openssl").args(["genpkey", "-algorithm", "RSA"])).assert_success().stdout;
    let credentials = json!({
        "type": "service_account",
        "client_email": "reader@example.com",
        "project_id": "example",
        "private_key_id": "1",
        "private_key": key,
    });
    tfchurn.write_file("credentials.json", credentials.to_string());
    assert_eq!(
        (get_hook_replacements(&tfchurn.scan(&[SOURCE]).assert_success().parse_json()), gcs.count_issued_tokens()),
        (4, 0)
    );
}

#[test]
fn a_denied_impersonation_names_the_role() {
    let (gcs, tfchurn) = start_with_required_tokens();
    tfchurn.write_file("credentials.json", build_impersonation(&gcs).to_string());
    gcs.fail_token_requests([None, Some(InjectedFailure::Status(403))]);
    let output = tfchurn
        .scan(&[SOURCE])
        .assert_exit_code(2)
        .assert_contains("HTTP 403")
        .assert_contains("roles/iam.serviceAccountTokenCreator");
    assert_no_secret("the message", &output.join_streams());
}

#[test]
fn the_quota_project_is_that_of_the_settings_or_else_the_environment_or_else_the_login() {
    let (gcs, mut tfchurn) = start_with_required_tokens();
    let mut login = gcs.build_credentials();
    login["quota_project_id"] = "from-login".into();
    tfchurn.write_file("credentials.json", login.to_string());
    let assert_quota_project = |tfchurn: &Tfchurn, expected: &str| {
        assert_eq!(get_hook_replacements(&tfchurn.scan(&[SOURCE]).assert_success().parse_json()), 4);
        let requests = gcs.take_traffic().requests;
        assert!(requests.iter().all(|request| request.quota_project.as_deref() == Some(expected)), "{requests:#?}");
    };
    assert_quota_project(&tfchurn, "from-login");
    tfchurn = tfchurn.env("GOOGLE_CLOUD_QUOTA_PROJECT", "from-environment");
    assert_quota_project(&tfchurn, "from-environment");
    assert_quota_project(&tfchurn.with_config("reading: {billing_project: from-settings}"), "from-settings");
}

#[test]
fn the_metadata_server_needs_an_attached_service_account() {
    let (gcs, tfchurn) = start_without_credentials();
    tfchurn
        .scan(&[SOURCE])
        .assert_exit_code(2)
        .assert_contains("no Google credentials were found")
        .assert_contains("HTTP 404");
    gcs.attach_service_account();
    assert_eq!(get_hook_replacements(&tfchurn.scan(&[SOURCE]).assert_success().parse_json()), 4);
    assert_eq!(gcs.get_last_token_scopes(), READ_ONLY_SCOPE);
}

#[test]
fn without_credentials_a_metadata_server_that_never_responds_is_probed_once() {
    let (_gcs, tfchurn) = start_without_credentials();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let tfchurn = tfchurn.env("GCE_METADATA_HOST", listener.local_addr().unwrap().to_string());
    // The probe does not use these timeouts: the test would time out before they expire.
    let tfchurn = tfchurn.with_config("reading: {timeout: 1h, retry_for: 1h}");
    let output = tfchurn
        .run(&["doctor", SOURCE, "gs://second"])
        .assert_exit_code(2)
        .assert_contains("gcloud auth application-default login");
    assert_eq!(output.join_streams().matches("no Google credentials were found").count(), 2, "{output}");
    assert!(!output.join_streams().contains("network"), "{output}");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn transient_failures_of_a_token_request_are_retried() {
    for has_login in [true, false] {
        let (gcs, tfchurn) = if has_login { start_with_required_tokens() } else { start_without_credentials() };
        gcs.attach_service_account();
        gcs.fail_token_requests([InjectedFailure::Status(503), InjectedFailure::Status(429), InjectedFailure::Stall]);
        let output = tfchurn.with_config("reading: {timeout: 2s, retry_for: 1m}").scan(&[SOURCE]).assert_success();
        assert_eq!((get_hook_replacements(&output.parse_json()), gcs.count_issued_tokens()), (4, 1));
    }
}

#[test]
fn an_outage_of_the_token_endpoint_does_not_advise_a_login() {
    let (gcs, tfchurn) = start_with_required_tokens();
    gcs.fail_token_requests([InjectedFailure::Status(503); 100]);
    let output =
        tfchurn.scan(&[SOURCE]).assert_exit_code(2).assert_contains("token endpoint").assert_contains("HTTP 503");
    assert!(!output.join_streams().contains("gcloud"), "{output}");
    assert_no_secret("the message", &output.join_streams());
}
