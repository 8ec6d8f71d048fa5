//! Takes the summary of an error diagnostic, and returns what it shows about the command that failed.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// Only `init` reports it.
    Init,
    /// The approval prompt was interrupted, or had no input.
    Approval,
    /// Only `apply` reports it, before any step.
    Apply,
    /// The command did not acquire the state lock, so the lock belongs to another command.
    Lock,
    /// `plan` and `apply` both report it, without a source location.
    Setup,
    /// Any other summary, which another program may have written.
    Unclassified,
}

/// Substrings of summaries, in lower case.
const SUMMARIES: [(&str, ErrorKind); 21] = [
    ("encountered problems during initiali", ErrorKind::Init),
    ("error asking for approval", ErrorKind::Approval),
    ("saved plan is stale", ErrorKind::Apply),
    ("saved plan does not match", ErrorKind::Apply),
    ("cannot apply incomplete plan", ErrorKind::Apply),
    ("when applying a saved plan", ErrorKind::Apply),
    ("plan file or auto-approve required", ErrorKind::Apply),
    ("\" as a plan file", ErrorKind::Apply),
    ("error acquiring the state lock", ErrorKind::Lock),
    ("error locking state", ErrorKind::Lock),
    ("backend initialization required", ErrorKind::Setup),
    ("error loading state", ErrorKind::Setup),
    ("failed to get existing workspaces", ErrorKind::Setup),
    ("failed to load plugin schemas", ErrorKind::Setup),
    ("failed to load state", ErrorKind::Setup),
    ("inconsistent dependency lock file", ErrorKind::Setup),
    ("invalid provider configuration", ErrorKind::Setup),
    ("no valid credential sources found", ErrorKind::Setup),
    ("required plugins are not installed", ErrorKind::Setup),
    ("storage.newclient() failed", ErrorKind::Setup),
    ("value for undeclared variable", ErrorKind::Setup),
];

impl ErrorKind {
    pub fn classify(summary: &str) -> Self {
        let summary = summary.to_ascii_lowercase();
        SUMMARIES
            .iter()
            .find(|(part, _)| summary.contains(part))
            .map_or(Self::Unclassified, |(_, error_kind)| *error_kind)
    }
}
