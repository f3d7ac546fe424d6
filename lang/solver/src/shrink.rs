//! Makes a witness minimal, by delta debugging: no step can be dropped, and no field of a result.

use std::cell::Cell;

use polc_syntax::value::Value;

use crate::witness::{Given, Witness};

/// Replays cost about the square of a session's length, and shrinking stops when they have cost this much.
const MOST_WORK: usize = 400_000;

/// The steps before `first` stay.
pub(crate) fn minimised(mut witness: Witness, first: usize, shows_it: &dyn Fn(&Witness) -> bool) -> Witness {
    let left = Cell::new(MOST_WORK);
    let attempt = |witness: &mut Witness, given: Vec<Given>| {
        let Some(rest) = left.get().checked_sub(200 + given.len().pow(2)) else { return false };
        left.set(rest);
        let smaller = Witness { given, ..witness.clone() };
        shows_it(&smaller).then(|| *witness = smaller).is_some()
    };
    // A result that follows its call at once is written with it.
    let mut joined = witness.given[..first].to_vec();
    for step in &witness.given[first..] {
        match (joined.last_mut(), step) {
            (Some(Given::Request { request, result: none @ None, .. }), Given::Result(call, result))
                if request == call =>
            {
                *none = Some(result.clone());
            }
            _ => joined.push(step.clone()),
        }
    }
    if joined.len() < witness.given.len() {
        attempt(&mut witness, joined);
    }

    let mut run = witness.given.len() - first;
    while run > 0 {
        let (before, mut end) = (witness.given.len(), witness.given.len());
        while end >= first + run {
            let fewer = [&witness.given[..end - run], &witness.given[end..]].concat();
            end -= if attempt(&mut witness, fewer) || before > 16 { run } else { 1 };
        }
        // Dropping one step can free another.
        run = if run == 1 && witness.given.len() < before {
            1
        } else if (3..=4).contains(&run) {
            2
        } else {
            run / 2
        };
    }
    for index in first..witness.given.len() {
        let mut tried = 0;
        while let Some(simpler) =
            simplifications(&witness.given[index]).into_iter().nth(tried).filter(|_| left.get() > 1_000)
        {
            let mut given = witness.given.clone();
            given[index] = simpler;
            tried += usize::from(!attempt(&mut witness, given));
        }
    }
    witness
}

fn simplifications(step: &Given) -> Vec<Given> {
    match step {
        Given::Request { request, tool, result: Some(result) } => {
            let results = [None].into_iter().chain(result.iter().flat_map(smaller).map(|value| Some(Ok(value))));
            results.map(|result| Given::Request { request: request.clone(), tool: tool.clone(), result }).collect()
        }
        Given::Result(call, Ok(value)) => {
            smaller(value).into_iter().map(|it| Given::Result(call.clone(), Ok(it))).collect()
        }
        _ => Vec::new(),
    }
}

/// The value without one of its fields or items, at any depth. A long list is left as it is.
fn smaller(value: &Value) -> Vec<Value> {
    let changes = |part: &Value| [None].into_iter().chain(smaller(part).into_iter().map(Some));
    match value {
        Value::Object(fields) => {
            let changed = |key: &String, part: Option<Value>| {
                let others =
                    fields.iter().filter(|(other, _)| *other != key).map(|(key, it)| (key.clone(), it.clone()));
                Value::Object(std::sync::Arc::new(others.chain(part.map(|it| (key.clone(), it))).collect()))
            };
            fields.iter().take(32).flat_map(|(key, field)| changes(field).map(|part| changed(key, part))).collect()
        }
        Value::List(items) if items.len() <= 8 => {
            let changed = |at: usize, part: Option<Value>| {
                Value::List([&items[..at], part.as_slice(), &items[at + 1..]].concat().into())
            };
            items.iter().enumerate().flat_map(|(at, item)| changes(item).map(move |part| changed(at, part))).collect()
        }
        _ => Vec::new(),
    }
}
