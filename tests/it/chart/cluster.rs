//! The chart against a real API server. There is no node, so objects are admitted and stored but nothing runs.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use tfchurn_testkit::{Output, Process, find_free_port, run_process};

use super::{CHART, Manifest, get_values_file, list_values_files};

const MONITORING_KINDS: [(&str, &str, &str); 4] = [
    ("monitoring.coreos.com", "ServiceMonitor", "servicemonitors"),
    ("monitoring.coreos.com", "PrometheusRule", "prometheusrules"),
    ("monitoring.googleapis.com", "PodMonitoring", "podmonitorings"),
    ("monitoring.googleapis.com", "Rules", "rules"),
];

struct Cluster {
    _api_server: Process,
    _etcd: Process,
    directory: TempDir,
}

impl Cluster {
    fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let command = |command_line: &str| {
            let mut words = command_line.split_whitespace();
            let mut command = Command::new(words.next().unwrap());
            command.args(words).current_dir(&directory);
            command
        };
        let [port, client, peer] = [(); 3].map(|()| find_free_port());
        let (client, peer) = (format!("http://127.0.0.1:{client}"), format!("http://127.0.0.1:{peer}"));
        let etcd = Process::spawn(&mut command(&format!(
            "etcd --unsafe-no-fsync --listen-client-urls={client} --advertise-client-urls={client}
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        )));
        run_process(&mut command("openssl genrsa -out accounts.key 2048")).assert_success();
        fs::write(directory.path().join("tokens.csv"), "test,admin,1,system:masters\n").unwrap();
        let mut api_server = Process::spawn(&mut command(&format!(
            "kube-apiserver --etcd-servers={client} --cert-dir=. --secure-port={port} --bind-address=127.0.0.1
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
             --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=https://127.0.0.1
             --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"
        )));
        let server = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "apiserver.crt"});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": "test"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        fs::write(directory.path().join("kubeconfig"), config.to_string()).unwrap();
        api_server.wait_for("it was ready", |_| {
            (run_process(&mut command("kubectl --kubeconfig=kubeconfig get --raw=/readyz")).exit_code == Some(0))
                .then_some(())
        });
        Self { _api_server: api_server, _etcd: etcd, directory }
    }

    fn run(&self, command_line: &str) -> Output {
        let mut words = command_line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        run_process(
            command
                .args(words)
                .env("HOME", self.directory.path())
                .env("KUBECONFIG", self.directory.path().join("kubeconfig")),
        )
    }

    /// Runs kubectl on one object.
    fn run_kubectl(&self, command_line: &str, object: &Value) -> Output {
        let file = self.directory.path().join("object.json");
        fs::write(&file, object.to_string()).unwrap();
        self.run(&format!("kubectl {command_line} --validate=strict --filename={}", file.display()))
    }

    /// Defines the custom resources without their operators' schemas, so their fields are not validated.
    fn define_monitoring_kinds(&self) {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        for (group, kind, plural) in MONITORING_KINDS {
            let definition = json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.{group}")},
                "spec": {
                    "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                    "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
                },
            });
            self.run_kubectl("create", &definition).assert_success();
        }
        self.run("kubectl wait --for=condition=Established customresourcedefinitions --all").assert_success();
    }

    fn add_restricted_namespace(&self, name: &str) {
        let metadata = json!({"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
        self.run_kubectl("create", &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .assert_success();
    }

    /// Pod Security admission checks pods, so this submits the pod that the Deployment's controller would create.
    fn admit_pod(&self, namespace: &str, manifest: &Manifest) -> Output {
        let mut pod = manifest.get_pod_template().clone();
        (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = ("v1".into(), "Pod".into(), "probe".into());
        self.run_kubectl(&format!("create --dry-run=server --namespace={namespace}"), &pod)
    }
}

#[test]
fn an_api_server_accepts_each_values_file_and_the_key_survives_upgrades() {
    let cluster = Cluster::start();
    cluster.define_monitoring_kinds();
    for (index, values) in list_values_files().iter().enumerate() {
        let namespace = format!("setup-{index}");
        cluster.add_restricted_namespace(&namespace);
        cluster.run(&format!("kubectl create serviceaccount reader --namespace={namespace}")).assert_success();
        cluster
            .run(&format!("helm install tfchurn {CHART} --values={values} --namespace={namespace}"))
            .assert_success();
        let manifest = Manifest::render(CHART, &["--values", values, "--namespace", &namespace]);
        cluster.admit_pod(&namespace, &manifest).assert_success();
        // Helm does not reject unknown fields, and kubectl does.
        let items: Vec<_> = manifest.0.iter().filter(|object| object["kind"] != "Secret").collect();
        cluster
            .run_kubectl("apply --dry-run=server", &json!({"apiVersion": "v1", "kind": "List", "items": items}))
            .assert_success();
    }
    let root_manifest = Manifest::render(
        CHART,
        &["--values", &get_values_file("custom"), "--set=podSecurityContext.runAsNonRoot=false"],
    );
    cluster.admit_pod("setup-0", &root_manifest).assert_exit_code(1).assert_contains("violates PodSecurity");

    let values = get_values_file("postgres");
    let install = format!("helm upgrade --install tfchurn {CHART} --values={values}");
    let get_key =
        || cluster.run("kubectl get secret tfchurn-key --output=jsonpath={.data.key}").assert_success().stdout;
    cluster.run(&install).assert_success();
    let initial_key = get_key();
    assert_eq!(initial_key.len(), 64);
    for step in [&format!("{install} --set=replicaCount=3"), "helm uninstall tfchurn", &install] {
        cluster.run(step).assert_success();
        assert_eq!(get_key(), initial_key, "{step}");
    }
    // What Argo CD does: render with no cluster, then apply.
    cluster
        .run_kubectl("apply", Manifest::render(CHART, &["--values", &values]).get_object("Secret"))
        .assert_exit_code(1)
        .assert_contains("immutable");
    assert_eq!(get_key(), initial_key);
}
