//! Attribute values, in one representation for all formats.

use std::fmt;

use compact_str::{CompactString, ToCompactString};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::{InstanceKey, Path, Step};

/// An attribute value. Any value can be a secret, so this type has no `Display` or `Serialize`, and `Debug` prints a
/// placeholder.
#[derive(Clone, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    /// Known after apply.
    Unknown,
    /// Marked sensitive and not available: a text plan prints `(sensitive value)`.
    Sensitive,
    Bool(bool),
    /// In decimal, as Rust prints it, so that all formats agree.
    Number(CompactString),
    String(CompactString),
    /// A list, set or tuple, or the blocks of one name.
    List(Vec<Value>),
    /// An object or a map, in the order of the file.
    Map(Vec<(CompactString, Value)>),
    /// A string of JSON that a text plan shows as `jsonencode(...)`. Its keys are part of the value, not of a path.
    EncodedJson(Box<Value>),
}

impl fmt::Debug for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("(value)")
    }
}

impl Value {
    /// Returns the entry `key` of a map, or `Null`.
    pub fn get(&self, key: &str) -> &Self {
        self.entries().iter().find(|(name, _)| name == key).map_or(&Self::Null, |(_, value)| value)
    }

    /// Returns the value at `path`, or `Null`.
    pub fn get_path(&self, path: &Path) -> &Self {
        path.0.iter().fold(self, |value, step| match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.items().get(*index).unwrap_or(&Self::Null),
        })
    }

    /// The entries of a map. Empty for any other value.
    pub fn entries(&self) -> &[(CompactString, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    /// The items of a list. Empty for any other value.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// The text of a scalar. `1` and `"1"` have the same text, as in the flat attributes of 0.11.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::String(text) | Self::Number(text) => Some(text),
            Self::Bool(true) => Some("true"),
            Self::Bool(false) => Some("false"),
            _ => None,
        }
    }

    /// Converts a string or a number that is a step of a path.
    pub(crate) fn to_step(&self) -> Option<Step> {
        match self {
            Self::String(name) => Some(Step::Key(name.clone())),
            Self::Number(index) => index.parse().ok().map(Step::Index),
            _ => None,
        }
    }

    /// Converts the `index` or `index_key` field of a JSON plan or a state.
    pub(crate) fn to_instance_key(&self) -> Option<InstanceKey> {
        match self {
            Self::String(name) => Some(InstanceKey::Name(name.to_string())),
            Self::Number(index) => index.parse().ok().map(InstanceKey::Index),
            _ => None,
        }
    }

    /// Whether this is `null`, `""`, `[]` or `{}`, which providers use interchangeably.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Null => true,
            Self::String(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Map(entries) => entries.is_empty(),
            _ => false,
        }
    }
}

/// Accepts JSON, and the MessagePack encoding of cty (Terraform's type system) that saved plans use.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Number(number.to_compact_string()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Number(number.to_compact_string()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Number(number.to_string().into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::String(text.into()))
    }

    /// In cty's encoding, bytes are the type in the `[type, value]` pair of a dynamically typed value. No other input
    /// is deserialized to the returned variant, so `visit_seq` recognizes the pair by it.
    fn visit_bytes<E>(self, _: &[u8]) -> Result<Value, E> {
        Ok(Value::Sensitive)
    }

    /// In cty's encoding, every MessagePack extension is an unknown, with or without refinements.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, extension: D) -> Result<Value, D::Error> {
        IgnoredAny::deserialize(extension).map(|_| Value::Unknown)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element()? {
            if matches!(item, Value::Sensitive) {
                return Ok(sequence.next_element()?.unwrap_or_default());
            }
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        // The declared length is untrusted, so the allocation is capped.
        let mut entries = Vec::with_capacity(map.size_hint().unwrap_or(0).min(128));
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        Ok(Value::Map(entries))
    }
}
