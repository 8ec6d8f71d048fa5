//! One fixture for each backend.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use tfchurn::source::{Source, open_sources_with_environment};
use tfchurn_testkit::{self as testkit, Gcs};

/// The time from which the tests count seconds, in milliseconds.
pub const EPOCH: i64 = 1_750_000_000_000;

/// A change to the storage. Each has a time in seconds since `EPOCH`.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    Write {
        name: &'a str,
        bytes: &'a [u8],
    },
    /// Deletes an object, and keeps its versions where the backend can.
    Delete {
        name: &'a str,
    },
    /// Removes the oldest version of an object permanently, as a lifecycle rule does.
    ExpireOldest {
        name: &'a str,
    },
    Lock {
        state_name: &'a str,
        bytes: &'a [u8],
    },
    Unlock {
        state_name: &'a str,
    },
}

/// An empty bucket or directory.
pub struct Fixture {
    root_url: String,
    environment: Vec<(&'static str, String)>,
    /// Applies an event at a time in microseconds since the Unix epoch.
    pub apply_event: Box<dyn Fn(i64, Event<'_>)>,
    /// Whether the backend records when an object was deleted or a lock released.
    pub records_deletions: bool,
}

fn get_gcs_lock_name(state_name: &str) -> String {
    format!("{}.tflock", state_name.trim_end_matches(".tfstate"))
}

pub fn create_gcs_fixture() -> Fixture {
    let gcs = Gcs::start();
    gcs.load("b", []);
    gcs.set_page_sizes(&[2]);
    let environment = vec![("STORAGE_EMULATOR_HOST", gcs.get_url())];
    let apply_event = move |time, event: Event<'_>| {
        let find_versions =
            |name: &str| Vec::from_iter(gcs.list_versions("b").into_iter().filter(|old| old.name == name));
        let write = |name: &str, bytes: &[u8]| gcs.load("b", [testkit::Version::new(name, time, bytes.to_vec())]);
        let delete = |name: &str| {
            gcs.load("b", find_versions(name).pop().map(|live| testkit::Version { deleted: Some(time), ..live }));
        };
        match event {
            Event::Write { name, bytes } => write(name, bytes),
            Event::Delete { name } => delete(name),
            Event::ExpireOldest { name } => {
                let generation = find_versions(name)[0].generation;
                gcs.expire("b", |version| version.name == name && version.generation == generation);
            }
            Event::Lock { state_name, bytes } => write(&get_gcs_lock_name(state_name), bytes),
            Event::Unlock { state_name } => delete(&get_gcs_lock_name(state_name)),
        }
    };
    Fixture { root_url: "gs://b".into(), environment, apply_event: Box::new(apply_event), records_deletions: true }
}

/// A copy of a bucket: versions are `NAME#GENERATION` files, and a lock that is held has no suffix.
pub fn create_directory_fixture() -> Fixture {
    let directory = tempfile::tempdir().unwrap();
    let root_url = directory.path().canonicalize().unwrap().to_str().unwrap().to_owned();
    let apply_event = move |time: i64, event: Event<'_>| {
        let root = directory.path();
        let find_versions = |name: &str| {
            let prefix = format!("{}#", root.join(name).display());
            let paths = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().map(|entry| entry.unwrap());
            Vec::from_iter(
                paths.map(|entry| entry.into_path()).filter(|path| path.to_str().unwrap().starts_with(&prefix)),
            )
        };
        let write = |path: &Path, bytes: &[u8]| {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
            let modified = UNIX_EPOCH + Duration::from_micros(time.unsigned_abs());
            std::fs::File::open(path).unwrap().set_modified(modified).unwrap();
        };
        match event {
            Event::Write { name, bytes } => write(&root.join(format!("{name}#{time}")), bytes),
            Event::Delete { name } => find_versions(name).iter().try_for_each(std::fs::remove_file).unwrap(),
            Event::ExpireOldest { name } => std::fs::remove_file(&find_versions(name)[0]).unwrap(),
            Event::Lock { state_name, bytes } => write(&root.join(get_gcs_lock_name(state_name)), bytes),
            Event::Unlock { state_name } => {
                let path = root.join(get_gcs_lock_name(state_name));
                let created = jiff::Timestamp::try_from(path.metadata().unwrap().modified().unwrap()).unwrap();
                std::fs::rename(&path, format!("{}#{}", path.display(), created.as_microsecond())).unwrap();
            }
        }
    };
    Fixture { root_url, environment: Vec::new(), apply_event: Box::new(apply_event), records_deletions: false }
}

pub fn to_millis(second: i64) -> i64 {
    EPOCH + second * 1000
}

impl Fixture {
    pub fn apply(&self, second: i64, event: Event<'_>) {
        (self.apply_event)(to_millis(second) * 1000, event);
    }

    pub fn write(&self, second: i64, name: &str, text: &str) {
        self.apply(second, Event::Write { name, bytes: text.as_bytes() });
    }

    pub fn lock(&self, second: i64, state_name: &str, who: &str) {
        let bytes = &testkit::build_lock_json("OperationTypeApply", who, to_millis(second) * 1000);
        self.apply(second, Event::Lock { state_name, bytes });
    }

    pub fn get_url(&self, name: &str) -> String {
        format!("{}/{name}", self.root_url)
    }

    pub fn open_source(&self, prefix: &str) -> Arc<dyn Source> {
        let get_variable = |name: &str| Some(self.environment.iter().find(|(key, _)| *key == name)?.1.clone());
        open_sources_with_environment(&[self.get_url(prefix)], &Default::default(), &get_variable).unwrap().remove(0)
    }
}
