//! A TLS certificate for 127.0.0.1, signed by a new certificate authority.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::run_process;

pub struct Certificate(TempDir);

impl Certificate {
    pub fn generate() -> Self {
        let directory = TempDir::new().unwrap();
        let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        for args in [
            "-subj /CN=authority -keyout ca.key -out ca.crt",
            "-subj /CN=server -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        ] {
            run_process(Command::new("openssl").args(common.split(' ').chain(args.split(' '))).current_dir(&directory))
                .assert_success();
        }
        Self(directory)
    }

    /// `name` is `ca.crt`, `server.crt` or `server.key`.
    pub fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}
