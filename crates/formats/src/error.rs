//! The error of every decoder.

use std::fmt::Display;

use crate::limits::{MAX_DEPTH, MAX_OBJECT_BYTES};

/// Why a file could not be decoded. The caller adds the file's name. A message never quotes the file, which can contain
/// secrets.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("the file is encrypted by OpenTofu, so only locks, JSON plans and logs can be read")]
    Encrypted,
    #[error("the file is truncated")]
    Truncated,
    #[error("the file is larger than the limit of {} MiB", MAX_OBJECT_BYTES >> 20)]
    TooLarge,
    #[error("the file is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    /// Any other fault, with a message that names the invalid part.
    #[error("{0}")]
    Malformed(String),
}

impl ReadError {
    pub(crate) fn malformed(message: impl Display) -> Self {
        Self::Malformed(message.to_string())
    }
}

impl From<serde_json::Error> for ReadError {
    /// Keeps the position only: serde's own message quotes the offending value.
    fn from(error: serde_json::Error) -> Self {
        if error.is_eof() {
            return Self::Truncated;
        }
        if error.to_string().starts_with("recursion limit exceeded") {
            return Self::TooDeep;
        }
        let reason = if error.is_data() {
            "a field is missing or has the wrong type"
        } else {
            "the file is not well-formed JSON"
        };
        Self::Malformed(format!("{reason} (line {}, column {})", error.line(), error.column()))
    }
}
