//! Random policies over a few patterns and literals, with a request for every case that those can tell apart.

use polc_core::eval::Session;
use polc_core::policy::Effect;
use polc_core::request::Request;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::resolved;

type Words = &'static [&'static str];

#[derive(Clone)]
pub struct Alphabet {
    pub declarations: &'static str,
    /// Grants all the requests.
    pub everything: &'static str,
    /// A verb, its patterns, and literals for its guards.
    pub selectors: Vec<(&'static str, Words, Words)>,
    pub requests: Vec<String>,
    /// Whether a role and a taint bear on the answers.
    pub has_history: bool,
}

const BLOCKS: [&str; 3] = ["", "task k", "tool w()"];

#[derive(Clone, Debug)]
pub struct Statement {
    pub block: usize,
    pub keyword: &'static str,
    pub verb: &'static str,
    pub pattern: &'static str,
    pub except: Option<&'static str>,
    pub is_unless: bool,
    pub literals: Vec<&'static str>,
    pub with_approval: bool,
}

impl Statement {
    /// The same requests under another keyword.
    pub fn as_a(&self, keyword: &'static str) -> Self {
        Self { keyword, with_approval: false, ..self.clone() }
    }

    pub fn unguarded(&self) -> Self {
        Self { literals: Vec::new(), ..self.clone() }
    }

    fn text(&self) -> String {
        let except = self.except.map(|except| format!(" except \"{except}\"")).unwrap_or_default();
        let guard = match (self.literals.join(", "), self.is_unless) {
            (literals, _) if literals.is_empty() => literals,
            (literals, false) => format!(" if {literals}"),
            (literals, true) => format!(" unless {literals}"),
        };
        let approval = if self.with_approval { " with approval" } else { "" };
        format!("{} {} \"{}\"{except}{guard}{approval}", self.keyword, self.verb, self.pattern)
    }
}

/// The text of a policy, and the line of each statement.
pub fn written(start: &str, statements: &[Statement]) -> (String, Vec<usize>) {
    let (mut lines, mut line_numbers) = (vec![start.to_owned()], vec![0; statements.len()]);
    for (block, head) in BLOCKS.iter().enumerate() {
        if block > 0 {
            lines.push(format!("{head} {{"));
        }
        for (statement, line_number) in
            statements.iter().zip(&mut line_numbers).filter(|(statement, _)| statement.block == block)
        {
            lines.push(statement.text());
            *line_number = lines.len();
        }
        if block > 0 {
            lines.push("}".to_owned());
        }
    }
    (lines.join("\n"), line_numbers)
}

impl Alphabet {
    pub fn statement(&self, keywords: Words) -> impl Strategy<Value = Statement> + use<> {
        select(self.selectors.clone()).prop_flat_map(move |(verb, patterns, literals)| {
            let literals = proptest::sample::subsequence(literals, 0..=literals.len().min(2));
            let except = proptest::option::weighted(0.25, select(patterns));
            let block = select(&[0, 0, 0, 1, 2][..]);
            (block, select(keywords), select(patterns), except, any::<bool>(), literals, 0..4).prop_map(
                move |(block, keyword, pattern, except, is_unless, literals, approval)| {
                    // A guard on arguments needs some declared tool to be left.
                    let except = except.filter(|except| verb != "call" || pattern.len() > except.len());
                    let with_approval = keyword == "allow" && approval == 0;
                    Statement { block, keyword, verb, pattern, except, is_unless, literals, with_approval }
                },
            )
        })
    }

    pub fn rules(&self) -> impl Strategy<Value = Vec<Statement>> + use<> {
        proptest::collection::vec(self.statement(&["allow", "allow", "allow", "deny", "deny", "ask"]), 1..6)
    }

    /// The answer to each request, in each scope, after each history. The top-level scope comes first, then the task's and
    /// the tool's, then both together.
    pub fn answers(&self, policy: &str) -> Vec<Effect> {
        let policy = resolved(policy);
        let parse = |request: &str| Request::parse(request, &policy.anchors).unwrap();
        let requests: Vec<Request> = self.requests.iter().map(|request| parse(request)).collect();
        let mut answers = Vec::new();
        for (task, tool) in [(None, None), (Some("k"), None), (None, Some("w")), (Some("k"), Some("w"))] {
            for history in 0..if self.has_history { 4 } else { 1 } {
                let mut session = Session::new(&policy, policy.scope(task, tool).unwrap());
                if history & 1 == 1 {
                    session.add_role("r");
                }
                if history & 2 == 2 {
                    session.record(&parse("call source {}"), None, None);
                }
                answers.extend(requests.iter().map(|request| session.decide(request).effect));
            }
        }
        answers
    }
}

fn product(choices: &[Words]) -> Vec<String> {
    choices.iter().fold(vec![String::new()], |starts, ends| {
        starts.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).collect()
    })
}

fn all_paths() -> Vec<String> {
    (1..=3).flat_map(|depth| product(&vec![&["/a", "/b", "/c"][..]; depth])).collect()
}

const PATHS: Words = &["/a", "/b", "/a/a", "/a/b", "/*/a", "/**/b", "/a/*", "/{a,b}/b"];

pub fn paths() -> Alphabet {
    Alphabet {
        declarations: "",
        everything: "allow read \"/\"",
        selectors: vec![("read", PATHS, &[])],
        requests: all_paths().iter().map(|path| format!("read \"{path}\"")).collect(),
        has_history: false,
    }
}

pub fn hosts() -> Alphabet {
    const URLS: Words =
        &["https://a.example", "https://a.example/p/**", "https://*.example:*/p/**", "https://**.example"];
    let authorities: [Words; 2] = [&["a", "b", "a.b"], &[".example:443", ".example:22"]];
    let http = product(&[
        &["http GET", "http PUT"],
        &[" \"https://", " \"http://"],
        authorities[0],
        authorities[1],
        &["/p/a\"", "/q\""],
    ]);
    Alphabet {
        declarations: "",
        everything: "allow connect \"**:*\"",
        selectors: vec![
            ("connect", &["a.example", "a.example:22", "*.example", "*.example:*", "**.example:443"], &[]),
            ("http", URLS, &[]),
            ("http GET", URLS, &[]),
        ],
        requests: [product(&[&["connect \""], authorities[0], authorities[1], &["\""]]), http].concat(),
        has_history: false,
    }
}

pub fn arguments() -> Alphabet {
    const LITERALS: Words = &[
        "args.n > 1",
        "args.n <= 2",
        "args.n != 2",
        "args.n >= 2.5",
        "args.s == \"a\"",
        "args.s in [\"a\", \"b\"]",
        "has args.s",
        "not has args.s",
        "(args.n < 1 or args.s like \"b*\")",
        "odd(args.n)",
        "not fine(args.n, \"a\")",
        "(args.n < 1 or (has args.s, args.s != \"c\"))",
    ];
    let optional: Words = &["}", ", \"s\": \"a\"}", ", \"s\": \"b\"}", ", \"s\": \"c\"}"];
    Alphabet {
        declarations: "tool t(n: int, s?: \"a\" | \"b\" | \"c\")  tool u(n: int, s?: \"a\" | \"b\" | \"c\")  \
                       fact odd(1)  fact odd(3)  rule fine(N, S) if N > 1, S != \"c\"",
        everything: "allow call t, u",
        selectors: vec![("call", &["t", "u", "{t,u}"], LITERALS)],
        requests: product(&[&["call t", "call u"], &[" {\"n\": "], &["0", "1", "2", "3", "4"], optional]),
        has_history: false,
    }
}

pub fn queries() -> Alphabet {
    const LITERALS: Words =
        &["query.q == \"a\"", "query.q like \"a*\"", "query.q != \"b\"", "has query.q", "not has query.q"];
    let values: [Words; 4] = [&["", "&q=a"], &["", "&q=ab"], &["", "&q=b"], &["", "&q=c"]];
    Alphabet {
        declarations: "",
        everything: "allow connect \"a.example:*\"",
        selectors: vec![("http GET", &["https://a.example/p", "https://a.example/*"], LITERALS)],
        requests: product(
            &[
                &[&[
                    "http GET \"https://a.example/p?x=1",
                    "http GET \"https://a.example/r?x=1",
                    "http GET \"http://a.example/p?x=1",
                ][..]],
                &values[..],
                &[&["\""]],
            ]
            .concat(),
        ),
        has_history: false,
    }
}

pub fn histories() -> Alphabet {
    const LITERALS: Words = &[
        "role(\"r\")",
        "not role(\"r\")",
        "tainted(\"x\")",
        "not tainted(\"x\")",
        "(role(\"r\") or tainted(\"x\"))",
        "wary(\"x\")",
    ];
    Alphabet {
        declarations: "label x call source  rule wary(L) if tainted(L), not role(\"r\")",
        everything: "allow call t, u",
        selectors: vec![("call", &["t", "u", "{t,u}"], LITERALS)],
        requests: product(&[&["call t {}", "call u {}"]]),
        has_history: true,
    }
}

pub fn declared_effects() -> Alphabet {
    let request = |path: &String| [format!("read \"{path}\""), format!("call e {{\"path\": \"{path}\"}}")];
    Alphabet {
        declarations: "tool e(path: string) does read args.path",
        everything: "allow read \"/\"  allow call e",
        selectors: vec![
            ("read", PATHS, &[]),
            ("call", &["e"], &["args.path under \"/a\"", "args.path under \"/*/b\"", "not args.path under \"/a/a\""]),
        ],
        requests: all_paths().iter().flat_map(request).collect(),
        has_history: false,
    }
}
