//! The case-insensitive search behind the parameter `q`.

use serde::Deserialize;

const MAX_TERMS: usize = 10;

#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub struct Search {
    /// As it was typed.
    pub text: String,
    lowercase_terms: Vec<String>,
}

impl From<String> for Search {
    fn from(text: String) -> Self {
        Self { lowercase_terms: text.split_whitespace().take(MAX_TERMS).map(str::to_lowercase).collect(), text }
    }
}

impl Search {
    pub fn is_empty(&self) -> bool {
        self.lowercase_terms.is_empty()
    }

    /// Whether each term occurs in one of `fields`.
    pub fn matches<'a>(&self, fields: impl IntoIterator<Item = &'a str>) -> bool {
        self.is_empty() || {
            let text = itertools::join(fields, " ").to_lowercase();
            self.lowercase_terms.iter().all(|term| text.contains(term))
        }
    }
}
