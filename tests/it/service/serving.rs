//! A running `serve`.

mod access;

use super::*;

fn assert_real_applies_are_counted(database: Option<String>) {
    let (gcs, tfchurn) = start_bucket([]);
    let configuration = r#"resource "null_resource" "hook" { triggers = { at = timestamp() } }"#;
    let terraform = Terraform::new(configuration).with_gcs_backend(&gcs, BUCKET, "prod").init();
    let server = tfchurn.serve(&[SOURCE, "--database", &database.unwrap_or_else(|| tfchurn.get_sqlite_url())]);
    terraform.apply();
    for count in 1..=3 {
        // `timestamp()` counts whole seconds.
        std::thread::sleep(std::time::Duration::from_secs(1));
        terraform.apply().assert_contains("1 destroyed");
        wait_for_hook_replacements(&server, count);
        assert_eq!(server.sum_metric("tfchurn_resource_replacements_total{"), count as f64);
    }
    let summary = server.get_summary();
    assert_eq!(find_workspace(&summary, STATE)["runs"], 4);
    assert_eq!(find_resource(&summary, STATE, HOOK)["findings"][0], "recurring");
}

#[test]
fn real_applies_are_counted_on_sqlite() {
    assert_real_applies_are_counted(None);
}

#[test]
fn real_applies_are_counted_on_postgres() {
    let postgres = Postgres::start();
    assert_real_applies_are_counted(Some(postgres.get_url()));
}

#[test]
fn counts_survive_a_restart_without_the_bucket() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let server = tfchurn.serve(&[SOURCE]);
    wait_for_hook_replacements(&server, 4);
    assert_eq!([server.get("/healthz").status, server.get("/readyz").status], [200, 200]);
    assert_eq!(server.terminate().assert_success().stdout, "");

    gcs.set_denied(BUCKET, true);
    wait_for_hook_replacements(&tfchurn.serve(&[SOURCE]), 4);
}

#[test]
fn sigterm_in_a_stalled_download_stops_cleanly_and_loses_nothing() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let tfchurn = tfchurn.with_config("reading: {timeout: 1h}");
    gcs.fail_reads(".tfstate", InjectedFailure::Stall, usize::MAX);
    let server = tfchurn.serve(&[SOURCE]);
    wait_until("a stalled download", || gcs.take_traffic().failure_count > 0);
    server.terminate().assert_success();

    gcs.clear_failures();
    assert_eq!(get_hook_replacements(&scan_into_sqlite(&tfchurn).assert_success().parse_json()), 4);
}

#[test]
fn json_logs_have_one_object_per_line() {
    let (_gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let server = tfchurn.serve(&[SOURCE, "gs://absent", "--log-format", "json"]);
    wait_for_hook_replacements(&server, 4);
    for line in server.terminate().assert_success().assert_contains("gs://absent").stderr.lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok_and(|line| line.is_object()), "{line}");
    }
}

#[test]
fn serve_keeps_running_when_its_output_pipe_is_closed() {
    let (_gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let address = format!("127.0.0.1:{}", find_free_port());
    let mut process =
        Process::spawn(&mut tfchurn.build_command_with_closed_pipe(&["serve", SOURCE, "--listen", &address]));
    process.wait_for("4 replacements", |_| {
        let response = try_http_get(&format!("http://{address}/api/v1/summary"))?;
        (response.status == 200 && get_hook_replacements(&response.parse_json()) == 4).then_some(())
    });
    assert_eq!(process.terminate().assert_success().join_streams(), "");
}

#[test]
fn a_port_in_use_is_reported() {
    let (gcs, tfchurn) = start_bucket([]);
    let used_address = gcs.get_url().replace("http://", "");
    tfchurn.run(&["serve", SOURCE, "--listen", &used_address]).assert_exit_code(2).assert_contains(&used_address);
}

#[test]
fn secret_settings_are_in_neither_help_nor_logs() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let tfchurn = tfchurn
        .env("TFCHURN_DATABASE", "postgres://user:CANARY@127.0.0.1:1/db?password=CANARY")
        .env("TFCHURN_KEY", "CANARY".repeat(6))
        .env("TFCHURN_TOKEN", "CANARY-token")
        .env("TFCHURN_ENCRYPTION_KEYS", format!("{}A=", "CANARY".repeat(7)))
        .env("TFCHURN_SLACK_URL", "http://127.0.0.1:1/CANARY")
        .env("TFCHURN_WEBHOOK_URL", "http://127.0.0.1:1/CANARY")
        .env("TFCHURN_SMTP_URL", "smtp://user:CANARY@127.0.0.1:1")
        .env("RUST_LOG", "trace")
        .with_config("report: {}");
    for command in ["scan", "serve", "explain", "report", "doctor", "forget", "reread", "rekey"] {
        assert_no_secret(command, &tfchurn.run(&[command, "--help"]).assert_success().join_streams());
    }
    let tfchurn = tfchurn.env("TFCHURN_SMTP_URL", "");
    assert_no_secret("a scan's trace", &scan_into_sqlite(&tfchurn).assert_success().join_streams());

    for (name, malformed) in [
        ("TFCHURN_KEY", "CANARY-short"),
        ("TFCHURN_ENCRYPTION_KEYS", "CANARY!"),
        ("TFCHURN_DATABASE", "mysql://user:CANARY@127.0.0.1:1/db"),
        ("TFCHURN_DATABASE", "postgres://user:CANARY@127.0.0.1:port/db"),
    ] {
        let tfchurn = Tfchurn::with_emulator(&gcs).env("TFCHURN_DATABASE", "sqlite://kept.db").env(name, malformed);
        assert_no_secret(name, &tfchurn.scan(&[SOURCE]).assert_exit_code(2).join_streams());
    }
}
