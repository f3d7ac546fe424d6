//! Random conditions that compute: arithmetic, texts, lists, times and aggregates. Some operands are of the wrong kind.

use super::random_sessions::{self, Dice};

/// The declarations of [`random_sessions::HEAD`], with further arguments, facts and helper rules.
pub fn head() -> String {
    let tools = random_sessions::HEAD.replace("xs?: json", "xs?: json, s?: string, t?: json, ns?: json, o?: json");
    tools
        + r#"
fact price("x", 1)  fact price("y", 2.5)  fact price("y", 3)
rule amount(Id, N) if called(_, _, A), Id = A.id, N = A.n
rule each(Id, N) if called(_, "a", A), Id = A.id, N in A.ns
rule each("z", N) if price(_, N)
rule total(Id, S) if S = sum A.n { called(_, _, A), Id = A.id }
rule newest(Id, R) if R = latest V by E { returned(E, _, A, V), Id = A.id }
rule same(X, X) if X in args.ns
"#
}

/// An object of [`random_sessions::object`], with the further arguments. One value in `rarity` is at error.
pub fn extended(dice: &mut Dice, object: &str, rarity: usize) -> String {
    let fields: [(&str, &[&str], &[&str]); 4] = [
        ("s", &[r#""x""#, r#""X""#, r#""xy""#, r#""""#, r#""İ*""#, r#""/a/../b""#, r#""/a/b""#], &["", "null", "1"]),
        ("t", &[r#""1970-01-01T00:01:40Z""#, r#""1970-01-01T00:02:00.5Z""#], &["", r#""soon""#, "0"]),
        ("ns", &["[]", "[1]", "[2, 2]", "[3, 0, -1]"], &["", "2", r#"[1, "x"]"#, "[null]", "[[1]]", "[true]"]),
        ("o", &["{}", r#"{"x": 1}"#, r#"{"x": 2, "y": 2}"#], &["", "null", "true", r#"{"x": "y"}"#, "[1]"]),
    ];
    let mut parts = Vec::from_iter(Some(object[1..object.len() - 1].to_owned()).filter(|it| !it.is_empty()));
    for (name, usual, odd) in fields {
        let choices = if dice.below(rarity) == 0 { odd } else { usual };
        parts.extend(Some(dice.pick(choices)).filter(|it| !it.is_empty()).map(|it| format!("\"{name}\": {it}")));
    }
    format!("{{{}}}", parts.join(", "))
}

/// A grammar: each `<name>` stands for one of its productions. The first few of each do not recur. `@` is an object that is
/// in scope, `$` the object that the production itself binds, and `#` a number that keeps its variables apart.
#[rustfmt::skip]
const GRAMMAR: &[(&str, usize, &[&str])] = &[
    ("number", 7, &[
        "@.n", "@.n", "0", "1", "2", "2.5", "-1",
        "(<number> + <number>)", "(<number> - <number>)", "(<number> * <number>)", "(<number> / <number>)",
        "(<number> & <number>)", "-(<number>)", "len(<text>)", "len(<numbers>)", "len(@.o)", "len(@)", "min(<numbers>)",
        "max(<numbers>)", "min(<number>, <number>)", "max(<number>, <number>)", "@.ns[<number>]", "@.o[<text>]",
        "[1, 2, 3][<number>]", "(<duration> / <duration>)", "<any>",
    ]),
    ("text", 6, &[
        "@.id", "@.s", "@.s", r#""x""#, r#""xy""#, "agent",
        "lower(<text>)", "(<text> + <text>)", "@.xs[<number>]", "keys(@.o)[<number>]", "max(<texts>)",
        "min(<text>, <text>)", "<any>",
    ]),
    ("numbers", 3, &["@.ns", "@.ns", "[1, 2]", "[<number>, <number>]", "<any>"]),
    ("texts", 4, &["@.xs", r#"["x", "y"]"#, "keys(@.o)", "keys(@)", "[<text>, <text>]", "<any>"]),
    ("time", 2, &["now", "time(@.t)", "(<time> + <duration>)", "(<time> - <duration>)", "max(<time>, <time>)"]),
    ("duration", 3, &[
        "30s", "1m", "0s",
        "(<time> - <time>)", "(<time> - <time>)", "(<duration> * <number>)", "(<duration> / <number>)",
        "(<duration> + <duration>)", "-(<duration>)", "@.n",
    ]),
    ("any", 5, &["@.n", "@.id", "@.o", "@.ns", "@.ns[0]"]),
    ("order", 6, &["==", "!=", "<", "<=", ">", ">="]),
    ("equality", 2, &["==", "!="]),
    ("in", 2, &["in", "not in"]),
    ("extreme", 2, &["min", "max"]),
    ("choice", 2, &["first", "latest"]),
    ("event", 4, &[
        "called(E#, _, $)", r#"called(E#, "a", $)"#, "returned(E#, _, _, $)", r#"returned(E#, "b", $, _)"#,
        r#"(called(E#, "a", $) or returned(E#, _, _, $))"#, r#"(called(E#, _, $) or called(E#, "b", $))"#,
    ]),
    ("test", 12, &[
        "<number> <order> <number>", "<number> <order> <number>", "<text> <order> <text>", "<time> <order> <time>",
        "<duration> <order> <duration>", "<number> <in> <numbers>", "<text> <in> <texts>", "<any> <equality> <any>",
        "has @.o.x", r#"<text> like "x*""#, "<any> <equality> null", "<duration> <order> @.n",
        "<numbers> <equality> <numbers>", "<any> <order> <any>", "@.o <equality> args.o", "@.o == true",
        "<any> <in> [1, null]", "null <in> <numbers>", "<duration> <in> <numbers>", "has @.o[<text>]",
        "not has @.ns[<number>]", "has @.s", r#"<text> matches "\\bx.?""#, r#"<text> like <text> + "*""#,
        r#"<text> under "/a""#, "<text> under <text>",
        "not (<test>, <test>)", "((<test>) or (<test>))", "not (<test>)",
        "V# = <number>, V# <order> <number>", "(V# = <number> or V# = <number>), V# > 1",
        "V# in <numbers>, V# <order> <number>", "not (V# in <texts>, V# <order> <text>)",
        "price(<text>, V#), V# <order> <number>", "not price(<text>, <number>)", "amount(<text>, <number>)",
        "not amount(_, null)", "same(<number>, _)", "later(<text>, <text>)", "total(<text>, V#), V# <order> <number>",
        "asked(K#), total(K#, V#), V# > 2", "newest(<text>, V#), V#.n <order> <number>",
        "<event>, <test>", "not (<event>, <test>)", "count { <event>, <test> } <order> <number>",
        "sum <number> { <event>, $.n != 1 } <order> <number>",
        "sum V# { <event>, V# = <number>, <test> } <order> <number>",
        "sum V# { <event>, V# in $.ns } <order> <number>", "sum V# { V# in <numbers> } <order> <number>",
        "sum V# { <event>, $.n > 0, V# = <duration> } <order> <duration>",
        "sum now - T# { <event>, $.n > 0, happened(E#, T#) } <order> <duration>",
        "count { V# in <texts>, price(V#, _) } <order> <number>", "count { <text> in <texts> } <order> <number>",
        "count { amount(_, V#), V# <order> <number> } >= 2", "sum V# { each(<text>, V#) } <order> <number>",
        "sum V# { amount(_, V#) } <order> <number>", "count { same(_, _) } <order> <number>",
        "count { (V# in <numbers> or price(_, V#)) } <order> 4",
        r#"count { (called(_, "a", _) or message(_, _, _) or refused(_, _)) } <order> <number>"#,
        r#"count { approved(_, _, _) } <order> <number>"#, "count { labeled(_, _) } <order> 3",
        "<extreme> V# { <event>, V# = <number> } <order> <number>",
        "<extreme> V# { <event>, V# = <text> } <order> <text>", "<extreme> V# { each(_, V#) } <order> <number>",
        "<choice> $.n by E# { <event>, <test> } <order> <number>",
        "<choice> $.id by K# { <event>, K# = <number> } <order> <text>",
        "<choice> $.n by T# { <event>, happened(E#, T#) } <order> <number>",
        "C# = max $.n { <event>, K# = $.id }, C# >= 2, K# <order> <text>",
    ]),
];

fn expanded(dice: &mut Dice, name: &str, depth: usize, objects: &[String], number: usize) -> String {
    let (_, plain, productions) = GRAMMAR.iter().find(|it| it.0 == name).unwrap();
    let production = dice.pick(if depth == 0 { &productions[..*plain] } else { productions });
    let number = if name == "test" { dice.below(1_000_000) } else { number };
    let mut objects = objects.to_vec();
    objects.extend(production.contains("<event>").then(|| format!("X{number}")));
    let mut text = String::new();
    let mut rest = production;
    while let Some(next) = rest.chars().next() {
        let symbol = rest.strip_prefix('<').and_then(|it| it.split_once('>'));
        if let Some((symbol, after)) = symbol.filter(|(symbol, _)| GRAMMAR.iter().any(|it| it.0 == *symbol)) {
            let depth = if symbol == "test" { depth.saturating_sub(1) } else { dice.below(depth + 1).min(2) };
            let depth = if name == "test" { depth } else { depth.saturating_sub(1) };
            // What follows the braces cannot read the object within them.
            let known = &objects[..objects.len() - usize::from(production.contains("<event>") && text.contains(" } "))];
            text += &expanded(dice, symbol, depth, known, number);
            rest = after;
            continue;
        }
        match next {
            '@' => text += &objects[dice.below(objects.len() + 1).min(objects.len() - 1)],
            '$' => text += &format!("X{number}"),
            '#' => text += &number.to_string(),
            _ => text.push(next),
        }
        rest = &rest[next.len_utf8()..];
    }
    text
}

/// A statement to follow [`head`]. It may fail to resolve.
pub fn statement(dice: &mut Dice) -> String {
    let depth = 1 + dice.below(3);
    format!("deny call a, b if {}\n", expanded(dice, "test", depth, &["args".to_owned()], 0))
}
