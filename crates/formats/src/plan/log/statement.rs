//! Takes a line, and returns a [`Statement`] if it is structural in a text plan or an apply log: a heading, a resource
//! header, a summary or the progress of a step.

use super::header::{Header, parse_address, parse_header, parse_legacy_header};
use crate::expansion::MAX_COPIED_NAME_BYTES;
use crate::plan::{Action, Scope};
use crate::{Address, Value};

pub enum Statement {
    /// `ADDRESS: Refreshing state...`, with the id.
    Refreshing(Address, Value),
    /// `Note: Objects have changed outside of Terraform`.
    DriftHeading,
    /// `Terraform will perform the following actions:`.
    ActionsHeading {
        errored: bool,
    },
    Header(Box<Header>),
    /// `Plan: 1 to add, ...`.
    Summary(ChangeCounts),
    NoChanges(Scope),
    PlanningFailed,
    Started {
        address: Address,
        is_deposed: bool,
        id: Value,
    },
    Completed {
        address: Address,
        action: Action,
        id: Value,
    },
    Applied,
    Declined,
    /// An Atlantis heading, with its project.
    AtlantisProject(Option<String>),
}

/// The counts in a `Plan:` line.
#[derive(Default, Clone, Copy)]
pub struct ChangeCounts {
    pub add: usize,
    pub change: usize,
    pub destroy: usize,
}

/// Each statement, each marker that can start a log, and the first line of a block contains one of these. Other lines
/// are not searched for a prefix.
pub const KEYWORDS: [&str; 23] = [
    "resource \"",
    "# ",
    "ing...",
    "ing state...",
    " complete",
    " actions",
    "Plan: ",
    "No changes.",
    "outside of",
    "Planning failed",
    "new resource required",
    " workspace: ",
    "{\"",
    "refresh-only",
    "output values",
    " cancelled.",
    "Error: ",
    "Warning: ",
    "Initializing ",
    "initialized!",
    "terraform ",
    "tofu ",
    "(triggered by ",
];

impl Statement {
    /// Parses the trimmed `line`.
    pub fn parse(line: &str) -> Option<Self> {
        match line.bytes().next()? {
            b'#' => parse_header(line).map(|header| Self::Header(header.into())).or_else(|| parse_project(line)),
            b'-' | b'+' | b'~' | b'!' | b'<' => parse_legacy_header(line).map(|header| Self::Header(header.into())),
            b'0'..=b'9' => parse_project(line),
            _ if line.bytes().take_while(|&byte| byte != b' ').any(|byte| byte == b'.') => {
                parse_progress(line).or_else(|| Some(Self::Header(parse_header(line)?.into())))
            }
            _ => parse_sentence(line),
        }
    }

    pub fn get_address(&self) -> Option<&Address> {
        match self {
            Self::Refreshing(address, _) | Self::Started { address, .. } | Self::Completed { address, .. } => {
                Some(address)
            }
            Self::Header(header) => Some(&header.change.address),
            _ => None,
        }
    }

    /// Whether only Terraform writes such a line, so that the text before it can be learned as a prefix.
    pub fn identifies_prefix(&self) -> bool {
        !matches!(self, Self::Header(header) if header.is_legacy && header.change.action != Action::Replace)
    }
}

fn parse_sentence(line: &str) -> Option<Statement> {
    let starts_with = |start: &str| line.starts_with(start);
    if let Some(rest) = line.strip_prefix("Terraform ").or(line.strip_prefix("OpenTofu ")) {
        let errored = rest.starts_with("planned the following actions, but");
        return (errored || rest == "will perform the following actions:")
            .then_some(Statement::ActionsHeading { errored });
    }
    Some(match line.bytes().next()? {
        b'N' if starts_with("Note: Objects have changed outside of") => Statement::DriftHeading,
        b'N' if starts_with("No changes. Your infrastructure still matches") => {
            Statement::NoChanges(Scope::RefreshOnly)
        }
        b'N' => {
            let rest = line.strip_prefix("No changes. ")?;
            let subjects = ["Your infrastructure", "Infrastructure is", "No objects"];
            let is_known = subjects.iter().any(|subject| rest.starts_with(subject));
            is_known.then_some(Statement::NoChanges(Scope::Full))?
        }
        b'T' if starts_with("This is a refresh-only plan") => Statement::NoChanges(Scope::RefreshOnly),
        b'T' if line == "This plan does nothing." => Statement::NoChanges(Scope::Full),
        b'Y' if starts_with("You can apply this plan to save these new output values") => {
            Statement::NoChanges(Scope::Full)
        }
        b'P' if starts_with("Planning failed. ") => Statement::PlanningFailed,
        b'P' => Statement::Summary(parse_counts(line.strip_prefix("Plan: ")?)?),
        b'A' | b'D' if starts_with("Apply complete! Resources:") || starts_with("Destroy complete! Resources:") => {
            Statement::Applied
        }
        b'A' | b'D' if matches!(line, "Apply cancelled." | "Destroy cancelled.") => Statement::Declined,
        b'R' => return parse_project(line),
        _ => return None,
    })
}

fn parse_counts(summary: &str) -> Option<ChangeCounts> {
    let count = |verb| summary.split_once(verb)?.0.rsplit(' ').next()?.parse().ok();
    Some(ChangeCounts { add: count(" to add")?, change: count(" to change")?, destroy: count(" to destroy")? })
}

/// Parses `Ran Plan for dir: …` or `### 2. project: … dir: … workspace: …`, as Markdown or as a browser renders it.
fn parse_project(line: &str) -> Option<Statement> {
    let numbered = || line.trim_start_matches(['#', ' ']).trim_start_matches(char::is_numeric).strip_prefix(". ");
    let fields = line.strip_prefix("Ran Plan for ").or(line.strip_prefix("Ran Apply for ")).or_else(numbered)?;
    // Each plan that follows gets a copy of the name.
    let (rest, workspace) = fields.split_once(" workspace: ").filter(|_| fields.len() <= MAX_COPIED_NAME_BYTES)?;
    let (project, directory) = rest.split_once("dir: ")?;
    let [directory, workspace] = [directory, workspace].map(|name| name.trim().trim_matches('`'));
    Some(Statement::AtlantisProject(match (project, directory, workspace) {
        ("", ".", "default") => None,
        ("", _, "default") => Some(directory.into()),
        ("", ".", _) => Some(workspace.into()),
        ("", ..) => Some(format!("{directory}/{workspace}")),
        _ => Some(project.strip_prefix("project: ")?.trim().trim_matches('`').into()),
    }))
}

/// Parses `ADDRESS: Refreshing state... [id=…]` and the steps of an apply.
fn parse_progress(line: &str) -> Option<Statement> {
    let (address, is_deposed, rest) = parse_address(line)?;
    let step = rest.strip_prefix(": ").filter(|_| !address.is_data())?;
    let starts_with = |start: &str| step.starts_with(start);
    let find_between = |open, close| step.split_once(open)?.1.strip_suffix(close);
    // Old releases shorten a long id in the middle.
    let id = find_between(" [id=", ']').or(find_between(" (ID: ", ')')).filter(|id| !id.contains("..."));
    let id = id.map_or(Value::Null, |id| Value::String(id.into()));
    if starts_with("Refreshing state...") {
        return (!is_deposed).then_some(Statement::Refreshing(address, id));
    } else if starts_with("Creating...") || starts_with("Modifying...") || starts_with("Destroying...") {
        return Some(Statement::Started { address, is_deposed, id });
    }
    let ends = [
        ("Creation complete", Action::Create),
        ("Modifications complete", Action::Update),
        ("Destruction complete", Action::Delete),
    ];
    let (_, action) = ends.into_iter().find(|(start, _)| starts_with(start))?;
    Some(Statement::Completed { address, action, id })
}
