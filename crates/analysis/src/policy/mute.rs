//! Muted findings are still counted, but raise no alert.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::Deserialize;

use super::Glob;
use crate::model::{Cause, Finding};

/// Mutes the findings that match all of `state`, `address`, `kind` and `cause` that are set.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Mute {
    pub state: Option<Glob>,
    pub address: Option<Glob>,
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub kind: Option<Finding>,
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub cause: Option<Cause>,
    pub reason: String,
    /// The last day on which it applies, in UTC.
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub until: Option<Date>,
}

impl Mute {
    /// Whether any of `state`, `address`, `kind` and `cause` is set. If none is, every finding matches.
    pub fn has_matcher(&self) -> bool {
        self.state.is_some() || self.address.is_some() || self.kind.is_some() || self.cause.is_some()
    }

    pub(super) fn matches(
        &self,
        state: &str,
        addresses: &[&str],
        kind: Finding,
        cause: Option<Cause>,
        now: Timestamp,
    ) -> bool {
        self.until.is_none_or(|last_day| Offset::UTC.to_datetime(now).date() <= last_day)
            && self.kind.is_none_or(|expected| expected == kind)
            && self.cause.is_none_or(|expected| Some(expected) == cause)
            && self.state.as_ref().is_none_or(|glob| glob.matches(state))
            && self.address.as_ref().is_none_or(|glob| addresses.iter().any(|address| glob.matches(address)))
    }
}
