//! Stored records that cannot be decoded, and the migration of the released format.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use flate2::read::GzDecoder;

use super::*;

/// Runs `corruption_sql` on the records of [`STATE_URL`]. Asserts that only that workspace has a problem after its
/// next apply, and that `reread` repairs it. `{workspace_id}` in `corruption_sql` is replaced by the workspace's id.
fn assert_reread_repairs(config: &str, corruption_sql: &str) {
    let (mut history, plans) = build_expired_history();
    let mut other_history = build_other_history();
    history.apply_replacements(HOOK, 3);
    let (gcs, tfchurn) = start_bucket([history.list_versions(), other_history.list_versions(), plans].concat());
    let tfchurn = tfchurn.with_config(config);
    let get_counts = |summary: &Value| (get_hook_replacements(summary), get_planned_replacements(summary, STATE));
    assert_eq!(get_counts(&scan_into_sqlite(&tfchurn).assert_success().parse_json()), (2, EXPIRED_PLAN_COUNT));

    let workspace_id = format!("(SELECT id FROM workspaces WHERE state = '{STATE_URL}')");
    assert_ne!(execute_sql(&tfchurn, &corruption_sql.replace("{workspace_id}", &workspace_id)), 0);
    gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());
    // The second scan finds no new version of the corrupted workspace, and must still report it.
    for other_count in [2, 3] {
        gcs.load(BUCKET, other_history.apply_replacements(HOOK, 1).list_versions());
        let summary = scan_into_sqlite(&tfchurn).assert_exit_code(2).parse_json();
        let problems = &summary["problems"];
        assert!(join_messages(problems, STATE_URL).contains("reread"), "{problems:#}");
        assert!(problems.as_array().unwrap().iter().all(|problem| problem["object"] == STATE_URL), "{problems:#}");
        assert_eq!(get_replacement_count(&summary, OTHER_STATE, HOOK), other_count);
        let (hook_count, planned_count) = get_counts(&summary);
        assert!(hook_count >= 2 && planned_count == EXPIRED_PLAN_COUNT, "{hook_count} and {planned_count} planned");
    }

    tfchurn.run(&["reread", STATE_URL]).assert_success();
    let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
    assert_eq!(get_counts(&summary), (3, EXPIRED_PLAN_COUNT));
    assert_eq!(find_workspace(&summary, STATE)["runs"], EXPIRED_PLAN_COUNT + 5);
}

#[test]
fn corrupted_state_facts_are_a_problem_until_reread() {
    assert_reread_repairs(
        "{}",
        "UPDATE state_versions SET facts = x'c1c1c1' WHERE workspace_id = {workspace_id}
         AND created_at = (SELECT MAX(created_at) FROM state_versions WHERE workspace_id = {workspace_id})",
    );
}

#[test]
fn a_corrupted_plan_record_is_a_problem_until_reread() {
    assert_reread_repairs(
        "{}",
        "UPDATE plans SET record = x'c1c1c1' WHERE id = (SELECT MIN(id) FROM plans WHERE workspace_id = {workspace_id})",
    );
}

#[test]
fn corrupted_totals_are_a_problem_until_reread() {
    assert_reread_repairs(
        SHORT_RETENTION,
        "UPDATE workspace_records SET record = x'c1c1c1' WHERE kind = 'totals' AND workspace_id = {workspace_id}",
    );
}

#[test]
fn reread_gives_a_notice_if_the_source_cannot_replace_a_corrupted_record() {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    scan_into_sqlite(&tfchurn).assert_success();
    gcs.expire(BUCKET, |version| version.deleted.is_some());
    let middle_version = "SELECT created_at FROM state_versions ORDER BY created_at LIMIT 1 OFFSET 3";
    execute_sql(
        &tfchurn,
        &format!("UPDATE state_versions SET facts = x'0200c1' WHERE created_at = ({middle_version})"),
    );
    tfchurn.run(&["reread"]).assert_success();
    for _ in 0..2 {
        let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
        assert!(join_messages(&summary["notices"], STATE_URL).contains("counts may be low"), "{summary:#}");
    }
}

#[test]
fn a_corrupted_checkpoint_does_not_change_the_result() {
    let mut history = History::starting_at("prod/default", now_micros() - 2 * DAY);
    let (gcs, tfchurn) = start_bucket(history.apply_replacements(HOOK, 450).list_versions());
    scan_into_sqlite(&tfchurn).assert_success();
    assert_eq!(execute_sql(&tfchurn, "UPDATE workspace_records SET record = x'c1c1c1' WHERE kind = 'checkpoint'"), 1);
    gcs.load(BUCKET, history.apply_replacements(HOOK, 1).list_versions());

    let summary = scan_into_sqlite(&tfchurn).assert_success().parse_json();
    assert_eq!(get_hook_replacements(&summary), 450);
    assert_same_workspaces(&summary, &tfchurn.scan(&[SOURCE]).assert_success().parse_json(), "corrupted checkpoint");
}

fn read_released_file(name: &str) -> Vec<u8> {
    fs::read(get_fixtures_directory().join("released/38cc3b5").join(name)).unwrap()
}

fn decompress_released_file(name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(&read_released_file(name)[..]).read_to_end(&mut bytes).unwrap();
    bytes
}

/// Runs `report` as the first command on a released database, and asserts that it covers every workspace.
fn assert_report_covers_released_workspaces(tfchurn: &Tfchurn, database_url: &str) {
    // The keys are `STATE` for a workspace and `STATE ADDRESS` for a resource.
    let totals: Value = serde_json::from_slice(&read_released_file("totals.json")).unwrap();
    let workspace_count = totals.as_object().unwrap().keys().filter(|key| !key.contains(' ')).count();
    let output = tfchurn.run(&["report", "--format", "json", "--database", database_url]);
    let report = output.assert_success().assert_contains("state/token-in-triggers/default.tfstate").parse_json();
    assert_eq!(report["workspaces"], workspace_count);
}

#[test]
fn a_released_sqlite_database_has_a_report_before_any_scan_and_no_v1_table() {
    let tfchurn = Tfchurn::new();
    tfchurn.write_file("tfchurn.db", decompress_released_file("sqlite.db.gz"));
    assert_report_covers_released_workspaces(&tfchurn, &tfchurn.get_sqlite_url());
    assert_eq!(count_rows(&tfchurn, "sqlite_master WHERE tbl_name GLOB 'v1_*'"), 0);
}

#[test]
fn a_released_postgres_database_has_a_report_before_any_scan_and_no_v1_table() {
    let postgres = Postgres::start();
    // `psql` may run as another user, so the dump must be world-readable.
    let dump = tempfile::NamedTempFile::new().unwrap();
    fs::write(&dump, decompress_released_file("postgres.sql.gz")).unwrap();
    fs::set_permissions(&dump, fs::Permissions::from_mode(0o644)).unwrap();
    postgres.query(&format!("\\i {}", dump.path().display()));

    assert_report_covers_released_workspaces(&Tfchurn::new(), &postgres.get_url());
    assert_eq!(postgres.query("SELECT tablename FROM pg_tables WHERE starts_with(tablename, 'v1_')"), "");
}
