//! A private Postgres server in a temporary directory.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Process, find_free_port, run_process};

/// The uid and gid of `nobody`. Postgres and PgBouncer do not run as root.
pub(super) const NOBODY_ID: u32 = 65534;

pub struct Postgres {
    server: Option<Process>,
    directory: TempDir,
    port: u16,
    runs_as_nobody: bool,
}

impl Postgres {
    /// A canary: `assert_no_secret` fails on any output that contains it.
    pub const PASSWORD: &str = "CANARY-database-password";

    pub fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let runs_as_nobody = fs::metadata(&directory).unwrap().uid() == 0;
        let mut postgres = Self { server: None, directory, port: find_free_port(), runs_as_nobody };
        if runs_as_nobody {
            chown(&postgres.directory, Some(NOBODY_ID), Some(NOBODY_ID)).unwrap();
        }
        postgres.write_file("password", Self::PASSWORD.as_bytes());
        let options = "-D data -U tfchurn --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync";
        run_process(postgres.build_command("initdb").args(options.split(' '))).assert_success();
        postgres.resume();
        postgres
    }

    /// The URL of an empty database.
    pub fn get_url(&self) -> String {
        format!("postgres://tfchurn:{}@127.0.0.1:{}/postgres", Self::PASSWORD, self.port)
    }

    pub fn get_port(&self) -> u16 {
        self.port
    }

    /// Runs SQL, and returns the rows as lines with `|` between columns.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        let options = ["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", sql, &self.get_url()];
        run_process(self.build_command("psql").args(options)).assert_success().stdout.trim_end().to_owned()
    }

    pub fn dump(&self) -> String {
        run_process(self.build_command("pg_dump").arg(self.get_url())).assert_success().stdout
    }

    /// Simulates a crash: closes all connections and stops without a checkpoint.
    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.stop(libc::SIGQUIT);
        }
    }

    /// Starts again on the same port and data.
    pub fn resume(&mut self) {
        let settings = "listen_addresses=127.0.0.1 unix_socket_directories= fsync=off shared_buffers=32MB";
        let mut command = self.build_command("postgres");
        command.args(["-D", "data", "-p", &self.port.to_string()]);
        let mut server = Process::spawn(command.args(settings.split(' ').flat_map(|setting| ["-c", setting])));
        server.wait_for("Postgres was ready", |server| server.read_logs().contains("ready to accept").then_some(()));
        self.server = Some(server);
    }

    pub fn restart(&mut self) {
        self.stop();
        self.resume();
    }

    /// Restarts with TLS, and rejects unencrypted connections.
    pub fn require_tls(&mut self, certificate: &[u8], key: &[u8]) {
        self.write_file("data/server.crt", certificate);
        self.write_file("data/server.key", key);
        self.write_file("data/postgresql.auto.conf", b"ssl = on\n");
        self.write_file("data/pg_hba.conf", b"hostssl all all 127.0.0.1/32 scram-sha-256\n");
        self.restart();
    }

    fn write_file(&self, name: &str, content: &[u8]) {
        let path = self.directory.path().join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        if self.runs_as_nobody {
            chown(&path, Some(NOBODY_ID), Some(NOBODY_ID)).unwrap();
        }
    }

    fn build_command(&self, program: &str) -> Command {
        let mut command = Command::new(find_bin_directory().join(program));
        command.current_dir(&self.directory).env_clear().env("HOME", self.directory.path()).stdin(Stdio::null());
        if self.runs_as_nobody {
            command.uid(NOBODY_ID).gid(NOBODY_ID);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // SIGKILL would leave its shared memory behind.
        self.stop();
    }
}

/// Returns the directory of `initdb`, which Debian does not put on the PATH.
fn find_bin_directory() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    std::env::split_paths(&path)
        .chain(debian.map(|version| version.path().join("bin")))
        .find_map(|directory| Some(directory.join("initdb").canonicalize().ok()?.parent()?.to_owned()))
        .expect("Postgres is not installed. scripts/test installs what the tests need")
}
