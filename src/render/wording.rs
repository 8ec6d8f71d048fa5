//! Formats numbers, times and domain terms in the same way for every human-readable output.

use std::borrow::Borrow;

use jiff::Timestamp;
use tfchurn_analysis::model::{Cause, Finding};
use tfchurn_analysis::summary::{Harm, Outcome, Resource};

/// With thousands separators.
pub fn format_number(value: impl ToString) -> String {
    let mut digits = value.to_string();
    for index in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(index, ',');
    }
    digits
}

/// `1 run` or `2 runs`.
pub fn format_count(value: impl ToString, noun: &str) -> String {
    let value = format_number(value);
    format!("{value} {noun}{}", if value == "1" { "" } else { "s" })
}

/// A replacement count for a table, such as `4`, `3 planned` or `4 + 3 planned`.
pub fn format_replacement_count(confirmed: impl Borrow<u64>, unconfirmed: impl Borrow<u64>) -> String {
    match (*confirmed.borrow(), *unconfirmed.borrow()) {
        (confirmed, 0) => format_number(confirmed),
        (0, unconfirmed) => format!("{} planned", format_number(unconfirmed)),
        (confirmed, unconfirmed) => format!("{} + {} planned", format_number(confirmed), format_number(unconfirmed)),
    }
}

pub fn format_date(time: &Timestamp) -> String {
    time.strftime("%Y-%m-%d").to_string()
}

pub fn format_date_time(time: &Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// The time since `start`, rounded down to its largest unit.
pub fn format_age(start: &Timestamp, now: &Timestamp) -> String {
    match now.duration_since(*start).as_mins() {
        ..1 => "moments".into(),
        minutes @ ..120 => format_count(minutes, "minute"),
        minutes @ ..2880 => format_count(minutes / 60, "hour"),
        minutes => format_count(minutes / 1440, "day"),
    }
}

/// The cause's headline, with its first letter in upper case.
pub fn format_cause(cause: &Cause) -> String {
    let mut letters = cause.get_headline().chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Why a resource that has no finding was replaced. Prefers the cause of an ended fault to that of the edit that fixed it.
pub fn format_past_cause(resource: &Resource) -> String {
    match resource.former_diagnosis.as_ref().filter(|former| !former.intended).and_then(|former| former.cause) {
        Some(former) => format!("Stopped; was {former}"),
        None => resource.diagnosis.cause.as_ref().map(format_cause).unwrap_or_default(),
    }
}

pub fn describe_finding(kind: &Finding) -> &'static str {
    match kind {
        Finding::Recurring => "Replaced run after run",
        Finding::Frequent => "Replaced again and again, on and off",
        Finding::PendingReplacement => "A plan would replace it",
        Finding::PerpetualDiff => "Updated on every run",
        Finding::Drift => "Changed outside Terraform",
        Finding::DefaultServiceAccount => "Runs as the default service account",
        Finding::StuckLock => "Locked for hours",
    }
}

pub fn describe_outcome(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Replaced => "replaced",
        Outcome::Updated => "updated",
        Outcome::Untouched => "untouched",
        Outcome::Skipped => "skipped",
        Outcome::Planned => "planned",
    }
}

pub fn describe_harm(harm: &Harm) -> &'static str {
    match harm {
        Harm::Local => "local only",
        Harm::Outage => "risks an outage",
        Harm::Data => "risks data loss",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_have_separators_and_plurals() {
        let counted = [0, 1, 999, 1000, 1_234_567].map(|value| format_count(value, "run"));
        assert_eq!(counted, ["0 runs", "1 run", "999 runs", "1,000 runs", "1,234,567 runs"]);
    }
}
