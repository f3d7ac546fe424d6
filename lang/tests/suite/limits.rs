//! Input that would take unbounded work is refused, or denied, with its cause.

use polc_core::policy::Effect;
use polc_core::request::Http;
use polc_syntax::diagnostic::Code;
use polc_syntax::limits::URL_PATH_BYTES;
use polc_syntax::text::quote;

use crate::{decide, policy, resolve};

#[test]
fn a_policy_past_a_limit_is_refused() {
    let doubling: String = (1..40).map(|n| format!("let l{n} = [l{0}, l{0}]\n", n - 1)).collect();
    let chain: String = (1..200).map(|n| format!("rule r{n}(X) if r{}(X)\n", n - 1)).collect();
    for text in [
        format!("allow call a if {}1{} == 1", "(".repeat(10_000), ")".repeat(10_000)),
        format!("allow call a if {} role(\"a\")", "not ".repeat(10_000)),
        format!("allow call a if 1{} > 0", " + 1".repeat(20_000)),
        format!("allow read \"{}\"", "{a,b}".repeat(40)),
        format!("allow read \"{}\"", "a".repeat(10_000)),
        format!("let l0 = [\"a\"]\n{doubling} allow call l39"),
        format!("fact r0(1)\n{chain}"),
    ] {
        let diagnostics = resolve(&text).diagnostics;
        let names_the_limit =
            diagnostics.iter().any(|found| found.code == Code::TooLarge || found.message.contains("limit"));
        assert!(names_the_limit, "{}: {:?}", &text[..60], diagnostics.first());
    }
}

#[test]
fn a_spent_budget_denies() {
    let policy = policy(
        "tool t(v: json) allow call t deny call t if A in args.v, B in args.v, C in args.v, D in args.v, [A, B, C, D] == args.v",
    );
    let answer = |length: usize| decide(&policy, &format!("call t {{\"v\": {:?}}}", Vec::from_iter(0..length)));
    assert_eq!(answer(3).effect, Effect::Allow);
    assert!(answer(400).causes[0].error.as_ref().unwrap().message.contains("limit"));
}

#[test]
fn a_value_cannot_double_without_end() {
    let doubling: String = (1..60).map(|n| format!(", V{n} = V{0} + V{0}", n - 1)).collect();
    let answer = decide(&policy(&format!("allow call t if V0 = agent{doubling}")), "call t");
    assert!(answer.causes[0].error.is_some());
}

#[test]
fn a_command_line_too_intricate_to_parse_could_be_any_command() {
    // The program gives its worker a large stack too.
    std::thread::Builder::new().stack_size(64 << 20).spawn(nest_every_opener).unwrap().join().unwrap();
}

fn nest_every_opener() {
    let policy = policy("allow run \"**\" deny run \"rm **\"");
    let effect = |line: &str| decide(&policy, &format!("run {}", quote(line))).effect;
    assert_eq!(effect("echo $(echo $(echo a))"), Effect::Allow);
    for opener in [
        "(",
        "$(",
        "$((",
        "${a:-",
        "{ ",
        "\"$(",
        "if ",
        "[[ ( ",
        "$(')' ",
        "$((')' ",
        "@(",
        "a=(",
        "<(",
        "case a in (a) ",
        "! ",
    ] {
        for depth in [7, 30, 200, 20_000] {
            assert_eq!(effect(&format!("{}rm a", opener.repeat(depth))), Effect::Deny, "{opener} {depth}");
            assert_eq!(
                effect(&format!("{}rm a{}; rm a", opener.repeat(depth), ")".repeat(depth))),
                Effect::Deny,
                "{opener} {depth}"
            );
        }
    }
}

#[test]
fn a_command_line_with_too_many_parts_could_be_any_command() {
    let policy = policy("allow run \"**\" allow write \".\" deny run \"rm **\"");
    let effect = |line: String| decide(&policy, &format!("run {}", quote(&line))).effect;
    let lines = |count: usize| {
        [
            format!("{}a", "env ".repeat(count)),
            format!("sh -c '{}'", "a \"$b\";".repeat(count)),
            format!("cd {} && :{}", "a".repeat(10 * count), " >a".repeat(count)),
        ]
    };
    assert_eq!(lines(5).map(effect), [Effect::Allow; 3]);
    assert_eq!(lines(10_000).map(effect), [Effect::Deny; 3]);
}

#[test]
fn copies_of_a_query_count_as_work() {
    let policy = policy("allow http \"https://a.example\" if len(query) > 0");
    let answer = |names: usize, repeats: usize| {
        let query: String = (0..names).map(|name| format!("a{name}=1&")).collect();
        decide(&policy, &format!("http GET \"https://a.example/?A=1&A=1&{query}{}\"", "z=1&".repeat(repeats)))
    };
    assert_eq!([answer(3, 500).effect, answer(11_000, 1).effect], [Effect::Allow; 2]);
    assert!(answer(11_000, 500).causes[0].error.is_some());
}

#[test]
fn a_path_past_the_limit_is_refused() {
    let parse = |length: usize| Http::parse("GET", &format!("https://a.example{}", "/".repeat(length)));
    assert!(parse(URL_PATH_BYTES).is_ok());
    assert!(parse(URL_PATH_BYTES + 1).unwrap_err().to_string().contains("limit"));
}

#[test]
fn a_flood_of_mistakes_is_cut_short() {
    let resolution = resolve(&(0..1_000).map(|n| format!("allow read name{n}\n")).collect::<String>());
    assert!(resolution.policy.is_none() && (100..300).contains(&resolution.diagnostics.len()));
}
