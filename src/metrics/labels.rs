//! Labels such as `team`, taken from a state's URL by the `labels` setting.

use std::collections::BTreeMap;

use anyhow::ensure;

use crate::config::Settings;

/// Names that `tfchurn_workspace_info`, the alerts or Prometheus itself already use.
const RESERVED_NAMES: [&str; 11] =
    ["state", "url", "dormant", "deleted", "address", "kind", "resource", "severity", "alertname", "job", "instance"];

/// Labels that Google's managed Prometheus sets to the location of the scraped pod, each with the name under which the
/// workspace's value is exported as well.
const MANAGED_PROMETHEUS_ALIASES: [(&str, &str); 4] = [
    ("cluster", "workspace_cluster"),
    ("location", "workspace_location"),
    ("namespace", "workspace_namespace"),
    ("project_id", "workspace_project_id"),
];

/// Rejects label patterns whose groups are not usable as label names.
pub fn check_labels(settings: &Settings) -> anyhow::Result<()> {
    for pattern in settings.labels.iter().map(|pattern| &pattern.0) {
        let mut names = pattern.capture_names().flatten().peekable();
        ensure!(names.peek().is_some(), "labels: `{pattern}` has no named group, such as (?<team>[^/]+)");
        for name in names {
            ensure!(
                name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') && !name.starts_with("__"),
                "labels: `{name}` is not a label name: use ASCII letters, digits and `_`, and do not start with `__`"
            );
            ensure!(
                !RESERVED_NAMES.contains(&name),
                "labels: tfchurn or Prometheus already uses `{name}`: rename the group"
            );
            if let Some((_, alias)) = MANAGED_PROMETHEUS_ALIASES.iter().find(|(reserved, _)| *reserved == name) {
                tracing::warn!("labels: Google's managed Prometheus reserves `{name}`: use the label `{alias}` there");
            }
        }
    }
    Ok(())
}

/// Returns the named groups that the `labels` patterns capture in `state`.
/// Where several patterns give one name a value, the first wins.
pub fn extract_labels<'a>(state: &'a str, settings: &'a Settings) -> BTreeMap<&'a str, &'a str> {
    let mut labels = BTreeMap::new();
    for pattern in settings.labels.iter().map(|pattern| &pattern.0) {
        let Some(groups) = pattern.captures(state) else { continue };
        for name in pattern.capture_names().flatten() {
            if let Some(group) = groups.name(name).filter(|group| !group.is_empty()) {
                labels.entry(name).or_insert(group.as_str());
            }
        }
    }
    for (reserved, alias) in MANAGED_PROMETHEUS_ALIASES {
        if let Some(&value) = labels.get(reserved) {
            labels.entry(alias).or_insert(value);
        }
    }
    labels
}
