//! JSON plans and streams that no recording has.

use itertools::Itertools;
use serde_json::json;
use tfchurn_formats::plan::Scope;

use super::{list_actions, load_sample, read_single_plan, try_read_plans};

#[test]
fn a_json_plan_without_flags_shows_its_scope_by_what_it_skips() {
    let build_instance =
        |index: u32| json!({"address": "a_b.c", "mode": "managed", "type": "a_b", "name": "c", "index": index});
    let read_scope = |indexes: &[u32], errored: bool| {
        let no_op = |index| json!({"address": format!("module.m.a_b.c[{index}]"), "change": {"actions": ["no-op"]}});
        let module = json!({"address": "module.m", "resources": [build_instance(0), build_instance(1)]});
        let plan = json!({
            "format_version": "0.1", "errored": errored, "resource_changes": indexes.iter().map(no_op).collect_vec(),
            "prior_state": {"values": {"root_module": {"child_modules": [module]}}},
        });
        read_single_plan(plan.to_string()).scope
    };
    let scopes = [read_scope(&[0, 1], false), read_scope(&[1], false), read_scope(&[], false), read_scope(&[], true)];
    assert_eq!(scopes, [Scope::Full, Scope::Targeted, Scope::RefreshOnly, Scope::Full]);
}

#[test]
fn a_change_with_no_address_is_named_by_its_parts() {
    let change = json!({"module_address": "module.m", "type": "a_b", "name": "c", "index": "k", "change": {"actions": ["forget", "create"]}});
    let plan = read_single_plan(json!({"format_version": "1.2", "resource_changes": [change]}).to_string());
    assert_eq!(list_actions(&plan), ["replace module.m.a_b.c[\"k\"]"]);
}

#[test]
fn an_invalid_json_plan_is_rejected_without_being_quoted() {
    for (json, expected) in [
        (r#"{"resource_changes": []}"#, "no format_version"),
        (r#"{"format_version": "2.0", "resource_changes": []}"#, "other than 0.x or 1.x"),
        (r#"{"format_version": "1.2", "planned_values": {}}, "resource_changes": []}"#, "not well-formed"),
        (r#"{"format_version": "1.2", "resource_changes": ["CANARY"]}"#, "wrong type"),
        (
            r#"{"format_version": "1.2", "resource_changes": [{"address": "CANARY", "change": {"actions": []}}]}"#,
            "address",
        ),
        (r#"{"version": 4, "serial": 1, "lineage": "CANARY", "resources": []}"#, "a state, not a plan"),
    ] {
        let message = try_read_plans(json).unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains("CANARY"), "{message}");
    }
}

#[test]
fn a_truncated_stream_keeps_its_earlier_events() {
    let stream = load_sample("apply.jsonl");
    let (whole, truncated) = (read_single_plan(&stream), read_single_plan(&stream[..stream.len() * 3 / 4]));
    assert_eq!(truncated.changes, whole.changes);
    let (whole, truncated) = (whole.apply.unwrap(), truncated.apply.unwrap());
    assert!(whole.succeeded && !truncated.succeeded);
    assert!(whole.completed.starts_with(&truncated.completed) && truncated.completed.len() < whole.completed.len());
    assert!(truncated.time_range.unwrap().1 < whole.time_range.unwrap().1);
}
