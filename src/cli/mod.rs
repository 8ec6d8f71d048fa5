//! The command line, one file per command.

mod common;
mod doctor;
mod explain;
mod fix;
mod key;
mod maintain;
mod report;
mod scan;
mod serve;
mod watch;

use std::process::ExitCode;

use clap::Parser;

use common::print_message;

/// Finds the resources that Terraform and OpenTofu replace on every run, says why, and how to stop it.
#[derive(Debug, Parser)]
#[command(version)]
enum Command {
    /// Read a bucket's history once, and show what is replaced on every run
    Scan(scan::Args),
    /// Keep watching, and serve metrics, a web page and the weekly report
    Serve(serve::Args),
    /// Say what a plan replaces, why, and how to stop it
    Explain(explain::Args),
    /// Print the `moved` blocks that take a counted block of the live state to `for_each`
    Fix(fix::Args),
    /// Print or send the weekly report
    Report(report::Args),
    /// Check credentials, permissions, versioning, locks, plans and the database, and say what to change
    Doctor(doctor::Args),
    /// Delete all that is stored about a workspace, a prefix or a source
    Forget(maintain::Forget),
    /// Have the next pass read stored versions again
    Reread(maintain::Reread),
    /// Go on with a new fingerprint key, keeping the counts
    Rekey(maintain::Rekey),
}

pub fn main() -> ExitCode {
    // The usual message of a panic can quote the text that was being read.
    std::panic::set_hook(Box::new(|panic| {
        print_message(format_args!(
            "internal error at {}; please report it",
            panic.location().map(ToString::to_string).unwrap_or_default()
        ));
    }));
    let outcome = match Command::parse() {
        Command::Scan(args) => scan::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Forget(args) => maintain::forget(args),
        Command::Reread(args) => maintain::reread(args),
        Command::Rekey(args) => maintain::rekey(args),
        Command::Explain(args) => explain::run(args),
        Command::Fix(args) => fix::run(args),
        Command::Report(args) => report::run(args),
    };
    match outcome {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) => {
            print_message(format_args!("{error:#}"));
            ExitCode::from(common::ExitStatus::Incomplete as u8)
        }
    }
}
