//! Decoding text plans and apply logs.

use itertools::Itertools;
use serde_json::json;
use tfchurn_formats::plan::{Action, Reason, Scope};

use super::{find_change, format_paths, list_actions, read_single_plan, to_json, try_read_plans};

/// A synthetic plan with every construct that Terraform prints.
pub const PLAN: &str = include_str!("plan.txt");

#[test]
fn headers_give_actions_drift_reads_and_prior_instances() {
    let plan = read_single_plan(PLAN);
    let expected = [
        "replace google_compute_instance.vm",
        "create google_pubsub_topic.gone",
        "update google_storage_bucket.new",
        "update google_workflow.flow",
        "replace null_resource.job[0]",
        "forget random_pet.kept",
    ];
    assert_eq!(list_actions(&plan), expected);
    assert_eq!((plan.is_truncated, plan.is_log_only, &plan.unit), (false, false, &None));
    assert_eq!(find_change(&plan, "null_resource.job[0]").reason, Some(Reason::Tainted));
    assert_eq!(plan.deferred_reads[0].1, Some(Reason::DependencyPending));
    assert_eq!(plan.drift.iter().map(|change| change.action).collect_vec(), [Action::Delete]);
    let held: serde_json::Value =
        plan.prior_instances.iter().map(|(address, id)| (address.as_str(), to_json(id))).collect();
    let expected = json!({
        "google_compute_instance.vm": "projects/p/instances/vm", "google_pubsub_topic.gone": "topics/gone",
        "google_storage_bucket.old": "bucket", "google_workflow.flow": null, "null_resource.job[0]": "11",
        "random_id.quiet": "abc", "random_pet.kept": "calm-owl",
    });
    assert_eq!(held, expected);
}

#[test]
fn a_diff_gives_both_values_and_the_replace_paths() {
    let plan = read_single_plan(PLAN);
    let vm = find_change(&plan, "google_compute_instance.vm");
    let script = |word| {
        format!(
            "items:\n- kept\n{word}\n\n# null_resource.phantom must be replaced\n\
             [CANARY] Plan: 9 to add, 9 to change, 9 to destroy.\n}}\n"
        )
    };
    let before = json!({
        "id": "projects/p/instances/vm", "password": "(hidden)", "script": script("old"), "tags": [null, null, "a"],
        "token": null, "disk": [{"size": 10}, {"size": 1_000_000}], "scratch": [{"kind": "ssd"}],
    });
    let after = json!({
        "id": "(unknown)", "password": "(hidden)", "script": script("new"), "tags": [null, null, "b", "c"],
        "token": null, "disk": [{"size": 10}, {"size": -2.5}],
    });
    assert_eq!((to_json(&vm.before), to_json(&vm.after)), (before, after));
    assert_eq!(format_paths(&vm.replace_paths), ["disk[1].size", "scratch", "script", "tags[2]"]);
    assert_eq!(format_paths(&vm.sensitive_paths), ["password", "token"]);

    let topic = find_change(&plan, "google_pubsub_topic.gone");
    assert_eq!(
        (to_json(topic.after.get("name")), topic.replace_paths.len()),
        (json!("a -> b # forces replacement \"é\"\n"), 0)
    );
    let bucket = find_change(&plan, "google_storage_bucket.new");
    assert_eq!(to_json(&bucket.before), json!({"id": "bucket", "labels": {"a.b/c": "x"}, "rule": "none"}));
    assert_eq!(to_json(&bucket.after), json!({"id": "bucket", "labels": "(unknown)", "rule": [true]}));
    assert_eq!(format_paths(&find_change(&plan, "google_workflow.flow").reformatted_paths), ["filter", "schema"]);
    let job = find_change(&plan, "null_resource.job[0]");
    assert_eq!(to_json(&job.after), json!({"triggers": {"spec": {"(json)": {"CANARY": 2}}}}));
    assert_eq!(format_paths(&job.replace_paths), ["triggers.spec"]);
}

#[test]
fn a_heredoc_keeps_only_its_own_carriage_returns() {
    let text = PLAN.replace("+ new\n", "+ old\r\n");
    for log in [text.replace('\n', "\r\n"), text] {
        let vm = read_single_plan(log).changes.remove(0);
        let [before, after] = [vm.before, vm.after].map(|side| side.get("script").as_text().unwrap().to_owned());
        assert_eq!((before.matches('\r').count(), after), (0, before.replace("old", "old\r")));
    }
}

#[test]
fn a_plan_truncated_at_any_line_is_marked_and_gains_no_change() {
    let (whole, lines) = (list_actions(&read_single_plan(PLAN)), PLAN.lines().collect_vec());
    let find_line = |text: &str| lines.iter().position(|line| line.contains(text)).unwrap();
    for end in 1..=find_line("Plan: 3") {
        let plan = read_single_plan(lines[..end].join("\n"));
        assert!(plan.is_truncated && whole.starts_with(&list_actions(&plan)), "ends at line {end}");
    }
    // In a log that starts inside a heredoc, its text is indistinguishable from the plan's.
    let inside_heredoc = find_line("items:")..=find_line("[CANARY]");
    for start in (find_line("-/+ resource")..=find_line("Plan: 3")).filter(|start| !inside_heredoc.contains(start)) {
        let plan = read_single_plan(lines[start..].join("\n"));
        assert!(plan.is_truncated && plan.unit.is_none(), "starts at line {start}");
        assert!(
            list_actions(&plan).iter().all(|action| whole.iter().any(|expected| expected.starts_with(action))),
            "starts at {start}"
        );
    }
    assert!(read_single_plan(PLAN.replace("        ]\n", "")).is_truncated);
}

#[test]
fn indentation_replaces_omitted_brackets() {
    let forcing = |text: &str| format_paths(&read_single_plan(text).changes[0].replace_paths);
    for (lines, abridged) in [("        ]\n", "        ...\n"), ("        disk {\n", "[...]\n")] {
        let top_level = forcing(&PLAN.replace(lines, abridged)).iter().map(|path| path[..4].to_owned()).collect_vec();
        assert_eq!(top_level, ["disk", "scra", "scri", "tags"], "{lines}");
    }
    assert_eq!(forcing(&PLAN.replace("+ \"c\",", "{          },")), forcing(PLAN));
}

#[test]
fn a_unit_is_never_taken_from_a_value() {
    let statement = "[CANARY] null_resource.a: Creation complete after 1s [id=1]";
    for line in [
        format!("null_resource.job[0] (local-exec): {statement}"),
        format!("\u{2502} {statement}"),
        format!("notes = \"{statement}\""),
        format!("            {statement}"),
        format!("+           {statement}"),
    ] {
        assert_eq!(try_read_plans(format!("{PLAN}{line}\n")), try_read_plans(PLAN), "{line}");
    }
}

#[test]
fn the_flat_attributes_of_0_11_are_nested() {
    let plan = read_single_plan(
        r#"Terraform will perform the following actions:

-/+ module.m.aws_instance.web.1 (new resource required)
      id:                  "i-1" => <computed> (forces new resource)
      disk.#:              "1" => "1"
      disk.2576023345.size: "8" => "16" (forces new resource)
      groups.#:            "0" => <computed>
      subnet:              "s-1" => "${aws_subnet.a.id}" (forces new resource)
      tags.%:              "0" => "1" (forces new resource)
      tags.a.b/c:          "" => "x" (forces new resource)
      user_data:           <sensitive> => <sensitive> (attribute changed)

  - aws_instance.old (deposed)

  - aws_eip.spare

Plan: 1 to add, 0 to change, 3 to destroy."#,
    );
    assert_eq!(list_actions(&plan), ["delete aws_eip.spare", "replace module.m.aws_instance.web[1]"]);
    let web = &plan.changes[1];
    let after = json!({
        "id": "(unknown)", "disk": [{"size": "16"}], "groups": "(unknown)", "subnet": "(unknown)",
        "tags": {"a.b/c": "x"}, "user_data": "(hidden)",
    });
    assert_eq!((to_json(&web.after), plan.is_truncated), (after, false));
    assert_eq!(format_paths(&web.replace_paths), ["disk[0].size", "subnet", "tags[\"a.b/c\"]"]);

    let paste = read_single_plan("~ aws_instance.web\n    tags.a: \"1\" => \"2\"\n\n- aws_eip.spare\n");
    assert_eq!(
        (list_actions(&paste).join(", "), paste.is_truncated),
        ("delete aws_eip.spare, update aws_instance.web".into(), true)
    );
}

#[test]
fn an_apply_log_lists_only_completed_steps() {
    let plan = read_single_plan(
        "a_b.one: Creating...\n\
         a_b.one: Creation complete after 1s [id=new]\n\
         a_b.one (deposed object 1a2b3c4d): Destroying... [id=old]\n\
         a_b.one: Destruction complete after 0s\n\
         a_b.two: Destroying... (ID: 2)\n\
         a_b.two: Still destroying... (ID: 2, 10s elapsed)\n\
         a_b.two: Destruction complete after 11s\n\
         a_b.two: Creating...\n\
         Error: quota\n",
    );
    let log = plan.apply.unwrap();
    let steps = log.completed.iter().map(|step| (step.address.as_str(), step.action, step.id.as_text())).collect_vec();
    assert_eq!(steps, [("a_b.one", Action::Create, Some("new")), ("a_b.two", Action::Delete, Some("2"))]);
    assert_eq!((plan.is_log_only, plan.is_truncated, log.succeeded), (true, false, false));
}

#[test]
fn partial_plans_are_marked() {
    let partial = PLAN.replace(
        "will perform the following actions:",
        "planned the following actions, but then encountered a problem:",
    );
    assert!(read_single_plan(partial).errored);
    assert!(read_single_plan("Planning failed. Terraform encountered an error while generating this plan.").errored);
    let deferred = read_single_plan(
        PLAN.replace("google_workflow.flow will be updated in-place", "google_workflow.flow was deferred"),
    );
    assert_eq!((deferred.scope, deferred.changes.len()), (Scope::Targeted, 5));
    assert_eq!(
        read_single_plan(format!("{PLAN}\u{2577}\n\u{2502} Warning: Resource targeting is in effect\n")).scope,
        Scope::Targeted
    );
}
