//! The shell script that starts a program under what only its starter can hold: the account, the environment, the
//! open files and the time.

use std::borrow::Cow;

use polc_core::policy::Resource;
use polc_syntax::text::is_invisible;

use super::design::{Design, account_of};
use crate::oci::config::Account;

/// Names the script's own directory.
pub const HERE: &str = r#"here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)"#;

const PRINTED: [&str; 2] = ["$(printf '", "')"];

/// Any text as one word of a command line.
pub fn quoted(text: &str) -> Cow<'_, str> {
    // It fails only on a NUL, which no path, name or argument can hold.
    shlex::try_quote(text).unwrap_or_default()
}

/// The same for a script, which a person may review. The shell has no escape for an invisible character, so `printf`
/// makes a word that has one.
pub fn word(text: &str) -> Cow<'_, str> {
    if !text.contains(is_invisible) && !text.starts_with(PRINTED[0]) {
        return quoted(text);
    }
    // A substitution drops the line breaks at its end.
    let (printed, breaks) = text.split_at(text.trim_end_matches('\n').len());
    let spelt = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'/' | b'.' | b'_' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}{}{}{breaks}\"", PRINTED[0], printed.bytes().map(spelt).collect::<String>(), PRINTED[1]).into()
}

/// The text of a [`word`] that `printf` makes, once its quotes are off.
fn printed(word: &str) -> Option<String> {
    let (format, breaks) = word.strip_prefix(PRINTED[0])?.split_once(PRINTED[1])?;
    let mut pieces = format.split('\\');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (digits, plain) = piece.split_at_checked(3)?;
        bytes.push(u8::from_str_radix(digits, 8).ok()?);
        bytes.extend(plain.bytes());
    }
    Some(String::from_utf8(bytes).ok()? + breaks)
}

pub fn header(usage: &str) -> String {
    format!("#!/bin/sh\n# Usage: sh run.sh {usage}\n# Written by polc. `polc verify` rejects any edit.\nset -eu\n")
}

/// Each of `lines` is some of the program's arguments, ready for the shell.
pub fn write(design: &Design, usage: &str, setup: &[&str], program: &str, lines: Vec<String>) -> String {
    let mut script = header(usage);
    script.extend(setup.iter().map(|line| format!("{line}\n")));
    if let Some(Account { uid, gid }) = design.account {
        let refusal = format!("{{ echo 'the policy says to run as {uid}:{gid}' >&2; exit 125; }}");
        script += &format!("[ \"$(id -u):$(id -g)\" = {uid}:{gid} ] || {refusal}\n");
    }
    script += &format!("program=$(command -v {program}) || {{ echo '{program} is not installed' >&2; exit 125; }}\n");
    let limit = |resource, start: &str| design.limits.get(&resource).map(|most| format!("{start}{most} "));
    let wrappers =
        [limit(Resource::Timeout, "timeout --foreground -s KILL "), limit(Resource::Files, "prlimit --nofile=")];
    let start = format!("exec {}env -i", wrappers.into_iter().flatten().collect::<String>());
    let variables = design.variables.iter().map(|name| format!("${{{name}+\"{name}=${name}\"}}"));
    let all: Vec<String> =
        [start].into_iter().chain(variables).chain(["\"$program\"".to_owned()]).chain(lines).collect();
    script + &all.join(" \\\n  ") + "\n"
}

/// What [`write`] was given, and the program's arguments.
pub fn read(script: &str) -> Result<(Design, Vec<String>), String> {
    let mut words = shlex::split(script).ok_or("a quote in it is never closed")?;
    let end = words.iter().position(|word| word == "$program").ok_or("it starts no program")?;
    let arguments = words.split_off(end + 1).into_iter().map(|word| printed(&word).unwrap_or(word)).collect();
    let mut design = Design::default();
    for (before, word) in words.iter().zip(words.iter().skip(1)) {
        let number = |text: &str, resource| text.parse().ok().map(|most| (resource, most));
        match &**before {
            "=" => design.account = account_of(word),
            "KILL" => design.limits.extend(number(word, Resource::Timeout)),
            "prlimit" => {
                design.limits.extend(word.strip_prefix("--nofile=").and_then(|it| number(it, Resource::Files)))
            }
            _ => design.variables.extend(word.strip_prefix("${").and_then(|it| Some(it.split_once('+')?.0.to_owned()))),
        }
    }
    Ok((design, arguments))
}
