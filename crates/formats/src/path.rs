//! Attribute paths: the location of a value inside a resource, as steps or as text.

use std::fmt::{self, Write};

use compact_str::CompactString;

use crate::InstanceKey;

/// One step of a path.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Step {
    /// An attribute name or a map key. They are indistinguishable without the provider's schema.
    Key(CompactString),
    Index(usize),
}

/// The path of a value inside a resource. Displays as `node_config[0].labels.team` or `annotations["a.b/c"]`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Path(pub Vec<Step>);

impl Path {
    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }

    /// Adds an `output` path to `sensitive` for each `input` path. `terraform_data` copies its `input` to its `output`
    /// without the sensitive marks.
    pub(crate) fn add_terraform_data_outputs(sensitive: &mut Vec<Self>) {
        let inputs = sensitive.iter().filter(|path| matches!(path.0.first(), Some(Step::Key(name)) if name == "input"));
        let outputs = inputs.map(|path| Self([&[Step::Key("output".into())], &path.0[1..]].concat()));
        sensitive.extend(outputs.collect::<Vec<_>>());
    }

    /// Appends `key` to the formatted path `text`.
    pub fn push_key(text: &mut String, key: &str) {
        let is_identifier =
            !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-');
        if is_identifier {
            text.extend([if text.is_empty() { "" } else { "." }, key]);
        } else {
            let _ = write!(text, "{}", InstanceKey::Name(key.to_owned()));
        }
    }

    /// Appends `index` to the formatted path `text`.
    pub fn push_index(text: &mut String, index: usize) {
        let _ = write!(text, "[{index}]");
    }

    /// Returns the first step of the formatted path `text`.
    pub fn get_top_level(text: &str) -> &str {
        text.split(['.', '[']).next().unwrap_or(text)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        for step in &self.0 {
            match step {
                Step::Key(key) => Self::push_key(&mut text, key),
                Step::Index(index) => Self::push_index(&mut text, *index),
            }
        }
        out.write_str(&text)
    }
}
