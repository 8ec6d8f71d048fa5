//! Objects that outlive their replacement: deposed ones, and those that `destroy = false` retains.

use serde_json::json;
use tfchurn_formats::Address;
use tfchurn_formats::plan::Plan;
use tfchurn_testkit::Terraform;
use tfchurn_testkit::saved_plan::{build_saved_plan, encode_change, encode_field};

use super::terraform_output::plan_in_all_formats;
use super::{format_paths, list_actions, read_single_plan};

fn list_deposed(plan: &Plan) -> Vec<&str> {
    plan.deposed.iter().map(Address::as_str).collect()
}

#[test]
fn every_form_lists_deposed_objects_apart_from_changes() {
    let terraform = Terraform::new("resource \"terraform_data\" \"a\" { count = 2 }").init();
    terraform.apply();
    let state_path = terraform.get_directory().join("terraform.tfstate");
    let mut state: serde_json::Value = serde_json::from_slice(&std::fs::read(&state_path).unwrap()).unwrap();
    let instances = state["resources"][0]["instances"].as_array_mut().unwrap();
    for mut deposed in instances.clone() {
        deposed["deposed"] = json!("1a2b3c4d");
        instances.push(deposed);
    }
    std::fs::write(state_path, state.to_string()).unwrap();

    for (flag, expected) in [
        ("-replace=terraform_data.a[1]", &["replace terraform_data.a[1]"][..]),
        ("-destroy", &["delete terraform_data.a[0]", "delete terraform_data.a[1]"]),
    ] {
        for plan in plan_in_all_formats(&terraform, flag) {
            assert_eq!(list_deposed(&plan), ["terraform_data.a[0]", "terraform_data.a[1]"], "{flag} {:?}", plan.format);
            assert_eq!(list_actions(&plan), expected, "{flag} {:?}", plan.format);
            assert!(!plan.is_truncated, "{flag} {:?}", plan.format);
        }
    }
}

#[test]
fn a_deposed_object_that_is_forgotten_is_not_listed() {
    let change = json!({"address": "a_b.c", "deposed": "1a2b3c4d", "change": {"actions": ["forget"]}});
    let text = "Terraform will perform the following actions:\n\n \
        # a_b.c (deposed object 1a2b3c4d) will be removed from Terraform state, but will not be destroyed\n \
        . resource \"a_b\" \"c\" {}\n\nPlan: 0 to add, 0 to change, 0 to destroy.\n";
    for plan in [
        read_single_plan(json!({"format_version": "1.2", "resource_changes": [change]}).to_string()),
        read_single_plan(build_saved_plan(&[encode_change("a_b.c", 8, b"\xc0", &encode_field(7, b"1a2b3c4d"))])),
        read_single_plan(text),
    ] {
        assert_eq!((plan.deposed.len(), plan.changes.len()), (0, 0), "{:?}", plan.format);
    }
}

fn build_text_plan(phrase: &str, symbol: &str, destroy_count: usize) -> String {
    format!(
        "Terraform will perform the following actions:\n\n # a_b.c {phrase}\n{symbol} resource \"a_b\" \"c\" {{\n      \
         ~ name = \"x\" -> \"y\" # forces replacement\n    }}\n\nPlan: 1 to add, 0 to change, {destroy_count} to destroy.\n"
    )
}

const TERRAFORM_PHRASE: &str = "must be replaced, but the existing object will not be destroyed";

#[test]
fn every_form_reports_a_replacement_that_keeps_the_old_object() {
    let read_json = |actions: [&str; 2]| {
        let change = json!({"address": "a_b.c", "change": {"actions": actions}});
        read_single_plan(json!({"format_version": "1.2", "resource_changes": [change]}).to_string())
    };
    let read_saved = |action| read_single_plan(build_saved_plan(&[encode_change("a_b.c", action, b"\xc0", &[])]));
    let tofu_phrase = "is tainted, so it must be replaced - older instance will not be destroyed";
    let text_plans = [(TERRAFORM_PHRASE, " +/."), (tofu_phrase, "./+")]
        .map(|(phrase, symbol)| read_single_plan(build_text_plan(phrase, symbol, 0)));
    assert!(text_plans.iter().all(|plan| format_paths(&plan.changes[0].replace_paths) == ["name"]));

    let keeping = [read_json(["create", "forget"]), read_json(["forget", "create"]), read_saved(9), read_saved(10)];
    let destroying = [
        read_json(["create", "delete"]),
        read_saved(7),
        read_single_plan(build_text_plan("must be replaced", "+/-", 1)),
    ];
    let cases = keeping.iter().chain(&text_plans).map(|plan| (plan, true));
    for (plan, expected) in cases.chain(destroying.iter().map(|plan| (plan, false))) {
        assert_eq!(list_actions(plan), ["replace a_b.c"], "{:?}", plan.format);
        assert_eq!((plan.changes[0].keeps_object, plan.is_truncated), (expected, false), "{:?}", plan.format);
    }
}
