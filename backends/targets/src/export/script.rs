//! Writes and reads the shell script that starts a tool. The script enforces what the tool cannot: the account, the
//! environment, and the limits on open files and time.

use polc_core::policy::Resource;

use super::ReadError;
use super::config::{SandboxConfig, account_of};
use crate::account::Account;
use crate::shell::{header, printed};

/// Each of `lines` is some of the program's arguments, ready for the shell.
pub fn write(config: &SandboxConfig, usage: &str, setup: &[&str], program: &str, lines: Vec<String>) -> String {
    let mut script = header(usage);
    script.extend(setup.iter().map(|line| format!("{line}\n")));
    if let Some(Account { uid, gid }) = config.account {
        let refusal = format!("{{ echo 'the policy says to run as {uid}:{gid}' >&2; exit 125; }}");
        script += &format!("[ \"$(id -u):$(id -g)\" = {uid}:{gid} ] || {refusal}\n");
    }
    script += &format!("program=$(command -v {program}) || {{ echo '{program} is not installed' >&2; exit 125; }}\n");
    let limit = |resource, start: &str| config.limits.get(&resource).map(|most| format!("{start}{most} "));
    let wrappers =
        [limit(Resource::Timeout, "timeout --foreground -s KILL "), limit(Resource::Files, "prlimit --nofile=")];
    let start = format!("exec {}env -i", wrappers.into_iter().flatten().collect::<String>());
    let variables = config.variables.iter().map(|name| format!("${{{name}+\"{name}=${name}\"}}"));
    let all: Vec<String> =
        [start].into_iter().chain(variables).chain(["\"$program\"".to_owned()]).chain(lines).collect();
    script + &all.join(" \\\n  ") + "\n"
}

/// The configuration that [`write()`] was given, and the program's arguments.
pub fn read(script: &str) -> Result<(SandboxConfig, Vec<String>), ReadError> {
    let mut words = shlex::split(script).ok_or(ReadError::UnclosedQuote)?;
    let end = words.iter().position(|word| word == "$program").ok_or(ReadError::NoProgram)?;
    let arguments = words.split_off(end + 1).into_iter().map(|word| printed(&word).unwrap_or(word)).collect();
    let mut config = SandboxConfig::default();
    for (before, word) in words.iter().zip(words.iter().skip(1)) {
        let number = |text: &str, resource| text.parse().ok().map(|most| (resource, most));
        match &**before {
            "=" => config.account = account_of(word),
            "KILL" => config.limits.extend(number(word, Resource::Timeout)),
            "prlimit" => {
                config.limits.extend(word.strip_prefix("--nofile=").and_then(|it| number(it, Resource::Files)))
            }
            _ => config.variables.extend(word.strip_prefix("${").and_then(|it| Some(it.split_once('+')?.0.to_owned()))),
        }
    }
    Ok((config, arguments))
}
