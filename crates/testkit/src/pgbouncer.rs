//! A private PgBouncer in front of a [`Postgres`].

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use tempfile::TempDir;

use super::postgres::NOBODY_ID;
use super::{Postgres, Process, find_free_port, run_process};

pub struct PgBouncer {
    _process: Process,
    _directory: TempDir,
    port: u16,
}

impl PgBouncer {
    /// `settings` are further lines of the `[pgbouncer]` section.
    pub fn start(postgres: &Postgres, settings: &str) -> Self {
        let (directory, port) = (TempDir::new().unwrap(), find_free_port());
        let config = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = users.txt\n{settings}\n",
            postgres.get_port()
        );
        let users = format!("\"tfchurn\" \"{}\"\n", Postgres::PASSWORD);
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
        for (name, content) in [("pgbouncer.ini", config), ("users.txt", users)] {
            let path = directory.path().join(name);
            fs::write(&path, content).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o644)).unwrap();
        }
        let mut command = build_command();
        // PgBouncer refuses to run as root.
        if fs::metadata(&directory).unwrap().uid() == 0 {
            command.uid(NOBODY_ID).gid(NOBODY_ID);
        }
        let mut process = Process::spawn(command.arg("pgbouncer.ini").current_dir(&directory));
        process.wait_for("PgBouncer was ready", |process| process.read_logs().contains("process up").then_some(()));
        Self { _process: process, _directory: directory, port }
    }

    /// Whether the installed release has `max_prepared_statements`, which 1.21 added.
    pub fn supports_prepared_statements() -> bool {
        let output = run_process(build_command().arg("--version")).assert_success().stdout;
        let version = output.split_whitespace().nth(1).unwrap().split('.').take(2);
        version.map(|number| number.parse::<u32>().unwrap()).ge([1, 21])
    }

    pub fn get_url(&self) -> String {
        format!("postgres://tfchurn:{}@127.0.0.1:{}/postgres", Postgres::PASSWORD, self.port)
    }
}

fn build_command() -> Command {
    let mut command = Command::new("pgbouncer");
    // Debian installs it outside a normal user's PATH.
    command.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/sbin");
    command
}
