//! Finds why a resource is replaced or updated, and how to stop it, from facts alone.
//!
//! [`Diagnoser::diagnose`] builds a `RuleContext` for one change of one resource, and evaluates the rules in
//! [`causes`] on it. [`checks`] examine the current state instead of a change. Both return a [`Diagnosis`].
//!
//! - A *candidate* is a changed attribute that may be the reason for the resource's change.
//! - A run is *clean* for a resource or an attribute if its plan was complete and had no change for it.

mod advice;
mod attribute_history;
mod candidate;
pub mod causes;
pub mod checks;
mod context;
mod diagnosis;
mod evidence;
mod ignore;
mod perpetual;
mod retry;
mod run_change;
mod run_index;
mod shifts;

use std::cell::{OnceCell, RefCell};

use foldhash::{HashMap, HashSet};
use tfchurn_formats::Address;

use self::context::RuleContext;
pub use self::diagnosis::{Confidence, Diagnosis, Fix};
pub use self::evidence::{AccountLoss, AttributeEvidence, Evidence};
pub use self::perpetual::find_perpetual_diffs;
pub use self::retry::find_first_attempt;
use self::run_index::RunIndex;
use crate::facts::Change;
use crate::facts::plan::PlanFacts;

/// The facts of one run of a workspace, or of a plan that has not been applied.
#[derive(Debug, Clone, Copy, Default)]
pub struct RunFacts<'a> {
    /// The run's plan, if it is known.
    pub plan: Option<&'a PlanFacts>,
    /// The changes that the state or an apply log shows, sorted by address.
    pub observed: &'a [Change],
    pub is_applied: bool,
    /// The apply stopped early, so only the planned changes that are also in `observed` were made.
    pub is_failed: bool,
    /// The run is known to have skipped the resources that it did not change: it had `-target` or `-refresh-only`, or
    /// it failed early.
    pub is_partial: bool,
}

/// Diagnoses the changes in successive runs of one workspace. A *position* is an index into those runs.
pub struct Diagnoser<'a> {
    runs: &'a [RunFacts<'a>],
    /// One for each run, built on first use.
    run_indexes: Vec<OnceCell<Box<RunIndex<'a>>>>,
    /// Caches the cascade root by position and address. `None` if the cascade is a cycle.
    roots: RefCell<HashMap<(usize, Address), Option<Address>>>,
    /// Caches the diagnoses of those roots.
    root_diagnoses: RefCell<HashMap<(usize, Address), Diagnosis>>,
}

impl<'a> Diagnoser<'a> {
    /// `runs` is sorted oldest first.
    pub fn new(runs: &'a [RunFacts<'a>]) -> Self {
        let run_indexes = runs.iter().map(|_| OnceCell::new()).collect();
        Self { runs, run_indexes, roots: RefCell::default(), root_diagnoses: RefCell::default() }
    }

    /// Returns why the run at `position` changes `address`.
    ///
    /// `co_owner` names another workspace that manages and changes the same cloud object.
    pub fn diagnose(&self, position: usize, address: &Address, co_owner: Option<&str>) -> Diagnosis {
        let mut diagnosis = self.evaluate_rules(position, address, co_owner);
        if let Some(upstream) = diagnosis.root.take()
            && let Some(root) = self.find_root(position, upstream).filter(|root| root != address)
        {
            let mut root_diagnoses = self.root_diagnoses.borrow_mut();
            let root_diagnosis = root_diagnoses
                .entry((position, root.clone()))
                .or_insert_with(|| self.evaluate_rules(position, &root, None));
            causes::cascade::attach_root(&mut diagnosis, root, root_diagnosis);
        }
        diagnosis
    }

    /// Returns the diagnosis of the first rule that matches. For a cascade, its `root` is only the direct upstream.
    fn evaluate_rules(&self, position: usize, address: &Address, co_owner: Option<&str>) -> Diagnosis {
        let Some(context) = RuleContext::new(self, position, address, co_owner) else {
            return advice::diagnose_missing_change();
        };
        let matched = causes::RULES.iter().find_map(|rule| Some((rule.cause, (rule.check)(&context)?)));
        let diagnosis = match matched {
            Some((cause, diagnosis)) => Diagnosis { cause: Some(cause), ..diagnosis },
            None => advice::diagnose_unknown_cause(&context),
        };
        advice::add_common_details(diagnosis, &context)
    }

    /// Follows a cascade upstream from `address` to its first resource. Returns `None` for a cycle.
    fn find_root(&self, position: usize, mut address: Address) -> Option<Address> {
        let mut visited = HashSet::default();
        let root = loop {
            if let Some(cached) = self.roots.borrow().get(&(position, address.clone())) {
                break cached.clone();
            }
            if !visited.insert(address.clone()) {
                break None;
            }
            match self.evaluate_rules(position, &address, None).root {
                Some(upstream) => address = upstream,
                None => break Some(address),
            }
        };
        self.roots.borrow_mut().extend(visited.into_iter().map(|address| ((position, address), root.clone())));
        root
    }

    fn get_run_index(&self, position: usize) -> &RunIndex<'a> {
        self.run_indexes[position].get_or_init(|| Box::new(RunIndex::new(self.runs[position])))
    }
}
