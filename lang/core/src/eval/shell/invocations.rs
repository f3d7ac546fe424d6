//! The commands of a line with their words expanded as the shell would expand them on this machine.
//!
//! A decision over-approximates a computed word by anything that it could become. This module instead estimates what
//! the word does become, in order to find the files that a command names.

use std::collections::{BTreeSet, HashMap};

use polc_syntax::limits;
use polc_syntax::value::Value;

use super::Reader;
use super::ShellError;
use super::launchers::SHELLS;
use super::recording::{Form, WrittenCommand};
use crate::eval::query::{Budget, Inputs, QueryEvaluator};
use crate::pattern::command;
use crate::pattern::path::Anchors;
use crate::policy::{Input, Policy, Verb};
use crate::request::Request;
use crate::table::Row;

/// Stands in a word for text that is only known when the command runs.
pub const UNKNOWN: char = '\0';
/// The limit on words made and directory entries read, for one line.
const MOST_STEPS: usize = 500_000;
const MOST_VISITED: usize = 64;
/// Programs that turn their input into arguments.
const INPUT_READERS: [&str; 5] = ["mapfile", "parallel", "read", "readarray", "xargs"];

/// What expansion needs to know of the machine.
pub trait ShellEnvironment {
    fn variable(&self, name: &str) -> Option<String>;

    /// Each name in a directory, with whether it is a directory and no link. Empty if the directory cannot be listed.
    fn entries(&self, directory: &str) -> Vec<(String, bool)>;

    fn exists(&self, path: &str) -> bool;
}

/// One command, in one directory in which it may run.
#[derive(Debug)]
pub struct Invocation {
    pub form: Form,
    pub directory: String,
    pub words: Vec<String>,
    /// How many of the words are wrappers, such as `sudo` or `timeout 5`. This stops at a wrapper's first option.
    pub wrappers: usize,
    /// The command's here-documents and here-strings.
    pub input: Vec<String>,
    /// If the command reads from a pipe: as much of the piped text as the line shows.
    pub piped: Option<Vec<String>>,
    /// Whether its output or its arguments may become the arguments of another command.
    pub is_forwarded: bool,
    /// Whether the command is given a script, as `sh -c` is, whose commands are invocations of their own.
    pub is_script_parsed: bool,
}

pub(super) struct Expander<'a> {
    pub anchors: &'a Anchors,
    pub environment: &'a dyn ShellEnvironment,
    /// What the line has assigned so far.
    pub variables: HashMap<String, String>,
    /// The values for which the current command was read, such as one of a loop's.
    pub known: Vec<(String, String)>,
    pub directory: String,
    /// Whether a wildcard may match the dot that starts a name.
    pub matches_hidden: bool,
    steps_left: usize,
}

/// The command lines that a request runs, itself or through the `does run` of its tool.
pub fn command_lines(policy: &Policy, request: &Request) -> Vec<String> {
    let (tool, arguments) = match request {
        Request::Run(line) => return vec![line.clone()],
        Request::Call(tool, arguments) => (tool, arguments),
        _ => return Vec::new(),
    };
    let (inputs, budget) = (Inputs::default().with(Input::Args, arguments.clone()), Budget::new());
    let evaluator = QueryEvaluator::new(policy, &inputs, &budget);
    let mut lines = Vec::new();
    for does in policy.declarations_of(tool).flat_map(|tool| &tool.does).filter(|does| does.verb == Verb::Run) {
        // The decision denies a call whose declared effect cannot be computed.
        let Ok(Ok(value)) = evaluator.value(&does.target, &Row::default()) else { continue };
        for item in if let Value::List(items) = &value { items } else { std::slice::from_ref(&value) } {
            if let Value::Text(line) = item {
                lines.push(line.to_string());
            }
        }
    }
    lines
}

/// The invocations of a line, which starts in the workspace of `anchors`.
pub fn invocations(
    line: &str,
    anchors: &Anchors,
    environment: &dyn ShellEnvironment,
) -> Result<Vec<Invocation>, ShellError> {
    let reader = Reader::after_reading(line, anchors, true);
    if reader.parts > limits::PARTS_OF_REQUEST {
        return Err(ShellError::TooManyParts);
    }
    let mut expander = Expander {
        anchors,
        environment,
        variables: HashMap::new(),
        known: Vec::new(),
        directory: String::new(),
        matches_hidden: ["dotglob", "GLOBIGNORE", "globdots", "glob_dots"].iter().any(|name| line.contains(name)),
        steps_left: MOST_STEPS,
    };
    // Where the reader has lost track, the shell may be in any directory that the line has entered.
    let mut visited = BTreeSet::from([anchors.workspace.clone()]);
    let mut found: Vec<Invocation> = Vec::new();
    for written in reader.recording.commands.unwrap_or_default() {
        let piped = written.is_piped.then(|| found.last().map(Invocation::output).unwrap_or_default());
        for directory in written.directories.clone().unwrap_or_else(|| visited.clone()) {
            expander.directory = directory;
            for invocation in expander.command(&written)? {
                visited.extend(invocation.entered_directory(&anchors.home));
                found.push(Invocation { piped: piped.clone(), ..invocation });
            }
        }
        if visited.len() > MOST_VISITED {
            visited.retain(|directory| environment.exists(directory));
        }
    }
    if found.iter().any(Invocation::takes_names_from_input) {
        for invocation in &mut found {
            invocation.is_forwarded = true;
        }
    }
    Ok(found)
}

fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn as_assignment(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    word.split_once('=').filter(|(name, _)| is_name(name))
}

fn count_wrappers(words: &[String]) -> usize {
    let is_wrapper = |word: &String| command::is_wrapper(base_name(word));
    let is_operand = |word: &String| word.starts_with(|c: char| c.is_ascii_digit()) || as_assignment(word).is_some();
    if !words.first().is_some_and(is_wrapper) {
        return 0;
    }
    words.iter().take_while(|word| is_wrapper(word) || is_operand(word)).count()
}

impl Invocation {
    /// What the command prints, if that is written in the line.
    fn output(&self) -> Vec<String> {
        match self.words[self.wrappers..].split_first().map(|(program, rest)| (base_name(program), rest)) {
            Some(("echo" | "printf", arguments)) => arguments.to_vec(),
            Some(("cat", _)) => self.input.clone(),
            _ => Vec::new(),
        }
    }

    fn takes_names_from_input(&self) -> bool {
        let mut programs = self.words.iter().take(self.wrappers + 1).map(|word| base_name(word));
        let is_bare_shell = match &self.words[self.wrappers..] {
            [shell, rest @ ..] => SHELLS.contains(&base_name(shell)) && rest.iter().all(|word| word.starts_with('-')),
            [] => false,
        };
        self.form == Form::Command && (is_bare_shell || programs.any(|name| INPUT_READERS.contains(&name)))
    }

    fn entered_directory(&self, home: &str) -> Option<String> {
        let (program, arguments) = self.words[self.wrappers..].split_first()?;
        if self.form != Form::Command || !matches!(&**program, "cd" | "pushd") {
            return None;
        }
        let target = arguments.iter().find(|word| !word.starts_with('-')).map_or(home, String::as_str);
        let joined = std::path::Path::new(&self.directory).join(target);
        joined.to_str().filter(|path| !path.contains(UNKNOWN)).map(str::to_owned)
    }
}

impl Expander<'_> {
    pub fn spend(&mut self, steps: usize) -> Result<(), ShellError> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(ShellError::TooManyNames { limit: MOST_STEPS })?;
        Ok(())
    }

    /// The command itself, after its assignments if it has any.
    fn command(&mut self, written: &WrittenCommand) -> Result<Vec<Invocation>, ShellError> {
        self.known.clone_from(&written.known);
        let mut words = Vec::new();
        for word in &written.words {
            self.spend(1 + word.len() / 64)?;
            if written.form == Form::Unparsed {
                words.push(word.clone());
            } else {
                words.extend(self.fields(word)?);
            }
        }
        let mut assignments = Vec::new();
        for assignment in &written.assignments {
            let assignment = self.text(assignment, false)?;
            self.assign(&assignment);
            assignments.push(assignment);
        }
        if words.first().is_some_and(|name| matches!(&**name, "declare" | "export" | "local" | "readonly" | "typeset"))
        {
            for word in &words {
                self.assign(word);
            }
        }
        self.variables.extend(words.last().map(|last| ("_".to_owned(), last.clone())));

        let mut input = Vec::new();
        for word in &written.here_strings {
            input.push(self.text(word, false)?);
        }
        for (document, is_expanded) in &written.here_documents {
            input.push(if *is_expanded { self.text(document, true)? } else { document.clone() });
        }
        let invocation = |form, words: Vec<String>, input| Invocation {
            form,
            directory: self.directory.clone(),
            wrappers: count_wrappers(&words),
            words,
            input,
            piped: None,
            is_forwarded: written.is_forwarded,
            is_script_parsed: written.is_script_parsed,
        };
        let both = [invocation(Form::Values, assignments, Vec::new()), invocation(written.form, words, input)];
        Ok(both.into_iter().filter(|invocation| !invocation.words.is_empty()).collect())
    }

    fn assign(&mut self, word: &str) {
        let Some((name, value)) = as_assignment(word) else { return };
        let value = match value.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{}{rest}", self.anchors.home),
            _ => value.to_owned(),
        };
        self.variables.insert(name.to_owned(), value);
    }
}
