//! One decision beside OPA's, and the airline's rules beside regorus.
//!
//! On each side only the engine is timed: the policy is compiled, and the request and the history are already read.

use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use polc_core::document::Location;
use polc_core::eval::{CallResult, Context, HistoryEvent};
use polc_core::policy::{Effect, Scope};
use polc_core::request::Request;
use polc_monitor::{Engine, Session};
use serde_json::{Value, json};

use crate::peer;
use crate::shapes::{self, Shape};
use crate::timing::in_turns;

const SIZES: [usize; 2] = [10, 10_000];
const NOW: &str = "2024-05-15T15:00:00Z";

fn engine(policy: &str) -> Arc<Engine> {
    let (name, mut files) = ("p.pol".to_owned(), BTreeMap::from([("p.pol".to_owned(), policy.to_owned())]));
    let resolution = polc_core::resolve(&mut files, &Location { identity: name.clone(), name }, &BTreeMap::new());
    Arc::new(Engine::new(resolution.unwrap().policy.unwrap()))
}

/// Gives the mean time of a decision over 64 requests, half of them allowed.
fn decider(shape: &Shape, rules: usize) -> impl Fn() -> Duration {
    let engine = engine(&shape.policy(rules, false));
    let context = Context::new(Scope { task: engine.policy.tasks.first_key(), tool: None });
    let parse = |(number, word, is_allowed)| {
        (Request::parse(&(shape.request)(number, word), &engine.policy.anchors).unwrap(), is_allowed)
    };
    let (cases, session): (Vec<_>, _) = (shapes::cases(rules).map(parse).collect(), Session::new(engine.clone()));
    move || {
        let start = Instant::now();
        for (request, is_allowed) in &cases {
            assert_eq!(session.decide(black_box(request), &context).effect == Effect::Allow, *is_allowed);
        }
        start.elapsed() / cases.len() as u32
    }
}

/// The mean of OPA's own medians for an allowed request and a denied one. Its index takes `==`, and `glob.match` where
/// each `*` is a whole part.
fn opa(directory: &Path, rules: usize, has_one_tool: bool) -> f64 {
    let tool = |number| if has_one_tool { "fetch".to_owned() } else { format!("tool{number}") };
    let rule = |number| {
        let glob = format!("glob.match(\"*.svc{number}.example.com\", [\".\"], input.host)");
        format!("allow if {{ input.tool == \"{}\"; {glob}; input.amount <= {} }}\n", tool(number), 100 + number)
    };
    let policy = "package policy\ndefault allow := false\n".to_owned() + &(0..rules).map(rule).collect::<String>();
    std::fs::write(directory.join("policy.rego"), policy).unwrap();
    let time = |(number, word, is_allowed): (usize, &str, bool)| {
        let mut input = shapes::arguments(number, word);
        input["tool"] = tool(number).into();
        let ask = |command| {
            let arguments = [command, "--data=policy.rego", "--stdin-input", "--format=json", "data.policy.allow"];
            peer::output(Command::new("opa").current_dir(directory).args(arguments), &input.to_string())
        };
        assert_eq!(ask("eval")["result"][0]["expressions"][0]["value"], is_allowed);
        ask("bench")["Extra"]["histogram_timer_rego_query_eval_ns_median"].as_f64().unwrap() / 1e9
    };
    shapes::cases(rules).skip(2).take(2).map(time).sum::<f64>() / 2.0
}

fn decisions(directory: &Path, shape: &Shape) {
    let deciders = SIZES.map(|rules| decider(shape, rules));
    let times: [f64; 2] = in_turns(501, |size| deciders[size]());
    let has_peer = [shapes::TOOLS.name, shapes::ONE_TOOL.name].contains(&shape.name);
    let cell = |size: usize| {
        let peer = has_peer.then(|| opa(directory, SIZES[size], shape.name == shapes::ONE_TOOL.name));
        let beside = peer.map(|peer| format!(", OPA {:.0} µs: ×{:.0}", peer * 1e6, peer / times[size]));
        format!("{:.1} µs{}", times[size] * 1e6, beside.unwrap_or_default())
    };
    println!("| {} | {} | {} | {:.2} |", shape.name, cell(0), cell(1), times[1] / times[0]);
}

/// What replaying the recorded runs gave.
#[derive(Default)]
struct Replay {
    deciding: Duration,
    entering: Duration,
    answers: Vec<bool>,
    /// Each call, with the successful results before it.
    inputs: Vec<Value>,
}

fn replay(engine: &Arc<Engine>, run: &Value, replay: &mut Replay) {
    let context = Context { now: polc_syntax::value::parse_time(NOW).unwrap(), ..Context::new(Scope::default()) };
    let (mut session, mut open, mut history) = (Session::new(engine.clone()), HashMap::new(), Vec::new());
    let exact = |value: &Value| polc_syntax::parse_json(&value.to_string()).unwrap().unwrap();
    for message in run["messages"].as_array().unwrap() {
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            let tool = call["function"]["name"].as_str().unwrap();
            let arguments: Value = serde_json::from_str(call["function"]["arguments"].as_str().unwrap()).unwrap();
            let request = Request::Call(tool.to_owned(), exact(&arguments));
            let start = Instant::now();
            replay.answers.push(session.decide(&request, &context).effect == Effect::Allow);
            let decided = Instant::now();
            let number = session.enter(HistoryEvent::Request(&request, &[]), &context);
            (replay.deciding, replay.entering) =
                (replay.deciding + (decided - start), replay.entering + decided.elapsed());
            replay.inputs.push(json!({"tool": tool, "args": arguments, "history": history, "now": NOW}));
            open.insert(&call["id"], (number, tool, arguments));
        }
        if let Some((number, tool, arguments)) =
            open.remove(&message["tool_call_id"]).filter(|_| message["error"] != true)
        {
            let result =
                serde_json::from_str(message["content"].as_str().unwrap()).unwrap_or(message["content"].clone());
            let (returned, start) = (CallResult::Returned(exact(&result)), Instant::now());
            session.enter(HistoryEvent::Result(number, &returned), &context);
            replay.entering += start.elapsed();
            history.push(json!({"tool": tool, "args": arguments, "result": result}));
        }
    }
}

fn airline(corpus: &Path) {
    let listed = std::fs::read_to_string(corpus.join("EXPECTED.tsv")).unwrap();
    let mut names: Vec<&str> = listed.lines().skip(1).filter_map(|row| row.split('\t').next()).collect();
    names.dedup();
    let read = |name: &str| serde_json::from_slice(&std::fs::read(corpus.join(name)).unwrap()).unwrap();
    let (runs, engine): (Vec<Value>, _) =
        (names.into_iter().map(read).collect(), engine(include_str!("../../examples/airline.pol")));
    let mut last = Replay::default();
    let [deciding, whole, peer] = in_turns(5, |side| match side {
        0 => {
            last = Replay::default();
            for run in &runs {
                replay(&engine, run, &mut last);
            }
            last.deciding
        }
        1 => last.deciding + last.entering,
        _ => {
            let job = json!({"peer": "regorus", "policy": include_str!("airline.rego"), "inputs": last.inputs});
            Duration::from_secs_f64(peer::library(&job, &last.answers))
        }
    })
    .map(|seconds| seconds * 1e6 / last.answers.len() as f64);
    println!(
        "\nairline, {} calls: {deciding:.1} µs a decision, regorus {peer:.1} µs: ×{:.1}; {whole:.1} µs with the upkeep of history: ×{:.1}",
        last.answers.len(),
        peer / deciding,
        peer / whole
    );
}

pub fn run(directory: &Path) {
    println!("| Shape | 10 rules | 10,000 rules | 10,000 ÷ 10 |\n|---|---|---|---|");
    for shape in &shapes::ALL {
        decisions(directory, shape);
    }
    match std::env::var_os("POLC_SHARED") {
        Some(shared) => airline(&Path::new(&shared).join("corpus/airline")),
        None => println!("NOT RUN: the airline's runs, since POLC_SHARED is not set"),
    }
}
