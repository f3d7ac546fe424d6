//! Restrictions on commands that start with `^`. They match as a `Bash` rule of Claude Code does: the words must follow
//! each other directly, and only assignments and the common wrappers may stand before them.

use std::sync::{Arc, LazyLock};

use super::PatternError;
use super::command::{self, SEPARATOR, any_word, program, rest_of_word};
use super::glob::{self, PatternText, Token};
use super::{Language, Step, Steps};
use crate::ranges::Ranges;

/// The wrappers that a restriction sees past, and those of them that take one operand first.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "builtin", "command", "doas", "env", "exec", "ionice", "ltrace", "nice", "nocorrect", "noglob", "nohup", "nsenter",
    "pkexec", "setsid", "stdbuf", "strace", "sudo", "time", "unshare", "watch", "xargs",
];
const WRAPPERS_WITH_OPERAND: &[&str] = &["chrt", "flock", "taskset", "timeout"];

/// The pattern after its `^`, if it has one.
pub(crate) fn strip_marker(text: &PatternText) -> Option<PatternText> {
    let (first, rest) = text.0.split_first()?;
    first.is_syntax('^').then(|| PatternText(rest.to_vec()))
}

/// The commands that a restriction matches.
pub fn restricted(text: &PatternText, home: &str) -> Result<Language, PatternError> {
    static LEAD: LazyLock<Steps> = LazyLock::new(|| {
        let wrapper = |names| program(one_of(names)).then(options());
        let assignment = any_word().then(Steps::text("=")).then(rest_of_word());
        Steps::either([assignment, wrapper(WRAPPERS), wrapper(WRAPPERS_WITH_OPERAND).then(any_word())]).repeated()
    });
    let command = |words: Vec<Vec<Token>>| {
        let has = |c| words[0].contains(&Token::Char(c));
        let first = if has('=') || words[0] == [Token::DoubleStar] {
            glob::part_steps(&words[0], SEPARATOR)
        } else if has('/') {
            LEAD.clone().then(glob::part_steps(&words[0], SEPARATOR))
        } else {
            LEAD.clone().then(program(glob::steps(&words[0], Some(SEPARATOR))))
        };
        first.then(words[1..].iter().map(|word| glob::part_steps(word, SEPARATOR)).collect())
    };
    Ok(Steps::either(command::alternatives(text, home)?.into_iter().map(command)).finish())
}

/// A wrapper's options. A word after one is its value only if it can hardly be a program: a number, a signal or a user.
fn options() -> Steps {
    let value = word_starting_with(between('0', '9').union(&between('A', 'Z')));
    let option = word_starting_with(Ranges::one('-'.into())).then(value.optional());
    Steps::either([option, word(Steps::text("-u")).then(any_word())]).repeated()
}

fn between(first: char, last: char) -> Ranges {
    Ranges::between(first.into(), last.into())
}

fn word(steps: Steps) -> Steps {
    Steps::of(Step::Char(SEPARATOR)).then(steps)
}

fn word_starting_with(first: Ranges) -> Steps {
    word(Steps::of(Step::Class(Arc::new(first)))).then(rest_of_word())
}

fn one_of(texts: &[&str]) -> Steps {
    Steps::either(texts.iter().map(|text| Steps::text(text)))
}
