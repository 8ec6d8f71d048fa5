//! Takes a file in the native HCL syntax, and returns its [`Declaration`]s. Also converts the templates in the JSON
//! syntax.

use std::rc::Rc;

use hcl_edit::Span;
use hcl_edit::expr::{Expression, ObjectKey, TraversalOperator};
use hcl_edit::structure::{Block, Body, Structure};
use hcl_edit::template::{Directive, Element, Template};
use itertools::Itertools;

use super::syntax::{Access, Declaration, Expr, ExprKind, Fields, For};

/// The parser compares each key of an object with all those before it.
const MAX_OBJECT_KEYS: usize = 10_000;

/// Converts one file's parse tree to [`Expr`]s. The parser limits the depth, and so the recursion here.
pub struct Converter {
    file: usize,
    newlines: Vec<usize>,
    /// The line of the expression being read.
    line: usize,
    /// The offset of the parsed text in the file. `None` for a string inside JSON, whose spans are not file offsets.
    start: Option<usize>,
    /// The names that the enclosing `for`s and dynamic blocks bind.
    bindings: Vec<(String, Binding, Rc<Expr>)>,
}

type Binding = fn(Rc<Expr>) -> ExprKind;

pub fn parse_declarations(file: usize, text: &str) -> Option<Vec<Declaration>> {
    let mut converter = Converter::new(file, text);
    converter.convert_file(text, 0).or_else(|| {
        // The parser rejects some valid HCL, such as a repeated key. Retry by block, to lose only that block.
        let ends = text.match_indices("\n}").map(|(offset, end)| offset + end.len()).chain([text.len()]);
        let blocks = std::iter::once(0).chain(ends).tuple_windows();
        Some(blocks.filter_map(|(start, end)| converter.convert_file(&text[start..end], start)).flatten().collect())
    })
}

/// Calls `parser` on `text`. Its error is dropped, because it quotes the text.
pub fn parse<T, E>(text: &str, parser: fn(&str) -> Result<T, E>) -> Option<T> {
    (estimate_max_keys(text) <= MAX_OBJECT_KEYS).then(|| parser(text).ok())?
}

/// Estimates the key count of the largest object: the most `=` and `:` directly inside one pair of braces.
fn estimate_max_keys(text: &str) -> usize {
    let (mut outer, mut width, mut widest) = (Vec::new(), 0, 0);
    for byte in text.bytes() {
        match byte {
            b'{' => outer.push(std::mem::take(&mut width)),
            b'}' => width = outer.pop().unwrap_or(width),
            b'=' | b':' if !outer.is_empty() => width += 1,
            _ => continue,
        }
        widest = widest.max(width);
    }
    widest
}

impl Converter {
    pub fn new(file: usize, text: &str) -> Self {
        let newlines = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        Self { file, newlines, line: 1, start: None, bindings: Vec::new() }
    }

    fn convert_file(&mut self, text: &str, start: usize) -> Option<Vec<Declaration>> {
        self.start = Some(start);
        let body = parse(text, hcl_edit::parser::parse_body)?;
        let declarations = body.blocks().map(|block| {
            let labels = block.labels.iter().map(|label| label.as_str());
            let name = std::iter::once(block.ident.as_str()).chain(labels).map(str::to_owned).collect();
            (name, self.convert_body(block, &block.body))
        });
        Some(declarations.collect())
    }

    /// Builds an expression at the byte `offset` of the file, or on the enclosing expression's line for `None`.
    pub fn build_at(&mut self, offset: Option<usize>, build: impl FnOnce(&mut Self) -> ExprKind) -> Expr {
        let outer = self.line;
        let line = offset.map_or(outer, |offset| 1 + self.newlines.partition_point(|newline| *newline < offset));
        self.line = line;
        let kind = build(self);
        self.line = outer;
        Expr { file: self.file, line, kind }
    }

    fn build_at_node(&mut self, node: &impl Span, build: impl FnOnce(&mut Self) -> ExprKind) -> Expr {
        self.build_at(self.start.zip(node.span()).map(|(start, span)| start + span.start), build)
    }

    /// Builds a dynamic block over `collection`, with `iterator` bound while `content` is converted.
    pub fn build_dynamic(
        &mut self,
        iterator: &str,
        collection: Expr,
        content: impl FnOnce(&mut Self) -> Expr,
    ) -> ExprKind {
        let collection = Rc::new(collection);
        self.bindings.push((iterator.to_owned(), ExprKind::Iterator, collection.clone()));
        let value = content(self);
        self.bindings.pop();
        ExprKind::For(Box::new(For::new(collection, value)))
    }

    /// Converts `body` to a map on the first line of `block`.
    fn convert_body(&mut self, block: &Block, body: &Body) -> Expr {
        self.build_at_node(block, |this| ExprKind::Map(this.convert_fields(body)))
    }

    fn convert_fields(&mut self, body: &Body) -> Fields {
        let mut fields = Fields::default();
        for structure in body {
            match structure {
                Structure::Attribute(attribute) => {
                    fields.named.insert(attribute.key.as_str().to_owned(), self.convert_expr(&attribute.value));
                }
                Structure::Block(block) => match block.labels.first().map(|label| label.as_str()) {
                    Some(name) if block.has_ident("dynamic") => {
                        let build = |this: &mut Self| this.convert_dynamic_block(name, block).unwrap_or(ExprKind::Null);
                        fields.push_block(name, self.build_at_node(block, build));
                    }
                    _ => fields.push_block(block.ident.as_str(), self.convert_body(block, &block.body)),
                },
            }
        }
        fields
    }

    fn convert_dynamic_block(&mut self, name: &str, block: &Block) -> Option<ExprKind> {
        let collection = self.convert_expr(&block.body.get_attribute("for_each")?.value);
        let iterator = block.body.get_attribute("iterator").and_then(|iterator| iterator.value.as_variable());
        let content = block.body.get_blocks("content").next()?;
        let iterator = iterator.map_or(name, |iterator| iterator.as_str());
        Some(self.build_dynamic(iterator, collection, |this| this.convert_body(block, &content.body)))
    }

    fn convert_expr(&mut self, expression: &Expression) -> Expr {
        self.build_at_node(expression, |this| this.convert_kind(expression))
    }

    pub fn convert_kind(&mut self, expression: &Expression) -> ExprKind {
        match expression {
            Expression::Null(_) => ExprKind::Null,
            Expression::Bool(value) => ExprKind::Literal(value.value().to_string()),
            Expression::Number(number) => ExprKind::Literal(number.value().to_string()),
            Expression::String(text) => ExprKind::Literal(text.value().clone()),
            Expression::Array(items) => ExprKind::List(items.iter().map(|item| self.convert_expr(item)).collect()),
            Expression::Object(object) => {
                let mut fields = Fields::default();
                for (key, value) in object {
                    let value = self.convert_expr(value.expr());
                    match key {
                        ObjectKey::Ident(name) => drop(fields.named.insert(name.as_str().to_owned(), value)),
                        ObjectKey::Expression(key) => match self.convert_expr(key) {
                            Expr { kind: ExprKind::Literal(name), .. } => drop(fields.named.insert(name, value)),
                            key => fields.computed.push((key, value)),
                        },
                    }
                }
                ExprKind::Map(fields)
            }
            Expression::StringTemplate(template) => self.convert_template(template),
            Expression::HeredocTemplate(heredoc) => self.convert_template(&heredoc.template),
            Expression::Parenthesis(parenthesis) => self.convert_kind(parenthesis.inner()),
            Expression::Variable(name) => match self.bindings.iter().rfind(|binding| binding.0 == name.as_str()) {
                Some((_, binding, collection)) => binding(collection.clone()),
                None => ExprKind::Name(name.as_str().to_owned()),
            },
            Expression::Conditional(conditional) => {
                let operands = [&conditional.cond_expr, &conditional.true_expr, &conditional.false_expr];
                ExprKind::Conditional(Box::new(operands.map(|operand| self.convert_expr(operand))))
            }
            Expression::FuncCall(call) => {
                // A provider's function can have the name of a built-in one.
                let is_built_in = call.name.namespace.iter().all(|namespace| namespace.as_str() == "core");
                let name = if is_built_in { call.name.name.as_str() } else { "" };
                let mut arguments: Vec<_> = call.args.iter().map(|argument| self.convert_expr(argument)).collect();
                if call.args.expand_final()
                    && let Some(list) = arguments.pop()
                {
                    arguments.push(self.build_at(None, |_| ExprKind::ValueOf(Rc::new(list))));
                }
                ExprKind::Call(name.to_owned(), arguments)
            }
            Expression::Traversal(traversal) => {
                let accesses =
                    traversal.operators.iter().map(|operator| self.convert_access(operator.value())).collect();
                ExprKind::Traversal(Box::new(self.convert_expr(&traversal.expr)), accesses)
            }
            Expression::UnaryOp(operation) => ExprKind::Operation(vec![self.convert_expr(&operation.expr)]),
            Expression::BinaryOp(operation) => ExprKind::Operation(vec![
                self.convert_expr(&operation.lhs_expr),
                self.convert_expr(&operation.rhs_expr),
            ]),
            Expression::ForExpr(each) => {
                let intro = &each.intro;
                let key_name = intro.key_var.as_ref().map(|name| name.as_str());
                self.build_for(key_name, intro.value_var.as_str(), &intro.collection_expr, |this, collection| For {
                    collection,
                    key: each.key_expr.as_ref().map(|key| this.convert_expr(key)),
                    value: this.convert_expr(&each.value_expr),
                    is_grouped: each.grouping,
                    condition: each.cond.as_ref().map(|condition| this.convert_expr(&condition.expr)),
                })
            }
        }
    }

    fn convert_access(&mut self, operator: &TraversalOperator) -> Access {
        match operator {
            TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_) => Access::Splat,
            TraversalOperator::GetAttr(name) => Access::Key(name.as_str().to_owned()),
            TraversalOperator::LegacyIndex(index) => Access::Index(*index.value() as usize),
            TraversalOperator::Index(Expression::String(key)) => Access::Key(key.value().clone()),
            TraversalOperator::Index(index) => match index.as_number().and_then(|number| number.as_u64()) {
                Some(index) => Access::Index(index as usize),
                None => Access::Computed(self.convert_expr(index)),
            },
        }
    }

    fn build_for(
        &mut self,
        key_name: Option<&str>,
        value_name: &str,
        collection: &Expression,
        build: impl FnOnce(&mut Self, Rc<Expr>) -> For,
    ) -> ExprKind {
        let (collection, outer) = (Rc::new(self.convert_expr(collection)), self.bindings.len());
        self.bindings.extend(key_name.map(|name| (name.to_owned(), ExprKind::KeyOf as Binding, collection.clone())));
        self.bindings.push((value_name.to_owned(), ExprKind::ValueOf, collection.clone()));
        let each = build(self, collection);
        self.bindings.truncate(outer);
        ExprKind::For(Box::new(each))
    }

    pub fn convert_template(&mut self, template: &Template) -> ExprKind {
        match template.as_single_element() {
            None if template.is_empty() => ExprKind::Literal(String::new()),
            // `"${x}"` is `x` itself, whatever its type.
            Some(only @ (Element::Literal(_) | Element::Interpolation(_))) => self.convert_element(only).kind,
            _ => ExprKind::Operation(template.iter().map(|element| self.convert_element(element)).collect()),
        }
    }

    fn convert_element(&mut self, element: &Element) -> Expr {
        let directive = match element {
            Element::Literal(text) => return self.build_at_node(text, |_| ExprKind::Literal(text.value().clone())),
            Element::Interpolation(interpolation) => return self.convert_expr(&interpolation.expr),
            Element::Directive(directive) => directive,
        };
        let convert_part =
            |this: &mut Self, template: &Template| this.build_at(None, |this| this.convert_template(template));
        self.build_at_node(element, |this| match &**directive {
            Directive::If(directive) => {
                let otherwise = directive.else_expr.as_ref().map(|otherwise| convert_part(this, &otherwise.template));
                let branch = &directive.if_expr;
                let parts = [this.convert_expr(&branch.cond_expr), convert_part(this, &branch.template)];
                ExprKind::Operation(parts.into_iter().chain(otherwise).collect())
            }
            Directive::For(each) => {
                let each = &each.for_expr;
                let key_name = each.key_var.as_ref().map(|name| name.as_str());
                this.build_for(key_name, each.value_var.as_str(), &each.collection_expr, |this, collection| {
                    For::new(collection, convert_part(this, &each.template))
                })
            }
        })
    }
}
