//! The terms of docs/counting.md, one test each, from state text to the summary.

use serde_json::json;
use tfchurn_analysis::facts::Millis;
use tfchurn_analysis::history::compact;
use tfchurn_analysis::model::Finding;
use tfchurn_analysis::policy::{Age, Retention, Thresholds};

use super::builder::{APPLY, HistoryBuilder, Instance, PLAN, make_instance};
use super::{UNBOUNDED, analyze_store};

fn make_job(id: u32) -> Instance {
    make_instance("null_resource.job", json!({"id": id.to_string()}))
}

fn make_topic(name: &str) -> Instance {
    make_instance("google_pubsub_topic.t", json!({"id": format!("projects/p/topics/{name}"), "name": name}))
}

impl HistoryBuilder {
    /// Adds one apply for each of `ids`, after which the job has that id.
    fn apply_jobs(&mut self, ids: impl IntoIterator<Item = u32>) -> &mut Self {
        ids.into_iter().for_each(|id| _ = self.apply(&[make_job(id)]));
        self
    }

    fn add_clean_runs(&mut self, run_count: usize) -> &mut Self {
        (0..run_count).for_each(|_| _ = self.run_command(APPLY, &[]));
        self
    }

    /// The address, replacements, streak and findings of each resource.
    fn format_counts(&self) -> Vec<String> {
        let resources = self.summarize().resources.into_iter();
        resources.map(|r| format!("{} {} {} {:?}", r.address, r.replacements, r.streak, r.findings)).collect()
    }
}

#[test]
fn recurring_starts_at_three_and_takes_three_clean_runs_to_end() {
    let mut history = HistoryBuilder::new();
    assert_eq!(history.apply_jobs(1..=3).format_counts(), ["null_resource.job 2 2 []"]);
    assert_eq!(history.apply_jobs([4]).format_counts(), ["null_resource.job 3 3 [Recurring]"]);
    assert_eq!(history.add_clean_runs(2).format_counts(), ["null_resource.job 3 0 [Recurring]"]);
    assert_eq!(history.add_clean_runs(1).format_counts(), ["null_resource.job 3 0 []"]);
    assert_eq!(history.summarize().runs, 7);
    assert_eq!(history.summarize().resources[0].last_replacement.as_ref().unwrap().who.as_deref(), Some("ci@runner"));
}

#[test]
fn on_and_off_is_frequent_until_it_leaves_the_window() {
    let mut history = HistoryBuilder::new();
    assert_eq!(
        history.apply_jobs(1..=2).add_clean_runs(1).apply_jobs([3]).format_counts(),
        ["null_resource.job 2 1 []"]
    );
    assert_eq!(history.add_clean_runs(1).apply_jobs([4]).format_counts(), ["null_resource.job 3 1 [Frequent]"]);
    for edit in 0..18 {
        history.apply(&[
            make_job(4),
            make_instance("google_pubsub_topic.t", json!({"id": "t", "labels": {"n": edit + 1}})),
        ]);
    }
    assert_eq!(history.format_counts(), ["null_resource.job 3 0 []"]);
}

#[test]
fn a_fixed_fault_is_not_frequent_for_a_declined_apply_in_its_past() {
    assert_eq!(
        HistoryBuilder::new().apply_jobs(1..=4).add_clean_runs(1).apply_jobs(5..=6).add_clean_runs(3).format_counts(),
        ["null_resource.job 5 0 []"]
    );
}

#[test]
fn a_run_counts_only_once_its_lock_has_ended() {
    let mut history = HistoryBuilder::new();
    history.apply_jobs(1..=2).store.locks.last_mut().unwrap().ended = None;
    assert_eq!((history.summarize().runs, history.format_counts().len()), (1, 0));
    assert_eq!(history.summarize().lock.unwrap().operation, "apply");
}

#[test]
fn absent_and_back_is_a_replacement_within_one_apply_only() {
    assert_eq!(
        HistoryBuilder::new().apply(&[make_topic("a")]).run_command(APPLY, &[&[], &[make_topic("a")]]).format_counts(),
        ["google_pubsub_topic.t 1 1 []"]
    );
    assert_eq!(HistoryBuilder::new().apply_jobs([1]).apply(&[]).apply_jobs([2]).format_counts(), [""; 0]);
}

#[test]
fn a_deposed_object_shows_a_replacement_even_when_the_new_one_is_identical() {
    let deposed = ("google_pubsub_topic.t".to_owned(), make_topic("a").1, json!({"deposed": "0000abcd"}));
    let mut history = HistoryBuilder::new();
    assert_eq!(
        history.apply(&[make_topic("a")]).apply(&[make_topic("a"), deposed]).format_counts(),
        ["google_pubsub_topic.t 1 1 []"]
    );
    assert_eq!(history.apply(&[make_topic("a")]).format_counts(), ["google_pubsub_topic.t 1 0 []"]);
}

#[test]
fn a_taint_that_comes_or_goes_is_a_replacement_only_in_an_apply() {
    let make_tainted = || ("google_pubsub_topic.t".to_owned(), make_topic("a").1, json!({"status": "tainted"}));
    assert_eq!(
        HistoryBuilder::new().apply(&[make_tainted()]).apply(&[make_topic("a")]).format_counts(),
        ["google_pubsub_topic.t 1 1 []"]
    );
    assert_eq!(
        HistoryBuilder::new().apply(&[make_tainted()]).run_command("untaint", &[&[make_topic("a")]]).format_counts(),
        [""; 0]
    );
    assert_eq!(
        HistoryBuilder::new().apply(&[make_topic("a")]).apply(&[make_tainted()]).format_counts(),
        ["google_pubsub_topic.t 1 1 []"]
    );
    assert_eq!(
        HistoryBuilder::new().apply(&[make_topic("a")]).run_command("taint", &[&[make_tainted()]]).format_counts(),
        [""; 0]
    );
}

#[test]
fn a_pushed_copy_replaces_nothing_with_or_without_its_lock() {
    assert_eq!(
        HistoryBuilder::new().apply_jobs(1..=2).run_command("state-push", &[&[make_job(1)]]).format_counts(),
        ["null_resource.job 1 1 []"]
    );
    let mut unlocked = HistoryBuilder::new();
    unlocked.write_state(&[make_job(1)]).write_state(&[make_job(2)]).serial = 0;
    assert_eq!(unlocked.write_state(&[make_job(1)]).summarize().replacements, 1);
}

#[test]
fn a_new_lineage_resets_streaks() {
    let mut history = HistoryBuilder::new();
    history.apply_jobs(1..=4).lineage = "second".into();
    assert_eq!(history.apply_jobs(5..=6).format_counts(), ["null_resource.job 4 1 []"]);
}

#[test]
fn history_follows_a_move_even_when_a_new_resource_takes_the_old_name() {
    let moved = make_instance("null_resource.moved", json!({"id": "3"}));
    assert_eq!(
        HistoryBuilder::new().apply_jobs(1..=3).apply(&[moved, make_job(9)]).format_counts(),
        ["null_resource.moved 2 0 []"]
    );
}

#[test]
fn deleting_a_resource_ends_its_finding_and_keeps_its_count() {
    assert_eq!(HistoryBuilder::new().apply_jobs(1..=4).apply(&[]).format_counts(), ["null_resource.job 3 0 []"]);
    assert_eq!(
        HistoryBuilder::new().apply_jobs(1..=4).run_command("state-rm", &[&[]]).summarize().resources[0].findings,
        []
    );
}

#[test]
fn each_provider_shows_a_replacement_and_hides_its_look_alike() {
    let cases = [
        (
            "google_pubsub_topic.r",
            json!({"id": "projects/p/topics/a", "name": "a"}),
            json!({"id": "projects/p/topics/b", "name": "b"}),
            1,
        ),
        (
            "google_pubsub_topic.r",
            json!({"id": "a", "name": "a", "ttl": "1s"}),
            json!({"id": "projects/p/topics/a", "name": "a", "ttl": "2s"}),
            0,
        ),
        ("google_dataflow_job.r", json!({"id": "1", "job_id": "1"}), json!({"id": "2", "job_id": "2"}), 0),
        (
            "google_compute_firewall.r",
            json!({"creation_timestamp": ""}),
            json!({"creation_timestamp": "2024-01-01T00:00:00Z"}),
            0,
        ),
        (
            "google_compute_firewall.r",
            json!({"creation_timestamp": "2024-01-01T01:00:00+01:00"}),
            json!({"creation_timestamp": "2024-01-01T00:00:00Z"}),
            0,
        ),
        ("google_bigtable_table.r", json!({"instance_id": "a"}), json!({"instance_id": "b"}), 0),
        ("google_compute_instance.r", json!({"instance_id": "1"}), json!({"instance_id": "2"}), 1),
        ("random_password.r", json!({"id": "none", "result": "a"}), json!({"id": "none", "result": "b"}), 1),
        ("random_shuffle.r", json!({"id": "-", "result": ["a", "b"]}), json!({"id": "-", "result": ["b", "a"]}), 1),
        ("aws_instance.r", json!({"id": "i-01"}), json!({"id": "i-02"}), 1),
        ("aws_iam_role.r", json!({"id": "r", "unique_id": "A"}), json!({"id": "r", "unique_id": "B"}), 1),
        ("aws_route53_record.r", json!({"id": "Z_a_A", "type": "A"}), json!({"id": "Z_a_CNAME", "type": "CNAME"}), 0),
        (
            "azurerm_subnet.r",
            json!({"id": "/subscriptions/s/a", "name": "a"}),
            json!({"id": "/subscriptions/s/b", "name": "b"}),
            1,
        ),
        (
            "azurerm_subnet.r",
            json!({"id": "/subscriptions/s/rg/a", "group": "rg"}),
            json!({"id": "/subscriptions/s/RG/a", "group": "RG"}),
            0,
        ),
        ("kubernetes_job_v1.r", json!({"metadata": [{"uid": "1"}]}), json!({"metadata": [{"uid": "2"}]}), 1),
        (
            "kubernetes_job_v1.r",
            json!({"metadata": [{"uid": "1", "generation": 1}]}),
            json!({"metadata": [{"uid": "1", "generation": 2}]}),
            0,
        ),
        ("other_thing.r", json!({"id": "a", "name": "a"}), json!({"id": "b", "name": "b"}), 0),
    ];
    for (address, before, after, expected) in cases {
        let mut history = HistoryBuilder::new();
        history.apply(&[make_instance(address, before.clone())]).apply(&[make_instance(address, after)]);
        assert_eq!(history.summarize().replacements, expected, "{address} {before}");
    }
}

#[test]
fn the_keys_of_a_sensitive_map_are_not_kept() {
    let marked = json!({"sensitive_attributes": [[{"type": "get_attr", "value": "triggers"}]]});
    let make_version =
        |id: &str| ("null_resource.job".to_owned(), json!({"id": id, "triggers": {"CANARY": id}}), marked.clone());
    let mut history = HistoryBuilder::new();
    history.apply(&[make_version("1")]).apply(&[make_version("2")]);
    assert_eq!(history.summarize().resources[0].last_replacement.as_ref().unwrap().changed, ["triggers"]);
    assert!(!format!("{:?}", history.store).contains("CANARY"));
}

#[test]
fn compaction_at_any_run_keeps_the_totals_and_the_findings() {
    for runs in 0..13 {
        let mut history = HistoryBuilder::new();
        history.apply_jobs(1..=5).add_clean_runs(3).apply_jobs(6..=9).add_clean_runs(1);
        let actual = history.compact(&Retention { age: Age::from_hours(1), runs }).summarize();
        assert_eq!(actual.activity.len(), 13, "recent activity outlives its runs");
        assert_eq!((actual.runs, actual.replacements, actual.instances), (13, 8, Some(1)), "{runs} runs retained");
        assert_eq!(actual.resources[0].findings, [Finding::Recurring], "{runs} runs retained");
    }
}

#[test]
fn old_plan_locks_are_deleted_even_if_no_run_is_compacted() {
    let mut history = HistoryBuilder::new();
    history.apply_jobs(1..=4);
    (0..50).for_each(|_| _ = history.run_command(PLAN, &[]));
    let expected = history.summarize();
    assert_eq!(history.compact(&Retention::default()).store.locks.len(), 4 + 10);
    assert_eq!(history.summarize(), expected);
    assert_eq!(analyze_store(&mut history.store, &history.header, None, UNBOUNDED).next_compaction_at, None);
}

impl HistoryBuilder {
    fn compact(&mut self, retention: &Retention) -> &mut Self {
        let compaction = compact(&mut self.store, &self.header, &Thresholds::default(), retention, Millis::MAX / 2);
        self.header = self.store.apply_compaction(compaction.unwrap().unwrap());
        self
    }
}
