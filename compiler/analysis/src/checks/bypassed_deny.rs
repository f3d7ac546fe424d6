//! `bypassed-deny`: in another tool's file, a denial that an allowed command walks around.

use polc_core::policy::{Effect, PatternKind, Verb};
use polc_core::region::Field;
use polc_formats::Format;
use polc_formats::commands::{Power, READERS};
use polc_solver::Witness;

use super::checker::Checker;
use super::facts::{BypassedDeny, Denied};
use super::finding::{Finding, Role};
use super::granted_commands::command;
use crate::rule_pattern::RulePattern;

/// A denial with one of these in its path is the one that a finding names.
const SECRET_NAMES: &[&str] = &[".env", ".ssh", ".aws", "secret", "credential", ".pem", ".key"];

/// A grant, with a command that it allows.
type Bypass<'a> = (RulePattern<'a>, Option<Witness>);

/// Each kind of denial has at most one finding, and so has each grant. A mode has that of `skipped-permissions`.
pub fn run(checker: &Checker) {
    let mut reported = checker.grants_of_every_tool();
    for denied in [Denied::Files, Denied::Network, Denied::Commands] {
        let denials = checker.patterns(&[Effect::Deny]).filter(|item| kind_of(*item) == Some(denied));
        let denials = denials.filter(|item| checker.tool_format(&item.rule.origin).is_some());
        let is_secret = |item: &RulePattern| SECRET_NAMES.iter().any(|name| item.pattern.written.contains(name));
        let Some(denial) = denials.min_by_key(|item| !is_secret(item)) else { continue };
        let Some((grant, witness)) = by_hazard(checker, denial, denied).or_else(|| by_reader(checker, denial)) else {
            continue;
        };
        if reported.insert(grant.span()) {
            let facts =
                BypassedDeny { denied, pattern: denial.written(), grant: grant.written(), grant_span: grant.span() };
            let finding = Finding::new(denial.span(), facts).related(grant.span(), Role::WalksAround);
            checker.report_on_grant(finding.shown_by(witness), grant);
        }
    }
}

fn kind_of(denial: RulePattern) -> Option<Denied> {
    match denial.rule.selector.verbs[0] {
        Verb::Read => Some(Denied::Files),
        Verb::Connect | Verb::Http => Some(Denied::Network),
        Verb::Call if denial.pattern.written.to_ascii_lowercase().replace('_', "") == "webfetch" => {
            Some(Denied::Network)
        }
        Verb::Run => Some(Denied::Commands),
        _ => None,
    }
}

fn by_hazard<'a>(checker: &Checker<'a>, denial: RulePattern, denied: Denied) -> Option<Bypass<'a>> {
    let hazards = checker.hazards().iter().filter(|hazard| {
        // A sandbox holds every program to the rules on files and hosts, and sees no command.
        hazard.grant.rule.block.meets(denial.rule.block)
            && (!hazard.is_confined || denied == Denied::Commands)
            && match hazard.power {
                Power::Download => denied == Denied::Network,
                Power::Interpret | Power::Unrestricted => true,
                Power::Credential | Power::Launch | Power::Elevate => false,
            }
    });
    let hazard = hazards.min_by_key(|hazard| hazard.power)?;
    let python = ["python3", "-c", "ANY_CODE"].map(str::to_owned);
    let in_shell = || checker.allowed(hazard.grant.rule.block, command(&python));
    let witness = (hazard.power == Power::Unrestricted).then(in_shell).flatten().or_else(|| hazard.witness.clone());
    Some((hazard.grant, witness))
}

/// A grant of a program such as `cat`, which prints a denied file. Claude Code holds those programs to its rules on files,
/// and Codex has a sandbox.
fn by_reader<'a>(checker: &Checker<'a>, denial: RulePattern) -> Option<Bypass<'a>> {
    let format = checker.tool_format(&denial.rule.origin)?;
    if !denial.has(Verb::Read) || matches!(format, Format::ClaudeCode | Format::Codex) {
        return None;
    }
    let path = denial.pattern.written.replace("/**/", "/").replace("**/", "").replace("**", "*").replace('*', "a");
    READERS.iter().find_map(|reader| {
        let words = [(*reader).to_owned(), path.clone()];
        let line = format!("\0{}", words.join("\0"));
        let grant = checker.grants().filter(|grant| grant.rule.approver.is_none()).find(
            |grant| matches!(&grant.pattern.kind, PatternKind::Texts(Field::Command, commands) if commands.matches(&line)),
        )?;
        Some((grant, Some(checker.allowed(grant.rule.block, command(&words))?)))
    })
}
