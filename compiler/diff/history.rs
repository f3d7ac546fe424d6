//! What conditions read of the history that a policy itself writes: labels, and the names of approvals.
//!
//! Answers are compared after one and the same history. Where the sides would record a session differently, that
//! comparison still holds if either side gets no looser by the difference.

use std::collections::{BTreeSet, HashSet};

use polc_lang::analysis::Outcome;
use polc_lang::policy::{Builtin, Effect, Expr, Literal, LiteralKind, Policy, RelationId, Rule, Verb};
use polc_lang::text::Word;
use polc_lang::value::Value;

use super::{Aspect, Pair, Side, Weakening, phrase};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sway {
    More,
    Fewer,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Record<'a> {
    Labels,
    /// Under one name, or under any.
    Approvals(Option<&'a str>),
}

/// The records of which more, or fewer, could make some answer looser.
struct Readings<'a>(HashSet<(Record<'a>, Sway)>);

impl Sway {
    fn reversed(self) -> Self {
        if self == Self::More { Self::Fewer } else { Self::More }
    }
}

impl<'a> Readings<'a> {
    fn of(policy: &'a Policy) -> Self {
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
                    LiteralKind::Relation(RelationId::Builtin(Builtin::Labeled | Builtin::Tainted), _) => {
                        found.insert((Record::Labels, sway));
                    }
                    LiteralKind::Relation(RelationId::Builtin(Builtin::Approved), columns) => {
                        let name =
                            if let Expr::Constant(Value::Text(name)) = &columns[1] { Some(&**name) } else { None };
                        found.insert((Record::Approvals(name), sway));
                    }
                    LiteralKind::Relation(RelationId::Defined(relation), _) if seen.insert((*relation, sway)) => {
                        pending.extend(policy.relations[*relation].clauses.iter().map(|it| (&*it.body.literals, sway)));
                    }
                    LiteralKind::Not { literals, .. } => pending.push((literals, sway.reversed())),
                    LiteralKind::Any { alternatives, .. } => {
                        pending.extend(alternatives.iter().map(|it| (&**it, sway)))
                    }
                    LiteralKind::Aggregate(aggregate) => {
                        pending.extend([Sway::More, Sway::Fewer].map(|sway| (&*aggregate.body, sway)));
                    }
                    _ => {}
                }
            }
        }
        Self(found)
    }

    fn eases(&self, record: Record, sway: Sway) -> bool {
        self.0.contains(&(record, sway))
            || matches!(record, Record::Approvals(_)) && self.0.contains(&(Record::Approvals(None), sway))
    }
}

pub fn eases_both(Pair { loose, strict, .. }: Pair, record: Record, sway: Sway) -> bool {
    [loose, strict].iter().all(|side| Readings::of(side.policy).eases(record, sway))
}

/// Requests that are now recorded as approved under a name that a condition reads, or no longer are.
pub fn weakenings(Pair { loose, strict, .. }: Pair) -> Vec<Weakening> {
    let readings = [loose, strict].map(|side| Readings::of(side.policy));
    let mut found = Vec::new();
    for (sway, side, other) in [(Sway::More, loose, strict), (Sway::Fewer, strict, loose)] {
        let names: BTreeSet<&str> = side.policy.rules.iter().filter_map(|rule| name_of(rule, side.policy)).collect();
        for name in names {
            let eases = readings.iter().all(|readings| readings.eases(Record::Approvals(Some(name)), sway));
            let Some(rule) = eases.then(|| asks_only_in(side, other, name)).flatten() else { continue };
            let name = phrase::quoted(name);
            let [adds, drops] = ["more", "fewer"]
                .map(|amount| format!("records {amount} requests as approved by {name}, which a condition reads"));
            let summaries = if sway == Sway::More { [adds, drops] } else { [drops, adds] };
            let weakening = Weakening {
                shown: Outcome::Unproved("the rules that name it have changed".to_owned()),
                ..Weakening::new(Aspect::Approval, format!("the approval {name}"), 42, summaries)
            };
            found.push(if sway == Sway::More { weakening.loose(&rule.origin) } else { weakening.strict(&rule.origin) });
        }
    }
    found
}

fn name_of<'a>(rule: &Rule, policy: &'a Policy) -> Option<&'a str> {
    rule.approver.map(|approver| approver.name(policy))
}

/// A rule that asks for this approval, and has no twin on the other side.
fn asks_only_in<'a>(side: Side<'a>, other: Side<'a>, name: &str) -> Option<&'a Rule> {
    Verb::ALL.iter().find_map(|verb| {
        let [own, others] =
            [side, other].map(|side| side.model.parts_where(*verb, |rule| name_of(rule, side.policy) == Some(name)));
        let known: HashSet<_> = others.iter().map(|part| part.signature()).collect();
        own.iter().find(|part| !known.contains(&part.signature()))?.rule(side.policy)
    })
}
