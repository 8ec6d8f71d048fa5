//! Reports where a workspace's counts may be too low although every listed object was read.

use super::checkpoint::RunTotals;
use super::to_timestamp;
use crate::summary::WorkspaceNotice;

/// Only the newest unmatched logs are named, or a pipeline that always uploads late would hide the other notices.
pub const MAX_UNMATCHED_LOGS: usize = 10;

/// `state` is the URL of the workspace's state.
pub fn list_notices(totals: &RunTotals, state: &str) -> Vec<WorkspaceNotice> {
    let gap_notice = totals.last_gap.as_ref().map(|gap| {
        let serials = match (gap.first_serial, gap.last_serial) {
            (first, last) if first == last => format!("serial {first} was"),
            (first, last) => format!("serials {first} to {last} were"),
        };
        let earlier = match totals.gap_count - 1 {
            0 => String::new(),
            1 => " There is 1 earlier gap.".into(),
            gap_count => format!(" There are {gap_count} earlier gaps."),
        };
        let message = format!(
            "{serials} never read, so counts may be low, and the runs between {:.0} and {:.0} are passed over.\
             {earlier} Check that object versioning is on, and that no lifecycle rule deletes versions between two \
             passes",
            to_timestamp(gap.start),
            to_timestamp(gap.end)
        );
        WorkspaceNotice { object: state.to_owned(), message }
    });
    let log_notices = totals.unmatched_logs.iter().rev().map(|url| {
        let message = format!(
            "this log shows replacements in {state}, but it cannot be matched to one run, so they are not counted \
             from it. Upload each log before the next apply, or use `apply -json`, which records times"
        );
        WorkspaceNotice { object: url.clone(), message }
    });
    gap_notice.into_iter().chain(log_notices).collect()
}
