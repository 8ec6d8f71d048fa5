use std::fs;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;
use tfchurn_testkit::{Gcs, History, PlanFormats, Recording, Tfchurn, now_micros, run_process, shift_to_end_at};

use super::SETTINGS;
use super::stack::Prometheus;

const PACKAGES: [&str; 2] = ["@grafana/schema@13.2.3", "typescript@7.1.2"];
const STATE: &str = "gs://b/state/timestamp-cascade/prod.tfstate";

fn load_dashboards() -> Vec<Value> {
    let paths = fs::read_dir("dashboards").unwrap().map(|entry| entry.unwrap().path()).sorted();
    paths.map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap()).collect()
}

fn get_array<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().map_or(&[], Vec::as_slice)
}

/// Grafana publishes its schema as TypeScript types, so the compiler is the validator.
#[test]
fn dashboards_match_grafanas_schema() {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(PACKAGES.join("+").replace('/', "-"));
    let compiler = directory.join("node_modules/.bin/tsc");
    if !compiler.exists() {
        let install = ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"];
        run_process(Command::new("npm").args(install).arg(&directory).args(PACKAGES)).assert_success();
    }
    let compile = |dashboards: Vec<Value>| {
        let checked = format!("export const dashboards: Checked[] = {:#};", Value::from(dashboards));
        fs::write(directory.join("check.ts"), format!("{}\n{checked}", include_str!("grafana.ts"))).unwrap();
        let flags = "--noEmit --strict --skipLibCheck --module preserve --lib esnext check.ts";
        run_process(Command::new(&compiler).args(flags.split(' ')).current_dir(&directory))
    };
    compile(load_dashboards()).assert_success();

    let mut broken = load_dashboards();
    broken[0]["panels"][0]["options"]["colourMode"] = "value".into();
    broken[1]["panels"][0]["fieldConfig"]["defaults"]["thresholds"]["mode"] = "sideways".into();
    compile(broken).assert_exit_code(2).assert_contains("colourMode").assert_contains("sideways");
}

#[test]
fn each_dashboard_describes_its_panels_and_links_to_the_others() {
    let dashboards = load_dashboards();
    let uids = dashboards.iter().map(|dashboard| dashboard["uid"].as_str().unwrap()).collect_vec();
    let link = Regex::new(r"/d/([\w-]+)").unwrap();
    for (dashboard, uid) in dashboards.iter().zip(&uids) {
        let text = dashboard.to_string();
        let linked = link.captures_iter(&text).map(|captures| captures.get(1).unwrap().as_str());
        assert_eq!(linked.chain([*uid]).sorted().dedup().collect_vec(), uids);
        assert!(get_array(dashboard, "panels").iter().map(|panel| &panel["id"]).all_unique());
        for panel in get_array(dashboard, "panels") {
            assert!(
                panel["description"].is_string() && panel["fieldConfig"]["defaults"]["unit"].is_string(),
                "{panel}"
            );
            assert_eq!(panel["datasource"]["uid"], "${datasource}");
        }
    }
}

#[test]
fn every_query_has_data_seconds_after_a_backfill_and_counts_replicas_once() {
    let gcs = Gcs::start();
    gcs.load(
        "b",
        shift_to_end_at(&Recording::load("timestamp-cascade").select_versions(PlanFormats::None), now_micros()),
    );
    gcs.load(
        "b",
        History::new("state/locked/default")
            .apply_replacements("null_resource.a", 1)
            .hold_lock("apply")
            .list_versions(),
    );
    // Each has a database of its own, and so the same numbers as a replica would.
    let replicas = [(); 2].map(|()| Tfchurn::with_emulator(&gcs).with_config(SETTINGS));
    let servers = replicas.each_ref().map(|tfchurn| tfchurn.serve(&["gs://b"]));
    let prometheus = Prometheus::start(&servers[0], None);
    prometheus.set_targets(&servers.each_ref());
    prometheus.wait_for("count(count_over_time(tfchurn_finding[1m]) > 2) == 4");

    let interpolate = |text: &Value| {
        let text = text.as_str().unwrap().replace("=\"$state\"", &format!("={STATE:?}"));
        Regex::new(r#"~"\$\w+""#).unwrap().replace_all(&text, r#"~".*""#).replace("$__rate_interval", "1m")
    };
    let mut stats = Vec::new();
    for dashboard in load_dashboards() {
        for variable in
            get_array(&dashboard["templating"], "list").iter().filter(|variable| variable["type"] == "query")
        {
            let query = interpolate(&variable["query"]);
            let (series, label) = query["label_values(".len()..query.len() - 1].rsplit_once(", ").unwrap();
            assert_ne!(
                prometheus.call_api(&format!("label/{label}/values"), &[("match[]", series)])[0],
                Value::Null,
                "{query}"
            );
        }
        for panel in get_array(&dashboard, "panels") {
            let title = format!("{}: {}", dashboard["uid"].as_str().unwrap(), panel["title"].as_str().unwrap());
            for target in get_array(panel, "targets") {
                let series = prometheus.query(&interpolate(&target["expr"]));
                // No report has been sent.
                assert!(!series.is_empty() || title.ends_with("Report deliveries"), "{title} has no data");
                assert!(
                    series.iter().all(|sample| sample["metric"]["instance"].is_null()),
                    "{title} shows each replica"
                );
                if panel["type"] == "stat" {
                    assert_eq!(series.len(), 1, "{title}");
                    stats.push(format!("{title} = {}", series[0]["value"][1].as_str().unwrap()));
                }
            }
        }
    }
    for expected in [
        "tfchurn-fleet: Recurring faults = 1",
        "tfchurn-fleet: Other findings = 1",
        "tfchurn-fleet: Workspaces = 3",
        "tfchurn-fleet: Muted findings = 0",
        "tfchurn-workspace: Runs, 7 days = 5",
        "tfchurn-workspace: Replacements, 7 days = 16",
        "tfchurn-workspace: Instances = 5",
        "tfchurn-service: Replicas = 2",
    ] {
        assert!(stats.iter().any(|stat| stat == expected), "no {expected} in {stats:#?}");
    }
}
