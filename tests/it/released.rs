//! A database that a released build wrote opens whole, and goes on counting.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use serde_json::{Value, json};
use tfchurn_testkit::*;

const KEY: &str = "a fingerprint key for test data only";
/// A workspace of 300 runs, most of which retention had already compacted.
const COMPACTED: &str = "state/compacted/default";

fn list_releases() -> Vec<PathBuf> {
    let releases: Vec<_> =
        fs::read_dir(get_fixtures_directory().join("released")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

fn decompress(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(fs::File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

/// The run count by state URL, and the replacement count by state URL and address.
fn get_totals(summary: &Value) -> BTreeMap<String, u64> {
    let mut totals = BTreeMap::new();
    for workspace in summary["workspaces"].as_array().unwrap() {
        let state = workspace["state"].as_str().unwrap();
        totals.insert(state.to_owned(), workspace["runs"].as_u64().unwrap());
        for resource in workspace["resources"].as_array().unwrap() {
            let count =
                ["replacements", "unconfirmed_replacements"].iter().filter_map(|key| resource[key].as_u64()).sum();
            if count > 0 {
                totals.insert(format!("{state} {}", resource["address"].as_str().unwrap()), count);
            }
        }
    }
    totals
}

/// The bucket has lost every noncurrent version, so the counts can only come from the database.
fn assert_counts_survive(release: &Path, restore_database: impl FnOnce(&Tfchurn) -> String) {
    let gcs = Gcs::start();
    gcs.load("corpus", Recording::read(&release.join("live-bucket.tar.gz")).versions);
    let tfchurn = Tfchurn::with_emulator(&gcs).env("TFCHURN_KEY", KEY);
    let database = restore_database(&tfchurn);
    let scan = || tfchurn.scan(&["gs://corpus", "--database", &database]).parse_json();

    let mut expected: BTreeMap<String, u64> =
        serde_json::from_slice(&fs::read(release.join("totals.json")).unwrap()).unwrap();
    assert_eq!(get_totals(&scan()), expected);

    let state = format!("gs://corpus/{COMPACTED}.tfstate");
    let attributes = json!({"id": "1", "triggers": {"at": "2030-01-01T00:00:00Z"}});
    let next_state = State { serial: expected[&state] + 1, ..State::new(COMPACTED) };
    gcs.put(
        "corpus",
        &format!("{COMPACTED}.tfstate"),
        next_state.with_instance("null_resource.hook", attributes).to_bytes(),
    );
    for key in [format!("{state} null_resource.hook"), state.clone()] {
        *expected.get_mut(&key).unwrap() += 1;
    }
    let summary = scan();
    assert_eq!(get_totals(&summary), expected, "after one more apply");
    assert_eq!(find_resource(&summary, &state, "null_resource.hook")["findings"], json!(["recurring"]));

    let config = release.join("config.yaml");
    let report = tfchurn.run(&["report", "--database", &database, "--config", config.to_str().unwrap()]);
    report.assert_success().assert_contains("Muted");
}

#[test]
fn a_released_sqlite_database_opens_whole() {
    for release in list_releases() {
        assert_counts_survive(&release, |tfchurn| {
            tfchurn.write_file("tfchurn.db", decompress(&release.join("sqlite.db.gz")));
            tfchurn.get_sqlite_url()
        });
    }
}

#[test]
fn a_released_postgres_database_opens_whole() {
    for release in list_releases() {
        let postgres = Postgres::start();
        assert_counts_survive(&release, |_| {
            // `psql` may run as another user, which cannot read the test's own directory.
            let dump = tempfile::NamedTempFile::new().unwrap();
            fs::write(&dump, decompress(&release.join("postgres.sql.gz"))).unwrap();
            fs::set_permissions(&dump, std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
            postgres.query(&format!("\\i {}", dump.path().display()));
            postgres.get_url()
        });
    }
}
