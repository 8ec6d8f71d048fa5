//! Takes the plans of all channels of a log, and returns one [`Plan`] for each run. A log can show a plan in several
//! formats, and its apply separately.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::plan::{Plan, Scope};

/// The number of a unit's latest plans that each plan or apply is compared with.
const MAX_COMPARED_PLANS: usize = 64;

/// A plan, and where in the log it was printed.
pub struct LoggedPlan {
    pub first_line: usize,
    pub job: Option<String>,
    /// It has only error diagnostics, which any command may have printed.
    pub is_error_only: bool,
    pub plan: Plan,
}

pub fn merge_plans(mut logged: Vec<LoggedPlan>) -> Vec<Plan> {
    logged.sort_by_key(|logged| logged.first_line);
    remove_redundant_errors(&mut logged);
    // Drop fragments next to a complete plan: comment bots repeat the `Plan:` line, and other commands also refresh.
    let complete_units: HashSet<_> =
        logged.iter().filter(|logged| !is_fragment(&logged.plan)).map(|logged| logged.plan.unit.clone()).collect();
    let has_complete_plan =
        |plan: &Plan| complete_units.contains(&plan.unit) || (plan.unit.is_none() && !complete_units.is_empty());
    logged.retain(|logged| !(is_fragment(&logged.plan) && has_complete_plan(&logged.plan)));

    let mut merged: Vec<LoggedPlan> = Vec::new();
    let mut by_unit = HashMap::<_, Vec<usize>>::default();
    for next in logged {
        let earlier = by_unit.entry(next.plan.unit.clone()).or_default();
        let mut candidates = earlier.iter().rev().take(MAX_COMPARED_PLANS);
        match candidates.find(|&&index| is_same_run(&next.plan, &merged[index].plan)) {
            Some(&index) => merge_into(&mut merged[index].plan, next.plan),
            None => {
                earlier.push(merged.len());
                merged.push(next);
            }
        }
    }
    // If several jobs each print a plan, the job names are used as unit names.
    let unnamed = merged.iter().filter(|logged| logged.plan.unit.is_none() && !logged.plan.is_log_only);
    let uses_job_names = !unnamed.map(|logged| &logged.job).all_equal();
    let assign_unit =
        |LoggedPlan { job, plan, .. }| Plan { unit: plan.unit.or(job.filter(|_| uses_job_names)), ..plan };
    merged.into_iter().map(assign_unit).collect()
}

/// Drops the errors of a unit and job that also has a plan, and a wrapper's closing summary of its units' errors.
fn remove_redundant_errors(logged: &mut Vec<LoggedPlan>) {
    let get_source = |logged: &LoggedPlan| (logged.plan.unit.clone(), logged.job.clone());
    let with_plans = logged.iter().filter(|logged| !logged.is_error_only && !is_fragment(&logged.plan));
    let mut sources: HashSet<_> = with_plans.map(get_source).collect();
    if !sources.is_empty() || logged.iter().any(|logged| logged.plan.unit.is_some() && logged.is_error_only) {
        sources.insert((None, None));
    }
    logged.retain(|logged| !logged.is_error_only || !sources.contains(&get_source(logged)));
}

/// Whether `plan` is truncated and has no content.
fn is_fragment(plan: &Plan) -> bool {
    plan.is_truncated
        && plan.changes.is_empty()
        && plan.deposed.is_empty()
        && plan.drift.is_empty()
        && plan.apply.is_none()
}

/// Whether `later` is the apply of `earlier`, or the same plan in another format.
fn is_same_run(later: &Plan, earlier: &Plan) -> bool {
    let is_planned = |address| {
        earlier.changes.binary_search_by(|change| change.address.cmp(address)).is_ok()
            || earlier.deposed.binary_search(address).is_ok()
    };
    match &later.apply {
        _ if earlier.apply.is_some() => false,
        Some(apply) if later.is_log_only && apply.completed.is_empty() => {
            !apply.succeeded || earlier.changes.is_empty()
        }
        Some(apply) if later.is_log_only => apply.completed.iter().all(|step| is_planned(&step.address)),
        None if later.format == earlier.format => false,
        _ => {
            let pairs = || later.changes.iter().zip(&earlier.changes);
            later.changes.len() == earlier.changes.len()
                && pairs().all(|(a, b)| (&a.address, a.action) == (&b.address, b.action))
                && pairs().all(|(a, b)| {
                    a.before.get("id").as_text().zip(b.before.get("id").as_text()).is_none_or(|(a, b)| a == b)
                })
        }
    }
}

/// Merges `later` into `plan`. The more detailed format is the base.
fn merge_into(plan: &mut Plan, mut later: Plan) {
    let apply = later.apply.take();
    if !later.is_log_only && later.format >= plan.format {
        std::mem::swap(plan, &mut later);
    }
    if plan.prior_instances.len() < later.prior_instances.len() {
        plan.prior_instances = later.prior_instances;
    }
    for change in &mut plan.changes {
        let index = later.changes.binary_search_by(|other| other.address.cmp(&change.address));
        change.keeps_object |= index.is_ok_and(|index| later.changes[index].keeps_object);
    }
    if plan.drift.is_empty() {
        plan.drift = later.drift;
    }
    if plan.scope == Scope::Full {
        plan.scope = later.scope;
    }
    plan.created_at = plan.created_at.or(later.created_at);
    plan.apply = apply;
}
