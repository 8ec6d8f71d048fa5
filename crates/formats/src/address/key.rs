//! Parses and formats the key of an instance: `[0]` or `["name"]`.

use std::fmt::{self, Write};

/// A `count` index or a `for_each` key. `[0]` and `["0"]` are different keys.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Deserialize)]
#[serde(untagged)]
pub enum InstanceKey {
    Index(u64),
    Name(String),
}

impl fmt::Display for InstanceKey {
    /// Writes the key with its brackets, quoted as Terraform 1.3 and later do.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Index(index) => return write!(out, "[{index}]"),
            Self::Name(name) => name,
        };
        out.write_str("[\"")?;
        let mut characters = name.chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '\n' | '\r' | '\t' | '"' | '\\' => write!(out, "{}", character.escape_default())?,
                '$' | '%' if characters.peek() == Some(&'{') => write!(out, "{character}{character}")?,
                _ if is_printable(character) => out.write_char(character)?,
                _ if u32::from(character) > 0xffff => write!(out, "\\U{:08x}", u32::from(character))?,
                _ => write!(out, "\\u{:04x}", u32::from(character))?,
            }
        }
        out.write_str("\"]")
    }
}

fn is_printable(character: char) -> bool {
    let invisible = matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}');
    character == ' ' || !(character.is_control() || character.is_whitespace() || invisible)
}

impl InstanceKey {
    /// Parses `[0]` or `["key"]` at the start of `text`, and returns it with the rest.
    pub(super) fn parse_prefix(text: &str) -> Option<(Self, &str)> {
        let Some(mut rest) = text.strip_prefix("[\"") else {
            let inner = text.strip_prefix('[')?;
            let (digits, rest) = inner.split_at(inner.bytes().take_while(u8::is_ascii_digit).count());
            return Some((Self::Index(digits.parse().ok()?), rest.strip_prefix(']')?));
        };
        let mut name = String::new();
        loop {
            let character = rest.chars().next()?;
            rest = &rest[character.len_utf8()..];
            match character {
                '"' => return Some((Self::Name(name), rest.strip_prefix(']')?)),
                '\\' => {
                    let (unescaped, length) = parse_escape(rest)?;
                    name.push(unescaped);
                    rest = &rest[length..];
                }
                '$' | '%' if rest.strip_prefix(character).is_some_and(|after| after.starts_with('{')) => {
                    name.push(character);
                    rest = &rest[1..];
                }
                _ => name.push(character),
            }
        }
    }
}

/// Parses the escape sequence in `text`, which starts after the backslash. Returns its character and its length in
/// bytes. Accepts Go's escapes, which Terraform wrote up to 1.2.
pub(crate) fn parse_escape(text: &str) -> Option<(char, usize)> {
    let parse_hex =
        |digits: usize| Some((char::from_u32(u32::from_str_radix(text.get(1..=digits)?, 16).ok()?)?, digits + 1));
    let character = match text.bytes().next()? {
        b'x' => return parse_hex(2),
        b'u' => return parse_hex(4),
        b'U' => return parse_hex(8),
        b'a' => '\x07',
        b'b' => '\x08',
        b'f' => '\x0c',
        b'v' => '\x0b',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'"' => '"',
        b'\\' => '\\',
        _ => return None,
    };
    Some((character, 1))
}
