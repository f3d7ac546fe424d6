//! Every field through every target. Read as its consumer reads it, an artifact is that of a harmless text, with the
//! hostile one in its place.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::rc::Rc;

use polc_core::policy::TargetName;
use pulldown_cmark::{Event, Options, Parser};
use serde_json::{Value, json};

use crate::export::kubernetes;
use crate::nftables::topology;
use crate::report::hostile_policy::{
    HARMLESS, HOSTILE, HostilePolicy, expect_same, expect_visible, has_text, marked, with_strings,
};
use crate::support::{Output, Scratch, require_programs, run};

fn build(hostile: &HostilePolicy, targets: &str) -> Output {
    let (text, policy) = (marked(hostile.text), hostile.policy());
    let flags = ["--out=out", "--accept-gaps", "--iface=-j", &format!("--task={text}"), "--", &text];
    hostile.polc(&[&["build", &policy, "--target", targets], &flags[..]].concat())
}

/// The hostile policies that the targets take, each built and with its built twin. They must refuse just those that `is_refused`
/// picks, and say which text they refuse.
fn built(targets: &str, is_refused: fn(&str) -> bool) -> Vec<[Rc<HostilePolicy>; 2]> {
    let (mut pairs, mut twins) = (Vec::new(), BTreeMap::new());
    for hostile in HOSTILE.map(HostilePolicy::new) {
        let outcome = build(&hostile, targets).expect_code(if is_refused(hostile.text) { 2 } else { 0 });
        if is_refused(hostile.text) {
            assert!(has_text(&hostile.disarmed(&outcome.stderr)), "{outcome:?}");
            continue;
        }
        let coverage = hostile.scratch.json("out/coverage.json");
        let names = coverage["files"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        for name in names.chain(["coverage.json"]).filter(|name| !name.contains("rootfs/") && !name.ends_with(".bpf")) {
            expect_visible(&artifact(&hostile, name), name);
        }
        let twin = twins.entry(hostile.refused.clone()).or_insert_with(|| {
            let twin = hostile.twin();
            build(&twin, targets).success();
            Rc::new(twin)
        });
        pairs.push([Rc::new(hostile), twin.clone()]);
    }
    pairs
}

fn artifact(hostile: &HostilePolicy, name: &str) -> String {
    hostile.scratch.read(&format!("out/{name}"))
}

/// Every string must be the very text, in no other spelling.
#[track_caller]
fn expect_alike(text: &str, found: &Value, wanted: &Value, what: &str) {
    assert!(has_text(&wanted.to_string()), "the text is not in {what}");
    let wanted = with_strings(wanted, &|string| string.replace(&marked(HARMLESS), &marked(text)));
    expect_same(&format!("{found:#}"), &format!("{wanted:#}"), &format!("{what} with {text:?}"));
}

fn compare(pairs: &[[Rc<HostilePolicy>; 2]], name: &str, read: impl Fn(&HostilePolicy, &str) -> Value) {
    for [hostile, twin] in pairs {
        expect_alike(hostile.text, &read(hostile, name), &read(twin, name), name);
    }
}

fn json(hostile: &HostilePolicy, name: &str) -> Value {
    serde_json::from_str(&artifact(hostile, name)).unwrap()
}

/// For a consumer that fills in variables, and takes `$$` for a dollar.
fn without_variables(string: &str) -> String {
    assert!(!string.replace("$$", "").contains('$'), "{string:?} has a variable");
    string.replace("$$", "$")
}

/// What a program is given when `sh` runs these arguments, with a stub in the program's place.
fn arguments_of(program: &str, hostile: &HostilePolicy, shell: &[&str]) -> Value {
    let stub = format!("bin/{program}");
    hostile.scratch.write("stub", "#!/bin/sh\nprintf '%s\\0' \"$@\"\n");
    std::fs::set_permissions(hostile.scratch.path("stub"), PermissionsExt::from_mode(0o755)).unwrap();
    hostile.scratch.install(&hostile.scratch.path("stub"), &stub);
    let path = format!("{}:/usr/bin:/bin", hostile.scratch.path("bin"));
    let outcome = run(hostile.scratch.command("sh").args(shell).env("PATH", path)).success();
    assert_eq!(outcome.stderr, "");
    outcome.stdout.replace(hostile.scratch.root(), "").split('\0').collect()
}

/// The agents' sandboxes would take these for a pattern.
fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '{', '\\'])
}

#[test]
fn each_target_is_tried() {
    let source = include_str!("formats.rs");
    let lists = source.split("built(\"").skip(1).filter_map(|rest| rest.split('"').next());
    let tried: Vec<&str> = lists.flat_map(|targets| targets.split(',')).collect();
    TargetName::built().for_each(|target| assert!(tried.contains(&&*target.to_string()), "{target}"));
}

#[test]
fn in_json_and_yaml() {
    let pairs = built("landlock,oci,gvisor,openshell", |_| false);
    compare(&pairs, "landlock.json", |it, name| with_strings(&json(it, name), &without_variables));
    compare(&pairs, "config.json", json);
    compare(&pairs, "gvisor/config.json", json);
    compare(&pairs, "coverage.json", |it, name| json(it, name)["files"].clone());
    compare(&pairs, "openshell/policy.yaml", |it, name| {
        let policy: Value = serde_yaml::from_str(&artifact(it, name)).unwrap();
        // These are patterns to OpenShell, so a grant that would read as one is left out.
        let patterns = policy["network_policies"].to_string();
        assert!(!is_pattern(it.text) || !has_text(&patterns), "{patterns}");
        policy["filesystem_policy"].clone()
    });
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn in_comments_alone() {
    topology::require_nft();
    for pair in built("firecracker,nftables,seccomp", |_| false) {
        let [found, wanted] = pair.each_ref().map(|it| {
            let loaded =
                topology::with_ruleset(&artifact(it, "ruleset.nft"), "nft -f ruleset.nft; nft -s list ruleset");
            let texts = ["seccomp.txt", "seccomp.json", "firecracker/vm.json"].map(|name| artifact(it, name));
            assert!(has_text(&artifact(it, "ruleset.nft")) && !has_text(&loaded));
            loaded + &it.disarmed(&texts.concat())
        });
        expect_same(&found, &wanted, pair[0].text);
    }
}

#[test]
fn in_the_monitors_file() {
    for [hostile, _] in built("monitor", |_| false) {
        let report = |policy: &str, flags: &[&str]| {
            let graph = hostile.polc(&[&["graph", "--format=json", policy], flags].concat()).success().json();
            graph["nodes"].clone()
        };
        let task = format!("--task={}", marked(hostile.text));
        assert_eq!(report("out/monitor.json", &[]), report(&hostile.policy(), &[&task]));
    }
}

#[test]
fn in_scripts() {
    let script = |program: &'static str| {
        move |it: &HostilePolicy, name: &str| arguments_of(program, it, &[&format!("out/{name}")])
    };
    compare(&built("bwrap", |_| false), "bwrap/run.sh", script("bwrap"));
    // wasmtime splits its argument at `::`, so such a directory is left out.
    let (split, whole): (Vec<_>, Vec<_>) =
        built("wasi", |_| false).into_iter().partition(|it| it[0].text.contains("::"));
    compare(&whole, "wasi/run.sh", script("wasmtime"));
    assert!(split.iter().all(|[it, _]| !has_text(&artifact(it, "wasi/run.sh"))));
}

#[test]
fn in_the_agents_settings() {
    let pairs = built("srt,claude-code,codex", is_pattern);
    compare(&pairs, "srt/settings.json", json);
    compare(&pairs, "claude-code/settings.json", |it, name| json(it, name)["sandbox"].clone());
    compare(&pairs, "codex/config.toml", |it, name| toml::from_str(&artifact(it, name)).unwrap());
    for settings in ["claude-code/settings.json", "codex/hooks.json"] {
        compare(&pairs, settings, |it, name| {
            let command = &json(it, name)["hooks"]["PreToolUse"][0]["hooks"][0]["command"];
            arguments_of("polc", it, &["-c", command.as_str().unwrap()])
        });
    }
}

#[test]
#[ignore = "needs docker-compose"]
fn in_compose() {
    require_programs(&["docker-compose"]);
    compare(&built("docker", |_| false), "docker/compose.yaml", |it, name| {
        let mut compose = it.scratch.command("docker-compose");
        let outcome = run(compose.args(["--file", &format!("out/{name}"), "config", "--format", "json"])).success();
        assert_eq!(outcome.stderr, "");
        // Compose prints a dollar as it must be written.
        with_strings(&outcome.json()["services"]["agent"], &|text| {
            without_variables(text).replace(it.scratch.root(), "")
        })
    });
}

#[test]
#[ignore = "needs kube-apiserver, etcd, curl, ip and user namespaces"]
fn in_an_api_server() {
    let pairs = built("kubernetes", |text| text.contains(':'));
    let renamed = |(number, it): (usize, &Rc<HostilePolicy>)| {
        artifact(it, "kubernetes/pod.yaml").replace("\n  name: agent\n", &format!("\n  name: pod-{number}\n"))
    };
    let pods: Vec<String> = pairs.iter().flatten().enumerate().map(renamed).collect();
    let answers = kubernetes::submit(&pods);
    for ([hostile, _], pods) in pairs.iter().zip(answers.chunks(2)) {
        let [found, wanted] = [&pods[0], &pods[1]].map(|pod| {
            assert_eq!(pod["kind"], "Pod", "{pod}");
            let mut container = pod["spec"]["containers"][0].clone();
            container["args"] = with_strings(&container["args"], &without_variables);
            container
        });
        expect_alike(hostile.text, &found, &wanted, "pod.yaml");
    }
}

/// Scheme's reader: a string ends at a quote that has no backslash before it.
fn scheme_tokens(source: &str) -> Value {
    let (mut tokens, mut characters) = (vec![String::new()], source.chars());
    while let Some(c) = characters.next() {
        match (c, tokens.len() % 2 == 0) {
            ('"', _) => tokens.push(String::new()),
            ('\\', true) => tokens.last_mut().unwrap().extend(characters.next().filter(|c| "\\\"".contains(*c))),
            _ => tokens.last_mut().unwrap().push(c),
        }
    }
    tokens.into()
}

#[test]
fn in_a_seatbelt_profile() {
    let pairs = built("seatbelt", |text| text.contains(polc_syntax::text::is_invisible));
    compare(&pairs, "seatbelt/profile.sb", |it, name| scheme_tokens(&artifact(it, name)));
}

#[test]
fn in_the_note() {
    for pair in built("prompt", |_| false) {
        let [found, wanted] = pair.each_ref().map(|hostile| {
            let event = |event| match event {
                Event::Code(text) => format!("code {}\n", hostile.disarmed(&text)),
                other => format!("{other:?}\n"),
            };
            Parser::new_ext(&artifact(hostile, "prompt/note.md"), Options::all()).map(event).collect::<String>()
        });
        expect_same(&found, &wanted, pair[0].text);
    }
}

/// A macro that gives the identifiers and the strings of its input, as rustc has read them.
const TOKENS: &str = r#"extern crate proc_macro;
use proc_macro::{TokenStream, TokenTree};

fn listed(tokens: TokenStream) -> String {
    tokens.into_iter().map(|token| match token {
        TokenTree::Group(group) => listed(group.stream()),
        TokenTree::Ident(name) if !["Step", "Char"].contains(&&*name.to_string()) => format!("\"{name}\","),
        TokenTree::Literal(text) if text.to_string().starts_with('"') => format!("{text},"),
        _ => String::new(),
    }).collect()
}
#[proc_macro]
pub fn of(tokens: TokenStream) -> TokenStream {
    format!("[{}]", listed(tokens)).parse().unwrap()
}"#;

#[test]
fn in_rust() {
    let (pairs, scratch) = (built("ascent", |_| false), Scratch::new());
    let print = |it: &Rc<HostilePolicy>| {
        let source = artifact(it, "policy.rs");
        // The rest is the same for every policy.
        let own = source.split_inclusive("\n    program.holds\n}").next().unwrap();
        format!("print!(\"{{}}\\0\\0\\0\", tokens::of! {{\n{own}\n}}.join(\"\\0\"));\n")
    };
    scratch.write("tokens.rs", TOKENS);
    scratch.write("main.rs", format!("fn main() {{\n{}}}", pairs.iter().flatten().map(print).collect::<String>()));
    let rustc = |arguments: &[&str]| run(scratch.command("rustc").arg("--edition=2024").args(arguments)).success();
    rustc(&["--crate-type=proc-macro", "tokens.rs"]);
    rustc(&["--extern=tokens", "-L.", "main.rs"]);
    let printed = run(&mut scratch.command(&scratch.path("main"))).success().stdout;
    let programs: Vec<&str> = printed.split_terminator("\0\0\0").collect();
    assert_eq!(programs.len(), 2 * pairs.len());
    for ([hostile, _], programs) in pairs.iter().zip(programs.chunks(2)) {
        // A regular expression has escapes of its own.
        let tokens =
            |program: &str| json!(program.split('\0').filter(|it| !it.starts_with(r"(?:\A")).collect::<Vec<_>>());
        expect_alike(hostile.text, &tokens(programs[0]), &tokens(programs[1]), "policy.rs");
    }
}
