//! Assigns each of a workspace's plans to a state interval, and each log to a run.

use foldhash::HashMap;
use tfchurn_formats::plan::Action;

use super::matcher::{RunMatcher, StoredPlan};
use super::timeline::Timeline;
use crate::facts::PlanRecord;
use crate::link::get_stem;

pub struct Assignment<'a> {
    /// The files of each interval.
    pub plans: Vec<Vec<&'a StoredPlan>>,
    /// The log of each run, and whether that match is certain.
    pub logs: Vec<Option<(&'a StoredPlan, bool)>>,
    /// The index of the interval of each file.
    pub intervals: Vec<Option<usize>>,
    /// Logs with replacements that no run counts, oldest first.
    pub unmatched_logs: Vec<&'a StoredPlan>,
}

/// `files` must be in the order of their upload.
pub fn assign_files<'a>(timeline: &Timeline<'_>, files: &'a [StoredPlan]) -> Assignment<'a> {
    let matcher = RunMatcher::new(timeline);
    let (mut plans, mut intervals) = (vec![Vec::new(); timeline.intervals.len()], Vec::new());
    let mut logs: Vec<Option<(&StoredPlan, bool)>> = vec![None; timeline.intervals.len()];
    let (mut uncertain_logs, mut failed_plans) = (Vec::new(), Vec::new());
    let mut records_by_url: HashMap<&str, Vec<&PlanRecord>> = HashMap::default();
    for file in files {
        let record = &file.record;
        let earlier_versions = records_by_url.entry(&file.url).or_default();
        if matcher.is_near_restore(file.created) && earlier_versions.contains(&record) {
            intervals.push(None);
            continue;
        }
        earlier_versions.push(record);
        let interval = match &record.log {
            Some(log) => {
                let found = matcher.find_logged_run(log, file.created);
                if let Some((run, is_certain)) = found {
                    logs[run] =
                        logs[run].filter(|(_, was_certain)| *was_certain || !is_certain).or(Some((file, is_certain)));
                }
                let run = found.map(|(run, _)| run);
                if found.is_none_or(|(_, is_certain)| !is_certain)
                    && log.completed_actions.iter().any(|done| done.1 == Action::Replace)
                {
                    uncertain_logs.push((file, log, run));
                }
                // Without a lock, a declined apply is only a plan.
                run.or_else(|| log.declined.then(|| matcher.find_plan_interval(file))?)
            }
            None => {
                failed_plans.extend(matcher.find_failed_run(file).map(|run| (run, file)));
                matcher.find_plan_interval(file)
            }
        };
        intervals.push(interval);
        interval.into_iter().for_each(|interval| plans[interval].push(file));
    }
    for (run, file) in failed_plans {
        logs[run].get_or_insert((file, false));
    }
    let unmatched = uncertain_logs.into_iter().filter(|(file, log, run)| match *run {
        // A log from before the first run is from before the history.
        None => timeline.runs.first().is_some_and(|first| first.start <= file.created),
        // A second log of one run is a duplicate, unless the run before lacks a log that it could be.
        Some(run) => {
            let is_displaced = |(used, _): (&StoredPlan, bool)| {
                !std::ptr::eq(used, *file) && (used.url == file.url || get_stem(&used.url) != get_stem(&file.url))
            };
            logs[run].is_some_and(is_displaced)
                && run
                    .checked_sub(1)
                    .is_some_and(|before| logs[before].is_none() && matcher.is_consistent_with_run(log, before))
        }
    });
    let unmatched_logs = unmatched.map(|(file, ..)| file).collect();
    Assignment { plans, logs, intervals, unmatched_logs }
}
