//! Change detection for the objects that are neither states nor locks.

use foldhash::HashSet;
use tfchurn_analysis::facts::Millis;

use super::digest::DigestWriter;
use super::{PollOptions, SweepState};
use crate::source::listing::get_current_time;
use crate::source::{ObjectVersions, Restriction, Selection, Source, Version, VersionId};

/// How long before the `--since` cutoff a plan may have been made, and still be applied by a run after the cutoff.
const MAX_PLAN_AGE: Millis = 7 * 24 * 3600 * 1000;

/// The other objects that one poll listed.
#[derive(Debug)]
pub struct OtherObjects {
    pub versions: ObjectVersions,
    /// If this is false, [`Self::diff`] would find nothing, so the caller need not load the known objects.
    pub has_changed: bool,
    /// Whether the poll was a sweep, so that a missing version is a deleted one.
    pub is_complete: bool,
    /// Older versions are not downloaded.
    pub min_created: Millis,
}

/// The differences between a listing and the stored objects. Each entry starts with the object's URL.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ObjectChanges {
    pub added: Vec<(String, Version)>,
    pub removed: Vec<(String, VersionId)>,
}

impl OtherObjects {
    /// Compares `versions` with the digests in `sweep_state`, and updates those.
    pub(super) fn new(
        versions: ObjectVersions,
        source: &dyn Source,
        options: PollOptions,
        sweep_state: &mut SweepState,
    ) -> Self {
        let to_cutoff = |age| get_current_time().saturating_sub(age).saturating_sub(MAX_PLAN_AGE);
        let min_created = options.max_age.map_or(Millis::MIN, to_cutoff);
        let is_complete = sweep_state.polls_since_sweep == 0;
        let mut objects = Self { versions, has_changed: false, is_complete, min_created };
        let previous = *sweep_state;
        sweep_state.live_objects_digest = Some(objects.compute_digest(source, |version| version.ended.is_none()));
        if is_complete {
            sweep_state.objects_digest = Some(objects.compute_digest(source, |_| true));
        }
        objects.has_changed = *sweep_state != previous;
        objects
    }

    /// Compares the listing with `known`, the stored (URL, version id) pairs of `source`. It does no I/O.
    pub fn diff(&self, known: &[(String, VersionId)], source: &dyn Source, selection: &Selection) -> ObjectChanges {
        let mut unlisted: HashSet<(&str, &str)> = known.iter().map(|(url, id)| (url.as_str(), id.as_str())).collect();
        let added = self
            .iter_versions()
            .filter(|(url, version)| !unlisted.remove(&(*url, &version.id)) && self.should_download(version, source))
            .map(|(url, version)| (url.to_owned(), version.clone()))
            .collect();
        let removed = unlisted.into_iter().filter(|(url, _)| self.is_complete && selection.includes(url));
        ObjectChanges { added, removed: removed.map(|(url, id)| (url.to_owned(), id.into())).collect() }
    }

    fn iter_versions(&self) -> impl Iterator<Item = (&str, &Version)> {
        self.versions.iter().flat_map(|(url, versions)| versions.iter().map(move |version| (url.as_str(), version)))
    }

    fn should_download(&self, version: &Version, source: &dyn Source) -> bool {
        version.size > 0
            && version.created >= self.min_created
            && !matches!(source.get_restriction(version.details.as_deref()), Some(Restriction::RetrievalFee(_)))
    }

    fn compute_digest(&self, source: &dyn Source, is_included: impl Fn(&Version) -> bool) -> i64 {
        let mut writer = DigestWriter::default();
        for (url, version) in self.iter_versions() {
            if is_included(version) && self.should_download(version, source) {
                writer.write_text(url);
                writer.write_text(&version.id);
            }
        }
        writer.finish()
    }
}
