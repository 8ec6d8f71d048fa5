//! The cases that time a running `serve`.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use tfchurn_testkit::{MINUTE, Postgres, Server, now_micros, wait_until};

use crate::Options;
use crate::cases::scan_into_sqlite;
use crate::fleet::{BUCKET, Fleet, FleetSpec, SOURCE};
use crate::measure::{self, Measurement, get_cpu_seconds, get_memory_kib};

fn wait_for_counts(server: &Server, fleet: &Fleet) {
    wait_until("every replacement", || {
        server.sum_metric("tfchurn_replacements_total{") >= fleet.count_replacements() as f64
    });
}

pub fn measure_passes(spec: FleetSpec, options: &Options) {
    const INTERVAL: Duration = Duration::from_secs(5);
    let mut fleet = Fleet::generate(spec, options.seed);
    let tfchurn = options.build_tfchurn(&fleet.gcs).with_config("reading: {sweep_every: 1000}");
    scan_into_sqlite(&fleet, &tfchurn).print("backfill into SQLite");
    Measurement { database_bytes: None, ..scan_into_sqlite(&fleet, &tfchurn) }.print("scan again");

    let server = tfchurn.serve(&[SOURCE, "--interval", &format!("{}s", INTERVAL.as_secs())]);
    server.wait_for_passes(2);
    let get_pass_totals =
        || ["sum", "count"].map(|total| server.sum_metric(&format!("tfchurn_pass_duration_seconds_{total}")));
    for (name, has_new_apply) in [("idle pass", false), ("pass with one new apply", true)] {
        // From just after one pass to well after the next, with no scrape in between to add its CPU time.
        server.wait_for_passes(1);
        if has_new_apply {
            fleet.apply_now(spec.workspace_count / 2);
        }
        fleet.gcs.take_traffic();
        let (before, cpu_before) = (get_pass_totals(), get_cpu_seconds(&server));
        sleep(INTERVAL * 3 / 2);
        let (cpu_seconds, after) = (get_cpu_seconds(&server) - cpu_before, get_pass_totals());
        let measurement = Measurement {
            cpu_seconds,
            wall_seconds: after[0] - before[0],
            peak_kib: get_memory_kib(&server, "VmHWM"),
            ..Measurement::default()
        };
        measurement.with_traffic(&fleet.gcs).print(name);
        if after[1] - before[1] != 1.0 {
            println!("  (that row covers {} passes)", after[1] - before[1]);
        }
    }
    wait_for_counts(&server, &fleet);
    fleet.assert_summary_matches(&server.get_summary());
}

pub fn measure_views(spec: FleetSpec, options: &Options) {
    const REPEAT_COUNT: u32 = 5;
    let mut fleet = Fleet::generate(spec, options.seed);
    let tfchurn = options.build_tfchurn(&fleet.gcs);
    scan_into_sqlite(&fleet, &tfchurn).print("backfill into SQLite");

    let start = Instant::now();
    let server = tfchurn.serve(&[SOURCE, "--interval", "1h"]);
    wait_for_counts(&server, &fleet);
    let measure_since = |cpu_before, start: Instant, repeat_count: u32| Measurement {
        cpu_seconds: (get_cpu_seconds(&server) - cpu_before) / f64::from(repeat_count),
        wall_seconds: (start.elapsed() / repeat_count).as_secs_f64(),
        peak_kib: get_memory_kib(&server, "VmHWM"),
        ..Measurement::default()
    };
    measure_since(0.0, start, 1).print("start to first scrape");
    fleet.assert_summary_matches(&server.get_summary());

    let workspace = &mut fleet.workspaces[0];
    let (state, address) = (
        workspace.format_url(),
        workspace.instances.iter().find(|instance| instance.key.is_some()).unwrap().format_address(),
    );
    let details = [format!("/workspace?state={state}"), format!("/resource?state={state}&address={address}")];
    for path in ["/metrics", "/api/v1/summary", "/"].map(String::from).into_iter().chain(details) {
        let (cpu_before, start) = (get_cpu_seconds(&server), Instant::now());
        (0..REPEAT_COUNT).for_each(|_| assert_eq!(server.get(&path).status, 200, "{path}"));
        measure_since(cpu_before, start, REPEAT_COUNT).print(&format!("GET {}", path.split('?').next().unwrap()));
    }

    for format in ["markdown", "html", "json"] {
        let (measurement, report) = measure::run_command(&fleet.gcs, &tfchurn, &["report", "--format", format]);
        assert!(String::from_utf8(report).unwrap().contains("stack-"), "the report names no workspace");
        measurement.print(&format!("report as {format}"));
    }
    tfchurn.write_file("next.tfplan", workspace.generate_next_plan());
    let (measurement, output) = measure::run_command(
        &fleet.gcs,
        &tfchurn,
        &["explain", "next.tfplan", "--database", &tfchurn.get_sqlite_url()],
    );
    assert!(String::from_utf8(output).unwrap().contains("r000000"), "explain names no resource");
    measurement.print("explain with history");
}

pub fn measure_replicas(spec: FleetSpec, options: &Options) {
    let fleet = Fleet::generate(spec, options.seed);
    for count in [1, 2, 4] {
        let postgres = Postgres::start();
        let tfchurn = options.build_tfchurn(&fleet.gcs).env("TFCHURN_DATABASE", postgres.get_url());
        let start = Instant::now();
        let servers: Vec<_> = scope(|scope| {
            let starting: Vec<_> =
                (0..count).map(|_| scope.spawn(|| tfchurn.serve(&[SOURCE, "--interval", "5m"]))).collect();
            starting.into_iter().map(|server| server.join().unwrap()).collect()
        });
        while servers
            .iter()
            .all(|server| server.sum_metric("tfchurn_replacements_total{") < fleet.count_replacements() as f64)
        {
            assert!(start.elapsed() < Duration::from_secs(600), "the backfill did not end");
            sleep(Duration::from_millis(50));
        }
        let (wall_seconds, peak_kib) = (
            start.elapsed().as_secs_f64(),
            servers.iter().map(|server| get_memory_kib(server, "VmHWM")).max().unwrap(),
        );
        let measurement = Measurement {
            cpu_seconds: servers.iter().map(get_cpu_seconds).sum(),
            wall_seconds,
            peak_kib,
            ..Measurement::default()
        };
        measurement.with_traffic(&fleet.gcs).print(&format!("replicas: {count}"));
        wait_for_counts(&servers[0], &fleet);
        fleet.assert_summary_matches(&servers[0].get_summary());
    }
}

/// Five applies and a scrape a second. Retention and the bucket's lifecycle are shortened to minutes, so that both act.
pub fn measure_soak(spec: FleetSpec, options: &Options) {
    let mut fleet = Fleet::generate(spec, options.seed);
    let tfchurn = options.build_tfchurn(&fleet.gcs).with_config("retention: {age: 2m, runs: 30}");
    let server = tfchurn.serve(&[SOURCE]);
    wait_for_counts(&server, &fleet);
    let (start, mut apply_count) = (Instant::now(), 0);
    for period in 1..=20 {
        while start.elapsed() < Duration::from_secs(60).mul_f64(options.scale) * period {
            for _ in 0..5 {
                fleet.apply_now(apply_count % spec.workspace_count);
                apply_count += 1;
                sleep(Duration::from_millis(200));
            }
            ["/metrics", "/"].iter().for_each(|path| assert_eq!(server.get(path).status, 200));
        }
        let oldest = now_micros() - 2 * MINUTE;
        fleet.gcs.expire(BUCKET, |version| version.deleted.is_some_and(|at| at < oldest));
        fleet.gcs.take_traffic();
        let (seconds, resident_mib) = (start.elapsed().as_secs(), get_memory_kib(&server, "VmRSS") as f64 / 1024.0);
        let database_mb = std::fs::metadata(tfchurn.get_directory().join("tfchurn.db")).unwrap().len() as f64 / 1e6;
        let cpu_seconds = get_cpu_seconds(&server);
        println!(
            "  {seconds:5} s   {apply_count:5} applies   resident {resident_mib:6.1} MiB   \
             database {database_mb:6.2} MB   cpu {cpu_seconds:6.1} s"
        );
    }
    wait_for_counts(&server, &fleet);
    fleet.assert_summary_matches(&server.get_summary());
}
