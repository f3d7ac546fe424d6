//! Hands bytes to each of polc's readers, for `tests/fuzz`. Nothing here touches a file.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use polc_core::Resolution;
use polc_core::document::Location;
use polc_core::editing::Symbols;
use polc_core::eval::Session;
use polc_core::policy::{Scope, TargetName};
use polc_core::request::Request;
use polc_formats::Format;
use polc_report::checks;
use polc_runtime::monitor::{Monitor, RuntimePolicy, Store};
use polc_syntax::diagnostic::Severity;
use polc_syntax::source::{FileId, Span};
use polc_syntax::text::Word;
use polc_targets::coverage::{self, Coverage};
use polc_targets::job::{Artifact, Job, Options};
use polc_verify::Output;

use crate::report::{Stream, human};
use crate::{layering, loading, lsp, traces};

const POLICY: &str = r#"allow read, write "."  deny write "./kept"  allow read "/usr"  allow env "LANG"  allow listen 80
allow connect "192.0.2.0/24:443"  allow http GET "https://*.a.example/v1/**" if query.q != "x"  allow udp "192.0.2.1:53"
deny http "https://b.a.example/v1/a@b"  allow syscall read, socket  deny syscall socket if arg0 != AF_UNIX
tool sh(command: string, ..) does run args.command  tool get(url: string) does http GET args.url
allow call sh, get, look  allow run "git **", "sh **"  ask run "git push **"  deny run "rm **"  limit call get to 2 per hour
label private call look  deny call get if tainted("private"), returned(_, "look", _, R), R.open == false"#;

static LOADED: LazyLock<Arc<RuntimePolicy>> = LazyLock::new(|| {
    let Resolution { policy, sources, .. } = loading::of_text(POLICY, &BTreeMap::new()).unwrap().resolution;
    Arc::new(RuntimePolicy::new(policy.unwrap(), sources, Scope::default(), Vec::new()))
});

/// The first line names the reader: a format, `fmt`, `editor`, `lsp`, `request`, `run`, `url`, `events`, `trace`
/// or an artifact's file. The rest is its input.
pub fn read(input: &[u8]) {
    let Some(end) = input.iter().position(|byte| *byte == b'\n') else { return };
    let (reader, bytes) = (String::from_utf8_lossy(&input[..end]), &input[end + 1..]);
    let (text, policy) = (String::from_utf8_lossy(bytes), LOADED.policy());
    let decide = |request: Request| _ = Session::new(policy, Scope::default()).decide(&request);
    let parse_and_decide = |text: &str| {
        if let Ok(request) = Request::parse(text, &policy.anchors) {
            decide(request);
        }
    };
    match &*reader {
        "request" => parse_and_decide(&text),
        "run" => decide(Request::Run(text.into_owned())),
        "url" => parse_and_decide(&format!("http GET {}", polc_syntax::text::quote(&text))),
        "fmt" => format(&text),
        "editor" => edit(&text),
        "events" => {
            let mut monitor = Monitor::new(LOADED.clone(), Store::Nowhere, None);
            for line in text.lines() {
                _ = monitor.submit_line(line);
            }
        }
        "trace" => {
            let mut monitor = Monitor::new(LOADED.clone(), Store::Nowhere, None);
            for event in traces::read(&text).into_iter().flatten().flatten() {
                _ = monitor.submit(event);
            }
        }
        "lsp" => _ = lsp::transport::receive(&mut &*bytes),
        other => match Format::from_word(other) {
            Some(format) => read_policy(format, bytes),
            None => read_artifact(other, bytes),
        },
    }
}

fn read_policy(format: Format, bytes: &[u8]) {
    let root = Location { name: "policy".to_owned(), identity: "policy".to_owned() };
    let given = vec![(root, bytes.to_vec())];
    let Ok(read) = layering::resolve(&mut BTreeMap::new(), given, Some(format), &BTreeMap::new()) else { return };
    let diagnostics = match &read.policy {
        Some(policy) => checks::run(policy, &read.sources, read.diagnostics, Severity::Warning),
        None => read.diagnostics,
    };
    human::diagnostics(&diagnostics, &read.sources, Stream::Stdout);
}

fn format(text: &str) {
    if let Ok(formatted) = polc_syntax::format(text) {
        assert_eq!(polc_syntax::format(&formatted).as_ref(), Ok(&formatted));
    }
}

/// Makes an editor's queries at some offsets in a policy, and applies the fixes of its diagnostics.
fn edit(text: &str) {
    const MAX_QUERIES: usize = 16;
    let root = Location { name: "policy".to_owned(), identity: "policy".to_owned() };
    let mut files = BTreeMap::from([(root.name.clone(), text.to_owned())]);
    let symbols = Symbols::read(&mut files, &root).unwrap();
    for offset in (0..=text.len()).rev().step_by(1 + text.len() / MAX_QUERIES).filter(|at| text.is_char_boundary(*at)) {
        let cursor = Span::new(FileId::ROOT, offset..offset);
        _ = (symbols.completions(cursor), symbols.definitions(cursor));
    }
    let diagnostics = polc_core::resolve(&mut files, &root, &BTreeMap::new()).unwrap().diagnostics;
    let own = diagnostics.iter().filter(|diagnostic| diagnostic.span.file == FileId::ROOT).take(MAX_QUERIES);
    for repair in own.flat_map(|diagnostic| symbols.repairs(diagnostic)) {
        _ = repair.applied_to(text);
    }
}

fn job() -> Job<'static> {
    static OPTIONS: LazyLock<Options> =
        LazyLock::new(|| Options { iface: Some("tap0".to_owned()), ..Options::default() });
    Job {
        policy: LOADED.policy(),
        sources: &LOADED.sources,
        scope: Scope::default(),
        options: &OPTIONS,
        root: None,
        image: None,
    }
}

/// The files of a build for each target that this policy suits.
fn builds() -> &'static [BTreeMap<String, Artifact>] {
    static BUILDS: LazyLock<Vec<BTreeMap<String, Artifact>>> = LazyLock::new(|| {
        let build = |target: &TargetName| polc_targets::build::build(&job(), &BTreeSet::from([*target])).ok();
        TargetName::ALL.iter().filter_map(build).map(|build| build.files).collect()
    });
    &BUILDS
}

fn read_artifact(name: &str, bytes: &[u8]) {
    let Some(mut files) = builds().iter().find(|files| files.contains_key(name)).cloned() else { return };
    files.insert(name.to_owned(), Artifact::File(bytes.to_vec()));
    let Some(Artifact::File(bytes)) = files.get(coverage::FILE_NAME) else { return };
    if let Ok(coverage) = Coverage::parse(&String::from_utf8_lossy(bytes)) {
        _ = polc_verify::verify(&job(), Output { files: &files, coverage: &coverage, path_in_root: None });
    }
}

/// Inputs that each reader accepts, other than policies.
pub fn seeds() -> Vec<Vec<u8>> {
    let events = r#"events
{"type": "message", "role": "user", "text": "a", "labels": ["private"], "time": "2024-05-15T15:00:00Z"}
{"type": "call", "id": "1", "tool": "look", "args": {"a": [1.5e2, null]}, "agent": "b"}
{"type": "result", "call": "1", "value": {"open": false}, "after": ["1"]}
{"type": "call", "id": "2", "tool": "sh", "args": {"command": "git push"}, "cwd": "/a", "also": ["read \"a\""]}"#;
    let requests = [
        "request\nhttp GET \"https://b.a.example:443/v1/a?q=1\" at \"192.0.2.1\" from \"/bin/a\"",
        "request\nsyscall socket(AF_INET, SOCK_STREAM | 0x800)",
        "request\ncall get {\"url\": \"https://[::1]/a\"}",
        "run\nA=1 env -i git -C \"$x\" {a,b}* $(sh -c 'rm `a` >~/b' <<E\n${c:-d}\nE\n) && find . -exec xargs rm \\; | $'\\x41' $((1+2))",
        "url\nhttps://B.a.example./v1/%2e%2E/..;/a%40b//c\\d?q=%41&q=+#f",
        events,
        r#"trace
[{"role": "assistant", "content": "a", "tool_calls": [{"id": "1", "function": {"name": "look", "arguments": "{}"}}]},
{"role": "tool", "tool_call_id": "1", "content": "{}"}, {"type": "custom_tool_call", "call_id": "2", "name": "sh", "input": "a"}]"#,
        r#"trace
{"system": "a", "messages": [{"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {}}]},
{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "b"}]}]}]}"#,
        "lsp\nContent-Length: 21\r\nContent-Type: a\r\n\r\n{\"id\":1,\"method\":\"a\"}",
    ];
    let artifact = |(name, artifact): (&String, &Artifact)| match artifact {
        Artifact::File(bytes) => Some([name.as_bytes(), b"\n", bytes].concat()),
        _ => None,
    };
    let texts =
        [format!("fmt\n{POLICY}  # é"), format!("editor\n{POLICY}\nallow read \"${{hom}}/é\"\nallow raed \".\"")];
    let texts = texts.map(String::into_bytes);
    requests.into_iter().map(Vec::from).chain(texts).chain(builds().iter().flatten().filter_map(artifact)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_seed_panics_whole_or_cut_short() {
        assert!(super::builds().len() > 15);
        let read_all = || {
            for seed in super::seeds() {
                super::read(&seed);
                super::read(&seed[..seed.len() / 2]);
            }
        };
        polc_runtime::system::spawn(read_all).unwrap().join().unwrap();
    }
}
