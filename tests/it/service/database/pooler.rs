//! Postgres behind PgBouncer.

use super::*;

/// Two replicas create the schema together, backfill, and read a later run.
fn assert_replicas_count_through(postgres: &Postgres, pooler: &PgBouncer) {
    let mut history = build_recurring_history();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    let tfchurn = tfchurn.env("TFCHURN_DATABASE", pooler.get_url()).env("TFCHURN_KEY", "k".repeat(32));
    let replicas = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| tfchurn.serve(&[SOURCE]))).map(|thread| thread.join().unwrap())
    });
    wait_for_hook_replacements(&replicas[0], 4);
    gcs.load(BUCKET, history.apply_replacements(HOOK, 2).list_versions());
    for replica in replicas {
        wait_for_hook_replacements(&replica, 6);
        let logs = replica.terminate().assert_success().join_streams();
        assert!(!logs.contains("ERROR"), "{logs}");
    }
    tfchurn.run(&["doctor", SOURCE]).assert_success();
    assert_eq!(postgres.query("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "0");
}

#[test]
fn session_mode_needs_no_settings() {
    let postgres = Postgres::start();
    assert_replicas_count_through(&postgres, &PgBouncer::start(&postgres, "pool_mode = session"));
}

/// Before PgBouncer 1.21, only the error can be tested.
#[test]
fn transaction_mode_needs_prepared_statements() {
    let (postgres, mut settings) = (Postgres::start(), "pool_mode = transaction\ndefault_pool_size = 1".to_owned());
    if PgBouncer::supports_prepared_statements() {
        let working = "pool_mode = transaction\nmax_prepared_statements = 200\nserver_round_robin = 1";
        assert_replicas_count_through(&postgres, &PgBouncer::start(&postgres, working));
        settings += "\nmax_prepared_statements = 0";
    }
    let pooler = PgBouncer::start(&postgres, &settings);
    let (_gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    // The first process leaves its statements on the server connection, and the second uses the same names.
    let run_scan = || tfchurn.scan(&[SOURCE, "--database", &pooler.get_url()]);
    run_scan();
    run_scan().assert_exit_code(2).assert_contains("max_prepared_statements");
}
