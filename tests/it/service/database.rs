//! Databases that are down, full, too new or behind TLS.

mod pooler;

use std::process::Command;

use super::*;

#[test]
fn postgres_and_sqlite_give_the_same_summary_as_a_scan_without_a_database() {
    let postgres = Postgres::start();
    let (gcs, tfchurn) = start_bucket(Recording::load("timestamp-cascade").select_versions(PlanFormats::All));
    gcs.load(
        BUCKET,
        History::new("odd/default").apply_replacements("null_resource.a[\"'; \\u0000 é\"]", 4).list_versions(),
    );
    let expected = tfchurn.scan(&[SOURCE]).assert_success().parse_json();
    for database in [postgres.get_url(), tfchurn.get_sqlite_url()] {
        for pass in ["first", "second"] {
            assert_same_workspaces(
                &tfchurn.scan(&[SOURCE, "--database", &database]).assert_success().parse_json(),
                &expected,
                pass,
            );
        }
    }
}

#[test]
fn after_a_clean_exit_the_sqlite_file_needs_no_wal() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let wal_path = tfchurn.get_directory().join("tfchurn.db-wal");
    for command in [&["scan", SOURCE][..], &["reread"], &["forget", SOURCE]] {
        tfchurn.run(&[command, &["--database", &tfchurn.get_sqlite_url()]].concat()).assert_success();
        assert!(!wal_path.exists(), "{command:?} left its writes in the WAL");
    }
    let server = tfchurn.serve(&[SOURCE]);
    wait_for_hook_replacements(&server, 4);
    server.terminate().assert_success();

    let restored = Tfchurn::with_emulator(&gcs);
    restored.write_file("tfchurn.db", std::fs::read(tfchurn.get_directory().join("tfchurn.db")).unwrap());
    restored.run(&["report"]).assert_success().assert_contains(HOOK);
}

#[test]
fn a_database_from_a_newer_release_is_rejected_and_unmodified() {
    let postgres = Postgres::start();
    let (_gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let tfchurn = tfchurn.env("TFCHURN_DATABASE", postgres.get_url());
    tfchurn.scan(&[SOURCE]).assert_success();
    postgres.query(
        "insert into _sqlx_migrations (version, description, success, checksum, execution_time)
         values (99990101000000, 'from the future', true, '', 0)",
    );
    // pg_dump writes a random key in its `restrict` and `unrestrict` lines.
    let dump = || postgres.dump().lines().filter(|line| !line.contains("restrict ")).collect::<String>();
    let before = dump();
    for command in [&["scan", SOURCE][..], &["serve", SOURCE, "--listen", "127.0.0.1:0"], &["report"], &["reread"]] {
        tfchurn.run(command).assert_exit_code(2).assert_contains("newer");
    }
    assert!(dump() == before, "the database was changed");
}

#[test]
fn connection_errors_do_not_contain_the_password() {
    let postgres = Postgres::start();
    let (_gcs, tfchurn) = start_bucket([]);
    let wrong = postgres.get_url().replace(Postgres::PASSWORD, "CANARY-wrong");
    for (database, expected) in [("postgres://user:CANARY@127.0.0.1:1/db", "127.0.0.1:1"), (&wrong, "password")] {
        assert_no_secret(
            "the message",
            &tfchurn
                .scan(&[SOURCE, "--database", database])
                .assert_exit_code(2)
                .assert_contains(expected)
                .join_streams(),
        );
    }
}

#[test]
fn a_file_that_is_not_a_database_is_rejected_and_unmodified() {
    let (_gcs, tfchurn) = start_bucket([]);
    let file = tfchurn
        .write_file("notes.txt", "These are someone's notes, and long enough to be taken for a header.\n".repeat(9));
    let before = std::fs::read(&file).unwrap();
    tfchurn.scan(&[SOURCE, "--database", "sqlite://notes.txt"]).assert_exit_code(2).assert_contains("notes.txt");
    assert_eq!(std::fs::read(file).unwrap(), before);
}

#[test]
fn serve_recovers_from_a_database_outage() {
    let (mut postgres, mut history) = (Postgres::start(), build_recurring_history());
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    let server = tfchurn.serve(&[SOURCE, "--database", &postgres.get_url()]);
    wait_for_hook_replacements(&server, 4);
    assert_eq!(server.sum_metric("tfchurn_database_up"), 1.0);
    postgres.stop();
    gcs.load(BUCKET, history.apply_replacements(HOOK, 2).list_versions());
    wait_until("an error in the log", || server.read_logs().contains("ERROR"));
    assert_eq!(server.get("/healthz").status, 200, "a restart would not help");
    assert_eq!(server.sum_metric("tfchurn_database_up"), 0.0);
    assert_eq!(server.sum_metric("tfchurn_finding{"), 1.0, "an outage resolves no alert");
    postgres.resume();
    wait_for_hook_replacements(&server, 6);
    assert_no_secret("the logs", &server.terminate().assert_success().join_streams());
}

/// A file size limit simulates a full disk, which only root could create.
#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_does_not_change_the_counts() {
    let mut history = build_recurring_history();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    let ignore_sigxfsz = ["sh", "-c", "trap '' XFSZ; exec \"$@\"", "sh"];
    let serve = ["serve", SOURCE, "--listen", "127.0.0.1:0", "--interval", "1s"];
    let server = Server::start(&mut tfchurn.build_wrapped_command(&ignore_sigxfsz, &serve));
    wait_for_hook_replacements(&server, 4);
    let set_file_size_limit = |size| {
        run_process(Command::new("prlimit").arg(format!("--pid={}", server.id())).arg(format!("--fsize={size}:")))
    };

    // The limit also applies to the server's log file, so the failure is detected through a metric.
    set_file_size_limit("1").assert_success();
    gcs.load(BUCKET, history.apply_replacements(HOOK, 3).list_versions());
    wait_until("a failed pass", || server.sum_metric("tfchurn_passes_total{outcome=\"error\"") > 0.0);
    assert_eq!(get_hook_replacements(&server.get_summary()), 4);
    set_file_size_limit("unlimited").assert_success();
    assert_same_workspaces(
        &wait_for_hook_replacements(&server, 7),
        &tfchurn.scan(&[SOURCE]).parse_json(),
        "after the limit is removed",
    );
}

#[test]
fn tls_to_postgres_is_verified() {
    let (_gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let certificate = Certificate::generate();
    let read = |name| std::fs::read(certificate.get_path(name)).unwrap();
    tfchurn.write_file("ca.crt", read("ca.crt"));
    tfchurn.write_file("untrusted.crt", std::fs::read(Certificate::generate().get_path("ca.crt")).unwrap());
    let mut postgres = Postgres::start();
    postgres.require_tls(&read("server.crt"), &read("server.key"));

    let scan = |query: &str| tfchurn.scan(&[SOURCE, "--database", &format!("{}?{query}", postgres.get_url())]);
    assert_eq!(get_hook_replacements(&scan("sslmode=verify-full&sslrootcert=ca.crt").assert_success().parse_json()), 4);
    scan("sslmode=verify-full&sslrootcert=untrusted.crt").assert_exit_code(2).assert_contains("certificate");
    scan("sslmode=disable").assert_exit_code(2);
}
