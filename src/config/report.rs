//! The report's schedule and mail recipients.

use std::str::FromStr;

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use lettre::message::Mailbox;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_with::DeserializeFromStr;

use super::Age;

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ReportSettings {
    #[cfg_attr(test, schemars(with = "String"))]
    #[serde(deserialize_with = "deserialize_schedule")]
    pub schedule: Cron,
    #[cfg_attr(test, schemars(with = "String"))]
    #[serde(deserialize_with = "deserialize_time_zone")]
    pub time_zone: TimeZone,
    pub mail_from: Option<MailAddress>,
    pub mail_to: Vec<MailAddress>,
}

impl Default for ReportSettings {
    fn default() -> Self {
        let schedule = "0 9 * * MON".parse().expect("the default schedule is valid");
        Self { schedule, time_zone: TimeZone::UTC, mail_from: None, mail_to: Vec::new() }
    }
}

impl ReportSettings {
    /// Returns the start and end of the latest reporting period that ends at or before `now`.
    pub fn get_last_period(&self, now: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let find_previous = |time: Timestamp, inclusive| {
            let time = Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.time_zone.clone());
            Some(self.schedule.find_previous_occurrence(&time, inclusive).ok()?.timestamp())
        };
        let end = find_previous(now, true)?;
        Some((find_previous(end, false).unwrap_or(end - Age::from_days(7).0), end))
    }
}

fn deserialize_schedule<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Cron, D::Error> {
    let text = String::deserialize(deserializer)?;
    let build_error =
        |reason: String| D::Error::custom(format!("{text:?} is not a cron schedule such as \"0 9 * * MON\": {reason}"));
    let cron = text.parse::<Cron>().map_err(|error| build_error(error.to_string()))?;
    let start = Timestamp::UNIX_EPOCH.to_zoned_datetime(Offset::UTC.to_time_zone());
    cron.find_next_occurrence(&start, true).map_err(|_| build_error("that time never comes".into()))?;
    Ok(cron)
}

fn deserialize_time_zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeZone, D::Error> {
    let name = String::deserialize(deserializer)?;
    TimeZone::get(&name).map_err(|_| D::Error::custom(format!("{name:?} is not a time zone such as Europe/Berlin")))
}

#[derive(Debug, Clone, DeserializeFromStr)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct MailAddress(pub Mailbox);

impl FromStr for MailAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The error omits `text`, which may be an SMTP URL with a password under the wrong key.
        text.parse().map(Self).map_err(|_| "expected one mail address, such as team@example.com")
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Settings;

    #[test]
    fn a_period_ends_at_the_same_local_time_across_a_clock_change() {
        let report = Settings::parse("report: {time_zone: Europe/Berlin}").unwrap().report;
        for now in ["2026-03-30T07:00:00.5Z", "2026-04-06T06:59:59.9Z"] {
            let (start, end) = report.get_last_period(now.parse().unwrap()).unwrap();
            assert_eq!(format!("{start} {end}"), "2026-03-23T08:00:00Z 2026-03-30T07:00:00Z");
        }
    }

    #[test]
    fn invalid_settings_are_rejected_at_load() {
        for (setting, expected) in [
            ("schedule: weekly", "not a cron schedule"),
            ("schedule: 0 9 31 2 *", "never comes"),
            ("time_zone: Berlin", "not a time zone"),
            ("mail_to: [team]", "one mail address"),
        ] {
            let error = Settings::parse(&format!("report:\n  {setting}")).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
