//! Makes a view of a group, and the literal that reads it.

use std::borrow::Cow;
use std::cmp::Ordering;

use polc_core::policy::{Builtin, Comparison, Expr, Literal, LiteralKind, RelationRef, Variable};
use polc_syntax::source::Span;

use super::group::{Group, binding};
use super::plan::Plan;
use super::view_key::ViewKey;
use super::{Compiler, Frame, Phase, Variables};
use crate::program::{Layout, Reduction, Source, Unbounded, View};

/// The columns that a reader takes from a group, beside its keys.
pub(crate) struct Projection {
    pub listed: Variables,
    pub reduction: Reduction,
    /// The payload, and what else tells rows apart.
    pub stored: Vec<Expr>,
    /// The reader's arguments for the payload and the serial number.
    pub read_as: Vec<Variable>,
}

impl Projection {
    fn listing(listed: Variables) -> Self {
        Self { listed, reduction: Reduction::One, stored: Vec::new(), read_as: Vec::new() }
    }
}

impl Compiler<'_> {
    /// The literals that replace a group in a conjunction.
    pub(super) fn read_group(&mut self, frame: &mut Frame, plan: &mut Plan, mut group: Group) -> Vec<Literal> {
        let threshold = group.threshold(plan);
        let mut projection =
            Projection::listing(group.outputs(plan, threshold.as_ref().map(|threshold| threshold.index)));
        if let Some(threshold) = threshold {
            let (span, best) = (plan.waiting[threshold.index].literal.span, frame.fresh());
            let wants_least = matches!(threshold.comparison, Comparison::Less | Comparison::AtMost);
            group.body.push(binding(span, best, &threshold.own));
            projection.reduction = Reduction::Best(if wants_least { Ordering::Less } else { Ordering::Greater });
            (projection.stored, projection.read_as) = (vec![Expr::Variable(best); 2], vec![best]);
            let test =
                Literal::new(span, LiteralKind::Compare(Expr::Variable(best), threshold.comparison, threshold.other));
            let waiting = &mut plan.waiting[threshold.index];
            (waiting.variables, waiting.literal) = (Variables::from_iter(test.variables()), Cow::Owned(test));
            plan.bound.insert(best);
        }
        group.members.sort_unstable();
        for index in group.members.iter().rev() {
            plan.waiting.remove(*index);
        }
        plan.bound.extend(&projection.listed);
        self.read(frame, group, projection)
    }

    /// The group's prelude, and the literal that reads its view.
    pub(super) fn read(&mut self, frame: &mut Frame, mut group: Group, projection: Projection) -> Vec<Literal> {
        frame.note((!group.lists_few(&projection.listed)).then_some(Unbounded {
            span: group.span,
            reason: "each decision goes through every different row that this has found",
            remedy: "look the row up by `==` with a value of the request, or reduce the rows with `latest`, `max` or `count`",
        }));
        let mut literals = std::mem::take(&mut group.prelude);
        literals.push(Literal::new(group.span, self.reader(frame, &group, projection)));
        literals
    }

    /// `tainted(L)` is `ancestor(E), labeled(E, L)`.
    pub(super) fn read_taint(&mut self, frame: &mut Frame, plan: &Plan, span: Span, label: &Expr) -> LiteralKind {
        let event = frame.spare.unwrap_or_else(|| frame.fresh());
        frame.spare = Some(event);
        let labeled =
            LiteralKind::Relation(RelationRef::Builtin(Builtin::Labeled), vec![Expr::Variable(event), label.clone()]);
        let (keys, listed): (Variables, _) =
            label.as_variable().into_iter().partition(|label| plan.bound.contains(label));
        let mut group = Group::default();
        (group.anchor, group.is_inherited, group.keys) = (Some(event), true, keys);
        group.body.push(Literal::new(span, labeled));
        self.reader(frame, &group, Projection::listing(listed))
    }

    fn reader(&mut self, frame: &mut Frame, group: &Group, projection: Projection) -> LiteralKind {
        let Projection { listed, reduction, stored, read_as } = projection;
        let layout =
            Layout { keys: group.keys.len(), listed: listed.len(), reduction, is_inherited: group.is_inherited };
        let leading = || group.keys.iter().chain(&listed).copied().map(Expr::Variable);
        let columns: Vec<Expr> = leading().chain(stored).collect();
        let key = ViewKey::of(group.anchor, &group.body, &columns, layout);
        let (relation, unbounded) =
            key.as_ref().and_then(|key| self.shared_views.get(key).cloned()).unwrap_or_else(|| {
                let mut inside = Frame { phase: Phase::Arrival(group.anchor), unbounded: None, ..*frame };
                let needed = columns.iter().flat_map(Expr::variables).collect();
                let body = self.conjunction(&mut inside, &group.body, &mut group.anchor.into_iter().collect(), &needed);
                let triggers = self.dependencies.triggers(&group.body, group.anchor);
                let variable_count = inside.variable_count;
                self.program.views.push(View { body, variable_count, anchor: group.anchor, columns, layout, triggers });
                let compiled =
                    (self.add_relation(Source::View(self.program.views.len() - 1), vec![Vec::new()]), inside.unbounded);
                if let Some(key) = key {
                    self.shared_views.insert(key, compiled.clone());
                }
                compiled
            });
        frame.note(unbounded);
        LiteralKind::Relation(
            RelationRef::Defined(relation),
            leading().chain(read_as.into_iter().map(Expr::Variable)).collect(),
        )
    }
}
