//! Takes a line, and returns a [`Marker`] if it delimits a command or free-form text without being part of a plan.

use super::command::Command;
use crate::Address;

/// Starts each line of a diagnostic that is printed in color.
pub const BOX_EDGE: char = '\u{2502}';
pub const BOX_END: char = '\u{2575}';

pub enum Marker<'a> {
    /// The first line of an error diagnostic.
    Error {
        summary: &'a str,
        is_boxed: bool,
    },
    /// The first line of a warning.
    Warning {
        is_boxed: bool,
    },
    Command(Command),
    ApprovalPrompt,
    Interrupt,
    /// A line that only `-invoke` produces.
    Invocation,
    /// The heading of an action's output.
    ActionOutput,
    ActionEnd,
}

impl<'a> Marker<'a> {
    /// Parses the trimmed `line`.
    pub fn parse(line: &'a str) -> Option<Self> {
        let unboxed = line.strip_prefix(BOX_EDGE).map(str::trim_start);
        let (text, is_boxed) = (unboxed.unwrap_or(line), unboxed.is_some());
        if let Some(summary) = text.strip_prefix("Error: ") {
            return (!is_exit_status(text)).then_some(Self::Error { summary, is_boxed });
        } else if text.starts_with("Warning: ") {
            return Some(Self::Warning { is_boxed });
        } else if let Some(rest) = line.strip_prefix("Action ").filter(|rest| rest.contains(" (triggered by ")) {
            return match rest.split_once(' ')?.0 {
                "started:" => rest.ends_with("(triggered by CLI)").then_some(Self::Invocation),
                "complete:" | "failed:" => Some(Self::ActionEnd),
                _ => Some(Self::ActionOutput),
            };
        }
        match line {
            "Terraform will invoke the following action(s):" => Some(Self::Invocation),
            "Only 'yes' will be accepted to approve." => Some(Self::ApprovalPrompt),
            "There is no undo. Only 'yes' will be accepted to confirm." => Some(Self::ApprovalPrompt),
            "Interrupt received." => Some(Self::Interrupt),
            _ => Command::parse(line).map(Self::Command),
        }
    }

    /// Whether the text before this marker on its line can be learned as a prefix.
    pub fn identifies_prefix(&self) -> bool {
        !matches!(self, Self::Warning { is_boxed: false })
    }
}

/// GitHub Actions reports an exit status as an error, even the 2 of `-detailed-exitcode`.
fn is_exit_status(line: &str) -> bool {
    ["Error: Process completed with exit code", "Error: Terraform exited with code", "Error: OpenTofu exited with code"]
        .iter()
        .any(|start| line.starts_with(start))
}

/// Whether the trimmed `line` separates the steps of a CI job or the sections of a comment.
pub fn is_step_boundary(line: &str) -> bool {
    const STARTS: [&str; 7] = ["##[", "::group::", "::endgroup::", "section_", "[Pipeline]", "```", "</details>"];
    STARTS.iter().any(|start| line.starts_with(start)) || is_exit_status(line)
}

/// Whether the trimmed `line`, with any prefix, is one of the first that a command prints.
pub fn is_command_start(line: &str) -> bool {
    const PHRASES: [&str; 5] = [
        "Initializing the backend...",
        "Acquiring state lock. This may",
        "Refreshing Terraform state in-memory",
        " used the selected providers to generate",
        "An execution plan has been generated",
    ];
    Command::parse(line).is_some() || PHRASES.iter().any(|phrase| line.contains(phrase))
}

/// The text that a provisioner printed, if the trimmed `line` is `ADDRESS (PROVISIONER): TEXT`.
pub fn parse_provisioner_output(line: &str) -> Option<&str> {
    line.split(' ').next().filter(|word| word.contains('.') && !word.starts_with('"'))?;
    let (name, text) = Address::parse_prefix(line)?.1.strip_prefix(" (")?.split_once("):")?;
    (name != "deposed" && !name.contains(' ')).then(|| text.trim())
}

/// Whether the trimmed `line` is the `with ADDRESS,` or `on FILE line N` below a diagnostic's summary.
pub fn is_source_location(line: &str) -> bool {
    let names_line = |rest: &str| {
        let number = rest.split_once(" line ").and_then(|(_, number)| number.split([',', ':']).next());
        number.is_some_and(|number| number.parse::<u32>().is_ok()) && rest.ends_with(':')
    };
    parse_failed_address(line).is_some()
        || (line.starts_with("with ") && line.contains("provider[\""))
        || line.strip_prefix("on ").is_some_and(names_line)
}

/// The address in a diagnostic's `with ADDRESS,` line.
pub fn parse_failed_address(line: &str) -> Option<Address> {
    Address::parse(line.strip_prefix("with ")?.strip_suffix(',')?)
}
