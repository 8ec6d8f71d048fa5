//! Every recorded run, in every recorded format.

use std::collections::BTreeMap;

use tfchurn_formats::ReadError;
use tfchurn_formats::content::{ContentType, detect_content_type, may_be_relevant};
use tfchurn_formats::plan::{Action, Scope};
use tfchurn_testkit::Recording;

use super::{list_actions, read_single_plan, try_read_plans};

#[test]
fn every_format_of_a_run_gives_the_same_plan() {
    let (mut runs, mut scopes) = (0, Vec::new());
    for recording in Recording::load_all("corpus") {
        let files: BTreeMap<_, _> = recording.versions.iter().map(|file| (file.name.as_str(), &file.data)).collect();
        for (workspace, run) in recording.truth.workspaces.iter().flat_map(|w| w.runs.iter().map(move |run| (w, run))) {
            let directory = workspace.state.replacen("state/", "plans/", 1).replace(".tfstate", "");
            let name = format!("{directory}/run-{:02}", run.run);
            let file = |form: &str| files.get(format!("{name}.{form}").as_str());
            let Some(json) = file("plan.json").map(read_single_plan) else { continue };
            runs += 1;
            scopes.extend((json.scope != Scope::Full).then_some(json.scope));

            let replaced = json.changes.iter().filter(|change| change.action == Action::Replace);
            let expected_replaced =
                run.planned.iter().filter(|(_, action)| action.contains("delete") && action.contains("create"));
            assert!(
                replaced.map(|change| change.address.as_str()).eq(expected_replaced.map(|(address, _)| address)),
                "{name}"
            );

            let text = read_single_plan(file("plan.txt").unwrap());
            assert_eq!(
                (list_actions(&text), text.scope, text.is_truncated),
                (list_actions(&json), json.scope, false),
                "{name}"
            );
            assert_eq!(text.deferred_reads, json.deferred_reads, "{name}");
            assert!(text.scope != Scope::Full || text.prior_instances == json.prior_instances, "{name}");
            for (text, json) in text.changes.iter().zip(&json.changes) {
                assert!(
                    text.replace_paths.is_empty()
                        || json.replace_paths.is_empty()
                        || text.replace_paths == json.replace_paths,
                    "{name}"
                );
                assert!(json.reason.is_none() || text.reason == json.reason, "{name}");
                assert_eq!(text.moved_from, json.moved_from, "{name}");
            }

            let saved = try_read_plans(file("tfplan").unwrap());
            if recording.name == "encrypted" {
                assert_eq!(saved, Err(ReadError::Encrypted));
            } else {
                let mut saved = saved.unwrap().remove(0);
                // `show -json` adds the marks that the provider's schema declares.
                saved
                    .changes
                    .iter_mut()
                    .zip(&json.changes)
                    .for_each(|(change, json)| change.sensitive_paths = json.sensitive_paths.clone());
                assert_eq!(
                    (&saved.changes, &saved.drift, &saved.prior_instances),
                    (&json.changes, &json.drift, &json.prior_instances),
                    "{name}"
                );
                assert_eq!(
                    (saved.scope, &saved.deferred_reads, &saved.unchanged_instances),
                    (json.scope, &json.deferred_reads, &json.unchanged_instances),
                    "{name}"
                );
                assert_eq!(saved.variables, json.variables, "{name}");
                assert!(saved.state_url.is_none_or(|url| url == format!("gs://corpus/{}", workspace.state)), "{name}");
                assert!(saved.created_at.is_some() && !saved.modules[0].files.is_empty(), "{name}");
            }

            for log in ["apply.txt", "apply.jsonl"].into_iter().filter_map(file).map(read_single_plan) {
                assert!(log.is_log_only || list_actions(&log) == list_actions(&json), "{name}");
                let steps = log.apply.unwrap().completed;
                let deleted = |address: &String| {
                    steps.iter().any(|step| step.address.as_str() == address && step.action == Action::Delete)
                };
                let has_steps = |address| deleted(address) || run.planned[address] != "delete-create";
                assert!(run.replaced.iter().all(has_steps), "{name}");
            }
        }
    }
    assert_eq!((runs, scopes), (154, vec![Scope::Targeted, Scope::RefreshOnly, Scope::RefreshOnly]));
}

#[test]
fn every_recorded_object_is_detected_in_full_and_by_its_start() {
    for file in Recording::load_all("corpus").into_iter().flat_map(|recording| recording.versions) {
        let content = match file.name.rsplit('.').next().unwrap() {
            "tfstate" => ContentType::State,
            "tflock" => ContentType::Lock,
            _ => ContentType::Plan,
        };
        assert_eq!(detect_content_type(&file.data), content, "{}", file.name);
        assert!(may_be_relevant(&file.data) && may_be_relevant(&file.data[..file.data.len() * 3 / 4]), "{}", file.name);
    }
}
