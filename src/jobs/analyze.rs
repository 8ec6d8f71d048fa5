//! The `analyze` and `match-owners` jobs, and `rekey`, which analyzes and compacts every workspace.

use anyhow::Context;
use jiff::SignedDuration;
use tfchurn_analysis::facts::{FingerprintKey, Millis};
use tfchurn_analysis::history::{self, AnalysisOptions};

use super::Worker;
use super::resources::Resources;
use crate::config::{Age, AnalysisSettings, Retention, Settings};
use crate::store::{AnalysisInput, EncodedAnalysis, Job, JobKind, JobRequest, Store, StoredHistory};

/// The longest time from a transaction's write to its commit.
const MAX_COMMIT_DELAY: Millis = 60_000;

/// Analyzes the workspace of one job.
struct Analyzer<'a> {
    history: StoredHistory,
    resources: &'a Resources,
    settings: &'a AnalysisSettings,
}

impl Analyzer<'_> {
    async fn load_input(&self) -> anyhow::Result<Option<AnalysisInput>> {
        self.history.store.load_analysis_input(self.history.job.get_workspace_id()).await
    }

    /// Returns `None` if the stored summary should stay: the workspace is gone, or its ledger is incomplete.
    async fn analyze(&self) -> anyhow::Result<Option<EncodedAnalysis>> {
        let is_usable = |input: &AnalysisInput| input.header.read_watermark.is_none() || !input.has_summary;
        let Some(input) = self.load_input().await?.filter(is_usable) else { return Ok(None) };
        let (mut history, AnalysisSettings { thresholds, retention, .. }) =
            (self.history.clone(), self.settings.clone());
        let work = move || {
            let state = history.job.target.clone();
            let options = AnalysisOptions {
                state: &state,
                thresholds: &thresholds,
                retention: &retention,
                co_owners: &input.co_owners,
            };
            let analysis = history::analyze(&mut history, &input.header, input.checkpoint, &options)?;
            history.encode_analysis(analysis).map(Some)
        };
        self.resources.run_blocking(work).await?
    }

    /// Compacts the runs that the retention setting no longer keeps. Returns whether it changed anything.
    async fn compact(&self) -> anyhow::Result<bool> {
        let Some(input) = self.load_input().await? else { return Ok(false) };
        let (mut history, AnalysisSettings { thresholds, retention, .. }) =
            (self.history.clone(), self.settings.clone());
        let now = history.job.started_at;
        let work = move || history::compact(&mut history, &input.header, &thresholds, &retention, now);
        let Some(compaction) = self.resources.run_blocking(work).await?? else { return Ok(false) };
        self.history.store.commit_compaction(&self.history.job, compaction).await
    }

    async fn commit(&self, analysis: Option<EncodedAnalysis>) -> anyhow::Result<()> {
        self.history.store.commit_analysis(&self.history.job, analysis).await
    }
}

impl Worker {
    pub(super) async fn analyze_workspace(&self, job: &Job) -> anyhow::Result<()> {
        let (settings, is_persistent) = (self.load_settings().await?, self.options.is_persistent);
        let history = StoredHistory { store: self.store.clone(), job: job.clone(), is_persistent };
        let analyzer = Analyzer { history, resources: &self.resources, settings: &settings.analysis };
        let mut analysis = analyzer.analyze().await?;
        let is_due =
            analysis.as_ref().and_then(|analysis| analysis.next_compaction_at).is_some_and(|at| at <= job.started_at);
        // A plan that arrives after its run was compacted is not counted.
        if is_due
            && is_persistent
            && !settings.is_provisional
            && !self.store.has_pending_plans().await?
            && analyzer.compact().await?
        {
            analysis = analyzer.analyze().await?;
        }
        analyzer.commit(analysis).await
    }

    pub(super) async fn match_owners(&self, job: &Job) -> anyhow::Result<()> {
        let claims = self.store.load_shared_claims(job.enqueued_at - MAX_COMMIT_DELAY).await?;
        let co_owners = self.resources.run_blocking(move || history::find_co_owners(claims)).await?;
        self.store.replace_co_owners(co_owners).await?;
        self.store.finish_job(job).await
    }
}

/// Moves a database to a new key. Fingerprints under two keys cannot be compared, so all runs are compacted first.
pub async fn rekey(store: &Store, key: &FingerprintKey, config: &Settings) -> anyhow::Result<()> {
    const BUSY: &str = "another process is at work on this database: stop it, wait 20 seconds and try again";
    let stored = store.load_settings().await?.map(|(stored, _)| stored).filter(|stored| !stored.is_provisional);
    let settings = stored.map_or_else(|| config.get_analysis_settings(), |stored| stored.analysis);
    let settings = AnalysisSettings { retention: Retention { age: Age(SignedDuration::ZERO), runs: 0 }, ..settings };
    let resources = Resources::new(&config.reading);
    for (state, source) in store.prepare_rekey().await? {
        let request = JobRequest::for_workspace(JobKind::Analyze, &state, &source);
        let job = store.claim_request(&request, 20_000).await?.context(BUSY)?;
        let history = StoredHistory { store: store.clone(), job: job.clone(), is_persistent: true };
        let analyzer = Analyzer { history, resources: &resources, settings: &settings };
        let work = async {
            analyzer.compact().await?;
            analyzer.commit(analyzer.analyze().await?).await
        };
        store.run_with_heartbeat(&[job], work).await.with_context(|| format!("cannot compact {state}"))?;
    }
    store.replace_key(key).await
}
