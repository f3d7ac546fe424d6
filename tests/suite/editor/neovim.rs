//! Each feature of the language server, through Neovim as `docs/editor.md` sets it up. `‸` marks the cursor.

use std::path::Path;

use serde_json::{Value, json};

use crate::process::{Process, eventually};
use crate::support::{POLC, Scratch, repository};

const DECLARATIONS: &str = r#"param cache = "/var/cache"
let mirrors = ["a.example"]
tool refund(order: string, amount: number)
tool "mcp__*"(query: string, ..)
approval finance { group "finance" }
label secret read "./keys"
fact vip("ana")
rule vip(Who) if role(Who)
"#;

struct Editor {
    neovim: Process,
    scratch: Scratch,
}

impl Editor {
    /// The first file is opened.
    fn with(files: &[(&str, &str)]) -> Self {
        let scratch = Scratch::new();
        for (name, text) in files {
            scratch.write(name, text);
        }
        scratch.write("init.lua", &super::blocks(&repository().join("docs/editor.md"), "lua")[0]);
        let mut command = scratch.command("nvim");
        command
            .args(["--headless", "-i", "NONE", "-u", "init.lua", "-l"])
            .arg(repository().join("tests/consumers/neovim.lua"));
        command
            .env("PATH", format!("{}:{}", Path::new(POLC).parent().unwrap().display(), std::env::var("PATH").unwrap()));
        for name in ["HOME", "TMPDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"] {
            command.env(name, scratch.root());
        }
        let mut editor = Self { neovim: Process::start(&mut command), scratch };
        editor.act(json!(["open", files[0].0]));
        editor
    }

    #[track_caller]
    fn act(&mut self, action: Value) -> Value {
        self.neovim.ask(action)
    }

    /// Replaces the buffer's text, and does not save it.
    fn type_in(&mut self, text: &str) -> &mut Self {
        let before = text.split_once('‸').map_or("", |(before, _)| before);
        let cursor = (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap().len());
        self.act(json!(["type", text.replace('‸', "").split('\n').collect::<Vec<_>>(), cursor]));
        self
    }

    /// Waits until a file has diagnostics with just these codes. A summary at an import has none.
    #[track_caller]
    fn diagnostics(&mut self, name: &str, codes: &[&str]) -> Vec<Value> {
        eventually(|| {
            let found: Vec<Value> = serde_json::from_value(self.act(json!(["diagnostics", name]))).unwrap();
            found.iter().map(|it| it["code"].as_str().unwrap_or("")).eq(codes.iter().copied()).then_some(found)
        })
    }

    #[track_caller]
    fn hover(&mut self, text: &str, expected: &[&str]) -> String {
        let shown = self.type_in(text).act(json!(["hover"])).as_str().unwrap().to_owned();
        expected.iter().for_each(|part| assert!(shown.contains(part), "{part:?} is not in\n{shown}"));
        shown
    }

    /// The titles on offer at the cursor, and the text after the chosen one, counted from 1.
    #[track_caller]
    fn fix(&mut self, text: &str, codes: &[&str], chosen: usize) -> (Value, Value) {
        self.type_in("").diagnostics("policy.pol", &[]);
        self.type_in(text).diagnostics("policy.pol", codes);
        (self.act(json!(["fix", chosen])), self.act(json!(["text"])))
    }
}

#[test]
#[ignore = "needs nvim"]
fn diagnostics_follow_the_typing_and_are_those_of_check() {
    let mut editor = Editor::with(&[("policy.pol", "allow read \"./a\" unless")]);
    editor.diagnostics("policy.pol", &["syntax"]);
    let found = editor.type_in("allow read \"./😀é\"  allow raed \"./b\"").diagnostics("policy.pol", &["unknown-name"]);
    assert_eq!(found[0]["marked"], "raed");
    editor.type_in("allow read \"./a\"").diagnostics("policy.pol", &[]);

    let policy = "import \"std/protect\"\nallow write \".\"\nallow read \"~/.ssh\"";
    let found = editor.type_in(policy).diagnostics("policy.pol", &["dead-allow", "writable-config"]);
    editor.act(json!(["command", "write"]));
    let checked = editor.scratch.polc(&["check", "--format", "json"]).json();
    assert_eq!(checked["diagnostics"].as_array().unwrap().len(), found.len());
    for (shown, checked) in found.iter().rev().zip(checked["diagnostics"].as_array().unwrap()) {
        assert_eq!((&shown["code"], &shown["line"]), (&checked["code"], &checked["line"]));
        assert!(shown["message"].as_str().unwrap().starts_with(checked["message"].as_str().unwrap()));
    }
}

#[test]
#[ignore = "needs nvim"]
fn an_import_is_read_from_its_buffer_and_checked_as_a_part_of_its_policy() {
    let (part, name) = ("allow connect mirrors", "my parts/é.pol");
    let root = format!("let mirrors = [\"a.example\"]\nimport \"./{name}\"");
    let mut editor = Editor::with(&[(name, part), ("policy.pol", &root)]);
    // Alone, the part would lack `mirrors` too.
    let found = editor.type_in(&format!("{part}\nallow raed \"./a\"")).diagnostics(name, &["unknown-name"]);
    assert_eq!(found[0]["marked"], "raed");

    editor.act(json!(["open", "policy.pol"]));
    let found = editor.diagnostics("policy.pol", &[""]);
    assert_eq!(found[0]["marked"], format!("\"./{name}\""));
    assert_eq!(found[0]["message"], format!("{name}:2: unknown verb `raed`"));
    editor.act(json!(["command", format!("bwipeout! {}", name.replace(' ', "\\ "))]));
    editor.diagnostics("policy.pol", &[]);

    editor.type_in(&format!("import \"./{name}\"\nimport \"./new.pol\"")).diagnostics("policy.pol", &["import"]);
    editor.act(json!(["open", "new.pol"]));
    editor.diagnostics(name, &["unknown-name"]);
    editor.type_in("let mirrors = [\"b.example\"]").diagnostics(name, &[]);
    editor.diagnostics("policy.pol", &[]);
}

#[test]
#[ignore = "needs nvim"]
fn hover_tells_what_a_rule_does_and_what_a_build_would_say() {
    let mut editor = Editor::with(&[("policy.pol", "")]);
    let policy = "allow read \"./src\"\ndeny read \"./src/keys\"\n";
    let beneath = "\"/workspace/src\" and all beneath it";
    editor.hover(&format!("‸{policy}"), &["Grants read:", beneath, ": allow", "restricted by policy.pol:2"]);
    let shown = editor
        .hover(&policy.replace("deny", "de‸ny"), &["Denies read", "for example read \"/workspace/src/keys\": deny"]);
    assert!(!shown.contains("seccomp"), "{shown}");
    editor.act(json!(["command", "write"]));
    for (target, status) in [("openshell", "gap"), ("oci", "exact")] {
        editor.scratch.polc(&["build", "policy.pol", "--accept-gaps", "--target", target, "--out", target]).success();
        let coverage = editor.scratch.json(&format!("{target}/coverage.json"));
        assert_eq!(coverage["rules"][1]["targets"][target]["status"], status);
        assert!(shown.lines().any(|line| line.trim().starts_with(status) && line.contains(target)), "{shown}");
    }

    editor.hover("deny connect ‸\"a.example\"", &["on every port", "meets nothing that is granted"]);
    editor.hover("task t { allow connect ‸\"a.example\" with approval }", &["in the task t", "on port 443", ": ask"]);
    editor.hover(
        "allow run \"git **\"\nask run ‸\"git push **\"",
        &["Grants nothing", "for example run \"git ", ": ask"],
    );
    editor.hover("deny call a\nallow call ‸a", &["no request gets through"]);
    editor.hover("sandbox { cpus 2  mem‸ory 1GiB }", &["exact: oci"]);
    editor.hover("tool a(b: int)\nallow call ‸a", &["tool a(b: int)", "Grants call", "exact: monitor"]);
    editor.hover("‸allow raed \".\"", &["once the policy has no errors"]);
}

#[test]
#[ignore = "needs nvim"]
fn completion_offers_what_fits_at_the_cursor() {
    let mut editor = Editor::with(&[("policy.pol", ""), ("names.pol", DECLARATIONS)]);
    for (text, fitting, unfitting) in [
        ("al‸", "allow", "read"),
        ("task a { ‸", "allow", "read"),
        ("allow ‸", "connect", "allow"),
        ("allow read, ‸", "write", "connect"),
        ("allow read \".\" ‸", "except", "allow"),
        ("allow read \".\"\n‸\nallow exec \".\"", "deny", "read"),
        ("import ‸", "\"std/base\"", "allow"),
        ("import \"std/pro‸\"", "std/protect/git", "refund"),
        ("allow connect ‸", "mirrors", "refund"),
        ("allow http GET, ‸", "HEAD", "write"),
        ("allow call search, re‸", "refund", "ptrace"),
        ("allow call ‸", "\"mcp__*\"", "vip"),
        ("allow syscall @‸", "@default", "refund"),
        ("allow read \"${‸", "cache", "mirrors"),
        ("deny call refund if args.‸", "amount", "query"),
        ("deny call mcp__search if args.q‸\nallow call refund", "query", "amount"),
        ("deny call refund if ‸", "vip", "arg0"),
        ("deny call refund if role(Name), ‸", "tainted", "Who"),
        ("deny call refund if role(Name), args.order == N‸", "Name", "N"),
        ("deny call refund if called(_, \"‸", "refund", "secret"),
        ("deny call refund if tainted(\"‸\")", "secret", "refund"),
        ("deny syscall socket if arg0 == ‸", "AF_INET", "args"),
        ("task a {\n  ask call refund by ‸\n}", "finance", "refund"),
        ("tool t(a: ‸", "string", "read"),
        ("sandbox { cpus 2\n  ‸", "memory", "quorum"),
        ("approval a { ‸ }", "quorum", "memory"),
        ("test \"a\" {\n  ‸\n}", "expect", "allow"),
        ("test \"a\" { expect deny call ‸", "refund", "read"),
        ("test \"a\" { given ‸", "result", "allow"),
        ("test \"a\" { given result of ‸", "call", "read"),
        ("test \"a\" { given label \"‸", "secret", "refund"),
        ("assert ‸", "invariant", "read"),
        ("assert possible ‸", "call", "allow"),
        ("assert invariant ‸", "called", "tainted"),
        ("assert invariant happened(_, Then), Then < ‸", "now", "args"),
        ("assert invariant happened(_, Then), now > ‸", "Then", "agent"),
        ("waive ‸", "near-miss", "dead-allow"),
    ] {
        let labels = editor.type_in(&format!("import \"./names.pol\"\n{text}")).act(json!(["completions"]));
        let has = |label: &str| labels.as_array().unwrap().contains(&json!(label));
        assert!(has(fitting) && !has(unfitting), "{text}: {labels}");
    }
    assert_eq!(editor.type_in("allow read \".\" # al‸").act(json!(["completions"])), json!([]));
    editor.type_in("allow read \"😀\"  import \"std/pro‸\"").act(json!(["complete", "std/protect"]));
    assert_eq!(editor.act(json!(["text"])), "allow read \"😀\"  import \"std/protect\"");
}

#[test]
#[ignore = "needs nvim"]
fn definitions_are_found_across_files_even_in_a_broken_policy() {
    let mut editor = Editor::with(&[("policy.pol", ""), ("names.pol", DECLARATIONS)]);
    for (text, file, places) in [
        ("import \"./na‸mes.pol\"", "names.pol", &["param cache"][..]),
        ("import ‸\"std/base\"", "std/base.pol", &["version 1"]),
        ("import \"std/tools/codex\"  allow call Ba‸sh", "std/tools/codex.pol", &["Bash("]),
        ("allow call ref‸und", "names.pol", &["refund("]),
        ("allow call ‸mcp__search", "names.pol", &["\"mcp__*\""]),
        ("allow connect ‸mirrors", "names.pol", &["mirrors ="]),
        ("allow read \"😀/${ca‸che}\"", "names.pol", &["cache ="]),
        ("deny call refund if args.‸amount >", "names.pol", &["amount: number"]),
        ("deny call refund if ‸vip(args.order)", "names.pol", &["vip(\"ana\")", "vip(Who)"]),
        ("deny call refund if tainted(\"‸secret\")", "names.pol", &["secret read"]),
        ("ask call refund by ‸finance", "names.pol", &["finance {"]),
        ("task a { deny call refund if role(Who), vip(‸Who) }", "policy.pol", &["Who), vip"]),
        ("assert invariant not (approved(_, _, Who), ‸vip(Who))", "names.pol", &["vip(\"ana\")", "vip(Who)"]),
        ("test \"a\" { given label \"‸secret\" }", "names.pol", &["secret read"]),
        ("task re‸view {}", "policy.pol", &["review {"]),
    ] {
        let found = editor.type_in(&format!("allow\nimport \"./names.pol\"\n{text}")).act(json!(["definitions"]));
        assert_eq!(found.as_array().unwrap().len(), places.len(), "{text}: {found}");
        for (found, place) in found.as_array().unwrap().iter().zip(places) {
            let [name, rest] = ["file", "rest"].map(|key| found[key].as_str().unwrap());
            assert!(name.ends_with(file) && rest.starts_with(place), "{text}: {found}");
        }
    }
}

#[test]
#[ignore = "needs nvim"]
fn formatting_gives_what_fmt_gives() {
    let untidy = "\n\ntask  a{ \n\n\n\tallow read \"😀\",\"b\"# é \n\n\n\n\t\tallow exec \"c\"\n\n}\n\n\n";
    let windows = format!("\u{feff}{}", untidy.replace('\n', "\r\n"));
    let files = [("unix.pol", untidy), ("windows.pol", &windows), ("short.pol", "allow  call a")];
    let mut editor = Editor::with(&files);
    for (name, text) in files {
        editor.act(json!(["open", name]));
        editor.act(json!(["format"]));
        editor.act(json!(["command", "write"]));
        editor.scratch.write("copy.pol", text);
        editor.scratch.polc(&["fmt", "copy.pol"]).success().says("formatted");
        assert_eq!(editor.scratch.read(name), editor.scratch.read("copy.pol"));
    }
    editor.type_in("allow  read").act(json!(["format"]));
    assert_eq!(editor.act(json!(["text"])), "allow  read");
}

#[test]
#[ignore = "needs nvim"]
fn a_fix_mends_the_text_and_says_what_it_does_to_the_policy() {
    let mut editor = Editor::with(&[("policy.pol", "")]);
    let mut case = |text: &str, codes: &[&str], titles: &[&str], after: &str| {
        let (offered, fixed) = editor.fix(text, codes, titles.len());
        assert_eq!((offered, fixed), (json!(titles), json!(after)));
    };
    let unknown = &["unknown-name"];
    case("allow ‸raed \"./😀\"", unknown, &["Change `raed` to `read` (widens the policy)"], "allow read \"./😀\"");
    case("‸alow call a", &["syntax"], &["Change `alow` to `allow` (widens the policy)"], "allow call a");
    case(
        "allow call a, b\n‸dney call a",
        &["syntax"],
        &["Change `dney` to `deny` (narrows the policy)"],
        "allow call a, b\ndeny call a",
    );
    case(
        "allow read \"‸${hom}/a\"\nallow raed \"./b\"",
        &["unknown-name", "unknown-name"],
        &["Change `hom` to `home` (may widen the policy)"],
        "allow read \"${home}/a\"\nallow raed \"./b\"",
    );
    case(
        "allow call a\nimport ‸\"std/protect/dotevn\"",
        unknown,
        &["Change `\"std/protect/dotevn\"` to `\"std/protect/dotenv\"` (changes no answer)"],
        "allow call a\nimport \"std/protect/dotenv\"",
    );
    case(
        "tool t(amount: int)\nallow call t\ndeny call t if args.‸amonut > 1",
        unknown,
        &["Change `amonut` to `amount` (narrows the policy)"],
        "tool t(amount: int)\nallow call t\ndeny call t if args.amount > 1",
    );
    case(
        "allow call delete_file\ndeny call ‸delet_file",
        &["near-miss"],
        &["Change `delet_file` to `delete_file` (narrows the policy)"],
        "allow call delete_file\ndeny call delete_file",
    );
    case(
        "allow read \"./a\"\n  ‸allow read \"./a/b\"\n# end",
        &["redundant"],
        &["Remove `allow read \"./a/b\"` (changes no answer)"],
        "allow read \"./a\"\n# end",
    );
    case(
        "allow call a, # kept\n  ‸b\ndeny call b",
        &["dead-allow"],
        &["Remove `b` (changes no answer)"],
        "allow call a # kept\n  \ndeny call b",
    );
    case(
        "allow read, write ‸\"./a\"\ndeny write \"./a\"",
        &["dead-allow"],
        &["Remove `write` (changes no answer)", "Remove `allow read, write \"./a\"` (narrows the policy)"],
        "deny write \"./a\"",
    );
    case(
        "allow read \"./a\" except ‸\"./b\"",
        &["redundant"],
        &["Remove `except \"./b\"` (changes no answer)"],
        "allow read \"./a\"",
    );
    case("let ‸idle = 1\nallow call a", &["unused"], &["Remove `let idle = 1` (changes no answer)"], "allow call a");
    case(
        "allow call a\nask call ‸deploy because \"x\"",
        &["dead-ask"],
        &[
            "Remove `ask call deploy because \"x\"` (changes no answer here, but may widen a policy that imports this)",
            "Change `ask` to `allow … with approval` (widens the policy)",
        ],
        "allow call a\nallow call deploy with approval because \"x\"",
    );
}
