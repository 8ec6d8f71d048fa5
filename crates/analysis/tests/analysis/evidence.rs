//! Evidence in the public JSON.

use serde_json::{from_value, json, to_value};
use tfchurn_analysis::diagnose::{AttributeEvidence, Diagnosis, Evidence};

#[test]
fn json_round_trip_keeps_the_attribute_of_each_sentence() {
    let evidence = vec![Evidence::Tainted, AttributeEvidence::Credential.with_path(&"triggers.token".into())];
    let json = to_value(Diagnosis { evidence, ..Diagnosis::default() }).unwrap();
    assert_eq!(json["evidence"][1], "`triggers.token` looks like a credential, and sits in state and plans in clear.");
    assert_eq!(json["evidence_attributes"], json!([null, "triggers.token"]));

    let decoded: Diagnosis = from_value(json.clone()).unwrap();
    assert!(decoded.has_evidence_about("triggers.token") && !decoded.has_evidence_about("triggers"));
    assert_eq!(to_value(decoded).unwrap(), json);
}

#[test]
fn json_of_an_older_server_has_only_sentences() {
    let decoded: Diagnosis =
        from_value(json!({"evidence": ["`a` changes."], "forced_by": [], "intended": false})).unwrap();
    assert_eq!(decoded.evidence, [Evidence::Recorded { sentence: "`a` changes.".into(), attribute: None }]);
}

#[test]
fn json_of_an_older_server_loses_the_path_of_its_module_url() {
    let module = "https://artifacts.example.com/CANARY9fK2mQ7xLp/job.zip";
    let json = json!({
        "evidence": [format!("It is in `{module}`.")], "forced_by": [], "intended": false, "source": "main.tf:1",
        "module": module, "fix": {"summary": format!("The line is in the module `{module}`.")},
    });
    let actual = to_value(from_value::<Diagnosis>(json).unwrap()).unwrap().to_string();
    assert!(!actual.contains("CANARY") && actual.contains("`artifacts.example.com"), "{actual}");
}

#[test]
fn mark_edited_adds_its_evidence_once() {
    let mut diagnosis = Diagnosis::default();
    diagnosis.mark_edited();
    diagnosis.mark_edited();
    assert_eq!(diagnosis.evidence, [Evidence::EditedSince]);
}
