//! What a condition or a formula mentions, for the dependency graph and the checks.

use std::collections::BTreeSet;

use polc_core::policy::{Builtin, Comparison, Condition, Expr, Input, Literal, LiteralKind, RelationId, RelationRef, Rule, Verb};
use polc_syntax::value::Value;

use super::model::Model;
use super::predicate::{Formula, Quantified};
use super::term::{Attribute, Domain, EventType, Features, Op, Term};
use super::translation::term_of;
use polc_syntax::text::Word;

/// What stands in the condition itself, not in the helper rules that it reads.
#[derive(Default)]
pub struct Reads {
    /// The defined relations that the condition reads.
    pub relations: BTreeSet<RelationId>,
    /// The tools whose calls the condition looks for.
    pub tools: BTreeSet<String>,
    /// `None` stands for a label that is not given by name.
    pub labels: BTreeSet<Option<String>>,
}

/// A conjunction, and each one that is nested in it.
fn conjunctions(literals: &[Literal]) -> Vec<&[Literal]> {
    [literals].into_iter().chain(literals.iter().flat_map(Literal::parts).flat_map(conjunctions)).collect()
}

fn as_text(expr: &Expr) -> Option<String> {
    if let Expr::Constant(Value::Text(text)) = expr { Some(text.to_string()) } else { None }
}

/// The tools that a column can hold, if it or the literals beside it name them.
fn tools_of(tool: &Expr, siblings: &[Literal]) -> Option<Vec<String>> {
    let named = |sibling: &Literal| match &sibling.kind {
        LiteralKind::In(item, Expr::Constant(Value::List(names))) if item == tool => {
            names.iter().map(|name| as_text(&Expr::Constant(name.clone()))).collect()
        }
        LiteralKind::Bind(one, other) | LiteralKind::Compare(one, Comparison::Equal, other)
            if one == tool || other == tool =>
        {
            Some(vec![as_text(one).or_else(|| as_text(other))?])
        }
        _ => None,
    };
    as_text(tool).map(|name| vec![name]).or_else(|| siblings.iter().find_map(named))
}

/// The tool that an atom says an earlier call or result is of.
pub(crate) fn awaited_tool(atom: &Term) -> Option<&str> {
    let is_name = |term: &Term| term.op == Op::Attribute(Attribute::Name) && term.args[0] != Term::this();
    if atom.op == Op::Equal && atom.args.iter().any(is_name) { atom.args.iter().find_map(Term::as_text) } else { None }
}

impl Model<'_> {
    pub fn reads(&self, condition: &Condition) -> Reads {
        let mut reads = Reads { relations: condition.uses.inlined.clone(), ..Reads::default() };
        for (literal, siblings) in
            conjunctions(&condition.literals).into_iter().flat_map(|all| all.iter().map(move |it| (it, all)))
        {
            let LiteralKind::Relation(relation, arguments) = &literal.kind else { continue };
            match relation {
                RelationRef::Defined(id) => {
                    _ = reads.relations.insert(self.policy.relations[*id].copy_of.unwrap_or(*id))
                }
                RelationRef::Builtin(Builtin::Called | Builtin::Returned | Builtin::Failed) => {
                    reads.tools.extend(tools_of(&arguments[1], siblings).into_iter().flatten());
                }
                RelationRef::Builtin(Builtin::Labeled | Builtin::Tainted) => {
                    reads.labels.extend(arguments.last().map(as_text))
                }
                RelationRef::Builtin(_) => {}
            }
        }
        reads
    }

    /// Whether a condition tests the result of a call that its request names, or a field of some result.
    pub fn reads_a_lookup(&self, condition: &Condition) -> bool {
        let (mut pending, mut seen) = (vec![condition], BTreeSet::new());
        while let Some(next) = pending.pop() {
            let literals: Vec<&Literal> = conjunctions(&next.literals).into_iter().flatten().collect();
            let mut parts: Vec<&Expr> = literals.iter().flat_map(|literal| literal.expressions()).collect();
            for index in 0.. {
                let Some(part) = parts.get(index) else { break };
                parts.extend(part.operands());
            }
            for literal in literals {
                match &literal.kind {
                    LiteralKind::Relation(RelationRef::Defined(id), _) if seen.insert(*id) => {
                        pending.extend(self.policy.relations[*id].clauses.iter().map(|clause| &clause.body));
                    }
                    LiteralKind::Relation(RelationRef::Builtin(Builtin::Returned), arguments) => {
                        let result @ Expr::Variable(variable) = &arguments[3] else { continue };
                        let in_head = || {
                            let mut clauses = seen.iter().flat_map(|id| &self.policy.relations[*id].clauses);
                            clauses
                                .any(|it| std::ptr::eq(&it.body, next) && it.head.contains(&Expr::Variable(*variable)))
                        };
                        let is_used = parts.iter().filter(|part| **part == result).count() > 1 || in_head();
                        let has_field =
                            parts.iter().any(|part| matches!(part, Expr::Index(base, _) if **base == *result));
                        if has_field || is_used && condition.uses.inputs.contains_key(&Input::Args) {
                            return true;
                        }
                    }
                    _ => {}
                }
            }
        }
        false
    }

    /// Whether labels on earlier events may bear on the formula.
    pub fn reads_labels(&self, formula: &Formula) -> bool {
        let is_reader = |term: &Term| match &term.op {
            Op::Unknown(name, _) => {
                [Builtin::Labeled, Builtin::Tainted].iter().any(|it| name.contains(&format!("{it:?};")))
            }
            _ => term.has_feature(Features::LABELS),
        };
        formula.terms().any(|term| term.subterms(|it| it.has_feature(Features::UNKNOWN)).iter().any(is_reader))
    }

    /// Whether a further refusal in history may change what some rule says.
    pub fn may_see_refusals(&self) -> bool {
        let reads_history = |rule: &Rule| rule.condition.as_ref().is_some_and(|it| it.uses.reads_history);
        let sees_them = |term: &Term| match term.op.domain() {
            Some(Domain::Earlier) => !term.skips(EventType::Refusal),
            _ => matches!(term.op, Op::Unknown(..)),
        };
        let parts = Verb::ALL.iter().flat_map(|verb| self.parts_where(*verb, reads_history));
        let mut guards = parts.flat_map(|part| [term_of(&part.holds), term_of(&part.fails)]);
        guards.any(|guard| guard.subterms(|it| it.has_feature(Features::HISTORY)).iter().any(sees_them))
    }

    /// The tools whose earlier calls the formula looks for by name.
    pub fn tools_awaited(&self, formula: &Formula) -> BTreeSet<String> {
        let terms =
            formula.terms().filter(|term| term.has_feature(Features::HISTORY)).flat_map(|term| term.subterms(|_| true));
        terms.filter_map(|term| awaited_tool(&term).map(str::to_owned)).collect()
    }
}
