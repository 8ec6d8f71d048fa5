//! Checks the Cloud Storage fake and the Postgres helper with real clients, because other tests depend on them.

use serde_json::Value;
use tfchurn_testkit::*;

#[test]
fn real_terraform_locks_writes_and_reads_through_the_fake() {
    let gcs = Gcs::start();
    let configuration = r#"resource "null_resource" "hook" { triggers = { at = uuid() } }"#;
    let terraform = Terraform::new(configuration).with_gcs_backend(&gcs, "states", "app").init();
    terraform.apply().assert_contains("1 added, 0 changed, 0 destroyed");
    terraform.apply().assert_contains("1 added, 0 changed, 1 destroyed");

    let (locks, states): (Vec<_>, Vec<_>) =
        gcs.list_versions("states").into_iter().partition(|version| version.name.ends_with("lock"));
    assert_eq!(locks.iter().map(|lock| lock.deleted.is_some()).collect::<Vec<_>>(), [true; 3]);
    assert_eq!(states.iter().map(|state| state.deleted.is_some()).collect::<Vec<_>>(), [true, true, false]);

    gcs.put("states", "app/default.tflock", build_lock_json("OperationTypeApply", "someone@else", now_micros()));
    run_process(&mut terraform.build_command(&["plan"])).assert_exit_code(1).assert_contains("someone@else");
}

#[test]
fn pagination_lists_each_version_once() {
    let (gcs, versions) = (Gcs::start(), Recording::load("slow-apply").select_versions(PlanFormats::All));
    gcs.load_until("corpus", &versions, versions[20].created);
    gcs.set_page_sizes(&[3, 0, 1]);
    let (mut generations, mut token) = (Vec::new(), Some(String::new()));
    while let Some(next) = token {
        let page =
            http_get(&format!("{}/storage/v1/b/corpus/o?versions=true&pageToken={next}", gcs.get_url())).parse_json();
        generations.extend(page["items"].as_array().into_iter().flatten().map(|item| item["generation"].clone()));
        token = page["nextPageToken"].as_str().map(str::to_owned);
    }
    generations.sort_by_key(Value::to_string);
    assert_eq!(generations, versions[..=20].iter().map(|version| version.generation.to_string()).collect::<Vec<_>>());
}

#[test]
fn an_interrupted_download_fails_and_a_range_request_resumes_it() {
    let gcs = Gcs::start();
    gcs.load(
        "states",
        History::new("a/default").apply_replacements("module.m[0].null_resource.x[\"k\"]", 2).list_versions(),
    );
    gcs.fail_reads(".tfstate", InjectedFailure::Disconnect, 1);
    let url = format!("{}/storage/v1/b/states/o/a%2Fdefault.tfstate?alt=media", gcs.get_url());
    assert!(try_http_get(&url).is_none());
    let full_response = http_get(&url);
    assert_eq!(full_response.parse_json()["resources"][0]["module"], "module.m[0]");
    let range_response = send_request(get_http_client().get(&url).header("range", "bytes=10-")).unwrap();
    assert_eq!((range_response.status, &*range_response.body), (206, &full_response.body[10..]));
}

#[test]
fn postgres_keeps_its_rows_after_a_crash() {
    let mut postgres = Postgres::start();
    postgres.query("create table kept as select 42 as answer");
    postgres.restart();
    assert_eq!(postgres.query("select answer from kept"), "42");
}
