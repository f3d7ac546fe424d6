//! Records the rules that look redundant because the translation allows more than Claude Code does. A diff must still
//! report a new one.

use polc_core::policy::{Effect, Verb};
use polc_syntax::build::select;
use polc_syntax::text::quote;

use super::mode::{AUTO_BY_DEFAULT, Mode, ModeName};
use super::rules::{Rule, Subject};
use super::sandbox::Sandbox;
use super::source::Source;
use crate::selectors::any_request;
use crate::srt::settings::Settings;

pub fn record(settings: &mut Settings, rules: &[Rule], mode: &Mode, sandbox: Option<&Sandbox>) {
    let top = settings.top();
    // Newer releases ignore these modes in a project's file, and then the rules decide.
    let is_wide_mode = matches!(mode.name, ModeName::Bypass | ModeName::Auto);
    let may_be_passed_over = is_wide_mode && Source::of(settings.file(mode.at)).is_in_project();
    if mode.may_start_in_auto || is_wide_mode {
        settings.reader(mode.at).subsumed_grant(mode.at.key, AUTO_BY_DEFAULT, &[]);
    }

    // The translation allows every use of a read-only program, and with the sandbox every command. A rule allows the uses
    // that are not read-only too, and lets a command leave the sandbox unasked.
    let approves_all = sandbox.is_some_and(|sandbox| sandbox.approves && !sandbox.has_bypass);
    let mut commands = Vec::new();
    if approves_all || mode.name == ModeName::Bypass && !may_be_passed_over {
        commands.push(any_request(Verb::Run));
    }
    for rule in rules {
        match (&rule.subject, rule.effect) {
            (Subject::Command(pattern), Effect::Allow) => commands.push(select(&[Verb::Run], [pattern])),
            _ if rule.allows_tool("Bash") => commands.push(any_request(Verb::Run)),
            (Subject::Tool(tool), Effect::Ask) if tool == "Bash" && sandbox.is_some_and(|it| it.approves) => {
                settings.compare(rule.at, "permissions.ask");
            }
            (_, Effect::Allow) if may_be_passed_over || rule.allows_tool("Glob") || rule.allows_tool("Grep") => {
                let what = format!("all that permissions.allow: {} adds", quote(rule.at.text().unwrap_or_default()));
                settings.reader(rule.at).subsumed_grant(rule.at.node, &what, &[]);
            }
            _ => {}
        }
    }
    for directory in mode.directories.iter().filter(|_| may_be_passed_over) {
        let what = format!("all that the working directory {} adds", quote(&directory.pattern));
        settings.reader(directory.at).subsumed_grant(directory.at.node, &what, &[]);
    }
    let at = settings.last("permissions.allow").unwrap_or(top);
    let what = "what a rule adds to a read-only or sandboxed command, or to a mode that a project may not set";
    settings.reader(at).subsumed_grant(at.key, what, &commands);
}
