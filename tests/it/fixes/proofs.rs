//! Pastes the blocks of `explain` and `fix` into a real configuration, before and after the shift is applied.

use std::fs;

use serde_json::Value;
use tfchurn_testkit::*;

use super::{list_planned_changes, parse_moves};

const STATE: &str = "gs://states/app/default.tfstate";
const PLAN: &str = "gs://states/plans/shift.tfplan";

/// The meta-argument of a block, and the expression for its element of `var.teams`.
type Repetition = [&'static str; 2];
const COUNT: Repetition = ["count = length(var.teams)", "var.teams[count.index]"];
const QUOTED: Repetition = ["for_each = { for index, team in var.teams : index => team }", "each.value"];
const BY_VALUE: Repetition = ["for_each = { for item in var.teams : item => item }", "each.value"];

struct Scenario {
    write_configuration: fn(&Terraform, Repetition),
    repetition: Repetition,
    address: &'static str,
    /// The value of `var.teams` before and after the shift.
    teams: [&'static str; 2],
    /// What Terraform still plans with the blocks, before the apply.
    intended_changes: &'static [&'static str],
}

/// Returns `fix.hcl` and `hcl_after_apply` of the only change that has blocks.
fn explain_moves(tfchurn: &Tfchurn, flags: &[&str]) -> (String, Option<String>) {
    let output = tfchurn.run(&[&["explain", PLAN, "--format", "json"], flags].concat()).assert_success().parse_json();
    let changes = output["changes"].as_array().unwrap().iter();
    let leads: Vec<&Value> = changes.filter(|change| change["fix"]["hcl"].is_string()).collect();
    assert_eq!(leads.len(), 1, "{output:#}");
    (leads[0]["fix"]["hcl"].as_str().unwrap().into(), leads[0]["hcl_after_apply"].as_str().map(str::to_owned))
}

fn verify_scenario(scenario: &Scenario) {
    let gcs = Gcs::start();
    let (tfchurn, terraform) =
        (Tfchurn::with_emulator(&gcs), Terraform::new("").with_gcs_backend(&gcs, "states", "app"));
    terraform.write_file("variables.tf", "variable \"teams\" { type = list(string) }");
    terraform.write_file("terraform.tfvars", &format!("teams = {}", scenario.teams[0]));
    (scenario.write_configuration)(&terraform, scenario.repetition);
    let terraform = terraform.init();
    terraform.apply();
    terraform.write_file("terraform.tfvars", &format!("teams = {}", scenario.teams[1]));
    gcs.put("states", "plans/shift.tfplan", fs::read(terraform.save_plan("shift")).unwrap());

    let run_fix = || tfchurn.run(&["fix", STATE, scenario.address]).assert_success().stdout;
    let explain_with_history = || {
        tfchurn.scan(&["gs://states", "--database", &tfchurn.get_sqlite_url()]).assert_success();
        explain_moves(&tfchurn, &["--database", &tfchurn.get_sqlite_url()])
    };
    let plan_with_moves = |hcl: &str| {
        (scenario.write_configuration)(&terraform, BY_VALUE);
        terraform.write_file("moved.tf", hcl);
        list_planned_changes(&terraform)
    };
    let (before, after) = explain_moves(&tfchurn, &[]);
    let after = after.unwrap();
    assert!(before.starts_with("# Only BEFORE") && after.starts_with("# Only AFTER"), "{before}{after}");

    let live = run_fix();
    assert_eq!(parse_moves(&live), parse_moves(&before));
    assert_eq!(explain_with_history(), (before.clone(), None));
    assert_eq!(plan_with_moves(&before), scenario.intended_changes);
    assert_eq!(plan_with_moves(&live), scenario.intended_changes);
    terraform.write_file("moved.tf", &format!("{before}{after}"));
    run_process(&mut terraform.build_command(&["plan", "-no-color"]))
        .assert_exit_code(1)
        .assert_contains("Ambiguous move statements");

    terraform.run(&["apply", "shift"]);
    let live = run_fix();
    assert_eq!(parse_moves(&live), parse_moves(&after));
    assert_eq!(explain_with_history(), (after.clone(), None));
    assert_eq!(plan_with_moves(&after), [""; 0]);
    assert_eq!(plan_with_moves(&live), [""; 0]);
    assert!(plan_with_moves(&before).iter().any(|change| change.contains("delete")), "stale blocks must plan a delete");
}

fn format_resource([repetition, element]: Repetition) -> String {
    format!(
        "resource \"terraform_data\" \"grant\" {{\n  {repetition}\n  triggers_replace = {{ name = {element} }}\n}}\n"
    )
}

fn write_resource_in_module(terraform: &Terraform, repetition: Repetition) {
    terraform.write_file("main.tf", "module \"access\" {\n  source = \"./access\"\n  teams = var.teams\n}\n");
    terraform.write_file("access/main.tf", &format!("variable \"teams\" {{}}\n{}", format_resource(repetition)));
}

/// Only the list of `prod` shifts, but the edit also applies to `dev`.
fn write_resource_in_repeated_module(terraform: &Terraform, repetition: Repetition) {
    write_resource_in_module(terraform, repetition);
    let call = r#"module "access" {
      source   = "./access"
      for_each = { dev = ["qa", "web"], prod = var.teams }
      teams    = each.value
    }"#;
    terraform.write_file("main.tf", call);
}

fn write_module_call(terraform: &Terraform, [repetition, element]: Repetition) {
    terraform.write_file(
        "main.tf",
        &format!("module \"team\" {{\n  source = \"./team\"\n  {repetition}\n  name = {element}\n}}\n"),
    );
    let module = r#"variable "name" {}
        resource "terraform_data" "bucket" { triggers_replace = { name = "acme-${var.name}-logs" } }
        resource "terraform_data" "group" { triggers_replace = { name = var.name } }"#;
    terraform.write_file("team/main.tf", module);
}

#[test]
fn blocks_fit_a_resource_in_a_module() {
    verify_scenario(&Scenario {
        write_configuration: write_resource_in_module,
        repetition: COUNT,
        address: "module.access.terraform_data.grant",
        teams: [r#"["api", "da\"ta", "$${ml}", "web"]"#, r#"["api", "batch", "da\"ta", "$${ml}", "web"]"#],
        intended_changes: &[r#"["create"] module.access.terraform_data.grant["batch"]"#],
    });
}

#[test]
fn blocks_cover_every_instance_of_the_enclosing_module() {
    verify_scenario(&Scenario {
        write_configuration: write_resource_in_repeated_module,
        repetition: COUNT,
        address: r#"module.access["prod"].terraform_data.grant"#,
        teams: [r#"["api", "batch", "data", "web"]"#, r#"["api", "data", "web"]"#],
        intended_changes: &[r#"["delete"] module.access["prod"].terraform_data.grant["batch"]"#],
    });
}

#[test]
fn blocks_fit_a_counted_module_call() {
    verify_scenario(&Scenario {
        write_configuration: write_module_call,
        repetition: COUNT,
        address: "module.team",
        teams: [r#"["api", "data", "web"]"#, r#"["api", "batch", "data", "web"]"#],
        intended_changes: &[
            r#"["create"] module.team["batch"].terraform_data.bucket"#,
            r#"["create"] module.team["batch"].terraform_data.group"#,
        ],
    });
}

#[test]
fn blocks_fit_a_resource_with_quoted_indexes() {
    verify_scenario(&Scenario {
        write_configuration: |terraform, repetition| terraform.write_file("main.tf", &format_resource(repetition)),
        repetition: QUOTED,
        address: "terraform_data.grant",
        teams: [r#"["batch", "data", "web"]"#, r#"["api", "batch", "data", "web"]"#],
        intended_changes: &[r#"["create"] terraform_data.grant["api"]"#],
    });
}

#[test]
fn blocks_fit_a_module_call_with_quoted_indexes() {
    verify_scenario(&Scenario {
        write_configuration: write_module_call,
        repetition: QUOTED,
        address: "module.team",
        teams: [r#"["data", "web"]"#, r#"["api", "data", "web"]"#],
        intended_changes: &[
            r#"["create"] module.team["api"].terraform_data.bucket"#,
            r#"["create"] module.team["api"].terraform_data.group"#,
        ],
    });
}

#[test]
fn terraform_and_opentofu_reject_the_placeholders_for_sensitive_values() {
    let make_configuration = |repetition| {
        format!("variable \"teams\" {{ default = [\"canary-a\", \"canary-b\"] }}\n{}", format_resource(repetition))
    };
    let counted = make_configuration([COUNT[0], "sensitive(var.teams[count.index])"]);
    for terraform in [Terraform::new(&counted).init(), Terraform::new_opentofu(&counted).init()] {
        terraform.apply();
        let state = terraform.run(&["state", "pull"]).stdout;
        let output = Tfchurn::new().run_with_stdin(&["fix", "-", "terraform_data.grant"], state).assert_exit_code(2);
        assert!(!output.join_streams().contains("canary"), "{output}");
        terraform.write_file("main.tf", &make_configuration(BY_VALUE));
        terraform.write_file("moved.tf", &output.stdout);
        run_process(&mut terraform.build_command(&["plan", "-no-color"]))
            .assert_exit_code(1)
            .assert_contains("KEY_OF_0");
    }
}
