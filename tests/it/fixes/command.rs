//! `tfchurn fix` through the binary.

use itertools::Itertools;
use serde_json::{Value, json};
use tfchurn_testkit::*;

use super::{parse_keys, parse_moves};

const STATE: &str = "gs://states/app.tfstate";
const TEAMS: [&str; 3] = ["api", "data", "web"];

/// Returns a state with one instance for each of `instances`. `#` in `address` stands for the index.
fn make_state(address: &str, instances: impl IntoIterator<Item = Value>) -> State {
    let add_instance = |state: State, (index, attributes): (usize, Value)| {
        state.with_instance(&address.replace('#', &index.to_string()), attributes)
    };
    instances.into_iter().enumerate().fold(State::new("lineage"), add_instance)
}

fn make_named_state(address: &str, names: &[&str]) -> State {
    make_state(address, names.iter().map(|name| json!({"name": name})))
}

/// Returns the state after `edit` has changed the instances of its first resource.
fn edit_instances(state: &State, edit: impl Fn(&mut Vec<Value>)) -> String {
    let mut document: Value = serde_json::from_slice(&state.to_bytes()).unwrap();
    edit(document["resources"][0]["instances"].as_array_mut().unwrap());
    document.to_string()
}

fn run_fix(state: impl AsRef<[u8]>, args: &[&str]) -> Output {
    Tfchurn::new().run_with_stdin(&[&["fix", "-"], args].concat(), state)
}

fn select_keys(instances: impl IntoIterator<Item = Value>) -> Vec<String> {
    parse_keys(&run_fix(make_state("a_thing.b[#]", instances).to_bytes(), &["a_thing.b"]).stdout)
}

/// Each `name` stays with its index, while the values of `team` shift.
fn make_shifted_history() -> History {
    let mut history = History::new("app");
    for teams in [&TEAMS[1..], &TEAMS] {
        for (index, (team, name)) in teams.iter().zip(["ash", "birch", "cedar"]).enumerate() {
            history.set_instance(&format!("a_thing.b[{index}]"), json!({"name": name, "team": team}));
        }
        history.apply();
    }
    history
}

#[test]
fn prints_the_blocks_of_the_example_history() {
    let tfchurn = Tfchurn::new();
    let mut command = tfchurn.build_command(&[
        "fix",
        "examples/history/state/subnet-index-shift/default.tfstate",
        "module.project.google_compute_subnetwork_iam_member.network_user",
    ]);
    let output = run_process(command.current_dir(env!("CARGO_MANIFEST_DIR"))).assert_success();
    assert_eq!(output.stderr, "");
    assert_eq!(parse_keys(&output.stdout), ["api", "batch", "data", "edge", "gke", "ml", "shop", "web"]);
    insta::assert_snapshot!("example", output.stdout);
}

#[test]
fn earlier_versions_select_the_key_where_they_can_be_listed() {
    let (gcs, mut history) = (Gcs::start(), make_shifted_history());
    gcs.load("states", history.apply_replacements("null_resource.other", 3).list_versions());
    let tfchurn = Tfchurn::with_emulator(&gcs);
    let run_with = |flags: &[&str]| tfchurn.run(&[&["fix", STATE, "a_thing.b"], flags].concat()).assert_success();
    assert_eq!(parse_keys(&run_with(&[]).stdout), TEAMS);
    assert_eq!(parse_keys(&run_with(&["--key", "name"]).stdout), ["ash", "birch", "cedar"]);

    for version in history.list_versions() {
        tfchurn.write_file(&format!("copy/{}#{}", version.name, version.generation), &version.data);
    }
    assert_eq!(parse_keys(&tfchurn.run(&["fix", "copy/app.tfstate", "a_thing.b"]).assert_success().stdout), TEAMS);

    gcs.inject_failures(|request| (request.operation == Operation::List).then_some(InjectedFailure::Status(403)));
    assert_eq!(
        parse_keys(&run_with(&[]).assert_contains("without earlier versions").stdout),
        ["ash", "birch", "cedar"]
    );
}

#[test]
fn reads_a_bounded_number_of_versions() {
    let (gcs, mut history) = (Gcs::start(), make_shifted_history());
    gcs.load("states", history.apply_replacements("null_resource.other", 60).list_versions());
    Tfchurn::with_emulator(&gcs).run(&["fix", STATE, "a_thing.b"]).assert_success();
    assert_eq!(gcs.take_traffic().count_requests(Operation::Read), 21);
}

#[test]
fn an_apply_in_progress_is_an_error_and_a_plan_is_not() {
    for (operation, status) in [("OperationTypeApply", 2), ("OperationTypePlan", 0)] {
        let (gcs, mut history) = (Gcs::start(), make_shifted_history());
        gcs.load("states", history.hold_lock(operation).list_versions());
        let tfchurn = Tfchurn::with_emulator(&gcs);
        tfchurn.write_file("terraform.tfstate", history.state.to_bytes());
        tfchurn.write_file(".terraform.tfstate.lock.info", build_lock_json(operation, "ci@runner", now_micros()));
        for state in [STATE, "terraform.tfstate"] {
            let output = tfchurn.run(&["fix", state, "a_thing.b"]).assert_exit_code(status);
            assert_eq!(output.stderr.contains("apply is in progress") && output.stdout.is_empty(), status == 2);
        }
    }
}

#[test]
fn computed_attributes_are_never_keys() {
    let make_account = |team: &str| {
        let email = format!("{team}@p.iam.example.com");
        json!({"account_id": team, "email": email, "name": format!("projects/p/accounts/{email}"), "etag": team})
    };
    assert_eq!(select_keys(TEAMS.map(make_account)), TEAMS);
    let make_folder = |(team, number): (&str, u64)| json!({"display_name": team, "name": format!("folders/{number}")});
    assert_eq!(select_keys([("api", 482_913_770_125), ("web", 771_204_958_316)].map(make_folder)), ["api", "web"]);
    assert_eq!(select_keys(["one", "two"].map(|id| json!({"id": id, "etag": id}))), ["KEY_OF_0", "KEY_OF_1"]);

    let state = make_state("a_thing.b[#]", TEAMS.map(make_account)).to_bytes();
    run_fix(&state, &["a_thing.b", "--key", "etag"])
        .assert_exit_code(2)
        .assert_contains("plan time")
        .assert_contains("`account_id`");
    run_fix(&state, &["a_thing.b", "--key", "nmae"])
        .assert_exit_code(2)
        .assert_contains("no such")
        .assert_contains("`account_id`");
}

#[test]
fn a_value_made_from_the_index_is_the_last_choice() {
    let make_machine =
        |(index, team): (usize, &&str)| json!({"name": format!("vm-{}", index + 1), "labels": {"team": team}});
    assert_eq!(select_keys(TEAMS.iter().enumerate().map(make_machine)), TEAMS);
    run_fix(make_named_state("a_thing.b[#]", &["vm-0", "vm-1"]).to_bytes(), &["a_thing.b"])
        .assert_success()
        .assert_contains("from the index");
}

#[test]
fn resource_paths_and_name_tags_give_bare_names() {
    assert_eq!(select_keys(TEAMS.map(|team| json!({"topic": format!("projects/p/topics/{team}")}))), TEAMS);
    assert_eq!(select_keys(TEAMS.map(|team| json!({"bucket": format!("b/{team}")}))), TEAMS);
    assert_eq!(select_keys(TEAMS.map(|team| json!({"tags": {"Name": team}}))), TEAMS);
}

#[test]
fn two_attributes_are_combined_when_each_repeats() {
    let pairs = ["ann/reader", "ann/writer", "bob/reader"];
    assert_eq!(select_keys(pairs.map(|pair| json!({"member": pair[..3], "role": pair[4..]}))), pairs);
}

#[test]
fn secrets_are_not_printed_with_or_without_the_key_flag() {
    let secrets = ["canary-one", "canary-two"];
    let make_user = |secret: &str| json!({"name": secret, "email": format!("{secret}@example.com")});
    let marked = edit_instances(&make_state("a_thing.b[#]", secrets.map(make_user)), |instances| {
        instances[1]["sensitive_attributes"] = json!([[{"type": "get_attr", "value": "name"}]]);
    });
    let make_bytes = |address, make: fn(&str) -> Value| make_state(address, secrets.map(make)).to_bytes();
    for (state, address, attribute) in [
        (marked.clone().into_bytes(), "a_thing.b", "name"),
        (marked.into_bytes(), "a_thing.b", "email"),
        (make_bytes("a_thing.b[#]", |secret| json!({"password": secret, "id": secret})), "a_thing.b", "password"),
        (make_bytes("a_thing.b[#]", |secret| json!({"token": secret, "name": secret})), "a_thing.b", "name"),
        (make_bytes("a_thing.b[#]", |secret| json!({"content": secret})), "a_thing.b", "content"),
        (make_bytes("a_thing.b[#]", |secret| json!({"name": format!("ghp_{secret}")})), "a_thing.b", "name"),
        (make_bytes("a_secret.b[#]", |secret| json!({"data": {"username": secret}})), "a_secret.b", "data.username"),
        (
            make_bytes("random_string.b[#]", |secret| json!({"id": secret, "result": secret})),
            "random_string.b",
            "result",
        ),
    ] {
        for args in [&[address][..], &[address, "--key", attribute]] {
            let output = run_fix(&state, args).assert_exit_code(2);
            assert!(
                !output.join_streams().contains("canary") && !output.stdout.contains("\"KEY_OF"),
                "{args:?}: {output}"
            );
        }
    }
}

#[test]
fn duplicates_get_placeholders_and_gaps_get_no_block() {
    let duplicated = make_named_state("a_thing.b[#]", &["api", "data", "data", "web"]);
    let output =
        run_fix(duplicated.to_bytes(), &["a_thing.b"]).assert_exit_code(2).assert_contains("an apply stopped partway");
    assert_eq!(parse_keys(&output.stdout), ["api", "KEY_OF_1", "KEY_OF_2", "web"]);

    let with_gap = edit_instances(&duplicated, |instances| drop(instances.remove(1)));
    let output = run_fix(with_gap, &["a_thing.b"]).assert_success().assert_contains("Some indexes have no instance");
    assert_eq!(parse_moves(&output.stdout)[1], r#"a_thing.b[2] -> a_thing.b["data"]"#);
}

#[test]
fn a_key_never_targets_an_occupied_address() {
    let half_moved =
        make_named_state("a_thing.b[#]", &TEAMS).with_instance("a_thing.b[\"web\"]", json!({"name": "web"}));
    assert_eq!(
        parse_keys(&run_fix(half_moved.to_bytes(), &["a_thing.b"]).assert_exit_code(2).stdout),
        ["api", "data", "KEY_OF_2"]
    );
    let chained = make_named_state("a_thing.b[\"#\"]", &["1", "80"]);
    assert_eq!(parse_keys(&run_fix(chained.to_bytes(), &["a_thing.b"]).assert_exit_code(2).stdout), ["KEY_OF_0", "80"]);
}

#[test]
fn tainted_and_deposed_instances_are_noted() {
    let state = edit_instances(&make_named_state("a_thing.b[#]", &TEAMS), |instances| {
        instances[0]["status"] = json!("tainted");
        instances.push(json!({"index_key": 1, "deposed": "0a1b2c3d", "attributes": {"name": "old"}}));
    });
    let output = run_fix(state, &["a_thing.b"]).assert_success();
    assert_eq!(
        parse_keys(
            &output
                .assert_contains("tainted: `a_thing.b[0]`")
                .assert_contains("deposed objects of `a_thing.b[1]`")
                .stdout
        ),
        TEAMS
    );
}

#[test]
fn a_single_instance_gets_its_best_name() {
    let state = make_state("a_thing.b[#]", [json!({"project": "acme", "name": "acme-api"})]);
    assert_eq!(
        parse_keys(
            &run_fix(state.to_bytes(), &["a_thing.b"]).assert_success().assert_contains("With one instance").stdout
        ),
        ["acme-api"]
    );
}

#[test]
fn an_address_may_have_an_index_or_name_a_resource_of_the_module() {
    let state = make_named_state("module.env[\"a.b\"].module.team[#].a_thing.b[0]", &TEAMS).to_bytes();
    for suffix in ["", "[1]", "[*]", "[1].a_thing.b[0]"] {
        let output = run_fix(&state, &[&format!("module.env[\"a.b\"].module.team{suffix}")]).assert_success();
        let expected = r#"module.env["a.b"].module.team[2] -> module.env["a.b"].module.team["web"]"#;
        assert_eq!(parse_moves(&output.stdout)[2], expected, "{suffix}");
    }
}

#[test]
fn related_blocks_are_named_and_not_moved() {
    let mut state = make_named_state("module.one.a_thing.b[#]", &TEAMS);
    for address in ["module.one.a_thing.c[#]", "module.two.a_thing.b[#]"] {
        state.instances.extend(make_named_state(address, &TEAMS).instances);
    }
    let output = run_fix(state.to_bytes(), &["module.one.a_thing.b"]).assert_success();
    assert_eq!(
        parse_keys(&output.assert_contains("`module.one.a_thing.c`").assert_contains("`module.two.a_thing.b`").stdout),
        TEAMS
    );
}

#[test]
fn a_wrong_address_names_the_cause() {
    let state = make_named_state("module.m.a_thing.counted[#]", &TEAMS)
        .with_instance("a_thing.named[\"api\"]", json!({"name": "api"}))
        .with_instance("a_thing.named[\"7\"]", json!({"name": "seven"}))
        .with_instance("a_thing.ports[\"443\"]", json!({"port": 443}))
        .with_instance("a_thing.single", json!({"name": "api"}));
    for (address, expected) in [
        ("a_thing.counted", "\n  module.m.a_thing.counted"),
        ("module.m[\"x\"].a_thing.counted", "no managed instance"),
        ("a_thing.single", "has no `count`"),
        ("a_thing.named", "already keyed"),
        ("a_thing.ports", "already keyed"),
        ("a_thing.named[api]", "single quotes"),
        ("", "not the address"),
    ] {
        assert_eq!(run_fix(state.to_bytes(), &[address]).assert_exit_code(2).assert_contains(expected).stdout, "");
    }
}

#[test]
fn accepts_the_encodings_of_powershell_and_gzip() {
    let text = String::from_utf8(make_named_state("a_thing.b[#]", &TEAMS).to_bytes()).unwrap();
    let with_mark = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = with_mark.encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    for bytes in [with_mark.into_bytes(), utf16, gzip(text.as_bytes())] {
        let output = run_fix(bytes, &["a_thing.b"]).assert_success();
        assert!(output.stdout.starts_with("# For the state on standard input at serial 1 "), "{output}");
        assert_eq!(parse_keys(&output.stdout), TEAMS);
    }
}

#[test]
fn an_unreadable_state_names_the_cause() {
    for (content, expected) in [
        (r#"{"serial": 1, "lineage": "l", "encrypted_data": "CANARY", "encryption_version": "v0"}"#, "tofu state pull"),
        (r#"{"version": 4, "serial": 1, "resources": [{"name": "CANARY"#, "truncated"),
        ("No changes. Your infrastructure matches the configuration.\n", "tfchurn explain"),
        ("", "empty"),
    ] {
        assert_no_secret(
            content,
            &run_fix(content, &["a_thing.b"]).assert_exit_code(2).assert_contains(expected).join_streams(),
        );
    }
    let (gcs, mut history) = (Gcs::start(), make_shifted_history());
    gcs.load("states", history.apply().list_versions());
    gcs.delete("states", "app.tfstate");
    for (state, expected) in [(STATE, "no such object"), ("missing.tfstate", "no such file"), (".", "directory")] {
        assert_eq!(
            Tfchurn::with_emulator(&gcs)
                .run(&["fix", state, "a_thing.b"])
                .assert_exit_code(2)
                .assert_contains(expected)
                .stdout,
            ""
        );
    }
}
