//! The size of each case, and the backfill that most of them time.

use std::time::Duration;

use tfchurn_testkit::{Postgres, Tfchurn};

use crate::fleet::{Fleet, FleetSpec, SOURCE};
use crate::measure::{self, Measurement};
use crate::{Case, Options};

pub fn build_spec(case: Case, options: &Options) -> FleetSpec {
    let single = FleetSpec {
        workspace_count: 1,
        apply_count: 60,
        block_count: 100,
        instance_count: 1,
        recurring_count: 2,
        plan_lock_count: 1,
        ..FleetSpec::default()
    };
    let many =
        |workspaces, apply_count| FleetSpec { workspace_count: options.scale_count(workspaces), apply_count, ..single };
    match case {
        Case::Large => FleetSpec { block_count: options.scale_count(8000), ..single },
        Case::Fleet => many(100, 40),
        Case::Distant | Case::Replicas => FleetSpec { latency: Duration::from_millis(30), ..many(20, 60) },
        Case::Instances => FleetSpec { block_count: 1, instance_count: options.scale_count(10_000), ..single },
        Case::Upgrade => {
            FleetSpec { block_count: options.scale_count(8000), apply_count: 20, has_upgrades: true, ..single }
        }
        Case::Attributes => FleetSpec { payload_bytes: options.scale_count(4_000_000), ..single },
        Case::Plans => FleetSpec { has_saved_plans: true, ..many(20, 40) },
        Case::Passes => {
            FleetSpec { block_count: 10, plan_lock_count: 18, is_null_resource_only: true, ..many(1000, 50) }
        }
        Case::Views => FleetSpec {
            block_count: 1,
            instance_count: 30,
            recurring_count: 25,
            plan_lock_count: 0,
            is_null_resource_only: true,
            ..many(1000, 41)
        },
        Case::Soak => FleetSpec { workspace_count: 20, apply_count: 5, ..single },
    }
}

pub fn measure_backfill(spec: FleetSpec, options: &Options) {
    let fleet = Fleet::generate(spec, options.seed);
    measure::download_all(&fleet).print("download alone");
    let tfchurn = options.build_tfchurn(&fleet.gcs);
    measure_scan(&fleet, &tfchurn, &[]).print("scan");
    scan_into_sqlite(&fleet, &tfchurn).print("scan into SQLite");

    let postgres = Postgres::start();
    let mut measurement = measure_scan(&fleet, &tfchurn, &["--database", &postgres.get_url()]);
    let size = "select sum(pg_total_relation_size(relid)) from pg_stat_user_tables";
    measurement.database_bytes = Some(postgres.query(size).parse().unwrap());
    measurement.print("scan into Postgres");
}

pub fn scan_into_sqlite(fleet: &Fleet, tfchurn: &Tfchurn) -> Measurement {
    let measurement = measure_scan(fleet, tfchurn, &["--database", &tfchurn.get_sqlite_url()]);
    let size = |name| std::fs::metadata(tfchurn.get_directory().join(name)).map_or(0, |file| file.len());
    Measurement { database_bytes: Some(size("tfchurn.db") + size("tfchurn.db-wal")), ..measurement }
}

fn measure_scan(fleet: &Fleet, tfchurn: &Tfchurn, flags: &[&str]) -> Measurement {
    let (measurement, output) =
        measure::run_command(&fleet.gcs, tfchurn, &[&["scan", SOURCE, "--format", "json"], flags].concat());
    fleet.assert_summary_matches(&serde_json::from_slice(&output).unwrap());
    measurement
}
