//! The encodings of the columns that hold neither a plain value nor a stored record.

use jiff::Timestamp;
use tfchurn_analysis::summary::{Outcome, WorkspaceNotice};

/// Indexed by the code in `run_events.outcome`.
const OUTCOMES: [Outcome; 5] =
    [Outcome::Replaced, Outcome::Updated, Outcome::Untouched, Outcome::Skipped, Outcome::Planned];

/// The size of one run in `workspace_summaries.activity`.
const ACTIVITY_ENTRY_BYTES: usize = 12;

pub fn encode_outcome(outcome: Outcome) -> i64 {
    OUTCOMES.iter().position(|known| *known == outcome).expect("every outcome has a code") as i64
}

/// An unknown `code` reads as `Skipped`, which claims nothing about the resource.
pub fn decode_outcome(code: i64) -> Outcome {
    OUTCOMES.get(code as usize).copied().unwrap_or(Outcome::Skipped)
}

pub fn encode_activity(activity: &[(i64, u32)]) -> Vec<u8> {
    let mut column = Vec::with_capacity(activity.len() * ACTIVITY_ENTRY_BYTES);
    for (ended_at, replacement_count) in activity {
        column.extend(ended_at.to_le_bytes());
        column.extend(replacement_count.to_le_bytes());
    }
    column
}

/// Decodes the runs that ended at or after `since`.
pub fn decode_activity(column: &[u8], since: Timestamp) -> Vec<(i64, u32)> {
    let decode_entry = |&[ended_at @ .., a, b, c, d]: &[u8; ACTIVITY_ENTRY_BYTES]| {
        (i64::from_le_bytes(ended_at), u32::from_le_bytes([a, b, c, d]))
    };
    let (entries, _) = column.as_chunks();
    let first = entries.partition_point(|entry| decode_entry(entry).0 < since.as_second());
    entries[first..].iter().map(decode_entry).collect()
}

pub fn encode_notices(notices: &[WorkspaceNotice]) -> serde_json::Result<Option<String>> {
    let pairs: Vec<_> = notices.iter().map(|notice| (&notice.object, &notice.message)).collect();
    (!pairs.is_empty()).then(|| serde_json::to_string(&pairs)).transpose()
}

pub fn decode_notices(column: Option<&str>) -> serde_json::Result<Vec<WorkspaceNotice>> {
    let pairs: Vec<(String, String)> = column.map(serde_json::from_str).transpose()?.unwrap_or_default();
    Ok(pairs.into_iter().map(|(object, message)| WorkspaceNotice { object, message }).collect())
}
