//! Plans that the test creates with Terraform and OpenTofu, with the actions and values that the recordings lack.

use itertools::Itertools;
use serde_json::json;
use tfchurn_formats::plan::{Plan, Reason, Scope};
use tfchurn_testkit::Terraform;

use super::{find_change, format_paths, list_actions, read_single_plan, to_json};

const PROVIDERS: &str = r#"
terraform {
  required_providers {
    null = { source = "registry.terraform.io/hashicorp/null" }
  }
}
"#;

const MODULE: &str = r#"
variable "seed" {}
resource "null_resource" "inner" { triggers = { seed = var.seed } }
output "id" { value = null_resource.inner.id }
"#;

const SHARED: &str = r##"
resource "null_resource" "first" {
  triggers = {
    script = "a:\n- b\n# null_resource.phantom will be created\nEOT\n${local.word}\n"
    spec   = jsonencode({ list = [1, local.word] })
  }
  lifecycle { create_before_destroy = true }
}
module "m" {
  source = "./m"
  count  = 1
  seed   = null_resource.first.id
}
resource "terraform_data" "last" { input = { from = module.m[0].id, sizes = [1, 2, 3, 4, local.word, 0.5] } }
resource "null_resource" "shard" {
  count    = length(local.shards)
  triggers = { name = local.shards[count.index], secret = sensitive("CANARY") }
}
resource "terraform_data" "asked" {}
"##;

const BEFORE: &str = r#"
locals {
  word   = "old"
  shards = ["a", "b", "c"]
}
resource "terraform_data" "old_name" {}
resource "terraform_data" "kept" {}
"#;

const AFTER: &str = r#"
locals {
  word   = "new"
  shards = ["a", "c"]
}
resource "terraform_data" "new_name" {}
moved {
  from = terraform_data.old_name
  to   = terraform_data.new_name
}
removed {
  from = terraform_data.kept
  lifecycle { destroy = false }
}
resource "terraform_data" "found" {}
import {
  to = terraform_data.found
  id = "found"
}
"#;

/// Returns the same plan as a saved file, JSON, text and a stream.
pub fn plan_in_all_formats(terraform: &Terraform, flag: &str) -> [Plan; 4] {
    let text = terraform.run(&["plan", flag]).stdout;
    let stream = terraform.run(&["plan", flag, "-json", "-out=plan"]).stdout;
    let json = terraform.run(&["show", "-json", "plan"]).stdout;
    [
        read_single_plan(std::fs::read(terraform.get_directory().join("plan")).unwrap()),
        read_single_plan(json),
        read_single_plan(text),
        read_single_plan(stream),
    ]
}

fn assert_every_format_is_read(terraform: Terraform) {
    terraform.write_file("providers.tf", PROVIDERS);
    terraform.write_file("m/main.tf", &[PROVIDERS, MODULE].concat());
    terraform.write_file("step.tf", BEFORE);
    let terraform = terraform.init();
    terraform.apply();
    terraform.write_file("step.tf", AFTER);

    let plans = plan_in_all_formats(&terraform, "-replace=terraform_data.asked");
    let [saved, json, text, _] = &plans;
    let expected = [
        "replace module.m[0].null_resource.inner",
        "replace null_resource.first",
        "replace null_resource.shard[1]",
        "delete null_resource.shard[2]",
        "replace terraform_data.asked",
        "import terraform_data.found",
        "forget terraform_data.kept",
        "update terraform_data.last",
        "move terraform_data.new_name",
    ];
    for plan in &plans {
        assert_eq!(list_actions(plan), expected, "{:?}", plan.format);
        assert_eq!(
            (plan.scope, plan.is_truncated, plan.apply.is_some()),
            (Scope::Full, false, false),
            "{:?}",
            plan.format
        );
        assert_eq!(find_change(plan, "terraform_data.asked").reason, Some(Reason::Requested));
        assert_eq!(find_change(plan, "null_resource.shard[2]").reason, Some(Reason::IndexOutOfRange));
        let [held, expected] =
            [plan, saved].map(|plan| plan.prior_instances.iter().map(|(address, _)| address).collect_vec());
        assert_eq!(held, expected, "{:?}", plan.format);
    }
    assert_eq!(
        (&saved.changes, &saved.prior_instances, &saved.unchanged_instances),
        (&json.changes, &json.prior_instances, &json.unchanged_instances)
    );
    assert_eq!(to_json(saved.unchanged_instances[0].1.get("triggers")), json!({"name": "a", "secret": "(hidden)"}));
    assert_eq!(saved.modules.iter().map(|module| (&*module.key, module.files.len())).nth(1), Some(("m", 1)));
    let references = json
        .references
        .iter()
        .map(|reference| format!("{}.{} <- {}", reference.from, reference.argument, reference.to))
        .collect_vec();
    let expected = [
        "terraform_data.last.input <- module.m.null_resource.inner",
        "module.m.null_resource.inner.triggers <- null_resource.first",
    ];
    assert_eq!(references, expected);

    let [first, expected_first] = [text, json].map(|plan| find_change(plan, "null_resource.first"));
    let script = |side: &tfchurn_formats::Value| to_json(side.get("triggers").get("script"));
    assert_eq!(
        (script(&first.before), script(&first.after)),
        (script(&expected_first.before), script(&expected_first.after))
    );
    assert_eq!(format_paths(&first.replace_paths), ["triggers"]);
    assert_eq!(to_json(find_change(text, "terraform_data.last").after.get("input").get("sizes"))[4], "new");

    terraform.write_file("step.tf", BEFORE);
    assert_eq!(
        plan_in_all_formats(&terraform, "-target=terraform_data.asked").map(|plan| plan.scope),
        [Scope::Targeted; 4]
    );
    assert!(plan_in_all_formats(&terraform, "-refresh-only")[..3].iter().all(|plan| plan.scope == Scope::RefreshOnly));
    assert!(
        plan_in_all_formats(&terraform, "-destroy")
            .iter()
            .all(|plan| plan.scope == Scope::Full && plan.changes.len() == 9)
    );

    terraform.write_file("step.tf", AFTER);
    let applied = read_single_plan(terraform.apply().stdout);
    assert_eq!((applied.changes.len(), applied.is_truncated, applied.apply.unwrap().succeeded), (8, false, true));
}

#[test]
fn reads_every_format_of_terraform() {
    assert_every_format_is_read(Terraform::new(SHARED));
}

#[test]
fn reads_every_format_of_opentofu() {
    assert_every_format_is_read(Terraform::new_opentofu(SHARED));
}
