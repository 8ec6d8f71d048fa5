//! Formats the shell commands that outputs suggest.

/// Returns the `tfchurn fix` command for the counted block `address` of `state`, quoted for a POSIX shell.
pub fn format_fix_command(state: &str, address: &str) -> String {
    let arguments = shlex::Quoter::new().allow_nul(true).join(["tfchurn", "fix", state, address]);
    arguments.expect("NUL is the only character that cannot be quoted")
}
