//! Conditions as plain terms, free of their policy: no spans, no names of variables or relations, no order of literals.
//! Two equal forms mean the same, in whichever policy they stand.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::rc::Rc;

use polc_core::pattern::Language;
use polc_core::policy::{
    Aggregator, Arithmetic, Builtin, Comparison, Conversion, Expr, Function, Input, Literal, LiteralKind, Policy,
    RelationId, RelationRef, TextPattern, TextTest, Verb,
};
use polc_core::region::Region;
use polc_syntax::value::Value;

use super::nulls::{Difference, Optionals};
use super::predicate::Predicate;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term {
    Constant(Value),
    Variable(usize),
    Input(Input),
    /// A variable that is given one value for the whole condition, as an argument is.
    Free(usize),
    Node(Head, Rc<[Term]>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Head {
    /// The three whose parts have no order.
    All,
    Any,
    Set,
    /// A conjunction whose meaning depends on the policy's optional arguments, with their place in
    /// [`Vocabulary::optionals`].
    AllUnder(usize),
    Not,
    Builtin(Builtin),
    /// `labeled` or `tainted`, with the place of its labels' statements in [`Vocabulary::labellings`].
    Labelled(Builtin, usize),
    /// A place in [`Vocabulary::definitions`].
    Defined(usize),
    /// A relation of the cycle that is being defined, or one that a label reads and that reads labels.
    Recursive(Rc<str>),
    /// Its head as a list, and its body.
    Clause,
    Compare(Comparison),
    Bind,
    In,
    /// A place in [`Vocabulary::patterns`].
    Pattern(usize),
    Computed(TextTest),
    Has,
    /// Its result, value, order, body, hidden variables and groups.
    Aggregate(Aggregator),
    List,
    Index,
    Negate,
    Binary(Arithmetic),
    Call(Function),
    Convert(Conversion),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Definition {
    pub facts: Vec<Vec<Value>>,
    pub clauses: Vec<Term>,
    /// For a recursive relation: the facts and clauses of each relation in its cycle.
    pub cycle: Vec<Member>,
}

/// A relation's name, facts and clauses.
pub type Member = (Rc<str>, Vec<Vec<Value>>, Vec<Term>);

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    Texts(Language),
    Paths(Region),
    /// A regular expression that no search can walk.
    Opaque(String),
}

/// The requests that a statement matches in a block. `None` is the top level.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matched {
    pub block: Option<Predicate>,
    pub verbs: Vec<Verb>,
    pub region: Region,
}

/// Gives equal things one number.
pub struct Interner<T>(RefCell<Numbered<T>>);

type Numbered<T> = (Vec<Rc<T>>, HashMap<Rc<T>, usize>);

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Eq + Hash> Interner<T> {
    pub fn number(&self, thing: T) -> usize {
        let (things, numbers) = &mut *self.0.borrow_mut();
        *numbers.entry(Rc::new(thing)).or_insert_with_key(|thing| {
            things.push(thing.clone());
            things.len() - 1
        })
    }

    pub fn get(&self, number: usize) -> Rc<T> {
        self.0.borrow().0[number].clone()
    }
}

/// What the formulas of several policies share, so that they can be compared.
#[derive(Default)]
pub struct Vocabulary {
    pub(super) definitions: Interner<Definition>,
    pub(super) patterns: Interner<Pattern>,
    /// One target of a `label` statement, with its name and guard.
    pub(super) labels: Interner<(String, Matched, Option<Term>)>,
    pub(super) labellings: Interner<BTreeSet<usize>>,
    /// What a limit counts, and over how many seconds.
    pub(super) counters: Interner<(Matched, Option<u32>)>,
    pub(super) unknowns: Interner<Term>,
    pub(super) optionals: Interner<Optionals>,
    /// The unknowns that are never an error.
    pub(super) total: RefCell<BTreeSet<usize>>,
    pub(super) implications: RefCell<HashMap<(usize, usize), bool>>,
}

impl Term {
    pub fn node(head: Head, parts: impl IntoIterator<Item = Term>) -> Self {
        Self::Node(head, parts.into_iter().collect())
    }

    pub fn parts(&self) -> &[Term] {
        if let Self::Node(_, parts) = self { parts } else { &[] }
    }

    pub fn head(&self) -> Option<&Head> {
        if let Self::Node(head, _) = self { Some(head) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Constant(Value::Text(text)) = self { Some(text) } else { None }
    }

    /// Itself and all within it, outermost first.
    pub fn descendants(&self) -> impl Iterator<Item = &Term> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|form| pending.extend(form.parts().iter().rev())))
    }

    /// With repeats.
    pub fn variables(&self) -> impl Iterator<Item = usize> {
        self.descendants().filter_map(|form| if let Self::Variable(variable) = form { Some(*variable) } else { None })
    }

    /// Replaces the outermost forms for which `replace` has another.
    pub fn rewritten(&self, replace: &mut impl FnMut(&Term) -> Option<Term>) -> Self {
        replace(self).unwrap_or_else(|| match self {
            Self::Node(head, parts) => Self::node(head.clone(), parts.iter().map(|part| part.rewritten(replace))),
            leaf => leaf.clone(),
        })
    }

    pub fn with_variables(&self, values: &HashMap<usize, Term>) -> Self {
        self.rewritten(&mut |form| {
            if let Self::Variable(variable) = form { values.get(variable).cloned() } else { None }
        })
    }

    /// The same for most forms that differ only in the order of literals and the names of variables.
    pub fn canonical(&self) -> Self {
        let blind =
            |form: &Term| form.rewritten(&mut |form| matches!(form, Self::Variable(_)).then_some(Self::Variable(0)));
        let ordered = self.sorted(&blind);
        let mut numbers = HashMap::new();
        for variable in ordered.variables() {
            let next = Self::Variable(numbers.len());
            numbers.entry(variable).or_insert(next);
        }
        ordered.with_variables(&numbers).sorted(&Term::clone)
    }

    fn sorted(&self, key: &impl Fn(&Term) -> Term) -> Self {
        let Self::Node(head, parts) = self else { return self.clone() };
        let mut parts: Vec<Term> = parts.iter().map(|part| part.sorted(key)).collect();
        let is_equality = matches!(head, Head::Compare(comparison) if comparison.is_equality());
        if is_equality || matches!(head, Head::All | Head::Any | Head::Set | Head::Bind) {
            parts.sort_by_cached_key(key);
        }
        Self::node(head.clone(), parts)
    }
}

impl Vocabulary {
    /// Whether some part of the form is such, here or in a relation that it reads.
    pub(super) fn reaches(&self, form: &Term, is_such: &mut impl FnMut(&Term) -> bool) -> bool {
        let (mut pending, mut seen) = (vec![form.clone()], BTreeSet::new());
        while let Some(form) = pending.pop() {
            for part in form.descendants() {
                if is_such(part) {
                    return true;
                }
                if let Some(Head::Defined(number)) = part.head()
                    && seen.insert(*number)
                {
                    let definition = self.definitions.get(*number);
                    let of_cycle = definition.cycle.iter().flat_map(|(.., clauses)| clauses);
                    pending.extend(definition.clauses.iter().chain(of_cycle).cloned());
                }
            }
        }
        false
    }
}

/// Makes the forms of one policy.
pub struct TermBuilder<'a> {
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

    /// The form by which a conjunction is known in every policy.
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
            // One direction of each order, so that `a > b` and `b < a` are one form.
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
                let mut is_recursive = |form: &Term| matches!(form.head(), Some(Head::Recursive(_)));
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

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    BTreeSet::from_iter(items).into_iter().collect()
}

pub fn expression(expr: &Expr) -> Term {
    let head = match expr {
        Expr::Constant(value) => return Term::Constant(value.clone()),
        Expr::Variable(variable) => return Term::Variable(*variable),
        Expr::Input(input) => return Term::Input(*input),
        Expr::List(_) => Head::List,
        Expr::Index(..) => Head::Index,
        Expr::Negate(_) => Head::Negate,
        Expr::Binary(_, operator, _) => Head::Binary(*operator),
        Expr::Call(function, _) => Head::Call(*function),
        Expr::Convert(conversion, _) => Head::Convert(*conversion),
    };
    Term::node(head, expr.operands().into_iter().map(expression))
}
