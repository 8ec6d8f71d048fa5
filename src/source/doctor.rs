//! The source checks of `tfchurn doctor`. They list each source, and download a sample of its objects.

use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;
use tfchurn_analysis::facts::FingerprintKey;
use tfchurn_analysis::facts::state::StateDiffer;
use tfchurn_formats::ReadError;
use tfchurn_formats::content::{self, ContentType, SNIFF_BYTES};
use tfchurn_formats::limits::MAX_OBJECT_BYTES;

use super::{BufferPool, Check, FetchError, ListFilter, ListMode, Selection, Source, SourceListing, Version};

/// The number of states, and of other objects, that are downloaded from each source.
const SAMPLE_SIZE: usize = 20;
const MAX_SAMPLED_OBJECT_BYTES: u64 = 8 << 20;

pub struct Section {
    pub heading: String,
    pub checks: Vec<Check>,
}

/// Returns one section for each source, and one for all of them.
pub async fn check_sources(sources: &[Arc<dyn Source>], selection: &Selection) -> Vec<Section> {
    let mut sections = Vec::new();
    let (mut state_count, mut plan_count) = (0, 0);
    for source in sources {
        let filter = ListFilter { selection, is_known_state: &|_| false };
        let checks = match source.list(ListMode::AllVersions, filter).await {
            Err(error) => vec![Check::failed("access", error.to_string())],
            Ok(listing) => {
                let contents = identify_other_objects(&**source, &listing).await;
                let count = |expected| contents.iter().flatten().filter(|content| **content == expected).count();
                state_count += listing.workspaces.len() + count(ContentType::State);
                plan_count += count(ContentType::Plan);
                let mut checks = check_listing(&**source, &listing).await;
                checks.extend(contents.err().map(|error| Check::failed("plans", error.to_string())));
                checks.extend(listing.unlisted.iter().map(|path| Check::failed("access", path.to_string())));
                checks
            }
        };
        sections.push(Section { heading: source.url().to_owned(), checks });
    }
    let mut checks = vec![match plan_count {
        0 => Check::advice(
            "plans",
            "none found. State misses some replacements and never says what forced one: upload plans, as \
             docs/plans.md shows",
        ),
        _ => Check::passed("plans", format!("{plan_count} among the newest other objects")),
    }];
    if state_count == 0 {
        checks.push(Check::failed("states", "none found: check the bucket, the prefix, --include and --exclude"));
    }
    sections.push(Section { heading: "All sources".to_owned(), checks });
    sections
}

async fn check_listing(source: &dyn Source, listing: &SourceListing) -> Vec<Check> {
    let (workspace_count, object_count) = (listing.workspaces.len(), listing.other_objects.len());
    let message = format!("listed; workspaces: {workspace_count}, other objects: {object_count}");
    let mut checks = vec![Check::passed("access", message)];
    if workspace_count > 0 {
        checks.extend(check_states(source, listing).await);
    }
    checks.extend(source.run_checks(listing).await);
    if workspace_count > 0 {
        checks.push(check_locks(source, listing).await);
    }
    checks
}

/// Returns the last version of each of the `SAMPLE_SIZE` most recently written objects.
fn sample_newest<'a>(objects: impl Iterator<Item = (&'a String, &'a Vec<Version>)>) -> Vec<(&'a String, &'a Version)> {
    objects
        .filter_map(|(url, versions)| Some((url, versions.last()?)))
        .k_largest_by_key(SAMPLE_SIZE, |(_, version)| version.created)
        .collect()
}

async fn check_states(source: &dyn Source, listing: &SourceListing) -> Vec<Check> {
    let sample = sample_newest(listing.workspaces.iter().map(|(url, workspace)| (url, &workspace.states)));
    let mut failures = Vec::new();
    for (url, version) in &sample {
        failures.extend(decode_state(source, url, version).await.err().map(|error| (error.to_string(), *url)));
    }
    if failures.is_empty() {
        return vec![Check::passed("states", format!("read the newest {}", sample.len()))];
    }
    let urls_by_reason = failures.into_iter().into_group_map().into_iter().sorted();
    urls_by_reason
        .map(|(reason, urls)| {
            Check::failed("states", format!("{} of {} tried, such as {}: {reason}", urls.len(), sample.len(), urls[0]))
        })
        .collect()
}

async fn decode_state(source: &dyn Source, url: &str, version: &Version) -> anyhow::Result<()> {
    source.get_restriction(version.details.as_deref()).map_or(Ok(()), Err)?;
    anyhow::ensure!(version.size <= MAX_OBJECT_BYTES, ReadError::TooLarge);
    let mut bytes = source.read(url, version, None, &BufferPool::default()).await?;
    StateDiffer::new(FingerprintKey::random(), None).read_next_version(0, 0, &mut bytes)?;
    Ok(())
}

/// Reads the lock of the newest operation.
async fn check_locks(source: &dyn Source, listing: &SourceListing) -> Check {
    let last_operations =
        listing.workspaces.iter().filter_map(|(url, workspace)| Some((url, workspace.operations.last()?)));
    let Some((state_url, operation)) = last_operations.clone().max_by_key(|(_, operation)| operation.started) else {
        return Check::advice(
            "locks",
            "none found. Without them clean applies are not seen, so a fixed fault clears late: keep versioning on, \
             and do not use -lock=false",
        );
    };
    let (locked_count, workspace_count) = (last_operations.count(), listing.workspaces.len());
    match source.read_operation(state_url, operation).await {
        Ok(_) => Check::passed("locks", format!("found for {locked_count} of {workspace_count} workspaces")),
        Err(error) => Check::failed("locks", format!("the lock of {state_url}: {error}")),
    }
}

/// Returns the content type of each sampled object that may be a state, a lock or a plan.
async fn identify_other_objects(source: &dyn Source, listing: &SourceListing) -> Result<Vec<ContentType>, FetchError> {
    let sample = sample_newest(listing.other_objects.iter()).into_iter().filter(|(_, version)| {
        (1..MAX_SAMPLED_OBJECT_BYTES).contains(&version.size)
            && source.get_restriction(version.details.as_deref()).is_none()
    });
    let buffers = BufferPool::default();
    let downloads = try_join_all(sample.map(|(url, version)| source.read(url, version, None, &buffers))).await?;
    let candidates = downloads.iter().filter(|bytes| content::may_be_relevant(&bytes[..bytes.len().min(SNIFF_BYTES)]));
    Ok(candidates
        .flat_map(|bytes| content::unpack(bytes).map(|unpacked| content::detect_content_type(&unpacked)))
        .collect())
}
