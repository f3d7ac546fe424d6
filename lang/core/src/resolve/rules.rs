//! Resolves `allow`, `ask`, `deny`, `limit` and `label` statements.

use polc_syntax::ast::{self, Item, StatementKind, Text, With};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::quantity::{self, Quantity};
use polc_syntax::source::Origin;

use super::Resolver;
use crate::linux;
use crate::policy::{
    Amount, ApprovalId, Approver, Block, Denial, Effect, IdVec, Interpretation, Label, LabelId, Limit, LimitId, Period,
    Rule, RuleId, TRUSTED, Verb,
};

/// Each unknown name is compared with every known one, and more errors than this would only bury the first.
const MOST_ERRORS: usize = 200;

impl<'a> Resolver<'a> {
    /// Resolves each statement that applies in a block, and keeps what `resolve` makes of it.
    pub(super) fn scoped<T>(
        &mut self,
        mut resolve: impl FnMut(&mut Self, Block, &'a Origin, &'a StatementKind) -> Option<T>,
    ) -> Vec<T> {
        let mut resolved = Vec::new();
        for (block, statement) in &self.outline.scoped {
            if self.diagnostics.get(MOST_ERRORS).is_some_and(Diagnostic::is_error) {
                break;
            }
            resolved.extend(resolve(self, *block, &statement.origin, &statement.kind));
        }
        resolved
    }

    pub(super) fn rules(&mut self) -> IdVec<RuleId, Rule> {
        let rules = self.scoped(|resolver, block, origin, kind| {
            let StatementKind::Decision(decision) = kind else { return None };
            resolver.rule(block, origin, decision)
        });
        self.check_errnos(&rules);
        rules.into()
    }

    pub(super) fn rule(&mut self, block: Block, origin: &Origin, syntax: &ast::Decision) -> Option<Rule> {
        let effect = syntax.effect;
        let interpretation = if effect == Effect::Allow { Interpretation::Grant } else { Interpretation::Wide };
        let selector = self.selector(&syntax.selector, interpretation, origin);
        let guard = self.guard(syntax.guard.as_ref(), selector.as_ref(), syntax.because.as_ref());
        let denial = self.denial(syntax, selector.as_ref().is_none_or(|selector| selector.verbs == [Verb::Syscall]));
        let approver = self.approver(syntax);
        let (condition, because) = guard?;
        Some(Rule {
            origin: origin.clone(),
            block,
            effect,
            selector: selector?,
            condition,
            approver: approver?,
            denial: denial?,
            because,
        })
    }

    fn denial(&mut self, syntax: &ast::Decision, is_syscall: bool) -> Option<Option<Denial>> {
        let Some(with) = &syntax.with else { return Some(None) };
        match (&with.value, syntax.effect) {
            (With::Approval, Effect::Allow) => Some(None),
            (With::Approval, _) => self.error(
                Code::Misplaced,
                with.span,
                "`with approval` is for `allow`; an `ask` needs approval already, and a `deny` takes none",
            ),
            (With::Kill, Effect::Deny) if is_syscall => Some(Some(Denial::Kill)),
            (With::Errno(name), Effect::Deny) if is_syscall => match linux::errnos().get(&*name.value) {
                Some(errno) => Some(Some(Denial::Errno(*errno))),
                None => {
                    self.report(Diagnostic::unknown("errno", &name.value, name.span, linux::errnos().keys().copied()))
                }
            },
            _ => self.error(Code::Misplaced, with.span, "`with kill` and `with errno` are for `deny syscall`"),
        }
    }

    fn approver(&mut self, syntax: &ast::Decision) -> Option<Option<Approver>> {
        let with_approval = matches!(syntax.with, Some(ast::Spanned { value: With::Approval, .. }));
        match (&syntax.by, syntax.effect == Effect::Ask || with_approval) {
            (None, asks) => Some(asks.then_some(Approver::Operator)),
            (Some(name), true) => Some(Some(Approver::Named(self.approval_named(name)?))),
            (Some(name), false) => self.error(
                Code::Misplaced,
                name.span,
                "`by` names who approves, so it needs `ask` or `allow … with approval`",
            ),
        }
    }

    pub(super) fn approval_named(&mut self, name: &Text) -> Option<ApprovalId> {
        let declared = self.outline.approvals.iter().map(|(_, name, _)| &*name.value);
        declared.clone().position(|declared| declared == name.value).map(ApprovalId::from).or_else(|| {
            let unknown = Diagnostic::unknown("approval", &name.value, name.span, declared);
            self.unknown(
                &name.value,
                unknown.or_help(format!("declare it, as in `approval {} {{ group \"ops\" }}`", name.value)),
            )
        })
    }

    pub(super) fn limits(&mut self) -> IdVec<LimitId, Limit> {
        self.scoped(|resolver, block, origin, kind| {
            let StatementKind::Limit { selector, amount, period, because } = kind else { return None };
            let (selector, measure) =
                (resolver.selector(selector, Interpretation::Wide, origin), resolver.amount(amount));
            let (period, selector, measure) = (resolver.word("period", period)?, selector?, measure?);
            match measure {
                Amount::Requests(_) if period == Period::Request => {
                    resolver.error(Code::InvalidValue, amount.span, "a limit `per request` is a size, such as 1MB")
                }
                Amount::Bytes(_) if !selector.verbs[0].is_outbound() => resolver.error(
                    Code::InvalidValue,
                    amount.span,
                    format!("a `{}` request has no size; write a number of requests", selector.verbs[0]),
                ),
                _ => Some(Limit {
                    origin: origin.clone(),
                    block,
                    selector,
                    amount: measure,
                    period,
                    because: resolver.reason(because.as_ref())?,
                }),
            }
        })
        .into()
    }

    fn amount(&mut self, item: &Item) -> Option<Amount> {
        let amount = match self.quantity(item)? {
            Quantity::Number(count) => count.whole().map(Amount::Requests),
            Quantity::Bytes(bytes) => quantity::whole(bytes).map(Amount::Bytes),
            Quantity::Seconds(_) => None,
        };
        amount.or_else(|| self.error(Code::InvalidValue, item.span, "a limit is a whole number of requests, or a size"))
    }

    /// A `because` on a statement that has no variables to show.
    pub(super) fn reason(&mut self, because: Option<&Text>) -> Option<Option<String>> {
        because.map_or(Some(None), |because| Some(Some(self.template(&because.value, because.span)?.plain())))
    }

    pub(super) fn labels(&mut self) -> IdVec<LabelId, Label> {
        self.scoped(|resolver, block, origin, kind| {
            let StatementKind::Label { name, selector, guard } = kind else { return None };
            let selector = resolver.selector(
                selector,
                if name.value == TRUSTED { Interpretation::Narrow } else { Interpretation::Wide },
                origin,
            );
            let (condition, _) = resolver.guard(guard.as_ref(), selector.as_ref(), None)?;
            Some(Label { origin: origin.clone(), block, name: name.value.clone(), selector: selector?, condition })
        })
        .into()
    }
}
