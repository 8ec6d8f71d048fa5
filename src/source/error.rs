//! Why a version is not available.

/// A failed listing or download. The caller names the object, and the message says what to change.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// The version was listed, but no longer exists.
    #[error("it was deleted before it could be read")]
    NotFound,
    /// The backend rejected the download of this version, and a retry gets the same response until access changes.
    #[error("{0}")]
    Denied(String),
    /// The lock of an operation is malformed or too large. Only `Source::read_operation` returns this.
    #[error("{0}")]
    Undecodable(String),
    /// Any other failure. A later attempt may succeed.
    #[error("{0}")]
    Failed(String),
}

/// Why the current settings forbid a download. Each variant holds the backend's message, which names the setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Restriction {
    /// The storage class charges for reads. The listing has one notice for all such versions.
    #[error("{0}")]
    RetrievalFee(&'static str),
    #[error("{0}")]
    MissingKey(&'static str),
}
