//! An index may offer too much, but must never leave out a statement that can match.

use std::collections::BTreeSet;
use std::sync::Arc;

use polc_core::eval::{Answer, CauseKind, Context, HistoryEvent, Session};
use polc_core::policy::{Effect, Policy, RuleId, Scope, Verb};
use polc_core::request::Request;
use polc_monitor::Engine;
use polc_solver::{Model, Source};
use polc_syntax::text::quote;

use crate::{decide, policy};

struct Family {
    verbs: &'static [Verb],
    selectors: &'static [&'static str],
    requests: &'static [&'static str],
}

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    Family {
        verbs: &[Verb::Read],
        selectors: &[
            r#"read "/""#, r#"read "/a/""#, r#"read "/a//b/.""#, r#"read "/ab""#, r#"read "/a*""#, r#"read "/**/b""#,
            r#"read "/{a,é}/b""#, r#"read "/A""#, r#"read "/a" except "/a/b""#, r#"read "~""#, r#"read "/[a]/?""#,
        ],
        requests: &[
            r#"read "/""#, r#"read "/a""#, r#"read "/a/""#, r#"read "/a/b/c""#, r#"read "/ab/../a/b""#, r#"read "/ab""#,
            r#"read "/é/b""#, r#"read "/A/b""#, r#"read "~/b""#,
        ],
    },
    Family {
        verbs: &[Verb::Connect, Verb::Http],
        selectors: &[
            r#"connect "A.Example.""#, r#"connect "*.example""#, r#"connect "**.a.example""#, r#"connect "*a.example""#,
            r#"connect "a.*""#, r#"connect "{a,b}.example""#, r#"connect "bücher.example""#, r#"connect "**""#,
            r#"connect "localhost""#, r#"connect "127.0.0.0/8""#, r#"connect "192.0.2.0/23""#, r#"connect "192.0.2.7""#,
            r#"connect "[::/0]""#, r#"connect "[::ffff:192.0.2.0/120]""#, r#"http "https://a.example""#,
            r#"http GET "https://a.example/x/**""#, r#"http "https://a.example/%78/y""#, r#"http "https://a.example/%40z""#,
            r#"http "https://*.example/x/*""#, r#"http "https://192.0.2.7/x/y""#, r#"http "https://a.example/é""#,
            r#"http "https://a.example/x/**" except "https://a.example/x/y""#,
        ],
        requests: &[
            r#"connect "a.EXAMPLE.""#, r#"connect "b.a.example""#, r#"connect "BÜCHER.example""#, r#"connect "localhost""#,
            r#"connect "0.0.0.0""#, r#"connect "192.0.3.1""#, r#"connect "[::ffff:c000:207]""#, r#"connect "[2001:db8::1]""#,
            r#"connect "b.example" at "192.0.2.7""#, r#"http GET "https://A.example.""#, r#"http GET "https://a.example/x""#,
            r#"http GET "https://a.example/x%2Fy""#, r#"http GET "https://a.example//x/y""#,
            r#"http GET "https://a.example/w/../x;p/y""#, r#"http GET "https://a.example/@z""#,
            r#"http GET "https://a.example/%c3%a9""#, r#"http GET "https://a.example/x/y" at "192.0.2.7""#,
            r#"http GET "https://192.0.2.7/x/y""#,
        ],
    },
    Family {
        verbs: &[Verb::Run],
        selectors: &[r#"run "git""#, r#"run "git **""#, r#"run "git push **""#, r#"run "gi* **""#, r#"run "** push""#],
        requests: &[
            r#"run "git""#, r#"run "git push""#, r#"run "A=1 sudo /bin/git -C . push""#, r#"run "sh -c 'git push'""#,
            r#"run "git $X""#,
        ],
    },
    Family {
        verbs: &[Verb::Call],
        selectors: &["call a", "call ab", r#"call "a*""#, r#"call "*b""#, r#"call "{a,é}""#, r#"call "*" except a"#],
        requests: &["call a", "call ab", r#"call "é""#, r#"call "A""#],
    },
    Family {
        verbs: &[Verb::Listen, Verb::Syscall, Verb::Capability],
        selectors: &[
            "listen 15-16", "listen 16", "listen 1-65535", "syscall read", r#"syscall "*read*""#, "syscall @default",
            "capability CHOWN", r#"capability "*""#,
        ],
        requests: &["listen 15", "listen 16", "syscall read", "syscall pread64", "syscall ptrace", "capability CHOWN"],
    },
];

/// The rules that apply.
fn rules(answer: &Answer) -> BTreeSet<RuleId> {
    answer
        .causes
        .iter()
        .filter_map(|cause| if let CauseKind::Rule(rule) = cause.kind { Some(rule) } else { None })
        .collect()
}

/// The plain session has no index. Gives the rules that apply under it to each request.
#[track_caller]
fn the_monitor_misses_none(policy: Policy, requests: &[&str]) -> Vec<BTreeSet<RuleId>> {
    let engine = Arc::new(Engine::new(policy));
    let (fast, context) = (polc_monitor::Session::new(engine.clone()), Context::new(Scope::default()));
    let applied = |request: &&str| {
        let plain = decide(&engine.policy, request);
        let answer = fast.decide(&Request::parse(request, &engine.policy.anchors).unwrap(), &context);
        assert_eq!((answer.effect, rules(&answer)), (plain.effect, rules(&plain)), "{request}");
        rules(&plain)
    };
    requests.iter().map(applied).collect()
}

/// Any two rules that apply to one request must be in each other's views.
#[track_caller]
fn the_analysis_misses_none(policy: &Policy, verb: Verb, together: &BTreeSet<RuleId>) {
    let model = Model::new(policy);
    for rule in together {
        let beside: BTreeSet<Source> = model.sources_beside(verb, &policy.rules[*rule].selector.patterns[0]).collect();
        let missed = together.iter().find(|other| !beside.contains(&Source::Rule(**other)));
        assert_eq!(missed, None, "beside rule {rule:?} of {together:?}");
    }
}

#[test]
fn no_spelling_of_a_target_or_a_request_hides_a_rule() {
    for Family { verbs, selectors, requests } in FAMILIES {
        let lines =
            |effect: &str| selectors.iter().map(|selector| format!("{effect} {selector}\n")).collect::<String>();
        let [grants, denials] =
            ["allow", "deny"].map(|effect| the_monitor_misses_none(policy(&lines(effect)), requests));
        assert_eq!(BTreeSet::from_iter(denials.iter().flatten()).len(), selectors.len(), "each matches something");

        let both = policy(&(lines("allow") + &lines("deny")));
        for (index, text) in requests.iter().enumerate() {
            let request = Request::parse(text, &both.anchors).unwrap();
            assert!(verbs.contains(&request.verb()));
            // Rules that meet different readings of a request need not meet each other.
            let holds = |rule: &RuleId| match request.verb() {
                Verb::Run => !text.contains('$'),
                verb => both.rules[*rule].selector.region(verb).contains(&request.point()),
            };
            let applied = grants[index]
                .iter()
                .copied()
                .chain(denials[index].iter().map(|rule| RuleId::from(selectors.len() + rule.index())));
            the_analysis_misses_none(&both, request.verb(), &applied.filter(holds).collect());
        }
    }
}

#[test]
fn no_text_in_an_argument_hides_one_of_many_rules_on_a_tool() {
    let texts = ["", "a", "A", "ab", "ba", "aba", "é", "aé", "éa", "ÿ", "a\0", "\0a", "a.", "a/"];
    let others = [
        r#"t if args.s like "{a,b}*""#,
        r#"t if args.s like "*{a,b}""#,
        r#"t if args.s like "a*", args.s like "*a""#,
        r#"t if args.s != "a""#,
        r#"t unless args.s == "a""#,
        r#"t if (args.s == "a" or args.s == "ab")"#,
        r#"t if args.s in ["a", "ba", "é", "a"]"#,
        r#"t if args.s in ["", "ab"], args.s like "a*""#,
        r#"t if args.s in ["aba", null]"#,
        r#"t if not args.s in ["a", "ab"]"#,
        r#"t if args.other == "x""#,
        r#"t if has args.maybe, args.maybe == "a""#,
        r#"t, u if args.s == "ab""#,
        r#""t*" if args.s == "ba""#,
        "t",
    ];
    for (before, after) in [("", "*"), ("*", "")] {
        let sifted = texts.iter().flat_map(|text| {
            let pattern = quote(&format!("{before}{text}{after}"));
            [format!("t if args.s == {}", quote(text)), format!("t if args.s like {pattern}")]
        });
        let denials: String = sifted.chain(others.map(str::to_owned)).map(|it| format!("deny call {it}\n")).collect();
        let text = format!("tool t(s: string, other: string, maybe?: string) tool u(s: string)\n{denials}");
        let calls = texts.map(|text| format!(r#"call t {{"s": {}, "other": "x", "maybe": "a"}}"#, quote(text)));
        let mismatches = [r#"call t {"other": "x"}"#, r#"call t {"s": 1, "other": "x"}"#];
        let requests: Vec<&str> = calls.iter().map(String::as_str).chain(mismatches).collect();
        let analysed = policy(&text);
        let applied = the_monitor_misses_none(policy(&text), &requests);
        assert_eq!(BTreeSet::from_iter(applied.iter().flatten()).len(), analysed.rules.len());
        for together in applied.iter() {
            the_analysis_misses_none(&analysed, Verb::Call, together);
        }
    }
}

#[test]
fn no_spelling_of_a_number_hides_one_of_many_rules_on_a_tool() {
    let numbers = ["0", "1", "1.0", "-1", "10", "11", "21", "0.1", "0.10", "1.5", "100", "12345678901234567890123"];
    let others = [
        "t if args.n in [1, 21.0, 0.1]",
        "t if args.n in [10, null]",
        "t if args.n in [1 / 3, 3 / 2]",
        "t if not args.n in [1, 10]",
        "t if args.n != 1",
        "t if args.n >= 10",
        "t if args.n > 0, args.n in [-1, 11]",
        "t if args.any == 1",
        "t if args.any in [1, 2]",
        "t if args.maybe in [1, 2]",
        "t, u if args.n == 100",
        "t",
    ];
    let sifted = numbers.iter().flat_map(|n| [format!("t if args.n == {n}"), format!("t if args.n in [{n}, 7]")]);
    let denials: String = sifted.chain(others.map(str::to_owned)).map(|it| format!("deny call {it}\n")).collect();
    let text = format!("tool t(n: number, any: json, maybe?: int) tool u(n: int)\n{denials}");
    let values = numbers.iter().chain(&["7", "1e1", "10e-1", "-0.0", "2", "\"1\"", "null"]);
    let calls = values.flat_map(|n| {
        [r#""any": 1, "maybe": 2"#, r#""any": "1""#].map(|rest| format!(r#"call t {{"n": {n}, {rest}}}"#))
    });
    let (calls, analysed) = (Vec::from_iter(calls), policy(&text));
    let applied = the_monitor_misses_none(policy(&text), &Vec::from_iter(calls.iter().map(String::as_str)));
    assert_eq!(BTreeSet::from_iter(applied.iter().flatten()).len(), analysed.rules.len());
    for together in applied.iter() {
        the_analysis_misses_none(&analysed, Verb::Call, together);
    }
}

#[test]
fn numbers_and_lists_tell_rules_apart() {
    let tests: [fn(usize) -> String; 3] = [
        |n| format!("args.n == {n}"),
        |n| format!("args.n in [{n}, {n}.5]"),
        |n| format!(r#"args.s in ["d{n}", "d{n}-eu"], args.n > 0"#),
    ];
    for test in tests {
        let grants: String = (0..30).map(|n| format!("allow call t if {}\n", test(n))).collect();
        let policy = policy(&format!("tool t(n: number, s: string)\n{grants}"));
        let model = Model::new(&policy);
        for rule in policy.rules.iter() {
            assert_eq!(model.sources_beside(Verb::Call, &rule.selector.patterns[0]).count(), 1, "{}", test(0));
        }
    }
}

/// Under `==`, values of two kinds are an error. A lookup that took that for a miss would let `"1"` slip past `1`.
#[test]
fn history_is_looked_up_by_values_of_any_kind() {
    let engine = Arc::new(Engine::new(policy(
        r#"tool t(a?: json, b?: json)  allow call t
        deny call t if called(_, "t", A), A.a == args.a, A.b == args.b"#,
    )));
    let call = |a: &str, b: &str| {
        let fields = [("a", a), ("b", b)].into_iter().filter(|(_, value)| !value.is_empty());
        let fields: Vec<String> = fields.map(|(name, value)| format!("\"{name}\": {value}")).collect();
        Request::parse(&format!("call t {{{}}}", fields.join(", ")), &engine.policy.anchors).unwrap()
    };
    let values = ["1", "1.0", "2", "\"1\"", "null", ""];
    let calls: Vec<Request> = values.iter().flat_map(|a| values.map(|b| call(a, b))).collect();
    let gist = |answer: Answer| (answer.effect, answer.causes[0].error.is_some());
    let mut seen = BTreeSet::new();
    for (first, second) in calls.iter().zip(calls.iter().cycle().step_by(7)).step_by(2) {
        let (mut plain, mut fast) =
            (Session::new(&engine.policy, Scope::default()), polc_monitor::Session::new(engine.clone()));
        for earlier in [first, second] {
            plain.enter(HistoryEvent::Request(earlier, &[]));
            fast.enter(HistoryEvent::Request(earlier, &[]), &plain.context);
        }
        for request in &calls {
            let expected = gist(plain.decide(request));
            assert_eq!(gist(fast.decide(request, &plain.context)), expected, "{request} after {first} and {second}");
            seen.insert(expected);
        }
    }
    assert_eq!(seen.len(), 3, "true, false and error must all occur");

    // Past so many rows, a lookup that lacks one of its values stops scanning, and says that it cannot tell.
    let (mut fast, context) = (polc_monitor::Session::new(engine.clone()), Context::new(Scope::default()));
    for number in 0..=256 {
        assert_eq!(gist(fast.decide(&call("-1", "\"1\""), &context)), (Effect::Allow, false), "after {number}");
        fast.enter(HistoryEvent::Request(&call(&number.to_string(), "1"), &[]), &context);
    }
    assert_eq!(gist(fast.decide(&call("256", "\"1\""), &context)), (Effect::Deny, true));
    assert_eq!(gist(fast.decide(&call("-1", "1"), &context)), (Effect::Allow, false));
}
