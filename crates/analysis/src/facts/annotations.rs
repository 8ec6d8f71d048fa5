//! What a plan's values and configuration show about a change. It is computed before the values are dropped.

use tfchurn_formats::Address;
use tfchurn_formats::config::Location;

use super::{Fingerprint, ValueClass};

/// How two equivalent strings differ, ordered from the smallest difference to the largest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Normalization {
    Whitespace,
    Case,
    /// The formatting or key order of a JSON document.
    Json,
    /// The order of a list's entries.
    Order,
    /// Units, number formats, time zones or a trailing dot.
    Notation,
    /// A full resource path and a short name for it.
    Qualification,
    /// A Google Cloud project's id and its number.
    ProjectNumber,
    /// An image family or a short version, and what it resolves to.
    Alias,
}

/// How the new value differs from the old one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DiffKind {
    /// The values are equivalent.
    Equivalent(Normalization),
    /// Only the line endings differ.
    CarriageReturns,
    /// File paths with the same suffix under different root directories.
    DifferentRoot,
    /// A collection or JSON document loses entries, and nothing else changes.
    EntriesRemoved,
    /// A collection or JSON document gains entries, and nothing else changes.
    EntriesAdded,
    /// The values are not equivalent, and differ only in substrings of this class. `Plain` means any other difference.
    Differs(ValueClass),
}

/// The resource, data source or function that causes a change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ValueOrigin {
    /// The value comes from a resource that the same plan changes.
    Resource(Address),
    /// The value comes from a data source that is read during apply.
    DeferredRead(Address),
    /// Another resource manages the same entry.
    ConflictingResource(Address),
    /// The plan destroys or creates the same object at this other address.
    RenamedAddress(Address),
    /// The value comes from this function, whose result is new on each run.
    VolatileFunction(String),
    /// The value comes from this function or reference, which depends on the machine.
    MachineDependent(String),
}

/// What a plan shows about a change or one of its attributes, apart from the old and new values.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ChangeAnnotations {
    pub diff_kind: Option<DiffKind>,
    pub origin: Option<ValueOrigin>,
    /// `origin` was inferred from names or from sharing a module, not from configuration or values.
    pub is_origin_guessed: bool,
    /// The source line of `origin`, or else the line that sets the argument or opens the block.
    pub source: Option<Location>,
    /// The change reverts drift that the refresh found. On a [`Change`](super::Change), the object was in the state and
    /// no longer exists.
    pub reverts_drift: bool,
    /// The attribute is part of an entry that is added to or removed from a list with other entries.
    pub is_list_member: bool,
    /// A state may show this attribute with another path or digest, because it is a document or its index changed.
    pub is_inexact: bool,
    /// The normalized fingerprints of a sample of the scalars that a document loses.
    pub removed_values: Vec<Fingerprint>,
    /// The same for the scalars that it gains.
    pub added_values: Vec<Fingerprint>,
    /// On a [`Change`](super::Change), the fingerprint of the resource type and id. It is equal at every address and in
    /// every workspace.
    pub object_fingerprint: Option<Fingerprint>,
}

impl ChangeAnnotations {
    pub(super) fn get_or_default(annotations: &Option<Box<Self>>) -> &Self {
        static DEFAULT: std::sync::LazyLock<ChangeAnnotations> = std::sync::LazyLock::new(ChangeAnnotations::default);
        annotations.as_deref().unwrap_or(&DEFAULT)
    }

    /// Returns `None` if every field has its default. The box keeps the many changes without annotations small.
    pub(super) fn into_boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}
