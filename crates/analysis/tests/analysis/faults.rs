//! How findings become faults.

use std::sync::LazyLock;

use itertools::Itertools;
use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{from_value, json};
use tfchurn_analysis::diagnose::Diagnosis;
use tfchurn_analysis::model::Cause::{self, Cascade, ConfigChange, IndexShift, VolatileValue};
use tfchurn_analysis::model::Finding::{self, Drift, Frequent, PendingReplacement, PerpetualDiff, Recurring};
use tfchurn_analysis::policy::{Mute, Policy, Thresholds};
use tfchurn_analysis::summary::{Fault, FindingInterval, Harm, Resource, Workspace, group_faults, list_faults};
use tfchurn_formats::Address;

/// 2026-09-28T09:00:00Z
const NOW: Timestamp = Timestamp::constant(1_790_586_000, 0);

fn build_interval(finding: Finding) -> FindingInterval {
    FindingInterval { finding, since: NOW, raised_at: None, until: None }
}

fn build_resource(address: &str, finding: Option<Finding>, cause: Option<Cause>) -> Resource {
    let json = json!({
        "address": address, "replacements": 4, "streak": 4, "recent": "RRRR",
        "last_replacement": {"at": NOW, "changed": []}, "findings": finding.as_slice(),
        "spells": finding.map(build_interval).as_slice(), "evidence": [], "forced_by": [], "intended": false,
    });
    Resource { diagnosis: Diagnosis { cause, ..Diagnosis::default() }, ..from_value(json).unwrap() }
}

fn build_recurring(address: &str) -> Resource {
    build_resource(address, Some(Recurring), Some(VolatileValue))
}

fn build_follower(address: &str, finding: Finding, root: &str) -> Resource {
    let mut follower = build_resource(address, Some(finding), Some(Cascade));
    follower.diagnosis.root = Address::parse(root);
    follower
}

fn build_workspace(name: &str, mut resources: Vec<Resource>) -> Workspace {
    resources.sort_by(|a, b| a.address.cmp(&b.address));
    let state = format!("gs://states/{name}/default.tfstate");
    Workspace { state, last_run_at: Some(NOW), resources, ..Workspace::default() }
}

fn collect_faults<'a>(workspace: &'a Workspace, mutes: &'a [Mute]) -> Vec<Fault<'a>> {
    static THRESHOLDS: LazyLock<Thresholds> = LazyLock::new(Thresholds::default);
    list_faults(workspace, Policy { thresholds: &THRESHOLDS, mutes }, NOW)
}

/// Formats each fault of `resources` as its kind, address, lead and number of followers.
fn format_faults(resources: Vec<Resource>) -> Vec<String> {
    let format_fault = |fault: &Fault<'_>| {
        format!("{} {} by {} +{}", fault.kind, fault.address, fault.lead.address, fault.followers.len())
    };
    collect_faults(&build_workspace("a", resources), &[]).iter().map(format_fault).collect()
}

#[test]
fn cascade_is_one_fault_for_any_finding_of_its_root() {
    let followers = || vec![build_follower("a.x", Recurring, "z.root"), build_follower("a.y", PerpetualDiff, "z.root")];
    for finding in [Some(Recurring), Some(Frequent), Some(PerpetualDiff), None] {
        let root = build_resource("z.root", finding, Some(VolatileValue));
        assert_eq!(format_faults([followers(), vec![root]].concat()), ["recurring z.root by z.root +2"]);
    }
    assert_eq!(format_faults(followers()), ["recurring z.root by a.x +1"]);
}

#[test]
fn index_shift_has_the_address_of_its_block() {
    let shifted = |address, finding| build_resource(address, Some(finding), Some(IndexShift));
    assert_eq!(format_faults(vec![shifted("a.b[3]", Recurring)]), ["recurring a.b by a.b[3] +0"]);
    let mixed =
        vec![build_resource("a.b[0]", Some(Frequent), None), shifted("a.b[1]", Frequent), shifted("a.b[2]", Recurring)];
    assert_eq!(format_faults(mixed), ["recurring a.b by a.b[2] +2"]);
    let modules = vec![shifted(r#"module.m[0].a.b["[7]"]"#, Frequent), shifted("module.m[1].c.d", Frequent)];
    assert_eq!(format_faults(modules), [r#"frequent module.m by module.m[0].a.b["[7]"] +1"#]);
}

#[test]
fn an_intended_instance_does_not_hide_a_faulty_one() {
    let released = build_resource("a.b[0]", Some(Recurring), Some(ConfigChange));
    assert_eq!(
        format_faults(vec![released, build_recurring("a.b[1]")]),
        ["recurring a.b[0] by a.b[0] +0", "recurring a.b[1] by a.b[1] +0"]
    );
}

#[test]
fn second_finding_does_not_inherit_the_cause_of_the_first() {
    let mut both = build_recurring("a.b");
    both.findings.push(Drift);
    both.finding_intervals.push(build_interval(Drift));
    let workspace = build_workspace("a", vec![both]);
    let causes =
        collect_faults(&workspace, &[]).iter().map(|fault| (fault.kind, fault.get_diagnosis().cause)).collect_vec();
    assert_eq!(causes, [(Recurring, Some(VolatileValue)), (Drift, None)]);
}

#[test]
fn mute_must_match_every_root_and_be_unexpired() {
    let workspace = build_workspace(
        "a",
        vec![build_recurring("a.b[0]"), build_recurring("a.b[1]"), build_follower("c.d", Recurring, "a.b[0]")],
    );
    for (mut mute, is_muted) in [
        (json!({"address": "a.b"}), true),
        (json!({"address": "a.b[*]"}), true),
        (json!({"address": "a.b[0]"}), false),
        (json!({"address": "c.d"}), false),
        (json!({"cause": "volatile-value", "until": "2026-09-28"}), true),
        (json!({"cause": "volatile-value", "until": "2026-09-27"}), false),
        (json!({"state": "*/a/*", "kind": "drift"}), false),
    ] {
        mute["reason"] = json!("known");
        let mutes = [from_value(mute.clone()).unwrap()];
        assert_eq!(collect_faults(&workspace, &mutes)[0].mute.is_some(), is_muted, "{mute}");
    }
}

#[test]
fn one_database_outranks_a_null_resource_in_400_workspaces() {
    let mut fleet = (0..400)
        .map(|index| build_workspace(&index.to_string(), vec![build_recurring("null_resource.a")]))
        .collect_vec();
    fleet.push(build_workspace(
        "db",
        vec![build_recurring("random_id.a"), build_follower("aws_db_instance.b", Recurring, "random_id.a")],
    ));
    let groups = group_faults(fleet.iter().flat_map(|workspace| collect_faults(workspace, &[])));
    let groups = groups.iter().map(|group| (group[0].address, group[0].harm, group.len())).collect_vec();
    assert_eq!(groups, [("random_id.a", Harm::Data, 1), ("null_resource.a", Harm::Local, 400)]);
}

#[test]
fn harm_is_data_for_a_database_but_not_for_its_grants() {
    for (resource_type, harm) in [
        ("google_spanner_database", Harm::Data),
        ("google_spanner_database_iam_member", Harm::Outage),
        ("aws_s3_bucket", Harm::Data),
        ("aws_s3_bucket_policy", Harm::Outage),
        ("azurerm_managed_disk", Harm::Data),
        ("kubernetes_persistent_volume_claim_v1", Harm::Data),
        ("terraform_data", Harm::Local),
        ("null_resource", Harm::Local),
        ("timescale_service", Harm::Outage),
    ] {
        assert_eq!(Harm::from_resource_type(resource_type), harm, "{resource_type}");
    }
}

fn any_resource() -> impl Strategy<Value = Resource> {
    let address = || r#"(module\.m\[[01]\]\.)?a\.[bc](\[[0-3]\])?"#;
    let findings = prop::sample::subsequence(vec![Recurring, Frequent, PendingReplacement, PerpetualDiff, Drift], 0..3);
    let cause = prop::option::of(prop::sample::select(vec![IndexShift, VolatileValue, ConfigChange]));
    (address(), findings, cause, prop::option::weighted(0.3, address())).prop_map(|(address, findings, cause, root)| {
        let mut resource = build_resource(&address, None, cause);
        resource.finding_intervals = findings.iter().copied().map(build_interval).collect();
        resource.findings = findings;
        resource.diagnosis.root = root.as_deref().and_then(Address::parse);
        resource
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: prop::test_runner::RngSeed::Fixed(5),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn faults_are_unique_and_include_every_resource_with_a_finding(resources in prop::collection::vec(any_resource(), 0..14)) {
        let workspace = build_workspace("a", resources.into_iter().unique_by(|resource| resource.address.clone()).collect());
        let faults = collect_faults(&workspace, &[]);
        prop_assert!(faults.iter().map(|fault| (fault.address, fault.kind)).all_unique());
        for resource in workspace.resources.iter().filter(|resource| !resource.findings.is_empty()) {
            prop_assert!(faults.iter().any(|fault| fault.list_resources().contains(resource)));
        }
    }
}
