//! The fixes that tfchurn proposes, applied with real Terraform.

mod command;
mod plan_status;
mod proofs;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tfchurn_testkit::*;

/// The HCL of the fixes that `explain` gives for a plan.
fn explain_hcl(plan: &Path) -> String {
    let output = Tfchurn::new().run(&["explain", "--format", "json", plan.to_str().unwrap()]).assert_success();
    assert!(!output.join_streams().contains("CANARY"));
    let changes = output.parse_json()["changes"].as_array().unwrap().clone();
    changes.iter().filter_map(|change| change["fix"]["hcl"].as_str()).collect()
}

/// Returns the `from` and `to` of each block, joined by ` -> `.
fn parse_moves(hcl: &str) -> Vec<String> {
    let list_values = |name| hcl.lines().filter_map(move |line| line.strip_prefix(name));
    list_values("  from = ").zip(list_values("  to   = ")).map(|(from, to)| format!("{from} -> {to}")).collect()
}

/// Returns the key in each block's `to`, as it is written.
fn parse_keys(hcl: &str) -> Vec<String> {
    let get_key = |line: &String| line.rsplit_once('[').unwrap().1.trim_end_matches(']').trim_matches('"').to_owned();
    parse_moves(hcl).iter().map(get_key).collect()
}

/// What a new plan does, moves aside, as `actions address`.
fn list_planned_changes(terraform: &Terraform) -> Vec<String> {
    terraform.save_plan("after");
    let plan = terraform.run(&["show", "-json", "after"]).parse_json();
    let describe = |change: &Value| format!("{} {}", change["change"]["actions"], change["address"].as_str().unwrap());
    let changes = plan["resource_changes"].as_array().unwrap().iter().map(describe);
    changes.filter(|change| !change.contains("no-op")).collect()
}

fn format_grants(repetition: &str, element: &str) -> String {
    format!(
        r#"variable "teams" {{ type = list(string) }}
        resource "null_resource" "grant" {{
          {repetition}
          triggers = {{ member = "group:${{{element}}}@example.com", token = "CANARY0123456789abcdef01234567" }}
        }}"#
    )
}

#[test]
fn moved_blocks_end_an_index_shift() {
    let format_root = |teams: &str| {
        format!(
            r#"module "shop" {{
              source = "./grants"
              teams  = [{teams}]
            }}"#
        )
    };
    let terraform = Terraform::new(&format_root(r#""api", "da\"ta", "$${ml}", "web""#));
    terraform.write_file("grants/main.tf", &format_grants("count = length(var.teams)", "var.teams[count.index]"));
    let terraform = terraform.init();
    terraform.apply();

    terraform.write_file("main.tf", &format_root(r#""api", "batch", "da\"ta", "$${ml}", "web""#));
    let hcl = explain_hcl(&terraform.save_plan("shifted"));
    let for_each = hcl.lines().find_map(|line| line.strip_prefix("#      ")).unwrap().replace("LIST", "var.teams");
    terraform.write_file("grants/main.tf", &format_grants(&for_each, "each.value"));
    terraform.write_file("moved.tf", &hcl);
    assert_eq!(list_planned_changes(&terraform), [r#"["create"] module.shop.null_resource.grant["batch"]"#]);
}

#[test]
fn moved_blocks_from_a_json_plan_end_a_shift_of_modules() {
    let format_root = |repetition: &str, element: &str| {
        format!(
            r#"variable "sites" {{ type = list(string) }}
            module "site" {{
              source = "./site"
              {repetition}
              name = {element}
            }}"#
        )
    };
    let terraform = Terraform::new_opentofu(&format_root("count = length(var.sites)", "var.sites[count.index]"));
    let site = "variable \"name\" {}\nresource \"terraform_data\" \"dns\" { triggers_replace = { name = var.name } }";
    terraform.write_file("site/main.tf", site);
    terraform.write_file("terraform.tfvars", r#"sites = ["blog", "docs", "help", "shop"]"#);
    let terraform = terraform.init();
    terraform.apply();

    terraform.write_file("terraform.tfvars", r#"sites = ["blog", "help", "shop"]"#);
    terraform.save_plan("shifted");
    let json = terraform.get_directory().join("shifted.json");
    fs::write(&json, terraform.run(&["show", "-json", "shifted"]).parse_json().to_string()).unwrap();
    terraform.write_file("moved.tf", &explain_hcl(&json));
    terraform.write_file("main.tf", &format_root("for_each = toset(var.sites)", "each.value"));
    assert_eq!(list_planned_changes(&terraform), [r#"["delete"] module.site["docs"].terraform_data.dns"#]);
}

#[test]
fn moved_blocks_end_a_renamed_key() {
    let terraform = Terraform::new(&format_grants("count = length(var.teams)", "var.teams[count.index]"));
    terraform.write_file("terraform.tfvars", r#"teams = ["web", "api", "data"]"#);
    let terraform = terraform.init();
    terraform.apply();

    terraform.write_file("main.tf", &format_grants("for_each = toset(var.teams)", "each.value"));
    terraform.write_file("moved.tf", &explain_hcl(&terraform.save_plan("renamed")));
    assert_eq!(list_planned_changes(&terraform), [""; 0]);
}

#[test]
fn the_fix_for_a_timestamp_clears_the_finding() {
    const STATE: &str = "gs://states/app/default.tfstate";
    let configuration = "locals {\n  build = \"b-${timestamp()}\"\n}\n\
                         resource \"terraform_data\" \"deploy\" {\n  triggers_replace = [local.build]\n}\n";
    let gcs = Gcs::start();
    let terraform = Terraform::new(configuration).with_gcs_backend(&gcs, "states", "app").init();
    let mut run_count = 0;
    let mut plan_and_apply = || {
        run_count += 1;
        gcs.put("states", &format!("plans/{run_count}"), fs::read(terraform.save_plan("plan")).unwrap());
        terraform.run(&["apply", "plan"]);
    };
    let scan_deploy = || {
        find_resource(
            &Tfchurn::with_emulator(&gcs).scan(&["gs://states"]).assert_success().parse_json(),
            STATE,
            "terraform_data.deploy",
        )
        .clone()
    };

    (0..4).for_each(|_| plan_and_apply());
    let churning = scan_deploy();
    assert_eq!((&churning["findings"], &churning["source"]), (&json!(["recurring"]), &json!("main.tf:2")));

    // The summary opens with what to use in place of the call.
    let replacement = churning["fix"]["summary"].as_str().unwrap().split('`').nth(1).unwrap();
    terraform.write_file("main.tf", &configuration.replace("timestamp()", replacement));
    terraform.write_file("fix.tf", churning["fix"]["hcl"].as_str().unwrap());
    terraform.run(&["init"]);
    // The fix itself changes the trigger one last time.
    (0..2).for_each(|_| plan_and_apply());
    let fixed = scan_deploy();
    assert_eq!((&fixed["findings"], &fixed["streak"]), (&json!([]), &json!(0)));
    assert_eq!(fixed["replacements"], 4);
}
