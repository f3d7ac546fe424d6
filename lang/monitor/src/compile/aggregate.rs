//! Aggregates. One that ranges over a single group becomes a running total or a best row, kept for each key.

use std::cmp::Ordering;

use polc_core::policy::{Aggregate, Aggregator, Expr, LiteralKind};
use polc_syntax::value::{Number, Value};

use super::group::{Group, binding};
use super::plan::{PendingLiteral, Plan};
use super::views::Projection;
use super::{Compiler, Frame, Variables};
use crate::program::Reduction;

impl Compiler<'_> {
    pub(super) fn aggregate(&mut self, frame: &mut Frame, aggregate: &Aggregate, bound: &Variables) -> Aggregate {
        let mut bound: Variables = bound.iter().chain(&aggregate.needs).copied().collect();
        self.summarised(frame, aggregate, &bound).unwrap_or_else(|| {
            let outputs = aggregate.value.iter().chain(&aggregate.by).filter_map(Expr::as_variable);
            let needed = aggregate.own.iter().chain(&aggregate.groups).copied().chain(outputs).collect();
            Aggregate { body: self.conjunction(frame, &aggregate.body, &mut bound, &needed), ..aggregate.clone() }
        })
    }

    fn summarised(&mut self, frame: &mut Frame, aggregate: &Aggregate, bound: &Variables) -> Option<Aggregate> {
        let groups = aggregate.groups.iter().copied().collect();
        let mut plan = self.plan(&aggregate.body, bound, &groups);
        let mut body = Vec::new();
        while let Some(index) = plan.waiting.iter().position(|waiting| self.is_invariant(waiting, &plan.bound)) {
            body.push(self.take(frame, &mut plan, index));
        }
        let seed = plan.waiting.iter().position(|waiting| self.is_seed(frame, waiting))?;
        let mut group = self.group(frame, &plan, seed);
        let is_own =
            |expr: &Expr| expr.as_variable().is_none_or(|it| group.inner.contains(&it) && !group.keys.contains(&it));
        if !aggregate.value.iter().chain(&aggregate.by).all(is_own) || !groups.is_subset(&(&plan.bound | &group.inner))
        {
            return None;
        }

        let value = aggregate.value.clone().unwrap_or(Expr::Constant(Value::Number(Number::ONE)));
        let rank = aggregate.by.clone().unwrap_or_else(|| value.clone());
        let left: Vec<usize> = (0..plan.waiting.len()).filter(|index| !group.members.contains(index)).collect();
        let is_per_event =
            group.anchor.is_some_and(|anchor| aggregate.own.contains(&anchor) || group.keys.contains(&anchor));
        let (read_value, read_rank, serial) = (frame.fresh(), frame.fresh(), frame.fresh());
        let (reduction, mut stored) = match (aggregate.aggregator, &left[..]) {
            (Aggregator::Min | Aggregator::First, []) => (Reduction::Best(Ordering::Less), vec![value, rank]),
            (Aggregator::Max | Aggregator::Latest, []) => (Reduction::Best(Ordering::Greater), vec![value, rank]),
            (Aggregator::Count | Aggregator::Sum, []) if is_per_event => (Reduction::Total, vec![value]),
            (Aggregator::Count | Aggregator::Sum, []) if !group.is_inherited => (Reduction::DistinctTotal, vec![value]),
            (Aggregator::Count | Aggregator::Sum, [test]) if is_per_event && !group.is_inherited => {
                let (reduction, position, limit) = window(&group, &plan, *test)?;
                group.prelude.push(binding(plan.waiting[*test].literal.span, read_rank, &limit));
                (reduction, vec![value, position])
            }
            _ => return None,
        };
        let read_as = [read_value, read_rank].into_iter().take(reduction.payload()).chain([serial]).collect();
        stored.extend(aggregate.own.iter().filter(|own| !plan.bound.contains(own)).copied().map(Expr::Variable));
        let listed = groups.difference(&plan.bound).copied().collect();
        body.extend(self.read(frame, group, Projection { listed, reduction, stored, read_as }));
        Some(Aggregate {
            aggregator: if aggregate.aggregator.is_total() { Aggregator::Sum } else { aggregate.aggregator },
            value: Some(Expr::Variable(read_value)),
            by: aggregate.by.as_ref().map(|_| Expr::Variable(read_rank)),
            body,
            own: vec![serial],
            hidden: Vec::new(),
            groups: aggregate.groups.clone(),
            needs: aggregate.needs.clone(),
            result: aggregate.result,
        })
    }

    /// Whether a literal leaves at most one row, which is the same for every event.
    fn is_invariant(
        &self,
        PendingLiteral { literal, dependency, variables }: &PendingLiteral,
        bound: &Variables,
    ) -> bool {
        let is_single = variables.is_subset(bound) || matches!(literal.kind, LiteralKind::Bind(..));
        !dependency.reads_history()
            && is_single
            && literal.is_ready(&|variable| bound.contains(&variable), &self.policy.relations)
    }
}

/// For a test of when an event happened or arrived: what to keep, that time or event, and what it is compared with.
fn window(group: &Group, plan: &Plan, test: usize) -> Option<(Reduction, Expr, Expr)> {
    let threshold = group.threshold_at(plan, test)?;
    let position = threshold.own.as_variable()?;
    let arrives_in_order = group.times.contains(&position) || group.anchor == Some(position);
    (arrives_in_order && threshold.other.is_computable(&|variable| plan.bound.contains(&variable))).then_some((
        Reduction::Window(threshold.comparison),
        threshold.own,
        threshold.other,
    ))
}
