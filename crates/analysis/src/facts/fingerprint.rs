//! Keyed hashes of values. Without the key, a fingerprint cannot be used to test a guess at its value.

use std::hash::Hasher;

use siphasher::sip::SipHasher24;
use siphasher::sip128;
use tfchurn_formats::Address;

/// The SipHash-2-4 of a value under a [`FingerprintKey`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fingerprint(pub u64);

/// The secret key of all fingerprints in one database.
#[derive(Clone)]
pub struct FingerprintKey(SipHasher24);

impl FingerprintKey {
    pub fn from_secret(secret: &[u8]) -> Self {
        Self(SipHasher24::new_with_key(&sip128::SipHasher24::new().hash(secret).as_bytes()))
    }

    /// Creates a random key, for a command that stores nothing.
    pub fn random() -> Self {
        Self::from_secret(&generate_random_bytes())
    }

    pub fn compute_fingerprint(&self, text: &str) -> Fingerprint {
        Fingerprint(self.0.hash(text.as_bytes()))
    }

    /// Fingerprints a sequence of strings. Each ends with a byte that UTF-8 never uses, so `["ab", "c"]` and `["a",
    /// "bc"]` differ.
    pub fn compute_joint_fingerprint<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Fingerprint {
        let mut hasher = self.0;
        for text in texts {
            hasher.write(text.as_bytes());
            hasher.write_u8(0xff);
        }
        Fingerprint(hasher.finish())
    }

    /// Fingerprints an object's `address` and `id`, which links a plan or a log to a state. Returns `None` for an id
    /// that all objects of a type share.
    pub fn compute_instance_fingerprint(&self, address: &Address, id: &str) -> Option<Fingerprint> {
        (!matches!(id, "" | "-" | "none" | "static")).then(|| self.compute_joint_fingerprint([address.as_str(), id]))
    }
}

pub fn generate_random_bytes() -> [u8; 32] {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the operating system must provide random bytes");
    bytes
}
