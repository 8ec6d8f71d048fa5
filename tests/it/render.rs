//! What `scan` prints for people.

use tfchurn::config::Settings;
use tfchurn::render::{render_markdown, render_table};
use tfchurn_analysis::model::Cause::{ConfigChange, IndexShift};
use tfchurn_analysis::model::Finding::{Frequent, PendingReplacement, PerpetualDiff, Recurring, StuckLock};
use tfchurn_analysis::summary::{FindingInterval, HeldLock, Problem, Summary};

use crate::sample::{NOW, build_follower, build_recurring, build_resource, build_summary, build_workspace, days_ago};

fn build_settings() -> Settings {
    Settings::parse("mutes: [{state: '*/preview/*', reason: Torn down each night}]").unwrap()
}

/// Something for every section.
fn build_fleet() -> Summary {
    let mut in_module = build_recurring("module.gke.module.gcloud.null_resource.run_command[0]");
    in_module.diagnosis.module = Some("example/gcloud/google 3.1.0".into());
    in_module.findings.push(PendingReplacement);
    in_module.finding_intervals.push(FindingInterval {
        finding: PendingReplacement,
        since: days_ago(1),
        raised_at: None,
        until: None,
    });
    let mut shifted = build_resource("google_compute_subnetwork_iam_member.users[1]", Some(Frequent), Some(IndexShift));
    let sentence = "Its new `subnetwork` equals the old one of `[2]`.".into();
    shifted.diagnosis.evidence = vec![tfchurn_analysis::diagnose::Evidence::Recorded { sentence, attribute: None }];
    shifted.diagnosis.fix = Some(tfchurn_analysis::diagnose::Fix {
        summary: "Use `for_each` in place of `count`.".into(),
        hcl: Some("moved {\n  from = a.b[1]\n  to   = a.b[\"KEY\"]\n}".into()),
        command: None,
    });
    let mut released = build_resource("kubernetes_job.migrate", Some(Recurring), Some(ConfigChange));
    released.diagnosis.intended = true;
    let mut network = build_workspace(
        "network",
        vec![shifted, build_resource("google_dns_record_set.www", Some(PerpetualDiff), None)],
    );
    network.traceless_instances = 7;
    network.findings = vec![StuckLock];
    network.lock = Some(HeldLock { who: "ci\u{1b}[2J@runner".into(), operation: "apply".into(), since: days_ago(3) });
    let database = build_follower("google_sql_database_instance.main", Recurring, "random_id.suffix");
    let others = [
        network,
        build_workspace(
            "shop",
            vec![build_recurring("random_id.suffix"), database, released, build_resource("aws_instance.a", None, None)],
        ),
        build_workspace("preview", vec![build_recurring("null_resource.seed")]),
    ];
    let mut fleet = build_summary(
        (0..400).map(|n| build_workspace(&format!("team-{n:03}"), vec![in_module.clone()])).chain(others),
    );
    let problem =
        |object: &str, message: &str| Problem { object: object.into(), message: message.into(), source: "".into() };
    fleet.problems = vec![problem("gs://states/vault\r.tfstate", "the state is encrypted")];
    fleet.notices = vec![problem("gs://states/plans/7.json", "the plan fits no workspace")];
    fleet
}

fn render_uncoloured(summary: &Summary, width: usize) -> String {
    console::set_colors_enabled(false);
    render_table(summary, &build_settings(), NOW, width)
}

#[test]
fn the_table_has_every_section() {
    insta::assert_snapshot!(render_uncoloured(&build_fleet(), 130));
}

#[test]
fn markdown_has_every_section() {
    insta::assert_snapshot!(render_markdown(&build_fleet(), &build_settings(), NOW));
}

#[test]
fn the_next_shift_of_a_known_one_is_not_a_second_fault() {
    let shifted = |address, finding| build_resource(address, Some(finding), Some(IndexShift));
    let fleet =
        build_summary([build_workspace("a", vec![shifted("a.b[0]", Frequent), shifted("a.b[1]", PendingReplacement)])]);
    assert!(render_uncoloured(&fleet, 80).starts_with("1 fault in 1 workspace"));
}

#[test]
fn only_a_name_that_cannot_be_broken_overflows_the_terminal() {
    let wide = format!("null_resource.a[\"{}\"]", "東京".repeat(80));
    for fleet in [build_fleet(), build_summary([build_workspace(&"deep/".repeat(40), vec![build_recurring(&wide)])])] {
        for width in [40, 60, 80, 100, 200] {
            let text = render_uncoloured(&fleet, width);
            for line in text.lines().filter(|line| console::measure_text_width(line) > width) {
                assert!(line.split_whitespace().count() <= 3, "{width}: {line}");
            }
        }
    }
}

#[test]
fn an_empty_result_states_its_limitations() {
    insta::assert_snapshot!(render_uncoloured(&build_summary([]), 80), @r"
    No Terraform state was found
    A source is a bucket, folder or file that holds state. Check its prefix, and any
    include and exclude globs.
    ");
    let mut quiet = build_workspace("a", vec![]);
    quiet.traceless_instances = 1;
    insta::assert_snapshot!(render_uncoloured(&build_summary([quiet]), 80), @r"
    No faults found in 1 workspace
    0 replacements in 6 runs since 2026-09-08.

    Could not be seen
      1 of 10 resources is of a type whose replacement state alone cannot show. Only
      plans or apply logs in a source reveal those.
    ");
}
