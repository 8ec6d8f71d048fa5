//! Benchmarks the binary on generated buckets, and checks its counts. Linux only. See docs/development.md.

mod cases;
mod fleet;
mod measure;
mod saved_plan;
mod serving;
mod template;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use strum::Display;
use tfchurn_testkit::{Gcs, Tfchurn};

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Display)]
#[strum(serialize_all = "kebab-case")]
enum Case {
    /// One state of 8,000 resources, 60 applies
    Large,
    /// 100 workspaces of 100 resources, 40 applies each
    Fleet,
    /// 20 workspaces, 60 applies each, 30 ms a request
    Distant,
    /// One resource with 10,000 instances
    Instances,
    /// Every other apply is a provider upgrade that touches all of 8,000 resources
    Upgrade,
    /// Attributes of 4 MB
    Attributes,
    /// 20 workspaces with a saved plan for every run
    Plans,
    /// Passes over 1,000 workspaces and a million versions
    Passes,
    /// A scrape, the pages, the report and explain, at 1,000 workspaces and a million replacements
    Views,
    /// 1, 2 and 4 replicas on `distant`
    Replicas,
    /// 20 minutes of steady writes. Runs only when named
    Soak,
}

#[derive(Parser)]
struct Options {
    /// Default: all but soak
    cases: Vec<Case>,
    /// Multiplies the workspaces; for one workspace, its size; for soak, the time
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The binary to time, instead of this checkout's
    #[arg(long, env = "TFCHURN_BENCH_BINARY", default_value = env!("CARGO_BIN_EXE_tfchurn"))]
    binary: PathBuf,
    /// `cargo bench` passes this, and `cargo test --benches` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn scale_count(&self, count: usize) -> usize {
        (count as f64 * self.scale).ceil() as usize
    }

    fn build_tfchurn(&self, gcs: &Gcs) -> Tfchurn {
        let binary = self.binary.canonicalize().expect("the binary to time does not exist");
        Tfchurn::with_emulator(gcs).with_binary(binary).env("TFCHURN_KEY", "k".repeat(32))
    }
}

fn main() {
    if measure::run_if_subprocess() {
        return;
    }
    let options = Options::parse();
    let default_cases = Case::value_variants().iter().filter(|&&case| options.bench && case != Case::Soak);
    let cases = if options.cases.is_empty() { default_cases.copied().collect() } else { options.cases.clone() };
    for case in cases {
        println!("\n{case} (scale {}, seed {})", options.scale, options.seed);
        let spec = cases::build_spec(case, &options);
        match case {
            Case::Passes => serving::measure_passes(spec, &options),
            Case::Views => serving::measure_views(spec, &options),
            Case::Replicas => serving::measure_replicas(spec, &options),
            Case::Soak => serving::measure_soak(spec, &options),
            _ => cases::measure_backfill(spec, &options),
        }
    }
}
