//! Takes the lines of one resource block in a text plan, and returns the values before and after, and the marked paths.
//! The structure comes from brackets, because pasted text can lose its indentation.

use super::diff_frame::{Entry, Frame, Position};
use super::heredoc::{self, Heredoc};
use super::lookahead::Lookahead;
use super::token::{self, Sign};
use crate::expansion::MAX_EXPANSION;
use crate::limits::MAX_DEPTH;
use crate::plan::Change;
use crate::plan::normalize::{MAX_PATH_BYTES, subtract_step_cost};
use crate::{Path, ReadError, Value};

/// The parser of one resource block.
#[derive(Default)]
pub struct Diff {
    /// The open containers, outermost first. The first is the resource.
    frames: Vec<Frame>,
    heredoc: Option<(Entry, Heredoc)>,
    is_closed: bool,
    /// Some lines were replaced with `...`, and may have contained brackets.
    is_abridged: bool,
    /// The remaining bytes for marked paths. Each line adds to it, which keeps memory linear in the input.
    path_budget_bytes: usize,
    forcing: Vec<Path>,
    sensitive: Vec<Path>,
    reformatted: Vec<Path>,
}

impl Diff {
    pub fn new(line: &str) -> Self {
        let resource = Frame::new(Entry::new(Position::Item, Sign::Changed), b'}', line);
        Self { frames: vec![resource], path_budget_bytes: MAX_PATH_BYTES, ..Self::default() }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn is_nested(&self) -> bool {
        self.frames.len() > 1
    }

    fn top_mut(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the resource's own frame is never removed")
    }

    /// Returns false if no heredoc is open, or `line` is not part of it.
    pub fn read_heredoc_line(&mut self, line: &str, lookahead: &Lookahead<'_>) -> bool {
        let tail = match self.heredoc.as_mut().map(|(_, heredoc)| heredoc.read_line(line, lookahead)) {
            None => return false,
            Some(heredoc::Line::Text) => return true,
            Some(heredoc::Line::End(tail)) => Some(tail),
            Some(heredoc::Line::Outside) => None,
        };
        self.end_heredoc(tail.unwrap_or(""), line);
        tail.is_some()
    }

    fn end_heredoc(&mut self, tail: &str, line: &str) {
        if let Some((entry, heredoc)) = self.heredoc.take() {
            let (before, after) = heredoc.into_values();
            self.end_value(entry, before, after, tail, line);
        }
    }

    /// Returns false if `line` is not part of a diff. `placeholder_budget` limits the `Null`s for hidden items.
    pub fn read_line(&mut self, line: &str, placeholder_budget: &mut usize) -> Result<bool, ReadError> {
        self.path_budget_bytes += line.len() * MAX_EXPANSION;
        let (sign, text) = Sign::split(line.trim_end());
        if text.trim_start_matches(['[', '(', '<', '#', ' ']).starts_with(['.', '\u{2026}']) {
            self.is_abridged = true;
            return Ok(true);
        } else if self.is_abridged && !self.close_outdented_frames(line, text) {
            return Ok(true);
        }
        match text.as_bytes().first() {
            None | Some(b'`') => {}
            Some(b'#') => self.read_comment(text),
            Some(&bracket @ (b'}' | b']' | b')')) => self.close(bracket, &text[1..], line),
            Some(_) if self.top_mut().bracket != b'}' => {
                self.insert_placeholders(placeholder_budget);
                self.start_value(Entry::new(Position::Item, sign), text, line);
            }
            Some(_) => {
                let Some((name, rest)) = token::parse_name(text) else { return Ok(false) };
                let rest = rest.trim_start();
                if let Some(value) = rest.strip_prefix('=').filter(|value| value.starts_with([' ', '\t'])) {
                    self.start_value(Entry::new(Position::Attribute(name), sign), value.trim_start(), line);
                } else if rest.starts_with("(known after apply)") {
                    self.start_value(Entry::new(Position::Attribute(name), Sign::Added), rest, line);
                } else {
                    let body = rest.strip_prefix('"').map_or(rest, |label| token::parse_quoted(label).1.trim_start());
                    if !body.starts_with('{') {
                        return Ok(false);
                    }
                    self.start_value(Entry::new(Position::Block(name), sign), body, line);
                }
            }
        }
        if self.frames.len() > MAX_DEPTH { Err(ReadError::TooDeep) } else { Ok(true) }
    }

    /// Closes the frames that are indented deeper than `line`. Returns false for a closing bracket whose opening one
    /// was omitted.
    fn close_outdented_frames(&mut self, line: &str, text: &str) -> bool {
        let (column, is_closing_bracket) = (token::measure_indent(line), text.starts_with(['}', ']', ')']));
        let is_outdented = |frames: &[Frame]| match frames {
            [.., outer, inner] => {
                inner.column >= outer.column + 4 && column + usize::from(is_closing_bracket) <= inner.column
            }
            _ => false,
        };
        while is_outdented(&self.frames) {
            self.close(b'}', "", "");
        }
        !is_closing_bracket || column < self.top_mut().column + 4
    }

    fn read_comment(&mut self, comment: &str) {
        let frame = self.top_mut();
        let hidden = comment.strip_prefix("# (").and_then(|note| note.split_once(" unchanged element"));
        if let Some((count, _)) = hidden {
            frame.hidden_count = frame.hidden_count.saturating_add(count.parse().unwrap_or(0));
        } else if comment.starts_with("# At least one attribute in this block is") {
            (frame.before, frame.after) = (Value::Sensitive, Value::Sensitive);
        }
    }

    /// Inserts a `Null` for each hidden unchanged item, so that the printed items have their real index.
    fn insert_placeholders(&mut self, placeholder_budget: &mut usize) {
        let frame = self.top_mut();
        let count = std::mem::take(&mut frame.hidden_count).min(*placeholder_budget);
        *placeholder_budget -= count;
        for side in [&mut frame.before, &mut frame.after] {
            if let Value::List(items) = side {
                items.resize(items.len() + count, Value::Null);
            }
        }
    }

    fn start_value(&mut self, mut entry: Entry, text: &str, line: &str) {
        let (word, annotations) = text.split_at(text.find([' ', '#']).unwrap_or(text.len()));
        let bracket = match word {
            "{" => b'}',
            "[" => b']',
            "jsonencode(" => b')',
            _ if token::parse_delimiter(word).is_some() => {
                entry.read_annotations(annotations);
                let heredoc = Heredoc::new(line, word, entry.sign);
                return self.heredoc = Some((entry, heredoc));
            }
            // The outputs after an apply include their type, as in `tolist([`.
            _ if word.ends_with("([") => b']',
            _ if word.ends_with("({") => b'}',
            _ => {
                let (value, rest) = token::parse_scalar(text);
                // The line is truncated, or only the value's sensitivity changes.
                if entry.sign == Sign::Changed
                    && entry.old.is_none()
                    && value.as_text().is_some()
                    && !rest.contains("->")
                {
                    entry.sign = Sign::Unchanged;
                }
                return self.end_value(entry, value.clone(), value, rest, line);
            }
        };
        // Up to 1.3, an object with no printed attributes closes on the same line.
        let after_bracket = entry.read_annotations(annotations).strip_prefix(char::from(bracket));
        self.frames.push(Frame::new(entry, bracket, line));
        if let Some(rest) = after_bracket {
            self.close(bracket, rest, line);
        }
    }

    fn close(&mut self, bracket: u8, rest: &str, line: &str) {
        if !self.is_nested() {
            self.is_closed |= bracket == b'}';
        } else if let Some(Frame { entry, bracket, before, after, .. }) = self.frames.pop() {
            let [before, after] = [before, after].map(|side| if bracket == b')' { wrap_encoded(side) } else { side });
            self.end_value(entry, before, after, rest, line);
        }
    }

    fn end_value(&mut self, mut entry: Entry, before: Value, after: Value, rest: &str, line: &str) {
        let new = entry.read_annotations(rest).strip_prefix("->").filter(|_| entry.old.is_none());
        if let Some(new) = new {
            entry.old = Some(before);
            return self.start_value(entry, new.trim_start(), line);
        }
        let before = entry.old.take().unwrap_or(before);
        self.record_marks(&entry, &before, &after);
        // A placeholder on both sides means a change, so an unchanged sensitive value becomes `Null`.
        let is_unchanged_secret = entry.sign == Sign::Unchanged && matches!(before, Value::Sensitive);
        let (before, after) = if is_unchanged_secret { (Value::Null, Value::Null) } else { (before, after) };
        self.top_mut().insert(entry, before, after);
    }

    /// Adds the path of `entry` to the reformatted, sensitive and forcing paths, where they apply.
    fn record_marks(&mut self, entry: &Entry, before: &Value, after: &Value) {
        let is_text = matches!(before, Value::String(_) | Value::EncodedJson(_));
        if entry.is_reformatted || (entry.sign == Sign::Changed && is_text && before == after) {
            let path = self.build_path(entry);
            self.reformatted.push(path);
        }
        if matches!(before, Value::Sensitive) || matches!(after, Value::Sensitive) {
            let path = self.build_path(entry);
            self.sensitive.push(path);
        }
        if entry.forces_replacement {
            // If a whole list or set forces replacement, the mark is printed on each of its blocks or changed items.
            let marks_parent = match entry.position {
                Position::Attribute(_) => false,
                Position::Block(_) => true,
                Position::Item => entry.sign != Sign::Changed,
            };
            let mut path = self.build_path(entry);
            if marks_parent && self.frames.iter().all(|frame| frame.bracket != b')') {
                path.0.pop();
            }
            self.forcing.push(path);
        }
    }

    /// Returns the path of `entry`. It ends at `jsonencode(`, whose keys are part of a value.
    fn build_path(&mut self, entry: &Entry) -> Path {
        let entries = self.frames[1..].iter().map(|frame| &frame.entry).chain([entry]);
        let limit = self.path_budget_bytes.min(MAX_PATH_BYTES);
        let (mut steps, mut remaining_bytes) = (Vec::new(), limit);
        for (frame, entry) in self.frames.iter().zip(entries).take_while(|(frame, _)| frame.bracket != b')') {
            let key = if let Position::Attribute(key) | Position::Block(key) = &entry.position { key } else { "" };
            let Some(left) = subtract_step_cost(remaining_bytes, key) else { break };
            remaining_bytes = left;
            frame.push_steps(entry, &mut steps);
        }
        self.path_budget_bytes -= limit - remaining_bytes;
        Path(steps)
    }

    /// Closes any frames that truncation left open, and moves the results to `change`.
    pub fn finish(mut self, change: &mut Change) {
        self.end_heredoc("", "");
        while self.is_nested() {
            self.close(b'}', "", "");
        }
        let root = self.top_mut();
        (change.before, change.after) = (std::mem::take(&mut root.before), std::mem::take(&mut root.after));
        (change.replace_paths, change.sensitive_paths, change.reformatted_paths) =
            (self.forcing, self.sensitive, self.reformatted);
    }
}

/// Converts the frame of a `jsonencode( )`, a list of one item, to its value.
fn wrap_encoded(items: Value) -> Value {
    match if let Value::List(mut items) = items { items.pop() } else { None } {
        None | Some(Value::Null) => Value::Null,
        Some(Value::Unknown) => Value::Unknown,
        Some(value) => Value::EncodedJson(value.into()),
    }
}
