//! Saved plans that no available release writes, built field by field.

use serde_json::json;
use tfchurn_formats::plan::Scope;
use tfchurn_testkit::saved_plan::{build_saved_plan, build_zip, encode_change, encode_field};

use super::{format_paths, list_actions, read_single_plan, to_json, try_read_plans};

const NULL: &[u8] = b"\xc0";

#[test]
fn field_numbers_that_differ_between_releases_are_tolerated() {
    let plan = read_single_plan(build_saved_plan(&[
        encode_change("a_b.terraform", 9, NULL, &[]),
        encode_change("module.m.ephemeral.a_b.opened", 9, NULL, &[]),
        encode_change("a_b.tofu", 10, NULL, &[]),
        encode_change("a_b.deposed", 5, NULL, &encode_field(7, b"1a2b3c4d")),
        encode_change("a_b.future", 99, NULL, &[]),
        [15, 19, 22].map(|number| encode_field(number, b"\xff\xff")).concat(),
        encode_field(6, b"a_b.excluded"),
    ]));
    assert_eq!(list_actions(&plan), ["other a_b.future", "replace a_b.terraform", "replace a_b.tofu"]);
    assert_eq!((plan.scope, plan.prior_state_version), (Scope::Targeted, Some(("line".into(), 7))));
}

#[test]
fn dynamic_values_are_unwrapped_and_refined_unknowns_are_unknown() {
    let value = b"\x83\xa1a\x92\xc4\x08\"string\"\xa1x\xa1b\xc7\x09\x0c\x81\x02\xa6CANARY\xa1c\x92\x01\xd4\x00\x00";
    let set_element = encode_field(1, &encode_field(2, &encode_field(1, b"\x81\xa6CANARY\x01")));
    let forcing = encode_field(
        11,
        &[encode_field(1, &encode_field(1, b"c")), set_element, encode_field(1, &encode_field(1, b"name"))].concat(),
    );
    let change = read_single_plan(build_saved_plan(&[encode_change("a_b.c", 6, value, &forcing)])).changes.remove(0);
    assert_eq!(to_json(&change.after), json!({"a": "x", "b": "(unknown)", "c": [1, "(unknown)"]}));
    assert_eq!(format_paths(&change.replace_paths), ["c"]);
}

#[test]
fn the_backend_gives_the_state_url() {
    for (kind, config, workspace, url) in [
        (
            "gcs",
            json!({"bucket": "b", "prefix": "/env//app/", "credentials": "CANARY"}),
            "prod",
            Some("env/app/prod.tfstate"),
        ),
        ("gcs", json!({"bucket": "b", "prefix": null, "path": null}), "default", Some("default.tfstate")),
        ("gcs", json!({"bucket": "b", "prefix": "p", "path": "old.json"}), "default", Some("old.json")),
        ("gcs", json!({"bucket": "b", "prefix": "p", "path": "old.json"}), "prod", Some("p/prod.tfstate")),
        ("s3", json!({"bucket": "b"}), "default", None),
    ] {
        let config = encode_field(1, &rmp_serde::to_vec(&config).unwrap());
        let backend =
            [encode_field(1, kind.as_bytes()), encode_field(2, &config), encode_field(3, workspace.as_bytes())]
                .concat();
        assert_eq!(
            read_single_plan(build_saved_plan(&[encode_field(13, &backend)])).state_url,
            url.map(|name| format!("gs://b/{name}"))
        );
    }
}

#[test]
fn the_error_for_an_unsupported_format_names_an_alternative() {
    assert!(try_read_plans(b"tfplan\x02\xff\x81").unwrap_err().to_string().contains("0.11 or older"));
    assert!(try_read_plans(build_zip(&[("tfplan", &[0x08, 4])])).unwrap_err().to_string().contains("show -json"));
}
