//! Lists a source and works out what has changed since the previous poll. It does not use the database.
//!
//! Storage APIs cannot filter by time, and lock versions accumulate. So most polls of a large bucket list only its live
//! objects, and then all versions of the workspaces whose live objects have changed. A *sweep* is a poll that lists all
//! versions. It also finds what leaves no live object: clean applies, and plans that were deleted.

mod digest;
mod objects;

use std::collections::BTreeMap;

use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use tfchurn_analysis::facts::Millis;

pub use objects::{ObjectChanges, OtherObjects};

use super::listing::get_current_time;
use super::{FetchError, ListFilter, ListMode, Selection, Source, SourceListing, WorkspaceListing};
use digest::{compute_digest, compute_live_digest};

/// A source whose versions fit in this many pages is swept on every poll.
const ALWAYS_SWEEP_PAGES: usize = 5;
/// The age of the last sweep forces a new one only once it exceeds this.
const MIN_SWEEP_DEADLINE: Millis = 3600 * 1000;
const MAX_CONCURRENT_LISTINGS: usize = 16;

#[derive(Debug, Clone, Copy)]
pub struct PollOptions {
    /// `reading.sweep_every`: at least one in this many polls is a sweep.
    pub sweep_every: usize,
    /// The time between polls.
    pub interval: Millis,
    /// The duration given as `--since`. Changing it marks every workspace as changed.
    pub max_age: Option<Millis>,
}

/// What one poll of a source passes to the next. The default value forces a sweep.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SweepState {
    pub swept_at: Millis,
    pub polls_since_sweep: usize,
    /// The numbers of versions that the last sweep listed.
    pub version_count: usize,
    pub live_version_count: usize,
    /// Digests of the other objects: of all their versions at the last sweep, and of the live ones at the last poll.
    pub objects_digest: Option<i64>,
    pub live_objects_digest: Option<i64>,
}

/// Digests of a workspace's listing, which are stored to detect changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ListingDigests {
    /// Covers all versions and operations, and the settings that decide which of them are downloaded.
    pub full: i64,
    /// Covers the live state version and the running operation, so it is the same in both list modes.
    pub live: i64,
}

/// The stored workspaces of one source, by state URL. The value is `None` if this source has not listed it yet.
pub type KnownWorkspaces = HashMap<String, Option<ListingDigests>>;

/// A workspace that is new or has changed. If it has vanished, its listing is empty.
#[derive(Debug)]
pub struct ChangedWorkspace {
    pub state_url: String,
    pub listing: WorkspaceListing,
    pub digests: ListingDigests,
}

/// The messages about a source as a whole.
#[derive(Debug, Default)]
pub struct SourceDiagnostics {
    pub problems: Vec<String>,
    pub notices: Vec<String>,
}

#[derive(Debug)]
pub struct PollResult {
    pub changed_workspaces: Vec<ChangedWorkspace>,
    pub other_objects: OtherObjects,
    pub sweep_state: SweepState,
    /// `None` unless this poll was a sweep. The diagnostics of the last sweep then still apply.
    pub diagnostics: Option<SourceDiagnostics>,
}

/// Lists `source`, and compares the listing with `known_workspaces` and `sweep_state` from the previous poll.
pub async fn poll_source(
    source: &dyn Source,
    selection: &Selection,
    known_workspaces: &KnownWorkspaces,
    sweep_state: SweepState,
    options: PollOptions,
) -> Result<PollResult, FetchError> {
    let poller = Poller { source, selection, known_workspaces, options };
    match poller.poll_live_objects(sweep_state).await? {
        Some(result) => Ok(result),
        None => poller.sweep(sweep_state).await,
    }
}

struct Poller<'a> {
    source: &'a dyn Source,
    selection: &'a Selection,
    known_workspaces: &'a KnownWorkspaces,
    options: PollOptions,
}

impl Poller<'_> {
    /// Returns `None` if a sweep is due, or is cheaper.
    async fn poll_live_objects(&self, mut sweep_state: SweepState) -> Result<Option<PollResult>, FetchError> {
        let Some(page_size) = self.source.get_page_size().filter(|size| !self.should_sweep(&sweep_state, *size)) else {
            return Ok(None);
        };
        let mut listing = self.list(ListMode::LiveOnly).await?;
        listing.workspaces.retain(|state_url, workspace| self.has_live_change(state_url, workspace));
        // Listing one workspace costs at least one page.
        if listing.workspaces.len() > sweep_state.version_count / page_size {
            return Ok(None);
        }
        let workspaces = stream::iter(listing.workspaces.into_keys())
            .map(|state_url| async { self.source.list_workspace(&state_url).await.map(|listing| (state_url, listing)) })
            .buffered(MAX_CONCURRENT_LISTINGS)
            .try_collect()
            .await?;
        sweep_state.polls_since_sweep += 1;
        Ok(Some(PollResult {
            changed_workspaces: self.select_changed(workspaces).await?,
            other_objects: OtherObjects::new(listing.other_objects, self.source, self.options, &mut sweep_state),
            sweep_state,
            diagnostics: None,
        }))
    }

    async fn sweep(&self, previous: SweepState) -> Result<PollResult, FetchError> {
        let SourceListing { workspaces, other_objects, version_count, live_version_count, unlisted, notices } =
            self.list(ListMode::AllVersions).await?;
        let mut sweep_state = SweepState {
            swept_at: get_current_time(),
            polls_since_sweep: 0,
            version_count,
            live_version_count,
            ..previous
        };
        let problems = unlisted.iter().map(ToString::to_string).collect();
        Ok(PollResult {
            changed_workspaces: self.select_changed(workspaces).await?,
            other_objects: OtherObjects::new(other_objects, self.source, self.options, &mut sweep_state),
            sweep_state,
            diagnostics: Some(SourceDiagnostics { problems, notices }),
        })
    }

    /// Whether a sweep is due by count or by age, or costs little more than a listing of live objects.
    fn should_sweep(&self, state: &SweepState, page_size: usize) -> bool {
        let PollOptions { sweep_every, interval, .. } = self.options;
        let deadline = interval.saturating_mul(sweep_every as Millis).max(MIN_SWEEP_DEADLINE);
        state.version_count <= (ALWAYS_SWEEP_PAGES * page_size).max(2 * state.live_version_count)
            || state.polls_since_sweep + 1 >= sweep_every
            || get_current_time() - state.swept_at >= deadline
    }

    /// Lists the source, adds an empty listing for each vanished workspace, and drops those that may be incomplete.
    async fn list(&self, mode: ListMode) -> Result<SourceListing, FetchError> {
        let is_known_state = |url: &str| self.known_workspaces.contains_key(url);
        let filter = ListFilter { selection: self.selection, is_known_state: &is_known_state };
        let mut listing = self.source.list(mode, filter).await?;
        for url in self.known_workspaces.keys() {
            if !listing.workspaces.contains_key(url) && self.selection.includes(url) && self.source.is_in_scope(url) {
                listing.workspaces.insert(url.clone(), WorkspaceListing::empty());
            }
        }
        listing.unlisted.retain(|path| !self.selection.excludes(&path.url));
        listing.workspaces.retain(|url, _| !listing.unlisted.iter().any(|path| path.affects_workspace(url)));
        Ok(listing)
    }

    fn get_known_digests(&self, state_url: &str) -> Option<ListingDigests> {
        self.known_workspaces.get(state_url).copied().flatten()
    }

    fn has_live_change(&self, state_url: &str, listing: &WorkspaceListing) -> bool {
        self.get_known_digests(state_url).is_none_or(|known| known.live != compute_live_digest(listing))
    }

    async fn select_changed(
        &self,
        workspaces: BTreeMap<String, WorkspaceListing>,
    ) -> Result<Vec<ChangedWorkspace>, FetchError> {
        let mut changed = Vec::new();
        for (state_url, mut listing) in workspaces {
            // New workspaces are skipped, because a backfill would otherwise cost one more request for each of them.
            if self.known_workspaces.contains_key(&state_url) && self.has_live_change(&state_url, &listing) {
                self.source.refresh_operations(&state_url, &mut listing).await?;
            }
            let full = compute_digest(&listing, self.source, self.options.max_age);
            let digests = ListingDigests { full, live: compute_live_digest(&listing) };
            if self.get_known_digests(&state_url) != Some(digests) {
                changed.push(ChangedWorkspace { state_url, listing, digests });
            }
        }
        Ok(changed)
    }
}
