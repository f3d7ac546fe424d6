//! Finds the files of a program that polc starts in a sandbox: an MCP server or an agent.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use polc_core::pattern::path::{Anchors, is_within};
use polc_runtime::paths::existing;

/// Programs whose first operand is a script, without any version in their names.
const INTERPRETERS: [&str; 12] =
    ["python", "pypy", "node", "nodejs", "deno", "bun", "ruby", "perl", "php", "java", "sh", "bash"];
/// After any of these options, no operand is a script.
const INLINE_OPTIONS: [&str; 6] = ["-c", "-m", "-e", "-p", "--eval", "--print"];
/// The longest chain of scripts that is followed, where each names the next as its interpreter.
const MAX_INTERPRETERS: usize = 4;

/// The real paths that a command must be able to read and execute in order to start.
pub fn files(command: &[String], anchors: &Anchors) -> BTreeSet<String> {
    // A program that can write beside its script could have made `node_modules` a link to anything.
    let files = own_files(command).into_iter().filter(|path| !path.is_symlink()).filter_map(existing);
    // A directory that holds the home or the workspace is not an installation.
    files.filter(|path| !is_within(&anchors.home, path) && !is_within(&anchors.workspace, path)).collect()
}

/// The program, its interpreters and its script, each with its installation. Some of them may not exist.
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

pub fn find_program(name: &str) -> Option<PathBuf> {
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
