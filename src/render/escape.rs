//! Escapes untrusted text for a terminal, for Markdown and for Slack.

use std::sync::LazyLock;

use regex::Regex;
pub use tfchurn_analysis::text::escape_control_characters;

/// Escapes `text` so that it renders literally in a Markdown line or table cell, with no link or mention.
pub fn escape_markdown(text: &str) -> String {
    let text = escape_control_characters(text);
    let mut escaped = String::with_capacity(text.len());
    for (index, character) in text.char_indices() {
        let (before, after) = (&text[..index], &text[index + character.len_utf8()..]);
        let is_markup = match character {
            '\\' | '`' | '*' | '[' | ']' | '~' | '#' | '$' => true,
            '_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
            '-' | '+' | '=' => before.trim_end_matches(' ').is_empty(),
            '.' | ')' => before.ends_with("www") || (index < 12 && before.trim().parse::<u64>().is_ok()),
            ':' => after.starts_with("//"),
            _ => false,
        };
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '|' => escaped.push_str("&#124;"),
            // GitHub and GitLab look for mentions after they have removed backslashes.
            '@' => escaped.push_str("@&#8203;"),
            _ if is_markup => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Inline code, with its delimiters, for a Markdown line or table cell.
pub fn format_code_span(text: &str) -> String {
    // In backticks a pipe needs a backslash inside a table, and shows that backslash outside one.
    if text.contains('|') || text.is_empty() {
        return format!("<code>{}</code>", escape_markdown(text));
    }
    let ticks = "`".repeat(count_longest_backtick_run(text) + 1);
    let pad = if text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) { " " } else { "" };
    format!("{ticks}{pad}{}{pad}{ticks}", escape_control_characters(text))
}

/// A fenced Markdown block that its content cannot close. It ends with a line break.
pub fn format_code_block(language: &str, text: &str) -> String {
    let fence = "`".repeat(count_longest_backtick_run(text).max(2) + 1);
    let lines: String = text.lines().map(|line| format!("{}\n", escape_control_characters(line))).collect();
    format!("{fence}{language}\n{lines}{fence}\n")
}

fn count_longest_backtick_run(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}

/// A part of a sentence: plain text, or a name that was in backticks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Span<'a> {
    Text(&'a str),
    Code(&'a str),
}

/// Splits a sentence that has names in backticks. A backtick inside an address's key is part of the name.
pub fn split_spans(sentence: &str) -> Vec<Span<'_>> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"`(?:\["(?:[^"\\]|\\.)*"\]|[^`])+`"#).expect("a constant"));
    let (mut spans, mut end) = (Vec::new(), 0);
    for name in NAME.find_iter(sentence) {
        spans.push(Span::Text(&sentence[end..name.start()]));
        spans.push(Span::Code(&sentence[name.start() + 1..name.end() - 1]));
        end = name.end();
    }
    spans.push(Span::Text(&sentence[end..]));
    spans.retain(|span| *span != Span::Text(""));
    spans
}

/// A sentence that has names in backticks, as Markdown.
pub fn format_sentence(sentence: &str) -> String {
    let escape = |span| match span {
        Span::Text(text) => escape_markdown(text),
        Span::Code(name) => format_code_span(name),
    };
    split_spans(sentence).into_iter().map(escape).collect()
}

/// Escapes Slack's control characters, which every mention and link needs.
pub fn escape_slack(text: &str) -> String {
    escape_control_characters(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

    use super::*;

    /// The text of a document, with a `¦` after each cell and a `¡` for any other markup.
    fn extract_text(document: &str) -> String {
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH;
        let text = |event| match event {
            Event::Text(text) | Event::Code(text) => text.replace('\u{200b}', ""),
            Event::End(TagEnd::TableCell) => "¦".into(),
            Event::InlineHtml(tag) if matches!(&*tag, "<code>" | "</code>") => String::new(),
            Event::Start(Tag::Paragraph | Tag::Table(_) | Tag::TableHead | Tag::TableCell) | Event::End(_) => {
                String::new()
            }
            _ => "¡".into(),
        };
        Parser::new_ext(document, options).map(text).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn any_text_reads_the_same_in_a_line_and_in_a_cell(text in r#"[-a1_*`|\\<>\[\]()!#&;~$@:/."=+\n]{1,6}( [a`|]{1,3})?"#) {
            for escaped in [escape_markdown(&text), format_code_span(&text)] {
                prop_assert_eq!(extract_text(&escaped), escape_control_characters(&text));
                prop_assert_eq!(extract_text(&format!("| {escaped} | b |\n|-|-|\n")), format!("{}¦b¦", escape_control_characters(&text)));
            }
        }
    }

    #[test]
    fn ordinary_names_stay_readable() {
        assert_eq!(escape_markdown("null_resource.a, 3 runs."), "null_resource.a, 3 runs.");
        assert_eq!(format_code_span(r#"a.b["c"]"#), r#"`a.b["c"]`"#);
    }

    #[test]
    fn nobody_is_mentioned_or_linked() {
        assert_eq!(escape_markdown("@team https://a www.b"), r"@&#8203;team https\://a www\.b");
        assert_eq!(escape_slack("<!channel> & <https://a|b>"), "&lt;!channel&gt; &amp; &lt;https://a|b&gt;");
    }

    #[test]
    fn terminal_controls_are_spelled_out() {
        assert_eq!(escape_control_characters("é\u{1b}[2J\r\n\u{9b}\u{202e}"), r"é\u{1b}[2J\r\n\u{9b}\u{202e}");
    }

    #[test]
    fn a_backtick_in_a_key_does_not_end_the_name() {
        let expected = [Span::Text("Fix "), Span::Code(r#"a.b["`x"]"#), Span::Text(" and "), Span::Code("c")];
        assert_eq!(split_spans(r#"Fix `a.b["`x"]` and `c`"#), expected);
    }

    #[test]
    fn a_block_cannot_be_closed_from_inside() {
        assert_eq!(format_code_block("hcl", "```\n# a"), "````hcl\n```\n# a\n````\n");
    }
}
