//! Takes a file in the JSON syntax of HCL, and returns its [`Declaration`]s. Without a schema, a nested block becomes a
//! map, which the tracer accepts.

use std::collections::BTreeMap;

use hcl_edit::parser::{parse_expr, parse_template};
use serde_json::value::RawValue;

use super::native::{Converter, parse};
use super::syntax::{Declaration, Expr, ExprKind, Fields};

/// Each level scans its text again, so this bounds the time as well as the recursion.
const MAX_JSON_DEPTH: usize = 32;

/// The kinds of top-level block that a trace uses, and how many labels each has.
const LABELS: [(&str, usize); 6] =
    [("resource", 2), ("data", 2), ("module", 1), ("variable", 1), ("output", 1), ("locals", 0)];

pub fn parse_declarations(file: usize, text: &str) -> Option<Vec<Declaration>> {
    let top = parse_members(serde_json::from_str(text).ok()?);
    let mut converter = Converter::new(file, text);
    let mut declarations = Vec::new();
    for (kind, labels) in LABELS {
        let mut blocks: Vec<_> = top.get(kind).map(|raw| (vec![kind.to_owned()], *raw)).into_iter().collect();
        for _ in 0..labels {
            let labelled = blocks.iter().flat_map(|(name, raw)| {
                let members = parse_items(raw).into_iter().flat_map(parse_members);
                members.map(|(label, raw)| (name.iter().cloned().chain([label]).collect(), raw))
            });
            blocks = labelled.collect();
        }
        for (name, raw) in blocks {
            let context = Context { text, depth: 0, is_reference: false };
            declarations.extend(
                parse_items(raw).into_iter().map(|body| (name.clone(), context.convert_expr(&mut converter, body))),
            );
        }
    }
    Some(declarations)
}

fn parse_members(raw: &RawValue) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(raw.get()).unwrap_or_default()
}

/// Returns the items of an array, or else `raw` alone.
fn parse_items(raw: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(raw.get()).unwrap_or_else(|_| vec![raw])
}

#[derive(Clone, Copy)]
struct Context<'t> {
    /// The whole file, which every raw value borrows from.
    text: &'t str,
    depth: usize,
    /// Strings here are bare references, not templates.
    is_reference: bool,
}

impl Context<'_> {
    fn convert_expr(self, converter: &mut Converter, raw: &RawValue) -> Expr {
        let offset = raw.get().as_ptr().addr() - self.text.as_ptr().addr();
        let inner = Self { depth: self.depth + 1, ..self };
        converter.build_at(Some(offset), |converter| match raw.get().as_bytes()[0] {
            _ if self.depth > MAX_JSON_DEPTH => ExprKind::Operation(Vec::new()),
            b'{' => ExprKind::Map(inner.convert_fields(converter, raw)),
            b'[' => {
                ExprKind::List(parse_items(raw).into_iter().map(|item| inner.convert_expr(converter, item)).collect())
            }
            b'"' => self.convert_string(converter, raw).unwrap_or(ExprKind::Operation(Vec::new())),
            b'n' => ExprKind::Null,
            _ => ExprKind::Literal(raw.get().to_owned()),
        })
    }

    fn convert_string(self, converter: &mut Converter, raw: &RawValue) -> Option<ExprKind> {
        let text: String = serde_json::from_str(raw.get()).ok()?;
        if self.is_reference {
            return Some(converter.convert_kind(&parse(&text, parse_expr)?));
        }
        Some(converter.convert_template(&parse(&text, parse_template)?))
    }

    fn convert_fields(self, converter: &mut Converter, raw: &RawValue) -> Fields {
        let mut fields = Fields::default();
        for (name, raw) in parse_members(raw) {
            match name.as_str() {
                "//" => {}
                "dynamic" if parse_members(raw).values().any(|block| parse_members(block).contains_key("content")) => {
                    for (name, block) in parse_members(raw) {
                        if let Some(block) = self.convert_dynamic_block(converter, &name, block) {
                            fields.push_block(&name, block);
                        }
                    }
                }
                _ => {
                    let is_reference = matches!(name.as_str(), "depends_on" | "replace_triggered_by");
                    fields.named.insert(name, Self { is_reference, ..self }.convert_expr(converter, raw));
                }
            }
        }
        fields
    }

    fn convert_dynamic_block(self, converter: &mut Converter, name: &str, raw: &RawValue) -> Option<Expr> {
        let block = parse_members(raw);
        let (collection, content) = (self.convert_expr(converter, block.get("for_each")?), *block.get("content")?);
        let iterator = block.get("iterator").and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or(name);
        Some(converter.build_at(None, |converter| {
            converter.build_dynamic(iterator, collection, |converter| self.convert_expr(converter, content))
        }))
    }
}
