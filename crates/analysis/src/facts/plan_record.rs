//! The stored facts of one plan or apply log: its changes, and the data that links it to a workspace and a run.

use foldhash::HashSet;
use itertools::Itertools;
use tfchurn_formats::plan::{Action, Plan};
use tfchurn_formats::{Address, Value};

use super::plan::PlanFacts;
use super::{Fingerprint, FingerprintKey, Millis};

/// The data that links a plan to a workspace.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PlanMatchKeys {
    /// The Terragrunt unit or Atlantis project.
    pub unit: Option<String>,
    /// The state's URL, from the backend configuration in a saved plan.
    pub state: Option<String>,
    pub lineage: Option<String>,
    /// A sample of the instance fingerprints in the plan and its log.
    pub instance_fingerprints: Vec<Fingerprint>,
    /// The midpoint of the apply, or else the time of the plan, by the clock of the machine that ran Terraform.
    pub executed_at: Option<Millis>,
}

/// The facts of one plan, one apply log, or both.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PlanRecord {
    /// `None` for a log that does not repeat its plan.
    pub plan: Option<PlanFacts>,
    pub log: Option<ApplyRecord>,
    /// The lineage and serial of the state that a saved plan was made from.
    pub prior_state: Option<(String, u64)>,
    pub planned_at: Option<Millis>,
    /// A sample of the instance fingerprints in the state that the plan was made from.
    pub prior_instances: Vec<Fingerprint>,
    /// The addresses that the plan creates although the prior state had them, sorted.
    pub recreated_addresses: Vec<Address>,
    /// The addresses whose objects the refresh found changed or deleted, sorted.
    pub drifted_addresses: Vec<Address>,
}

/// The facts of one apply log.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ApplyRecord {
    /// The first and last times in a `-json` log.
    pub span: Option<(Millis, Millis)>,
    pub succeeded: bool,
    /// The plan was not approved, so nothing was applied.
    pub declined: bool,
    /// The run skipped some resources, for example with `-target`.
    pub partial: bool,
    /// The completed action at each address, sorted by address. A delete and a create merge into a replacement.
    pub completed_actions: Vec<(Address, Action)>,
    /// A sample of the instance fingerprints of the objects that were updated or deleted.
    pub prior_instances: Vec<Fingerprint>,
    /// The same for the objects that were created.
    pub created_instances: Vec<Fingerprint>,
}

impl ApplyRecord {
    pub fn has_completed(&self, address: &Address) -> bool {
        self.completed_actions.binary_search_by(|done| done.0.cmp(address)).is_ok()
    }
}

/// Returns the smallest fingerprints, which are a random sample that is equal for every form of one plan.
fn sample_fingerprints(fingerprints: impl Iterator<Item = Fingerprint>) -> Vec<Fingerprint> {
    const SAMPLE_SIZE: usize = 24;
    fingerprints.k_smallest(SAMPLE_SIZE).dedup().collect()
}

impl PlanRecord {
    pub fn is_declined(&self) -> bool {
        self.log.as_ref().is_some_and(|log| log.declined)
    }

    pub fn new(plan: &Plan, key: &FingerprintKey) -> (Self, PlanMatchKeys) {
        let fingerprint_instance =
            |address: &Address, id: &Value| key.compute_instance_fingerprint(address, id.as_text()?);
        let created_addresses: HashSet<&Address> = plan
            .changes
            .iter()
            .filter(|change| change.action == Action::Create)
            .map(|change| &change.address)
            .collect();
        // A text plan refreshes a moved object under its new address, which is in no state yet.
        let moved_addresses: HashSet<&Address> =
            plan.changes.iter().filter(|change| change.moved_from.is_some()).map(|change| &change.address).collect();
        let deleted_outside =
            plan.drift.iter().filter(|drift| drift.action == Action::Delete).map(|drift| &drift.address);
        let log = plan.apply.as_ref().map(|log| {
            let sample_steps = |is_create: bool| {
                let steps = log.completed.iter().filter(|step| {
                    (step.action == Action::Create) == is_create && !moved_addresses.contains(&step.address)
                });
                sample_fingerprints(steps.filter_map(|step| fingerprint_instance(&step.address, &step.id)))
            };
            let sorted_steps = log.completed.iter().map(|step| (step.address.clone(), step.action)).sorted();
            let done = sorted_steps.coalesce(|first, second| match (first.1, second.1) {
                _ if first.0 != second.0 => Err((first, second)),
                (Action::Create, Action::Delete) => Ok((first.0, Action::Replace)),
                _ => Ok(first),
            });
            ApplyRecord {
                span: log.time_range.map(|(start, end)| (start.as_millisecond(), end.as_millisecond())),
                succeeded: log.succeeded,
                declined: log.declined,
                partial: plan.scope != Default::default(),
                completed_actions: done.collect(),
                prior_instances: sample_steps(false),
                created_instances: sample_steps(true),
            }
        });
        let record = Self {
            plan: (!plan.is_log_only).then(|| PlanFacts::new(plan, key)),
            prior_state: plan.prior_state_version.clone().filter(|(lineage, _)| !lineage.is_empty()),
            planned_at: plan.created_at.map(|time| time.as_millisecond()),
            prior_instances: sample_fingerprints(
                plan.prior_instances
                    .iter()
                    .filter(|instance| !moved_addresses.contains(&instance.0))
                    .filter_map(|(address, id)| fingerprint_instance(address, id)),
            ),
            recreated_addresses: plan
                .prior_instances
                .iter()
                .map(|instance| &instance.0)
                .chain(deleted_outside)
                .filter(|address| created_addresses.contains(address))
                .cloned()
                .sorted()
                .dedup()
                .collect(),
            drifted_addresses: plan
                .drift
                .iter()
                .filter(|drift| has_nonempty_difference(&drift.before, &drift.after))
                .map(|drift| drift.address.clone())
                .sorted()
                .collect(),
            log,
        };
        let changed = sample_fingerprints(
            record.plan.iter().flat_map(|plan| &plan.changes).filter_map(|change| change.instance_fingerprint),
        );
        let logged = record.log.iter().flat_map(|log| log.prior_instances.iter().chain(&log.created_instances));
        let match_keys = PlanMatchKeys {
            unit: plan.unit.clone(),
            state: plan.state_url.clone(),
            lineage: record.prior_state.clone().map(|(lineage, _)| lineage),
            instance_fingerprints: record
                .prior_instances
                .iter()
                .chain(&changed)
                .chain(logged)
                .copied()
                .sorted()
                .dedup()
                .collect(),
            executed_at: record
                .log
                .as_ref()
                .and_then(|log| log.span)
                .map(|span| span.0.midpoint(span.1))
                .or(record.planned_at),
        };
        (record, match_keys)
    }
}

/// Whether the values differ in more than the form of an empty value, such as `null` and `[]`. The first refresh after
/// a create changes those forms in every object.
fn has_nonempty_difference(before: &Value, after: &Value) -> bool {
    match (before, after) {
        (Value::Map(entries), Value::Map(_)) => {
            entries.len() != after.entries().len()
                || entries
                    .iter()
                    .zip(after.entries())
                    .any(|(old, new)| old.0 != new.0 || has_nonempty_difference(&old.1, &new.1))
        }
        _ => before != after && !(before.is_empty() && after.is_empty()),
    }
}
