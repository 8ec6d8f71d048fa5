//! The listed versions and operations that could not be read: describes them, and checks whether they still are denied.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use itertools::Itertools;
use tfchurn_analysis::facts::Millis;
use tfchurn_analysis::history::{EntryKey, SkipReason, to_timestamp};

use super::IngestContext;
use crate::jobs::resources::MAX_PREFETCH;
use crate::source::{FetchError, Operation, Restriction, Source, Version, VersionId, WorkspaceListing};
use crate::store::{LedgerIndex, StateVersion};

/// How many denied versions of a workspace one pass checks.
const MAX_DENIAL_CHECKS: usize = 4;
const MAX_PROBLEMS: usize = 10;

#[derive(Clone, Copy)]
pub enum ListedEntry<'a> {
    State(&'a Version),
    Operation(&'a Operation),
}

impl<'a> ListedEntry<'a> {
    /// Returns its noun, id, start, end and details.
    fn get_fields(self) -> (&'static str, &'a VersionId, Millis, Option<Millis>, Option<&'a str>) {
        match self {
            Self::State(state) => ("state", &state.id, state.created, state.ended, state.details.as_deref()),
            Self::Operation(lock) => ("lock", &lock.id, lock.started, lock.ended, lock.details.as_deref()),
        }
    }
}

/// The entries of `listing` that `ledger` has a skip reason for.
pub fn list_skipped<'a>(
    ledger: &'a LedgerIndex,
    listing: &'a WorkspaceListing,
) -> Vec<(ListedEntry<'a>, &'a SkipReason)> {
    let states = listing.states.iter().filter_map(|version| {
        Some((ListedEntry::State(version), ledger.states.get(&version.sort_key())?.skip_reason.as_ref()?))
    });
    let operations = listing.operations.iter().filter_map(|operation| {
        Some((ListedEntry::Operation(operation), ledger.operations.get(&operation.sort_key())?.lock.as_ref().err()?))
    });
    states.chain(operations).collect()
}

/// One message for each distinct reason, the newest first. A version is a problem for as long as the source has it.
pub fn describe_skipped(source: &dyn Source, skipped: &[(ListedEntry<'_>, &SkipReason)]) -> Vec<String> {
    let mut by_reason: BTreeMap<(&str, String), Vec<ListedEntry<'_>>> = BTreeMap::new();
    for (entry, reason) in skipped {
        let (noun, _, _, ended, details) = entry.get_fields();
        let reason = match (reason, source.get_restriction(details)) {
            (SkipReason::Undecodable(message) | SkipReason::Denied(message), _) => message.clone(),
            // Without versioning, the live version is often overwritten after the listing, and the next one has the new.
            (SkipReason::NotFound, _) if ended.is_none() => continue,
            (SkipReason::NotFound, _) => FetchError::NotFound.to_string(),
            // The source has one notice for all noncurrent versions that cost a fee.
            (SkipReason::Disallowed, Some(Restriction::RetrievalFee(_))) if ended.is_some() => continue,
            (SkipReason::Disallowed, restriction) => restriction.iter().join(""),
        };
        by_reason.entry((noun, reason)).or_default().push(*entry);
    }
    let messages = by_reason.into_iter().filter_map(|((noun, reason), entries)| {
        let (_, id, created, ended, _) = entries.last()?.get_fields();
        let earlier = match entries.len() - 1 {
            0 => String::new(),
            1 => ", like 1 version before it".into(),
            count => format!(", like {count} versions before it"),
        };
        let which = ended.map(|_| format!(" of {:.0} ({})", to_timestamp(created), source.format_version_id(id)));
        Some((created, format!("the {noun}{} cannot be read{earlier}: {reason}", which.unwrap_or_default())))
    });
    messages.k_largest(MAX_PROBLEMS).map(|(_, message)| message).collect()
}

impl IngestContext<'_> {
    /// Whether a denied version can be read now, by one-byte downloads. Reading one again means reading every later
    /// state again too, which is too costly to try on each pass.
    pub(super) async fn is_denial_lifted(&self) -> bool {
        let mut denied = list_skipped(self.ledger, self.listing);
        denied.retain(|(_, reason)| matches!(reason, SkipReason::Denied(_)));
        // The offset differs from pass to pass, so that each version is checked eventually.
        let offset = self.job.started_at.unsigned_abs() as usize % denied.len().max(1);
        denied.rotate_left(offset);
        denied.truncate(MAX_DENIAL_CHECKS);
        let (url, buffers) = (&self.job.target, &self.worker.resources.buffers);
        for (entry, _) in denied {
            let error = match entry {
                ListedEntry::State(version) => self.source.read(url, version, Some(1), buffers).await.err(),
                ListedEntry::Operation(operation) => self.source.read_operation(url, operation).await.err(),
            };
            if matches!(error, None | Some(FetchError::Undecodable(_))) {
                return true;
            }
        }
        false
    }

    /// The newest state version that was read before, and is denied now.
    pub(super) async fn find_newly_denied(&self) -> Option<EntryKey> {
        let mut stored = self.listing.states.clone();
        stored.retain(|version| {
            self.source.get_restriction(version.details.as_deref()).is_none()
                && self.ledger.states.get(&version.sort_key()).is_some_and(StateVersion::was_read)
        });
        let checks = stream::iter(stored.into_iter().rev()).map(|version| async move {
            let outcome = self.source.read(&self.job.target, &version, Some(1), &self.worker.resources.buffers).await;
            matches!(outcome, Err(FetchError::Denied(_))).then(|| version.sort_key())
        });
        std::pin::pin!(checks.buffered(MAX_PREFETCH).filter_map(std::future::ready)).next().await
    }
}
