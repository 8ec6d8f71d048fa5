//! Queries what the series are made from, and keeps only the resources that can get one.

use std::collections::BinaryHeap;

use jiff::Timestamp;
use tfchurn_analysis::model::Finding;
use tfchurn_analysis::summary::{Summary, Workspace, list_faults};

use crate::config::Settings;
use crate::store::{FleetQuery, ResourceOrder, Store, TopResources};

/// What a partial summary lacks, for the series that count everything.
#[derive(Default)]
pub struct Omitted {
    /// Resources with a replacement or an open finding.
    pub resource_count: usize,
    pub faults: Vec<CountedFinding>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct CountedFinding {
    pub state: String,
    pub kind: Finding,
    pub is_muted: bool,
}

/// A deleted workspace loses its series once it is dormant. Those of preview environments would otherwise accumulate.
pub fn has_series(workspace: &Workspace, settings: &Settings, now: Timestamp) -> bool {
    !workspace.deleted || workspace.last_run_at.is_some() && !workspace.is_dormant(&settings.thresholds, now)
}

/// Loads the arguments of [`super::render_fleet`].
pub async fn load_fleet(store: &Store, settings: &Settings, now: Timestamp) -> anyhow::Result<(Summary, Omitted)> {
    let limit = settings.metrics.max_resources;
    let mut reader = store.read_fleet(FleetQuery::open_faults(&settings.thresholds, now)).await?;
    let (mut workspaces, mut omitted) = (Vec::<Workspace>::new(), Omitted::default());
    // The `limit` worst faults are in the `limit` workspaces whose worst fault is worst. Only those keep resources.
    let mut retained = BinaryHeap::new();
    while let Some(page) = reader.read_page().await? {
        for workspace in page {
            let faults = list_faults(&workspace, settings.get_policy(), now);
            if let Some(worst) = faults.first().filter(|_| has_series(&workspace, settings, now)) {
                let counted = faults.iter().map(|fault| CountedFinding {
                    state: workspace.state.clone(),
                    kind: fault.kind,
                    is_muted: fault.mute.is_some(),
                });
                retained.push((worst.get_rank(), workspaces.len(), counted.collect::<Vec<_>>()));
            }
            workspaces.push(workspace);
            if retained.len() > limit
                && let Some((_, index, counted)) = retained.pop()
            {
                workspaces[index].resources = Vec::new();
                omitted.faults.extend(counted);
            }
        }
    }
    let top = TopResources {
        order: ResourceOrder::StreakThenReplacements,
        limit,
        includes_workspace: &|workspace| has_series(workspace, settings, now),
        includes_resource: None,
    };
    omitted.resource_count = reader.add_top_resources(&mut workspaces, &top).await?;
    Ok((reader.finish(workspaces), omitted))
}
