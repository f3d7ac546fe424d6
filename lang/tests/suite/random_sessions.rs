//! Random Datalog policies over history, and random graphs of events for them. Some values are absent or of the wrong
//! kind.

#![allow(dead_code)]

pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % end
    }

    pub fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }
}

pub const HEAD: &str = r#"
tool a(id?: json, n?: json, xs?: json)
tool b(id?: json, n?: json, xs?: json)
approval ops { user "u" }
allow call a, b
label l call a if has args.n, args.n > 2
label m call b
fact next("x", "y")  fact next("y", "z")
rule later(A, B) if next(A, B)
rule later(A, C) if next(A, B), later(B, C)
rule big(N) if N > 2
rule seen(Id, E, R) if returned(E, _, _, R), has R.id, Id = R.id
rule asked(Id) if called(_, "a", A), Id = A.id
rule listed(X) if called(_, _, A), X in A.xs
rule listed(X) if X in args.xs, X != "z"
rule hot(E) if labeled(E, "l")
rule hot(E) if edge(F, E), hot(F), author(F, W), author(E, W)
rule calm(E) if not labeled(E, "m")
rule above(E) if parent(E)
rule above(F) if above(E), edge(F, E), not labeled(E, "m")
"#;

/// Each speaks of an event `E#` and an object `X#`.
const STARTS: &[&str] = &[
    r#"called(E#, "a", X#)"#,
    r#"called(E#, _, X#)"#,
    r#"called(E#, T#, X#), T# in ["b", "c"]"#,
    r#"returned(E#, "a", _, X#)"#,
    r#"returned(E#, _, X#, _)"#,
    r#"failed(E#, _, X#, _)"#,
    r#"seen(_, E#, X#)"#,
    r#"seen(args.id, E#, X#)"#,
    r#"(called(E#, "a", X#) or returned(E#, "b", _, X#))"#,
];

const DETAILS: &[&str] = &[
    "X#.id == args.id",
    "X#.id == args.id",
    "K# = X#.id, later(K#, args.id)",
    "Z# = args.id, Z# in X#.xs",
    "I# in X#.xs, I# == args.id",
    "J# in args.xs, X#.id == J#",
    "X#.n > 1",
    "has X#.n",
    "big(X#.n)",
    "args.n <= X#.n",
    "X#.n + 1 < args.n",
    "X#.n != args.n",
    "ancestor(E#)",
    "ancestor(E#)",
    "parent(E#)",
    "above(E#)",
    "hot(E#)",
    "calm(E#)",
    r#"labeled(E#, "l")"#,
    r#"not labeled(E#, "host")"#,
    r#"(labeled(E#, "m") or X#.n == 1)"#,
    r#"approved(E#, "ops", _)"#,
    "author(E#, agent)",
    "happened(E#, W#), now - W# <= 1m",
    "happened(E#, W#), W# < now - 30s",
    r#"edge(F#, E#), labeled(F#, "m")"#,
    "not (edge(E#, G#), refused(G#, _))",
    r#"not (message(M#, "user", _), M# > E#)"#,
    r#"refused(Q#, _), Q# < E#"#,
    r#"role("r")"#,
];

const PLAIN: &[&str] = &[
    r#"tainted("l")"#,
    r#"not tainted("host")"#,
    r#"count { tainted(L#) } > 1"#,
    r#"Y# in ["m", "k"], tainted(Y#)"#,
    "asked(args.id)",
    "not asked(args.id)",
    "count { asked(_) } >= 2",
    "parent(P#), hot(P#)",
    "count { ancestor(_) } < 6",
    r#"ancestor(P#), not author(P#, agent), (refused(P#, _) or message(P#, _, "go"))"#,
    r#"S# = max M# { message(M#, "user", _) }, count { refused(Q#, _), Q# > S# } >= 1"#,
    "args.n > 1",
    "count { listed(_) } >= 3",
    "count { U# in args.xs, next(U#, _) } >= 2",
    r#"count { called(_, "a", A#), (U# in A#.xs or U# in args.xs) } >= 4"#,
];

fn about_an_event(dice: &mut Dice) -> String {
    let mut parts = vec![dice.pick(STARTS)];
    for _ in 0..dice.below(4) {
        let detail = dice.pick(DETAILS);
        parts.extend((!parts.contains(&detail)).then_some(detail));
    }
    parts.join(", ")
}

fn literal(dice: &mut Dice, helpers: &mut String) -> String {
    let (body, name) = (about_an_event(dice), format!("h{}", helpers.len()));
    let literal = match dice.below(16) {
        0..=2 => body,
        3 | 4 => format!("not ({body})"),
        5 => format!("count {{ {body} }} >= {}", 1 + dice.below(3)),
        6 => format!("sum X#.n {{ {body} }} > args.n"),
        7 => format!("V# = {} X# by E# {{ {body} }}, V#.n >= 2", dice.pick(&["latest", "first"])),
        8 => format!("{} X#.n {{ {body} }} <= args.n", dice.pick(&["min", "max"])),
        9 => format!("latest X#.id by X#.n {{ {body} }} == args.id"),
        10 | 11 => {
            *helpers += &format!("rule {name}(Id, N) if {body}, Id = X#.id, N = X#.n\n").replace('#', "");
            let uses = [
                "@(args.id, _)",
                "not @(args.id, _)",
                "@(args.id, N#), N# >= args.n",
                "sum N# { @(_, N#) } > 4",
                "@(D#, 2), next(D#, _)",
            ];
            dice.pick(&uses).replace('@', &name)
        }
        12 => {
            *helpers +=
                &format!("rule {name}(Id, V) if V = latest X# by E# {{ {body}, Id = X#.id }}\n").replace('#', "");
            dice.pick(&["@(args.id, V#), V#.n > 1", "not @(args.id, _)", "@(_, V#), V#.n == args.n"])
                .replace('@', &name)
        }
        _ => dice.pick(PLAIN).to_owned(),
    };
    literal.replace('#', &dice.below(1_000_000).to_string())
}

/// A statement with its helper rules, to follow [`HEAD`]. `number` keeps their names apart. It may fail to resolve.
pub fn statement(dice: &mut Dice, number: usize) -> String {
    let mut helpers = String::new();
    let literals: Vec<String> = (0..1 + dice.below(5) / 3).map(|_| literal(dice, &mut helpers)).collect();
    let condition = if dice.below(4) == 0 { format!("(({}))", literals.join(") or (")) } else { literals.join(", ") };
    let statement = match dice.below(12) {
        0 => format!("label k call a, b if {condition}"),
        1 => format!("limit call b to {} per {}", 1 + dice.below(4), dice.pick(&["minute", "session"])),
        2..=4 => format!("deny call a, b unless {condition}"),
        _ => format!("deny call a, b if {condition}"),
    };
    let named = |text: String| {
        (0..10).fold(text, |text, digit| text.replace(&format!("h{digit}"), &format!("h_{number}_{digit}")))
    };
    named(format!("{helpers}{statement}\n"))
}

#[derive(Debug)]
pub enum Kind {
    Message {
        role: &'static str,
        text: &'static str,
    },
    Call {
        tool: &'static str,
        args: String,
        is_approved: bool,
    },
    Refusal,
    /// The number of its call, and its JSON unless it failed.
    Result(usize, Option<String>),
}

#[derive(Debug)]
pub struct Step {
    pub kind: Kind,
    pub agent: &'static str,
    pub seconds: usize,
    pub after: Option<Vec<usize>>,
    pub labels: Vec<String>,
    pub roles: Vec<String>,
}

/// One value in `rarity` is at error.
pub fn object(dice: &mut Dice, rarity: usize) -> String {
    let mut field = |name: &str, usual: &[&'static str], odd: &[&'static str]| {
        let choices = if dice.below(rarity) == 0 { odd } else { usual };
        let value = dice.pick(choices);
        (!value.is_empty()).then(|| format!("\"{name}\": {value}"))
    };
    let fields = [
        field("id", &["\"x\"", "\"y\"", "\"z\""], &["", "7", "null"]),
        field("n", &["0", "1", "2", "3", "2.5"], &["", "\"3\""]),
        field("xs", &["[]", "[\"x\"]", "[\"y\", \"z\"]", "[\"x\", \"x\"]"], &["", "\"x\"", "[1]"]),
    ];
    format!("{{{}}}", fields.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

pub fn steps(dice: &mut Dice, count: usize, rarity: usize) -> Vec<Step> {
    let (mut open, mut seconds) = (Vec::new(), 100);
    let is_linear = dice.below(4) == 0;
    let step = |number: usize| {
        let kind = match dice.below(10) {
            0 => Kind::Message { role: dice.pick(&["user", "assistant"]), text: dice.pick(&["go", "stop"]) },
            1 => Kind::Refusal,
            2..=5 if !open.is_empty() => {
                Kind::Result(open.remove(dice.below(open.len())), (dice.below(5) > 0).then(|| object(dice, rarity)))
            }
            _ => {
                open.push(number);
                Kind::Call { tool: dice.pick(&["a", "b"]), args: object(dice, rarity), is_approved: dice.below(4) == 0 }
            }
        };
        // The clock sometimes goes back.
        seconds = (seconds + 10 * dice.below(5)).saturating_sub(10);
        let after = (!is_linear && dice.below(5) > 0)
            .then(|| (0..dice.below(3).min(number)).map(|_| dice.below(number)).collect());
        let mut some = |name: &str| Vec::from_iter((dice.below(6) == 0).then(|| name.to_owned()));
        Step { kind, labels: some("host"), roles: some("r"), agent: dice.pick(&["p", "q", "s"]), seconds, after }
    };
    (0..count).map(step).collect()
}
