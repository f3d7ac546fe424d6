//! A policy with one text in every field that takes a string, and the texts that would be syntax somewhere.

use std::collections::BTreeSet;

use polc_syntax::text::{escape_glob, is_invisible, quote, visible};
use serde_json::Value;

use crate::support::{Output, POLC, Scratch, repository, run_with_input};

pub const HARMLESS: &str = "plain";

/// None has a slash, so each can also name a file. They are short, so that no report cuts them.
pub const HOSTILE: [&str; 13] = [
    r#"a"b'c\"#,
    "\n::error::x\n# y",
    "$(id)${HOME}$$",
    "`a``b` @ops #1",
    "<img src=x>&lt;<!--",
    r"[x](y)\[x\](1)",
    "\x1b[2J\r\x7f\u{9b}\t",
    "\u{202e}\u{2028}\u{85}\u{e0041}",
    "*?{a,b}",
    "a:b::c,d=e;f|%0A",
    r"##[x] \N\l {0}",
    "x (subpath \"y\")",
    "é日本😀",
];

/// A text stands between these, so that it can be found again in any spelling. The dash makes it look like a flag.
const OPEN: &str = "Zq";
const CLOSE: &str = "qZ";

pub fn marked(text: &str) -> String {
    format!("-{OPEN}{text}{CLOSE}")
}

/// Each statement with the rule of the grammar that it is for. `RAW` is the text in a string, `TEXT` where `${…}` is
/// filled in, and `GLOB` in a pattern. A statement that starts with `?` may be refused, as not every text is a host.
#[rustfmt::skip]
const FIELDS: &[(&str, &str)] = &[
    ("import", r#"import "./RAW.part.pol""#),
    ("param", r#"param own = "TEXT""#),
    ("param", r#"param given = "x""#),
    ("item", r#"let places = ["/srv/GLOB", "/srv/a${own}", "/srv/b${given}"]"#),
    ("item", r#"allow read, exec places"#),
    ("item", r#"allow read, write ".", "~/cache", "/scratch""#),
    ("item", r#"deny read, write "./GLOB/key""#),
    ("item", r#"allow read "/opt" except "/opt/GLOB""#),
    ("decision", r#"allow udp "192.0.2.1:53" because "TEXT""#),
    ("item", r#"allow connect "a.example" from "/bin/GLOB""#),
    ("item", r#"allow http GET "https://api.example""#),
    ("item", r#"?deny http POST "https://b.example/GLOB""#),
    ("item", r#"?deny connect "GLOB.example:1""#),
    ("item", r#"?allow connect "c.example" at "TEXT""#),
    ("item", r#"?allow udp "TEXT""#),
    ("item", r#"?allow listen "TEXT""#),
    ("item", r#"?allow syscall "TEXT""#),
    ("item", r#"?allow capability "TEXT""#),
    ("item", r#"allow socket "/run/GLOB""#),
    ("item", r#"allow env "GLOB""#),
    ("item", r#"allow run "echo '${own}'""#),
    ("item", r#"allow call "GLOB", t, opens"#),
    ("tool", r#"tool "GLOB"(..) { allow read "/of/tool" }"#),
    ("parameter", r#"tool t("RAW"?: string, s?: string)"#),
    ("type_", r#"tool opens(kind?: "RAW" | "b")"#),
    ("atom", r#"tool reads() does read "/srv/TEXT""#),
    ("atom", r#"fact known("TEXT")"#),
    ("atom", r#"deny call t if has args.s, known(args.s) because "TEXT""#),
    ("atom", r#"ask call t if has args.s, args.s like "GLOB*""#),
    ("atom", r#"ask call t if has args.s, args.s under "/GLOB" by ops"#),
    ("atom", r#"ask call t if has args.s, args.s matches "a${own}""#),
    ("label", r#"label "RAW" call opens"#),
    ("limit", r#"limit call opens to 1 per hour because "TEXT""#),
    ("task_header", r#"task "RAW" { allow read "/of/task" }"#),
    ("setting", r#"approval ops { user "ops" }"#),
    ("setting", r#"?approval named { user "TEXT" group "TEXT" }"#),
    ("setting", r#"?allow call asked with approval by named"#),
    ("setting", r#"?credential f { source file "/TEXT" basic "u" FOR }"#),
    ("setting", r#"?credential c { source command "TEXT" basic "u" FOR }"#),
    ("setting", r#"?credential h { source env "H" header "A: TEXT {}" FOR }"#),
    ("setting", r#"?credential b { source env "B" basic "TEXT" FOR }"#),
    ("setting", r#"?credential q { source env "Q" query "TEXT" FOR }"#),
    ("setting", r#"?sandbox { user "TEXT" }"#),
    ("setting", r#"sandbox { scratch "/scratch/GLOB" 1MiB }"#),
    ("assertion", r#"assert never read "/secret/GLOB" because "TEXT""#),
    ("assertion", r#"assert never flow irreversible to "RAW""#),
    ("waiver", r#"waive gap landlock read "./GLOB" because "TEXT""#),
    ("test_header", r#"test "RAW" { expect allow read "/srv/RAW" }"#),
    ("expectation", r#"test "a" { expect deny call t {"s": "RAW"} because "RAW" }"#),
    ("json_member", r#"test "b" { given call "RAW" {"RAW": 1} expect deny env "A" }"#),
    ("json", r#"test "c" { given call t returns "RAW" expect deny env "A" }"#),
    ("given", r#"test "d" { given user "RAW" given role "RAW" expect deny env "A" }"#),
    ("given", r#"test "e" { given call t fails "RAW" expect deny env "A" }"#),
    ("given", r#"test "f" { given approved call t by ops as "RAW" expect deny env "A" }"#),
    ("given", r#"test "h" { given call t given label "RAW" given result of call t fails "RAW" expect deny env "A" }"#),
    ("request", r#"test "g" { given agent "RAW" expect deny call "x RAW" }"#),
    ("selector", r#"deny http "https://d.example" except GET "https://d.example/a""#),
];

/// Statements that `check` reports, since a finding quotes its statement.
#[rustfmt::skip]
const MISTAKES: [&str; 8] = [
    r#"allow read "/dead/GLOB"  deny read "/dead""#,
    r#"assert never read "/srv/GLOB" because "TEXT""#,
    r#"assert never call t if args.s == "xTEXT""#,
    r#"assert within "./RAW.part.pol""#,
    r#"test "RAW fails" { expect allow read "/none/RAW" }"#,
    r#"test "why" { expect deny call t {"s": "RAW"} because "no RAW" }"#,
    r#"task "RAW 2" { assert never read "/of/2"  allow read "/of/2" }"#,
    r#"waive interpreter because "TEXT""#,
];

/// As it stands between the quotes of a string.
fn quoted(text: &str) -> String {
    let string = quote(text);
    string[1..string.len() - 1].to_owned()
}

/// A statement with the text in its fields.
pub fn filled(statement: &str, text: &str) -> String {
    let text = marked(text);
    (statement.trim_start_matches('?').replace("FOR", r#"for http "https://api.example""#))
        .replace("RAW", &quoted(&text))
        .replace("TEXT", &quoted(&text.replace("${", "[$]{")))
        .replace("GLOB", &quoted(&escape_glob(&text)))
}

/// The policy in a directory of its own. Its files, its params and its task are named by the text too.
pub struct HostilePolicy {
    pub scratch: Scratch,
    pub text: &'static str,
    /// The indexes in [`FIELDS`] of the statements that were refused.
    pub refused: BTreeSet<usize>,
}

impl HostilePolicy {
    /// Without the statements that `check` refuses for this text.
    pub fn new(text: &'static str) -> Self {
        let mut hostile = Self::without(text, BTreeSet::new());
        loop {
            let report = hostile.polc(&["check", "--format", "json", &hostile.policy()]).json();
            let errors = report["diagnostics"].as_array().unwrap().iter().filter(|it| it["severity"] == "error");
            let place = |error: &Value| {
                let place = error["line"].as_u64().unwrap() as usize - 1;
                assert!(FIELDS[place].1.starts_with('?'), "{text:?} in {}: {error:#}", FIELDS[place].1);
                place
            };
            let places: BTreeSet<usize> = errors.map(place).collect();
            if places.is_empty() {
                return hostile;
            }
            hostile = Self::without(text, &hostile.refused | &places);
        }
    }

    pub fn without(text: &'static str, refused: BTreeSet<usize>) -> Self {
        let hostile = Self { scratch: Scratch::new(), text, refused };
        let line = |(place, (_, statement)): (usize, &(&str, &str))| match hostile.refused.contains(&place) {
            true => "\n".to_owned(),
            false => filled(statement, text) + "\n",
        };
        let policy: String = FIELDS.iter().enumerate().map(line).collect();
        let mistakes = MISTAKES.map(|statement| filled(statement, text)).join("\n");
        hostile.scratch.write(&hostile.file("wrong.pol"), format!("{policy}{mistakes}"));
        hostile.scratch.write(&hostile.policy(), policy);
        hostile.scratch.write(&hostile.file("part.pol"), "allow connect \"192.0.2.2:80\"\ndeny read \"/opt/x\"");
        hostile
    }

    /// The same statements with a harmless text.
    pub fn twin(&self) -> Self {
        Self::without(HARMLESS, self.refused.clone())
    }

    pub fn file(&self, ending: &str) -> String {
        format!("./{}.{ending}", marked(self.text))
    }

    pub fn policy(&self) -> String {
        self.file("pol")
    }

    /// Runs a command with the params set. No command may panic, or print what a terminal would act on.
    pub fn polc_with_input(&self, arguments: &[&str], input: &str) -> Output {
        let text = marked(self.text);
        let mut polc = self.scratch.command(POLC);
        polc.arg(arguments[0]).arg(format!("--set=workspace=/w/{text}")).arg(format!("--set=home=/h/{text}"));
        let has_param = arguments.iter().any(|it| it.ends_with(".pol"));
        polc.args(has_param.then(|| format!("--set=given={text}"))).args(&arguments[1..]);
        let outcome = run_with_input(&mut polc, input);
        assert!(matches!(outcome.code, Some(0..=2)), "{arguments:?}: {outcome:?}");
        [&outcome.stdout, &outcome.stderr].into_iter().for_each(|it| expect_visible(it, &format!("{arguments:?}")));
        outcome
    }

    pub fn polc(&self, arguments: &[&str]) -> Output {
        self.polc_with_input(arguments, "")
    }

    /// Checks that wherever the text stands in this string it is whole, in one of the spellings that a person can
    /// read back, and puts the harmless one in its place.
    #[track_caller]
    pub fn disarmed(&self, string: &str) -> String {
        let mut spellings = BTreeSet::from([self.text.to_owned()]);
        spellings.extend([escape_glob(self.text), self.text.replace("${", "[$]{"), self.text.replace('\'', r"'\''")]);
        for _ in 0..2 {
            spellings.extend(spellings.clone().iter().flat_map(|text| {
                let as_json = serde_json::to_string(text).unwrap();
                let as_json = as_json[1..as_json.len() - 1].to_owned();
                // In a page, code stands for the quotes around a text, so those within it need no backslash.
                [visible(text), quoted(text), quoted(text).replace("\\\"", "\""), as_json]
            }));
        }
        let mut pieces = string.split(OPEN);
        let mut out = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let rest = spellings.iter().find_map(|text| piece.strip_prefix(&format!("{text}{CLOSE}")));
            let cut = || piece.find('…').map(|end| &piece[end..]);
            let rest = rest.or_else(cut).unwrap_or_else(|| panic!("{:?} is changed in {string:?}", self.text));
            out += &format!("{OPEN}{HARMLESS}{CLOSE}{rest}");
        }
        out
    }
}

pub fn has_text(string: &str) -> bool {
    string.contains(OPEN) || string.contains(CLOSE)
}

#[track_caller]
pub fn expect_visible(output: &str, what: &str) {
    let line = output.split('\n').find(|line| line.contains(|c| c != '\t' && is_invisible(c)));
    assert_eq!(line, None, "{what}");
}

/// The document with each of its strings and keys changed.
pub fn with_strings(value: &Value, change: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| with_strings(item, change)).collect(),
        Value::Object(entries) => entries.iter().map(|(key, it)| (change(key), with_strings(it, change))).collect(),
        other => other.clone(),
    }
}

/// Shows the first line that differs, since the documents are long.
#[track_caller]
pub fn expect_same(found: &str, wanted: &str, what: &str) {
    let difference = found.lines().zip(wanted.lines()).enumerate().find(|(_, (found, wanted))| found != wanted);
    assert_eq!(difference, None, "{what}");
    assert_eq!(found.lines().count(), wanted.lines().count(), "{what}");
}

#[test]
fn every_rule_of_the_grammar_that_takes_a_string_has_a_field() {
    let grammar = std::fs::read_to_string(repository().join("lang/syntax/src/grammar.pest")).unwrap();
    let (mut rule, mut with_string) = ("", BTreeSet::new());
    for line in grammar.lines().filter(|line| !line.starts_with("//")) {
        let head = line.split_once(" = ").filter(|_| line.starts_with(|c: char| c.is_ascii_alphabetic()));
        rule = head.map_or(rule, |(name, _)| name.trim());
        let mut words = head.map_or(line, |(_, body)| body).split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        with_string.extend(words.any(|word| word == "string").then_some(rule));
    }
    assert_eq!(with_string, FIELDS.iter().map(|(rule, _)| *rule).collect());
}
