//! Makes a view of a group, and the literal that reads it.

use std::borrow::Cow;
use std::cmp::Ordering;

use polc_core::policy::{Builtin, Comparison, Expr, Literal, LiteralKind, RelationRef, Variable};
use polc_syntax::source::Span;

use super::super::program::{Keep, Layout, Source, Unbounded, View};
use super::group::{Group, binding};
use super::plan::Plan;
use super::{Compiler, Frame, Moment, Variables};

/// What a reader takes from a group beside its keys.
pub struct Reading {
    pub listed: Variables,
    pub keep: Keep,
    /// The payload, and what else tells rows apart.
    pub stored: Vec<Expr>,
    /// The reader's arguments for the payload and the serial number.
    pub read_as: Vec<Variable>,
}

impl Reading {
    fn listing(listed: Variables) -> Self {
        Self { listed, keep: Keep::One, stored: Vec::new(), read_as: Vec::new() }
    }
}

impl Compiler<'_> {
    /// The literals that take the place of a group in a conjunction.
    pub(super) fn read_group(&mut self, frame: &mut Frame, plan: &mut Plan, mut group: Group) -> Vec<Literal> {
        let threshold = group.threshold(plan);
        let mut reading = Reading::listing(group.outputs(plan, threshold.as_ref().map(|threshold| threshold.place)));
        if let Some(threshold) = threshold {
            let (span, best) = (plan.waiting[threshold.place].literal.span, frame.fresh());
            let wants_least = matches!(threshold.comparison, Comparison::Less | Comparison::AtMost);
            group.body.push(binding(span, best, &threshold.own));
            reading.keep = Keep::Best(if wants_least { Ordering::Less } else { Ordering::Greater });
            (reading.stored, reading.read_as) = (vec![Expr::Variable(best); 2], vec![best]);
            let test = Literal {
                span,
                kind: LiteralKind::Compare(Expr::Variable(best), threshold.comparison, threshold.other),
            };
            let waiting = &mut plan.waiting[threshold.place];
            (waiting.variables, waiting.literal) = (Variables::from_iter(test.variables()), Cow::Owned(test));
            plan.bound.insert(best);
        }
        group.members.sort_unstable();
        group.members.iter().rev().for_each(|place| drop(plan.waiting.remove(*place)));
        plan.bound.extend(&reading.listed);
        self.read(frame, group, reading)
    }

    /// The group's prelude, and the literal that reads its view.
    pub(super) fn read(&mut self, frame: &mut Frame, mut group: Group, reading: Reading) -> Vec<Literal> {
        frame.note((!group.lists_few(&reading.listed)).then_some(Unbounded {
            span: group.span,
            reason: "each decision goes through every different row that this has found",
            remedy: "look the row up by `==` with a value of the request, or reduce the rows with `latest`, `max` or `count`",
        }));
        let mut literals = std::mem::take(&mut group.prelude);
        literals.push(Literal { span: group.span, kind: self.reader(frame, &group, reading) });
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
        group.body.push(Literal { span, kind: labeled });
        self.reader(frame, &group, Reading::listing(listed))
    }

    fn reader(&mut self, frame: &mut Frame, group: &Group, reading: Reading) -> LiteralKind {
        let Reading { listed, keep, stored, read_as } = reading;
        let layout = Layout { keys: group.keys.len(), listed: listed.len(), keep, is_inherited: group.is_inherited };
        let leading = || group.keys.iter().chain(&listed).copied().map(Expr::Variable);
        let columns: Vec<Expr> = leading().chain(stored).collect();
        let description = description(group, &columns, layout);
        let (relation, unbounded) =
            description.as_ref().and_then(|it| self.shared_views.get(it).cloned()).unwrap_or_else(|| {
                let mut inside = Frame { moment: Moment::Arrival(group.anchor), unbounded: None, ..*frame };
                let needed = columns.iter().flat_map(Expr::variables).collect();
                let body = self.conjunction(&mut inside, &group.body, &mut group.anchor.into_iter().collect(), &needed);
                let triggers = self.reaches.triggers(&group.body, group.anchor);
                let variable_count = inside.variable_count;
                self.program.views.push(View { body, variable_count, anchor: group.anchor, columns, layout, triggers });
                let form =
                    (self.add_relation(Source::View(self.program.views.len() - 1), vec![Vec::new()]), inside.unbounded);
                self.shared_views.extend(description.map(|description| (description, form.clone())));
                form
            });
        frame.note(unbounded);
        LiteralKind::Relation(
            RelationRef::Defined(relation),
            leading().chain(read_as.into_iter().map(Expr::Variable)).collect(),
        )
    }
}

/// The same for two views that hold the same rows. Only those made of relations alone are worth comparing.
fn description(group: &Group, columns: &[Expr], layout: Layout) -> Option<String> {
    let mut seen = Vec::from_iter(group.anchor);
    let mut terms = |terms: &[Expr]| -> String {
        let term = |term: &Expr| match term {
            Expr::Variable(variable) => {
                seen.extend((!seen.contains(variable)).then_some(*variable));
                format!("{:?} ", seen.iter().position(|other| other == variable))
            }
            constant => format!("{constant:?} "),
        };
        terms.iter().map(term).collect()
    };
    let mut description = format!("{layout:?} {}", group.anchor.is_some());
    for literal in &group.body {
        let LiteralKind::Relation(relation, arguments) = &literal.kind else { return None };
        description += &format!(" {relation:?}({})", terms(arguments));
    }
    Some(description + &terms(columns))
}
