//! When a fault starts, what it includes, and what does not end it.

use super::*;

fn get_report(tfchurn: &Tfchurn) -> Value {
    scan_into_sqlite(tfchurn).assert_success();
    tfchurn.run(&["report", "--format", "json"]).assert_success().parse_json()
}

/// Replaces [`HOOK`] in one apply, with this one trigger.
fn apply_trigger(history: &mut History, name: &str, value: &str) {
    let id = history.clock.to_string();
    history.set_instance(HOOK, json!({"id": id, "triggers": {name: value}})).apply();
}

fn apply_timestamp_triggers(history: &mut History, run_count: usize) {
    for _ in 0..run_count {
        let time = format_rfc3339(history.clock);
        apply_trigger(history, "at", &time);
    }
}

#[test]
fn an_edit_does_not_make_a_fault_intended_but_three_releases_in_a_row_do() {
    for is_compacted in [false, true] {
        let mut history = History::new("prod/default");
        apply_timestamp_triggers(&mut history, 6);
        let (gcs, tfchurn) = start_bucket(history.list_versions());
        scan_into_sqlite(&tfchurn).assert_success();
        if is_compacted {
            tfchurn.run(&["rekey"]).assert_success();
        }
        // The first four rename the trigger, as attempts at a fix might.
        for (index, trigger) in
            ["always", "nonce", "stamp", "version", "version", "version", "version"].iter().enumerate()
        {
            let (release, expected) =
                (format!("1.{index}.0"), if index < 6 { "volatile-value" } else { "config-change" });
            apply_trigger(&mut history, trigger, &release);
            gcs.load(BUCKET, history.list_versions());
            let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
            let hook = find_resource(&summary, STATE, HOOK);
            let actual = json!([hook["findings"], hook["cause"], hook["intended"]]);
            assert_eq!(
                actual,
                json!([["recurring"], expected, expected == "config-change"]),
                "{release}, {is_compacted}"
            );
        }
    }
}

#[test]
fn a_fault_is_dated_from_its_first_replacement_and_is_new_when_it_is_raised() {
    let mut history = History::starting_at("prod/default", now_micros() - 22 * DAY);
    history.apply_replacements(HOOK, 1).advance_clock(7 * DAY);
    let first_replaced_at = format_rfc3339(history.clock + 20 * SECOND);
    history.apply_replacements(HOOK, 1).advance_clock(7 * DAY).apply_replacements(HOOK, 1);
    for is_compacted in [false, true] {
        let (gcs, tfchurn) = start_bucket(history.list_versions());
        scan_into_sqlite(&tfchurn).assert_success();
        if is_compacted {
            tfchurn.run(&["rekey"]).assert_success();
        }
        gcs.load(BUCKET, history.clone().advance_clock(7 * DAY).apply_replacements(HOOK, 1).list_versions());
        let report = get_report(&tfchurn);
        assert_eq!(report["new"][0]["since"].as_str().unwrap()[..19], first_replaced_at[..19], "{is_compacted}");
    }
}

#[test]
fn frequent_is_dated_from_its_first_replacement_too() {
    let mut history = History::new("prod/default");
    history.apply_replacements(HOOK, 1);
    let first_replaced_at = format_rfc3339(history.clock + 20 * SECOND);
    (0..3).for_each(|_| _ = history.apply_replacements(HOOK, 1).apply());
    let summary = start_bucket(history.list_versions()).1.scan(&[SOURCE]).assert_success().parse_json();
    let interval = &find_resource(&summary, STATE, HOOK)["spells"][0];
    assert_eq!(interval["finding"], "frequent");
    assert_eq!(interval["since"].as_str().unwrap()[..19], first_replaced_at[..19]);
}

#[test]
fn an_apply_that_fails_before_any_change_keeps_the_streak() {
    let configuration = r#"
        variable "is_valid" { default = true }
        resource "terraform_data" "gate" {
          lifecycle {
            precondition {
              condition     = var.is_valid
              error_message = "The input is not valid."
            }
          }
        }
        resource "terraform_data" "job" {
          triggers_replace = uuid()
          depends_on       = [terraform_data.gate]
        }"#;
    let gcs = Gcs::start();
    let terraform = Terraform::new(configuration).with_gcs_backend(&gcs, BUCKET, "prod").init();
    (0..4).for_each(|_| _ = terraform.apply());
    for (index, format) in ["-no-color", "-json"].into_iter().enumerate() {
        let failure =
            run_process(&mut terraform.build_command(&["apply", "-auto-approve", "-var=is_valid=false", format]))
                .assert_exit_code(1);
        gcs.put(BUCKET, &format!("logs/prod/{index}.log"), failure.stdout + &failure.stderr);
        let summary = Tfchurn::with_emulator(&gcs).scan(&[SOURCE]).assert_success().parse_json();
        let job = find_resource(&summary, STATE, "terraform_data.job");
        assert_eq!(json!([find_workspace(&summary, STATE)["runs"], job["streak"]]), json!([5 + index, 3]), "{format}");
    }
}

#[test]
fn an_apply_that_fails_after_its_plan_keeps_the_finding_although_it_writes_a_state() {
    let configuration = r#"
        variable "is_ready" { default = true }
        resource "terraform_data" "job" {
          triggers_replace = uuid()
          lifecycle {
            create_before_destroy = true
            precondition {
              condition     = length(uuid()) > 0 ? var.is_ready : false
              error_message = "It is not ready."
            }
          }
        }"#;
    let gcs = Gcs::start();
    let terraform = Terraform::new(configuration).with_gcs_backend(&gcs, BUCKET, "prod").init();
    (0..4).for_each(|_| _ = terraform.apply());
    let failure =
        run_process(&mut terraform.build_command(&["apply", "-auto-approve", "-var=is_ready=false", "-json"]))
            .assert_exit_code(1);
    gcs.put(BUCKET, "logs/prod/failed.jsonl", failure.stdout);
    let summary = Tfchurn::with_emulator(&gcs).scan(&[SOURCE]).assert_success().parse_json();
    let job = find_resource(&summary, STATE, "terraform_data.job");
    assert_eq!(json!([job["streak"], job["findings"]]), json!([3, ["recurring"]]));
}

#[test]
fn a_failed_apply_keeps_the_streak_when_its_log_is_late_or_its_error_has_no_location() {
    let mut history = build_recurring_history();
    let plan =
        format_replacement_plan(HOOK, history.state.instances[HOOK]["id"].as_str().unwrap(), "must be replaced", "");
    history.apply();
    for (log, delay) in [
        ("Terraform v1.11.4\n\nError: Saved plan is stale\n".to_owned(), 7 * HOUR),
        (format!("+ terraform apply -auto-approve\n{plan}\nError: googleapi: Error 403: denied\n"), 0),
    ] {
        let (gcs, tfchurn) = start_bucket(history.list_versions());
        gcs.load(BUCKET, [Version::new("logs/prod/failed.log", history.clock + delay, log.clone())]);
        assert_eq!(
            find_resource(&tfchurn.scan(&[SOURCE]).assert_success().parse_json(), STATE, HOOK)["streak"],
            4,
            "{log}"
        );
    }
}

#[test]
fn a_shift_is_one_fault_with_a_command_that_works_however_its_indexes_are_written() {
    let teams = ["ads", "billing", "checkout", "data", "edge", "fraud", "growth", "hosting"];
    for (pattern, block) in [
        (r#"module.team["INDEX"].null_resource.grant"#, "module.team"),
        ("module.team[INDEX].null_resource.grant[0]", "module.team"),
        (r#"module.env["it's"].null_resource.grant["INDEX"]"#, r#"module.env["it's"].null_resource.grant"#),
    ] {
        let mut history = History::new("prod/default");
        for run_index in 0..5 {
            for (index, team) in teams[4 - run_index..].iter().enumerate() {
                let attributes = json!({"id": format!("{run_index}0{index}77"), "triggers": {"name": team}});
                history.set_instance(&pattern.replace("INDEX", &index.to_string()), attributes);
            }
            history.apply();
        }
        let (_gcs, tfchurn) = start_bucket(history.list_versions());
        let report = get_report(&tfchurn);
        let fault = &report["new"][0];
        assert_eq!(report["headline"], "1 new fault, 0 continuing, 0 fixed", "{pattern}");
        assert_eq!(json!([fault["address"], fault["replacements"]]), json!([block, 4 + 5 + 6 + 7]), "{pattern}");

        let command = fault["fix"]["command"].as_str().unwrap();
        let table = tfchurn.run(&["scan", SOURCE]).assert_success().assert_contains(command);
        assert!(!table.stdout.contains("Other replacements"), "{table}");
        tfchurn.run(&["report"]).assert_contains(command);
        let server = tfchurn.serve(&[SOURCE]);
        server.wait_for_page("/", ">tfchurn fix gs://states/prod/default.tfstate ");
        assert_eq!(server.wait_for_page("/metrics", "command=\"tfchurn fix ").matches("\ntfchurn_finding{").count(), 1);

        let shell_function = format!(r#"tfchurn() {{ "$0" "$@"; }}; {command}"#);
        let blocks = run_process(&mut tfchurn.build_wrapped_command(&["sh", "-c", &shell_function], &[]))
            .assert_success()
            .stdout;
        assert_eq!(blocks.matches("\nmoved {").count(), teams.len(), "{blocks}");
        assert!(blocks.contains(&format!("to   = {block}[\"hosting\"]")), "{blocks}");
    }
}

#[test]
fn ignore_changes_lists_every_volatile_key_and_hides_no_edit() {
    let format_configuration = |team: &str, lifecycle: &str| {
        format!(
            r#"resource "terraform_data" "service" {{
              input = {{ labels = tomap({{ build = uuid(), "example.com/request" = uuid(), team = "{team}" }}) }}
              {lifecycle}
            }}"#
        )
    };
    let terraform = Terraform::new(&format_configuration("shop", "")).init();
    terraform.apply();
    terraform.write_file("main.tf", &format_configuration("search", ""));
    let plan = terraform.save_plan("before");
    let explanation =
        Tfchurn::new().run(&["explain", "--format", "json", plan.to_str().unwrap()]).assert_success().parse_json();
    let lifecycle = explanation["changes"][0]["fix"]["hcl"].as_str().unwrap();

    let get_plan_status = || run_process(&mut terraform.build_command(&["plan", "-detailed-exitcode"])).exit_code;
    terraform.write_file("main.tf", &format_configuration("search", lifecycle));
    assert_eq!(get_plan_status(), Some(2), "the edit is still planned before the apply: {lifecycle}");
    terraform.apply();
    assert_eq!(get_plan_status(), Some(0), "nothing is planned after it: {lifecycle}");
}
