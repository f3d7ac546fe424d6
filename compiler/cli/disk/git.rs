//! Runs git. Only commands that read are used, and none that runs a filter, a hook or a file system monitor.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use super::error::reason;

/// The variables that git sets for a hook. They describe the hook's own repository, and would mislead git in another.
const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];
const ALTERNATES: &str = "GIT_ALTERNATE_OBJECT_DIRECTORIES";

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git: {}", reason(.0))]
    Spawn(#[source] io::Error),
    #[error("git {subcommand}: {stderr}")]
    Failed { subcommand: String, stderr: String },
    #[error("cannot read from git")]
    NoOutput,
}

pub struct Git {
    directory: PathBuf,
    /// Whether the environment may name the repository.
    is_current: bool,
    alternates: Option<OsString>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    File,
    Executable,
    Link,
    Submodule,
}

/// An entry of a commit or of the index.
pub struct TreeEntry {
    pub path: PathBuf,
    pub mode: Mode,
    pub object: String,
    /// Whether the entry has the skip-worktree bit, as a file outside a sparse checkout does.
    pub is_skipped: bool,
}

impl Git {
    /// For the repository that the environment names, or else the one around this directory.
    pub fn current(directory: &str) -> Self {
        Self { directory: directory.into(), is_current: true, alternates: None }
    }

    /// For the repository around this directory, whatever the environment says.
    pub fn at(directory: &Path) -> Self {
        Self { directory: directory.into(), is_current: false, alternates: None }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// The work tree of a submodule, if it is checked out.
    pub fn submodule(&self, path: &Path) -> Option<Self> {
        let directory = self.directory.join(path);
        // Git lists "./" in a submodule whose own repository is broken.
        let is_beneath = path.file_name().is_some();
        (is_beneath && !directory.is_symlink() && directory.join(".git").exists()).then(|| Self::at(&directory))
    }

    /// Makes the commits of every submodule that has been cloned readable, as alternate object directories.
    pub fn with_submodule_objects(self) -> Result<Self, GitError> {
        let mut directories = Vec::new();
        self.find_submodule_objects(&mut directories)?;
        let mut alternates = std::env::var_os(ALTERNATES).unwrap_or_default().into_vec();
        for directory in directories.iter().filter_map(|directory| directory.canonicalize().ok()) {
            // In quotes, since a name may have a colon.
            alternates.extend(b":\"");
            for byte in directory.into_os_string().into_vec() {
                if matches!(byte, b'"' | b'\\') {
                    alternates.push(b'\\');
                }
                alternates.push(byte);
            }
            alternates.push(b'"');
        }
        Ok(Self { alternates: Some(OsString::from_vec(alternates)), ..self })
    }

    fn find_submodule_objects(&self, found: &mut Vec<PathBuf>) -> Result<(), GitError> {
        // A submodule that has been removed or moved keeps its repository here.
        let mut pending = vec![self.git_path("modules")?];
        while let Some(directory) = pending.pop() {
            if directory.join("HEAD").is_file() {
                found.push(directory.join("objects"));
                pending.push(directory.join("modules"));
            } else {
                let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
                pending.extend(entries.map(|entry| entry.path()).filter(|path| !path.is_symlink()));
            }
        }
        for entry in self.index()?.iter().filter(|entry| entry.mode == Mode::Submodule) {
            if let Some(submodule) = self.submodule(&entry.path) {
                found.push(submodule.git_path("objects")?);
                submodule.find_submodule_objects(found)?;
            }
        }
        Ok(())
    }

    fn git_path(&self, name: &str) -> Result<PathBuf, GitError> {
        let path = self.bytes(&["rev-parse", "--git-path", name])?;
        Ok(self.directory.join(OsStr::from_bytes(path.trim_ascii_end())))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.arg("-C").arg(&self.directory).args(["-c", "core.fsmonitor=false"]).args(arguments);
        command.stdin(Stdio::null()).envs(self.alternates.iter().map(|directories| (ALTERNATES, directories)));
        if !self.is_current {
            for variable in REPOSITORY_VARIABLES {
                command.env_remove(variable);
            }
        }
        command
    }

    fn bytes(&self, arguments: &[&str]) -> Result<Vec<u8>, GitError> {
        let output = self.command(arguments).output().map_err(GitError::Spawn)?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(GitError::Failed {
                subcommand: arguments[0].to_owned(),
                stderr: String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            }),
        }
    }

    /// What a command prints, without its last line break.
    pub fn text(&self, arguments: &[&str]) -> Result<String, GitError> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments)?).trim_end_matches('\n').to_owned())
    }

    pub fn index(&self) -> Result<Vec<TreeEntry>, GitError> {
        self.list(&["ls-files", "-z", "-t", "--stage"], 1)
    }

    pub fn tree(&self, commit: &str) -> Result<Vec<TreeEntry>, GitError> {
        self.list(&["ls-tree", "-r", "-z", "--full-tree", commit], 0)
    }

    /// Reads `TAG MODE OBJECT STAGE\tPATH` or `MODE TYPE OBJECT\tPATH`.
    fn list(&self, arguments: &[&str], mode_column: usize) -> Result<Vec<TreeEntry>, GitError> {
        let entry = |line: &[u8]| {
            let tab = line.iter().position(|byte| *byte == b'\t')?;
            let columns: Vec<&str> = str::from_utf8(&line[..tab]).ok()?.split(' ').collect();
            let mode = match *columns.get(mode_column)? {
                "100755" => Mode::Executable,
                "120000" => Mode::Link,
                "160000" => Mode::Submodule,
                _ => Mode::File,
            };
            let (path, object) = (OsStr::from_bytes(&line[tab + 1..]).into(), (*columns.get(2)?).to_owned());
            Some(TreeEntry { path, mode, object, is_skipped: columns[0] == "S" })
        };
        Ok(self.bytes(arguments)?.split(|byte| *byte == 0).filter_map(entry).collect())
    }

    /// The files that are neither tracked nor ignored.
    pub fn untracked(&self) -> Result<Vec<PathBuf>, GitError> {
        let listed = self.bytes(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let paths = listed.split(|byte| *byte == 0).filter(|path| !path.is_empty());
        Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
    }

    /// The tracked files beneath the directory, also those of the submodules that are checked out.
    pub fn tracked(&self) -> Result<Vec<PathBuf>, GitError> {
        let mut paths = Vec::new();
        for entry in self.index()? {
            if entry.mode != Mode::Submodule {
                paths.push(self.directory.join(entry.path));
            } else if let Some(submodule) = self.submodule(&entry.path) {
                paths.extend(submodule.tracked()?);
            }
        }
        Ok(paths)
    }

    pub fn objects(&self) -> Result<Objects, GitError> {
        let mut command = self.command(&["cat-file", "--batch"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(GitError::Spawn)?;
        let output = child.stdout.take().ok_or(GitError::NoOutput)?;
        Ok(Objects { child, output: BufReader::new(output) })
    }
}

/// Reads objects through one `git cat-file --batch`.
pub struct Objects {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Objects {
    /// Reads at most the first `limit` bytes of an object.
    pub fn read(&mut self, object: &str, limit: u64) -> io::Result<Vec<u8>> {
        self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(format!("{object}\n").as_bytes())?;
        let mut header = String::new();
        self.output.read_line(&mut header)?;
        let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse::<u64>().ok());
        let size = size.ok_or_else(|| io::Error::other("git does not have its object"))?;
        let mut bytes = Vec::new();
        let kept = self.output.by_ref().take(size.min(limit)).read_to_end(&mut bytes)?;
        io::copy(&mut self.output.by_ref().take(size - kept as u64), &mut io::sink())?;
        // The line break after the object.
        self.output.read_exact(&mut [0])?;
        Ok(bytes)
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        // `wait` closes git's input first, which ends it.
        _ = self.child.wait();
    }
}
