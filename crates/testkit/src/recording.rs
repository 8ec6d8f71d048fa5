//! Recorded buckets that Terraform and OpenTofu wrote, with the expected results. See tests/fixtures/README.md.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use flate2::read::GzDecoder;
use serde::{Deserialize, Deserializer};

use super::Version;

/// Returns the path of tests/fixtures.
pub fn get_fixtures_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures")
}

/// Selects the formats in which a bucket holds each run's plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PlanFormats {
    None,
    Saved,
    Json,
    /// The output of `plan` and of `apply`.
    Text,
    /// All of the above, and the output of `apply -json`.
    All,
}

impl PlanFormats {
    fn includes(self, name: &str) -> bool {
        match self {
            Self::None => false,
            Self::Saved => name.ends_with(".tfplan"),
            Self::Json => name.ends_with(".plan.json"),
            Self::Text => name.ends_with(".txt"),
            Self::All => true,
        }
    }
}

pub struct Recording {
    pub name: String,
    /// `state/NAME/WORKSPACE.{tfstate,tflock}` and `plans/NAME/WORKSPACE/run-NN.*`, oldest first.
    pub versions: Vec<Version>,
    pub truth: Truth,
}

/// The ground truth of a recording, from its `truth.json`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Truth {
    pub workspaces: Vec<WorkspaceTruth>,
}

#[derive(Debug, Deserialize)]
pub struct WorkspaceTruth {
    /// The object's name.
    pub state: String,
    pub runs: Vec<RunTruth>,
    pub resources: BTreeMap<String, ResourceTruth>,
}

#[derive(Debug, Deserialize)]
pub struct RunTruth {
    pub run: u32,
    pub applied: bool,
    /// Actions by address, such as `delete-create`.
    pub planned: BTreeMap<String, String>,
    pub replaced: Vec<String>,
}

/// An outer `None` is not checked. `Some(None)` must be null.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResourceTruth {
    pub replacements: u64,
    pub streak: Option<u64>,
    pub recurring: Option<bool>,
    /// False where state alone cannot show the replacements.
    pub in_state: Option<bool>,
    pub forced_by: Option<String>,
    #[serde(deserialize_with = "deserialize_nullable")]
    pub cause: Option<Option<String>>,
    #[serde(deserialize_with = "deserialize_nullable")]
    pub root: Option<Option<String>>,
    #[serde(deserialize_with = "deserialize_nullable")]
    pub source: Option<Option<String>>,
    #[serde(deserialize_with = "deserialize_nullable")]
    pub finding: Option<Option<String>>,
}

fn deserialize_nullable<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
struct IndexEntry {
    name: String,
    generation: i64,
    deleted: Option<i64>,
    file: PathBuf,
}

impl Recording {
    /// Loads `name` from tests/fixtures/corpus, or else from tests/fixtures/scenarios.
    pub fn load(name: &str) -> Self {
        let mut paths = ["corpus", "scenarios"]
            .iter()
            .map(|directory_name| get_fixtures_directory().join(format!("{directory_name}/{name}.tar.gz")));
        Self::read(&paths.find(|path| path.exists()).unwrap_or_else(|| panic!("no recording is named {name}")))
    }

    /// Loads every recording in a subdirectory of tests/fixtures, sorted by name.
    pub fn load_all(directory_name: &str) -> Vec<Self> {
        let mut paths: Vec<_> = fs::read_dir(get_fixtures_directory().join(directory_name))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        paths.sort();
        paths
            .iter()
            .filter(|path| path.extension().is_some_and(|extension| extension == "gz"))
            .map(|path| Self::read(path))
            .collect()
    }

    pub fn read(path: &Path) -> Self {
        let mut files = HashMap::new();
        for member in tar::Archive::new(GzDecoder::new(fs::File::open(path).unwrap())).entries().unwrap() {
            let (mut member, mut content) = (member.unwrap(), Vec::new());
            member.read_to_end(&mut content).unwrap();
            files.insert(Path::new(".").join(member.path().unwrap()), Bytes::from(content));
        }
        let get_file = |name: &Path| files[&Path::new(".").join(name)].clone();
        let mut entries: Vec<IndexEntry> = serde_json::from_slice(&get_file("objects.json".as_ref())).unwrap();
        entries.sort_by_key(|entry| entry.generation);
        let versions = entries.into_iter().map(|entry| Version {
            deleted: entry.deleted,
            ..Version::new(&entry.name, entry.generation, get_file(&entry.file))
        });
        Self {
            name: path.file_name().unwrap().to_str().unwrap().trim_end_matches(".tar.gz").to_owned(),
            versions: versions.collect(),
            truth: serde_json::from_slice(&get_file("truth.json".as_ref())).unwrap(),
        }
    }

    /// Returns the versions of all states and locks, and of the plans in the formats that `plans` selects.
    pub fn select_versions(&self, plans: PlanFormats) -> Vec<Version> {
        let is_selected = |version: &&Version| !version.name.starts_with("plans/") || plans.includes(&version.name);
        self.versions.iter().filter(is_selected).cloned().collect()
    }

    /// The newest content of the last object whose name ends with `suffix`, such as `run-03.tfplan`.
    #[track_caller]
    pub fn get_object(&self, suffix: &str) -> Bytes {
        let found = self.versions.iter().rfind(|version| version.name.ends_with(suffix));
        found.unwrap_or_else(|| panic!("{} has no {suffix}", self.name)).data.clone()
    }
}
