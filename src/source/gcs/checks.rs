//! Notices and `tfchurn doctor` checks about the bucket settings that limit the visible history.

use bytesize::ByteSize;

use super::GcsSource;
use super::details::{ColdClass, Details};
use super::listing::Scope;
use crate::source::{Check, SourceListing, Version, WorkspaceListing};

impl GcsSource {
    pub(super) fn build_notices(&self, listing: &SourceListing) -> Vec<String> {
        let mut notices = Vec::new();
        if !listing.workspaces.is_empty() && listing.count_noncurrent_versions() == 0 {
            notices.push(format!(
                "it keeps no earlier version of any state, so history starts now, and runs between two passes look \
                 like one. {}",
                self.format_versioning_advice()
            ));
        }
        let other_versions = listing.other_objects.values().flatten().map(get_size_and_details);
        let versions = listing.workspaces.values().flat_map(iter_sizes_and_details).chain(other_versions);
        notices.extend(self.format_retrieval_fee_advice(versions));
        notices
    }

    pub(super) fn check_grant(&self) -> Option<Check> {
        let url = &self.url;
        (self.scope.get() == Some(&Scope::GrantedDirectory)).then(|| {
            let message = format!(
                "the grant covers only {url}/, as that of a managed folder does, so {url}.tfstate is not read. Write \
                 the source with the trailing slash"
            );
            Check::advice("access", message)
        })
    }

    /// Checks versioning, lifecycle rules and storage classes.
    pub(super) async fn check_history(&self, listing: &SourceListing) -> Vec<Check> {
        let noncurrent_count = listing.count_noncurrent_versions();
        let policy = self.fetch_policy().await.ok();
        let advise = |status| Check::advice("versioning", format!("{status}. {}", self.format_versioning_advice()));
        let mut checks = vec![match policy.as_ref().map(|policy| policy.has_versioning()) {
            Some(false) => advise("off, so history starts when `tfchurn serve` does"),
            None if noncurrent_count == 0 => advise("no earlier versions found, so it is probably off"),
            _ => Check::passed("versioning", format!("on, with {noncurrent_count} earlier versions")),
        }];
        if policy.is_some_and(|policy| policy.has_delete_rule()) {
            checks.push(Check::advice(
                "lifecycle",
                "a rule deletes old versions. What tfchurn has read stays, so keep `tfchurn serve` running",
            ));
        }
        let advice = self.format_retrieval_fee_advice(listing.workspaces.values().flat_map(iter_sizes_and_details));
        checks.extend(advice.map(|advice| Check::advice("storage", advice)));
        checks
    }

    /// Call it after `detect_namespace`.
    fn format_versioning_advice(&self) -> String {
        if self.is_hierarchical.get() == Some(&true) {
            return "A bucket with a hierarchical namespace cannot have versioning: keep `tfchurn serve` running with \
                    a short --interval, or move the states to a bucket with a flat namespace"
                .to_owned();
        }
        format!("Turn versioning on with: gcloud storage buckets update gs://{} --versioning", self.bucket)
    }

    /// Estimates the cost of the `versions` that are skipped for their retrieval fee, at single-region list prices.
    fn format_retrieval_fee_advice<'a>(&self, versions: impl Iterator<Item = (u64, Details<'a>)>) -> Option<String> {
        let (mut count, mut total_bytes, mut dollars) = (0, 0, 0.0);
        for (size, details) in versions.filter(|(_, details)| self.client.has_unaccepted_fee(*details)) {
            let (per_gib, per_thousand_reads) = match details.cold_class? {
                ColdClass::Coldline => (0.02, 0.01),
                ColdClass::Archive => (0.05, 0.05),
            };
            count += 1;
            total_bytes += size;
            dollars += per_gib * size as f64 / f64::from(1 << 30) + per_thousand_reads / 1000.0;
        }
        (count > 0).then(|| {
            format!(
                "versions in Coldline or Archive are not read ({count}, {}), so counts may be low. Reading them once \
                 costs about ${:.2}: set reading.cold_storage to true. An Autoclass bucket has no such fee, and \
                 tfchurn detects one if it has the permission storage.buckets.get",
                ByteSize(total_bytes),
                f64::max(dollars, 0.01)
            )
        })
    }
}

fn get_size_and_details(version: &Version) -> (u64, Details<'_>) {
    (version.size, Details::decode(version.details.as_deref()))
}

fn iter_sizes_and_details(workspace: &WorkspaceListing) -> impl Iterator<Item = (u64, Details<'_>)> {
    let locks = workspace.operations.iter().map(|lock| (lock.size, Details::decode(lock.details.as_deref())));
    workspace.states.iter().map(get_size_and_details).chain(locks)
}
