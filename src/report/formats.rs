//! The report as Markdown and as HTML.

use askama::Template;

use super::{Report, Totals};
use crate::render::escape::escape_control_characters;
use crate::render::html::{Bar, format_sentence, scale_bars};
use crate::render::markdown::{MarkdownWriter, format_link};
use crate::render::{Card, MAX_LIST_ITEMS, wording};

/// The most faults in a section. Mail clients truncate a long message.
const MAX_SECTION_CARDS: usize = 15;

impl Report<'_> {
    pub fn render_markdown(&self) -> String {
        let mut writer = MarkdownWriter::default();
        writer.add_block(format!("# Terraform churn: {}", self.headline));
        writer.add_block(format!("{}. {}", self.format_period(), self.format_comparison()));
        if let Some(url) = self.names.format_fleet_url() {
            writer.add_block(format!("[See the fleet as it is now](<{url}>)"));
        }
        for (title, cards) in self.list_open_sections().into_iter().filter(|(_, cards)| !cards.is_empty()) {
            writer.add_block(format!("## {title}"));
            cards.iter().take(MAX_SECTION_CARDS).for_each(|card| writer.add_card("###", card));
            if cards.len() > MAX_SECTION_CARDS {
                writer.add_block(format!(
                    "And {} more, in `--format json`.",
                    wording::format_number(cards.len() - MAX_SECTION_CARDS)
                ));
            }
        }
        writer.add_card_list("Fixed", &self.fixed);
        writer.add_block("## Trend");
        let rows = self.trend.iter().map(|totals| {
            let [runs, replacements, faults] =
                [totals.runs, totals.replacements, totals.faults].map(wording::format_number);
            [self.format_period_label(totals), runs, replacements, faults]
        });
        writer.add_table(["Period to", "Runs", "Replacements", "Faults"], rows);
        let busiest = self.busiest.iter().map(|totals| {
            let name = format_link(
                self.names.get_short_name(totals.state),
                self.names.format_workspace_url(totals.state).as_deref(),
            );
            format!(
                "{name}: {}, after {}",
                wording::format_number(totals.replacements),
                wording::format_number(totals.previous)
            )
        });
        writer.add_list("Most replacements", busiest, MAX_LIST_ITEMS);
        writer.add_locks(&self.stuck_locks, &self.names, self.now);
        writer.add_problems(&self.problems, &self.notices, &self.blind_spots, MAX_LIST_ITEMS);
        writer.add_card_list("Intended", &self.intended);
        writer.add_card_list("Muted", &self.muted);
        writer.finish()
    }

    /// One file with no script and nothing to load. Its charts are table cells, which mail programs keep.
    pub fn render_html(&self) -> askama::Result<String> {
        let build_chart = |get_value: fn(&Totals) -> u64| {
            scale_bars(self.trend.iter().map(|totals| (self.format_period_label(totals), get_value(totals))).collect())
        };
        let charts = [
            ("Replacements", build_chart(|totals| totals.replacements)),
            ("Open faults", build_chart(|totals| totals.faults)),
        ];
        HtmlReport { report: self, charts }.render()
    }
}

#[derive(Template)]
#[template(path = "report/report.html")]
struct HtmlReport<'a> {
    report: &'a Report<'a>,
    charts: [(&'static str, Vec<Bar>); 2],
}

/// The first few workspaces of a fault.
fn list_first_places(card: &Card) -> &[crate::render::Occurrence] {
    &card.places[..card.places.len().min(5)]
}
