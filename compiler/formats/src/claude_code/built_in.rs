//! The requests that Claude Code lets through by itself and the translation does not. No proof may rule them out.

use polc_core::policy::{Effect, Feature, Verb};
use polc_syntax::ast::{Patterns, Selector};
use polc_syntax::build::select;
use polc_syntax::text::quote;

use super::mode::{AUTO_BY_DEFAULT, Mode, ModeName, classified};
use super::rules::{Rule, Subject};
use super::source::Source;
use super::unasked;
use crate::selectors::{ANY_URL, READ_WRITE};
use crate::srt::settings::{Located, Settings};

/// Records the grants as possible grants. Each has the [`Feature`] by which `answer` finds it.
pub fn record(settings: &mut Settings, rules: &[Rule], mode: &Mode) {
    let top = settings.top();
    let skills = [Selector::new(&[Verb::Call], Patterns::names(["Skill"]))];
    grant(settings, top, Feature::Skills, "the skills that need no permission", &skills);
    let what = "all the commands that Claude Code takes for read-only";
    grant(settings, top, Feature::ReadOnlyCommands, what, &unasked::other_read_only_commands());
    let restricts_fetching = |rule: &Rule| {
        rule.effect != Effect::Allow
            && matches!(&rule.subject, Subject::Tool(name) if name == "WebFetch" || name == "*")
    };
    if !rules.iter().any(restricts_fetching) {
        let what = "the documentation sites that `WebFetch` reads unasked";
        grant(settings, top, Feature::DocumentationSites, what, &[documentation_sites()]);
    }
    if mode.may_start_in_auto {
        grant(settings, top, Feature::AutoModeByDefault, AUTO_BY_DEFAULT, &classified());
    }
    if mode.name == ModeName::AcceptEdits {
        let start = if mode.directories.is_empty() { "'${workspace}'" } else { "{/,**..}" };
        let edits = select(&[Verb::Run], [format!("{} ** {start}** **", unasked::EDITING_PROGRAMS)]);
        let what = "all the absolute paths that `acceptEdits` accepts";
        grant(settings, mode.at, Feature::AcceptedPaths, what, &[edits.except(["** / **"])]);
    }
    grant(settings, top, Feature::Wrappers, "an allowed command behind a wrapper such as `timeout`", &wrapped(rules));
    for rule in rules {
        record_path(settings, rule);
    }
}

fn grant(settings: &mut Settings, at: Located, feature: Feature, what: &str, upper_bound: &[Selector]) {
    settings.reader(at).with_feature(feature, |reader| reader.built_in_grant(at.key, what, upper_bound));
}

/// The documentation sites, at public addresses.
fn documentation_sites() -> Selector {
    #[rustfmt::skip]
    const PRIVATE: [&str; 10] = [
        "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16",
        "::/127", "fc00::/7", "fe80::/10",
    ];
    let urls = unasked::DOCUMENTATION_SITES.iter().flat_map(|site| match site.split_once('/') {
        Some((host, path)) => vec![format!("https://{host}:*/{path}"), format!("https://{host}:*/{path}/**")],
        None => vec![format!("https://{site}:*")],
    });
    select(&[Verb::Http], urls).methods(["GET"]).except_each([Patterns::strings(ANY_URL).at(PRIVATE)])
}

/// Claude Code runs an allowed command behind these wrappers. An assertion sees past them too, so they matter only to an
/// assertion that names a wrapper or a variable. Each wrapper is listed in all its forms before `true`, and in its plainest
/// form before the commands of the rules.
fn wrapped(rules: &[Rule]) -> Vec<Selector> {
    let run = |pattern: &str| select(&[Verb::Run], [pattern]);
    let mut selectors = vec![
        run("{builtin,command,nice,nice -n [0-9],noglob,nohup,stdbuf -[eio] [0-9L],time} true"),
        run("timeout {[0-9]*,-[ks] [0-9] [0-9],-s KILL [0-9]} true"),
        run(&format!("{{{}}}=* true", unasked::HARMLESS_VARIABLES.join(","))).except(["*=*/* **"]),
    ];
    for rule in rules.iter().filter(|rule| rule.effect == Effect::Allow) {
        if let Subject::Command(pattern) = &rule.subject {
            let wrapped = format!("{{nice,nohup,timeout [0-9],xargs}} {pattern}");
            if polc_core::pattern::commands(&wrapped).is_ok() {
                selectors.push(run(&wrapped));
            }
        }
    }
    selectors
}

fn record_path(settings: &mut Settings, rule: &Rule) {
    let (verbs, path) = match &rule.subject {
        Subject::Read(path) if rule.effect != Effect::Deny => (&[Verb::Read][..], &path.pattern),
        Subject::Read(path) | Subject::Edit(path) => (READ_WRITE, &path.pattern),
        _ => return,
    };
    let written = rule.at.text().unwrap_or_default();
    let is_anchored_at_file =
        written.split_once("(/").is_some_and(|(tool, rest)| tool.len() == 4 && !rest.starts_with('/'));
    let is_settings_option = Source::of(settings.file(rule.at)) == Source::Other;
    let reader = settings.reader(rule.at);
    if is_anchored_at_file && is_settings_option {
        let what = format!("that with `--settings`, {} starts at this file's directory", quote(written));
        if rule.effect == Effect::Allow {
            let anywhere = format!("/**{}", path.trim_start_matches('.'));
            reader.built_in_grant(rule.at.node, &what, &[select(verbs, [anywhere])]);
        } else {
            reader.possible_grant(rule.at.node, what, &[select(verbs, [path])], false);
        }
    }
    let in_any_case = in_any_case(path);
    if rule.effect == Effect::Allow && in_any_case != *path {
        let is_too_long = in_any_case.chars().count() > polc_syntax::limits::PATTERN_CHARACTERS;
        let upper_bound = [select(verbs, [if is_too_long { "/" } else { &in_any_case }]).except([path])];
        let is_exact = !is_too_long
            && in_any_case.matches('?').count() == path.matches('?').count()
            && path.chars().all(|c| c.to_uppercase().len() == 1 && c.to_lowercase().len() == 1);
        if is_exact {
            let (feature, what) =
                (Feature::IgnoredCase(written.to_owned()), format!("that {} ignores case", quote(written)));
            grant(settings, rule.at, feature, &what, &upper_bound);
        } else {
            reader.built_in_grant(
                rule.at.node,
                &format!("that {} may match in another case", quote(written)),
                &upper_bound,
            );
        }
    }
}

/// A path pattern with both cases of each letter.
pub(crate) fn in_any_case(pattern: &str) -> String {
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
