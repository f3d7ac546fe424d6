//! A host with two policies compiled in. It reads one step a line, and prints the answer to each call.

#![deny(warnings)]

mod airline;
mod random;

use serde_json::{Value, from_value, json};

macro_rules! replay {
    ($policy:ident) => {{
        let mut session = $policy::Session::new();
        for line in std::io::stdin().lines() {
            let step: Value = serde_json::from_str(&line.unwrap()).unwrap();
            let text = |key: &str| step[key].as_str().unwrap_or_default();
            session.agent = text("agent").to_owned();
            session.now = step["seconds"].as_u64().unwrap_or_default().into();
            session.after = from_value(step["after"].clone()).unwrap();
            session.labels = from_value(step["labels"].clone()).unwrap_or_default();
            session.roles = from_value(step["roles"].clone()).unwrap_or_default();
            match text("type") {
                "start" => session = $policy::Session::new(),
                "message" => _ = session.record_message(text("role"), text("text")),
                "refusal" => _ = session.record_refusal("call c {}"),
                "result" => {
                    let outcome = if step["error"] == true { Err("no") } else { Ok(&step["value"]) };
                    session.record_result(step["call"].as_u64().unwrap() as usize, outcome).unwrap();
                }
                _ => {
                    let answer = session.decide(text("tool"), &step["args"]);
                    println!("{}", json!([format!("{:?}", answer.decision).to_lowercase(), answer.rules]));
                    let approvals: &[_] = if step["approved"] == true { &[("ops", "u")] } else { &[] };
                    session.record_call(text("tool"), &step["args"], approvals);
                }
            }
        }
    }};
}

fn main() {
    if std::env::args().any(|argument| argument == "airline") { replay!(airline) } else { replay!(random) }
}
