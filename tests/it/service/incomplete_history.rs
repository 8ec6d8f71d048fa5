//! Counts when versions are missing, copied or denied, and when logs are late or absent.

use itertools::Itertools;

use super::*;

fn list_state_generations(history: &History) -> Vec<i64> {
    history
        .list_versions()
        .iter()
        .filter(|version| version.name == history.get_object_name())
        .map(|version| version.generation)
        .collect()
}

fn get_counts(summary: &Value, address: &str) -> Value {
    let actual = find_resource(summary, STATE, address);
    json!([find_workspace(summary, STATE)["runs"], actual["replacements"], actual["streak"], actual["findings"]])
}

/// An apply log in which [`TOPIC`] is replaced under the same name, which leaves no trace in the state.
fn format_topic_log() -> String {
    format!(
        "{TOPIC}: Destroying... [id={TOPIC_ID}]\n{TOPIC}: Destruction complete after 1s\n{TOPIC}: Creating...\n\
         {TOPIC}: Creation complete after 2s [id={TOPIC_ID}]\n\n\
         Apply complete! Resources: 1 added, 0 changed, 1 destroyed.\n"
    )
}

/// Creates [`TOPIC`], then applies once a day without a state write. Returns the start of each of those applies.
fn apply_daily(run_count: usize) -> (History, Vec<i64>) {
    let mut history = History::starting_at("prod/default", now_micros() - 10 * DAY);
    history.set_instance(TOPIC, json!({"id": TOPIC_ID, "name": "events"})).apply();
    let starts = (0..run_count).map(|_| history.advance_clock(DAY).apply().clock - MINUTE).collect();
    (history, starts)
}

#[test]
fn runs_whose_versions_expired_unread_are_a_notice_and_keep_the_streak() {
    let mut history = build_recurring_history();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    scan_into_sqlite(&tfchurn).assert_success();
    gcs.load(BUCKET, history.apply_replacements(HOOK, 20).list_versions());
    gcs.expire(BUCKET, |version| version.name.ends_with(".tfstate") && version.deleted.is_some());
    let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
    assert_eq!(get_counts(&summary, HOOK), json!([25, 5, 5, ["recurring"]]));
    assert!(join_messages(&summary["notices"], STATE).starts_with("serials 7 to 25 were never read"), "{summary:#}");
}

#[test]
fn a_replacement_in_a_gap_counts_once_although_its_log_and_the_next_state_both_show_it() {
    let mut history = build_recurring_history();
    let old_id = history.state.instances[HOOK]["id"].as_str().unwrap().to_owned();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    scan_into_sqlite(&tfchurn).assert_success();
    history.apply_replacements(HOOK, 1);
    let new_id = history.state.instances[HOOK]["id"].as_str().unwrap();
    let log = format_topic_log().replace(TOPIC, HOOK).replacen(TOPIC_ID, &old_id, 1).replace(TOPIC_ID, new_id);
    gcs.load(BUCKET, [Version::new("logs/prod/6.log", history.clock - 30 * SECOND, log)]);
    gcs.load(BUCKET, history.set_instance(TOPIC, json!({"id": TOPIC_ID})).apply().list_versions());
    gcs.expire(BUCKET, |version| version.name.ends_with(".tfstate") && version.deleted.is_some());
    assert_eq!(get_hook_replacements(&scan_into_sqlite(&tfchurn).assert_success().parse_json()), 5);
}

#[test]
fn the_serials_of_the_local_backend_are_no_gap() {
    let (_gcs, tfchurn) = start_bucket(Recording::load("releases").select_versions(PlanFormats::None));
    assert!(!tfchurn.scan(&[SOURCE]).assert_success().stdout.contains("never read"));
}

/// Deletes every version and writes it again, object by object, as copying a backup into the bucket does.
fn restore_bucket(gcs: &Gcs, start: i64) {
    let originals =
        gcs.list_versions(BUCKET).into_iter().sorted_by_key(|version| (version.name.clone(), version.created));
    let copies = originals.zip(0..).map(|(original, index)| {
        let created = start + index * SECOND;
        Version {
            deleted: original.deleted.map(|_| created + SECOND),
            ..Version::new(&original.name, created, original.data)
        }
    });
    let copies = copies.collect_vec();
    gcs.expire(BUCKET, |_| true);
    gcs.load(BUCKET, copies);
}

#[test]
fn a_restored_bucket_is_not_counted_again_and_later_runs_are() {
    for is_compacted in [false, true] {
        let mut history = build_recurring_history();
        history.state.lineage = "second".into();
        history.apply_replacements(HOOK, 5);
        let (gcs, tfchurn) = start_bucket(history.list_versions());
        let expected = get_counts(&scan_into_sqlite(&tfchurn).assert_success().parse_json(), HOOK);
        assert_eq!(expected, json!([10, 8, 4, ["recurring"]]));
        if is_compacted {
            tfchurn.run(&["rekey"]).assert_success();
        }
        restore_bucket(&gcs, history.advance_clock(3 * HOUR).clock);
        assert_eq!(
            get_counts(&scan_into_sqlite(&tfchurn).assert_success().parse_json(), HOOK),
            expected,
            "compacted: {is_compacted}"
        );

        let restored_at = history.clock;
        let later = history
            .advance_clock(HOUR)
            .apply_replacements(HOOK, 1)
            .replace_instance(HOOK)
            .apply_without_lock()
            .list_versions();
        gcs.load(BUCKET, later.into_iter().filter(|version| version.created > restored_at));
        let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
        assert_eq!(get_counts(&summary, HOOK), json!([12, 10, 6, ["recurring"]]), "compacted: {is_compacted}");
    }
}

#[test]
fn a_restored_log_does_not_count_in_a_later_clean_run() {
    let (mut history, starts) = apply_daily(2);
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    gcs.load(BUCKET, [Version::new("logs/prod/1.log", starts[0] + MINUTE, format_topic_log())]);
    let expected = get_counts(&scan_into_sqlite(&tfchurn).assert_success().parse_json(), TOPIC);
    assert_eq!(expected, json!([3, 1, 0, []]));
    restore_bucket(&gcs, history.advance_clock(3 * HOUR).clock);
    assert_eq!(get_counts(&scan_into_sqlite(&tfchurn).assert_success().parse_json(), TOPIC), expected);
}

#[test]
fn new_states_under_repeated_serials_are_not_copies() {
    let mut history = History::new("prod/default");
    (0..4).for_each(|_| _ = history.replace_instance(HOOK).apply_without_lock());
    history.state.serial = 1;
    (0..3).for_each(|_| _ = history.replace_instance(HOOK).apply_without_lock());
    let (_gcs, tfchurn) = start_bucket(history.list_versions());
    assert_eq!(
        get_hook_replacements(&tfchurn.scan(&[SOURCE]).assert_success().parse_json()),
        5,
        "the forced write itself is not compared"
    );
}

fn deny_generation(gcs: &Gcs, generation: i64, status: u16) {
    gcs.inject_failures(move |request| {
        (request.query.get("generation")? == &generation.to_string()).then_some(InjectedFailure::Status(status))
    });
}

#[test]
fn a_denied_old_version_blocks_no_later_one_and_costs_one_request_a_pass() {
    for status in [400, 403] {
        let mut history = build_recurring_history();
        history.apply_replacements(HOOK, 3);
        let (gcs, tfchurn) = start_bucket(history.list_versions());
        deny_generation(&gcs, list_state_generations(&history)[2], status);
        let summary = scan_into_sqlite(&tfchurn).assert_exit_code(2).parse_json();
        assert_eq!(get_counts(&summary, HOOK), json!([8, 6, 6, ["recurring"]]), "{status}");
        assert!(join_messages(&summary["problems"], STATE).contains("generation"), "{summary:#}");

        gcs.take_traffic();
        scan_into_sqlite(&tfchurn).assert_exit_code(2);
        assert_eq!(gcs.take_traffic().count_requests(Operation::Read), 1, "{status}");
        gcs.clear_failures();
        assert_eq!(get_hook_replacements(&scan_into_sqlite(&tfchurn).assert_success().parse_json()), 7, "{status}");
    }
}

#[test]
fn a_stored_version_that_is_denied_later_does_not_block_a_reread() {
    let mut history = build_recurring_history();
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    scan_into_sqlite(&tfchurn).assert_success();
    deny_generation(&gcs, list_state_generations(&history)[2], 403);
    gcs.load(BUCKET, history.apply_replacements(HOOK, 2).list_versions());
    tfchurn.run(&["reread", SOURCE]).assert_success();
    assert_eq!(
        get_counts(&scan_into_sqlite(&tfchurn).assert_success().parse_json(), HOOK),
        json!([7, 6, 6, ["recurring"]])
    );
}

#[test]
fn logs_count_however_late_they_are_uploaded() {
    let (history, starts) = apply_daily(3);
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    for (start, delay) in starts.iter().zip([7 * HOUR, 20 * HOUR, 5 * DAY]) {
        gcs.load(BUCKET, [Version::new(&format!("logs/prod/{start}.log"), start + delay, format_topic_log())]);
    }
    let summary = tfchurn.scan(&[SOURCE]).assert_success().parse_json();
    assert_eq!((get_counts(&summary, TOPIC), &summary["notices"]), (json!([4, 3, 3, ["recurring"]]), &json!([])));
}

#[test]
fn ambiguous_logs_are_a_notice_and_are_not_matched() {
    let (history, starts) = apply_daily(3);
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    gcs.load(
        BUCKET,
        (0..3).map(|run| Version::new(&format!("logs/prod/{run}.log"), starts[2] + DAY + run, format_topic_log())),
    );
    let summary = tfchurn.scan(&[SOURCE]).assert_success().parse_json();
    assert_eq!(get_replacement_count(&summary, STATE, TOPIC), 1);
    assert_eq!(join_messages(&summary["notices"], "logs/prod/").matches("cannot be matched to one run").count(), 2);
}

#[test]
fn a_planned_replacement_is_unconfirmed_until_a_log_shows_it() {
    let (history, starts) = apply_daily(3);
    let (gcs, tfchurn) = start_bucket(history.list_versions());
    for start in &starts {
        let plan =
            format_replacement_plan(TOPIC, TOPIC_ID, "will be replaced due to changes in replace_triggered_by", "");
        gcs.load(BUCKET, [Version::new(&format!("plans/prod/{start}.txt"), start - MINUTE, plan)]);
    }
    let get_split_counts = || {
        let topic = find_resource(&scan_into_sqlite(&tfchurn).assert_success().parse_json(), STATE, TOPIC).clone();
        json!([topic["replacements"], topic["unconfirmed_replacements"], topic["streak"], topic["findings"]])
    };
    assert_eq!(get_split_counts(), json!([0, 3, 3, ["recurring"]]));
    let table = tfchurn
        .run(&["scan", SOURCE])
        .assert_contains("Replacement planned in 3 runs in a row")
        .assert_contains("3 planned");
    assert!(!table.stdout.contains("Replaced in"), "{table}");

    gcs.load(BUCKET, [Version::new("logs/prod/last.log", starts[2] + MINUTE, format_topic_log())]);
    assert_eq!(get_split_counts(), json!([1, 2, 3, ["recurring"]]));
    let plan = format!("{SOURCE}/plans/prod/{}.txt", starts[2]);
    tfchurn
        .run(&["explain", &plan, "--database", &tfchurn.get_sqlite_url()])
        .assert_contains("Replacement was planned in 3 earlier runs");
    tfchurn.run(&["rekey"]).assert_success();
    assert_eq!(get_split_counts(), json!([1, 2, 3, ["recurring"]]), "after compaction");
}
