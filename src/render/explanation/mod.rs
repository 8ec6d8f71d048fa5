//! The text and Markdown output of `tfchurn explain`. It prints each fault as a [`super::Card`], as `scan` does.

mod cards;
mod markdown;

use console::style;
use itertools::Itertools;
use tfchurn_analysis::explain::{ExplainedPlan, Explanation};

use self::cards::PlanSection;
pub use self::markdown::render_markdown;
use super::escape::escape_control_characters;
use super::terminal::TerminalWriter;

/// Renders the plans for a terminal of `width` columns. The caller prints the problems, which belong on stderr.
pub fn render_text(explanation: &Explanation, width: usize) -> String {
    explanation.plans.iter().map(|plan| render_plan(plan, width)).join("\n")
}

fn render_plan(plan: &ExplainedPlan, width: usize) -> String {
    let (section, mut page) = (PlanSection::new(plan), TerminalWriter::new(width));
    page.add_line(format!("{}: {}", style(escape_control_characters(plan.get_name())).bold(), section.totals));
    section.notices.iter().for_each(|notice| page.add_sentence(notice));
    for (entry, rank) in section.list_cards().zip(1..) {
        page.add_card(rank, &entry.card);
        for (_, hcl) in entry.moved_blocks {
            page.add_line(String::new());
            page.add_code(hcl);
        }
    }
    for sentence in &section.closing_sentences {
        page.add_line(String::new());
        page.add_sentence(sentence);
    }
    page.finish()
}
