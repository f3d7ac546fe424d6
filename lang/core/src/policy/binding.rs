//! Datalog's safety (range restriction) check: whether every variable gets a value, and which columns of a rule its
//! callers must bind.

use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::Span;
use polc_syntax::text;

use super::{Clause, Expr, Literal, LiteralKind, Relation, RelationRef, Relations, Variable};
use crate::linux;

/// Nested alternatives are revisited as their surroundings bind more, which could take exponential time.
const MOST_VISITS: usize = 5_000_000;

pub struct Binder<'r> {
    relations: &'r Relations,
    visits: usize,
}

/// A literal that can never be evaluated, and the variables that it waits for.
pub struct Stuck {
    span: Span,
    waits_for: Vec<Variable>,
    callee: Option<String>,
    is_exhausted: bool,
}

impl Stuck {
    pub fn diagnostic(&self, variables: &[(String, Span)]) -> Diagnostic {
        if self.is_exhausted {
            return Diagnostic::new(
                Code::TooLarge,
                self.span,
                "the alternatives of this condition are too entangled to check; split it into rules",
            );
        }
        let variable =
            self.waits_for.iter().copied().min_by_key(|variable| variables[*variable].0.is_empty()).unwrap_or(0);
        let error = unbound(variables, variable, self.span);
        match &self.callee {
            Some(callee) => error.help(format!("`{callee}` only tests this argument, so its caller must bind it")),
            None => error,
        }
    }
}

/// The error for an unbound variable. Its span is the variable's first use if that is within `context`, and otherwise
/// `context`.
pub fn unbound(variables: &[(String, Span)], variable: Variable, context: Span) -> Diagnostic {
    let (name, first) = &variables[variable];
    let span = if context.range().contains(&first.range().start) { *first } else { context };
    let others = variables
        .iter()
        .map(|(name, _)| &**name)
        .filter(|other| other.len() > 2)
        .chain(linux::constants().keys().copied());
    let nearest = text::nearest(name, others).filter(|_| name.len() > 2);
    let help = "a relation, `X = …` or `X in …` binds a variable; `not`, comparisons and only some alternatives of an `or` do not";
    let subject = if name.is_empty() { "this".to_owned() } else { format!("`{name}`") };
    Diagnostic::new(Code::UnboundVariable, span, format!("nothing gives {subject} a value"))
        .suggest_word(nearest)
        .or_help(help)
}

impl<'r> Binder<'r> {
    pub fn new(relations: &'r Relations) -> Self {
        Self { relations, visits: 0 }
    }

    /// The variables that are bound at the fixed point, once every literal that can be evaluated has been.
    pub fn closure(&mut self, literals: &[Literal], mut bound: Vec<bool>) -> Vec<bool> {
        let mut pending: Vec<&Literal> = literals.iter().collect();
        loop {
            let before = bound.clone();
            pending.retain(|literal| {
                self.visits += 1;
                if literal.is_ready(&|variable| bound[variable], self.relations) {
                    for variable in literal.variables() {
                        bound[variable] = true;
                    }
                    return false;
                }
                if let (LiteralKind::Any { alternatives, .. }, true) = (&literal.kind, self.visits < MOST_VISITS) {
                    bound = in_all(alternatives.iter().map(|alternative| self.closure(alternative, bound.clone())));
                }
                true
            });
            if bound == before {
                return bound;
            }
        }
    }

    /// Like [`Self::closure`], if that leaves no literal waiting.
    pub fn check(&mut self, literals: &[Literal], bound: Vec<bool>) -> Result<Vec<bool>, Stuck> {
        let bound = self.closure(literals, bound);
        let mut stuck = Vec::new();
        for literal in literals {
            if let LiteralKind::Any { alternatives, .. } = &literal.kind {
                alternatives.iter().try_for_each(|alternative| self.check(alternative, bound.clone()).map(drop))?;
            } else if !literal.is_ready(&|variable| bound[variable], self.relations) {
                stuck.push(literal);
            }
        }
        let Some(literal) = stuck.first() else { return Ok(bound) };
        let (needed, callee) = match &literal.kind {
            LiteralKind::Relation(RelationRef::Defined(relation), arguments) => {
                let Relation { name, modes, .. } = &self.relations[*relation];
                (
                    modes.iter().flatten().filter_map(|column| arguments[*column].as_variable()).collect(),
                    Some(name.clone()),
                )
            }
            LiteralKind::Bind(Expr::Variable(_), source) | LiteralKind::In(Expr::Variable(_), source) => {
                (source.variables(), None)
            }
            LiteralKind::Aggregate(aggregate) => (aggregate.needs.clone(), None),
            _ => (literal.variables(), None),
        };
        let waits_for = needed.into_iter().filter(|variable: &Variable| !bound[*variable]).collect();
        Err(Stuck { span: literal.span, waits_for, callee, is_exhausted: self.visits >= MOST_VISITS })
    }

    /// Whether a clause can be evaluated, and binds its whole head, when these columns are given.
    pub(crate) fn check_clause(
        &mut self,
        clause: &Clause,
        given: &[usize],
        variables: &[(String, Span)],
    ) -> Result<(), Box<Diagnostic>> {
        let mut bound = vec![false; clause.body.variable_count];
        given
            .iter()
            .filter_map(|column| clause.head[*column].as_variable())
            .for_each(|variable| bound[variable] = true);
        let bound = self.check(&clause.body.literals, bound).map_err(|stuck| stuck.diagnostic(variables))?;
        let open = clause.head.iter().filter_map(Expr::as_variable).find(|variable| !bound[*variable]);
        open.map_or(Ok(()), |variable| Err(Box::new(unbound(variables, variable, variables[variable].1))))
    }

    /// A variable of the head that may hold a value which is in no relation, request or constant.
    pub(crate) fn invented(&self, clause: &Clause) -> Option<Variable> {
        let existing = self.existing(&clause.body.literals, vec![false; clause.body.variable_count]);
        clause.head.iter().filter_map(Expr::as_variable).find(|variable| !existing[*variable])
    }

    /// The variables that can only hold values, or parts of values, that were there before.
    fn existing(&self, literals: &[Literal], mut known: Vec<bool>) -> Vec<bool> {
        fn is_existing(expr: &Expr, known: &[bool]) -> bool {
            match expr {
                Expr::Constant(_) | Expr::Input(_) => true,
                Expr::Variable(variable) => known[*variable],
                Expr::Index(base, _) => is_existing(base, known),
                _ => false,
            }
        }
        loop {
            let before = known.clone();
            for literal in literals {
                let bound = match &literal.kind {
                    LiteralKind::Relation(..) if literal.is_ready(&|_| false, self.relations) => literal.variables(),
                    LiteralKind::Bind(left, right) => {
                        let sides = [(left, right), (right, left)]
                            .into_iter()
                            .filter(|(_, source)| is_existing(source, &known));
                        sides.filter_map(|(target, _)| target.as_variable()).collect()
                    }
                    LiteralKind::In(Expr::Variable(item), list) if is_existing(list, &known) => vec![*item],
                    _ => Vec::new(),
                };
                for variable in bound {
                    known[variable] = true;
                }
            }
            if known == before {
                break;
            }
        }
        literals.iter().filter(|literal| matches!(literal.kind, LiteralKind::Any { .. })).fold(
            known,
            |known, literal| {
                in_all(literal.parts().into_iter().map(|alternative| self.existing(alternative, known.clone())))
            },
        )
    }
}

/// What every alternative binds.
fn in_all(alternatives: impl Iterator<Item = Vec<bool>>) -> Vec<bool> {
    alternatives.reduce(|all, next| all.into_iter().zip(next).map(|(a, b)| a && b).collect()).unwrap_or_default()
}
