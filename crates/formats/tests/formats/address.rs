//! Parsing, formatting and splitting addresses.

use itertools::Itertools;
use proptest::prelude::*;
use tfchurn_formats::{Address, InstanceKey};

#[test]
fn keys_may_hold_dots_brackets_and_quotes() {
    let address = Address::parse(r#"module.a["x.y"].module.b[0].null_resource.each["q\"uote.d[0]"]"#).unwrap();
    assert_eq!(address.module(), r#"module.a["x.y"].module.b[0]"#);
    assert_eq!(address.module_calls(), ["a", "b"]);
    assert_eq!((address.resource_type(), address.name()), ("null_resource", "each"));
    assert_eq!(address.key(), Some(InstanceKey::Name("q\"uote.d[0]".into())));
    assert_eq!(address.block(), "module.a.module.b.null_resource.each");
    assert_eq!(address.resource(), r#"module.a["x.y"].module.b[0].null_resource.each"#);
}

#[test]
fn old_spellings_become_the_current_one() {
    for (old, current) in [
        (r#"a.b["${x}"]"#, r#"a.b["$${x}"]"#),
        (r#"a.b["\a"]"#, r#"a.b["\u0007"]"#),
        ("module.m.a.b.2", "module.m.a.b[2]"),
    ] {
        assert_eq!(Address::parse(old).unwrap().as_str(), current);
    }
}

#[test]
fn every_key_survives_printing() {
    for key in ["", "0", "$${", "$$${a}", "%{", "a\nb\\", "é\u{202e}\u{1b}[31m", "\u{0}"] {
        let key = InstanceKey::Name(key.into());
        let address = Address::from_parts("module.m", false, "a", "b", Some(&key)).unwrap();
        assert_eq!(Address::parse(address.as_str()).unwrap().key(), Some(key));
    }
}

#[test]
fn reads_an_address_at_the_start_of_a_line() {
    let (address, rest) = Address::parse_prefix("module.m.data.a.b[1]: Reading...").unwrap();
    assert!(address.is_data());
    assert_eq!(rest, ": Reading...");
    for text in ["module.m", "word", "a.b.c", "a[0].b", "data.a"] {
        assert_eq!(Address::parse(text), None, "{text}");
    }
}

#[test]
fn splits_levels_whose_keys_contain_delimiters() {
    let address = Address::parse(r#"module.a["x\"].y[1]"].module.b["2"].c.d["07"]"#).unwrap();
    let levels = address.levels().collect_vec();
    let blocks = levels.iter().map(|level| level.block()).collect_vec();
    assert_eq!(blocks, ["module.a", "module.a.module.b", "module.a.module.b.c.d"]);
    let slots = levels.iter().map(|level| Some(level.to_slot()?.to_string())).collect_vec();
    assert_eq!(slots, [None, Some(r#"module.a["x\"].y[1]"].module.b["2"]"#.into()), None]);
    assert_eq!((levels[1].inner, levels[2].inner), (r#"c.d["07"]"#, ""));
    assert_eq!(address.find_level("module.a.module.b").unwrap().depth, 1);
    assert!(["module.ab", "module.a.module", "c.d"].iter().all(|block| address.find_level(block).is_none()));
}

#[test]
fn a_quoted_index_differs_from_a_count_index() {
    let [counted, quoted] = ["a.b[0]", r#"a.b["0"]"#].map(|text| Address::parse(text).unwrap());
    assert_ne!(counted, quoted);
    assert_ne!(counted.key(), quoted.key());
    assert_eq!((counted.count_index(), quoted.count_index()), (Some(0), None));
    let [counted, quoted] = [&counted, &quoted].map(|address| address.levels().next().unwrap().to_slot().unwrap());
    assert_eq!((counted.index, counted.is_quoted, quoted.index, quoted.is_quoted), (0, false, 0, true));
}

#[test]
fn display_honors_the_width() {
    assert_eq!(format!("{:5}|", Address::parse("a.b").unwrap()), "a.b  |");
}

fn generate_key() -> impl Strategy<Value = Option<InstanceKey>> {
    let name = r#"([\[\]."\\0é\n$%{]|module\.)*"#.prop_map(InstanceKey::Name);
    prop::option::of(prop_oneof![any::<u64>().prop_map(InstanceKey::Index), name])
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn accessors_return_the_parts_of_an_address_also_after_deserialization(
        calls in prop::collection::vec(("m|module|data", generate_key()), 0..3),
        is_data: bool,
        name in "n|module|data",
        key in generate_key(),
    ) {
        let format_call = |(name, key): &(_, Option<InstanceKey>)| format!("module.{name}{}", key.iter().join(""));
        let module = calls.iter().map(format_call).join(".");
        let built = Address::from_parts(&module, is_data, "t", &name, key.as_ref()).unwrap();
        let json = serde_json::to_value(&built).unwrap();
        prop_assert_eq!(json.as_str(), Some(built.as_str()));
        for address in [serde_json::from_value(json).unwrap(), Address::parse(built.as_str()).unwrap(), built] {
            prop_assert_eq!((address.module(), address.is_data()), (module.as_str(), is_data));
            prop_assert_eq!((address.resource_type(), address.name()), ("t", name.as_str()));
            prop_assert_eq!((&address.key(), address.has_key()), (&key, key.is_some()));
            prop_assert_eq!(address.module_calls(), calls.iter().map(|(name, _)| name).collect_vec());
            prop_assert_eq!(address.find_level(&address.block()).unwrap().prefix, address.resource());
        }
    }

    #[test]
    fn accessors_do_not_panic_on_invalid_stored_text(text in r#"([\[\]."\\0é]|module\.|data\.)*"#) {
        let address: Address = serde_json::from_value(text.into()).unwrap();
        let _ = (address.module(), address.resource_type(), address.key(), address.count_index(), address.block());
    }
}
