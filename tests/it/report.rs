//! What the report says of a period.

use serde_json::{Value, json};
use tfchurn::config::Settings;
use tfchurn::report::Report;
use tfchurn_analysis::model::Cause::{ExternalDrift, IndexShift};
use tfchurn_analysis::model::Finding::{self, Drift, Frequent, PendingReplacement, Recurring};
use tfchurn_analysis::summary::{FindingInterval, Resource, SourceStatus, Summary};
use tfchurn_testkit::{DAY, Gcs, History, PlanFormats, Postgres, Recording, Tfchurn, now_micros, shift_to_end_at};

use crate::sample::{
    MARKUP, NOW, build_follower, build_recurring, build_resource, build_summary, build_workspace, days_ago,
};

/// Each of `intervals` is a finding, and how many days ago it began and ended.
fn with_intervals(mut resource: Resource, intervals: &[(Finding, i64, Option<i64>)]) -> Resource {
    let build_interval = |&(finding, since, until): &(_, _, Option<i64>)| FindingInterval {
        raised_at: None,
        finding,
        since: days_ago(since),
        until: until.map(days_ago),
    };
    resource.finding_intervals = intervals.iter().map(build_interval).collect();
    resource.findings = intervals.iter().filter(|interval| interval.2.is_none()).map(|interval| interval.0).collect();
    resource
}

fn build_fleet() -> Summary {
    let shifted = |address| build_resource(address, None, Some(IndexShift));
    let mut shop = build_workspace(
        "shop",
        vec![
            with_intervals(build_recurring("null_resource.new"), &[(Recurring, 2, None)]),
            with_intervals(build_recurring("aws_db_instance.new"), &[(Recurring, 1, None)]),
            with_intervals(build_recurring("null_resource.calmer"), &[(Recurring, 20, Some(3)), (Frequent, 3, None)]),
            with_intervals(build_recurring("null_resource.fixed"), &[(Recurring, 20, Some(3))]),
            with_intervals(
                build_follower("aws_instance.fixed", Recurring, "null_resource.fixed"),
                &[(Recurring, 20, Some(3))],
            ),
            with_intervals(build_recurring("null_resource.brief"), &[(Recurring, 5, Some(4))]),
            with_intervals(build_recurring("null_resource.long_gone"), &[(Recurring, 20, Some(9))]),
            with_intervals(build_recurring("null_resource.applied"), &[(PendingReplacement, 9, Some(2))]),
            with_intervals(shifted("a.shift[0]"), &[(Frequent, 20, Some(3))]),
            with_intervals(shifted("a.shift[1]"), &[(Frequent, 2, None)]),
            build_resource("google_compute_firewall.ssh", Some(Drift), Some(ExternalDrift)),
            build_recurring("null_resource.known"),
        ],
    );
    shop.activity = [(15, 1), (7, 2), (6, 3), (0, 4)].map(|(days, count)| (days_ago(days).as_second(), count)).into();
    let mut fleet = build_summary([shop]);
    let error = Some("access was denied".into());
    fleet.sources = vec![SourceStatus { source: "gs://other".into(), error, ..SourceStatus::default() }];
    fleet
}

fn build_settings() -> Settings {
    let yaml = "{public_url: 'https://example.com/churn/', report: {time_zone: Europe/Berlin}, \
                 mutes: [{address: '*.known', reason: Waits for a release}]}";
    Settings::parse(yaml).unwrap()
}

fn list_addresses(cards: &Value) -> Vec<&str> {
    cards.as_array().unwrap().iter().map(|card| card["address"].as_str().unwrap()).collect()
}

#[test]
fn faults_are_new_continuing_or_fixed() {
    let (fleet, settings) = (build_fleet(), build_settings());
    let report = Report::new(&fleet, &settings, (days_ago(7), NOW), NOW);
    let json = json!(report);
    assert_eq!(list_addresses(&json["new"]), ["aws_db_instance.new", "null_resource.new"]);
    assert_eq!(list_addresses(&json["continuing"]), ["a.shift", "null_resource.calmer"]);
    assert_eq!(list_addresses(&json["fixed"]), ["null_resource.fixed", "null_resource.brief"]);
    assert_eq!(list_addresses(&json["drift"]), ["google_compute_firewall.ssh"]);
    assert_eq!(list_addresses(&json["muted"]), ["null_resource.known"]);
    assert_eq!((report.current.runs, report.current.replacements, report.previous.replacements), (2, 7, 2));
    insta::assert_snapshot!(report.render_markdown());
}

#[test]
fn an_earlier_period_excludes_later_faults() {
    let (fleet, settings) = (build_fleet(), build_settings());
    let json = json!(Report::new(&fleet, &settings, (days_ago(14), days_ago(7)), NOW));
    assert_eq!(list_addresses(&json["new"]), ["null_resource.applied"]);
    assert_eq!(list_addresses(&json["fixed"]), ["null_resource.long_gone"]);
}

#[test]
fn a_large_report_stays_within_the_limits_of_slack_and_mail() {
    let fault = |n: i64| {
        let mut found =
            build_recurring(&format!("null_resource.r{n}[\"{}\"]", "&".repeat(if n < 2 { 2000 } else { 20 })));
        found.finding_intervals[0].since = days_ago(n % 2 * 10 + 1);
        found
    };
    let (fleet, settings) = (build_summary([build_workspace("a", (0..500).map(fault).collect())]), build_settings());
    let report = Report::new(&fleet, &settings, (days_ago(7), NOW), NOW);
    let blocks = report.render_slack()["blocks"].as_array().unwrap().clone();
    assert!(blocks.len() <= 50);
    assert!(blocks.iter().all(|block| (1..=3000).contains(&block["text"]["text"].as_str().map_or(1, str::len))));
    assert!(report.render_html().unwrap().len() < 100_000);
    assert_eq!(report.new.len() + report.continuing.len(), 500);
}

#[test]
fn markup_in_an_address_stays_text() {
    use pulldown_cmark::{Event, Options, Parser};
    let (fleet, settings) = (build_summary([build_workspace("a", vec![build_recurring(MARKUP)])]), build_settings());
    let report = Report::new(&fleet, &settings, (days_ago(7), NOW), NOW);
    for markdown in [report.render_markdown(), tfchurn::render::render_markdown(&fleet, &settings, NOW)] {
        let mut text = String::new();
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Text(part) => text += &part.replace('\u{200b}', ""),
                Event::Html(tag) | Event::InlineHtml(tag) => assert!(tag.ends_with("code>"), "{tag}"),
                _ => {}
            }
        }
        assert!(text.contains(MARKUP), "{markdown}");
    }
    let scrape = tfchurn::metrics::render_fleet(&fleet, &Default::default(), &settings, NOW);
    assert!(scrape.contains(&format!("address={MARKUP:?}")), "{scrape}");
}

#[test]
fn the_command_reports_on_what_a_scan_stored() {
    let gcs = Gcs::start();
    let mut history = History::starting_at("shop/default", now_micros() - 10 * DAY);
    history
        .apply_replacements("null_resource.hook", 4)
        .advance_clock(8 * DAY)
        .apply_replacements("null_resource.hook", 2);
    gcs.load("states", history.list_versions());
    let tfchurn = Tfchurn::with_emulator(&gcs);
    tfchurn.scan(&["gs://states", "--database", &tfchurn.get_sqlite_url()]).assert_success();
    let report = |args: &[&str]| tfchurn.run(&[&["report", "--format", "json"], args].concat());

    let week = report(&[]).assert_success().parse_json();
    assert_eq!(list_addresses(&week["continuing"]), ["null_resource.hook"]);
    assert_eq!((&week["current"]["replacements"], &week["previous"]["replacements"]), (&json!(2), &json!(3)));
    assert_eq!(
        list_addresses(&report(&["--since", "30d"]).assert_success().parse_json()["new"]),
        ["null_resource.hook"]
    );
    assert_eq!(
        report(&["--until", "2001-02-03"]).assert_success().parse_json()["current"]["to"],
        "2001-02-03T00:00:00Z"
    );
    report(&["--since", "5000y"]).assert_success();
    report(&["--until", "yesterday"]).assert_exit_code(2).assert_contains("is not a time");
    report(&["--send"]).assert_exit_code(2).assert_contains("TFCHURN_SLACK_URL");
}

#[test]
fn a_fixed_fault_is_explained_by_its_cause_and_not_by_its_fix() {
    let gcs = Gcs::start();
    gcs.load(
        "corpus",
        shift_to_end_at(&Recording::load("token-fixed").select_versions(PlanFormats::Saved), now_micros() - DAY),
    );
    let tfchurn = Tfchurn::with_emulator(&gcs);
    tfchurn.scan(&["gs://corpus", "--database", &tfchurn.get_sqlite_url()]).assert_success();
    let report = tfchurn.run(&["report", "--since", "30d", "--format", "json"]).assert_success().parse_json();
    assert_eq!(report["headline"], "0 new faults, 0 continuing, 1 fixed");
    assert_eq!(report["fixed"][0]["cause"], "volatile-value");
    let evidence = report["fixed"][0]["evidence"].to_string();
    assert!(evidence.contains("3 runs"), "{evidence}");
}

#[test]
fn the_command_follows_the_config_files_globs_and_names_a_source_that_is_no_longer_read() {
    let (gcs, postgres) = (Gcs::start(), Postgres::start());
    for (bucket, name) in [("states", "shop/prod"), ("states", "shop/preview"), ("retired", "blog/prod")] {
        gcs.load(bucket, History::new(name).apply_replacements("null_resource.hook", 4).list_versions());
    }
    let tfchurn = || Tfchurn::with_emulator(&gcs).env("TFCHURN_DATABASE", postgres.get_url());
    tfchurn().scan(&["gs://states", "gs://retired"]).assert_success();
    let report =
        |config| tfchurn().with_config(config).run(&["report", "--format", "json"]).assert_success().parse_json();
    assert_eq!(report("{}")["current"]["replacements"], 9);
    let filtered = report("{include: ['shop/*'], exclude: ['*/preview*']}");
    assert_eq!(
        filtered["busiest"],
        json!([{"state": "gs://states/shop/prod.tfstate", "replacements": 3, "previous": 0}])
    );

    let notices_after = |hours: u32| {
        postgres.query(&format!(
            "update sources set last_success_at = last_success_at - {hours} * 3600000 where source = 'gs://retired'"
        ));
        report("{}")["notices"].take()
    };
    assert_eq!(notices_after(23), json!([]));
    let notices = notices_after(2);
    assert_eq!((notices.as_array().unwrap().len(), &notices[0]["object"]), (1, &json!("gs://retired")));
    assert!(report("{}")["headline"].as_str().unwrap().ends_with("1 source out of date"));
    assert!(notices[0]["message"].as_str().unwrap().contains("`tfchurn forget` it"), "{notices}");
}
