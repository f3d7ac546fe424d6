//! `skipped-permissions`: a setting of another tool that turns off its prompts or its sandbox.

use std::collections::HashSet;

use polc_core::policy::{Block, Verb};
use polc_formats::commands::Power;
use polc_syntax::source::Span;

use super::checker::Checker;
use super::facts::SkippedPermissions;
use super::finding::Finding;
use super::granted_commands::command;
use crate::rule_pattern::RulePattern;

pub fn run(checker: &Checker) {
    let granting = |verb, everything: &'static str| {
        let is_wanted = move |grant: &RulePattern| grant.has(verb) && grant.pattern.written == everything;
        checker.grants().filter(is_wanted).filter(|grant| checker.tool_format(&grant.rule.origin).is_some())
    };
    // A mode is one entry that grants every command and every tool.
    let modes: HashSet<Span> = granting(Verb::Call, "*").map(RulePattern::span).collect();
    let mut shells = checker.hazards().iter().filter(|hazard| hazard.power == Power::Unrestricted).peekable();
    let has_shell = shells.peek().is_some();
    for shell in shells.filter(|shell| modes.contains(&shell.grant.span())) {
        let finding = Finding::new(shell.grant.span(), SkippedPermissions::Prompts);
        checker.report_on_grant(finding.shown_by(shell.witness.clone()), shell.grant);
    }
    // A tool that runs every command by default relies on its sandbox.
    if let Some(network) = granting(Verb::Connect, "**:*").next()
        && !has_shell
        && checker.leaves_all_open(Block::Top)
        && let Some(witness) = checker.allowed(Block::Top, command(&["any-program".to_owned()]))
    {
        checker.report(Finding::new(network.span(), SkippedPermissions::Sandbox).shown_by(Some(witness)), &[]);
    }
}
