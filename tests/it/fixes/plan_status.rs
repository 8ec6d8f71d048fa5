//! Which blocks `explain` gives, by what history and logs show of the plan.

use std::fs;

use serde_json::{Value, json};
use tfchurn_testkit::*;

use super::{parse_keys, parse_moves};

const STATE: &str = "gs://corpus/state/subnet-index-shift/default.tfstate";
const ADDRESS: &str = "module.project.google_compute_subnetwork_iam_member.network_user";

fn scan_recording() -> (Gcs, Tfchurn) {
    let gcs = Gcs::start();
    gcs.load("corpus", Recording::load("subnet-index-shift").select_versions(PlanFormats::All));
    let tfchurn = Tfchurn::with_emulator(&gcs);
    tfchurn.scan(&["gs://corpus", "--database", &tfchurn.get_sqlite_url()]).assert_success();
    (gcs, tfchurn)
}

/// Returns the change that carries the fix of the plan's only shift or rename.
fn explain_lead(tfchurn: &Tfchurn, args: &[&str]) -> Value {
    let output = tfchurn.run(&[&["explain", "--format", "json"], args].concat()).assert_success().parse_json();
    let is_lead =
        |change: &&Value| change["fix"]["summary"].as_str().is_some_and(|text| !text.starts_with("See the fix"));
    output["changes"].as_array().unwrap().iter().find(is_lead).unwrap().clone()
}

fn format_plan_url(name: &str) -> String {
    format!("gs://corpus/plans/subnet-index-shift/default/{name}")
}

#[test]
fn history_selects_the_valid_set_or_none() {
    let (_gcs, tfchurn) = scan_recording();
    let live = parse_moves(&tfchurn.run(&["fix", STATE, ADDRESS]).assert_success().stdout);
    let server = tfchurn.serve(&["gs://corpus"]);
    server.wait_for_page("/api/v1/summary", "\"backlog\":0");
    for flags in [["--database", &tfchurn.get_sqlite_url()], ["--server", &server.get_url("")]] {
        for (plan, label) in [
            ("run-05.tfplan", Some("# Only BEFORE")),
            ("run-04.tfplan", Some("# Only AFTER")),
            ("run-03.tfplan", None),
            ("run-03.plan.json", None),
            ("run-03.plan.txt", None),
        ] {
            let url = format_plan_url(plan);
            // The server is not current while a pass has a backlog.
            let lead = wait_for_value(plan, || {
                let lead = explain_lead(&tfchurn, &[&url, flags[0], flags[1], "--state", STATE]);
                (lead["hcl_after_apply"].is_null() && lead["fix"]["hcl"].is_string() == label.is_some()).then_some(lead)
            });
            assert_eq!(lead["fix"]["command"], tfchurn_analysis::summary::format_fix_command(STATE, ADDRESS));
            if let Some((hcl, label)) = lead["fix"]["hcl"].as_str().zip(label) {
                assert!(hcl.starts_with(label), "{plan}: {hcl}");
                assert_eq!(parse_moves(hcl), live, "{plan}");
            }
        }
    }
}

#[test]
fn a_plan_that_history_cannot_date_gets_both_sets() {
    let (_gcs, tfchurn) = scan_recording();
    let lead = explain_lead(&tfchurn, &[&format_plan_url("run-05.plan.txt"), "--database", &tfchurn.get_sqlite_url()]);
    let counts = [&lead["fix"]["hcl"], &lead["hcl_after_apply"]].map(|hcl| parse_moves(hcl.as_str().unwrap()).len());
    assert_eq!(counts, [8, 9]);
    assert!(lead["fix"]["command"].as_str().unwrap().starts_with("terraform state pull | tfchurn fix"));
}

#[test]
fn history_that_could_not_be_refreshed_claims_no_set() {
    let (gcs, tfchurn) = scan_recording();
    gcs.set_denied("corpus", true);
    tfchurn.scan(&["gs://corpus", "--database", &tfchurn.get_sqlite_url()]).assert_exit_code(2);
    gcs.set_denied("corpus", false);
    let explain_run = |plan| explain_lead(&tfchurn, &[&format_plan_url(plan), "--database", &tfchurn.get_sqlite_url()]);
    assert!(explain_run("run-05.tfplan")["hcl_after_apply"].is_string());
    assert!(explain_run("run-04.tfplan")["fix"]["hcl"].is_null());
}

struct Workspace {
    gcs: Gcs,
    tfchurn: Tfchurn,
    terraform: Terraform,
}

impl Workspace {
    fn new(teams: &Value) -> Self {
        let configuration = r#"variable "teams" {}
            resource "terraform_data" "grant" {
              count            = length(var.teams)
              triggers_replace = { name = var.teams[count.index] }
            }"#;
        let gcs = Gcs::start();
        let terraform = Terraform::new(configuration).with_gcs_backend(&gcs, "states", "app").init();
        let workspace = Self { tfchurn: Tfchurn::with_emulator(&gcs), gcs, terraform };
        workspace.apply_teams(teams);
        workspace
    }

    fn set_teams(&self, teams: &Value) {
        self.terraform.write_file("terraform.tfvars", &format!("teams = {teams}"));
    }

    fn apply_teams(&self, teams: &Value) {
        self.set_teams(teams);
        self.terraform.apply();
    }

    /// Saves and uploads a plan, and returns its URL.
    fn upload_plan(&self, name: &str) -> String {
        self.gcs.put("states", &format!("plans/{name}"), fs::read(self.terraform.save_plan(name)).unwrap());
        format!("gs://states/plans/{name}")
    }

    fn scan_and_explain(&self, plan: &str) -> Value {
        self.tfchurn.scan(&["gs://states", "--database", &self.tfchurn.get_sqlite_url()]).assert_success();
        explain_lead(&self.tfchurn, &[plan, "--database", &self.tfchurn.get_sqlite_url()])
    }
}

#[test]
fn a_competing_plan_and_a_later_append_get_no_blocks() {
    let workspace = Workspace::new(&json!(["api", "data", "web"]));
    workspace.set_teams(&json!(["api", "cache", "data", "web"]));
    let competing = workspace.terraform.save_plan("competing");
    workspace.set_teams(&json!(["api", "batch", "data", "web"]));
    let applied = workspace.upload_plan("applied");
    workspace.terraform.run(&["apply", "applied"]);
    let hcl = workspace.scan_and_explain(&applied)["fix"]["hcl"].clone();
    assert_eq!(parse_keys(hcl.as_str().unwrap()), ["api", "batch", "data", "web"]);
    assert_eq!(workspace.scan_and_explain(competing.to_str().unwrap())["fix"]["hcl"], Value::Null);

    workspace.apply_teams(&json!(["api", "batch", "data", "web", "zoo"]));
    let lead = workspace.scan_and_explain(&applied);
    assert!(lead["fix"]["hcl"].is_null() && lead["fix"]["command"].is_string(), "{lead}");
}

#[test]
fn an_apply_log_selects_the_set_without_history() {
    let workspace = Workspace::new(&json!(["api", "data", "web"]));
    workspace.set_teams(&json!(["api", "batch", "data", "web"]));
    let plan = workspace.upload_plan("shift");
    let log = workspace.terraform.run(&["apply", "-no-color", "shift"]).stdout;
    workspace.tfchurn.write_file("apply.log", &log);
    let lead = explain_lead(&workspace.tfchurn, &[&plan, "apply.log"]);
    assert_eq!(parse_keys(lead["fix"]["hcl"].as_str().unwrap()), ["api", "batch", "data", "web"]);
    assert_eq!(lead["hcl_after_apply"], Value::Null);

    workspace.tfchurn.write_file("apply.log", log.split_once("Apply complete!").unwrap().0);
    assert_eq!(explain_lead(&workspace.tfchurn, &[&plan, "apply.log"])["fix"]["hcl"], Value::Null);
}

#[test]
fn a_rename_has_blocks_only_until_it_is_applied() {
    let workspace = Workspace::new(&json!(["api", "web"]));
    let configuration = fs::read_to_string(workspace.terraform.get_directory().join("main.tf")).unwrap();
    workspace.terraform.write_file("main.tf", &configuration.replace("\"grant\"", "\"member\""));
    let plan = workspace.upload_plan("rename");
    let hcl = workspace.scan_and_explain(&plan)["fix"]["hcl"].clone();
    assert!(hcl.as_str().unwrap().starts_with("# Only BEFORE"), "{hcl}");
    assert_eq!(parse_moves(hcl.as_str().unwrap()).len(), 2);

    workspace.terraform.run(&["apply", "rename"]);
    let lead = workspace.scan_and_explain(&plan);
    assert_eq!((&lead["cause"], &lead["fix"]["hcl"]), (&json!("key-rename"), &Value::Null));
}

#[test]
fn a_plan_without_the_shift_points_to_the_command() {
    let mut teams = vec!["web", "zoo"];
    let workspace = Workspace::new(&json!(teams));
    for team in ["data", "batch", "api"] {
        teams.insert(0, team);
        workspace.apply_teams(&json!(teams));
    }
    let (plan, tfchurn) = (workspace.upload_plan("clean"), &workspace.tfchurn);
    tfchurn.scan(&["gs://states", "--database", &tfchurn.get_sqlite_url()]).assert_success();
    let command =
        tfchurn_analysis::summary::format_fix_command("gs://states/app/default.tfstate", "terraform_data.grant");
    let output = tfchurn.run(&["explain", &plan, "--database", &tfchurn.get_sqlite_url()]).assert_success();
    assert_eq!(output.stdout.matches(&command).count(), 1, "{output}");
}
