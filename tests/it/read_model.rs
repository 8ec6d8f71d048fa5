//! The SQL views, and the queries that outputs are made from.

use jiff::Timestamp;
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};
use tfchurn::config::{Age, Secret, Settings};
use tfchurn::metrics::{Omitted, load_fleet, render_fleet};
use tfchurn::render::render_markdown;
use tfchurn::report::Report;
use tfchurn::store::{DatabaseLocation, FleetQuery, Store};
use tfchurn_testkit::*;

const SOURCE: &str = "gs://states";
const STATE: &str = "gs://states/prod/default.tfstate";
const HOOK: &str = "null_resource.hook";

/// A bucket, and a database that scans of it are stored in.
struct Fixture {
    gcs: Gcs,
    tfchurn: Tfchurn,
    database_url: String,
    /// `None` for SQLite.
    postgres: Option<Postgres>,
}

impl Fixture {
    fn new(postgres: Option<Postgres>) -> Self {
        let gcs = Gcs::start();
        let tfchurn = Tfchurn::with_emulator(&gcs);
        let database_url = postgres.as_ref().map_or_else(|| tfchurn.get_sqlite_url(), Postgres::get_url);
        Self { gcs, tfchurn: tfchurn.env("TFCHURN_DATABASE", &database_url), database_url, postgres }
    }

    fn scan(&self, history: &History) {
        self.gcs.load("states", history.list_versions());
        self.tfchurn.scan(&[SOURCE]).assert_success();
    }

    /// Runs `sql`, which returns at most one text column, and returns its rows.
    fn query(&self, sql: &str) -> Vec<String> {
        if let Some(postgres) = &self.postgres {
            return postgres.query(sql).lines().map(String::from).collect();
        }
        let (url, sql) = (self.tfchurn.get_sqlite_url(), sql.to_owned());
        block_on(async move {
            let mut connection = SqliteConnection::connect(&url).await.unwrap();
            sqlx::query_scalar(AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap()
        })
    }

    /// Returns the rows of `SELECT columns FROM from`, with a space between columns.
    fn select(&self, columns: &str, from: &str) -> Vec<String> {
        let texts = columns.split(", ").map(|column| format!("COALESCE(CAST({column} AS TEXT), 'NULL')"));
        self.query(&format!("SELECT {} FROM {from}", itertools::join(texts, " || ' ' || ")))
    }
}

fn check_views(fixture: &Fixture) {
    let mut history = History::new("prod/default");
    let second_run_start = history.apply().clock / SECOND;
    fixture.scan(history.apply_replacements(HOOK, 4));
    let get_end = |run: i64| second_run_start + (run - 2) * 60 + 20;

    let expected =
        [1, 2, 3, 4, 5].map(|run| format!("{STATE} {run} 20 {} ci@runner {}", get_end(run), u8::from(run > 2)));
    let columns = "state, run, ended_unix - started_unix, ended_unix, who, replacements";
    assert_eq!(fixture.select(columns, "workspace_runs ORDER BY run"), expected);
    let expected = [3, 4, 5].map(|run| format!("{STATE} {HOOK} null_resource {run} {} ci@runner", get_end(run)));
    let columns = "state, address, type, run, replaced_unix, replaced_by";
    assert_eq!(fixture.select(columns, "replacement_events ORDER BY run"), expected);
    assert_eq!(
        fixture.select("state, address, kind, cause, started_unix, ended_unix", "finding_intervals"),
        [format!("{STATE} {HOOK} recurring volatile-value {} NULL", get_end(3))]
    );
    let columns = "state, address, type, replacements, unconfirmed_replacements, streak, findings, cause, \
                   last_replaced_unix, last_replaced_by";
    assert_eq!(
        fixture.select(columns, "resource_replacements WHERE NOT intended"),
        [format!("{STATE} {HOOK} null_resource 3 0 3 recurring volatile-value {} ci@runner", get_end(5))]
    );

    // A move takes the events to the new address, and 3 runs without a replacement end the finding.
    let attributes = history.state.instances[HOOK].clone();
    fixture.scan(history.remove_instance(HOOK).set_instance("null_resource.moved", attributes).apply().apply().apply());
    assert_eq!(fixture.select("COUNT(*)", "workspace_runs"), ["8"]);
    assert_eq!(fixture.select("address", "replacement_events"), ["null_resource.moved"; 3]);
    assert_eq!(
        fixture.select("address, cause, ended_unix", "finding_intervals WHERE kind = 'recurring'"),
        [format!("null_resource.moved volatile-value {}", get_end(8))]
    );
}

#[test]
fn the_views_list_runs_events_and_findings_on_sqlite() {
    check_views(&Fixture::new(None));
}

#[test]
fn the_views_list_runs_events_and_findings_on_postgres() {
    check_views(&Fixture::new(Some(Postgres::start())));
}

#[test]
fn an_undecodable_resource_is_a_problem_of_its_workspace_until_it_is_reread() {
    let fixture = Fixture::new(None);
    fixture.scan(History::new("prod/default").apply_replacements(HOOK, 5));
    fixture.scan(History::new("other/default").apply_replacements("null_resource.other", 5));
    fixture.query(&format!("UPDATE resource_summaries SET record = x'0200c1' WHERE address = '{HOOK}'"));
    fixture.query(&format!("UPDATE workspace_summaries SET open_fault_resources = x'' WHERE state = '{STATE}'"));

    let summary = fixture.tfchurn.scan(&[SOURCE]).assert_exit_code(2).parse_json();
    assert!(join_messages(&summary["problems"], STATE).contains(&format!("run `tfchurn reread {STATE}`")), "{summary}");
    assert_eq!(get_replacement_count(&summary, "/other/default.tfstate", "null_resource.other"), 4);
    let server = fixture.tfchurn.serve(&[SOURCE]);
    for path in ["/", "/report", &format!("/workspace?state={STATE}")] {
        let reply = server.get(path);
        assert!(reply.status == 200 && reply.body.contains("tfchurn reread"), "{path}: {}", reply.body);
    }
    assert_eq!(server.sum_metric("tfchurn_unreadable_objects"), 1.0);
    server.terminate().assert_success();

    fixture.tfchurn.run(&["reread", STATE]).assert_success();
    let summary = fixture.tfchurn.scan(&[SOURCE]).assert_success().parse_json();
    assert_eq!((get_replacement_count(&summary, STATE, HOOK), &summary["problems"]), (4, &json!([])));
}

/// Stores more workspaces than one page holds. Each replaces `null_resource.once`, and every 50th has a fault too.
fn scan_large_fleet(fixture: &Fixture) {
    for index in 0..270 {
        let mut history =
            History::starting_at(&format!("team-{index:03}/default"), now_micros() - DAY + index * MINUTE);
        history.apply_replacements("null_resource.once", if index == 260 { 3 } else { 2 });
        fixture
            .gcs
            .load("states", history.apply_replacements(HOOK, if index % 50 == 0 { 4 } else { 0 }).list_versions());
    }
    fixture.tfchurn.scan(&[SOURCE]).assert_success();
}

/// Splits `scan`'s Markdown into sections, without the one on resources that are in no fault.
fn list_fault_sections(markdown: &str) -> Vec<&str> {
    markdown.split("\n## ").filter(|section| !section.starts_with("Other replacements")).map(str::trim).collect()
}

/// Checks that each query for part of the fleet gives the same output as loading all of it.
fn check_partial_queries(fixture: &Fixture, resource_limits: &[usize]) {
    let location = DatabaseLocation::parse(&fixture.database_url.parse::<Secret>().unwrap()).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (store, settings, now) = (Store::open(&location).await.unwrap(), Settings::default(), Timestamp::now());
        let complete = store.load_summary(FleetQuery::for_all_resources(&settings.thresholds, now)).await.unwrap();
        for limit in resource_limits {
            let yaml = format!("{{metrics: {{max_resources: {limit}}}, mutes: [{{state: '*-050/*', reason: Known}}]}}");
            let settings = Settings::parse(&yaml).unwrap();
            let (partial, omitted) = load_fleet(&store, &settings, now).await.unwrap();
            let expected = render_fleet(&complete, &Omitted::default(), &settings, now);
            assert_eq!(render_fleet(&partial, &omitted, &settings, now), expected, "max_resources: {limit}");
        }
        let partial = store.load_summary(FleetQuery::open_faults(&settings.thresholds, now)).await.unwrap();
        let [actual, expected] = [&partial, &complete].map(|summary| render_markdown(summary, &settings, now));
        assert_eq!(list_fault_sections(&actual), list_fault_sections(&expected));
        for (length, days_ago) in [(Age::from_days(7), 0), (Age::from_hours(1), 0), (Age::from_hours(1), 1)] {
            let end = now - Age::from_days(days_ago).0;
            let period = (end - length.0, end);
            let partial = store.load_summary(Report::build_query(&settings, period, now)).await.unwrap();
            let [actual, expected] = [&partial, &complete].map(|all| json!(Report::new(all, &settings, period, now)));
            assert_eq!(actual, expected);
        }
    });
}

#[test]
fn partial_queries_give_the_same_outputs_for_the_corpus() {
    let fixture = Fixture::new(None);
    for recording in Recording::load_all("corpus") {
        fixture
            .gcs
            .load("corpus", shift_to_end_at(&recording.select_versions(PlanFormats::Saved), now_micros() - HOUR));
    }
    // One of the recordings is encrypted.
    fixture.tfchurn.scan(&["gs://corpus"]).assert_exit_code(2);
    check_partial_queries(&fixture, &[0, 3, 2000]);
}

#[test]
fn outputs_span_several_pages_of_workspaces_on_postgres() {
    let fixture = Fixture::new(Some(Postgres::start()));
    scan_large_fleet(&fixture);
    check_partial_queries(&fixture, &[2, 10, 2000]);

    let expected = fixture.tfchurn.scan(&[SOURCE]).assert_success().parse_json();
    let server = fixture.tfchurn.serve(&[SOURCE, "--interval", "1h"]);
    assert_eq!(server.get_summary()["workspaces"], expected["workspaces"]);
    for (path, count, latest) in [("/", 270, "team-269"), ("/?q=TEAM-1+once", 100, "team-199")] {
        let page = server.get(path).body;
        let (_, list) = page.split_once(&format!(r#"Other replacements <span class="quiet">{count}<"#)).unwrap();
        assert_eq!(list.matches("data-row").count(), 10, "{path}");
        assert!(list[list.find("team-").unwrap()..].starts_with(latest), "{path}: {list}");
    }
    assert!(server.get("/workspaces?page=3").body.contains("201 to 270 of 270 workspaces"));
}

#[test]
fn concurrent_scrapes_share_a_rendering_and_a_later_scrape_sees_a_commit() {
    let fixture = Fixture::new(Some(Postgres::start()));
    let postgres = fixture.postgres.as_ref().unwrap();
    fixture.scan(History::new("prod/default").apply_replacements(HOOK, 5));
    let server = fixture.tfchurn.serve(&[SOURCE, "--interval", "1h"]);
    // A rendering reads `workspace_summaries` twice. This view counts each read, and makes it take 200 ms.
    postgres.query(
        "CREATE SEQUENCE reads;
         CREATE FUNCTION count_read() RETURNS boolean LANGUAGE sql AS $$ SELECT nextval('reads') > 0 FROM pg_sleep(0.2) $$;
         ALTER TABLE workspace_summaries RENAME TO stored_summaries;
         CREATE VIEW workspace_summaries AS SELECT * FROM stored_summaries WHERE (SELECT count_read())",
    );
    let url = server.get_url("/metrics");
    let replies =
        block_on(async move { futures::future::join_all((0..40).map(|_| get_http_client().get(&url).send())).await });
    assert!(replies.iter().all(|reply| reply.as_ref().unwrap().status() == 200));
    let read_count: u32 = postgres.query("SELECT last_value FROM reads").parse().unwrap();
    assert!((2..=16).contains(&read_count), "40 scrapes read the summaries {read_count} times");

    postgres.query("UPDATE stored_summaries SET runs = 77");
    assert_eq!(server.sum_metric("tfchurn_runs_total"), 77.0);
}
