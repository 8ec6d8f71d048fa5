//! Tells a [`Tracer`] which parts of the arguments of a built-in function reach which part of its result.

use super::Origin;
use super::syntax::{Expr, ExprKind, Selector};
use super::tracer::{Scope, Tracer, prepend, selects_whole_value, strip_element};

impl<'c> Tracer<'c> {
    pub fn visit_call(
        &mut self,
        scope: Scope<'c>,
        expr: &'c Expr,
        name: &str,
        arguments: &'c [Expr],
        path: &[Selector<'c>],
    ) {
        // For functions whose result has the elements of the arguments in another order.
        let any_element = match path {
            [Selector::Flattened, ..] | [] => path.to_vec(),
            [_, rest @ ..] => prepend(Selector::Any, rest),
        };
        match (name, arguments) {
            ("timestamp" | "plantimestamp" | "uuid" | "bcrypt", _) if selects_whole_value(path) => {
                self.add_origin(Origin::Volatile(name.to_owned()), scope, expr);
            }
            ("abspath" | "pathexpand", _) if selects_whole_value(path) => {
                self.add_origin(Origin::Machine(name.to_owned()), scope, expr);
                self.follow_all(scope.to_indirect(), arguments, &[]);
            }
            ("merge", _) => {
                // A later map that sets the key literally overrides the earlier ones.
                let sets_key = |map: &Expr| matches!(path, [Selector::Key(key), ..] if map.field(key).is_some());
                self.follow_all(scope, &arguments[arguments.iter().rposition(sets_key).unwrap_or(0)..], path);
            }
            ("coalesce", _) => {
                // It skips empty arguments, so an argument is not necessarily the result.
                self.follow_all(scope.to_indirect(), arguments, path);
            }
            ("try" | "coalescelist" | "tomap" | "tolist" | "tostring" | "sensitive" | "nonsensitive", _) => {
                self.follow_all(scope, arguments, path);
            }
            ("toset" | "concat" | "distinct" | "compact" | "sort" | "reverse" | "setunion", _) => {
                self.follow_all(scope, arguments, &any_element);
            }
            ("slice" | "setsubtract" | "setintersection", [list, others @ ..]) => {
                self.follow(scope, list, &any_element);
                self.follow_all(scope.to_indirect(), others, &[]);
            }
            ("flatten", [lists]) => self.follow(scope, lists, &prepend(Selector::Flattened, strip_element(path))),
            ("values", [map]) => self.follow(scope, map, &prepend(Selector::Any, strip_element(path))),
            ("keys", [map]) => self.follow(scope, map, &[Selector::Keys]),
            ("one", [list]) => self.follow(scope, list, &prepend(Selector::Any, path)),
            ("lookup" | "element", [collection, key, default @ ..]) => {
                let selector = match &key.kind {
                    ExprKind::Literal(key) if name == "lookup" => Selector::Key(key),
                    _ => Selector::Any,
                };
                self.follow(scope, collection, &prepend(selector, path));
                self.follow(scope.to_indirect(), key, &[]);
                self.follow_all(scope, default, path);
            }
            ("zipmap", [keys, values]) => match path {
                [] => self.follow_all(scope, arguments, &[]),
                [Selector::Keys, ..] => self.follow(scope, keys, &[Selector::Any]),
                _ => self.follow(scope, values, &any_element),
            },
            _ => self.follow_all(scope.to_indirect(), arguments, &[]),
        }
    }
}
