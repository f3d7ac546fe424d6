//! Finds the settings that other tools keep in the current directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use polc_formats::Format;

use crate::arguments::LoadArgs;
use crate::commands::import::ImportFile;
use crate::disk::{discovery, policies};

/// Where the tools look. Ignored files count too, as they do for the tools.
const DIRECTORIES: [&str; 4] = [".", ".claude", ".codex", ".codex/rules"];

/// The files that one tool reads together.
pub struct Settings {
    /// Lowest precedence first.
    pub files: Vec<String>,
    /// The name of their translation.
    pub policy: String,
}

impl Settings {
    pub fn import(&self) -> ImportFile {
        let mut layer = self.files.clone();
        ImportFile { file: layer.pop().unwrap_or_default(), input: LoadArgs { layer, ..LoadArgs::default() } }
    }
}

pub fn find() -> Vec<Settings> {
    let mut by_stem: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for directory in DIRECTORIES {
        let mut paths: Vec<PathBuf> =
            fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        // This also puts `settings.local.json` above `settings.json`.
        paths.sort();
        for path in paths
            .iter()
            .filter(|path| policies::has_policy_extension(path) && matches!(discovery::is_policy(path), Ok(true)))
        {
            if let Some(stem) = stem_of_translation(path, directory) {
                by_stem.entry(stem).or_default().push(policies::tidy(path));
            }
        }
    }
    by_stem.into_iter().map(|(stem, files)| Settings { files, policy: format!("{stem}.imported.pol") }).collect()
}

/// The start of the name of a file's translation. `None` for a file that is polc's own, or that cannot be read.
fn stem_of_translation(path: &Path, directory: &str) -> Option<String> {
    let format = policies::file(path.to_str()?, &policies::read_bytes(path).ok()?, None)?.format;
    match format {
        Format::Pol | Format::Native => None,
        Format::ClaudeCode if directory == ".claude" => Some("claude-code".into()),
        Format::Codex | Format::CodexRules if directory.starts_with(".codex") => Some("codex".into()),
        _ => Some(path.file_name()?.to_str()?.trim_start_matches('.').into()),
    }
}
