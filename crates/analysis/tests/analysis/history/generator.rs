//! Generates histories with late plans and logs, moves, failures, gaps and new lineages.

use proptest::prelude::*;
use serde_json::json;
use tfchurn_analysis::facts::plan::PlanFacts;
use tfchurn_analysis::facts::{ApplyRecord, Change, Fingerprint, Millis, PlanMatchKeys, PlanRecord};
use tfchurn_analysis::history::{MemoryStore, PlanHeader, SkipReason, count_plan_changes};
use tfchurn_formats::Address;
use tfchurn_formats::plan::{Action, PlanFormat};

use super::builder::{APPLY, HistoryBuilder, Instance, PLAN, make_instance, make_key};

const JOB_COUNT: usize = 4;
/// Its replacements leave no trace in state, so only a plan or a log shows them.
const TOPIC: &str = "google_pubsub_topic.traceless";
const UPDATED_TOPIC: &str = "google_pubsub_topic.updated";

#[derive(Debug, Clone)]
pub struct Apply {
    /// A bit for each job that is replaced.
    pub job_mask: u8,
    pub replaces_topic: bool,
    pub updates_topic: bool,
    /// The replaced jobs get a new release number, and not only a new time.
    pub is_release: bool,
    /// The first of the replaced jobs is destroyed and not created.
    pub fails: bool,
    pub has_plan: bool,
    pub has_log: bool,
    pub has_clock: bool,
    /// The number of later commands before the plan and the log are uploaded.
    pub upload_delay: usize,
}

#[derive(Debug, Clone)]
pub enum Command {
    Apply(Apply),
    CleanApply,
    UnappliedPlan(usize),
    /// Moves a job to one of a few addresses, which another job may have had.
    Move(usize, usize),
    NewLineage,
    SerialGap,
    UnreadableWrite,
}

pub fn generate_commands() -> impl Strategy<Value = Vec<Command>> {
    let delay = prop_oneof![6 => Just(0), 2 => 1..4_usize, 1 => 4..40_usize];
    let mask = prop_oneof![Just(1), Just(3), 1..16_u8];
    let apply = (mask, any::<[bool; 6]>(), prop::bool::weighted(0.1), delay).prop_map(
        |(job_mask, flags, fails, upload_delay)| {
            let [replaces_topic, updates_topic, is_release, has_plan, has_log, has_clock] = flags;
            Apply {
                job_mask,
                replaces_topic,
                updates_topic,
                is_release,
                fails,
                has_plan,
                has_log,
                has_clock,
                upload_delay,
            }
        },
    );
    let command = prop_oneof![
        40 => apply.prop_map(Command::Apply),
        8 => Just(Command::CleanApply),
        3 => (0..JOB_COUNT).prop_map(Command::UnappliedPlan),
        4 => (0..JOB_COUNT, 0..6_usize).prop_map(|(job, target)| Command::Move(job, target)),
        1 => Just(Command::NewLineage),
        1 => Just(Command::SerialGap),
        1 => Just(Command::UnreadableWrite),
    ];
    prop::collection::vec(command, 30..70)
}

struct Job {
    address: String,
    /// `None` after a failed replacement.
    id: Option<usize>,
    release: usize,
    time: String,
}

struct Simulation {
    history: HistoryBuilder,
    jobs: Vec<Job>,
    topic_time: String,
    /// Each record with the index of the command after which it is uploaded.
    uploads: Vec<(usize, PlanRecord)>,
}

fn format_job_address(index: usize) -> String {
    format!("null_resource.job_{}[{}]", index / 2, index % 2)
}

fn compute_fingerprint(address: &Address, id: usize) -> Option<Fingerprint> {
    make_key().compute_instance_fingerprint(address, &(1_000_000_000_000 + id).to_string())
}

impl Simulation {
    fn list_instances(&self) -> Vec<Instance> {
        let jobs = self.jobs.iter().filter_map(|job| {
            let triggers = json!({"release": format!("v1.{}.0", job.release), "at": job.time});
            Some(make_instance(
                &job.address,
                json!({"id": (1_000_000_000_000 + job.id?).to_string(), "triggers": triggers}),
            ))
        });
        let updated = json!({"id": "projects/p/topics/b", "name": "b", "labels": {"at": self.topic_time}});
        let traceless = json!({"id": "projects/p/topics/a", "name": "a"});
        jobs.chain([make_instance(TOPIC, traceless), make_instance(UPDATED_TOPIC, updated)]).collect()
    }

    fn plan_replacement(&self, job_index: usize) -> Change {
        let (address, id) = (Address::parse(&self.jobs[job_index].address).unwrap(), self.jobs[job_index].id);
        let instance_fingerprint = id.and_then(|id| compute_fingerprint(&address, id));
        Change {
            instance_fingerprint,
            ..Change::new(address, if id.is_some() { Action::Replace } else { Action::Create })
        }
    }

    fn run_apply(&mut self, index: usize, apply: &Apply) {
        let (made_at, time) = (self.history.now + 5000, format!("2026-01-01T{:02}:{:02}:00Z", index / 60, index % 60));
        let (mut changes, mut log) = (Vec::new(), ApplyRecord { succeeded: true, ..ApplyRecord::default() });
        for job_index in (0..JOB_COUNT).filter(|job_index| apply.job_mask & (1 << job_index) != 0) {
            let (change, job) = (self.plan_replacement(job_index), &mut self.jobs[job_index]);
            log.prior_instances.extend(change.instance_fingerprint);
            if apply.fails && log.succeeded && job.id.is_some() {
                (job.id, log.succeeded) = (None, false);
                log.completed_actions.push((change.address.clone(), Action::Delete));
            } else {
                job.id = Some((index + 1) * JOB_COUNT + job_index);
                if apply.is_release {
                    job.release += 1
                } else {
                    job.time.clone_from(&time)
                }
                log.created_instances.extend(job.id.and_then(|id| compute_fingerprint(&change.address, id)));
                log.completed_actions.push((change.address.clone(), change.action));
            }
            changes.push(change);
        }
        for (address, action) in [(TOPIC, Action::Replace), (UPDATED_TOPIC, Action::Update)] {
            if if action == Action::Replace { apply.replaces_topic } else { apply.updates_topic } {
                log.completed_actions.push((Address::parse(address).unwrap(), action));
                changes.push(Change::new(Address::parse(address).unwrap(), action));
            }
        }
        if apply.updates_topic {
            self.topic_time = time;
        }
        changes.sort_by(|a, b| a.address.cmp(&b.address));
        log.completed_actions.sort();
        self.history.apply(&self.list_instances());
        log.span = apply.has_clock.then_some((made_at + 5000, self.history.now));
        let plan = PlanRecord { planned_at: apply.has_clock.then_some(made_at), ..make_plan(changes) };
        let records = [(apply.has_plan, plan), (apply.has_log, PlanRecord { log: Some(log), ..PlanRecord::default() })];
        self.uploads
            .extend(records.into_iter().filter(|record| record.0).map(|record| (index + apply.upload_delay, record.1)));
    }

    fn run_command(&mut self, index: usize, command: &Command) {
        match *command {
            Command::Apply(ref apply) => self.run_apply(index, apply),
            Command::CleanApply => _ = self.history.run_command(APPLY, &[]),
            Command::UnappliedPlan(job_index) => {
                self.history.run_command(PLAN, &[]);
                self.uploads.push((index, make_plan(vec![self.plan_replacement(job_index)])));
            }
            Command::Move(job_index, target) => {
                let address = format_job_address(target);
                if self.jobs[job_index].id.is_some() && self.jobs.iter().all(|job| job.address != address) {
                    self.jobs[job_index].address = address;
                    self.history.run_command("state-mv", &[&self.list_instances()]);
                }
            }
            Command::NewLineage => self.history.lineage = format!("lineage-{index}"),
            Command::SerialGap => self.history.serial += 3,
            Command::UnreadableWrite => {
                self.history.apply(&self.list_instances());
                self.history.store.states.last_mut().unwrap().facts = Err(SkipReason::NotFound);
            }
        }
        for (_, record) in self.uploads.extract_if(.., |(upload_index, _)| *upload_index == index) {
            self.history.now += 1;
            upload_plan(&mut self.history.store, record, self.history.now);
        }
    }
}

fn make_plan(changes: Vec<Change>) -> PlanRecord {
    PlanRecord {
        plan: Some(PlanFacts { form: PlanFormat::Json, changes, ..PlanFacts::default() }),
        ..PlanRecord::default()
    }
}

fn upload_plan(store: &mut MemoryStore, record: PlanRecord, created: Millis) {
    let planned = record.plan.iter().flat_map(|plan| &plan.changes).filter_map(|change| change.instance_fingerprint);
    let logged = record.log.iter().flat_map(|log| log.prior_instances.iter().chain(&log.created_instances)).copied();
    let at = record.log.as_ref().and_then(|log| log.span).map(|(start, end)| start.midpoint(end)).or(record.planned_at);
    let keys = PlanMatchKeys {
        instance_fingerprints: planned.chain(logged).collect(),
        executed_at: at,
        ..PlanMatchKeys::default()
    };
    let (id, change_count) = (store.plans.len() as i64, count_plan_changes(&record));
    let header = PlanHeader { id, url: format!("plans/{id}"), created, keys, change_count, ..PlanHeader::default() };
    store.plans.push((header, record));
}

/// Runs `commands`, and returns the store as it is after each of them.
pub fn simulate_commands(commands: &[Command]) -> Vec<MemoryStore> {
    let time = String::from("2025-01-01T00:00:00Z");
    let jobs = (0..JOB_COUNT).map(|index| Job {
        address: format_job_address(index),
        id: Some(index),
        release: 0,
        time: time.clone(),
    });
    let mut simulation =
        Simulation { history: HistoryBuilder::new(), jobs: jobs.collect(), topic_time: time, uploads: Vec::new() };
    simulation.history.apply(&simulation.list_instances());
    let stores = commands.iter().enumerate().map(|(index, command)| {
        simulation.run_command(index, command);
        simulation.history.store.clone()
    });
    stores.collect()
}
