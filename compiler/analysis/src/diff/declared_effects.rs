//! Changes in a tool's declared effects, or in the block that it runs in. The tool's calls may get the same answers, and
//! yet leave other labels in history, need other approvers or use up less of a limit.

use polc_core::pattern::Language;
use polc_core::policy::{Block, Does, Effect, Expr, Policy, Tool, Verb};
use polc_core::region::{Field, Region};
use polc_syntax::text::Word;

use super::change::ChangeKind;
use super::pair::{Pair, Side, Weakening};
use super::polarity::{Polarities, Polarity, Record, bears_on, records};
use crate::unproved::UnprovedReason;

pub(crate) fn weakenings(pair: Pair, polarities: &Polarities) -> impl Iterator<Item = Weakening> {
    lost(pair, polarities).chain(gained(pair, polarities))
}

fn lost(pair: Pair, polarities: &Polarities) -> impl Iterator<Item = Weakening> {
    let Pair { loose, strict, is_ceiling, .. } = pair;
    // A ceiling demands no labels, but its answers may rest on them.
    let is_missed = move |(record, name)| {
        !is_ceiling || record == Record::Approval || polarities.may_loosen(record, name, Polarity::Negative)
    };
    let is_counted = move |verb| loose.policy.limits.iter().any(|it| bears_on(&it.selector, verb));
    only_in(pair, [strict, loose], move |verb| is_counted(verb) || records(strict.policy, verb).any(is_missed)).map(
        |(tool, verb)| {
            weakening(ChangeKind::LostEffectRecords { tool: tool.written.clone(), verb }).strict(&tool.origin)
        },
    )
}

/// A label or an approval can also be what lets a later request through.
fn gained(pair: Pair, polarities: &Polarities) -> impl Iterator<Item = Weakening> {
    let Pair { loose, strict, .. } = pair;
    let opens = move |(record, name)| polarities.may_loosen(record, name, Polarity::Positive);
    only_in(pair, [loose, strict], move |verb| records(loose.policy, verb).any(opens)).map(|(tool, verb)| {
        weakening(ChangeKind::NewEffectRecords { tool: tool.written.clone(), verb }).loose(&tool.origin)
    })
}

fn weakening(kind: ChangeKind) -> Weakening {
    Weakening::new(kind, 48).unproved(UnprovedReason::DeclarationChanged)
}

/// The tools with a declared effect on `side`, of a verb that `matters`, which they lack on `other` or have in another
/// block there.
fn only_in<'a>(
    pair: Pair<'a>,
    [side, other]: [Side<'a>; 2],
    matters: impl Fn(Verb) -> bool,
) -> impl Iterator<Item = (&'a Tool, Verb)> {
    let may_be_called = move |tool: &Tool| {
        let names = Region::texts(Field::Name, &tool.names);
        let mut grants = pair.loose.policy.rules.iter().filter(|rule| rule.effect == Effect::Allow);
        grants.any(|rule| rule.selector.region(Verb::Call).and(&names).find() != Ok(None))
    };
    let verbs: Vec<Verb> = Verb::ALL.iter().copied().filter(|verb| matters(*verb)).collect();
    side.policy.tools.iter().filter_map(move |tool| {
        let mut effects = tool.does.iter().filter(|does| verbs.contains(&does.verb));
        let changed = effects.find(|does| {
            times_declared(other.policy, tool, does) < times_declared(side.policy, tool, does)
                || has_moved(pair, tool, does.verb)
        })?;
        may_be_called(tool).then_some((tool, changed.verb))
    })
}

fn times_declared(policy: &Policy, tool: &Tool, does: &Does) -> usize {
    let covers = |other: &&Tool| {
        other.names == tool.names || tool.names.as_literal().is_some_and(|name| other.names.matches(&name))
    };
    let is_equal = |other: &&Does| {
        other.verb == does.verb
            && are_same(other.method.as_slice(), does.method.as_slice())
            && is_same(&other.target, &does.target)
    };
    policy.tools.iter().filter(covers).flat_map(|other| &other.does).filter(is_equal).count()
}

/// Structural equality.
fn is_same(one: &Expr, other: &Expr) -> bool {
    match (one, other) {
        (Expr::Constant(one), Expr::Constant(other)) => one == other,
        (Expr::Variable(one), Expr::Variable(other)) => one == other,
        (Expr::Input(one), Expr::Input(other)) => one == other,
        (Expr::List(one), Expr::List(other)) => are_same(one, other),
        (Expr::Index(a, b), Expr::Index(c, d)) => is_same(a, c) && is_same(b, d),
        (Expr::Negate(one), Expr::Negate(other)) => is_same(one, other),
        (Expr::Binary(a, one, b), Expr::Binary(c, other, d)) => one == other && is_same(a, c) && is_same(b, d),
        (Expr::Call(one, a), Expr::Call(other, b)) => one == other && are_same(a, b),
        (Expr::Convert(one, a), Expr::Convert(other, b)) => one == other && is_same(a, b),
        _ => false,
    }
}

fn are_same(one: &[Expr], other: &[Expr]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(one, other)| is_same(one, other))
}

/// A tool without a block runs in its caller's, so gaining or losing a block changes the statements that apply to it.
fn has_moved(Pair { loose, strict, is_ceiling, .. }: Pair, tool: &Tool, verb: Verb) -> bool {
    let [here, there] = [loose, strict].map(|side| side.model.blocks(tool));
    let has_other_blocks = |policy: &Policy, own: &[&Language]| {
        // Any rule may change what a command is taken to do.
        let rules = policy.rules.iter().filter(|rule| rule.approver.is_some() || verb == Verb::Run);
        let labels = policy.labels.iter().map(|label| (label.block, &label.selector));
        rules.map(|rule| (rule.block, &rule.selector)).chain(labels).any(|(block, selector)| {
            bears_on(selector, verb)
                && matches!(block, Block::Tool(other) if !own.contains(&&policy.tools[other].names))
        })
    };
    here != there && (has_other_blocks(strict.policy, &there) || !is_ceiling && has_other_blocks(loose.policy, &here))
}
