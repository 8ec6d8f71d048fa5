//! Formats `moved` blocks, with the instructions for the configuration as comments.

use std::collections::BTreeMap;
use std::fmt::Display;

use itertools::Itertools;
use tfchurn_formats::{IndexedInstance, InstanceKey};

use super::block::CountedBlock;
use super::keys::{Key, KeyForm, Keys};
use crate::text::escape_control_characters;

const COMMENT_WIDTH: usize = 100;

/// The number of addresses that a note lists.
const MAX_LISTED: usize = 5;

/// The `moved` blocks of one counted block, for one version of its state.
#[derive(Debug)]
pub struct MoveSet {
    /// Everything below the first line.
    body: String,
    /// Why some keys are placeholders. Empty when none is.
    pub placeholder_reasons: Vec<String>,
}

impl MoveSet {
    /// `notes` are sentences for the reader, which go below the instructions. `slots` must not be empty.
    pub fn new(slots: &[IndexedInstance], keys: &Keys, notes: &[String]) -> Self {
        let placeholder_reasons = describe_placeholders(slots, keys);
        let mut body = format_instructions(slots, keys);
        if !placeholder_reasons.is_empty() {
            body += &format_note(&format!(
                "INCOMPLETE. {} Terraform rejects these blocks until each `KEY_OF_` placeholder is replaced by that \
                 instance's quoted key.",
                placeholder_reasons.join(" ")
            ));
        }
        if slots.iter().any(|slot| slot.prefix != slots[0].prefix) {
            body += &format_note("The edit applies to every instance of the enclosing module, so all are covered.");
        }
        body.extend(notes.iter().map(|note| format_note(note)));
        for (slot, key) in slots.iter().zip(&keys.by_slot) {
            body += &format_moved_block(&slot.to_string(), &format!("{}[{}]", slot.prefix, format_key(slot, key)));
        }
        Self { body, placeholder_reasons }
    }

    /// `label` says which state the blocks are for.
    pub fn format_hcl(&self, label: &str) -> String {
        format_label(label) + &self.body
    }
}

pub fn format_label(label: &str) -> String {
    format!("# {}\n", escape_control_characters(label))
}

pub fn format_moved_block(from: &str, to: &str) -> String {
    format!("moved {{\n  from = {from}\n  to   = {to}\n}}\n")
}

/// A placeholder is not quoted, which makes it an error. A quoted one would make Terraform destroy the instance.
fn format_key(slot: &IndexedInstance, key: &Key) -> String {
    match key {
        Key::Known(text) => {
            let bracketed = InstanceKey::Name(text.clone()).to_string();
            bracketed[1..bracketed.len() - 1].to_owned()
        }
        Key::Missing | Key::Duplicate => format!("KEY_OF_{}", slot.index),
    }
}

fn format_instructions(slots: &[IndexedInstance], keys: &Keys) -> String {
    let format_step = |number: u8, text: &str| wrap_sentence(text, &format!("# {number}. "), "#    ");
    let format_line = |text: &str| wrap_sentence(text, "#    ", "#    ");
    let edit = if slots[0].is_quoted {
        "key `for_each` by value. `each.key` is then the key, and no longer an index"
    } else {
        "replace `count` with `for_each`, and `LIST[count.index]` with `each.value`"
    };
    let mut text = "#\n".to_owned() + &format_step(1, &format!("In `{}`, {edit}:", slots[0].prefix));
    if let [(_, KeyForm::ListElement)] = keys.sources[..] {
        text += "#      for_each = toset(LIST)\n";
    } else {
        text += "#      for_each = { for item in LIST : KEY => item }\n";
        text += &format_line(&describe_key(&keys.sources));
    }
    text += &format_line("The existing instances must get exactly these keys:");
    let formatted = slots.iter().zip(&keys.by_slot).map(|(slot, key)| (slot.prefix, format_key(slot, key)));
    let formatted = formatted.collect_vec();
    for group in formatted.chunk_by(|left, right| left.0 == right.0) {
        let heading = (group.len() < formatted.len()).then(|| format!("{}:", group[0].0));
        let items = group
            .iter()
            .enumerate()
            .map(|(position, (_, key))| if position + 1 < group.len() { format!("{key},") } else { key.clone() });
        text += &wrap_words(heading.into_iter().chain(items), "#      ", "#      ");
    }
    text += &format_line("Keys must be known at plan time. Where the list's values are not, use static keys:");
    text += &format!("#      for_each = {{ {} = VALUE, ... }}\n", formatted[0].1);
    text += &format_step(
        2,
        "Refer to the instances by key, not by index, and put these blocks in the root module. Any other \
         workspace that uses the edited configuration needs its own moves.",
    );
    text + &format_step(
        3,
        "Check that `terraform plan` shows only moves, apart from elements that you add or remove. If it destroys \
         anything else, a key is wrong: do not apply it.",
    )
}

fn describe_key(sources: &[(String, KeyForm)]) -> String {
    let describe_source = |(attribute, form): &(String, KeyForm)| match form {
        KeyForm::Whole => format!("the whole value that `item` gives `{attribute}`"),
        KeyForm::LastSegment => format!("the `basename()` of the value that `item` gives `{attribute}`"),
        KeyForm::ListPart | KeyForm::ListElement => format!("the part of `item` that goes into `{attribute}`"),
    };
    match sources {
        [] => "KEY is a name that is unique to `item` and is not secret.".into(),
        _ => format!("KEY is {}.", sources.iter().map(describe_source).join(", then \"/\", then ")),
    }
}

fn describe_placeholders(slots: &[IndexedInstance], keys: &Keys) -> Vec<String> {
    if keys.sources.is_empty() {
        return vec!["No attribute that was tried both tells the instances apart and is safe to print.".into()];
    }
    let attributes = keys.format_attributes();
    let list_slots = |expected: Key| {
        let matching = slots.iter().zip(&keys.by_slot).filter(|(_, key)| **key == expected);
        format_list(matching.map(|(slot, _)| slot))
    };
    let missing = list_slots(Key::Missing).map(|list| format!("The value of {attributes} is not known for {list}."));
    let duplicate = list_slots(Key::Duplicate).map(|list| {
        format!(
            "The key from {attributes} is not unique for {list}. The list has duplicates, or an apply stopped partway. \
             Two instances may then manage one object, and destroying either would delete it."
        )
    });
    missing.into_iter().chain(duplicate).collect()
}

/// Warns that editing a module also changes its other calls, which a state cannot tell from unrelated modules.
pub fn describe_other_calls(block: &str, blocks: &BTreeMap<String, CountedBlock>) -> Option<String> {
    let name = blocks.get(block)?.name;
    let is_other_call =
        |(other, counted): &(&String, &CountedBlock)| counted.name == name && *other != block && *other != name;
    let others = format_list(blocks.iter().filter(is_other_call).map(|(_, counted)| counted.prefix))?;
    (name != block).then(|| {
        format!(
            "If the same module source also declares {others}, the edit would destroy those instances. Add their \
             blocks from `tfchurn fix` too."
        )
    })
}

/// Returns the first few `names` in backticks, and the number of the others. `None` if there are no names.
pub(super) fn format_list(mut names: impl Iterator<Item = impl Display>) -> Option<String> {
    let listed = names.by_ref().take(MAX_LISTED).map(|name| format!("`{name}`")).join(", ");
    match names.count() {
        0 => (!listed.is_empty()).then_some(listed),
        remaining => Some(format!("{listed} and {remaining} more")),
    }
}

fn format_note(note: &str) -> String {
    "#\n".to_owned() + &wrap_sentence(note, "# ", "# ")
}

/// Does not break lines inside backticks.
fn wrap_sentence(text: &str, first_prefix: &str, prefix: &str) -> String {
    let mut is_code = false;
    let words = text.split(|character| {
        is_code ^= character == '`';
        character == ' ' && !is_code
    });
    wrap_words(words.map(|word| escape_control_characters(word).into_owned()), first_prefix, prefix)
}

fn wrap_words(words: impl Iterator<Item = String>, first_prefix: &str, prefix: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + word.len() <= COMMENT_WIDTH => line.extend([" ", &word]),
            Some(_) => lines.push(format!("{prefix}{word}")),
            None => lines.push(format!("{first_prefix}{word}")),
        }
    }
    lines.join("\n") + "\n"
}
