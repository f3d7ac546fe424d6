//! A real terminal, for what polc does only in front of a person.

use crate::support::{POLC, Scratch, programs_available, run};
use crate::talk::eventually;

pub struct Terminal<'s>(&'s Scratch);

impl<'s> Terminal<'s> {
    /// Runs a shell script in which `$POLC` is the binary, and then shows `exit` and its status.
    pub fn start(scratch: &'s Scratch, script: &str) -> Option<Self> {
        programs_available(&["tmux"]).then(|| {
            let terminal = Self(scratch);
            let script = format!("unset NO_COLOR; {script}; echo \"exit $?\"; sleep 90");
            terminal.tmux(&["new-session", "-d", "-x", "160", "-y", "60", "sh", "-c", &script]);
            terminal
        })
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        run(self.0.command("tmux").env("POLC", POLC).args(["-S", "tmux.sock"]).args(arguments)).success().stdout
    }

    /// The screen with its colours, once it shows this text.
    #[track_caller]
    pub fn awaits(&self, text: &str) -> String {
        eventually(|| Some(self.tmux(&["capture-pane", "-p", "-e"])).filter(|screen| screen.contains(text)))
    }

    pub fn types(&self, line: &str) {
        self.tmux(&["send-keys", line, "Enter"]);
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        run(self.0.command("tmux").args(["-S", "tmux.sock", "kill-server"]));
    }
}
