//! The monitor's engine, held against the plain evaluator.

use std::cell::Cell;
use std::sync::Arc;

use polc_core::eval::{self, Answer, CallResult, Context, HistoryEvent};
use polc_core::policy::{Effect, Scope, TestStep};
use polc_core::request::Request;
use polc_monitor::{Engine, unbounded_statements};
use polc_syntax::parse_json;
use polc_syntax::value::Value;
use proptest::prelude::*;

use crate::random_sessions::{Dice, HEAD, Kind, object, statement, steps};
use crate::{files_in, policy, resolve, seeded};

struct Both<'p> {
    plain: eval::Session<'p>,
    fast: polc_monitor::Session,
}

/// Which message an error has may depend on the order of evaluation.
fn gist(answer: &Answer) -> Vec<String> {
    let causes =
        answer.causes.iter().map(|cause| format!("{} {:?} error: {}", cause.effect, cause.kind, cause.error.is_some()));
    causes.chain([format!("{} {:?} {:?}", answer.effect, answer.approvers, answer.denial)]).collect()
}

impl<'p> Both<'p> {
    fn new(engine: &'p Arc<Engine>, scope: Scope) -> Self {
        Self { plain: eval::Session::new(&engine.policy, scope), fast: polc_monitor::Session::new(engine.clone()) }
    }

    fn enter(&mut self, history_event: HistoryEvent) -> usize {
        let number = self.plain.enter(history_event);
        assert_eq!(self.fast.enter(history_event, &self.plain.context), number);
        self.plain.context.labels.clear();
        number
    }

    fn answers(&self, request: &Request) -> [Answer; 2] {
        [self.plain.decide(request), self.fast.decide(request, &self.plain.context)]
    }
}

fn json(text: &str) -> Value {
    parse_json(text).unwrap().unwrap()
}

#[test]
fn random_policies_on_random_graphs_get_the_plain_answers() {
    let (tried, valid) = (Cell::new(0), Cell::new(0));
    let outcomes: [Cell<usize>; 3] = Default::default();
    let check = |seed: u64| {
        let dice = &mut Dice(seed);
        let own: String = (0..2).map(|number| statement(dice, number)).collect();
        tried.set(tried.get() + 1);
        let Some(policy) = resolve(&format!("{HEAD}{own}")).policy else { return Ok(()) };
        valid.set(valid.get() + 1);
        let (engine, rarity) = (Arc::new(Engine::new(policy)), [1_000, 30, 8][dice.below(3)]);
        let (mut both, steps) = (Both::new(&engine, Scope::default()), steps(dice, 16, rarity));
        for (number, step) in steps.iter().enumerate() {
            let (agent, roles, labels, after) =
                (step.agent.to_owned(), step.roles.clone(), step.labels.clone(), step.after.clone());
            both.plain.context =
                Context { agent, roles, labels, after, now: step.seconds.into(), ..Context::new(Scope::default()) };
            let request = Request::Call(dice.pick(&["a", "b"]).to_owned(), json(&object(dice, rarity)));
            let [plain, fast] = both.answers(&request);
            prop_assert_eq!(gist(&plain), gist(&fast), "\n{}{}\n{:?}\n{}", own, request, &steps[..=number], number);
            let is_error = plain.causes.iter().any(|cause| cause.error.is_some());
            let outcome = &outcomes[usize::from(plain.effect == Effect::Deny) + usize::from(is_error)];
            outcome.set(outcome.get() + 1);

            match &step.kind {
                Kind::Message { role, text } => both.enter(HistoryEvent::Message { role, text }),
                Kind::Refusal => both.enter(HistoryEvent::Refusal(&request)),
                Kind::Call { tool, args, is_approved } => {
                    let approvals = Vec::from_iter(is_approved.then(|| ("ops".to_owned(), "u".to_owned())));
                    both.enter(HistoryEvent::Request(&Request::Call((*tool).to_owned(), json(args)), &approvals))
                }
                Kind::Result(call, value) => {
                    let outcome = value
                        .as_ref()
                        .map_or(CallResult::Failed("no".into()), |value| CallResult::Returned(Value::text(value)));
                    both.enter(HistoryEvent::Result(*call, &outcome))
                }
            };
        }
        Ok(())
    };
    seeded(2_000).run(&any::<u64>().no_shrink(), check).unwrap_or_else(|failure| panic!("{failure}"));
    println!("{valid:?} of {tried:?} policies; allowed, denied and errors: {outcomes:?}");
    assert!(valid.get() * 2 > tried.get() && outcomes.iter().all(|count| count.get() > valid.get()));
}

/// Every request of a file is asked at the end of each of its tests, which tries the index of rules on every verb.
#[test]
fn the_written_examples_get_the_plain_answers() {
    let mut compared = 0;
    for (name, text) in
        files_in("meaning").into_iter().chain(files_in("../../examples")).filter(|(name, _)| name.ends_with(".pol"))
    {
        let engine = Arc::new(Engine::new(policy(&text)));
        let expected = |(_, step): &(_, TestStep)| {
            if let TestStep::Expect { request, .. } = step { Some(request.clone()) } else { None }
        };
        let all: Vec<Request> = engine.policy.tests.iter().flat_map(|test| &test.steps).filter_map(expected).collect();
        for test in &engine.policy.tests {
            let mut both = Both::new(&engine, test.block.into());
            let mut compare = |both: &Both, request: &Request| {
                let [plain, fast] = both.answers(request);
                assert_eq!(gist(&plain), gist(&fast), "{name}: {}: {request}", test.name);
                compared += 1;
            };
            for (_, step) in &test.steps {
                match step {
                    TestStep::Message { role, text } => _ = both.enter(HistoryEvent::Message { role, text }),
                    TestStep::Time(time) => both.plain.context.now = *time,
                    TestStep::Role(role) => both.plain.add_role(role),
                    TestStep::Agent(agent) => both.plain.context.agent.clone_from(agent),
                    TestStep::Label(name) => both.plain.add_label(name),
                    TestStep::Refused(request) => _ = both.enter(HistoryEvent::Refusal(request)),
                    TestStep::Request { request, approved, result } => {
                        let call = both.enter(HistoryEvent::Request(request, approved.as_slice()));
                        for result in result.iter() {
                            both.enter(HistoryEvent::Result(call, &result.into()));
                        }
                    }
                    TestStep::Result { request, result } => {
                        both.enter(HistoryEvent::Result(both.plain.pending_call(request).unwrap(), &result.into()));
                    }
                    TestStep::Expect { request, .. } => compare(&both, request),
                }
            }
            for request in all.iter().step_by(3) {
                compare(&both, request);
            }
        }
    }
    assert!(compared > 1_000, "{compared}");
}

#[test]
fn the_forms_that_the_manual_calls_bounded_are_and_no_others() {
    let helpers = "rule latest_of(Id, N) if N = latest R.n by E { seen(Id, E, R) }
        rule mine(R) if R = first V by E { seen(args.id, E, V) }";
    let is_bounded = |condition: &str| {
        let policy = policy(&format!("{HEAD}{helpers} deny call a if {condition}"));
        unbounded_statements(&policy)[policy.rules.len() - 1].is_none()
    };
    for condition in [
        r#"tainted("l"), not tainted("m")"#,
        r#"returned(_, "a", A, R), A.id == args.id, R.n > 2"#,
        r#"returned(E, "a", A, R), ancestor(E), author(E, agent), A.id == args.id, args.n <= R.n"#,
        r#"Id = args.id, called(_, "b", A), Id in A.xs"#,
        r#"R = latest V by E { seen(args.id, E, V) }, R.n != args.n"#,
        r#"args.n + sum A.n { called(_, "a", A), A.id == args.id } > 5"#,
        r#"count { called(E, "a", _), ancestor(E) } > 5"#,
        r#"count { refused(E, _), happened(E, T), now - T < 1h } > 5"#,
        r#"count { asked(_) } > 5"#,
        r#"called(E, "a", _), called(F, "b", _), E < F"#,
        r#"L = max E { called(E, "a", _) }, not (called(F, "b", _), F > L)"#,
        "parent(E), hot(E)",
        "mine(R), latest_of(R.id, args.n)",
    ] {
        assert!(is_bounded(condition), "{condition}");
    }
    for condition in [
        r#"called(_, "a", A), A.id != args.id"#,
        "above(E), hot(E)",
        r#"sum A.n { called(_, "a", A), A.n > args.n } > 5"#,
    ] {
        assert!(!is_bounded(condition), "{condition}");
    }
}

#[test]
fn a_denial_names_the_events_behind_it() {
    let rules = r#"deny call b if tainted("l")  deny call b unless R = latest V by E { seen(args.id, E, V) }, R.n > 1  limit call a, b to 2 per session"#;
    let engine = Arc::new(Engine::new(policy(&format!("{HEAD}{rules}"))));
    let mut both = Both::new(&engine, Scope::default());
    for (arguments, result) in [(r#"{"n": 1}"#, r#"{"id": "x", "n": 5}"#), (r#"{"n": 3}"#, r#"{"id": "x", "n": 0}"#)] {
        let call = both.enter(HistoryEvent::Request(&Request::Call("a".into(), json(arguments)), &[]));
        both.enter(HistoryEvent::Result(call, &CallResult::Returned(json(result))));
    }
    let [_, answer] = both.answers(&Request::Call("b".into(), json(r#"{"id": "x"}"#)));
    assert_eq!(answer.causes.into_iter().map(|cause| cause.events).collect::<Vec<_>>(), [vec![2], vec![3], vec![0, 2]]);
}

#[test]
fn each_cause_names_its_own_events_whether_it_is_an_error_or_a_grant_that_came_close() {
    let engine = Arc::new(Engine::new(policy(
        r#"tool look(n: json)  tool act()  allow call look
        rule latest_n(N) if N = latest A.n by E { called(E, "look", A) }
        allow call act if latest_n(N), N == 1
        deny call act if latest_n(N), N > 1
        deny call act if latest_n(N), 1 / (N - 2) > 0 because "it is too close""#,
    )));
    let mut both = Both::new(&engine, Scope::default());
    for arguments in [r#"{"n": 1}"#, r#"{"n": 2}"#] {
        both.enter(HistoryEvent::Request(&Request::Call("look".into(), json(arguments)), &[]));
    }
    let [_, answer] = both.answers(&Request::Call("act".into(), json("{}")));
    let causes: Vec<_> =
        answer.causes.iter().map(|it| (it.error.is_some(), it.because.as_deref(), &it.events[..])).collect();
    assert_eq!(causes, [(false, None, &[1][..]), (true, Some("it is too close"), &[1]), (false, None, &[1])]);
}
