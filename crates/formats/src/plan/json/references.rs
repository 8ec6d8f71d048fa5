//! Takes the `configuration` of a JSON plan, and returns the [`Reference`]s of its changed blocks, resolved through
//! module inputs and outputs.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::expansion::{MAX_COPIED_NAME_BYTES, MAX_EXPANSION};
use crate::limits::MAX_DEPTH;
use crate::plan::Reference;
use crate::{Address, Value};

const MIN_BUDGET_BYTES: usize = 1 << 20;

type Expressions<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration<'a> {
    #[serde(borrow)]
    root_module: Module<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Module<'a> {
    #[serde(borrow)]
    resources: Vec<Block<'a>>,
    module_calls: BTreeMap<String, Block<'a>>,
    outputs: Expressions<'a>,
}

/// A resource or a module call.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Block<'a> {
    address: String,
    #[serde(borrow)]
    expressions: Option<Expressions<'a>>,
    for_each_expression: Option<&'a RawValue>,
    module: Option<Module<'a>>,
}

/// A module, and the call that instantiates it.
struct ModuleScope<'a> {
    /// The prefix of the module's addresses, such as `module.a.module.b.`.
    prefix: String,
    module: &'a Module<'a>,
    caller: Option<(&'a ModuleScope<'a>, &'a Block<'a>)>,
}

type Targets = Rc<BTreeSet<String>>;

#[derive(Default)]
struct Resolver {
    /// The resolved targets of each expression, keyed by the pointer to its JSON text.
    cache: HashMap<*const u8, Targets>,
    depth: usize,
    /// The bytes of addresses that may still be copied. Many blocks can refer to the same many others.
    budget_bytes: usize,
}

/// Returns the references of the blocks of `changed`. They only add detail, so an unexpected `json` gives none instead
/// of an error.
pub fn resolve_references<'a>(json: &RawValue, changed: impl Iterator<Item = &'a Address>) -> Vec<Reference> {
    let configuration: Configuration<'_> = serde_json::from_str(json.get()).unwrap_or_default();
    let changed = changed.dedup_by(|a, b| a.resource() == b.resource()).map(Address::block).collect();
    let root = ModuleScope { prefix: String::new(), module: &configuration.root_module, caller: None };
    let mut references = Vec::new();
    let budget_bytes = MIN_BUDGET_BYTES + json.get().len() * MAX_EXPANSION;
    Resolver { budget_bytes, ..Resolver::default() }.collect_references(&root, &changed, &mut references);
    references
}

impl<'a> ModuleScope<'a> {
    fn enter_module(&'a self, name: &str) -> Option<ModuleScope<'a>> {
        let call = self.module.module_calls.get(name)?;
        if self.prefix.len() + name.len() > MAX_COPIED_NAME_BYTES {
            return None;
        }
        let prefix = format!("{}module.{name}.", self.prefix);
        Some(ModuleScope { prefix, module: call.module.as_ref()?, caller: Some((self, call)) })
    }
}

impl Resolver {
    /// Subtracts the cost of copying `targets`, plus `extra_bytes` for each, from the budget. Returns false once the
    /// budget is exhausted.
    fn reserve_copy(&mut self, targets: &Targets, extra_bytes: usize) -> bool {
        if self.budget_bytes > 0 {
            let cost = targets.iter().map(|target| size_of::<Reference>() + target.len() + extra_bytes).sum();
            self.budget_bytes = self.budget_bytes.saturating_sub(cost);
        }
        self.budget_bytes > 0
    }

    fn collect_references(
        &mut self,
        scope: &ModuleScope<'_>,
        changed: &HashSet<String>,
        references: &mut Vec<Reference>,
    ) {
        for block in &scope.module.resources {
            let from = format!("{}{}", scope.prefix, block.address);
            for (argument, expression) in block.expressions.iter().filter(|_| changed.contains(&from)).flatten() {
                let reference =
                    |to: &String| Reference { from: from.clone(), argument: argument.clone(), to: to.clone() };
                let targets = self.resolve_targets(scope, block.for_each_expression, expression);
                if self.reserve_copy(&targets, from.len() + argument.len()) {
                    references.extend(targets.iter().map(reference));
                }
            }
        }
        for child in scope.module.module_calls.keys().filter_map(|name| scope.enter_module(name)) {
            self.collect_references(&child, changed, references);
        }
    }

    fn resolve_targets(
        &mut self,
        scope: &ModuleScope<'_>,
        for_each: Option<&RawValue>,
        expression: &RawValue,
    ) -> Targets {
        let cache_key = expression.get().as_ptr();
        if self.depth > MAX_DEPTH || self.budget_bytes == 0 || !expression.get().contains("\"references\"") {
            return Targets::default();
        } else if let Some(targets) = self.cache.get(&cache_key) {
            return targets.clone();
        }
        // This entry terminates a reference cycle.
        self.cache.insert(cache_key, Targets::default());
        self.depth += 1;
        let tree = super::parse_value(Some(expression)).unwrap_or_default();
        let mut names = Vec::new();
        collect_names(&tree, &mut names);
        let named_outputs: HashSet<_> = names.iter().filter(|name| name.len() > 2).map(|name| &name[..2]).collect();
        let mut targets = BTreeSet::new();
        for name in names.iter().unique() {
            let mut follow = |scope: &ModuleScope<'_>, for_each, expression: Option<&RawValue>| {
                let found = expression.map(|next| self.resolve_targets(scope, for_each, next));
                if let Some(found) = found.filter(|found| self.reserve_copy(found, 0)) {
                    targets.extend(found.iter().cloned());
                }
            };
            match name[..] {
                ["var", variable, ..] => {
                    if let Some((caller, call)) = scope.caller {
                        let input = call.expressions.as_ref().and_then(|inputs| inputs.get(variable));
                        follow(caller, call.for_each_expression, input.copied());
                    }
                }
                ["module", call, ref rest @ ..] => match (scope.enter_module(call), rest.first()) {
                    (Some(child), Some(&output)) => follow(&child, None, child.module.outputs.get(output).copied()),
                    // Terraform also lists the call alone next to each referenced output.
                    (Some(child), None) if !named_outputs.contains(&name[..]) => {
                        child.module.outputs.values().for_each(|output| follow(&child, None, Some(output)));
                    }
                    _ => {}
                },
                ["each", "value", ..] => follow(scope, None, for_each),
                ["each" | "count" | "local" | "path" | "self" | "terraform" | "tofu" | "ephemeral", ..] => {}
                ["data", kind, label, ..] => drop(targets.insert(format!("{}data.{kind}.{label}", scope.prefix))),
                [kind, label, ..] => drop(targets.insert(format!("{}{kind}.{label}", scope.prefix))),
                _ => {}
            }
        }
        self.depth -= 1;
        self.cache.entry(cache_key).insert_entry(Rc::new(targets)).get().clone()
    }
}

/// Appends each reference in `tree`, an expression or a nested block, as its dotted names without keys.
fn collect_names<'a>(tree: &'a Value, names: &mut Vec<Vec<&'a str>>) {
    tree.items().iter().for_each(|block| collect_names(block, names));
    for (key, inner) in tree.entries().iter().filter(|(key, _)| key != "constant_value") {
        if key == "references" {
            names.extend(inner.items().iter().filter_map(Value::as_text).map(split_dotted_names));
        }
        collect_names(inner, names);
    }
}

fn split_dotted_names(mut reference: &str) -> Vec<&str> {
    let mut names = Vec::new();
    while !reference.is_empty() && names.len() < 3 {
        let (name, rest) = reference.split_at(reference.find(['.', '[']).unwrap_or(reference.len()));
        names.push(name);
        let next = if rest.starts_with("[\"") { rest.split_once("\"].") } else { rest.split_once('.') };
        reference = next.map_or("", |(_, next)| next);
    }
    names
}
