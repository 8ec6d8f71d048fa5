//! Takes the bytes of a log, routes each line to the decoders of its channel, and returns their merged plans.

use compact_str::CompactString;
use foldhash::HashMap;
use memchr::{memchr, memmem};

use super::builder::PlanBuilder;
use super::channel::Channel;
use super::clean::Cleaner;
use super::lookahead::{LogIndex, Lookahead};
use super::marker::{self, Marker};
use super::merge::{self, LoggedPlan};
use super::quoted::{LineAction, ParsedLine, ProvisionerOutput, QuotedTextFilter};
use super::statement::{self, Statement};
use super::text::TextReader;
use super::token::Sign;
use super::{prefix, stream};
use crate::ReadError;
use crate::json_scan::{self, JsonKind, TopLevelFields, starts_terraform_json};
use crate::plan::{Plan, PlanFormat, json};

/// The maximum number of `Null` placeholders for `(N unchanged elements hidden)` in one log.
const MAX_PLACEHOLDERS: usize = 1 << 20;

/// Far above the number of units, steps and services in a real job.
const MAX_CHANNELS: usize = 1 << 14;

pub fn read_plans(bytes: &[u8]) -> Result<Vec<Plan>, ReadError> {
    let mut reader = LogReader::new(bytes);
    while reader.read_next_line()?.is_some() {}
    reader.finish()
}

/// Whether `bytes` contains a plan or an apply. Stops reading at the first line of one.
pub fn is_log(bytes: &[u8]) -> bool {
    let mut reader = LogReader::new(bytes);
    loop {
        match reader.read_next_line() {
            Ok(None) => return false,
            Ok(Some(channel)) if !reader.channels[channel].has_started() && reader.json_plans.is_empty() => {}
            _ => return true,
        }
    }
}

/// The unit and the job in a prefix. A missing one is empty.
type PrefixNames = [CompactString; 2];

#[derive(Default)]
struct LogReader<'a> {
    rest: &'a [u8],
    line_end: u8,
    line_number: usize,
    cleaner: Cleaner,
    keyword_finders: Vec<memmem::Finder<'static>>,
    prefixes: prefix::PrefixTrie,
    channels: Vec<Channel>,
    /// The index in `channels` for each pattern id and the names in the prefix.
    channel_indexes: HashMap<(u32, PrefixNames), usize>,
    first_channels: HashMap<PrefixNames, usize>,
    has_units: bool,
    index: LogIndex<'a>,
    provisioner_output: ProvisionerOutput,
    /// The JSON plans that were printed in the log.
    json_plans: Vec<Result<LoggedPlan, ReadError>>,
    placeholder_budget: usize,
}

impl<'a> LogReader<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let line_end = if memchr(b'\n', bytes).is_some() { b'\n' } else { b'\r' };
        Self {
            rest: bytes,
            line_end,
            cleaner: Cleaner::for_log(bytes),
            keyword_finders: statement::KEYWORDS.into_iter().map(memmem::Finder::new).collect(),
            index: LogIndex::new(bytes, line_end),
            placeholder_budget: MAX_PLACEHOLDERS,
            ..Self::default()
        }
    }

    /// Reads one line. Returns the index of its channel, or `None` at the end of the log.
    fn read_next_line(&mut self) -> Result<Option<usize>, ReadError> {
        let input = self.rest;
        if input.is_empty() {
            return Ok(None);
        }
        if self.channels.len() > MAX_CHANNELS {
            return Err(ReadError::malformed(format_args!(
                "the log has more than the limit of {MAX_CHANNELS} units or steps"
            )));
        }
        let length = memchr(self.line_end, input).unwrap_or(input.len());
        self.rest = input.get(length + 1..).unwrap_or_default();
        self.line_number += 1;
        self.read_line(input, length).map(Some)
    }

    /// Reads the line of `length` bytes at the start of `input`, and returns the index of its channel.
    fn read_line(&mut self, input: &'a [u8], length: usize) -> Result<usize, ReadError> {
        let line = self.cleaner.clean(&input[..length]);
        let (mut channel, mut content) = self.resolve_channel(&line);
        if self.with_lookahead(channel, |text, lookahead, _| text.read_heredoc_line(content, lookahead)) {
            return Ok(channel);
        }
        let mut statement = Statement::parse(content.trim());
        // Most lines are attributes. Markers and prefixes are never indented this far.
        let is_attribute = content.starts_with("      ") && !content.trim_start().starts_with(char::is_numeric);
        if statement.is_none() && is_attribute && self.channels[channel].text.is_in_block() {
            self.with_lookahead(channel, |text, lookahead, budget| text.read_line(content, budget, lookahead))?;
            return Ok(channel);
        }
        if statement.is_none()
            && let Some(output) = marker::parse_provisioner_output(content.trim())
        {
            self.provisioner_output.add_line(output);
            return Ok(channel);
        }
        let mut marker = statement.is_none().then(|| Marker::parse(content.trim())).flatten();
        if statement.is_none() && marker.is_none() && self.detect_prefix(&line, content, channel) {
            let unprefixed = channel;
            (channel, content) = self.resolve_channel(&line);
            if let Ok([from, to]) = self.channels.get_disjoint_mut([unprefixed, channel]) {
                to.text.move_header_from(&mut from.text);
            }
            (statement, marker) = (Statement::parse(content.trim()), Marker::parse(content.trim()));
        }
        let Channel { text, stream, filter, first_sibling, .. } = &mut self.channels[channel];
        (text.builder.line_number, stream.line_number) = (self.line_number, self.line_number);
        let first_sibling = *first_sibling;
        if content.trim().is_empty() {
            return Ok(channel);
        }
        let (builder, output) = (&text.builder, &self.provisioner_output);
        let parsed = ParsedLine { text: content.trim(), statement: statement.as_ref(), marker: marker.as_ref() };
        match filter.classify_line(parsed, builder, output) {
            LineAction::Read => {}
            LineAction::Discard => return Ok(channel),
            LineAction::DiscardAmbiguous => {
                text.builder.plan_mut().is_truncated = true;
                return Ok(channel);
            }
            LineAction::Fail(error_kind) => {
                // A plan continues after a boxed diagnostic, but the body of a plain one hides the rest of the block.
                if !content.contains(marker::BOX_EDGE) {
                    text.interrupt_block();
                }
                let failed_channel = self.channels[first_sibling].active_sibling;
                let builder = &mut self.channels[failed_channel].text.builder;
                builder.line_number = self.line_number;
                builder.record_failure(error_kind);
                return Ok(failed_channel);
            }
        }
        if statement.is_some() || matches!(marker, Some(Marker::Command(_))) {
            self.channels[first_sibling].active_sibling = channel;
        }
        if let Some(statement) = statement
            && self.with_lookahead(channel, |text, lookahead, _| {
                text.is_in_unopened_heredoc(content, lookahead) || text.read_statement(statement)
            })
        {
            return Ok(channel);
        }
        if let Some(marker) = marker {
            self.channels[channel].record_marker(&marker);
        }
        if self.channels[channel].text.is_in_block() || !content.trim_start().starts_with('{') {
            self.with_lookahead(channel, |text, lookahead, budget| text.read_line(content, budget, lookahead))?;
        } else if input[..length].trim_ascii() == b"{" && starts_terraform_json(input.trim_ascii_start()) {
            // Pretty-printed JSON spans several lines.
            let length = TopLevelFields::new(input).measure_object().unwrap_or(input.len());
            self.rest = &input[length..];
            self.read_json(&input[..length], channel)?;
        } else {
            self.read_json(content.trim().as_bytes(), channel)?;
        }
        Ok(channel)
    }

    /// Calls `read` with the text reader of `channel`, a lookahead over its unread lines, and the placeholder budget.
    fn with_lookahead<T>(
        &mut self,
        channel: usize,
        read: impl FnOnce(&mut TextReader, &Lookahead<'_>, &mut usize) -> T,
    ) -> T {
        let measure_prefix = |line: &str| {
            let (pattern_id, names, length) = parse_prefix(&self.prefixes, line);
            (self.channel_indexes.get(&(pattern_id, names)) == Some(&channel)).then_some(length)
        };
        let lookahead = Lookahead {
            index: &self.index,
            unread_bytes: self.rest.len(),
            cleaner: self.cleaner,
            measure_prefix: &measure_prefix,
        };
        read(&mut self.channels[channel].text, &lookahead, &mut self.placeholder_budget)
    }

    /// Returns the index of the channel of `line`, which is created if it is new, and the line without its prefix.
    fn resolve_channel<'line>(&mut self, line: &'line str) -> (usize, &'line str) {
        let (pattern_id, names, length) = parse_prefix(&self.prefixes, line);
        let channel = *self.channel_indexes.entry((pattern_id, names)).or_insert_with_key(|(_, names)| {
            let channel = self.channels.len();
            let [unit, job] = names.each_ref().map(|name| (!name.is_empty()).then(|| name.to_string()));
            self.has_units |= unit.is_some();
            self.channels.push(Channel {
                job,
                text: TextReader::new(unit.clone()),
                stream: PlanBuilder::new(PlanFormat::Stream, unit),
                stream_command: None,
                filter: QuotedTextFilter::default(),
                first_sibling: *self.first_channels.entry(names.clone()).or_insert(channel),
                active_sibling: channel,
            });
            channel
        });
        (channel, &line[length..])
    }

    /// Searches `line` for a statement behind an unknown prefix, and learns that prefix. `content` is the line without
    /// the prefix of `channel`. Returns whether a prefix was learned.
    fn detect_prefix(&mut self, line: &str, content: &str, channel: usize) -> bool {
        let text = content.trim_start();
        let is_in_diff = content.starts_with("     ") && !text.starts_with(char::is_numeric);
        let has_keyword = || self.keyword_finders.iter().any(|finder| finder.find(content.as_bytes()).is_some());
        if is_in_diff || text.starts_with('{') || !has_keyword() {
            return false;
        }
        // Terragrunt repeats a unit's errors without a prefix, and can start other units after that.
        let Channel { filter, text: reader, .. } = &self.channels[channel];
        let is_quoted = filter.is_quoted(text);
        if is_quoted && (reader.builder.unit.is_some() || text.starts_with(marker::BOX_EDGE) || !self.has_units) {
            return false;
        }
        let is_statement = |rest: &str| {
            let (sign, words) = Sign::split(rest);
            (sign != Sign::Unchanged && words.starts_with("resource \""))
                || starts_terraform_json(rest.as_bytes())
                || Statement::parse(rest).is_some_and(|parsed| parsed.identifies_prefix())
                || (!reader.is_in_block() && Marker::parse(rest).is_some_and(|parsed| parsed.identifies_prefix()))
        };
        let known_length = line.len() - content.len();
        let mut candidates = prefix::list_candidates(line.trim_end()).filter(|(prefix, _)| prefix.len() > known_length);
        let parsed = candidates
            .find(|(_, rest)| is_statement(rest))
            .filter(|(prefix, _)| prefix::is_plausible(&prefix[known_length..]))
            .filter(|(prefix, _)| !is_quoted || prefix::parse_unit(prefix).is_some());
        parsed.map(|(prefix, _)| self.prefixes.add_prefix(prefix)).is_some()
    }

    /// Decodes `json` if it is a plan or a stream event, and ignores it otherwise.
    fn read_json(&mut self, json: &[u8], channel: usize) -> Result<(), ReadError> {
        let Channel { job, text, stream, stream_command, .. } = &mut self.channels[channel];
        if json_scan::classify_json(json) == JsonKind::Plan {
            let (first_line, job, unit) = (self.line_number, job.clone(), text.builder.unit.clone());
            let plan = json::read_plan(json).map(|(plan, _)| Plan { unit, ..plan });
            self.json_plans.push(plan.map(|plan| LoggedPlan { first_line, job, is_error_only: false, plan }));
        } else if memmem::find(json, b".ui\"").is_some() {
            match TopLevelFields::new(json).measure_object() {
                Ok(length) => stream::read_event(&json[..length], stream, stream_command),
                Err(ReadError::Truncated) => stream.plan_mut().is_truncated = true,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Vec<Plan>, ReadError> {
        let mut plans = Vec::new();
        for Channel { job, text, stream, .. } in self.channels {
            let logged = text.finish().into_iter().chain(stream.finish());
            plans.extend(logged.map(|logged| LoggedPlan { job: job.clone(), ..logged }));
        }
        // CI systems truncate long lines. A truncated JSON plan is no error if the log also has a plan as text.
        let has_text = !plans.is_empty();
        for json_plan in self.json_plans {
            match json_plan {
                Err(ReadError::Truncated) if has_text => {}
                json_plan => plans.push(json_plan?),
            }
        }
        Ok(merge::merge_plans(plans))
    }
}

/// Returns the pattern id of the longest known prefix of `line`, the names in it, and its length.
fn parse_prefix(prefixes: &prefix::PrefixTrie, line: &str) -> (u32, PrefixNames, usize) {
    let (pattern_id, length) = prefixes.find_longest(line);
    let prefix = &line[..length];
    let names = if pattern_id == 0 { [None; 2] } else { [prefix::parse_unit(prefix), prefix::parse_job(prefix)] };
    (pattern_id, names.map(|name| name.unwrap_or("").into()), length)
}
