//! Takes each line of a channel, and returns whether to read or to discard it.
//!
//! Terraform quotes free-form text: the bodies of diagnostics, and the output of provisioners and actions. That text
//! can contain secrets, and can look like any line of a plan or an apply. A diagnostic in color has a box around it. A
//! plain one has no terminator, so it lasts until there is evidence of another command.

use foldhash::HashSet;

use super::builder::PlanBuilder;
use super::error_kind::ErrorKind;
use super::marker::{self, BOX_EDGE, BOX_END, Marker};
use super::statement::Statement;
use crate::Address;

/// How many non-empty lines below its summary a diagnostic's source location can be. A summary can have several lines.
const LOCATION_DISTANCE: usize = 4;

/// A summary of what the provisioners of a log printed. The error of a failed one repeats that output without a prefix.
#[derive(Default)]
pub struct ProvisionerOutput {
    is_present: bool,
    is_suppressed: bool,
    has_command_start: bool,
    has_step_boundary: bool,
    addresses: HashSet<Address>,
}

impl ProvisionerOutput {
    pub fn add_line(&mut self, line: &str) {
        let statement = Statement::parse(line);
        self.is_present = true;
        self.is_suppressed |= line.starts_with("(output suppressed");
        self.has_command_start |= marker::is_command_start(line);
        self.has_step_boundary |=
            marker::is_step_boundary(line) || matches!(statement, Some(Statement::AtlantisProject(_)));
        self.addresses.extend(statement.as_ref().and_then(Statement::get_address).cloned());
    }
}

/// The source of a block of quoted text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Body {
    /// A warning, or an error that may be another program's. Terraform's own output can follow it directly.
    Warning,
    Action,
    Error,
    /// An error that quotes the output of a program, which can itself be Terraform.
    ProgramError,
    ProvisionerError,
}

/// A trimmed, non-empty line, and what it was parsed as.
#[derive(Clone, Copy)]
pub struct ParsedLine<'a> {
    pub text: &'a str,
    pub statement: Option<&'a Statement>,
    pub marker: Option<&'a Marker<'a>>,
}

/// What to do with a line.
pub enum LineAction {
    Read,
    Discard,
    /// Discard it, although it may be a real change or step.
    DiscardAmbiguous,
    /// Discard it. It shows that the command has failed.
    Fail(ErrorKind),
}

/// Tracks the quoted text of one channel.
#[derive(Default)]
pub struct QuotedTextFilter {
    is_in_box: bool,
    body: Option<Body>,
    /// A plain heading that another program may have written, and how many more lines can confirm it.
    unconfirmed: Option<(Body, usize)>,
    failed_addresses: HashSet<Address>,
}

impl QuotedTextFilter {
    /// Whether the trimmed `line` is in a body, so that no prefix may be learned from it.
    pub fn is_quoted(&self, line: &str) -> bool {
        self.body.is_some_and(|body| body != Body::Warning) || (self.is_in_box && line.starts_with(BOX_EDGE))
    }

    /// Returns what to do with `line`. `builder` belongs to the line's channel.
    pub fn classify_line(&mut self, line: ParsedLine, builder: &PlanBuilder, output: &ProvisionerOutput) -> LineAction {
        if self.body.is_some_and(|body| body.is_ended_by(line, builder, output)) {
            self.body = None;
        }
        let ParsedLine { text: line, statement, marker } = line;
        if let Some(action) = self.classify_box_line(line, marker) {
            return action;
        }
        match (self.body, marker) {
            (Some(Body::Action), Some(Marker::ActionEnd)) => self.body = None,
            (None | Some(Body::Warning), Some(Marker::ActionOutput)) => self.body = Some(Body::Action),
            (None | Some(Body::Warning | Body::Error), Some(Marker::Error { summary, .. })) => {
                return self.open_error(summary, builder);
            }
            (None, Some(Marker::Warning { .. })) if builder.is_past_planning() => {
                self.unconfirmed = Some((Body::Warning, LOCATION_DISTANCE));
                return LineAction::Read;
            }
            _ => {}
        }
        if statement.is_none()
            && let Some(action) = self.confirm_body(line)
        {
            return action;
        }
        match (self.body, statement) {
            (None, _) | (Some(Body::Warning), None) => LineAction::Read,
            (Some(body), Some(statement)) => self.classify_statement(body, statement, builder, output),
            (Some(_), None) => {
                self.failed_addresses.extend(marker::parse_failed_address(line));
                LineAction::Discard
            }
        }
    }

    /// Returns `None` for a line outside a box. Lines from stdout can come between those of a box, which is on stderr.
    fn classify_box_line(&mut self, line: &str, marker: Option<&Marker<'_>>) -> Option<LineAction> {
        let is_heading = !self.is_in_box && self.body.is_none_or(|body| matches!(body, Body::Warning | Body::Error));
        match marker {
            Some(Marker::Error { summary, is_boxed: true }) if is_heading => {
                self.is_in_box = true;
                Some(LineAction::Fail(ErrorKind::classify(summary)))
            }
            Some(Marker::Warning { is_boxed: true }) => {
                self.is_in_box = true;
                Some(if is_heading { LineAction::Read } else { LineAction::Discard })
            }
            _ if line.starts_with(BOX_END) => {
                self.is_in_box = false;
                Some(LineAction::Discard)
            }
            _ => (self.is_in_box && line.starts_with(BOX_EDGE)).then_some(LineAction::Discard),
        }
    }

    fn open_error(&mut self, summary: &str, builder: &PlanBuilder) -> LineAction {
        let error_kind = ErrorKind::classify(summary);
        let body = classify_error_line(summary);
        if error_kind != ErrorKind::Unclassified {
            // Terraform's own messages quote no program.
            return LineAction::Fail(error_kind);
        } else if body == Body::ProvisionerError || builder.is_command_running() {
            self.body = Some(body);
            return LineAction::Fail(error_kind);
        }
        // Until it is confirmed, it hides only the lines about resources that the plan does not have.
        self.body = self.body.or(builder.is_past_planning().then_some(Body::Warning));
        self.unconfirmed = Some((body, LOCATION_DISTANCE));
        LineAction::Discard
    }

    /// Opens a body, or makes an open one stricter, when `line` is evidence for it.
    fn confirm_body(&mut self, line: &str) -> Option<LineAction> {
        if let Some((body, remaining_lines)) = self.unconfirmed.take() {
            if marker::is_source_location(line) {
                self.body = Some(body);
                self.failed_addresses.extend(marker::parse_failed_address(line).filter(|_| body != Body::Warning));
                let is_warning = body == Body::Warning;
                return Some(if is_warning { LineAction::Read } else { LineAction::Fail(ErrorKind::Unclassified) });
            }
            self.unconfirmed = (remaining_lines > 1).then(|| (body, remaining_lines - 1));
        }
        if self.body == Some(Body::Error) {
            self.body = Some(classify_error_line(line));
        } else if line.starts_with(COMMAND_FAILED) || (line.starts_with("* ") && line.contains(COMMAND_FAILED)) {
            self.body = Some(Body::ProvisionerError);
        }
        None
    }

    /// Other resources finish their steps while an action runs, and a CI system can reorder stdout and stderr.
    fn classify_statement(
        &self,
        body: Body,
        statement: &Statement,
        builder: &PlanBuilder,
        output: &ProvisionerOutput,
    ) -> LineAction {
        let address = statement.get_address().filter(|address| !output.addresses.contains(*address));
        match (statement, address) {
            (Statement::Refreshing(..), _) | (_, None) => LineAction::Discard,
            (Statement::Started { .. }, Some(address)) if body == Body::Action && builder.has_seen(address) => {
                LineAction::Read
            }
            (Statement::Completed { .. }, Some(address))
                if builder.has_step_in_progress(address) && !self.failed_addresses.contains(address) =>
            {
                LineAction::Read
            }
            _ => LineAction::DiscardAmbiguous,
        }
    }
}

impl Body {
    /// Whether `line` is the first line after this body.
    fn is_ended_by(self, line: ParsedLine, builder: &PlanBuilder, output: &ProvisionerOutput) -> bool {
        let ParsedLine { text: line, statement, marker } = line;
        let is_step_boundary =
            marker::is_step_boundary(line) || matches!(statement, Some(Statement::AtlantisProject(_)));
        // A retry refreshes or plans a resource of the failed command again.
        let is_retry = matches!(statement, Some(Statement::Refreshing(..) | Statement::Header(_)))
            && (statement.and_then(Statement::get_address))
                .is_some_and(|address| builder.has_seen(address) && !output.addresses.contains(address));
        match self {
            Body::Action => line.starts_with("##["),
            Body::Warning => {
                is_step_boundary
                    || matches!(marker, Some(Marker::Command(_)))
                    || matches!(statement, Some(Statement::Refreshing(..)))
                    || statement.is_some_and(|statement| {
                        statement.get_address().is_none_or(|address| builder.has_seen(address))
                    })
            }
            Body::Error => {
                is_step_boundary
                    || is_retry
                    || marker::is_command_start(line)
                    || matches!(statement, Some(Statement::NoChanges(_)))
                    || crate::json_scan::starts_terraform_json(line.as_bytes())
            }
            Body::ProgramError => is_step_boundary || is_retry,
            Body::ProvisionerError => {
                let is_output_known = output.is_present && !output.is_suppressed;
                (is_step_boundary && !output.has_step_boundary)
                    || is_retry
                    || (is_output_known && !output.has_command_start && marker::is_command_start(line))
            }
        }
    }
}

const COMMAND_FAILED: &str = "Error running command '";

/// The kind of error body that `line`, its summary or a line of its detail, is evidence for.
fn classify_error_line(line: &str) -> Body {
    const PROGRAM_PHRASES: [&str; 6] = ["output:", "error message:", "stderr", "stdout", "exit status", "exit code"];
    if line.contains(COMMAND_FAILED) || line.ends_with(" provisioner error") {
        return Body::ProvisionerError;
    }
    let line = line.to_ascii_lowercase();
    if PROGRAM_PHRASES.iter().any(|phrase| line.contains(phrase)) { Body::ProgramError } else { Body::Error }
}
