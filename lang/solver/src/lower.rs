//! Lowers a condition's term to the formulas that say when it is true and when it is false.

use std::collections::HashMap;

use petgraph::unionfind::UnionFind;
use polc_core::eval::ValueError;
use polc_core::eval::operations;
use polc_core::pattern::{self, Language, PatternText};
use polc_core::policy::{Builtin, Comparison, Input, TextTest, Verb};
use polc_syntax::value::Value;

use super::predicate::{Formula, Predicate, Root, Slot, Sort, Truth};
use super::term::{Head, Term};
use super::term_builder::TermBuilder;
use super::vocabulary::{Pattern, Vocabulary};

/// Literals and facts that one condition may grow to as its helper rules are put in. The rest stay unknowns.
const MOST_TERMS: usize = 20_000;

pub(crate) struct Lowering<'a> {
    term_builder: &'a TermBuilder<'a>,
    vocabulary: &'a Vocabulary,
    /// Whether the resolver found that the condition could be an error at all.
    can_fail: bool,
    room: usize,
    depth: usize,
}

impl<'a> Lowering<'a> {
    pub fn new(term_builder: &'a TermBuilder<'a>, can_fail: bool) -> Self {
        Self { term_builder, vocabulary: term_builder.vocabulary, can_fail, room: MOST_TERMS, depth: 0 }
    }

    pub fn conjunction(&mut self, literals: &[Term]) -> Truth {
        self.depth += 1;
        let truth =
            Truth::all(components(literals).iter().map(|component| self.component(component)).collect::<Vec<_>>());
        self.depth -= 1;
        truth
    }

    fn spend(&mut self, terms: usize) -> Option<()> {
        self.room = self.room.checked_sub(terms).filter(|_| self.depth < 4 * polc_syntax::limits::NESTING)?;
        Some(())
    }

    /// Literals that are tied to one another by variables, and to nothing else.
    fn component(&mut self, literals: &[Term]) -> Truth {
        let exact = self.spend(literals.len()).and_then(|()| match (definition_in(literals), literals) {
            (Some((index, variable, value)), _) => Some(self.with_value(literals, index, variable, value)),
            (None, [literal]) => self.literal(literal),
            (None, _) => None,
        });
        exact.unwrap_or_else(|| self.unknown(literals))
    }

    pub fn unknown(&self, literals: &[Term]) -> Truth {
        let number = self
            .vocabulary
            .unknowns
            .number(self.term_builder.identity(&Term::node(Head::All, literals.iter().cloned())));
        let is = |truth| Formula::Atom(Predicate::Unknown(number, truth));
        let can_fail = self.can_fail && !literals.iter().all(|literal| self.is_total(literal));
        self.vocabulary.total.borrow_mut().extend((!can_fail).then_some(number));
        Truth { yes: is(true), no: if can_fail { is(false) } else { is(true).negated() } }
    }

    /// A literal on the history whose columns have fixed types, which the resolver has checked.
    fn is_total(&self, literal: &Term) -> bool {
        let is_checked = |part: &Term| matches!(part, Term::Constant(Value::Text(_)) | Term::Variable(_));
        match literal.head() {
            Some(Head::Builtin(builtin)) => *builtin != Builtin::Returned && literal.parts().iter().all(is_checked),
            Some(Head::Labelled(_, labelling)) => {
                let is_unguarded = |label: &usize| self.vocabulary.labels.get(*label).2.is_none();
                literal.parts().iter().all(is_checked)
                    && self.vocabulary.labellings.get(*labelling).iter().all(is_unguarded)
            }
            _ => false,
        }
    }

    /// Substitutes a variable's value. If the value is absent, the other literals may bind the variable, and so may
    /// still be false.
    fn with_value(&mut self, literals: &[Term], index: usize, variable: usize, value: &Term) -> Truth {
        let values = HashMap::from([(variable, value.clone())]);
        let others = literals.iter().enumerate().filter(|(other, _)| *other != index);
        let truth = self.conjunction(&others.map(|(_, other)| other.with_variables(&values)).collect::<Vec<_>>());
        match Slot::of(value).map(|slot| slot.is_present()) {
            None | Some(Formula::TRUE) => truth,
            Some(is_present) => {
                let is_test = |literal: &Term| matches!(literal.head(), Some(Head::Compare(_) | Head::Pattern(_)));
                let is_only_tested = literals.iter().filter(|literal| !is_test(literal)).count() == 1;
                let no = if is_only_tested { Formula::FALSE } else { self.unknown(literals).no };
                truth.or_else(&is_present, &Truth { yes: Formula::FALSE, no })
            }
        }
    }

    fn literal(&mut self, literal: &Term) -> Option<Truth> {
        Some(match (literal.head()?, literal.parts()) {
            (Head::Not, [body]) => self.conjunction(body.parts()).negated(),
            (Head::Any, bodies) => {
                Truth::any(bodies.iter().map(|body| self.conjunction(body.parts())).collect::<Vec<_>>())
            }
            (Head::Compare(comparison), [left, right]) => compare(left, *comparison, right)?,
            (Head::Bind, [left, right]) => compare(left, Comparison::Equal, right)?,
            (Head::In, [item, Term::Constant(Value::List(members))]) => {
                self.spend(members.len())?;
                one_of(item, members)?
            }
            (Head::Pattern(pattern), [subject]) => text_test(subject, &self.vocabulary.patterns.get(*pattern))?,
            (Head::Computed(TextTest::Like), [subject, Term::Constant(Value::Text(glob))]) => {
                text_test(subject, &Pattern::Texts(pattern::names(&PatternText::escaped(glob)).ok()?))?
            }
            (Head::Has, [subject, keys @ ..]) => {
                let subject = Slot::of(subject)?;
                let field =
                    keys.iter().try_fold(subject.clone(), |slot, key| Some(slot.child(Some(key.as_text()?))))?;
                Truth::when(&subject.is_present(), &field.is_present())
            }
            (Head::Defined(definition), arguments) => self.helper(*definition, arguments)?,
            _ => return None,
        })
    }

    /// The rows of a relation that is not recursive, for arguments that are known or that nothing else reads.
    fn helper(&mut self, definition: usize, arguments: &[Term]) -> Option<Truth> {
        let definition = self.vocabulary.definitions.get(definition);
        let is_wildcard = |argument: &Term| matches!(argument, Term::Variable(_));
        let wildcards =
            std::collections::BTreeSet::from_iter(arguments.iter().filter(|argument| is_wildcard(argument)));
        let given: Vec<_> = arguments.iter().enumerate().filter(|(_, argument)| !is_wildcard(argument)).collect();
        // In a join, `null` is a value like any other, and not the literal that anything may be compared with.
        let null = Term::Constant(Value::Null);
        let heads = definition.clauses.iter().flat_map(|clause| clause.parts()[0].parts());
        let has_null = definition.facts.iter().flatten().any(|value| *value == Value::Null)
            || heads.chain(arguments).any(|column| *column == null);
        if !definition.cycle.is_empty() || wildcards.len() + given.len() < arguments.len() || has_null {
            return None;
        }

        self.spend(definition.facts.len())?;
        let mut rows = Vec::new();
        match given[..] {
            _ if definition.facts.is_empty() => {}
            [(column, argument)] => {
                rows.push(one_of(
                    argument,
                    &definition.facts.iter().map(|atom| atom[column].clone()).collect::<Vec<_>>(),
                )?);
            }
            _ => {
                for atom in &definition.facts {
                    let equal = |(column, argument): &(usize, &Term)| one_of(argument, &atom[*column..=*column]);
                    rows.push(Truth::all(given.iter().map(equal).collect::<Option<Vec<_>>>()?));
                }
            }
        }
        for clause in &definition.clauses {
            let [head, body] = clause.parts() else { return None };
            let (mut values, mut agreements) = (HashMap::new(), Vec::new());
            for (column, argument) in &given {
                match &head.parts()[*column] {
                    Term::Variable(variable) if !values.contains_key(variable) => {
                        _ = values.insert(*variable, (*argument).clone())
                    }
                    other => {
                        agreements.push(Term::node(Head::Bind, [other.with_variables(&values), (*argument).clone()]))
                    }
                }
            }
            self.spend(body.descendants().count() / 4)?;
            rows.push(self.conjunction(&[body.with_variables(&values).parts(), &agreements].concat()));
        }
        Some(Truth::any(rows))
    }
}

/// The literals in groups that share no variable.
pub fn components(literals: &[Term]) -> Vec<Vec<Term>> {
    let mut groups = UnionFind::new(literals.len());
    let mut first_with = HashMap::new();
    for (index, literal) in literals.iter().enumerate() {
        literal.variables().for_each(|variable| _ = groups.union(index, *first_with.entry(variable).or_insert(index)));
    }
    let mut components = vec![Vec::new(); literals.len()];
    groups
        .into_labeling()
        .into_iter()
        .zip(literals)
        .for_each(|(group, literal)| components[group].push(literal.clone()));
    components.retain(|component| !component.is_empty());
    components
}

/// A literal `X = VALUE` that alone gives `X` a constant or a value of the request.
fn definition_in(literals: &[Term]) -> Option<(usize, usize, &Term)> {
    let binding = |(index, literal): (usize, &'_ Term)| match (literal.head()?, literal.parts()) {
        (Head::Bind, [Term::Variable(variable), _]) => Some((index, *variable, 1)),
        (Head::Bind, [_, Term::Variable(variable)]) => Some((index, *variable, 0)),
        _ => None,
    };
    let bindings = literals.iter().enumerate().filter_map(binding);
    let ground: Vec<_> = bindings
        .map(|(index, variable, side)| (index, variable, &literals[index].parts()[side]))
        .filter(|(.., value)| value.variables().next().is_none())
        .collect();
    let is_plain =
        |value: &Term| matches!(value, Term::Constant(value) if *value != Value::Null) || Slot::of(value).is_some();
    let is_alone = |variable| ground.iter().filter(|(_, other, _)| *other == variable).count() == 1;
    ground.iter().copied().find(|(_, variable, value)| is_plain(value) && is_alone(*variable))
}

fn compare(left: &Term, comparison: Comparison, right: &Term) -> Option<Truth> {
    use Comparison::*;
    let (subject, comparison, constant) = match (left, right, comparison) {
        (_, Term::Constant(constant), _) => (left, comparison, constant),
        (Term::Constant(constant), _, Less) => (right, Greater, constant),
        (Term::Constant(constant), _, AtMost) => (right, AtLeast, constant),
        (Term::Constant(constant), _, Equal | NotEqual) => (right, comparison, constant),
        _ => return None,
    };
    if comparison.is_equality() {
        let is_equal = one_of(subject, std::slice::from_ref(constant))?;
        return Some(if comparison == Equal { is_equal } else { is_equal.negated() });
    }
    if let Term::Constant(value) = subject {
        return Some(known(operations::compare(value, comparison, constant)));
    }
    let slot = Slot::of(subject)?;
    match constant {
        Value::Number(bound) if !may_be_a_span(&slot, constant) => {
            Some(Truth::when(&slot.is(&[Sort::Number]), &slot.amount(comparison, bound.clone())))
        }
        Value::Time(bound) if slot == Slot::new(Root::Input(Input::Now)) => {
            Some(Truth::when(&Formula::TRUE, &slot.amount(comparison, *bound)))
        }
        _ => None,
    }
}

/// 0 also compares with durations, which only a variable can hold.
fn may_be_a_span(slot: &Slot, constant: &Value) -> bool {
    matches!(slot.root, Root::Free(_)) && slot.steps.is_empty() && *constant == Value::Number(0.into())
}

fn known(result: Result<bool, ValueError>) -> Truth {
    result.map_or(Truth::ERROR, |holds| if holds { Truth::TRUE } else { Truth::FALSE })
}

/// True if the item equals a member. Otherwise it is an error if some member but `null` is of another kind.
fn one_of(item: &Term, members: &[Value]) -> Option<Truth> {
    if let Term::Constant(value) = item {
        let has_null = |member: &Value| *member == Value::Null || *value == Value::Null;
        let equal = |member| if has_null(member) { Ok(member == value) } else { operations::equal(value, member) };
        return Some(Truth::any(members.iter().map(|member| known(equal(member)))));
    }
    let slot = Slot::of(item)?;
    let (mut equal, mut comparable) = (Vec::new(), vec![slot.is_present()]);
    let (mut texts, mut numbers) = (Vec::new(), Vec::new());
    for member in members {
        match member {
            Value::Text(text) => texts.push(slot.text_in(&Language::literal(text))),
            Value::Number(number) if !may_be_a_span(&slot, member) => {
                numbers.push(slot.amount(Comparison::Equal, number.clone()))
            }
            Value::Null => equal.push(slot.holds(Some(member))?),
            Value::Bool(_) => {
                equal.push(slot.holds(Some(member))?);
                comparable.push(slot.is(&[Sort::False, Sort::True]));
            }
            _ => return None,
        }
    }
    for (sort, tests) in
        [(Sort::Text, texts), (Sort::Number, numbers)].into_iter().filter(|(_, tests)| !tests.is_empty())
    {
        equal.push(slot.is(&[sort]).and(&Formula::any(tests)));
        comparable.push(slot.is(&[sort]));
    }
    let yes = Formula::any(equal);
    Some(Truth { no: Formula::all(comparable).without(&yes), yes })
}

fn text_test(subject: &Term, pattern: &Pattern) -> Option<Truth> {
    if let (Some(text), Pattern::Texts(texts)) = (subject.as_text(), pattern) {
        return Some(known(Ok(texts.matches(text))));
    }
    let slot = Slot::of(subject)?;
    let is_text = slot.is(&[Sort::Text]);
    match pattern {
        Pattern::Texts(texts) => Some(Truth::when(&is_text, &slot.text_in(texts))),
        Pattern::Paths(paths) => {
            let is_under = paths.substitute(&mut |atom| slot.derived(Verb::Read, Predicate::Field(atom.clone())));
            Some(Truth::when(&is_text.without(&slot.malformed(Verb::Read)), &is_under))
        }
        Pattern::Opaque(_) => None,
    }
}
