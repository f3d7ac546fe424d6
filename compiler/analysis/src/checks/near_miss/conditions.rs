//! Misspelt labels, tools, roles and approvals in conditions.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern;
use polc_core::policy::{
    Approver, BUILT_IN_LABELS, Builtin, Condition, Effect, Expr, Literal, LiteralKind, Policy, RelationId, RelationRef,
    TestStep, Tool, Variable, Verb,
};
use polc_syntax::source::Span;
use polc_syntax::text;
use polc_syntax::value::Value;

use crate::checks::checker::Checker;
use crate::checks::facts::{NameKind, NearMiss};
use crate::checks::finding::Finding;

/// Only names of these lengths are compared.
pub(crate) const LENGTHS: std::ops::RangeInclusive<usize> = 4..=200;

/// For each helper relation, the columns that hold names.
type Columns = BTreeSet<(RelationId, usize, NameKind)>;

/// The author's own conditions, each with the effect of its rule if it has one.
pub(crate) fn own_conditions<'a>(checker: &Checker<'a>) -> Vec<(&'a Condition, Option<Effect>)> {
    let policy = checker.policy;
    let rules = policy.rules.iter().filter_map(|rule| Some((rule.condition.as_ref()?, Some(rule.effect))));
    let labels = policy.labels.iter().filter_map(|label| label.condition.as_ref());
    let clauses = policy.relations.iter().flat_map(|relation| &relation.clauses).map(|clause| &clause.body);
    let claims = policy.assertions.iter().filter_map(|assertion| assertion.claim.condition());
    let is_own = |literal: &Literal| !checker.sources.file(literal.span.file).is_std;
    let all = rules.chain(labels.chain(clauses).chain(claims).map(|condition| (condition, None)));
    all.filter(|(condition, _)| condition.literals.first().is_some_and(is_own)).collect()
}

/// The literals of a condition that contain no other literal.
pub fn leaves(condition: &Condition) -> Vec<&Literal> {
    let (mut leaves, mut pending) = (Vec::new(), Vec::from_iter(&condition.literals));
    while let Some(literal) = pending.pop() {
        match &literal.kind {
            LiteralKind::Not { literals, .. } => pending.extend(literals),
            LiteralKind::Any { alternatives, .. } => pending.extend(alternatives.iter().flatten()),
            LiteralKind::Aggregate(aggregate) => pending.extend(&aggregate.body),
            _ => leaves.push(literal),
        }
    }
    leaves
}

/// The strings of a constant, or of a list of constants.
pub fn strings(expr: &Expr) -> Vec<&str> {
    match expr {
        Expr::Constant(value) => strings_of_value(value),
        Expr::List(items) => items.iter().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

pub(crate) fn strings_of_value(value: &Value) -> Vec<&str> {
    match value {
        Value::Text(text) => vec![&**text],
        Value::List(items) => items.iter().flat_map(strings_of_value).collect(),
        _ => Vec::new(),
    }
}

/// The arguments of a literal that stand for names.
fn name_arguments<'a>(literal: &'a Literal, columns: &Columns) -> Vec<(NameKind, &'a Expr)> {
    let LiteralKind::Relation(relation, arguments) = &literal.kind else { return Vec::new() };
    let name_columns = match relation {
        RelationRef::Builtin(Builtin::Tainted) => vec![(0, NameKind::Label)],
        RelationRef::Builtin(Builtin::Labeled) => vec![(1, NameKind::Label)],
        RelationRef::Builtin(Builtin::Called | Builtin::Returned | Builtin::Failed) => vec![(1, NameKind::Tool)],
        RelationRef::Builtin(Builtin::Approved) => vec![(1, NameKind::Approval)],
        RelationRef::Builtin(Builtin::Message) => vec![(1, NameKind::MessageRole)],
        RelationRef::Builtin(Builtin::Role) => vec![(0, NameKind::Role)],
        RelationRef::Builtin(_) => Vec::new(),
        RelationRef::Defined(relation) => {
            let own =
                columns.range((*relation, 0, NameKind::Label)..((relation.index() + 1).into(), 0, NameKind::Label));
            own.map(|(_, column, kind)| (*column, *kind)).collect()
        }
    };
    name_columns.into_iter().filter_map(|(column, kind)| Some((kind, arguments.get(column)?))).collect()
}

fn name_variables(leaves: &[&Literal], columns: &Columns) -> BTreeMap<Variable, NameKind> {
    let arguments = leaves.iter().flat_map(|literal| name_arguments(literal, columns));
    arguments.filter_map(|(kind, expr)| if let Expr::Variable(it) = expr { Some((*it, kind)) } else { None }).collect()
}

/// A column holds names if a clause passes it on to a column that does. This computes the least fixed point.
fn name_columns(policy: &Policy) -> Columns {
    let mut columns = Columns::new();
    loop {
        let before = columns.len();
        for (id, relation) in policy.relations.iter_enumerated() {
            for clause in &relation.clauses {
                let variables = name_variables(&leaves(&clause.body), &columns);
                for (column, expr) in clause.head.iter().enumerate() {
                    let kind = if let Expr::Variable(variable) = expr { variables.get(variable) } else { None };
                    columns.extend(kind.map(|kind| (id, column, *kind)));
                }
            }
        }
        if columns.len() == before {
            return columns;
        }
    }
}

/// Each name that a condition gives, directly, by comparing a variable with it, or through a table of facts.
fn names<'a>(policy: &'a Policy, condition: &'a Condition, columns: &Columns) -> Vec<(NameKind, &'a str, Span)> {
    let leaves = leaves(condition);
    let variables = name_variables(&leaves, columns);
    let kind_of =
        |expr: &Expr| if let Expr::Variable(variable) = expr { variables.get(variable).copied() } else { None };
    let mut found = Vec::new();
    for literal in leaves {
        let mut add = |kind: Option<NameKind>, names: Vec<&'a str>| {
            found.extend(kind.into_iter().flat_map(|kind| names.iter().map(move |name| (kind, *name, literal.span))));
        };
        for (kind, expr) in name_arguments(literal, columns) {
            add(Some(kind), strings(expr));
        }
        match &literal.kind {
            LiteralKind::Compare(left, _, right) | LiteralKind::Bind(left, right) | LiteralKind::In(left, right) => {
                add(kind_of(left), strings(right));
                add(kind_of(right), strings(left));
            }
            LiteralKind::Relation(RelationRef::Defined(relation), arguments) => {
                for (column, argument) in arguments.iter().enumerate().filter(|(_, it)| kind_of(it).is_some()) {
                    let cells = policy.relations[*relation].facts.iter().filter_map(|row| row.get(column));
                    add(kind_of(argument), cells.flat_map(strings_of_value).collect());
                }
            }
            _ => {}
        }
    }
    found
}

/// The names that the policy defines or uses outside its conditions.
fn defined_names(policy: &Policy) -> BTreeMap<NameKind, BTreeSet<String>> {
    let selectors = (policy.rules.iter().map(|rule| &rule.selector))
        .chain(policy.labels.iter().map(|label| &label.selector))
        .chain(policy.limits.iter().map(|limit| &limit.selector));
    let called = selectors.filter(|it| it.verbs == [Verb::Call]).flat_map(|it| it.patterns.iter().chain(&it.except));
    let patterns = called.map(|pattern| &pattern.written).chain(policy.tools.iter().map(|tool| &tool.written));
    let tools = patterns.filter_map(|written| pattern::alternatives(written)).flatten();
    let labels = policy.labels.iter().map(|label| &*label.name).chain(BUILT_IN_LABELS);
    let approvals = policy.approvals.iter().map(|approval| &*approval.name).chain([Approver::OPERATOR]);
    BTreeMap::from([
        (NameKind::Tool, tools.filter(|name| !name.contains('*')).collect()),
        (NameKind::Label, labels.map(str::to_owned).collect()),
        (NameKind::Approval, approvals.map(str::to_owned).collect()),
        (NameKind::MessageRole, ["assistant", "system", "user"].map(str::to_owned).into()),
    ])
}

pub fn run(checker: &Checker) {
    let policy = checker.policy;
    let columns = name_columns(policy);
    let mut uses = Vec::new();
    for (condition, effect) in own_conditions(checker) {
        uses.extend(names(policy, condition, &columns).into_iter().map(|name| (name, effect)));
    }
    if uses.is_empty() {
        return;
    }
    let mut known = defined_names(policy);
    // Only the host defines roles. A misspelt role in a grant shows at once, so a role counts as correct if a grant has
    // it, or if it is repeated.
    let mut spans_of_roles: BTreeMap<&str, BTreeSet<Span>> = BTreeMap::new();
    for ((_, role, span), effect) in uses.iter().filter(|((kind, ..), _)| *kind == NameKind::Role) {
        let spans = spans_of_roles.entry(role).or_default();
        spans.insert(*span);
        if *effect == Some(Effect::Allow) || spans.len() > 1 {
            known.entry(NameKind::Role).or_default().insert((*role).to_owned());
        }
    }
    let steps = policy.tests.iter().flat_map(|test| &test.steps);
    for (_, step) in steps {
        let (kind, name) = match step {
            TestStep::Role(name) => (NameKind::Role, name),
            TestStep::Label(name) => (NameKind::Label, name),
            _ => continue,
        };
        known.entry(kind).or_default().insert(name.clone());
    }

    // Numbered names are no typos for one another.
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    for ((kind, name, span), _) in uses {
        let Some(known) = known.get(&kind).filter(|known| !known.contains(name)) else { continue };
        let nearest = text::nearest(name, known.iter().map(String::as_str));
        let is_typo = |meant: &&str| {
            LENGTHS.contains(&meant.len().max(name.len()))
                && text::is_one_typo(name, meant)
                && letters(name) != letters(meant)
        };
        let is_declared = |tool: &Tool| kind == NameKind::Tool && tool.written != "*" && tool.names.matches(name);
        let Some(meant) = nearest.filter(is_typo).filter(|_| !policy.tools.iter().any(is_declared)) else { continue };
        let facts = NearMiss::Name { kind, name: name.to_owned(), meant: meant.to_owned() };
        checker.report(Finding::new(span, facts), &[]);
    }
}
