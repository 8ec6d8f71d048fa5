//! A change to one resource instance, either planned or found by comparing two states.

use std::sync::Arc;

use tfchurn_formats::Address;
use tfchurn_formats::plan::{Action, Reason};

use super::{ChangeAnnotations, DiffKind, Fingerprint, ValueClass, ValueDigest, roles};

/// An attribute's value before or after a change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Side {
    /// Missing, null or empty.
    #[default]
    Absent,
    /// Not known until apply.
    Unknown,
    /// The plan does not show it, for example because it is sensitive.
    Hidden,
    Known(ValueDigest),
}

impl Side {
    pub fn get_digest(self) -> Option<ValueDigest> {
        if let Self::Known(digest) = self { Some(digest) } else { None }
    }

    pub fn get_class(self) -> ValueClass {
        self.get_digest().map_or(ValueClass::Plain, |digest| digest.class)
    }

    /// Whether the value is absent, `false` or zero. Providers report these for a field that the API omits.
    pub fn is_absent_or_zero(self) -> bool {
        self == Self::Absent || self.get_class() == ValueClass::Zero
    }
}

/// A change to one scalar, or to a collection that is sensitive, unknown or too large to expand.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AttributeChange {
    /// A formatted [`tfchurn_formats::Path`]. It never extends below a path that is marked sensitive.
    pub path: Arc<str>,
    pub before: Side,
    pub after: Side,
    /// The plan marks this attribute as forcing replacement. Always false for a change found in states.
    pub forces_replacement: bool,
    /// `None` for a change found in states.
    pub annotations: Option<Box<ChangeAnnotations>>,
}

impl AttributeChange {
    pub fn get_annotations(&self) -> &ChangeAnnotations {
        ChangeAnnotations::get_or_default(&self.annotations)
    }

    /// Whether applying this planned change must alter the state: both values are known and not equivalent, and the
    /// change does not just revert drift.
    pub fn is_visible_in_state(&self) -> bool {
        let annotations = self.get_annotations();
        let differs = |old: ValueDigest, new: ValueDigest| {
            old.normalized != new.normalized
                || old.exact != new.exact && matches!(annotations.diff_kind, Some(DiffKind::Differs(_)))
        };
        matches!((self.before, self.after), (Side::Known(old), Side::Known(new)) if differs(old, new))
            && !matches!(annotations.diff_kind, Some(DiffKind::Equivalent(_)))
            && !annotations.reverts_drift
            && !annotations.is_inexact
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub address: Address,
    pub action: Action,
    /// States can show only [`Reason::Tainted`].
    pub reason: Option<Reason>,
    pub moved_from: Option<Address>,
    /// The replacement forgets the old object and does not destroy it (`destroy = false`). Only plans report this.
    pub keeps_object: bool,
    /// The [instance fingerprint](super::FingerprintKey::compute_instance_fingerprint) of the object before the change.
    pub instance_fingerprint: Option<Fingerprint>,
    /// For an update or a replacement, the attributes that differ. States also show computed ones, such as `id`. For a
    /// planned create or delete, a sample of the object's attributes.
    pub attributes: Vec<AttributeChange>,
    /// The blocks that a replaced or updated resource depends on. Only states record these.
    pub dependencies: Vec<Arc<str>>,
    /// `None` for a change found in states.
    pub annotations: Option<Box<ChangeAnnotations>>,
}

impl Change {
    pub fn new(address: Address, action: Action) -> Self {
        Self {
            address,
            action,
            reason: None,
            moved_from: None,
            keeps_object: false,
            instance_fingerprint: None,
            attributes: Vec::new(),
            dependencies: Vec::new(),
            annotations: None,
        }
    }

    pub fn get_annotations(&self) -> &ChangeAnnotations {
        ChangeAnnotations::get_or_default(&self.annotations)
    }

    /// Finds the change at `address`. `changes` must be sorted by address.
    pub fn find_by_address<'a>(changes: &'a [Self], address: &Address) -> Option<&'a Self> {
        changes.binary_search_by(|change| change.address.cmp(address)).ok().map(|index| &changes[index])
    }

    /// Whether the plan reverts a change made outside Terraform, which includes creating a deleted object again.
    pub fn reverts_drift(&self) -> bool {
        self.get_annotations().reverts_drift && !roles::is_rotating_type(self.address.resource_type())
            || self.attributes.iter().any(|attribute| attribute.get_annotations().reverts_drift)
    }
}
