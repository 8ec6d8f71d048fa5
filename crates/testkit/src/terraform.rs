//! Real Terraform or OpenTofu in a temporary directory, with providers from a local mirror.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Gcs, Output, run_process};

pub struct Terraform {
    program: &'static str,
    home: TempDir,
    root_module: PathBuf,
    endpoint: String,
}

impl Terraform {
    /// Uses Terraform, with `configuration` as main.tf and the local backend.
    pub fn new(configuration: &str) -> Self {
        Self::with_program("terraform", configuration)
    }

    /// Uses OpenTofu. The mirror has the providers of registry.terraform.io, so `required_providers` must name that
    /// host.
    pub fn new_opentofu(configuration: &str) -> Self {
        Self::with_program("tofu", configuration)
    }

    fn with_program(program: &'static str, configuration: &str) -> Self {
        let mirror = std::env::var("TFCHURN_TEST_PROVIDERS")
            .expect("TFCHURN_TEST_PROVIDERS must name a directory of providers. scripts/test sets it");
        let home = TempDir::new().unwrap();
        let settings = format!("provider_installation {{\n  filesystem_mirror {{\n    path = {mirror:?}\n  }}\n}}\n");
        fs::write(home.path().join("cli.tfrc"), settings).unwrap();
        let terraform =
            Self { program, root_module: home.path().join("root"), home, endpoint: "http://127.0.0.1:1".into() };
        terraform.write_file("main.tf", configuration);
        terraform
    }

    /// Keeps the state at `gs://BUCKET/PREFIX/default.tfstate`, through the real `gcs` backend.
    pub fn with_gcs_backend(mut self, gcs: &Gcs, bucket: &str, prefix: &str) -> Self {
        gcs.load(bucket, []);
        self.endpoint = gcs.get_url();
        let block = format!("backend \"gcs\" {{\n    bucket = {bucket:?}\n    prefix = {prefix:?}\n  }}");
        self.write_file("backend.tf", &format!("terraform {{\n  {block}\n}}\n"));
        self
    }

    /// The root module's directory.
    pub fn get_directory(&self) -> &Path {
        &self.root_module
    }

    pub fn write_file(&self, name: &str, content: &str) {
        let path = self.root_module.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn build_command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.program);
        command.args(args).current_dir(&self.root_module).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", self.home.path());
        command.env("TF_CLI_CONFIG_FILE", self.home.path().join("cli.tfrc"));
        command.env("GOOGLE_STORAGE_CUSTOM_ENDPOINT", format!("{}/storage/v1/", self.endpoint));
        command.envs([
            ("CHECKPOINT_DISABLE", "1"),
            ("TF_IN_AUTOMATION", "1"),
            ("TF_INPUT", "0"),
            ("GOOGLE_OAUTH_ACCESS_TOKEN", "unused"),
            ("GCE_METADATA_HOST", "127.0.0.1:1"),
        ]);
        command
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        run_process(&mut self.build_command(args)).assert_success()
    }

    #[track_caller]
    pub fn init(self) -> Self {
        self.run(&["init", "-no-color"]);
        self
    }

    #[track_caller]
    pub fn apply(&self) -> Output {
        self.run(&["apply", "-auto-approve", "-no-color"])
    }

    /// Saves a plan under `name`, and returns its path.
    #[track_caller]
    pub fn save_plan(&self, name: &str) -> PathBuf {
        self.run(&["plan", "-no-color", "-out", name]);
        self.root_module.join(name)
    }
}
