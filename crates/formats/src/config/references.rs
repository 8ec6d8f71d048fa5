//! Resolves the names in expressions for a [`Tracer`]: `var`, `local`, `module`, `each`, data sources and resources.

use super::Origin;
use super::syntax::{Expr, Selector};
use super::tracer::{Scope, Tracer, strip_element};

impl<'c> Tracer<'c> {
    pub fn visit_name(&mut self, scope: Scope<'c>, expr: &'c Expr, name: &'c str, path: &[Selector<'c>]) {
        let module = scope.module;
        match (name, path) {
            ("each", _) => {
                if let Some(collection) = scope.block.field("for_each") {
                    let element = if self.is_traced_block(scope) { Selector::InstanceKey } else { Selector::Any };
                    self.visit_iterator(scope, collection, element, path);
                }
            }
            ("count", _) => self.add_origin(Origin::CountIndex, scope, expr),
            ("local", [Selector::Key(name), rest @ ..]) => {
                if let Some(value) = module.get_declaration(&["local", name]) {
                    self.follow(Scope { block: value, ..scope }, value, rest);
                }
            }
            ("var", [Selector::Key(name), rest @ ..]) => self.visit_variable(scope, expr, name, rest),
            ("module", [Selector::Key(name), rest @ ..]) => self.visit_module_output(scope, name, rest),
            ("path", [Selector::Key("cwd"), ..]) => self.add_origin(Origin::Machine("path.cwd".into()), scope, expr),
            ("data", [Selector::Key(kind), Selector::Key(name), ..]) => {
                self.add_origin(Origin::Data(module.qualify_block(&["data", kind, name])), scope, expr);
            }
            ("path" | "terraform" | "tofu" | "self" | "ephemeral" | "data", _) => {}
            ("resource", &[Selector::Key(kind), Selector::Key(name), ..]) | (kind, &[Selector::Key(name), ..]) => {
                self.add_origin(Origin::Resource(module.qualify_block(&[kind, name])), scope, expr)
            }
            _ => {}
        }
    }

    fn visit_variable(&mut self, scope: Scope<'c>, expr: &'c Expr, name: &str, path: &[Selector<'c>]) {
        let key = scope.module.key.as_str();
        if key.is_empty() {
            self.add_origin(Origin::Variable(name.to_owned()), scope, expr);
        } else {
            let (caller, call) = key.rsplit_once('.').unwrap_or(("", key));
            let Some(module) = self.modules.get(caller) else { return };
            let Some(block) = module.get_declaration(&["module", call]) else { return };
            if let Some(argument) = block.field(name) {
                return self.follow(Scope { module, block, ..scope }, argument, path);
            }
        }
        let default = scope.module.get_declaration(&["variable", name]).and_then(|variable| variable.field("default"));
        self.follow_all(scope, default, path);
    }

    fn visit_module_output(&mut self, scope: Scope<'c>, name: &str, path: &[Selector<'c>]) {
        let caller = scope.module;
        let key = if caller.key.is_empty() { name.to_owned() } else { format!("{}.{name}", caller.key) };
        let (Some(call), Some(module)) = (caller.get_declaration(&["module", name]), self.modules.get(&key)) else {
            return;
        };
        let path = match path {
            [Selector::Keys, ..] if call.field("for_each").is_some() => {
                return self.follow_all(Scope { block: call, ..scope }, call.field("for_each"), path);
            }
            [Selector::Flattened, rest @ ..] => rest,
            _ if call.field("for_each").or(call.field("count")).is_some() => strip_element(path),
            _ => path,
        };
        let (outputs, rest) = match path.strip_prefix(&[Selector::Flattened]).unwrap_or(path) {
            [Selector::Key(output), rest @ ..] => (Vec::from_iter(module.get_declaration(&["output", output])), rest),
            path => (module.outputs(), strip_element(path)),
        };
        for block in outputs {
            self.follow_all(Scope { module, block, ..scope }, block.field("value"), rest);
        }
    }
}
