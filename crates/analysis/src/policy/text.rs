//! Setting values that are parsed from text, in a flag or in the config file.

use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// A positive duration, such as `90s`, `12h`, `30d` or `2w`. A month is 30 days and a year is 365.
#[derive(Debug, Clone, Copy, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct Age(pub SignedDuration);

impl Age {
    /// The most that `jiff::Span` parses in one unit, so every accepted value parses again after formatting.
    const MAX: Self = Self::from_days(7_304_484);

    pub const fn from_hours(hours: i64) -> Self {
        Self(SignedDuration::from_hours(hours))
    }

    pub const fn from_days(days: i64) -> Self {
        Self::from_hours(24 * days)
    }

    pub fn as_millis(self) -> i64 {
        self.0.as_millis().try_into().unwrap_or(i64::MAX)
    }

    pub fn to_duration(self) -> std::time::Duration {
        self.0.unsigned_abs()
    }
}

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = text.parse::<Span>().ok().and_then(|span| {
            let days = i64::from(span.get_years()) * 365 + i64::from(span.get_months()) * 30;
            span.years(0)
                .months(0)
                .to_duration(SpanRelativeTo::days_are_24_hours())
                .ok()?
                .checked_add(Self::from_days(days).0)
        });
        duration
            .filter(|duration| duration.is_positive() && *duration <= Self::MAX.0)
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a length of time such as 90s, 5m, 12h, 30d or 2w"))
    }
}

/// Formats a whole number of days as `30d`, and any other duration as `36h` or `1m 30s`.
impl fmt::Display for Age {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = self.0.as_hours() / 24;
        if *self == Self::from_days(days) { write!(formatter, "{days}d") } else { write!(formatter, "{:#}", self.0) }
    }
}

/// `*` matches any text, including slashes, and `?` one character. Brackets are literal, because addresses contain
/// them.
#[derive(Debug, Clone, DeserializeFromStr)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct Glob(globset::GlobMatcher);

impl Glob {
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl FromStr for Glob {
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, globset::Error> {
        let escaped = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
        Ok(Self(globset::GlobBuilder::new(&escaped).backslash_escape(true).build()?.compile_matcher()))
    }
}

/// A regular expression. Two patterns are equal if their source text is.
#[derive(Debug, Clone, derive_more::Display, SerializeDisplay, DeserializeFromStr)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct Pattern(pub regex::Regex);

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Eq for Pattern {}

impl FromStr for Pattern {
    type Err = regex::Error;

    fn from_str(text: &str) -> Result<Self, regex::Error> {
        text.parse().map(Self)
    }
}
