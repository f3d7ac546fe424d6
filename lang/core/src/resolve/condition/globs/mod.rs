//! Computed patterns, in which only the policy's own text is glob syntax.
//!
//! A pattern that is all the policy's is used as it is, and one that is all from outside is escaped. A variable that is
//! partly each gets a shadow variable, which holds the same text as a glob. A helper rule that takes or gives such a
//! value is specialised: its copy has a further column for each shadow.

mod origin;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::Span;
use polc_syntax::value::Value;

use self::origin::{Analysis, Origins, Scope};
use super::variables_of;
use crate::pattern::PatternText;
use crate::pattern::path::Anchors;
use crate::policy::{
    Arithmetic, Clause, Condition, Conversion, Escapes, Expr, Function, Literal, LiteralKind, Provenance, Relation,
    RelationId, RelationRef, Specialisation, TextPattern, Variable,
};
use crate::resolve::Resolver;

type Variables = BTreeSet<Variable>;

struct Rewriter<'r> {
    analysis: Analysis<'r>,
    anchors: &'r Anchors,
    /// The specialised relations, which are numbered after the others.
    added: Vec<Relation>,
    numbers: HashMap<(RelationId, Specialisation), RelationId>,
    errors: Vec<Diagnostic>,
}

/// The variables of the condition or the clause that is being rewritten.
struct Frame {
    variable_count: usize,
    shadows: BTreeMap<Variable, Variable>,
}

impl Frame {
    fn new(variable_count: usize) -> Self {
        Self { variable_count, shadows: BTreeMap::new() }
    }

    fn fresh(&mut self) -> Variable {
        self.variable_count += 1;
        self.variable_count - 1
    }

    fn shadow(&mut self, variable: Variable) -> Variable {
        let shadow = self.shadows.get(&variable).copied().unwrap_or_else(|| self.fresh());
        self.shadows.insert(variable, shadow);
        shadow
    }
}

/// One conjunction that is being rewritten.
struct Conjunction {
    scope: Scope,
    /// The variables whose shadows the conjunction needs.
    needed: Variables,
    literals: Vec<Literal>,
}

fn binding(span: Span, variable: Variable, value: Expr) -> Literal {
    Literal::new(span, LiteralKind::Bind(Expr::Variable(variable), value))
}

impl Resolver<'_> {
    /// Rewrites a guard, or the body of a recursive rule. Other rules are specialised for each way in which these call
    /// them.
    pub(in crate::resolve) fn escape_patterns(&mut self, condition: &mut Condition) -> Option<()> {
        if !condition.uses.has_computed_pattern {
            return Some(());
        }
        let analysis = Analysis::new(&self.relations);
        let mut rewriter = Rewriter {
            analysis,
            anchors: &self.anchors,
            added: Vec::new(),
            numbers: HashMap::new(),
            errors: Vec::new(),
        };
        let mut frame = Frame::new(condition.variable_count);
        let unbound = vec![None; condition.variable_count];
        let (literals, _) = rewriter.conjunction(&condition.literals, &unbound, &Variables::new(), &mut frame);
        if !rewriter.analysis.visit(0) {
            let message = "the patterns of this condition are too entangled to check; split it into rules";
            rewriter.errors.push(Diagnostic::new(Code::TooLarge, condition.literals.first()?.span, message));
        }
        let Rewriter { added, numbers, errors, .. } = rewriter;
        if !errors.is_empty() {
            self.diagnostics.extend(errors);
            return None;
        }
        (condition.literals, condition.variable_count) = (literals, frame.variable_count);
        self.relations.extend(added);
        self.column_types.resize(self.relations.len(), Vec::new());
        for ((relation, specialisation), number) in numbers {
            self.relations[relation].specialised.insert(specialisation, number);
        }
        Some(())
    }
}

impl Rewriter<'_> {
    /// Rewrites a conjunction, and binds the shadows of `exported`. Also returns the variables whose shadows the
    /// enclosing conjunction has to bind.
    fn conjunction(
        &mut self,
        literals: &[Literal],
        outside: &Origins,
        exported: &Variables,
        frame: &mut Frame,
    ) -> (Vec<Literal>, Variables) {
        let scope = self.analysis.scope(literals, outside);
        let mut current = Conjunction { scope, needed: exported.clone(), literals: Vec::new() };
        // Binding one shadow may need another, so this repeats until none is missing.
        while self.analysis.visit(literals.len()) {
            let known = current.needed.clone();
            current.literals.clear();
            for (index, literal) in literals.iter().enumerate() {
                let Scope { origins, binders } = &current.scope;
                let is_own = |it: &Variable| origins[*it] == Some(Provenance::Mixed) && binders[*it] == Some(index);
                let own = known.iter().copied().filter(is_own).collect();
                self.literal(literal, index, &own, &mut current, frame);
            }
            if current.needed == known {
                break;
            }
        }
        let span = literals.first().map_or_else(Span::default, |first| first.span);
        for &variable in exported {
            if current.scope.origins[variable] != Some(Provenance::Mixed) {
                let glob = self.glob(&Expr::Variable(variable), &Escapes::None, span, &mut current, frame);
                current.literals.push(binding(span, frame.shadow(variable), glob));
            }
        }
        let Conjunction { scope, mut needed, literals } = current;
        needed.retain(|it| scope.origins[*it] == Some(Provenance::Mixed) && scope.binders[*it].is_none());
        (literals, needed)
    }

    /// Adds the literal to the conjunction, with what binds the shadows of `own`.
    fn literal(
        &mut self,
        literal: &Literal,
        position: usize,
        own: &Variables,
        current: &mut Conjunction,
        frame: &mut Frame,
    ) {
        let Literal { span, mut kind, mut escapes } = literal.clone();
        let is_own = |expr: &Expr| expr.as_variable().filter(|variable| own.contains(variable));
        match &mut kind {
            LiteralKind::Text(_, pattern) => {
                if let TextPattern::Computed(test, Expr::Convert(Conversion::Escaped, source)) = pattern.clone() {
                    *pattern = match self.glob(&source, escapes.part(1).part(0), span, current, frame) {
                        Expr::Constant(Value::Text(glob)) => {
                            match TextPattern::compile(test, &PatternText::escaped(&glob), self.anchors) {
                                Ok(compiled) => compiled,
                                Err(why) => {
                                    return self.errors.push(Diagnostic::new(
                                        Code::InvalidPattern,
                                        span,
                                        why.to_string(),
                                    ));
                                }
                            }
                        }
                        glob => TextPattern::Computed(test, glob),
                    };
                }
            }
            LiteralKind::Bind(left, right) => {
                for (target, source, side) in [(&*left, &*right, 1), (&*right, &*left, 0)] {
                    if let Some(variable) = is_own(target) {
                        let glob = self.glob(source, escapes.part(side), span, current, frame);
                        current.literals.push(binding(span, frame.shadow(variable), glob));
                    }
                }
            }
            LiteralKind::In(item, list) => {
                if let Some(variable) = is_own(item) {
                    let (pair, globs) = (frame.fresh(), self.glob(list, escapes.part(1), span, current, frame));
                    let at = |base: Expr, key: Expr| Expr::Index(Box::new(base), Box::new(key));
                    let part = |index: usize| at(Expr::Variable(pair), Expr::Constant(Value::Number(index.into())));
                    current.literals.push(binding(span, variable, part(0)));
                    current.literals.push(binding(span, frame.shadow(variable), at(globs, part(1))));
                    (*item, *list) =
                        (Expr::Variable(pair), Expr::Convert(Conversion::Numbered, Box::new(list.clone())));
                    escapes = Escapes::of_parts([Escapes::None, Escapes::of_parts([escapes.part(1).clone()])]);
                }
            }
            LiteralKind::Not { literals, shared } => {
                let (inner, needed) = self.conjunction(literals, &current.scope.origins, &Variables::new(), frame);
                *literals = inner;
                shared.extend(needed.iter().map(|variable| frame.shadow(*variable)));
                current.needed.extend(needed);
            }
            LiteralKind::Aggregate(_) if !own.is_empty() => self.refuse(span, "an aggregate"),
            LiteralKind::Aggregate(aggregate) => {
                let (body, needed) =
                    self.conjunction(&aggregate.body, &current.scope.origins, &Variables::new(), frame);
                aggregate.body = body;
                for shadow in needed.iter().map(|variable| frame.shadow(*variable)) {
                    aggregate.groups.push(shadow);
                    aggregate.needs.push(shadow);
                }
                current.needed.extend(needed);
            }
            LiteralKind::Any { alternatives, variables } => {
                let mut outside = current.scope.origins.clone();
                for variable in own {
                    outside[*variable] = None;
                }
                for alternative in alternatives.iter_mut() {
                    let (inner, needed) = self.conjunction(alternative, &outside, own, frame);
                    *alternative = inner;
                    current.needed.extend(needed);
                }
                *variables = variables_of(alternatives.iter().flatten(), Variable::MAX);
            }
            LiteralKind::Relation(RelationRef::Defined(relation), arguments) => {
                let callee = &self.analysis.relations[*relation];
                if !callee.cycle.is_empty() && !own.is_empty() {
                    self.refuse(span, "a recursive rule");
                } else if callee.cycle.is_empty()
                    && (callee.uses.has_computed_pattern || !own.is_empty())
                    && let Some(inputs) = self.analysis.inputs(*relation, arguments, position, &current.scope, &escapes)
                {
                    let column_of =
                        |variable: &Variable| arguments.iter().position(|it| it.as_variable() == Some(*variable));
                    let specialisation = Specialisation { inputs, outputs: own.iter().filter_map(column_of).collect() };
                    let columns = specialisation.mixed_inputs().chain(specialisation.outputs.iter().copied());
                    let globs: Vec<Expr> = columns
                        .map(|column| self.glob(&arguments[column], escapes.part(column), span, current, frame))
                        .collect();
                    arguments.extend(globs);
                    *relation = self.specialised(*relation, specialisation);
                }
            }
            LiteralKind::Relation(RelationRef::Builtin(_), _) | LiteralKind::Compare(..) | LiteralKind::Has(..) => {}
        }
        current.literals.push(Literal { span, kind, escapes });
    }

    /// An expression for the same text as a glob.
    fn glob(
        &mut self,
        expr: &Expr,
        escapes: &Escapes,
        span: Span,
        current: &mut Conjunction,
        frame: &mut Frame,
    ) -> Expr {
        let escaped = || Expr::Convert(Conversion::Escaped, Box::new(expr.clone()));
        match origin::of_expression(expr, &current.scope.origins, escapes) {
            Some(Provenance::Policy) => return expr.clone(),
            Some(Provenance::Outside) | None => return escaped(),
            Some(Provenance::Mixed) => {}
        }
        let mut inner =
            |(index, operand): (usize, &Expr)| self.glob(operand, escapes.part(index), span, current, frame);
        match expr {
            Expr::List(items) => Expr::List(items.iter().enumerate().map(inner).collect()),
            Expr::Index(base, key) => Expr::Index(Box::new(inner((0, base))), key.clone()),
            Expr::Binary(left, Arithmetic::Add, right) => {
                Expr::Binary(Box::new(inner((0, left))), Arithmetic::Add, Box::new(inner((1, right))))
            }
            Expr::Call(Function::Lower, operands) => {
                Expr::Call(Function::Lower, operands.iter().enumerate().map(inner).collect())
            }
            Expr::Convert(Conversion::Numbered, list) => {
                Expr::Convert(Conversion::Numbered, Box::new(inner((0, list))))
            }
            Expr::Constant(value) => Expr::Constant(escapes.apply(value)),
            Expr::Variable(variable) => {
                current.needed.insert(*variable);
                Expr::Variable(frame.shadow(*variable))
            }
            Expr::Call(function @ (Function::Min | Function::Max), _) => {
                self.refuse(span, &format!("`{function}`"));
                escaped()
            }
            _ => escaped(),
        }
    }

    fn refuse(&mut self, span: Span, through: &str) {
        let message = format!("a pattern that mixes the policy's text with other text cannot pass through {through}");
        let error = Diagnostic::new(Code::InvalidPattern, span, message);
        self.errors.push(error.help("join the parts where the pattern is used, as in `T like \"*\" + Name`"));
    }

    /// The id of the relation's copy for this way of calling it.
    fn specialised(&mut self, relation: RelationId, specialisation: Specialisation) -> RelationId {
        let original = &self.analysis.relations[relation];
        let key = (relation, specialisation);
        if let Some(number) = original.specialised.get(&key.1).or(self.numbers.get(&key)) {
            return *number;
        }
        let specialisation = &key.1;
        let (columns, mixed) = (specialisation.inputs.len(), specialisation.mixed_inputs().count());
        let given = (0..columns).filter(|column| specialisation.inputs[*column].is_some());
        let mut copy = Relation {
            name: original.name.clone(),
            modes: vec![given.chain(columns..columns + mixed).collect()],
            uses: original.uses.clone(),
            copy_of: Some(relation),
            ..Relation::default()
        };
        // The original's columns come first in the copy, so their escapes fit its rows too.
        let mut head_escapes = Vec::new();
        for (row, clause) in original.clauses.iter().enumerate() {
            let escapes = original.head_escapes.part(row);
            copy.clauses.push(self.clause(clause, specialisation, escapes));
            head_escapes.push(escapes.clone());
        }
        for (row, fact) in original.facts.iter().enumerate() {
            let escapes = original.fact_escapes.part(row);
            if mixed == 0 {
                let globs = specialisation.outputs.iter().map(|column| escapes.part(*column).apply(&fact[*column]));
                copy.facts.push(fact.iter().cloned().chain(globs).collect());
            } else {
                // A fact holds whatever the caller's shadows are, which only a clause can say.
                let clause =
                    Clause { head: fact.iter().cloned().map(Expr::Constant).collect(), body: Condition::default() };
                copy.clauses.push(self.clause(&clause, specialisation, escapes));
                head_escapes.push(escapes.clone());
            }
        }
        copy.head_escapes = Escapes::of_parts(head_escapes);
        if mixed == 0 {
            copy.fact_escapes = original.fact_escapes.clone();
        }
        let number = RelationId::from(self.analysis.relations.len() + self.added.len());
        self.added.push(copy);
        self.numbers.insert(key, number);
        number
    }

    /// `escapes` are those of the clause's head.
    fn clause(&mut self, clause: &Clause, specialisation: &Specialisation, escapes: &Escapes) -> Clause {
        let mut frame = Frame::new(clause.body.variable_count);
        let exported = specialisation.outputs.iter().filter_map(|column| clause.head[*column].as_variable()).collect();
        let entry = origin::on_entry(clause, &specialisation.inputs);
        let (literals, _) = self.conjunction(&clause.body.literals, &entry, &exported, &mut frame);
        let mut head = clause.head.clone();
        for column in specialisation.mixed_inputs() {
            head.push(Expr::Variable(match &clause.head[column] {
                Expr::Variable(variable) => frame.shadow(*variable),
                _ => frame.fresh(),
            }));
        }
        for column in &specialisation.outputs {
            head.push(match &clause.head[*column] {
                Expr::Variable(variable) => Expr::Variable(frame.shadow(*variable)),
                Expr::Constant(value) => Expr::Constant(escapes.part(*column).apply(value)),
                other => other.clone(),
            });
        }
        Clause {
            head,
            body: Condition { literals, variable_count: frame.variable_count, uses: clause.body.uses.clone() },
        }
    }
}
