//! Evidence for the finding `default-service-account`.

use derive_more::Display;

use crate::facts::observations::Workload;

/// Why a custom service account that is passed to a module does not reach the argument that should use it.
///
/// `line` is the `file:line` of that argument, and `empty_lines` are those of the literals that select the default.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub enum AccountLoss {
    /// Here `line` opens the resource block.
    #[display("the block at {line} never sets `{argument}`")]
    NeverSet { line: String, argument: String },
    #[display("an empty or default value at {} overrides it at {line}", empty_lines.join(" or "))]
    Overridden { line: String, empty_lines: Vec<String> },
    #[display("it is not passed on, so {line} gets the empty or default value at {}", empty_lines.join(" or "))]
    NotPassedOn { line: String, empty_lines: Vec<String> },
    #[display("`{argument}` at {line} does not use it")]
    Unused { line: String, argument: String },
    #[display("it does not take effect at {line}")]
    Ineffective { line: String },
}

/// Returns the subject and the verb of a sentence about the account that `workload` runs as.
pub(super) fn describe_workload(workload: Workload) -> String {
    match workload {
        Workload::Pool => "Its nodes run".into(),
        Workload::DefaultPool => "The nodes of its default pool run".into(),
        Workload::InlinePool(index) => format!("The nodes of `node_pool[{index}]` run"),
        Workload::Autopilot => "Its Autopilot nodes run".into(),
        Workload::AutoProvisioning => "Its auto-provisioned nodes run".into(),
        Workload::Instance => "It runs".into(),
        Workload::Template => "Instances made from it run".into(),
    }
}
