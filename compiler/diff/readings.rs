//! The labels and approvals that a policy itself writes into history, and how its conditions read them.
//!
//! Answers are compared after one and the same history. Where the sides would record a session differently, that
//! comparison still holds if either side gets no looser by the difference.

use std::collections::HashSet;

use polc_lang::policy::{
    Builtin, Effect, Expr, Literal, LiteralKind, NETWORK_LABELS, Policy, RelationId, Rule, Selector, Verb,
};
use polc_lang::value::Value;

use super::Pair;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sway {
    More,
    Fewer,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Record {
    Label,
    Approval,
}

/// Records under one name, or under any, of which more or fewer could make some answer looser.
type Reading<'a> = (Record, Option<&'a str>, Sway);

pub struct Readings<'a>([HashSet<Reading<'a>>; 2]);

impl Sway {
    fn reversed(self) -> Self {
        if self == Self::More { Self::Fewer } else { Self::More }
    }
}

impl<'a> Readings<'a> {
    pub fn of(pair: Pair<'a>) -> Self {
        Self([pair.loose, pair.strict].map(|side| readings(side.policy)))
    }

    /// Whether both sides could get looser by it.
    pub fn eases(&self, record: Record, name: &str, sway: Sway) -> bool {
        self.0.iter().all(|side| [Some(name), None].into_iter().any(|name| side.contains(&(record, name, sway))))
    }
}

/// What a command can do unseen, or by a redirection.
pub fn is_within_reach(verb: Verb) -> bool {
    Verb::FILES.contains(&verb) || verb.is_outbound() || verb == Verb::Socket
}

/// Whether a statement could change what is recorded of a request.
pub fn bears_on(selector: &Selector, verb: Verb) -> bool {
    selector.concerns(verb) || verb == Verb::Run && selector.verbs.iter().copied().any(is_within_reach)
}

/// All that a request of this verb might leave in history.
pub fn records(policy: &Policy, verb: Verb) -> impl Iterator<Item = (Record, &str)> {
    let stated = policy.labels.iter().filter(move |label| bears_on(&label.selector, verb)).map(|label| &*label.name);
    let labels = stated.chain(NETWORK_LABELS.into_iter().filter(move |_| verb.is_outbound() || verb == Verb::Run));
    let asks = policy.rules.iter().filter(move |rule| rule.approver.is_some() && bears_on(&rule.selector, verb));
    let approvals = asks.filter_map(|rule| name_of(rule, policy));
    labels.map(|name| (Record::Label, name)).chain(approvals.map(|name| (Record::Approval, name)))
}

pub fn name_of<'a>(rule: &Rule, policy: &'a Policy) -> Option<&'a str> {
    rule.approver.map(|approver| approver.name(policy))
}

fn name_in(column: &Expr) -> Option<&str> {
    if let Expr::Constant(Value::Text(name)) = column { Some(name) } else { None }
}

fn readings(policy: &Policy) -> HashSet<Reading<'_>> {
    let of_rules = policy.rules.iter().map(|rule| (&rule.condition, rule.effect == Effect::Allow));
    // Whether a label eases or restricts is up to whatever reads it.
    let of_labels = policy.labels.iter().flat_map(|label| [(&label.condition, true), (&label.condition, false)]);
    let mut pending: Vec<(&[Literal], Sway)> = of_rules
        .chain(of_labels)
        .filter_map(|(condition, eases)| {
            Some((&*condition.as_ref()?.literals, if eases { Sway::More } else { Sway::Fewer }))
        })
        .collect();
    let (mut found, mut seen) = (HashSet::new(), HashSet::new());
    while let Some((literals, sway)) = pending.pop() {
        for literal in literals {
            match &literal.kind {
                LiteralKind::Relation(RelationId::Builtin(Builtin::Labeled | Builtin::Tainted), columns) => {
                    found.insert((Record::Label, columns.last().and_then(name_in), sway));
                }
                LiteralKind::Relation(RelationId::Builtin(Builtin::Approved), columns) => {
                    found.insert((Record::Approval, columns.get(1).and_then(name_in), sway));
                }
                LiteralKind::Relation(RelationId::Defined(relation), _) if seen.insert((*relation, sway)) => {
                    pending.extend(policy.relations[*relation].clauses.iter().map(|it| (&*it.body.literals, sway)));
                }
                LiteralKind::Not { literals, .. } => pending.push((literals, sway.reversed())),
                LiteralKind::Any { alternatives, .. } => pending.extend(alternatives.iter().map(|it| (&**it, sway))),
                LiteralKind::Aggregate(aggregate) => {
                    pending.extend([Sway::More, Sway::Fewer].map(|sway| (&*aggregate.body, sway)));
                }
                _ => {}
            }
        }
    }
    found
}
