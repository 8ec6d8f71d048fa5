//! Classifies the difference between an old and a new value as a [`DiffKind`].

use std::borrow::Cow;

use base64::Engine;
use itertools::Itertools;
use tfchurn_formats::expansion::can_expand_paths;
use tfchurn_formats::{Step, Value};

use super::diff::{self, Leaf};
use super::normalization;
use crate::facts::value_class::{find_parts, is_machine_path};
use crate::facts::{DiffKind, Normalization, ValueClass};

/// The maximum number of nested JSON or base64 encodings that are decoded.
const MAX_ENCODING_DEPTH: usize = 3;

/// Returns `None` if the values of `leaf` cannot be compared, for example because one is unknown.
pub fn classify_leaf(leaf: &Leaf<'_>) -> Option<DiffKind> {
    classify_at_depth(leaf, MAX_ENCODING_DEPTH)
}

/// Returns `value` if it is a collection, or the collection that it encodes as JSON.
pub fn as_document(value: &Value) -> Option<Cow<'_, Value>> {
    match value {
        Value::EncodedJson(inner) => Some(Cow::Borrowed(inner)),
        Value::List(_) | Value::Map(_) => Some(Cow::Borrowed(value)),
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            serde_json::from_str(text).ok().map(Cow::Owned)
        }
        _ => None,
    }
}

fn classify_at_depth(leaf: &Leaf<'_>, depth: usize) -> Option<DiffKind> {
    let name =
        leaf.path.0.iter().rev().find_map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None });
    match (leaf.before, leaf.after) {
        (Value::Null, Value::Null) => return None,
        (before, Value::Null) if before.is_empty() => return Some(DiffKind::EntriesRemoved),
        (Value::Null, after) if after.is_empty() => return Some(DiffKind::EntriesAdded),
        _ => {}
    }
    // Older providers write an empty string for a missing value, so empty strings are not compared.
    let texts = leaf.before.as_text().zip(leaf.after.as_text()).filter(|(old, new)| !old.is_empty() && !new.is_empty());
    if let Some((old, new)) = texts
        && old != new
        && old.bytes().filter(|byte| *byte != b'\r').eq(new.bytes().filter(|byte| *byte != b'\r'))
    {
        return Some(DiffKind::CarriageReturns);
    }
    if depth > 0
        && let (Some(old), Some(new)) = (as_document(leaf.before), as_document(leaf.after))
    {
        let is_json = !matches!(leaf.before, Value::List(_) | Value::Map(_));
        return Some(classify_documents(
            &old,
            &new,
            if is_json { Normalization::Json } else { Normalization::Order },
            depth - 1,
        ));
    }
    // IAM policies accept a single entry with or without a list around it.
    if let ([one], other @ Value::String(_)) | ([one], other @ Value::Map(_)) = match (leaf.before, leaf.after) {
        (Value::List(items), other) | (other, Value::List(items)) => (items.as_slice(), other),
        _ => (&[][..], &Value::Null),
    } {
        let is_same = diff::format_canonical(one) == diff::format_canonical(other);
        return Some(if is_same {
            DiffKind::Equivalent(Normalization::Json)
        } else {
            DiffKind::Differs(ValueClass::Plain)
        });
    }
    let (old, new) = texts?;
    if depth > 0
        && let (Some(before), Some(after)) = (decode_base64_text(old), decode_base64_text(new))
    {
        return classify_at_depth(
            &Leaf { path: leaf.path.clone(), before: &before, after: &after, ..*leaf },
            depth - 1,
        );
    }
    if has_different_root(old, new) {
        return Some(DiffKind::DifferentRoot);
    }
    let normalization = normalization::find_normalization(name.unwrap_or_default(), old, new);
    Some(normalization.map_or_else(|| DiffKind::Differs(classify_differing_parts(old, new)), DiffKind::Equivalent))
}

/// Decodes `text` if it is base64 of readable text, as startup scripts often are.
fn decode_base64_text(text: &str) -> Option<Value> {
    let text = String::from_utf8(base64::engine::general_purpose::STANDARD.decode(text).ok()?).ok()?;
    (text.len() >= 12 && text.contains([' ', '\n'])).then(|| Value::String(text.into()))
}

fn classify_documents(old: &Value, new: &Value, layout: Normalization, depth: usize) -> DiffKind {
    if !can_expand_paths("", old) || !can_expand_paths("", new) {
        return DiffKind::Differs(ValueClass::Plain);
    }
    if diff::format_unordered(old) == diff::format_unordered(new) {
        // The documents differ only in order or in empty keys. An API that also unwraps lists rewrites the whole
        // document.
        let is_dropped = |leaf: &Leaf<'_>| matches!(leaf.after, Value::Null) && leaf.before.is_empty();
        let is_unwrapped = |leaf: &Leaf<'_>| leaf.before.as_text().is_some() && leaf.after.items().len() == 1;
        let leaves = diff::diff_document(old, new);
        return if leaves.iter().any(is_dropped) && !leaves.iter().any(is_unwrapped) {
            DiffKind::EntriesRemoved
        } else {
            DiffKind::Equivalent(layout)
        };
    }
    let kinds = diff::diff_document(old, new).into_iter().filter_map(|leaf| match (leaf.before, leaf.after) {
        (_, Value::Null) => Some(DiffKind::EntriesRemoved),
        (Value::Null, after) => {
            Some(if after.is_empty() { DiffKind::Equivalent(layout) } else { DiffKind::EntriesAdded })
        }
        (Value::Sensitive, Value::Sensitive) => None,
        (Value::List(_), Value::List(_)) => Some(DiffKind::Equivalent(layout)),
        (before, after) if before.as_text().is_some() && before.as_text() == after.as_text() => {
            Some(DiffKind::Equivalent(layout))
        }
        _ => classify_at_depth(&leaf, depth).or(Some(DiffKind::Differs(ValueClass::Plain))),
    });
    kinds.reduce(combine_kinds).unwrap_or(DiffKind::Equivalent(layout))
}

/// Combines the kinds of two parts of a document. A real edit takes precedence over normalization.
fn combine_kinds(one: DiffKind, other: DiffKind) -> DiffKind {
    use DiffKind::*;
    let get_priority = |kind: &DiffKind| match kind {
        Equivalent(_) => 0,
        EntriesRemoved => 1,
        CarriageReturns | DifferentRoot => 2,
        EntriesAdded => 3,
        Differs(class) if !class.is_generated() => 4,
        Differs(_) => 5,
    };
    match (one, other) {
        (EntriesRemoved, EntriesAdded) | (EntriesAdded, EntriesRemoved) => Differs(ValueClass::Plain),
        (Equivalent(one), Equivalent(other)) => Equivalent(one.max(other)),
        _ => std::cmp::max_by_key(one, other, get_priority),
    }
}

/// Returns the highest class among the parts that differ, or `Plain` if the text between the parts differs too.
fn classify_differing_parts(old: &str, new: &str) -> ValueClass {
    let (old_parts, new_parts) = (find_parts(old), find_parts(new));
    if old_parts.len() != new_parts.len() {
        return ValueClass::Plain;
    }
    let (mut class, mut old_offset, mut new_offset) = (ValueClass::Plain, 0, 0);
    for ((old_class, old_part), (new_class, new_part)) in old_parts.into_iter().zip(new_parts) {
        if old[old_offset..old_part.start] != new[new_offset..new_part.start] {
            return ValueClass::Plain;
        }
        (old_offset, new_offset) = (old_part.end, new_part.end);
        if old[old_part] != new[new_part] {
            class = class.max(old_class.min(new_class));
        }
    }
    if old[old_offset..] == new[new_offset..] { class } else { ValueClass::Plain }
}

/// Whether each word that differs is the path of the same file in two checkouts.
fn has_different_root(old: &str, new: &str) -> bool {
    fn split_words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|c: char| c.is_whitespace() || "\"'=,;".contains(c)).map(|word| word.trim_start_matches("file://"))
    }
    let mut differing = split_words(old)
        .zip_longest(split_words(new))
        .map(|pair| pair.or("", ""))
        .filter(|(old, new)| old != new)
        .peekable();
    differing.peek().is_some() && differing.all(|(old, new)| is_same_file(old, new))
}

fn is_same_file(old: &str, new: &str) -> bool {
    let segments = |path| str::rsplit(path, ['/', '\\']).filter(|part| !part.is_empty()).collect_vec();
    let (old_reversed, new_reversed) = (segments(old), segments(new));
    if old_reversed == new_reversed {
        return old.contains('\\') != new.contains('\\');
    }
    let suffix_length = old_reversed.iter().zip(&new_reversed).take_while(|(old, new)| old == new).count();
    let prefix_length =
        old_reversed.iter().rev().zip(new_reversed.iter().rev()).take_while(|(old, new)| old == new).count();
    let is_release = |reversed: &[&str]| {
        reversed.get(suffix_length).is_some_and(|part| ValueClass::classify(part) == ValueClass::Version)
    };
    let is_cached = |path: &str| path.contains(".terragrunt-cache");
    // With a long common prefix, the file moved within one checkout.
    let is_checkout = (is_machine_path(old) || is_machine_path(new))
        && (prefix_length < 3 || suffix_length >= 2 || {
            old_reversed.get(suffix_length).is_some_and(|part| part.contains(|c: char| c.is_ascii_digit()))
        });
    let is_deep = old.starts_with('/') && new.starts_with('/') && prefix_length == 0 && suffix_length >= 2;
    suffix_length > 0
        && !(is_release(&old_reversed) && is_release(&new_reversed))
        && (is_checkout || is_deep || is_cached(old) && is_cached(new))
}

#[cfg(test)]
mod tests {
    use super::DiffKind::*;
    use super::*;

    #[test]
    fn classifies_strings_and_documents() {
        for (old, new, expected) in [
            ("a\nb\n", "a\r\nb\r\n", CarriageReturns),
            ("IyEvYmluL3NoCmVjaG8gaGkK", "IyEvYmluL3NoDQplY2hvIGhpDQo=", CarriageReturns),
            ("sh /home/ann/infra/run.sh", "sh /builds/7/infra/run.sh", DifferentRoot),
            (r"C:\src\infra\fn.zip", "/home/ci/infra/fn.zip", DifferentRoot),
            ("/home/ann/infra/a.sh", "/home/ann/infra/b.sh", Differs(ValueClass::Plain)),
            ("/home/ann/infra/old/a.sh", "/home/ann/infra/new/a.sh", Differs(ValueClass::Plain)),
            ("/api/v1/health", "/api/v2/health", Differs(ValueClass::Version)),
            ("at 2025-03-11T08:42:17Z v1", "at 2025-03-12T09:00:01Z v1", Differs(ValueClass::Time)),
            ("at 2025-03-11T08:42:17Z v1", "at 2025-03-11T08:42:17Z v2", Differs(ValueClass::Version)),
            (r#"{"a":1,"b":["x","y"]}"#, r#"{"b": ["y", "x"], "a": "1"}"#, Equivalent(Normalization::Json)),
            (r#"{"Action":"s3:Get"}"#, r#"{"Action":["s3:Get"]}"#, Equivalent(Normalization::Json)),
            (r#"{"Action":"s3:Get","Sid":""}"#, r#"{"Action":["s3:Get"]}"#, Equivalent(Normalization::Json)),
            (r#"[{"name":"api","cpu":0,"env":[]}]"#, r#"[{"name":"api"}]"#, EntriesRemoved),
            (r#"[{"image":"a:1.0","cpu":0}]"#, r#"[{"image":"a:1.1"}]"#, Differs(ValueClass::Version)),
            (r#"{"a":1}"#, r#"{"a":1,"b":2}"#, EntriesAdded),
        ] {
            let (before, after) = (&Value::String(old.into()), &Value::String(new.into()));
            let leaf = Leaf { path: Default::default(), before, after, is_list_member: false, is_realigned: false };
            assert_eq!(classify_leaf(&leaf), Some(expected), "{old}");
        }
    }
}
