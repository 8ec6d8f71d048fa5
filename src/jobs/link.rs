//! The `link` job: assigns each provisional plan to a workspace, a batch at a time.

use foldhash::HashMap;
use itertools::Itertools;
use tfchurn_analysis::facts::Millis;
use tfchurn_analysis::link::{Activity, ContextMatcher, RelatedFileLinks, UPLOAD_DELAY, get_directory, get_stem};

use super::Worker;
use crate::store::{Job, LinkResult, ProvisionalPlan, Store, StoredSettings, WorkspaceId};

const BATCH_SIZE: usize = 512;
/// Plans that were uploaded within one such interval share one query for the commands around them.
const ACTIVITY_INTERVAL: Millis = 6 * 3600 * 1000;

/// A plan's id, and the workspaces that its content fits, where that is not exactly one.
type AmbiguousPlan = (i64, Option<Vec<i64>>);

impl Worker {
    pub(super) async fn link_plans(&self, job: &Job) -> anyhow::Result<()> {
        let (store, settings) = (&self.store, self.load_settings().await?);
        let mut ambiguous = Vec::new();
        for ids in store.list_provisional_plans().await?.chunks(BATCH_SIZE) {
            ambiguous.extend(link_by_content(store, &settings, ids).await?);
        }
        // This comes second, because the links above are evidence for the files beside them.
        if !ambiguous.is_empty() {
            let matcher = ContextMatcher::new(store.load_link_candidates().await?);
            let mut by_directory = HashMap::default();
            for batch in ambiguous.chunks(BATCH_SIZE) {
                link_by_context(store, &settings, &matcher, &mut by_directory, batch).await?;
            }
        }
        store.finish_job(job).await
    }
}

/// Links those of the plans `ids` that name their workspace, or whose content fits exactly one. Returns the others.
async fn link_by_content(store: &Store, settings: &StoredSettings, ids: &[i64]) -> anyhow::Result<Vec<AmbiguousPlan>> {
    let plans = store.load_provisional_plans(ids).await?;
    let named_states = plans.iter().map(|plan| plan.as_unlinked().find_named_state(&settings.analysis.plans));
    let named_ids = named_states.map(|state| state.as_deref().map(WorkspaceId::from_state_url)).collect_vec();
    let existing_ids = store.filter_existing_workspaces(named_ids.iter().flatten().copied().collect()).await?;
    let (mut links, mut unnamed, mut ambiguous) = (Vec::new(), Vec::new(), Vec::new());
    for (plan, named_id) in plans.into_iter().zip(named_ids) {
        match named_id.filter(|id| existing_ids.contains(id)) {
            Some(id) => links.push((plan, LinkResult::Named(id))),
            None => unnamed.push(plan),
        }
    }
    if !unnamed.is_empty() {
        store.update_link_index().await?;
        let keys = unnamed.iter().flat_map(|plan| plan.as_unlinked().list_keys()).collect_vec();
        let index = store.look_up_keys(keys).await?;
        let matches = unnamed.iter().map(|plan| plan.as_unlinked().match_content(&index)).collect_vec();
        drop(index);
        for (plan, workspace_ids) in unnamed.into_iter().zip(matches) {
            match workspace_ids.as_deref() {
                Some(&[id]) => links.push((plan, LinkResult::ByContent(WorkspaceId(id)))),
                _ => ambiguous.push((plan.get_id(), workspace_ids)),
            }
        }
    }
    store.commit_links(settings, links).await?;
    Ok(ambiguous)
}

/// Links the plans of `batch` by names and times. `by_directory` caches the workspace of each directory's other plans.
async fn link_by_context(
    store: &Store,
    settings: &StoredSettings,
    matcher: &ContextMatcher,
    by_directory: &mut HashMap<String, Option<i64>>,
    batch: &[AmbiguousPlan],
) -> anyhow::Result<()> {
    let content_matches: HashMap<i64, Option<&[i64]>> = batch.iter().map(|(id, ids)| (*id, ids.as_deref())).collect();
    let plans = store.load_provisional_plans(&content_matches.keys().copied().collect_vec()).await?;
    let get_interval = |plan: &ProvisionalPlan| plan.as_unlinked().created / ACTIVITY_INTERVAL;
    let mut results = Vec::new();
    for group in plans.chunk_by(|a, b| get_interval(a) == get_interval(b)).collect_vec() {
        let activity = load_activity_around(store, group).await?;
        for stored in group {
            let plan = stored.as_unlinked();
            let directory = get_directory(plan.url);
            if !by_directory.contains_key(directory) {
                by_directory.insert(directory.to_owned(), store.find_directory_workspace(directory).await?);
            }
            let related = RelatedFileLinks {
                same_stem: store.find_stem_workspace(get_stem(plan.url), stored.get_id()).await?,
                same_directory: by_directory[directory],
            };
            results.push(match &matcher.find_best(&plan, content_matches[&stored.get_id()], related, &activity)[..] {
                [only] => LinkResult::ByContext(WorkspaceId(only.id)),
                others => {
                    LinkResult::Unlinked(plan.describe_failure(&others.iter().map(|other| &*other.state).collect_vec()))
                }
            });
        }
    }
    store.commit_links(settings, plans.into_iter().zip(results).collect()).await
}

/// The commands that ran shortly before the uploads of `plans`, or at the times that those give for themselves.
async fn load_activity_around(store: &Store, plans: &[ProvisionalPlan]) -> anyhow::Result<Activity> {
    let times = plans
        .iter()
        .flat_map(|plan| plan.as_unlinked().keys.executed_at.into_iter().chain([plan.as_unlinked().created]));
    let mut activity = Activity::default();
    for start in times.map(|time| time - time.rem_euclid(ACTIVITY_INTERVAL)).sorted().dedup().collect_vec() {
        let (from, to) = (start - UPLOAD_DELAY, start + ACTIVITY_INTERVAL + UPLOAD_DELAY);
        for (workspace_id, spans) in store.load_activity(from, to).await? {
            activity.entry(workspace_id).or_default().extend(spans);
        }
    }
    Ok(activity)
}
