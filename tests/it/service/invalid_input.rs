//! A corrupt or oversized file gives exit status 2 and an error with its name, never a crash or an empty result.

use std::io::{Cursor, Write};

use super::*;

/// Asserts that `scan` rejects the file and still reads a valid state. If it is a plan, `explain` must reject it too.
#[track_caller]
fn assert_rejected(name: &str, content: &[u8]) {
    let tfchurn = Tfchurn::new();
    tfchurn.write_file("bucket/good.tfstate", build_recurring_history().state.to_bytes());
    let path = tfchurn.write_file(&format!("bucket/{name}"), content);
    let output = tfchurn.run(&["scan", "bucket", "--format", "json"]).assert_exit_code(2);
    assert_ne!(join_messages(&output.parse_json()["problems"], name), "", "{output}");
    assert_eq!(find_workspace(&output.parse_json(), "good.tfstate")["instances"], 1);
    assert_no_secret(name, &output.join_streams());
    if !name.ends_with(".tfstate") {
        assert_no_secret(
            name,
            &tfchurn.run(&["explain", path.to_str().unwrap()]).assert_exit_code(2).assert_contains(name).join_streams(),
        );
    }
}

#[test]
fn truncated_states_and_plans_are_rejected() {
    let recording = Recording::load("token-in-triggers");
    for name in ["default.tfstate", "run-03.tfplan", "run-03.plan.json"] {
        let content = recording.get_object(name);
        let secret_offset = memchr::memmem::find(&content, b"CANARY").map_or(300, |offset| offset + 12);
        for length in [100, secret_offset, content.len() / 2, content.len() - 3] {
            assert_rejected(name, &content[..length]);
        }
        let compressed = gzip(&content);
        assert_rejected(name, &compressed[..compressed.len() / 2]);
    }
}

#[test]
fn a_tfstate_file_that_is_not_a_state_is_rejected() {
    for content in
        ["", "null", "{}", "[]", "\0\0\0\0", r#"{"version": 99, "resources": []}"#, r#"{"version": "CANARY"}"#]
    {
        assert_rejected("default.tfstate", content.as_bytes());
    }
}

#[test]
fn json_nested_200_000_deep_is_rejected() {
    for (open, close) in [("[", "]"), (r#"{"a":"#, "}")] {
        let deep = format!("{}1{}", open.repeat(200_000), close.repeat(200_000));
        let state =
            State::new("lineage").with_instance(HOOK, serde_json::json!({"id": "1", "triggers": "DEEP"})).to_bytes();
        assert_rejected("deep.tfstate", String::from_utf8(state).unwrap().replace("\"DEEP\"", &deep).as_bytes());
        assert_rejected("deep.tfstate", deep.as_bytes());

        let mut plan: Value =
            serde_json::from_slice(&Recording::load("token-fixed").get_object("run-02.plan.json")).unwrap();
        plan["resource_changes"][0]["change"]["after"]["triggers"] = "DEEP".into();
        assert_rejected("deep.plan.json", plan.to_string().replace("\"DEEP\"", &deep).as_bytes());
    }
}

/// 5 GiB of spaces, as one gzip member repeated.
#[test]
fn a_gzip_bomb_is_rejected() {
    let bomb = [
        gzip(br#"{"version": 4, "serial": 1, "lineage": "a", "resources": ["#),
        gzip(&[b' '; 1 << 20]).repeat(5 << 10),
    ];
    assert_rejected("bomb.tfstate", &bomb.concat());
}

/// The central directory declares a member of nearly 4 GiB.
#[test]
fn a_zip_bomb_is_rejected() {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("tfplan", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(&[0; 1 << 20]).unwrap();
    let mut bomb = zip.finish().unwrap().into_inner();
    let directory = memchr::memmem::rfind(&bomb, b"PK\x01\x02").unwrap();
    for size_offset in [22, directory + 24] {
        bomb[size_offset..size_offset + 4].copy_from_slice(&(u32::MAX - 1).to_le_bytes());
    }
    assert_rejected("bomb.tfplan", &bomb);
}

#[test]
fn an_object_over_the_size_limit_is_rejected_without_a_download() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    gcs.put(BUCKET, "huge/default.tfstate", vec![0; tfchurn_formats::limits::MAX_OBJECT_BYTES as usize + 1]);
    let summary = tfchurn.scan(&[SOURCE]).assert_exit_code(2).parse_json();
    assert!(join_messages(&summary["problems"], "huge/default.tfstate").contains("GiB"), "{summary:#}");
    assert_eq!((get_hook_replacements(&summary), gcs.take_traffic().count_reads("huge/default.tfstate")), (4, 0));
}

#[test]
fn an_unreadable_version_is_not_an_empty_state() {
    let mut versions = build_recurring_history().list_versions();
    let truncated = versions.iter_mut().filter(|version| version.name.ends_with(".tfstate")).nth(2).unwrap();
    truncated.data.truncate(150);
    let summary = start_bucket(versions).1.scan(&[SOURCE]).assert_exit_code(2).parse_json();
    assert_eq!((get_hook_replacements(&summary), &find_workspace(&summary, STATE)["instances"]), (3, &1.into()));
}
