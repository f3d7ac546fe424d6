//! Patterns on command lines. A command is matched as its words, each led by a character that no word can hold.

use std::sync::{Arc, LazyLock};

use super::PatternError;
use super::glob::{self, Character, PatternText, Token};
use super::language::any_character;
use super::{Language, Step, Steps};
use crate::ranges::Ranges;

pub(crate) const SEPARATOR: char = '\0';

/// Programs that run the command after their options.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "builtin", "busybox", "choom", "command", "doas", "env", "exec", "i386", "ionice", "linux32", "linux64", "ltrace",
    "nice", "nocorrect", "noglob", "nohup", "nsenter", "pkexec", "prlimit", "runuser", "setarch", "setpriv", "setsid",
    "stdbuf", "strace", "sudo", "time", "unshare", "watch", "x86_64", "xargs",
];
/// Wrappers that take one operand before the command. That of `setarch` may be left out.
const WRAPPERS_WITH_OPERAND: &[&str] = &["chroot", "chrt", "flock", "repeat", "setarch", "taskset", "timeout"];

pub fn is_wrapper(program: &str) -> bool {
    WRAPPERS.contains(&program) || WRAPPERS_WITH_OPERAND.contains(&program)
}

pub(crate) fn takes_operand(program: &str) -> bool {
    WRAPPERS_WITH_OPERAND.contains(&program)
}

pub fn wrappers() -> impl Iterator<Item = &'static str> {
    WRAPPERS.iter().chain(WRAPPERS_WITH_OPERAND).copied()
}

/// The commands that a pattern spells out, as a grant reads it.
pub fn exact(text: &PatternText, home: &str) -> Result<Language, PatternError> {
    let command = |words: Vec<Vec<Token>>| {
        first_word(&words[0]).then(words[1..].iter().map(|word| glob::part_steps(word, SEPARATOR)).collect())
    };
    Ok(Steps::either(alternatives(text, home)?.into_iter().map(command)).finish())
}

/// A wildcard in a program's name does not match `=`, or `python* **` would grant `python=1 rm x`.
fn first_word(word: &[Token]) -> Steps {
    // An assignment starts with a variable's name, which `./bin/*` cannot.
    let mut start = word.iter().map_while(|token| if let Token::Char(c) = token { Some(*c) } else { None });
    let is_path = start.find(|c| !c.is_ascii_alphanumeric() && *c != '_').is_some_and(|c| !"[+".contains(c));
    if is_path || word == [Token::DoubleStar] || word.contains(&Token::Char('=')) {
        return glob::part_steps(word, SEPARATOR);
    }
    let excluded = Ranges::one('='.into()).union(&Ranges::one(SEPARATOR.into()));
    let one_of = |class: &Ranges| Steps::of(Step::Class(Arc::new(class.without(&excluded))));
    let step = |token: &Token| match token {
        Token::Char(c) => Steps::of(Step::Char(*c)),
        Token::Class(class) => one_of(class),
        Token::Star => one_of(&Ranges::all()).repeated(),
        Token::DoubleStar => one_of(&Ranges::all()).repeated().then(Steps::parts(SEPARATOR)),
    };
    Steps::of(Step::Char(SEPARATOR)).then(word.iter().map(step).collect())
}

/// The same commands behind assignments and wrappers, in any directory, and with options between their words.
pub(crate) fn with_aliases(text: &PatternText, home: &str) -> Result<Language, PatternError> {
    let command = |words: Vec<Vec<Token>>| {
        let word_steps = |(index, word): (usize, &Vec<Token>)| match (index, &word[..]) {
            (_, [Token::DoubleStar]) => Steps::parts(SEPARATOR),
            (0, _) => glob::steps(without_directory(word), Some(SEPARATOR)),
            // A `**` matches the options too.
            _ if words[index - 1] == [Token::DoubleStar] => glob::part_steps(word, SEPARATOR),
            _ => options().then(glob::part_steps(word, SEPARATOR)),
        };
        words.iter().enumerate().map(word_steps).collect()
    };
    // All that stands before the program's name.
    static LEAD: LazyLock<Steps> = LazyLock::new(|| {
        let one_of = |names: &[&str]| Steps::either(names.iter().filter(|it| **it != "env").map(|it| Steps::text(it)));
        let assignment = || rest_of_word().then(Steps::text("=")).then(rest_of_word());
        let before_assignment = Steps::either([assignment(), Steps::text("env").then(options())]);
        // After these, `a=b/git` is a program. sudo takes options between its assignments.
        let before_program = Steps::either([
            one_of(WRAPPERS),
            one_of(WRAPPERS_WITH_OPERAND).then(options()).then(any_word()),
            assignment().then(option()),
        ]);
        let any_directory = Steps::of(Step::Char(SEPARATOR)).then(rest_of_word().then(Steps::text("/")).optional());
        let launcher =
            Steps::either([before_assignment.then(directory()), before_program.then(options()).then(any_directory)]);
        directory().then(launcher.repeated())
    });
    // A `**` at the start matches all that too.
    let (open, named): (Vec<_>, Vec<_>) =
        alternatives(text, home)?.into_iter().partition(|words| words[0] == [Token::DoubleStar]);
    let groups = [(Steps::default(), open), (LEAD.clone(), named)].into_iter().filter(|(_, group)| !group.is_empty());
    let steps = groups.map(|(lead, group)| lead.then(factored(group.into_iter().map(command).collect())));
    Ok(Steps::either(steps).finish())
}

/// Any of these sequences, with their common start and end written once. A search of the automaton would otherwise have
/// to tell apart the copies of a final `**`, which doubles its states with each alternative.
fn factored(sequences: Vec<Vec<Steps>>) -> Steps {
    let Some(first) = sequences.first() else { return Steps::either([]) };
    let shortest = sequences.iter().map(Vec::len).min().unwrap_or(0);
    let start = (0..shortest).take_while(|at| sequences.iter().all(|other| other[*at] == first[*at])).count();
    let is_common = |back: &usize| sequences.iter().all(|other| other[other.len() - back] == first[first.len() - back]);
    let end = (1..=shortest - start).take_while(is_common).count();
    let joined = |steps: &[Steps]| steps.iter().cloned().collect::<Steps>();
    let middles = sequences.iter().map(|sequence| joined(&sequence[start..sequence.len() - end]));
    joined(&first[..start]).then(Steps::either(middles)).then(joined(&first[first.len() - end..]))
}

/// `/usr/bin/git` is `git`, but `/tmp/*` is not every program.
fn without_directory(word: &[Token]) -> &[Token] {
    let name = glob::split(word, '/').last().unwrap_or(word);
    let is_plain = glob::literal(name).is_some_and(|name| !name.is_empty()) && !word.contains(&Token::Char('='));
    if is_plain { name } else { word }
}

pub(super) fn rest_of_word() -> Steps {
    Steps::of(Step::Run(Some(SEPARATOR)))
}

pub(super) fn any_word() -> Steps {
    Steps::of(Step::Char(SEPARATOR)).then(rest_of_word())
}

pub(super) fn program(name: Steps) -> Steps {
    directory().then(name)
}

/// The start of a word, up to a program's name. With `=` before its first slash, as in `a=/bin/sh`, it is an assignment.
fn directory() -> Steps {
    let ends = [SEPARATOR, '/', '='].into_iter().map(|c| Ranges::one(c.into())).collect::<Ranges>();
    let first = Steps::of(Step::Class(Arc::new(any_character().without(&ends)))).repeated().then(Steps::text("/"));
    let others = rest_of_word().then(Steps::text("/")).optional();
    Steps::of(Step::Char(SEPARATOR)).then(first.then(others).optional())
}

/// An option, with or without a value. `+` leads rustup's and the shell's.
fn option() -> Steps {
    let sign = Ranges::one('-'.into()).union(&Ranges::one('+'.into()));
    let option = Steps::of(Step::Char(SEPARATOR)).then(Steps::of(Step::Class(Arc::new(sign)))).then(rest_of_word());
    option.then(any_word().optional())
}

fn options() -> Steps {
    option().repeated()
}

pub(super) fn alternatives(text: &PatternText, home: &str) -> Result<Vec<Vec<Vec<Token>>>, PatternError> {
    let word = |tokens: &[Token]| match tokens {
        [Token::Char('~')] | [Token::Char('~'), Token::Char('/'), ..] => {
            home.chars().map(Token::Char).chain(tokens[1..].iter().cloned()).collect()
        }
        _ => tokens.to_vec(),
    };
    let words = |tokens: &Vec<Token>| {
        let words: Vec<_> = glob::split(tokens, SEPARATOR).filter(|word| !word.is_empty()).map(word).collect();
        if words.is_empty() { Err(PatternError::EmptyCommand) } else { Ok(words) }
    };
    glob::expand(&without_quoting(text)?, Some(SEPARATOR))?.iter().map(words).collect()
}

/// Turns blanks into separators, and what is quoted into literal text.
fn without_quoting(text: &PatternText) -> Result<PatternText, PatternError> {
    let mut out = Vec::new();
    let mut quote = None;
    let mut characters = text.0.iter().copied();
    while let Some(c) = characters.next() {
        let literal = |c: Character| Character { is_literal: true, ..c };
        match (quote, c.value) {
            (_, SEPARATOR) => return Err(PatternError::NulInCommand),
            (Some(quote_mark), _) if c.is_syntax(quote_mark) => quote = None,
            (Some(_), _) => out.push(literal(c)),
            (None, ' ' | '\t') => out.push(Character { value: SEPARATOR, ..c }),
            (None, _) if c.is_literal => out.push(c),
            (None, '\'' | '"') => quote = Some(c.value),
            (None, '\\') => out.extend(characters.next().map(literal)),
            // A request is split at these, so a pattern with one would silently never match.
            (None, '|' | '&' | ';' | '<' | '>' | '\n') => {
                return Err(PatternError::ShellOperator(c.value));
            }
            (None, _) => out.push(c),
        }
    }
    if quote.is_some() { Err(PatternError::UnclosedQuote) } else { Ok(PatternText(out)) }
}
