//! Shares the entries of a directory between the file sources in it.
//!
//! Each file source looks for its versions among its siblings. Without this cache, `tfchurn scan states/*` would read
//! the directory once for each file in it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;

/// Limits staleness on file systems that do not update the modification time of a directory.
const CACHE_TTL: Duration = Duration::from_secs(1);
/// A directory that was modified more recently is not cached, because its next change could get the same timestamp.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_millis(50);

struct CacheEntry {
    modified: SystemTime,
    read_at: Instant,
    paths: Arc<[String]>,
}

#[derive(Default)]
pub struct DirectoryCache(Mutex<HashMap<PathBuf, CacheEntry>>);

impl DirectoryCache {
    /// Returns the sorted paths of the entries of `directory`, except those that are not UTF-8.
    pub fn list_paths(&self, directory: &Path) -> io::Result<Arc<[String]>> {
        let lock_entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let modified = directory.metadata()?.modified()?;
        if let Some(entry) = lock_entries().get(directory)
            && entry.modified == modified
            && entry.read_at.elapsed() < CACHE_TTL
        {
            return Ok(Arc::clone(&entry.paths));
        }
        let is_cacheable = !modified.elapsed().is_ok_and(|age| age < TIMESTAMP_RESOLUTION);
        let mut paths = Vec::new();
        for entry in directory.read_dir()? {
            paths.extend(entry?.path().into_os_string().into_string());
        }
        paths.sort_unstable();
        let paths = Arc::from(paths);
        if is_cacheable {
            let entry = CacheEntry { modified, read_at: Instant::now(), paths: Arc::clone(&paths) };
            lock_entries().insert(directory.to_owned(), entry);
        }
        Ok(paths)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_reused_until_the_directory_changes() {
        let (directory, cache) = (tempfile::tempdir().unwrap(), DirectoryCache::default());
        std::fs::File::open(&directory).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let list_paths = || cache.list_paths(directory.path()).unwrap();
        assert!(Arc::ptr_eq(&list_paths(), &list_paths()));
        std::fs::write(directory.path().join("a.tflock"), "").unwrap();
        assert_eq!(list_paths().len(), 1);
    }
}
