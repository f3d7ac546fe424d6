//! What `polc run` advises once the command has ended: the lines that would allow what was refused, or `--explain`.

use polc_runtime::monitor::RuntimePolicy;
use polc_runtime::sandbox::{RunReport, Termination};
use polc_syntax::text::visible;

use super::arguments::Run;
use crate::learning::{Breadth, Extended};

const SIGABRT: i32 = 6;
const SIGSEGV: i32 = 11;
/// A shell adds a signal's number to this.
const SIGNALLED: i32 = 128;
/// SIGHUP, SIGINT, SIGKILL, SIGPIPE and SIGTERM, by which someone else ends a command.
const STOPPING: [i32; 5] = [1, 2, 9, 13, 15];

/// Whether the command gave up by itself.
fn has_failed(termination: &Termination) -> bool {
    match termination {
        Termination::Code(code) => *code != 0 && !STOPPING.contains(&(code - SIGNALLED)),
        Termination::Signal(signal) => [SIGABRT, SIGSEGV].contains(signal),
        Termination::NotStarted(_) => true,
        Termination::TimedOut | Termination::SupervisorDied | Termination::NotConfined(_) => false,
    }
}

impl Run {
    /// `denied_by_gate` are requests as `polc explain` reads them.
    pub(super) fn advise(&self, run: &RunReport, denied_by_gate: Vec<String>, loaded: &RuntimePolicy) {
        if self.quiet || !self.explain && !has_failed(&run.termination) {
            return;
        }
        let refused = [run.refused.clone(), denied_by_gate].concat();
        let extended = Extended { loaded, path: &self.policy, input: &self.input, scope: &self.scope };
        if !refused.is_empty() && extended.takes_lines() {
            match extended.remedies(&refused, Breadth::Same) {
                Ok(remedies) => {
                    if !remedies.lines.is_empty() {
                        self.note(format!("to allow that, add to {}:", visible(&self.policy)));
                    }
                    remedies.lines.iter().for_each(|line| self.note(format!("  {line}")));
                    remedies.left_out.iter().for_each(|note| self.note(format!("no line for {note}")));
                }
                Err(error) => self.note(format!("cannot tell which lines would allow that: {error}")),
            }
        }
        if !self.explain {
            self.note("if it could not read a file or reach a local port, `polc run --explain` shows which");
        }
    }
}
