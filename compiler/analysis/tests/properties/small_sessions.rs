//! Lists sessions that a policy of [`crate::business_rules`] admits, by asking the reference evaluator.

use polc_core::eval::Session;
use polc_core::policy::{Effect, Policy, ToolFailure};
use polc_core::request::Request;
use polc_solver::{Given, Witness};

use crate::business_rules::shuffle;
use crate::random_sessions::Dice;

const MOST_STEPS: usize = 5;
/// Of each length. There are fewer than this of one step, so all of those are listed.
const MOST_SESSIONS: usize = 100;

pub fn requests(policy: &Policy) -> Vec<Request> {
    let with_id = ["x", "y"].into_iter().flat_map(|id| {
        let payments = [-1, 0, 1, 2, 3, 4].map(|n| format!(r#"call pay {{"id": "{id}", "n": {n}}}"#));
        payments.into_iter().chain(["get", "save"].map(|tool| format!(r#"call {tool} {{"id": "{id}"}}"#)))
    });
    let notes = ["{}", r#"{"n": 1}"#, r#"{"n": 2.5}"#, r#"{"n": "1"}"#].map(|it| format!("call note {it}"));
    let texts = with_id.chain(notes).chain([r#"write "/d/x""#, r#"write "/d/y""#].map(str::to_owned));
    texts.map(|text| Request::parse(&text, &policy.anchors).unwrap()).collect()
}

pub fn after<'p>(policy: &'p Policy, given: &[Given]) -> Session<'p> {
    Witness { request: Request::Run(String::new()), task: None, tool: None, given: given.to_vec() }.session(policy)
}

/// Whether a step can come next.
pub fn admits(policy: &Policy, session: &Session, step: &Given) -> bool {
    match step {
        Given::Request { request, .. } => session.decide(request).effect != Effect::Deny,
        Given::Approved(request, (approval, _)) => {
            let answer = session.decide(request);
            answer.effect == Effect::Ask && answer.approvers.iter().any(|it| it.name(policy) == approval)
        }
        Given::Result(call, _) => session.pending_call(call).is_some(),
        Given::Time(time) => *time >= session.context.now,
        _ => true,
    }
}

pub fn is_admitted(policy: &Policy, given: &[Given]) -> bool {
    (0..given.len()).all(|at| admits(policy, &after(policy, &given[..at]), &given[at]))
}

fn steps(policy: &Policy) -> Vec<Given> {
    let message = |text: &str| Given::Message { role: "user".to_owned(), text: text.to_owned() };
    let mut steps = vec![message("yes"), message("no"), Given::Time(1_800.into()), Given::Time(3_600.into())];
    steps.extend([Given::Refused(requests(policy).remove(0)), Given::Label("big".to_owned())]);
    for request in requests(policy) {
        let values: &[&str] = match &request {
            Request::Call(tool, _) if tool == "get" => {
                &["{}", r#"{"n": 0}"#, r#"{"n": 2}"#, r#"{"n": 4}"#, r#"{"n": "2"}"#]
            }
            Request::Call(tool, _) if tool == "pay" => &["{}"],
            _ => &[],
        };
        let results = values.iter().map(|it| Ok(polc_syntax::parse_json(it).unwrap().unwrap()));
        let failure = matches!(request, Request::Call(..)).then(|| Err(ToolFailure("no".to_owned())));
        steps.extend(results.clone().chain(failure).map(|result| Given::Result(request.clone(), result)));
        let at_once = results.map(Some).chain([None]);
        steps.extend(at_once.map(|result| Given::Request { request: request.clone(), tool: None, result }));
        steps.push(Given::Approved(request, ("ops".to_owned(), "u".to_owned())));
    }
    steps
}

/// The shortest first. Each but the empty one continues another by one step.
pub fn admitted_sessions(policy: &Policy, dice: &mut Dice) -> Vec<Vec<Given>> {
    let (steps, mut found, mut start) = (steps(policy), vec![Vec::new()], 0);
    for _ in 0..MOST_STEPS {
        let shorter = Vec::from_iter(found[start..].iter().map(|given| (given, after(policy, given))));
        let mut pairs = Vec::from_iter(shorter.iter().flat_map(|it| steps.iter().map(move |step| (it, step))));
        shuffle(dice, &mut pairs);
        let admitted = pairs.into_iter().filter(|((_, session), step)| admits(policy, session, step));
        let longer = admitted.map(|((given, _), step)| [given, std::slice::from_ref(step)].concat());
        let longer = Vec::from_iter(longer.take(MOST_SESSIONS));
        start = found.len();
        found.extend(longer);
    }
    found
}
