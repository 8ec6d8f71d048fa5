//! Splits long lists into pages, with links that keep the rest of the query string.

use serde::Deserialize;
use url::form_urlencoded;

/// All parameters of a request's query string. Extract it with `Query<Paginator>`.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Paginator(Vec<(String, String)>);

pub struct Pager {
    /// The position of the page's first item in the whole list, from 1.
    pub first: usize,
    pub last: usize,
    pub total: usize,
    pub previous_url: Option<String>,
    pub next_url: Option<String>,
}

impl Paginator {
    /// Returns the page of `items` whose number, from 1, is the value of `parameter`. A number that is missing or
    /// invalid selects the first page, and one that is too high selects the last.
    pub fn paginate<T>(&self, parameter: &str, mut items: Vec<T>, page_size: usize) -> (Vec<T>, Pager) {
        let (total, page_count) = (items.len(), items.len().div_ceil(page_size).max(1));
        let requested = self.0.iter().find(|(name, _)| name == parameter).and_then(|(_, value)| value.parse().ok());
        let page = requested.unwrap_or(1).clamp(1, page_count);
        let format_url = |page: usize| {
            let others = self.0.iter().filter(|(name, _)| name != parameter);
            let mut query = form_urlencoded::Serializer::new(String::new());
            format!("?{}", query.extend_pairs(others).append_pair(parameter, &page.to_string()).finish())
        };
        let offset = (page - 1) * page_size;
        let items: Vec<T> = items.drain(offset..).take(page_size).collect();
        let previous_url = (page > 1).then(|| format_url(page - 1));
        let next_url = (page < page_count).then(|| format_url(page + 1));
        let pager = Pager { first: offset + 1, last: offset + items.len(), total, previous_url, next_url };
        (items, pager)
    }
}
