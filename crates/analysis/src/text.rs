//! Escapes untrusted text for output.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Control characters, line breaks and the marks that reorder or hide text, spelled out as escapes.
pub fn escape_control_characters(text: &str) -> Cow<'_, str> {
    static UNSEEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]").expect("a constant"));
    // Compiling the pattern would take much of a short command's time.
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    UNSEEN.replace_all(text, |found: &regex::Captures<'_>| found[0].escape_default().to_string())
}
