//! A channel is the lines of a log that have the same prefix. It takes their markers, and holds their decoders.

use super::builder::PlanBuilder;
use super::command::Command;
use super::marker::Marker;
use super::quoted::QuotedTextFilter;
use super::text::TextReader;

/// The decoder state for the lines with one prefix. Parallel units and jobs interleave their lines.
pub struct Channel {
    /// The CI job, step or service in the prefix.
    pub job: Option<String>,
    pub text: TextReader,
    pub stream: PlanBuilder,
    /// The last traced command with `-json`, kept until its stream starts.
    pub stream_command: Option<Command>,
    pub filter: QuotedTextFilter,
    /// The index of the first channel with the same unit and job. A CI system can give stdout and stderr different
    /// prefixes.
    pub first_sibling: usize,
    /// In the first sibling only: the sibling that last had a statement or a command. Errors are attributed to it.
    pub active_sibling: usize,
}

impl Channel {
    pub fn has_started(&self) -> bool {
        self.text.has_started() || self.stream.has_started()
    }

    pub fn record_marker(&mut self, marker: &Marker<'_>) {
        if self.text.is_in_block() {
            return;
        }
        let builder = &mut self.text.builder;
        match *marker {
            Marker::Command(command) if command.has_json_output => {
                self.stream_command = Some(command);
                builder.record_command(Command::OTHER);
            }
            Marker::Command(command) => builder.record_command(command),
            Marker::Invocation => builder.record_invocation(),
            Marker::ApprovalPrompt => builder.record_approval_prompt(),
            Marker::Interrupt => builder.record_interrupt(),
            Marker::Error { .. } | Marker::Warning { .. } | Marker::ActionOutput | Marker::ActionEnd => {}
        }
    }
}
