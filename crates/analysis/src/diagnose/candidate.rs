//! A changed attribute that may be the reason for a resource's change.

use std::ops::Deref;
use std::sync::Arc;

use super::attribute_history::AttributeHistory;
use crate::facts::{AttributeChange, DiffKind, Side, ValueClass, ValueOrigin, roles};

/// An [`AttributeChange`], to which it dereferences, with its history.
pub struct CandidateAttribute<'s> {
    attribute: &'s AttributeChange,
    pub diff_kind: Option<DiffKind>,
    pub history: AttributeHistory,
}

impl Deref for CandidateAttribute<'_> {
    type Target = AttributeChange;

    fn deref(&self) -> &AttributeChange {
        self.attribute
    }
}

impl<'s> CandidateAttribute<'s> {
    pub fn new(attribute: &'s AttributeChange, diff_kind: Option<DiffKind>, history: AttributeHistory) -> Self {
        Self { attribute, diff_kind, history }
    }

    pub fn get_origin(&self) -> Option<&ValueOrigin> {
        self.get_annotations().origin.as_ref()
    }

    /// If the old and new values differ in meaning, returns the class of the part that differs.
    pub fn get_diff_class(&self) -> Option<ValueClass> {
        if let Some(DiffKind::Differs(class)) = self.diff_kind { Some(class) } else { None }
    }

    /// Returns the path to show to users: the list's path for an entry that is added or removed, otherwise `path`.
    pub fn get_display_path(&self) -> Arc<str> {
        let list_path =
            self.path.rsplit_once('[').filter(|_| self.get_annotations().is_list_member && !self.path.ends_with("\"]"));
        list_path.map_or_else(|| self.path.clone(), |(list_path, _)| list_path.into())
    }

    /// Whether the value, or a part of a document, is removed and nothing is added.
    pub fn is_removal(&self) -> bool {
        self.after == Side::Absent && self.before != Side::Absent || self.diff_kind == Some(DiffKind::EntriesRemoved)
    }

    /// Whether the value, or a part of a document, is added and nothing is removed.
    pub fn is_addition(&self) -> bool {
        self.before == Side::Absent && !matches!(self.after, Side::Absent | Side::Unknown)
            || self.diff_kind == Some(DiffKind::EntriesAdded)
    }

    /// Whether the value changes in meaning, and the change neither repeats an earlier one nor undoes drift.
    pub fn is_edit(&self) -> bool {
        self.get_diff_class().is_some()
            && !self.history.was_new_value_applied
            && self.history.revert_count < 2
            && !self.get_annotations().reverts_drift
    }

    /// Whether it is a content hash that was new in every run. Frequent edits and a non-reproducible build both cause
    /// that, so neither `config-change` nor `volatile-value` applies.
    pub fn is_unstable_hash(&self) -> bool {
        roles::path_contains_word(&self.path, "hash md sha etag checksum code content source")
            && self.get_diff_class() == Some(ValueClass::Hash)
            && self.history.new_value_streak > 2
            && !self.history.had_clean_run
            && !self.history.may_have_had_clean_run
    }

    /// Whether the value is a token, or is a trigger with the name of a credential.
    pub fn is_credential(&self) -> bool {
        let is_metadata = roles::path_contains_word(&self.path, "id name arn version ttl length");
        self.get_diff_class() == Some(ValueClass::Token)
            || roles::is_trigger(&self.path)
                && roles::is_credential_attribute(&self.path)
                && !is_metadata
                && !matches!(self.before.get_class(), ValueClass::Hash | ValueClass::Time)
    }
}
