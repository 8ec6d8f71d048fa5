//! Scans the top-level fields of a JSON object without parsing it, and returns the [`JsonKind`] that they indicate.
//! This also recognizes a truncated or malformed file.

use memchr::{memchr2, memmem};

use crate::ReadError;
use crate::limits::MAX_DEPTH;

/// Iterates over the top-level fields of an object. Each item is a name, and the input from the start of its value.
pub struct TopLevelFields<'a> {
    json: &'a [u8],
    position: usize,
    depth: usize,
    is_closed: bool,
}

impl<'a> TopLevelFields<'a> {
    pub fn new(json: &'a [u8]) -> Self {
        Self { json, position: 0, depth: 0, is_closed: false }
    }

    /// Returns the length of the object in bytes. This also enforces [`MAX_DEPTH`], which serde does not do for the
    /// fields that it skips.
    pub fn measure_object(mut self) -> Result<usize, ReadError> {
        self.by_ref().for_each(drop);
        match self.is_closed {
            true => Ok(self.position),
            false if self.depth > MAX_DEPTH => Err(ReadError::TooDeep),
            false => Err(ReadError::Truncated),
        }
    }

    /// Advances past the string whose opening quote was just read, and returns its raw contents.
    fn read_string(&mut self) -> Option<&'a [u8]> {
        let start = std::mem::replace(&mut self.position, self.json.len());
        let mut end = start;
        loop {
            end += memchr2(b'"', b'\\', self.json.get(end..)?)?;
            if self.json[end] == b'"' {
                self.position = end + 1;
                return Some(&self.json[start..end]);
            }
            end += 2;
        }
    }
}

impl<'a> Iterator for TopLevelFields<'a> {
    type Item = (&'a [u8], &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        while !self.is_closed && self.depth <= MAX_DEPTH {
            let byte = *self.json.get(self.position)?;
            self.position += 1;
            match byte {
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth <= 1 => self.is_closed = true,
                b'}' | b']' => self.depth -= 1,
                b'"' => {
                    let name = self.read_string()?;
                    if self.depth == 1
                        && let Some(value) = self.json[self.position..].trim_ascii_start().strip_prefix(b":")
                    {
                        return Some((name, value.trim_ascii_start()));
                    }
                }
                _ => {}
            }
        }
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JsonKind {
    State,
    Lock,
    Plan,
    EncryptedPlan,
    /// Truncated, and each field so far can start a state or a plan whose keys are sorted.
    Undecided,
    /// One JSON object of another kind.
    Other,
    /// Text, binary data or lines of JSON.
    NotOneObject,
}

/// Which of the fields that identify a [`JsonKind`] an object has.
#[derive(Default)]
struct SeenFields {
    version: bool,
    terraform_version: bool,
    serial: bool,
    lineage: bool,
    contents: bool,
    backend: bool,
    format_version: bool,
    changes: bool,
    encrypted_data: bool,
    encryption_metadata: bool,
    lock_field_count: u8,
    event: bool,
    unknown_field: bool,
}

impl SeenFields {
    fn add_field(&mut self, name: &[u8], value: &[u8]) {
        match (name, value.first()) {
            (b"version", Some(b'0'..=b'9')) => self.version = true,
            (b"terraform_version", _) => self.terraform_version = true,
            (b"serial", Some(b'0'..=b'9')) => self.serial = true,
            (b"lineage", Some(b'"')) => self.lineage = true,
            (b"resources" | b"modules", Some(b'[')) | (b"outputs", Some(b'{')) => self.contents = true,
            (b"backend", Some(b'{')) => self.backend = true,
            (b"format_version", _) => self.format_version = true,
            (b"resource_changes", Some(b'[')) | (b"planned_values" | b"prior_state", Some(b'{')) => self.changes = true,
            (b"configuration", Some(b'{')) => self.changes |= self.format_version && self.terraform_version,
            (b"encrypted_data", _) => self.encrypted_data = true,
            (b"meta" | b"encryption_version", _) => self.encryption_metadata = true,
            (b"ID" | b"Operation" | b"Who" | b"Created", Some(b'"')) => {
                self.lock_field_count = self.lock_field_count.saturating_add(1);
            }
            (b"@level" | b"@module", _) => self.event = true,
            (b"variables" | b"applyable" | b"checks" | b"complete" | b"errored" | b"check_results", _) => {}
            _ => self.unknown_field = true,
        }
    }

    fn is_state(&self) -> bool {
        (self.serial && (self.lineage || self.version))
            || (self.version && self.terraform_version)
            || (self.lineage && self.contents)
    }
}

/// Returns the kind of `bytes`. The scan stops at the first decisive field, which a state has in its first lines.
pub fn classify_json(bytes: &[u8]) -> JsonKind {
    let json = bytes.trim_ascii_start();
    if !json.starts_with(b"{") {
        return JsonKind::NotOneObject;
    }
    let (mut fields, mut seen) = (TopLevelFields::new(json), SeenFields::default());
    for (name, value) in fields.by_ref() {
        seen.add_field(name, value);
        if seen.changes {
            return JsonKind::Plan;
        } else if seen.event {
            return JsonKind::NotOneObject;
        } else if seen.is_state() && (seen.contents || seen.encrypted_data) {
            break;
        }
    }
    let is_truncated = !fields.is_closed;
    if seen.is_state() {
        // `terraform init` keeps its backend settings in a file shaped like a state without resources.
        let is_backend_settings =
            seen.backend && !(seen.terraform_version && seen.contents) && memmem::find(json, b"\"primary\"").is_none();
        if is_backend_settings { JsonKind::Other } else { JsonKind::State }
    } else if seen.encrypted_data && seen.encryption_metadata {
        JsonKind::EncryptedPlan
    } else if seen.lock_field_count >= 3 || (is_truncated && seen.lock_field_count == 2) {
        JsonKind::Lock
    } else if !is_truncated {
        if json[fields.position..].trim_ascii().is_empty() { JsonKind::Other } else { JsonKind::NotOneObject }
    } else if seen.format_version && (!seen.unknown_field || fields.depth > MAX_DEPTH) {
        JsonKind::Plan
    } else if seen.unknown_field {
        JsonKind::Other
    } else if seen.version && !seen.encryption_metadata {
        JsonKind::State
    } else {
        JsonKind::Undecided
    }
}

/// Whether `text` starts with the first field of a stream event or a JSON plan, as written or with sorted keys.
pub fn starts_terraform_json(text: &[u8]) -> bool {
    let fields = ["\"@level\"", "\"format_version\"", "\"applyable\"", "\"configuration\""];
    let first = text.strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    first.is_some_and(|first| fields.iter().any(|field| first.starts_with(field.as_bytes())))
}
