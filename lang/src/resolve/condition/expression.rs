//! Lowers expressions, and computes those that are constant.

use super::{Lowering, names};
use crate::diagnostic::{Code, Diagnostic, did_you_mean};
use crate::eval::operations;
use crate::linux;
use crate::policy::{Because, Comparison, Expr, Function, Input, Literal, LiteralKind, TextPattern, TextTest};
use crate::quantity::Quantity;
use crate::resolve::every;
use crate::resolve::names::{Expanded, Template, placeholders};
use crate::source::Span;
use crate::syntax::ast::{self, ExprKind, ItemKind, Test, Text};
use crate::text::Word;
use crate::value::{Number, Value};

impl Lowering<'_, '_> {
    pub(super) fn expression(&mut self, syntax: &ast::Expr, out: &mut Vec<Literal>) -> Option<Expr> {
        let span = syntax.span;
        self.count_term(span)?;
        let expr = match &syntax.value {
            ExprKind::String(text) => Expr::Constant(Value::text(&self.resolver.template(text, span)?.plain())),
            ExprKind::Quantity(text) => {
                Expr::Constant(self.resolver.check(Code::InvalidValue, span, Quantity::parse(text))?.value())
            }
            ExprKind::Name(name) => {
                self.uses.whole_query |= name == Input::Query.word();
                self.name(name, span)?
            }
            ExprKind::List(items) => Expr::List(every(items.iter().map(|item| self.expression(item, out)))?),
            ExprKind::Call(name, arguments) => {
                let arguments = every(arguments.iter().map(|argument| self.expression(argument, out)));
                let (function, arguments): (Function, _) = (self.resolver.word("function", name)?, arguments?);
                if arguments.is_empty() || arguments.len() > 1 && !matches!(function, Function::Min | Function::Max) {
                    return self.resolver.error(
                        Code::TypeMismatch,
                        span,
                        format!("`{function}` does not take {} arguments", arguments.len()),
                    );
                }
                Expr::Call(function, arguments)
            }
            ExprKind::Field(base, field) => {
                self.index(base, Expr::Constant(Value::text(&field.value)), field.span, out)?
            }
            ExprKind::Index(base, key) => {
                let lowered = self.expression(key, out)?;
                self.index(base, lowered, key.span, out)?
            }
            ExprKind::Negate(inner) => Expr::Negate(Box::new(self.expression(inner, out)?)),
            ExprKind::Binary(left, operator, right) => {
                let (left, right) = (self.expression(left, out), self.expression(right, out));
                Expr::Binary(Box::new(left?), *operator, Box::new(right?))
            }
            ExprKind::Aggregate(aggregate) => self.aggregate(aggregate, span, out)?,
        };
        self.folded(expr, span)
    }

    fn folded(&mut self, expr: Expr, span: Span) -> Option<Expr> {
        let constant = |operand: &&Expr| if let Expr::Constant(value) = operand { Some(value.clone()) } else { None };
        match expr.operands().iter().map(constant).collect::<Option<Vec<Value>>>() {
            Some(operands) if !matches!(expr, Expr::Constant(_) | Expr::Variable(_) | Expr::Input(_)) => {
                self.resolver.check(Code::TypeMismatch, span, operations::apply(&expr, operands)).map(Expr::Constant)
            }
            _ => Some(expr),
        }
    }

    fn index(&mut self, base: &ast::Expr, key: Expr, key_span: Span, out: &mut Vec<Literal>) -> Option<Expr> {
        let base = match (&base.value, &key) {
            (ExprKind::Name(name), Expr::Constant(Value::Text(field))) if Input::from_word(name).is_some() => {
                self.uses.fields.entry((Input::from_word(name)?, field.to_string())).or_insert(key_span);
                self.name(name, base.span)?
            }
            _ => self.expression(base, out)?,
        };
        Some(Expr::Index(Box::new(base), Box::new(key)))
    }

    fn name(&mut self, name: &str, span: Span) -> Option<Expr> {
        if name == "_" {
            return self.new_variable("_", span).map(Expr::Variable);
        }
        if let Some(variable) = self.variable_named(name) {
            return Some(Expr::Variable(variable));
        }
        if let Some(input) = Input::from_word(name) {
            self.uses.inputs.entry(input).or_insert(span);
            return Some(Expr::Input(input));
        }
        self.resolver.mention(name);
        let Some(named) = self.resolver.lets.get(name).cloned() else {
            return self.word(name, span).map(Expr::Constant);
        };
        self.resolver.spend_targets(named.items.len(), span)?;
        let mut values = every(named.items.iter().map(|item| self.item(item)))?;
        Some(Expr::Constant(if named.is_list { Value::List(values.into()) } else { values.pop()? }))
    }

    fn item(&mut self, item: &Expanded) -> Option<Value> {
        let text = item.text.plain();
        match item.kind {
            ItemKind::Number => {
                self.resolver.check(Code::InvalidValue, item.span, Quantity::parse(&text)).map(Quantity::value)
            }
            ItemKind::Word
                if names::is_constant(&text)
                    || self.resolver.params.contains_key(&text)
                    || matches!(&*text, "true" | "false" | "null") =>
            {
                self.word(&text, item.span)
            }
            // A bare word in a `let` is a tool's name.
            ItemKind::Word | ItemKind::String => Some(Value::text(&text)),
        }
    }

    fn word(&mut self, name: &str, span: Span) -> Option<Value> {
        let resolver = &mut *self.resolver;
        match (name, linux::constants().get(name), resolver.params.get(name)) {
            ("true" | "false", ..) => Some(Value::Bool(name == "true")),
            ("null", ..) => Some(Value::Null),
            (_, Some(number), _) => Some(Value::Number((*number).into())),
            (_, _, Some(value)) => Some(Value::text(value)),
            _ if names::is_constant(name) => {
                let unknown = Diagnostic::unknown("constant", name, span, linux::constants().keys().copied());
                resolver.report(unknown.or_help("write its number, or give a variable a small letter in its name"))
            }
            _ => {
                let variables = self.variables.iter().map(|(name, _)| &**name);
                let known =
                    resolver.lets.keys().copied().chain(resolver.params.keys().map(String::as_str)).chain(variables);
                let known = known.chain(Input::words().map(|word| word as &str)).chain(["true", "false", "null"]);
                let help = crate::text::nearest(name, known).map_or_else(
                    || format!("text is written \"{name}\", an argument `args.{name}`, and a variable starts with a capital"),
                    did_you_mean,
                );
                resolver.unknown(
                    name,
                    Diagnostic::new(Code::UnknownName, span, format!("unknown name `{name}`")).help(help),
                )
            }
        }
    }

    pub(super) fn presence(&mut self, syntax: &ast::Expr, out: &mut Vec<Literal>) -> Option<LiteralKind> {
        let mut subject = self.expression(syntax, out)?;
        let mut keys = Vec::new();
        while let Expr::Index(base, key) = subject {
            keys.insert(0, *key);
            subject = *base;
        }
        match (&subject, keys.first()) {
            (_, None) => {
                return self.resolver.error(
                    Code::TypeMismatch,
                    syntax.span,
                    "`has` tests a field, as in `has args.name`",
                );
            }
            (Expr::Input(input), Some(Expr::Constant(Value::Text(field)))) => {
                _ = self.uses.tested_fields.insert((*input, field.to_string()))
            }
            _ => {}
        }
        Some(LiteralKind::Has(subject, keys))
    }

    pub(super) fn text_pattern(
        &mut self,
        test: TextTest,
        syntax: &ast::Expr,
        out: &mut Vec<Literal>,
    ) -> Option<TextPattern> {
        let resolver = &mut *self.resolver;
        let template = match &syntax.value {
            ExprKind::String(text) => Some(resolver.template(text, syntax.span)?),
            ExprKind::Name(name) => {
                resolver.mention(name);
                match resolver.lets.get(&**name).filter(|named| !named.is_list).map(|named| &named.items[..]) {
                    Some([only]) if only.kind == ItemKind::String => Some(only.text.clone()),
                    _ => resolver.params.get(name).map(|value| Template::param(value)),
                }
            }
            _ => None,
        };
        match (template, test) {
            (Some(template), _) => {
                let text = if test == TextTest::Matches { template.regex() } else { template.glob() };
                let compiled = TextPattern::compile(test, &text, &resolver.anchors);
                resolver.check(Code::InvalidPattern, syntax.span, compiled)
            }
            (None, TextTest::Matches) => resolver.error(
                Code::InvalidPattern,
                syntax.span,
                "`matches` takes a regular expression in double quotes",
            ),
            (None, _) => {
                self.uses.can_fail = true;
                Some(TextPattern::Computed(test, self.expression(syntax, out)?))
            }
        }
    }

    /// A syscall's argument is an unsigned number, so a negative constant that it is tested against becomes the bits
    /// that the kernel would see.
    pub(super) fn fit_to_argument(&mut self, left: Expr, test: Test, right: Expr, span: Span) -> Option<(Expr, Expr)> {
        let (argument, constant, is_mirrored) = match (&left, &right) {
            (argument, Expr::Constant(constant)) => (argument, constant, false),
            (Expr::Constant(constant), argument) => (argument, constant, true),
            _ => return Some((left, right)),
        };
        let Some((index, _)) = argument.masked_argument() else { return Some((left, right)) };
        let mut widths = self.syscalls.iter().map(|syscall| syscall.argument_mask(index));
        let width = widths.next().filter(|first| widths.all(|width| width == *first));
        let is_order = matches!(test, Test::Compare(comparison) if !comparison.is_equality());
        let asks_for_negative = matches!(
            (test, is_mirrored),
            (Test::Compare(Comparison::Less), false) | (Test::Compare(Comparison::Greater), true)
        );
        let fit = |value: &Value| match value {
            Value::Number(number) if *number < Number::ZERO || asks_for_negative && number.is_zero() => {
                let width = width.filter(|_| !is_order)?;
                let bits = number.whole::<i64>().filter(|number| number.unsigned_abs() <= width / 2 + 1)? as u64;
                Some(Value::Number((bits & width).into()))
            }
            other => Some(other.clone()),
        };
        let fitted = match constant {
            Value::List(items) => items.iter().map(fit).collect::<Option<_>>().map(Value::List),
            other => fit(other),
        };
        let Some(fitted) = fitted.map(Expr::Constant) else {
            let error =
                Diagnostic::new(Code::TypeMismatch, span, "a syscall's arguments are unsigned, so nothing is below 0");
            return self.resolver.report(error.help("write the bits, such as 0xffffffff for an `int` that is -1"));
        };
        Some(if is_mirrored { (fitted, right) } else { (left, fitted) })
    }

    /// `bound` says which variables the condition binds.
    pub(super) fn because(&mut self, because: Option<&Text>, bound: &[bool]) -> Option<Option<Because>> {
        let Some(Text { value: written, span }) = because else { return Some(None) };
        let pieces = self.resolver.check(Code::InvalidValue, *span, placeholders(written))?;
        let piece = |(text, is_name): (&str, bool)| {
            if !is_name {
                return Some(Expr::Constant(Value::text(&text.replace("[$]", "$"))));
            }
            let mut path = text.split('.').take(crate::limits::NESTING);
            let root = path.next()?;
            let root = match (self.variable_named(root).filter(|variable| bound[*variable]), Input::from_word(root)) {
                (Some(variable), _) => Expr::Variable(variable),
                (_, Some(input)) => Expr::Input(input),
                _ if names::is_variable(root) => {
                    let error = Diagnostic::new(
                        Code::UnboundVariable,
                        *span,
                        format!("`{root}` has no value when this rule applies"),
                    );
                    return self.resolver.report(
                        error.help("`because` can show what an `if` binds; the variables of an `unless` have no value"),
                    );
                }
                _ => self.name(root, *span)?,
            };
            Some(
                path.fold(root, |base, field| {
                    Expr::Index(Box::new(base), Box::new(Expr::Constant(Value::text(field))))
                }),
            )
        };
        Some(Some(Because { written: written.clone(), pieces: every(pieces.into_iter().map(piece))? }))
    }
}
