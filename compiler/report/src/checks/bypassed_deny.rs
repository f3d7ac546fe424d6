//! The page and the messages of `bypassed-deny`.

use polc_analysis::checks::facts::{BypassedDeny, Denied};
use polc_formats::Format;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;

pub(crate) const PAGE: Page = Page {
    code: Code::BypassedDeny,
    finds: "in another tool's file, a denial that an allowed command walks around",
    about: "Without a sandbox, a denial holds for the agent's own tools and not for the programs that it starts.

| Denied | Gets around it |
|---|---|
| reading a file | a shell or an interpreter; also `cat` and the like, where the tool does not check their paths |
| fetching a URL | those too, and a program such as `curl` |
| a command | a shell or an interpreter, even in a sandbox |

One finding stands for all the denials of its kind. What the tool allows by default is not reported. Let the command ask, or \
turn the sandbox on. In a `.pol` file, see [`interpreter`](interpreter.md).",
    examples: [
        r#"{"sandbox": {"enabled": true, "autoAllowBashIfSandboxed": false},
 "permissions": {"allow": ["Bash(python3:*)"],
                 "deny": ["Bash(git push:*)"]}}"#,
        r#"{"sandbox": {"enabled": true, "autoAllowBashIfSandboxed": false},
 "permissions": {"allow": ["Bash(python3 -m pytest:*)"],
                 "deny": ["Bash(git push:*)"]}}"#,
    ],
};

pub fn describe(facts: &BypassedDeny, context: Context) -> Diagnostic {
    let (denial, grant) = (context.entry(&facts.pattern), context.entry_at(facts.grant_span, &facts.grant));
    let deed = match facts.denied {
        Denied::Files => "read the same files",
        Denied::Network => "reach the same hosts",
        Denied::Commands => "start the same command",
    };
    let sandbox = match (context.format(), facts.denied) {
        (Some(Format::ClaudeCode), Denied::Files | Denied::Network) => {
            ", or set `sandbox.enabled`, which holds every program"
        }
        _ => "",
    };
    context
        .diagnostic(format!("the denial {denial} does not hold: {grant} can {deed} without a prompt"))
        .help(format!("narrow that grant or make it ask{sandbox}"))
}
