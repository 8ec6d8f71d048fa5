//! Source prefixes, `--include`, `--exclude` and `--since`.

use serde_json::json;

use super::*;

fn list_workspace_names(output: Output) -> Vec<String> {
    let summary = output.assert_success().parse_json();
    let urls = summary["workspaces"].as_array().unwrap().iter().map(|workspace| workspace["state"].as_str().unwrap());
    urls.map(|url| url.trim_start_matches("gs://states/").trim_end_matches("/default.tfstate").to_owned()).collect()
}

fn start_team_bucket() -> (Gcs, Tfchurn) {
    let names = ["apps/dev", "apps/prod", "apps-old/prod", "network/prod"];
    start_bucket(
        names.iter().flat_map(|name| {
            History::new(&format!("{name}/default")).apply_replacements(HOOK, 2).apply().list_versions()
        }),
    )
}

#[test]
fn include_and_exclude_choose_workspaces_before_any_download() {
    let (gcs, tfchurn) = start_team_bucket();
    assert_eq!(
        list_workspace_names(tfchurn.scan(&[SOURCE, "--include", "apps/**", "--exclude", "**/dev/**"])),
        ["apps/prod"]
    );
    assert!(
        gcs.take_traffic()
            .requests
            .iter()
            .all(|request| request.name.is_empty() || request.name.starts_with("apps/prod/"))
    );
    assert_eq!(list_workspace_names(tfchurn.with_config("exclude: ['apps*/**']").scan(&[SOURCE])), ["network/prod"]);
}

#[test]
fn a_glob_for_a_state_covers_its_lock() {
    let (_gcs, tfchurn) = start_team_bucket();
    let summary = tfchurn.scan(&[SOURCE, "--include", "network/**/*.tfstate"]).assert_success().parse_json();
    assert_eq!(summary["workspaces"][0]["runs"], 3, "the clean apply left only a lock");
    assert_eq!(list_workspace_names(tfchurn.scan(&[SOURCE, "--exclude", "apps*/**/*.tfstate"])), ["network/prod"]);
}

#[test]
fn a_prefix_selects_a_directory_or_one_state() {
    let (_gcs, tfchurn) = start_team_bucket();
    assert_eq!(list_workspace_names(tfchurn.scan(&["gs://states/apps/"])), ["apps/dev", "apps/prod"]);
    assert_eq!(list_workspace_names(tfchurn.scan(&["gs://states/apps"])), ["apps/dev", "apps/prod"]);
    let single_state = tfchurn.scan(&["gs://states/apps/dev/default.tfstate"]);
    assert_eq!(single_state.parse_json()["workspaces"][0]["runs"], 3);
    assert_eq!(list_workspace_names(single_state), ["apps/dev"]);
}

#[test]
fn overlapping_sources_count_once() {
    let (_gcs, tfchurn) = start_team_bucket();
    let overlapping = tfchurn.scan(&["gs://states/apps/", SOURCE, SOURCE]).assert_success().parse_json();
    assert_same_workspaces(&overlapping, &tfchurn.scan(&[SOURCE]).parse_json(), "overlapping sources");
}

#[test]
fn since_counts_from_the_state_that_was_current_then() {
    let mut history = History::starting_at("prod/default", now_micros() - 30 * DAY);
    history.apply_replacements(HOOK, 10).advance_clock(28 * DAY).apply_replacements(HOOK, 2);
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    gcs.load(
        BUCKET,
        History::starting_at("quiet/default", now_micros() - 30 * DAY).apply_replacements(HOOK, 3).list_versions(),
    );
    let summary = tfchurn.scan(&[SOURCE, "--since", "7d"]).assert_success().parse_json();
    assert_eq!((get_hook_replacements(&summary), &find_workspace(&summary, STATE)["runs"]), (2, &2.into()));
    assert_eq!(gcs.take_traffic().count_reads(&history.get_object_name()), 3);
    let quiet = find_workspace(&summary, "quiet/default.tfstate");
    assert_eq!((&quiet["instances"], &quiet["runs"]), (&1.into(), &0.into()));
}

const GRANT: &str = "google_project_iam_member.ci";

/// Returns a history with [`GRANT`], whose replacement does not change the state, and a 9-day-old plan that replaces
/// `address`.
fn build_plan_before_cutoff(address: &str) -> (History, Version) {
    let mut history = History::starting_at("prod/default", now_micros() - 10 * DAY);
    history
        .set_instance(GRANT, json!({"id": "shop/roles/viewer/ci"}))
        .replace_instance(HOOK)
        .apply()
        .advance_clock(DAY);
    let get_id = |address: &str| history.state.instances[address]["id"].as_str().unwrap();
    let (resource_type, name) = address.split_once('.').unwrap();
    let plan = format!(
        r#"{GRANT}: Refreshing state... [id={}]
{HOOK}: Refreshing state... [id={}]

Terraform will perform the following actions:

  # {address} will be replaced, as requested
-/+ resource "{resource_type}" "{name}" {{
      ~ id = "{}" -> (known after apply)
    }}

Plan: 1 to add, 0 to change, 1 to destroy.
"#,
        get_id(GRANT),
        get_id(HOOK),
        get_id(address)
    );
    let plan = Version::new("plans/old.txt", history.clock, plan.into_bytes());
    (history, plan)
}

/// Returns the summaries with `--since 30d`, which covers all history, and with `--since 7d`.
fn scan_full_and_recent(history: &History, plan: Version) -> [Value; 2] {
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    gcs.load(BUCKET, [plan]);
    ["30d", "7d"].map(|since| tfchurn.scan(&[SOURCE, "--since", since]).assert_success().parse_json())
}

#[test]
fn since_makes_no_earlier_plan_pending_and_starts_history_at_the_cutoff() {
    let (history, plan) = build_plan_before_cutoff(HOOK);
    let earliest = now_micros() - 7 * DAY - SECOND;
    let [full, recent] = scan_full_and_recent(&history, plan);
    assert_eq!(find_resource(&full, STATE, HOOK)["findings"], json!(["pending-replacement"]));
    assert_eq!(find_workspace(&recent, STATE)["resources"], json!([]));
    let history_from: jiff::Timestamp =
        find_workspace(&recent, STATE)["history_from"].as_str().unwrap().parse().unwrap();
    assert!((earliest..now_micros() - 7 * DAY).contains(&history_from.as_microsecond()), "{history_from}");
}

#[test]
fn since_takes_no_drift_from_an_earlier_plan() {
    let versions = Recording::load("outside-changes").select_versions(PlanFormats::Saved);
    let (_gcs, tfchurn) = start_bucket(versions.clone());
    let get_findings = |args: &[&str]| {
        find_resource(&tfchurn.scan(args).assert_success().parse_json(), ".tfstate", "google_compute_firewall.ssh")["findings"].clone()
    };
    assert_eq!(get_findings(&[SOURCE]), json!(["drift"]));
    // A saved plan holds its own time, so the cutoff moves to the recording.
    let since = format!("{}s", (now_micros() - versions.last().unwrap().created - MINUTE) / SECOND);
    assert_eq!(get_findings(&[SOURCE, "--since", &since]), Value::Null);
}

#[test]
fn since_counts_an_earlier_plan_as_applied_only_where_the_state_proves_it() {
    let (mut history, plan) = build_plan_before_cutoff(GRANT);
    history.advance_clock(MINUTE).apply().advance_clock(5 * DAY).apply();
    let [full, recent] = scan_full_and_recent(&history, plan);
    assert_eq!(find_resource(&full, STATE, GRANT)["unconfirmed_replacements"], 1, "by the run before the cutoff");
    let recent = find_workspace(&recent, STATE);
    assert_eq!(json!([recent["runs"], recent["runs_with_plans"], recent["resources"]]), json!([1, 0, []]));

    let (mut history, plan) = build_plan_before_cutoff(HOOK);
    history.advance_clock(5 * DAY).apply_replacements(HOOK, 1);
    let [_, recent] = scan_full_and_recent(&history, plan);
    assert_eq!(find_workspace(&recent, STATE)["runs_with_plans"], 1);
    assert_eq!(
        (get_hook_replacements(&recent), &find_resource(&recent, STATE, HOOK)["cause"]),
        (1, &json!("requested"))
    );
}

#[test]
fn an_empty_source_is_a_problem() {
    let (gcs, tfchurn) = start_team_bucket();
    gcs.put(BUCKET, "unrelated/README.md", "Nothing about infrastructure.");
    for (source, options) in
        [("gs://states/misspelt", &[][..]), ("gs://states/unrelated", &[]), (SOURCE, &["--include", "none/*"])]
    {
        let summary = tfchurn.scan(&[&[source], options].concat()).assert_exit_code(2).parse_json();
        assert!(join_messages(&summary["problems"], source).contains("no state and no plan"), "{summary:#}");
    }
    tfchurn.scan(&["no-such-directory"]).assert_exit_code(2).assert_contains("no-such-directory");
    tfchurn.scan(&["s3://bucket"]).assert_exit_code(2).assert_contains("gs://");
}

#[test]
fn a_scan_without_a_database_writes_nothing() {
    let (gcs, tfchurn) = start_team_bucket();
    tfchurn.scan(&[SOURCE]).assert_success();
    let files = walkdir::WalkDir::new(tfchurn.get_directory())
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    assert_eq!(files.map(|file| file.into_path()).collect::<Vec<_>>(), [] as [std::path::PathBuf; 0]);
    let traffic = gcs.take_traffic();
    assert_eq!(traffic.count_requests(Operation::Write) + traffic.count_requests(Operation::Delete), 0);
}
