//! A real terminal, through tmux, for polc's interactive behaviour.

use crate::process::eventually;
use crate::support::{POLC, Scratch, require_programs, run};

pub struct Terminal<'s>(&'s Scratch);

impl<'s> Terminal<'s> {
    /// Runs a shell script in which `$POLC` is the binary, and then shows `exit` and its status.
    pub fn start(scratch: &'s Scratch, script: &str) -> Self {
        require_programs(&["tmux"]);
        let terminal = Self(scratch);
        let script = format!("unset NO_COLOR; {script}; echo \"exit $?\"; sleep 90");
        terminal.tmux(&["new-session", "-d", "-x", "160", "-y", "60", "sh", "-c", &script]);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        run(self.0.command("tmux").env("POLC", POLC).args(["-S", "tmux.sock"]).args(arguments)).success().stdout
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

    pub fn type_line(&self, line: &str) {
        self.tmux(&["send-keys", line, "Enter"]);
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        run(self.0.command("tmux").args(["-S", "tmux.sock", "kill-server"]));
    }
}
