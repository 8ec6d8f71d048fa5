//! Decoding states, incrementally and in full.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tfchurn_formats::ReadError;
use tfchurn_formats::state::{Instance, State};

use super::to_json;

type Model = BTreeMap<(u8, u8), String>;

fn describe_instance(instance: Instance) -> String {
    format!("{} {}", instance.address, instance.attributes.get("id").as_text().unwrap())
}

fn read_instances(text: &str) -> Result<Vec<String>, ReadError> {
    let (state, _) = State::default().read_next(&[], text.as_bytes(), &mut describe_instance)?;
    Ok(state.instances().map(ToString::to_string).collect())
}

/// `layout` chooses the indentation, the order of the resources and the order of their fields.
fn format_state(model: &Model, layout: u8) -> String {
    let mut blocks: BTreeMap<u8, Vec<serde_json::Value>> = BTreeMap::new();
    for ((block, key), id) in model {
        blocks.entry(*block).or_default().push(json!({"index_key": key, "attributes": {"id": id}}));
    }
    let print = |value: &serde_json::Value| if layout & 1 == 0 { format!("{value:#}") } else { value.to_string() };
    let mut resources: Vec<String> = blocks
        .into_iter()
        .map(|(block, instances)| {
            let mode = if block == 5 { "data" } else { "managed" };
            let (instances, module) = (
                format!(r#""instances": {}"#, print(&json!(instances))),
                format!(r#""module": "module.m{}""#, block % 2),
            );
            let header = format!(r#""mode": "{mode}", "type": "t", "name": "r{}""#, block / 2);
            match layout >> 2 {
                0 => format!("{{{instances}, {module}, {header}}}"),
                1 => format!("{{{header}, {instances}, {module}}}"),
                _ => format!("{{{module}, {header}, {instances}}}"),
            }
        })
        .collect();
    if layout & 2 != 0 {
        resources.reverse();
    }
    format!(r#"{{"version": 4, "serial": 1, "outputs": {{}}, "resources": [{}]}}"#, resources.join(",\n"))
}

fn parse_with_serde(text: &str) -> Vec<String> {
    let state: serde_json::Value = serde_json::from_str(text).unwrap();
    let mut found = Vec::new();
    for resource in state["resources"].as_array().unwrap().iter().filter(|resource| resource["mode"] == "managed") {
        for instance in resource["instances"].as_array().unwrap() {
            let (module, name) = (resource["module"].as_str().unwrap(), resource["name"].as_str().unwrap());
            found.push(format!(
                "{module}.t.{name}[{}] {}",
                instance["index_key"],
                instance["attributes"]["id"].as_str().unwrap()
            ));
        }
    }
    found
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 200, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn reading_against_the_previous_version_equals_a_plain_parse(
        versions in prop::collection::vec((
            prop::collection::vec(((0..6u8, 0..5u8), prop::option::weighted(0.7, r#"(a|\}|\]|\{|"|\\|,|"instances": \[|\n)*"#)), 0..6),
            prop_oneof![4 => Just(8u8), 1 => 0..12u8],
        ), 1..10),
    ) {
        let (mut model, mut state, mut bytes, mut accumulated) = (Model::new(), State::default(), String::new(), Vec::<String>::new());
        for (edits, layout) in versions {
            for (position, id) in edits {
                match id {
                    Some(id) => model.insert(position, id),
                    None => model.remove(&position),
                };
            }
            let text = format_state(&model, layout);
            let (next, difference) = state.read_next(bytes.as_bytes(), text.as_bytes(), &mut describe_instance).unwrap();
            let mut expected = parse_with_serde(&text);
            prop_assert_eq!(&next.instances().map(ToString::to_string).collect::<Vec<_>>(), &expected);
            accumulated.retain(|kept| !difference.old.iter().any(|old| **old == *kept));
            accumulated.extend(difference.new.iter().map(ToString::to_string));
            accumulated.sort();
            expected.sort();
            prop_assert_eq!(&accumulated, &expected);
            (state, bytes) = (next, text);
        }
    }
}

#[test]
fn only_the_changed_instance_is_parsed_again() {
    let mut model: Model = (0..4).flat_map(|block| (0..50).map(move |key| ((block, key), "same".to_owned()))).collect();
    let first = format_state(&model, 8);
    let (state, _) = State::default().read_next(&[], first.as_bytes(), &mut describe_instance).unwrap();
    model.insert((2, 20), "other".into());
    let (_, difference) =
        state.read_next(first.as_bytes(), format_state(&model, 8).as_bytes(), &mut describe_instance).unwrap();
    assert_eq!(difference.old, [Arc::new("module.m0.t.r1[20] same".to_owned())]);
    assert_eq!(difference.new, [Arc::new("module.m0.t.r1[20] other".to_owned())]);
}

#[test]
fn a_state_truncated_at_any_byte_is_rejected() {
    let text = format_state(&Model::from([((0, 0), "a".into()), ((1, 1), "b".into())]), 8);
    for length in 1..text.len() {
        assert_eq!(read_instances(&text[..length]), Err(ReadError::Truncated), "{length}");
    }
}

#[test]
fn invalid_input_is_an_error_and_not_an_empty_state() {
    assert_eq!(
        read_instances(r#"{"serial":1,"lineage":"l","encrypted_data":"x","encryption_version":"v0"}"#),
        Err(ReadError::Encrypted)
    );
    let deep = format!(r#"{{"version":4,"serial":1,"outputs":{}"#, "[".repeat(200_000));
    assert_eq!(read_instances(&deep), Err(ReadError::TooDeep));
    for text in [
        "",
        "{}",
        "[]",
        r#"{"version":4}"#,
        r#"{"version":5,"serial":1,"resources":{}}"#,
        r#"{"version":4,"serial":1} x"#,
    ] {
        assert!(matches!(read_instances(text), Err(ReadError::Malformed(_))), "{text}");
    }
}

#[test]
fn an_error_does_not_quote_the_state() {
    let error = read_instances(r#"{"version":4,"serial":"CANARY"}"#).unwrap_err();
    assert!(!error.to_string().contains("CANARY"), "{error}");
}

#[test]
fn format_3_gives_the_addresses_and_values_of_format_4() {
    let text = json!({"version": 3, "serial": 1, "modules": [{"path": ["root", "a"], "resources": {
        "data.t.d": {"primary": {"id": "0"}},
        "t.r.1": {"primary": {"id": "7", "attributes": {"list.#": "1", "list.0.name": "n", "tags.%": "1", "tags.a.b": "c"}}},
    }}]});
    let (state, _) = State::default().read_next(&[], text.to_string().as_bytes(), &mut |instance| instance).unwrap();
    let [instance] = state.instances().collect::<Vec<_>>()[..] else { panic!("one managed instance") };
    assert_eq!(instance.address.as_str(), "module.a.t.r[1]");
    assert_eq!(to_json(&instance.attributes), json!({"id": "7", "list": [{"name": "n"}], "tags": {"a.b": "c"}}));
}

#[test]
fn the_last_of_a_repeated_field_applies() {
    let instance = r#"{"attributes": {"id": "first"}, "attributes": {"id": "last"}}"#;
    let text = format!(r#"{{"version": 4, "resources": [{{"type": "t", "name": "r", "instances": [{instance}]}}]}}"#);
    assert_eq!(read_instances(&text).unwrap(), ["t.r last"]);
}
