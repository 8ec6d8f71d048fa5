//! Bucket configurations: encryption, versioning, managed folders and storage classes.

mod rejections;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;

const OLD_KEY: [u8; 32] = [1; 32];
const NEW_KEY: [u8; 32] = [2; 32];

/// The first state is unencrypted, and the key is rotated later. Locks are never encrypted.
fn build_encrypted_history() -> Vec<Version> {
    let mut versions = build_recurring_history().list_versions();
    let states = versions.iter_mut().filter(|version| version.name.ends_with(".tfstate")).skip(1);
    states.zip([OLD_KEY, OLD_KEY, NEW_KEY, NEW_KEY, NEW_KEY]).for_each(|(state, key)| state.key = Some(key));
    versions
}

fn with_keys(tfchurn: Tfchurn) -> Tfchurn {
    tfchurn.env("TFCHURN_ENCRYPTION_KEYS", [NEW_KEY, OLD_KEY].map(|key| BASE64_STANDARD.encode(key)).join(","))
}

#[test]
fn each_version_is_read_with_its_own_customer_supplied_key() {
    let (gcs, tfchurn) = start_bucket(build_encrypted_history());
    assert_eq!(get_hook_replacements(&with_keys(tfchurn).scan(&[SOURCE]).assert_success().parse_json()), 4);
    assert_eq!(gcs.take_traffic().count_reads("prod/default.tfstate"), 6);
}

#[test]
fn a_missing_customer_supplied_key_is_reported_and_can_be_set_later() {
    let (_gcs, tfchurn) = start_bucket(build_encrypted_history());
    let summary = scan_into_sqlite(&tfchurn).assert_exit_code(2).parse_json();
    assert!(join_messages(&summary["problems"], STATE).contains("TFCHURN_ENCRYPTION_KEYS"), "{summary:#}");
    assert_eq!(find_workspace(&summary, STATE).get("instances"), Some(&Value::Null));
    assert_eq!(get_hook_replacements(&scan_into_sqlite(&with_keys(tfchurn)).assert_success().parse_json()), 4);
}

#[test]
fn gzip_content_encoding_changes_nothing() {
    let versions = Recording::load("token-in-triggers").select_versions(PlanFormats::All);
    let expected = start_bucket(versions.clone()).1.scan(&[SOURCE]).assert_success().parse_json();
    let (gcs, tfchurn) = start_bucket(versions.into_iter().map(Version::gzipped));
    gcs.fail_reads(".tfstate", InjectedFailure::Disconnect, 2);
    assert_same_workspaces(&tfchurn.scan(&[SOURCE]).assert_success().parse_json(), &expected, "gzipped");
}

#[test]
fn without_versioning_history_starts_now_with_a_notice() {
    for settings_are_hidden in [false, true] {
        let (gcs, tfchurn) = start_bucket([]);
        gcs.disable_versioning(BUCKET);
        if settings_are_hidden {
            gcs.hide_settings(BUCKET);
        }
        let mut history = build_recurring_history();
        gcs.load(BUCKET, history.list_versions());
        let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
        assert!(join_messages(&summary["notices"], SOURCE).contains("--versioning"), "{summary:#}");
        assert_eq!(get_hook_replacements(&summary), 0);
        for count in 1..=3 {
            gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
            assert_eq!(get_hook_replacements(&scan_into_sqlite(&tfchurn).assert_success().parse_json()), count);
        }
    }
}

#[test]
fn a_versioned_bucket_gets_no_notice_although_its_settings_are_hidden() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    gcs.hide_settings(BUCKET);
    assert_eq!(tfchurn.scan(&[SOURCE]).assert_success().parse_json()["notices"], serde_json::json!([]));
}

#[test]
fn any_object_name_is_read() {
    let names = ["default", "unit/terraform.tfstate/default", "a b/é+%2F?#&=/x.tflock", "odd/../<b>\"*[/prod"];
    let (_gcs, tfchurn) = start_bucket(
        names.iter().flat_map(|name| History::new(name).apply_replacements(HOOK, 3).apply().list_versions()),
    );
    let summary = tfchurn.scan(&[SOURCE]).assert_success().parse_json();
    for name in names {
        let state = format!("{SOURCE}/{name}.tfstate");
        assert_eq!(
            (get_replacement_count(&summary, &state, HOOK), &find_workspace(&summary, &state)["runs"]),
            (2, &4.into()),
            "{name}"
        );
    }
}

#[test]
fn a_lock_held_for_hours_is_stuck_until_it_is_released() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().hold_lock("OperationTypeApply").list_versions());
    gcs.load(
        BUCKET,
        History::starting_at("busy/default", now_micros() - 5 * MINUTE).hold_lock("OperationTypeApply").list_versions(),
    );
    let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
    assert_eq!(find_workspace(&summary, STATE)["findings"][0], "stuck-lock");
    assert_eq!(find_workspace(&summary, STATE)["lock"]["who"], "ci@runner");
    assert_eq!(find_workspace(&summary, "busy/default.tfstate")["findings"], serde_json::json!([]));

    gcs.delete(BUCKET, "prod/default.tflock");
    assert_eq!(
        find_workspace(&scan_into_sqlite(&tfchurn).assert_success().parse_json(), STATE)["findings"],
        serde_json::json!([])
    );
}

fn get_listed_prefixes(gcs: &Gcs) -> Vec<String> {
    let listings = gcs.take_traffic().requests.into_iter().filter(|request| request.operation == Operation::List);
    listings.map(|request| request.query["prefix"].clone()).collect()
}

#[test]
fn a_managed_folder_is_read_with_or_without_the_slash_under_one_source_name() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    gcs.grant_managed_folder(BUCKET, "prod/");
    for (source, expected) in [("gs://states/prod/", &["prod/"][..]), ("gs://states/prod", &["prod", "prod/"])] {
        let summary = tfchurn.scan(&[source]).assert_success().parse_json();
        assert_eq!(
            (get_hook_replacements(&summary), &summary["sources"][0]["source"]),
            (4, &"gs://states/prod".into())
        );
        assert_eq!(get_listed_prefixes(&gcs), expected);
        let has_advice = tfchurn.run(&["doctor", source]).assert_success().join_streams().contains("trailing slash");
        assert_eq!(has_advice, !source.ends_with('/'));
        gcs.take_traffic();
    }
    tfchurn.scan(&["gs://states/other"]).assert_exit_code(2).assert_contains("storage.objects.list");
}

#[test]
fn a_trailing_slash_excludes_the_state_of_that_name_unless_another_source_covers_it() {
    let (_gcs, tfchurn) = start_bucket(
        [build_recurring_history().list_versions(), History::new("prod").apply_replacements(HOOK, 2).list_versions()]
            .concat(),
    );
    for (sources, expected) in [
        (&["gs://states/prod/"][..], 1),
        (&["gs://states/prod"], 2),
        (&["gs://states/prod/", "gs://states/prod"], 2),
        (&["gs://states/prod/", "gs://states/prod.tfstate"], 2),
    ] {
        let summary = tfchurn.scan(sources).assert_success().parse_json();
        assert_eq!(summary["workspaces"].as_array().unwrap().len(), expected, "{sources:?}");
    }
}

#[test]
fn a_grant_that_narrows_while_serving_is_a_problem_and_deletes_nothing() {
    let (gcs, tfchurn) = start_bucket(History::new("prod").apply_replacements(HOOK, 2).list_versions());
    let server = tfchurn.serve(&["gs://states/prod"]);
    server.wait_for_summary("the backfill", |summary| get_replacement_count(summary, "/prod.tfstate", HOOK) == 1);
    gcs.grant_managed_folder(BUCKET, "prod/");
    let summary = server.wait_for_summary("the problem", |summary| !summary["problems"][0].is_null());
    assert_ne!(find_workspace(&summary, "/prod.tfstate")["deleted"], true);
}

#[test]
fn cold_versions_are_read_once_the_bucket_is_known_to_have_autoclass() {
    let mut versions = build_recurring_history().list_versions();
    let states = versions.iter_mut().filter(|version| version.name.ends_with(".tfstate"));
    states.take(3).for_each(|state| state.storage_class = "ARCHIVE");
    let (gcs, tfchurn) = start_bucket(versions);
    gcs.enable_autoclass(BUCKET);
    gcs.inject_failures(|request| (request.operation == Operation::Metadata).then_some(InjectedFailure::Status(403)));
    assert_eq!(
        get_hook_replacements(&scan_into_sqlite(&tfchurn).assert_contains("storage.buckets.get").parse_json()),
        2
    );

    gcs.clear_failures();
    gcs.take_traffic();
    let server = tfchurn.serve(&[SOURCE]);
    wait_for_hook_replacements(&server, 4);
    server.wait_for_passes(2);
    assert_eq!(join_messages(&server.get_summary()["notices"], SOURCE), "");
    assert_eq!(gcs.take_traffic().count_requests(Operation::Metadata), 1, "the setting is cached");
    assert!(!tfchurn.run(&["doctor", SOURCE]).assert_success().join_streams().contains("cold_storage"));
}

#[test]
fn versioning_is_not_advised_for_a_hierarchical_namespace() {
    let (gcs, tfchurn) = start_bucket([]);
    gcs.enable_hierarchical_namespace(BUCKET);
    gcs.grant_managed_folder(BUCKET, "prod/");
    gcs.load(BUCKET, build_recurring_history().list_versions());
    for command in [&["scan", "--format", "json"][..], &["doctor"]] {
        let output = tfchurn
            .run(&[command, &["gs://states/prod/"]].concat())
            .assert_success()
            .assert_contains("hierarchical namespace");
        assert!(!output.join_streams().contains("--versioning"), "{output}");
    }
}
