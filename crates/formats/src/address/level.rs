//! Splits an [`Address`] into levels: one for each module call, and one for the resource. Levels borrow its text.

use std::fmt;

use memchr::{memchr, memchr2};

use super::{Address, InstanceKey};

/// One module call in an address, or its resource.
#[derive(Debug, Clone, Copy)]
pub struct Level<'a> {
    /// The number of module calls around it.
    pub depth: usize,
    /// `module.b` or `type.name`.
    pub name: &'a str,
    /// The address up to this level's key, such as `module.a["x"].module.b`.
    pub prefix: &'a str,
    /// `[0]`, `["x"]` or empty.
    pub key: &'a str,
    /// The rest of the address, inside a module call. Empty for the resource.
    pub inner: &'a str,
}

/// One instance of a resource or module call whose key is an index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct IndexedInstance<'a> {
    /// As [`Level::prefix`]. A block inside a repeated module has one prefix for each module instance.
    pub prefix: &'a str,
    pub index: u64,
    /// The index is a `for_each` key, as in `["0"]`.
    pub is_quoted: bool,
}

impl Address {
    /// Iterates over the levels, outermost first.
    pub fn levels(&self) -> impl Iterator<Item = Level<'_>> {
        split_levels(self.as_str())
    }

    /// Returns the level whose [`Level::block`] is `block`.
    pub fn find_level(&self, block: &str) -> Option<Level<'_>> {
        let mut rest = block;
        for level in self.levels() {
            match rest.strip_prefix(level.name)? {
                "" => return Some(level),
                inner => rest = inner.strip_prefix('.')?,
            }
        }
        None
    }

    /// Iterates over the levels whose key is an index, quoted or not, outermost first and each with its index.
    pub fn indexed_levels(&self) -> impl Iterator<Item = (Level<'_>, u64)> {
        self.levels().filter_map(|level| Some((level, level.to_slot()?.index)))
    }
}

/// Splits the canonical text of an address.
pub(super) fn split_levels(text: &str) -> impl Iterator<Item = Level<'_>> {
    let (mut rest, mut depth) = (text, 0);
    std::iter::from_fn(move || {
        let name_length = match rest.strip_prefix("module.") {
            _ if rest.is_empty() => return None,
            Some(call) => memchr2(b'.', b'[', call.as_bytes()).map(|length| "module.".len() + length),
            None => memchr(b'[', rest.as_bytes()),
        };
        let (name, after_name) = rest.split_at(name_length.unwrap_or(rest.len()));
        let (key, after_key) = after_name.split_at(measure_key(after_name).unwrap_or(after_name.len()));
        rest = after_key.strip_prefix('.').unwrap_or("");
        depth += 1;
        Some(Level { depth: depth - 1, name, prefix: &text[..text.len() - after_name.len()], key, inner: rest })
    })
}

/// Returns the length of the key at the start of `text` with its brackets, 0 if there is none, or `None` if it is unclosed.
fn measure_key(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut offset = match bytes {
        [b'[', b'"', ..] => 2,
        [b'[', ..] => return Some(memchr(b']', bytes)? + 1),
        _ => return Some(0),
    };
    loop {
        offset += memchr2(b'"', b'\\', bytes.get(offset..)?)?;
        if bytes[offset..].starts_with(b"\"]") {
            return Some(offset + 2);
        }
        offset += 2;
    }
}

/// Returns the canonical text of an address, or of a [`Level::prefix`], without any key.
pub(super) fn remove_keys(text: &str) -> String {
    let mut block = String::with_capacity(text.len());
    for level in split_levels(text) {
        block.extend([if level.depth == 0 { "" } else { "." }, level.name]);
    }
    block
}

impl<'a> Level<'a> {
    /// The configuration block, without any key: `module.a.module.b` or `module.a.type.name`.
    pub fn block(&self) -> String {
        remove_keys(self.prefix)
    }

    /// Returns the address with `[*]` for this level's key, which instances that differ only in that key share.
    pub fn format_pattern(&self) -> String {
        [self.prefix, "[*]", self.inner].concat()
    }

    /// Returns `None` unless the key is an index, quoted or not. `["07"]` and `["+7"]` are not indexes.
    pub fn to_slot(&self) -> Option<IndexedInstance<'a>> {
        let key = self.key.strip_prefix('[')?.strip_suffix(']')?;
        let digits = key.trim_matches('"');
        let index = digits.parse().ok().filter(|_| digits == "0" || !digits.starts_with(['0', '+']))?;
        Some(IndexedInstance { prefix: self.prefix, index, is_quoted: digits.len() < key.len() })
    }
}

impl IndexedInstance<'_> {
    /// Returns the address that this instance has under the `for_each` key `key`.
    pub fn format_target(&self, key: &str) -> String {
        format!("{}{}", self.prefix, InstanceKey::Name(key.to_owned()))
    }
}

impl fmt::Display for IndexedInstance<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = if self.is_quoted { "\"" } else { "" };
        write!(out, "{}[{quote}{}{quote}]", self.prefix, self.index)
    }
}
