//! The types that all plan formats are decoded into.

use jiff::Timestamp;
use serde::Serialize;

use crate::config::ModuleFiles;
use crate::{Address, Path, Value};

/// The format of a plan, ordered from the least detailed to the most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlanFormat {
    Stream,
    #[default]
    Text,
    Json,
    Saved,
}

/// Which resources a plan considered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// Every resource. This includes `-destroy`.
    #[default]
    Full,
    /// `-target`, `-exclude`, `-invoke`, deferred changes, or a plan of `terraform test`.
    Targeted,
    RefreshOnly,
}

/// What a plan does to one instance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    /// In either order, and whether the old object is destroyed or forgotten.
    Replace,
    Update,
    Create,
    Delete,
    Forget,
    /// A move and nothing else.
    Move,
    /// An import and nothing else.
    Import,
    /// An action that a newer Terraform release added.
    Other,
}

/// Terraform's `action_reason`: why it replaces or deletes an instance, or defers a read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Tainted,
    Requested,
    CannotUpdate,
    /// `replace_triggered_by`.
    Triggered,
    NotInConfiguration,
    /// The block gained or lost `count` or `for_each`.
    WrongRepetition,
    IndexOutOfRange,
    KeyNotInMap,
    ConfigurationUnknown,
    DependencyPending,
    Other,
}

/// One plan, its apply log, or both.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    pub format: PlanFormat,
    /// The Terragrunt unit or Atlantis project.
    pub unit: Option<String>,
    /// The `gs://` URL of the state, from the backend in a saved plan.
    pub state_url: Option<String>,
    /// The lineage and serial of the state that a saved plan was created from.
    pub prior_state_version: Option<(String, u64)>,
    /// When the plan was created, by Terraform's clock.
    pub created_at: Option<Timestamp>,
    pub scope: Scope,
    /// Planning failed, so `changes` can be incomplete. If `apply` is `None`, the command can have been a plan or an
    /// apply.
    pub errored: bool,
    /// The text starts or ends inside the plan, or a line that may belong to the plan was discarded.
    pub is_truncated: bool,
    /// This is an apply log that does not repeat its plan, so `changes` is not meaningful.
    pub is_log_only: bool,
    /// The changes to managed instances, sorted by address. Excludes no-ops and deposed objects.
    pub changes: Vec<Change>,
    /// The addresses whose deposed objects the plan destroys, sorted and unique. A stream has no deposed keys, so it
    /// lists only the addresses at which it also reports a current object.
    pub deposed: Vec<Address>,
    /// Data sources that will be read during apply.
    pub deferred_reads: Vec<(Address, Option<Reason>)>,
    /// What the refresh found: `Update` or `Delete`, from the state's value to the real one.
    pub drift: Vec<Change>,
    /// The managed instances in the state before the refresh, with their ids, sorted by address. Text and streams can
    /// omit some.
    pub prior_instances: Vec<(Address, Value)>,
    /// The attributes of the unchanged indexed instances of each block that has an update or a replacement, sorted by
    /// address and with sensitive values masked. Only saved and JSON plans have them.
    pub unchanged_instances: Vec<(Address, Value)>,
    pub apply: Option<ApplyLog>,
    /// The configuration in a saved plan.
    pub modules: Vec<ModuleFiles>,
    /// The resources and data sources that the arguments of each changed block refer to. Only JSON plans have them.
    pub references: Vec<Reference>,
    /// The root variables of a saved or JSON plan, as a map.
    pub variables: Value,
}

/// The planned change to one instance, or its drift.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub address: Address,
    pub action: Action,
    pub reason: Option<Reason>,
    pub moved_from: Option<Address>,
    /// The replacement forgets the old object and does not destroy it (`destroy = false`). Streams do not report this.
    pub keeps_object: bool,
    /// A map, or `Null`. Text plans give the attributes that they print, and streams none.
    pub before: Value,
    pub after: Value,
    /// The paths that force replacement. A path is often an ancestor of the value that differs.
    pub replace_paths: Vec<Path>,
    /// The paths that are marked sensitive. Map keys below them are also secret.
    pub sensitive_paths: Vec<Path>,
    /// The paths that a text plan marks as changed without showing a difference, so that only whitespace differs.
    pub reformatted_paths: Vec<Path>,
}

/// A reference from an argument of one configuration block to another block.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    /// The referring block, in the format of [`Address::block`].
    pub from: String,
    /// The top-level argument or block.
    pub argument: String,
    /// The referenced block, resolved through module inputs and outputs.
    pub to: String,
}

/// What a log shows of an apply.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ApplyLog {
    /// The first and last times in a `-json` stream.
    pub time_range: Option<(Timestamp, Timestamp)>,
    /// The log contains `Apply complete!` or `Destroy complete!`.
    pub succeeded: bool,
    /// The plan was not approved, so nothing was applied.
    pub declined: bool,
    /// The steps that completed on managed resources, in order.
    pub completed: Vec<CompletedStep>,
}

/// One completed step of an apply.
#[derive(Debug, Clone, PartialEq)]
pub struct CompletedStep {
    pub address: Address,
    /// `Create`, `Update` or `Delete`. Deletes that the log marks as deposed are left out.
    pub action: Action,
    /// The `id` of the object that was created, updated or deleted, or `Null`.
    pub id: Value,
}
