//! Module sources are shown without the parts that can contain a credential.

use tfchurn_formats::Address;
use tfchurn_formats::config::{Config, ModuleFiles, redact_module, redact_source_line};

const WITHHELD: &str = "(source withheld)";

/// Returns how the location of a resource in the module `source` names that module.
fn describe_module(source: &str, version: Option<&str>) -> String {
    let module = ModuleFiles::from_text("m", "resource \"a\" \"b\" {}");
    let modules = [ModuleFiles { source: source.into(), version: version.map(Into::into), ..module }];
    let location = Config::new(&modules).locate_block(&Address::parse("module.m.a.b").unwrap()).unwrap();
    // A local module is not named, so only a stored string can have such a source.
    location.module.unwrap_or_else(|| redact_module(source))
}

#[test]
fn only_allow_listed_parts_of_a_source_are_kept() {
    for (source, version, expected) in [
        ("registry.terraform.io/acme/gke/google//modules/pool", Some("3.1.0"), "acme/gke/google//modules/pool 3.1.0"),
        ("app.terraform.io/acme/gke/google", Some("3.1.0-rc.1"), "app.terraform.io/acme/gke/google 3.1.0-rc.1"),
        ("file:///srv/modules/net", None, "file:///srv/modules/net"),
        ("../modules/net", None, "../modules/net"),
        ("github.com/acme/net?ref=CANARY", None, "github.com/acme/net"),
        ("git@github.com:acme/net.git//vpc?ref=v1.2.0", None, "github.com:acme/net.git//vpc v1.2.0"),
        ("git::https://x:CANARY@github.com/acme/net.git", None, "git::https://github.com/acme/net.git"),
        ("git::ssh://git@gitlab.com/a/b/c.git//d?sshkey=CANARY", None, "git::ssh://gitlab.com/a/b/c.git//d"),
        ("https://github.com/acme/net/releases/CANARY/net.zip", None, "https://github.com/acme/net"),
        ("https://github.com.example.net/CANARY/net.zip", None, "github.com.example.net"),
        ("https://example.com/CANARY@github.com/a/b", None, "example.com"),
        ("https://example.com/CANARY/acme/raw/job.zip//CANARY#CANARY", None, "example.com"),
        ("example.com/CANARY/acme/job", None, "example.com"),
        ("http://127.0.0.1:8080/CANARY.zip", None, "127.0.0.1"),
        ("s3::https://s3.amazonaws.com/bucket/CANARY.zip?aws_access_key_secret=CANARY", None, "s3.amazonaws.com"),
        ("gcs::https://www.googleapis.com/storage/v1/bucket/CANARY.zip", None, "www.googleapis.com"),
        ("CANARY@git.example.com:CANARY/net.git?ref=2.0", None, "git.example.com 2.0"),
        ("oci://example.com/CANARY?tag=CANARY", Some("CANARY"), "example.com"),
        ("https://user:CANARY#1@example.com/net.zip", None, WITHHELD),
        ("CANARY", None, WITHHELD),
    ] {
        assert_eq!(describe_module(source, version), expected, "{source}");
        assert_eq!(redact_module(expected), expected, "{source}");
    }
}

#[test]
fn the_directories_of_a_withheld_module_are_redacted() {
    for (directory, module, expected_directory, expected_module) in [
        ("", "http://example.com:81/CANARY/job.zip v1.2.0", "", "example.com v1.2.0"),
        ("/CANARY/k8s", "https://example.com/job.zip//CANARY/k8s", "/*/k8s", "example.com"),
        ("/9f2c41d07be3/vpc-peering", "https://canary.zip", "/*/vpc-peering", WITHHELD),
        ("/Net", "acme/gke/google//Net 3.1.0", "/Net", "acme/gke/google//Net 3.1.0"),
    ] {
        let format_line = |directory| format!(".terraform/modules/Job{directory}/main.tf:2");
        assert_eq!(redact_source_line(&format_line(directory), module), format_line(expected_directory));
        assert_eq!(redact_module(module), expected_module);
    }
}
