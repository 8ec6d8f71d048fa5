//! The facts that are extracted from a plan, and rules on recorded saved plans.

use serde_json::{Value, json};
use tfchurn_analysis::diagnose::{Diagnoser, RunFacts};
use tfchurn_analysis::facts::plan::{MAX_ATTRIBUTES, PlanFacts};
use tfchurn_analysis::facts::{Change, FingerprintKey, Side};
use tfchurn_analysis::model::Cause;
use tfchurn_formats::plan::{self, PlanFormat};
use tfchurn_testkit::{PlanFormats, Recording};

fn extract_facts(bytes: &[u8]) -> PlanFacts {
    PlanFacts::new(&plan::read_plans(bytes).unwrap()[0], &FingerprintKey::from_secret(b"test"))
}

/// Returns the facts of a JSON plan's `change`. `drift` has the attributes in the state, which the refresh changed to
/// `change.before`.
fn extract_change(change: Value, drift: Option<Value>) -> Change {
    let build_entry = |change| json!({"address": "a.b", "mode": "managed", "type": "a", "name": "b", "change": change});
    let drift = Vec::from_iter(
        drift.map(|old| build_entry(json!({"actions": ["update"], "before": old, "after": change["before"]}))),
    );
    let plan = json!({"format_version": "1.2", "planned_values": {}, "resource_drift": drift, "resource_changes": [build_entry(change)]});
    extract_facts(plan.to_string().as_bytes()).changes.remove(0)
}

fn build_update(before: Value, after: Value) -> Value {
    json!({"actions": ["update"], "before": before, "after": after})
}

fn list_paths(change: &Change) -> Vec<&str> {
    change.attributes.iter().map(|attribute| &*attribute.path).collect()
}

#[test]
fn facts_of_recorded_plans_hold_no_secret() {
    let versions = ["token-in-triggers", "timestamp-cascade", "releases"]
        .map(|name| Recording::load(name).select_versions(PlanFormats::All));
    let plans: Vec<_> = versions.iter().flatten().filter(|version| version.name.starts_with("plans/")).collect();
    assert!(plans.iter().any(|plan| plan.data.windows(6).any(|bytes| bytes == b"CANARY")));
    for version in plans {
        let facts = extract_facts(&version.data);
        let stored = format!("{facts:?}");
        assert!(!stored.contains("CANARY") && !stored.contains("kubectl"), "{}", version.name);
    }
}

#[test]
fn paths_stop_at_sensitive_values_and_json_strings() {
    let build_side = |value: &str| json!({"data": {"CANARY": value}, "policy": json!({"CANARY": value}).to_string(), "tags": {"team": value}});
    let mut change = build_update(build_side("a"), build_side("b"));
    change["after_sensitive"] = json!({"data": true});
    assert_eq!(list_paths(&extract_change(change, None)), ["data", "policy", "tags.team"]);
}

#[test]
fn replacement_keeps_forcing_attributes_and_drops_unknown_outputs() {
    let build_labels = |value: &str| (0..100).map(|key| (format!("k{key}"), json!(value))).collect::<Value>();
    let change = extract_change(
        json!({
            "actions": ["delete", "create"], "replace_paths": [["zone"]], "after_unknown": {"id": true, "ip": true},
            "before": {"id": "1", "ip": "10.0.0.1", "labels": build_labels("a"), "zone": {"name": "a", "tier": "x"}},
            "after": {"labels": build_labels("b"), "zone": {"name": "b", "tier": "x"}},
        }),
        None,
    );
    let forcing: Vec<_> = change
        .attributes
        .iter()
        .filter(|attribute| attribute.forces_replacement)
        .map(|attribute| &*attribute.path)
        .collect();
    assert_eq!((forcing, change.attributes.len()), (vec!["zone.name"], MAX_ATTRIBUTES));
    assert!(!list_paths(&change).contains(&"ip"));
}

#[test]
fn normalization_is_neither_visible_in_state_nor_drift() {
    for (state, before, after, leaves_trace, reverts_drift) in [
        (None, json!("a"), json!("b"), true, false),
        (None, json!("1Gi"), json!("1024Mi"), false, false),
        (None, json!(null), json!("b"), false, false),
        (Some(json!("b")), json!("a"), json!("b"), false, true),
        (Some(json!("B")), json!("b"), json!("B"), false, false),
        (Some(json!(null)), json!(false), json!(true), true, false),
    ] {
        let change =
            extract_change(build_update(json!({"x": before}), json!({"x": after})), state.map(|old| json!({"x": old})));
        assert_eq!(
            (change.attributes[0].is_visible_in_state(), change.reverts_drift()),
            (leaves_trace, reverts_drift),
            "{before} {after}"
        );
    }
}

#[test]
fn forms_of_one_plan_merge_in_any_order() {
    let recording = Recording::load("timestamp-cascade");
    let [saved, text, stream] = ["tfplan", "plan.txt", "apply.jsonl"]
        .map(|form| extract_facts(&recording.get_object(&format!("run-03.{form}"))));
    for [first, second, third] in [[&stream, &text, &saved], [&saved, &stream, &text]] {
        let mut merged = first.clone();
        merged.merge(second);
        merged.merge(third);
        assert_eq!((merged.form, &merged.changes), (PlanFormat::Saved, &saved.changes));
    }
}

#[test]
fn an_empty_string_reads_as_a_missing_value() {
    let [empty, missing] =
        [json!(""), json!(null)].map(|old| extract_change(build_update(json!({"x": old}), json!({"x": "a"})), None));
    assert_eq!(empty, missing);
}

#[test]
fn a_sensitive_value_with_an_unknown_part_is_unknown() {
    let mut change = build_update(json!({"input": ["a", "b"]}), json!({"input": ["a", null]}));
    (change["after_sensitive"], change["after_unknown"]) = (json!({"input": true}), json!({"input": [false, true]}));
    assert_eq!(extract_change(change, None).attributes[0].after, Side::Unknown);
}

#[test]
fn co_owner_without_drift_is_no_owner_fight() {
    let recording = Recording::load("never-sticks");
    let plans = [2, 3, 4].map(|run| extract_facts(&recording.get_object(&format!("run-0{run}.tfplan"))));
    let runs = plans.each_ref().map(|plan| RunFacts { plan: Some(plan), is_applied: true, ..RunFacts::default() });
    let diagnosis = Diagnoser::new(&runs).diagnose(2, &plans[2].changes[0].address, Some("gs://b/other.tfstate"));
    assert_eq!(diagnosis.cause, Some(Cause::NeverSticks));
}

#[test]
fn replacement_that_fixes_a_volatile_trigger_is_a_config_change() {
    let recording = Recording::load("token-fixed");
    let plans = [4, 5, 6, 7, 8].map(|run| extract_facts(&recording.get_object(&format!("run-0{run}.tfplan"))));
    let runs = plans.each_ref().map(|plan| RunFacts { plan: Some(plan), is_applied: true, ..RunFacts::default() });
    let causes = [2, 3]
        .map(|position| Diagnoser::new(&runs).diagnose(position, &plans[position].changes[0].address, None).cause);
    assert_eq!(causes, [Some(Cause::VolatileValue), Some(Cause::ConfigChange)]);
}
