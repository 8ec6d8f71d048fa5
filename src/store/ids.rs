//! Integer keys that are derived from text, so that a replica needs no lookup or sequence to compute them.

use siphasher::sip::SipHasher13;

/// The primary key of a workspace: a hash of its state URL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkspaceId(pub i64);

impl WorkspaceId {
    pub fn from_state_url(state_url: &str) -> Self {
        Self(hash_text(state_url))
    }
}

/// A hash of `text` that is the same in every process and release.
pub fn hash_text(text: &str) -> i64 {
    SipHasher13::new().hash(text.as_bytes()).cast_signed()
}
