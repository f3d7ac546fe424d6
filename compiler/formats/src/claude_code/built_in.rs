//! What Claude Code lets through by itself and the model does not. No proof may rule these requests out.

use polc_core::policy::Effect;
use polc_syntax::text::quote;

use super::mode::{AUTO_BY_DEFAULT, CLASSIFIED, Mode, Name};
use super::rules::{Rule, Subject};
use super::{Source, unasked};
use crate::spelling::{except, quoted};
use crate::srt::settings::Settings;

// The descriptions by which `answer` knows these grants.
pub const SKILLS: &str = "the skills that need no permission";
pub const DOCUMENTATION: &str = "the documentation sites that `WebFetch` reads unasked";
pub const HOOK: &str = "which calls a hook approves";
pub const READ_ONLY: &str = "all the commands that Claude Code takes for read-only";
pub const ACCEPTED_PATHS: &str = "all the absolute paths that `acceptEdits` accepts";
pub const WRAPPERS: &str = "an allowed command behind a wrapper such as `timeout`";
/// Ends the description of a grant that is exactly a rule's path in its other cases.
pub const IGNORES_CASE: &str = "ignores case";

/// A selector for the documentation sites, at public addresses.
fn documentation_sites() -> String {
    let urls = unasked::DOCUMENTATION_SITES.iter().flat_map(|site| match site.split_once('/') {
        Some((host, path)) => vec![format!("https://{host}:*/{path}"), format!("https://{host}:*/{path}/**")],
        None => vec![format!("https://{site}:*")],
    });
    let private = r#""0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
        "192.168.0.0/16", "::/127", "fc00::/7", "fe80::/10""#;
    format!(r#"http GET {} except "https://**:*", "http://**:*" at {private}"#, quoted(urls))
}

pub fn note(settings: &mut Settings, rules: &[Rule], mode: &Mode) {
    let top = settings.top();
    let reader = settings.reader(top);
    reader.built_in_grant(top.key, SKILLS, &["call Skill".to_owned()]);
    let commands = unasked::OTHER_COMMANDS.map(str::to_owned);
    reader.built_in_grant(top.key, READ_ONLY, &commands);
    let restricts_fetching = |rule: &Rule| {
        rule.effect != Effect::Allow
            && matches!(&rule.subject, Subject::Tool(name) if name == "WebFetch" || name == "*")
    };
    if !rules.iter().any(restricts_fetching) {
        reader.built_in_grant(top.key, DOCUMENTATION, &[documentation_sites()]);
    }
    if mode.may_start_in_auto {
        reader.built_in_grant(top.key, AUTO_BY_DEFAULT, &CLASSIFIED.map(str::to_owned));
    }
    if mode.name == Name::AcceptEdits {
        let start = if mode.directories.is_empty() { "'${workspace}'" } else { "{/,**..}" };
        let reach = [format!(r#"run "{} ** {start}** **" except "** / **""#, unasked::EDITING_PROGRAMS)];
        settings.reader(mode.at).built_in_grant(mode.at.key, ACCEPTED_PATHS, &reach);
    }
    note_wrappers(settings, rules);
    for rule in rules {
        note_path(settings, rule);
    }
}

/// It runs an allowed command behind these. An assertion sees past them too, so they matter only to one that names a
/// wrapper or a variable. Each is here in all its forms before `true`, and in its plainest before the commands of the rules.
fn note_wrappers(settings: &mut Settings, rules: &[Rule]) {
    let mut reach = vec![
        r#"run "{builtin,command,nice,nice -n [0-9],noglob,nohup,stdbuf -[eio] [0-9L],time} true""#.to_owned(),
        r#"run "timeout {[0-9]*,-[ks] [0-9] [0-9],-s KILL [0-9]} true""#.to_owned(),
        format!(r#"run "{{{}}}=* true" except "*=*/* **""#, unasked::HARMLESS_VARIABLES.join(",")),
    ];
    for rule in rules.iter().filter(|rule| rule.effect == Effect::Allow) {
        if let Subject::Command(pattern) = &rule.subject {
            let wrapped = format!("{{nice,nohup,timeout [0-9],xargs}} {pattern}");
            reach.extend(polc_core::pattern::commands(&wrapped).is_ok().then(|| format!("run {}", quote(&wrapped))));
        }
    }
    let top = settings.top();
    settings.reader(top).built_in_grant(top.key, WRAPPERS, &reach);
}

fn note_path(settings: &mut Settings, rule: &Rule) {
    let (verbs, path) = match &rule.subject {
        Subject::Read(path) if rule.effect != Effect::Deny => ("read", &path.pattern),
        Subject::Read(path) | Subject::Edit(path) => ("read, write", &path.pattern),
        _ => return,
    };
    let written = rule.at.text().unwrap_or_default();
    let is_anchored_at_file =
        written.split_once("(/").is_some_and(|(tool, rest)| tool.len() == 4 && !rest.starts_with('/'));
    let is_for_the_flag = Source::of(settings.file(rule.at)) == Source::Other;
    let reader = settings.reader(rule.at);
    if is_anchored_at_file && is_for_the_flag {
        let what = format!("that with `--settings`, {} starts at this file's directory", quote(written));
        if rule.effect == Effect::Allow {
            let anywhere = format!("/**{}", path.trim_start_matches('.'));
            reader.built_in_grant(rule.at.node, &what, &[format!("{verbs} {}", quote(&anywhere))]);
        } else {
            reader.possible_grant(rule.at.node, what, &[format!("{verbs} {}", quote(path))], false);
        }
    }
    let in_any_case = in_any_case(path);
    if rule.effect == Effect::Allow && in_any_case != *path {
        let is_too_long = in_any_case.chars().count() > polc_syntax::limits::PATTERN_CHARACTERS;
        let reach = format!("{verbs} {}{}", quote(if is_too_long { "/" } else { &in_any_case }), except([path]));
        let is_exact = !is_too_long
            && in_any_case.matches('?').count() == path.matches('?').count()
            && path.chars().all(|c| c.to_uppercase().len() == 1 && c.to_lowercase().len() == 1);
        let does = if is_exact { IGNORES_CASE } else { "may match in another case" };
        reader.built_in_grant(rule.at.node, &format!("that {} {does}", quote(written)), &[reach]);
    }
}

/// A path pattern with both cases of each letter.
pub fn in_any_case(pattern: &str) -> String {
    let other_case = |c: char| if c.is_lowercase() { c.to_uppercase().next() } else { c.to_lowercase().next() };
    let mut result = String::new();
    let mut characters = pattern.chars();
    while let Some(c) = characters.next() {
        if c == '[' {
            // A `]` in first place is a member.
            let mut members: String = characters.next().into_iter().collect();
            members.extend(characters.by_ref().take_while(|c| *c != ']'));
            // Any character covers the other cases of a class.
            result += &if members.contains(char::is_alphabetic) { "?".to_owned() } else { format!("[{members}]") };
        } else if let Some(other) = other_case(c).filter(|other| *other != c) {
            result.extend(['[', c, other, ']']);
        } else {
            result.push(c);
        }
    }
    result
}
