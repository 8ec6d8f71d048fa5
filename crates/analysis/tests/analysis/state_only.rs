//! The rules on runs that have state changes but no plan.

use tfchurn_analysis::diagnose::{Diagnoser, Diagnosis, RunFacts, find_perpetual_diffs};
use tfchurn_analysis::facts::{AttributeChange, Change, FingerprintKey, Side, ValueDigest};
use tfchurn_analysis::model::Cause;
use tfchurn_formats::Address;
use tfchurn_formats::plan::{Action, Reason};

fn parse_address(text: &str) -> Address {
    Address::parse(text).unwrap()
}

/// Each attribute is a path, an old value and a new one. An empty value is absent.
fn build_change(action: Action, address: &str, attributes: &[(&str, &str, &str)]) -> Change {
    let key = FingerprintKey::from_secret(b"test");
    let build_side =
        |text: &str| if text.is_empty() { Side::Absent } else { Side::Known(ValueDigest::compute(text, &key)) };
    let attributes = attributes.iter().map(|(path, old, new)| AttributeChange {
        path: (*path).into(),
        before: build_side(old),
        after: build_side(new),
        ..Default::default()
    });
    Change { attributes: attributes.collect(), ..Change::new(parse_address(address), action) }
}

fn with_dependencies(dependencies: &[&str], change: Change) -> Change {
    Change { dependencies: dependencies.iter().map(|block| (*block).into()).collect(), ..change }
}

/// Returns one run for each pair of consecutive `values`.
fn build_runs(action: Action, address: &str, path: &str, values: &[&str]) -> Vec<Vec<Change>> {
    values.array_windows().map(|[old, new]| vec![build_change(action, address, &[(path, old, new)])]).collect()
}

fn build_run_facts(runs: &mut [Vec<Change>]) -> Vec<RunFacts<'_>> {
    runs.iter_mut().for_each(|run| run.sort_by(|a, b| a.address.cmp(&b.address)));
    runs.iter().map(|observed| RunFacts { observed, is_applied: true, ..RunFacts::default() }).collect()
}

fn diagnose_last_run(mut runs: Vec<Vec<Change>>, address: &str) -> Diagnosis {
    let run_facts = build_run_facts(&mut runs);
    Diagnoser::new(&run_facts).diagnose(run_facts.len() - 1, &parse_address(address), None)
}

const TIMES: [&str; 4] =
    ["2025-03-11T08:42:17Z", "2025-03-12T09:00:01Z", "2025-03-13T10:11:12Z", "2025-03-14T07:30:00Z"];

#[test]
fn trigger_values_determine_the_cause() {
    for (values, cause) in [
        (TIMES, Cause::VolatileValue),
        (["1041", "1042", "1057", "1060"], Cause::VolatileValue),
        (["/tmp/ci-a1/bin", "/tmp/ci-b2/bin", "/tmp/ci-c3/bin", "/tmp/ci-d4/bin"], Cause::MachineDependent),
        (["a\nb", "a\r\nb", "a\nb", "a\r\nb"], Cause::MachineDependent),
        (["1.0.0", "1.1.0", "1.2.0", "2.0.0"], Cause::ConfigChange),
    ] {
        let diagnosis =
            diagnose_last_run(build_runs(Action::Replace, "null_resource.a", "triggers.x", &values), "null_resource.a");
        assert_eq!((diagnosis.cause, diagnosis.intended), (Some(cause), cause == Cause::ConfigChange), "{values:?}");
        assert!(diagnosis.forced_by.is_empty());
    }
}

#[test]
fn computed_attributes_give_no_cause_and_the_fix_asks_for_plans() {
    for path in ["creation_timestamp", "expire_time"] {
        let diagnosis = diagnose_last_run(
            build_runs(Action::Replace, "google_compute_address.a", path, &TIMES),
            "google_compute_address.a",
        );
        assert_eq!(diagnosis.cause, None);
        assert!(diagnosis.fix.unwrap().summary.contains("plans"));
    }
}

#[test]
fn index_shift_matches_a_resource_path_with_its_short_name() {
    let format_subnet = |name| format!("projects/p/regions/r/subnetworks/{name}");
    let run = vec![
        build_change(Action::Replace, "a.grant[1]", &[("subnetwork", &format_subnet("gke"), &format_subnet("edge"))]),
        build_change(Action::Replace, "a.grant[2]", &[("subnetwork", &format_subnet("web"), "gke")]),
        build_change(Action::Create, "a.grant[3]", &[("subnetwork", "", "web")]),
    ];
    for index in 1..=3 {
        assert_eq!(diagnose_last_run(vec![run.clone()], &format!("a.grant[{index}]")).cause, Some(Cause::IndexShift));
    }
}

#[test]
fn cascade_names_its_root_and_inherits_intended() {
    for (old, new, intended) in [(TIMES[0], TIMES[1], false), ("1.0.0", "1.1.0", true)] {
        let run = vec![
            build_change(
                Action::Replace,
                "terraform_data.deploy",
                &[("id", "d1", "d2"), ("triggers_replace", old, new)],
            ),
            with_dependencies(
                &["terraform_data.deploy"],
                build_change(
                    Action::Replace,
                    "random_id.suffix",
                    &[("hex", "7c1e", "90ab"), ("keepers.deploy", "d1", "d2")],
                ),
            ),
            with_dependencies(
                &["random_id.suffix", "terraform_data.deploy"],
                build_change(Action::Replace, "a.network", &[("name", "net-7c1e", "net-90ab")]),
            ),
            build_change(Action::Replace, "a.unrelated", &[("id", "u1", "u2")]),
        ];
        let follower = diagnose_last_run(vec![run.clone()], "a.network");
        assert_eq!(
            (follower.cause, follower.root, follower.intended),
            (Some(Cause::Cascade), Some(parse_address("terraform_data.deploy")), intended)
        );
        assert_eq!(diagnose_last_run(vec![run], "a.unrelated").cause, None);
    }
}

#[test]
fn version_change_takes_priority_over_a_changed_dependency() {
    let run = vec![
        build_change(Action::Replace, "null_resource.first", &[("triggers.at", TIMES[0], TIMES[1])]),
        with_dependencies(
            &["null_resource.first"],
            build_change(Action::Replace, "null_resource.b", &[("triggers.v", "1.0.0", "1.1.0")]),
        ),
    ];
    assert_eq!(diagnose_last_run(vec![run], "null_resource.b").cause, Some(Cause::ConfigChange));
}

#[test]
fn a_trigger_that_changes_between_clean_applies_is_not_volatile() {
    let runs = build_runs(Action::Replace, "null_resource.a", "triggers.x", &["ash", "birch", "cedar", "elm"]);
    let diagnose_with_idle_runs = |idle_positions: &[usize]| {
        let mut runs = runs.clone();
        idle_positions.iter().for_each(|position| runs.insert(*position, Vec::new()));
        diagnose_last_run(runs, "null_resource.a").cause
    };
    assert_eq!(diagnose_with_idle_runs(&[2]), Some(Cause::VolatileValue), "one may have been declined");
    assert_eq!(diagnose_with_idle_runs(&[2, 1]), Some(Cause::ConfigChange));
}

#[test]
fn dependency_cycle_has_no_root() {
    let run = [("a.x", "a.y"), ("a.y", "a.x")]
        .map(|(address, dependency)| with_dependencies(&[dependency], build_change(Action::Replace, address, &[])));
    assert_eq!(diagnose_last_run(vec![run.into()], "a.x").root, None);
}

#[test]
fn tainted_and_owner_fight_need_no_plan() {
    let tainted = Change { reason: Some(Reason::Tainted), ..build_change(Action::Replace, "a.b", &[]) };
    assert_eq!(diagnose_last_run(vec![vec![tainted]], "a.b").cause, Some(Cause::Tainted));
    let mut runs = build_runs(Action::Replace, "a.b", "creation_timestamp", &TIMES);
    let run_facts = build_run_facts(&mut runs);
    assert_eq!(
        Diagnoser::new(&run_facts).diagnose(2, &parse_address("a.b"), Some("gs://b/other.tfstate")).cause,
        Some(Cause::OwnerFight)
    );
}

#[test]
fn perpetual_diff_needs_a_generated_argument_in_each_full_run() {
    let has_perpetual_diff = |path, values: &[&str]| {
        !find_perpetual_diffs(&build_run_facts(&mut build_runs(Action::Update, "a.b", path, values)), 3).is_empty()
    };
    assert!(has_perpetual_diff("labels.at", &TIMES));
    assert!(!has_perpetual_diff("labels.at", &TIMES[..3]));
    assert!(!has_perpetual_diff("update_time", &TIMES));
    assert!(!has_perpetual_diff("labels.size", &["1", "2", "3", "4"]));

    let mut runs = build_runs(Action::Update, "a.b", "labels.at", &TIMES);
    runs.push(vec![build_change(Action::Create, "a.other", &[])]);
    let mut run_facts = build_run_facts(&mut runs);
    assert!(find_perpetual_diffs(&run_facts, 3).is_empty());
    run_facts[3].is_partial = true;
    assert_eq!(find_perpetual_diffs(&run_facts, 3), [parse_address("a.b")]);
}

#[test]
fn updated_dependency_alone_is_no_cascade() {
    let run = vec![
        build_change(Action::Update, "terraform_data.release", &[("input", "1.0", "1.1")]),
        with_dependencies(&["terraform_data.release"], build_change(Action::Replace, "a.b", &[("id", "b1", "b2")])),
    ];
    assert_eq!(diagnose_last_run(vec![run; 3], "a.b").cause, None);
}
