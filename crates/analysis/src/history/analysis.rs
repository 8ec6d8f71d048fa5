//! Analyzes one workspace's stored history, from a checkpoint or from the start.

use std::collections::BTreeMap;

use anyhow::Result;
use tfchurn_formats::Address;

use super::checkpoint::Checkpoint;
use super::compaction::get_next_compaction_time;
use super::notices::list_notices;
use super::replay::Replay;
use super::segments::SegmentLimits;
use super::tracker::TrackerState;
use super::{HistoryStore, LedgerHeader, SkipReason, to_timestamp};
use crate::facts::{Fingerprint, Millis};
use crate::policy::{Retention, Thresholds};
use crate::summary::{HeldLock, Resource, RunRecord, Workspace, format_fix_command};

pub struct AnalysisOptions<'a> {
    /// The URL of the workspace's state.
    pub state: &'a str,
    pub thresholds: &'a Thresholds,
    pub retention: &'a Retention,
    /// For each cloud object that another workspace changes too, the URL of that workspace.
    pub co_owners: &'a BTreeMap<Fingerprint, String>,
}

/// What the store must do with its checkpoint.
#[derive(Debug)]
pub enum CheckpointUpdate {
    Keep,
    Replace(Box<Checkpoint>),
    Discard,
}

#[derive(Debug)]
pub struct Analysis {
    pub workspace: Workspace,
    /// The number of the first of `runs`, also when `runs` is empty.
    pub first_run_number: u64,
    /// The runs after the checkpoint, with the events of listed resources under their current addresses.
    pub runs: Vec<RunRecord>,
    pub checkpoint: CheckpointUpdate,
    /// The cloud objects that the latest runs changed more than once, with the first and last time.
    pub changed_objects: BTreeMap<Fingerprint, (Millis, Millis)>,
    /// The current address for each `Event::key` of a listed resource. Merged resources have several keys.
    pub resource_keys: Vec<(u32, Address)>,
    /// When [`compact`](super::compact) will have something to delete.
    pub next_compaction_at: Option<Millis>,
}

/// Analyzes the history in `store`. The result is the same with and without a `checkpoint` from an earlier call.
///
/// The runs that become part of a new checkpoint are passed to [`HistoryStore::write_runs`], and not returned.
pub fn analyze(
    store: &mut impl HistoryStore,
    header: &LedgerHeader,
    checkpoint: Option<Checkpoint>,
    options: &AnalysisOptions<'_>,
) -> Result<Analysis> {
    analyze_with_limits(store, header, checkpoint, options, SegmentLimits::from_thresholds(options.thresholds))
}

/// Like [`analyze`], with a window of another size.
pub fn analyze_with_limits(
    store: &mut impl HistoryStore,
    header: &LedgerHeader,
    checkpoint: Option<Checkpoint>,
    options: &AnalysisOptions<'_>,
    limits: SegmentLimits,
) -> Result<Analysis> {
    let mut replay = Replay::new(store, header, options.thresholds, limits);
    let is_resumed = checkpoint.map(|checkpoint| replay.resume(checkpoint)).transpose()?;
    if is_resumed != Some(true) {
        replay.rewind()?;
    }
    let mut has_advanced = false;
    while let Some(advance) = replay.find_next_advance()? {
        let runs = replay.advance_window(advance)?.runs;
        if let Some(first) = runs.first() {
            replay.store.write_runs(first.number, runs)?;
        }
        has_advanced = true;
    }
    let checkpoint = match is_resumed {
        _ if has_advanced => CheckpointUpdate::Replace(Box::new(replay.to_checkpoint())),
        Some(false) => CheckpointUpdate::Discard,
        _ => CheckpointUpdate::Keep,
    };
    let mut analysis = analyze_last_window(&mut replay, checkpoint, options)?;
    // While `read_watermark` is set, later runs are unread, so report counts but no findings.
    if header.read_watermark.is_some() {
        analysis.workspace.instances = None;
        for resource in &mut analysis.workspace.resources {
            (resource.findings, resource.finding_intervals) = Default::default();
        }
    }
    Ok(analysis)
}

fn analyze_last_window(
    replay: &mut Replay<'_, impl HistoryStore>,
    checkpoint: CheckpointUpdate,
    options: &AnalysisOptions<'_>,
) -> Result<Analysis> {
    let newest = replay.states.iter().rfind(|entry| entry.facts != Err(SkipReason::NotFound));
    let serial = newest.and_then(|entry| entry.facts.as_ref().ok()).map(|facts| facts.serial);
    let last_write_at = replay.states.last().map_or(0, |entry| entry.created);
    let lock = replay.last_lock.as_ref().filter(|entry| entry.ended.is_none()).and_then(|entry| {
        let lock = entry.lock.as_ref().ok()?;
        Some(HeldLock { who: lock.who.clone(), operation: lock.format_command(), since: to_timestamp(entry.created) })
    });
    let (has_locks, history_from) = (replay.has_locks(), replay.get_history_from().map(to_timestamp));
    replay.evaluate_window(None, |window, totals| {
        let (header, timeline) = (window.header, window.timeline);
        let mut runs = window.count_runs(totals, None).runs;
        window.raise_plan_findings(&mut totals.tracker, options.co_owners);
        window.end_findings_of_removed(&mut totals.tracker, last_write_at);
        let resource_keys = readdress_events(&mut runs, &totals.tracker);
        let mut resources = window.summarize_resources(totals, options.co_owners);
        resources.iter_mut().for_each(|resource| add_fix_commands(resource, options.state));
        let instances = || timeline.instances.values().filter(|_| header.deleted_at.is_none());
        let workspace = Workspace {
            state: options.state.to_owned(),
            runs: totals.tracker.run_count,
            replacements: resources.iter().map(|resource| resource.replacements).sum(),
            unconfirmed_replacements: resources.iter().map(|resource| resource.unconfirmed_replacements).sum(),
            instances: serial.map(|_| instances().count() as u64),
            traceless_instances: instances().filter(|identity| identity.identity_attributes.is_empty()).count() as u64,
            runs_with_plans: totals.runs_with_plans,
            skipped_runs: totals.skipped_runs,
            has_locks,
            lineage: timeline.latest.map(|facts| facts.lineage.clone()).filter(|lineage| !lineage.is_empty()),
            serial,
            history_from,
            last_run_at: totals
                .last_run_at
                .or(header.compacted.as_ref().map(|totals| totals.through))
                .map(to_timestamp),
            deleted: window.get_end_time().is_some(),
            lock,
            findings: Vec::new(),
            notices: list_notices(totals, options.state),
            activity: std::mem::take(&mut totals.activity),
            resources,
        };
        Analysis {
            changed_objects: if workspace.deleted { BTreeMap::new() } else { window.list_changed_objects() },
            next_compaction_at: get_next_compaction_time(header, totals, options.retention),
            first_run_number: window.first_new_number,
            workspace,
            runs,
            checkpoint,
            resource_keys,
        }
    })
}

/// Keeps only the events of listed resources in `runs`, under their current addresses. Returns the listed keys.
fn readdress_events(runs: &mut [RunRecord], tracker: &TrackerState) -> Vec<(u32, Address)> {
    let find_address = |key| {
        Some(tracker.get_merged_resource(key)).filter(|resource| resource.is_listed()).map(|resource| &resource.address)
    };
    for run in runs {
        run.events.retain_mut(|event| find_address(event.key).map(|address| event.address = address.clone()).is_some());
        run.events.sort_by(|a, b| a.address.cmp(&b.address));
    }
    (0..tracker.resources.len() as u32).filter_map(|key| Some((key, find_address(key)?.clone()))).collect()
}

/// The `moved` blocks for an index shift depend on the live state, so its fix is the command that writes them.
fn add_fix_commands(resource: &mut Resource, state: &str) {
    for diagnosis in std::iter::once(&mut resource.diagnosis).chain(resource.other_findings.values_mut()) {
        if let (Some(block), Some(fix)) = (&diagnosis.shifted, &mut diagnosis.fix) {
            fix.command = Some(format_fix_command(state, block));
        }
    }
}
