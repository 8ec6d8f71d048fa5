//! Whether each source is being read.

use tfchurn_analysis::summary::{Problem, SourceStatus, Summary};

use super::families::{Families, to_unix_seconds};

pub fn add_series(families: &mut Families, summary: &Summary) {
    fn get_labels(status: &SourceStatus) -> [(&str, &str); 1] {
        [("source", &status.source)]
    }
    let count_for_source = |problems: &[Problem], status: &SourceStatus| {
        Some(problems.iter().filter(|problem| problem.source == status.source).count() as u64)
    };
    let sources = &summary.sources;
    families
        .add_gauge("tfchurn_last_success_timestamp_seconds", "When the source was last listed without an error, or 0.")
        .add_each(sources, get_labels, |status| Some(status.last_success_at.map_or(0, to_unix_seconds)));
    families.add_gauge("tfchurn_source_failing", "1 if the source's latest listing failed.").add_each(
        sources,
        get_labels,
        |status| Some(status.error.is_some().into()),
    );
    families.add_gauge("tfchurn_backlog", "Workspaces and other objects that wait to be read.").add_each(
        sources,
        get_labels,
        |status| Some(status.backlog),
    );
    families.add_gauge("tfchurn_unreadable_objects", "Objects that could not be read.").add_each(
        sources,
        get_labels,
        |status| count_for_source(&summary.problems, status),
    );
    families
        .add_gauge("tfchurn_notices", "Things that limit what can be seen, such as a plan that fits no workspace.")
        .add_each(sources, get_labels, |status| count_for_source(&summary.notices, status));
}
