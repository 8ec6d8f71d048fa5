//! The text of `/metrics`, in the Prometheus exposition format.

mod families;
mod findings;
mod labels;
mod load;
mod resources;
mod sources;
mod workspaces;

use jiff::Timestamp;
use prometheus::TextEncoder;

pub use labels::check_labels;
pub use load::{Omitted, load_fleet};

use tfchurn_analysis::summary::{Fault, Summary, list_faults};

use self::families::Families;
use crate::config::Settings;
use crate::render::WorkspaceNames;

/// Renders the series that come from the database, and so are the same on every replica.
pub fn render_fleet(summary: &Summary, omitted: &Omitted, settings: &Settings, now: Timestamp) -> String {
    let all = summary.workspaces.iter().map(AsRef::as_ref);
    let workspaces: Vec<_> = all.filter(|workspace| load::has_series(workspace, settings, now)).collect();
    let mut faults: Vec<_> =
        workspaces.iter().flat_map(|workspace| list_faults(workspace, settings.get_policy(), now)).collect();
    faults.sort_by_cached_key(Fault::get_rank);

    let names = WorkspaceNames::with_public_links(summary, settings);
    let mut families = Families::default();
    findings::add_series(&mut families, &workspaces, &faults, &omitted.faults, &names, settings, now);
    resources::add_series(&mut families, &workspaces, &faults, omitted.resource_count, settings);
    workspaces::add_series(&mut families, &workspaces, &names, settings, now);
    sources::add_series(&mut families, summary);
    families.finish()
}

/// Renders the series of this process: its version, and those in the default registry.
pub fn render_process() -> String {
    let mut families = Families::default();
    families
        .add_gauge("tfchurn_build_info", "Always 1. The label holds the release of tfchurn.")
        .add_series([("version", env!("CARGO_PKG_VERSION"))], 1);
    let mut text = families.finish();
    TextEncoder.encode_utf8(&prometheus::gather(), &mut text).expect("a registry returns no empty family");
    text
}
