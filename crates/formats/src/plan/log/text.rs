//! Takes the lines of one channel, tracks which block of a text plan they are in, and passes each completed resource to
//! a [`PlanBuilder`].

use super::builder::PlanBuilder;
use super::diff::Diff;
use super::flat::FlatDiff;
use super::header::Header;
use super::heredoc::{self, Heredoc};
use super::lookahead::Lookahead;
use super::merge::LoggedPlan;
use super::statement::Statement;
use super::token::{Sign, find_opening_word, measure_indent};
use crate::plan::{Action, PlanFormat};
use crate::{ReadError, Value};

#[derive(Default)]
enum State {
    #[default]
    BetweenBlocks,
    /// `# (…)` notes can precede the block.
    AfterHeader(Box<Header>),
    InBlock(Box<Header>, Diff),
    InLegacyBlock(Box<Header>, FlatDiff),
    /// Outputs, or a block whose start is missing. They are parsed only so that heredoc text is not read as statements.
    InIgnoredBlock(Diff),
}

pub struct TextReader {
    pub builder: PlanBuilder,
    state: State,
    /// A heredoc outside any attribute that is read, such as one in an action's configuration. Its text is discarded.
    skipped_heredoc: Option<Heredoc>,
}

impl TextReader {
    pub fn new(unit: Option<String>) -> Self {
        Self { builder: PlanBuilder::new(PlanFormat::Text, unit), state: State::BetweenBlocks, skipped_heredoc: None }
    }

    pub fn is_in_block(&self) -> bool {
        matches!(self.state, State::InBlock(..))
    }

    pub fn has_started(&self) -> bool {
        self.builder.has_started() || self.is_in_block() || self.is_in_confirmed_legacy_block()
    }

    /// A sign and a dotted name can be an item of any list, so a 0.11 header counts only inside a plan or with
    /// attributes.
    fn is_in_confirmed_legacy_block(&self) -> bool {
        let State::InLegacyBlock(header, flat) = &self.state else { return false };
        match header.change.action {
            _ if self.builder.is_listing_actions() => true,
            Action::Replace => true,
            Action::Delete => false,
            _ => !flat.is_empty(),
        }
    }

    /// Moves a pending header from `other`. A log can start after the prefix of its first line, which puts that header
    /// in a different channel than its block.
    pub fn move_header_from(&mut self, other: &mut Self) {
        if matches!(other.state, State::AfterHeader(_)) && !other.has_started() && !self.has_started() {
            self.state = std::mem::take(&mut other.state);
        }
    }

    /// Returns false if no heredoc is open, or `line` is not part of it.
    pub fn read_heredoc_line(&mut self, line: &str, lookahead: &Lookahead<'_>) -> bool {
        if let Some(skipped) = &mut self.skipped_heredoc {
            let kind = skipped.read_line(line, lookahead);
            if !matches!(kind, heredoc::Line::Text) {
                self.skipped_heredoc = None;
            }
            return !matches!(kind, heredoc::Line::Outside);
        }
        match &mut self.state {
            State::InBlock(_, diff) | State::InIgnoredBlock(diff) => diff.read_heredoc_line(line, lookahead),
            _ => false,
        }
    }

    /// Whether `line` is the text of a heredoc that was opened before the start of the log.
    pub fn is_in_unopened_heredoc(&self, line: &str, lookahead: &Lookahead<'_>) -> bool {
        const MIN_TEXT_COLUMN: usize = 8;
        measure_indent(line) >= MIN_TEXT_COLUMN
            && !self.has_started()
            && lookahead.has_unmatched_terminator(measure_indent(line) - heredoc::INDENT)
    }

    /// Discards the text of the heredoc that `line` opens, if it opens one and its terminator follows.
    fn skip_heredoc(&mut self, line: &str, lookahead: &Lookahead<'_>) {
        let is_terminated =
            |word: &&str| word.ends_with('_') || lookahead.has_unmatched_terminator(measure_indent(line));
        self.skipped_heredoc =
            find_opening_word(line).filter(is_terminated).map(|word| Heredoc::new(line, word, Sign::Unchanged));
    }

    /// Ends the open block, and marks the plan as truncated if it had no closing bracket.
    pub fn interrupt_block(&mut self) {
        if self.is_in_block() {
            self.builder.plan_mut().is_truncated = true;
        }
        self.finish_block();
    }

    /// Returns false if `statement` is not valid in the current state.
    pub fn read_statement(&mut self, statement: Statement) -> bool {
        if !statement.identifies_prefix() && !matches!(self.state, State::BetweenBlocks | State::InLegacyBlock(..)) {
            return false;
        }
        self.interrupt_block();
        match statement {
            Statement::Header(header) if header.is_legacy => {
                self.state = State::InLegacyBlock(header, FlatDiff::default())
            }
            Statement::Header(header) => self.state = State::AfterHeader(header),
            statement => self.builder.add_statement(statement),
        }
        true
    }

    /// Reads a line that is not a statement. `budget` limits the placeholders for hidden unchanged items.
    pub fn read_line(&mut self, line: &str, budget: &mut usize, lookahead: &Lookahead<'_>) -> Result<(), ReadError> {
        let text = line.trim();
        match &mut self.state {
            _ if text.is_empty() => {}
            State::InLegacyBlock(_, flat) => {
                flat.read_line(text)?;
                if !self.is_in_confirmed_legacy_block() {
                    self.finish_block();
                }
            }
            State::InBlock(_, diff) => {
                if !diff.read_line(line, budget)? {
                    self.skip_heredoc(line, lookahead);
                } else if diff.is_closed() {
                    self.finish_block();
                }
            }
            State::InIgnoredBlock(diff) => {
                if !diff.read_line(line, budget)? {
                    if !diff.is_nested() {
                        self.finish_block();
                        self.builder.record_warning(text);
                    }
                    self.skip_heredoc(line, lookahead);
                }
            }
            State::AfterHeader(header) if text.starts_with(['#', '(']) => header.read_note(text),
            // Without a sign, this is configuration below a comment.
            State::AfterHeader(header)
                if text.starts_with("resource ")
                    && !matches!(header.change.action, Action::Move | Action::Import)
                    && !self.builder.has_started() =>
            {
                self.state = State::BetweenBlocks;
            }
            State::AfterHeader(_) => {
                let opens_block = text.contains("resource \"") || text.contains("data \"");
                if (opens_block || text.contains(" = "))
                    && let State::AfterHeader(header) = std::mem::take(&mut self.state)
                {
                    self.state = State::InBlock(header, Diff::new(line));
                    match opens_block {
                        true if text.ends_with('}') => self.finish_block(),
                        true => {}
                        false => self.read_line(line, budget, lookahead)?,
                    }
                }
            }
            State::BetweenBlocks if matches!(text, "Changes to Outputs:" | "Outputs:") => {
                self.state = State::InIgnoredBlock(Diff::new(line));
            }
            State::BetweenBlocks if text.contains(" = <<-EOT") && line.contains("     ") => {
                self.state = State::InIgnoredBlock(Diff::new(line));
                self.read_line(line, budget, lookahead)?;
            }
            State::BetweenBlocks if text.contains("<<") => self.skip_heredoc(line, lookahead),
            State::BetweenBlocks => match Header::from_block_line(text) {
                Some(_) if self.is_in_unopened_heredoc(line, lookahead) => {}
                // Inside a plan, a block without a recognized header has the wording of a newer release.
                Some(header) if !self.builder.has_started() || self.builder.plan_mut().is_truncated => {
                    self.builder.plan_mut().is_truncated = true;
                    self.state = State::InBlock(header.into(), Diff::new(line));
                }
                _ => self.builder.record_warning(text),
            },
        }
        Ok(())
    }

    fn finish_block(&mut self) {
        let is_confirmed = self.is_in_confirmed_legacy_block();
        let mut header = match std::mem::take(&mut self.state) {
            State::InLegacyBlock(..) if !is_confirmed => return,
            State::BetweenBlocks | State::InIgnoredBlock(_) => return,
            State::AfterHeader(header) => header,
            State::InBlock(mut header, diff) => {
                diff.finish(&mut header.change);
                header
            }
            State::InLegacyBlock(mut header, flat) => {
                flat.finish(&mut header.change);
                header
            }
        };
        match header.change.action {
            Action::Create => header.change.before = Value::Null,
            Action::Delete | Action::Forget => header.change.after = Value::Null,
            _ => {}
        }
        self.builder.add_statement(Statement::Header(header));
    }

    pub fn finish(mut self) -> Vec<LoggedPlan> {
        // A single line that looks like a header is more likely a comment than a plan.
        if self.has_started() {
            self.finish_block();
        }
        self.builder.finish()
    }
}
