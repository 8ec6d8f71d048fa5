//! Evidence about one attribute.

use std::sync::Arc;

use derive_more::Display;
use tfchurn_formats::Address;
use tfchurn_formats::plan::Action;

use super::Evidence;
use crate::facts::{Normalization, ValueClass};

/// The rest of a sentence that starts with an attribute path, grouped by the rule that produces it.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub enum AttributeEvidence {
    // Added to any diagnosis of a replacement.
    #[display("looks like a credential, and sits in state and plans in clear.")]
    Credential,

    // No rule matches.
    #[display("changed in the same run.")]
    ChangedInSameRun,
    #[display("is unknown until apply.")]
    UnknownUntilApply,
    #[display("shows that the content changed.")]
    ContentChanged,
    #[display("changes, and the plan's text hides how.")]
    HiddenChange,
    #[display("is added.")]
    Added,
    #[display("is removed.")]
    Removed,
    #[display("changes.")]
    Changed,

    // cascade
    #[display("comes from `{_0}`, which is {}.", describe_action(*_1))]
    ComesFrom(Address, Action),
    #[display("seems to come from `{_0}`, which is {}.", describe_action(*_1))]
    SeemsToComeFrom(Address, Action),
    #[display("took its new value from `{_0}`, which changed in the same run.")]
    TookValueFrom(Address),

    // config-change
    #[display("now refers to `{_0}`, which is new.")]
    RefersToNewResource(Address),
    #[display("gains a value.")]
    GainsValue,
    #[display("loses a value.")]
    LosesValue,
    #[display("is given a different value.")]
    Edited,

    // deferred-data
    #[display("comes from `{_0}`, which is not read until apply.")]
    ComesFromDeferredRead(Address),
    #[display("becomes unknown, and `{_0}` is not read until apply.")]
    UnknownNearDeferredRead(Address),

    // external-drift
    #[display("was changed outside Terraform, and the plan changes it back.")]
    ChangedOutside,

    // machine-dependent
    #[display("differs only in carriage returns.")]
    DiffersInCarriageReturns,
    #[display("is made from `{_0}`, which differs from one machine to the next.")]
    MachineExpression(String),
    #[display("names the same file under another root folder.")]
    DiffersInRootDirectory,
    #[display("goes back to a value that it had before, as when two machines take turns.")]
    ReturnsToEarlierValue,

    // never-sticks
    #[display("is missing again after an apply that set it.")]
    MissingAfterApply,
    #[display("has another value again after an apply that set it.")]
    OverriddenAfterApply,

    // normalised-value
    #[display("{}.", describe_normalization(*_0))]
    Normalized(Normalization),
    #[display("is read back as the same other text each time it is set.")]
    ReadBackDifferently,

    // owner-fight
    #[display("goes back and forth between the same values, as when two configurations take turns.")]
    Alternates,

    // server-default
    #[display("differs only in keys that the configuration leaves out.")]
    UnconfiguredKeys,
    #[display("has a value that the configuration leaves out.")]
    UnconfiguredValue,

    // volatile-value
    #[display("is made from `{_0}()`, which is new on every run.")]
    VolatileFunction(String),
    #[display("holds {} that was new in each of {run_count} runs in a row.", describe_class(*class))]
    NewInEachRun { class: ValueClass, run_count: usize },
    #[display("holds {} that is made anew during apply.", describe_class(*_0))]
    GeneratedDuringApply(ValueClass),
    #[display("differs only in {}.", describe_class(*_0))]
    DiffersOnlyIn(ValueClass),
}

impl AttributeEvidence {
    /// Completes the evidence with the `path` of its attribute.
    pub fn with_path(self, path: &Arc<str>) -> Evidence {
        Evidence::Attribute(path.clone(), self)
    }
}

fn describe_action(action: Action) -> &'static str {
    match action {
        Action::Replace => "replaced",
        Action::Update => "updated",
        _ => "created again",
    }
}

fn describe_class(class: ValueClass) -> &'static str {
    match class {
        ValueClass::Time | ValueClass::Date => "a time",
        ValueClass::Uuid => "a UUID",
        ValueClass::Token => "a token",
        ValueClass::Build => "a build number",
        ValueClass::Hash => "a hash",
        _ => "a value",
    }
}

fn describe_normalization(normalization: Normalization) -> &'static str {
    match normalization {
        Normalization::Whitespace => "differs only in whitespace",
        Normalization::Case => "differs only in letter case",
        Normalization::Json => "is the same JSON in another layout or order",
        Normalization::Order => "has the same entries in another order",
        Normalization::Notation => "is the same value in another notation",
        Normalization::Qualification => "names the same thing by a longer and a shorter path",
        Normalization::ProjectNumber => "differs only in naming a project by number or by id",
        Normalization::Alias => "is an alias in the configuration, and what it resolves to in state",
    }
}
