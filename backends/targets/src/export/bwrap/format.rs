//! Writes and reads `run.sh`: bubblewrap's arguments.

use polc_core::pattern::path;

use crate::export::config::{PathAccess, SandboxConfig};
use crate::export::{ReadError, script};
use crate::job::Job;
use crate::oci::mount_table::FileKind;
use crate::path_map::nearest;
use crate::shell::{self, word};

const EMPTY: &str = "$here/empty";
const ISOLATION: [&str; 7] =
    ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--die-with-parent", "--new-session"];

/// bubblewrap's arguments, quoted for the shell, a few on each line.
pub(super) fn arguments(config: &SandboxConfig) -> Vec<Vec<String>> {
    let line = |words: &[&str]| -> Vec<String> { words.iter().map(|word| (*word).to_owned()).collect() };
    let mut lines = vec![line(&ISOLATION), line(&["--proc", "/proc", "--dev", "/dev"])];
    let mut sealed = vec!["/proc", "/dev"];
    for (path, access) in &config.paths {
        let (at, is_outermost) = (word(path), path::ancestors(path).skip(1).all(|it| !config.paths.contains_key(it)));
        // With `-try`, a missing source grants nothing. Within another mount, skipping it would leave the path open.
        let lenient = if is_outermost { "-try" } else { "" };
        // bubblewrap would make a missing mount point in the host's directory, but it stops at a missing source.
        let outer = path::parent(path).and_then(|parent| nearest(&config.paths, parent));
        if outer == Some(&PathAccess::host(true)) && !matches!(access, PathAccess::Host(_)) {
            lines.push(line(&["--ro-bind", &at, &at]));
        }
        lines.push(match access {
            PathAccess::Host(_) if access.is_writable() => line(&[&format!("--bind{lenient}"), &at, &at]),
            PathAccess::Host(_) => line(&[&format!("--ro-bind{lenient}"), &at, &at]),
            PathAccess::Scratch(Some(bytes)) => line(&["--size", &bytes.to_string(), "--tmpfs", &at]),
            PathAccess::Scratch(None) => line(&["--tmpfs", &at]),
            PathAccess::Mask(FileKind::File) => line(&["--ro-bind", &format!("\"{EMPTY}\""), &at]),
            PathAccess::Mask(FileKind::Directory) => {
                sealed.push(path);
                line(&["--tmpfs", &at])
            }
        });
    }
    lines.extend(config.links.iter().map(|(link, text)| line(&["--symlink", &word(text), &word(link)])));
    // These are made read-only last, since mount points had to be made in them.
    lines.extend(sealed.into_iter().chain(["/"]).map(|path| line(&["--remount-ro", &word(path)])));
    lines.push(line(&[
        "--chdir",
        &word(&config.directory),
        "--seccomp",
        "3",
        "--",
        "\"$@\"",
        "3<\"$here/seccomp.bpf\"",
    ]));
    lines
}

pub(super) fn write(_: &Job, config: &SandboxConfig) -> Vec<String> {
    let lines: Vec<String> = arguments(config).iter().map(|words| words.join(" ")).collect();
    vec![script::write(config, "COMMAND [ARGUMENT...]", &[shell::HERE], "bwrap", lines)]
}

pub(super) fn read(documents: &[&str]) -> Result<SandboxConfig, ReadError> {
    let (mut config, arguments) = script::read(documents[0])?;
    let (mut words, mut size) = (arguments.into_iter(), None);
    while let Some(option) = words.next() {
        let mut operand = || words.next().unwrap_or_default();
        match &*option {
            "--bind" | "--bind-try" | "--ro-bind" | "--ro-bind-try" => {
                let access = if operand() == EMPTY {
                    PathAccess::Mask(FileKind::File)
                } else {
                    PathAccess::host(!option.contains("ro"))
                };
                config.paths.insert(operand(), access);
            }
            "--size" => size = operand().parse().ok(),
            "--tmpfs" => _ = config.paths.insert(operand(), PathAccess::Scratch(size.take())),
            "--remount-ro" => {
                if let Some(access) = config.paths.get_mut(&operand()) {
                    *access = PathAccess::Mask(FileKind::Directory);
                }
            }
            "--symlink" => {
                let text = operand();
                config.links.insert(operand(), text);
            }
            "--chdir" => config.directory = operand(),
            _ => {}
        }
    }
    Ok(config)
}
