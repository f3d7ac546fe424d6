//! Random small policies on payments, with assertions on them and edits to them.

use crate::random_sessions::Dice;

pub const HEAD: &str = r#"tool get(id: string)
tool pay(id: string, n: int)
tool note(n?: json)
tool save(id: string) does write "/d/" + args.id
approval ops { user "u" }
rule seen(Id, E, R) if returned(E, "get", A, R), Id = A.id
rule order(Id, R) if R = latest V by E { seen(Id, E, V) }
rule paid(Id, S) if S = sum A.n { called(_, "pay", A), Id = A.id }
"#;

/// Conditions on history alone. `K` is a small number, `~` a comparison, and `#` keeps variables apart.
const ON_HISTORY: &[&str] = &[
    r#"called(_, "TOOL", _)"#,
    r#"not called(_, "TOOL", _)"#,
    r#"count { called(_, "TOOL", _) } ~ K"#,
    r#"count { called(_, "pay", _) } ~ count { returned(_, "get", _, _) }"#,
    r#"sum A#.n { called(_, "pay", A#) } ~ K"#,
    r#"sum A#.n { returned(_, "pay", A#, _) } ~ K"#,
    r#"sum A#.n { called(_, "note", A#) } ~ K"#,
    r#"max A#.n { called(_, "pay", A#) } ~ K"#,
    r#"not (called(_, "pay", A#), A#.n ~ K)"#,
    r#"not (called(_, "pay", B#), paid(B#.id, S#), S# ~ K)"#,
    r#"returned(_, "get", _, R#), R#.n ~ K"#,
    r#"first R#.n by E# { seen(_, E#, R#) } ~ K"#,
    r#"not failed(_, "TOOL", _, _)"#,
    r#"not (called(E#, "pay", _), not (called(F#, "TOOL", _), F# < E#))"#,
    r#"not (called(E#, "pay", A#), not (seen(A#.id, F#, _), F# < E#))"#,
    r#"not (called(E#, "pay", A#), A#.n ~ K, not approved(E#, "ops", _))"#,
    r#"not (called(E#, "pay", A#), called(F#, "pay", B#), E# < F#, A#.id == B#.id)"#,
    r#"approved(_, "ops", _)"#,
    r#"count { approved(_, "ops", _) } ~ K"#,
    r#"count { refused(_, _) } ~ K"#,
    r#"message(_, "user", "yes")"#,
    r#"message(M#, "user", _), not (called(E#, "pay", _), E# > M#)"#,
    r#"count { called(E#, "pay", _), happened(E#, T#), now - T# < 1h } ~ K"#,
    r#"not labeled(_, "big")"#,
];

/// Conditions on a call of `pay`.
const ON_PAYMENTS: &[&str] = &[
    "args.n ~ K",
    "args.n ~ K",
    "args.n > 0",
    r#"args.id == "x""#,
    r#"args.n + sum A#.n { called(_, "pay", A#) } ~ K"#,
    r#"args.n > 0, args.n + sum A#.n { called(_, "pay", A#) } <= K"#,
    r#"args.n + sum A#.n { called(_, "pay", A#), A#.id == args.id } ~ K"#,
    "seen(args.id, _, _)",
    "seen(args.id, _, R#), args.n ~ R#.n",
    "order(args.id, R#), args.n ~ R#.n",
    "order(args.id, R#), has R#.n, R#.n ~ K",
    "paid(args.id, S#), S# ~ K",
    r#"not (called(_, "pay", A#), A#.id == args.id)"#,
    r#"called(_, "note", A#), A#.n ~ args.n"#,
    r#"tainted("big")"#,
];

const GRANTS: &[&str] = &[
    "allow call pay",
    "allow call pay if PAYMENT",
    "allow call pay if PAYMENT",
    "allow call pay if PAYMENT with approval by ops",
];

const STATEMENTS: &[&str] = &[
    "deny call pay if PAYMENT",
    "deny call pay unless PAYMENT",
    "deny call pay unless PAYMENT",
    "ask call pay if PAYMENT by ops",
    "allow call pay if PAYMENT",
    "deny call TOOL if HISTORY",
    "deny call TOOL unless HISTORY",
    "ask call TOOL by ops",
    "deny call note if args.n ~ K",
    r#"deny call get if args.id == "y""#,
    "limit call TOOL to K per session",
    "limit call pay, get to K per hour",
    "limit write \"/d\" to K per session",
    "label big call pay if args.n ~ K",
    "label big call note if args.n ~ K",
    r#"label big write "/d/x""#,
    r#"ask write "/d/x" by ops"#,
    r#"deny write "/d/y" if HISTORY"#,
];

const ASSERTIONS: &[&str] = &[
    "assert never call pay if PAYMENT",
    "assert never call TOOL if HISTORY",
    "assert gated call pay if PAYMENT",
    "assert always call pay if PAYMENT",
    "assert always call TOOL if HISTORY",
    "assert possible call pay if PAYMENT",
    "assert possible call TOOL if HISTORY",
    "assert invariant HISTORY",
    "assert invariant HISTORY",
    "assert invariant ((HISTORY) or (HISTORY))",
];

const COMPARISONS: &[&str] = &["<", "<=", "<=", ">", ">", ">=", "==", "!="];
const NUMBERS: &[&str] = &["0", "1", "2", "3"];
const TOOLS: &[&str] = &["get", "pay", "pay", "note", "save"];

fn filled(dice: &mut Dice, template: &str) -> String {
    let mut text = template.replace('#', &dice.below(1_000_000).to_string());
    for (hole, choices) in [("TOOL", TOOLS), ("~", COMPARISONS), ("K", NUMBERS)] {
        while text.contains(hole) {
            text = text.replacen(hole, dice.pick(choices), 1);
        }
    }
    while text.contains("PAYMENT") {
        let condition = match dice.below(6) {
            0 => "HISTORY",
            1 => "PAYMENT, PAYMENT",
            2 => "not (PAYMENT)",
            _ => dice.pick(ON_PAYMENTS),
        };
        text = text.replacen("PAYMENT", &filled(dice, condition), 1);
    }
    while text.contains("HISTORY") {
        let condition = dice.pick(ON_HISTORY);
        text = text.replacen("HISTORY", &filled(dice, condition), 1);
    }
    text
}

fn one_of(dice: &mut Dice, templates: &[&str]) -> String {
    let template = dice.pick(templates);
    filled(dice, template)
}

/// The statements that follow [`HEAD`].
pub fn statements(dice: &mut Dice) -> Vec<String> {
    let always = ["allow call get, note, save", r#"allow write "/d""#, r#"label big write "/e""#].map(str::to_owned);
    let grant = one_of(dice, GRANTS);
    always.into_iter().chain([grant]).chain((0..dice.below(4)).map(|_| one_of(dice, STATEMENTS))).collect()
}

pub fn assertion(dice: &mut Dice) -> String {
    one_of(dice, ASSERTIONS)
}

/// With a statement dropped or added, or with one word changed.
pub fn edited(dice: &mut Dice, statements: &[String]) -> Vec<String> {
    let mut edited = statements.to_vec();
    let index = 3 + dice.below(statements.len() - 3);
    let mut words: Vec<&str> = statements[index].split(' ').collect();
    let alike = [COMPARISONS, NUMBERS, &["if", "unless"], &["first", "latest"], &["max", "min", "sum"]];
    let changeable =
        words.iter().enumerate().filter_map(|(at, word)| Some((at, *alike.iter().find(|it| it.contains(word))?)));
    let changeable = Vec::from_iter(changeable);
    match dice.below(5) {
        0 => drop(edited.remove(index)),
        1..=3 if !changeable.is_empty() => {
            let (at, others) = changeable[dice.below(changeable.len())];
            words[at] = dice.pick(others);
            edited[index] = words.join(" ");
        }
        _ => edited.push(one_of(dice, STATEMENTS)),
    }
    edited
}

pub fn shuffle<T>(dice: &mut Dice, items: &mut [T]) {
    for end in (1..items.len()).rev() {
        items.swap(end, dice.below(end + 1));
    }
}
