//! Takes a line of a diff, and returns its tokens: signs, names, scalar values and heredoc delimiters.

use compact_str::{CompactString, ToCompactString};

use crate::Value;
use crate::address::is_identifier_character;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Unchanged,
    Added,
    Removed,
    Changed,
}

impl Sign {
    /// The sign at the start of a line, and the line from its first word on. Atlantis can turn `~` into `!`.
    pub fn split(line: &str) -> (Self, &str) {
        let line = line.trim_start();
        let sign = match line.as_bytes() {
            [b'+'] | [b'+', b' ' | b'\t', ..] => Self::Added,
            [b'-'] | [b'-', b' ' | b'\t', ..] => Self::Removed,
            [b'~' | b'!', b' ' | b'\t', ..] => Self::Changed,
            [b'-' | b'.', b'/', b'+', b' ', ..] | [b'+', b'/', b'-' | b'.', b' ', ..] => {
                return (Self::Changed, line[3..].trim_start());
            }
            _ => return (Self::Unchanged, line),
        };
        (sign, line[1..].trim_start())
    }
}

/// Returns the column of the first word of `line`, after any sign. Atlantis moves the sign, but not that word.
pub fn measure_indent(line: &str) -> usize {
    line.len() - Sign::split(line).1.len()
}

/// Parses an attribute name or a quoted key.
pub fn parse_name(text: &str) -> Option<(CompactString, &str)> {
    if let Some(inner) = text.strip_prefix('"') {
        return Some(parse_quoted(inner));
    }
    let is_name =
        |character: char| is_identifier_character(character) || matches!(character, '.' | ':' | '/' | '$' | '@');
    let (name, rest) = text.split_at(text.find(|character| !is_name(character)).unwrap_or(text.len()));
    (!name.is_empty()).then(|| (name.into(), rest))
}

/// Parses a string with Go's escapes. `text` starts after the opening quote. An unclosed string ends with the line.
pub fn parse_quoted(mut text: &str) -> (CompactString, &str) {
    let mut string = CompactString::default();
    while let Some(stop) = memchr::memchr2(b'"', b'\\', text.as_bytes()) {
        string.push_str(&text[..stop]);
        let rest = &text[stop + 1..];
        if text.as_bytes()[stop] == b'"' {
            return (string, rest);
        }
        let (character, length) = crate::address::parse_escape(rest).unwrap_or(('\\', 0));
        string.push(character);
        text = &rest[length..];
    }
    string.push_str(text);
    (string, "")
}

/// Parses a value that is printed on one line.
pub fn parse_scalar(text: &str) -> (Value, &str) {
    if let Some(inner) = text.strip_prefix('"') {
        let (string, rest) = parse_quoted(inner);
        return (Value::String(string), rest);
    }
    let end = match text.as_bytes().first() {
        Some(b'(') => text.find(')').map(|close| close + 1),
        Some(b'<') => text.find('>').map(|close| close + 1),
        _ => text.find([' ', ',']),
    };
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    let value = match word {
        "null" | "" => Value::Null,
        "true" | "false" => Value::Bool(word == "true"),
        "(known after apply)" | "<computed>" => Value::Unknown,
        "{}" => Value::Map(Vec::new()),
        "[]" => Value::List(Vec::new()),
        "jsonencode({})" => Value::EncodedJson(Value::Map(Vec::new()).into()),
        "jsonencode([])" => Value::EncodedJson(Value::List(Vec::new()).into()),
        _ if word.starts_with(['(', '<']) => Value::Sensitive,
        _ if word.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) => Value::Number(word.into()),
        _ => match word.parse::<f64>() {
            Ok(number) if number.is_finite() => Value::Number(number.to_string().to_compact_string()),
            _ => Value::String(word.into()),
        },
    };
    (value, rest)
}

/// If `line` is an `EOT` terminator, returns the text after it.
pub fn strip_terminator(line: &str) -> Option<&str> {
    let (sign, text) = Sign::split(line);
    let tail = text.strip_prefix("EOT").filter(|_| sign == Sign::Unchanged).map(str::trim);
    tail.filter(|tail| tail.is_empty() || tail.starts_with(['-', ',', '#']))
}

/// The delimiter of `<<EOT`, `<<-EOT` or `<<~EOT`. An output's delimiter can end in underscores.
pub fn parse_delimiter(word: &str) -> Option<&str> {
    let delimiter = word.strip_prefix("<<")?.trim_start_matches(['-', '~']);
    (delimiter.trim_end_matches('_') == "EOT").then_some(delimiter)
}

/// The `<<` word of a line that opens a heredoc as Terraform does. A shell has its command before the word.
pub fn find_opening_word(line: &str) -> Option<&str> {
    let text = Sign::split(line).1.trim_end();
    let (before, rest) = text.split_at(text.find("<<")?);
    let word = rest.split([' ', '#']).next().filter(|word| parse_delimiter(word).is_some())?;
    let is_list_item = before.is_empty() && word != "<<EOT";
    (is_list_item || before.ends_with(" = ") || before.ends_with(" -> ")).then_some(word)
}

/// Whether `line` opens a heredoc that a plain `EOT` terminates.
pub fn opens_heredoc(line: &str) -> bool {
    find_opening_word(line).is_some_and(|word| word.ends_with("EOT"))
}

/// Whether `text` opens a heredoc with the delimiter `EOT` in any shell syntax.
pub fn opens_shell_heredoc(text: &str) -> bool {
    text.split("<<").skip(1).any(|rest| rest.trim_start_matches(['-', '~', ' ', '\'', '"', '\\']).starts_with("EOT"))
}
