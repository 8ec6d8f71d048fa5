//! Detects the prefixes that CI systems, Terragrunt and quoting add to each line, and the unit and job names in them.
//!
//! There is no list of formats. Any text before a line that only Terraform writes is learned as a prefix. Later lines
//! are matched against its *pattern*, in which all numbers are equal, as are all runs of spaces.

use foldhash::HashMap;

const MAX_PREFIX_BYTES: usize = 400;

/// Words in a prefix that are not unit names.
const TOOLS: [&str; 6] = ["terragrunt", "terraform", "tofu", "pipeline", "command", "group"];

/// The learned patterns. In a trie, the cost of matching a line does not depend on the number of units.
#[derive(Default)]
pub struct PrefixTrie {
    edges: HashMap<(u32, u8), Node>,
}

#[derive(Clone, Copy)]
struct Node {
    id: u32,
    is_terminal: bool,
}

/// Iterates over the pattern of `text`: each byte, number or run of spaces as one symbol, with the offset after it.
fn to_pattern(text: &str) -> impl Iterator<Item = (u8, usize)> {
    let (bytes, mut end) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let (symbol, length) = match *bytes.get(end)? {
            b'0'..=b'9' => (b'0', bytes[end..].iter().take_while(|byte| byte.is_ascii_digit()).count()),
            b' ' => (b' ', bytes[end..].iter().take_while(|&&byte| byte == b' ').count()),
            byte => (byte, 1),
        };
        end += length;
        Some((symbol, end))
    })
}

impl PrefixTrie {
    pub fn add_prefix(&mut self, prefix: &str) {
        let mut parent = 0;
        for (symbol, end) in to_pattern(prefix) {
            let id = self.edges.len() as u32 + 1;
            let node = self.edges.entry((parent, symbol)).or_insert(Node { id, is_terminal: false });
            node.is_terminal |= end == prefix.len();
            parent = node.id;
        }
    }

    /// Returns the id of the longest pattern that matches the start of `line`, and the length of the match. The id is 0
    /// if none matches.
    pub fn find_longest(&self, line: &str) -> (u32, usize) {
        let (mut parent, mut longest) = (0, (0, 0));
        for (symbol, end) in to_pattern(line) {
            let Some(node) = self.edges.get(&(parent, symbol)) else { break };
            if node.is_terminal {
                longest = (node.id, end);
            }
            parent = node.id;
        }
        longest
    }
}

/// Iterates over the splits of `line` into a possible prefix and the rest, shortest prefix first.
pub fn list_candidates(line: &str) -> impl Iterator<Item = (&str, &str)> {
    let bytes = line.as_bytes();
    let starts_word = |&offset: &usize| {
        let follows_mark = matches!(bytes[offset - 1], b' ' | b'\t' | b'\r' | b'>' | b'|' | b']');
        !bytes[offset].is_ascii_whitespace() && (follows_mark || bytes[..offset].ends_with(b"msg="))
    };
    let splits = (1..line.len().min(MAX_PREFIX_BYTES)).filter(starts_word).map(|offset| line.split_at(offset));
    splits.map(|(prefix, rest)| (prefix.trim_end(), rest))
}

/// Returns false if `prefix` looks like source code or a value that quotes Terraform, or like a wrapper's echo of its
/// output.
pub fn is_plausible(prefix: &str) -> bool {
    const CODE_STARTS: [&str; 8] = ["//", "# ", "* ", "- ", "+ ", "~ ", "! ", "echo "];
    // The last two precede a provisioner's output: while it runs, and inside the box of an error.
    const QUOTE_MARKS: [&str; 7] = [" = ", "`", "::debug::", "::set-output", "##[debug]", "-exec):", "\u{2502} ["];
    let prefix = prefix.trim_start();
    let is_marked = prefix.ends_with(['>', '|', '\u{2502}', ']', ':', '=']) || prefix.ends_with(char::is_uppercase);
    // A box edge alone is the rest of a diagnostic whose first line is missing.
    let is_quoted = prefix == "\u{2502}"
        || CODE_STARTS.iter().any(|start| prefix.starts_with(start))
        || QUOTE_MARKS.iter().any(|mark| prefix.contains(mark))
        || prefix.matches('"').count() % 2 == 1;
    !is_quoted && (is_marked || prefix.contains(char::is_numeric))
}

/// Returns false for a time or a duration, which changes from line to line.
fn is_name(text: &str) -> bool {
    let has_clock = text.as_bytes().windows(2).any(|pair| pair[0].is_ascii_digit() && pair[1] == b':');
    let is_word_letter = |letter: char| letter.is_alphabetic() && !"TZhms".contains(letter);
    !has_clock && (text.starts_with(char::is_alphabetic) || text.contains(is_word_letter))
}

/// Returns the unit in `prefix`: Terragrunt's `[unit]` or `prefix=unit`, or a parallel branch of Jenkins.
pub fn parse_unit(prefix: &str) -> Option<&str> {
    const LEVELS: [&str; 6] = ["info", "warn", "error", "debug", "stdout", "stderr"];
    let bracketed = prefix.rsplit('[').filter_map(|part| Some(part.split_once(']')?.0.trim()));
    let keyed = prefix.strip_suffix("msg=").into_iter().flat_map(|fields| fields.split(' '));
    let is_label = |name: &str| {
        name.starts_with("Step ") || TOOLS.iter().chain(&LEVELS).any(|label| name.eq_ignore_ascii_case(label))
    };
    bracketed
        .chain(keyed.filter_map(|field| field.strip_prefix("prefix=")))
        .find(|name| is_name(name) && !is_label(name))
}

/// Returns the job, build step, Compose service or task in `prefix`. Several can write concurrently with one pattern.
pub fn parse_job(prefix: &str) -> Option<&str> {
    let service = prefix.rsplit_once('|').and_then(|(names, _)| names.split_whitespace().next_back());
    let job = || Some(prefix.split_once('\t')?.0);
    let step = || {
        let step = &prefix[prefix.find('#').filter(|&offset| prefix[offset + 1..].starts_with(char::is_numeric))?..];
        step.split('"').nth(1).or(step.split([' ', ':']).next())
    };
    let task = || {
        let word = prefix.strip_suffix(':')?.rsplit(' ').next()?;
        (is_name(word) && !word.contains('[') && !TOOLS.contains(&word)).then_some(word)
    };
    service.or_else(job).filter(|name| is_name(name)).or_else(step).or_else(task)
}
