//! The check `default-service-account`, from attributes and configuration to its diagnosis.

use serde_json::json;
use tfchurn_analysis::diagnose::{Diagnosis, checks};
use tfchurn_analysis::facts::FingerprintKey;
use tfchurn_analysis::facts::observations::{extract_observations, extract_plan_hints};
use tfchurn_formats::config::{Config, ModuleFiles};
use tfchurn_formats::plan::Plan;
use tfchurn_formats::{Address, Value};

const CUSTOM_ACCOUNT: &str = "nodes@shop.iam.gserviceaccount.com";
const DEFAULT_ACCOUNT: &str = "1234-compute@developer.gserviceaccount.com";
const CLUSTER: &str = "google_container_cluster.c";

type Instance<'a> = (&'a str, serde_json::Value);

fn diagnose_state(state: &[Instance], modules: &[ModuleFiles]) -> Vec<(Address, Diagnosis)> {
    let key = FingerprintKey::from_secret(b"test");
    let observe = |(address, attributes): &Instance| {
        let (address, attributes) =
            (Address::parse(address).unwrap(), serde_json::from_value(attributes.clone()).unwrap());
        let observations = extract_observations(address.resource_type(), &attributes, &key);
        (address, observations)
    };
    let observed: Vec<_> = state.iter().map(observe).collect();
    let held = observed.iter().map(|(address, _)| (address.clone(), Value::Null)).collect();
    let hints = extract_plan_hints(
        &Plan { prior_instances: held, modules: modules.into(), ..Plan::default() },
        &Config::new(modules),
    );
    assert!(!format!("{observed:?} {hints:?}").contains("gserviceaccount"));
    let observed: Vec<_> = observed.iter().map(|(address, observations)| (address, observations.as_slice())).collect();
    checks::run_checks(&observed, &hints).into_iter().map(|(address, _, diagnosis)| (address, diagnosis)).collect()
}

fn list_reported_addresses(state: &[Instance]) -> Vec<String> {
    diagnose_state(state, &[]).into_iter().map(|(address, _)| address.to_string()).collect()
}

fn build_pool(name: &str, account: &str) -> serde_json::Value {
    json!({"name": name, "cluster": "projects/p/locations/l/clusters/c", "node_config": [{"service_account": account}]})
}

fn build_autoscaling(enabled: bool, account: &str) -> serde_json::Value {
    json!([{"enabled": enabled, "auto_provisioning_defaults": [{"service_account": account}]}])
}

#[test]
fn detects_each_form_of_the_default_account() {
    for (account, is_default) in [
        ("default", true),
        ("", true),
        (DEFAULT_ACCOUNT, true),
        (CUSTOM_ACCOUNT, false),
        ("default@p.iam.gserviceaccount.com", false),
    ] {
        let machine = json!({"service_account": [{"email": account, "scopes": ["cloud-platform"]}]});
        let state = [
            ("google_container_node_pool.p", build_pool("p", account)),
            ("google_compute_instance.i", machine.clone()),
            ("google_compute_region_instance_template.t", machine.clone()),
            ("google_cloud_run_service.other", machine),
        ];
        assert_eq!(list_reported_addresses(&state).len(), if is_default { 3 } else { 0 }, "{account}");
    }
}

#[test]
fn a_machine_without_the_block_has_no_account() {
    for block in [json!([]), json!(null), json!([{"email": "", "scopes": []}])] {
        assert!(
            list_reported_addresses(&[("google_compute_instance.i", json!({"name": "i", "service_account": block}))])
                .is_empty()
        );
    }
}

#[test]
fn a_cluster_is_reported_for_the_nodes_that_it_runs() {
    let default = json!([{"service_account": "default"}]);
    for (cluster, is_reported) in [
        (json!({"node_pool": [build_pool("default-pool", "default")]}), true),
        (json!({"node_pool": [build_pool("a", CUSTOM_ACCOUNT), build_pool("b", DEFAULT_ACCOUNT)]}), true),
        (json!({"node_config": default}), true),
        (json!({"node_config": default, "node_pool": [build_pool("a", CUSTOM_ACCOUNT)]}), false),
        (json!({"remove_default_node_pool": true, "node_config": default}), false),
        (json!({"remove_default_node_pool": true, "node_pool": [build_pool("default-pool", "default")]}), false),
        (json!({"remove_default_node_pool": true, "node_pool": [build_pool("elsewhere", "default")]}), false),
        (json!({"remove_default_node_pool": true, "cluster_autoscaling": build_autoscaling(true, "default")}), true),
        (json!({"remove_default_node_pool": true, "cluster_autoscaling": build_autoscaling(false, "default")}), false),
        (json!({"enable_autopilot": true}), true),
        (json!({"enable_autopilot": true, "cluster_autoscaling": build_autoscaling(true, "default")}), true),
        (
            json!({"enable_autopilot": true, "cluster_autoscaling": build_autoscaling(true, CUSTOM_ACCOUNT), "node_config": default}),
            false,
        ),
    ] {
        assert_eq!(!list_reported_addresses(&[(CLUSTER, cluster.clone())]).is_empty(), is_reported, "{cluster}");
    }
}

#[test]
fn pool_resource_overrides_its_copy_in_the_cluster() {
    let cluster =
        (CLUSTER, json!({"name": "c", "node_pool": [build_pool("open", "default"), build_pool("fixed", "default")]}));
    let open = ("google_container_node_pool.open", build_pool("open", "default"));
    let fixed = ("google_container_node_pool.fixed", build_pool("fixed", CUSTOM_ACCOUNT));
    assert_eq!(list_reported_addresses(&[cluster, open, fixed]), ["google_container_node_pool.open"]);
}

#[test]
fn inline_pool_is_reported_when_the_default_pool_is_removed() {
    let cluster = json!({"remove_default_node_pool": true, "node_pool": [build_pool("inline", "default")]});
    let modules = [ModuleFiles::from_text("", "resource \"google_container_cluster\" \"c\" {\n node_pool {}\n}")];
    let (_, diagnosis) = &diagnose_state(&[(CLUSTER, cluster)], &modules)[0];
    assert!(diagnosis.evidence[0].to_string().starts_with("The nodes of `node_pool[0]` run"));
    assert_eq!(diagnosis.source.as_deref(), Some("main.tf:1"));
}

#[test]
fn reports_where_a_custom_account_is_lost() {
    let call = "module \"gke\" {\n service_account = google_service_account.n.email\n pools = [{ account = null }]\n}";
    for (argument, loss, source) in [
        (
            "service_account = lookup(each.value, \"account\", var.service_account)",
            "an empty or default value at main.tf:3 overrides it at gke/main.tf:4",
            "main.tf:3",
        ),
        ("spot = true", "the block at gke/main.tf:1 never sets `node_config.service_account`", "gke/main.tf:1"),
        (
            "service_account = var.other",
            "it is not passed on, so gke/main.tf:4 gets the empty or default value at gke/main.tf:7",
            "gke/main.tf:7",
        ),
        (
            "service_account = data.google_compute_default_service_account.d.email",
            "`node_config.service_account` at gke/main.tf:4 does not use it",
            "gke/main.tf:4",
        ),
        (
            "service_account = coalesce(each.value.account, var.service_account)",
            "it does not take effect at gke/main.tf:4",
            "gke/main.tf:4",
        ),
    ] {
        let inner = format!(
            "resource \"google_container_node_pool\" \"p\" {{\n for_each = {{ for p in var.pools : p.name => p }}\n \
             node_config {{\n {argument}\n }}\n}}\nvariable \"other\" {{ default = \"\" }}"
        );
        let state = [("module.gke.google_container_node_pool.p[\"a\"]", build_pool("a", "default"))];
        let (_, diagnosis) =
            &diagnose_state(&state, &[ModuleFiles::from_text("", call), ModuleFiles::from_text("gke", &inner)])[0];
        assert_eq!(
            diagnosis.evidence[1].to_string(),
            format!("A custom account is passed in at main.tf:2, but {loss}.")
        );
        assert_eq!(diagnosis.source.as_deref(), Some(source));
    }
}
