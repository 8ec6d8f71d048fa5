//! A plan that passed through a CI system, a browser or Windows is decoded like the original.

use itertools::Itertools;
use tfchurn_formats::plan::{Plan, PlanFormat};
use tfchurn_testkit::gzip;

use super::text::PLAN;
use super::{encode_utf16, format_paths, list_actions, load_sample, read_single_plan, try_read_plans};

/// Adds `prefix` to each line of `text`. `N` in it becomes a number that increases, like a timestamp.
pub fn add_prefix(prefix: &str, text: &str) -> String {
    let line = |(number, line): (usize, &str)| format!("{}{line}\n", prefix.replace('N', &(number * 7).to_string()));
    text.split('\n').enumerate().map(line).collect()
}

fn load_sample_text(form: &str) -> String {
    String::from_utf8(load_sample(form)).unwrap()
}

#[test]
fn encoding_and_line_endings_do_not_change_a_plan() {
    for text in
        [PLAN.to_owned(), load_sample_text("plan.txt"), load_sample_text("plan.json"), load_sample_text("apply.jsonl")]
    {
        let clean = read_single_plan(&text);
        let windows = text.replace('\n', "\r\n");
        let copies = [
            format!("\u{feff}{text}").into_bytes(),
            format!("\n\n{}", text.trim_end()).into_bytes(),
            format!("[command]/opt/terraform-bin show\n{text}\n::debug::exitcode: 0\n").into_bytes(),
            text.replace('\n', "\r\r\n").into_bytes(),
            encode_utf16(&windows, u16::to_le_bytes),
            gzip(&encode_utf16(&text, u16::to_be_bytes)).to_vec(),
            windows.into_bytes(),
        ];
        for (number, copy) in copies.iter().enumerate() {
            assert_eq!(read_single_plan(copy), clean, "copy {number} of {:?}", clean.format);
        }
    }
    let saved = load_sample("tfplan");
    assert_eq!(read_single_plan(gzip(&gzip(&saved))), read_single_plan(&saved));
}

#[test]
fn indentation_and_key_order_do_not_change_json() {
    for form in ["plan.json", "apply.jsonl"] {
        let text = load_sample_text(form);
        let indent = |line: &str| format!("{:#}\n", line.parse::<serde_json::Value>().unwrap());
        let indented: String = text.lines().map(indent).collect();
        assert_eq!(read_single_plan(&indented), read_single_plan(&text));
        assert_eq!(read_single_plan(format!("+ terraform show\n{indented}done\n")), read_single_plan(&text));
    }
}

#[test]
fn prefixes_of_any_pattern_are_learned() {
    for (prefix, unit) in [
        ("2024-05-14T09:12:33.NZ ", None),
        ("plan\tRun terraform\t2024-05-14T09:12:33.NZ ", None),
        ("2024-05-14T09:12:33.NZ 01O ", None),
        ("[2024-05-14T09:12:33.NZ] ", None),
        ("\x1b[8mha:////4K+Aw==\x1b[0m09:12:N  ", None),
        ("\x1b_bk;t=N\x07", None),
        ("Step #2 - \"plan\": ", None),
        ("\x1b[36minfra-1        |\x1b[0m ", None),
        ("#12 N.5 ", None),
        ("May 14 09:12:N host runner[41]: ", None),
        ("May 14 09:12:N\t", None),
        ("[09:12:N] :\t [Step 1/2] ", None),
        ("[+1hNm] [info] ", None),
        ("     N\t", None),
        ("> ", None),
        ("> > ", None),
        ("[s3] ", Some("s3")),
        ("[/work/live/01-net] ", Some("/work/live/01-net")),
        ("09:12:33.N STDOUT terraform: ", None),
        ("09:12:33.N STDOUT [prod/app] tofu: ", Some("prod/app")),
        ("time=2024-05-14T09:12:NZ level=stdout prefix=prod/app binary=tofu msg=", Some("prod/app")),
        ("2024-05-14T09:12:33.NZ Step #1: ci-1  | 09:12:33.N STDOUT [app] terraform: ", Some("app")),
    ] {
        for text in [PLAN.to_owned(), load_sample_text("plan.json"), load_sample_text("apply.jsonl")] {
            let expected = Plan { unit: unit.map(String::from), ..read_single_plan(&text) };
            assert_eq!(read_single_plan(add_prefix(prefix, &text)), expected, "{prefix}");
        }
    }
}

#[test]
fn pastes_keep_their_actions_and_forcing_paths() {
    let map_lines = |edit: fn(&str) -> String| PLAN.lines().map(edit).join("\n");
    let atlantis = map_lines(|line| match line.trim_start().split_once(' ') {
        Some((sign @ ("+" | "-" | "~"), rest)) if rest != "kept" => {
            format!("{}{}", sign.replace('~', "!"), line.replacen(sign, "", 1))
        }
        _ => line.into(),
    });
    let colored = PLAN.replace("replaced", "\x1b[0m\x1b[1m\x1b[31mreplaced\x1b[0m").replace("~ ", "\x1b[33m~\x1b[0m ");
    let clean = read_single_plan(PLAN);
    let no_escapes = ["\x1b", "", "^[", "\u{fffd}"].map(|substitute| colored.replace('\x1b', substitute));
    for paste in no_escapes.into_iter().chain([atlantis, PLAN.replace(' ', "\u{a0}"), PLAN.replace('\n', "\r")]) {
        assert_eq!(read_single_plan(&paste), clean, "{paste}");
    }
    for paste in [
        map_lines(|line| line.trim().into()),
        map_lines(|line| line.replace(" \"", " \u{201c}").replace('"', "\u{201d}")),
        map_lines(|line| line.split_whitespace().join(" ")),
        map_lines(|line| line.replace("    ", "\t")),
        map_lines(|line| line.strip_prefix("  # ").filter(|rest| !rest.starts_with('(')).unwrap_or(line).into()),
    ] {
        let plan = read_single_plan(&paste);
        assert_eq!((list_actions(&plan), plan.is_truncated), (list_actions(&clean), false), "{paste}");
        assert!(plan.changes.iter().zip(&clean.changes).all(|(a, b)| a.replace_paths == b.replace_paths), "{paste}");
    }
}

#[test]
fn an_unindented_heredoc_ends_before_the_next_one() {
    // 0.12 opens a heredoc with a tilde.
    for word in ["<<-EOT", "<<~EOT"] {
        let second = "      ~ second = <<-EOT # forces replacement\n          + new\n        EOT\n        token ";
        let text = PLAN.replace("        token ", second).replace("<<-EOT", word);
        let flat = read_single_plan(text.lines().map(str::trim_start).join("\n"));
        assert_eq!(
            format_paths(&flat.changes[0].replace_paths),
            ["disk[1].size", "scratch", "script", "second", "tags[2]"],
            "{word}"
        );
    }
}

/// An output's heredoc is as far left as one that lost its indentation.
#[test]
fn a_heredoc_in_the_outputs_ends_at_its_terminator() {
    for next in [
        load_sample_text("plan.json"),
        load_sample_text("apply.jsonl"),
        add_prefix("[app] ", &load_sample_text("plan.txt")),
    ] {
        let without_outputs = PLAN.split_once("Changes to Outputs:").unwrap().0;
        let read = |first: &str| try_read_plans(format!("{first}{next}")).unwrap();
        assert!(read(PLAN) == read(without_outputs), "{next:.60}");
    }
}

#[test]
fn a_paste_may_start_after_the_prefix_of_its_first_line() {
    let log = add_prefix("09:12:33.N STDOUT [app] tofu: ", PLAN);
    let plan = read_single_plan(&log[log.find("# google_compute_instance.vm must").unwrap()..]);
    assert_eq!(
        (plan.changes, plan.is_truncated, plan.unit),
        (read_single_plan(PLAN).changes, false, Some("app".into()))
    );
}

#[test]
fn interleaved_channels_are_separated() {
    let other = load_sample_text("plan.txt");
    for (first, second, units) in [
        ("10:00:N STDOUT [eu-1] tofu: ", "10:00:N STDOUT [eu-2] tofu: ", ["eu-1", "eu-2"]),
        ("Step #1 - \"net\": ", "Step #2 - \"app\": ", ["net", "app"]),
        ("net:plan: ", "app:plan: ", ["net:plan", "app:plan"]),
        ("tf-1  | ", "tf-2  | ", ["tf-1", "tf-2"]),
    ] {
        let (first, second) = (add_prefix(first, PLAN), add_prefix(second, &other));
        let log = first.lines().interleave(second.lines()).join("\n");
        let expected = [PLAN, &other].into_iter().zip(units);
        let expected = expected.map(|(text, unit)| Plan { unit: Some(unit.into()), ..read_single_plan(text) });
        assert_eq!(try_read_plans(log).unwrap(), expected.collect_vec());
    }
}

#[test]
fn an_atlantis_comment_has_a_plan_for_each_project() {
    let summary = "Plan: 3 to add, 2 to change, 3 to destroy.";
    let comment = format!(
        "Ran Plan for 3 projects:\n\n1. dir: `net` workspace: `default`\n1. dir: `app` workspace: `stage`\n\n\
         ### 1. dir: `net` workspace: `default`\n```diff\n{PLAN}```\n</details>\n{summary}\n\n---\n\
         ### 2. dir: `app` workspace: `stage`\n```diff\nNo changes. Your infrastructure matches the configuration.\n```\n\
         No changes. Your infrastructure matches the configuration.\n\
         ### 3. project: `db` dir: `db/prod` workspace: `default`\n```diff\n{PLAN}```\n"
    );
    for comment in [add_prefix("> ", &comment), comment.replace(['`'], "").replace("### ", ""), comment] {
        let plans = try_read_plans(comment).unwrap();
        let actual = plans
            .iter()
            .map(|plan| (plan.unit.as_deref().unwrap(), plan.changes.len(), plan.is_truncated))
            .collect_vec();
        assert_eq!(actual, [("net", 6, false), ("app/stage", 0, false), ("db", 6, false)]);
    }
}

#[test]
fn one_run_shown_several_times_is_one_plan() {
    let (text, json, apply) =
        (load_sample_text("plan.txt"), load_sample_text("plan.json"), load_sample_text("apply.jsonl"));
    let plan = read_single_plan(format!("{text}\n{json}\n{apply}"));
    assert_eq!((plan.format, &plan.changes), (PlanFormat::Json, &read_single_plan(&json).changes));
    assert_eq!(plan.apply, read_single_plan(&apply).apply);

    let steps = "null_resource.job[0]: Destruction complete after 0s\nApply complete! Resources: 3 added.\n";
    for log in [
        format!("{PLAN}{PLAN}{steps}"),
        format!("Plan: 3 to add, 2 to change, 3 to destroy.\n{PLAN}{steps}"),
        add_prefix("Step #1 - \"plan\": ", PLAN) + &add_prefix("Step #2 - \"apply\": ", steps),
    ] {
        assert_eq!(read_single_plan(&log), read_single_plan(format!("{PLAN}{steps}")), "{log}");
    }

    let applied = |log: String| try_read_plans(log).unwrap().iter().map(|plan| plan.apply.is_some()).collect_vec();
    assert_eq!(applied(format!("{PLAN}{steps}{PLAN}")), [true, false]);
    assert_eq!(applied(format!("{PLAN}{text}{steps}")), [true, false]);
    assert_eq!(applied(format!("{json}\n{json}")), [false, false]);
}
