//! The text of `/metrics`. Its names, labels and help are a public interface.

use std::io::{Seek, Write};
use std::process::Command;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use tfchurn::config::{Age, Settings};
use tfchurn::metrics::{Omitted, check_labels, render_fleet, render_process};
use tfchurn_analysis::diagnose::Fix;
use tfchurn_analysis::model::{Cause, Finding};
use tfchurn_analysis::summary::{FindingInterval, HeldLock, Problem, Resource, SourceStatus, Summary, Workspace};
use tfchurn_formats::Address;
use tfchurn_testkit::run_process;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const ADDRESS_WITH_MARKUP: &str = r#"null_resource.x["<script>\"} 1\n|`{{ . }}`\\é"]"#;

fn days_ago(days: i64) -> Timestamp {
    NOW - Age::from_days(days).0
}

fn build_replaced(address: &str, replacements: u64) -> Resource {
    Resource {
        unconfirmed_replacements: 0,
        streak_started_at: None,
        other_findings: Default::default(),
        former_diagnosis: None,
        address: Address::parse(address).unwrap(),
        replacements,
        streak: 0,
        findings: Vec::new(),
        diagnosis: Default::default(),
        last_replacement: None,
        recent: Default::default(),
        finding_intervals: Vec::new(),
    }
}

fn build_recurring(address: &str, cause: Option<Cause>, root: Option<&str>) -> Resource {
    let mut resource = build_replaced(address, 4);
    resource.streak = 4;
    resource.findings = vec![Finding::Recurring];
    resource.finding_intervals =
        vec![FindingInterval { finding: Finding::Recurring, since: days_ago(2), raised_at: None, until: None }];
    resource.diagnosis.cause = cause;
    resource.diagnosis.root = root.and_then(Address::parse);
    resource
}

fn build_workspace(name: &str, mut resources: Vec<Resource>) -> Workspace {
    resources.sort_by(|a, b| a.address.cmp(&b.address));
    Workspace {
        state: format!("gs://b/{name}.tfstate"),
        runs: 5,
        replacements: resources.iter().map(|resource| resource.replacements).sum(),
        instances: Some(resources.len() as u64),
        last_run_at: Some(NOW),
        resources,
        ..Workspace::default()
    }
}

fn build_summary(workspaces: impl IntoIterator<Item = Workspace>) -> Summary {
    Summary { workspaces: workspaces.into_iter().map(Arc::new).collect(), ..Summary::default() }
}

fn scrape(summary: &Summary, settings: &str) -> String {
    render_fleet(summary, &Omitted::default(), &Settings::parse(settings).unwrap(), NOW) + &render_process()
}

fn list_series<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    text.lines().filter_map(|line| line.strip_prefix(name)).filter(|rest| rest.starts_with(['{', ' '])).collect()
}

fn scrape_sample_fleet() -> String {
    let mut deploy = build_recurring("terraform_data.deploy", Some(Cause::VolatileValue), None);
    deploy.diagnosis.source = Some("main.tf:2".into());
    deploy.diagnosis.fix =
        Some(Fix { summary: "Remove `timestamp()` from the trigger.".into(), hcl: None, command: None });
    let follower =
        build_recurring("google_sql_database_instance.main", Some(Cause::Cascade), Some("terraform_data.deploy"));
    let shop = Workspace {
        activity: [(40, 1), (20, 2), (3, 2), (0, 4)].map(|(days, count)| (days_ago(days).as_second(), count)).into(),
        traceless_instances: 1,
        runs_with_plans: 3,
        ..build_workspace(
            "shop/prod",
            vec![deploy, follower, build_replaced("random_id.once", 1), build_replaced("random_id.calm", 0)],
        )
    };
    let idle = Workspace {
        last_run_at: Some(days_ago(31)),
        ..build_workspace("shop/old", vec![build_recurring(ADDRESS_WITH_MARKUP, None, None)])
    };
    let locked = Workspace {
        instances: None,
        findings: vec![Finding::StuckLock],
        lock: Some(HeldLock { who: "ci\"\n@runner".into(), operation: "apply".into(), since: days_ago(1) }),
        ..build_workspace("locked", Vec::new())
    };
    let preview = build_workspace("preview/7", vec![build_recurring("null_resource.seed", None, None)]);
    let mut summary = build_summary([locked, preview, idle, shop]);
    summary.sources = vec![
        SourceStatus { source: "gs://b".into(), last_success_at: Some(NOW), error: None, backlog: 2, stale: false },
        SourceStatus { source: "gs://denied".into(), error: Some("403".into()), ..SourceStatus::default() },
    ];
    summary.problems =
        vec![Problem { object: "gs://b/locked.tfstate".into(), message: "encrypted".into(), source: "gs://b".into() }];
    scrape(
        &summary,
        "public_url: https://tfchurn.example.com/\n\
         labels: ['/(?<team>shop)/(?<environment>\\w+)', '//b/(?<team>\\w+)']\n\
         mutes: [{state: '*/preview/*', reason: Previews}]",
    )
}

#[test]
fn a_scrape_matches_the_golden_file() {
    let text = scrape_sample_fleet();
    let (from_summary, _) = text.split_once("# HELP tfchurn_build_info").unwrap();
    insta::assert_snapshot!(from_summary);
}

#[test]
fn promtool_finds_nothing_to_lint() {
    for text in [scrape_sample_fleet(), scrape(&Summary::default(), "")] {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file.rewind().unwrap();
        run_process(Command::new("promtool").args(["check", "metrics"]).stdin(file)).assert_success();
    }
}

#[test]
fn two_faults_of_one_block_make_distinct_series() {
    let causes = [Cause::VolatileValue, Cause::VolatileValue, Cause::Tainted, Cause::Tainted];
    let resources =
        (0..).zip(causes).map(|(key, cause)| build_recurring(&format!("null_resource.a[{key}]"), Some(cause), None));
    let text = scrape(&build_summary([build_workspace("a", resources.collect())]), "");
    let findings = list_series(&text, "tfchurn_finding");
    assert!(findings.len() == 2 && findings.iter().all_unique(), "{findings:?}");
    assert_eq!(list_series(&text, "tfchurn_resource_replacement_streak").len(), 4);
}

#[test]
fn the_cap_keeps_the_worst_and_counts_the_rest() {
    let mut resources: Vec<_> = (0..3)
        .map(|key| build_recurring(&format!("null_resource.shift[{key}]"), Some(Cause::IndexShift), None))
        .collect();
    resources.extend([build_replaced("random_id.a", 1), build_replaced("random_id.b", 90)]);
    let mut release = build_recurring("null_resource.release", Some(Cause::ConfigChange), None);
    release.diagnosis.intended = true;
    let summary = build_summary([build_workspace("a", vec![release]), build_workspace("b", resources)]);
    let capped = |cap: usize| scrape(&summary, &format!("metrics: {{max_resources: {cap}}}"));
    let addresses =
        |text: &str, name| list_series(text, name).iter().map(|labels| labels.split('"').nth(3).unwrap()).join(" ");
    let totals = "tfchurn_resource_replacements_total";

    let text = capped(1);
    assert_eq!(addresses(&text, "tfchurn_finding"), "null_resource.shift");
    assert_eq!(list_series(&text, "tfchurn_omitted_findings"), [" 1"]);
    assert_eq!(list_series(&text, "tfchurn_omitted_resources"), [" 5"]);
    assert_eq!(list_series(&text, "tfchurn_findings").len(), 2);
    assert_eq!(addresses(&capped(2), totals), "null_resource.shift[0] null_resource.release");
    assert!(addresses(&capped(5), totals).ends_with("null_resource.shift[2] random_id.b"));
    assert_eq!(list_series(&capped(0), "tfchurn_omitted_resources"), [" 6"]);
    assert_eq!(list_series(&capped(usize::MAX), "tfchurn_omitted_resources"), [" 0"]);
}

#[test]
fn a_deleted_workspace_keeps_its_totals_until_it_is_dormant() {
    let deleted =
        |name, days| Workspace { deleted: true, last_run_at: Some(days_ago(days)), ..build_workspace(name, vec![]) };
    let text = scrape(&build_summary([deleted("new", 29), deleted("old", 31)]), "");
    assert_eq!(list_series(&text, "tfchurn_runs_total"), [r#"{state="gs://b/new.tfstate"} 5"#]);
}

#[test]
fn unusable_label_patterns_are_refused() {
    let check = |pattern: &str| check_labels(&Settings::parse(&format!("labels: ['{pattern}']")).unwrap());
    check("(?<team>a)/(?P<cost_centre2>b)").unwrap();
    for (pattern, message) in [
        ("(a)", "has no named group"),
        ("(?<team.name>a)", "is not a label name"),
        ("(?<équipe>a)", "is not a label name"),
        ("(?<__name__>a)", "is not a label name"),
        ("(?<state>a)", "already uses `state`"),
    ] {
        assert!(check(pattern).unwrap_err().to_string().contains(message), "{pattern}");
    }
}

#[test]
fn labels_that_managed_prometheus_reserves_get_a_second_name() {
    let settings = "labels: ['//b/(?<cluster>\\w+)/(?<namespace>\\w+)/(?<workspace_namespace>\\w+)']";
    check_labels(&Settings::parse(settings).unwrap()).unwrap();
    let text = scrape(&build_summary([build_workspace("east/shop/own", vec![])]), settings);
    let expected = r#"cluster="east",namespace="shop",workspace_cluster="east",workspace_namespace="own"} 1"#;
    assert!(list_series(&text, "tfchurn_workspace_info")[0].ends_with(expected), "{text}");
}

/// Google's managed Prometheus subtracts a counter's first sample, which holds the whole backfill.
#[test]
fn each_counter_from_the_database_has_a_gauge_and_no_dashboard_reads_the_counter() {
    let text = scrape_sample_fleet();
    let (from_database, _) = text.split_once("# HELP tfchurn_build_info").unwrap();
    let names = from_database.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
    let counters = names.collect_vec();
    assert!(counters.contains(&"tfchurn_runs_total"));
    for counter in counters {
        let help = format!(" {counter} as a gauge.");
        let gauge = text.lines().find_map(|line| line.strip_prefix("# HELP ")?.strip_suffix(&help));
        assert_eq!(list_series(&text, gauge.expect(counter)), list_series(&text, counter));
        for path in std::fs::read_dir("dashboards").unwrap().map(|entry| entry.unwrap().path()) {
            assert!(!std::fs::read_to_string(&path).unwrap().contains(counter), "{} reads {counter}", path.display());
        }
    }
}
