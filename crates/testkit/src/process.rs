//! Child processes that do not outlive their test.

use std::fmt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use super::block_on;

/// Long enough for a debug build on a busy machine. It only stops a test that hangs.
const WAIT_TIMEOUT: Duration = Duration::from_secs(180);

fn poll_until_timeout<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < WAIT_TIMEOUT {
        if let Some(value) = probe() {
            return Some(value);
        }
        sleep((start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(250)));
    }
    None
}

/// Calls `probe` until it returns a value. Panics with `description` on a timeout.
#[track_caller]
pub fn wait_for_value<T>(description: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll_until_timeout(probe) else {
        panic!("timed out after {WAIT_TIMEOUT:?} waiting for {description}")
    };
    value
}

/// Calls `condition` until it is true. Panics with `description` on a timeout.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    wait_for_value(description, || condition().then_some(()));
}

/// Runs `command` and waits for it to exit.
#[track_caller]
pub fn run_process(command: &mut Command) -> Output {
    Process::spawn(command).wait()
}

pub struct Output {
    /// The exit code. `None` if the process is running or was killed by a signal.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn assert_exit_code(self, status: i32) -> Self {
        assert_eq!(self.exit_code, Some(status), "{self}");
        self
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        self.assert_exit_code(0)
    }

    #[track_caller]
    pub fn parse_json(&self) -> serde_json::Value {
        let Ok(json) = serde_json::from_str(&self.stdout) else { panic!("stdout is not JSON: {self}") };
        json
    }

    /// Returns stdout followed by stderr.
    pub fn join_streams(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Asserts that stdout or stderr contains `expected`.
    #[track_caller]
    pub fn assert_contains(self, expected: &str) -> Self {
        assert!(self.join_streams().contains(expected), "no {expected:?} in {self}");
        self
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "status {:?}\n--- stdout\n{:.4000}\n--- stderr\n{:.4000}", self.exit_code, self.stdout, self.stderr)
    }
}

/// Dropping it kills the process and its children. If the test has failed, the end of its output is printed.
pub struct Process {
    program: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    exit_status: Option<ExitStatus>,
}

impl Process {
    /// Starts `command` in a new process group, and replaces `command` with an empty one.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let mut command = std::mem::replace(command, Command::new(""));
        let program = command.get_program().display().to_string();
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).process_group(0);
        #[cfg(target_os = "linux")]
        // SAFETY: prctl is async-signal-safe.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        // The kernel sends that signal when the spawning thread exits, so spawn on the runtime, whose threads outlive
        // every test.
        match block_on(async move { command.spawn() }) {
            Ok(child) => Self { program, child, stdout, stderr, exit_status: None },
            Err(error) => panic!("cannot start {program}: {error}. scripts/test installs what the tests need"),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.exit_status = self.child.try_wait().unwrap();
        self.exit_status.is_none()
    }

    /// Returns the output so far.
    pub fn read_output(&self) -> Output {
        let read = |file: &NamedTempFile| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        let status = self.exit_status.and_then(|exit_status| exit_status.code());
        Output { exit_code: status, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }

    /// Returns stdout and stderr so far.
    pub fn read_logs(&self) -> String {
        self.read_output().join_streams()
    }

    /// Like [`wait_for_value`], but panics immediately if the process exits.
    #[track_caller]
    pub fn wait_for<T>(&mut self, description: &str, mut probe: impl FnMut(&Self) -> Option<T>) -> T {
        wait_for_value(description, || {
            let is_running = self.is_running();
            let value = probe(self);
            assert!(is_running || value.is_some(), "{} exited before {description}", self.program);
            value
        })
    }

    pub fn send_signal(&mut self, signal: i32) {
        if self.is_running() {
            // SAFETY: the child has not been reaped, so the id is still its own.
            unsafe { libc::kill(self.id() as i32, signal) };
        }
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        wait_until(&format!("the exit of {}", self.program), || !self.is_running());
        self.read_output()
    }

    /// Sends SIGTERM and waits for the exit.
    #[track_caller]
    pub fn terminate(mut self) -> Output {
        self.send_signal(libc::SIGTERM);
        self.wait()
    }

    /// Sends SIGKILL to the process group and waits for the exit.
    pub fn kill(mut self) -> Output {
        self.kill_group();
        self.read_output()
    }

    /// Sends `signal` and waits for the exit. It does not panic on a timeout, so `Drop` can call it.
    pub(super) fn stop(&mut self, signal: i32) {
        self.send_signal(signal);
        poll_until_timeout(|| (!self.is_running()).then_some(()));
    }

    fn kill_group(&mut self) {
        if self.exit_status.is_none() {
            // SAFETY: as in `signal`. The child leads a group of its own.
            unsafe { libc::killpg(self.id() as i32, libc::SIGKILL) };
            self.exit_status = self.child.wait().ok();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill_group();
        if std::thread::panicking() {
            let logs = self.read_logs();
            let lines: Vec<_> = logs.lines().collect();
            eprintln!("--- output of {}\n{}", self.program, lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}
