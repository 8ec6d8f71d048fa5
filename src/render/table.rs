//! `scan`'s output for a terminal: a ranked table, then each fault's cause and fix.

use console::{Alignment, Style, style};
use itertools::Itertools;
use jiff::Timestamp;
use tfchurn_analysis::summary::{Outcome, Problem, RecentOutcomes, Summary};

use super::columns::{Cell, Column, truncate_middle};
use super::escape::escape_control_characters;
use super::terminal::{TerminalWriter, get_card_style, style_sentence};
use super::{Card, MAX_LIST_ITEMS, Overview, StuckLock, WorkspaceNames, format_legend, get_outcome_symbol, wording};
use crate::config::Settings;

/// For a terminal `width` columns wide. Colour follows `console`'s view of stdout.
pub fn render_table(summary: &Summary, settings: &Settings, now: Timestamp, width: usize) -> String {
    let (overview, names) =
        (Overview::new(summary, settings, now), WorkspaceNames::with_public_links(summary, settings));
    let mut writer = TerminalWriter::new(width);
    let headline = overview.build_headline();
    let headline_style = if headline.is_clear { Style::new().green() } else { Style::new() };
    writer.add_wrapped("", &headline_style.bold().apply_to(headline.text).to_string());
    writer.add_wrapped("", &overview.format_totals());

    let cards = overview.faults.iter().map(|group| Card::new(group, &names)).collect_vec();
    if !cards.is_empty() {
        add_ranking(&mut writer, &cards);
    }
    for (card, rank) in cards.iter().zip(1..) {
        writer.add_card(rank, card);
    }

    let build_group_row = |group: &Vec<_>| {
        let card = Card::new(group, &names);
        let note = card.format_note();
        build_row(
            &card.address,
            &card.format_location(),
            &card.recent,
            (card.replacements, card.unconfirmed_replacements),
            &note,
        )
    };
    add_short_list(&mut writer, "Intended", overview.intended.iter().map(build_group_row));
    add_short_list(&mut writer, "Muted", overview.muted.iter().map(build_group_row));
    let other_replacements = overview.list_other_replacements();
    add_short_list(
        &mut writer,
        "Other replacements",
        other_replacements.iter().map(|(workspace, resource)| {
            let cause = wording::format_past_cause(resource);
            build_row(
                resource.address.as_str(),
                names.get_short_name(&workspace.state),
                &resource.recent,
                (resource.replacements, resource.unconfirmed_replacements),
                &cause,
            )
        }),
    );

    if !overview.locks.is_empty() {
        writer.add_heading(style("Stuck locks").yellow());
        for StuckLock { state, lock, muted } in &overview.locks {
            let (age, muted) =
                (wording::format_age(&lock.since, &now), muted.map(|reason| format!(" (muted: {reason})")));
            let text =
                format!("{}: held for {age} by {}{}", names.get_short_name(state), lock.who, muted.unwrap_or_default());
            writer.add_wrapped("  ", &escape_control_characters(&text));
        }
        writer.add_wrapped("  ", &style_sentence(StuckLock::ADVICE));
    }
    add_problems(&mut writer, style("Could not be read").red(), &summary.problems);
    add_problems(&mut writer, style("Notices"), &summary.notices);
    let limitations = overview.list_limitations();
    if !limitations.is_empty() {
        writer.add_heading(style("Could not be seen"));
        limitations.iter().for_each(|text| writer.add_wrapped("  ", text));
    }
    writer.finish()
}

fn add_ranking(writer: &mut TerminalWriter, cards: &[Card]) {
    use Column::*;
    let titles = ["#", "RESOURCE", "WORKSPACE", "RECENT RUNS", "REPLACED", "CAUSE", "FINDING"];
    let mut rows = vec![titles.map(|title| (title.to_owned(), Style::new().dim())).to_vec()];
    for (card, rank) in cards.iter().zip(1..) {
        let followers = if card.followers.is_empty() { String::new() } else { format!(" +{}", card.followers.len()) };
        // A check has no cause but itself, and the last column is the first to be dropped.
        let check = card.is_check().then(|| card.kind.to_string());
        let cause = card.diagnosis.cause.map(|cause| cause.to_string()).or(check);
        rows.push(vec![
            (format!("{rank}"), Style::new().dim()),
            (format!("{}{followers}", escape_control_characters(&card.address)), Style::new().bold()),
            (escape_control_characters(&card.format_location()).into(), Style::new()),
            (format_outcomes(&card.recent), Style::new()),
            (card.format_replacement_count(), Style::new()),
            (cause.unwrap_or_else(|| "-".into()), Style::new()),
            (card.kind.to_string(), get_card_style(card)),
        ]);
    }
    let (left, right) = (Fixed(Alignment::Left), Fixed(Alignment::Right));
    writer.add_line(String::new());
    writer.add_columns(&[right, Elastic(32), Elastic(18), left, right, Optional, Optional], &rows);
    writer.add_line(String::new());
    writer.add_wrapped("  ", &style(format_legend()).dim().to_string());
}

fn add_short_list(writer: &mut TerminalWriter, title: &str, rows: impl ExactSizeIterator<Item = Vec<Cell>>) {
    use Column::*;
    let more = rows.len().saturating_sub(MAX_LIST_ITEMS);
    if rows.len() > 0 {
        writer.add_heading(style(title));
        let layout = [Elastic(26), Elastic(16), Fixed(Alignment::Left), Fixed(Alignment::Right), Optional];
        writer.add_columns(&layout, &rows.take(MAX_LIST_ITEMS).collect_vec());
    }
    if more > 0 {
        writer.add_wrapped(
            "  ",
            &style(format!("and {} more, in --format json", wording::format_number(more))).dim().to_string(),
        );
    }
}

fn add_problems(writer: &mut TerminalWriter, title: console::StyledObject<&str>, problems: &[Problem]) {
    if !problems.is_empty() {
        writer.add_heading(title);
    }
    for same_message in problems.chunk_by(|one, next| one.message == next.message) {
        same_message
            .iter()
            .for_each(|problem| writer.add_line(format!("  {}", escape_control_characters(&problem.object))));
        writer.add_wrapped("    ", &style_sentence(&same_message[0].message));
    }
}

fn build_row(
    address: &str,
    location: &str,
    recent: &RecentOutcomes,
    (confirmed, unconfirmed): (u64, u64),
    note: &str,
) -> Vec<Cell> {
    let count = wording::format_replacement_count(confirmed, unconfirmed) + if unconfirmed == 0 { "×" } else { "" };
    [
        escape_control_characters(address).into(),
        escape_control_characters(location).into(),
        format_outcomes(recent),
        count,
        truncate_middle(&escape_control_characters(note), 40),
    ]
    .map(|text| (text, Style::new()))
    .to_vec()
}

fn format_outcomes(recent: &RecentOutcomes) -> String {
    let apply_style = |outcome| match outcome {
        Outcome::Replaced | Outcome::Planned => style(get_outcome_symbol(outcome)).red(),
        Outcome::Updated => style(get_outcome_symbol(outcome)).yellow(),
        Outcome::Untouched | Outcome::Skipped => style(get_outcome_symbol(outcome)).dim(),
    };
    recent.iter().map(apply_style).join("")
}
