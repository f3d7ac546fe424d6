//! The page and the messages of `downloader`.

use polc_analysis::checks::facts::Downloader;
use polc_formats::Format;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;

pub(crate) const PAGE: Page = Page {
    code: Code::Downloader,
    finds: "a program such as `curl` that may reach any host with no prompt",
    about: "`curl`, `wget`, `ssh`, `scp`, `rsync` and `nc` can send whatever the agent has read to a host of its choosing, and \
fetch code from there. A grant that names its URL is not reported, nor is one that [a sandbox confines](unrestricted-shell.md).

Let the program ask, and allow the hosts that are needed by a rule on hosts.",
    examples: [
        r#"{"permissions": {"allow": ["Bash(curl:*)"]}}"#,
        r#"{"permissions": {"allow": ["WebFetch(domain:docs.example)"]}}"#,
    ],
};

pub fn describe(Downloader(granted): &Downloader, context: Context) -> Diagnostic {
    let instead = match context.format() {
        Some(Format::ClaudeCode) => ", and allow hosts as in \"WebFetch(domain:docs.example)\"",
        _ => "",
    };
    context
        .diagnostic(format!(
            "{} lets the agent send data to any host without a prompt",
            context.entry(&granted.pattern)
        ))
        .help(format!("{}{instead}", context.ask_instead()))
}
