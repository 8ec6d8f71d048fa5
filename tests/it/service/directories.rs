//! Local directories and files as sources.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use super::*;

/// A copy of a bucket in `copy/`, with each version as `NAME#GENERATION`.
fn write_bucket_copy() -> Tfchurn {
    let tfchurn = Tfchurn::new();
    for version in
        build_recurring_history().list_versions().into_iter().chain(History::new("other/default").list_versions())
    {
        tfchurn.write_file(&format!("copy/{}#{}", version.name, version.generation), &version.data);
    }
    tfchurn
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_that_is_not_utf_8_is_a_problem() {
    use std::os::unix::ffi::OsStrExt;

    let tfchurn = write_bucket_copy();
    let name = std::ffi::OsStr::from_bytes(b"copy/caf\xe9.tfstate");
    std::fs::write(tfchurn.get_directory().join(name), build_recurring_history().state.to_bytes()).unwrap();
    let summary = tfchurn.scan(&["copy"]).assert_exit_code(2).parse_json();
    let problems = join_messages(&summary["problems"], "copy");
    assert!(problems.ends_with("caf\u{fffd}.tfstate: its name is not UTF-8\n"), "{problems}");
    assert_eq!((get_hook_replacements(&summary), summary["workspaces"].as_array().unwrap().len()), (4, 2));
}

#[test]
#[cfg(target_os = "linux")]
fn an_unreadable_subdirectory_is_a_problem_and_deletes_nothing() {
    let tfchurn = write_bucket_copy();
    // File permissions apply to root only without these capabilities.
    let drop_capabilities = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"];
    // SAFETY: geteuid has no preconditions.
    let wrapper = if unsafe { libc::geteuid() } == 0 { &drop_capabilities[..] } else { &[] };
    let scan = |mode, extra_args: &[&str]| {
        let chmod =
            |mode| set_permissions(tfchurn.get_directory().join("copy/prod"), Permissions::from_mode(mode)).unwrap();
        let args = ["scan", "copy", "--format", "json", "--database", "sqlite://kept.db"];
        chmod(mode);
        let output = run_process(&mut tfchurn.build_wrapped_command(wrapper, &[&args, extra_args].concat()));
        chmod(0o755);
        output
    };
    let before = scan(0o755, &[]).assert_success().parse_json();
    assert_eq!(find_resource(&before, STATE, HOOK)["findings"][0], "recurring");
    // With 0o444, the directory can be listed but its files cannot be opened.
    for mode in [0o000, 0o444] {
        let summary = scan(mode, &[])
            .assert_exit_code(2)
            .assert_contains("copy/prod")
            .assert_contains("Permission denied")
            .parse_json();
        assert_same_workspaces(&summary, &before, &format!("mode {mode:o}"));
    }
    scan(0o000, &["--exclude", "prod"]).assert_success();
    assert_same_workspaces(&scan(0o755, &[]).assert_success().parse_json(), &before, "readable again");
}

#[test]
fn a_symlink_out_of_the_directory_is_a_notice() {
    let tfchurn = write_bucket_copy();
    symlink("../other", tfchurn.get_directory().join("copy/prod/linked")).unwrap();
    let scan = |source| {
        let summary = tfchurn.scan(&[source]).assert_success().parse_json();
        (summary["workspaces"].as_array().unwrap().len(), join_messages(&summary["notices"], ""))
    };
    let (workspaces, notices) = scan("copy/prod");
    assert!(workspaces == 1 && notices.contains("not followed (1, ") && notices.contains("prod/linked"), "{notices}");
    assert_eq!(scan("copy"), (2, String::new()), "a link within the source hides nothing");
}

#[test]
fn a_pipe_is_rejected_with_advice() {
    let tfchurn = Tfchurn::new();
    run_process(Command::new("mkfifo").arg(tfchurn.get_directory().join("piped.tfstate"))).assert_success();
    tfchurn
        .scan(&["piped.tfstate"])
        .assert_exit_code(2)
        .assert_contains("it is a pipe or a device: save it to a file first");
}

/// A shell expands `default.*` to these two arguments.
#[test]
fn a_lock_argument_is_merged_with_the_source_of_its_state() {
    let tfchurn = Tfchurn::new();
    tfchurn.write_file("default.tfstate", build_recurring_history().state.to_bytes());
    tfchurn.write_file("default.tflock", build_lock_json("OperationTypeApply", "ci@runner", now_micros()));
    let summary = tfchurn.scan(&["default.tflock", "default.tfstate"]).assert_success().parse_json();
    let actual = find_workspace(&summary, "default.tfstate");
    let sources: Vec<_> = summary["sources"].as_array().unwrap().iter().map(|status| &status["source"]).collect();
    assert_eq!((sources, &actual["lock"]["who"]), (vec![&actual["state"]], &"ci@runner".into()));
}
