//! Prometheus and Alertmanager with the project's own files, and their delays shortened to seconds.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::extract::Json;
use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tfchurn_testkit::{Process, Server, block_on, find_free_port, get_http_client, send_request, try_http_get};

fn read_with_replacements(path: &str, replacements: &[(&str, &str)]) -> String {
    let edit = |text: String, &(pattern, replacement): &(&str, &str)| {
        Regex::new(pattern).unwrap().replace_all(&text, replacement).into()
    };
    replacements.iter().fold(fs::read_to_string(path).unwrap(), edit)
}

/// Starts a server on a free port, and returns its address once it is ready.
fn start_server(command: &mut Command) -> (Process, String) {
    let address = format!("127.0.0.1:{}", find_free_port());
    let mut process = Process::spawn(command.arg(format!("--web.listen-address={address}")));
    process.wait_for("it was ready", |_| {
        try_http_get(&format!("http://{address}/-/ready")).filter(|response| response.status == 200)
    });
    (process, address)
}

pub struct Alertmanager {
    _process: Process,
    _directory: TempDir,
    address: String,
    received: Arc<Mutex<Vec<Value>>>,
}

impl Alertmanager {
    pub fn start() -> Self {
        let received = Arc::<Mutex<Vec<Value>>>::default();
        let sink = Arc::clone(&received);
        let webhook =
            axum::Router::new().fallback(async move |Json(body): Json<Value>| sink.lock().unwrap().push(body));
        let webhook_url = block_on(async move {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            tokio::spawn(axum::serve(listener, webhook).into_future());
            url
        });
        let replacements = [("(group_wait|group_interval): .*", "$1: 1s"), ("https://hooks.example.com", &webhook_url)];
        let directory = TempDir::new().unwrap();
        fs::write(
            directory.path().join("config.yaml"),
            read_with_replacements("alerts/alertmanager.yaml", &replacements),
        )
        .unwrap();
        let flags = ["--config.file=config.yaml", "--storage.path=data", "--cluster.listen-address="];
        let (process, address) =
            start_server(Command::new("prometheus-alertmanager").args(flags).current_dir(&directory));
        Self { _process: process, _directory: directory, address, received }
    }

    /// The matching alerts in the notifications so far.
    pub fn list_notified_alerts(&self, matches: impl Fn(&Value) -> bool) -> Vec<Value> {
        let received = self.received.lock().unwrap();
        let alerts = received.iter().flat_map(|body| body["alerts"].as_array().unwrap());
        alerts.filter(|alert| matches(alert)).cloned().collect()
    }
}

pub struct Prometheus {
    _process: Process,
    directory: TempDir,
    address: String,
}

impl Prometheus {
    pub fn start(server: &Server, alertmanager: Option<&Alertmanager>) -> Self {
        let alertmanagers = Vec::from_iter(alertmanager.map(|alertmanager| &alertmanager.address));
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": alertmanagers}]}]},
            "scrape_configs": [{"job_name": "tfchurn", "file_sd_configs": [{"files": ["targets.json"]}]}],
        });
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("config.yaml"), config.to_string()).unwrap();
        fs::write(
            directory.path().join("rules.yaml"),
            read_with_replacements("alerts/rules.yaml", &[("for: 10m", "for: 2s")]),
        )
        .unwrap();
        fs::write(directory.path().join("targets.json"), format_targets(&[server])).unwrap();
        let flags = ["--config.file=config.yaml", "--storage.tsdb.path=data"];
        let (process, address) = start_server(Command::new("prometheus").args(flags).current_dir(&directory));
        Self { _process: process, directory, address }
    }

    pub fn set_targets(&self, servers: &[&Server]) {
        let temporary_path = self.directory.path().join("targets.tmp");
        fs::write(&temporary_path, format_targets(servers)).unwrap();
        fs::rename(temporary_path, self.directory.path().join("targets.json")).unwrap();
    }

    #[track_caller]
    pub fn call_api(&self, path: &str, query: &[(&str, &str)]) -> Value {
        let response =
            send_request(get_http_client().get(format!("http://{}/api/v1/{path}", self.address)).query(query)).unwrap();
        assert_eq!(response.status, 200, "{query:?}: {}", response.body);
        response.parse_json()["data"].take()
    }

    #[track_caller]
    pub fn query(&self, expression: &str) -> Vec<Value> {
        self.call_api("query", &[("query", expression)])["result"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for(&self, expression: &str) {
        tfchurn_testkit::wait_until(expression, || !self.query(expression).is_empty());
    }
}

/// Each server has a pod label of its own, as in Kubernetes.
fn format_targets(servers: &[&Server]) -> String {
    let target =
        |server: &&Server| json!({"targets": [server.get_address()], "labels": {"pod": server.id().to_string()}});
    Value::from_iter(servers.iter().map(target)).to_string()
}
