//! The process behind the proxy.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use polc_lang::text::quote;

pub struct Server {
    pub input: Box<dyn Write + Send>,
    pub output: Box<dyn Read + Send>,
    /// Gives it until a deadline to end by itself. Its exit code, unless it had to be killed or a signal ended it.
    pub reap: Box<dyn FnOnce(Instant) -> Option<i32>>,
}

impl Server {
    /// With all that this process may do.
    pub fn unconfined(command: &[String]) -> Result<Self, String> {
        let (program, arguments) = command.split_first().ok_or("the server's command is missing; put it after `--`")?;
        let started = Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.map_err(|error| format!("cannot start {}: {error}", quote(program)))?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or("the server has no pipes")?;
        let reap = move |deadline| {
            while Instant::now() < deadline && matches!(child.try_wait(), Ok(None)) {
                std::thread::sleep(Duration::from_millis(10));
            }
            _ = child.kill();
            child.wait().ok()?.code()
        };
        Ok(Self { input: Box::new(input), output: Box::new(output), reap: Box::new(reap) })
    }
}
