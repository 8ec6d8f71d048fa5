//! Commands that fail before any change, or that never consider every resource.

use serde_json::json;
use tfchurn_formats::content::{ContentType, detect_content_type, may_be_relevant};
use tfchurn_formats::plan::{Plan, Scope};
use tfchurn_testkit::saved_plan::{build_saved_plan, encode_field};
use tfchurn_testkit::{Terraform, run_process};

use super::log_layouts::add_prefix;
use super::text::PLAN;
use super::{read_single_plan, try_read_plans};

const CONFIGURATION: &str = r#"
variable "mode" {
  default = "valid"
  validation {
    condition     = var.mode != "invalid"
    error_message = "The mode is invalid."
  }
}
resource "terraform_data" "hook" {
  triggers_replace = uuid()
  lifecycle {
    precondition {
      condition     = var.mode != "unmet"
      error_message = "The precondition is unmet."
    }
  }
}
"#;

/// The stdout and stderr of a command that fails, in colour, plain and as a stream.
fn capture_failures(terraform: &Terraform, subcommand: &str, arguments: &[&str]) -> [String; 3] {
    [&[][..], &["-no-color"], &["-json"]].map(|flags| {
        let output =
            run_process(&mut terraform.build_command(&[&[subcommand], flags, arguments].concat())).assert_exit_code(1);
        output.stdout + &output.stderr
    })
}

#[track_caller]
fn read_failure(log: &str) -> Plan {
    assert_eq!(
        (may_be_relevant(log.as_bytes()), detect_content_type(log.as_bytes())),
        (true, ContentType::Plan),
        "{log}"
    );
    let plan = read_single_plan(log);
    assert!(plan.apply.as_ref().is_none_or(|apply| !apply.succeeded && apply.completed.is_empty()), "{log}");
    plan
}

fn assert_early_failures_are_read(terraform: Terraform) {
    let terraform = terraform.init();
    terraform.apply();
    for variable in ["-var=mode=invalid", "-var=mode=unmet", "-var=undeclared=1"] {
        for log in capture_failures(&terraform, "apply", &["-auto-approve", variable]) {
            let plan = read_failure(&add_prefix("2024-05-14T09:12:33.NZ ", &log));
            assert_eq!((plan.errored, plan.is_truncated, &plan.apply), (true, false, &None), "{log}");
            assert_eq!(
                plan.prior_instances.iter().any(|(_, id)| id.as_text().is_some()),
                log.contains("Refreshing"),
                "{log}"
            );

            let flag = if log.starts_with('{') { "-json" } else { "-input=false" };
            assert!(read_failure(&format!("+ terraform apply {flag}\n{log}")).apply.is_some(), "{log}");
        }
    }

    terraform.save_plan("stale");
    terraform.apply();
    for log in capture_failures(&terraform, "apply", &["stale"]) {
        let plan = read_failure(&log);
        assert_eq!((plan.apply.is_some(), plan.is_log_only, plan.errored), (true, true, false), "{log}");
    }
    for log in capture_failures(&terraform, "apply", &["-input=true"]) {
        assert_eq!(read_failure(&log).apply.unwrap().declined, !log.starts_with('{'), "{log}");
    }

    terraform.write_file("broken.tf", "resource \"terraform_data\" \"broken\" { input = var.missing }");
    for log in capture_failures(&terraform, "apply", &["-auto-approve"]) {
        assert!(read_failure(&log).errored, "{log}");
    }
}

#[test]
fn early_failures_of_terraform_are_read() {
    assert_early_failures_are_read(Terraform::new(CONFIGURATION));
}

#[test]
fn early_failures_of_opentofu_are_read() {
    assert_early_failures_are_read(Terraform::new_opentofu(CONFIGURATION));
}

#[test]
fn init_is_unrelated_whether_or_not_it_fails() {
    let terraform = Terraform::new(CONFIGURATION);
    let succeeded = ["-no-color", "-json"].map(|flag| terraform.run(&["init", flag]).stdout);
    terraform.write_file("module.tf", "module \"missing\" { source = \"./missing\" }");
    for log in succeeded.into_iter().chain(capture_failures(&terraform, "init", &[])) {
        for log in [add_prefix("Step #1: ", &log), log] {
            assert_eq!(detect_content_type(log.as_bytes()), ContentType::Unrelated, "{log}");
        }
    }
}

const PROVIDER_ERROR: &str =
    "\nError: Credentials are not valid\n\n  with provider[\"registry.terraform.io/acme/cloud\"],\n";

#[test]
fn an_error_belongs_to_the_command_that_printed_it() {
    let list_outcomes = |log: String| -> Vec<_> {
        try_read_plans(log).unwrap().iter().map(|plan| (plan.errored, plan.apply.is_some())).collect()
    };
    let init = "Initializing the backend...\nTerraform has been successfully initialized!\n";
    assert_eq!(list_outcomes(format!("{init}{PROVIDER_ERROR}")), [(true, false)]);
    assert_eq!(list_outcomes(format!("{PLAN}{PROVIDER_ERROR}")), [(false, true)]);
    assert_eq!(list_outcomes(format!("{PLAN}$ terraform plan\n{PROVIDER_ERROR}")), [(false, false), (true, false)]);
    assert_eq!(list_outcomes(format!("{PLAN}$ terraform validate\n{PROVIDER_ERROR}")), [(false, false)]);
    assert_eq!(list_outcomes(format!("{PLAN}Error: Process completed with exit code 2.\n")), [(false, false)]);
    assert_eq!(list_outcomes("$ terraform apply\nError: Error acquiring the state lock\n".into()), [(true, false)]);
    let prompt = "  Only 'yes' will be accepted to approve.\n\n  Enter a value: \nInterrupt received.\n";
    assert_eq!(list_outcomes(format!("{PLAN}\n{prompt}")), [(false, true)]);
}

#[test]
fn only_an_action_that_the_command_line_invokes_makes_a_run_partial() {
    for (is_invoked, expected) in [(true, Scope::Targeted), (false, Scope::Full)] {
        let choose = |invoked, triggered| if is_invoked { invoked } else { triggered };
        let plan_text = format!(
            "Terraform will perform the following actions:\n\nPlan: 0 to add, 0 to change, 0 to destroy. Actions: 1 to invoke.\n\n{}",
            choose("Terraform will invoke the following action(s):\n", "")
        );
        let apply_text = format!(
            "Action started: action.a.b (triggered by {})\nApply complete! Resources: 0 added.\n",
            choose("CLI", "a_b.c")
        );
        let summary = json!({"@module": "terraform.ui", "type": "change_summary", "changes": {"operation": "apply"}});
        let format_stream = |kind: &str, subject: &str, trigger: &str| {
            let event =
                json!({"@module": "terraform.ui", "type": kind, subject: {trigger: {}, "action": {"addr": "a"}}});
            format!("{event}\n{summary}\n")
        };
        let invocation = json!({choose("invoke_action_trigger", "lifecycle_action_trigger"): {}});
        let json = json!({"format_version": "1.2", "planned_values": {}, "action_invocations": [invocation]});
        for plan in [
            read_single_plan(&plan_text),
            read_single_plan(&apply_text),
            read_single_plan(add_prefix("09:12:N ", &apply_text)),
            read_single_plan(plan_text + &apply_text),
            read_single_plan(format_stream(
                "planned_action_invocation",
                "invocation",
                choose("action_trigger", "lifecycle_trigger"),
            )),
            read_single_plan(format_stream("action_start", "hook", choose("invoke", "lifecycle"))),
            read_single_plan(json.to_string()),
            read_single_plan(build_saved_plan(&[encode_field(if is_invoked { 32 } else { 30 }, b"action.a.b")])),
        ] {
            assert_eq!(plan.scope, expected, "{plan:?}");
        }
    }
}

#[test]
fn the_lines_before_a_clean_result_can_show_that_it_is_partial() {
    for (line, expected) in [
        ("+ terraform apply -auto-approve", Scope::Full),
        ("+ terraform apply -refresh-only -auto-approve", Scope::RefreshOnly),
        ("ci@runner:~$ tofu -chdir=app plan -exclude=a_b.c", Scope::Targeted),
        ("  run \"defaults\"... pass", Scope::Targeted),
        ("terraform plan -target=a_b.c", Scope::Full),
    ] {
        let log = format!("{line}\nNo changes. Your infrastructure matches the configuration.\n");
        assert_eq!(read_single_plan(log).scope, expected, "{line}");
    }
}
