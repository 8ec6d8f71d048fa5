//! Extracts the facts of a plan's changes.

mod attributes;
mod diff;
mod diff_kind;
mod normalization;
mod origins;
mod renames;
mod value_index;

use foldhash::HashMap;
use tfchurn_formats::Address;
use tfchurn_formats::config::Config;
use tfchurn_formats::plan::{Action, Plan, PlanFormat, Reason, Scope};

use super::observations::{PlanHint, extract_plan_hints};
use super::{Change, ChangeAnnotations, FingerprintKey, ValueOrigin, roles};

/// The maximum number of attributes that are stored for one change. Those that force replacement take precedence.
pub const MAX_ATTRIBUTES: usize = 32;

/// The changes of one plan, without their values.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PlanFacts {
    pub form: PlanFormat,
    pub scope: Scope,
    /// Planning failed or the text is truncated, so `changes` may be incomplete.
    pub incomplete: bool,
    /// Sorted by address.
    pub changes: Vec<Change>,
    pub hints: Vec<PlanHint>,
}

impl PlanFacts {
    pub fn new(plan: &Plan, key: &FingerprintKey) -> Self {
        Self::with_config(plan, &Config::new(&plan.modules), key)
    }

    /// Like [`Self::new`], for a caller that has already parsed the plan's configuration.
    pub fn with_config<'a>(plan: &'a Plan, config: &'a Config<'a>, key: &FingerprintKey) -> Self {
        let resolver = origins::OriginResolver::new(plan, config);
        let extractor = attributes::AttributeExtractor { key, form: plan.format, resolver: &resolver };
        let renamed = renames::find_renamed_addresses(&plan.changes);
        let drift: HashMap<_, _> = plan.drift.iter().map(|drift| (&drift.address, drift)).collect();
        let changes = plan.changes.iter().map(|change| {
            let address = &change.address;
            let old_address = change.moved_from.as_ref().unwrap_or(address);
            let mut annotations = if change.reason == Some(Reason::Triggered) {
                resolver.resolve_trigger(address)
            } else {
                ChangeAnnotations::default()
            };
            annotations.reverts_drift = change.action == Action::Create && resolver.was_in_state(old_address);
            if let Some(other_address) = renamed.get(address) {
                annotations.origin = Some(ValueOrigin::RenamedAddress((*other_address).clone()));
            } else if annotations.reverts_drift {
                annotations.origin = resolver.find_binding_for_member(change);
            }
            let is_routine =
                change.action == Action::Create && !annotations.reverts_drift && annotations.origin.is_none();
            if !is_routine && annotations.source.is_none() {
                annotations.source = config.locate_block(address);
            }
            let cloud_id = resolver.get_old_id(change).filter(|_| !roles::is_generator_type(address.resource_type()));
            annotations.object_fingerprint =
                cloud_id.map(|id| key.compute_joint_fingerprint([address.resource_type(), id]));
            // An imported object has an id, but is in no earlier state.
            let prior_id = change.before.get("id").as_text().filter(|_| resolver.was_in_state(old_address));
            Change {
                reason: change.reason,
                moved_from: change.moved_from.clone(),
                keeps_object: change.keeps_object,
                instance_fingerprint: prior_id.and_then(|id| key.compute_instance_fingerprint(old_address, id)),
                attributes: match change.action {
                    Action::Replace | Action::Update => {
                        extractor.extract_changed(change, drift.get(address).or(drift.get(old_address)).copied())
                    }
                    Action::Create | Action::Delete => extractor.extract_sample(change),
                    _ => Vec::new(),
                },
                annotations: annotations.into_boxed(),
                ..Change::new(address.clone(), change.action)
            }
        });
        let mut changes: Vec<_> = changes.collect();
        changes.sort_by(|a, b| a.address.cmp(&b.address));
        let hints = extract_plan_hints(plan, config);
        Self { form: plan.format, scope: plan.scope, incomplete: plan.errored || plan.is_truncated, changes, hints }
    }

    pub fn find_change(&self, address: &Address) -> Option<&Change> {
        Change::find_by_address(&self.changes, address)
    }

    /// Merges `other`, another form of the same plan. The more detailed form takes precedence.
    pub fn merge(&mut self, other: &Self) {
        if self.scope == Scope::Full {
            self.scope = other.scope;
        }
        if self.hints.is_empty() {
            self.hints.clone_from(&other.hints);
        }
        let mut missing = Vec::new();
        for other_change in &other.changes {
            match self.changes.binary_search_by(|own_change| own_change.address.cmp(&other_change.address)) {
                Ok(index) if other.form > self.form => {
                    let own_change = std::mem::replace(&mut self.changes[index], other_change.clone());
                    fill_missing(&mut self.changes[index], &own_change);
                }
                Ok(index) => fill_missing(&mut self.changes[index], other_change),
                Err(_) if self.incomplete => missing.push(other_change.clone()),
                Err(_) => {}
            }
        }
        self.changes.append(&mut missing);
        self.changes.sort_by(|a, b| a.address.cmp(&b.address));
        self.incomplete &= other.incomplete;
        self.form = self.form.max(other.form);
    }
}

/// Copies from `fallback` what `change` lacks. Before Terraform 0.15, only a plan's text gives the reason for a
/// replacement and the attributes that force it.
fn fill_missing(change: &mut Change, fallback: &Change) {
    change.reason = change.reason.or(fallback.reason);
    change.keeps_object |= fallback.keeps_object;
    change.instance_fingerprint = change.instance_fingerprint.or(fallback.instance_fingerprint);
    if change.attributes.is_empty() {
        change.attributes.clone_from(&fallback.attributes);
    } else if !change.attributes.iter().any(|attribute| attribute.forces_replacement) {
        for forcing in fallback.attributes.iter().filter(|attribute| attribute.forces_replacement) {
            match change.attributes.iter_mut().find(|attribute| attribute.path == forcing.path) {
                Some(attribute) => attribute.forces_replacement = true,
                None => change.attributes.push(forcing.clone()),
            }
        }
    }
    if fallback.get_annotations().reverts_drift {
        change.annotations.get_or_insert_default().reverts_drift = true;
    }
}
