//! Helpers for the HTML templates of the pages and the report.

use askama::filters::{Html, Safe, escape};

use super::escape::{Span, escape_control_characters, split_spans};

/// Converts a sentence that has names in backticks to HTML.
pub fn format_sentence(sentence: &str) -> Safe<String> {
    let escape_html = |text| {
        let Ok(escaped) = escape(escape_control_characters(text), Html);
        escaped.to_string()
    };
    let tagged = split_spans(sentence).into_iter().map(|span| match span {
        Span::Text(text) => escape_html(text),
        Span::Code(name) => format!("<code>{}</code>", escape_html(name)),
    });
    Safe(tagged.collect())
}

pub struct Bar {
    pub label: String,
    pub value: u64,
    /// From 0 to 100. Only a value of zero has no height.
    pub height: u64,
}

/// Scales labelled values to the largest.
pub fn scale_bars(values: Vec<(String, u64)>) -> Vec<Bar> {
    let max_value = values.iter().map(|(_, value)| *value).fold(1, u64::max);
    values.into_iter().map(|(label, value)| Bar { label, value, height: (100 * value).div_ceil(max_value) }).collect()
}
