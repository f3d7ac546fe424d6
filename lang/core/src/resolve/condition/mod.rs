//! Lowers a condition's syntax to literals: decides which variable each name is, and which part of the condition owns
//! it.
//!
//! A variable belongs to the outermost part in which it stands directly. A `not (…)`, an `unless` and an aggregate are
//! parts of their own, and the head belongs to the outermost one.

mod arguments;
pub(super) mod counting;
mod expression;
mod globs;
pub(super) mod names;

use std::collections::{BTreeSet, HashMap};

use polc_syntax::ast::{self, Test, Text};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::limits;
use polc_syntax::source::Span;
use polc_syntax::text::{self, Word};
use polc_syntax::value::{Kind, Value};

pub(super) use self::expression::unzip;
use super::types::{self, Type};
use super::{Resolver, every};
use crate::linux::{self, Syscall};
use crate::policy::{
    Aggregate, Because, Builtin, Clause, Condition, Escapes, Expr, Input, Literal, LiteralKind, RelationRef, Selector,
    ToolId, Uses, Variable, Verb,
};
use crate::policy::{Binder, binding};
use crate::region::{Field, Point};

const ASSERT_OF_REQUESTS: &str = "to say which requests are denied, write `assert never … if …`";

/// The state of lowering one condition.
struct Lowering<'r, 'a> {
    resolver: &'r mut Resolver<'a>,
    /// The syscalls of the rule, whose argument widths decide what a negative constant means.
    syscalls: Vec<&'static Syscall>,
    /// The name and first span of each variable. Variables that the resolver adds have no name.
    variables: Vec<(String, Span)>,
    parts: Vec<Part>,
    uses: Uses,
    terms: usize,
    /// See [`Aggregate::hidden`].
    hidden: BTreeSet<Variable>,
}

#[derive(Default)]
struct Part {
    variables: HashMap<String, Variable>,
    /// The variables of the aggregates directly inside, and whether a reader might take each for a group.
    aggregate_variables: HashMap<String, bool>,
}

/// A `rule` that is lowered but whose modes are still to be found.
pub(crate) struct LoweredClause {
    pub clause: Clause,
    pub head_escapes: Escapes,
    pub column_types: Vec<Type>,
    pub variables: Vec<(String, Span)>,
}

impl<'a> Resolver<'a> {
    fn lowering(&mut self) -> Lowering<'_, 'a> {
        Lowering {
            resolver: self,
            syscalls: Vec::new(),
            variables: Vec::new(),
            parts: Vec::new(),
            uses: Uses::default(),
            terms: 0,
            hidden: BTreeSet::new(),
        }
    }

    /// Lowers the guard and `because` of a statement. If the selector did not resolve, they are still checked for
    /// mistakes.
    pub(super) fn guard(
        &mut self,
        guard: Option<&ast::Literal>,
        selector: Option<&Selector>,
        because: Option<&Text>,
    ) -> Option<(Option<Condition>, Option<Because>)> {
        let mut lowering = self.lowering();
        let Some(guard) = guard else { return Some((None, lowering.because(because, &[])?)) };
        let has = |syscall: &&Syscall| {
            selector.is_some_and(|selector| {
                selector.region(Verb::Syscall).contains(&Point::default().with_number(Field::Syscall, syscall.index))
            })
        };
        lowering.syscalls = if selector.is_some_and(|selector| selector.concerns(Verb::Syscall)) {
            linux::syscalls().iter().filter(has).collect()
        } else {
            Vec::new()
        };
        lowering.enter(names::in_literal(guard))?;
        let mut literals = lowering.conjunction(guard)?;
        literals.shrink_to_fit();
        let bound = lowering.check_bound(&literals, &[]);
        // A param that only the `because` shows has no bearing on the condition.
        let params = std::mem::take(&mut lowering.uses.params);
        let because = bound.and_then(|bound| lowering.because(because, &bound));
        lowering.uses.params = params;
        let mut condition = Condition { literals, variable_count: lowering.variables.len(), uses: lowering.uses };

        let selector = selector?;
        self.check_inputs(&condition.uses, selector.verbs[0])?;
        let tools =
            if condition.uses.inputs.contains_key(&Input::Args) { self.tools_matching(selector) } else { Vec::new() };
        self.check_declared(&condition.uses, selector, &tools)?;
        types::check(self, &condition, &tools)?;
        self.escape_patterns(&mut condition)?;
        condition.uses.typed_tests = self.typed_tests(&condition.literals, selector, &tools);
        Some((Some(condition), because?))
    }

    /// Lowers the condition of an invariant, which has no request to read.
    pub(super) fn invariant(&mut self, syntax: &ast::Literal) -> Option<Condition> {
        let mut lowering = self.lowering();
        lowering.enter(names::in_literal(syntax))?;
        let literals = lowering.conjunction(syntax)?;
        let bound = lowering.check_bound(&literals, &[]);
        let mut condition = Condition { literals, variable_count: lowering.variables.len(), uses: lowering.uses };
        self.check_reads_no_request(&condition.uses).and(bound)?;
        types::check(self, &condition, &[])?;
        self.escape_patterns(&mut condition)?;
        Some(condition)
    }

    fn check_reads_no_request(&mut self, uses: &Uses) -> Option<()> {
        let inputs = uses.inputs.iter().filter(|(input, _)| **input != Input::Now).map(|(input, span)| {
            let help = match input {
                Input::Args => "take the arguments of a call from history, as in `called(_, \"refund\", A)`",
                Input::Agent => "take the agent of an event from history, as in `author(E, Agent)`",
                _ => ASSERT_OF_REQUESTS,
            };
            (input.to_string(), *span, help)
        });
        let relations = uses.request_relations.iter().map(|(relation, span)| {
            let help = match relation {
                Builtin::Tainted => "take the labels of an event from history, as in `labeled(E, \"private\")`",
                Builtin::Parent | Builtin::Ancestor => "relate two events of history, as in `edge(A, B)` or `A < B`",
                _ => ASSERT_OF_REQUESTS,
            };
            (relation.to_string(), *span, help)
        });
        let report = |(name, span, help)| {
            let message = format!("this reads `{name}`, which belongs to a request, and an invariant has none");
            self.report::<()>(Diagnostic::new(Code::Misplaced, span, message).help(help))
        };
        every(inputs.chain(relations).map(report)).map(drop)
    }

    pub(super) fn clause(&mut self, head: &[ast::Expr], body: &ast::Literal) -> Option<LoweredClause> {
        let mut lowering = self.lowering();
        lowering.enter(head.iter().flat_map(names::in_expression).chain(names::in_literal(body)).collect())?;
        let mut literals = Vec::new();
        let head = every(head.iter().map(|column| lowering.argument(column, &mut literals)));
        literals.extend(lowering.conjunction(body)?);
        let Lowering { variables, uses, .. } = lowering;
        let (head, head_escapes) = unzip(head?);
        let clause = Clause { head, body: Condition { literals, variable_count: variables.len(), uses } };
        let known = types::check(self, &clause.body, &[])?;
        let column_types = clause
            .head
            .iter()
            .map(|column| {
                column.as_variable().map_or_else(|| Type::of_constant(column), |variable| known[variable].clone())
            })
            .collect();
        Some(LoweredClause { clause, head_escapes, column_types, variables })
    }

    /// Lowers a column of a `fact`, and adds what the column uses to `uses`.
    pub(super) fn constant(&mut self, syntax: &ast::Expr, uses: &mut Uses) -> Option<(Value, Escapes)> {
        let mut lowering = self.lowering();
        lowering.enter(names::in_expression(syntax))?;
        let (column, escapes) = lowering.expression(syntax, &mut Vec::new())?;
        uses.params.extend(lowering.uses.params);
        match column {
            Expr::Constant(value) => Some((value, escapes)),
            _ => self.report(
                Diagnostic::new(Code::InvalidValue, syntax.span, "a fact holds only constants")
                    .help("write text in double quotes, or make this a `rule`"),
            ),
        }
    }

    /// Lowers an operand or a method in a `does`.
    pub(super) fn does_operand(&mut self, syntax: &ast::Expr, tool: ToolId, verb: Verb) -> Option<Expr> {
        let mut lowering = self.lowering();
        lowering.enter(names::in_expression(syntax))?;
        let (operand, _) = lowering.expression(syntax, &mut Vec::new())?;
        let Lowering { variables, uses, .. } = lowering;
        if let Some((_, span)) = variables.first() {
            return self.error(Code::UnboundVariable, *span, "`does` can use the call's arguments, but no variables");
        }
        self.check_inputs(&uses, Verb::Call)?;
        self.check_fields(&uses, &[tool])?;
        let found = types::of_expression(self, &operand, tool, syntax.span)?;
        match found.item().kind() {
            Some(kind) if kind != Kind::Text && (kind, verb) != (Kind::Number, Verb::Listen) => self.error(
                Code::TypeMismatch,
                syntax.span,
                format!("`does` needs a string or a list of strings, but this is {kind}"),
            ),
            _ => Some(operand),
        }
    }
}

impl Lowering<'_, '_> {
    /// Opens a part, which owns each of the names that no enclosing part has.
    fn enter(&mut self, names: Vec<(&str, Span)>) -> Option<()> {
        self.parts.push(Part::default());
        for (name, span) in names {
            if self.variable_named(name).is_none() {
                let variable = self.new_variable(name, span)?;
                self.parts.last_mut()?.variables.insert(name.to_owned(), variable);
            }
        }
        Some(())
    }

    fn variable_named(&self, name: &str) -> Option<Variable> {
        self.parts.iter().find_map(|part| part.variables.get(name)).copied()
    }

    fn new_variable(&mut self, name: &str, span: Span) -> Option<Variable> {
        self.variables.push((name.to_owned(), span));
        self.within(self.variables.len(), limits::VARIABLES, "variables", span).map(|()| self.variables.len() - 1)
    }

    fn count_term(&mut self, span: Span) -> Option<()> {
        self.terms += 1;
        self.within(self.terms, limits::CONDITION_TERMS, "terms", span)
    }

    fn within(&mut self, count: usize, limit: usize, what: &str, span: Span) -> Option<()> {
        if count == limit + 1 {
            self.resolver.error::<()>(
                Code::TooLarge,
                span,
                format!("this condition has more than the limit of {limit} {what}"),
            );
        }
        (count <= limit).then_some(())
    }

    fn conjunction(&mut self, syntax: &ast::Literal) -> Option<Vec<Literal>> {
        let mut literals = Vec::new();
        self.literal(syntax, &mut literals)?;
        // Where two literals offer a variable values of different kinds, the one that binds it decides which rows are
        // errors. That must not depend on the order in which they were written.
        literals.sort_by_cached_key(|literal| self.sort_key(literal));
        Some(literals)
    }

    /// A literal's sort key, which does not depend on the order of literals or statements.
    fn sort_key(&self, literal: &Literal) -> String {
        let mut key = match &literal.kind {
            LiteralKind::Relation(RelationRef::Defined(relation), _) => self.resolver.relations[*relation].name.clone(),
            LiteralKind::Relation(RelationRef::Builtin(builtin), _) => builtin.to_string(),
            // The text of these keys decides where they sort among the names of relations.
            LiteralKind::Not { .. } => "Discriminant(1)".to_owned(),
            LiteralKind::Any { .. } => "Discriminant(2)".to_owned(),
            LiteralKind::Compare(..) => "Discriminant(3)".to_owned(),
            LiteralKind::Bind(..) => "Discriminant(4)".to_owned(),
            LiteralKind::In(..) => "Discriminant(5)".to_owned(),
            LiteralKind::Text(..) => "Discriminant(6)".to_owned(),
            LiteralKind::Has(..) => "Discriminant(7)".to_owned(),
            LiteralKind::Aggregate(_) => "Discriminant(8)".to_owned(),
        };
        let mut pending = literal.expressions();
        while let Some(expr) = pending.pop() {
            pending.extend(expr.operands());
            key += &match expr {
                Expr::Variable(variable) => format!(" {}", self.variables[*variable].0),
                Expr::Constant(value) => format!(" {}", text::shorten(&value.to_string(), 100)),
                Expr::Input(input) => format!(" {input}"),
                _ => " (".to_owned(),
            };
        }
        let mut parts: Vec<String> = literal.parts().into_iter().flatten().map(|inner| self.sort_key(inner)).collect();
        parts.sort();
        key + &parts.concat()
    }

    /// Adds the literal to `out`, after the literals that compute its aggregates and arguments.
    fn literal(&mut self, syntax: &ast::Literal, out: &mut Vec<Literal>) -> Option<()> {
        self.count_term(syntax.span)?;
        let mut escapes = Escapes::None;
        let kind = match &syntax.value {
            ast::LiteralKind::All(literals) => {
                return every(literals.iter().map(|literal| self.literal(literal, out))).map(drop);
            }
            ast::LiteralKind::Any(alternatives) => {
                let alternatives = every(alternatives.iter().map(|alternative| self.conjunction(alternative)))?;
                LiteralKind::Any { variables: variables_of(alternatives.iter().flatten(), Variable::MAX), alternatives }
            }
            ast::LiteralKind::NotGroup(inner) => self.negation(inner, names::in_literal(inner))?,
            ast::LiteralKind::Not(inner) => self.negation(inner, Vec::new())?,
            ast::LiteralKind::Relation(name, arguments) => {
                let lowered = every(arguments.iter().map(|argument| self.argument(argument, out)));
                let relation = self.relation(name, arguments.len(), syntax.span)?;
                let columns;
                (columns, escapes) = unzip(lowered?);
                LiteralKind::Relation(relation, columns)
            }
            ast::LiteralKind::Has(subject) => self.presence(subject, out)?,
            ast::LiteralKind::Test(left, Test::Text(test), right) => {
                let (subject, pattern) = (self.expression(left, out), self.text_pattern(*test, right, out));
                let ((subject, of_subject), (pattern, of_pattern)) = (subject?, pattern?);
                escapes = Escapes::of_parts([of_subject, of_pattern]);
                LiteralKind::Text(subject, pattern)
            }
            ast::LiteralKind::Test(left, test, right) => {
                let (left, right) = (self.expression(left, out), self.expression(right, out));
                let ((left, of_left), (right, of_right)) = (left?, right?);
                escapes = Escapes::of_parts([of_left, of_right]);
                if let Test::Compare(comparison) = test
                    && let Some(kind) = self.signed_comparison(&left, *comparison, &right, syntax.span)?
                {
                    self.push(Literal::new(syntax.span, kind), out);
                    return Some(());
                }
                let (left, right) = self.fit_to_argument(left, *test, right, syntax.span)?;
                match test {
                    Test::Compare(comparison) => LiteralKind::Compare(left, *comparison, right),
                    Test::In => LiteralKind::In(left, right),
                    Test::Bind | Test::Text(_) => LiteralKind::Bind(left, right),
                }
            }
        };
        self.push(Literal { span: syntax.span, kind, escapes }, out);
        Some(())
    }

    fn push(&mut self, literal: Literal, out: &mut Vec<Literal>) {
        let is_plain = |expr: &&Expr| {
            matches!(expr, Expr::Constant(_) | Expr::Variable(_) | Expr::Input(Input::Agent | Input::Now))
        };
        let is_fallible_aggregate =
            matches!(&literal.kind, LiteralKind::Aggregate(aggregate) if aggregate.value.is_some());
        self.uses.can_fail |=
            is_fallible_aggregate || !literal.is_argument_test() && !literal.expressions().iter().all(is_plain);
        out.push(literal);
    }

    /// A relation's argument, or a column of a head, as a variable or a constant.
    fn argument(&mut self, syntax: &ast::Expr, out: &mut Vec<Literal>) -> Option<(Expr, Escapes)> {
        let (value, escapes) = self.expression(syntax, out)?;
        if matches!(value, Expr::Constant(_) | Expr::Variable(_)) {
            return Some((value, escapes));
        }
        let variable = Expr::Variable(self.new_variable("", syntax.span)?);
        let binding = Literal::new(syntax.span, LiteralKind::Bind(variable.clone(), value));
        self.push(binding.with_escapes([Escapes::None, escapes]), out);
        Some((variable, Escapes::None))
    }

    fn relation(&mut self, name: &Text, arity: usize, span: Span) -> Option<RelationRef> {
        let resolver = &mut *self.resolver;
        resolver.mention(&name.value);
        let defined = resolver.relation_ids.get(&*name.value).map(|index| RelationRef::Defined(*index));
        let Some(relation) = defined.or_else(|| Builtin::from_word(&name.value).map(RelationRef::Builtin)) else {
            let known = resolver
                .relations
                .iter()
                .map(|relation| &*relation.name)
                .chain(Builtin::words().map(|word| word as &str));
            let unknown = Diagnostic::unknown("relation", &name.value, name.span, known);
            let is_value = arity == 0
                && (resolver.lets.contains_key(&*name.value) || super::names::why_unavailable(&name.value).is_some());
            return resolver.unknown(
                &name.value,
                if is_value { unknown.help("this is a value; compare it with something") } else { unknown },
            );
        };
        let columns = types::columns(resolver, relation);
        if columns.len() != arity {
            return resolver.error(
                Code::TypeMismatch,
                span,
                format!("`{}` takes {}, not {arity}", name.value, text::count(columns.len(), "argument")),
            );
        }
        self.uses.can_fail |= columns.iter().any(|column| column.kind().is_none());
        self.uses.reads_history |= defined.is_none();
        if let RelationRef::Builtin(builtin) = relation
            && builtin.describes_request()
        {
            self.uses.request_relations.entry(builtin).or_insert(span);
        }
        match relation {
            RelationRef::Defined(index) => self.uses.absorb(&resolver.relations[index].uses, span),
            RelationRef::Builtin(Builtin::Labeled | Builtin::Tainted) => {
                self.uses.can_fail |= resolver.outline.has_guarded_label
            }
            RelationRef::Builtin(_) => {}
        }
        Some(relation)
    }

    fn negation(&mut self, inner: &ast::Literal, names: Vec<(&str, Span)>) -> Option<LiteralKind> {
        let first_own = self.variables.len();
        let literals = self.enter(names).and_then(|()| self.conjunction(inner));
        self.parts.pop();
        let literals = literals?;
        let shared = variables_of(&literals, first_own);
        self.check_bound(&literals, &shared)?;
        Some(LiteralKind::Not { literals, shared })
    }

    /// Adds a literal that binds the aggregate's value, and gives the variable that holds it.
    fn aggregate(&mut self, syntax: &ast::Aggregate, span: Span, out: &mut Vec<Literal>) -> Option<Expr> {
        let named: Vec<_> = syntax.value.iter().chain(&syntax.by).flat_map(names::in_expression).collect();
        let in_body = names::in_literal(&syntax.body);
        self.check_not_shared(syntax, &named, &in_body)?;
        let result = self.new_variable("", span)?;
        let lowered = self.enter([named, in_body].concat()).and_then(|()| {
            let mut body = self.conjunction(&syntax.body)?;
            let [value, by] = [&syntax.value, &syntax.by]
                .map(|part| part.as_ref().map_or(Some(None), |part| self.argument(part, &mut body).map(Some)));
            if syntax.aggregator.is_total() {
                self.count_each(syntax.aggregator, &mut body, result)?;
            }
            Some((body, value?, by?))
        });
        self.parts.pop();
        let (body, value, by) = lowered?;
        let ((value, of_value), (by, of_by)) = (value.unzip(), by.unzip());

        let outputs: Vec<Variable> = value.iter().chain(&by).filter_map(Expr::as_variable).collect();
        let mut groups = variables_of(&body, result);
        groups.extend(outputs.iter().filter(|output| **output < result));
        let listed = Binder::new(&self.resolver.relations).closure(&body, vec![false; self.variables.len()]);
        let needs: Vec<Variable> =
            groups.iter().copied().filter(|group| syntax.aggregator.is_total() || !listed[*group]).collect();
        let bound = self.check_bound(&body, &needs)?;
        if let Some(unbound) = outputs.into_iter().find(|output| !bound[*output]) {
            return self.resolver.report(binding::unbound(&self.variables, unbound, self.variables[unbound].1));
        }
        let mut own = variables_of(&body, Variable::MAX);
        own.retain(|variable| *variable > result && !self.variables[*variable].0.is_empty());
        let (hidden, own) = own.into_iter().partition(|variable| self.hidden.contains(variable));
        let aggregate =
            Aggregate { result, aggregator: syntax.aggregator, value, by, body, groups, needs, own, hidden };
        let literal = Literal::new(span, LiteralKind::Aggregate(Box::new(aggregate)));
        self.push(literal.with_escapes(of_value.into_iter().chain(of_by)), out);
        Some(Expr::Variable(result))
    }

    /// Two aggregates may each have a variable of the same name, except where it could be meant to join them.
    fn check_not_shared(
        &mut self,
        syntax: &ast::Aggregate,
        named: &[(&str, Span)],
        in_body: &[(&str, Span)],
    ) -> Option<()> {
        let mut seen = BTreeSet::new();
        for (name, span) in in_body.iter().filter(|(name, _)| seen.insert(*name)) {
            let may_group = !syntax.aggregator.is_total() && named.iter().all(|(other, _)| other != name);
            let is_own = self.variable_named(name).is_none();
            if self
                .parts
                .last_mut()?
                .aggregate_variables
                .insert((*name).to_owned(), may_group)
                .is_some_and(|other| is_own && (other || may_group))
            {
                let error = Diagnostic::new(
                    Code::UnboundVariable,
                    *span,
                    format!("`{name}` stands in two aggregates and nowhere else"),
                );
                return self.resolver.report(error.help("bind it outside them to join them on it, or rename one"));
            }
        }
        Some(())
    }

    /// The variables that the literals bind, if every one of them can be evaluated.
    fn check_bound(&mut self, literals: &[Literal], given: &[Variable]) -> Option<Vec<bool>> {
        let bound = (0..self.variables.len()).map(|variable| given.contains(&variable)).collect();
        let checked = Binder::new(&self.resolver.relations).check(literals, bound);
        checked.map_or_else(|stuck| self.resolver.report(stuck.diagnostic(&self.variables)), Some)
    }
}

/// The variables of some literals that are numbered below `end`.
fn variables_of<'l>(literals: impl IntoIterator<Item = &'l Literal>, end: Variable) -> Vec<Variable> {
    literals
        .into_iter()
        .flat_map(Literal::variables)
        .filter(|variable| *variable < end)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

impl Uses {
    /// Adds what a helper rule uses, as used at `span`.
    pub(super) fn absorb(&mut self, other: &Uses, span: Span) {
        for input in other.inputs.keys() {
            self.inputs.entry(*input).or_insert(span);
        }
        for relation in other.request_relations.keys() {
            self.request_relations.entry(*relation).or_insert(span);
        }
        for (field, span) in &other.fields {
            self.fields.entry(field.clone()).or_insert(*span);
        }
        self.tested_fields.extend(other.tested_fields.iter().cloned());
        self.whole_query |= other.whole_query;
        self.can_fail |= other.can_fail;
        self.reads_history |= other.reads_history;
        self.has_computed_pattern |= other.has_computed_pattern;
        self.params.extend(other.params.iter().cloned());
    }
}
