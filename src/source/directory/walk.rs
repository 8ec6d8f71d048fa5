//! Lists the files of a directory source as versions. Everything here blocks.

use std::fs::Metadata;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use walkdir::WalkDir;

use super::cache::DirectoryCache;
use crate::source::gcs::layout;
use crate::source::{ObjectVersions, UnlistedPath, Version};

pub const GENERATION_SEPARATORS: [char; 2] = ['#', '@'];
/// A generation in this range is a creation time in microseconds, between the years 2001 and 2096.
const TIMESTAMP_GENERATIONS: Range<i64> = 1_000_000_000_000_000..4_000_000_000_000_000;

pub fn split_generation(path: &str) -> (&str, Option<i64>) {
    let parts = path.rsplit_once(GENERATION_SEPARATORS).and_then(|(name, digits)| {
        Some((name, digits.parse().ok().filter(|number: &i64| number.to_string() == digits)?))
    });
    parts.map_or((path, None), |(name, generation)| (name, Some(generation)))
}

pub fn get_modified_time(metadata: &Metadata) -> io::Result<Timestamp> {
    Timestamp::try_from(metadata.modified()?).map_err(io::Error::other)
}

#[derive(Default)]
pub struct WalkResult {
    pub objects: ObjectVersions,
    pub unlisted: Vec<UnlistedPath>,
    /// Symbolic links to directories outside the source.
    pub external_links: Vec<String>,
}

/// `.terraform` holds providers and a `terraform.tfstate` that is not a state. A backup duplicates a state.
fn is_ignored_name(name: &str) -> bool {
    matches!(name, ".git" | ".terraform" | ".terragrunt-cache" | "lost+found")
        || (name.contains(".tfstate") && name.ends_with(".backup"))
}

pub fn walk_source(source_url: &str, cache: &DirectoryCache) -> io::Result<WalkResult> {
    let root = Path::new(source_url);
    let is_file = !root.is_dir();
    let mut result = WalkResult::default();
    let mut visit = |path: &Path, error: Option<io::Error>| {
        match error.or_else(|| result.add_path(path, root).err()) {
            Some(error) if error.kind() == io::ErrorKind::NotFound => {}
            Some(error) if root.starts_with(path) => return Err(error),
            Some(error) => result.add_unlisted(path.to_string_lossy().into(), &error),
            None => {}
        }
        Ok(())
    };
    if is_file {
        list_related_files(source_url, cache)?.iter().try_for_each(|path| visit(path, None))?;
    } else {
        let walker = WalkDir::new(root).min_depth(1).into_iter();
        for entry in walker.filter_entry(|entry| !is_ignored_name(&entry.file_name().to_string_lossy())) {
            match entry {
                Ok(entry) => visit(entry.path(), None)?,
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    visit(&path, error.into_io_error())?;
                }
            }
        }
    }
    if is_file && !result.objects.contains_key(source_url) {
        return Err(io::Error::other(match root.exists() {
            true => "it is a pipe or a device: save it to a file first",
            false => "there is no such file or folder. A bucket is written gs://BUCKET",
        }));
    }
    estimate_end_times(&mut result.objects);
    Ok(result)
}

/// Returns the paths of the file `source_url`, of its versions and of its locks, which are all in one directory.
fn list_related_files(source_url: &str, cache: &DirectoryCache) -> io::Result<Vec<PathBuf>> {
    let Some(parent) = Path::new(source_url).parent() else { return Ok(Vec::new()) };
    let siblings = match cache.list_paths(parent) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Default::default()
        }
        result => result?,
    };
    let prefix = source_url.strip_suffix(".tfstate").unwrap_or(source_url);
    let start = siblings.partition_point(|path| path.as_str() < prefix);
    let candidates = siblings[start..].iter().take_while(|path| path.starts_with(prefix));
    let related = candidates.filter(|path| layout::is_object_in_source(split_generation(path).0, source_url));
    Ok(related.map(PathBuf::from).collect())
}

impl WalkResult {
    fn add_path(&mut self, path: &Path, root: &Path) -> io::Result<()> {
        let metadata = path.metadata()?;
        // Following a link could count a state twice, or traverse the whole file system.
        if metadata.is_dir() && path.is_symlink() && !path.canonicalize()?.starts_with(root) {
            self.external_links.push(path.to_string_lossy().into());
        }
        if !metadata.is_file() {
            return Ok(());
        }
        let (url, generation) =
            split_generation(path.to_str().ok_or_else(|| io::Error::other("its name is not UTF-8"))?);
        let modified = get_modified_time(&metadata)?;
        // Copying a bucket loses the creation times, but its generations are those times in practice.
        let created = generation
            .filter(|generation| TIMESTAMP_GENERATIONS.contains(generation))
            .map_or(modified.as_millisecond(), |microseconds| microseconds / 1000);
        let version = layout::create_version(generation.unwrap_or(modified.as_microsecond()), created, metadata.len());
        // `ended` marks a copied version for `estimate_end_times`.
        self.objects.entry(url.to_owned()).or_default().push(Version { ended: generation.map(|_| created), ..version });
        Ok(())
    }

    fn add_unlisted(&mut self, url: String, error: &io::Error) {
        let object_url = split_generation(&url).0;
        let state_urls = layout::get_state_urls(object_url).map_or_else(|| vec![object_url.to_owned()], Vec::from);
        self.unlisted.push(UnlistedPath { url, reason: error.to_string(), state_urls });
    }
}

/// Sorts the versions and sets their end times, which a copy does not record.
///
/// Each version ends when the next one is created. The last copied lock ends at the last write of its state.
fn estimate_end_times(objects: &mut ObjectVersions) {
    objects.values_mut().for_each(|versions| versions.sort_by_key(Version::sort_key));
    let estimate_last_end = |(url, versions): (&String, &Vec<Version>)| {
        let ([_, state_url], lock_created) = (layout::get_state_urls(url)?, versions.last()?.ended?);
        let last_write = objects.get(&state_url).and_then(|states| states.last());
        Some(last_write.map_or(lock_created, |state| state.created.max(lock_created)))
    };
    let last_ends: Vec<_> = objects.iter().map(estimate_last_end).collect();
    for (versions, mut ended) in objects.values_mut().zip(last_ends) {
        for version in versions.iter_mut().rev() {
            version.ended = ended.replace(version.created);
        }
    }
}
