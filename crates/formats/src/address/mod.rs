//! Resource instance addresses. Takes the spelling of any Terraform release, and returns an [`Address`] with one
//! canonical text.

mod key;
mod level;

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use derive_more::Display;
use regex::Regex;
use serde::{Deserialize, Serialize, Serializer};

pub use key::InstanceKey;
pub(crate) use key::parse_escape;
pub use level::{IndexedInstance, Level};

/// The address of one resource instance, such as `module.a["x"].null_resource.b[0]`.
///
/// A clone shares the text. The offsets follow from the text, so equality, order, hash and serialization are those of
/// the text. Stored lists depend on that order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Display)]
#[serde(from = "Arc<str>")]
#[display("{text}")]
pub struct Address {
    text: Arc<str>,
    /// The byte offset after the module calls and their trailing dot.
    resource_start: u32,
    /// The byte offset of the resource's key, or the length of `text` if it has none.
    key_start: u32,
}

/// One dot-separated part of an address.
struct Segment<'a> {
    name: &'a str,
    key: Option<InstanceKey>,
}

/// Whether `character` can be part of an HCL identifier: Unicode's ID_Continue, which includes ID_Start, or `-`.
pub(crate) fn is_identifier_character(character: char) -> bool {
    static ID_CONTINUE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\p{ID_Continue}").expect("the pattern is valid"));
    character.is_alphanumeric()
        || matches!(character, '_' | '-')
        || (!character.is_ascii() && ID_CONTINUE.is_match(character.encode_utf8(&mut [0; 4])))
}

/// Returns the segments at the start of `text`, and the text after them.
fn split_segments(text: &str) -> (Vec<Segment<'_>>, &str) {
    let (mut segments, mut next, mut rest) = (Vec::new(), Some(text), text);
    while let Some(text) = next.filter(|text| text.starts_with(is_identifier_character)) {
        let (name, after) = text.split_at(text.find(|c| !is_identifier_character(c)).unwrap_or(text.len()));
        let (key, after) = InstanceKey::parse_prefix(after).map_or((None, after), |(key, after)| (Some(key), after));
        segments.push(Segment { name, key });
        (next, rest) = (after.strip_prefix('.'), after);
    }
    (segments, rest)
}

/// Returns the segments after the leading `module.NAME` pairs.
fn skip_module_calls<'s, 'a>(segments: &'s [Segment<'a>]) -> &'s [Segment<'a>] {
    let (pairs, _) = segments[..segments.len().saturating_sub(2)].as_chunks();
    &segments[2 * pairs.iter().take_while(|[keyword, _]| keyword.name == "module" && keyword.key.is_none()).count()..]
}

impl Address {
    /// Builds an address from the separate fields of a state or an old plan. `module` is empty at the root.
    pub fn from_parts(
        module: &str,
        is_data: bool,
        resource_type: &str,
        name: &str,
        key: Option<&InstanceKey>,
    ) -> Option<Self> {
        let (dot, mode) = (if module.is_empty() { "" } else { "." }, if is_data { "data." } else { "" });
        Some(Self::parse(&[module, dot, mode, resource_type, ".", name].concat())?.with_key(key))
    }

    /// Returns `None` unless all of `text` is one address.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_prefix(text).and_then(|(address, rest)| rest.is_empty().then_some(address))
    }

    /// Parses the address at the start of `text`, and returns it with the rest. Accepts `type.name.0` from 0.11.
    pub fn parse_prefix(text: &str) -> Option<(Self, &str)> {
        let (mut segments, rest) = split_segments(text);
        if let [_, _, .., last] = skip_module_calls(&segments)
            && let Ok(index) = last.name.parse()
        {
            segments.pop();
            segments.last_mut()?.key = Some(InstanceKey::Index(index));
        }
        let ([resource_type, _] | [Segment { name: "data", key: None }, resource_type, _]) =
            skip_module_calls(&segments)
        else {
            return None;
        };
        if resource_type.key.is_some() || matches!(resource_type.name, "module" | "data") {
            return None;
        }
        let mut canonical = String::with_capacity(text.len() - rest.len());
        for segment in &segments {
            canonical.extend([if canonical.is_empty() { "" } else { "." }, segment.name]);
            if let Some(key) = &segment.key {
                write!(canonical, "{key}").ok()?;
            }
        }
        u32::try_from(canonical.len()).ok()?;
        Some((Arc::<str>::from(canonical).into(), rest))
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether this is the address of a data source.
    pub fn is_data(&self) -> bool {
        self.within_module().starts_with("data.")
    }

    /// `type.name` or `data.type.name`.
    fn local_name(&self) -> &str {
        &self.text[self.resource_start as usize..self.key_start as usize]
    }

    pub fn resource_type(&self) -> &str {
        self.local_name().rsplit('.').nth(1).unwrap_or("")
    }

    pub fn name(&self) -> &str {
        self.local_name().rsplit('.').next().unwrap_or("")
    }

    /// Whether the resource has a key. The keys of its module calls do not count.
    pub fn has_key(&self) -> bool {
        (self.key_start as usize) < self.text.len()
    }

    pub fn key(&self) -> Option<InstanceKey> {
        Some(InstanceKey::parse_prefix(&self.text[self.key_start as usize..])?.0)
    }

    /// The resource's `count` index: `Some(0)` for `[0]`, and `None` for `["0"]`.
    pub fn count_index(&self) -> Option<u64> {
        self.text[self.key_start as usize..].strip_prefix('[')?.strip_suffix(']')?.parse().ok()
    }

    /// The module instance with its keys, such as `module.a["x"].module.b`. Empty at the root.
    pub fn module(&self) -> &str {
        &self.text[..self.resource_start.saturating_sub(1) as usize]
    }

    /// The address relative to its module, such as `null_resource.b[0]`.
    pub fn within_module(&self) -> &str {
        &self.text[self.resource_start as usize..]
    }

    /// The names of the enclosing module calls, outermost first and without keys.
    pub fn module_calls(&self) -> Vec<&str> {
        let calls = self.levels().filter(|level| !level.inner.is_empty());
        calls.filter_map(|level| level.name.strip_prefix("module.")).collect()
    }

    /// The address without the resource's key, which the instances of one `count` or `for_each` share.
    pub fn resource(&self) -> &str {
        &self.text[..self.key_start as usize]
    }

    /// The address without any key. It names the configuration block, as the `dependencies` in a state do.
    pub fn block(&self) -> String {
        level::remove_keys(self.resource())
    }

    /// Returns the address of the same resource with another key, or with none.
    pub fn with_key(&self, key: Option<&InstanceKey>) -> Self {
        match key {
            Some(key) => Self { text: format!("{}{key}", self.resource()).into(), ..*self },
            None if self.has_key() => Self { text: self.resource().into(), ..*self },
            None => self.clone(),
        }
    }
}

impl From<Arc<str>> for Address {
    /// Takes the text that [`Address::as_str`] returned, without validating it. Use [`Address::parse`] for input.
    fn from(text: Arc<str>) -> Self {
        let resource = level::split_levels(&text).last();
        let (start, end) = resource.map_or((0, 0), |level| (level.prefix.len() - level.name.len(), level.prefix.len()));
        Self { text, resource_start: start as u32, key_start: end as u32 }
    }
}

impl Hash for Address {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.text.hash(hasher);
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}
