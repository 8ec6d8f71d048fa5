//! `tfchurn explain` through the binary.

mod history;
mod secrets;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};
use tfchurn_testkit::*;

fn get_report_path(name: &str) -> String {
    get_fixtures_directory().join("reports").join(name).to_str().unwrap().into()
}

fn list_sorted_paths(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).sorted().collect()
}

fn run_explain(tfchurn: &Tfchurn, args: &[&str]) -> Output {
    tfchurn.run(&[&["explain"], args].concat())
}

fn explain_changes(tfchurn: &Tfchurn, args: &[&str]) -> Vec<Value> {
    run_explain(tfchurn, &[&["--format", "json"], args].concat()).assert_success().parse_json()["changes"]
        .as_array()
        .unwrap()
        .clone()
}

fn load_recordings(recordings: &[&str], plans: PlanFormats) -> (Gcs, Tfchurn) {
    let gcs = Gcs::start();
    for name in recordings {
        gcs.load("corpus", Recording::load(name).select_versions(plans));
    }
    let tfchurn = Tfchurn::with_emulator(&gcs);
    (gcs, tfchurn)
}

/// Returns a JSON plan with one replacement for each `(address, old value, new value)`. A null new value is unknown.
fn make_replacement_plan(edits: impl Iterator<Item = (String, String, Value)>) -> String {
    let changes = edits.map(|(address, old, new)| {
        let change = json!({
            "actions": ["delete", "create"], "replace_paths": [["parent"]],
            "before": {"id": format!("id-of-{address}"), "parent": old},
            "after": {"parent": new}, "after_unknown": {"id": true, "parent": new.is_null()},
        });
        json!({"address": address, "mode": "managed", "type": "a_thing", "name": "b", "change": change})
    });
    json!({"format_version": "1.2", "terraform_version": "1.9.0", "planned_values": {}, "resource_changes": changes.collect_vec()}).to_string()
}

#[test]
fn reports_get_their_actions_forcing_attributes_and_causes() {
    let tfchurn = Tfchurn::new();
    for case in list_sorted_paths(&get_fixtures_directory().join("reports")).iter().filter(|path| path.is_dir()) {
        let paths = list_sorted_paths(case);
        let plans = paths.iter().filter_map(|path| path.to_str()).filter(|path| path.ends_with(".txt")).collect_vec();
        let actual: BTreeMap<_, _> = explain_changes(&tfchurn, &plans)
            .into_iter()
            .map(|change| (change["address"].to_string(), change))
            .collect();
        let expected: Value = serde_json::from_slice(&fs::read(case.join("expected.json")).unwrap()).unwrap();
        assert_eq!(actual.len(), expected["resources"].as_array().unwrap().len(), "{case:?}");
        for resource in expected["resources"].as_array().unwrap() {
            let change = &actual[&resource["address"].to_string()];
            let paths = change["forced_by"].as_array().unwrap().iter().map(|path| path.as_str().unwrap());
            let forcing: BTreeSet<_> = paths.map(tfchurn_formats::Path::get_top_level).collect();
            assert_eq!(
                (&change["action"], json!(forcing)),
                (&resource["action"], resource["forced_by"].clone()),
                "{case:?}"
            );
            let accepted = resource["cause"].as_array().cloned().unwrap_or_else(|| vec![resource["cause"].clone()]);
            assert!(accepted.contains(&change["cause"]), "{case:?}: {change}");
        }
        for format in ["text", "json", "markdown"] {
            let output = run_explain(&tfchurn, &[&["--format", format], &plans[..]].concat()).assert_success();
            assert!(!output.stdout.contains("CANARY") && output.stderr.is_empty(), "{case:?}");
        }
    }
}

#[test]
fn saved_plans_give_the_line_at_fault_and_one_fault_each() {
    let (_gcs, tfchurn) =
        load_recordings(&["token-in-triggers", "timestamp-cascade", "subnet-index-shift"], PlanFormats::Saved);
    let plans =
        ["token-in-triggers/default/run-06", "timestamp-cascade/prod/run-05", "subnet-index-shift/default/run-05"]
            .map(|run| format!("gs://corpus/plans/{run}.tfplan"));
    let plans = plans.iter().map(String::as_str).collect_vec();
    insta::assert_snapshot!("text", run_explain(&tfchurn, &plans).assert_success().stdout);
    insta::assert_snapshot!(
        "markdown",
        run_explain(&tfchurn, &[&["--format", "markdown"], &plans[..]].concat()).assert_success().stdout
    );
    let changes = explain_changes(&tfchurn, &plans);
    let shifted = changes.iter().filter(|change| change["cause"] == "index-shift").collect_vec();
    assert_eq!((shifted.len(), shifted.iter().filter(|change| change["fix"]["hcl"].is_string()).count()), (7, 1));
    assert_eq!(changes.iter().map(|change| change["state"].as_str().unwrap()).unique().count(), 3);
}

#[test]
fn plans_that_do_not_name_their_workspaces_are_distinguished_by_their_objects() {
    let (_gcs, tfchurn) = load_recordings(&["api-normalises", "runner-path"], PlanFormats::All);
    for form in ["plan.json", "plan.txt"] {
        let plans = [("api-normalises", 2), ("runner-path", 2), ("api-normalises", 3), ("runner-path", 3)]
            .map(|(name, run)| format!("gs://corpus/plans/{name}/default/run-0{run}.{form}"));
        let actual = explain_changes(&tfchurn, &plans.iter().map(String::as_str).collect_vec());
        let diagnoses = actual.iter().map(|change| json!([change["cause"], change["confidence"]])).collect_vec();
        assert_eq!(
            diagnoses,
            [json!(["normalised-value", "certain"]), json!(["machine-dependent", "certain"])],
            "{form}"
        );
    }
}

#[test]
fn terragrunt_units_are_kept_apart() {
    let json = run_explain(&Tfchurn::new(), &["--format", "json", &get_report_path("module-depends-on/plan.txt")])
        .assert_success()
        .parse_json();
    let list_units = |list: &str| {
        json[list].as_array().unwrap().iter().map(|item| item["unit"].as_str().unwrap()).collect::<BTreeSet<_>>()
    };
    assert_eq!(
        (list_units("plans"), list_units("changes")),
        (["prod/dns", "prod/runners"].into(), ["prod/runners"].into())
    );
}

#[test]
fn a_truncated_plan_is_explained_with_a_notice() {
    let text = fs::read(get_report_path("project-number-in-link/plan.txt")).unwrap();
    let output = Tfchurn::new().run_with_stdin(&["explain", "-"], text).assert_success();
    assert!(output.stdout.contains("middle of the plan") && output.stdout.contains("normalised-value"));
}

#[test]
fn an_unreadable_file_is_named_and_the_rest_is_printed() {
    let tfchurn = Tfchurn::new();
    tfchurn.write_file("notes.txt", "CANARY, and no plan");
    let output = run_explain(
        &tfchurn,
        &["notes.txt", "missing.txt", &get_report_path("replace-flag/plan.txt"), "--fail-on", "replace"],
    );
    assert_eq!(output.exit_code, Some(2));
    assert!(
        output.stderr.contains("notes.txt")
            && output.stderr.contains("missing.txt")
            && !output.stderr.contains("CANARY")
    );
    assert!(output.stdout.contains("random_password.db"));
}

#[test]
fn fail_on_takes_causes_findings_and_replace() {
    let tfchurn = Tfchurn::new();
    for (case, gate, status) in [
        ("replace-flag", "replace", 1),
        ("replace-flag", "volatile-value,tainted", 0),
        ("timestamp-in-keepers", "volatile-value,tainted", 1),
        ("deployed-by-cli", "replace", 0),
        ("deployed-by-cli", "drift", 1),
        ("deployed-by-cli", "volatile", 2),
    ] {
        let output = run_explain(&tfchurn, &[&get_report_path(&format!("{case}/plan.txt")), "--fail-on", gate]);
        assert_eq!(output.exit_code, Some(status), "{case} {gate}");
    }
}

#[test]
fn a_long_chain_and_a_long_shift_are_one_fault_each() {
    const LENGTH: usize = 2000;
    let tfchurn = Tfchurn::new();
    let make_link = |index: usize| match index {
        0 => ("a_thing.n0".into(), "old".into(), json!("new")),
        _ => (format!("a_thing.n{index}"), format!("id-of-a_thing.n{}", index - 1), Value::Null),
    };
    tfchurn.write_file("chain.json", make_replacement_plan((0..LENGTH).map(make_link)));
    let roots =
        explain_changes(&tfchurn, &["chain.json"]).into_iter().map(|change| change["root"].to_string()).counts();
    assert_eq!(roots, [("null".into(), 1), ("\"a_thing.n0\"".into(), LENGTH - 1)].into());

    let make_shifted =
        |index: usize| (format!("a_thing.b[{index}]"), format!("n{index}x"), json!(format!("n{}x", index + 1)));
    tfchurn.write_file("shift.json", make_replacement_plan((0..LENGTH).map(make_shifted)));
    let comment = run_explain(&tfchurn, &["shift.json", "--format", "markdown"]).assert_success().stdout;
    assert!(comment.matches("####").count() == 1 && comment.contains("too long for a comment"), "{comment}");
}

#[test]
fn a_comment_is_bounded_and_keys_are_escaped() {
    let tfchurn = Tfchurn::new();
    let make_edit = |index| (format!("a_thing.n{index}[\"`<b>@all\\u001b[2J\"]"), "old".into(), json!("new"));
    tfchurn.write_file("plan.json", make_replacement_plan((0..1000).map(make_edit)));
    let comment = run_explain(&tfchurn, &["plan.json", "--format", "markdown"]).assert_success().stdout;
    assert!(comment.len() < 65_536 && comment.contains("do not fit in a comment"));
    let is_markup = |event| matches!(event, pulldown_cmark::Event::Html(_) | pulldown_cmark::Event::InlineHtml(_));
    assert!(!pulldown_cmark::Parser::new(&comment).any(is_markup));
    assert!(!run_explain(&tfchurn, &["plan.json"]).assert_success().stdout.contains('\u{1b}'));
}

const HEREDOC_PLAN: &str = r#"Terraform will perform the following actions:

  # google_compute_instance.vm must be replaced
-/+ resource "google_compute_instance" "vm" {
      ~ script = <<-EOT # forces replacement
            cat <<EOT > /etc/motd
            welcome
            EOT
          - CANARYtoken2 = admin
          + CANARYtoken3 = admin
        EOT
      ~ zone   = "a" -> "b" # forces replacement
    }

  # null_resource.old will be destroyed
  - resource "null_resource" "old" {
      - id = "1" -> null
    }

Plan: 1 to add, 0 to change, 2 to destroy.
"#;

#[test]
fn fail_on_passes_no_plan_that_is_truncated_failed_or_only_a_log() {
    let tfchurn = Tfchurn::new();
    let run_gate = |text: &str, gate| tfchurn.run_with_stdin(&["explain", "-", "--fail-on", gate], text);
    let cut = HEREDOC_PLAN.split_once("  # null_resource.old").unwrap().0;
    let failed = "Planning failed. Terraform encountered an error while generating this plan.\n";
    let log = "a_b.one: Creating...\na_b.one: Creation complete after 1s [id=1]\nApply complete! Resources: 1 added.\n";
    for text in [cut, failed, log] {
        run_gate(text, "tainted").assert_exit_code(2).assert_contains("does not show a whole plan");
        let ungated = tfchurn.run_with_stdin(&["explain", "-", "--format", "json"], text).assert_success();
        assert_eq!(ungated.parse_json()["plans"][0]["incomplete"], true, "{text}");
    }
    run_gate(failed, "replace").assert_exit_code(2).assert_contains("no changes are shown");
    run_gate(cut, "replace").assert_exit_code(1);
    run_gate(HEREDOC_PLAN, "tainted").assert_success();
    let empty = run_gate("No changes. Your infrastructure matches the configuration.\n", "replace").assert_success();
    assert!(empty.stdout.contains("no changes") && !empty.stdout.contains("are shown"), "{empty}");
}

#[test]
fn closed_output_does_not_change_the_exit_status() {
    let tfchurn = Tfchurn::new();
    tfchurn.write_file("plan.txt", HEREDOC_PLAN);
    for (args, status) in [
        (&["explain", "plan.txt"][..], 0),
        (&["explain", "plan.txt", "--fail-on", "replace"], 1),
        (&["explain", "missing.txt"], 2),
        (&["scan", "missing"], 2),
        (&["report"], 2),
        (&["--no-such-flag"], 2),
    ] {
        let output = run_process(&mut tfchurn.build_command_with_closed_pipe(args));
        assert_eq!((output.exit_code, output.join_streams().as_str()), (Some(status), ""), "{args:?}");
    }
}

/// Returns a JSON plan with one change to a database instance. `extra` adds fields to the resource change.
fn make_database_plan(actions: &[&str], extra: &Value) -> String {
    let after = if actions == ["delete"] { Value::Null } else { json!({"name": "orders", "region": "b"}) };
    let change = json!({
        "actions": actions, "replace_paths": [["region"]], "after": after,
        "before": {"id": "orders", "name": "orders", "region": "a"},
    });
    let mut resource = json!({
        "address": "google_sql_database_instance.orders", "mode": "managed", "type": "google_sql_database_instance",
        "name": "orders", "change": change,
    });
    resource.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    json!({"format_version": "1.2", "terraform_version": "1.9.0", "planned_values": {}, "resource_changes": [resource]})
        .to_string()
}

#[test]
fn the_destruction_of_a_deposed_object_is_listed() {
    let tfchurn = Tfchurn::new();
    tfchurn.write_file("plan.json", make_database_plan(&["delete"], &json!({"deposed": "0a1b2c3d"})));
    let output = run_explain(&tfchurn, &["plan.json", "--format", "json"]).assert_success().parse_json();
    let expected =
        json!([{"address": "google_sql_database_instance.orders", "state": null, "unit": null, "file": "plan.json"}]);
    assert_eq!((&output["deposed"], &output["changes"]), (&expected, &json!([])));
    for format in ["text", "markdown"] {
        let output = run_explain(&tfchurn, &["plan.json", "--format", format]).assert_success();
        let output = output
            .assert_contains("1 deposed to destroy")
            .assert_contains("google_sql_database_instance.orders")
            .assert_contains("data is lost");
        assert!(!output.stdout.contains("no changes"), "{output}");
    }
}

#[test]
fn a_replacement_that_keeps_the_old_object_loses_no_data() {
    let tfchurn = Tfchurn::new();
    for (actions, is_kept) in
        [(["delete", "create"], false), (["create", "forget"], true), (["forget", "create"], true)]
    {
        tfchurn.write_file("plan.json", make_database_plan(&actions, &json!({})));
        let text = run_explain(&tfchurn, &["plan.json"]).assert_success().stdout;
        assert_eq!((text.contains("is lost"), text.contains("is not destroyed")), (!is_kept, is_kept), "{text}");
        assert_eq!(explain_changes(&tfchurn, &["plan.json"])[0]["keeps_object"] == true, is_kept);
    }
}

#[test]
fn a_partial_view_of_a_plan_does_not_report_changes_as_ordinary() {
    let make_configuration = |name: &str| {
        format!("resource \"terraform_data\" \"fixed\" {{}}\nresource \"terraform_data\" \"{name}\" {{ input = 1 }}")
    };
    let terraform = Terraform::new(&make_configuration("old")).init();
    terraform.apply();
    terraform.write_file("main.tf", &make_configuration("new"));
    let explain_text = |plan: &str| Tfchurn::new().run_with_stdin(&["explain", "-"], plan).assert_success();
    let run_plan = |flag| terraform.run(&["plan", "-no-color", flag]).stdout;

    explain_text(&run_plan("-refresh-only")).assert_contains("no changes are shown");
    explain_text(&run_plan("-target=terraform_data.fixed")).assert_contains("no changes are shown");
    let text = run_plan("-refresh=true");
    let truncated = text.split_once("  # terraform_data.old will be destroyed").unwrap().0;
    for plan in [&run_plan("-json"), truncated] {
        let output = explain_text(plan).assert_contains("shows too little").assert_contains("terraform_data.new");
        assert!(!output.stdout.contains("ordinary"), "{output}");
    }
}
