//! The stored representation of one scalar value.

use std::borrow::Cow;

use super::value_class::{ValueClass, is_machine_path};
use super::{Fingerprint, FingerprintKey};

/// Enough to compare a value with others, and not enough to recover it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ValueDigest {
    pub exact: Fingerprint,
    /// Ignores letter case, a resource path's prefix, carriage returns and machine-specific directories. Often equal to
    /// `exact`.
    pub normalized: Fingerprint,
    pub class: ValueClass,
}

impl ValueDigest {
    /// Hot path: a backfill calls this for each scalar of each changed instance.
    pub fn compute(text: &str, key: &FingerprintKey) -> Self {
        let (exact, class) = (key.compute_fingerprint(text), ValueClass::classify(text));
        let normalized = match class {
            ValueClass::Crlf => Cow::Owned(text.replace('\r', "")),
            ValueClass::Path => Cow::Owned(strip_machine_directories(text)),
            _ => normalize_name(text),
        };
        Self { exact, normalized: if normalized == text { exact } else { key.compute_fingerprint(&normalized) }, class }
    }
}

/// Returns the last segment of a resource path or an IAM principal, in lower case. Prose and CIDR ranges are not
/// shortened.
pub(super) fn normalize_name(text: &str) -> Cow<'_, str> {
    const MAX_PATH_BYTES: usize = 1024;
    if text.len() > MAX_PATH_BYTES {
        return Cow::Borrowed(text);
    }
    let is_ip_address =
        |head: &str| head.contains(['.', ':']) && head.bytes().all(|b| b.is_ascii_hexdigit() || b".:".contains(&b));
    let name = match text.rsplit_once('/') {
        Some((head, name)) if !name.is_empty() && !is_ip_address(head) && !text.contains([' ', '\n', '"']) => name,
        _ => text,
    };
    let name = ["serviceAccount:", "user:", "group:"].iter().find_map(|kind| name.strip_prefix(kind)).unwrap_or(name);
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) { name.to_ascii_lowercase().into() } else { name.into() }
}

fn strip_machine_directories(text: &str) -> String {
    let words = text.split(' ');
    let file_names =
        words.map(|word| if is_machine_path(word) { word.rsplit(['/', '\\']).next().unwrap_or(word) } else { word });
    file_names.collect::<Vec<_>>().join(" ").to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalization_ignores_qualification_case_directories_and_carriage_returns() {
        let key = FingerprintKey::random();
        for (left, right, expected) in [
            ("projects/p/regions/r/subnetworks/Edge", "edge", true),
            ("folders/123", "123", true),
            ("python /home/a/x/run.py now", "python /builds/b/run.py now", true),
            ("a\r\nb\r\n", "a\nb\n", true),
            ("10.0.0.0/20", "10.1.0.0/20", false),
            ("fd00::/64", "fd01::/64", false),
            ("cp a b/c", "mv a b/c", false),
        ] {
            assert_eq!(
                ValueDigest::compute(left, &key).normalized == ValueDigest::compute(right, &key).normalized,
                expected,
                "{left}"
            );
        }
    }
}
