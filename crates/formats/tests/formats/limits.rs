//! Input that exceeds a limit or is truncated gives an error, and never a crash.

use serde_json::json;
use tfchurn_formats::ReadError;
use tfchurn_formats::content::{ContentType, detect_content_type, unpack};
use tfchurn_testkit::gzip;
use tfchurn_testkit::saved_plan::{build_saved_plan, encode_change};

use super::{format_paths, load_sample, read_single_plan, try_read_plans};

const DEPTH: usize = 200_000;

#[test]
fn a_gzip_bomb_is_rejected_and_a_large_file_is_not() {
    let bomb = gzip(&vec![0; 1 << 20]).repeat(5 << 10);
    assert!(unpack(&bomb).unwrap_err().to_string().contains("limit"));

    let lines: String = (0..100_000).map(|number| format!("{number:09}\n")).collect();
    assert!(unpack(&gzip(lines.as_bytes()).repeat(18)).unwrap() == lines.repeat(18).as_bytes());
}

#[test]
fn the_declared_size_of_a_zip_member_is_enforced() {
    let read_with_declared_size = |size: u32| {
        let mut plan = build_saved_plan(&[vec![0; 1 << 20]]);
        let index = memchr::memmem::find(&plan, b"PK\x01\x02").unwrap();
        plan[index + 24..index + 28].copy_from_slice(&size.to_le_bytes());
        try_read_plans(plan).unwrap_err()
    };
    assert_eq!(read_with_declared_size(3 << 30), ReadError::TooLarge);
    assert!(read_with_declared_size(900 << 20).to_string().contains("limit"));
    assert!(matches!(read_with_declared_size(100), ReadError::Malformed(_)));
}

#[test]
fn truncation_at_any_byte_is_reported() {
    for whole in [
        load_sample("tfplan"),
        load_sample("plan.json").trim_ascii_end().to_vec(),
        gzip(&load_sample("plan.txt")).to_vec(),
    ] {
        for length in (40..whole.len()).step_by(37) {
            assert_eq!(try_read_plans(&whole[..length]), Err(ReadError::Truncated), "{length} of {}", whole.len());
        }
    }
}

#[test]
fn deep_nesting_is_rejected_in_any_position() {
    let deep = "[".repeat(DEPTH) + &"]".repeat(DEPTH);
    let (json, stream) =
        (String::from_utf8(load_sample("plan.json")).unwrap(), String::from_utf8(load_sample("apply.jsonl")).unwrap());
    let deepen = |text: &str, field: &str| text.replacen(field, &format!("\"unused\":{deep},{field}"), 1).into_bytes();
    let block = "# a_b.c must be replaced\n-/+ resource \"a_b\" \"c\" {\n";
    let packed = [&b"\x81\xa1a"[..], &[0x91; DEPTH], b"\xc0"].concat();
    let fields = ["\"planned_values\"", "\"root_module\"", "\"before\"", "\"address_type\"", "\"expressions\""];
    let inputs = fields.map(|field| deepen(&json, field)).into_iter().chain([
        [b"$ terraform show\n", &deepen(&json, "\"before\"")[..]].concat(),
        deepen(&stream, "\"hook\""),
        format!("{block}{}", "a {\n".repeat(DEPTH)).into_bytes(),
        format!("{block}a = {}", "jsonencode(\n[\n".repeat(DEPTH)).into_bytes(),
        format!("-/+ a_b.c (new resource required)\n{}b: \"1\"", "a.".repeat(DEPTH)).into_bytes(),
        build_saved_plan(&[encode_change("a_b.c", 3, &packed, &[])]),
        build_saved_plan(&[encode_change("a_b.c", 0, &packed, &[])]),
    ]);
    for (number, input) in inputs.enumerate() {
        assert_eq!(
            (detect_content_type(&input), try_read_plans(&input)),
            (ContentType::Plan, Err(ReadError::TooDeep)),
            "input {number}"
        );
    }
    assert!(try_read_plans(deep).is_err());
}

#[test]
fn declared_counts_do_not_cause_allocations() {
    assert!(try_read_plans(build_saved_plan(&[encode_change("a_b.c", 3, b"\xdf\xff\xff\xff\xff", &[])])).is_err());
    let items = "# (9999999999 unchanged elements hidden)\n1,\n".repeat(3);
    let plan = read_single_plan(format!("# a_b.c will be created\n+ resource \"a_b\" \"c\" {{\na = [\n{items}]\n}}"));
    assert!(plan.changes[0].after.get("a").items().len() < 2 << 20);
    let units: String = (0..20_000).map(|number| format!("[unit-{number}] a_b.c: Creating...\n")).collect();
    assert!(try_read_plans(units).unwrap_err().to_string().contains("limit"));
}

#[test]
fn a_long_key_is_not_copied_for_each_mark_below_it() {
    let key = "k".repeat(100_000);
    let text = format!(
        "# a_b.c will be created\n+ resource \"a_b\" \"c\" {{\nm = {{\n{key} = [\n{}",
        "(sensitive),\n".repeat(1000)
    );
    let change = json!({"actions": ["create"], "after_sensitive": {"m": {key: vec![true; 1000]}}});
    let json = json!({"format_version": "1.2", "resource_changes": [{"address": "a_b.c", "change": change}]});
    for plan in [text, json.to_string()].map(read_single_plan) {
        assert_eq!(format_paths(&plan.changes[0].sensitive_paths), ["m"]);
    }
}
