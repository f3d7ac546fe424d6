//! The labels, approvals and refusals that a policy itself writes into history, and how its conditions read them.
//!
//! Answers are compared after one and the same history. Where the sides would record a session differently, that
//! comparison still holds if either side gets no looser by the difference.

use std::collections::{BTreeSet, HashSet};

use polc_core::policy::{
    Aggregate, Aggregator, Builtin, Comparison, Effect, Expr, Literal, LiteralKind, NETWORK_LABELS, Policy,
    RelationRef, Rule, Selector, Verb,
};
use polc_syntax::value::Value;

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
    /// Its name is that of the tool whose call was refused.
    Refusal,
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

    /// The tools by whose further refusals both sides could get looser. `None` stands for any request.
    pub fn easing_refusals(&self) -> BTreeSet<Option<&'a str>> {
        let all = self.0.iter().flatten().filter(|(record, _, sway)| (*record, *sway) == (Record::Refusal, Sway::More));
        let is_shared = |tool: Option<&'a str>| {
            self.0
                .iter()
                .all(|side| [tool, None].iter().any(|tool| side.contains(&(Record::Refusal, *tool, Sway::More))))
        };
        all.map(|(_, tool, _)| *tool).filter(|tool| is_shared(*tool)).collect()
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

/// The tool whose calls are the only requests that this column of `refused` accepts, beside these literals.
fn refused_tool<'a>(column: &'a Expr, literals: &'a [Literal]) -> Option<&'a str> {
    let is_column = |expr: &Expr| is_same_variable(expr, column);
    let equal_text = |literal: &'a Literal| match &literal.kind {
        LiteralKind::Compare(left, Comparison::Equal, right) | LiteralKind::Bind(left, right) => {
            [(left, right), (right, left)].into_iter().find(|(one, _)| is_column(one)).and_then(|(_, it)| name_in(it))
        }
        _ => None,
    };
    let request = name_in(column).or_else(|| literals.iter().find_map(equal_text))?;
    let (tool, _arguments) = request.strip_prefix("call ")?.split_once(' ')?;
    (!tool.starts_with('"')).then_some(tool)
}

/// Whether the conjunction gets truer by more rows of an aggregate or by fewer, if it is monotone in them: the aggregate
/// is a count that is compared at once with a bound.
fn truer_by(aggregate: &Aggregate, literals: &[Literal]) -> Option<Sway> {
    let is_result = |expr: &Expr| matches!(expr, Expr::Variable(variable) if *variable == aggregate.result);
    let has_lower_bound = literals.iter().find_map(|literal| match &literal.kind {
        LiteralKind::Compare(_, Comparison::Equal | Comparison::NotEqual, _) => None,
        LiteralKind::Compare(left, comparison, right) if is_result(left) || is_result(right) => {
            Some(matches!(comparison, Comparison::Greater | Comparison::AtLeast) == is_result(left))
        }
        _ => None,
    });
    match has_lower_bound.filter(|_| aggregate.aggregator == Aggregator::Count)? {
        true => Some(Sway::More),
        // A further row could also make a further group.
        false => (aggregate.groups.len() == aggregate.needs.len()).then_some(Sway::Fewer),
    }
}

/// The event of a literal that holds only for a request that went ahead, or for its result.
fn event_that_went_ahead(literal: &Literal) -> Option<&Expr> {
    use Builtin::{Approved, Called, Failed, Labeled, Returned};
    match &literal.kind {
        LiteralKind::Relation(RelationRef::Builtin(Called | Returned | Failed | Approved | Labeled), columns) => {
            columns.first()
        }
        _ => None,
    }
}

/// Whether a literal can find a refusal among other events, and none beside it says what kind of event is meant.
fn finds_event_of_any_kind(literal: &Literal, literals: &[Literal]) -> bool {
    use Builtin::{Ancestor, Author, Edge, Happened, Message, Parent, Refused};
    let events = match &literal.kind {
        LiteralKind::Relation(RelationRef::Builtin(Edge), columns) => &columns[..],
        LiteralKind::Relation(RelationRef::Builtin(Ancestor | Parent | Author | Happened), columns) => &columns[..1],
        _ => return false,
    };
    let has_kind = |event: &Expr| {
        literals.iter().any(|other| {
            let of_kind = match &other.kind {
                LiteralKind::Relation(RelationRef::Builtin(Message | Refused), columns) => columns.first(),
                _ => event_that_went_ahead(other),
            };
            of_kind.is_some_and(|it| is_same_variable(it, event))
        })
    };
    !events.iter().all(has_kind)
}

fn is_same_variable(one: &Expr, other: &Expr) -> bool {
    matches!((one, other), (Expr::Variable(one), Expr::Variable(other)) if one == other)
}

fn readings(policy: &Policy) -> HashSet<Reading<'_>> {
    let of_rules = policy.rules.iter().map(|rule| (&rule.condition, rule.effect == Effect::Allow));
    // Whether a label eases or restricts is up to whatever reads it.
    let of_labels = policy.labels.iter().flat_map(|label| [(&label.condition, true), (&label.condition, false)]);
    // The first flag is false where only a row's error could ease. A label can be an error, and a refusal cannot. The second
    // is true within a negation or an aggregate that may be about an event from outside it.
    let mut pending: Vec<(&[Literal], Sway, bool, bool)> = of_rules
        .chain(of_labels)
        .filter_map(|(condition, eases)| {
            Some((&*condition.as_ref()?.literals, if eases { Sway::More } else { Sway::Fewer }, true, false))
        })
        .collect();
    let (mut found, mut seen) = (HashSet::new(), HashSet::new());
    // A refusal also shows as an event that is there, and lacks what a request that went ahead has.
    let (mut finds_any_event, mut tests_for_absence) = (false, false);
    while let Some((literals, sway, by_truth, is_nested)) = pending.pop() {
        for literal in literals {
            if by_truth {
                finds_any_event |= sway == Sway::More && finds_event_of_any_kind(literal, literals);
                tests_for_absence |= sway == Sway::Fewer && is_nested && event_that_went_ahead(literal).is_some();
            }
            match &literal.kind {
                LiteralKind::Relation(RelationRef::Builtin(Builtin::Labeled | Builtin::Tainted), columns) => {
                    found.insert((Record::Label, columns.last().and_then(name_in), sway));
                }
                LiteralKind::Relation(RelationRef::Builtin(Builtin::Approved), columns) => {
                    found.insert((Record::Approval, columns.get(1).and_then(name_in), sway));
                }
                LiteralKind::Relation(RelationRef::Builtin(Builtin::Refused), columns) if by_truth => {
                    found.insert((Record::Refusal, columns.last().and_then(|it| refused_tool(it, literals)), sway));
                }
                LiteralKind::Relation(RelationRef::Defined(relation), _)
                    if seen.insert((*relation, sway, by_truth, is_nested)) =>
                {
                    let clauses = policy.relations[*relation].clauses.iter();
                    pending.extend(clauses.map(|it| (&*it.body.literals, sway, by_truth, is_nested)));
                }
                LiteralKind::Not { literals, shared } => {
                    pending.push((literals, sway.reversed(), by_truth, is_nested || !shared.is_empty()));
                }
                LiteralKind::Any { alternatives, .. } => {
                    pending.extend(alternatives.iter().map(|it| (&**it, sway, by_truth, is_nested)));
                }
                LiteralKind::Aggregate(aggregate) => {
                    let easing =
                        truer_by(aggregate, literals).map(|it| if it == Sway::More { sway } else { sway.reversed() });
                    for rows in [Sway::More, Sway::Fewer] {
                        pending.push((
                            &aggregate.body,
                            rows,
                            by_truth && easing.is_none_or(|easing| easing == rows),
                            true,
                        ));
                    }
                }
                _ => {}
            }
        }
    }
    if finds_any_event && tests_for_absence {
        found.insert((Record::Refusal, None, Sway::More));
    }
    found
}
