//! An explanation as a pull request comment.

use itertools::Itertools;
use tfchurn_analysis::explain::{Explanation, StateVersion};

use super::cards::{PlanCard, PlanSection};
use crate::render::escape::{self, format_code_block, format_code_span, format_sentence};
use crate::render::markdown::MarkdownWriter;

/// GitHub accepts 65,536 characters in a comment. This leaves room for a closing line and the caller's own text.
const MAX_COMMENT_BYTES: usize = 60_000;

/// Longer HCL is omitted completely, because a partial set of `moved` blocks destroys instances.
const MAX_HCL_BYTES: usize = 20_000;

/// HCL with more lines is collapsed.
const MAX_EXPANDED_LINES: usize = 12;

pub fn render_markdown(explanation: &Explanation) -> String {
    let problems = explanation.problems.iter().map(|problem| {
        format!(
            "> **Not read:** {}: {}\n",
            format_code_span(&problem.object),
            escape::escape_markdown(&problem.message)
        )
    });
    let mut blocks: Vec<String> = problems.collect();
    for plan in &explanation.plans {
        let section = PlanSection::new(plan);
        blocks.push(format!("### {}: {}\n", format_code_span(plan.get_name()), section.totals));
        blocks.extend(section.notices.iter().map(|notice| format!("> {}\n", format_sentence(notice))));
        blocks.extend(section.list_cards().zip(1..).map(|(entry, rank)| format_card(rank, &entry)));
        blocks.extend(section.closing_sentences.iter().map(|sentence| format_sentence(sentence) + "\n"));
    }
    let mut length = 0;
    let first_omitted = blocks.iter().position(|block| {
        length += block.len() + 1;
        length > MAX_COMMENT_BYTES
    });
    if let Some(index) = first_omitted {
        let count = blocks.drain(index..).len();
        blocks.push(format!(
            "{count} more entries do not fit in a comment. `tfchurn explain` prints them all as text.\n"
        ));
    }
    blocks.join("\n")
}

fn format_card(rank: usize, entry: &PlanCard<'_>) -> String {
    let mut document = MarkdownWriter::default();
    document.add_card(&format!("#### {rank}."), &entry.card);
    let moved_blocks = entry.moved_blocks.iter().map(|(version, hcl)| format_moved_blocks(*version, hcl));
    std::iter::once(document.finish()).chain(moved_blocks.dedup()).join("\n")
}

fn format_moved_blocks(version: StateVersion, hcl: &str) -> String {
    if hcl.len() > MAX_HCL_BYTES {
        "The HCL is too long for a comment. `tfchurn explain` prints it as text.\n".into()
    } else if hcl.lines().count() > MAX_EXPANDED_LINES {
        let time = if version == StateVersion::BeforeApply { "BEFORE" } else { "AFTER" };
        let summary = format!("HCL to paste only {time} this plan is applied");
        format!("<details><summary>{summary}</summary>\n\n{}\n</details>\n", format_code_block("hcl", hcl))
    } else {
        format_code_block("hcl", hcl)
    }
}
