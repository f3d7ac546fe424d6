//! Makes `count` and `sum` see each item of a list, equal or not.
//!
//! An aggregate ranges over the distinct bindings of its variables, so `X in LIST` is rewritten to bind one more, which
//! holds the item with its position. A helper rule's rows are a set, so one that would merge items is inlined.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use polc_syntax::ast::{self, ExprKind};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::Span;
use polc_syntax::value::{Number, Value};

use super::{Lowering, Part, names, variables_of};
use crate::policy::{
    Aggregator, Builtin, Clause, Conversion, Escapes, Expr, Literal, LiteralKind, Merges, Relation, RelationId,
    RelationRef, Relations, Variable,
};
use crate::resolve::every;

type Variables = BTreeSet<Variable>;

/// The state of rewriting one aggregate.
struct Counting {
    aggregator: Aggregator,
    /// Each variable for an item with its position, and the list that it ranges over. Alternatives share a variable, so
    /// that an item which fits both counts once.
    items: Vec<(Variable, Expr)>,
    /// The variables of `items` that the current alternative has bound.
    taken: Variables,
}

/// What the rewriting of a conjunction found.
#[derive(Default)]
struct Found {
    /// The variables that tell the conjunction's rows apart.
    distinguishing: Variables,
    /// Whether the conjunction has rows that a helper rule would merge.
    has_repeats: bool,
}

/// The helper rule that is being inlined.
#[derive(Clone, Copy)]
struct Helper {
    first_own: Variable,
    columns: usize,
}

/// Whether the literal lists the policy's own values: facts, or a list that is written out.
fn is_constant(literal: &Literal, relations: &Relations) -> bool {
    match &literal.kind {
        LiteralKind::Relation(RelationRef::Defined(relation), _) => {
            let Relation { uses, modes, .. } = &relations[*relation];
            !uses.reads_history && uses.inputs.is_empty() && modes.contains(&Vec::new())
        }
        LiteralKind::Any { alternatives, .. } => alternatives.iter().flatten().all(|it| is_constant(it, relations)),
        LiteralKind::Bind(..) | LiteralKind::In(..) => {
            literal.expressions().into_iter().any(|side| matches!(side, Expr::Constant(_)))
        }
        _ => false,
    }
}

/// Whether the literal takes apart a list that the policy does not write out, itself or through a rule on the request.
fn takes_items(literal: &Literal, relations: &Relations) -> bool {
    match &literal.kind {
        LiteralKind::In(_, list) => !matches!(list, Expr::Constant(_) | Expr::List(_)),
        LiteralKind::Relation(RelationRef::Defined(relation), _) => {
            let Relation { merges, uses, cycle, .. } = &relations[*relation];
            merges.items && !uses.inputs.is_empty() && cycle.is_empty()
        }
        LiteralKind::Any { alternatives, .. } => {
            alternatives.iter().flatten().any(|inner| takes_items(inner, relations))
        }
        _ => false,
    }
}

/// Whether the literal is a helper rule or an aggregate in which a list's items could be looked up.
fn is_lookup(literal: &Literal, relations: &Relations) -> bool {
    matches!(literal.kind, LiteralKind::Relation(RelationRef::Defined(_), _) | LiteralKind::Aggregate(_))
        && !takes_items(literal, relations)
}

/// The variables to which the literal can give a value.
fn outputs(literal: &Literal, relations: &Relations) -> Vec<Variable> {
    match &literal.kind {
        LiteralKind::Relation(relation, arguments) => {
            let is_input = |column: &usize| match relation {
                RelationRef::Defined(relation) => relations[*relation].modes.iter().all(|mode| mode.contains(column)),
                RelationRef::Builtin(_) => false,
            };
            (0..arguments.len()).filter(|it| !is_input(it)).filter_map(|it| arguments[it].as_variable()).collect()
        }
        LiteralKind::Bind(left, right) => Vec::from_iter(left.as_variable().or(right.as_variable())),
        LiteralKind::In(item, _) => Vec::from_iter(item.as_variable()),
        LiteralKind::Aggregate(aggregate) => {
            literal.variables().into_iter().filter(|variable| !aggregate.needs.contains(variable)).collect()
        }
        LiteralKind::Any { alternatives, .. } => {
            alternatives.iter().flatten().flat_map(|inner| outputs(inner, relations)).collect()
        }
        _ => Vec::new(),
    }
}

/// Which literal of a conjunction gives each variable its value: the first as written, with constants last. To every
/// other literal the variable is bound, so there `in` is a test, unless that first literal is a lookup.
struct Binders {
    indexes: BTreeMap<Variable, usize>,
    /// For a variable that a lookup binds, the first later list that it is an item of.
    lists: BTreeMap<Variable, usize>,
    ranks: Vec<(bool, usize, Reverse<usize>)>,
}

impl Binders {
    fn of(literals: &[Literal], given: &Variables, relations: &Relations) -> Self {
        let rank = |it: &Literal| (is_constant(it, relations), it.span.range().end, Reverse(it.span.range().start));
        let ranks: Vec<_> = literals.iter().map(rank).collect();
        let mut order: Vec<usize> = (0..literals.len()).collect();
        order.sort_by_key(|index| ranks[*index]);
        let (mut indexes, mut lists) = (BTreeMap::new(), BTreeMap::new());
        for index in order {
            for variable in outputs(&literals[index], relations).into_iter().filter(|it| !given.contains(it)) {
                let first = *indexes.entry(variable).or_insert(index);
                if is_lookup(&literals[first], relations) && takes_items(&literals[index], relations) {
                    lists.entry(variable).or_insert(index);
                }
            }
        }
        Self { indexes, lists, ranks }
    }

    /// A backward slice: the literals from which these variables get their values, each with those that it binds.
    fn sources(&self, literals: &[Literal], wanted: &Variables, relations: &Relations) -> BTreeMap<usize, Variables> {
        let is_equality = |literal: &&Literal| match &literal.kind {
            LiteralKind::Compare(_, comparison, _) => *comparison == crate::policy::Comparison::Equal,
            kind => matches!(kind, LiteralKind::Bind(..)),
        };
        let equalities: Vec<Vec<Variable>> = literals.iter().filter(is_equality).map(Literal::variables).collect();
        let mut sources: BTreeMap<usize, Variables> = BTreeMap::new();
        let mut pending = Vec::from_iter(wanted.iter().copied());
        while let Some(variable) = pending.pop() {
            let Some(&index) = self.indexes.get(&variable) else { continue };
            if !sources.entry(index).or_default().insert(variable) {
                continue;
            }
            let literal = &literals[index];
            let is_sibling = |other: &Variable| self.indexes.get(other) == Some(&index);
            pending.extend(literal.variables().into_iter().filter(|other| !is_sibling(other)));
            // An equality with an earlier value looks this row up by it.
            let is_earlier = |other: usize| {
                self.ranks[other] < self.ranks[index]
                    || is_lookup(literal, relations) && takes_items(&literals[other], relations)
            };
            let keys = equalities.iter().filter(|sides| sides.iter().any(is_sibling));
            pending.extend(keys.flatten().filter(|key| self.indexes.get(*key).is_some_and(|it| is_earlier(*it))));
            for (&key, &list) in self.lists.iter().filter(|(key, _)| is_sibling(key)) {
                sources.entry(list).or_default().insert(key);
                pending.extend(literals[list].variables());
            }
        }
        sources
    }

    /// The variables that are bound when the literal at this index is evaluated.
    fn before(&self, index: usize, given: &Variables) -> Variables {
        let is_other =
            |variable: &&Variable| [&self.indexes, &self.lists].iter().all(|it| it.get(*variable) != Some(&index));
        self.indexes.keys().filter(is_other).chain(given).copied().collect()
    }
}

fn may_repeat(list: &Expr) -> bool {
    match list {
        Expr::Constant(Value::List(items)) => BTreeSet::from_iter(items.iter()).len() < items.len(),
        _ => true,
    }
}

/// What the rows of a clause may merge.
pub(in crate::resolve) fn merges(clause: &Clause, relations: &Relations) -> Merges {
    fn within(literals: &[Literal], given: &Variables, wanted: &Variables, relations: &Relations, merges: &mut Merges) {
        let binders = Binders::of(literals, given, relations);
        for (index, bound) in binders.sources(literals, wanted, relations) {
            match &literals[index].kind {
                LiteralKind::In(_, list) => merges.items |= may_repeat(list),
                LiteralKind::Relation(RelationRef::Builtin(_), _) => merges.events = true,
                LiteralKind::Relation(RelationRef::Defined(relation), _) => merges.absorb(relations[*relation].merges),
                LiteralKind::Any { alternatives, .. } => {
                    for alternative in alternatives {
                        within(alternative, &binders.before(index, given), &bound, relations, merges);
                    }
                }
                _ => {}
            }
        }
    }
    let (mut merges, head) = (Merges::default(), clause.head.iter().filter_map(Expr::as_variable).collect());
    within(&clause.body.literals, &Variables::new(), &head, relations, &mut merges);
    merges
}

impl Lowering<'_, '_> {
    /// Rewrites the body of a `count` or a `sum`, whose own variables are those after `result`.
    pub(super) fn count_each(
        &mut self,
        aggregator: Aggregator,
        body: &mut Vec<Literal>,
        result: Variable,
    ) -> Option<()> {
        let mut counting = Counting { aggregator, items: Vec::new(), taken: Variables::new() };
        // With no variable of its own, `count { X in LIST }` can only ask how often the list has that item.
        if let [Literal { span, kind: LiteralKind::In(item, list), escapes }] = &body[..]
            && may_repeat(list)
            && body[0].variables().iter().all(|variable| *variable < result)
        {
            *body = self.each_item(item, list, escapes, *span, &mut counting)?.1;
            return Some(());
        }
        let own = (result..self.variables.len()).collect();
        self.separate(body, &(0..result).collect(), &own, None, &mut counting).map(drop)
    }

    /// Keeps apart the rows of a conjunction in which the `wanted` variables come from different items.
    fn separate(
        &mut self,
        literals: &mut Vec<Literal>,
        given: &Variables,
        wanted: &Variables,
        helper: Option<Helper>,
        counting: &mut Counting,
    ) -> Option<Found> {
        let binders = Binders::of(literals, given, &self.resolver.relations);
        let mut sources = binders.sources(literals, wanted, &self.resolver.relations);
        let mut found = Found::default();
        for (index, mut literal) in std::mem::take(literals).into_iter().enumerate() {
            let Some(bound) = sources.remove(&index) else {
                literals.push(literal);
                continue;
            };
            let (span, before) = (literal.span, binders.before(index, given));
            match &mut literal.kind {
                LiteralKind::In(item, list) if may_repeat(list) => {
                    let (pair, numbered) = self.each_item(item, list, &literal.escapes, span, counting)?;
                    literals.extend(numbered);
                    found.distinguishing.insert(pair);
                    found.has_repeats = true;
                    continue;
                }
                LiteralKind::In(..) => found.distinguishing.extend(bound),
                LiteralKind::Any { alternatives, variables } => {
                    let taken = counting.taken.clone();
                    for alternative in alternatives.iter_mut() {
                        let elsewhere = std::mem::replace(&mut counting.taken, taken.clone());
                        found.absorb(self.separate(alternative, &before, &bound, helper, counting)?);
                        counting.taken.extend(elsewhere);
                    }
                    *variables = variables_of(alternatives.iter().flatten(), Variable::MAX);
                }
                LiteralKind::Relation(RelationRef::Builtin(builtin), arguments) => {
                    if let Some(helper) = helper.filter(|helper| self.counts_each_event(*builtin, arguments, *helper)) {
                        let hides_event = arguments[0].as_variable().is_some_and(|event| event >= helper.first_own);
                        found.has_repeats |= hides_event && counting.aggregator == Aggregator::Sum;
                        found.distinguishing.extend(arguments.iter().filter_map(Expr::as_variable));
                    }
                }
                LiteralKind::Relation(RelationRef::Defined(relation), arguments) => {
                    found.distinguishing.extend(arguments.iter().filter_map(Expr::as_variable));
                    if let Some((inlined, inner)) =
                        self.inline(*relation, (arguments, &literal.escapes), span, &before, &bound, counting)?
                    {
                        literals.extend(inlined);
                        found.absorb(inner);
                        continue;
                    }
                }
                _ => {}
            }
            literals.push(literal);
        }
        if found.has_repeats {
            literals.sort_by_cached_key(|literal| self.sort_key(literal));
        }
        Some(found)
    }

    /// Whether two events that give a helper rule the same row count twice. A result that is read beside a key is a
    /// lookup, and repeating a lookup must not add to a sum.
    fn counts_each_event(&self, relation: Builtin, arguments: &[Expr], helper: Helper) -> bool {
        let value = arguments.last().and_then(Expr::as_variable);
        let is_unread = value.is_some_and(|value| value >= helper.first_own && self.variables[value].0 == "_");
        relation != Builtin::Returned || helper.columns == 1 || is_unread
    }

    /// The variable for an item with its position, and the literals that replace `item in list`.
    fn each_item(
        &mut self,
        item: &Expr,
        list: &Expr,
        escapes: &Escapes,
        span: Span,
        counting: &mut Counting,
    ) -> Option<(Variable, Vec<Literal>)> {
        let (pair, mut literals) = (self.numbered_item(list, span, counting)?, Vec::new());
        let numbered = Expr::Convert(Conversion::Numbered, Box::new(list.clone()));
        let first = Expr::Constant(Value::Number(Number::ZERO));
        let value = Expr::Index(Box::new(Expr::Variable(pair)), Box::new(first));
        let each = Literal::new(span, LiteralKind::In(Expr::Variable(pair), numbered));
        self.push(each.with_escapes([Escapes::None, Escapes::of_parts([escapes.part(1).clone()])]), &mut literals);
        let binding = Literal::new(span, LiteralKind::Bind(item.clone(), value));
        self.push(binding.with_escapes([escapes.part(0).clone()]), &mut literals);
        Some((pair, literals))
    }

    fn numbered_item(&mut self, list: &Expr, span: Span, counting: &mut Counting) -> Option<Variable> {
        let shared = counting.items.iter().find(|(pair, other)| other == list && !counting.taken.contains(pair));
        let pair = match shared {
            Some((pair, _)) => *pair,
            None => {
                let pair = self.new_variable("_", span)?;
                counting.items.push((pair, list.clone()));
                pair
            }
        };
        counting.taken.insert(pair);
        Some(pair)
    }

    /// The literals that replace a call of a helper rule, if the rule would merge rows that must each count.
    fn inline(
        &mut self,
        relation: RelationId,
        (arguments, escapes): (&[Expr], &Escapes),
        span: Span,
        given: &Variables,
        wanted: &Variables,
        counting: &mut Counting,
    ) -> Option<Option<(Vec<Literal>, Found)>> {
        let Relation { name, merges, cycle, .. } = &self.resolver.relations[relation];
        if merges.items && !cycle.is_empty() {
            let message =
                format!("`{name}` is recursive, so `{}` would see equal items of its lists once", counting.aggregator);
            let help = format!(
                "take the list apart inside the braces; to count distinct values, use a rule such as `rule distinct(X) if _ = min (1) {{ {name}(X) }}`"
            );
            return self.resolver.report(Diagnostic::new(Code::Recursion, span, message).help(help));
        }
        if !cycle.is_empty() || !(merges.items || merges.events && counting.aggregator == Aggregator::Sum) {
            return Some(None);
        }
        let outline = self.resolver.outline;
        let clauses = outline.clauses.iter().filter(|it| it.name.value == *name && it.head.len() == arguments.len());
        let (rules, facts): (Vec<&ast::Clause>, Vec<_>) = clauses.copied().partition(|clause| clause.body.is_some());

        let helper = Helper { first_own: self.variables.len(), columns: arguments.len() };
        let (taken, mut found, mut alternatives) = (counting.taken.clone(), Found::default(), Vec::new());
        for rule in rules {
            let elsewhere = std::mem::replace(&mut counting.taken, taken.clone());
            let mut literals = self.instantiate(rule, arguments, escapes)?;
            found.absorb(self.separate(&mut literals, given, wanted, Some(helper), counting)?);
            counting.taken.extend(elsewhere);
            alternatives.push(literals);
        }
        if !found.has_repeats {
            self.variables.truncate(helper.first_own);
            self.hidden.retain(|variable| *variable < helper.first_own);
            return Some(None);
        }
        alternatives.extend(every(facts.into_iter().map(|fact| self.instantiate(fact, arguments, escapes)))?);
        for variable in (helper.first_own..self.variables.len()).filter(|it| !found.distinguishing.contains(it)) {
            self.hidden.insert(variable);
        }
        self.uses.inlined.insert(relation);
        if alternatives.len() == 1 {
            return Some(Some((alternatives.remove(0), found)));
        }
        let variables = variables_of(alternatives.iter().flatten(), Variable::MAX);
        Some(Some((vec![Literal::new(span, LiteralKind::Any { alternatives, variables })], found)))
    }

    /// A clause's body, with fresh variables and with the caller's arguments for its head.
    fn instantiate(&mut self, clause: &ast::Clause, arguments: &[Expr], escapes: &Escapes) -> Option<Vec<Literal>> {
        let (mut head, mut others) = (Part::default(), Vec::new());
        for (index, (column, argument)) in clause.head.iter().zip(arguments).enumerate() {
            match (&column.value, argument.as_variable()) {
                (ExprKind::Name(name), Some(variable))
                    if names::is_variable(name) && !head.variables.contains_key(name) =>
                {
                    head.variables.insert(name.clone(), variable);
                }
                _ => others.push((column, argument, escapes.part(index))),
            }
        }
        let caller = (std::mem::replace(&mut self.parts, vec![head]), std::mem::take(&mut self.syscalls));
        let in_head = clause.head.iter().flat_map(names::in_expression);
        let literals =
            self.enter(in_head.chain(clause.body.iter().flat_map(names::in_literal)).collect()).and_then(|()| {
                let mut literals = clause.body.as_ref().map_or(Some(Vec::new()), |body| self.conjunction(body))?;
                for (column, argument, of_argument) in others {
                    let (term, of_term) = self.argument(column, &mut literals)?;
                    let binding = Literal::new(column.span, LiteralKind::Bind(argument.clone(), term));
                    self.push(binding.with_escapes([of_argument.clone(), of_term]), &mut literals);
                }
                Some(literals)
            });
        (self.parts, self.syscalls) = caller;
        literals
    }
}

impl Found {
    fn absorb(&mut self, other: Found) {
        self.distinguishing.extend(other.distinguishing);
        self.has_repeats |= other.has_repeats;
    }
}
