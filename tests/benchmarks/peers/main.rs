//! Cedar and regorus as programs. Each reads its job from stdin, and prints its time and its answers as JSON.
//!
//! Only the library's own work is timed: reading the job and starting the process are not.

use std::error::Error;
use std::time::Instant;

use cedar_policy::{Authorizer, Context, Decision, Entities, PolicySet, Request, Schema, ValidationMode, Validator};
use serde_json::{Value, json};

/// As polc has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Measurement = Result<Value, Box<dyn Error>>;

fn text<'a>(job: &'a Value, key: &str) -> &'a str {
    job[key].as_str().unwrap_or_default()
}

fn inputs(job: &Value) -> impl Iterator<Item = &Value> {
    job["inputs"].as_array().into_iter().flatten()
}

/// The time is that of parsing and strict validation.
fn cedar(job: &Value) -> Measurement {
    let validator = Validator::new(Schema::from_cedarschema_str(text(job, "schema"))?.0);
    let start = Instant::now();
    let policies: PolicySet = text(job, "policy").parse()?;
    assert!(validator.validate(&policies, ValidationMode::Strict).validation_passed());
    let seconds = start.elapsed().as_secs_f64();
    let mut answers = Vec::new();
    for input in inputs(job) {
        let [agent, action, tool] = [r#"Agent::"a""#, r#"Action::"call""#, r#"Tools::"all""#].map(str::parse);
        let request = Request::new(agent?, action?, tool?, Context::from_json_value(input.clone(), None)?, None)?;
        answers.push(
            Authorizer::new().is_authorized(&request, &policies, &Entities::empty()).decision() == Decision::Allow,
        );
    }
    Ok(json!({"seconds": seconds, "answers": answers}))
}

/// The time is that of all the decisions, with the policy compiled and each input already in regorus's own form.
fn regorus(job: &Value) -> Measurement {
    let mut engine = regorus::Engine::new();
    engine.add_policy("policy.rego".to_owned(), text(job, "policy").to_owned())?;
    let inputs = inputs(job).map(|input| regorus::Value::from_json_str(&input.to_string()));
    let inputs: Vec<_> = inputs.collect::<Result<_, _>>()?;
    let (mut answers, mut start) = (Vec::new(), Instant::now());
    // The first pass fills its caches.
    for _ in 0..2 {
        (answers, start) = (Vec::new(), Instant::now());
        for input in &inputs {
            engine.set_input(input.clone());
            answers.push(engine.eval_rule("data.policy.allow".to_owned())? == regorus::Value::Bool(true));
        }
    }
    Ok(json!({"seconds": start.elapsed().as_secs_f64(), "answers": answers}))
}

fn main() -> Result<(), Box<dyn Error>> {
    let job: Value = serde_json::from_str(&std::io::read_to_string(std::io::stdin())?)?;
    println!("{}", if job["peer"] == "cedar" { cedar(&job) } else { regorus(&job) }?);
    Ok(())
}
