//! The page and the messages of `interpreter`.

use polc_analysis::checks::facts::{GrantedCommand, Interpreter};
use polc_formats::Format;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;
use super::phrase::{quoted, quoted_entry};

pub(crate) const PAGE: Page = Page {
    code: Code::Interpreter,
    finds: "a shell, interpreter or wrapper that may run any code with no prompt",
    about: "If a grant lets the agent choose the code that `bash`, `python3`, `node`, `npx`, `xargs` or the like runs, the agent \
can start any command from there. A grant of one fixed script or module is not reported.

It is reported where [no sandbox confines it](unrestricted-shell.md). In a `.pol` file it is also reported beside a `run` \
restriction, which sees through `sh -c`, but not into a script or into Python.

Narrow the grant or put an `ask` on it. If the sandbox confines the program well enough, waive the finding and say so.",
    examples: [
        r#"allow run "git **", "python3 **"
ask run "git push **""#,
        r#"allow run "git **", "python3 -m pytest **"
ask run "git push **""#,
    ],
};

pub fn describe(facts: &Interpreter, context: Context) -> Diagnostic {
    match facts {
        Interpreter::EscapesRestriction { pattern } => {
            let pattern = quoted(pattern);
            let waiver = format!("waive interpreter run {pattern} because \"…\"");
            context
                .diagnostic(format!("{pattern} can run any code, and so any command"))
                .help(format!("grant fixed scripts only, add an `ask`, or rely on the sandbox: {waiver}"))
        }
        Interpreter::Unconfined(granted) => {
            let command = narrower(granted);
            let narrower = match context.format() {
                None => quoted_entry(&format!("{command} **")),
                Some(Format::ClaudeCode) => quoted_entry(&format!("Bash({command}:*)")),
                Some(_) => quoted_entry(&command),
            };
            context
                .diagnostic(format!("{} lets the agent run any code without a prompt", context.entry(&granted.pattern)))
                .help(format!("name what it may run, as in {narrower}, or {}", context.ask_instead()))
        }
    }
}

/// The words that a grant fixes, with a placeholder for what it leaves to the agent.
fn narrower(GrantedCommand { pattern, example }: &GrantedCommand) -> String {
    let fixed =
        example.iter().zip(pattern.split(' ')).take_while(|(word, stated)| word == stated && !word.starts_with('-'));
    let (start, rest) = example.split_at(fixed.count().max(1));
    let what = match rest.iter().map(String::as_str).find(|word| !word.starts_with(['-', '/'])) {
        Some("any-package") => "PACKAGE",
        Some("any-program" | "60") => "COMMAND",
        Some("any-image") => "IMAGE",
        Some("dlx" | "eval" | "exec" | "run") => "SUBCOMMAND",
        _ => "SCRIPT",
    };
    format!("{} {what}", start.join(" "))
}
