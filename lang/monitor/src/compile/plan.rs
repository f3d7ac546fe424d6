//! Puts a conjunction in the order in which it is evaluated, and compiles each literal for what is bound by then.

use std::borrow::Cow;
use std::collections::HashMap;

use polc_core::policy::Binder;
use polc_core::policy::{Builtin, Expr, Literal, LiteralKind, RelationRef, Variable};

use super::group::Group;
use super::reach::{Reach, written_text};
use super::{Calling, Compiler, Frame, Moment, Variables};

/// Each step of a plan tries this many literals as the start of a view.
const MOST_SEEDS: usize = 8;

/// What is left of a conjunction, and what surrounds it.
pub struct Plan<'a> {
    pub waiting: Vec<Waiting<'a>>,
    pub bound: Variables,
    /// In how many literals each variable stands, those that are planned already included.
    mentions: HashMap<Variable, usize>,
    /// Whatever reads the conjunction's rows tells the values of these apart.
    pub needed: &'a Variables,
}

pub struct Waiting<'a> {
    pub literal: Cow<'a, Literal>,
    pub reach: Reach,
    pub variables: Variables,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Test,
    NestedTest,
    /// It binds variables from the request, or from what is bound.
    Lookup,
    BoundedView,
    /// It lists values whatever the request is. Within a view it would only filter them.
    Listing,
    UnboundedView,
    Enumeration,
    Branch,
    /// Only in a form that serves any caller does the plan not know what binds its inputs.
    Stuck,
}

impl Plan<'_> {
    /// Whether a literal that waits gives this variable its value. A relation that was asked first would list all its rows.
    fn will_compute(&self, variable: Variable) -> bool {
        let binds = |it: &Waiting| matches!(it.literal.kind, LiteralKind::Bind(Expr::Variable(target), _) if target == variable);
        !self.bound.contains(&variable) && self.waiting.iter().any(binds)
    }

    /// Whether a variable stands in more literals than so many, or is needed.
    pub fn is_shared(&self, variable: Variable, within: usize) -> bool {
        self.needed.contains(&variable) || self.mentions.get(&variable).is_some_and(|count| *count > within)
    }
}

impl Compiler<'_> {
    pub(super) fn plan<'a>(&self, literals: &'a [Literal], bound: &Variables, needed: &'a Variables) -> Plan<'a> {
        let waiting = |literal| Waiting {
            literal: Cow::Borrowed(literal),
            reach: self.reaches.of(literal),
            variables: Variables::from_iter(literal.variables()),
        };
        let waiting: Vec<Waiting> = literals.iter().map(waiting).collect();
        let mut mentions = HashMap::new();
        waiting.iter().flat_map(|it| &it.variables).for_each(|variable| *mentions.entry(*variable).or_default() += 1);
        Plan { waiting, bound: bound.clone(), mentions, needed }
    }

    pub(super) fn conjunction(
        &mut self,
        frame: &mut Frame,
        literals: &[Literal],
        bound: &mut Variables,
        needed: &Variables,
    ) -> Vec<Literal> {
        let mut plan = self.plan(literals, bound, needed);
        let mut planned = Vec::new();
        while !plan.waiting.is_empty() {
            let (mut next, mut seeds) = (None, Vec::new());
            for (place, waiting) in plan.waiting.iter().enumerate() {
                if self.is_seed(frame, waiting) {
                    seeds.extend((seeds.len() < MOST_SEEDS).then_some(place));
                    continue;
                }
                let rank = self.rank(frame, waiting, &plan);
                next = next.filter(|(best, _)| *best <= rank).or(Some((rank, place)));
                if rank == Rank::Test {
                    break;
                }
            }
            seeds.retain(|_| next.is_none_or(|(rank, _)| rank > Rank::Lookup));
            let rank_of = |group: &Group| if group.is_bounded(&plan) { Rank::BoundedView } else { Rank::UnboundedView };
            let groups = seeds.into_iter().map(|seed| self.group(frame, &plan, seed));
            let group = groups.min_by_key(|group| (rank_of(group), std::cmp::Reverse(group.keys.len())));
            match (group.filter(|group| next.is_none_or(|(rank, _)| rank_of(group) < rank)), next) {
                (Some(group), _) => planned.extend(self.read_group(frame, &mut plan, group)),
                (None, Some((_, place))) => planned.push(self.take(frame, &mut plan, place)),
                (None, None) => unreachable!("each waiting literal is a seed or has a rank"),
            }
        }
        *bound = plan.bound;
        planned
    }

    /// Whether it speaks of the event that is arriving.
    fn is_current(frame: &Frame, reach: &Reach) -> bool {
        matches!(frame.moment, Moment::Arrival(anchor) if *reach == Reach::SomeEvent || reach.is_event(anchor))
    }

    /// Whether a view can start from it.
    pub(super) fn is_seed(&self, frame: &Frame, waiting: &Waiting) -> bool {
        match &waiting.literal.kind {
            LiteralKind::Relation(RelationRef::Builtin(Builtin::Ancestor), _) => true,
            LiteralKind::Relation(relation, _) => {
                self.reaches.is_listable(*relation) && !Self::is_current(frame, &waiting.reach)
            }
            _ => false,
        }
    }

    /// The variables that are bound after a literal, if it can be evaluated.
    pub(super) fn bound_after(&self, frame: &Frame, literal: &Literal, bound: &Variables) -> Option<Variables> {
        if literal.is_ready(&|variable| bound.contains(&variable), &self.policy.relations) {
            return Some(bound.iter().copied().chain(literal.variables()).collect());
        }
        let LiteralKind::Any { .. } = literal.kind else { return None };
        let flags = (0..frame.variable_count).map(|variable| bound.contains(&variable)).collect();
        let flags = Binder::new(&self.policy.relations).check(std::slice::from_ref(literal), flags).ok()?;
        Some((0..flags.len()).filter(|variable| flags[*variable]).collect())
    }

    fn rank(&self, frame: &Frame, Waiting { literal, reach, variables }: &Waiting, plan: &Plan) -> Rank {
        let bound = &plan.bound;
        let is_ready = literal.is_ready(&|variable| bound.contains(&variable), &self.policy.relations);
        let is_test = variables.is_subset(bound);
        match &literal.kind {
            LiteralKind::Any { .. } if !is_ready => match self.bound_after(frame, literal, bound) {
                Some(_) if *reach == Reach::Request => Rank::Lookup,
                _ => Rank::Branch,
            },
            _ if !is_ready => Rank::Stuck,
            LiteralKind::Not { .. } | LiteralKind::Any { .. } => Rank::NestedTest,
            LiteralKind::In(_, Expr::Constant(_)) if !is_test => Rank::Listing,
            LiteralKind::In(..) if !is_test => Rank::Lookup,
            LiteralKind::Relation(..) if reach.reads_history() && variables.iter().any(|it| plan.will_compute(*it)) => {
                Rank::Enumeration
            }
            LiteralKind::Relation(relation, _) => {
                let is_narrow = *reach == Reach::Request || matches!(relation, RelationRef::Builtin(_));
                if is_narrow || is_test || !variables.is_disjoint(bound) { Rank::Lookup } else { Rank::Listing }
            }
            LiteralKind::Aggregate(aggregate) if aggregate.groups.iter().all(|group| bound.contains(group)) => {
                Rank::Lookup
            }
            LiteralKind::Aggregate(_) => Rank::Enumeration,
            _ => Rank::Test,
        }
    }

    /// Compiles a literal that is no part of a view.
    pub(super) fn take(&mut self, frame: &mut Frame, plan: &mut Plan, place: usize) -> Literal {
        let Waiting { literal, reach, variables } = plan.waiting.remove(place);
        let after = self.bound_after(frame, &literal, &plan.bound);
        let kind = match &literal.kind {
            LiteralKind::Relation(RelationRef::Builtin(Builtin::Tainted), label) => {
                self.read_taint(frame, plan, literal.span, &label[0])
            }
            LiteralKind::Relation(RelationRef::Defined(relation), arguments) => {
                let is_on_arrival = Self::is_current(frame, &reach);
                let is_given =
                    |column: &usize| arguments[*column].is_computable(&|variable| plan.bound.contains(&variable));
                let is_ignored = |column: &usize| !is_given(column) && Self::is_idle(plan, arguments, *column);
                let columns = || 0..arguments.len();
                let calling = Calling {
                    is_on_arrival,
                    given: columns().filter(is_given).collect(),
                    ignored: columns().filter(is_ignored).collect(),
                };
                let (form, unbounded) = self.form(*relation, calling);
                frame.note(unbounded);
                LiteralKind::Relation(RelationRef::Defined(form), arguments.clone())
            }
            LiteralKind::Relation(RelationRef::Builtin(Builtin::Returned | Builtin::Failed), arguments) => {
                if !Self::is_idle(plan, arguments, 2) {
                    self.program.arguments_read.insert(written_text(&arguments[1]));
                }
                literal.kind.clone()
            }
            LiteralKind::Not { literals, shared } => {
                let literals = self.conjunction(frame, literals, &mut (&plan.bound | &variables), &Variables::new());
                LiteralKind::Not { literals, shared: shared.clone() }
            }
            LiteralKind::Any { alternatives, variables: all } => {
                let needed = variables.iter().copied().filter(|variable| plan.is_shared(*variable, 1)).collect();
                let each = alternatives
                    .iter()
                    .map(|literals| self.conjunction(frame, literals, &mut plan.bound.clone(), &needed));
                LiteralKind::Any { alternatives: each.collect(), variables: all.clone() }
            }
            LiteralKind::Aggregate(aggregate) => {
                LiteralKind::Aggregate(Box::new(self.aggregate(frame, aggregate, &plan.bound)))
            }
            other => other.clone(),
        };
        plan.bound.extend(after.into_iter().flatten());
        Literal { span: literal.span, kind }
    }

    /// Whether nothing reads or constrains an argument of a relation.
    fn is_idle(plan: &Plan, arguments: &[Expr], column: usize) -> bool {
        arguments[column].as_variable().is_some_and(|variable| {
            let repeats = arguments.iter().filter(|argument| argument.as_variable() == Some(variable)).count();
            repeats == 1 && !plan.is_shared(variable, 1) && !plan.bound.contains(&variable)
        })
    }
}
