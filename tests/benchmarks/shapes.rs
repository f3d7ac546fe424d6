//! Policies of any size, in the shapes that real ones have.

use serde_json::{Value, json};

pub struct Shape {
    pub name: &'static str,
    head: fn() -> String,
    /// The statement with this number. Another `word` makes it another statement.
    line: fn(usize, &str) -> String,
    /// A request that the statement with this number allows. With another word, the request is denied.
    pub request: fn(usize, &str) -> String,
    /// The target for `polc build`.
    pub target: &'static str,
}

const WORD: &str = "svc";
const RULES_OF_A_TASK: usize = 20;

pub fn arguments(number: usize, word: &str) -> Value {
    json!({"host": format!("a.{word}{number}.example.com"), "amount": 100})
}

fn condition(number: usize, word: &str) -> String {
    format!("if args.host like \"*.{word}{number}.example.com\", args.amount <= {}", 100 + number)
}

pub const TOOLS: Shape = Shape {
    name: "a tool a rule",
    head: || "tool \"tool*\"(host: string, amount: int)".to_owned(),
    line: |number, word| format!("allow call tool{number} {}", condition(number, word)),
    request: |number, word| format!("call tool{number} {}", arguments(number, word)),
    target: "monitor",
};

pub const ONE_TOOL: Shape = Shape {
    name: "globs of one tool",
    head: || "tool fetch(host: string, amount: int)".to_owned(),
    line: |number, word| format!("allow call fetch {}", condition(number, word)),
    request: |number, word| format!("call fetch {}", arguments(number, word)),
    target: "monitor",
};

pub const ALL: [Shape; 7] = [
    TOOLS,
    ONE_TOOL,
    Shape {
        name: "globs of one host",
        head: || "deny http DELETE \"https://api.example.com/**\"".to_owned(),
        line: |number, word| format!("allow http GET, POST \"https://api.example.com/{word}{number}/*/items/**\""),
        request: |number, word| format!("http GET \"https://api.example.com/{word}{number}/a/items/1\""),
        target: "monitor",
    },
    Shape {
        name: "paths, 20 `**/x`",
        head: || {
            let denials: String = (0..20).map(|number| format!("deny read, write \"**/secret{number}\"\n")).collect();
            format!("import \"std/base\"\nimport \"std/protect\"\n{denials}")
        },
        line: |number, word| format!("allow read, write \"./team{}/{word}{number}\"", number % 100),
        request: |number, word| format!("write \"./team{}/{word}{number}/a\"", number % 100),
        target: "landlock",
    },
    Shape {
        name: "tasks of 20 rules",
        head: String::new,
        line: |number, word| {
            let (task, index) = (number / RULES_OF_A_TASK, number % RULES_OF_A_TASK);
            let start = if index == 0 { format!("task t{task} {{ ") } else { String::new() };
            let end = if index + 1 == RULES_OF_A_TASK { " }" } else { "" };
            format!("{start}allow connect \"{word}{}.example.com\"{end}", (task + 7 * index) % 200)
        },
        request: |number, word| format!("connect \"{word}{}.example.com:443\"", 7 * (number % 10)),
        target: "monitor",
    },
    Shape {
        name: "facts",
        head: || {
            "tool pay(to: string, amount: int)\nallow call pay if payee(args.to, Most), args.amount <= Most".to_owned()
        },
        line: |number, word| format!("fact payee(\"{word}{number}\", {})", 100 + number),
        request: |number, word| format!("call pay {}", json!({"to": format!("{word}{number}"), "amount": 100})),
        target: "monitor",
    },
    Shape {
        name: "commands",
        head: || "allow run \"git **\"\nask run \"git push **\"\ndeny run \"rm -rf **\"".to_owned(),
        line: |number, word| format!("allow run \"make{} {word}{number} **\"", number % 50),
        request: |number, word| format!("run \"make{} {word}{number} -j2\"", number % 50),
        target: "monitor",
    },
];

impl Shape {
    pub fn policy(&self, rules: usize, is_changed: bool) -> String {
        let line = |number| (self.line)(number, if is_changed && number == rules / 2 { "new" } else { WORD }) + "\n";
        let text = (self.head)() + "\n" + &(0..rules).map(line).collect::<String>();
        if text.matches('{').count() > text.matches('}').count() { text + "}" } else { text }
    }
}

/// 64 statements spread over a policy, every other one with a word that it does not allow.
pub fn cases(rules: usize) -> impl Iterator<Item = (usize, &'static str, bool)> {
    (0..64).map(move |case| (case * 7_919 % rules, if case % 2 == 0 { WORD } else { "other" }, case % 2 == 0))
}
