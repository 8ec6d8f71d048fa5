//! Takes an expression and a path into its value, and returns the origins and constants that this part depends on. The
//! search uses a queue, so a long chain of locals cannot overflow the stack.

use std::cell::Cell;
use std::collections::VecDeque;

use foldhash::HashSet;
use itertools::Itertools;

use super::module::{Module, Modules};
use super::syntax::{Access, Expr, ExprKind, Fields, For, Selector};
use super::{Constant, Location, Origin, Trace, ValueSources};
use crate::Value;

/// The maximum number of expressions that one trace visits, so that it cannot exhaust the budget of the plan.
const MAX_VISITS: usize = 200_000;

/// A longer selector path is truncated, and then selects everything below it.
const MAX_SELECTORS: usize = 16;

/// The context in which an expression is evaluated.
#[derive(Clone, Copy)]
pub struct Scope<'c> {
    pub module: &'c Module,
    /// The resource or module call that `each` refers to.
    pub block: &'c Expr,
    /// The expression's value can become the traced argument unchanged.
    pub verbatim: bool,
}

impl Scope<'_> {
    /// Returns the scope for an expression that only contributes to computing the value.
    pub fn to_indirect(self) -> Self {
        Self { verbatim: false, ..self }
    }
}

/// The state of one breadth-first trace.
pub struct Tracer<'c> {
    pub modules: &'c Modules<'c>,
    visit_budget: &'c Cell<usize>,
    /// Where the traced argument is set.
    argument: Location,
    /// The block that contains the traced argument.
    block: &'c Expr,
    /// The `for_each` key of the traced instance.
    key: Option<&'c str>,
    /// `each.value` led to a map literal, so that an instance's key would narrow the result.
    pub depends_on_key: bool,
    visit_count: usize,
    queue: VecDeque<(Scope<'c>, &'c Expr, Vec<Selector<'c>>)>,
    seen: HashSet<(*const Expr, Vec<Selector<'c>>, bool)>,
    origins: Vec<(Origin, &'c Module, &'c Expr)>,
    constants: Vec<(Scope<'c>, &'c Expr)>,
}

/// Returns `first` followed by `rest`.
pub fn prepend<'c>(first: Selector<'c>, rest: &[Selector<'c>]) -> Vec<Selector<'c>> {
    [&[first], rest].concat()
}

impl<'c> Tracer<'c> {
    pub fn new(
        modules: &'c Modules<'c>,
        visit_budget: &'c Cell<usize>,
        argument: Location,
        block: &'c Expr,
        key: Option<&'c str>,
    ) -> Self {
        Self {
            modules,
            visit_budget,
            argument,
            block,
            key,
            depends_on_key: false,
            visit_count: 0,
            queue: VecDeque::new(),
            seen: HashSet::default(),
            origins: Vec::new(),
            constants: Vec::new(),
        }
    }

    /// Traces the part of `expr` at `path`. `module` contains the traced block.
    pub fn run(mut self, module: &'c Module, expr: &'c Expr, path: &[Selector<'c>]) -> Self {
        self.follow(Scope { module, block: self.block, verbatim: true }, expr, path);
        while let Some((scope, expr, path)) = self.queue.pop_front() {
            self.visit(scope, expr, &path);
        }
        self
    }

    /// Returns each origin once, with its nearest line.
    pub fn to_trace(&self) -> Trace {
        let origins = self.origins.iter().unique_by(|(origin, ..)| origin);
        let origins = origins.map(|(origin, module, expr)| (origin.clone(), module.locate(expr)));
        Trace { argument: Some(self.argument.clone()), origins: origins.collect() }
    }

    pub fn to_value_sources(&self) -> ValueSources {
        let constants = self.constants.iter().map(|(scope, expr)| Constant {
            value: if let ExprKind::Literal(text) = &expr.kind { Value::String(text.into()) } else { Value::Null },
            is_verbatim: scope.verbatim,
            location: scope.module.locate(expr),
        });
        ValueSources { trace: self.to_trace(), constants: constants.collect() }
    }

    pub fn add_origin(&mut self, origin: Origin, scope: Scope<'c>, expr: &'c Expr) {
        self.origins.push((origin, scope.module, expr));
    }

    /// Consumes one visit from the budgets. Returns false once either is exhausted.
    fn consume_visit(&mut self) -> bool {
        let Some(left) = self.visit_budget.get().checked_sub(1).filter(|_| self.visit_count < MAX_VISITS) else {
            self.queue.clear();
            return false;
        };
        self.visit_budget.set(left);
        self.visit_count += 1;
        true
    }

    /// Queues the part of `expr` that `path` selects, unless it was queued before.
    pub fn follow(&mut self, scope: Scope<'c>, expr: &'c Expr, path: &[Selector<'c>]) {
        let path = &path[..path.len().min(MAX_SELECTORS)];
        if self.consume_visit() && self.seen.insert((expr, path.to_vec(), scope.verbatim)) {
            self.queue.push_back((scope, expr, path.to_vec()));
        }
    }

    pub fn follow_all(&mut self, scope: Scope<'c>, exprs: impl IntoIterator<Item = &'c Expr>, path: &[Selector<'c>]) {
        exprs.into_iter().for_each(|expr| self.follow(scope, expr, path));
    }

    fn visit(&mut self, scope: Scope<'c>, expr: &'c Expr, path: &[Selector<'c>]) {
        match &expr.kind {
            ExprKind::Null | ExprKind::Literal(_) if selects_whole_value(path) => self.constants.push((scope, expr)),
            ExprKind::Operation(parts) if selects_whole_value(path) => {
                self.follow_all(scope.to_indirect(), parts, &[]);
            }
            // A scalar has no such part.
            ExprKind::Null | ExprKind::Literal(_) | ExprKind::Operation(_) => {}
            ExprKind::List(items) => match path {
                [Selector::Index(index), rest @ ..] => self.follow_all(scope, items.get(*index), rest),
                _ => self.follow_all(scope, items, strip_element(path)),
            },
            ExprKind::Map(fields) => self.visit_map(scope, expr, fields, path),
            ExprKind::Blocks(blocks) => {
                // Only the schema shows whether blocks keep their order, so an index selects all of them.
                let rest = if let [Selector::Index(_), rest @ ..] = path { rest } else { path };
                for block in blocks {
                    let is_dynamic = matches!(block.kind, ExprKind::For(_)) && !rest.is_empty();
                    self.follow(scope, block, &if is_dynamic { prepend(Selector::Any, rest) } else { rest.to_vec() });
                }
            }
            ExprKind::Name(name) => self.visit_name(scope, expr, name, path),
            ExprKind::Traversal(base, accesses) => self.visit_traversal(scope, base, accesses, path),
            ExprKind::Call(name, arguments) => self.visit_call(scope, expr, name, arguments, path),
            ExprKind::Conditional(operands) => {
                self.follow_all(scope, &operands[1..], path);
                self.follow(scope.to_indirect(), &operands[0], &[]);
            }
            ExprKind::For(each) => self.visit_for(scope, each, path),
            ExprKind::KeyOf(collection) => self.follow(scope, collection, &prepend(Selector::Keys, path)),
            ExprKind::ValueOf(collection) => self.follow(scope, collection, &prepend(Selector::Any, path)),
            ExprKind::Iterator(collection) => self.visit_iterator(scope, collection, Selector::Any, path),
        }
    }

    /// Visits `each`, or the iterator of a dynamic block.
    pub fn visit_iterator(
        &mut self,
        scope: Scope<'c>,
        collection: &'c Expr,
        element: Selector<'c>,
        path: &[Selector<'c>],
    ) {
        let first = if path.first() == Some(&Selector::Key("key")) { Selector::Keys } else { element };
        self.follow(scope, collection, &prepend(first, path.get(1..).unwrap_or_default()));
    }

    fn visit_map(&mut self, scope: Scope<'c>, expr: &'c Expr, fields: &'c Fields, path: &[Selector<'c>]) {
        let computed_keys = fields.computed.iter().map(|(key, _)| key);
        let computed_values = fields.computed.iter().map(|(_, value)| value);
        let (key, rest) = match path {
            // JSON writes a single block as an object.
            [Selector::Flattened | Selector::Index(_), rest @ ..] => return self.follow(scope, expr, rest),
            [Selector::Keys, ..] => return self.follow_all(scope, computed_keys, &[]),
            [Selector::Key(key), rest @ ..] => (Some(*key), rest),
            [Selector::InstanceKey, rest @ ..] => {
                self.depends_on_key |= !fields.named.is_empty();
                (self.key, rest)
            }
            [Selector::Any, rest @ ..] => (None, rest),
            [] => {
                self.follow_all(scope.to_indirect(), computed_keys, &[]);
                (None, path)
            }
        };
        match key.map(|key| fields.named.get(key)) {
            Some(Some(value)) => self.follow(scope, value, rest),
            Some(None) => self.follow_all(scope, computed_values, rest),
            None => self.follow_all(scope, fields.named.values().chain(computed_values), rest),
        }
    }

    fn visit_traversal(&mut self, scope: Scope<'c>, base: &'c Expr, accesses: &'c [Access], mut path: &[Selector<'c>]) {
        let mut base_path = Vec::new();
        for access in accesses.iter().take(MAX_SELECTORS) {
            base_path.push(match access {
                Access::Key(key) => Selector::Key(key),
                Access::Index(index) => Selector::Index(*index),
                Access::Computed(index) => {
                    self.follow(scope.to_indirect(), index, &[]);
                    if self.is_instance_key(scope, index) { Selector::InstanceKey } else { Selector::Any }
                }
                // It also wraps a single value in a list.
                Access::Splat => {
                    path = strip_element(path);
                    Selector::Flattened
                }
            });
        }
        base_path.extend(path);
        self.follow(scope, base, &base_path);
    }

    /// Whether this is the `each.key` of the traced instance.
    fn is_instance_key(&self, scope: Scope<'c>, expr: &Expr) -> bool {
        let ExprKind::Traversal(base, accesses) = &expr.kind else { return false };
        let is_each = matches!(&base.kind, ExprKind::Name(name) if name == "each");
        self.is_traced_block(scope) && is_each && matches!(&accesses[..], [Access::Key(key)] if key == "key")
    }

    pub fn is_traced_block(&self, scope: Scope<'c>) -> bool {
        std::ptr::eq(self.block, scope.block)
    }

    fn visit_for(&mut self, scope: Scope<'c>, each: &'c For, path: &[Selector<'c>]) {
        match (&each.key, path) {
            (_, []) => {
                self.follow(scope, &each.value, &[]);
                self.follow_all(scope.to_indirect(), each.key.iter().chain(&each.condition), &[]);
                self.follow(scope.to_indirect(), &each.collection, &[Selector::Keys]);
            }
            (None, _) => self.follow(scope, &each.value, strip_element(path)),
            (Some(key), [Selector::Keys, ..]) => self.follow(scope, key, &[]),
            (Some(_), _) => {
                let rest = path.strip_prefix(&[Selector::Flattened]).unwrap_or(path).get(1..).unwrap_or_default();
                self.follow(scope, &each.value, if each.is_grouped { strip_element(rest) } else { rest });
            }
        }
    }
}

/// Whether `path` selects all of a value that is not a list.
pub fn selects_whole_value(path: &[Selector<'_>]) -> bool {
    path.iter().all(|selector| *selector == Selector::Flattened)
}

/// Returns the selectors that apply inside an element of a list.
pub fn strip_element<'h, 'c>(path: &'h [Selector<'c>]) -> &'h [Selector<'c>] {
    match path {
        [Selector::Flattened, ..] | [] => path,
        [_, rest @ ..] => rest,
    }
}
