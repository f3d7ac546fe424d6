//! `skipped-permissions`: a setting of another tool that turns off its prompts or its sandbox.

use polc_core::policy::{Block, Verb};
use polc_formats::commands::Power;

use super::checker::Checker;
use super::facts::SkippedPermissions;
use super::finding::Finding;
use super::granted_commands::command;

pub fn run(checker: &Checker) {
    let modes = checker.grants_of_every_tool();
    let mut shells = checker.hazards().iter().filter(|hazard| hazard.power == Power::Unrestricted).peekable();
    let has_shell = shells.peek().is_some();
    for shell in shells.filter(|shell| modes.contains(&shell.grant.span())) {
        let finding = Finding::new(shell.grant.span(), SkippedPermissions::Prompts);
        checker.report_on_grant(finding.shown_by(shell.witness.clone()), shell.grant);
    }
    // A tool that runs every command by default relies on its sandbox.
    let mut networks = checker.grants().filter(|grant| grant.has(Verb::Connect) && grant.pattern.written == "**:*");
    if let Some(network) = networks.find(|grant| checker.tool_format(&grant.rule.origin).is_some())
        && !has_shell
        && checker.leaves_all_open(Block::Top)
        && let Some(witness) = checker.allowed(Block::Top, command(&["any-program".to_owned()]))
    {
        checker.report(Finding::new(network.span(), SkippedPermissions::Sandbox).shown_by(Some(witness)), &[]);
    }
}
