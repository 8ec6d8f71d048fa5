//! Sorts the input plans into one sequence for each workspace, and infers which of them were applied.

use foldhash::{HashMap, HashSet};
use tfchurn_formats::plan::{Action, ApplyLog, Change, Plan, PlanFormat};
use tfchurn_formats::{Address, Value};

/// The maximum number of workspaces that an unnamed plan is compared with, and of ids or types in one comparison.
const MAX_COMPARED: usize = 32;

/// A plan or an apply log, with the PLAN argument that it was read from.
pub struct Input {
    pub file: String,
    pub plan: Plan,
}

pub struct SequenceEntry<'a> {
    pub input: &'a Input,
    /// The plan was applied in full, according to its log or to the next plan.
    pub is_applied: bool,
    /// The plan's own apply log, or the one that follows it.
    pub log: Option<&'a ApplyLog>,
    input_index: usize,
}

/// The successive plans of one workspace, oldest first.
pub struct PlanSequence<'a> {
    pub earlier: Vec<SequenceEntry<'a>>,
    pub last: SequenceEntry<'a>,
}

impl<'a> PlanSequence<'a> {
    /// The last plan's state URL, or else its Terragrunt unit, or else its file.
    pub fn get_name(&self) -> &'a str {
        let Input { file, plan } = self.last.input;
        plan.state_url.as_deref().or(plan.unit.as_deref()).unwrap_or(file)
    }

    /// Appends a plan, or attaches an apply log to the last plan.
    fn push(&mut self, entry: SequenceEntry<'a>) {
        if entry.input.plan.is_log_only
            || self.last.log.is_none() && is_apply_of(&entry.input.plan, &self.last.input.plan)
        {
            self.last.is_applied |= entry.is_applied;
            self.last.log = entry.log.or(self.last.log);
            return;
        }
        let mut previous = std::mem::replace(&mut self.last, entry);
        if !previous.input.plan.is_log_only {
            previous.is_applied |= previous.log.is_none() && shows_apply(&self.last.input.plan, &previous.input.plan);
            self.earlier.push(previous);
        }
    }
}

pub fn get_lineage(plan: &Plan) -> Option<&str> {
    plan.prior_state_version.as_ref().map(|(lineage, _)| lineage.as_str()).filter(|lineage| !lineage.is_empty())
}

fn get_workspace_key(plan: &Plan) -> Option<&str> {
    plan.state_url.as_deref().or(get_lineage(plan)).or(plan.unit.as_deref())
}

/// Returns the sequences in the order of their last plans.
pub fn group_by_workspace(inputs: &[Input]) -> Vec<PlanSequence<'_>> {
    let (mut sequences, mut indexes_by_key) = (Vec::<PlanSequence<'_>>::new(), HashMap::default());
    for (input_index, input) in inputs.iter().enumerate() {
        let (key, log) = (get_workspace_key(&input.plan), input.plan.apply.as_ref());
        let entry = SequenceEntry { input, is_applied: log.is_some_and(|log| log.succeeded), log, input_index };
        let mut recent = (0..sequences.len()).rev().take(MAX_COMPARED);
        let index = (key.and_then(|key| indexes_by_key.get(key).copied()))
            .or_else(|| recent.find(|index| may_share_workspace(sequences[*index].last.input, input)));
        indexes_by_key.extend(key.map(|key| (key, index.unwrap_or(sequences.len()))));
        match index {
            Some(index) => sequences[index].push(entry),
            None => sequences.push(PlanSequence { earlier: Vec::new(), last: entry }),
        }
    }
    sequences.sort_by_key(|sequence| sequence.last.input_index);
    sequences
}

/// Whether two plans, of which at most one names its workspace, hold objects that fit a single state.
fn may_share_workspace(earlier: &Input, later: &Input) -> bool {
    let is_one_file = earlier.file == later.file;
    let (earlier, later) = (&earlier.plan, &later.plan);
    if get_workspace_key(earlier).is_some() && get_workspace_key(later).is_some()
        || is_one_file && earlier.unit != later.unit
    {
        return false;
    }
    let ids: HashMap<&Address, &Value> = earlier.prior_instances.iter().map(|(address, id)| (address, id)).collect();
    let changed: HashSet<&Address> = earlier.changes.iter().map(|change| &change.address).collect();
    let (mut match_count, mut mismatch_count) = (0, 0);
    for (address, id) in &later.prior_instances {
        match ids.get(address) {
            Some(old) if *old == id || changed.contains(address) => match_count += 1,
            Some(_) => mismatch_count += 1,
            None => match_count += usize::from(changed.contains(address)),
        }
    }
    if match_count + mismatch_count > 0 {
        return match_count > mismatch_count;
    }
    let lacks_ids =
        |plan: &Plan| plan.prior_instances.is_empty() && (plan.format <= PlanFormat::Text || plan.changes.is_empty());
    let is_replanned =
        later.changes.iter().any(|change| changed.contains(&change.address)) && earlier.prior_instances.is_empty();
    lacks_ids(earlier)
        || lacks_ids(later)
        || is_replanned
        || earlier.format == PlanFormat::Text
            && (change_same_object(earlier, later) || are_related_excerpts(earlier, later))
}

/// Whether two unnamed plans of one sequence each hold an unchanged resource that the other does not mention.
pub fn are_different_states(one: &Plan, other: &Plan) -> bool {
    let has_unique_resource = |plan: &Plan, other: &Plan| {
        let held: HashSet<&Address> = other.prior_instances.iter().map(|(address, _)| address).collect();
        plan.prior_instances.iter().any(|(address, _)| {
            !held.contains(address) && find_change(plan, address).is_none() && find_change(other, address).is_none()
        })
    };
    get_workspace_key(one).is_none()
        && get_workspace_key(other).is_none()
        && has_unique_resource(one, other)
        && has_unique_resource(other, one)
}

/// Whether the plans change related types, such as a bucket and its IAM binding, and one has no refresh lines.
fn are_related_excerpts(one: &Plan, other: &Plan) -> bool {
    fn list_types(plan: &Plan) -> Vec<&str> {
        plan.changes.iter().take(MAX_COMPARED).map(|change| change.address.resource_type()).collect()
    }
    let is_excerpt = |plan: &Plan| plan.prior_instances.iter().all(|(address, _)| find_change(plan, address).is_some());
    let are_related = |(one, other): (&str, &str)| {
        one != other
            && (one.starts_with(other)
                || other.starts_with(one)
                || one.rsplit_once('_').map(|split| split.0) == other.rsplit_once('_').map(|split| split.0)
                    && one.contains("_iam_"))
    };
    (is_excerpt(one) || is_excerpt(other)) && itertools::iproduct!(list_types(one), list_types(other)).any(are_related)
}

/// Whether the plans change the same cloud object, or an object and its child, at any addresses.
fn change_same_object(one: &Plan, other: &Plan) -> bool {
    fn list_ids(plan: &Plan) -> Vec<&str> {
        let held = plan.prior_instances.iter().filter(|(address, _)| find_change(plan, address).is_some());
        held.filter_map(|(_, id)| id.as_text()).filter(|id| id.len() > 4).take(MAX_COMPARED).collect()
    }
    let is_within =
        |part: &str, whole: &str| part.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    itertools::iproduct!(list_ids(one), list_ids(other))
        .any(|(one, other)| is_within(one, other) || is_within(other, one))
}

pub fn find_change<'a>(plan: &'a Plan, address: &Address) -> Option<&'a Change> {
    plan.changes.binary_search_by(|change| change.address.cmp(address)).ok().map(|index| &plan.changes[index])
}

/// Whether `next` is an apply log that repeats `plan` in a less detailed form, as `apply -json` does for a saved plan.
fn is_apply_of(next: &Plan, plan: &Plan) -> bool {
    fn list_actions(plan: &Plan) -> impl Iterator<Item = (&Address, Action)> {
        let actions = plan.changes.iter().map(|change| (&change.address, change.action));
        actions.filter(|(_, action)| !matches!(action, Action::Move | Action::Import))
    }
    next.apply.is_some() && next.format < plan.format && !plan.is_log_only && list_actions(next).eq(list_actions(plan))
}

/// Whether `next` starts from another state than `plan`, which is evidence that `plan` was applied.
fn shows_apply(next: &Plan, plan: &Plan) -> bool {
    if let (Some((_, serial)), Some((_, next_serial))) = (&plan.prior_state_version, &next.prior_state_version)
        && serial != next_serial
    {
        return true;
    }
    let held: HashSet<&Address> = next.prior_instances.iter().map(|(address, _)| address).collect();
    plan.changes.iter().any(|change| match (change.action, find_change(next, &change.address)) {
        (Action::Create, None) => held.contains(&change.address),
        (Action::Create, Some(next_change)) => next_change.action != Action::Create,
        (Action::Replace | Action::Update, Some(next_change)) => {
            let mut values =
                change.before.entries().iter().take(256).map(|(name, old)| (old, next_change.before.get(name)));
            plan.format == next.format && values.any(|(old, new)| new != old && !new.is_empty())
        }
        _ => false,
    })
}
