//! Gathers the literals of a conjunction that can be evaluated when one event arrives.

use polc_core::policy::{
    Arithmetic, Builtin, Comparison, Expr, Function, Input, Literal, LiteralKind, RelationRef, Variable,
};
use polc_syntax::source::Span;
use polc_syntax::value::Value;

use super::dependency::Dependency;
use super::plan::{PendingLiteral, Plan};
use super::{Compiler, Frame, Variables};

#[derive(Default)]
pub struct Group {
    pub span: Span,
    pub anchor: Option<Variable>,
    pub is_inherited: bool,
    /// The indexes of the pending literals that the view replaces.
    pub members: Vec<usize>,
    pub body: Vec<Literal>,
    /// The variables that the body binds.
    pub inner: Variables,
    /// The variables of `inner` that are bound outside too.
    pub keys: Variables,
    /// Literals that compute keys from the request.
    pub prelude: Vec<Literal>,
    /// Variables that hold the time of the event.
    pub times: Variables,
    /// Variables that hold one of the event's labels, of which a session has few.
    labels: Variables,
    /// Each variable, once for each member that mentions it.
    mentions: Vec<Variable>,
}

/// A pending literal that orders a value of the event against a value from elsewhere.
pub(crate) struct Threshold {
    pub index: usize,
    pub own: Expr,
    pub comparison: Comparison,
    pub other: Expr,
}

pub(crate) fn binding(span: Span, variable: Variable, value: &Expr) -> Literal {
    Literal::new(span, LiteralKind::Bind(Expr::Variable(variable), value.clone()))
}

impl Group {
    fn mentions(&self, variable: Variable) -> usize {
        self.mentions.iter().filter(|other| **other == variable).count()
    }

    /// The variables that the body binds for the rest of the conjunction, not counting the pending literal `without`.
    pub fn outputs(&self, plan: &Plan, without: Option<usize>) -> Variables {
        let is_left_out = |variable| without.is_some_and(|index| plan.waiting[index].variables.contains(&variable));
        let is_read = |variable: &Variable| {
            plan.is_shared(*variable, self.mentions(*variable) + usize::from(is_left_out(*variable)))
        };
        self.inner.difference(&self.keys).copied().filter(is_read).collect()
    }

    /// Whether a lookup that lists these variables finds no more rows than one event can give.
    pub(crate) fn lists_few(&self, listed: &Variables) -> bool {
        listed.is_subset(&self.labels) || self.anchor.is_some_and(|anchor| self.keys.contains(&anchor))
    }

    pub fn is_bounded(&self, plan: &Plan) -> bool {
        self.lists_few(&self.outputs(plan, self.threshold(plan).map(|threshold| threshold.index)))
    }

    /// Whether an expression is a value of the event.
    fn computes(&self, expr: &Expr, plan: &Plan) -> bool {
        let is_own = |variable| {
            self.inner.contains(&variable) && (!plan.bound.contains(&variable) || self.anchor == Some(variable))
        };
        !expr.reads_request() && !expr.variables().is_empty() && expr.is_computable(&is_own)
    }

    /// The threshold that saves most, since only the best value need be kept for it.
    pub(crate) fn threshold(&self, plan: &Plan) -> Option<Threshold> {
        let all = self.outputs(plan, None).len();
        let indexes = (0..plan.waiting.len()).filter(|index| !self.members.contains(index));
        let thresholds = indexes.filter_map(|index| self.threshold_at(plan, index));
        let left = thresholds.map(|threshold| (self.outputs(plan, Some(threshold.index)).len(), threshold));
        left.filter(|(left, _)| *left < all).min_by_key(|(left, _)| *left).map(|(_, threshold)| threshold)
    }

    pub(crate) fn threshold_at(&self, plan: &Plan, index: usize) -> Option<Threshold> {
        let LiteralKind::Compare(left, comparison, right) = &plan.waiting[index].literal.kind else { return None };
        let sides = [(left, *comparison, right), (right, comparison.flipped(), left)];
        let threshold = |(own, comparison, other): (&Expr, Comparison, &Expr)| {
            let (own, comparison, other) = match (own, other) {
                // `now - TIME < DURATION` becomes a comparison of two times.
                (Expr::Binary(now, Arithmetic::Subtract, time), Expr::Constant(Value::Duration(_)))
                    if matches!(**now, Expr::Input(Input::Now)) && self.is_time(time) =>
                {
                    let start = Expr::Binary(now.clone(), Arithmetic::Subtract, Box::new(other.clone()));
                    (Expr::clone(time), comparison.flipped(), start)
                }
                _ => (own.clone(), comparison, other.clone()),
            };
            let is_foreign = |variable| !self.inner.contains(&variable) || self.keys.contains(&variable);
            let fits = !comparison.is_equality() && self.computes(&own, plan) && other.is_computable(&is_foreign);
            fits.then_some(Threshold { index, own, comparison, other })
        };
        sides.into_iter().find_map(threshold)
    }

    fn is_time(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Call(Function::Time, _)) || expr.as_variable().is_some_and(|it| self.times.contains(&it))
    }

    fn admit(&mut self, index: usize, waiting: &PendingLiteral) {
        self.members.push(index);
        self.mentions.extend(&waiting.variables);
        match &waiting.literal.kind {
            LiteralKind::Relation(RelationRef::Builtin(Builtin::Happened), columns) => {
                self.times.extend(columns[1].as_variable())
            }
            LiteralKind::Relation(RelationRef::Builtin(Builtin::Labeled), columns) => {
                self.labels.extend(columns[1].as_variable())
            }
            _ => {}
        }
    }

    /// Turns an equality between a value of the event and one of the request into a key.
    fn join(&mut self, frame: &mut Frame, plan: &Plan, literal: &Literal) -> bool {
        let (sides, is_membership) = match &literal.kind {
            LiteralKind::Bind(left, right) | LiteralKind::Compare(left, Comparison::Equal, right) => {
                (vec![(left, right), (right, left)], false)
            }
            // With an item that could fail, an empty list would hide the error.
            LiteralKind::In(item @ (Expr::Variable(_) | Expr::Input(Input::Agent)), list) => (vec![(item, list)], true),
            _ => return false,
        };
        let fits = |(outer, own): &(&Expr, &Expr)| {
            let is_outer = outer.reads_request() || !outer.variables().is_empty();
            is_outer && outer.is_computable(&|variable| plan.bound.contains(&variable)) && self.computes(own, plan)
        };
        let Some((outer, own)) = sides.into_iter().find(fits) else { return false };
        let key = outer.as_variable().filter(|variable| !self.inner.contains(variable)).unwrap_or_else(|| {
            let key = frame.fresh();
            self.prelude.push(binding(literal.span, key, outer));
            key
        });
        self.body.push(match is_membership {
            true => Literal::new(literal.span, LiteralKind::In(Expr::Variable(key), own.clone())),
            false => binding(literal.span, key, own),
        });
        self.inner.insert(key);
        self.keys.insert(key);
        true
    }
}

impl Compiler<'_> {
    /// The largest group that grows from a seed.
    pub(super) fn group(&self, frame: &mut Frame, plan: &Plan, seed: usize) -> Group {
        let PendingLiteral { literal, dependency, .. } = &plan.waiting[seed];
        let anchor = match (dependency, &literal.kind) {
            (Dependency::Events(events), _) => events.first().copied(),
            (Dependency::Anything, LiteralKind::Relation(_, event)) => {
                Some(event[0].as_variable().unwrap_or_else(|| frame.fresh()))
            }
            _ => None,
        };
        let mut group = Group { span: literal.span, anchor, inner: anchor.into_iter().collect(), ..Group::default() };
        let mut left: Vec<usize> =
            [seed].into_iter().chain((0..plan.waiting.len()).filter(|index| *index != seed)).collect();
        loop {
            let before = left.len();
            left.retain(|index| {
                let is_taken = self.extend(frame, plan, &mut group, &plan.waiting[*index], *index == seed);
                if is_taken {
                    group.admit(*index, &plan.waiting[*index]);
                }
                !is_taken
            });
            if left.len() == before {
                group.keys.extend(group.inner.intersection(&plan.bound));
                return group;
            }
        }
    }

    fn extend(
        &self,
        frame: &mut Frame,
        plan: &Plan,
        group: &mut Group,
        waiting: &PendingLiteral,
        is_seed: bool,
    ) -> bool {
        let PendingLiteral { literal, dependency, variables } = waiting;
        if let LiteralKind::Relation(RelationRef::Builtin(Builtin::Ancestor), event) = &literal.kind {
            let Some(anchor) = group.anchor.filter(|anchor| is_seed || variables.contains(anchor)) else {
                return false;
            };
            group.body.extend(variables.is_empty().then(|| binding(literal.span, anchor, &event[0])));
            group.is_inherited = true;
            return true;
        }
        let is_about_event = is_seed || dependency.is_event(group.anchor);
        let is_atom =
            matches!(literal.kind, LiteralKind::Relation(relation, _) if self.dependencies.is_listable(relation));
        // A test of what is bound outside stays there, where it can be false even if the event's own value is an error.
        let reads_outside =
            variables.iter().any(|variable| plan.bound.contains(variable) && group.anchor != Some(*variable));
        let belongs = match is_about_event {
            true => is_atom || !reads_outside,
            false => *dependency == Dependency::Nothing && !reads_outside && !variables.is_disjoint(&group.inner),
        };
        let Some(after) = belongs.then(|| self.bound_after(frame, literal, &group.inner)).flatten() else {
            return group.join(frame, plan, literal);
        };
        // A variable that only some alternatives bind cannot be a column of the view.
        if variables.difference(&after).any(|variable| plan.is_shared(*variable, 1)) {
            return false;
        }
        group.body.push(Literal::clone(literal));
        group.inner = after;
        true
    }
}
