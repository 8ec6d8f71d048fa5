//! The top of the report as a Slack message.

use itertools::Itertools;
use serde_json::{Value, json};

use super::Report;
use crate::render::escape::{self, Span, split_spans};
use crate::render::{Card, wording};

/// The most faults in a section. Slack takes 50 blocks.
const MAX_SECTION_CARDS: usize = 5;

/// Slack refuses a whole message for one block of more characters than this.
const MAX_BLOCK_LENGTH: usize = 3000;

/// Likewise for a header.
const MAX_HEADER_LENGTH: usize = 150;

impl Report<'_> {
    pub fn render_slack(&self) -> Value {
        let title = format!("Terraform churn: {}", self.headline);
        let title = console::truncate_str(&title, MAX_HEADER_LENGTH, "…");
        let mut blocks = vec![json!({"type": "header", "text": {"type": "plain_text", "text": title}})];
        blocks.push(build_section([self.format_period(), self.format_comparison()]));
        for (name, cards) in self.list_open_sections().into_iter().filter(|(_, cards)| !cards.is_empty()) {
            blocks.push(build_section([format_heading(name, cards)]));
            blocks.extend(cards.iter().take(MAX_SECTION_CARDS).map(build_fault_section));
        }
        if !self.fixed.is_empty() {
            blocks.push(build_section(
                [format_heading("Fixed", &self.fixed)]
                    .into_iter()
                    .chain(self.fixed.iter().take(MAX_SECTION_CARDS).map(format_title)),
            ));
        }
        let counts = [
            (self.stuck_locks.iter().filter(|lock| lock.muted.is_none()).count(), "stuck lock"),
            (self.problems.len(), "unreadable object"),
            (self.intended.len(), "intended change"),
            (self.muted.len(), "muted fault"),
        ];
        let counts =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| wording::format_count(count, noun));
        let link = self.names.format_fleet_url().map(|url| format!("<{}|See the fleet>", escape::escape_slack(&url)));
        let rest = counts.chain(link).join(" · ");
        let footer = self.blind_spots.iter().cloned().chain((!rest.is_empty()).then_some(rest)).collect_vec();
        if !footer.is_empty() {
            blocks.extend([json!({"type": "divider"}), build_section(footer)]);
        }
        json!({"text": title, "blocks": blocks, "unfurl_links": false})
    }
}

/// Leaves out the lines that do not fit. `verbatim` stops Slack from making links and mentions of bare words.
fn build_section(lines: impl IntoIterator<Item = String>) -> Value {
    let mut remaining_length = MAX_BLOCK_LENGTH;
    let fits =
        |line: &String| remaining_length.checked_sub(line.len() + 1).map(|rest| remaining_length = rest).is_some();
    let text = lines.into_iter().filter(fits).join("\n");
    json!({"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": true}})
}

fn format_heading(name: &str, cards: &[Card]) -> String {
    let part = if cards.len() > MAX_SECTION_CARDS {
        format!(": the worst {MAX_SECTION_CARDS} of {}", wording::format_number(cards.len()))
    } else {
        String::new()
    };
    format!("*{name}*{part}")
}

fn build_fault_section(card: &Card) -> Value {
    let diagnosis = &card.diagnosis;
    let line = diagnosis.source.as_deref().map(|source| format!(", at {}", format_code(source))).unwrap_or_default();
    let cause = diagnosis.cause.map(|cause| format!("Cause: {}{line}", wording::format_cause(&cause)));
    let fix = diagnosis.fix.as_ref().map(|fix| format!("{}: {}", card.get_fix_label(), format_sentence(&fix.summary)));
    let link = card.get_url().map(|url| format!("<{}|Evidence and history>", escape::escape_slack(url)));
    // A backtick would end the block, and a substitute would change the command.
    let command = card.get_command().filter(|command| !command.contains('`'));
    let command =
        command.map(|command| format!("```{}```", escape::escape_slack(&escape::escape_control_characters(command))));
    build_section(
        [Some(format_title(card)), Some(card.format_headline()), cause, fix, command, link].into_iter().flatten(),
    )
}

fn format_title(card: &Card) -> String {
    format!("{} in {}", format_code(&card.address), format_code(&card.format_location()))
}

/// Slack has no way to escape a backtick, so a similar character replaces it.
fn format_code(name: &str) -> String {
    format!(
        "`{}`",
        escape::escape_slack(&console::truncate_str(&escape::escape_control_characters(name), 200, "…"))
            .replace('`', "ˋ")
    )
}

fn format_sentence(sentence: &str) -> String {
    let escape = |span| match span {
        Span::Text(text) => escape::escape_slack(text),
        Span::Code(name) => format_code(name),
    };
    split_spans(sentence).into_iter().map(escape).collect()
}
