//! `check` beside Cedar, how `check`, `diff` and `build` grow with a policy, and `diff` beside two checks.
//!
//! Each time is that of a whole process.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::peer;
use crate::shapes::{self, Shape};
use crate::timing::{in_turns, polc};

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];
const SCHEMA: &str = "entity Agent; entity Tools;
    action call appliesTo { principal: Agent, resource: Tools, context: { tool: String, host: String, amount: Long } };";

/// The time, and the peak memory in MB.
fn measure(directory: &Path, arguments: &str) -> (Duration, f64) {
    let start = Instant::now();
    let status =
        polc(directory).env(crate::PEAK, "peak").args(arguments.split(' ')).stdout(Stdio::null()).status().unwrap();
    let time = start.elapsed();
    assert_eq!(status.code(), Some(arguments.starts_with("diff").into()), "{arguments}");
    (time, std::fs::read_to_string(directory.join("peak")).unwrap().parse().unwrap())
}

fn write(directory: &Path, shape: &Shape, rules: usize) {
    for (name, is_changed) in [("old", false), ("new", true)] {
        std::fs::write(directory.join(format!("{name}{rules}.pol")), shape.policy(rules, is_changed)).unwrap();
    }
}

fn beside_cedar(directory: &Path) {
    const RULES: usize = 10_000;
    write(directory, &shapes::TOOLS, RULES);
    let permit = |number| {
        format!(
            "permit(principal, action == Action::\"call\", resource) when {{ context.tool == \"tool{number}\" && \
            context.host like \"*.svc{number}.example.com\" && context.amount <= {} }};\n",
            100 + number
        )
    };
    let input = |(number, word, _)| {
        let mut context = shapes::arguments(number, word);
        context["tool"] = format!("tool{number}").into();
        context
    };
    let (policy, inputs): (String, Vec<_>) =
        ((0..RULES).map(permit).collect(), shapes::cases(RULES).take(8).map(input).collect());
    let job = json!({"peer": "cedar", "schema": SCHEMA, "policy": policy, "inputs": inputs});
    let answers: Vec<bool> = shapes::cases(RULES).take(8).map(|(.., is_allowed)| is_allowed).collect();
    let [own, peer] = in_turns(5, |side| match side {
        0 => measure(directory, &format!("check old{RULES}.pol")).0,
        _ => Duration::from_secs_f64(peer::library(&job, &answers)),
    });
    println!(
        "check of 10,000 rules: {:.0} ms, Cedar {:.0} ms: {:.1} times as fast\n",
        own * 1e3,
        peer * 1e3,
        peer / own
    );
}

fn growth(directory: &Path, shape: &Shape) {
    for rules in SIZES {
        write(directory, shape, rules);
    }
    let build = format!("build oldN.pol --accept-gaps --target {}", shape.target);
    let cell = |arguments: &str| {
        let mut peaks = [0.0; 3];
        let times: [f64; 3] = in_turns(3, |size| {
            let time;
            (time, peaks[size]) = measure(directory, &arguments.replace('N', &SIZES[size].to_string()));
            time
        });
        let worst = |[small, middle, large]: [f64; 3]| (middle / small).max(large / middle);
        format!("{:.2} s, ×{:.1}; {:.0} MB, ×{:.1}", times[1], worst(times), peaks[2], worst(peaks))
    };
    let cells = ["check oldN.pol", "diff oldN.pol newN.pol", &build].map(cell);
    let sides = ["diff old10000.pol new10000.pol", "check old10000.pol new10000.pol"];
    let [diff, checks] = in_turns(3, |side| measure(directory, sides[side]).0);
    println!("| {} | {} | {:.2} |", shape.name, cells.join(" | "), diff / checks);
}

pub fn run(directory: &Path) {
    beside_cedar(directory);
    println!("| Shape | `check` | `diff` | `build` | `diff` ÷ two checks |\n|---|---|---|---|---|");
    for shape in &shapes::ALL {
        growth(directory, shape);
    }
}
