//! What the chart renders and rejects, without a cluster.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use tfchurn::config::Settings;
use tfchurn_testkit::run_process;

use super::{CHART, Manifest, get_values_file, list_values_files, run_helm};

#[test]
fn lint_passes() {
    run_helm(&["lint", "--strict", CHART]).assert_success();
    for values in list_values_files() {
        run_helm(&["lint", "--strict", CHART, "--values", &values]).assert_success();
    }
}

#[test]
fn invalid_values_are_rejected_by_name() {
    for (setting, message) in [
        ("replicas=2", "replicas"),
        ("networkPolicy.enable=false", "enable"),
        ("resources.limit.memory=1Gi", "limit"),
        ("database.url=postgres://db", "url"),
        ("config.mute=x", "mute"),
        ("config.thresholds.recuring=4", "recuring"),
        ("config.thresholds.recurring=0", "recurring"),
        ("config.mutes[0].reason=known,config.mutes[0].kind=drift,config.mutes[0].adress=x", "adress"),
        ("config.mutes[0].reason=known", "config.mutes[0] has no matcher"),
        ("extraEnv[0].name=TFCHURN_TOKEN", "TFCHURN_TOKEN to a blank value"),
        ("extraEnv[0].name=TFCHURN_TOKEN,extraEnv[0].value= ", "TFCHURN_TOKEN to a blank value"),
        ("interval=soon", "interval"),
        ("sources=gs://b", "sources"),
        ("replicaCount=2", "existingSecret"),
        ("cloudSqlProxy.enabled=true", "needs its instance"),
        ("cloudSqlProxy.enabled=true,cloudSqlProxy.instance=a:b:c", "needs database.existingSecret"),
        ("serviceAccount.create=false", "serviceAccount.name"),
        ("prometheusRule.enabled=true,alerts.disabled={TerraformDrfit}", "no alert is named TerraformDrfit"),
    ] {
        run_helm(&["template", CHART, "--values", &get_values_file("sqlite"), "--set", setting])
            .assert_exit_code(1)
            .assert_contains(message);
    }
    run_helm(&["template", CHART]).assert_exit_code(1).assert_contains("sources must name at least one bucket");
}

#[test]
fn valid_config_values_pass_the_schema() {
    for setting in [
        "config.reading.memory=1000000",
        "config.retention.age=90d,config.retention.runs=0",
        "config.plans[0].pattern=plans/(.+),config.plans[0].state=gs://state/$1.tfstate",
        "config.mutes[0].kind=drift,config.mutes[0].reason=known,config.mutes[0].until=2099-12-31",
        "config.report.schedule=0 9 * * MON,config.report.time_zone=UTC,config.report.mail_to={team@example.com}",
    ] {
        let manifest = Manifest::render(CHART, &["--values", &get_values_file("sqlite"), "--set", setting]);
        Settings::parse(manifest.get_object("ConfigMap")["data"]["config.yaml"].as_str().unwrap()).unwrap();
    }
}

#[test]
fn a_packaged_chart_contains_the_alerts_and_dashboards() {
    let output_directory = TempDir::new().unwrap();
    run_helm(&["package", CHART, "--destination", output_directory.path().to_str().unwrap()]).assert_success();
    let package = output_directory.path().join(format!("tfchurn-{}.tgz", env!("CARGO_PKG_VERSION")));
    let enable = "--set=sources={gs://b},prometheusRule.enabled=true,managedRules.enabled=true,dashboards.enabled=true";
    let manifest = Manifest::render(package.to_str().unwrap(), &[enable]);

    assert_eq!(
        manifest.get_pod_template()["spec"]["containers"][0]["image"],
        concat!("tfchurn:", env!("CARGO_PKG_VERSION"))
    );
    let rules: Value = serde_saphyr::from_str(&fs::read_to_string("alerts/rules.yaml").unwrap()).unwrap();
    assert_eq!(manifest.get_object("PrometheusRule")["spec"], rules);
    assert_eq!(manifest.get_object("Rules")["spec"], rules);
    for entry in fs::read_dir("dashboards").unwrap().map(Result::unwrap) {
        let key = format!("tfchurn-{}", entry.file_name().display());
        let actual = manifest.list_objects("ConfigMap").find_map(|map| map["data"][&key].as_str());
        assert_eq!(actual, Some(fs::read_to_string(entry.path()).unwrap().as_str()));
    }
}

#[test]
fn the_rules_follow_the_values() {
    let rules =
        Manifest::render(CHART, &["--values", &get_values_file("postgres")]).get_object("PrometheusRule")["spec"]
            .to_string();
    assert_eq!(rules.matches("team, environment, env, stack)").count(), 2);
    assert!(rules.contains(r#""runbook_url":"https://docs.example.com/tfchurn/alerts.md#tfchurndown""#));
    assert!(!rules.contains("TerraformDrift"));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, rules).unwrap();
    run_process(Command::new("promtool").args(["check", "rules"]).arg(file.path())).assert_success();
}

#[test]
fn managed_rules_include_the_alias_of_a_reserved_label() {
    for (values, kind, expected) in
        [("gke", "Rules", "env, cluster, workspace_cluster)"), ("postgres", "PrometheusRule", "env, cluster)")]
    {
        let manifest =
            Manifest::render(CHART, &["--values", &get_values_file(values), "--set", "config.labels={(?<cluster>.+)}"]);
        assert_eq!(manifest.get_object(kind)["spec"].to_string().matches(expected).count(), 2, "{values}");
    }
}

#[test]
fn an_edit_of_the_config_restarts_the_pods() {
    let render_annotations = |extra: &str| {
        Manifest::render(CHART, &["--values", &get_values_file("postgres"), "--set", extra]).get_pod_template()["metadata"]["annotations"]
            .clone()
    };
    assert_eq!(render_annotations("service.port=80"), render_annotations("service.port=81"));
    assert_ne!(
        render_annotations("config.thresholds.recurring=4"),
        render_annotations("config.thresholds.recurring=5")
    );
}

#[test]
fn an_empty_allow_from_denies_all_ingress() {
    let manifest = Manifest::render(CHART, &["--values", &get_values_file("custom")]);
    let policy = &manifest.get_object("NetworkPolicy")["spec"];
    assert_eq!((&policy["policyTypes"], &policy["ingress"]), (&json!(["Ingress", "Egress"]), &Value::Null));
}
