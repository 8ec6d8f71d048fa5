//! Human-readable output: the terminal and Markdown formats, and the parts that the pages and the report share.

mod card;
mod columns;
pub mod escape;
pub mod explanation;
mod headline;
pub mod html;
pub mod markdown;
pub mod names;
mod overview;
mod table;
mod terminal;
pub mod wording;

pub use card::{Card, Occurrence};
pub use headline::{Coverage, FaultCounts, Headline};
pub use markdown::render_markdown;
pub use names::WorkspaceNames;
pub use overview::{Overview, StuckLock, list_limitations, remove_duplicate_pending};
pub use table::render_table;

use tfchurn_analysis::summary::Outcome;

/// The most items that are shown of a list that needs no action.
pub const MAX_LIST_ITEMS: usize = 10;

/// The shapes differ, so that a row of them is readable without colour.
fn get_outcome_symbol(outcome: Outcome) -> char {
    match outcome {
        Outcome::Replaced => '■',
        Outcome::Updated => '□',
        Outcome::Untouched => '·',
        Outcome::Skipped => '?',
        Outcome::Planned => '▣',
    }
}

fn format_legend() -> String {
    let outcomes = [Outcome::Replaced, Outcome::Planned, Outcome::Updated, Outcome::Untouched, Outcome::Skipped];
    let keys =
        outcomes.map(|outcome| format!("{} {}", get_outcome_symbol(outcome), wording::describe_outcome(&outcome)));
    format!("{}, oldest first. +N: other resources in the fault.", keys.join("  "))
}
