//! The commands in an agent's file, as shell text in which to look for scripts.

use super::table::Keys;
use super::value::{Data, Value};
use super::wildcard;

/// The keys whose strings are commands, or name code that is loaded.
#[rustfmt::skip]
const COMMAND_KEYS: &[&str] = &[
    "*command", "*Helper", "*Wrapper", "*Executable", "*AuthRefresh", "awsCredentialExport", "notify", "bash", "powershell",
    "windows", "linux", "osx", "install", "start", "*-cmd",
];

/// Writes the commands at and beneath a value as lines of a shell script.
pub fn add(keys: Keys, path: &mut Vec<String>, value: &Value, script: &mut String) {
    let quoted = |word: &str| format!(" \"{}\"", word.replace('"', "\\\""));
    for item in value.items() {
        add(keys, path, item, script);
    }
    for (key, child) in value.entries() {
        path.push(key.clone());
        let is_command = COMMAND_KEYS.iter().any(|pattern| wildcard::matches(pattern, key));
        let words: String = child.texts().into_iter().map(quoted).collect();
        let arguments = || value.get("args").into_iter().flat_map(Value::texts).map(quoted).collect::<String>();
        match (key.as_str(), &child.data) {
            _ if !keys.counts(path) => {}
            ("lint-cmd", _) => {
                // Aider lets a language's name and a colon come first.
                script.extend(child.texts().into_iter().map(|line| line.replacen(": ", "\n", 1) + "\n"));
            }
            // The text is a line for a shell, or the path of a program.
            (_, Data::Text(line)) if is_command => *script += &format!("{line}{0}\n{words}{0}\n", arguments()),
            (_, Data::List(_)) if is_command => *script += &format!("{words}\n"),
            ("cwd", _) => *script += &format!("cd{words}\n"),
            ("envFile", _) => *script += &format!("source{words}\n"),
            ("path", _) if path.iter().any(|key| key.ends_with("Helper")) => *script += &format!("{words}\n"),
            ("env" | "environment", Data::Map(variables)) => {
                for (name, value) in variables {
                    script.extend(value.as_text().map(|text| format!("{name}={}\n", quoted(text).trim_start())));
                }
            }
            _ => {}
        }
        add(keys, path, child, script);
        path.pop();
    }
}

/// What may be commands in a text that does not parse, since the agent's parser may be more lenient.
pub fn in_unparsed(text: &str) -> String {
    let lines = text.lines().filter(|line| line.contains("command") || line.contains("args"));
    lines.map(|line| line.replace([':', ',', '[', ']'], " ") + "\n").collect()
}

/// Writes the command of a helper or a prompt, which has no key of its own. `line` is the whole value as one command.
pub fn add_line(key: &str, value: &Value, line: &str, script: &mut String) {
    *script += &format!("{line}\n");
    add(Keys::AllBut(&[]), &mut Vec::new(), &Data::Map(vec![(key.to_owned(), value.clone())]).at(0..0), script);
}
