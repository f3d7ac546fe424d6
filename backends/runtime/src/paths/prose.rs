//! Tells sentences from code, among the arguments of a program that polc does not know.

use polc_core::eval::shell::UNKNOWN;
use polc_core::pattern::command;

use super::programs::{self, Access, Operands, is_listed};

/// Characters that code needs, and that sentences can do without.
const CODE_CHARACTERS: &str = "\"$&();<=>[\\]`{|}";
const FUNCTION_WORDS: &str = "about an and for in is of that the this to with";

/// Whether each line of the text reads as a sentence, and none as a command.
pub(super) fn is_prose(text: &str) -> bool {
    !text.contains(|c| c == UNKNOWN || CODE_CHARACTERS.contains(c))
        && text.lines().filter(|line| !line.trim().is_empty()).all(is_sentence)
}

fn is_sentence(line: &str) -> bool {
    let words: Vec<&str> = line.split_whitespace().skip_while(|word| *word == "-").collect();
    let [first, _, ..] = words[..] else { return false };
    // As in `fix: …`.
    let label = first.strip_suffix(':');
    let is_capitalised = first.starts_with(char::is_uppercase) && first.ends_with(char::is_lowercase);
    let is_code = |word: &&str| word.starts_with(['-', '\'', '!']) || command::is_wrapper(word) || may_write(word);
    label.unwrap_or(first).chars().all(char::is_alphabetic)
        && (label.is_some() || is_capitalised || words.iter().any(|word| is_listed(FUNCTION_WORDS, word)))
        && !words.iter().any(is_code)
        && !is_installed(first)
}

fn may_write(word: &str) -> bool {
    programs::find(word).is_some_and(|program| {
        matches!(program.access, Access::Write | Access::Create | Access::Delete)
            || matches!(program.operands, Operands::Sources | Operands::ScriptFirst)
    })
}

fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .chain(["/usr/bin".into(), "/bin".into()])
        .any(|directory| directory.join(program).exists())
}
