//! A real terminal, through tmux, for polc's interactive behaviour.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::process::eventually;
use crate::support::{POLC, Scratch, require_programs, run};

pub struct Terminal<'s> {
    scratch: &'s Scratch,
    /// Each terminal has its own server, because one that was told to exit still listens for a moment.
    socket: String,
}

impl<'s> Terminal<'s> {
    /// Runs a shell script in which `$POLC` is the binary, and then shows `exit` and its status.
    pub fn start(scratch: &'s Scratch, script: &str) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        require_programs(&["tmux"]);
        let terminal = Self { scratch, socket: format!("tmux{}.sock", STARTED.fetch_add(1, Ordering::Relaxed)) };
        let script = format!("unset NO_COLOR; {script}; echo \"exit $?\"; sleep 90");
        terminal.tmux(&["new-session", "-d", "-x", "160", "-y", "60", "sh", "-c", &script]);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        run(self.scratch.command("tmux").env("POLC", POLC).args(["-S", &self.socket]).args(arguments)).success().stdout
    }

    /// Waits until the screen shows this text, and returns the screen with its colours.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        eventually(|| Some(self.tmux(&["capture-pane", "-p", "-e"])).filter(|screen| screen.contains(text)))
    }

    /// Presses a key until the screen shows this text. Some programs drop the keys that come just after a question.
    #[cfg(target_os = "linux")]
    #[track_caller]
    pub fn press_until(&self, key: &str, text: &str) {
        eventually(|| {
            self.tmux(&["send-keys", key]);
            std::thread::sleep(std::time::Duration::from_secs(2));
            self.tmux(&["capture-pane", "-p"]).contains(text).then_some(())
        });
    }

    /// Presses Enter for as long as the screen shows this question, and so never answers the next one.
    #[cfg(target_os = "linux")]
    #[track_caller]
    pub fn confirm(&self, question: &str) {
        eventually(|| {
            if !self.tmux(&["capture-pane", "-p"]).contains(question) {
                return Some(());
            }
            self.tmux(&["send-keys", "Enter"]);
            std::thread::sleep(std::time::Duration::from_secs(2));
            None
        });
    }

    pub fn type_line(&self, line: &str) {
        self.tmux(&["send-keys", line, "Enter"]);
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        run(self.scratch.command("tmux").args(["-S", &self.socket, "kill-server"]));
    }
}
