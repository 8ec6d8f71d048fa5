//! A running `tfchurn serve`.

use std::process::Command;

use regex::Regex;
use serde_json::Value;

use super::{HttpResponse, Output, Process, get_http_client, send_request, wait_for_value};

pub struct Server {
    process: Process,
    address: String,
    token: Option<String>,
}

impl Server {
    /// Starts `command` and waits until it listens. Its first pass may still be running.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let token = command.get_envs().find(|(name, _)| *name == "TFCHURN_TOKEN");
        let token = token.and_then(|(_, value)| Some(value?.to_str()?.to_owned()));
        let address = Regex::new(r"(?:127\.0\.0\.1|0\.0\.0\.0)(:\d+)\D").unwrap();
        let mut process = Process::spawn(command);
        let address = process.wait_for("it listened", |process| {
            let logs = process.read_logs();
            let line = logs.split_inclusive('\n').find(|line| line.contains("listening"))?;
            Some(format!("127.0.0.1{}", &address.captures(line)?[1]))
        });
        Self { process, address, token }
    }

    /// `127.0.0.1:PORT`.
    pub fn get_address(&self) -> &str {
        &self.address
    }

    pub fn get_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Sends a GET request, with `TFCHURN_TOKEN` as the bearer token if the server has one.
    #[track_caller]
    pub fn get(&self, path: &str) -> HttpResponse {
        let request = get_http_client().get(self.get_url(path));
        send_request(self.token.iter().fold(request, |request, token| request.bearer_auth(token))).unwrap()
    }

    #[track_caller]
    pub fn get_summary(&self) -> Value {
        self.get("/api/v1/summary").parse_json()
    }

    /// The sum of the samples whose name and labels start with `series`.
    #[track_caller]
    pub fn sum_metric(&self, series: &str) -> f64 {
        let page = self.get("/metrics").body;
        let samples = page.lines().filter(|line| line.starts_with(series));
        samples.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    }

    /// Polls the summary until `condition` is true for it, and returns it.
    #[track_caller]
    pub fn wait_for_summary(&self, description: &str, mut condition: impl FnMut(&Value) -> bool) -> Value {
        wait_for_value(description, || {
            let reply = self.get("/api/v1/summary");
            (reply.status == 200).then(|| reply.parse_json()).filter(&mut condition)
        })
    }

    /// Polls `path` until its body contains `text`, and returns the body.
    #[track_caller]
    pub fn wait_for_page(&self, path: &str, text: &str) -> String {
        wait_for_value(&format!("{text:?} in {path}"), || Some(self.get(path).body).filter(|body| body.contains(text)))
    }

    /// Waits until `count` more passes have ended. With 2, one has both begun and ended since the call.
    #[track_caller]
    pub fn wait_for_passes(&self, count: u32) {
        let expected = self.sum_metric("tfchurn_passes_total") + f64::from(count);
        wait_for_value("more passes", || (self.sum_metric("tfchurn_passes_total") >= expected).then_some(()));
    }

    pub fn read_logs(&self) -> String {
        self.process.read_logs()
    }

    /// Sends SIGTERM and waits for the exit.
    #[track_caller]
    pub fn terminate(self) -> Output {
        self.process.terminate()
    }

    /// Sends SIGKILL and waits for the exit.
    pub fn kill(self) -> Output {
        self.process.kill()
    }
}
