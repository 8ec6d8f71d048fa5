//! Maps each URL scheme to its backend.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, bail};
use foldhash::HashSet;

use super::Source;
use super::directory::{self, DirectorySource};
use super::gcs::{self, GcsSource};
use super::selection::list_enclosing_urls;
use crate::config::ReadingSettings;

/// Whether a command-line argument names an object of a remote backend, and not a local path.
pub fn is_remote_url(argument: &str) -> bool {
    argument.starts_with(gcs::URL_PREFIX)
}

/// Returns the canonical URL of a command-line argument. For a directory or a file, that is its absolute path.
pub fn normalize_url(argument: &str) -> anyhow::Result<String> {
    match argument.split_once("://") {
        Some(("gs", path)) => Ok(format!("gs://{}", path.trim_end_matches('/'))),
        Some(("file", path)) => directory::normalize_path(path),
        Some((scheme, _)) => {
            bail!("{scheme}:// is not a kind of source: give gs://BUCKET[/PREFIX], a folder or a file")
        }
        None => directory::normalize_path(argument),
    }
}

/// Opens the sources that `arguments` name, sorted by URL, except those inside another one. It makes no request.
pub fn open_sources(arguments: &[String], settings: &ReadingSettings) -> anyhow::Result<Vec<Arc<dyn Source>>> {
    open_sources_with_environment(arguments, settings, &gcs::get_variable)
}

/// Like [`open_sources`], but looks up endpoints and encryption keys with `get_variable`, so that a test can set them.
pub fn open_sources_with_environment(
    arguments: &[String],
    settings: &ReadingSettings,
    get_variable: &dyn Fn(&str) -> Option<String>,
) -> anyhow::Result<Vec<Arc<dyn Source>>> {
    let urls = arguments.iter().map(|argument| normalize_url(argument)).collect::<anyhow::Result<Vec<_>>>()?;
    // A shell glob names a state together with its lock, and the source of the state already covers the lock.
    let lock_urls: HashSet<String> = urls.iter().map(|url| gcs::layout::get_lock_url(url)).collect();
    let unique_urls: BTreeSet<&str> = urls.iter().map(String::as_str).filter(|url| !lock_urls.contains(*url)).collect();
    // `gs://b/prod` and `gs://b/prod.tfstate` need the list prefix `prod`. For `gs://b/prod/`, `prod/` is enough.
    let needs_name_prefix: HashSet<&str> = std::iter::zip(arguments, &urls)
        .flat_map(|(argument, url)| {
            list_enclosing_urls(url)
                .filter(|outer| !argument.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/')))
        })
        .collect();

    let (mut gcs_client, directory_cache) = (None, Arc::default());
    let mut sources: Vec<Arc<dyn Source>> = Vec::new();
    for &url in &unique_urls {
        if list_enclosing_urls(url).any(|outer| outer != url && unique_urls.contains(outer)) {
            continue;
        }
        sources.push(if url.starts_with(gcs::URL_PREFIX) {
            let client = match &gcs_client {
                Some(client) => client,
                None => &*gcs_client.insert(Arc::new(gcs::Client::new(settings, get_variable)?)),
            };
            Arc::new(GcsSource::new(url, Arc::clone(client), !needs_name_prefix.contains(url))?)
        } else {
            Arc::new(DirectorySource::new(url, Arc::clone(&directory_cache)))
        });
    }
    Ok(sources)
}

/// Opens the source that one command-line argument names.
pub fn open_source(argument: &str, settings: &ReadingSettings) -> anyhow::Result<Arc<dyn Source>> {
    open_sources(&[argument.to_owned()], settings)?.pop().with_context(|| format!("{argument} is not a source"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(arguments: &[&str]) -> Vec<Arc<dyn Source>> {
        open_sources(&arguments.iter().map(ToString::to_string).collect::<Vec<_>>(), &ReadingSettings::default())
            .unwrap()
    }

    #[test]
    fn a_trailing_slash_puts_the_state_of_that_name_out_of_scope() {
        for (arguments, expected) in [
            (&["gs://b/prod/"][..], false),
            (&["gs://b/prod/", "gs://b/prod/a"], false),
            (&["gs://b/prod/", "gs://b/prod.tfstate"], true),
            (&["gs://b/prod"], true),
            (&["gs://b/"], true),
        ] {
            let sources = open(arguments);
            assert_eq!(sources[0].is_in_scope("gs://b/prod.tfstate"), expected, "{arguments:?}");
            assert!(sources[0].is_in_scope("gs://b/prod/default.tfstate"), "{arguments:?}");
        }
    }

    #[test]
    fn duplicate_and_nested_sources_are_dropped() {
        let sources =
            open(&["gs://b/x.tflock", "gs://b/x.tfstate", "gs://b/p/q", "gs://b/p-2", "gs://b/p/", "gs://b/p"]);
        let urls: Vec<&str> = sources.iter().map(|source| source.url()).collect();
        assert_eq!(urls, ["gs://b/p", "gs://b/p-2", "gs://b/x.tfstate"]);
    }
}
