//! Classifies a value by its syntax, for example as a time, a token or a version.

use std::ops::Range;

/// Ordered from the least significant to the most. A string with several parts has the highest class among them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ValueClass {
    #[default]
    Plain,
    /// `false` or zero, which providers report for a field that the API omits.
    Zero,
    True,
    Number,
    /// A date without a time. It can also be the name of a release.
    Date,
    Version,
    /// A digest or a commit.
    Hash,
    /// A number after a word such as `build` or `pipeline`.
    Build,
    Uuid,
    /// A date with a time of day.
    Time,
    /// Random-looking text that is not a digest.
    Token,
    /// Text with Windows line endings.
    Crlf,
    /// Text with an absolute path in a home, build or temporary directory.
    Path,
}

/// How much of a value is classified. It covers the longest tokens, and bounds the cost of a large value.
const SCANNED_BYTES: usize = 4096;

impl ValueClass {
    pub fn classify(text: &str) -> Self {
        match text {
            "true" => return Self::True,
            "false" | "0" | "0s" => return Self::Zero,
            _ => {}
        }
        let mut head = &text[..text.floor_char_boundary(SCANNED_BYTES)];
        if memchr::memchr(b'\r', head.as_bytes()).is_some() {
            return Self::Crlf;
        }
        if ["projects/", "/subscriptions/", "arn:", "https://www.googleapis.com/"].iter().any(|p| head.starts_with(p)) {
            head = head.rsplit('/').next().unwrap_or(head);
        }
        let mut class = Self::Plain;
        scan(head, |part, _| class = class.max(part));
        let has_slash = memchr::memchr2(b'/', b'\\', head.as_bytes()).is_some();
        let is_path = |word: &str| is_machine_path(word) && (class < Self::Uuid || word.len() == head.len());
        if has_slash && !head.contains('\n') && head.split(' ').any(is_path) { Self::Path } else { class }
    }

    /// Whether values of this class come from a clock or a random generator, and not from a person.
    pub fn is_generated(self) -> bool {
        matches!(self, Self::Time | Self::Uuid | Self::Token)
    }

    /// Whether the value is a boolean or zero. Unrelated attributes often share such values.
    pub fn is_flag(self) -> bool {
        matches!(self, Self::Zero | Self::True)
    }
}

/// Whether `word` is an absolute path under a directory where developers or CI runners keep checkouts.
pub(super) fn is_machine_path(word: &str) -> bool {
    const ROOTS: &str = "home Users root tmp private builds build workspace workspaces runner github __w agent azp \
                         atlantis atlantis-data codebuild drone jenkins terraform mnt var/folders var/tmp \
                         var/lib/jenkins var/jenkins_home var/lib/buildkite-agent opt/atlassian";
    if let [drive, b':', b'\\' | b'/', ..] = word.as_bytes() {
        return drive.is_ascii_alphabetic();
    }
    word.strip_prefix('/').is_some_and(|rest| {
        ROOTS.split(' ').any(|root| rest.strip_prefix(root).is_some_and(|rest| rest.starts_with('/')))
            || rest.contains("/.terra")
    })
}

/// Returns the classified substrings of `text`, in order and without overlap.
pub(super) fn find_parts(text: &str) -> Vec<(ValueClass, Range<usize>)> {
    let mut classified_parts: Vec<(ValueClass, Range<usize>)> = Vec::new();
    scan(text, |class, mut range| {
        while let Some((_, covered)) = classified_parts.pop_if(|(_, earlier)| earlier.end > range.start) {
            range.start = range.start.min(covered.start);
        }
        classified_parts.push((class, range));
    });
    classified_parts
}

/// Calls `on_part` for each classified substring. A token is detected by one random word and then extended backwards,
/// so its range can overlap earlier ones.
fn scan(text: &str, mut on_part: impl FnMut(ValueClass, Range<usize>)) {
    let bytes = text.as_bytes();
    if is_base64_digest(bytes) {
        return on_part(ValueClass::Hash, 0..bytes.len());
    }
    let (mut offset, mut previous) = (0, &bytes[..0]);
    while offset < bytes.len() {
        let rest = &bytes[offset..];
        let word = &rest[..count_prefix(rest, u8::is_ascii_alphanumeric)];
        let Some((class, length)) = classify_prefix(word, rest, previous) else {
            previous = if word.is_empty() { previous } else { word };
            offset += word.len().max(1);
            continue;
        };
        let prefix_length = if class == ValueClass::Token {
            bytes[..offset].iter().rev().take_while(|b| is_token_byte(b)).count()
        } else {
            0
        };
        on_part(class, offset - prefix_length..offset + length);
        (offset, previous) = (offset + length, word);
    }
}

/// Returns the class and length of the part at the start of `rest`. `word` is its first word, and `previous` the word
/// before.
fn classify_prefix(word: &[u8], rest: &[u8], previous: &[u8]) -> Option<(ValueClass, usize)> {
    let digits = word.iter().filter(|byte| byte.is_ascii_digit()).count();
    if word.len() == 8 && matches_pattern(rest, b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx") {
        return Some((ValueClass::Uuid, 36));
    }
    if digits > 0 && is_time(rest) {
        return Some((ValueClass::Time, count_prefix(rest, |byte| byte.is_ascii_digit() || b"-:._+TZ".contains(byte))));
    }
    if digits > 0
        && (matches_pattern(rest, b"20dd_dd_dd") || matches_pattern(rest, b"dd_dd_20dd"))
        && rest[..10].is_ascii()
    {
        return Some((ValueClass::Date, 10));
    }
    if digits == 8 && word.len() == 8 && is_compact_date(word) {
        return Some((ValueClass::Date, 8));
    }
    if word.len() == 2 && matches_pattern(rest, b"xx:xx:xx:xx") {
        return Some((ValueClass::Plain, count_prefix(rest, |byte| byte.is_ascii_hexdigit() || *byte == b':')));
    }
    let is_hex = word.iter().all(u8::is_ascii_hexdigit);
    if !is_hex && is_random(word) || word == b"ya29" || rest.starts_with(b"$2a$") {
        return Some((ValueClass::Token, count_prefix(rest, is_token_byte)));
    }
    if digits == 0 {
        return None;
    }
    let number = word.strip_prefix(b"v").unwrap_or(word);
    if digits < number.len() {
        return (is_hex && word.len() >= 7).then_some((ValueClass::Hash, word.len()));
    }
    let dotted = count_prefix(&rest[1..], |byte| byte.is_ascii_digit() || *byte == b'.') + 1;
    match rest[..dotted].split(|byte| *byte == b'.').filter(|piece| !piece.is_empty()).count() {
        1 if number.len() < word.len() => Some((ValueClass::Version, word.len())),
        1 if is_build_word(previous) => Some((ValueClass::Build, word.len())),
        1 => Some((ValueClass::Number, word.len())),
        2 | 3 => Some((ValueClass::Version, dotted)),
        _ => Some((ValueClass::Plain, dotted)),
    }
}

fn is_build_word(word: &[u8]) -> bool {
    ["build", "pipeline", "run", "job", "ci"].iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

fn count_prefix(bytes: &[u8], predicate: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| predicate(byte)).count()
}

fn is_token_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.+/%$~".contains(byte)
}

/// Whether `bytes` starts with `pattern`, in which `d` is a digit, `x` a hex digit and `_` any non-digit.
fn matches_pattern(bytes: &[u8], pattern: &[u8]) -> bool {
    bytes.len() >= pattern.len()
        && bytes.iter().zip(pattern).all(|(byte, expected)| match expected {
            b'd' => byte.is_ascii_digit(),
            b'x' => byte.is_ascii_hexdigit(),
            b'_' => !byte.is_ascii_digit(),
            _ => byte == expected,
        })
}

fn is_compact_date(rest: &[u8]) -> bool {
    matches!(rest, [b'2', b'0', _, _, b'0' | b'1', _, b'0'..=b'3', ..])
}

/// Whether `rest` starts with a time. A date alone does not count: images, API versions and policies are named after
/// dates.
fn is_time(rest: &[u8]) -> bool {
    match count_prefix(rest, u8::is_ascii_digit) {
        2 => matches_pattern(rest, b"dd:dd:dd") && rest.get(8) != Some(&b':'),
        4 => [&b"20dd-dd-dd_dd_dd"[..], b"20dd-dd-dd_dddd", b"20dd dd:dd"]
            .iter()
            .any(|pattern| matches_pattern(rest, pattern)),
        8 => is_compact_date(rest) && matches_pattern(&rest[8..], b"_dddd"),
        12 | 14 => is_compact_date(rest) && rest[8] <= b'2' && rest[10] <= b'5',
        // Unix time, in seconds or milliseconds, from 2017 to 2033.
        10 | 13 => matches!(rest, [b'1', b'5'..=b'9', ..]) && !rest.get(10).is_some_and(u8::is_ascii_alphabetic),
        _ => false,
    }
}

/// Whether `word` is long, has digits, and alternates between digits, upper case and lower case more than names do.
fn is_random(word: &[u8]) -> bool {
    let get_kind = |byte: u8| u8::from(byte.is_ascii_digit()) + 2 * u8::from(byte.is_ascii_uppercase());
    let count_switches = || word.windows(2).filter(|pair| get_kind(pair[0]) != get_kind(pair[1])).count();
    let count_digits = || word.iter().filter(|byte| byte.is_ascii_digit()).count();
    word.len() >= 20
        && (count_digits() >= 2 && count_switches() * 5 >= word.len() || count_digits() >= 8 && count_switches() >= 4)
}

/// Whether `bytes` has the length and alphabet of a base64 MD5, SHA-1, SHA-256 or SHA-512 digest.
fn is_base64_digest(bytes: &[u8]) -> bool {
    matches!(bytes.len(), 24 | 28 | 44 | 88)
        && bytes.ends_with(b"=")
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
}

#[cfg(test)]
mod tests {
    use super::ValueClass::{self, *};

    #[test]
    fn classifies_values() {
        for (text, class) in [
            ("b-2025-03-11T08:42:17Z", Time),
            ("site-20250311084217.zip", Time),
            ("11 Mar 2025 08:42 UTC", Time),
            ("1741682537", Time),
            ("2012-10-17", Date),
            ("debian-12-bookworm-v20240110", Version),
            ("c41f9a60-2d7e-4b58-9e13-70a6d5b8f2c4", Uuid),
            ("/subscriptions/c41f9a60-2d7e-4b58-9e13-70a6d5b8f2c4/resourceGroups/web", Plain),
            ("kubectl --token Zq8xK2mW9fLp4Tn7Rv1bYc6d get pods", Token),
            ("AmazonEC2ContainerRegistryReadOnly", Plain),
            ("5b0e7d1c9a4f4e2b8c63d7a90f12be45", Hash),
            ("47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=", Hash),
            ("pipeline 90357", Build),
            ("app:1.12.3", Version),
            ("10.41.0.1", Plain),
            ("00:11:22:33:44:55", Plain),
            ("/home/ann/infra/bin", Path),
            (r"C:\work\infra", Path),
            ("/api/v1/health", Version),
            ("a\r\nb", Crlf),
            ("false", Zero),
            ("é", Plain),
        ] {
            assert_eq!(ValueClass::classify(text), class, "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn parts_are_ordered_slices(text in "(20|[0-9]{2}|[-:.TZ /é]|v|ya29|Zq8xK2mW9fLp4Tn7Rv1b){0,24}") {
            let mut end = 0;
            for (_, range) in super::find_parts(&text) {
                assert!(end <= range.start && text.get(range.clone()).is_some());
                end = range.end;
            }
        }
    }
}
