//! Collects the paths that a command, or a tool without a declaration, names.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use polc_core::eval::shell::{self, Form, ShellEnvironment, UNKNOWN};
use polc_core::pattern::path::{Anchors, join};
use polc_syntax::value::Value;

use super::arguments::{Argument, Shape, Usage};
use super::error::PathError;
use super::programs::Access;
use super::walk::Walk;
use super::{Listings, as_stored, git, real};

const MAX_PATH_LENGTH: usize = 4_096;
const MAX_STRINGS: usize = 10_000;
const MAX_PATHS: usize = 500_000;
/// How many short options may stand before one whose value is attached, as in `-aF.env`.
const MAX_CLUSTER_LENGTH: usize = 8;
/// The characters that delimit a path within a word or within code.
const SEPARATORS: &str = "=:,;@'\"`()[]{}<>|&!\\";

/// How certain it is that a piece of text is meant as a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Evidence {
    /// No file has that name, and the text could be any word.
    None,
    /// No file has that name, but the text is written like a path.
    Spelling,
    /// A word of code or prose that is also the name of a file.
    Coincidence,
    Certain,
}

#[derive(Debug)]
pub(crate) struct NamedPath {
    /// In normal form.
    pub written: String,
    /// The real path, with links followed.
    pub reached: PathBuf,
    /// The directory in which the command runs.
    pub directory: PathBuf,
    pub evidence: Evidence,
    pub shape: Shape,
    pub access: Access,
    pub walk: Option<Walk>,
}

/// This process's own variables and files. The agent's shell has much the same.
struct LocalEnvironment;

impl ShellEnvironment for LocalEnvironment {
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(Some(name).filter(|name| !name.is_empty())?).ok()
    }

    fn entries(&self, directory: &str) -> Vec<(String, bool)> {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let named = |entry: fs::DirEntry| {
            Some((entry.file_name().into_string().ok()?, entry.file_type().is_ok_and(|kind| kind.is_dir())))
        };
        entries.filter_map(named).collect()
    }

    fn exists(&self, path: &str) -> bool {
        fs::symlink_metadata(path).is_ok()
    }
}

/// Gathers the paths of one call, each once.
pub(crate) struct Collector<'a> {
    /// The policy's anchors.
    anchors: &'a Anchors,
    directory: &'a str,
    seen: HashSet<(PathBuf, Shape, Access, Option<Walk>)>,
    listings: Listings,
    /// A cache of the real path of each directory that holds one of the paths.
    parents: HashMap<PathBuf, PathBuf>,
    pub paths: Vec<NamedPath>,
    /// Whether a command is `polc audit`, which prints the log without naming it.
    pub shows_log: bool,
}

impl<'a> Collector<'a> {
    pub fn new(anchors: &'a Anchors, directory: &'a str) -> Self {
        let (seen, listings, parents, paths, shows_log) = Default::default();
        Self { anchors, directory, seen, listings, parents, paths, shows_log }
    }

    pub(crate) fn add_command_line(&mut self, line: &str) -> Result<(), PathError> {
        let start = Anchors { workspace: self.directory.to_owned(), home: self.anchors.home.clone() };
        let invocations = shell::invocations(line, &start, &LocalEnvironment)?;
        let pathspec_mode = git::PathspecMode::of(line, &invocations);
        for invocation in invocations {
            if let (Form::Command, [program, subcommand, ..]) =
                (invocation.form, &invocation.words[invocation.wrappers..])
            {
                self.shows_log |= Path::new(program).ends_with("polc") && subcommand == "audit";
            }
            let Usage { directories, arguments, .. } = Usage::of(&invocation, self.anchors, pathspec_mode);
            for directory in &directories {
                for argument in &arguments {
                    self.add(argument, directory)?;
                }
            }
        }
        Ok(())
    }

    /// Each string within a tool's arguments, as a whole.
    pub(crate) fn add_strings(&mut self, arguments: &Value, access: Access) -> Result<(), PathError> {
        let mut pending = vec![arguments];
        while let Some(value) = pending.pop() {
            match value {
                Value::Text(text) if !text.contains(UNKNOWN) => {
                    let text = path_of_url(text).unwrap_or_else(|| text.to_string());
                    let argument = Argument { text, shape: Shape::Word, access, walk: None };
                    self.add_path(&argument.text, &argument, Path::new(self.directory));
                }
                Value::List(items) => pending.extend(items.iter()),
                Value::Object(fields) => pending.extend(fields.values()),
                _ => {}
            }
            if self.paths.len() > MAX_STRINGS {
                return Err(PathError::TooManyPaths { limit: MAX_STRINGS });
            }
        }
        Ok(())
    }

    pub fn add(&mut self, argument: &Argument, directory: &Path) -> Result<(), PathError> {
        let Argument { text, shape, .. } = argument;
        let is_separator = |c: char| c.is_whitespace() || SEPARATORS.contains(c);
        let mut pieces: Vec<String> = Vec::new();
        if *shape != Shape::Word {
            let text = text.replace("${HOME}", "~").replace("$HOME", "~");
            let tokens = text.split(is_separator).filter(|token| token.contains(char::is_alphanumeric));
            pieces.extend(tokens.map(str::to_owned));
        } else if text.contains("://") && !directory.join(text).exists() {
            pieces.extend(path_of_url(text));
        } else {
            pieces.push(text.clone());
            pieces.extend(text.split_once('=').map(|(_, value)| value.to_owned()));
            if !text.contains(char::is_whitespace) {
                let parts = text.split(is_separator).filter(|part| part.contains(char::is_alphanumeric));
                pieces.extend(parts.map(str::to_owned));
            }
            if let Some(cluster) = text.strip_prefix('-') {
                let letters = cluster.bytes().take(MAX_CLUSTER_LENGTH).take_while(u8::is_ascii_alphanumeric).count();
                let values = (1..=letters).map(|at| &cluster[at..]).filter(|value| value.len() > 1);
                pieces.extend(values.map(str::to_owned));
            }
        }
        for piece in pieces {
            let Some((before, after)) = piece.split_once(UNKNOWN) else {
                self.add_path(&piece, argument, directory);
                continue;
            };
            // The part that the shell computes may be empty, a name in the directory before it, or a usual directory.
            let vague = Argument { walk: None, text: String::new(), ..*argument };
            let after = after.rsplit(UNKNOWN).next().unwrap_or(after);
            let emptied = piece.replace(UNKNOWN, "");
            if emptied != "/" {
                self.add_path(&emptied, &vague, directory);
            }
            if let Some((parent, _)) = before.rsplit_once('/') {
                self.add_path(parent, &Argument { access: Access::Input, ..vague.clone() }, directory);
            }
            if before.is_empty() && after.len() > 1 && after.starts_with('/') {
                for start in [".", "~", &self.anchors.workspace] {
                    self.add_path(&format!("{start}{after}"), &vague, directory);
                }
            }
        }
        if self.paths.len() > MAX_PATHS {
            return Err(PathError::TooManyPaths { limit: MAX_PATHS });
        }
        Ok(())
    }

    fn add_path(&mut self, text: &str, argument: &Argument, directory: &Path) {
        if text.is_empty() || text.len() > MAX_PATH_LENGTH {
            return;
        }
        let Argument { shape, access, .. } = *argument;
        let path = match text.strip_prefix("~/") {
            Some(rest) => Path::new(&self.anchors.home).join(rest),
            None => without_process_link(text, directory).unwrap_or_else(|| directory.join(text)),
        };
        if !self.seen.insert((path.clone(), shape, access, argument.walk.clone())) {
            return;
        }
        let is_like_path = text.contains(['/', '.']) && !text.contains(char::is_whitespace) && !text.starts_with('-');
        let kind = fs::symlink_metadata(&path).ok().map(|file| file.file_type());
        let evidence = match (kind.is_some(), shape) {
            (true, Shape::Code | Shape::Prose) if !is_like_path => Evidence::Coincidence,
            (true, _) => Evidence::Certain,
            (false, Shape::Code | Shape::Prose) if text.contains('/') && path.parent().is_some_and(Path::is_dir) => {
                Evidence::Spelling
            }
            (false, Shape::Word) if access == Access::Create => Evidence::Certain,
            (false, Shape::Word) if is_like_path || argument.text.contains(':') && text != argument.text => {
                Evidence::Spelling
            }
            (false, _) => Evidence::None,
        };
        let written = join("/", &path.to_string_lossy());
        let reached = match (path.parent(), path.file_name()) {
            // A glob gives many files of one directory, so the parent is cached. On other systems the disk may spell a
            // name in another case.
            (Some(parent), Some(name)) if cfg!(target_os = "linux") && kind.is_some_and(|kind| kind.is_file()) => {
                if !self.parents.contains_key(parent) {
                    let reached = self.follow(parent);
                    self.parents.insert(parent.to_owned(), reached);
                }
                self.parents[parent].join(name)
            }
            _ => self.follow(&path),
        };
        let walk = argument.walk.clone().filter(|_| reached.is_dir());
        self.paths.push(NamedPath { written, reached, directory: directory.to_owned(), evidence, shape, access, walk });
    }

    /// Where a path leads, as far as that can be told.
    fn follow(&mut self, path: &Path) -> PathBuf {
        let reached = real(path).unwrap_or_else(|_| join("/", &path.to_string_lossy()).into());
        as_stored(&reached, &mut self.listings).unwrap_or(reached)
    }
}

/// The path in a URL that has no host, such as `file:///etc/hosts` or `sqlite:///data.db`.
fn path_of_url(text: &str) -> Option<String> {
    let (_, rest) = text.split_once("://")?;
    let path = rest.strip_prefix("localhost").filter(|_| text.contains("file://")).unwrap_or(rest);
    path.starts_with('/').then(|| percent_decode_str(path).decode_utf8_lossy().into_owned())
}

/// Where `/proc/self/root/…` and `/proc/self/cwd/…` lead for the command, which is not where they lead for polc.
fn without_process_link(text: &str, directory: &Path) -> Option<PathBuf> {
    let (_, rest) = text.strip_prefix("/proc/")?.split_once('/')?;
    match rest.split_once('/').unwrap_or((rest, "")) {
        ("root", rest) => Some(Path::new("/").join(rest)),
        ("cwd", rest) => Some(directory.join(rest)),
        _ => None,
    }
}
