//! The shell script that starts a program under what only its starter can hold: the account, the environment, the
//! open files and the time.

use std::borrow::Cow;

use polc_lang::policy::Resource;

use super::design::{Design, account_of};
use crate::oci::config::Account;

/// Names the script's own directory.
pub const HERE: &str = r#"here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)"#;

pub fn word(text: &str) -> Cow<'_, str> {
    // It fails only on a NUL, which no path, name or argument can hold.
    shlex::try_quote(text).unwrap_or_default()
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
    let arguments = words.split_off(end + 1);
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
