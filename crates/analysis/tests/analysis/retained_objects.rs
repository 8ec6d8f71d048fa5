//! Replacements with `destroy = false`, which retain the old object.

use itertools::Itertools;
use serde_json::json;
use tfchurn_analysis::facts::FingerprintKey;
use tfchurn_analysis::facts::plan::PlanFacts;
use tfchurn_formats::plan;

#[test]
fn keeps_object_survives_merging_with_another_form() {
    let key = FingerprintKey::from_secret(b"test");
    let change = json!({"address": "a_b.c", "change": {"actions": ["create", "forget"]}});
    let json = json!({"format_version": "1.2", "resource_changes": [change]}).to_string();
    let keeping = PlanFacts::new(&plan::read_plans(json.as_bytes()).unwrap()[0], &key);
    let mut unmarked = keeping.clone();
    unmarked.changes[0].keeps_object = false;
    for (first, second) in [&keeping, &unmarked].into_iter().circular_tuple_windows() {
        let mut merged = first.clone();
        merged.merge(second);
        assert!(merged.changes[0].keeps_object);
    }
}
