//! Finds the compilers and interpreters that `std/base` does not cover.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use polc_core::pattern::path;

use super::project::{Project, entries, text_of};
use crate::loading::real_path;

/// A program that keeps several versions of a toolchain. It is granted if it is on `PATH`, or the project needs it.
struct VersionManager {
    /// The project's files that call for it.
    markers: &'static [&'static str],
    places: &'static [&'static str],
    variables: &'static [&'static str],
}

const VERSION_MANAGERS: [VersionManager; 4] = [
    VersionManager {
        markers: &[".python-version"],
        places: &["$PYENV_ROOT"],
        variables: &["PYENV_ROOT", "PYENV_VERSION"],
    },
    VersionManager {
        markers: &[".nvmrc", "package.json"],
        places: &["$NVM_DIR/versions", "$NVM_DIR/alias", "$NVM_DIR/nvm.sh"],
        variables: &["NVM_DIR"],
    },
    VersionManager {
        markers: &["Cargo.toml"],
        places: &["$RUSTUP_HOME", "$CARGO_HOME/bin", "$CARGO_HOME/env"],
        variables: &["CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"],
    },
    VersionManager { markers: &["go.mod"], places: &["$GOPATH/bin"], variables: &["GOPATH"] },
];

/// These are looked for on `PATH`, since an agent uses them in a project of any kind.
const PROGRAMS: [&str; 15] = [
    "python3",
    "python",
    "uv",
    "poetry",
    "pre-commit",
    "pytest",
    "ruff",
    "node",
    "npm",
    "pnpm",
    "yarn",
    "bun",
    "go",
    "java",
    "mvn",
];

/// The variables that name an installation. Each is passed on if it is set.
const HOMES: [&str; 4] = ["CONDA_PREFIX", "GOROOT", "JAVA_HOME", "VIRTUAL_ENV"];

/// Besides Python's own, what is found in an installation and not in any directory that has a `bin`.
const SIGNS: [&str; 7] =
    ["pyvenv.cfg", "conda-meta", "include/node", "package.json", "pkg/tool", "lib/modules", "bin/m2.conf"];

/// Real paths, none of which is beneath another.
#[derive(Default)]
pub struct Toolchains {
    pub programs: BTreeSet<String>,
    /// What Debian moves out of an installation, into `/etc`.
    pub settings: BTreeSet<String>,
    /// Each directory that holds an `etc/npmrc` or may get one, with the pattern that leads from there to its `etc`.
    pub npm_prefixes: BTreeSet<(String, &'static str)>,
    pub variables: BTreeSet<&'static str>,
}

impl Toolchains {
    pub fn of(project: &Project) -> Self {
        let mut found = Self::default();
        for manager in &VERSION_MANAGERS {
            let places: Vec<String> = manager.places.iter().filter_map(|place| project.existing(place)).collect();
            let is_on_path = |place: &String| project.search_path.iter().any(|it| path::is_within(it, place));
            if !places.is_empty() && (project.has(manager.markers) || places.iter().any(is_on_path)) {
                found.variables.extend(manager.variables);
                found.programs.extend(places);
            }
        }
        for file in PROGRAMS.iter().filter_map(|name| real_path(&project.program(name)?)) {
            match installation_of(&file).filter(|directory| project.may_grant(directory)) {
                Some(directory) => found.add_installation(directory),
                None => _ = found.programs.insert(file),
            }
        }
        for variable in HOMES {
            if let Some(directory) = project.existing(&format!("${variable}")).filter(|it| is_installation(it)) {
                found.variables.insert(variable);
                found.add_installation(&directory);
            }
        }
        for python in project.files_named(&["pyvenv.cfg"]).into_iter().filter_map(base_python) {
            found.add_installation(&python);
        }

        found.programs.retain(|real| project.may_grant(real) && !project.is_granted(real));
        let all = found.programs.clone();
        found.programs.retain(|real| !path::ancestors(real).any(|above| above != real && all.contains(above)));
        let nvm = project.existing("$NVM_DIR/versions");
        for real in &found.programs {
            if nvm.as_ref() == Some(real) {
                found.npm_prefixes.insert((real.clone(), "/*/*"));
            } else if Path::new(real).join("bin/node").exists() {
                found.npm_prefixes.insert((real.clone(), ""));
            }
        }
        found.settings.retain(|real| project.may_grant(real) && !project.is_granted(real));
        found
    }

    fn add_installation(&mut self, directory: &str) {
        self.programs.insert(directory.to_owned());
        self.programs.extend(base_python(&Path::new(directory).join("pyvenv.cfg")));
        let of_python = python_libraries(directory).into_iter().map(|library| library.join("sitecustomize.py"));
        let links = of_python.chain([Path::new(directory).join("conf/security/java.security")]);
        for real in links.filter(|link| link.exists()).filter_map(|link| real_path(&link)) {
            let in_etc = path::ancestors(&real).find(|above| path::parent(above) == Some("/etc"));
            let is_its_own = |above: &&str| ["/etc/python", "/etc/java"].iter().any(|start| above.starts_with(start));
            self.settings.extend(in_etc.filter(is_its_own).map(str::to_owned));
        }
    }
}

/// The directory above a program's `bin`, if that holds what the program needs.
fn installation_of(file: &str) -> Option<&str> {
    let directory = path::parent(file).filter(|directory| directory.ends_with("/bin"))?;
    path::parent(directory).filter(|above| is_installation(above))
}

fn is_installation(directory: &str) -> bool {
    SIGNS.iter().any(|sign| Path::new(directory).join(sign).exists()) || !python_libraries(directory).is_empty()
}

/// The standard libraries of Python in an installation.
fn python_libraries(directory: &str) -> Vec<PathBuf> {
    let mut libraries = entries(Path::new(directory).join("lib"));
    libraries.retain(|library| library.join("os.py").is_file());
    libraries
}

/// The installation of Python that a virtual environment was made from. The file may be the project's, and name any
/// directory, so it counts only if Python is there.
fn base_python(configuration: &Path) -> Option<String> {
    let text = text_of(configuration);
    let (_, home) = text.lines().filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == "home")?;
    let real = real_path(Path::new(home.trim()).parent().filter(|above| above.is_absolute())?)?;
    (!python_libraries(&real).is_empty()).then_some(real)
}
