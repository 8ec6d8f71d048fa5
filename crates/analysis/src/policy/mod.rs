//! The settings that the analysis depends on.

mod mute;
mod text;

use std::num::NonZeroUsize;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use mute::Mute;
pub use text::{Age, Glob, Pattern};

use crate::model::{Cause, Finding};

/// The settings that change what is stored: findings, retained runs and plan links. It serializes to the keys and
/// value syntax of the config file, and deserializes to an equal value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AnalysisSettings {
    pub thresholds: Thresholds,
    pub retention: Retention,
    pub plans: Vec<PlanMapping>,
}

/// Links the plans whose URL matches `pattern` to the workspace `state`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct PlanMapping {
    /// Matched against the plan's URL, with `#unit` appended for a Terragrunt unit.
    pub pattern: Pattern,
    /// The state's URL, with `$1` or `${name}` for the pattern's groups.
    pub state: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    /// The number of consecutive runs with a replacement that makes a resource `recurring`.
    pub recurring: NonZeroUsize,
    /// The number of consecutive runs without a replacement that ends a `recurring` finding.
    pub clear: NonZeroUsize,
    /// A block is `frequent` if it had replacements in this many of the runs in `frequent_window`.
    pub frequent: NonZeroUsize,
    /// The number of latest runs with changes that `frequent` considers.
    pub frequent_window: NonZeroUsize,
    /// The number of consecutive runs with the same update that makes a `perpetual-diff`.
    pub perpetual: NonZeroUsize,
    /// A lock that is held for this long is a `stuck-lock`.
    pub stuck_lock: Age,
    /// A workspace with no run for this long raises no alert.
    pub dormant: Age,
}

impl Default for Thresholds {
    fn default() -> Self {
        let (three, twenty) = (const { NonZeroUsize::new(3).unwrap() }, const { NonZeroUsize::new(20).unwrap() });
        Self {
            recurring: three,
            clear: three,
            frequent: three,
            frequent_window: twenty,
            perpetual: three,
            stuck_lock: Age::from_hours(3),
            dormant: Age::from_days(30),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Older runs are compacted into totals.
    pub age: Age,
    /// The number of latest runs that each workspace keeps regardless of `age`.
    pub runs: usize,
}

impl Default for Retention {
    fn default() -> Self {
        Self { age: Age::from_days(400), runs: 100 }
    }
}

/// The settings that decide whether a finding needs attention.
#[derive(Debug, Clone, Copy)]
pub struct Policy<'a> {
    pub thresholds: &'a Thresholds,
    pub mutes: &'a [Mute],
}

impl<'a> Policy<'a> {
    /// Returns the first unexpired mute that matches the finding. One of its `addresses` must match.
    pub fn find_mute(
        self,
        state: &str,
        addresses: &[&str],
        kind: Finding,
        cause: Option<Cause>,
        now: Timestamp,
    ) -> Option<&'a Mute> {
        self.mutes.iter().find(|mute| mute.matches(state, addresses, kind, cause, now))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn analysis_settings_round_trip_in_config_file_syntax() {
        for (input, expected) in [
            ("2w", "14d"),
            ("1y 1mo", "395d"),
            ("36h", "36h"),
            ("90s", "1m 30s"),
            ("1d 1ns", "24h 1ns"),
            ("7304484d", "7304484d"),
            ("7304483d 1h", "175307593h"),
        ] {
            let plans = json!([{"pattern": r"plans/(?<name>\w+)", "state": "gs://state/${name}.tfstate"}]);
            let settings: AnalysisSettings =
                serde_json::from_value(json!({"retention": {"age": input}, "plans": plans})).unwrap();
            let serialized = serde_json::to_value(&settings).unwrap();
            assert_eq!(serialized["retention"], json!({"age": expected, "runs": 100}));
            assert_eq!(serialized["plans"], plans);
            assert_eq!(serde_json::from_value::<AnalysisSettings>(serialized).unwrap(), settings);
        }
        assert!("7304484d 1h".parse::<Age>().is_err());
    }
}
