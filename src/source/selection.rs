//! The objects that a command covers: its sources, narrowed by `--include` and `--exclude`.

use std::collections::BTreeSet;

use crate::config::Glob;

#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// The URLs of the sources.
    pub sources: BTreeSet<String>,
    pub include: Vec<Glob>,
    pub exclude: Vec<Glob>,
}

impl Selection {
    /// Whether `url` is in a source, and passes both lists of globs.
    pub fn includes(&self, url: &str) -> bool {
        self.find_source(url).is_some()
            && (self.include.is_empty() || self.matches_any(&self.include, url))
            && !self.excludes(url)
    }

    /// Whether an `exclude` glob matches `url`.
    pub fn excludes(&self, url: &str) -> bool {
        self.matches_any(&self.exclude, url)
    }

    /// Returns the URL of the outermost source that contains `url`.
    pub fn find_source<'a>(&self, url: &'a str) -> Option<&'a str> {
        list_enclosing_urls(url).find(|candidate| self.sources.contains(*candidate))
    }

    /// A glob may match the whole URL, the object's name in its bucket, or its name relative to the source.
    fn matches_any(&self, globs: &[Glob], url: &str) -> bool {
        if globs.is_empty() {
            return false;
        }
        let object_name = url.split_once("://").and_then(|(_, path)| path.split_once('/')).map(|(_, name)| name);
        let relative_name = self.find_source(url).map(|source| url[source.len()..].trim_start_matches('/'));
        let names = [Some(url), object_name, relative_name];
        globs.iter().any(|glob| names.iter().flatten().any(|name| glob.matches(name)))
    }
}

/// Whether the source `source_url` contains `url`. `prod` contains `prod/a` and `prod.tfstate`, but not `production/a`.
pub fn is_in_source(url: &str, source_url: &str) -> bool {
    url.strip_prefix(source_url)
        .is_some_and(|rest| matches!(rest, "" | ".tfstate") || rest.starts_with('/') || source_url.ends_with('/'))
}

/// Returns every source URL that would contain `url`, shortest first. The last is `url` itself.
pub(super) fn list_enclosing_urls(url: &str) -> impl Iterator<Item = &str> {
    let directories = url.match_indices('/').flat_map(|(index, _)| [&url[..index], &url[..=index]]);
    directories.chain(url.strip_suffix(".tfstate")).chain([url])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_contains_only_whole_path_segments() {
        for (url, source_url, expected) in [
            ("x://b/prod/a.tfstate", "x://b/prod", true),
            ("x://b/prod.tfstate", "x://b/prod", true),
            ("x://b/production/a.tfstate", "x://b/prod", false),
            ("x://b/a.tfstate", "x://b/a.tfstate", true),
            ("x://bb/a.tfstate", "x://b", false),
            ("/a.tfstate", "/", true),
        ] {
            assert_eq!(is_in_source(url, source_url), expected, "{url} in {source_url}");
            assert_eq!(list_enclosing_urls(url).any(|outer| outer == source_url), expected, "{url} in {source_url}");
        }
    }

    #[test]
    fn exclude_overrides_include() {
        let parse_globs = |glob: &str| vec![glob.parse().unwrap()];
        let selection = Selection {
            sources: ["x://b/teams".into()].into(),
            include: parse_globs("teams/a/*"),
            exclude: parse_globs("a/preview-*"),
        };
        assert!(selection.includes("x://b/teams/a/prod/default.tfstate"));
        assert!(!selection.includes("x://b/teams/a/preview-7/default.tfstate"));
        assert!(!selection.includes("x://b/teams/b/prod/default.tfstate"));
    }
}
