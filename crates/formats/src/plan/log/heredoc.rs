//! Takes the lines of a multi-line string in a diff, and returns its values before and after.
//!
//! The text can contain anything, including `EOT`, so indentation identifies the terminator. In a log without
//! indentation, the terminator is the last `EOT` that no other line opens.

use super::lookahead::Lookahead;
use super::token::{Sign, measure_indent, opens_shell_heredoc, parse_delimiter, strip_terminator};
use crate::Value;

/// The indentation of the text relative to its attribute's name. The diff sign is inside this gutter.
pub const INDENT: usize = 4;

/// The minimum indentation of an attribute, unless the log lost its indentation.
const FIRST_ATTRIBUTE_COLUMN: usize = 6;

pub struct Heredoc {
    /// The column of the attribute's name, which is also that of the terminator.
    column: usize,
    /// The number of carriage returns that belong to each line ending, and not to the value.
    carriage_returns: usize,
    has_signs: bool,
    /// The text has opened a shell heredoc with the same delimiter, so the next `EOT` probably closes that one.
    is_in_shell_heredoc: bool,
    /// A lookahead has found a terminator that has not been reached yet.
    is_terminator_ahead: bool,
    /// The delimiter of an output's value, which Terraform chooses so that no line of the text equals it.
    unique_delimiter: Option<String>,
    before: String,
    after: String,
}

/// What a line is to an open heredoc.
pub enum Line<'a> {
    Text,
    /// The terminator, with the text that follows it.
    End(&'a str),
    /// The line is indented too little to be inside the heredoc, so the terminator is missing.
    Outside,
}

impl Heredoc {
    /// `word` is the `<<` word of `line`.
    pub fn new(line: &str, word: &str, sign: Sign) -> Self {
        Self {
            column: measure_indent(line),
            carriage_returns: line.len() - line.trim_end_matches('\r').len(),
            has_signs: sign == Sign::Changed,
            is_in_shell_heredoc: false,
            is_terminator_ahead: false,
            unique_delimiter: parse_delimiter(word)
                .filter(|_| word == "<<EOT" || word.ends_with('_'))
                .map(String::from),
            before: String::new(),
            after: String::new(),
        }
    }

    /// Whether the log lost its indentation, so that the terminator looks like an `EOT` in the text.
    fn is_unindented(&self) -> bool {
        self.column < FIRST_ATTRIBUTE_COLUMN
    }

    /// Whether the `EOT` at the start of `line` ends this heredoc, and is not a line of its text.
    fn is_terminator(&mut self, line: &str, lookahead: &Lookahead<'_>) -> bool {
        if measure_indent(line) == self.column && self.column >= INDENT {
            return true;
        }
        self.is_terminator_ahead = lookahead.has_unmatched_terminator(self.column.max(measure_indent(line)));
        // With no terminator or summary ahead, the plan is truncated inside a script.
        !self.is_terminator_ahead && (!self.is_in_shell_heredoc || lookahead.has_summary())
    }

    /// Whether the heredoc continues after an outdented line, which is then a wrapped line or another program's.
    fn continues_after_outdent(&mut self, lookahead: &Lookahead<'_>) -> bool {
        self.is_terminator_ahead = self.is_terminator_ahead || lookahead.has_unmatched_terminator(self.column);
        self.is_terminator_ahead
    }

    pub fn read_line<'a>(&mut self, mut line: &'a str, lookahead: &Lookahead<'_>) -> Line<'a> {
        if let Some(delimiter) = &self.unique_delimiter {
            let tail = line.trim().strip_prefix(delimiter.as_str()).filter(|tail| matches!(*tail, "" | ","));
            return tail.map_or(Line::Text, Line::End);
        }
        for _ in 0..self.carriage_returns.min(line.len()) {
            line = line.strip_suffix('\r').unwrap_or(line);
        }
        let (width, is_indented) = (self.column + INDENT, !self.is_unindented());
        let (sign, text) = match line.split_at_checked(width).map(|(gutter, text)| (Sign::split(gutter), text)) {
            Some(((sign, ""), text)) if is_indented => (sign, text),
            _ => {
                let (sign, text) = Sign::split(line);
                if let Some(tail) = strip_terminator(line).filter(|_| self.is_terminator(line, lookahead)) {
                    return Line::End(tail);
                } else if is_indented
                    && !text.is_empty()
                    && measure_indent(line) < self.column
                    && !self.continues_after_outdent(lookahead)
                {
                    return Line::Outside;
                }
                if self.has_signs || is_indented { (sign, text) } else { (Sign::Unchanged, line.trim_start()) }
            }
        };
        if !is_indented {
            self.is_in_shell_heredoc = opens_shell_heredoc(text) || (self.is_in_shell_heredoc && text.trim() != "EOT");
        }
        if sign != Sign::Added {
            self.before.extend([text, "\n"]);
        }
        if sign != Sign::Removed {
            self.after.extend([text, "\n"]);
        }
        Line::Text
    }

    pub fn into_values(self) -> (Value, Value) {
        (Value::String(self.before.into()), Value::String(self.after.into()))
    }
}
