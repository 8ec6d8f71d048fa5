//! The syntax tree that tracing uses, which is the same for the native and the JSON syntax.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::Step;

/// An expression or a block's body.
pub struct Expr {
    /// The index of the file in its module.
    pub file: usize,
    pub line: usize,
    pub kind: ExprKind,
}

pub enum ExprKind {
    Null,
    /// A string, number or boolean.
    Literal(String),
    /// A scalar that is computed from these operands: a string template, arithmetic, logic or a comparison.
    Operation(Vec<Expr>),
    List(Vec<Expr>),
    Map(Fields),
    /// The nested blocks of one name. A dynamic one is a `For`.
    Blocks(Vec<Expr>),
    /// `var`, `local`, a resource type and so on.
    Name(String),
    Traversal(Box<Expr>, Vec<Access>),
    Call(String, Vec<Expr>),
    /// A condition and its two results.
    Conditional(Box<[Expr; 3]>),
    For(Box<For>),
    /// The key variable of a `for` over this collection.
    KeyOf(Rc<Expr>),
    /// The value variable of a `for` over this collection.
    ValueOf(Rc<Expr>),
    /// The iterator of a dynamic block over this collection, which has a `key` and a `value`.
    Iterator(Rc<Expr>),
}

#[derive(Default)]
pub struct Fields {
    pub named: BTreeMap<String, Expr>,
    /// Entries whose key is an expression.
    pub computed: Vec<(Expr, Expr)>,
}

pub struct For {
    pub collection: Rc<Expr>,
    /// Present when the result is a map.
    pub key: Option<Expr>,
    pub value: Expr,
    /// The values with one key are grouped in a list, as `...` requests.
    pub is_grouped: bool,
    pub condition: Option<Expr>,
}

/// One operator of a traversal: `.name`, `[0]`, `[expression]` or `[*]`.
pub enum Access {
    Key(String),
    Index(usize),
    Computed(Expr),
    Splat,
}

/// A top-level block: its type and labels, and its body.
pub type Declaration = (Vec<String>, Expr);

/// One step towards the part of a value that is traced.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Selector<'a> {
    Key(&'a str),
    Index(usize),
    /// Any element.
    Any,
    /// The element that the `for_each` key of the traced instance selects.
    InstanceKey,
    /// The keys of a map, or the elements of a set.
    Keys,
    /// Any element, at any depth of nested lists.
    Flattened,
}

impl<'a> From<&'a Step> for Selector<'a> {
    fn from(step: &'a Step) -> Self {
        match step {
            Step::Key(key) => Self::Key(key),
            Step::Index(index) => Self::Index(*index),
        }
    }
}

impl For {
    /// Creates a `for` that produces a list, without a condition.
    pub fn new(collection: Rc<Expr>, value: Expr) -> Self {
        Self { collection, key: None, value, is_grouped: false, condition: None }
    }
}

impl Fields {
    pub fn push_block(&mut self, name: &str, block: Expr) {
        let first = Expr { kind: ExprKind::Blocks(Vec::new()), ..block };
        if let ExprKind::Blocks(blocks) = &mut self.named.entry(name.to_owned()).or_insert(first).kind {
            blocks.push(block);
        }
    }
}

impl Expr {
    pub fn field(&self, name: &str) -> Option<&Self> {
        if let ExprKind::Map(fields) = &self.kind { fields.named.get(name) } else { None }
    }

    pub fn fields(&self) -> impl Iterator<Item = (&String, &Self)> {
        let fields = if let ExprKind::Map(fields) = &self.kind { Some(&fields.named) } else { None };
        fields.into_iter().flatten()
    }

    /// The body of a block that occurs once.
    pub fn nested_block(&self, name: &str) -> Option<&Self> {
        let field = self.field(name)?;
        match &field.kind {
            ExprKind::Blocks(blocks) | ExprKind::List(blocks) => blocks.first(),
            _ => Some(field),
        }
    }

    pub fn is_empty_list(&self) -> bool {
        matches!(&self.kind, ExprKind::List(items) if items.is_empty())
    }

    /// Returns the innermost subexpression that assigns the part at `path`, or `None` if that part is certainly
    /// unset.
    pub fn find_assignment(&self, path: &[Selector<'_>]) -> Option<&Self> {
        let Some((selector, rest)) = path.split_first() else { return Some(self) };
        match (&self.kind, selector) {
            (ExprKind::Map(fields), Selector::Key(key)) => match fields.named.get(*key) {
                Some(value) => value.find_assignment(rest),
                None => (!fields.computed.is_empty()).then_some(self),
            },
            // JSON writes a single block as an object.
            (ExprKind::Map(_), Selector::Index(_)) if matches!(rest.first(), None | Some(Selector::Key(_))) => {
                self.find_assignment(rest)
            }
            (ExprKind::List(items), Selector::Index(index)) => items.get(*index)?.find_assignment(rest),
            (ExprKind::Blocks(blocks), _) => {
                // Blocks that form a set are not stored in the order of the file.
                let (indexed, rest) =
                    if let Selector::Index(index) = selector { (blocks.get(*index), rest) } else { (None, path) };
                indexed.into_iter().chain(blocks).find_map(|block| match &block.kind {
                    ExprKind::For(dynamic) => dynamic.value.find_assignment(rest),
                    _ => block.find_assignment(rest),
                })
            }
            (ExprKind::Call(name, maps), Selector::Key(key)) if name == "merge" => {
                maps.iter().rfind(|map| map.field(key).is_some()).map_or(Some(self), |map| map.find_assignment(path))
            }
            _ => Some(self),
        }
    }

    /// Applies a block of an override file: each argument and each kind of nested block replaces the original.
    pub fn override_with(&mut self, newer: Self) {
        let (ExprKind::Map(old), ExprKind::Map(new)) = (&mut self.kind, newer.kind) else { return };
        for (name, mut value) in new.named {
            match old.named.get_mut(&name) {
                Some(lifecycle) if name == "lifecycle" => {
                    lifecycle.unwrap_block();
                    value.unwrap_block();
                    lifecycle.override_with(value);
                }
                _ => drop(old.named.insert(name, value)),
            }
        }
    }

    /// Replaces a list of blocks with its first one.
    fn unwrap_block(&mut self) {
        if let ExprKind::Blocks(blocks) | ExprKind::List(blocks) = &mut self.kind
            && !blocks.is_empty()
        {
            *self = blocks.swap_remove(0);
        }
    }
}
