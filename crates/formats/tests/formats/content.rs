//! Detecting the type of an object.

use std::borrow::Cow;

use tfchurn_formats::content::{ContentType, SNIFF_BYTES, detect_content_type, may_be_relevant, unpack};
use tfchurn_testkit::gzip;
use tfchurn_testkit::saved_plan::build_zip;

use super::{encode_utf16, load_sample};

#[test]
fn states_of_every_format_are_detected_even_when_truncated() {
    for state in [
        r#"{"version": 1, "serial": 0, "modules": []}"#,
        r#"{"version": 3, "terraform_version": "0.11.14", "serial": 2, "lineage": "a", "modules": [{"#,
        r#"{"version": 3, "serial": 2, "backend": {}, "modules": [{"resources": {"a.b": {"primary": {}}}}]}"#,
        r#"{"check_results": null, "lineage": "a", "outputs": {}, "resources": [], "serial": 1, "version": 4}"#,
        r#"{"serial": 5, "lineage": "a", "meta": {}, "encrypted_data": "AAA"#,
        r#"{"encrypted_data": "AAAA", "encryption_version": "v0", "lineage": "a", "meta": {}, "serial": 5}"#,
        r#"{"version": 4, "terraform_v"#,
    ] {
        assert_eq!(detect_content_type(state.as_bytes()), ContentType::State, "{state}");
    }
}

#[test]
fn unreadable_plans_are_still_plans() {
    let (saved, json) = (load_sample("tfplan"), load_sample("plan.json"));
    let encrypted = br#"{"meta": {}, "encrypted_data": "AAAA", "encryption_version": "v0"}"#;
    for plan in [&saved[..40], &json[..60], &json[..json.len() / 2], encrypted, &encrypted[..36], b"tfplan\x02\xff\x81"]
    {
        assert_eq!(detect_content_type(plan), ContentType::Plan, "{}", plan.escape_ascii());
    }
}

#[test]
fn look_alikes_are_unrelated() {
    for text in [
        "",
        r#"{"format_version": "1.0", "terraform_version": "1.9.0", "values": {"root_module": {}}}"#,
        r#"{"format_version": "1.0", "valid": true, "diagnostics": []}"#,
        r#"{"version": 3, "serial": 1, "lineage": "a", "backend": {"type": "gcs"}, "modules": [{"resources": {}}]}"#,
        r#"{"name": "app", "version": "1.0.0", "serial": 7, "resources": []}"#,
        r#"{"version": 2, "resources": [], "outputs": {}}"#,
        r#"{"build": {"resource_changes": [], "log": "Terraform will perform the following actions:"}}"#,
        "{\"@level\":\"info\",\"@message\":\"sealed\",\"@module\":\"vault.core\"}\n",
        "# aws_vpc.main will be created\nresource \"aws_vpc\" \"main\" {\n}\n",
        "# aws_vpc.a will be created when asked\n# aws_vpc.b must be replaced by hand\n# aws_vpc.c has changed a lot\n",
        "diff --git a/main.tf b/main.tf\n+ resource \"aws_vpc\" \"main\" {\n+ }\n- my_file.txt\n",
        "files:\n  - my_file.txt\n    mode: \"0644\"\n+ my_script.sh\nok\nname: \"x\"\n",
        "func f() {\n\tprint(\"Terraform will perform the following actions:\")\n\t// Plan: 1 to add, 0 to change, 0 to destroy.\n}",
        "#!/bin/sh\nterraform plan | grep 'No changes. Your infrastructure matches'\necho Apply complete! Resources: 1\n",
        "12:00:01 INFO Plan: gold\n12:00:02 INFO app.py: Creating tables\n12:00:03 INFO No changes.\n",
    ] {
        assert_eq!(detect_content_type(text.as_bytes()), ContentType::Unrelated, "{text}");
    }
    assert_eq!(detect_content_type(&build_zip(&[("index.js", b"tfplan")])), ContentType::Unrelated);
}

#[test]
fn the_start_of_a_large_artifact_is_enough_to_skip_it() {
    let noise: Vec<u8> = std::iter::repeat_with({
        let mut rng = fastrand::Rng::with_seed(1);
        move || rng.u8(..)
    })
    .take(2 * SNIFF_BYTES)
    .collect();
    let tar = [&b"terraform/main.tf"[..], &[0; 500], &noise].concat();
    let log = "12:00:01 GET /index.html 200\n".repeat(5000);
    let report = format!("{{\"tool\": \"terraform\", \"results\": [{}", "{\"ok\": true},".repeat(9000));
    for artifact in [&noise[..], &tar, log.as_bytes(), report.as_bytes(), &build_zip(&[("app.jar", &noise)])] {
        for stored in [artifact, &gzip(artifact)] {
            assert!(!may_be_relevant(&stored[..stored.len().min(SNIFF_BYTES)]), "{}", artifact[..30].escape_ascii());
        }
    }
    let job = format!("$ terraform init\n{log}");
    for start in
        [job.as_bytes(), &gzip(job.as_bytes()), &encode_utf16(&job, u16::to_le_bytes), &gzip(&load_sample("tfplan"))]
    {
        assert!(may_be_relevant(&start[..(start.len() - 9).min(SNIFF_BYTES)]));
    }
}

#[test]
fn plain_input_is_not_copied() {
    assert!(matches!(unpack(br#"{"version": 4}"#), Ok(Cow::Borrowed(_))));
}
