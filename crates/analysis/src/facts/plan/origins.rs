//! Finds the origin of an argument's new value: a function, a deferred read, or another resource of the plan.

use std::cell::OnceCell;

use foldhash::HashMap;
use tfchurn_formats::config::{Config, Location, Origin};
use tfchurn_formats::expansion::MAX_COPIED_NAME_BYTES;
use tfchurn_formats::plan::{Action, Change, Plan};
use tfchurn_formats::{Address, InstanceKey, Path, Value};

use super::diff::{self, Leaf};
use super::diff_kind::as_document;
use super::value_index::{ValueIndex, ValueMatch};
use crate::facts::{ChangeAnnotations, ValueOrigin, roles};

/// The maximum number of candidates for a guess, which keeps the time linear in the size of the plan.
const MAX_CANDIDATES: usize = 32;

/// A block, and optionally one module instance and one key in it.
type InstanceSelector = (String, Option<String>, Option<InstanceKey>);

/// Resolves origins within one plan. Each index is built on first use, since most plans need none.
pub struct OriginResolver<'a> {
    plan: &'a Plan,
    config: &'a Config<'a>,
    /// The id of each instance in the prior state.
    old_ids: HashMap<&'a Address, &'a Value>,
    /// The old attributes of the objects that the refresh found deleted.
    deleted_objects: HashMap<&'a Address, &'a Value>,
    value_index: OnceCell<ValueIndex<'a>>,
    instances: OnceCell<HashMap<InstanceSelector, &'a Change>>,
    reads: OnceCell<ReadIndex<'a>>,
    references: OnceCell<HashMap<(&'a str, &'a str), Vec<&'a str>>>,
    iam_resources: OnceCell<HashMap<&'a str, &'a Address>>,
    secret_generators: OnceCell<Vec<&'a Address>>,
}

#[derive(Default)]
struct ReadIndex<'a> {
    by_block: HashMap<String, &'a Address>,
    by_module: HashMap<&'a str, Vec<&'a Address>>,
}

fn annotate_origin(origin: ValueOrigin, source: Option<Location>) -> ChangeAnnotations {
    // Any number of changes can have one address as their origin, and each stores a copy.
    let is_too_long = match &origin {
        ValueOrigin::Resource(address)
        | ValueOrigin::DeferredRead(address)
        | ValueOrigin::ConflictingResource(address) => address.as_str().len() > MAX_COPIED_NAME_BYTES,
        _ => false,
    };
    ChangeAnnotations { origin: (!is_too_long).then_some(origin), source, ..ChangeAnnotations::default() }
}

fn annotate_inferred_origin(origin: ValueOrigin) -> ChangeAnnotations {
    ChangeAnnotations { is_origin_guessed: true, ..annotate_origin(origin, None) }
}

impl<'a> OriginResolver<'a> {
    pub fn new(plan: &'a Plan, config: &'a Config<'a>) -> Self {
        let deleted = plan.drift.iter().filter(|drift| drift.action == Action::Delete);
        Self {
            plan,
            config,
            old_ids: plan.prior_instances.iter().map(|(address, id)| (address, id)).collect(),
            deleted_objects: deleted.map(|drift| (&drift.address, &drift.before)).collect(),
            value_index: OnceCell::new(),
            instances: OnceCell::new(),
            reads: OnceCell::new(),
            references: OnceCell::new(),
            iam_resources: OnceCell::new(),
            secret_generators: OnceCell::new(),
        }
    }

    pub fn was_in_state(&self, address: &Address) -> bool {
        self.old_ids.contains_key(address) || self.deleted_objects.contains_key(address)
    }

    pub fn get_old_id(&self, change: &'a Change) -> Option<&'a str> {
        change.before.get("id").as_text().or_else(|| self.old_ids.get(&change.address)?.as_text())
    }

    /// Whether the configuration sets an argument. `None` when the plan does not say.
    pub fn is_configured(&self, address: &Address, path: &Path) -> Option<bool> {
        // This runs for each unknown leaf, and parses `address` each time.
        if address.as_str().len() > MAX_COPIED_NAME_BYTES {
            return None;
        }
        self.config.locate_block(address).map(|_| self.config.trace(address, path).argument.is_some())
    }

    /// Returns the origin and the source line of one attribute. `path_text` is the formatted `leaf.path`.
    pub fn resolve_attribute(&self, change: &'a Change, leaf: &Leaf<'_>, path_text: &str) -> ChangeAnnotations {
        let trace = self.config.trace(&change.address, &leaf.path);
        let is_unknown_or_hidden = matches!(leaf.after, Value::Unknown | Value::Sensitive);
        let find_call = |predicate: &dyn Fn(&ValueOrigin) -> bool| {
            let mut calls = trace.origins.iter().filter_map(|(origin, line)| match origin {
                Origin::Volatile(call) => Some((ValueOrigin::VolatileFunction(call.clone()), line)),
                Origin::Machine(call) => Some((ValueOrigin::MachineDependent(call.clone()), line)),
                _ => None,
            });
            calls
                .find(|(origin, _)| predicate(origin))
                .map(|(origin, line)| annotate_origin(origin, Some(line.clone())))
        };
        let mut blocks: Vec<&str> = (trace.origins.iter())
            .filter_map(|(origin, _)| {
                if let Origin::Resource(block) | Origin::Data(block) = origin { Some(block.as_str()) } else { None }
            })
            .collect();
        if is_unknown_or_hidden && blocks.is_empty() {
            blocks.extend(self.get_referenced_blocks(&change.address, Path::get_top_level(path_text)));
        }
        // A trace includes both branches of a conditional. A volatile function other than `plantimestamp` makes the
        // value unknown, so a known value did not come from one.
        let found = find_call(
            &|origin| matches!(origin, ValueOrigin::VolatileFunction(name) if is_unknown_or_hidden || name == "plantimestamp"),
        )
        .or_else(|| is_unknown_or_hidden.then(|| self.resolve_among_blocks(&change.address, &blocks)).flatten())
        .or_else(|| find_call(&|origin| matches!(origin, ValueOrigin::MachineDependent(_)) && !is_unknown_or_hidden))
        .or_else(|| {
            if is_unknown_or_hidden {
                self.resolve_by_values(change, leaf, path_text)
            } else {
                self.find_member_for_entry(change, leaf)
            }
        });
        let mut annotations = found.unwrap_or_default();
        annotations.source = annotations.source.or(trace.argument);
        annotations
    }

    /// Finds the resource in the `replace_triggered_by` of `address` that the plan changes.
    pub fn resolve_trigger(&self, address: &Address) -> ChangeAnnotations {
        let trace = self.config.trace_replace_triggers(address);
        let blocks = trace
            .origins
            .iter()
            .filter_map(|(origin, _)| if let Origin::Resource(block) = origin { Some(block.as_str()) } else { None });
        let found = self.resolve_among_blocks(address, &blocks.collect::<Vec<_>>()).unwrap_or_default();
        ChangeAnnotations { source: trace.argument, ..found }
    }

    fn get_referenced_blocks(&self, address: &Address, argument: &str) -> Vec<&'a str> {
        let references = self.references.get_or_init(|| {
            let mut references: HashMap<_, Vec<_>> = HashMap::default();
            for reference in &self.plan.references {
                references
                    .entry((reference.from.as_str(), reference.argument.as_str()))
                    .or_default()
                    .push(reference.to.as_str());
            }
            references
        });
        let block = address.block();
        let references: &HashMap<(&str, &str), _> = references;
        references.get(&(block.as_str(), argument)).cloned().unwrap_or_default()
    }

    /// Chooses the origin among `blocks`: a recreated object first, then a deferred read, then any other change.
    fn resolve_among_blocks(&self, address: &Address, blocks: &[&str]) -> Option<ChangeAnnotations> {
        let changed = || {
            blocks
                .iter()
                .filter_map(|block| self.find_changed_instance(block, address))
                .filter(|other| other.address != *address)
        };
        let resource = |change: &Change| annotate_origin(ValueOrigin::Resource(change.address.clone()), None);
        let read = || {
            let read = *blocks.iter().find_map(|block| self.get_reads().by_block.get(*block))?;
            Some(annotate_origin(ValueOrigin::DeferredRead(read.clone()), self.config.locate_depends_on(read)))
        };
        let is_recreated = |other: &&Change| {
            other.action != Action::Update && self.was_in_state(&other.address) || other.action == Action::Replace
        };
        changed().find(is_recreated).map(resource).or_else(read).or_else(|| changed().next().map(resource))
    }

    /// Finds a changed instance of `block`, preferring one with the same module instance and key as `address`.
    fn find_changed_instance(&self, block: &str, address: &Address) -> Option<&'a Change> {
        let get_selectors = |block: &str, address: &Address| {
            let (module, key) = (Some(address.module().to_owned()), address.key());
            [(module.clone(), key.clone()), (module, None), (None, key), (None, None)]
                .map(|(module, key)| (block.to_owned(), module, key))
        };
        let instances = self.instances.get_or_init(|| {
            let mut instances = HashMap::default();
            for action in [Action::Replace, Action::Create, Action::Update] {
                for change in self.plan.changes.iter().filter(|change| change.action == action) {
                    for selector in get_selectors(&change.address.block(), &change.address) {
                        instances.entry(selector).or_insert(change);
                    }
                }
            }
            instances
        });
        get_selectors(block, address).iter().find_map(|selector| instances.get(selector).copied())
    }

    fn get_reads(&self) -> &ReadIndex<'a> {
        self.reads.get_or_init(|| {
            let mut reads = ReadIndex::default();
            for (address, _) in &self.plan.deferred_reads {
                reads.by_block.entry(address.block()).or_insert(address);
                reads.by_module.entry(address.module()).or_default().push(address);
            }
            reads
        })
    }

    /// Infers the origin of an unknown or hidden value without configuration, from old values and from names.
    fn resolve_by_values(&self, change: &Change, leaf: &Leaf<'_>, path_text: &str) -> Option<ChangeAnnotations> {
        if matches!(leaf.after, Value::Sensitive) {
            return self
                .find_secret_generator(&change.address)
                .map(|generator| annotate_inferred_origin(ValueOrigin::Resource(generator.clone())));
        }
        let read = || {
            self.find_nearest_read(&change.address, path_text)
                .map(|read| annotate_inferred_origin(ValueOrigin::DeferredRead(read.clone())))
        };
        let resource = |address: &Address| annotate_origin(ValueOrigin::Resource(address.clone()), None);
        let is_document =
            matches!(leaf.before, Value::EncodedJson(_) | Value::String(_)) && as_document(leaf.before).is_some();
        match self
            .value_index
            .get_or_init(|| ValueIndex::new(self.plan, &self.deleted_objects, &self.old_ids))
            .find_owner(change, leaf)
        {
            Some(ValueMatch::Substring(owner)) if is_document => read().or_else(|| Some(resource(owner))),
            Some(ValueMatch::Exact(owner) | ValueMatch::Substring(owner)) => Some(resource(owner)),
            None => read().or_else(|| {
                self.find_resource_by_type_name(&change.address, path_text)
                    .map(|other| annotate_inferred_origin(ValueOrigin::Resource(other.clone())))
            }),
        }
    }

    /// Finds a deferred read in the same module, or else in any, preferring one that is named like the argument.
    fn find_nearest_read(&self, address: &Address, path_text: &str) -> Option<&'a Address> {
        let candidates: Vec<&Address> = match self.get_reads().by_module.get(address.module()) {
            Some(reads) => reads.iter().copied().take(MAX_CANDIDATES).collect(),
            None => self.plan.deferred_reads.iter().map(|read| &read.0).take(MAX_CANDIDATES).collect(),
        };
        let count_shared_words = |read: &&Address| {
            let words = roles::split_words(path_text).chain(roles::split_words(address.name()));
            words.filter(|word| roles::path_contains_word(read.within_module(), word)).count()
        };
        candidates.into_iter().rev().max_by_key(count_shared_words)
    }

    /// Finds the only new object whose type the argument is named after, such as an `aws_subnet` for `subnet_id`.
    fn find_resource_by_type_name(&self, address: &Address, path_text: &str) -> Option<&'a Address> {
        let changes = Some(&self.plan.changes).filter(|changes| changes.len() <= MAX_CANDIDATES)?;
        let mut named = changes.iter().filter(|other| {
            matches!(other.action, Action::Replace | Action::Create)
                && other.address.resource_type() != address.resource_type()
                && roles::split_words(other.address.resource_type())
                    .last()
                    .is_some_and(|noun| roles::path_contains_word(path_text, noun))
        });
        named.next().filter(|_| named.next().is_none()).map(|other| &other.address)
    }

    /// Finds the only replaced resource that generates a secret. A text plan hides both values, so they cannot be
    /// compared.
    fn find_secret_generator(&self, address: &Address) -> Option<&'a Address> {
        let generators = self.secret_generators.get_or_init(|| {
            let replaced = self
                .plan
                .changes
                .iter()
                .filter(|change| change.action == Action::Replace)
                .map(|change| &change.address);
            let is_secret_generator = |resource_type: &str| {
                roles::is_generator_type(resource_type)
                    && roles::path_contains_word(resource_type, "password bytes key")
                    || resource_type.ends_with("_key")
            };
            replaced.filter(|address| is_secret_generator(address.resource_type())).collect()
        });
        match generators.as_slice() {
            [generator] if *generator != address => Some(generator),
            _ => None,
        }
    }

    /// Returns the IAM resources by id. A member's id is the id of its role's binding, a slash and the member.
    fn get_iam_resources(&self) -> &HashMap<&'a str, &'a Address> {
        self.iam_resources.get_or_init(|| {
            let deleted: foldhash::HashSet<_> = self
                .plan
                .changes
                .iter()
                .filter(|change| change.action == Action::Delete)
                .map(|change| &change.address)
                .collect();
            let iam_resources = self
                .plan
                .prior_instances
                .iter()
                .filter(|(address, _)| address.as_str().contains("_iam_") && !deleted.contains(address));
            iam_resources.filter_map(|(address, id)| Some((id.as_text()?, address))).collect()
        })
    }

    /// Finds the IAM member resource for an entry that an authoritative binding removes.
    fn find_member_for_entry(&self, change: &'a Change, leaf: &Leaf<'_>) -> Option<ChangeAnnotations> {
        let binding = self.get_old_id(change).filter(|_| change.address.as_str().contains("_iam_binding."))?;
        let member = format!("{binding}/{}", diff::collect_scalars(leaf.before, 1).first()?);
        self.get_iam_resources()
            .get(member.as_str())
            .map(|conflicting| annotate_origin(ValueOrigin::ConflictingResource((*conflicting).clone()), None))
    }

    /// Finds the authoritative binding for the role of an IAM member resource that the plan creates again.
    pub fn find_binding_for_member(&self, change: &'a Change) -> Option<ValueOrigin> {
        let binding =
            self.get_old_id(change)?.strip_suffix(change.after.get("member").as_text()?)?.strip_suffix('/')?;
        self.get_iam_resources()
            .get(binding)
            .map(|conflicting| ValueOrigin::ConflictingResource((*conflicting).clone()))
    }
}
