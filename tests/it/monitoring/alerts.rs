use std::fs;
use std::process::Command;

use itertools::Itertools;
use regex::Regex;
use serde_json::{Value, json};
use tfchurn_testkit::{Gcs, PlanFormats, Postgres, Recording, Tfchurn, run_process, wait_for_value, wait_until};

use super::SETTINGS;
use super::stack::{Alertmanager, Prometheus};

const RULE_TEST_FILES: [&str; 2] = ["alerts/findings.test.yaml", "alerts/service.test.yaml"];

#[test]
fn the_rules_pass_their_cases() {
    run_process(Command::new("promtool").args(["check", "rules", "--lint-fatal", "alerts/rules.yaml"]))
        .assert_success();
    run_process(Command::new("promtool").args(["test", "rules"]).args(RULE_TEST_FILES)).assert_success();
}

#[test]
fn each_alert_has_a_firing_case_a_quiet_case_and_a_runbook_entry() {
    let read_yaml = |path: &str| serde_saphyr::from_str::<Value>(&fs::read_to_string(path).unwrap()).unwrap();
    let tests =
        RULE_TEST_FILES.iter().flat_map(|path| read_yaml(path)["tests"].as_array().unwrap().clone()).collect_vec();
    let cases = tests.iter().filter_map(|test| test["alert_rule_test"].as_array()).flatten().collect_vec();
    let (rules, runbook) =
        (fs::read_to_string("alerts/rules.yaml").unwrap(), fs::read_to_string("docs/alerts.md").unwrap());
    let names =
        Regex::new(r"- alert: (\w+)").unwrap().captures_iter(&rules).map(|name| name[1].to_owned()).collect_vec();
    assert_eq!(names.len(), runbook.matches("\n### T").count());
    for name in names {
        let fires = cases.iter().filter(|case| case["alertname"] == name).map(|case| case["exp_alerts"].is_array());
        assert_eq!(fires.unique().count(), 2, "{name}");
        assert!(runbook.contains(&format!("\n### {name}\n")), "{name}");
        assert!(rules.contains(&format!("runbook: docs/alerts.md#{}\n", name.to_lowercase())), "{name}");
    }
}

#[test]
fn the_example_routes_by_severity_and_team() {
    for (labels, receiver) in [
        ("alertname=TerraformRecurringReplacement severity=warning team=payments", "payments"),
        ("alertname=TerraformRecurringReplacement severity=warning", "platform"),
        ("alertname=TerraformDrift severity=info team=payments", "low-priority"),
        ("alertname=TfchurnDown severity=warning", "platform"),
    ] {
        let test = ["config", "routes", "test", "--config.file=alerts/alertmanager.yaml"];
        assert_eq!(
            run_process(Command::new("amtool").args(test).args(labels.split(' '))).assert_success().stdout.trim(),
            receiver
        );
    }
}

#[test]
fn a_fault_alerts_once_through_late_plans_replicas_and_a_restart_and_resolves_after_its_fix() {
    let (gcs, postgres) = (Gcs::start(), Postgres::start());
    let (cascade, token) = (Recording::load("timestamp-cascade"), Recording::load("token-fixed"));
    let before_the_fix = token.versions.iter().find(|version| version.name.ends_with("run-06.tfplan")).unwrap().created;
    gcs.load("b", cascade.select_versions(PlanFormats::None));
    gcs.load("b", Recording::load("subnet-index-shift").select_versions(PlanFormats::Saved));
    // Its replacements are intended, so they raise no alert.
    gcs.load("b", Recording::load("release-job").select_versions(PlanFormats::Saved));
    gcs.load_until("b", &token.select_versions(PlanFormats::None), before_the_fix);
    let tfchurn = Tfchurn::with_emulator(&gcs).with_config(SETTINGS).env("TFCHURN_DATABASE", postgres.get_url());
    let first = tfchurn.serve(&["gs://b"]);
    let alertmanager = Alertmanager::start();
    let prometheus = Prometheus::start(&first, Some(&alertmanager));
    let list_notified_alerts = |team: &str, status: &str| {
        alertmanager.list_notified_alerts(|alert| alert["labels"]["team"] == team && alert["status"] == status)
    };

    let alert = wait_for_value("the cascade's alert", || list_notified_alerts("timestamp-cascade", "firing").pop());
    assert_eq!(
        alert["labels"],
        json!({
            "alertname": "TerraformRecurringReplacement", "severity": "warning", "kind": "recurring",
            "state": "gs://b/state/timestamp-cascade/prod.tfstate", "team": "timestamp-cascade",
            "address": "terraform_data.deploy", "resource": "terraform_data.deploy",
        })
    );
    let page = alert["annotations"]["url"].as_str().unwrap().strip_prefix("https://tfchurn.example.com").unwrap();
    assert!(first.get(page).body.contains("google_compute_network.preview"));
    wait_until("the token's alert", || !list_notified_alerts("token-fixed", "firing").is_empty());

    gcs.load("b", cascade.select_versions(PlanFormats::Saved));
    let second = tfchurn.serve(&["gs://b"]);
    prometheus.set_targets(&[&first, &second]);
    prometheus.wait_for("count(tfchurn_finding_info{source='main.tf:2', address='terraform_data.deploy'}) == 2");
    wait_until("the cause in the alert's text", || {
        let text = "Cause: volatile-value, at main.tf:2. Other resources affected: 3.";
        prometheus.call_api("alerts", &[]).to_string().contains(text)
    });

    drop((first, second));
    prometheus.wait_for("absent_over_time(tfchurn_build_info[4s])");
    let third = tfchurn.serve(&["gs://b"]);
    prometheus.set_targets(&[&third]);
    prometheus.wait_for("tfchurn_build_info");
    assert_eq!(list_notified_alerts("token-fixed", "resolved"), [] as [Value; 0]);

    gcs.load("b", token.select_versions(PlanFormats::None));
    wait_until("the token's alert to resolve", || !list_notified_alerts("token-fixed", "resolved").is_empty());
    let all_alerts = alertmanager.list_notified_alerts(|_| true);
    let format_event =
        |alert: &Value| [&alert["labels"]["team"], &alert["status"]].map(|word| word.as_str().unwrap()).join(" ");
    assert_eq!(
        all_alerts.iter().map(format_event).sorted().collect_vec(),
        ["subnet-index-shift firing", "timestamp-cascade firing", "token-fixed firing", "token-fixed resolved"]
    );
}
