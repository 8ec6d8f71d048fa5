//! Takes the lines that announce one resource in a text plan, and returns a [`Header`] with its action and reason.

use crate::Address;
use crate::plan::{Action, Change, Reason};

/// The comment above a resource block, such as `# a.b must be replaced`.
pub struct Header {
    pub change: Change,
    pub kind: HeaderKind,
    pub is_imported: bool,
    /// It is in the format of 0.11, so flat attributes follow.
    pub is_legacy: bool,
}

/// Which list of the plan a header belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HeaderKind {
    Action,
    Deposed,
    Drift,
    DeposedDrift,
    Read,
    Deferred,
}

impl HeaderKind {
    fn for_deposed_object(self) -> Self {
        match self {
            Self::Action => Self::Deposed,
            Self::Drift => Self::DeposedDrift,
            other => other,
        }
    }
}

/// Returns the address at the start of `text`, whether it is marked as deposed, and the rest.
pub fn parse_address(text: &str) -> Option<(Address, bool, &str)> {
    let (address, rest) = Address::parse_prefix(text)?;
    let after_mark = rest.strip_prefix(" (deposed").and_then(|mark| Some(mark.split_once(')')?.1));
    Some((address, after_mark.is_some(), after_mark.unwrap_or(rest)))
}

/// Parses `# ADDRESS must be replaced` and the like. The `#` is optional: rendered Markdown loses it.
pub fn parse_header(line: &str) -> Option<Header> {
    let (mut address, is_deposed, phrase) = parse_address(line.strip_prefix('#').unwrap_or(line).trim_start())?;
    let phrase = phrase.strip_prefix(' ')?.trim_start();
    // A sentence that continues after the phrase is a person's comment.
    let is_prose = |rest: &str| rest.strip_prefix(' ').is_some_and(|word| word.starts_with(char::is_alphabetic));
    let starts_with = |start: &str| phrase.strip_prefix(start).is_some_and(|rest| !is_prose(rest));
    let (mut kind, mut reason, mut moved_from) = (HeaderKind::Action, None, None);
    let replacement = [
        ("must be replaced", Reason::CannotUpdate),
        ("is tainted, so must be replaced", Reason::Tainted),
        ("is tainted, so it must be replaced", Reason::Tainted),
        ("will be replaced, as requested", Reason::Requested),
        ("will be replaced due to changes in replace_triggered_by", Reason::Triggered),
        ("will be replaced", Reason::Other),
    ];
    let action = if let Some((_, cause)) = replacement.into_iter().find(|(start, _)| starts_with(start)) {
        reason = Some(cause);
        Action::Replace
    } else if let Some(new) = phrase.strip_prefix("has moved to ") {
        moved_from = Some(std::mem::replace(&mut address, Address::parse_prefix(new)?.0));
        Action::Move
    } else {
        let phrases = [
            ("will be created", Action::Create, HeaderKind::Action),
            ("will be updated in-place", Action::Update, HeaderKind::Action),
            ("will be destroyed", Action::Delete, HeaderKind::Action),
            ("will be imported", Action::Import, HeaderKind::Action),
            ("will no longer be managed by Terraform", Action::Forget, HeaderKind::Action),
            ("will be removed from Terraform state", Action::Forget, HeaderKind::Action),
            ("will be removed from the OpenTofu state but will not be destroyed", Action::Forget, HeaderKind::Action),
            ("will be read during apply", Action::Other, HeaderKind::Read),
            ("was deferred", Action::Other, HeaderKind::Deferred),
            ("has changed", Action::Update, HeaderKind::Drift),
            ("has been changed", Action::Update, HeaderKind::Drift),
            ("has been deleted", Action::Delete, HeaderKind::Drift),
        ];
        let entry = phrases.into_iter().find(|(start, ..)| starts_with(start))?;
        kind = entry.2;
        entry.1
    };
    let keeps_object = action == Action::Replace && phrase.contains("not be destroyed");
    let change = Change { reason, moved_from, keeps_object, ..Change::new(address, action) };
    Some(Header::new(change, if is_deposed { kind.for_deposed_object() } else { kind }))
}

/// Parses a header of 0.11: `-/+ type.name (tainted) (new resource required)`, or only a sign and an address.
pub fn parse_legacy_header(line: &str) -> Option<Header> {
    let (sign, rest) = line.split_once(' ')?;
    let (action, kind) = match sign {
        "-/+" => (Action::Replace, HeaderKind::Action),
        "+" => (Action::Create, HeaderKind::Action),
        "~" | "!" => (Action::Update, HeaderKind::Action),
        "-" => (Action::Delete, HeaderKind::Action),
        "<=" => (Action::Other, HeaderKind::Read),
        _ => return None,
    };
    let rest = rest.trim_start();
    rest.split(' ').next()?.find('.')?;
    let (address, notes) = Address::parse_prefix(rest)?;
    let known_notes = ["(tainted)", "(deposed)", "(new", "resource", "required)"];
    // `- main.tf` is an item of a list.
    if (action == Action::Delete && !address.resource_type().contains('_'))
        || !notes.split_whitespace().all(|word| known_notes.contains(&word))
    {
        return None;
    }
    let reason = if notes.contains("(tainted)") { Reason::Tainted } else { Reason::CannotUpdate };
    let change = Change { reason: (action == Action::Replace).then_some(reason), ..Change::new(address, action) };
    let is_deposed = action == Action::Delete && notes.contains("(deposed)");
    Some(Header { is_legacy: true, ..Header::new(change, if is_deposed { HeaderKind::Deposed } else { kind }) })
}

impl Header {
    pub fn new(change: Change, kind: HeaderKind) -> Self {
        Self { change, kind, is_imported: false, is_legacy: false }
    }

    /// Reads a `# (…)` line between the header and its block.
    pub fn read_note(&mut self, line: &str) {
        let Some(note) = line.trim_start_matches(['#', ' ']).strip_prefix('(') else { return };
        self.is_imported |= note.starts_with("imported from") || note.starts_with("will be imported");
        if let Some(old) = note.strip_prefix("moved from ") {
            self.change.moved_from = Address::parse_prefix(old).map(|(old, _)| old);
        }
        let reasons = [
            ("is not in configuration)", Reason::NotInConfiguration),
            ("is out of range for count)", Reason::IndexOutOfRange),
            ("is not in for_each map)", Reason::KeyNotInMap),
            ("use count)", Reason::WrongRepetition),
            ("for_each)", Reason::WrongRepetition),
            ("values not yet known)", Reason::ConfigurationUnknown),
            ("with changes pending)", Reason::DependencyPending),
            ("to verify a check block)", Reason::Other),
            ("enabled is false)", Reason::Other),
        ];
        let reason = reasons.into_iter().find(|(end, _)| note.ends_with(end));
        self.change.reason = self.change.reason.or(reason.map(|(_, reason)| reason));
    }

    /// Builds a header from `~ resource "type" "name" {`, for a log that starts below the real header. The line has no
    /// module or key.
    pub fn from_block_line(line: &str) -> Option<Self> {
        let (sign, rest) = line.split_once(" resource \"")?;
        // A lone plus or minus is as likely to be a diff of the configuration.
        let action = match sign.trim_end() {
            "-/+" | "+/-" | "+/." | "./+" => Action::Replace,
            "~" => Action::Update,
            _ => return None,
        };
        let (resource_type, name) = rest.strip_suffix("\" {")?.split_once("\" \"")?;
        let change = Change::new(Address::from_parts("", false, resource_type, name, None)?, action);
        Some(Self::new(Change { keeps_object: sign.contains('.'), ..change }, HeaderKind::Action))
    }
}
