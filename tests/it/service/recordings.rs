//! Compares tfchurn's summary of each recording with its ground truth.

use itertools::Itertools;
use serde_json::{Value, json};
use tfchurn_testkit::*;

const PLAN_ONLY_FINDINGS: [&str; 3] = ["drift", "perpetual-diff", "pending-replacement"];

/// Saved plans are stored in a second bucket under hashed names, and every second one is compressed.
fn scan_recordings(recordings: &[Recording], plans: PlanFormats) -> Value {
    let gcs = Gcs::start();
    gcs.set_page_sizes(&[40, 0, 7]);
    gcs.load("artifacts", []);
    for (index, version) in recordings.iter().flat_map(|recording| recording.select_versions(plans)).enumerate() {
        if plans == PlanFormats::Saved && version.name.starts_with("plans/") {
            let name = format!("builds/{:08x}", crc32c::crc32c(version.name.as_bytes()));
            let data = if index % 2 == 0 { gzip(&version.data).into() } else { version.data.clone() };
            gcs.load("artifacts", [Version { name, data, ..version }]);
        } else {
            gcs.load("corpus", [version]);
        }
    }
    let output = Tfchurn::with_emulator(&gcs).scan(&["gs://corpus", "gs://artifacts"]);
    assert_no_secret("the output", &output.join_streams());
    output.parse_json()
}

struct WorkspaceChecker<'a> {
    summary: &'a Value,
    plans: PlanFormats,
    checks_causes: bool,
    truth: &'a WorkspaceTruth,
    mismatches: &'a mut Vec<String>,
}

impl WorkspaceChecker<'_> {
    fn compare(&mut self, label: &str, actual: impl Into<Value>, expected: impl Into<Value>) {
        let (actual, expected) = (actual.into(), expected.into());
        if actual != expected {
            self.mismatches.push(format!("{} {label}: actual {actual}, expected {expected}", self.truth.state));
        }
    }

    fn check_workspace(&mut self) {
        let truth = self.truth;
        let actual = find_workspace(self.summary, &truth.state);
        let is_encrypted = truth.state.contains("/encrypted/");
        self.compare("is a problem", !join_messages(&self.summary["problems"], &truth.state).is_empty(), is_encrypted);
        if is_encrypted {
            self.compare("instances", actual.get("instances").map(Value::is_null), true);
            if self.plans != PlanFormats::All {
                return;
            }
        }
        self.compare("runs", actual["runs"].clone(), truth.runs.iter().filter(|run| run.applied).count());
        for listed in actual["resources"].as_array().into_iter().flatten() {
            self.check_no_false_positive(listed);
        }
        for (address, expected) in &truth.resources {
            if self.plans != PlanFormats::None || expected.in_state != Some(false) {
                let unlisted = json!({"replacements": 0, "streak": 0, "findings": []});
                let actual =
                    Some(find_resource(self.summary, &truth.state, address)).filter(|actual| !actual.is_null());
                self.check_resource(address, actual.unwrap_or(&unlisted), expected);
            }
        }
    }

    fn check_no_false_positive(&mut self, actual: &Value) {
        let address = actual["address"].as_str().unwrap();
        let expected = self.truth.resources.get(address);
        if expected.is_none() {
            self.compare(&format!("{address} replacements"), actual["replacements"].clone(), 0);
        }
        let mut on_this_state = self.truth.runs.iter().rev().take_while(|run| !run.applied || run.planned.is_empty());
        let is_pending = on_this_state.any(|run| run.planned.get(address).is_some_and(|actions| actions.contains('-')));
        let has_all_formats = self.plans == PlanFormats::All;
        for kind in PLAN_ONLY_FINDINGS.into_iter().filter(|kind| has_all_formats && has_finding(actual, kind)) {
            let is_expected = expected.and_then(|expected| expected.finding.as_ref()?.as_deref()) == Some(kind);
            self.compare(
                &format!("{address} has {kind}"),
                true,
                is_expected || is_pending && kind == "pending-replacement",
            );
        }
    }

    fn check_resource(&mut self, address: &str, actual: &Value, expected: &ResourceTruth) {
        let Self { plans, checks_causes, .. } = *self;
        let mut compare =
            |label: &str, actual: Value, expected: Value| self.compare(&format!("{address} {label}"), actual, expected);
        let counts = ["replacements", "unconfirmed_replacements"].map(|key| actual[key].as_u64().unwrap_or_default());
        compare("replacements", json!(counts[0] + counts[1]), json!(expected.replacements));
        if let Some(streak) = expected.streak {
            compare("streak", actual["streak"].clone(), json!(streak));
        }
        let recurring = expected.recurring == Some(true) || expected.streak >= Some(3);
        compare("recurring", json!(has_finding(actual, "recurring")), json!(recurring));

        match expected.finding.as_ref().map(Option::as_deref) {
            Some(None) => compare("findings", actual["findings"].clone(), json!([])),
            Some(Some(kind))
                if !PLAN_ONLY_FINDINGS.contains(&kind) || !matches!(plans, PlanFormats::None | PlanFormats::Text) =>
            {
                compare(kind, json!(has_finding(actual, kind)), json!(true));
            }
            _ => {}
        }
        if checks_causes {
            for (key, expected) in [("cause", &expected.cause), ("root", &expected.root), ("source", &expected.source)]
            {
                expected.iter().for_each(|expected| compare(key, actual[key].clone(), json!(expected)));
            }
            // Saved plans of 0.14 and older do not say what forced a replacement.
            if let Some(attribute) = expected.forced_by.as_ref().filter(|_| plans == PlanFormats::All) {
                let paths = actual["forced_by"].as_array().into_iter().flatten();
                let attributes = paths.filter_map(|path| path.as_str()?.split(['.', '[']).next()).dedup();
                compare("forced_by", attributes.collect(), json!([attribute]));
            }
        }
    }
}

fn has_finding(resource: &Value, kind: &str) -> bool {
    resource["findings"].as_array().unwrap().contains(&json!(kind))
}

fn list_mismatches(recordings: &[Recording], summary: &Value, plans: PlanFormats, checks_causes: bool) -> Vec<String> {
    let mut mismatches = Vec::new();
    for truth in recordings.iter().flat_map(|recording| &recording.truth.workspaces) {
        WorkspaceChecker { summary, plans, checks_causes, truth, mismatches: &mut mismatches }.check_workspace();
    }
    mismatches
}

#[track_caller]
fn assert_no_mismatch(mismatches: &[String]) {
    assert!(mismatches.is_empty(), "{} mismatches:\n{}", mismatches.len(), mismatches.join("\n"));
}

fn load_recordings(plans: PlanFormats) -> Vec<Recording> {
    let is_decidable = |recording: &Recording| match recording.name.as_str() {
        // Without its log, the apply is indistinguishable from a successful one.
        "declined-replace" | "update-refused" => !matches!(plans, PlanFormats::Saved | PlanFormats::Json),
        // The states show only one delete and an unrelated create.
        "moved-and-replaced" => plans != PlanFormats::None,
        _ => true,
    };
    ["corpus", "scenarios"].into_iter().flat_map(Recording::load_all).filter(is_decidable).collect()
}

/// Scans all recordings in one bucket, so that each plan must be linked to its own state.
fn assert_counts_match(plans: PlanFormats) {
    let recordings = load_recordings(plans);
    assert_no_mismatch(&list_mismatches(&recordings, &scan_recordings(&recordings, plans), plans, false));
}

/// Scans each recording separately. Recordings share cloud object names, which would be diagnosed as `owner-fight`.
fn assert_causes_match(plans: PlanFormats) {
    assert_no_mismatch(
        &load_recordings(plans)
            .chunks(1)
            .flat_map(|recording| list_mismatches(recording, &scan_recordings(recording, plans), plans, true))
            .collect_vec(),
    );
}

#[test]
fn causes_match_with_saved_plans() {
    assert_causes_match(PlanFormats::Saved);
}

#[test]
fn causes_match_with_all_plan_formats() {
    assert_causes_match(PlanFormats::All);
}

#[test]
fn counts_match_without_plans() {
    assert_counts_match(PlanFormats::None);
}

#[test]
fn counts_match_with_saved_plans() {
    assert_counts_match(PlanFormats::Saved);
}

#[test]
fn counts_match_with_json_plans() {
    assert_counts_match(PlanFormats::Json);
}

#[test]
fn counts_match_with_text_plans_and_logs() {
    assert_counts_match(PlanFormats::Text);
}

#[test]
fn counts_match_with_all_plan_formats() {
    assert_counts_match(PlanFormats::All);
}

#[test]
fn a_plan_is_not_pending_once_an_apply_follows_it_by_over_30_days() {
    let state = "state/stale-pull-request/default.tfstate";
    for (days, is_pending) in [(29, true), (31, false)] {
        let mut recording = Recording::load("stale-pull-request");
        let created = recording.versions.last().unwrap().generation + days * DAY;
        let clean_apply = Version::new(
            &state.replace(".tfstate", ".tflock"),
            created,
            build_lock_json("OperationTypeApply", "ci", created),
        );
        recording.versions.push(Version { deleted: Some(created + SECOND), ..clean_apply });
        let summary = scan_recordings(&[recording], PlanFormats::Saved);
        let findings = &find_resource(&summary, state, "terraform_data.database")["findings"];
        assert_eq!(*findings == json!(["pending-replacement"]), is_pending, "after {days} days");
    }
}

#[test]
fn the_example_history_is_read_from_its_directory() {
    let names =
        ["token-in-triggers", "subnet-index-shift", "default-service-account", "timestamp-cascade", "token-fixed"];
    let summary =
        Tfchurn::new().scan(&[concat!(env!("CARGO_MANIFEST_DIR"), "/examples/history")]).assert_success().parse_json();
    assert_no_mismatch(&list_mismatches(&names.map(Recording::load), &summary, PlanFormats::Saved, true));
    for workspace in summary["workspaces"].as_array().unwrap() {
        assert_eq!(workspace["findings"], json!([]), "a copied lock is not a stuck one");
    }
}
