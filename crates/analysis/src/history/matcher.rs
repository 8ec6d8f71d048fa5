//! Finds the run that a log records, and the state interval in which a plan was made.

use std::ops::Range;

use foldhash::HashMap;
use tfchurn_formats::plan::Action;

use super::score::score_plan;
use super::timeline::Timeline;
use crate::facts::{ApplyRecord, Fingerprint, Millis, PlanRecord};

const SECOND: Millis = 1000;
/// How far a runner's clock may be from the bucket's.
const MAX_CLOCK_SKEW: Millis = 120 * SECOND;
/// How long after its command a file usually reaches the bucket. A later log is matched only if it has steps or failed.
const UPLOAD_DELAY: Millis = 6 * 3600 * SECOND;
/// How far from the copies of the states a restore may write the copies of the plans and logs.
const RESTORE_DURATION: Millis = 3600 * SECOND;

/// A decoded plan or log.
#[derive(Debug)]
pub struct StoredPlan {
    pub id: i64,
    pub url: String,
    /// When it was uploaded.
    pub created: Millis,
    pub sequence: i64,
    /// When it was made, as far as its header shows. This decides which windows include it.
    pub time: Millis,
    pub record: PlanRecord,
}

pub struct RunMatcher<'a> {
    timeline: &'a Timeline<'a>,
    intervals_by_serial: HashMap<(&'a str, u64), Vec<usize>>,
}

fn intersect(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl<'a> RunMatcher<'a> {
    pub fn new(timeline: &'a Timeline<'a>) -> Self {
        let mut intervals_by_serial: HashMap<_, Vec<usize>> = HashMap::default();
        for (index, state) in
            timeline.intervals.iter().enumerate().filter_map(|(index, interval)| Some((index, interval.state?)))
        {
            intervals_by_serial.entry((state.lineage.as_str(), state.serial)).or_default().push(index);
        }
        Self { timeline, intervals_by_serial }
    }

    /// The intervals whose states hold all the known objects among `fingerprints`, and whether any object is unknown.
    fn find_intervals_holding<'p>(
        &self,
        fingerprints: impl IntoIterator<Item = &'p Fingerprint>,
    ) -> (Range<usize>, bool) {
        let (mut intervals, mut has_unknown_objects) = (0..self.timeline.intervals.len(), false);
        for fingerprint in fingerprints {
            match self.timeline.lifetimes.get(fingerprint) {
                Some((first, last)) => {
                    intervals = intersect(&intervals, &(*first..last.map_or(0, |last| last.saturating_add(1))))
                }
                None => has_unknown_objects = true,
            }
        }
        (intervals, has_unknown_objects)
    }

    /// The index of the run that `log` records, and whether the log's clock or its new ids make that certain.
    pub fn find_logged_run(&self, log: &ApplyRecord, uploaded: Millis) -> Option<(usize, bool)> {
        let runs = &self.timeline.runs;
        let (after, creates_unknown_objects) = self.find_intervals_holding(&log.created_instances);
        let by_ids = intersect(
            &self.find_intervals_holding(&log.prior_instances).0,
            &(after.start.saturating_sub(1)..after.end.saturating_sub(1)),
        );
        if by_ids.len() == 1
            && !creates_unknown_objects
            && !log.created_instances.is_empty()
            && self.is_consistent_with_run(log, by_ids.start)
        {
            return Some((by_ids.start, true));
        }
        // New objects that no state holds were made by a run whose state was not read.
        let is_possible = |index: &usize| {
            (!creates_unknown_objects || runs[*index].is_blind) && self.is_consistent_with_run(log, *index)
        };
        let list_runs_near = |time: Millis, lookback: usize| {
            intersect(
                &by_ids,
                &(self.timeline.find_interval_at(time).saturating_sub(lookback)
                    ..self.timeline.find_interval_at(time) + 2),
            )
        };
        if let Some((_, ended)) = log.span {
            let get_distance = |index: &usize| (runs[*index].end - ended).abs();
            let nearest = list_runs_near(ended, 2)
                .min_by_key(get_distance)
                .filter(|index| get_distance(index) <= MAX_CLOCK_SKEW)?;
            let is_inside =
                runs[nearest].who.is_some() && runs[nearest].start <= ended && get_distance(&nearest) <= 5 * SECOND;
            return (is_possible(&nearest) || (is_inside && !creates_unknown_objects)).then_some((nearest, is_inside));
        }
        let could_precede =
            |index: &usize| runs[*index].start <= uploaded && uploaded - runs[*index].end <= UPLOAD_DELAY;
        let timely_run = list_runs_near(uploaded, 3).rev().filter(could_precede).find(is_possible);
        let find_late_run = || {
            let started = intersect(&by_ids, &(0..runs.partition_point(|run| run.start <= uploaded)));
            // Without locks, the log's own run may have left nothing to match.
            let has_evidence = |index: &usize| {
                let run = &runs[*index];
                run.who.is_some()
                    && (!log.completed_actions.is_empty()
                        || !log.succeeded && !run.has_written && *index + 1 == started.end)
            };
            started.clone().rev().take(4).filter(has_evidence).find(is_possible)
        };
        timely_run.or_else(find_late_run).map(|index| (index, false))
    }

    /// The index of the run that failed before it created anything, for a `file` that shows an error but not its command.
    pub fn find_failed_run(&self, file: &StoredPlan) -> Option<usize> {
        let (timeline, record) = (self.timeline, &file.record);
        record.plan.as_ref().filter(|plan| plan.incomplete && record.log.is_none())?;
        let index = timeline.runs.partition_point(|run| run.start <= file.created).checked_sub(1)?;
        let run = &timeline.runs[index];
        let has_later_plan_lock =
            timeline.intervals[index + 1].plan_lock_ends.first().is_some_and(|end| *end <= file.created);
        // A command that fails while the lock is still held is another one, which did not get the lock.
        let follows_run = (0..=UPLOAD_DELAY).contains(&(file.created - run.end));
        // A failed apply can still write a state, with what it refreshed, deposed or destroyed.
        let has_made_object =
            run.observed.iter().any(|change| matches!(change.action, Action::Replace | Action::Create));
        (!has_made_object && follows_run && !has_later_plan_lock).then_some(index)
    }

    /// Whether `time` is nearer to a restore of the state's versions than to the end of any run.
    pub fn is_near_restore(&self, time: Millis) -> bool {
        let (runs, copy_times) = (&self.timeline.runs, &self.timeline.copy_times);
        let (next_run, next_copy) =
            (self.timeline.find_interval_at(time), copy_times.partition_point(|copy| *copy < time));
        let run_ends = runs.iter().skip(next_run.saturating_sub(1)).take(2).map(|run| run.end);
        let limit = run_ends.map(|end| (end - time).abs()).fold(RESTORE_DURATION, Millis::min);
        copy_times.iter().skip(next_copy.saturating_sub(1)).take(2).any(|copy| (copy - time).abs() < limit)
    }

    /// Whether `log` could be that of run `index`: it creates no object that state shows as unchanged and, if it
    /// succeeded, names every replacement that state shows.
    pub fn is_consistent_with_run(&self, log: &ApplyRecord, index: usize) -> bool {
        let run = &self.timeline.runs[index];
        if log.declined {
            return !run.has_written;
        }
        let is_made = |action: Action| matches!(action, Action::Replace | Action::Create);
        let is_contradicted = |(address, action): &(_, Action)| {
            let unchanged = self
                .timeline
                .get_instance_at(address, index)
                .filter(|old| self.timeline.get_instance_at(address, index + 1) == Some(old));
            is_made(*action) && unchanged.is_some_and(|identity| Timeline::has_unique_marker(address, identity))
        };
        let replaced = || run.observed.iter().filter(|change| change.action == Action::Replace);
        run.is_blind
            || (!log.completed_actions.iter().any(is_contradicted)
                && (!log.succeeded || replaced().all(|change| log.has_completed(&change.address))))
    }

    /// The index of the interval in which the plan in `file` was most likely made.
    pub fn find_plan_interval(&self, file: &StoredPlan) -> Option<usize> {
        let (timeline, record) = (self.timeline, &file.record);
        let mut intervals = self.find_candidate_intervals(record)?;
        // Terraform's clock and the upload narrow the choice, but neither overrules the state itself.
        let by_clock = record
            .planned_at
            .map(|made| timeline.find_interval_at(made - SECOND)..timeline.find_interval_at(made + 2 * SECOND) + 1);
        for bound in by_clock.into_iter().chain(std::iter::once(0..timeline.find_interval_at(file.created) + 1)) {
            intervals =
                Some(intersect(&intervals, &bound)).filter(|narrower| !narrower.is_empty()).unwrap_or(intervals);
        }
        // Plans are often uploaded after their apply. The lock of the plan command says when it was really made.
        let has_plan_lock = |interval: &usize| {
            timeline.intervals[*interval]
                .plan_lock_ends
                .iter()
                .any(|ended| (0..=UPLOAD_DELAY).contains(&(file.created - ended)))
        };
        let list_recent = || intervals.clone().rev().take(4);
        let locked = list_recent().find(has_plan_lock);
        let likely = locked.or(list_recent().next())?;
        if score_plan(record, timeline, likely).is_some_and(|score| score.is_perfect()) {
            return Some(likely);
        }
        let was_applied = |interval: &usize| {
            score_plan(record, timeline, *interval).is_some_and(|score| {
                score.is_perfect() && if locked.is_some() { score.exact_count > 0 } else { score.confirmed_count > 0 }
            })
        };
        list_recent().find(was_applied).or(Some(likely))
    }

    /// The intervals whose states agree with the plan's serial or object ids.
    fn find_candidate_intervals(&self, record: &PlanRecord) -> Option<Range<usize>> {
        if let Some((lineage, serial)) = &record.prior_state {
            if let Some(intervals) = self.intervals_by_serial.get(&(lineage.as_str(), *serial)) {
                return Some(*intervals.first()?..intervals.last()? + 1);
            }
            // With locks, the starting state of every run is known. So this plan is stale, or its state is not read yet.
            if self.timeline.runs.last().is_some_and(|run| run.who.is_some()) {
                return None;
            }
        }
        let changes = record.plan.iter().flat_map(|plan| &plan.changes);
        let (changed, has_unknown_objects) = self.find_intervals_holding(
            changes
                .filter(|change| record.drifted_addresses.binary_search(&change.address).is_err())
                .filter_map(|change| change.instance_fingerprint.as_ref()),
        );
        let intervals = intersect(&changed, &self.find_intervals_holding(&record.prior_instances).0);
        let is_unreadable = self.timeline.latest.is_none();
        (!intervals.is_empty() && (is_unreadable || !has_unknown_objects)).then_some(intervals)
    }
}
