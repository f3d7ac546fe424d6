//! Tells by their names whether an argument uses up a field that was looked up. `amount <= O.total` does, and
//! `page <= R.total` and `amount <= P.max_amount` do not, though all three have the same shape.

/// Arguments that add up from call to call.
const AMOUNTS: &[&str] =
    &["amount", "amt", "cents", "cost", "credits", "points", "qty", "quantity", "seats", "shares", "sum", "units"];
/// Fields that calls use up, whatever their argument is called.
const STOCKS: &[&str] = &["balance", "budget", "funds", "refundable", "remaining", "stock"];
/// Fields that bound each call by itself.
const CAPS: &[&str] = &["cap", "ceiling", "each", "limit", "max", "maximum", "per", "single", "threshold"];
/// First words of tools whose calls do not add up.
const IDEMPOTENT: &[&str] =
    &["calculate", "check", "estimate", "get", "list", "preview", "quote", "search", "set", "update", "validate"];

pub fn uses_up(tool: &str, argument: &[&str], field: &[&str]) -> bool {
    let has = |path: &[&str], known: &[&str]| {
        path.iter()
            .flat_map(|name| words(name))
            .any(|word| known.contains(&word.trim_end_matches('s')) || known.contains(&&*word))
    };
    let verb = words(tool.rsplit("__").next().unwrap_or(tool)).into_iter().next().unwrap_or_default();
    (has(argument, AMOUNTS) || has(field, STOCKS)) && !has(field, CAPS) && !IDEMPOTENT.contains(&&*verb)
}

/// The words of a name in snake case or camel case, in lower case.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower) = (String::new(), false);
    for character in name.chars() {
        spaced.extend((follows_lower && character.is_uppercase()).then_some(' '));
        spaced.push(character.to_ascii_lowercase());
        follows_lower = character.is_lowercase();
    }
    spaced.split(|character: char| !character.is_alphabetic()).map(str::to_owned).collect()
}
