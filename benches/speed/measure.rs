//! Measures the CPU time, wall time, memory and requests of a command or a running server.

use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use futures::{StreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tfchurn_testkit::{Gcs, Operation, Server, Tfchurn, block_on};

use crate::fleet::{BUCKET, Fleet};

#[derive(Default)]
pub struct Measurement {
    /// Excludes the fake bucket and Postgres.
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub peak_kib: u64,
    pub list_count: usize,
    pub read_count: usize,
    pub downloaded_bytes: usize,
    pub database_bytes: Option<u64>,
}

impl Measurement {
    /// Adds the requests that `gcs` has received since the previous measurement.
    pub fn with_traffic(self, gcs: &Gcs) -> Self {
        let traffic = gcs.take_traffic();
        let (list_count, read_count) =
            (traffic.count_requests(Operation::List), traffic.count_requests(Operation::Read));
        Self { list_count, read_count, downloaded_bytes: traffic.downloaded_bytes, ..self }
    }

    pub fn print(&self, name: &str) {
        let Self { cpu_seconds, wall_seconds, list_count, read_count, .. } = self;
        let peak_mib = self.peak_kib / 1024;
        print!(
            "  {name:24} cpu {cpu_seconds:7.3} s   wall {wall_seconds:7.3} s   peak {peak_mib:4} MiB   \
             lists {list_count:4}   reads {read_count:7}"
        );
        if let Some(size) = self.database_bytes {
            let percentage = 100.0 * size as f64 / self.downloaded_bytes as f64;
            print!("   database {:.2} MB, {percentage:.2}% of what was read", size as f64 / 1e6);
        }
        println!();
    }
}

/// A child inherits the peak memory of its parent, which here holds the whole bucket. So the benchmark runs itself with
/// this flag, and that small subprocess starts the command.
const MEASURE_FLAG: &str = "--measure-command";
const DOWNLOAD_FLAG: &str = "--download-urls";

/// If the first argument is `MEASURE_FLAG` or `DOWNLOAD_FLAG`, does that task and returns true.
pub fn run_if_subprocess() -> bool {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [flag, program, args @ ..] if flag == MEASURE_FLAG => record_usage(Command::new(program).args(args)),
        [flag, file] if flag == DOWNLOAD_FLAG => block_on(fetch_urls(fs::read_to_string(file).unwrap())),
        _ => return false,
    }
    true
}

fn record_usage(command: &mut Command) {
    let start = Instant::now();
    assert!(command.status().unwrap().success(), "the command failed");
    let wall_seconds = start.elapsed().as_secs_f64();
    // SAFETY: rusage is plain data, which getrusage fills.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let cpu_seconds: f64 =
        [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum();
    fs::write("usage.json", serde_json::to_vec(&(cpu_seconds, wall_seconds, usage.ru_maxrss)).unwrap()).unwrap();
}

async fn fetch_urls(urls: String) {
    let client = &reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let fetch = |url: &str| {
        let request = client.get(url);
        async move {
            let mut response = request.send().await.unwrap().error_for_status().unwrap();
            while response.chunk().await.unwrap().is_some() {}
        }
    };
    stream::iter(urls.lines()).for_each_concurrent(96, fetch).await;
}

/// Runs a command that must succeed, and returns its measurement and stdout.
pub fn run_command(gcs: &Gcs, tfchurn: &Tfchurn, args: &[&str]) -> (Measurement, Vec<u8>) {
    gcs.take_traffic();
    let current_exe = env::current_exe().unwrap();
    let output = tfchurn
        .build_wrapped_command(&[current_exe.to_str().unwrap(), MEASURE_FLAG], args)
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(output.status.success(), "{args:?} printed {:.2000}", String::from_utf8_lossy(&output.stdout));
    let (cpu_seconds, wall_seconds, peak_kib) =
        serde_json::from_slice(&fs::read(tfchurn.get_directory().join("usage.json")).unwrap()).unwrap();
    (Measurement { cpu_seconds, wall_seconds, peak_kib, ..Measurement::default() }.with_traffic(gcs), output.stdout)
}

/// Measures the baseline: downloading every version from a prepared list, and discarding it.
pub fn download_all(fleet: &Fleet) -> Measurement {
    let urls = fleet.gcs.list_versions(BUCKET).into_iter().map(|version| {
        let name = utf8_percent_encode(&version.name, NON_ALPHANUMERIC);
        format!("{}/storage/v1/b/{BUCKET}/o/{name}?alt=media&generation={}\n", fleet.gcs.get_url(), version.generation)
    });
    let downloader = Tfchurn::new().with_binary(env::current_exe().unwrap());
    downloader.write_file("urls", urls.collect::<String>());
    run_command(&fleet.gcs, &downloader, &[DOWNLOAD_FLAG, "urls"]).0
}

/// The CPU seconds that a server has used.
pub fn get_cpu_seconds(server: &Server) -> f64 {
    // SAFETY: both calls only fill the plain data that they are given.
    let time = unsafe {
        let (mut clock, mut time) = std::mem::zeroed();
        assert_eq!(libc::clock_getcpuclockid(server.id() as i32, &mut clock), 0);
        libc::clock_gettime(clock, &mut time);
        time
    };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Reads `field` from the process status: `VmRSS` for the current memory, or `VmHWM` for the peak.
pub fn get_memory_kib(server: &Server, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
    status.lines().find(|line| line.starts_with(field)).unwrap().split_whitespace().nth(1).unwrap().parse().unwrap()
}
