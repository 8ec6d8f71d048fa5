//! Runs the binary in temporary home and working directories, without the caller's environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Gcs, Output, Server, run_process};

/// No server listens here, so a test without a fake bucket cannot reach Google.
const CLOSED_ADDRESS: &str = "127.0.0.1:1";

pub struct Tfchurn {
    binary: PathBuf,
    directory: TempDir,
    env: BTreeMap<OsString, OsString>,
}

impl Default for Tfchurn {
    fn default() -> Self {
        Self::new()
    }
}

impl Tfchurn {
    /// For sources on the local filesystem. Requests to Cloud Storage fail to connect.
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let home = directory.path().join("home");
        fs::create_dir(&home).unwrap();
        // Cargo sets this variable for the service's tests. The benchmarks call `with_binary` instead.
        let binary = std::env::var_os("CARGO_BIN_EXE_tfchurn").unwrap_or_default().into();
        Self { binary, directory, env: BTreeMap::new() }
            .env("HOME", home)
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("STORAGE_EMULATOR_HOST", format!("http://{CLOSED_ADDRESS}"))
            .env("GCE_METADATA_HOST", CLOSED_ADDRESS)
    }

    /// Points the binary at `gcs` as an emulator, which turns credentials off.
    pub fn with_emulator(gcs: &Gcs) -> Self {
        Self::new().env("STORAGE_EMULATOR_HOST", gcs.get_url())
    }

    /// Points the binary at `gcs` with credentials on. `gcs` is also the token endpoint and the metadata server.
    pub fn with_credentials(gcs: &Gcs) -> Self {
        let mut tfchurn = Self::new();
        tfchurn.env.remove(OsStr::new("STORAGE_EMULATOR_HOST"));
        let credentials = tfchurn.write_file("credentials.json", gcs.build_credentials().to_string());
        tfchurn
            .env("TFCHURN_STORAGE_ENDPOINT", gcs.get_url())
            .env("GOOGLE_APPLICATION_CREDENTIALS", credentials)
            .env("GCE_METADATA_HOST", gcs.get_url().trim_start_matches("http://"))
    }

    pub fn with_binary(mut self, binary: impl Into<PathBuf>) -> Self {
        self.binary = binary.into();
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn remove_env(mut self, name: &str) -> Self {
        self.env.remove(OsStr::new(name));
        self
    }

    /// Writes the config file, which every later command reads.
    pub fn with_config(self, yaml: &str) -> Self {
        let path = self.write_file("config.yaml", yaml);
        self.env("TFCHURN_CONFIG", path)
    }

    /// The working directory.
    pub fn get_directory(&self) -> &Path {
        self.directory.path()
    }

    /// Writes a file under the working directory.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.get_directory().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// The URL of the database that `serve` and `report` use by default.
    pub fn get_sqlite_url(&self) -> String {
        format!("sqlite://{}/tfchurn.db", self.get_directory().display())
    }

    pub fn build_command(&self, args: &[&str]) -> Command {
        self.build_wrapped_command(&[], args)
    }

    /// The command as the last arguments of `wrapper`, such as `["prlimit", "--fsize=1000"]`.
    pub fn build_wrapped_command(&self, wrapper: &[&str], args: &[&str]) -> Command {
        let mut argv = wrapper.iter().map(OsStr::new).chain([self.binary.as_os_str()]);
        let mut command = Command::new(argv.next().unwrap());
        command
            .args(argv)
            .args(args)
            .env_clear()
            .envs(&self.env)
            .current_dir(self.get_directory())
            .stdin(Stdio::null());
        command
    }

    /// Builds the command with stdout and stderr on a pipe whose read end is closed, as after `2>&1 | head`.
    pub fn build_command_with_closed_pipe(&self, args: &[&str]) -> Command {
        let mut command = self.build_command(args);
        // SAFETY: pipe, close and dup2 are async-signal-safe.
        unsafe {
            command.pre_exec(|| {
                let mut pipe_fds = [0; 2];
                let failed = libc::pipe(pipe_fds.as_mut_ptr()) < 0
                    || libc::close(pipe_fds[0]) < 0
                    || libc::dup2(pipe_fds[1], 1) < 0
                    || libc::dup2(pipe_fds[1], 2) < 0;
                if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
            });
        }
        command
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        run_process(&mut self.build_command(args))
    }

    #[track_caller]
    pub fn run_with_stdin(&self, args: &[&str], input: impl AsRef<[u8]>) -> Output {
        run_process(self.build_command(args).stdin(fs::File::open(self.write_file("stdin", input)).unwrap()))
    }

    /// `scan --format json ARGS`.
    #[track_caller]
    pub fn scan(&self, args: &[&str]) -> Output {
        self.run(&[&["scan", "--format", "json"], args].concat())
    }

    /// Starts `serve ARGS`. By default it listens on a free port and runs a pass every second.
    #[track_caller]
    pub fn serve(&self, args: &[&str]) -> Server {
        let mut command = self.build_command(&[&["serve"], args].concat());
        for (name, default) in [("TFCHURN_LISTEN", "127.0.0.1:0"), ("TFCHURN_INTERVAL", "1s")] {
            if !self.env.contains_key(OsStr::new(name)) {
                command.env(name, default);
            }
        }
        Server::start(&mut command)
    }
}
