//! Fits a table into the width of a terminal.

use console::{Alignment, Style, measure_text_width, pad_str};

/// Text is styled only after it has been cut to its column.
pub type Cell = (String, Style);

#[derive(Clone, Copy)]
pub enum Column {
    /// Always shown in full.
    Fixed(Alignment),
    /// Truncated in the middle, down to this width.
    Elastic(usize),
    /// Dropped when the rest would not fit, from the right.
    Optional,
}

/// Returns one line for each of `rows`.
pub fn format_columns(layout: &[Column], rows: &[Vec<Cell>], max_width: usize) -> Vec<String> {
    let get_max_width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column].0)).max().unwrap_or(0);
    let widths = fit_columns(layout, (0..layout.len()).map(get_max_width).collect(), max_width);
    let format_row = |row: &Vec<Cell>| {
        let cells = row.iter().zip(layout).zip(&widths).map(|(((text, text_style), column), &width)| {
            let alignment = if let Column::Fixed(alignment) = column { *alignment } else { Alignment::Left };
            let text = text_style.apply_to(truncate_middle(text, width)).to_string();
            format!("  {}", pad_str(&text, width, alignment, None))
        });
        cells.collect()
    };
    rows.iter().map(format_row).collect()
}

/// Returns the widths of the leading columns that fit in `max_width`, with a gap of 2 before each.
fn fit_columns(layout: &[Column], mut widths: Vec<usize>, max_width: usize) -> Vec<usize> {
    let get_min_width = |index: usize, width: usize, divisor: usize| match layout[index] {
        Column::Elastic(min_width) => width.min(min_width / divisor),
        _ => width,
    };
    let sum_min_widths = |widths: &[usize], divisor| -> usize {
        widths.iter().enumerate().map(|(index, &width)| get_min_width(index, width, divisor) + 2).sum()
    };
    // An elastic column shrinks to its minimum to keep an optional column, and to half of that to keep a fixed one.
    let get_divisor = |widths: &[usize]| if matches!(layout[widths.len() - 1], Column::Optional) { 1 } else { 2 };
    while widths.len() > 2 && sum_min_widths(&widths, get_divisor(&widths)) > max_width {
        widths.pop();
    }
    widths.iter_mut().for_each(|width| *width = max_width.min(*width));
    while widths.iter().map(|width| width + 2).sum::<usize>() > max_width {
        let weights = layout.iter().zip(&widths).enumerate().filter_map(|(index, (column, width))| match column {
            Column::Elastic(min_width) => Some((width * 100 / min_width, index)),
            _ => None,
        });
        let Some((1.., index)) = weights.max() else { break };
        widths[index] -= 1;
    }
    widths
}

/// Replaces the middle of `text` with an ellipsis, and keeps more of the end, where names differ.
pub fn truncate_middle(text: &str, width: usize) -> String {
    if measure_text_width(text) <= width {
        return text.into();
    }
    let head = console::truncate_str(text, width / 3, "");
    let mut remaining = width.saturating_sub(measure_text_width(&head) + 1);
    let fits = |(_, character): &(usize, char)| {
        remaining
            .checked_sub(measure_text_width(character.encode_utf8(&mut [0; 4])))
            .map(|rest| remaining = rest)
            .is_some()
    };
    let tail = text.char_indices().rev().take_while(fits).last().map_or("", |(index, _)| &text[index..]);
    format!("{head}…{tail}")
}
