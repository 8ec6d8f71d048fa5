//! The `details` of a Cloud Storage version: `CLASS:KEY_HASH`, where either part may be empty.

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub enum ColdClass {
    Coldline,
    Archive,
}

#[derive(Debug, Clone, Copy)]
pub struct Details<'a> {
    /// The storage class, if it has a retrieval fee.
    pub cold_class: Option<ColdClass>,
    /// The SHA-256 of the customer-supplied encryption key, in base64.
    pub key_hash: Option<&'a str>,
}

impl<'a> Details<'a> {
    pub fn decode(text: Option<&'a str>) -> Self {
        let (class, key_hash) = text.and_then(|text| text.split_once(':')).unwrap_or_default();
        Self { cold_class: class.parse().ok(), key_hash: Some(key_hash).filter(|hash| !hash.is_empty()) }
    }

    /// Returns `None` if both parts are empty, as they are for most versions.
    pub fn encode(self) -> Option<Box<str>> {
        (self.cold_class.is_some() || self.key_hash.is_some())
            .then(|| format!("{}:{}", self.cold_class.map_or("", Into::into), self.key_hash.unwrap_or_default()).into())
    }
}
