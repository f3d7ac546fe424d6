//! An over-approximation of what a command line would run and open. Whatever cannot be analysed could be any command.

mod builtins;
mod error;
mod expansion;
mod globbing;
mod invocations;
mod launchers;
mod parsing;
mod recorder;
mod recording;
mod substitution;
mod words;

use std::collections::BTreeSet;

use brush_parser::ast::{
    self, CommandPrefixOrSuffixItem as Item, CompoundCommand as Compound, IoFileRedirectKind as Kind,
};
use polc_syntax::limits;

pub use self::error::ShellError;
pub use self::invocations::{Invocation, ShellEnvironment, UNKNOWN, command_lines, invocations};
use self::launchers::Launched;
pub use self::launchers::language as launchers_language;
use self::parsing::{DEEPEST, parse};
pub use self::recording::Form;
use self::recording::{Directories, Recording};
use self::words::Word;
pub use self::words::Words;
use crate::pattern::path::{self, Anchors};
use crate::policy::Verb;

const MOST_DIRECTORIES: usize = 16;
/// Each redirection copies the name of its directory.
const LONGEST_DIRECTORY: usize = 1_024;

#[derive(Default)]
pub struct Script {
    /// Never empty: a line without a command is a command without words.
    pub commands: Vec<Command>,
    pub redirections: Vec<Redirection>,
}

pub struct Command {
    pub written: String,
    pub words: Words,
    /// The commands that this one runs in turn, as `sh -c` does.
    pub hidden: Vec<Hidden>,
    /// Whether it may run any number of times, as in a loop or a function.
    pub is_repeated: bool,
}

pub struct Hidden {
    pub words: Words,
    /// Whether one run of the outer command may run it any number of times.
    pub is_repeated: bool,
}

impl Command {
    fn new(written: String, words: Words) -> Self {
        Self { written, words, hidden: Vec::new(), is_repeated: false }
    }

    /// This command and those that it runs, as hidden commands of the command that launches it.
    fn into_hidden(self) -> impl Iterator<Item = Hidden> {
        let Self { words, hidden, is_repeated, .. } = self;
        let inner = hidden.into_iter().map(move |it| Hidden { is_repeated: is_repeated || it.is_repeated, ..it });
        inner.chain([Hidden { words, is_repeated }])
    }
}

pub struct Redirection {
    pub verb: Verb,
    pub written: String,
    /// `None` if it could be any path.
    pub paths: Option<BTreeSet<String>>,
    /// Those paths with their `..` left in, if they have any.
    pub spellings: Vec<String>,
    is_relative: bool,
}

fn either(a: &Directories, b: &Directories) -> Directories {
    Some(a.as_ref()?.union(b.as_ref()?).cloned().collect::<BTreeSet<_>>()).filter(|all| all.len() <= MOST_DIRECTORIES)
}

struct Reader<'a> {
    anchors: &'a Anchors,
    script: Script,
    directories: Directories,
    depth: usize,
    /// Substitutions are parsed once for each level that they stand in.
    bytes_left: usize,
    /// Commands and redirections so far, those of inner shells included.
    parts: usize,
    may_set_directories: bool,
    recording: Recording,
}

pub fn read(line: &str, anchors: &Anchors) -> Script {
    let mut reader = Reader::new(line, anchors);
    reader.line(line);
    if reader.parts > limits::PARTS_OF_REQUEST {
        (reader.script, reader.parts) = (Script::default(), 0);
        reader.unknown(line);
    }
    if reader.script.commands.is_empty() {
        reader.script.commands.push(Command::new(line.to_owned(), Words(Vec::new())));
    }
    reader.script
}

/// The words of a line that is one literal command and nothing else, as patterns see them.
pub fn literal_words(line: &str, anchors: &Anchors) -> Option<String> {
    let Script { commands, redirections } = read(line, anchors);
    commands[0].words.literal().filter(|_| commands.len() == 1 && redirections.is_empty())
}

/// Whether the line names one of the variables that steer `~` and `cd`, other than to read it.
fn may_set_directories(line: &str) -> bool {
    let unquoted = line.replace("\\\n", "").replace(['\'', '"', '\\'], "").replace("${", "$");
    let mut names = unquoted.split(|c: char| !c.is_ascii_alphanumeric() && !"_$".contains(c));
    names.any(|name| matches!(name, "HOME" | "CDPATH"))
}

impl<'a> Reader<'a> {
    fn new(line: &str, anchors: &'a Anchors) -> Self {
        Self {
            anchors,
            script: Script::default(),
            directories: Some(BTreeSet::from([anchors.workspace.clone()])),
            depth: 0,
            bytes_left: 4 * limits::REQUEST_BYTES,
            parts: 0,
            may_set_directories: may_set_directories(line),
            recording: Recording::default(),
        }
    }

    /// Counts parts, and returns whether they are within the limit. Past the limit, the rest of the line is ignored.
    fn has_room(&mut self, parts: usize) -> bool {
        self.parts += parts;
        self.parts <= limits::PARTS_OF_REQUEST
    }

    fn unknown(&mut self, written: &str) {
        if !self.has_room(1) {
            return;
        }
        let written = written[..written.floor_char_boundary(limits::PATTERN_CHARACTERS)].to_owned();
        self.script.commands.push(Command::new(written, Words::any_command()));
        self.directories = None;
    }

    fn line(&mut self, line: &str) {
        let is_affordable = self.depth < DEEPEST && line.len() <= self.bytes_left;
        let Some(program) = is_affordable.then(|| parse(line)).flatten() else {
            self.record(Form::Unparsed, [line]);
            let first = self.script.commands.len();
            self.unknown(line);
            return self.mark_repeated(first);
        };
        self.bytes_left -= line.len();
        self.depth += 1;
        for list in program.complete_commands.iter() {
            self.list(list);
        }
        self.depth -= 1;
    }

    /// What follows `cd DIR &&` runs only in DIR. Anywhere else, the `cd` may have failed or not have run.
    fn list(&mut self, list: &ast::CompoundList) {
        for ast::CompoundListItem(chain, _) in &list.0 {
            let mut visited = self.directories.clone();
            let rest = chain.additional.iter().map(|next| match next {
                ast::AndOr::And(pipeline) => (pipeline, true),
                ast::AndOr::Or(pipeline) => (pipeline, false),
            });
            for (pipeline, follows_success) in std::iter::once((&chain.first, true)).chain(rest) {
                if !follows_success {
                    self.directories.clone_from(&visited);
                }
                let is_certain = follows_success && !pipeline.bang && pipeline.seq.len() == 1;
                for (index, command) in pipeline.seq.iter().enumerate() {
                    let before = self.directories.clone();
                    self.recording.is_next_piped = index > 0 && matches!(command, ast::Command::Simple(_));
                    self.command(command);
                    visited = either(&visited, &self.directories);
                    if !is_certain || !matches!(command, ast::Command::Simple(_)) {
                        self.directories = either(&before, &self.directories);
                    }
                }
            }
            self.directories = visited;
        }
    }

    fn command(&mut self, command: &ast::Command) {
        match command {
            ast::Command::Simple(simple) => self.simple(simple),
            ast::Command::Compound(compound, redirections) => {
                self.redirections(redirections.as_ref());
                self.compound(compound);
            }
            ast::Command::Function(function) => {
                // A function may be called from any directory, and may be named `cd`.
                self.recording.has_function = true;
                self.directories = None;
                let first = self.script.commands.len();
                self.redirections(function.body.1.as_ref());
                self.compound(&function.body.0);
                self.mark_repeated(first);
            }
            ast::Command::ExtendedTest(test, redirections) => {
                self.redirections(redirections.as_ref());
                self.test(&test.expr);
            }
        }
    }

    fn compound(&mut self, compound: &Compound) {
        match compound {
            Compound::Arithmetic(arithmetic) => self.arithmetic(&arithmetic.expr.value),
            Compound::BraceGroup(ast::BraceGroupCommand { list, .. })
            | Compound::Subshell(ast::SubshellCommand { list, .. }) => self.list(list),
            Compound::ForClause(clause) => {
                for value in clause.values.iter().flatten() {
                    self.word(&value.value);
                }
                self.record(Form::Values, clause.values.iter().flatten().map(|value| &*value.value));
                // Setting PATH and its like changes what every command in the loop does.
                let name = &clause.variable_name;
                if name.len() > 1 && !name.contains(char::is_lowercase) || name.ends_with("_proxy") {
                    self.parts += 1;
                    let assignment = self.assignment(&format!("{name}=$_"));
                    self.script.commands.push(Command::new(format!("{name}=…"), Words(vec![assignment])));
                }
                if builtins::is_evaluated(name) {
                    self.unknown(name);
                }
                self.repeated(&[&clause.body.list]);
            }
            Compound::WhileClause(clause) | Compound::UntilClause(clause) => {
                self.repeated(&[&clause.0, &clause.1.list])
            }
            Compound::CaseClause(clause) => {
                let patterns = clause.cases.iter().flat_map(|case| &case.patterns);
                for word in patterns.chain([&clause.value]) {
                    self.word(&word.value);
                }
                for list in clause.cases.iter().filter_map(|case| case.cmd.as_ref()) {
                    self.list(list);
                }
            }
            Compound::IfClause(clause) => {
                let others =
                    clause.elses.iter().flatten().flat_map(|other| other.condition.iter().chain([&other.body]));
                for list in [&clause.condition, &clause.then].into_iter().chain(others) {
                    self.list(list);
                }
            }
            Compound::ArithmeticForClause(ast::ArithmeticForClauseCommand { body, .. }) => {
                self.unknown(&compound.to_string());
                self.repeated(&[&body.list]);
            }
            Compound::Coprocess(coprocess) => {
                self.unknown(&compound.to_string());
                self.command(&coprocess.body);
            }
        }
    }

    /// Marks the commands from this index on as repeated.
    fn mark_repeated(&mut self, first: usize) {
        for command in &mut self.script.commands[first..] {
            command.is_repeated = true;
        }
    }

    fn repeated(&mut self, lists: &[&ast::CompoundList]) {
        let (before, first) = (self.directories.clone(), self.script.redirections.len());
        let first_command = self.script.commands.len();
        for list in lists.iter() {
            self.list(list);
        }
        self.mark_repeated(first_command);
        if self.directories != before {
            self.directories = None;
            self.script.redirections[first..]
                .iter_mut()
                .filter(|earlier| earlier.is_relative)
                .for_each(|earlier| earlier.paths = None);
        }
    }

    fn test(&mut self, test: &ast::ExtendedTestExpr) {
        use ast::ExtendedTestExpr::{And, BinaryTest, Not, Or, Parenthesized, UnaryTest};
        let mut pending = vec![test];
        while let Some(test) = pending.pop() {
            let (operator, operands) = match test {
                And(left, right) | Or(left, right) => {
                    pending.extend([&**left, &**right]);
                    continue;
                }
                Not(inner) | Parenthesized(inner) => {
                    pending.push(inner);
                    continue;
                }
                UnaryTest(operator, operand) => (operator.to_string(), vec![operand]),
                BinaryTest(operator, left, right) => (operator.to_string(), vec![left, right]),
            };
            for operand in operands {
                self.operand(&operand.value);
                if matches!(&*operator, "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge" | "-v" | "-R") {
                    self.arithmetic(&operand.value);
                }
            }
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand) {
        let is_piped = std::mem::take(&mut self.recording.is_next_piped);
        let mut words: Vec<Word> =
            simple.prefix.iter().flat_map(|prefix| &prefix.0).filter_map(|item| self.item(item, true)).collect();
        let program = words.len();
        words.extend(simple.word_or_name.iter().map(|word| self.word(&word.value)));
        words.extend(simple.suffix.iter().flat_map(|suffix| &suffix.0).filter_map(|item| self.item(item, false)));
        if words.is_empty() || !self.has_room(1) {
            return;
        }

        let (outer, before) = (self.script.commands.len(), self.directories.clone());
        let mut hidden = Vec::new();
        let all_launched = launchers::launched(&words[program..]);
        let is_script_parsed = all_launched.iter().any(|launched| matches!(launched, Launched::Script(_)));
        self.record_command(simple, is_script_parsed, is_piped);
        for launched in all_launched {
            // A wrapper may have an option to change directory.
            if words[program]
                .program()
                .is_some_and(|name| name == "find" || name == "trap" || crate::pattern::command::is_wrapper(name))
            {
                self.directories = None;
            }
            match launched {
                Launched::Script(script) => self.line(&script),
                _ if !self.has_room(1) => {}
                Launched::Command(words) => hidden.push(Hidden { words, is_repeated: false }),
                Launched::Unknown => hidden.push(Hidden { words: Words::any_command(), is_repeated: true }),
            }
        }
        hidden.extend(self.script.commands.drain(outer..).flat_map(Command::into_hidden));
        if launchers::may_repeat(&words[program..]) {
            for inner in &mut hidden {
                inner.is_repeated = true;
            }
        }
        self.directories = self.after(&words[program..], before);
        if builtins::evaluates_word(&words, program) || is_two_commands_to_dash(simple) {
            self.unknown(&simple.to_string());
        }
        self.script.commands.push(Command { hidden, ..Command::new(simple.to_string(), Words(words)) });
    }

    /// Where a command that succeeds leaves the shell.
    fn after(&self, words: &[Word], before: Directories) -> Directories {
        // Once the directory is unknown, `cd` itself may have been redefined.
        let Some((program, arguments)) = words.split_first().filter(|_| before.is_some()) else { return before };
        match (program.literal()?, arguments) {
            ("cd", _) if self.may_set_directories => None,
            ("cd", []) => Some(BTreeSet::from([self.anchors.home.clone()])),
            ("cd", [Word::Literal(directory)]) if !directory.starts_with('-') => {
                resolved(directory, &before).filter(|all| all.iter().all(|one| one.len() <= LONGEST_DIRECTORY))
            }
            (
                "cd" | "pushd" | "popd" | "source" | "." | "eval" | "builtin" | "command" | "trap" | "alias" | "enable",
                _,
            ) => None,
            _ => before,
        }
    }

    fn item(&mut self, item: &Item, is_before_program: bool) -> Option<Word> {
        match item {
            Item::IoRedirect(redirection) => {
                self.redirection(redirection);
                None
            }
            Item::AssignmentWord(assignment, word) => {
                if let ast::AssignmentName::ArrayElementName(_, index) = &assignment.name {
                    self.arithmetic(index);
                }
                if matches!(&assignment.value, ast::AssignmentValue::Array(items) if items.iter().any(|(key, _)| key.is_some()))
                {
                    self.unknown(&word.value);
                }
                Some(if is_before_program { self.assignment(&word.value) } else { self.word(&word.value) })
            }
            Item::Word(word) => Some(self.word(&word.value)),
            Item::ProcessSubstitution(_, subshell) => {
                self.list(&subshell.list);
                Some(Word::Literal("/dev/fd/63".into()))
            }
        }
    }

    fn redirections(&mut self, redirections: Option<&ast::RedirectList>) {
        for redirection in redirections.iter().flat_map(|list| &list.0) {
            self.redirection(redirection);
        }
    }

    fn redirection(&mut self, redirection: &ast::IoRedirect) {
        use ast::IoFileRedirectTarget::{Duplicate, Fd, Filename, ProcessSubstitution};
        let (kind, target) = match redirection {
            ast::IoRedirect::File(_, _, Fd(_)) => return,
            ast::IoRedirect::File(_, _, Duplicate(word))
                if word.value.strip_suffix('-').unwrap_or(&word.value).chars().all(|c| c.is_ascii_digit()) =>
            {
                return;
            }
            ast::IoRedirect::File(_, _, ProcessSubstitution(_, subshell)) => return self.list(&subshell.list),
            ast::IoRedirect::File(_, kind, Filename(word) | Duplicate(word)) => (kind, word),
            ast::IoRedirect::OutputAndError(word, _) => (&Kind::Write, word),
            ast::IoRedirect::HereString(_, word) => return drop(self.word(&word.value)),
            ast::IoRedirect::HereDocument(_, document) if document.requires_expansion => {
                return self.here_document(&document.doc.value);
            }
            ast::IoRedirect::HereDocument(..) => return,
        };
        let verbs: &[Verb] = match kind {
            Kind::Read | Kind::DuplicateInput => &[Verb::Read],
            Kind::Write | Kind::Append | Kind::Clobber | Kind::DuplicateOutput => &[Verb::Write],
            Kind::ReadAndWrite => &[Verb::Read, Verb::Write],
        };
        if !self.has_room(verbs.len()) {
            return;
        }
        if verbs.contains(&Verb::Read) {
            self.record(Form::Values, [&*target.value]);
        }
        // To zsh, `>!` is one operator, and the file comes next.
        let word = Some(self.word(&target.value)).filter(|_| !target.value.starts_with('!')).unwrap_or(Word::ANYTHING);
        let paths = word.literal().and_then(|path| resolved(path, &self.directories));
        let is_relative = !word.literal().is_some_and(|path| path.starts_with('/'));
        let spelt = |directory: &String| {
            let path = word.literal().filter(|path| path.contains(".."))?;
            Some(if is_relative { format!("{directory}/{path}") } else { path.to_owned() })
        };
        let root = BTreeSet::from([String::new()]);
        let directories = if is_relative { self.directories.as_ref() } else { Some(&root) };
        let spellings: Vec<String> = directories.into_iter().flatten().filter_map(spelt).collect();
        let redirection = |verb: &Verb| Redirection {
            verb: *verb,
            written: target.value.clone(),
            paths: paths.clone(),
            spellings: spellings.clone(),
            is_relative,
        };
        self.script.redirections.extend(verbs.iter().map(redirection));
    }
}

/// dash has no `&>`, so there `a &>file b` runs `a` in the background, and then `b`.
fn is_two_commands_to_dash(simple: &ast::SimpleCommand) -> bool {
    let items = simple.suffix.iter().flat_map(|suffix| &suffix.0);
    let mut rest = items.skip_while(|item| !matches!(item, Item::IoRedirect(ast::IoRedirect::OutputAndError(..))));
    rest.any(|item| !matches!(item, Item::IoRedirect(_)))
}

fn resolved(target: &str, directories: &Directories) -> Option<BTreeSet<String>> {
    if target.starts_with('/') {
        return Some(BTreeSet::from([path::join("/", target)]));
    }
    Some(directories.as_ref()?.iter().map(|directory| path::join(directory, target)).collect())
}
