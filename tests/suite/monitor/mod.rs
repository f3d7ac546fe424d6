//! The monitor, and the commands that put it in front of agents.

mod approvals;
mod ascent;
mod audit;
mod guide;
mod hook;
mod mcp;
mod mcp_peers;
mod protocol;
#[path = "../../../lang/tests/suite/random_sessions.rs"]
mod random_sessions;
mod replay;
mod state;
mod stored;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{POLC, Scratch, repository, run};

const PATIENCE: Duration = Duration::from_secs(60);

/// A process that is spoken to in lines of JSON.
struct Talk {
    child: Child,
    input: Option<ChildStdin>,
    lines: Receiver<String>,
    notes: Receiver<String>,
}

fn lines_of(stream: impl std::io::Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(stream).lines().map_while(Result::ok).for_each(|line| _ = sender.send(line))
    });
    receiver
}

impl Talk {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (lines, notes) = (lines_of(child.stdout.take().unwrap()), lines_of(child.stderr.take().unwrap()));
        Self { input: child.stdin.take(), child, lines, notes }
    }

    fn send(&mut self, line: impl ToString) {
        self.input.as_mut().unwrap().write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    #[track_caller]
    fn next(&self) -> Value {
        let line = self.lines.recv_timeout(PATIENCE);
        serde_json::from_str(
            &line.unwrap_or_else(|_| panic!("no answer: {:?}", self.notes.try_iter().collect::<Vec<_>>())),
        )
        .unwrap()
    }

    #[track_caller]
    fn ask(&mut self, line: impl ToString) -> Value {
        self.send(line);
        self.next()
    }

    #[track_caller]
    fn await_note(&self, text: &str) {
        while !self.notes.recv_timeout(PATIENCE).expect(text).contains(text) {}
    }

    fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())])).success();
    }
}

impl Drop for Talk {
    fn drop(&mut self) {
        // Under a host, polc is a grandchild, and ends with its input.
        drop(self.input.take());
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// `polc`, with the scratch directory for its home.
fn polc(scratch: &Scratch, arguments: &[&str]) -> Command {
    let mut command = scratch.command(POLC);
    at_home(scratch, &mut command).args(arguments);
    command
}

fn at_home<'c>(scratch: &Scratch, command: &'c mut Command) -> &'c mut Command {
    command.env("HOME", scratch.path("home")).env("XDG_STATE_HOME", scratch.root()).env_remove("CLAUDE_PROJECT_DIR")
}

/// The same under a host of its own, so that the test's other children are not on the agent's side.
fn hosted(scratch: &Scratch, arguments: &[&str]) -> Command {
    scratch.write("host.sh", "cat | \"$@\"\n");
    let mut command = scratch.command("sh");
    at_home(scratch, &mut command).args(["host.sh", POLC]).args(arguments);
    command
}

fn call(id: impl ToString, tool: &str, args: Value) -> Value {
    json!({"type": "call", "id": id.to_string(), "tool": tool, "args": args})
}

fn with(mut event: Value, more: Value) -> Value {
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn example(name: &str) -> String {
    repository().join("examples").join(name).to_str().unwrap().to_owned()
}

#[track_caller]
fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(30));
    }
}

/// The first request that waits for the test's own account.
fn waiting_card(scratch: &Scratch) -> Value {
    eventually(|| {
        json_lines(&run(&mut polc(scratch, &["approve", "--format", "json"])).success().stdout).into_iter().next()
    })
}

/// Builds a crate of `tests/consumers/` as its user would, with some more sources, and gives its program.
fn consumer(name: &str, sources: &[(String, String)]) -> String {
    let (from, root) =
        (repository().join("tests/consumers").join(name), format!("{}/consumers", env!("CARGO_TARGET_TMPDIR")));
    let directory = std::path::Path::new(&root).join(name);
    std::fs::create_dir_all(directory.join("src")).unwrap();
    let read = |name: &str| std::fs::read_to_string(from.join(name)).unwrap();
    let own = [("Cargo.toml".to_owned(), read("manifest.toml")), ("src/main.rs".to_owned(), read("main.rs"))];
    for (name, text) in own.iter().chain(sources) {
        if std::fs::read_to_string(directory.join(name)).ok().as_ref() != Some(text) {
            std::fs::write(directory.join(name), text).unwrap();
        }
    }
    if !directory.join("Cargo.lock").exists() {
        std::fs::copy(repository().join("Cargo.lock"), directory.join("Cargo.lock")).unwrap();
    }
    run(Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--target-dir", &format!("{root}/target")])
        .current_dir(directory))
    .success();
    format!("{root}/target/debug/{name}-consumer")
}
