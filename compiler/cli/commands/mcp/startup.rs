//! What a server needs to start, for a policy that is about tools and lets no program run.
//!
//! These grants go to the sandbox alone. Calls are decided by the policy as it is written.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use polc_core::document::{Document, Loader, LoaderError, Location, Piece};
use polc_core::pattern::path::is_within;
use polc_core::policy::ScopeNames;
use polc_core::policy::{Effect, Rule, Scope, Verb};
use polc_report::checks;
use polc_runtime::mcp::directories_of;
use polc_runtime::monitor::RuntimePolicy;
use polc_runtime::paths::existing;
use polc_syntax::build::{Generated, allow, select};
use polc_syntax::source::{Authorship, FileId};
use polc_syntax::text::{escape_glob, quote};
use polc_targets::job::{Job, Options};
use polc_targets::monitor::{Bundle, bundle};

use crate::commands::sandbox;
use crate::error::Result;
use crate::loading::LoadedPolicy;

#[derive(Debug, thiserror::Error)]
enum StartupError {
    #[error("the policy cannot be read back")]
    NotABundle,
    #[error(
        "{0} that `std/base` and the server's own program would break. Add `import \"std/base\"` to the policy, grant \
         the program, and make the assertion allow for them"
    )]
    BrokenAssertions(#[source] sandbox::NotStarted),
}

/// Files that the server will be asked to open, and cannot.
#[derive(Debug, thiserror::Error)]
pub enum StartupWarning {
    #[error("the server can open nothing in {pattern}; if it should, add `allow read {pattern}` to the policy")]
    ClosedDirectory { pattern: String },
    #[error(
        "{location}: a sandbox cannot wait for an approval or a condition, so the server is refused these files; put \
         that on the `call` instead"
    )]
    UndecidableRule { location: String },
}

/// Programs whose first operand is a script, without any version in their names.
const INTERPRETERS: [&str; 12] =
    ["python", "pypy", "node", "nodejs", "deno", "bun", "ruby", "perl", "php", "java", "sh", "bash"];
/// After any of these options, no operand is a script.
const INLINE_OPTIONS: [&str; 6] = ["-c", "-m", "-e", "-p", "--eval", "--print"];
/// The longest chain of scripts that is followed, where each names the next as its interpreter.
const MAX_INTERPRETERS: usize = 4;

fn grants(loaded: &RuntimePolicy, scope: Scope, verb: Verb) -> impl Iterator<Item = &Rule> {
    let rules = loaded.policy().rules.iter();
    rules.filter(move |rule| rule.effect == Effect::Allow && scope.includes(rule.block) && rule.selector.concerns(verb))
}

/// The policy with `std/base` and the server's own program added. `None` if the policy grants syscalls, and so
/// says itself what a program may do. Every restriction and assertion still holds.
pub fn with_startup_grants(command: &[String], loaded: &RuntimePolicy, scope: Scope) -> Result<Option<RuntimePolicy>> {
    if grants(loaded, scope, Verb::Syscall).next().is_some() {
        return Ok(None);
    }
    let (policy, mut statements) = (loaded.policy(), vec![Generated::import("std/base")]);
    // A server that can write beside its script could have made `node_modules` a link to anything.
    let files = own_files(command).into_iter().filter(|path| !path.is_symlink());
    for path in files.filter_map(existing).collect::<BTreeSet<_>>() {
        // A directory that holds the home or the workspace is not an installation.
        if !is_within(&policy.anchors.home, &path) && !is_within(&policy.anchors.workspace, &path) {
            statements.push(allow(select(&[Verb::Read, Verb::Exec], [escape_glob(&path)])).into());
        }
    }

    let job = Job { policy, sources: &loaded.sources, scope, options: &Options::default(), root: None, image: None };
    let bundle = Bundle::parse(&bundle(&job)).ok_or(StartupError::NotABundle)??;
    let root = Location { name: loaded.name().to_owned(), ..bundle.location(0)? };
    let resolution = polc_core::resolve(&mut Extended { bundle, statements }, &root, &Default::default())?;
    let scoped = LoadedPolicy::from(resolution).into_scoped(&ScopeNames::default())?;
    let broken = checks::assertions(&scoped.policy, &scoped.sources);
    let extended = RuntimePolicy::new(scoped.policy, scoped.sources, loaded.scope, loaded.files.clone());
    sandbox::refuse_findings(&broken, "assertion", &extended).map_err(StartupError::BrokenAssertions)?;
    Ok(Some(extended))
}

pub fn warnings(command: &[String], loaded: &RuntimePolicy, scope: Scope) -> Vec<StartupWarning> {
    let (policy, mut warnings) = (loaded.policy(), closed_directories(command, loaded, scope));
    let declared: Vec<Verb> = policy.tools.iter().flat_map(|tool| &tool.does).map(|does| does.verb).collect();
    let is_undecided = |rule: &&Rule| {
        scope.includes(rule.block)
            && (rule.approver.is_some() || rule.condition.is_some())
            && !loaded.sources.file(rule.origin.span.file).is_std
            && declared.iter().any(|verb| verb.is_file() && rule.selector.concerns(*verb))
    };
    for rule in policy.rules.iter().filter(is_undecided) {
        warnings.push(StartupWarning::UndecidableRule { location: loaded.sources.location(rule.origin.span) });
    }
    warnings
}

/// A warning for each directory that the server is told to serve, and in which it can open nothing.
fn closed_directories(command: &[String], loaded: &RuntimePolicy, scope: Scope) -> Vec<StartupWarning> {
    let is_open = |directory: &String| {
        let patterns = Verb::FILES
            .into_iter()
            .flat_map(|verb| grants(loaded, scope, verb))
            .flat_map(|rule| &rule.selector.patterns);
        let mut bases = patterns.flat_map(|pattern| pattern.paths()).map(|glob| glob.base());
        bases.any(|base| is_within(base, directory) || is_within(directory, base))
    };
    let warning = |directory: String| StartupWarning::ClosedDirectory {
        pattern: quote(&escape_glob(&loaded.policy().anchors.abbreviate(&directory))),
    };
    directories_of(command).into_iter().filter(|directory| !is_open(directory)).map(warning).collect()
}

/// A policy with some more statements at the end of its root.
struct Extended {
    bundle: Bundle,
    statements: Vec<Generated>,
}

impl Loader for Extended {
    fn locate(&mut self, importer: &Location, path: &str) -> Result<Location, LoaderError> {
        self.bundle.locate(importer, path)
    }

    fn read(&mut self, location: &Location, id: FileId) -> Result<Document, LoaderError> {
        let mut document = self.bundle.read(location, id)?;
        if id == FileId::ROOT {
            for statement in self.statements.iter().cloned() {
                document.pieces.push(Piece::Generated { statement, origin: 0..0, authorship: Authorship::Implied });
            }
        }
        Ok(document)
    }
}

/// The server's program, its interpreters and its script, each with its installation. Some of them may not exist.
fn own_files(command: &[String]) -> Vec<PathBuf> {
    let command = match command {
        [env, rest @ ..] if Path::new(env).ends_with("env") => {
            &rest[rest.iter().take_while(|word| word.contains('=')).count()..]
        }
        _ => command,
    };
    let mut files = Vec::new();
    // npx finds a package that is installed here or above.
    if command.first().is_some_and(|name| Path::new(name).ends_with("npx")) {
        add_packages(&std::env::current_dir().unwrap_or_default(), &mut files);
    }
    let mut program = command.first().and_then(|name| find_program(name));
    if let Some(script) = script_of(command) {
        add_with_installation(script, &mut files);
    }
    for _ in 0..MAX_INTERPRETERS {
        let Some(current) = program else { break };
        add_with_installation(&current, &mut files);
        program = interpreter_of(&current);
    }
    files
}

fn find_program(name: &str) -> Option<PathBuf> {
    let directories = if name.contains('/') { ".".into() } else { std::env::var_os("PATH")? };
    std::env::split_paths(&directories).map(|directory| directory.join(name)).find(|path| path.is_file())
}

fn script_of(command: &[String]) -> Option<&Path> {
    let (program, arguments) = command.split_first()?;
    let name = Path::new(program).file_name()?.to_str()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_inline = |word: &String| INLINE_OPTIONS.iter().any(|option| word.starts_with(option));
    let mut words = arguments.iter().take_while(|word| INTERPRETERS.contains(&name) && !is_inline(word));
    words.find(|word| !word.starts_with('-') && *word != "run").map(Path::new).filter(|path| path.is_file())
}

/// What a script's `#!` line names, also through `env`.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    std::fs::File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let mut words = str::from_utf8(line).ok()?.split_whitespace();
    match words.next()? {
        env if env.ends_with("/env") => find_program(words.find(|word| !word.starts_with('-') && !word.contains('='))?),
        program => Some(program.into()),
    }
}

fn add_with_installation(file: &Path, files: &mut Vec<PathBuf>) {
    let Ok(real) = file.canonicalize() else { return };
    // A virtual environment's interpreter is a link, and has libraries at both of its ends.
    let named = std::path::absolute(file).unwrap_or_else(|_| real.clone());
    for directory in [&named, &real].into_iter().filter_map(|path| path.parent()) {
        let prefix = directory.parent().unwrap_or(directory);
        if directory.ends_with("bin") {
            files.extend(["lib", "lib64", "pyvenv.cfg"].map(|name| prefix.join(name)));
        } else if directory.ends_with("shims") {
            // A version manager, such as pyenv, keeps its installations beside its shims.
            files.push(prefix.to_owned());
        }
    }
    // Node looks for packages in each directory above a script.
    let is_javascript =
        real.extension().is_some_and(|extension| ["js", "mjs", "cjs", "ts"].iter().any(|known| extension == *known));
    if is_javascript || real.iter().any(|part| part == "node_modules") {
        add_packages(real.parent().unwrap_or(&real), files);
    }
    files.push(real);
}

fn add_packages(directory: &Path, files: &mut Vec<PathBuf>) {
    files.extend(directory.ancestors().map(|above| above.join("node_modules")));
    files.extend(directory.ancestors().map(|above| above.join("package.json")).find(|path| path.is_file()));
}
