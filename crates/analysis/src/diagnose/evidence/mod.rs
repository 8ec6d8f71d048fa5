//! The reasons for a diagnosis, as data. `Display` renders each as one sentence, with names in backticks.
//!
//! Evidence holds attribute paths, addresses, source lines and counts. It never holds an attribute value.

mod account;
mod attribute;
pub(super) mod json;

use std::sync::Arc;

use derive_more::Display;
use tfchurn_formats::Address;

pub use self::account::AccountLoss;
pub use self::attribute::AttributeEvidence;
use crate::facts::observations::Workload;

/// One reason for a diagnosis. The variants are grouped by the rule that produces them.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub enum Evidence {
    /// A sentence whose subject is the attribute at this path.
    #[display("`{_0}` {_1}")]
    Attribute(Arc<str>, AttributeEvidence),
    /// Like `Attribute`, directly after another sentence with the same subject.
    #[display("It {_1}")]
    SameAttribute(Arc<str>, AttributeEvidence),
    /// Evidence that was rendered earlier, and read back from the database or from a server.
    #[display("{sentence}")]
    Recorded { sentence: String, attribute: Option<String> },

    // Shared by several rules.
    #[display("The same change is back after an apply.")]
    RepeatedOnce,
    #[display("The same change is back after each of {apply_count} applies.")]
    Repeated { apply_count: usize },
    #[display("It has been edited since, but the fault holds until a run leaves the resource alone.")]
    EditedSince,

    // cascade
    #[display("Its `replace_triggered_by` names `{_0}`, which changes.")]
    TriggeredBy(Address),
    #[display("Something in its `replace_triggered_by` changes.")]
    TriggeredByUnknown,
    #[display("It depends on `{_0}`, which changed in the same run.")]
    DependencyChanged(Address),
    #[display("The chain starts at `{_0}`.")]
    CascadeRoot(Address),

    // config-change
    #[display("Its rotation period has ended.")]
    RotationEnded,
    #[display("It is new in the configuration.")]
    Created,
    #[display("It is no longer wanted.")]
    Deleted,
    #[display("It leaves the state, and is not destroyed.")]
    Forgotten,
    #[display("It moves to a new address.")]
    Moved,
    #[display("It is imported.")]
    Imported,
    #[display("A full run in between left it alone, so it does not change by itself.")]
    CleanRunBetween,
    #[display("The next plan left it alone.")]
    CleanRunAfter,
    #[display("The plan before left it alone.")]
    CleanRunBefore,

    // deferred-data
    #[display("Its value was the same in {run_count} runs in a row.")]
    SameValueStreak { run_count: usize },

    // deleted-outside
    #[display("It was in state, and the refresh found it gone.")]
    MissingOnRefresh,
    #[display("It is created again, although no run destroyed it.")]
    CreatedWithoutDestroy,
    #[display("It was gone in {run_count} runs in a row.")]
    MissingStreak { run_count: usize },

    // external-drift
    #[display("Runs set `{path}` to the same target from different starting values.")]
    VaryingOldValue { path: Arc<str> },
    #[display("An earlier apply made this change to `{path}`, and it has been undone since.")]
    UndoneSinceApply { path: Arc<str> },
    #[display("An entry of `{path}` is back after an apply removed it, and no resource here adds it.")]
    UnmanagedEntry { path: Arc<str> },

    // index-shift
    #[display("The new `{path}` of `[{index}]` equals the old value of `[{other_index}]`.")]
    ValueFromIndex { path: Arc<str>, index: u64, other_index: u64 },
    #[display("The old `{path}` of `[{index}]` becomes that of `[{other_index}]`.")]
    ValueToIndex { path: Arc<str>, index: u64, other_index: u64 },
    #[display("It is created at the end of a list whose entries moved up.")]
    CreatedByShift,
    #[display("It is destroyed at the end of a list whose entries moved down.")]
    DeletedByShift,
    #[display("{instance_count} instances shift together.")]
    ShiftSize { instance_count: usize },

    // key-rename
    #[display("`{old}` is destroyed and `{new}` is created with the same identifying values.")]
    Renamed { old: Address, new: Address },

    // machine-dependent
    #[display("It changed in {run_count} runs in a row.")]
    ChangeStreak { run_count: usize },

    // owner-fight
    #[display("`{workspace}` holds the same cloud object and changes it too.")]
    SharedWithWorkspace { workspace: String },
    #[display("This run undoes that change to `{path}`.")]
    UndoesOtherOwner { path: Arc<str> },
    #[display("Another plan changes `{path}` of the same cloud object the other way, as `{other}`.")]
    ReversedByPlan { path: Arc<str>, other: Address },
    #[display("It removes an entry of `{path}` that `{other}` adds.")]
    RemovesEntry { path: Arc<str>, other: Address },
    #[display("It adds back an entry that `{other}` removes.")]
    RestoresEntry { other: Address },

    // requested
    #[display("The plan was made with `-replace` for it.")]
    Requested,
    #[display("So were {run_count} runs in a row.")]
    RequestedStreak { run_count: usize },

    // server-default
    #[display("It was created without `{path}`, and now has a value there to remove.")]
    CreatedWithout { path: Arc<str> },

    // tainted
    #[display("It is marked as tainted, by a failed create or by `terraform taint`.")]
    Tainted,
    #[display("It was tainted in {run_count} runs in a row, so creation keeps failing.")]
    TaintedStreak { run_count: usize },

    // volatile-value
    #[display("It was new in each of {run_count} runs in a row.")]
    NewValueStreak { run_count: usize },

    // The check default-service-account.
    #[display(
        "{} as the default Compute Engine account, which often has Editor on the project.",
        account::describe_workload(*_0)
    )]
    RunsAsDefaultAccount(Workload),
    #[display("A custom account is passed in at {passed_at}, but {loss}.")]
    AccountLost { passed_at: String, loss: Box<AccountLoss> },
}

impl Evidence {
    /// Returns the path of the attribute that this evidence is about.
    pub fn get_attribute(&self) -> Option<&str> {
        match self {
            Self::Attribute(path, _)
            | Self::SameAttribute(path, _)
            | Self::VaryingOldValue { path }
            | Self::UndoneSinceApply { path }
            | Self::UnmanagedEntry { path }
            | Self::ValueFromIndex { path, .. }
            | Self::ValueToIndex { path, .. }
            | Self::UndoesOtherOwner { path }
            | Self::ReversedByPlan { path, .. }
            | Self::RemovesEntry { path, .. }
            | Self::CreatedWithout { path } => Some(path),
            Self::Recorded { attribute, .. } => attribute.as_deref(),
            _ => None,
        }
    }

    /// Returns the resource that this evidence names as the previous one in a cascade.
    pub(super) fn get_upstream(&self) -> Option<&Address> {
        use AttributeEvidence::{ComesFrom, SeemsToComeFrom, TookValueFrom};
        match self {
            Self::TriggeredBy(upstream)
            | Self::DependencyChanged(upstream)
            | Self::Attribute(_, ComesFrom(upstream, _) | SeemsToComeFrom(upstream, _) | TookValueFrom(upstream)) => {
                Some(upstream)
            }
            _ => None,
        }
    }
}
