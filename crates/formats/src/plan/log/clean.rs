//! Takes a raw line, and returns it without the escape sequences and character substitutions of terminals and web
//! pages.

use std::borrow::Cow;

use memchr::memmem;

const ESCAPE: char = '\x1b';

/// What web pages, pagers and code page conversions replace the escape character with.
const ESCAPE_SUBSTITUTES: [&str; 7] = ["", "^[", "\u{fffd}", "\u{241b}", "\u{2190}", "ESC", "\\u001b"];

#[derive(Clone, Copy, Default)]
pub struct Cleaner {
    substitute: Option<&'static str>,
}

impl Cleaner {
    /// Detects the escape substitute of `log`. Terraform writes color codes consecutively, so it is the text between
    /// two.
    pub fn for_log(log: &[u8]) -> Self {
        let substitute = memmem::find_iter(log, b"[0m").take(64).find_map(|reset| {
            let precedes_code = |substitute: &&str| {
                let next = log[reset + 3..].strip_prefix(substitute.as_bytes());
                next.is_some_and(|next| next.starts_with(b"[0m") || next.starts_with(b"[1m"))
            };
            ESCAPE_SUBSTITUTES.into_iter().find(precedes_code)
        });
        Self { substitute }
    }

    /// Keeps carriage returns, which are part of the value in a heredoc.
    pub fn clean(self, line: &[u8]) -> Cow<'_, str> {
        let mut line = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
        if line.contains(ESCAPE) {
            line = strip_escapes(&line).into();
        }
        if let Some(substitute) = self.substitute {
            line = strip_substituted_colors(&line, substitute).into();
        }
        if !line.is_ascii() {
            // Terraform escapes these characters in quoted values, so copy and paste added them.
            line = line.replace(['\u{a0}', '\u{202f}'], " ").replace(['\u{feff}', '\u{200b}'], "").into();
        }
        if !line.is_ascii() && !line.contains('"') {
            line = line.replace(['\u{201c}', '\u{201d}'], "\"").into();
        }
        line
    }
}

/// Removes ANSI escape sequences. The libraries for this also remove carriage returns and tabs.
fn strip_escapes(mut line: &str) -> String {
    let mut plain = String::with_capacity(line.len());
    while let Some((before, sequence)) = line.split_once(ESCAPE) {
        plain.push_str(before);
        line = if let Some(note) = sequence.strip_prefix("[8mha:") {
            // Jenkins hides its console notes in concealed text.
            note.trim_start_matches(|character| character != ESCAPE)
        } else if let Some(control) = sequence.strip_prefix('[') {
            let last = control.trim_start_matches(|character| matches!(character, ' '..='?'));
            last.strip_prefix(|character| matches!(character, '@'..='~')).unwrap_or(last)
        } else if sequence.starts_with([']', '_']) {
            // A link, a title, or one of Buildkite's timestamps.
            sequence
                .trim_start_matches(|character| character != ESCAPE && character != '\x07')
                .trim_start_matches('\x07')
        } else {
            sequence.strip_prefix("(B").or(sequence.strip_prefix('\\')).unwrap_or(sequence)
        };
    }
    plain + line
}

/// Removes the color codes whose escape character was replaced with `substitute`.
fn strip_substituted_colors(line: &str, substitute: &str) -> String {
    let mut pieces = line.split('[');
    let mut plain = pieces.next().unwrap_or("").to_owned();
    for piece in pieces {
        let after_code = piece.trim_start_matches(|character: char| character.is_ascii_digit() || character == ';');
        match after_code.strip_prefix('m').filter(|_| after_code.len() < piece.len()) {
            Some(text) => {
                plain.truncate(plain.strip_suffix(substitute).unwrap_or(&plain).len());
                plain.push_str(text);
            }
            None => plain.extend(["[", piece]),
        }
    }
    plain
}
