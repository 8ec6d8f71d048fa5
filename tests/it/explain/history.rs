//! `explain` with earlier plans, a database or a server as history.

use itertools::Itertools;
use serde_json::{Value, json};
use tfchurn_testkit::*;

use super::{explain_changes, load_recordings, make_replacement_plan, run_explain};

#[test]
fn history_gives_a_cause_that_one_plan_cannot() {
    let (_gcs, tfchurn) =
        load_recordings(&["never-sticks", "token-in-triggers", "pull-request-plans"], PlanFormats::All);
    let database = tfchurn.get_sqlite_url();
    tfchurn.scan(&["gs://corpus", "--database", &database]).assert_success();
    let added = "gs://corpus/plans/never-sticks/default/run-05.tfplan";
    assert_eq!(explain_changes(&tfchurn, &[added])[0]["cause"], Value::Null);
    assert_eq!(explain_changes(&tfchurn, &[added, "--database", &database])[0]["cause"], "never-sticks");

    let known = "gs://corpus/plans/token-in-triggers/default/run-06.plan.txt";
    let text = run_explain(&tfchurn, &[known, "--database", &database]).assert_success().stdout;
    assert!(text.contains("Replaced in each of the last 5 runs") && text.contains("does not name its state"), "{text}");
    let run_gate = |plan, flags: &[&str]| {
        run_explain(&tfchurn, &[&[plan, "--database", &database, "--fail-on"], flags].concat()).exit_code
    };
    assert_eq!(run_gate(known, &["recurring"]), Some(1));
    assert_eq!(run_gate(known, &["replace", "--only-new"]), Some(0));
    assert_eq!(
        run_gate(known, &["replace", "--only-new", "--state", "gs://corpus/state/never-sticks/default.tfstate"]),
        Some(1)
    );
    assert_eq!(
        run_gate("gs://corpus/plans/pull-request-plans/default/run-12.tfplan", &["replace", "--only-new"]),
        Some(1)
    );
}

#[test]
fn history_comes_from_a_server_that_requires_a_token() {
    let (gcs, tfchurn) = load_recordings(&["token-in-triggers"], PlanFormats::Saved);
    let tfchurn = tfchurn.env("TFCHURN_TOKEN", "a-token-that-is-long-enough-to-be-one");
    let server = tfchurn.serve(&["gs://corpus"]);
    let args = ["gs://corpus/plans/token-in-triggers/default/run-06.tfplan", "--server", &server.get_url("")];
    wait_until("history", || explain_changes(&tfchurn, &args)[0]["history"]["streak"] == 5);
    let refused = run_explain(&Tfchurn::with_emulator(&gcs), &args);
    assert_eq!(refused.exit_code, Some(2));
    assert!(refused.stderr.contains("TFCHURN_TOKEN") && refused.stdout.contains("volatile-value"));
}

#[test]
fn state_may_be_a_relative_path() {
    let (tfchurn, mut history) = (Tfchurn::new(), History::new("copy/prod"));
    for version in history.apply_replacements("null_resource.hook", 5).list_versions() {
        tfchurn.write_file(&format!("{}#{}", version.name, version.generation), &version.data);
    }
    tfchurn.write_file(
        "plan.json",
        make_replacement_plan([("null_resource.hook".into(), "old".into(), json!("new"))].into_iter()),
    );
    let database = tfchurn.get_sqlite_url();
    tfchurn.scan(&["copy", "--database", &database]).assert_success();
    for state in ["copy/prod.tfstate", "./copy/prod.tfstate", "home/../copy/prod.tfstate"] {
        let actual = explain_changes(&tfchurn, &["plan.json", "--database", &database, "--state", state]);
        assert_eq!(actual[0]["history"]["streak"], 4, "{state}");
    }
}

/// Compares `explain` on `files`, the first plans and logs of `state`, with a scan of the bucket at that time.
///
/// Returns the number of changes that were compared.
fn compare_with_scan(versions: &[Version], state: &str, files: &[&Version]) -> usize {
    let (gcs, last_file) = (Gcs::start(), files[files.len() - 1]);
    gcs.load_until("corpus", versions, last_file.generation);
    let tfchurn = Tfchurn::with_emulator(&gcs);
    let summary = tfchurn.scan(&["gs://corpus"]).parse_json();
    let resources = find_workspace(&summary, &format!("gs://corpus/{state}"))["resources"].as_array().unwrap();
    let urls = files.iter().map(|file| format!("gs://corpus/{}", file.name)).collect_vec();
    let changes = explain_changes(&tfchurn, &urls.iter().map(String::as_str).collect_vec());
    let get_totals = |findings: &Value, counts: &Value| {
        // Only a state shows the service account.
        let findings = findings.as_array().into_iter().flatten().filter(|kind| *kind != "default-service-account");
        (findings.cloned().collect_vec(), ["streak", "replacements"].map(|name| counts[name].as_u64().unwrap_or(0)))
    };
    for change in &changes {
        let scanned = resources.iter().find(|resource| resource["address"] == change["address"]);
        let expected = scanned.map_or_else(Default::default, |resource| get_totals(&resource["findings"], resource));
        let actual = get_totals(&change["findings"], &change["history"]);
        assert_eq!(actual, expected, "{} after {}", change["address"], last_file.name);
    }
    changes.len()
}

#[test]
fn explain_and_scan_agree_on_the_recordings() {
    let mut change_count = 0;
    // `releases` uploads each state after its log, so the bucket at the time of a log is one run behind.
    // The saved plans of `encrypted` cannot be read.
    let excluded = ["releases", "encrypted"];
    for recording in
        Recording::load_all("corpus").into_iter().filter(|recording| !excluded.contains(&recording.name.as_str()))
    {
        let mut versions = recording.versions;
        versions.retain(|version| !version.name.ends_with(".plan.json") && !version.name.ends_with(".plan.txt"));
        for WorkspaceTruth { state, .. } in &recording.truth.workspaces {
            let prefix = state.replacen("state/", "plans/", 1).replace(".tfstate", "/");
            let files = versions.iter().filter(|version| version.name.starts_with(&prefix)).collect_vec();
            // With a log for each plan, these are the ends just before and just after the last apply.
            // Only the state shows that the last apply of `tainted-loop` made an object before it failed.
            let last_count = files.len() - usize::from(recording.name == "tainted-loop");
            for file_count in (files.len().saturating_sub(1)..=last_count).filter(|count| *count > 2) {
                change_count += compare_with_scan(&versions, state, &files[..file_count]);
            }
        }
    }
    assert!(change_count > 40, "{change_count}");
}

#[test]
fn a_pending_plan_extends_no_streak_but_matches_the_gate() {
    let (_gcs, tfchurn) = load_recordings(&["timestamp-cascade"], PlanFormats::All);
    for (names, streak, finding, status) in [
        (&["02.tfplan", "03.tfplan"][..], 1, "pending-replacement", 0),
        (&["02.tfplan", "03.tfplan", "03.tfplan"], 1, "pending-replacement", 0),
        (&["02.tfplan", "03.tfplan", "04.tfplan"], 2, "pending-replacement", 1),
        (&["02.tfplan", "03.tfplan", "04.tfplan", "04.apply.jsonl"], 3, "recurring", 1),
    ] {
        let urls =
            names.iter().map(|name| format!("gs://corpus/plans/timestamp-cascade/prod/run-{name}")).collect_vec();
        let run_gate = |gate| {
            let args = urls.iter().map(String::as_str).chain(["--format", "json", "--fail-on", gate]);
            run_explain(&tfchurn, &args.collect_vec())
        };
        let change = &run_gate("recurring").assert_exit_code(status).parse_json()["changes"][0];
        assert_eq!(
            (&change["history"]["streak"], &change["findings"]),
            (&json!(streak), &json!([finding])),
            "{names:?}"
        );
        run_gate("pending-replacement").assert_exit_code(1);
    }
}
