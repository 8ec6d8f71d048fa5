//! The stack frames of the diff parser. A frame takes the entries of one container, and builds its two values.

use compact_str::CompactString;

use super::token::{Sign, measure_indent};
use crate::{Step, Value};

/// The position of a value in its parent.
#[derive(Clone)]
pub enum Position {
    Attribute(CompactString),
    Block(CompactString),
    Item,
}

/// A value that is being read: its position, its sign and its annotations.
pub struct Entry {
    pub position: Position,
    pub sign: Sign,
    /// The value before `->`.
    pub old: Option<Value>,
    pub forces_replacement: bool,
    pub is_reformatted: bool,
}

impl Entry {
    pub fn new(position: Position, sign: Sign) -> Self {
        Self { position, sign, old: None, forces_replacement: false, is_reformatted: false }
    }

    /// Consumes the commas and comments that follow a value, and returns the rest of `text`.
    pub fn read_annotations<'a>(&mut self, text: &'a str) -> &'a str {
        let text = text.trim_start_matches([' ', ',']);
        let Some(comment) = text.strip_prefix('#') else { return text };
        let (comment, rest) = comment.split_at(comment.find("->").unwrap_or(comment.len()));
        self.forces_replacement |= comment.contains("forces replacement") || comment.contains("force replacement");
        self.is_reformatted |= comment.contains("whitespace changes");
        rest
    }
}

/// An open map, list, block or `jsonencode(`.
pub struct Frame {
    pub entry: Entry,
    /// The closing bracket.
    pub bracket: u8,
    /// The indentation of the line that opened it.
    pub column: usize,
    pub before: Value,
    pub after: Value,
    /// The number of hidden unchanged items since the last printed item.
    pub hidden_count: usize,
}

impl Frame {
    pub fn new(entry: Entry, bracket: u8, line: &str) -> Self {
        let empty = if bracket == b'}' { Value::Map(Vec::new()) } else { Value::List(Vec::new()) };
        Self { entry, bracket, column: measure_indent(line), before: empty.clone(), after: empty, hidden_count: 0 }
    }

    /// Adds the values of `entry` to the sides that its sign selects.
    pub fn insert(&mut self, entry: Entry, before: Value, after: Value) {
        if entry.sign != Sign::Added {
            insert_value(&mut self.before, entry.position.clone(), before);
        }
        if entry.sign != Sign::Removed {
            insert_value(&mut self.after, entry.position, after);
        }
    }

    /// Appends the steps from this frame to the value of `entry`, which is not inserted yet.
    pub fn push_steps(&self, entry: &Entry, steps: &mut Vec<Step>) {
        let side = if entry.sign == Sign::Removed { &self.before } else { &self.after };
        match &entry.position {
            Position::Attribute(name) => steps.push(Step::Key(name.clone())),
            Position::Item => steps.push(Step::Index(side.items().len())),
            Position::Block(name) => {
                let siblings = side.entries().last().filter(|(last, _)| last == name);
                let index = siblings.map_or(0, |(_, list)| list.items().len());
                steps.extend([Step::Key(name.clone()), Step::Index(index)]);
            }
        }
    }
}

fn insert_value(container: &mut Value, position: Position, value: Value) {
    match (container, position) {
        (Value::List(items), _) => items.push(value),
        (Value::Map(entries), Position::Attribute(name)) => entries.push((name, value)),
        // Blocks of one name are printed together.
        (Value::Map(entries), Position::Block(name)) => match entries.last_mut() {
            Some((last, Value::List(blocks))) if *last == name => blocks.push(value),
            _ => entries.push((name, Value::List(vec![value]))),
        },
        _ => {}
    }
}
