//! Searches the unread part of a log for the terminator of a heredoc, where indentation does not identify it.

use std::cell::OnceCell;
use std::ops::Range;

use memchr::{memchr, memmem, memrchr};

use super::clean::Cleaner;
use super::token::{self, Sign, measure_indent};

/// The maximum number of lines with `EOT` that one search reads, which keeps the total time linear.
const MAX_SEARCHED_LINES: usize = 64;

const MAX_LINE_BYTES: usize = 4096;

/// The width of a diff sign and its space, by which an opening line can be right of its terminator.
const SIGN_WIDTH: usize = 2;

/// Offsets into a log, computed on first use.
#[derive(Default)]
pub struct LogIndex<'a> {
    log: &'a [u8],
    line_end: u8,
    delimiter_lines: OnceCell<Vec<Range<usize>>>,
    last_summary: OnceCell<Option<usize>>,
}

impl<'a> LogIndex<'a> {
    pub fn new(log: &'a [u8], line_end: u8) -> Self {
        Self { log, line_end, delimiter_lines: OnceCell::new(), last_summary: OnceCell::new() }
    }

    fn find_delimiter_lines(&self) -> Vec<Range<usize>> {
        let (finder, mut lines, mut offset) = (memmem::Finder::new("EOT"), Vec::new(), 0);
        while let Some(found) = finder.find(&self.log[offset..]).map(|found| offset + found) {
            let start = memrchr(self.line_end, &self.log[..found]).map_or(0, |end| end + 1);
            offset = memchr(self.line_end, &self.log[found..]).map_or(self.log.len(), |length| found + length);
            lines.extend((offset - start <= MAX_LINE_BYTES).then_some(start..offset));
        }
        lines
    }
}

/// The unread lines of one channel.
pub struct Lookahead<'a> {
    pub index: &'a LogIndex<'a>,
    pub unread_bytes: usize,
    pub cleaner: Cleaner,
    /// Returns the length of a line's prefix, or `None` if the line belongs to another channel.
    pub measure_prefix: &'a dyn Fn(&str) -> Option<usize>,
}

impl Lookahead<'_> {
    fn get_offset(&self) -> usize {
        self.index.log.len() - self.unread_bytes
    }

    /// Whether a terminator at or left of `max_column` follows that no later line opens.
    pub fn has_unmatched_terminator(&self, max_column: usize) -> bool {
        let lines = self.index.delimiter_lines.get_or_init(|| self.index.find_delimiter_lines());
        let first = lines.partition_point(|line| line.start < self.get_offset());
        // A diff can show a shell's opening line twice, removed and added, so those are not counted.
        let (mut depth, mut is_in_shell_heredoc) = (0_usize, false);
        for range in lines[first..].iter().take(MAX_SEARCHED_LINES) {
            let line = self.cleaner.clean(&self.index.log[range.clone()]);
            let Some(content) = (self.measure_prefix)(&line).map(|length| &line[length..]) else { continue };
            if measure_indent(content) > max_column + SIGN_WIDTH {
                continue;
            }
            if token::strip_terminator(content).is_some() && !is_in_shell_heredoc {
                if depth == 0 && measure_indent(content) <= max_column {
                    return true;
                }
                depth = depth.saturating_sub(1);
            }
            if token::opens_heredoc(content) {
                depth += 1;
            } else {
                is_in_shell_heredoc = token::opens_shell_heredoc(content)
                    || (is_in_shell_heredoc && Sign::split(content).1.trim() != "EOT");
            }
        }
        false
    }

    /// Whether a `Plan:` line follows, in any channel.
    pub fn has_summary(&self) -> bool {
        let last_summary = self.index.last_summary.get_or_init(|| memmem::rfind(self.index.log, b" to destroy"));
        last_summary.is_some_and(|summary| summary >= self.get_offset())
    }
}
