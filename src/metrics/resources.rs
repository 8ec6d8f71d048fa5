//! The series of single resources, up to `metrics.max_resources`.

use std::cmp::Reverse;

use itertools::Itertools;
use tfchurn_analysis::summary::{Fault, Resource, Workspace};

use super::families::Families;
use crate::config::Settings;

/// `faults` has the worst first. `omitted_count` is the number of churning resources that `workspaces` leaves out.
pub fn add_series(
    families: &mut Families,
    workspaces: &[&Workspace],
    faults: &[Fault<'_>],
    omitted_count: usize,
    settings: &Settings,
) {
    let limit = settings.metrics.max_resources;
    let is_churning = |(_, resource): &(&str, &Resource)| resource.has_replacements() || !resource.findings.is_empty();
    let list_churning = || {
        let all = workspaces
            .iter()
            .flat_map(|workspace| workspace.resources.iter().map(|resource| (workspace.state.as_str(), resource)));
        all.filter(is_churning)
    };
    let churning_count = list_churning().count();
    // Every fault's lead goes before any follower, so that one large index shift cannot reach the limit.
    let leads = faults.iter().map(|fault| (fault.workspace.state.as_str(), fault.lead));
    let followers = faults
        .iter()
        .flat_map(|fault| fault.followers.iter().map(|&resource| (fault.workspace.state.as_str(), resource)));
    // The position breaks ties in the same way on every replica and scrape.
    let others = (list_churning().filter(|(_, resource)| resource.findings.is_empty()).enumerate())
        .k_smallest_relaxed_by_key(limit.min(churning_count), |&(position, (_, resource))| {
            (Reverse(resource.streak), Reverse(resource.replacements), position)
        })
        .map(|(_, entry)| entry);
    let exported: Vec<_> = (leads.chain(followers).filter(is_churning).chain(others))
        .unique_by(|&(_, resource)| std::ptr::from_ref(resource))
        .take(limit)
        .map(|(state, resource)| ResourceSeries { state, resource, resource_type: resource.address.resource_type() })
        .collect();

    families
        .add_gauge(
            "tfchurn_omitted_resources",
            "Resources that churn and have no series because of metrics.max_resources.",
        )
        .add_series([], (omitted_count + churning_count - exported.len()) as u64);
    families.add_counter("tfchurn_resource_replacements_total", "Replacements of one resource.").add_each(
        &exported,
        ResourceSeries::get_labels,
        |series| Some(series.resource.replacements),
    );
    families
        .add_lifetime_gauge("tfchurn_resource_lifetime_replacements", "tfchurn_resource_replacements_total")
        .add_each(&exported, ResourceSeries::get_labels, |series| Some(series.resource.replacements));
    families
        .add_gauge(
            "tfchurn_resource_unconfirmed_replacements",
            "Planned replacements that no state or log confirms. Absent at 0.",
        )
        .add_each(&exported, ResourceSeries::get_labels, |series| {
            Some(series.resource.unconfirmed_replacements).filter(|count| *count > 0)
        });
    families
        .add_gauge("tfchurn_resource_replacement_streak", "How many of the latest runs in a row replaced the resource.")
        .add_each(&exported, ResourceSeries::get_labels, |series| Some(series.resource.streak));
}

struct ResourceSeries<'a> {
    state: &'a str,
    resource: &'a Resource,
    resource_type: &'a str,
}

impl ResourceSeries<'_> {
    fn get_labels(&self) -> [(&str, &str); 3] {
        [("state", self.state), ("address", self.resource.address.as_str()), ("type", self.resource_type)]
    }
}
