//! A randomised search for a history: makes up the events that a condition's literals speak of, and values that pass
//! their tests.
//!
//! It only guesses. Each seed makes other choices, and the evaluator tells whether a guess is any good.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_core::eval::operations;
use polc_core::pattern::{self, PatternText};
use polc_core::policy::{Aggregator, Builtin, Comparison, Conversion, Input, TextTest};
use polc_core::region::{Field, Region};
use polc_syntax::value::{Decimal, Number, Value};

use super::term::{Head, Term};
use super::unification::{Cell, UnificationStore};
use super::vocabulary::{Pattern, Vocabulary};

const MOST_LITERALS: usize = 600;
const MOST_ROWS: usize = 40;
const MOST_VALUES: usize = 8 * MOST_ROWS;

/// A relation's name, facts and clauses.
type Member = (std::rc::Rc<str>, Vec<Vec<Value>>, Vec<Term>);

pub struct Event {
    pub relation: Builtin,
    /// The relation's columns, the event itself first.
    pub columns: Vec<Cell>,
}

/// In which the variables of one clause are cells.
type Frame = HashMap<usize, Cell>;

pub(crate) struct Scenario<'a> {
    vocabulary: &'a Vocabulary,
    pub store: UnificationStore,
    pub inputs: BTreeMap<Input, Cell>,
    pub events: Vec<Event>,
    /// Literals over cells, each with whether it is to hold.
    tests: Vec<(Term, bool)>,
    /// The constants in the conditions.
    constants: Vec<Value>,
    /// The relations of the cycle that is being unfolded.
    cycle: Vec<Member>,
    random: u64,
    room: usize,
}

impl<'a> Scenario<'a> {
    /// Seed 0 takes the first of every choice.
    pub fn new(vocabulary: &'a Vocabulary, store: UnificationStore, inputs: BTreeMap<Input, Cell>, seed: u64) -> Self {
        let random = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self {
            vocabulary,
            store,
            inputs,
            events: Vec::new(),
            tests: Vec::new(),
            constants: Vec::new(),
            cycle: Vec::new(),
            random,
            room: MOST_LITERALS,
        }
    }

    pub fn choose(&mut self, count: usize) -> usize {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        (self.random >> 16) as usize % count.max(1)
    }

    /// What is to be false gets no events of its own. It only shapes those that are there, so that it is not an error.
    pub(crate) fn simulate(&mut self, unknown: &Term, holds: bool) {
        let mut constants = Vec::new();
        self.vocabulary.reaches(unknown, &mut |term| {
            constants.extend(if let Term::Constant(value) = term { Some(value.clone()) } else { None });
            false
        });
        for constant in constants.into_iter().take(MOST_ROWS) {
            self.constants.extend(if let Value::List(items) = &constant {
                items.iter().take(4).cloned().collect()
            } else {
                vec![constant]
            });
        }
        self.conjunction(unknown.parts(), &mut Frame::new(), holds);
    }

    fn conjunction(&mut self, literals: &[Term], frame: &mut Frame, holds: bool) {
        let first_test = self.tests.len();
        let mut ordered: Vec<&Term> = literals.iter().collect();
        ordered.sort_by_key(|literal| literal.head() == Some(&Head::Not));
        let is_built = ordered.into_iter().all(|literal| self.literal(literal, frame, holds).is_some());
        if !holds && !is_built {
            self.tests.truncate(first_test);
        } else if !holds && self.tests.len() > first_test {
            let count = self.tests.len() - first_test;
            let failing = first_test + count - 1 - self.choose(count);
            self.tests[failing].1 ^= true;
        }
    }

    /// `None` if the literal cannot hold among the events that there are, and no more are to be made.
    fn literal(&mut self, literal: &Term, frame: &mut Frame, adds: bool) -> Option<()> {
        self.room = self.room.checked_sub(1)?;
        match (literal.head()?, literal.parts()) {
            (Head::Not, [body]) => {
                // Under two negations, events are wanted again.
                let adds = !adds && self.choose(2) == 1;
                self.conjunction(body.parts(), frame, adds);
            }
            (Head::Any, bodies) => {
                let body = &bodies[self.choose(bodies.len())];
                return body.parts().iter().try_for_each(|literal| self.literal(literal, frame, adds));
            }
            (Head::Builtin(relation) | Head::Labelled(relation, _), arguments) => {
                let columns: Vec<Cell> = arguments.iter().map(|argument| self.cell(argument, frame)).collect();
                let is_alike =
                    |event: &&Event| event.relation == *relation && self.store.agree(&event.columns, &columns);
                let alike = self.events.iter().rev().find(is_alike).map(|event| event.columns.clone());
                match alike.filter(|_| !adds || self.choose(3) == 1) {
                    Some(known) => {
                        known.into_iter().zip(columns).for_each(|(known, cell)| self.store.join(known, cell))
                    }
                    None if adds => self.events.push(Event { relation: *relation, columns }),
                    None => return None,
                }
            }
            (Head::Defined(number), arguments) => {
                let definition = self.vocabulary.definitions.get(*number);
                if !definition.cycle.is_empty() {
                    self.cycle.clone_from(&definition.cycle);
                }
                return self.row(&definition.facts, &definition.clauses, arguments, frame, adds);
            }
            (Head::Recursive(name), arguments) => {
                let (_, facts, clauses) = self.cycle.iter().find(|(member, ..)| member == name)?.clone();
                return self.row(&facts, &clauses, arguments, frame, adds);
            }
            (Head::Aggregate(aggregator), [result, value, _, body, _, groups]) => {
                let result = self.cell(result, frame);
                groups.parts().iter().for_each(|group| _ = self.cell(group, frame));
                let rows = if *aggregator == Aggregator::Count { self.row_count() } else { 1 };
                for _ in 0..rows {
                    let mut inner = frame.clone();
                    // A count or a sum that is to fail a test may need rows for that too.
                    let adds = adds || aggregator.is_total();
                    let earlier = if rows > 1 { std::mem::take(&mut self.events) } else { Vec::new() };
                    let built = body.parts().iter().try_for_each(|literal| self.literal(literal, &mut inner, adds));
                    self.events.splice(0..0, earlier);
                    built?;
                    if *aggregator != Aggregator::Count {
                        let value = self.cell(value, &mut inner);
                        self.store.join(result, value);
                    }
                }
                if *aggregator == Aggregator::Count {
                    self.store.set(result, Value::Number(rows.into()));
                }
            }
            (Head::Bind, [left, right]) if is_place(left) && is_place(right) => {
                let (left, right) = (self.cell(left, frame), self.cell(right, frame));
                self.store.join(left, right);
            }
            (Head::In, [pair, Term::Node(Head::Convert(Conversion::Numbered), list)]) => {
                let (pair, list) = (self.cell(pair, frame), self.cell(&list[0], frame));
                let item = self.store.part(pair, &Value::Number(Number::ZERO));
                self.store.push(list, item);
            }
            (Head::In, [item, list]) if is_place(item) && is_place(list) && !matches!(list, Term::Constant(_)) => {
                let (item, list) = (self.cell(item, frame), self.cell(list, frame));
                self.store.push(list, item);
            }
            (Head::Has, [subject, keys @ ..]) if adds => {
                let index = keys.iter().fold(subject.clone(), |base, key| Term::node(Head::Index, [base, key.clone()]));
                self.cell(&index, frame);
            }
            (Head::Has, _) => return None,
            (head, parts) => {
                let parts: Vec<Term> = parts.iter().map(|part| self.over_cells(part, frame)).collect();
                self.tests.push((Term::node(head.clone(), parts), true));
            }
        }
        Some(())
    }

    /// One more than a number that the conditions name, or that number itself.
    fn row_count(&mut self) -> usize {
        let whole = |value: &Value| if let Value::Number(number) = value { number.whole::<usize>() } else { None };
        let counts: Vec<usize> = self
            .constants
            .iter()
            .filter_map(whole)
            .flat_map(|count| [count + 1, count])
            .filter(|count| *count <= MOST_ROWS)
            .collect();
        counts.get(self.choose(counts.len())).copied().unwrap_or(1)
    }

    fn row(
        &mut self,
        facts: &[Vec<Value>],
        clauses: &[Term],
        arguments: &[Term],
        frame: &mut Frame,
        adds: bool,
    ) -> Option<()> {
        let columns: Vec<Cell> = arguments.iter().map(|argument| self.cell(argument, frame)).collect();
        let choice = self.choose(clauses.len() + facts.len());
        let mut inner = Frame::new();
        let head = match clauses.get(choice) {
            Some(clause) => clause.parts()[0].parts().to_vec(),
            None => facts.get(choice - clauses.len())?.iter().cloned().map(Term::Constant).collect(),
        };
        for (column, cell) in head.iter().zip(columns) {
            let own = self.cell(column, &mut inner);
            self.store.join(own, cell);
        }
        let mut body: Vec<&Term> =
            clauses.get(choice).map_or(Vec::new(), |clause| clause.parts()[1].parts().iter().collect());
        body.sort_by_key(|literal| literal.head() == Some(&Head::Not));
        body.into_iter().try_for_each(|literal| self.literal(literal, &mut inner, adds))
    }

    fn cell(&mut self, term: &Term, frame: &mut Frame) -> Cell {
        match (term, term.parts()) {
            (Term::Constant(value), _) => self.store.of(value),
            (Term::Variable(variable), _) => *frame.entry(*variable).or_insert_with(|| self.store.blank()),
            (Term::Input(input), _) => *self.inputs.entry(*input).or_insert_with(|| self.store.blank()),
            (Term::Node(Head::Index, _), [base, Term::Constant(key)]) => {
                let base = self.cell(base, frame);
                self.store.part(base, key)
            }
            _ => self.store.blank(),
        }
    }

    /// The expression with a [`Term::Free`] for each cell that it reads.
    fn over_cells(&mut self, expression: &Term, frame: &mut Frame) -> Term {
        expression.rewritten(&mut |part| {
            (is_place(part) && !matches!(part, Term::Constant(_))).then(|| Term::Free(self.cell(part, frame)))
        })
    }

    /// Gives the cells that the tests read values that pass as many as it can.
    pub fn settle(&mut self) {
        let tests = std::mem::take(&mut self.tests);
        // An equality says what one cell is, so it goes before the tests that then have no say.
        for (test, _) in tests.iter().filter(|(test, holds)| {
            *holds && matches!(test.head(), Some(Head::Bind | Head::Compare(Comparison::Equal)))
        }) {
            if let [Term::Free(left), Term::Free(right)] = test.parts() {
                self.store.join(*left, *right);
            }
        }
        let cells = |test: &Term| -> Vec<Cell> {
            let root = |part: &Term| if let Term::Free(cell) = part { Some(self.store.root(*cell)) } else { None };
            test.descendants().filter_map(root).collect()
        };
        let read: Vec<Vec<Cell>> = tests.iter().map(|(test, _)| cells(test)).collect();
        let mut open: Vec<Cell> = read.iter().flatten().copied().filter(|cell| self.store.is_open(*cell)).collect();
        open.dedup();
        let kinds: HashMap<Cell, _> = open.iter().map(|cell| (*cell, self.store.kind(*cell))).collect();
        for cell in open.iter().chain(&open).chain(&open).copied().take(MOST_LITERALS) {
            let (own, beside): (Vec<&(Term, bool)>, Vec<&Vec<Cell>>) =
                tests.iter().zip(&read).filter(|(_, cells)| cells.contains(&cell)).unzip();
            let mut pool = self.values_for(&own, &beside.into_iter().flatten().copied().collect::<Vec<_>>());
            let turn = self.choose(pool.len());
            pool.rotate_left(turn);
            let (mut best, mut tried) = (None, BTreeSet::new());
            for value in self
                .store
                .leaf(cell)
                .into_iter()
                .chain(pool)
                .filter(|value| kinds[&cell].is_none_or(|kind| kind == value.kind()) && tried.insert(value.clone()))
            {
                self.store.set(cell, value.clone());
                // A test that cannot be evaluated is further off than one with the wrong outcome.
                let error = |(test, holds): &&(Term, bool)| {
                    self.outcome(test).map_or(3, |outcome| if outcome == *holds { 0 } else { 2 })
                };
                let least = best.as_ref().map_or(usize::MAX, |(least, _)| *least);
                let faults = own.iter().try_fold(0, |sum, test| Some(sum + error(test)).filter(|sum| *sum < least));
                best = faults.map(|faults| (faults, value)).or(best);
                if faults == Some(0) {
                    break;
                }
            }
            best.into_iter().for_each(|(_, value)| self.store.set(cell, value));
        }
    }

    /// Values at and beside each bound: those of the tests first.
    fn values_for(&self, tests: &[&(Term, bool)], cells: &[Cell]) -> Vec<Value> {
        let mut seeds = Vec::new();
        for part in tests.iter().flat_map(|(test, _)| test.descendants()) {
            match part {
                Term::Constant(Value::List(items)) => seeds.extend(items.iter().take(MOST_ROWS).cloned()),
                Term::Constant(value) => seeds.push(value.clone()),
                Term::Node(Head::Pattern(pattern), _) => seeds.extend(member(&self.vocabulary.patterns.get(*pattern))),
                _ => {}
            }
        }
        let others: Vec<Value> = cells.iter().filter_map(|cell| self.store.leaf(*cell)).collect();
        let numbers = |values: &[Value]| -> Vec<Number> {
            values
                .iter()
                .filter_map(|value| if let Value::Number(number) = value { Some(number.clone()) } else { None })
                .take(4)
                .collect()
        };
        let rests: Vec<Number> = numbers(&seeds)
            .iter()
            .flat_map(|bound| numbers(&others).into_iter().map(move |other| bound - &other))
            .collect();
        seeds.extend(
            others.into_iter().chain(rests.into_iter().map(Value::Number)).chain(self.constants.iter().cloned()),
        );
        seeds.extend([Value::Number(Number::ONE), Value::text("other"), Value::Time(Decimal::ZERO)]);
        let now = self.inputs.get(&Input::Now).and_then(|now| self.store.leaf(*now));
        let now = if let Some(Value::Time(now)) = now { now } else { Decimal::ZERO };
        let has_length = tests
            .iter()
            .flat_map(|(test, _)| test.descendants())
            .any(|part| part.head() == Some(&Head::Call(polc_core::policy::Function::Len)));
        let mut pool = Vec::new();
        for seed in seeds {
            if pool.len() >= MOST_VALUES {
                break;
            }
            let beside = |number: Number| {
                // A request cannot hold a fraction such as 1/3.
                let number = if number.is_decimal() { number } else { number.floor() };
                [number.clone(), &number + &Number::ONE, &number - &Number::ONE].into_iter()
            };
            let around = |time: Decimal| beside(time.into()).filter_map(|time| time.to_decimal());
            let moments = |time: Decimal| [Value::text(&Value::Time(time).to_string()), Value::Time(time)];
            match seed {
                Value::Number(number) if has_length => {
                    let lengths = beside(number.clone())
                        .filter_map(|length| length.whole::<usize>())
                        .filter(|length| *length <= 1 << 14);
                    pool.extend(lengths.flat_map(|length| {
                        [Value::text(&"a".repeat(length)), Value::List(vec![Value::text("a"); length].into())]
                    }));
                    pool.extend(beside(number).map(Value::Number));
                }
                Value::Number(number) => pool.extend(beside(number).map(Value::Number)),
                Value::Time(time) => pool.extend(around(time).flat_map(moments)),
                Value::Duration(span) => pool.extend(
                    [now.checked_sub(span), now.checked_add(span)]
                        .into_iter()
                        .flatten()
                        .flat_map(around)
                        .flat_map(moments),
                ),
                Value::Bool(truth) => pool.extend([truth, !truth].map(Value::Bool)),
                other => pool.push(other),
            }
        }
        pool.truncate(MOST_VALUES);
        pool
    }

    /// `None` for an error.
    fn outcome(&self, test: &Term) -> Option<bool> {
        let values: Vec<Value> = test.parts().iter().map(|part| self.value(part)).collect::<Option<_>>()?;
        match (test.head()?, &values[..]) {
            (Head::Compare(comparison), [left, right]) if [left, right].contains(&&Value::Null) => {
                Some(comparison.holds(left.cmp(right)))
            }
            (Head::Compare(comparison), [left, right]) => operations::compare(left, *comparison, right).ok(),
            (Head::Bind, [left, right]) => operations::equal(left, right).ok(),
            (Head::In, [item, Value::List(members)]) => (members.contains(item)
                || members.iter().all(|member| member.kind() == item.kind()))
            .then(|| members.contains(item)),
            (Head::Pattern(pattern), [Value::Text(text)]) => match &*self.vocabulary.patterns.get(*pattern) {
                Pattern::Texts(texts) => Some(texts.matches(text)),
                Pattern::Paths(paths) => {
                    Some(paths.contains(&polc_core::region::Point::default().with_text(Field::Path, text)))
                }
                Pattern::Opaque(source) => {
                    polc_core::pattern::Regex::new(source).ok().map(|regex| regex.is_match(text))
                }
            },
            (Head::Computed(test), [Value::Text(text), Value::Text(glob)]) => {
                match (test, PatternText::escaped(glob)) {
                    (TextTest::Like, glob) => pattern::names(&glob).ok().map(|texts| texts.matches(text)),
                    (_, glob) => Some(glob.to_string() == **text),
                }
            }
            _ => None,
        }
    }

    fn value(&self, expression: &Term) -> Option<Value> {
        let operands = || expression.parts().iter().map(|part| self.value(part)).collect::<Option<Vec<_>>>();
        match expression {
            Term::Constant(value) => Some(value.clone()),
            Term::Free(cell) => Some(self.store.value(*cell)),
            Term::Node(head, _) => match (head, &operands()?[..]) {
                (Head::Binary(operator), [left, right]) => operations::binary(left, *operator, right).ok(),
                (Head::Index, [base, key]) => operations::index(base, key).ok(),
                (Head::Call(function), arguments) => operations::call(*function, arguments).ok(),
                (Head::Negate, [Value::Number(number)]) => Some(Value::Number(-number)),
                (Head::Convert(conversion), [value]) => operations::convert(*conversion, value).ok(),
                (Head::List, items) => Some(Value::List(items.into())),
                _ => None,
            },
            Term::Variable(_) | Term::Input(_) => None,
        }
    }
}

/// A constant, or somewhere that a value is kept, as opposed to a computed one.
fn is_place(term: &Term) -> bool {
    match (term.head(), term.parts()) {
        (Some(Head::Index), [base, Term::Constant(_)]) => is_place(base),
        (head, _) => head.is_none(),
    }
}

fn member(pattern: &Pattern) -> Option<Value> {
    let (region, field) = match pattern {
        Pattern::Texts(texts) => (Region::texts(Field::Text, texts), Field::Text),
        Pattern::Paths(paths) => (paths.clone(), Field::Path),
        Pattern::Opaque(_) => return None,
    };
    region.find().ok()??.text(field).map(Value::text)
}
