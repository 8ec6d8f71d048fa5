//! Writes wrapped and styled text for a terminal.

use console::{Style, measure_text_width, style};
use tfchurn_analysis::summary::Harm;

use super::card::RowValue;
use super::columns::{Cell, Column, format_columns};
use super::escape::{Span, escape_control_characters, split_spans};
use super::{Card, wording};

/// Stands for a space at which a line must not break. [`plain`] escapes control characters, so no text has this one.
const NON_BREAKING_SPACE: &str = "\u{1}";

pub struct TerminalWriter {
    lines: Vec<String>,
    width: usize,
}

impl TerminalWriter {
    pub fn new(width: usize) -> Self {
        Self { lines: Vec::new(), width: width.max(30) }
    }

    pub fn finish(self) -> String {
        self.lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
    }

    pub fn add_line(&mut self, line: String) {
        self.lines.push(line);
    }

    /// Adds wrapped `text` that has names in backticks.
    pub fn add_sentence(&mut self, text: &str) {
        self.add_wrapped("", &style_sentence(text));
    }

    pub fn add_code(&mut self, code: &str) {
        self.lines
            .extend(code.lines().map(|line| format!("{:16}{}", "", style(escape_control_characters(line)).cyan())));
    }

    pub fn add_heading(&mut self, title: console::StyledObject<&str>) {
        self.lines.extend([String::new(), title.bold().to_string()]);
    }

    /// Wraps between words only, so that addresses and URLs can be copied.
    pub fn add_wrapped(&mut self, prefix: &str, text: &str) {
        let indent = " ".repeat(measure_text_width(prefix));
        let options = textwrap::Options::new(self.width.min(110))
            .initial_indent(prefix)
            .subsequent_indent(&indent)
            .break_words(false)
            .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit)
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        self.lines.extend(textwrap::wrap(text, options).iter().map(|line| line.replace(NON_BREAKING_SPACE, " ")));
    }

    pub fn add_card(&mut self, rank: usize, card: &Card) {
        self.lines.extend([
            String::new(),
            style(format!("{rank}. {}", escape_control_characters(&card.address))).bold().to_string(),
        ]);
        self.add_wrapped("   ", &get_card_style(card).apply_to(card.format_headline()).to_string());
        for (label, fact) in card.list_rows() {
            let text = match fact {
                RowValue::Sentence(text) => style_sentence(&text),
                RowValue::Names(names, 0) => escape_control_characters(&names.join(", ")).into(),
                RowValue::Names(names, more) => {
                    format!(
                        "{} and {} more",
                        escape_control_characters(&names.join(", ")),
                        wording::format_number(more)
                    )
                }
            };
            let text_style = if label == "Fix" { Style::new().green().bold() } else { Style::new().dim() };
            self.add_wrapped(&format!("   {}", text_style.apply_to(format!("{label:11}"))), &text);
        }
        card.get_hcl().into_iter().chain(card.get_command()).for_each(|code| self.add_code(code));
    }

    pub fn add_columns(&mut self, layout: &[Column], rows: &[Vec<Cell>]) {
        self.lines.extend(format_columns(layout, rows, self.width));
    }
}

pub fn get_card_style(card: &Card) -> Style {
    match card.get_risk() {
        _ if card.dormant => Style::new().dim(),
        Some(Harm::Data) => Style::new().red().bold(),
        _ if card.is_intended => Style::new().green(),
        Some(_) => Style::new().red(),
        None => Style::new().yellow(),
    }
}

/// Shows names in colour if that is enabled, and otherwise in backticks.
pub fn style_sentence(text: &str) -> String {
    let protect = |name| escape_control_characters(name).replace(' ', NON_BREAKING_SPACE);
    let apply_style = |span| match span {
        Span::Code(name) if console::colors_enabled() => style(protect(name)).cyan().to_string(),
        Span::Code(name) => format!("`{}`", protect(name)),
        Span::Text(text) => escape_control_characters(text).into(),
    };
    split_spans(text).into_iter().map(apply_style).collect()
}
