//! Tells which arguments of a command may be paths, and what the program may do with each.

use std::path::{Path, PathBuf};

use polc_core::eval::shell::{Form, Invocation, UNKNOWN};
use polc_core::pattern::path::Anchors;

use super::git::{GitStore, PathspecMode};
use super::options::Parsed;
use super::programs::{self, Access, DIRECTORY_OPTIONS, Operands, Program, Recursion, is_listed};
use super::walk::Walk;
use super::{pathspecs, prose, real};

/// How many working directories are kept: the one in which a command starts, and the last ones that its options name.
const MAX_DIRECTORIES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// A path, or a word with one in it, such as `--file=PATH` or `HEAD:PATH`.
    Word,
    /// Text in some language, of which any token may be a path.
    Code,
    /// Like code, but it reads as sentences. What it mentions is no reference to polc's own files.
    Prose,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Argument {
    pub text: String,
    pub shape: Shape,
    pub access: Access,
    /// Set if the program goes on to what is beneath a directory.
    pub walk: Option<Walk>,
}

/// The arguments of one command that may be paths.
pub(crate) struct Usage {
    /// Where a relative path may start.
    pub directories: Vec<PathBuf>,
    pub arguments: Vec<Argument>,
    pathspec_mode: PathspecMode,
}

/// The name of a program. A path outside the system's directories is returned whole, since it may be any other program.
fn program_name(word: &str) -> &str {
    let directories = ["/bin/", "/usr/bin/", "/usr/local/bin/", "/opt/homebrew/bin/"];
    directories.iter().find_map(|directory| word.strip_prefix(directory)).unwrap_or(word)
}

impl Usage {
    pub fn of(invocation: &Invocation, anchors: &Anchors, pathspec_mode: PathspecMode) -> Self {
        let directories = vec![PathBuf::from(&invocation.directory)];
        let mut usage = Self { directories, arguments: Vec::new(), pathspec_mode };
        let (wrappers, words) = invocation.words.split_at(invocation.wrappers);
        match invocation.form {
            Form::Values => usage.add_all(&invocation.words, Shape::Word, Access::Input),
            Form::Unparsed => usage.add_all(&invocation.words, Shape::Code, Access::Write),
            Form::Command => {
                usage.add_all(wrappers.iter().filter(|word| word.contains(['/', '='])), Shape::Word, Access::Input);
                // After a wrapper's options, any word may be the program. So the words are also taken for an unknown
                // program's.
                let is_known = |word: &String| word == "git" || programs::find(program_name(word)).is_some();
                let is_wrapped = !wrappers.is_empty() && words.first().is_some_and(|word| word.starts_with('-'));
                if is_wrapped {
                    usage.add_program(("", programs::UNKNOWN_PROGRAM), words, invocation, anchors);
                }
                let start = if is_wrapped { words.iter().position(is_known) } else { Some(0) };
                usage.add_command(start.map_or(&[][..], |start| &words[start..]), invocation, anchors);
            }
        }
        // Whatever gets the output may do anything with the names in it.
        for argument in usage.arguments.iter_mut().filter(|it| invocation.is_forwarded && it.access == Access::Read) {
            argument.access = Access::Input;
        }
        usage
    }

    fn add(&mut self, text: &str, shape: Shape, access: Access, walk: Option<&Walk>) {
        self.arguments.push(Argument { text: text.to_owned(), shape, access, walk: walk.cloned() });
    }

    fn add_all(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>, shape: Shape, access: Access) {
        for text in texts {
            self.add(text.as_ref(), shape, access, None);
        }
    }

    fn add_command(&mut self, words: &[String], invocation: &Invocation, anchors: &Anchors) {
        let Some((first, rest)) = words.split_first() else { return };
        self.add_all(first.contains('/').then_some(first), Shape::Word, Access::Execute);
        match (program_name(first), rest) {
            ("git", _) => self.add_git(rest, invocation, anchors),
            (name, [option, module, ..]) if name.starts_with("python") && option == "-m" => {
                let program = programs::find(module).filter(|program| program.access == Access::Input);
                self.add_program(
                    (module, program.unwrap_or(programs::UNKNOWN_PROGRAM)),
                    &rest[2..],
                    invocation,
                    anchors,
                );
            }
            (name, _) => {
                let program = programs::find(name).unwrap_or(programs::UNKNOWN_PROGRAM);
                self.add_program((name, program), rest, invocation, anchors);
            }
        }
    }

    fn add_git(&mut self, mut words: &[String], invocation: &Invocation, anchors: &Anchors) {
        while let Some((option, rest)) = words.split_first().filter(|(first, _)| first.starts_with('-')) {
            let takes_next = is_listed("-C -c --config-env --git-dir --namespace --work-tree", option);
            let (value, rest) = rest.split_first().filter(|_| takes_next).unwrap_or((option, rest));
            if option == "-C" {
                self.add(value, Shape::Word, Access::Read, None);
                // A directory that the shell computes is most often the top of the repository.
                let entered = if value.contains(UNKNOWN) { &anchors.workspace } else { value };
                self.directories = self.directories.iter().map(|directory| directory.join(entered)).collect();
            } else {
                self.add(value, Shape::Word, Access::Input, None);
                self.add(value, Shape::Code, Access::Input, None);
                if option.starts_with("--work-tree") {
                    self.enter(value.trim_start_matches("--work-tree="));
                }
            }
            words = rest;
        }
        let Some((subcommand, words)) = words.split_first() else { return };
        let subcommand = if subcommand == "stage" { "add" } else { subcommand.as_str() };
        // `REVISION:PATH` and `:/PATH` start at the top of the repository.
        let top = self.repository().unwrap_or(Path::new(&anchors.workspace)).to_owned();
        if let Some(store) = GitStore::of(subcommand, words) {
            let top = self.repository().map(Path::to_owned);
            for (root, walk) in store.walks(&self.directories[0], top.as_deref(), self.pathspec_mode) {
                self.add(&root.to_string_lossy(), Shape::Word, Access::Read, Some(&walk));
            }
        }
        let is_exclusion = |word: &&String| pathspecs::is_exclusion(word) && !self.directories[0].join(word).exists();
        let words: Vec<String> = words.iter().filter(|word| !is_exclusion(word)).cloned().collect();
        let program = programs::git_subcommand(subcommand);
        let parsed = Parsed::new(&program, &words);
        for (_, path) in parsed.operands.iter().filter_map(|word| word.rsplit_once([':', ')'])) {
            if !path.is_empty() && !path.starts_with("./") && program.operands != Operands::PatternFirst {
                let path = top.join(path.trim_start_matches('/'));
                self.add(&path.to_string_lossy(), Shape::Word, program.access, None);
            }
        }
        self.add_program((&format!("git {subcommand}"), program), &words, invocation, anchors);
    }

    fn repository(&self) -> Option<&Path> {
        self.directories[0].ancestors().find(|directory| directory.join(".git").exists())
    }

    /// Adds a directory that an option may make the working directory.
    fn enter(&mut self, value: &str) {
        let last = self.directories.last().into_iter();
        let entered: Vec<PathBuf> = last.map(|last| last.join(value)).filter(|path| path.is_dir()).collect();
        self.directories.extend(entered);
        if self.directories.len() > MAX_DIRECTORIES {
            self.directories.remove(1);
        }
    }

    fn add_program(
        &mut self,
        (name, program): (&str, Program),
        words: &[String],
        call: &Invocation,
        anchors: &Anchors,
    ) {
        if program.operands == Operands::Text {
            return self.add_all(words.iter().filter(|_| call.is_forwarded), Shape::Word, Access::Input);
        }
        if matches!(program.operands, Operands::Unknown | Operands::Interpreter) {
            for (at, word) in words.iter().enumerate() {
                let next = words.get(at + 1).map(|next| (&**word, &**next));
                let attached = word.strip_prefix("-C").filter(|rest| !rest.is_empty()).map(|rest| ("-C", rest));
                match word.split_once('=').or(attached).or(next) {
                    Some((option, value)) if is_listed(DIRECTORY_OPTIONS, option) => self.enter(value),
                    _ => {}
                }
            }
        }
        let mut parsed = Parsed::new(&program, words);
        let has_writing_word = parsed.operands.iter().take(1).any(|word| is_listed(program.writes_with, word));
        let access = if has_writing_word || parsed.has(program.writes_with) { Access::Write } else { program.access };
        let walk = self.walk(name, &program, &parsed, call, anchors);
        let has_pattern_option = parsed.has("-e -f --expression --file --from-file --regexp");

        match program.operands {
            Operands::PatternFirst if !has_pattern_option && !parsed.operands.is_empty() => {
                _ = parsed.operands.remove(0)
            }
            Operands::ScriptFirst => {
                let first = (!has_pattern_option && !parsed.operands.is_empty()).then(|| parsed.operands.remove(0));
                self.add_all(first.into_iter().chain(parsed.values_of("-e --expression")), Shape::Code, Access::Write);
            }
            Operands::Interpreter if !parsed.has("-c -e -i") && !parsed.operands.is_empty() && name != "eval" => {
                self.add(parsed.operands.remove(0), Shape::Word, Access::Input, None);
            }
            Operands::Sources => self.add_destination(&mut parsed),
            _ => {}
        }
        for value in &parsed.values {
            self.add(value, Shape::Word, if access == Access::Create { Access::Write } else { access }, None);
        }
        self.add_all(&parsed.doubtful, Shape::Word, Access::Read);
        for operand in &parsed.operands {
            self.add(operand, Shape::Word, access, walk.as_ref());
        }
        // Without a path, these programs start in the working directory.
        let starts_here = match name {
            "find" => words.first().is_none_or(|first| first.starts_with(['-', '(', '!'])),
            _ if program.operands == Operands::PatternFirst => !self.names_file_to_search(&parsed),
            _ => false,
        };
        let searches_pipe = name == "rg" && call.piped.is_some() && call.wrappers == 0 && !parsed.has("-f --file");
        if walk.is_some() && starts_here && !searches_pipe {
            self.add(".", Shape::Word, Access::Read, walk.as_ref());
        }

        if matches!(program.operands, Operands::Unknown | Operands::Interpreter) && !call.is_script_parsed {
            let texts = parsed.values.iter().chain(&parsed.operands).filter(|word| word.contains(char::is_whitespace));
            for text in texts.copied().chain(call.input.iter().map(String::as_str)) {
                let is_prose = program.operands == Operands::Unknown && prose::is_prose(text);
                self.add(text, if is_prose { Shape::Prose } else { Shape::Code }, access, None);
            }
        }
        if program.operands == Operands::Interpreter && !call.is_script_parsed {
            self.add_all(call.piped.iter().flatten(), Shape::Code, access);
        }
    }

    /// Whether a search is given a file. After an unknown long option that takes a value, the pattern looks like a
    /// file, so the file must exist.
    fn names_file_to_search(&self, parsed: &Parsed) -> bool {
        let may_lack_value = parsed.options.iter().any(|(name, value)| name.starts_with("--") && value.is_none());
        let is_file = |word: &&str| word.contains(UNKNOWN) || self.directories[0].join(word).exists();
        parsed.operands.iter().any(|word| !may_lack_value || is_file(word))
    }

    /// Takes the destination of a copy or a move from its operands.
    fn add_destination(&mut self, parsed: &mut Parsed) {
        let named = parsed.values_of("-t --target-directory").next();
        let Some(destination) = named.or_else(|| parsed.operands.pop()) else { return };
        parsed.values.retain(|value| *value != destination);
        let is_directory = self.directories.iter().any(|directory| directory.join(destination).is_dir());
        self.add(destination, Shape::Word, if is_directory { Access::Input } else { Access::Create }, None);
        for source in parsed.operands.iter().filter(|_| is_directory) {
            let name = Path::new(source).file_name().unwrap_or_default().to_string_lossy();
            self.add(&format!("{destination}/{name}"), Shape::Word, Access::Create, None);
        }
    }

    /// How the program goes through a directory, if it opens or removes the files in it.
    fn walk(
        &self,
        name: &str,
        program: &Program,
        parsed: &Parsed,
        call: &Invocation,
        anchors: &Anchors,
    ) -> Option<Walk> {
        let is_outside = |word: &&str| {
            let top = self.repository().unwrap_or(Path::new(&anchors.workspace));
            let written = self.directories[0].join(word);
            !written.starts_with(top) || real(&written).is_ok_and(|path| !path.starts_with(top))
        };
        let is_recursive = match (name, program.recursion) {
            // git otherwise keeps to the files that it tracks.
            ("git diff", _) => {
                parsed.has("--no-index") || self.repository().is_none() || parsed.operands.iter().any(is_outside)
            }
            ("git grep", _) => parsed.has("--no-index --no-exclude-standard"),
            ("find", _) => call.is_forwarded || parsed.has("-exec -execdir -ok -okdir"),
            ("rg", _) => call.is_forwarded || !parsed.lists_files_only(),
            ("tar", _) => !is_unpacking(&call.words),
            (_, Recursion::With(letters)) => {
                parsed.has("--archive --dereference-recursive --recursive")
                    || parsed.values_of("-d --directories").any(|action| action == "recurse")
                    || letters.chars().any(|letter| parsed.has(&format!("-{letter}")))
            }
            (_, recursion) => recursion == Recursion::Always,
        };
        is_recursive.then(|| match name {
            "find" => walk_of_find(&call.words),
            "rg" => walk_of_ripgrep(parsed),
            _ => walk_with_filters(name, parsed),
        })
    }
}

/// Whether tar's first argument tells it to extract or to list.
fn is_unpacking(words: &[String]) -> bool {
    let Some(mode) = words.iter().skip_while(|word| program_name(word) != "tar").nth(1) else { return false };
    // After a dash, what follows `f` is the archive's name.
    let letters = mode.strip_prefix('-').map_or(&**mode, |letters| letters.split('f').next().unwrap_or_default());
    is_listed("--extract --list", mode)
        || letters.contains(['t', 'x']) && letters.chars().all(|c| "Jfjptvxz".contains(c))
}

/// `--include` and `--exclude` as GNU grep reads them: the last that matches decides, and the first sets the default.
fn walk_with_filters(name: &str, parsed: &Parsed) -> Walk {
    let mut globs = Vec::new();
    for (option, value) in &parsed.options {
        match (&**option, value) {
            ("--include", Some(glob)) if name.ends_with("grep") => globs.push((*glob).to_owned()),
            ("--exclude", Some(glob)) if !glob.contains('{') => {
                globs.push(format!("!{}", glob.strip_prefix("./").unwrap_or(glob)))
            }
            _ => {}
        }
    }
    if globs.first().is_some_and(|first| first.starts_with('!')) {
        globs.insert(0, "*".to_owned());
    }
    globs.extend(parsed.values_of("--exclude-dir").map(|glob| format!("!{}/", glob.trim_end_matches('/'))));
    Walk {
        globs,
        follows_links: parsed.has("-L --dereference") || name.ends_with("grep") && parsed.has("-R"),
        ..Walk::default()
    }
}

fn walk_of_ripgrep(parsed: &Parsed) -> Walk {
    let unrestricted = parsed.options.iter().filter(|(name, _)| is_listed("-u --unrestricted", name)).count();
    let mut globs: Vec<String> = parsed.values_of("-g --glob").map(str::to_owned).collect();
    if parsed.has("--iglob") {
        globs.push("*".to_owned());
    }
    Walk {
        globs,
        types: parsed.values_of("-t --type").map(str::to_owned).collect(),
        max_depth: parsed.values_of("-d --max-depth").last().and_then(|depth| depth.parse().ok()),
        skips_hidden: unrestricted < 2 && !parsed.has("--hidden") && !parsed.values.contains(&"-."),
        skips_ignored: unrestricted == 0 && !parsed.has("--no-ignore"),
        follows_links: parsed.has("-L --follow"),
        ..Walk::default()
    }
}

/// Only `-name` and `-maxdepth` count, and `-name` only if each alternative has one or prunes.
fn walk_of_find(words: &[String]) -> Walk {
    let mut walk = Walk { follows_links: words.iter().any(|word| word == "-L"), ..Walk::default() };
    let mut is_filtered = true;
    for alternative in words.split(|word| is_listed("-o -or", word)) {
        let before = walk.globs.len();
        let is_pruned = alternative.iter().any(|word| word == "-prune");
        for (at, pair) in alternative.windows(2).enumerate() {
            let is_negated = at > 0 && is_listed("! -not", &alternative[at - 1]);
            match (&*pair[0], &*pair[1]) {
                ("-name", glob) if !is_negated && !is_pruned => walk.globs.push(glob.to_owned()),
                ("-maxdepth", depth) => walk.max_depth = depth.parse().ok(),
                ("!" | "-not", "(") => is_filtered = false,
                _ => {}
            }
        }
        is_filtered &= is_pruned || walk.globs.len() > before;
    }
    walk.globs.retain(|_| is_filtered);
    walk
}
