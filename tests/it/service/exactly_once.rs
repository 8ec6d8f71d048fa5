//! The summary equals that of one backfill, for any arrival order of the versions and after any failure.

use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;
use regex::Regex;

use super::*;

/// More seeds are tried with `TFCHURN_TEST_SEEDS=200`.
fn get_seeds() -> std::ops::Range<u64> {
    0..std::env::var("TFCHURN_TEST_SEEDS").map_or(8, |seeds| seeds.parse().unwrap())
}

/// Applies with and without locks or changes, plans, moves, removals and new lineages.
fn generate_history(name: &str, rng: &mut Rng) -> Vec<Version> {
    let mut history = History::new(name);
    for step in 0..rng.usize(8..25) {
        let [address, other] = [(); 2].map(|()| format!("null_resource.r[{}]", rng.u8(..4)));
        match rng.u8(..12) {
            0 => history.apply(),
            1 => history.run_command("OperationTypePlan"),
            2 => history.replace_instance(&address).apply_without_lock(),
            3 => history.remove_instance(&address).apply(),
            4 if !history.state.instances.contains_key(&other) => {
                if let Some(attributes) = history.state.instances.remove(&address) {
                    history.set_instance(&other, attributes);
                }
                history.run_command("state-mv")
            }
            5 if rng.bool() => {
                history.state.lineage = format!("{name}-{step}");
                history.replace_instance(&address).run_command("state-push")
            }
            _ => history.replace_instance(HOOK).replace_instance(&address).apply(),
        };
    }
    history.list_versions()
}

/// A recording whose plans are uploaded up to a few runs late.
fn with_late_plans(recording: &Recording, rng: &mut Rng) -> Vec<Version> {
    let mut versions = recording.select_versions(
        rng.choice([PlanFormats::Saved, PlanFormats::Json, PlanFormats::Text, PlanFormats::All]).unwrap(),
    );
    let delay = rng.i64(0..6) * SECOND;
    for plan in versions.iter_mut().filter(|version| version.name.starts_with("plans/")) {
        plan.created += delay;
        plan.deleted = plan.deleted.map(|time| time + delay);
    }
    versions
}

/// Returns `count` sorted times at which a version is created or deleted. Most are in the middle of a run.
fn sample_event_times(versions: &[Version], count: usize, rng: &mut Rng) -> Vec<i64> {
    let events = versions.iter().flat_map(|version| [Some(version.created), version.deleted]).flatten().collect_vec();
    (0..count).map(|_| *rng.choice(&events).unwrap()).sorted().collect()
}

#[test]
fn polling_a_growing_bucket_equals_one_backfill() {
    const POLL_COUNT: usize = 7;
    let recordings = Recording::load_all("corpus");
    for seed in get_seeds() {
        let rng = &mut Rng::with_seed(seed);
        let mut histories = vec![generate_history("a/default", rng), generate_history("a/default-b", rng)];
        histories
            .extend(rng.choose_multiple(&recordings, 3).into_iter().map(|recording| with_late_plans(recording, rng)));
        let times = histories.iter().map(|versions| sample_event_times(versions, 2 * POLL_COUNT, rng)).collect_vec();

        let (gcs, tfchurn) = start_bucket([]);
        gcs.set_page_sizes(&[rng.usize(1..30), rng.usize(..3)]);
        for poll_index in 0..POLL_COUNT {
            for (versions, times) in histories.iter().zip(&times) {
                // A listing is not a snapshot: names that sort later can be seen at a later moment.
                let (early, late) = (times[2 * poll_index], times[2 * poll_index + rng.usize(..2)]);
                let split_name = &rng.choice(versions).unwrap().name;
                gcs.load(
                    BUCKET,
                    list_versions_at(versions, early).into_iter().filter(|version| version.name < *split_name),
                );
                gcs.load(
                    BUCKET,
                    list_versions_at(versions, late).into_iter().filter(|version| version.name >= *split_name),
                );
            }
            scan_into_sqlite(&tfchurn).parse_json();
        }
        gcs.load(BUCKET, histories.concat());
        assert_same_workspaces(
            &scan_into_sqlite(&tfchurn).parse_json(),
            &tfchurn.scan(&[SOURCE]).parse_json(),
            &format!("seed {seed}"),
        );
    }
}

#[test]
fn decreasing_generations_are_ordered_by_time() {
    let versions = build_recurring_history().apply().list_versions();
    let (_gcs, tfchurn) = start_bucket(versions.clone());
    let expected = tfchurn.scan(&[SOURCE]).assert_success().parse_json();

    let decreasing = versions
        .iter()
        .map(|version| Version { generation: i64::MAX / 2 - version.generation, ..version.clone() })
        .collect_vec();
    let (gcs, tfchurn) = start_bucket([]);
    for version in &versions {
        gcs.load_until(BUCKET, &decreasing, version.created);
        scan_into_sqlite(&tfchurn).parse_json();
    }
    gcs.load(BUCKET, decreasing);
    assert_same_workspaces(
        &scan_into_sqlite(&tfchurn).assert_success().parse_json(),
        &expected,
        "decreasing generations",
    );
}

#[test]
fn two_replicas_survive_request_failures_kills_and_a_database_restart_and_leak_no_secret() {
    const STAGE_COUNT: usize = 6;
    let rng = &mut Rng::with_seed(6);
    let histories =
        Recording::load_all("corpus").iter().map(|recording| recording.select_versions(PlanFormats::All)).collect_vec();
    let times = histories.iter().map(|versions| sample_event_times(versions, STAGE_COUNT, rng)).collect_vec();
    let expected = start_bucket(histories.concat()).1.scan(&[SOURCE]).parse_json();

    let mut postgres = Postgres::start();
    let (gcs, tfchurn) = start_bucket([]);
    let tfchurn = tfchurn.env("TFCHURN_DATABASE", postgres.get_url()).env("TFCHURN_KEY", "CANARY-key-".repeat(4));
    gcs.fail_at_random(0.05, 6);
    gcs.set_page_sizes(&[200]);
    gcs.set_latency(Duration::from_millis(10));
    let start = || tfchurn.serve(&[SOURCE]);
    // The replicas start concurrently, so that they race to create the schema.
    let mut replicas =
        std::thread::scope(|scope| [scope.spawn(start), scope.spawn(start)].map(|thread| thread.join().unwrap()));
    let mut outputs = Vec::new();
    for stage in 0..STAGE_COUNT {
        for (versions, times) in histories.iter().zip(&times) {
            gcs.load_until(BUCKET, versions, times[stage]);
        }
        std::thread::sleep(Duration::from_millis(rng.u64(600..2000)));
        if stage == STAGE_COUNT / 2 {
            postgres.restart();
        }
        outputs.push(("logs".to_owned(), std::mem::replace(&mut replicas[stage % 2], start()).kill().join_streams()));
    }
    gcs.load(BUCKET, histories.concat());

    for replica in &replicas {
        let deadline = now_micros() + 150 * SECOND;
        let actual = replica.wait_for_summary("the expected summary", |actual| {
            actual["workspaces"] == expected["workspaces"] || now_micros() > deadline
        });
        assert_same_workspaces(&actual, &expected, "after the failures");
    }
    assert!(gcs.take_traffic().failure_count > 20);

    outputs.extend(list_page_paths(&expected).into_iter().map(|path| {
        let page = replicas[0].get(&path);
        assert_eq!(page.status, 200, "{path}");
        (path, page.body)
    }));
    for format in ["markdown", "html", "json"] {
        let report = tfchurn.run(&["report", "--since", "36500d", "--format", format]).assert_contains("run_command");
        outputs.push((format!("the {format} report"), report.join_streams()));
    }
    outputs.extend(replicas.map(|replica| ("logs".to_owned(), replica.terminate().assert_success().join_streams())));
    outputs.push(("the dump".to_owned(), decode_dump(&postgres.dump())));
    outputs.iter().for_each(|(label, text)| assert_no_secret(label, text));
}

fn list_page_paths(summary: &Value) -> Vec<String> {
    let encode_parameter =
        |text: &Value| url::form_urlencoded::byte_serialize(text.as_str().unwrap().as_bytes()).join("");
    let mut paths = ["/", "/metrics", "/api/v1/summary"].map(String::from).to_vec();
    for workspace in summary["workspaces"].as_array().unwrap() {
        let state = encode_parameter(&workspace["state"]);
        paths.push(format!("/workspace?state={state}"));
        for resource in workspace["resources"].as_array().unwrap() {
            paths.push(format!("/resource?state={state}&address={}", encode_parameter(&resource["address"])));
        }
    }
    paths
}

/// Returns `dump` followed by its blobs, hex-decoded and decompressed.
fn decode_dump(dump: &str) -> String {
    let mut blobs = Vec::new();
    for hex in Regex::new(r"\\\\x([0-9a-f]+)").unwrap().captures_iter(dump) {
        let byte = |offset: usize| u8::from_str_radix(&hex[1][offset..offset + 2], 16).unwrap();
        let blob = (0..hex[1].len()).step_by(2).map(byte).collect_vec();
        blobs.extend_from_slice(&tfchurn::store::records::read_body(&blob).unwrap_or((&blob).into()));
    }
    let blobs = String::from_utf8_lossy(&blobs);
    assert!(blobs.contains("create_cmd_body"), "the blobs were not decoded, so a secret in them would go unseen");
    format!("{dump}{blobs}")
}
