//! The terms that every other module shares.

use serde::{Deserialize, Serialize};

/// A condition that holds for a resource or a workspace. The most severe kind sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::EnumIter, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Finding {
    Recurring,
    Frequent,
    PendingReplacement,
    PerpetualDiff,
    Drift,
    DefaultServiceAccount,
    StuckLock,
}

impl Finding {
    /// Whether the finding is about changes that repeat across runs. Only such findings form cascades.
    pub fn is_repeating(self) -> bool {
        matches!(self, Self::Recurring | Self::Frequent | Self::PerpetualDiff)
    }

    /// Whether the finding is about replacements, past or planned.
    pub fn is_replacement(self) -> bool {
        matches!(self, Self::Recurring | Self::Frequent | Self::PendingReplacement)
    }
}

/// Why a resource is replaced or updated. Each variant has one rule in `diagnose::causes`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::EnumIter, strum::IntoStaticStr, strum::EnumCount)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    NormalisedValue,
    ServerDefault,
    VolatileValue,
    MachineDependent,
    DeferredData,
    NeverSticks,
    OwnerFight,
    ExternalDrift,
    IndexShift,
    ConfigChange,
    KeyRename,
    Cascade,
    Tainted,
    DeletedOutside,
    Requested,
}
