//! The layering that `docs/design.md` describes, where the compiler does not enforce it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use regex::Regex;
use tfchurn_testkit::run_process;
use walkdir::WalkDir;

/// By top-level module under `directory`, the other top-level modules that it names by a `crate::` path.
fn list_imports(directory: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let module_path = Regex::new(r"\bcrate::(?:([a-z_]+)|\{([^;]*)\};)").unwrap();
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for path in WalkDir::new(directory).into_iter().map(|entry| entry.unwrap().into_path()) {
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let first_component = path.strip_prefix(directory).unwrap().iter().next().unwrap();
        let module = first_component.to_str().unwrap().trim_end_matches(".rs").to_owned();
        let text = fs::read_to_string(&path).unwrap();
        assert!(!text.contains("#[path"), "{} includes a file by its path", path.display());
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        let names = module_path.captures_iter(&code).flat_map(|found| {
            let list = found.get(1).or(found.get(2)).unwrap().as_str();
            list.split(',').map(|item| item.trim().split("::").next().unwrap().to_owned())
        });
        imports.entry(module.clone()).or_default().extend(names.filter(|name| *name != module));
    }
    imports
}

#[test]
fn the_top_level_modules_of_each_crate_form_no_import_cycle() {
    for directory in ["src", "crates/formats/src", "crates/analysis/src"] {
        let mut remaining = list_imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join(directory));
        assert!(remaining.values().any(|imports| !imports.is_empty()), "no import was found in {directory}");
        while let Some((leaf, _)) =
            remaining.iter().find(|(_, imports)| imports.iter().all(|name| !remaining.contains_key(name)))
        {
            remaining.remove(&leaf.clone());
        }
        assert!(remaining.is_empty(), "these modules of {directory} are in or above a cycle: {remaining:#?}");
    }
}

#[test]
fn the_libraries_depend_on_no_runtime_database_or_http_client() {
    let arguments = ["tree", "--offline", "--edges", "normal", "--prefix", "none", "--package", "tfchurn-analysis"];
    let tree = run_process(Command::new(env!("CARGO")).args(arguments)).assert_success().stdout;
    let packages: BTreeSet<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(packages.contains("tfchurn-formats"), "{tree}");
    for package in ["tokio", "sqlx", "reqwest"] {
        assert!(!packages.contains(package), "a library depends on {package}");
    }
}
