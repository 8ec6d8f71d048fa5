//! Configuration tracing. Takes the source files in a saved plan, and returns the lines and the origins that an
//! argument's value comes from, through locals, variables, module calls and outputs.

mod functions;
mod json;
mod module;
mod native;
mod redact;
mod references;
mod syntax;
mod tracer;

use std::cell::{Cell, RefCell};

use foldhash::HashMap;

use self::module::{Module, Modules};
pub use self::redact::{redact_module, redact_source_line};
use self::syntax::{Expr, Selector};
use self::tracer::Tracer;
use super::{Address, InstanceKey, Path, Value};

/// The maximum number of expressions that all traces of one plan visit. After that, a trace has no origins.
const MAX_VISITS: usize = 5_000_000;

/// Arguments that control how Terraform treats a block, and are not part of its value.
const META_ARGUMENTS: [&str; 7] =
    ["count", "for_each", "depends_on", "lifecycle", "provider", "provisioner", "connection"];

/// One module call of a saved plan, with its source text.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ModuleFiles {
    /// Call names joined by dots. Empty for the root.
    pub key: String,
    /// As written in the configuration, so it can contain credentials.
    pub source: String,
    pub version: Option<String>,
    /// Relative to the root module's directory.
    pub directory: String,
    /// File names and their text.
    pub files: Vec<(String, String)>,
}

impl ModuleFiles {
    /// Builds the local module `key`, whose only file is a `main.tf` that contains `text`.
    pub fn from_text(key: &str, text: &str) -> Self {
        let dir = if key.is_empty() { ".".to_owned() } else { key.replace('.', "/") };
        let source = if key.is_empty() { String::new() } else { format!("./{dir}") };
        Self { key: key.into(), source, version: None, directory: dir, files: vec![("main.tf".into(), text.into())] }
    }
}

/// The position of a line of configuration, without its text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    /// Such as `modules/db/main.tf:12`, relative to the root module's directory.
    pub line: String,
    /// If the line is in a remote module, its source and version, as [`redact_module`] returns them.
    pub module: Option<String>,
}

/// A non-constant input of an argument's value.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A call whose result is new on each run, such as `timestamp` or `uuid`.
    Volatile(String),
    /// A call or reference that depends on the machine, such as `abspath` or `path.cwd`.
    Machine(String),
    /// A managed resource, in the format of [`Address::block`].
    Resource(String),
    /// A data source, in the same format.
    Data(String),
    /// A variable of the root module, by name.
    Variable(String),
    /// `count.index`.
    CountIndex,
}

/// Where an argument's value comes from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Trace {
    /// Where the argument is set. `None` when the configuration does not set it.
    pub argument: Option<Location>,
    /// The inputs of the value, each with the line that refers to it.
    pub origins: Vec<(Origin, Location)>,
}

/// A literal that can contribute to an argument's value. It is as secret as any other value.
#[derive(Debug, Clone)]
pub struct Constant {
    pub value: Value,
    /// It can be the argument's whole value, instead of only being compared, joined or hashed.
    pub is_verbatim: bool,
    pub location: Location,
}

/// A trace, and the literals that it reached.
#[derive(Debug, Clone, Default)]
pub struct ValueSources {
    pub trace: Trace,
    pub constants: Vec<Constant>,
}

/// A block, a path in it, and the instance's key if the trace depends on it.
type CacheKey = (String, Path, Option<String>);

/// The configuration of one plan. It parses each module on first use, and caches traces.
pub struct Config<'a> {
    modules: Modules<'a>,
    /// Each trace, and whether it must be repeated for each `for_each` key.
    cache: RefCell<HashMap<CacheKey, (Trace, bool)>>,
    visit_budget: Cell<usize>,
}

impl<'a> Config<'a> {
    pub fn new(modules: &'a [ModuleFiles]) -> Self {
        Self { modules: Modules::new(modules), cache: RefCell::default(), visit_budget: Cell::new(MAX_VISITS) }
    }

    /// Returns the first line of the block of `address`, or `None` if it is missing or cannot be parsed.
    pub fn locate_block(&self, address: &Address) -> Option<Location> {
        self.find_resource(address).map(|(module, block)| module.locate(block))
    }

    /// Traces the argument at `path`. Both branches of a conditional count. The empty path selects all arguments.
    pub fn trace(&self, address: &Address, path: &Path) -> Trace {
        let (trace, depends_on_key) = self.get_cached_trace(address, path, None);
        match address.key() {
            Some(InstanceKey::Name(key)) if depends_on_key => self.get_cached_trace(address, path, Some(key)).0,
            _ => trace,
        }
    }

    /// Like [`Self::trace`], but with constants, for all instances of the block together, and not cached.
    pub fn trace_with_constants(&self, address: &Address, path: &Path) -> ValueSources {
        self.trace_path(address, path, None).map(|tracer| tracer.to_value_sources()).unwrap_or_default()
    }

    /// Traces the arguments whose name passes `is_selected` in the module calls around `address`, outermost first.
    pub fn trace_module_inputs(&self, address: &Address, is_selected: impl Fn(&str) -> bool) -> Vec<ValueSources> {
        let mut inputs = Vec::new();
        for (caller, call) in self.list_module_calls(address) {
            let arguments = call.fields().filter(|(name, _)| is_selected(name));
            inputs.extend(arguments.map(|(_, argument)| self.trace_expr(caller, call, argument).to_value_sources()));
        }
        inputs
    }

    /// Traces the resources in the block's `replace_triggered_by`.
    pub fn trace_replace_triggers(&self, address: &Address) -> Trace {
        let triggers = || {
            let (module, block) = self.find_resource(address)?;
            let list = block.nested_block("lifecycle")?.field("replace_triggered_by")?;
            let mut trace = self.trace_expr(module, block, list).to_trace();
            trace.origins.retain(|(origin, _)| matches!(origin, Origin::Resource(_)));
            Some(trace)
        };
        triggers().unwrap_or_default()
    }

    /// Returns the `depends_on` that defers the data source `data`: its own, or that of a module call around it.
    pub fn locate_depends_on(&self, data: &Address) -> Option<Location> {
        let mut blocks = self.find_resource(data).into_iter().chain(self.list_module_calls(data).into_iter().rev());
        blocks.find_map(|(module, block)| {
            block.field("depends_on").filter(|list| !list.is_empty_list()).map(|list| module.locate(list))
        })
    }

    /// Returns the `count` or `for_each` of the resource, or of the module call at the depth `call` in `address`.
    pub fn locate_repetition(&self, address: &Address, call: Option<usize>) -> Option<Location> {
        let (module, block) = match call {
            Some(depth) => *self.list_module_calls(address).get(depth)?,
            None => self.find_resource(address)?,
        };
        block.field("count").or(block.field("for_each")).map(|argument| module.locate(argument))
    }

    fn find_resource(&self, address: &Address) -> Option<(&Module, &Expr)> {
        let module = self.modules.get(&address.module_calls().join("."))?;
        let mode = if address.is_data() { "data" } else { "resource" };
        Some((module, module.get_declaration(&[mode, address.resource_type(), address.name()])?))
    }

    /// Returns the module calls around `address`, outermost first, each with the module that contains it.
    fn list_module_calls(&self, address: &Address) -> Vec<(&Module, &Expr)> {
        let names = address.module_calls();
        let call = |depth: usize| {
            let caller = self.modules.get(&names[..depth].join("."))?;
            Some((caller, caller.get_declaration(&["module", names[depth]])?))
        };
        (0..names.len()).map_while(call).collect()
    }

    fn get_cached_trace(&self, address: &Address, path: &Path, key: Option<String>) -> (Trace, bool) {
        let mut cache = self.cache.borrow_mut();
        let entry = cache.entry((address.block(), path.clone(), key)).or_insert_with_key(|(_, _, key)| {
            let Some(tracer) = self.trace_path(address, path, key.as_deref()) else { return Default::default() };
            let trace = tracer.to_trace();
            if key.is_none() && tracer.depends_on_key && matches!(address.key(), Some(InstanceKey::Name(_))) {
                // These are the origins of all instances together, which are too many to copy for each.
                let has_origins = !trace.origins.is_empty();
                return (Trace { origins: Vec::new(), ..trace }, has_origins);
            }
            (trace, false)
        });
        entry.clone()
    }

    /// Traces all of `expr`, an argument of `block`.
    fn trace_expr<'c>(&'c self, module: &'c Module, block: &'c Expr, expr: &'c Expr) -> Tracer<'c> {
        Tracer::new(&self.modules, &self.visit_budget, module.locate(expr), block, None).run(module, expr, &[])
    }

    /// Traces `path` in the block of `address`, for the `for_each` key `key`. Returns `None` if nothing sets it.
    fn trace_path<'c>(&'c self, address: &Address, path: &'c Path, key: Option<&'c str>) -> Option<Tracer<'c>> {
        let (module, block) = self.find_resource(address)?;
        let path: Vec<_> = path.0.iter().map(Selector::from).collect();
        let argument = module.locate(block.find_assignment(&path)?);
        let tracer = Tracer::new(&self.modules, &self.visit_budget, argument, block, key);
        if !path.is_empty() {
            return Some(tracer.run(module, block, &path));
        }
        let arguments = block.fields().filter(|(name, _)| !META_ARGUMENTS.contains(&name.as_str()));
        Some(arguments.fold(tracer, |tracer, (_, argument)| tracer.run(module, argument, &[])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Step;

    #[test]
    fn instances_of_one_block_share_a_trace() {
        let modules = [ModuleFiles::from_text("", "resource \"a\" \"b\" {\n for_each = var.all\n x = each.value\n}")];
        let (config, path) = (Config::new(&modules), Path(vec![Step::Key("x".into())]));
        let trace_key = |key: usize| config.trace(&Address::parse(&format!("a.b[\"{key}\"]")).unwrap(), &path);
        let (expected, budget) = (trace_key(0), config.visit_budget.get());
        assert_eq!(expected.origins[0].0, Origin::Variable("all".into()));
        assert!((1..100).all(|key| trace_key(key) == expected));
        assert_eq!(config.visit_budget.get(), budget);
    }
}
