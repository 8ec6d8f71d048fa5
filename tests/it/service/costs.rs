//! The number of Cloud Storage requests and bytes that a pass costs.

use super::*;

#[test]
fn a_version_is_downloaded_once_and_an_unchanged_bucket_not_at_all() {
    let mut history = build_recurring_history();
    let versions = [history.list_versions(), Recording::load("token-fixed").select_versions(PlanFormats::All)].concat();
    let (gcs, tfchurn) = start_bucket(versions.clone());
    scan_into_sqlite(&tfchurn).assert_success();
    let backfill = gcs.take_traffic();
    assert_eq!(backfill.count_reads(&history.get_object_name()), 6);
    assert!(backfill.count_requests(Operation::Read) <= versions.len() * 5 / 4, "{:#?}", backfill.requests);

    scan_into_sqlite(&tfchurn).assert_success();
    let idle = gcs.take_traffic();
    assert_eq!(
        (idle.count_requests(Operation::Read), idle.count_requests(Operation::List)),
        (0, 1),
        "{:#?}",
        idle.requests
    );

    gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
    assert_eq!(get_hook_replacements(&scan_into_sqlite(&tfchurn).assert_success().parse_json()), 5);
    let one_apply = gcs.take_traffic();
    assert!(one_apply.count_requests(Operation::Read) <= 3, "{:#?}", one_apply.requests);
}

#[test]
fn many_workspaces_are_not_listed_one_by_one() {
    let histories =
        (0..60).map(|index| History::new(&format!("team-{index}/default")).apply_replacements(HOOK, 2).list_versions());
    let (gcs, tfchurn) = start_bucket(histories.flatten());
    for _ in 0..2 {
        assert_eq!(
            scan_into_sqlite(&tfchurn).assert_success().parse_json()["workspaces"].as_array().unwrap().len(),
            60
        );
        assert_eq!(gcs.take_traffic().count_requests(Operation::List), 1);
    }
}

#[test]
fn a_large_bucket_is_not_listed_in_full_on_every_pass() {
    // Old lock versions make up most of a large bucket. `--since` avoids downloading them.
    let lock = bytes::Bytes::from(build_lock_json("OperationTypePlan", "ci@runner", 0));
    let start = now_micros() - 300 * DAY;
    let old_locks = (0..8000).map(|index| {
        let version = Version::new(&format!("busy-{}/default.tflock", index % 8), start + index * MINUTE, lock.clone());
        Version { deleted: Some(version.created + SECOND), ..version }
    });
    let mut history = build_recurring_history();
    let (gcs, tfchurn) = start_bucket(old_locks.chain(history.list_versions()));
    gcs.load(BUCKET, (0..8).flat_map(|index| History::new(&format!("busy-{index}/default")).list_versions()));
    let tfchurn = tfchurn.with_config("reading: {sweep_every: 1000}");
    let server = tfchurn.serve(&[SOURCE, "--since", "7d"]);
    wait_for_hook_replacements(&server, 4);
    server.wait_for_passes(1);
    assert!(gcs.take_traffic().listed_count > 8000);

    gcs.load(BUCKET, history.apply().apply_replacements(HOOK, 2).list_versions());
    let summary = wait_for_hook_replacements(&server, 6);
    assert_eq!(find_resource(&summary, STATE, HOOK)["streak"], 2, "the clean apply's lock was missed");
    server.wait_for_passes(2);
    let listed = gcs.take_traffic().listed_count;
    assert!(listed < 1000, "{listed} versions were listed");
    drop(server);

    // An apply without changes writes no live object, so only a full listing finds its lock.
    gcs.load(BUCKET, history.apply().list_versions());
    let tfchurn = tfchurn.with_config("reading: {sweep_every: 2}");
    let server = tfchurn.serve(&[SOURCE, "--since", "7d"]);
    server.wait_for_summary("the sweep", |summary| find_workspace(summary, STATE)["runs"] == 9);
}

#[test]
fn a_large_unrelated_artifact_is_probed_once_and_not_downloaded() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let mut image = vec![0; 200 << 20];
    image[..4].copy_from_slice(b"\x7fELF");
    gcs.put(BUCKET, "builds/7f3a/server", image);
    gcs.put(BUCKET, "builds/7f3a/notes.txt", "Nothing to do with Terraform.\n");
    gcs.put(BUCKET, "builds/7f3a/package.json", r#"{"name": "site", "version": 4}"#);
    gcs.put(BUCKET, "builds/empty/", "");
    let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
    assert_eq!((get_hook_replacements(&summary), summary["workspaces"].as_array().unwrap().len()), (4, 1));
    let downloaded = gcs.take_traffic().downloaded_bytes;
    assert!(downloaded < 20 << 20, "{downloaded} bytes were downloaded");

    scan_into_sqlite(&tfchurn).assert_success();
    assert_eq!(gcs.take_traffic().count_requests(Operation::Read), 0);
}

#[test]
fn corrupt_objects_are_reported_once_and_not_fetched_again() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let plan = Recording::load("token-fixed").get_object("run-02.tfplan");
    gcs.put(BUCKET, "broken/default.tfstate", build_recurring_history().state.to_bytes()[..150].to_vec());
    gcs.put(BUCKET, "broken/run.tfplan", plan.slice(..plan.len() / 2));
    for pass in 0..2 {
        let summary = scan_into_sqlite(&tfchurn).assert_exit_code(2).parse_json();
        assert_eq!(get_hook_replacements(&summary), 4);
        assert_eq!(find_workspace(&summary, "broken/default.tfstate").get("instances"), Some(&Value::Null));
        for object in ["broken/default.tfstate", "broken/run.tfplan"] {
            assert_eq!(join_messages(&summary["problems"], object).lines().count(), 1, "{:#}", summary["problems"]);
        }
        assert_eq!(gcs.take_traffic().count_requests(Operation::Read) == 0, pass == 1);
    }
}

#[test]
fn cold_versions_are_downloaded_only_with_cold_storage_set() {
    let mut versions = build_recurring_history().list_versions();
    let states = versions.iter_mut().filter(|version| version.name.ends_with(".tfstate"));
    states.zip(["ARCHIVE", "COLDLINE", "COLDLINE", "NEARLINE"]).for_each(|(state, class)| state.storage_class = class);
    let (gcs, tfchurn) = start_bucket(versions);
    let summary = tfchurn.scan(&[SOURCE]).assert_contains("cold_storage").assert_contains("$").parse_json();
    assert_eq!((get_hook_replacements(&summary), gcs.take_traffic().count_reads("prod/default.tfstate")), (2, 3));

    assert_eq!(
        get_hook_replacements(
            &tfchurn.with_config("reading: {cold_storage: true}").scan(&[SOURCE]).assert_success().parse_json()
        ),
        4
    );
}

#[test]
fn replicas_do_not_multiply_listings_or_downloads() {
    let (postgres, versions) = (Postgres::start(), build_recurring_history().list_versions());
    let (gcs, tfchurn) = start_bucket(versions.clone());
    let tfchurn = tfchurn.env("TFCHURN_DATABASE", postgres.get_url()).env("TFCHURN_KEY", "k".repeat(32));
    let replicas = [(); 3].map(|()| tfchurn.serve(&[SOURCE, "--interval", "1h"]));
    replicas.iter().for_each(|replica| drop(wait_for_hook_replacements(replica, 4)));
    let traffic = gcs.take_traffic();
    assert_eq!((traffic.count_requests(Operation::List), traffic.count_reads("prod/default.tfstate")), (1, 6));
}
