//! Turns the conditions of one policy into terms.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use polc_core::policy::Tool;
use polc_core::policy::{
    Builtin, Comparison, Expr, Input, Literal, LiteralKind, Policy, RelationId, RelationRef, TextPattern, Verb,
};
use polc_core::region::Region;
use polc_syntax::value::Value;

use super::predicate::Predicate;
use super::term::{Head, Term, distinct, expression};
use super::vocabulary::{Definition, Matched, Optionals, Pattern, Vocabulary};

/// Makes the terms of one policy.
pub(crate) struct TermBuilder<'a> {
    policy: &'a Policy,
    pub vocabulary: &'a Vocabulary,
    optionals: Difference,
    definitions: RefCell<HashMap<(RelationId, bool), usize>>,
    labellings: RefCell<HashMap<Option<String>, usize>>,
}

/// Where a literal stands.
#[derive(Clone, Copy, Default)]
struct Within<'a> {
    cycle: &'a [RelationId],
    /// A label's guard may read labels, its own included.
    label: bool,
}

impl<'a> TermBuilder<'a> {
    pub fn new(policy: &'a Policy, vocabulary: &'a Vocabulary) -> Self {
        let optionals = Difference::of(policy, vocabulary);
        Self { policy, vocabulary, optionals, definitions: RefCell::default(), labellings: RefCell::default() }
    }

    pub fn conjunction(&self, literals: &[Literal]) -> Term {
        self.all(literals, Within::default())
    }

    /// The term by which a conjunction is known in every policy.
    pub fn identity(&self, conjunction: &Term) -> Term {
        self.optionals.marked(conjunction.canonical(), self.vocabulary)
    }

    fn all(&self, literals: &[Literal], within: Within) -> Term {
        Term::node(Head::All, literals.iter().map(|literal| self.literal(literal, within)))
    }

    fn literal(&self, literal: &Literal, within: Within) -> Term {
        let operands = || literal.expressions().into_iter().map(expression);
        let head = match &literal.kind {
            LiteralKind::Relation(RelationRef::Builtin(builtin @ (Builtin::Labeled | Builtin::Tainted)), arguments) => {
                let label = arguments.last().map(expression);
                match within.label {
                    true => Head::Recursive(builtin.to_string().into()),
                    false => Head::Labelled(*builtin, self.labelling(label.as_ref().and_then(Term::as_text))),
                }
            }
            LiteralKind::Relation(RelationRef::Builtin(builtin), _) => Head::Builtin(*builtin),
            LiteralKind::Relation(RelationRef::Defined(relation), _) if within.cycle.contains(relation) => {
                Head::Recursive(self.name_in_cycle(*relation))
            }
            LiteralKind::Relation(RelationRef::Defined(relation), _) => {
                Head::Defined(self.definition(*relation, within.label))
            }
            LiteralKind::Not { literals, .. } => return Term::node(Head::Not, [self.all(literals, within)]),
            LiteralKind::Any { alternatives, .. } => {
                return Term::node(Head::Any, alternatives.iter().map(|literals| self.all(literals, within)));
            }
            LiteralKind::Aggregate(aggregate) => {
                let optional = |part: &Option<Expr>| part.as_ref().map_or(Term::Constant(Value::Null), expression);
                let groups = BTreeSet::from_iter(aggregate.groups.iter().copied()).into_iter().map(Term::Variable);
                let parts = [
                    Term::Variable(aggregate.result),
                    optional(&aggregate.value),
                    optional(&aggregate.by),
                    self.all(&aggregate.body, within),
                    Term::node(Head::Set, aggregate.hidden.iter().copied().map(Term::Variable)),
                    Term::node(Head::Set, groups),
                ];
                return Term::node(Head::Aggregate(aggregate.aggregator), parts);
            }
            // One direction of each order, so that `a > b` and `b < a` are one term.
            LiteralKind::Compare(_, Comparison::Greater, _) => {
                return Term::node(Head::Compare(Comparison::Less), operands().rev());
            }
            LiteralKind::Compare(_, Comparison::AtLeast, _) => {
                return Term::node(Head::Compare(Comparison::AtMost), operands().rev());
            }
            LiteralKind::Compare(_, comparison, _) if comparison.is_equality() => {
                let mut sides: Vec<Term> = operands().collect();
                sides.sort_by_key(|side| matches!(side, Term::Constant(_)));
                return Term::node(Head::Compare(*comparison), sides);
            }
            LiteralKind::Compare(_, comparison, _) => Head::Compare(*comparison),
            LiteralKind::Bind(..) => Head::Bind,
            LiteralKind::In(..) => Head::In,
            LiteralKind::Has(..) => Head::Has,
            LiteralKind::Text(_, pattern) => {
                let known = |pattern| Head::Pattern(self.vocabulary.patterns.number(pattern));
                match pattern {
                    TextPattern::Like(language) => known(Pattern::Texts(language.clone())),
                    TextPattern::Under(globs) => known(Pattern::Paths(Region::paths(globs))),
                    TextPattern::Matches(regex) => known(
                        regex.language().map_or_else(|| Pattern::Opaque(regex.source().to_owned()), Pattern::Texts),
                    ),
                    TextPattern::Computed(test, _) => Head::Computed(*test),
                }
            }
        };
        Term::node(head, operands())
    }

    /// A relation that depends only on itself needs no name, so renaming it changes nothing.
    fn name_in_cycle(&self, relation: RelationId) -> Rc<str> {
        let relation = &self.policy.relations[relation];
        if relation.cycle.len() == 1 { "".into() } else { (*relation.name).into() }
    }

    fn definition(&self, relation: RelationId, label: bool) -> usize {
        if let Some(number) = self.definitions.borrow().get(&(relation, label)) {
            return *number;
        }
        let cycle = &self.policy.relations[relation].cycle;
        let rows = |member: RelationId| {
            let relation = &self.policy.relations[member];
            let clauses = relation.clauses.iter().map(|clause| {
                let head = Term::node(Head::List, clause.head.iter().map(expression));
                Term::node(Head::Clause, [head, self.all(&clause.body.literals, Within { cycle, label })]).canonical()
            });
            (distinct(relation.facts.iter().cloned()), distinct(clauses))
        };
        let named = |member: &RelationId| {
            let (facts, clauses) = rows(*member);
            (self.name_in_cycle(*member), facts, clauses)
        };
        let (facts, clauses) = rows(relation);
        let number =
            self.vocabulary.definitions.number(Definition { facts, clauses, cycle: distinct(cycle.iter().map(named)) });
        self.definitions.borrow_mut().insert((relation, label), number);
        number
    }

    /// The statements that decide which events have this label, or any label.
    fn labelling(&self, name: Option<&str>) -> usize {
        use polc_core::policy::{NETWORK_LABELS, TRUSTED};
        if let Some(number) = self.labellings.borrow().get(&name.map(str::to_owned)) {
            return *number;
        }
        let mut statements = BTreeSet::new();
        let mut reads_labels = false;
        for label in &self.policy.labels {
            let is_wanted = |name| label.name == name || label.name == TRUSTED && NETWORK_LABELS.contains(&name);
            if name.is_none_or(is_wanted) {
                let within = Within { cycle: &[], label: true };
                let guard = label.condition.as_ref().map(|guard| self.identity(&self.all(&guard.literals, within)));
                let mut is_recursive = |term: &Term| matches!(term.head(), Some(Head::Recursive(_)));
                reads_labels |= guard.as_ref().is_some_and(|guard| self.vocabulary.reaches(guard, &mut is_recursive));
                let excepted = label.selector.excepted();
                statements.extend(label.selector.patterns.iter().map(|target| {
                    let matched = self.matched(label.block, &label.selector.verbs, target.region().without(&excepted));
                    self.vocabulary.labels.number((label.name.clone(), matched, guard.clone()))
                }));
            }
        }
        let number = match name {
            Some(_) if reads_labels => self.labelling(None),
            _ => self.vocabulary.labellings.number(statements),
        };
        self.labellings.borrow_mut().insert(name.map(str::to_owned), number);
        number
    }

    pub fn matched(&self, block: polc_core::policy::Block, verbs: &[Verb], region: Region) -> Matched {
        use polc_core::policy::Block;
        let block = match block {
            Block::Top => None,
            Block::Task(task) => Some(Predicate::Task(Some(self.policy.tasks[task].as_str().into()))),
            Block::Tool(tool) => Some(Predicate::Runner(self.policy.tools[tool].names.clone())),
        };
        Matched { block, verbs: verbs.to_vec(), region }
    }
}

/// How one policy's [`Optionals`] differ from those of the first policy that used the vocabulary.
pub struct Difference {
    number: usize,
    arguments: BTreeSet<String>,
}

impl Difference {
    pub fn of(policy: &Policy, vocabulary: &Vocabulary) -> Self {
        let of_tool = |tool: &Tool| -> Optionals {
            let optional = tool.parameters.iter().filter(|parameter| parameter.takes_null_for_absent());
            optional.map(|parameter| (tool.names.clone(), parameter.name.clone())).collect()
        };
        let number = vocabulary.optionals.number(policy.tools.iter().flat_map(of_tool).collect());
        let lists = [0, number].map(|number| vocabulary.optionals.get(number));
        let [first, own] = lists.each_ref().map(|list| list.iter().collect::<HashSet<_>>());
        Self { number, arguments: first.symmetric_difference(&own).map(|(_, name)| name.clone()).collect() }
    }

    /// A conjunction, marked as this policy's own if the difference may bear on it.
    pub fn marked(&self, conjunction: Term, vocabulary: &Vocabulary) -> Term {
        let mut is_affected = |term: &Term| {
            term.as_text().is_some_and(|text| self.arguments.contains(text))
                || term.head() == Some(&Head::Clause) && reads_all_arguments(term)
        };
        if !self.arguments.is_empty()
            && (reads_all_arguments(&conjunction) || vocabulary.reaches(&conjunction, &mut is_affected))
        {
            return Term::node(Head::AllUnder(self.number), conjunction.parts().iter().cloned());
        }
        conjunction
    }
}

/// Whether it uses the arguments of this call or an earlier one other than by naming a field.
fn reads_all_arguments(term: &Term) -> bool {
    let is_call =
        |it: &Term| matches!(it.head(), Some(Head::Builtin(Builtin::Called | Builtin::Returned | Builtin::Failed)));
    let mut whole = vec![&Term::Input(Input::Args)];
    for call in term.descendants().filter(|it| is_call(it)) {
        if whole.contains(&&call.parts()[2]) {
            return true;
        }
        whole.push(&call.parts()[2]);
    }
    term.descendants().filter(|it| !is_call(it)).any(|node| match (node.head(), node.parts()) {
        (Some(Head::Index | Head::Has), [_, Term::Constant(_), ..]) => false,
        (_, parts) => parts.iter().any(|part| whole.contains(&part)),
    })
}
