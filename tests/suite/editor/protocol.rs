//! What no well-behaved editor sends, and the start and end of a session.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use crate::process::TIMEOUT;
use crate::support::{POLC, Scratch, run, run_with_input};

const URI: &str = "untitled:1";

struct Session {
    server: Child,
    messages: Receiver<Value>,
    scratch: Scratch,
}

fn framed(body: impl ToString) -> String {
    format!("Content-Length: {}\r\n\r\n{}", body.to_string().len(), body.to_string())
}

fn read_message(output: &mut impl BufRead) -> Option<Value> {
    let header: Vec<String> = output.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = header.first()?.strip_prefix("Content-Length: ").unwrap().parse().unwrap();
    serde_json::from_reader(output.take(length)).ok()
}

impl Session {
    fn start() -> Self {
        let (scratch, (sender, messages)) = (Scratch::new(), mpsc::channel());
        let mut command = scratch.command(POLC);
        command.args(["lsp", "--stdio"]).env("TMPDIR", scratch.root());
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(server.stdout.take().unwrap());
        std::thread::spawn(move || std::iter::from_fn(|| read_message(&mut output)).try_for_each(|it| sender.send(it)));
        Self { server, messages, scratch }
    }

    fn with_text(text: &str) -> Self {
        let mut session = Self::start();
        session.ask("initialize", json!({"capabilities": {}}));
        session.tell("textDocument/didOpen", json!({"textDocument": {"uri": URI, "version": 0, "text": text}}));
        session
    }

    fn send(&mut self, body: impl ToString) {
        self.server.stdin.as_mut().unwrap().write_all(framed(body).as_bytes()).unwrap();
    }

    fn tell(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    fn change(&mut self, version: usize, text: &str) {
        let params = json!({"textDocument": {"uri": URI, "version": version}, "contentChanges": [{"text": text}]});
        self.tell("textDocument/didChange", params);
    }

    #[track_caller]
    fn next(&self, is_it: impl Fn(&Value) -> bool) -> Value {
        std::iter::from_fn(|| self.messages.recv_timeout(TIMEOUT).ok()).find(is_it).expect("no such message came")
    }

    #[track_caller]
    fn response(&self) -> Value {
        self.next(|message| message.get("id").is_some())
    }

    #[track_caller]
    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        self.response()
    }

    #[track_caller]
    fn at(&mut self, feature: &str, line: u64, character: u64) -> Value {
        let position = json!({"line": line, "character": character});
        let (range, context) =
            (json!({"start": position, "end": position}), json!({"diagnostics": [{"source": "polc"}]}));
        let params = json!({"textDocument": {"uri": URI}, "position": position, "range": range, "context": context});
        self.ask(&format!("textDocument/{feature}"), params)
    }

    fn exit(&mut self) -> Option<i32> {
        self.tell("exit", Value::Null);
        // `wait` would close the input, which also ends a server.
        let _open = self.server.stdin.take();
        self.server.wait().unwrap().code()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

#[test]
fn a_session_starts_and_ends_as_the_specification_says() {
    let mut session = Session::start();
    assert_eq!(session.ask("shutdown", Value::Null)["error"]["code"], -32002);
    assert_eq!(session.ask("initialize", json!({}))["result"]["serverInfo"]["name"], "polc");
    assert_eq!(session.ask("initialize", json!({}))["error"]["code"], -32600);
    assert_eq!(session.ask("$/unheard", json!({}))["error"]["code"], -32601);
    assert_eq!(session.ask("shutdown", Value::Null).get("result"), Some(&Value::Null));
    assert_eq!(session.at("hover", 0, 0)["error"]["code"], -32600);
    assert_eq!(session.exit(), Some(0));

    assert_eq!(Session::start().exit(), Some(1));
    assert_eq!(Session::with_text("").exit(), Some(1));
    Scratch::new().polc(&["lsp"]).expect_code(1);
}

#[test]
fn a_bad_message_is_refused_and_the_session_goes_on() {
    let mut session = Session::with_text("allow  read \".\"");
    let deep = "[".repeat(100_000);
    let fraction = r#"{"id": 1.5, "method": "shutdown"}"#;
    for (body, code) in
        [("{", -32700), ("", -32700), (&deep, -32700), (r#"[1, "shutdown"]"#, -32600), (fraction, -32600)]
    {
        session.send(body);
        let response = session.response();
        assert_eq!((&response["id"], &response["error"]["code"]), (&Value::Null, &json!(code)), "{body:.20}");
    }
    let elsewhere = json!({"textDocument": {"uri": "file:///absent.pol"}, "position": {"line": 0, "character": 0}});
    let negative = json!({"textDocument": {"uri": URI}, "position": {"line": -1, "character": 0}});
    for params in [Value::Null, json!([1]), json!("text"), elsewhere, negative] {
        for method in ["hover", "completion", "definition", "codeAction"] {
            assert_eq!(session.ask(&format!("textDocument/{method}"), params.clone())["error"]["code"], -32602);
        }
        session.tell("textDocument/didChange", params.clone());
        session.tell("$/cancelRequest", params);
    }
    // One of those may have been a change, so an edit could land in the wrong place.
    assert_eq!(session.at("formatting", 0, 0)["error"]["code"], -32803);
    session.change(1, "allow  read \".\"\n");
    assert_eq!(session.at("formatting", 0, 0)["result"][0]["newText"], " ");
}

#[test]
fn a_stream_that_cannot_be_followed_ends_the_server_with_the_cause() {
    let endless = "x".repeat(100_000);
    for (input, cause) in [
        ("Content-Length: 18446744073709551615\r\n\r\n{}", "larger than the limit"),
        ("Content-Length: many\r\n\r\n{}", "content-length"),
        ("hello\n", "content-length"),
        (&endless, "does not end"),
    ] {
        run_with_input(Scratch::new().command(POLC).arg("lsp"), input).expect_code(2).says(cause);
    }
    run_with_input(Scratch::new().command(POLC).arg("lsp"), "Content-Length: 9\r\n\r\n{").expect_code(1);
}

#[test]
fn no_edit_is_made_where_editors_differ_on_the_lines() {
    let formatted =
        |text| Session::with_text(text).ask("textDocument/formatting", json!({"textDocument": {"uri": URI}}));
    assert!(formatted("# a\r# b\nallow  call x\n").to_string().contains("carriage return"));
    assert!(formatted("# a\r\n# b\r\nallow  call x\r\n").to_string().contains("newText"));
    let fixes = |ending| Session::with_text(&format!("allow raed \".\"\n# a{ending}# b\n")).at("codeAction", 0, 7);
    assert_eq!(fixes("\r")["result"], json!([]));
    assert!(fixes("\r\n")["result"].to_string().contains("newText"));
}

#[test]
fn every_position_gets_an_answer() {
    let text =
        "\u{feff}tool é(\"😀\": [\r\ndeny call \"${😀é\" if args.\r@ alow é-😀 \"\\\n# é\ntest \"\" { given call {\"";
    let mut session = Session::with_text(text);
    let places = (0..6).flat_map(|line| (0..28).map(move |character| (line, character)));
    for (line, character) in places.chain([(0, u64::MAX), (u64::MAX, u64::MAX)]) {
        for feature in ["hover", "completion", "definition", "codeAction"] {
            let response = session.at(feature, line, character);
            assert!(response.get("result").is_some(), "{feature} at {line}:{character}: {response}");
        }
    }
}

#[test]
fn only_the_last_of_a_burst_of_changes_needs_checking() {
    const LAST: usize = 300;
    let policy =
        |version: usize| (0..200).map(|rule| format!("allow read \"./{version}/{rule}\"\n")).collect::<String>();
    let mut session = Session::with_text("");
    (1..LAST).for_each(|version| session.change(version, &policy(version)));
    session.change(LAST, "allow raed \".\"");
    let mut published = vec![session.next(|_| true)];
    while published.last().unwrap()["params"]["version"] != LAST {
        published.push(session.next(|_| true));
    }
    assert!(published.len() < LAST / 2);
    assert_eq!(published.last().unwrap()["params"]["diagnostics"][0]["code"], "unknown-name");
}

#[test]
fn nothing_is_run_or_read_but_policies_and_nothing_is_left_behind() {
    let mut session = Session::with_text("");
    // Whoever opened this pipe would wait for ever.
    run(session.scratch.command("mkfifo").args(["secret", "pipe.pol"])).success();
    let credential =
        |name, source| format!("credential {name} {{ {source}  query \"k\"  for http \"https://a.example\" }}\n");
    let sources = [
        ("a", format!("source file \"{}\"", session.scratch.path("secret"))),
        ("b", "source command \"touch ran\"".into()),
    ];
    let policy = sources.map(|(name, source)| credential(name, source)).concat()
        + "allow connect \"a.example\"\nimport \"std/base\"";
    session.change(1, &policy);
    session.next(|message| message["params"]["version"] == 1);
    for line in 0..3 {
        assert!(session.at("hover", line, 0)["result"]["contents"]["value"].as_str().unwrap().contains("docker"));
    }
    assert!(session.at("definition", 3, 10)["result"][0]["uri"].as_str().unwrap().contains(session.scratch.root()));

    session.change(2, "import \"./pipe.pol\"\nimport \"./secret\"");
    let published = session.next(|message| message["params"]["version"] == 2);
    assert_eq!(published.to_string().matches("an import is a regular file").count(), 2, "{published}");
    session.exit();
    assert_eq!(std::fs::read_dir(session.scratch.root()).unwrap().count(), 2);
}
