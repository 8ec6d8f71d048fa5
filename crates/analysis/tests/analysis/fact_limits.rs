//! Stored facts are linear in their input, and their caps change no count.

use serde_json::{Value, json};
use tfchurn_analysis::facts::FingerprintKey;
use tfchurn_analysis::facts::plan::{MAX_ATTRIBUTES, PlanFacts};
use tfchurn_analysis::facts::state::{Delta, Digester, StateDiffer};
use tfchurn_formats::ReadError;
use tfchurn_formats::plan::{self, Plan};
use tfchurn_testkit::saved_plan::{build_saved_plan, encode_change, encode_field};

fn read_single_plan(bytes: impl AsRef<[u8]>) -> Plan {
    plan::read_plans(bytes.as_ref()).unwrap().remove(0)
}

fn build_state(name: &str, instances: Value) -> Vec<u8> {
    let resource = json!({"mode": "managed", "type": "google_pubsub_topic", "name": name, "instances": instances});
    json!({"version": 4, "serial": 1, "lineage": "a", "resources": [resource]}).to_string().into_bytes()
}

/// The delta between two versions of one instance, and the total length of the paths in the snapshot.
fn diff_states(versions: [Value; 2]) -> (Delta, usize) {
    let mut differ = StateDiffer::new(FingerprintKey::random(), None);
    let [_, facts] = versions.map(|attributes| {
        differ.read_next_version(1, 0, &mut build_state("t", json!([{"attributes": attributes}]))).unwrap()
    });
    let path_bytes = differ.create_snapshot().unwrap().instances[0].leaves.iter().map(|(path, _)| path.len()).sum();
    (facts.deltas.unwrap().remove(0), path_bytes)
}

/// Values whose leaf paths total far more than their size.
fn build_wide_values(leaf: u8) -> [Value; 3] {
    let leaves = json!(vec![leaf; 2000]);
    let nested = (0..100).fold(leaves.clone(), |inner, _| json!([inner]));
    [json!({"k".repeat(10_000): leaves}), json!({"k".repeat(900): leaves}), nested]
}

#[test]
fn an_attribute_with_too_many_long_paths_is_one_leaf() {
    for (before, after) in build_wide_values(1).into_iter().zip(build_wide_values(2)) {
        let [before, after] = [(before, "a"), (after, "b")].map(|(input, zone)| json!({"input": input, "zone": zone}));
        let (delta, path_bytes) = diff_states([before.clone(), after.clone()]);
        assert!(delta.attributes.iter().map(|attribute| &*attribute.path).eq(["input", "zone"]));
        assert!(path_bytes < 1000, "{path_bytes}");

        let packed = [&before, &after].map(|side| encode_field(2, &encode_field(1, &rmp_serde::to_vec(side).unwrap())));
        let saved_change = encode_field(9, &[&[0x08, 3][..], &packed.concat()].concat());
        let change = json!({"address": "a_b.c", "change": {"actions": ["update"], "before": before, "after": after}});
        for plan in [
            read_single_plan(json!({"format_version": "1.2", "resource_changes": [change]}).to_string()),
            read_single_plan(build_saved_plan(&[encode_field(
                3,
                &[encode_field(13, b"a_b.c"), saved_change].concat(),
            )])),
        ] {
            let facts = PlanFacts::new(&plan, &FingerprintKey::random());
            assert!(facts.changes[0].attributes.iter().map(|attribute| &*attribute.path).eq(["input", "zone"]));
        }
    }
}

#[test]
fn a_long_marked_path_is_truncated() {
    let steps = encode_field(1, &encode_field(1, b"step")).repeat(50_000);
    let plan = read_single_plan(build_saved_plan(&[encode_change("a_b.c", 6, b"\xc0", &encode_field(11, &steps))]));
    assert!(PlanFacts::new(&plan, &FingerprintKey::random()).changes[0].attributes[0].path.len() < 1000);
}

#[test]
fn a_long_address_is_not_copied_for_each_of_many_instances() {
    let (name, instances) = ("n".repeat(100_000), vec![json!({"mode": "managed"}); 1000]);
    let read_state =
        |mut state| StateDiffer::new(FingerprintKey::random(), None).read_next_version(1, 0, &mut state).map(drop);
    let resources: Value = (0..1000).map(|index| (format!("a.b{index}"), json!({"primary": {}}))).collect();
    let legacy = json!({"version": 3, "serial": 1, "modules": [{"path": ["root", name], "resources": resources}]});
    let module = json!({"address": format!("module.{name}"), "resources": instances});
    let plan = json!({"format_version": "1.2", "prior_state": {"values": {"root_module": module}}});
    for result in [
        read_state(build_state(&name, json!(instances))),
        read_state(legacy.to_string().into_bytes()),
        plan::read_plans(plan.to_string().as_bytes()).map(drop),
    ] {
        assert!(matches!(result, Err(ReadError::Malformed(message)) if message.contains("limit")));
    }
    assert_eq!(read_state(build_state(&name, json!([{}]))), Ok(()));
}

fn build_map(value: &str) -> Value {
    (0..100).map(|index| (format!("key{index}"), json!(value))).collect()
}

#[test]
fn the_cap_on_changed_paths_keeps_the_rename_and_the_arguments() {
    let (delta, _) = diff_states(["orders", "payments"].map(|name| {
        let map = build_map(&name.len().to_string());
        json!({
            "effective_labels": map, "env": map, "id": format!("projects/p/topics/{name}"), "labels": map, "name": name,
            "settings": [{"labels": map, "tier": name.len()}],
        })
    }));
    let paths: Vec<_> = delta.attributes.iter().map(|attribute| &*attribute.path).collect();
    assert!(delta.id_changed && paths.is_sorted() && paths.len() == Digester::MAX_CHANGED_ATTRIBUTES);
    assert!(paths.contains(&"name") && paths.contains(&"settings[0].tier"), "{paths:?}");
    assert!(!paths.iter().any(|path| path.contains("labels")), "{paths:?}");
}

#[test]
fn the_cap_on_planned_paths_keeps_drift() {
    let build_side = |value: &str, last: &str| {
        let mut labels = build_map(value);
        labels["last"] = json!(last);
        json!({"labels": labels})
    };
    let build_update = |before, after| json!([{"address": "a_b.c", "change": {"actions": ["update"], "before": before, "after": after}}]);
    let plan = json!({
        "format_version": "1.2",
        "resource_drift": build_update(build_side("old", "managed"), build_side("old", "edited")),
        "resource_changes": build_update(build_side("old", "edited"), build_side("new", "managed")),
    });
    let change = PlanFacts::new(&read_single_plan(plan.to_string()), &FingerprintKey::random()).changes.remove(0);
    assert_eq!((change.attributes.len(), change.reverts_drift()), (MAX_ATTRIBUTES, true));
}
