//! The Helm chart and the IAM example.

mod cluster;
mod iam;
mod start;
mod values;

use std::fs;
use std::process::Command;

use itertools::Itertools;
use serde_json::Value;
use tfchurn_testkit::{Output, run_process};

const CHART: &str = "helm/tfchurn";

/// Returns the paths of the values files that the chart is tested with.
fn list_values_files() -> Vec<String> {
    let paths = fs::read_dir(format!("{CHART}/ci")).unwrap().map(|entry| entry.unwrap().path().display().to_string());
    paths.sorted().collect()
}

fn get_values_file(name: &str) -> String {
    format!("{CHART}/ci/{name}-values.yaml")
}

/// Runs Helm with an empty kubeconfig, so that it cannot reach the caller's cluster.
fn run_helm(args: &[&str]) -> Output {
    run_process(Command::new("helm").args(args).env("KUBECONFIG", "/dev/null"))
}

struct Manifest(Vec<Value>);

impl Manifest {
    fn render(chart: &str, args: &[&str]) -> Self {
        let output =
            run_helm(&[&["template", "tfchurn", chart, "--kube-version=1.34.0"], args].concat()).assert_success();
        Self(serde_saphyr::from_multiple(&output.stdout).unwrap())
    }

    fn list_objects<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    #[track_caller]
    fn get_object<'a>(&'a self, kind: &'a str) -> &'a Value {
        self.list_objects(kind).next().unwrap_or_else(|| panic!("no {kind}"))
    }

    fn get_pod_template(&self) -> &Value {
        &self.get_object("Deployment")["spec"]["template"]
    }
}
