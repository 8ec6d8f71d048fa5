//! Diagnostics, the output of provisioners and actions, and heredocs never become addresses, paths or steps.

use itertools::Itertools;
use tfchurn_formats::plan::{Action, Plan};
use tfchurn_testkit::{Terraform, run_process};

use super::log_layouts::add_prefix;
use super::text::PLAN;
use super::{format_paths, list_actions, read_single_plan, try_read_plans};

/// The log of a nested Terraform run, as a script would print it.
const NESTED_LOG: &str = r#"Initializing the backend...
inner.CANARY: Refreshing state... [id=a1]

Terraform used the selected providers to generate the following execution
Terraform will perform the following actions:

  # inner.CANARY must be replaced
-/+ resource "inner" "CANARY" {
      ~ CANARY = "a" -> "b" # forces replacement
    }

Plan: 1 to add, 0 to change, 1 to destroy.
inner.CANARY: Destroying... [id=a1]
inner.CANARY: Destruction complete after 0s
[CANARY] inner.other: Creation complete after 1s [id=b2]
{"@level":"info","@module":"terraform.ui","type":"apply_complete","hook":{"resource":{"addr":"a.CANARY"},"action":"create"}}

Apply complete! Resources: 1 added, 0 changed, 1 destroyed.
"#;

const PREFIXES: [&str; 4] = ["", "2024-05-14T09:12:33.NZ ", "Step #2 - \"apply\": ", "09:12:33.N STDOUT [app] tofu: "];

const STARTED_APPLY: &str =
    "a_b.hook: Destroying... [id=1]\na_b.hook: Destruction complete after 0s\na_b.hook: Creating...\n";

const LOCATION: &str =
    "  with a_b.hook,\n  on main.tf line 3, in resource \"a_b\" \"hook\":\n   3: resource \"a_b\" \"hook\" {\n";

/// `Debug` shows every address, path and unit of a plan, and hides its values.
#[track_caller]
fn read_without_canary(log: &str) -> Vec<Plan> {
    let plans = try_read_plans(log).unwrap();
    assert!(!format!("{plans:?}").contains("CANARY"), "{log}\n{plans:#?}");
    plans
}

fn list_steps(plan: &Plan) -> Vec<(&str, Action)> {
    plan.apply.iter().flat_map(|log| &log.completed).map(|step| (step.address.as_str(), step.action)).collect()
}

fn draw_box(diagnostic: &str) -> String {
    format!("\u{2577}\n{}\n\u{2575}\n", diagnostic.lines().map(|line| format!("\u{2502} {line}")).join("\n"))
}

#[test]
fn a_real_provisioner_error_adds_no_step() {
    let configuration = r#"
        resource "terraform_data" "first" {}
        resource "terraform_data" "hook" {
          depends_on = [terraform_data.first]
          provisioner "local-exec" { command = "cat nested.log; exit 1" }
        }"#;
    for color_flags in [&["-no-color"][..], &[]] {
        let terraform = Terraform::new(configuration).init();
        terraform.write_file("nested.log", NESTED_LOG);
        let output = run_process(&mut terraform.build_command(&[&["apply", "-auto-approve"], color_flags].concat()))
            .assert_exit_code(1);
        assert!(output.stderr.contains("inner.CANARY: Destruction complete"));
        for prefix in PREFIXES {
            let plans = read_without_canary(&add_prefix(prefix, &format!("{}{}", output.stdout, output.stderr)));
            let [plan] = &plans[..] else { panic!("{plans:#?}") };
            assert_eq!(list_steps(plan), [("terraform_data.first", Action::Create)]);
            assert_eq!(
                (plan.changes.len(), plan.is_truncated, plan.apply.as_ref().unwrap().succeeded),
                (2, false, false)
            );
        }
    }
}

#[test]
fn no_error_body_is_read_in_any_layout() {
    let steps = NESTED_LOG.split_once("execution\n").unwrap().1.replace("{\"@level\"", "");
    for diagnostic in [
        format!("Error: remote-exec provisioner error\n\n{LOCATION}\n{NESTED_LOG}"),
        format!("Error: Error running command './run.sh': exit status 1. Output:\n{NESTED_LOG}"),
        format!("Error: External Program Execution Failed\n\n{LOCATION}\nError Message: failed\n{NESTED_LOG}"),
        format!("Error: creating hook: the API said\n\n{LOCATION}\n{steps}a_b.hook: Creation complete after 1s\n"),
    ] {
        for (diagnostic, prefix) in [draw_box(&diagnostic), diagnostic].iter().cartesian_product(PREFIXES) {
            let stderr_prefixes = [prefix.to_owned(), prefix.replace("STDOUT", "STDERR")];
            for stderr_prefix in stderr_prefixes.iter().dedup() {
                let log = add_prefix(prefix, STARTED_APPLY) + &add_prefix(stderr_prefix, diagnostic);
                let plans = read_without_canary(&log);
                let [plan] = &plans[..] else { panic!("{log}\n{plans:#?}") };
                assert_eq!(list_steps(plan), [("a_b.hook", Action::Delete)], "{log}");
                assert!(!plan.apply.as_ref().unwrap().succeeded, "{log}");
            }
        }
    }
}

#[test]
fn a_discarded_line_that_may_be_real_marks_the_plan_as_truncated() {
    let log = format!("{PLAN}null_resource.job[0]: Creating...\nError: quota\n\na_b.CANARY: Creating...\n");
    assert!(read_without_canary(&log)[0].is_truncated);
    assert!(read_without_canary(&format!("{PLAN}Error: denied\n\na_b.CANARY: Creating...\n"))[0].is_truncated);
}

#[test]
fn the_command_after_an_error_is_read() {
    let failure = format!(
        "{STARTED_APPLY}a_b.hook (local-exec): denied\n\nError: local-exec provisioner error\n\n{LOCATION}\n\
         Error running command 'run': exit status 1. Output: denied\n"
    );
    for separator in
        ["+ terraform plan", "Initializing the backend...", "##[endgroup]", "a_b.hook: Refreshing state..."]
    {
        let plans = read_without_canary(&format!("{failure}{separator}\n{PLAN}"));
        assert_eq!((plans.len(), &plans[1].changes), (2, &read_single_plan(PLAN).changes), "{separator}");
    }
    assert_eq!(read_single_plan(format!("Error: a linter failed\n\n{PLAN}")), read_single_plan(PLAN));
}

#[test]
fn a_step_that_is_logged_after_an_error_still_counts() {
    let log =
        format!("{STARTED_APPLY}a_b.slow: Creating...\nError: quota\n{LOCATION}a_b.slow: Creation complete after 9s\n");
    assert_eq!(list_steps(&read_single_plan(log)), [("a_b.hook", Action::Delete), ("a_b.slow", Action::Create)]);
}

#[test]
fn warnings_and_the_output_of_actions_add_no_step() {
    let step = "inner.CANARY: Creation complete after 1s [id=b2]";
    let warning = format!("Warning: Check block assertion failed\n\n  on main.tf line 9, in check \"c\":\n\n{step}\n");
    let action = "action.a.b (triggered by a_b.hook)";
    for text in [
        draw_box(&warning),
        warning,
        format!("Action {action}: \n\n{NESTED_LOG}\nAction complete: {action}\n"),
        format!("a_b.hook (chef): {step}\n"),
    ] {
        let plans = read_without_canary(&format!("{STARTED_APPLY}{text}\nApply complete! Resources: 1 added.\n"));
        assert_eq!((plans.len(), list_steps(&plans[0])), (1, vec![("a_b.hook", Action::Delete)]), "{text}");
        assert!(plans[0].apply.as_ref().unwrap().succeeded, "{text}");
    }
}

const LOOK_ALIKES: &str = "CANARY = \"a\" -> \"b\" # forces replacement\n}\n\n# a_b.CANARY must be replaced\n\
                           -/+ resource \"a_b\" \"CANARY\" {\n}\na_b.CANARY: Creation complete after 1s\n";

fn indent_lines(text: &str) -> String {
    text.lines().map(|line| format!("            {line}\n")).collect()
}

#[test]
fn a_terminator_inside_a_heredoc_does_not_end_it() {
    let expected = read_single_plan(PLAN);
    for script in
        ["cat <<EOT\nEOT\n", "EOT\n", "EOT,\n", "EOT\nx = <<-EOT\nEOT\n", "cat <<EOT\nEOT\ncat <<'EOT'\nEOT\n"]
    {
        let text = PLAN.replace("            items:\n", &indent_lines(&format!("{script}{LOOK_ALIKES}")));
        let flat = text.lines().map(str::trim_start).join("\n");
        for (text, prefix) in [flat, text].iter().cartesian_product(PREFIXES) {
            let plan = read_without_canary(&add_prefix(prefix, text)).remove(0);
            assert_eq!((list_actions(&plan), plan.is_truncated), (list_actions(&expected), false), "{text}");
            assert_eq!(
                format_paths(&plan.changes[0].replace_paths),
                format_paths(&expected.changes[0].replace_paths),
                "{text}"
            );
        }
    }
}

#[test]
fn a_malformed_heredoc_exposes_none_of_its_text() {
    let text = PLAN.replace(
        "            items:\n",
        &format!("{}wrapped line\n{}", indent_lines("items:"), indent_lines(LOOK_ALIKES)),
    );
    assert_eq!(list_actions(&read_without_canary(&text)[0]), list_actions(&read_single_plan(PLAN)));

    let without_start = text.split_once("wrapped line\n").unwrap().1;
    assert!(read_without_canary(without_start)[0].is_truncated);

    let without_end =
        format!("# a_b.c will be created\n+ resource \"a_b\" \"c\" {{\n+ s = <<-EOT\ncat <<EOT\nEOT\n{LOOK_ALIKES}");
    assert!(read_without_canary(&without_end)[0].is_truncated);
}

#[test]
fn a_heredoc_outside_a_resource_exposes_none_of_its_text() {
    let body = indent_lines(LOOK_ALIKES);
    for text in [
        format!("Outputs:\n\nscript = <<EOT_\nEOT\n{LOOK_ALIKES}EOT_\n"),
        format!("$ terraform output\nscript = <<EOT\n{LOOK_ALIKES}EOT\n"),
        format!("Action:\n    arguments = [\n        <<-EOT\n{body}        EOT,\n    ]\n"),
    ] {
        assert_eq!(read_without_canary(&format!("{PLAN}\n{text}")), [read_single_plan(PLAN)], "{text}");
    }
}
