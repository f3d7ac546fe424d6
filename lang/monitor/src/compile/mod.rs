//! Rewrites conditions for the monitor. Each helper rule is compiled for the way in which it is called, each conjunction is
//! put in order, and its literals about one event become a view.

mod aggregate;
mod group;
mod plan;
mod reach;
mod views;

use std::collections::{BTreeSet, HashMap};

use polc_core::policy::{Clause, Condition, Expr, IdVec, Policy, Relation, RelationId, RelationRef, Variable};
use polc_syntax::source::Span;

use self::reach::{Reaches, RelationReach};
use super::program::{Guard, Program, Source, Unbounded};

type Variables = BTreeSet<Variable>;

/// Past this many ways of calling one relation, the rest share a form that serves any caller.
const MOST_FORMS: usize = 16;

struct Compiler<'p> {
    policy: &'p Policy,
    reaches: Reaches<'p>,
    program: Program,
    forms: IdVec<RelationId, HashMap<Calling, Form>>,
    /// The relations for views that several readers can share, by a description of their bodies.
    shared_views: HashMap<String, Form>,
}

/// A place in the program's relations.
type Form = (RelationId, Option<Unbounded>);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Calling {
    /// Whether it is asked about the event that is arriving.
    is_on_arrival: bool,
    given: BTreeSet<usize>,
    /// Columns that the caller does not read.
    ignored: BTreeSet<usize>,
}

/// The state of compiling one condition.
struct Frame {
    moment: Moment,
    variable_count: usize,
    /// A variable that only views use.
    spare: Option<Variable>,
    unbounded: Option<Unbounded>,
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Decision,
    /// With the variable for the event, unless a helper rule hides it.
    Arrival(Option<Variable>),
}

impl Frame {
    fn new(moment: Moment, condition: &Condition) -> Self {
        Self { moment, variable_count: condition.variable_count, spare: None, unbounded: None }
    }

    fn fresh(&mut self) -> Variable {
        self.variable_count += 1;
        self.variable_count - 1
    }

    fn note(&mut self, unbounded: Option<Unbounded>) {
        self.unbounded = self.unbounded.take().or(unbounded);
    }
}

pub fn compile(policy: &Policy) -> Program {
    let mut compiler = Compiler {
        policy,
        reaches: Reaches::new(&policy.relations),
        program: Program::default(),
        forms: vec![HashMap::new(); policy.relations.len()].into(),
        shared_views: HashMap::new(),
    };
    let shown = |pieces: &[Expr]| pieces.iter().flat_map(Expr::variables).collect();
    let rules = policy.rules.iter().map(|rule| {
        let shown = rule.because.as_ref().map_or_else(Variables::new, |because| shown(&because.pieces));
        Some(compiler.guard(rule.condition.as_ref()?, &shown))
    });
    let rules = rules.collect();
    let labels = policy.labels.iter().map(|label| Some(compiler.guard(label.condition.as_ref()?, &Variables::new())));
    let labels = labels.collect();
    Program { rules, labels, ..compiler.program }
}

/// For each of the policy's rules and then each of its labels, why its cost grows with history, if it does.
pub fn unbounded_statements(policy: &Policy) -> Vec<Option<Unbounded>> {
    let conditions = policy.rules.iter().map(|it| &it.condition).chain(policy.labels.iter().map(|it| &it.condition));
    if !conditions.flatten().any(Condition::reads_relations) {
        return vec![None; policy.rules.len() + policy.labels.len()];
    }
    let Program { rules, labels, .. } = compile(policy);
    rules.into_iter().chain(labels).map(|guard| guard?.unbounded).collect()
}

impl Compiler<'_> {
    fn guard(&mut self, condition: &Condition, needed: &Variables) -> Guard {
        let mut frame = Frame::new(Moment::Decision, condition);
        let literals = self.conjunction(&mut frame, &condition.literals, &mut Variables::new(), needed);
        let condition = Condition { literals, variable_count: frame.variable_count, uses: condition.uses.clone() };
        Guard { condition, unbounded: frame.unbounded }
    }

    fn add_relation(&mut self, source: Source, modes: Vec<Vec<usize>>) -> RelationId {
        self.program.sources.push(source);
        self.program.relations.push_and_get_key(Relation { modes, ..Relation::default() })
    }

    /// The program's relation that stands for one of the policy's, when it is called so.
    fn form(&mut self, original: RelationId, mut calling: Calling) -> Form {
        let (relation, reach) =
            (&self.policy.relations[original], self.reaches.of_relation(RelationRef::Defined(original)));
        let is_recursive = !relation.cycle.is_empty();
        let is_crowded = self.forms[original].len() >= MOST_FORMS && !self.forms[original].contains_key(&calling);
        if is_recursive || is_crowded || relation.clauses.is_empty() {
            calling = Calling { is_on_arrival: calling.is_on_arrival, ..Calling::default() };
        }
        if let Some(form) = self.forms[original].get(&calling) {
            return form.clone();
        }
        if reach == RelationReach::Nothing && (is_recursive || relation.clauses.is_empty()) {
            let form = (self.add_relation(Source::Constant(original), relation.modes.clone()), None);
            self.forms[original].insert(calling, form.clone());
            return form;
        }

        let members = if is_recursive { relation.cycle.clone() } else { vec![original] };
        let mut places = Vec::new();
        for member in &members {
            let place = self.add_relation(Source::Derived(*member), self.policy.relations[*member].modes.clone());
            self.forms[*member].insert(calling.clone(), (place, None));
            places.push(place);
        }
        let first = relation.clauses.iter().flat_map(|clause| clause.body.literals.first()).next();
        let mut unbounded = (is_recursive && reach == RelationReach::Anything).then(|| Unbounded {
            span: first.map_or_else(Span::default, |literal| literal.span),
            reason: "this recursion walks the history again for each decision",
            remedy: "say what holds of one event, given what holds of those with an `edge` to it, then ask that of `parent(E)`",
        });
        for (member, place) in members.iter().zip(&places) {
            for clause in &self.policy.relations[*member].clauses {
                let (clause, cause) = self.clause(clause, &calling);
                self.program.relations[*place].clauses.push(clause);
                unbounded = unbounded.or(cause);
            }
            self.program.relations[*place].cycle = if is_recursive { places.clone() } else { Vec::new() };
        }
        for (member, place) in members.iter().zip(places) {
            self.forms[*member].insert(calling.clone(), (place, unbounded.clone()));
        }
        self.forms[original][&calling].clone()
    }

    fn clause(&mut self, clause: &Clause, calling: &Calling) -> (Clause, Option<Unbounded>) {
        let moment =
            if calling.is_on_arrival { Moment::Arrival(self.reaches.anchor_of(clause)) } else { Moment::Decision };
        let mut frame = Frame::new(moment, &clause.body);
        let variables = |is_chosen: &dyn Fn(&usize) -> bool| {
            (0..clause.head.len()).filter(is_chosen).filter_map(|column| clause.head[column].as_variable()).collect()
        };
        let mut bound: Variables = variables(&|column| calling.given.contains(column));
        let needed: Variables = variables(&|column| !calling.ignored.contains(column));
        let literals = self.conjunction(&mut frame, &clause.body.literals, &mut bound, &needed);
        let body = Condition { literals, variable_count: frame.variable_count, ..Condition::default() };
        (Clause { head: clause.head.clone(), body }, frame.unbounded)
    }
}
