//! `scan`'s output as Markdown, and the parts of it that the report shares.

use itertools::Itertools;
use jiff::Timestamp;
use tfchurn_analysis::summary::{Problem, Summary};

use super::card::RowValue;
use super::escape::{self, format_code_block, format_code_span, format_sentence};
use super::{Card, MAX_LIST_ITEMS, Overview, StuckLock, WorkspaceNames, format_legend, get_outcome_symbol, wording};
use crate::config::Settings;

pub fn render_markdown(summary: &Summary, settings: &Settings, now: Timestamp) -> String {
    let (overview, names) =
        (Overview::new(summary, settings, now), WorkspaceNames::with_public_links(summary, settings));
    let build_cards = |groups: &[Vec<_>]| groups.iter().map(|group| Card::new(group, &names)).collect_vec();
    let mut writer = MarkdownWriter::default();
    writer.add_block(format!("# {}", overview.build_headline().text));
    writer.add_block(overview.format_totals());
    let faults = build_cards(&overview.faults);
    if !faults.is_empty() {
        let rows = faults.iter().zip(1..).map(|(card, rank)| {
            let followers =
                if card.followers.is_empty() { String::new() } else { format!(" +{}", card.followers.len()) };
            [
                format!("{rank}"),
                format_link(&card.address, card.get_url()) + &followers,
                format_code_span(&card.format_location()),
                card.recent.iter().map(get_outcome_symbol).collect(),
                card.format_replacement_count(),
                card.kind.to_string(),
                card.diagnosis.cause.map_or("-".into(), |cause| cause.to_string()),
            ]
        });
        writer.add_table(["#", "Resource", "Workspace", "Recent runs", "Replaced", "Finding", "Cause"], rows);
        writer.add_block(format_legend());
    }
    for (card, rank) in faults.iter().zip(1..) {
        writer.add_card(&format!("## {rank}."), card);
    }
    writer.add_card_list("Intended", &build_cards(&overview.intended));
    writer.add_card_list("Muted", &build_cards(&overview.muted));
    let other_replacements = overview.list_other_replacements().into_iter().map(|(workspace, resource)| {
        let (state, address) = (&workspace.state, resource.address.as_str());
        let name = format_link(address, names.format_resource_url(state, address).as_deref());
        let times = match resource.unconfirmed_replacements {
            0 => wording::format_count(resource.replacements, "time"),
            unconfirmed => wording::format_replacement_count(resource.replacements, unconfirmed),
        };
        let cause = wording::format_past_cause(resource);
        format!("{name} in {}: {times}. {cause}", format_code_span(names.get_short_name(state))).trim_end().to_owned()
    });
    writer.add_list("Other replacements", other_replacements, MAX_LIST_ITEMS);
    writer.add_locks(&overview.locks, &names, now);
    writer.add_problems(&summary.problems, &summary.notices, &overview.list_limitations(), usize::MAX);
    writer.finish()
}

/// A name as code, linked where there is a page for it.
pub fn format_link(name: &str, url: Option<&str>) -> String {
    url.map_or_else(|| format_code_span(name), |url| format!("[{}](<{url}>)", format_code_span(name)))
}

/// Builds a Markdown document block by block. String arguments must be escaped already.
#[derive(Default)]
pub struct MarkdownWriter(Vec<String>);

impl MarkdownWriter {
    pub fn add_block(&mut self, block: impl Into<String>) {
        self.0.push(block.into());
    }

    pub fn add_table<const N: usize>(&mut self, titles: [&str; N], rows: impl Iterator<Item = [String; N]>) {
        let rows = [titles.map(String::from), ["---"; N].map(String::from)].into_iter().chain(rows);
        self.add_block(rows.map(|row| format!("| {} |", row.join(" | "))).join("\n"));
    }

    /// A section of at most `limit` items, or nothing when there are none.
    pub fn add_list(&mut self, title: &str, items: impl ExactSizeIterator<Item = String>, limit: usize) {
        let more = (items.len() > limit).then(|| format!("and {} more", wording::format_number(items.len() - limit)));
        if items.len() > 0 {
            self.add_block(format!("## {title}"));
            self.add_block(items.take(limit).chain(more).map(|item| format!("- {item}")).join("\n"));
        }
    }

    pub fn add_card(&mut self, heading: &str, card: &Card) {
        self.add_block(format!("{heading} {}", format_link(&card.address, card.get_url())));
        self.add_block(card.format_headline());
        let mut facts = card.list_rows().into_iter().map(|(label, fact)| match fact {
            RowValue::Sentence(text) => format!("- **{label}:** {}", format_sentence(&text)),
            RowValue::Names(names, more) => {
                let more = if more > 0 { format!(" and {} more", wording::format_number(more)) } else { String::new() };
                format!("- **{label}:** {}{more}", names.into_iter().map(format_code_span).join(", "))
            }
        });
        self.add_block(facts.join("\n"));
        if let Some(hcl) = card.get_hcl() {
            self.add_block(format_code_block("hcl", hcl).trim_end());
        }
        if let Some(command) = card.get_command() {
            self.add_block(format_code_block("sh", command).trim_end());
        }
    }

    pub fn add_card_list(&mut self, title: &str, cards: &[Card]) {
        let items = cards.iter().map(|card| {
            format!(
                "{} in {}: {}",
                format_link(&card.address, card.get_url()),
                format_code_span(&card.format_location()),
                escape::escape_markdown(&card.format_note())
            )
        });
        self.add_list(title, items, MAX_LIST_ITEMS);
    }

    pub fn add_locks(&mut self, locks: &[StuckLock<'_>], names: &WorkspaceNames, now: Timestamp) {
        let items = locks.iter().map(|StuckLock { state, lock, muted }| {
            let name = format_link(names.get_short_name(state), names.format_workspace_url(state).as_deref());
            let muted =
                muted.map(|reason| format!(" (muted: {})", escape::escape_markdown(reason))).unwrap_or_default();
            format!(
                "{name}: held for {} by {}{muted}",
                wording::format_age(&lock.since, &now),
                format_code_span(&lock.who)
            )
        });
        self.add_list("Stuck locks", items, 5 * MAX_LIST_ITEMS);
        if !locks.is_empty() {
            self.add_block(StuckLock::ADVICE);
        }
    }

    pub fn add_problems(&mut self, problems: &[Problem], notices: &[Problem], limitations: &[String], limit: usize) {
        let item =
            |problem: &Problem| format!("{}: {}", format_code_span(&problem.object), format_sentence(&problem.message));
        self.add_list("Could not be read", problems.iter().map(item), limit);
        self.add_list("Notices", notices.iter().map(item), limit);
        self.add_list("Could not be seen", limitations.iter().cloned(), limit);
    }

    pub fn finish(self) -> String {
        self.0.join("\n\n") + "\n"
    }
}
