//! Takes the [`ModuleFiles`] of a saved plan, and returns each [`Module`] with its declarations, parsed on first use.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::redact::{describe_module, redact_source_line};
use super::syntax::{Expr, ExprKind};
use super::{Location, ModuleFiles, json, native};
use crate::expansion::MAX_COPIED_NAME_BYTES;

/// A larger file is skipped, because its parse tree would take about 50 times its size.
const MAX_FILE_BYTES: usize = 4 << 20;

pub struct Modules<'a>(HashMap<&'a str, (&'a ModuleFiles, OnceCell<Module>)>);

pub struct Module {
    /// Call names joined by dots. Empty for the root.
    pub key: String,
    /// The path of each file, relative to the root module's directory.
    paths: Vec<String>,
    /// The source and version of the remote package that contains it, if any.
    package: Option<String>,
    /// The top-level blocks and locals, keyed by their type and labels joined with dots.
    declarations: HashMap<String, Expr>,
}

impl<'a> Modules<'a> {
    pub fn new(modules: &'a [ModuleFiles]) -> Self {
        Self(modules.iter().map(|module| (module.key.as_str(), (module, OnceCell::new()))).collect())
    }

    /// Describes the innermost remote module that is or contains the module `key`.
    fn describe_package(&self, key: &str) -> Option<String> {
        let ancestors = std::iter::successors(Some(key), |key| key.rsplit_once('.').map(|(caller, _)| caller));
        let is_remote = |module: &&ModuleFiles| !module.source.is_empty() && !module.source.starts_with('.');
        let remote = ancestors.filter_map(|key| Some(self.0.get(key)?.0)).find(is_remote)?;
        Some(describe_module(&remote.source, remote.version.as_deref()))
    }

    /// Returns the module whose call names, joined with dots, are `key`.
    pub fn get(&self, key: &str) -> Option<&Module> {
        let (files, parsed) = self.0.get(key)?;
        Some(parsed.get_or_init(|| Module::parse(files, self.describe_package(key))))
    }
}

struct FileName<'a> {
    stem: &'a str,
    is_tofu: bool,
    is_json: bool,
}

impl<'a> FileName<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let native = name.strip_suffix(".json");
        let (stem, extension) = native.unwrap_or(name).rsplit_once('.')?;
        matches!(extension, "tf" | "tofu").then_some(Self {
            stem,
            is_tofu: extension == "tofu",
            is_json: native.is_some(),
        })
    }

    fn is_override(&self) -> bool {
        self.stem == "override" || self.stem.ends_with("_override")
    }
}

impl Module {
    fn parse(module: &ModuleFiles, package: Option<String>) -> Self {
        let mut files: Vec<_> =
            module.files.iter().filter_map(|(name, text)| Some((FileName::parse(name)?, name, text))).collect();
        // OpenTofu reads `a.tofu` instead of `a.tf`.
        let tofu: HashSet<_> =
            files.iter().filter(|file| file.0.is_tofu).map(|file| (file.0.stem, file.0.is_json)).collect();
        files.retain(|(kind, name, text)| {
            text.len() <= MAX_FILE_BYTES
                && module.directory.len() + name.len() <= MAX_COPIED_NAME_BYTES
                && (kind.is_tofu || !tofu.contains(&(kind.stem, kind.is_json)))
        });
        files.sort_by_key(|(kind, name, _)| (kind.is_override(), *name));

        let directory = module.directory.replace('\\', "/");
        let directory = directory.trim_start_matches("./").trim_end_matches('/');
        let path =
            |name: &str| if matches!(directory, "" | ".") { name.to_owned() } else { format!("{directory}/{name}") };
        let redact = |path: String| package.as_ref().map(|package| redact_source_line(&path, package)).unwrap_or(path);
        let paths = files.iter().map(|(_, name, _)| redact(path(name))).collect();
        let mut parsed = Self { key: module.key.clone(), paths, package, declarations: HashMap::default() };
        for (file, (kind, _, text)) in files.iter().enumerate() {
            let parse_file = if kind.is_json { json::parse_declarations } else { native::parse_declarations };
            for (name, body) in parse_file(file, text.trim_start_matches('\u{feff}')).unwrap_or_default() {
                parsed.declare(name.join("."), body);
            }
        }
        parsed
    }

    /// Only an override file can declare a name again.
    fn declare(&mut self, name: String, body: Expr) {
        if name == "locals" {
            if let ExprKind::Map(locals) = body.kind {
                self.declarations
                    .extend(locals.named.into_iter().map(|(name, value)| (format!("local.{name}"), value)));
            }
        } else if let Some(original) = self.declarations.get_mut(&name) {
            original.override_with(body);
        } else {
            self.declarations.insert(name, body);
        }
    }

    pub fn get_declaration(&self, name: &[&str]) -> Option<&Expr> {
        self.declarations.get(&name.join("."))
    }

    /// The body of each output, in the order of the files.
    pub fn outputs(&self) -> Vec<&Expr> {
        let outputs = self.declarations.iter().filter(|(name, _)| name.starts_with("output."));
        let mut bodies: Vec<_> = outputs.map(|(_, body)| body).collect();
        bodies.sort_by_key(|body| (body.file, body.line));
        bodies
    }

    pub fn locate(&self, expr: &Expr) -> Location {
        Location { line: format!("{}:{}", self.paths[expr.file], expr.line), module: self.package.clone() }
    }

    /// Returns the address of `block` in this module, in the format of `Address::block`.
    pub fn qualify_block(&self, block: &[&str]) -> String {
        let calls = self.key.split('.').filter(|call| !call.is_empty()).flat_map(|call| ["module", call]);
        calls.chain(block.iter().copied()).collect::<Vec<_>>().join(".")
    }
}
