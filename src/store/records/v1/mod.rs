//! Decoders for format 1, which release 0.1.0 wrote: MessagePack with field names, in one zstd frame.
//!
//! Only the migration uses this module. Format 1 could hold a module source with a token in its URL, so the decoders
//! redact those.

mod schema;

use rmp::Marker;
use tfchurn_analysis::history::{EntryKey, LedgerHeader, LockEntry, StateEntry};
use tfchurn_analysis::summary::Workspace;

use super::{Decode, DecodeError, codec};

/// Format 1, in which fields and variants have names.
pub struct V1;

impl V1 {
    /// Accepts only short names, because an error message repeats an unknown key.
    fn read_key<'a>(input: &mut &'a [u8]) -> Result<&'a str, DecodeError> {
        let is_name = |key: &&str| key.len() <= 32 && key.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c));
        codec::read_str(input).ok().filter(is_name).ok_or(DecodeError::Expected("the name of a field or variant"))
    }

    /// Returns a variant's name and its field count. A variant with a field is a map with one entry.
    fn read_variant<'a>(input: &mut &'a [u8]) -> Result<(&'a str, usize), DecodeError> {
        let has_field = codec::peek_marker(input) == Some(Marker::FixMap(1));
        *input = &input[usize::from(has_field)..];
        Ok((Self::read_key(input)?, usize::from(has_field)))
    }
}

/// The facts of one workspace, or one page of them.
#[derive(Debug, Default, PartialEq)]
pub struct Ledger {
    pub header: LedgerHeader,
    pub states: Vec<StateEntry>,
    pub locks: Vec<LockEntry>,
}

/// Decodes `plans.document` (`PlanRecord`), `plans.clues` (`PlanMatchKeys`), `heads.snapshot` (`Snapshot`) or
/// `summaries.runs` (`Vec<RunRecord>`).
pub fn decode<T: Decode<V1>>(blob: &[u8]) -> Result<T, DecodeError> {
    codec::decode_body(&super::decompress(blob)?)
}

/// Decodes `summaries.summary`.
pub fn decode_summary(blob: &[u8]) -> Result<Workspace, DecodeError> {
    decode(blob).map(|(workspace, activity)| Workspace { activity, ..workspace })
}

/// Merges the `ledger.entries` of one workspace, in the order of `ledger.page`. A later page amends earlier ones.
pub fn decode_ledger(pages: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Ledger, DecodeError> {
    let Ledger { mut header, mut states, mut locks } = Ledger::default();
    for page in pages {
        let page: Ledger = decode(page.as_ref())?;
        header = LedgerHeader {
            compacted: page.header.compacted.or(header.compacted),
            thinned_through: page.header.thinned_through.max(header.thinned_through),
            since: page.header.since.into_iter().chain(header.since).min(),
            ..page.header
        };
        states.extend(page.states);
        locks.extend(page.locks);
    }
    sort_keeping_last(&mut states, StateEntry::get_key);
    sort_keeping_last(&mut locks, LockEntry::get_key);
    Ok(Ledger { header, states, locks })
}

/// Sorts `entries` by `get_key`, and keeps only the last of those with equal keys.
fn sort_keeping_last<T>(entries: &mut Vec<T>, get_key: impl Fn(&T) -> EntryKey) {
    entries.reverse();
    entries.sort_by_key(&get_key);
    entries.dedup_by_key(|entry| get_key(entry));
}
