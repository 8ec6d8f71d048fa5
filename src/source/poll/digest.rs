//! Digests of listings. They are stored, so their input is an explicit byte format that no compiler version changes.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;
use tfchurn_analysis::facts::Millis;

use crate::source::{Source, WorkspaceListing};

/// Hashes integers as 8 little-endian bytes, and text as its length followed by its bytes.
#[derive(Default)]
pub struct DigestWriter(SipHasher13);

impl DigestWriter {
    fn write_integer(&mut self, value: i64) {
        self.0.write(&value.to_le_bytes());
    }

    fn write_optional_integer(&mut self, value: Option<i64>) {
        self.write_integer(value.unwrap_or(i64::MIN));
    }

    pub fn write_text(&mut self, text: &str) {
        self.write_integer(text.len() as i64);
        self.0.write(text.as_bytes());
    }

    pub fn finish(&self) -> i64 {
        self.0.finish().cast_signed()
    }
}

/// Changes when a version or an operation appears, ends, disappears or becomes downloadable, and with `max_age`.
///
/// It omits `sequence`, which a source may renumber.
pub fn compute_digest(listing: &WorkspaceListing, source: &dyn Source, max_age: Option<Millis>) -> i64 {
    let mut writer = DigestWriter::default();
    writer.write_optional_integer(max_age);
    writer.write_integer(listing.states.len() as i64);
    let states = listing.states.iter().map(|state| (&state.id, state.created, state.ended, state.size, &state.details));
    let operations = listing
        .operations
        .iter()
        .map(|operation| (&operation.id, operation.started, operation.ended, operation.size, &operation.details));
    for (id, started, ended, size, details) in states.chain(operations) {
        writer.write_text(id);
        writer.write_integer(started);
        writer.write_optional_integer(ended);
        writer.write_integer(size.cast_signed());
        writer.write_text(details.as_deref().unwrap_or_default());
        writer.write_integer(source.get_restriction(details.as_deref()).is_some().into());
    }
    writer.finish()
}

/// Covers only the ids of the live state version and of the running operation.
pub fn compute_live_digest(listing: &WorkspaceListing) -> i64 {
    let mut writer = DigestWriter::default();
    writer.write_text(listing.states.iter().rfind(|state| state.ended.is_none()).map_or("", |state| &state.id));
    let running = listing.operations.iter().rfind(|operation| operation.ended.is_none());
    writer.write_text(running.map_or("", |operation| &operation.id));
    writer.finish()
}
