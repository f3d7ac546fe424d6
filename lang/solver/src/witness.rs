//! From a solution to a request that the evaluator confirms.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use polc_core::eval::{Answer, Session};
use polc_core::pattern::{self, Language, PatternText};
use polc_core::policy::{Input, Policy, Scope, ToolFailure, Verb};
use polc_core::region::{Field, OverBudget, Point, Region};
use polc_core::request::{Http, Request};
use polc_syntax::text::quote;
use polc_syntax::value::{Decimal, Number, Value};

use super::assumptions::HistoryAssumption;
use super::calls::value_at;
use super::launching;
use super::model::Model;
use super::predicate::Quantified;
use super::predicate::{Formula, Predicate, Root, Slot, Sort};
use super::solve::{Solution, Variable};
use super::term::Term;

/// Candidates that may fail their replay before a question is left open.
const MOST_ROUNDS: usize = 12;

#[derive(Clone, Debug)]
pub struct Witness {
    pub request: Request,
    pub task: Option<String>,
    pub tool: Option<String>,
    pub given: Vec<Given>,
}

/// A step of the history that a witness needs.
#[derive(Clone, Debug)]
pub enum Given {
    Message {
        role: String,
        text: String,
    },
    Time(Decimal),
    Role(String),
    Agent(String),
    Refused(Request),
    /// A request that went ahead, with the approval and the account that let it.
    Approved(Request, (String, String)),
    /// A request that went ahead, the tool in whose block it was made, and a call's result or failure.
    Request {
        request: Request,
        tool: Option<String>,
        result: Option<Result<Value, ToolFailure>>,
    },
}

/// A caller that has reasons of its own to leave a question open gives its own type for `R`.
pub enum SearchResult<R = UnprovedReason> {
    /// Proved: there is no such request.
    None,
    Found(Box<Witness>),
    /// Why it is neither proved nor shown.
    Unproved(R),
}

/// Why a search neither found a witness nor proved that there is none.
#[derive(Clone, Debug, thiserror::Error)]
pub enum UnprovedReason {
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error("no request that was tried shows it, and too many are left to try")]
    TooManyCandidates,
    #[error("it depends on conditions that polc cannot compare, and no history that was tried shows it")]
    UninterpretedConditions,
}

impl<R> SearchResult<R> {
    pub fn witness(self) -> Option<Witness> {
        if let Self::Found(witness) = self { Some(*witness) } else { None }
    }
}

impl fmt::Display for Given {
    /// As it follows `given` in a test.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Message { role, text } => write!(f, "{role} {}", quote(text)),
            Self::Time(time) => write!(f, "time \"{}\"", Value::Time(*time)),
            Self::Refused(request) => write!(f, "refused {request}"),
            Self::Approved(request, (approval, account)) => {
                write!(f, "approved {request} by {approval} as {}", quote(account))
            }
            Self::Role(role) => write!(f, "role {}", quote(role)),
            Self::Agent(agent) => write!(f, "agent {}", quote(agent)),
            Self::Request { request, result: None, .. } => write!(f, "{request}"),
            Self::Request { request, result: Some(Ok(value)), .. } => write!(f, "{request} returns {value}"),
            Self::Request { request, result: Some(Err(ToolFailure(text))), .. } => {
                write!(f, "{request} fails {}", quote(text))
            }
        }
    }
}

impl Witness {
    /// A session of the policy in this scope, after this history. A block that the policy lacks adds nothing.
    pub fn session<'p>(&self, policy: &'p Policy) -> Session<'p> {
        let task = policy.tasks.position(|task| Some(task) == self.task.as_ref());
        let scope =
            |tool: &Option<String>| Scope { task, tool: tool.as_ref().and_then(|tool| policy.tool_block(tool)) };
        let mut session = Session::new(policy, scope(&None));
        for step in &self.given {
            match step {
                Given::Message { role, text } => session.record_message(role, text),
                Given::Time(time) => session.context.now = *time,
                Given::Refused(request) => session.record_refusal(request),
                Given::Approved(request, by) => session.record(request, Some(by), None),
                Given::Role(role) => session.add_role(role),
                Given::Agent(agent) => session.context.agent.clone_from(agent),
                Given::Request { request, tool, result } => {
                    session.context.scope = scope(tool);
                    session.record(request, None, result.as_ref());
                }
            }
        }
        session.context.scope = scope(&self.tool);
        session
    }

    pub fn answer(&self, policy: &Policy) -> Answer {
        self.session(policy).decide(&self.request)
    }
}

impl Model<'_> {
    /// A request of the verb for which the formula holds, and that `confirms` accepts after replaying it.
    pub fn find_witness(&self, verb: Verb, formula: &Formula, confirms: &dyn Fn(&Witness) -> bool) -> SearchResult {
        self.find_witness_after(&[], verb, formula, confirms)
    }

    /// The same with a history that starts so.
    pub fn find_witness_after(
        &self,
        start: &[Given],
        verb: Verb,
        formula: &Formula,
        confirms: &dyn Fn(&Witness) -> bool,
    ) -> SearchResult {
        self.search(start, verb, formula, confirms).unwrap_or_else(|spent| SearchResult::Unproved(spent.into()))
    }

    fn search(
        &self,
        start: &[Given],
        verb: Verb,
        formula: &Formula,
        confirms: &dyn Fn(&Witness) -> bool,
    ) -> Result<SearchResult, OverBudget> {
        let mut left = formula.and(&well_formed(verb));
        // What has failed its replay, though the formula may still hold there under another history.
        let mut tried = Formula::FALSE;
        for _ in 0..MOST_ROUNDS {
            let Some(any) = self.solve(&left)? else { return Ok(SearchResult::None) };
            let untried = left.without(&tried);
            let at_rest = self.assuming(&untried, HistoryAssumption::Empty);
            let plain = |formula: &Formula| formula.and(&plain_requests(verb));
            // What holds whatever the unknowns are needs no luck in its replay.
            let surely = self.forgetting(&untried.negated()).negated();
            let mut preferred = vec![plain(&at_rest), plain(&surely), plain(&untried), untried];
            preferred.dedup();
            preferred.retain(|formula| *formula != left);
            let solutions = preferred.iter().filter_map(|formula| self.solve(formula).ok().flatten());
            let mut failed = None;
            for solution in solutions.chain([any]) {
                for mut witness in self.candidates(verb, &solution) {
                    witness.given.splice(0..0, start.iter().cloned());
                    if let Some(witness) = self.with_history(&witness, &solution, confirms) {
                        return Ok(SearchResult::Found(Box::new(witness)));
                    }
                    failed.get_or_insert(witness);
                }
                tried = tried.or(&solution.unknowns());
            }
            match failed.and_then(|witness| self.only(&witness, &left)) {
                Some(refuted) => left = left.without(&refuted),
                None if self.solve(&left.without(&tried))?.is_none() => break,
                None => {}
            }
        }
        let reason = match self.unknowns_in(&left).is_empty() {
            true => UnprovedReason::TooManyCandidates,
            false => UnprovedReason::UninterpretedConditions,
        };
        Ok(SearchResult::Unproved(reason))
    }

    /// All that the formula cannot tell from this request, if no history bears on it: the replay settles that.
    fn only(&self, witness: &Witness, formula: &Formula) -> Option<Formula> {
        // Without repeats, or each round would double the formula.
        let (mut facts, mut seen) = (formula.facts(), HashSet::new());
        facts.retain(|atom| seen.insert(*atom));
        let mut slots: BTreeSet<Slot> = facts.iter().filter_map(|atom| atom.slot().cloned()).collect();
        let mut is_outside = |term: &Term| {
            let fields = term.parts().iter().filter_map(Slot::of).filter(|slot| !slot.steps.is_empty());
            slots.extend(fields);
            let is_whole = term.parts().contains(&Term::Input(Input::Args)) && Slot::of(term).is_none();
            is_whole || !term.is_of_the_request()
        };
        if self.unknowns_in(formula).iter().any(|term| self.vocabulary.reaches(term, &mut is_outside)) {
            return None;
        }
        let is_exactly = |field, text: &str| Formula::of(&Region::texts(field, &Language::literal(text)));
        let in_scope = |atom: &&Predicate| {
            let holds = match atom {
                Predicate::Task(task) => task.as_deref() == witness.task.as_deref(),
                Predicate::Runner(names) => witness.tool.as_ref().is_some_and(|tool| names.matches(tool)),
                _ => return None,
            };
            Some(if holds {
                Formula::Atom(Predicate::clone(atom))
            } else {
                Formula::Atom(Predicate::clone(atom)).negated()
            })
        };
        let request = match &witness.request {
            Request::Call(tool, arguments) if slots.iter().all(|slot| slot.root == Root::Input(Input::Args)) => {
                let values =
                    slots.iter().map(|slot| slot.holds(value_at(arguments, slot))).collect::<Option<Vec<_>>>()?;
                let no_strays = Formula::Atom(Predicate::OnlyArguments(
                    slots.iter().filter_map(|slot| Some(slot.steps.first()?.as_deref()?.to_owned())).collect(),
                ));
                let has_stray = matches!(arguments, Value::Object(fields) if fields.contains_key(STRAY));
                Some(Formula::all(values).and(&is_exactly(Field::Name, tool)).and(&if has_stray {
                    no_strays.negated()
                } else {
                    no_strays
                }))
            }
            Request::Run(line) if slots.is_empty() => {
                Some(is_exactly(Field::Command, &polc_core::eval::literal_words(line, &self.policy.anchors)?))
            }
            _ => None,
        };
        Some(Formula::all(facts.iter().filter_map(in_scope)).and(&request?))
    }

    /// The requests that a solution may stand for, the likeliest first.
    fn candidates(&self, verb: Verb, solution: &Solution) -> Vec<Witness> {
        let bare = Request::from_point(verb, &solution.point);
        let requests = match bare {
            Request::Call(ref tool, _) => {
                let root = Slot::new(Root::Input(Input::Args));
                let arguments =
                    |prefers_text| value(solution, &root, 0, prefers_text).unwrap_or_else(Value::empty_object);
                let mut choices = vec![arguments(true), arguments(false)];
                choices.dedup();
                choices.into_iter().map(|arguments| Request::Call(tool.clone(), arguments)).collect()
            }
            Request::Http(mut http) => {
                http.query = query(solution);
                // The search picks the path that is sent apart from its interpretation, so spellings of the
                // interpretation are tried too.
                let reading =
                    solution.point.text(Field::UrlPath).filter(|reading| *reading != http.path).unwrap_or_default();
                let slashes = reading.rmatch_indices('/').filter(|(at, _)| *at > 0).take(4);
                let spellings = slashes.map(|(at, _)| format!("{}%2F{}", &reading[..at], &reading[at + 1..]));
                let paths = std::iter::once(http.path.clone()).chain(spellings);
                paths.map(|path| Request::Http(Box::new(Http { path, ..Http::clone(&http) }))).collect()
            }
            Request::Run(ref outer) => {
                let inner = (0..solution.fields.copies).filter_map(|copy| solution.text(&Variable::Launched(copy)));
                let inner: Vec<String> = inner
                    .map(|words| operand_text(Verb::Run, &Point::default().with_text(Field::Command, words)))
                    .collect();
                let nested = if inner.is_empty() { Vec::new() } else { launching::nestings(outer, &inner.join("; ")) };
                // A bare shell reads any command from its input, but spelling the command out shows more.
                let (is_bare, own) = (!outer.contains(' '), [bare.clone()]);
                let nested = nested.into_iter().map(Request::Run);
                let is_alike =
                    |request: &Request| matches!(request, Request::Run(line) if line.starts_with(&format!("{outer} ")));
                let first: Vec<Request> =
                    nested.clone().filter(|request| is_bare && is_alike(request)).take(1).collect();
                first.into_iter().chain(own).chain(nested).collect()
            }
            other => vec![other],
        };
        let agent = solution
            .text(&Variable::Text(Slot::new(Root::Input(Input::Agent)), 0))
            .map(|agent| Given::Agent(agent.to_owned()));
        let time =
            solution.amount(&Slot::new(Root::Input(Input::Now))).and_then(|now| now.to_decimal()).map(Given::Time);
        let witness = |request| Witness {
            request,
            task: solution.task(),
            tool: solution.text(&Variable::Runner).filter(|tool| !tool.is_empty()).map(str::to_owned),
            given: agent.iter().chain(&time).cloned().collect(),
        };
        requests.into_iter().map(witness).collect()
    }
}

impl Term {
    /// Whether this part reads no history and no clock. What is within it may.
    fn is_of_the_request(&self) -> bool {
        use super::term::Head;
        !matches!(
            self,
            Term::Input(Input::Now | Input::Agent | Input::Query)
                | Term::Node(Head::Builtin(_) | Head::Labelled(..), _)
        )
    }
}

impl Solution {
    /// The values that it gives the unknowns.
    fn unknowns(&self) -> Formula {
        let value = |variable: &Variable| {
            let Variable::Unknown(unknown, 0) = variable else { return None };
            let is_true = Formula::Atom(Predicate::Unknown(*unknown, true));
            Some((*unknown, if self.is_set(variable) { is_true } else { is_true.negated() }))
        };
        Formula::all(self.fields.numbered.keys().filter_map(value).collect::<BTreeMap<_, _>>().into_values())
    }
}

/// A datagram carries no name.
fn well_formed(verb: Verb) -> Formula {
    if verb == Verb::Udp { Formula::of(&Region::texts(Field::Host, &Language::literal(""))) } else { Formula::TRUE }
}

/// Requests that have one interpretation only, and commands with no empty word.
fn plain_requests(verb: Verb) -> Formula {
    let any_of = |field, pattern| {
        pattern::names(&PatternText::new(pattern)).map_or(Region::FALSE, |texts| Region::texts(field, &texts))
    };
    let unspecified = || {
        Region::numbers(
            Field::Address,
            ["0.0.0.0", "::"].into_iter().filter_map(pattern::address::parse_range).collect(),
        )
    };
    let odd = match verb {
        Verb::Http => any_of(Field::UrlPath, "*{%,//,;,\\}*").or(&unspecified()),
        Verb::Connect | Verb::Udp => unspecified(),
        Verb::Run => any_of(Field::Command, "{*\0\0*,*\0}"),
        _ => Region::FALSE,
    };
    Formula::of(&odd.negated())
}

/// An argument that no declaration or condition is likely to name.
const STRAY: &str = "undeclared_";

/// A text may be constrained as it stands and as the operand of a request. Only a replay tells whether one value does
/// for both, so each is tried.
fn value(solution: &Solution, slot: &Slot, copy: usize, prefers_text: bool) -> Option<Value> {
    let children = || solution.fields.slots.iter().filter(|child| child.parent().as_ref() == Some(slot));
    let child_value = |child: &Slot| value(solution, child, copy, prefers_text);
    Some(match solution.sort(slot) {
        Sort::Absent | Sort::Other => return None,
        Sort::Null => Value::Null,
        Sort::False => Value::Bool(false),
        Sort::True => Value::Bool(true),
        Sort::Number => Value::Number(solution.amount(slot).unwrap_or(Number::ONE)),
        Sort::Text => {
            let text = solution.text(&Variable::Text(slot.clone(), copy)).map(str::to_owned);
            let malformed = [
                (Verb::Read, ""),
                (Verb::Run, "> /"),
                (Verb::Http, ""),
                (Verb::Connect, ""),
                (Verb::Udp, ""),
                (Verb::Env, ""),
            ]
            .into_iter()
            .find(|(verb, _)| solution.is_set(&Variable::Flag(Predicate::Malformed(slot.clone(), *verb), copy)));
            let target = malformed
                .map(|(_, text)| text.to_owned())
                .or_else(|| solution.derived(slot, copy).map(|(verb, point)| operand_text(verb, &point)));
            Value::text(if prefers_text { text.or(target) } else { target.or(text) }.as_deref().unwrap_or("a"))
        }
        Sort::List => Value::List(children().filter_map(child_value).take(1).collect()),
        Sort::Object => {
            let named =
                children().filter_map(|child| Some((child.steps.last()?.as_deref()?.to_owned(), child_value(child)?)));
            let stray = (slot.steps.is_empty() && solution.is_set(&Variable::StrayArgument))
                .then(|| (STRAY.to_owned(), Value::Null));
            Value::Object(named.chain(stray).collect::<BTreeMap<_, _>>().into())
        }
    })
}

/// The request's operand, as a tool's argument would give it.
fn operand_text(verb: Verb, point: &Point) -> String {
    Request::from_point(verb, point).quoted_operand().unwrap_or_default()
}

fn query(solution: &Solution) -> Option<String> {
    let encode =
        |text: &str| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string();
    let mut pairs = Vec::new();
    for slot in solution.fields.slots.iter().filter(|slot| slot.is_query()) {
        for copy in 0..solution.fields.copies {
            if let ([Some(name)], Some(Value::Text(text))) = (&slot.steps[..], value(solution, slot, copy, true)) {
                let pair = format!("{}={}", encode(name), encode(&text));
                pairs.extend((!pairs.contains(&pair)).then_some(pair));
            }
        }
    }
    (!pairs.is_empty()).then(|| pairs.join("&"))
}
