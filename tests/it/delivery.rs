//! Sending the report to a real SMTP server and to local webhooks.

use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router, routing};
use serde_json::Value;
use tfchurn_testkit::*;

use crate::sample::MARKUP;

const MAIL_CONFIG: &str = "report: {mail_from: tfchurn@example.com, mail_to: [team@example.com]}";

struct Mailpit {
    _process: Process,
    api: String,
}

impl Mailpit {
    /// Offers STARTTLS if there is a `certificate`. It accepts a password with or without TLS.
    fn start(smtp_port: u16, certificate: Option<&Certificate>) -> Self {
        let (smtp, http) = (format!("127.0.0.1:{smtp_port}"), format!("127.0.0.1:{}", find_free_port()));
        let options =
            ["--disable-version-check", "--smtp-disable-rdns", "--smtp-auth-accept-any", "--smtp-auth-allow-insecure"];
        let mut command = Command::new("mailpit");
        if let Some(certificate) = certificate {
            command.arg("--smtp-tls-cert").arg(certificate.get_path("server.crt"));
            command.arg("--smtp-tls-key").arg(certificate.get_path("server.key"));
        }
        let mut process = Process::spawn(command.args(["--smtp", &smtp, "--listen", &http]).args(options));
        let api = format!("http://{http}/api/v1");
        process.wait_for("mailpit listened", |_| try_http_get(&format!("{api}/messages")));
        Self { _process: process, api }
    }

    fn count_messages(&self) -> u64 {
        http_get(&format!("{}/messages", self.api)).parse_json()["total"].as_u64().unwrap()
    }
}

/// Records the idempotency key and body of each request. The first `failure_count` requests get 502.
struct Webhook {
    url: String,
    requests: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Webhook {
    fn start(failure_count: usize) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let recorded = Arc::clone(&requests);
        let receive = async move |headers: HeaderMap, Json(body): Json<Value>| {
            let mut recorded = recorded.lock().unwrap();
            recorded.push((headers["idempotency-key"].to_str().unwrap().to_owned(), body));
            if recorded.len() > failure_count {
                (StatusCode::OK, "ok")
            } else {
                (StatusCode::BAD_GATEWAY, "no /CANARY-hook")
            }
        };
        let url =
            crate::sample::serve_router(Router::new().route("/CANARY-hook", routing::post(receive))) + "/CANARY-hook";
        Self { url, requests }
    }

    fn list_requests(&self) -> Vec<(String, Value)> {
        self.requests.lock().unwrap().clone()
    }
}

fn start_bucket() -> Gcs {
    let gcs = Gcs::start();
    gcs.load(
        "states",
        History::starting_at("shop/default", now_micros() - 8 * DAY).apply_replacements(MARKUP, 4).list_versions(),
    );
    gcs
}

#[test]
fn two_replicas_send_a_missed_report_once_and_retry_what_fails() {
    let (gcs, postgres, smtp_port) = (start_bucket(), Postgres::start(), find_free_port());
    let (slack, webhook) = (Webhook::start(0), Webhook::start(1));
    let certificate = Certificate::generate();
    let tfchurn = Tfchurn::with_emulator(&gcs)
        .env("SSL_CERT_FILE", certificate.get_path("ca.crt"))
        .with_config(MAIL_CONFIG)
        .env("TFCHURN_DATABASE", postgres.get_url())
        .env("TFCHURN_SLACK_URL", &slack.url)
        .env("TFCHURN_WEBHOOK_URL", &webhook.url)
        .env("TFCHURN_SMTP_URL", format!("smtp://user:CANARY-password@127.0.0.1:{smtp_port}"));
    let count_sent = || postgres.query("SELECT count(*) FROM deliveries WHERE sent_at IS NOT NULL");

    let first_server = tfchurn.serve(&["gs://states"]);
    wait_until("each channel's start", || count_sent() == "3");
    first_server.wait_for_passes(3);
    first_server.terminate().assert_success();
    assert_eq!(
        (slack.list_requests().len(), webhook.list_requests().len()),
        (0, 0),
        "no period has ended since the install"
    );

    // As if it had been installed three weeks ago, and down since.
    postgres.query("UPDATE deliveries SET period = period - 21 * 86400000::bigint");
    let replicas = [(); 2].map(|()| tfchurn.serve(&["gs://states"]));
    let count_deliveries = |labels: &str| -> f64 {
        replicas.iter().map(|replica| replica.sum_metric(&format!("tfchurn_report_deliveries_total{{{labels}}}"))).sum()
    };
    wait_until("a failed mail", || count_deliveries(r#"channel="mail",outcome="error""#) > 0.0);
    let mailpit = Mailpit::start(smtp_port, Some(&certificate));
    wait_until("three reports", || count_sent() == "6");
    assert_eq!(
        [r#"outcome="error""#, r#"outcome="ok""#]
            .map(|outcome| count_deliveries(&format!(r#"channel="webhook",{outcome}"#))),
        [1.0; 2]
    );
    for replica in replicas {
        let logs = replica.terminate().assert_success().join_streams();
        assert!(!logs.contains("CANARY"), "{logs}");
    }
    tfchurn.serve(&["gs://states"]).wait_for_passes(3);

    assert_eq!((mailpit.count_messages(), slack.list_requests().len()), (1, 1));
    let [(rejected_key, _), (accepted_key, report)] = &webhook.list_requests()[..] else {
        panic!("{:?}", webhook.list_requests())
    };
    assert_eq!(rejected_key, accepted_key);
    let faults = ["new", "continuing"].into_iter().flat_map(|section| report[section].as_array().unwrap());
    assert_eq!(faults.map(|fault| &fault["address"]).collect::<Vec<_>>(), [MARKUP]);
}

#[test]
fn send_delivers_to_the_working_channels_and_escapes_markup() {
    let (gcs, slack, smtp_port) = (start_bucket(), Webhook::start(0), find_free_port());
    let mailpit = Mailpit::start(smtp_port, None);
    let tfchurn = Tfchurn::with_emulator(&gcs)
        .with_config(MAIL_CONFIG)
        .env("TFCHURN_SLACK_URL", &slack.url)
        .env("TFCHURN_WEBHOOK_URL", format!("http://127.0.0.1:{}/CANARY-hook", find_free_port()))
        .env("TFCHURN_SMTP_URL", format!("smtp://127.0.0.1:{smtp_port}"));
    tfchurn.scan(&["gs://states", "--database", &tfchurn.get_sqlite_url()]).assert_success();
    let output =
        tfchurn.run(&["report", "--send"]).assert_exit_code(2).assert_contains("cannot send the report by webhook");
    assert!(!(output.join_streams() + &tfchurn.run(&["report", "--help"]).join_streams()).contains("CANARY"));

    let mail = http_get(&format!("{}/message/latest", mailpit.api)).parse_json();
    assert_eq!(mail["Subject"], "Terraform churn: 0 new faults, 1 continuing, 0 fixed");
    let (html, message) = (mail["HTML"].as_str().unwrap(), slack.list_requests()[0].1.to_string());
    assert!(html.contains("&#60;script&#62;alert(1)") && !html.contains("<script"), "{html}");
    assert!(message.contains("&lt;!channel&gt;") && !message.contains('<') && !message.contains("`t`"), "{message}");
    assert_eq!(message.matches(r#""mrkdwn""#).count(), message.matches(r#""verbatim":true"#).count());
}

#[test]
fn an_invalid_destination_fails_startup_and_is_not_printed() {
    for (variable, url, expected) in [
        ("TFCHURN_SLACK_URL", "hooks.example.com/CANARY", "TFCHURN_SLACK_URL is not"),
        ("TFCHURN_SMTP_URL", "canary://user:CANARY@127.0.0.1", "TFCHURN_SMTP_URL is not"),
        ("TFCHURN_SMTP_URL", "smtp://user:CANARY@127.0.0.1", "report.mail_to"),
    ] {
        let output = Tfchurn::new().env(variable, url).run(&["serve", ".", "--listen", "127.0.0.1:0"]);
        assert!(!output.assert_exit_code(2).assert_contains(expected).join_streams().to_uppercase().contains("CANARY"));
    }
}

/// Scans the bucket into the default database, which `report` reads.
fn scan_bucket(gcs: &Gcs) -> Tfchurn {
    let tfchurn = Tfchurn::with_emulator(gcs).with_config(MAIL_CONFIG);
    tfchurn.scan(&["gs://states", "--database", &tfchurn.get_sqlite_url()]).assert_success();
    tfchurn
}

#[test]
fn an_smtp_password_is_sent_only_over_verified_tls() {
    let (gcs, certificate) = (start_bucket(), Certificate::generate());
    let mut tfchurn = scan_bucket(&gcs).env("SSL_CERT_FILE", certificate.get_path("ca.crt"));
    let untrusted = Certificate::generate();
    for (certificate, error) in
        [(None, Some("only over TLS")), (Some(&untrusted), Some("certificate")), (Some(&certificate), None)]
    {
        let port = find_free_port();
        let mailpit = Mailpit::start(port, certificate);
        for query in ["", "?tls=opportunistic", "?tls=required"] {
            tfchurn = tfchurn.env("TFCHURN_SMTP_URL", format!("smtp://user:CANARY-password@127.0.0.1:{port}{query}"));
            let output = tfchurn.run(&["report", "--send"]);
            let output = match error {
                Some(message) => output.assert_exit_code(2).assert_contains(message),
                None => output.assert_success(),
            };
            assert_no_secret("the output", &output.join_streams());
        }
        assert_eq!(mailpit.count_messages(), if error.is_some() { 0 } else { 3 });
    }
}

#[test]
fn slacks_error_code_is_shown_and_no_other_response_body() {
    let gcs = start_bucket();
    let mut tfchurn = scan_bucket(&gcs);
    for (body, expected) in [
        ("channel_is_archived", "410 Gone (channel_is_archived)\n"),
        ("no route to /secret_path", "410 Gone\n"),
        ("secret_path", "410 Gone\n"),
        ("", "410 Gone\n"),
    ] {
        let url = crate::sample::serve_router(Router::new().fallback(async move || (StatusCode::GONE, body)));
        tfchurn = tfchurn.env("TFCHURN_SLACK_URL", url + "/secret_path");
        tfchurn.run(&["report", "--send"]).assert_exit_code(2).assert_contains(expected);
    }
}
