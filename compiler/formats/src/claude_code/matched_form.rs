//! Normalises a request as Claude Code does before matching its allow rules, as seen by running it.

use std::sync::Arc;

use polc_core::request::Request;
use polc_syntax::value::Value;

use super::unasked::{HARMLESS_VARIABLES, is_number};

/// A command without the variables and wrappers that Claude Code strips.
pub(crate) struct Unwrapped<'c> {
    pub command: &'c str,
    /// Whether a read-only program still needs no rule behind the stripped words.
    pub keeps_read_only: bool,
    /// Whether the last wrapper is `xargs`, which only a rule that ends in a wildcard allows.
    pub gains_arguments: bool,
}

/// `None` if there is nothing to strip. The command is taken as written, since a quoted value is not stripped.
pub(crate) fn unwrapped(written: &str) -> Option<Unwrapped<'_>> {
    let words: Vec<&str> = written.split(' ').collect();
    let variables = words.iter().take_while(|word| is_harmless_assignment(word)).count();
    let (mut rest, mut wrappers) = (&words[variables..], Vec::new());
    while let Some(inner) = after_wrapper(rest) {
        wrappers.push(rest[0]);
        rest = inner;
    }
    let gains_arguments = rest.first() == Some(&"xargs");
    let rest = &rest[usize::from(gains_arguments)..];
    let program = *rest.first().filter(|_| rest.len() < words.len())?;
    let keeps_read_only = !gains_arguments
        && wrappers.iter().all(|wrapper| ["timeout", "command", "builtin", "noglob"].contains(wrapper))
        && (program != "git" || variables == 0 || wrappers.is_empty());
    let command = &written[written.len() - rest.join(" ").len()..];
    Some(Unwrapped { command, keeps_read_only, gains_arguments })
}

fn is_made_of(text: &str, signs: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
}

fn is_harmless_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, value)| {
        // A `/` in a locale would name a file to load.
        let is_locale = name.starts_with("LANG") || name.starts_with("LC_");
        HARMLESS_VARIABLES.contains(&name) && is_made_of(value, if is_locale { "_.:-" } else { "_.:-/" })
    })
}

fn after_wrapper<'w, 'c>(words: &'w [&'c str]) -> Option<&'w [&'c str]> {
    match words {
        ["timeout", rest @ ..] => after_timeout(rest),
        ["nice", "-n", by, rest @ ..] if is_number(by.strip_prefix('-').unwrap_or(by)) => Some(rest),
        ["nice", by, rest @ ..] if by.strip_prefix('-').is_some_and(is_number) => Some(rest),
        ["stdbuf", rest @ ..] => {
            let is_mode = |mode: &str| mode == "L" || is_number(mode);
            let is_option = |word: &str| ["-i", "-o", "-e"].iter().any(|it| word.strip_prefix(it).is_some_and(is_mode));
            let options = rest.iter().take_while(|word| is_option(word)).count();
            (options > 0).then(|| &rest[options..])
        }
        ["command", "-p" | "--", rest @ ..] => Some(rest),
        ["builtin" | "command" | "nice" | "noglob" | "nohup" | "time", rest @ ..] => Some(rest),
        _ => None,
    }
}

/// What follows the options and the duration.
fn after_timeout<'w, 'c>(mut words: &'w [&'c str]) -> Option<&'w [&'c str]> {
    let is_value = |text: &str| is_made_of(text, "_.+-");
    let has_value = |word: &str| {
        ["-k", "-s", "--kill-after=", "--signal="].iter().any(|option| word.strip_prefix(option).is_some_and(is_value))
    };
    loop {
        words = match words {
            ["-v" | "--verbose" | "--foreground" | "--preserve-status", rest @ ..] => rest,
            ["-k" | "-s" | "--kill-after" | "--signal", value, rest @ ..] if is_value(value) => rest,
            [option, rest @ ..] if has_value(option) => rest,
            _ => break,
        };
    }
    let (duration, rest) = words.split_first()?;
    duration.strip_suffix(['s', 'm', 'h', 'd']).unwrap_or(duration).splitn(2, '.').all(is_number).then_some(rest)
}

/// A call of `Glob` or `Grep` that names no path, with the directory that it searches.
pub(crate) fn with_search_path(request: &Request) -> Option<Request> {
    let Request::Call(tool, Value::Object(arguments)) = request else { return None };
    let has_path = arguments.get("path").is_some_and(|path| !matches!(path, Value::Text(text) if text.is_empty()));
    if has_path || tool != "Glob" && tool != "Grep" {
        return None;
    }
    let directory = match arguments.get("pattern") {
        Some(Value::Text(pattern)) if tool == "Glob" && pattern.starts_with('/') => {
            let literal = pattern.split(['*', '?', '[', '{']).next()?;
            &literal[..=literal.rfind('/')?]
        }
        _ => ".",
    };
    let mut arguments = Arc::clone(arguments);
    Arc::make_mut(&mut arguments).insert("path".to_owned(), Value::text(directory));
    Some(Request::Call(tool.clone(), Value::Object(arguments)))
}
