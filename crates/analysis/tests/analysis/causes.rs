//! One test for each rule: `cargo test --test analysis causes::tainted` runs the cases in `causes/tainted.txt`.
//!
//! A file in `tests/fixtures/causes` has cases that start with `=== title`. A case has `expect ADDRESS CAUSE` lines for
//! its last plan, then the bodies of its plans, each but the last closed by `--- applied` or `--- planned`. A case
//! whose title starts with `look-alike` must not match the rule. The cases are model-written, with invented values.
//!
//! Each test also compares the wording of its diagnoses with a snapshot. `INSTA_UPDATE=always` accepts a new wording.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use itertools::Itertools;
use serde_json::Value;
use strum::{EnumCount, IntoEnumIterator};
use tfchurn_analysis::diagnose::causes::RULES;
use tfchurn_analysis::explain::{Explanation, Input};
use tfchurn_analysis::model::Cause;
use tfchurn_analysis::policy::Thresholds;
use tfchurn_formats::plan;
use tfchurn_testkit::get_fixtures_directory;

/// Defines a test for each name, which is the slug of a cause with `_` for `-`.
macro_rules! test_causes {
    ($($name:ident),* $(,)?) => {
        const _: () = assert!([$(stringify!($name)),*].len() == Cause::COUNT, "test_causes! must list every cause");
        $(
            #[test]
            fn $name() {
                let diagnoses = run_cases(&stringify!($name).replace('_', "-"));
                insta::assert_snapshot!(diagnoses);
            }
        )*
    };
}

test_causes! {
    cascade, config_change, deferred_data, deleted_outside, external_drift, index_shift, key_rename, machine_dependent,
    never_sticks, normalised_value, owner_fight, requested, server_default, tainted, volatile_value,
}

struct TestCase {
    title: String,
    /// The slug of each address's cause, or `none`.
    expected: BTreeMap<String, String>,
    inputs: Vec<Input>,
}

/// Asserts that each case of the cause `slug` gets its expected causes, and returns the text of all diagnoses.
fn run_cases(slug: &str) -> String {
    let fixture = fs::read_to_string(get_fixtures_directory().join(format!("causes/{slug}.txt"))).unwrap();
    let cases = fixture.split("=== ").skip(1).map(parse_case).collect_vec();
    let is_look_alike = |case: &TestCase| case.title.starts_with("look-alike");
    assert!(cases.iter().any(is_look_alike), "{slug}.txt has no look-alike");
    assert!(!cases.iter().all(is_look_alike), "{slug}.txt has only look-alikes");
    let mut output = String::new();
    for case in &cases {
        let title = &case.title;
        assert_ne!(case.expected.values().contains(&slug.to_owned()), is_look_alike(case), "wrong `expect`: {title}");
        let json = serde_json::to_value(Explanation::new(&case.inputs, &Thresholds::default())).unwrap();
        assert!(!json.to_string().contains("CANARY"), "a value is in the output: {title}");
        let changes = json["changes"].as_array().unwrap();
        let get_text = |value: &Value| value.as_str().unwrap_or("none").to_owned();
        let actual: BTreeMap<_, _> =
            changes.iter().map(|change| (get_text(&change["address"]), get_text(&change["cause"]))).collect();
        let diagnoses = changes.iter().map(format_diagnosis).join("");
        assert_eq!(actual, case.expected, "{title}\n{diagnoses}");
        output += &format!("=== {title}\n{diagnoses}\n");
    }
    output
}

/// Formats one of the `changes` in the JSON of `explain`.
fn format_diagnosis(change: &Value) -> String {
    let labels = ["address", "cause", "confidence"].iter().filter_map(|field| change[field].as_str());
    let heading = labels.chain((change["intended"] == true).then_some("intended")).join(" ");
    let evidence = change["evidence"].as_array().unwrap().iter().map(|sentence| ("evidence", sentence));
    let fields = [("root", &change["root"]), ("fix", &change["fix"]["summary"]), ("hcl", &change["fix"]["hcl"])];
    let lines = evidence.chain(fields).filter_map(|(label, value)| {
        Some(format!("  {label}: {}\n", textwrap::indent(value.as_str()?, "    ").trim()))
    });
    format!("{heading}\n{}", lines.format(""))
}

fn parse_case(text: &str) -> TestCase {
    let (title, rest) = text.split_once('\n').unwrap();
    let (mut expected, mut inputs, mut body) = (BTreeMap::new(), Vec::new(), String::new());
    for line in rest.lines().chain(["--- planned"]) {
        if let Some((address, cause)) = line.strip_prefix("expect ").and_then(|pair| pair.rsplit_once(' ')) {
            expected.insert(address.to_owned(), cause.to_owned());
        } else if let Some(status) = line.strip_prefix("--- ") {
            let plans =
                plan::read_plans(format_plan(&std::mem::take(&mut body), status == "applied").as_bytes()).unwrap();
            inputs.push(Input {
                file: format!("{}.txt", inputs.len() + 1),
                plan: plans.into_iter().exactly_one().unwrap(),
            });
        } else {
            body.extend([line, "\n"]);
        }
    }
    TestCase { title: title.into(), expected, inputs }
}

/// Adds the lines that Terraform prints around the resources.
fn format_plan(body: &str, is_applied: bool) -> String {
    if body.trim().is_empty() {
        return "No changes. Your infrastructure matches the configuration.\n".into();
    }
    let is_action = |line: &&str| line.starts_with("  # ") && !line.ends_with("has changed");
    let (drift, actions) = body.split_at(body.find(body.lines().find(is_action).unwrap()).unwrap());
    let note = if drift.contains("has changed") { "Note: Objects have changed outside of Terraform\n\n" } else { "" };
    let count_actions = |symbol: &str| actions.lines().filter(|line| line.starts_with(symbol)).count();
    let (add, change, destroy) = (
        count_actions("  + ") + count_actions("-/+"),
        count_actions("  ~ "),
        count_actions("  - ") + count_actions("-/+"),
    );
    let log = format!("Apply complete! Resources: {add} added, {change} changed, {destroy} destroyed.\n");
    format!(
        "{note}{drift}\nTerraform will perform the following actions:\n\n{actions}\n\
         Plan: {add} to add, {change} to change, {destroy} to destroy.\n{}",
        if is_applied { &log } else { "" }
    )
}

#[test]
fn every_cause_has_one_rule() {
    assert_eq!(RULES.iter().map(|rule| rule.cause).sorted().collect_vec(), Cause::iter().collect_vec());
}

const INTRODUCTION: &str = "\
# Causes

<!-- From crates/analysis/src/diagnose/causes. To update: TFCHURN_UPDATE=1 cargo test --test analysis causes:: -->

`scan`, `serve` and [`explain`](explain.md) use the same rules. They are tried in the order below, and the first that
fits gives the cause. A diagnosis is `certain` when Terraform states it, the configuration shows it or it has come
back, and otherwise `likely`. When no rule fits, the cause is `null` and the fix says what would settle it.

State alone shows most volatile triggers, index shifts, machine paths, taints and cascades. The other causes need
plans, and lines of configuration need saved plans. A rule looks back over 30 runs at most.
";

#[test]
fn manual_matches_the_rules() {
    let rows = RULES.iter().map(|rule| format!("| [`{0}`](#{0}) | {1} |\n", rule.cause, rule.headline)).join("");
    let sections = RULES.iter().map(|rule| {
        let items = [("Signal", rule.signal), ("Not to be confused with", rule.false_positives), ("Fix", rule.fix)];
        let items = items.iter().map(|(label, text)| format!("- **{label}:** {text}\n")).join("");
        format!("\n## {}\n\n{}\n\n{items}", rule.cause, rule.explanation)
    });
    let page = format!("{INTRODUCTION}\n| Cause | In short |\n|---|---|\n{rows}{}", sections.collect::<String>());
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/causes.md");
    if std::env::var_os("TFCHURN_UPDATE").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "docs/causes.md is stale: run this test with TFCHURN_UPDATE=1");
}
