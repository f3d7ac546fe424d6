//! Child processes with which a test exchanges lines while they run.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{run, spawn_piped};

pub const TIMEOUT: Duration = Duration::from_secs(60);

/// A child process that reads and writes lines, usually of JSON. It is killed when dropped.
pub struct Process {
    pub child: Child,
    pub input: Option<ChildStdin>,
    pub lines: Receiver<String>,
    pub stderr: Receiver<String>,
}

pub fn lines_of(stream: impl std::io::Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        for line in BufReader::new(stream).lines().map_while(Result::ok) {
            _ = sender.send(line);
        }
    });
    receiver
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = spawn_piped(command);
        let (lines, stderr) = (lines_of(child.stdout.take().unwrap()), lines_of(child.stderr.take().unwrap()));
        Self { input: child.stdin.take(), child, lines, stderr }
    }

    pub fn send(&mut self, line: impl ToString) {
        self.input.as_mut().unwrap().write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn line(&self) -> String {
        let line = self.lines.recv_timeout(TIMEOUT);
        line.unwrap_or_else(|_| panic!("no answer: {:?}", self.stderr.try_iter().collect::<Vec<_>>()))
    }

    #[track_caller]
    pub fn next(&self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    #[track_caller]
    pub fn ask(&mut self, line: impl ToString) -> Value {
        self.send(line);
        self.next()
    }

    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) {
        while !self.stderr.recv_timeout(TIMEOUT).expect(text).contains(text) {}
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())])).success();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Under a host, polc is a grandchild, and ends with its input.
        drop(self.input.take());
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < TIMEOUT, "timed out waiting for a condition");
        std::thread::sleep(Duration::from_millis(30));
    }
}
