//! Finds and reads the files of a policy.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use polc_analysis::overridden;
use polc_core::document::{Document, Loader, LoaderError, Location};
use polc_core::pattern::path::Anchors;
use polc_formats::{Format, layers};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::limits;
use polc_syntax::source::{FileId, Span};

use super::error::ReadError;

pub const EXTENSIONS: [&str; 7] = ["pol", "yaml", "yml", "json", "jsonc", "toml", "rules"];

/// A `monitor.json` holds several files, each with some JSON around every statement.
const MAX_BYTES: usize = 8 * limits::FILE_BYTES;

/// Why an `import` names no file that may be read.
#[derive(Debug, thiserror::Error)]
enum ImportError {
    #[error("an import is `std/…` or a path relative to the importing file")]
    NotRelative,
    #[error("an import is a regular file whose name ends in .pol, .yaml, .yml, .json, .jsonc, .toml or .rules")]
    NotAPolicyFile,
}

/// The [`Loader`] for files on disk.
#[derive(Default)]
pub struct Disk {
    /// The root file's bytes. They are read beforehand, since the file may be a pipe.
    pub root: Option<Vec<u8>>,
    pub root_format: Option<Format>,
}

pub fn read_bytes(path: impl AsRef<Path>) -> Result<Vec<u8>, ReadError> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a text file that is not a policy.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, ReadError> {
    let bytes = read_bytes(path)?;
    // Reading stops at that size, and a file that was cut there may still parse.
    if bytes.len() >= MAX_BYTES {
        return Err(ReadError::TooLarge { limit: MAX_BYTES });
    }
    decode(&bytes)
}

/// The text without a byte-order mark and with plain line ends.
pub fn plain(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Decodes UTF-8 to [`plain`] text.
pub fn decode(bytes: &[u8]) -> Result<String, ReadError> {
    str::from_utf8(bytes).map(plain).map_err(|error| ReadError::NotUtf8 {
        valid_prefix: plain(&String::from_utf8_lossy(&bytes[..error.valid_up_to()])),
    })
}

pub fn root_location(path: &str) -> Result<Location, ReadError> {
    // A pipe has no canonical name.
    let identity = Path::new(path).canonicalize().or_else(|_| std::path::absolute(path))?;
    Ok(Location { name: path.to_owned(), identity: identity.to_string_lossy().into_owned() })
}

pub fn has_policy_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

pub fn is_pol(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pol"))
}

/// Whether a file is read as the policy language, rather than as another format.
pub fn is_in_the_language(path: &Path) -> bool {
    is_pol(path) || !has_policy_extension(path)
}

/// The path without `.`, and without `..` where a name precedes it.
pub fn tidy(path: &Path) -> String {
    let mut kept = PathBuf::new();
    for part in path.components() {
        match (part, kept.components().next_back()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => _ = kept.pop(),
            _ => kept.push(part),
        }
    }
    kept.to_string_lossy().into_owned()
}

impl Loader for Disk {
    /// A policy may come from a stranger, and errors quote what was read. So an import reaches policy files only.
    fn locate(&mut self, importer: &Location, path: &str) -> Result<Location, LoaderError> {
        if path.contains("://") || Path::new(path).is_absolute() || path.starts_with('~') {
            return Err(ImportError::NotRelative.into());
        }
        let real = Path::new(&importer.identity).with_file_name(path).canonicalize().map_err(ReadError::Io)?;
        if !has_policy_extension(&real) || !real.is_file() {
            return Err(ImportError::NotAPolicyFile.into());
        }
        Ok(Location {
            name: tidy(&Path::new(&importer.name).with_file_name(path)),
            identity: real.to_string_lossy().into_owned(),
        })
    }

    fn read(&mut self, location: &Location, file: FileId) -> Result<Document, LoaderError> {
        let bytes = self.root.take().map_or_else(|| read_bytes(&location.identity), Ok)?;
        Ok(document(&location.name, &bytes, self.root_format.take(), file))
    }
}

/// Reads a file's bytes in the given or the detected format. A file that cannot be read becomes a diagnostic.
pub fn document(name: &str, bytes: &[u8], format: Option<Format>, file: FileId) -> Document {
    let refused = |text: String, code, message: String| {
        let diagnostics = vec![Diagnostic::new(code, Span::new(file, text.len()..text.len()), message)];
        Document { text, diagnostics, ..Document::default() }
    };
    if bytes.len() > limits::FILE_BYTES {
        return refused(
            String::new(),
            Code::TooLarge,
            format!("this file is larger than the limit of {} MiB", limits::FILE_BYTES >> 20),
        );
    }
    match decode(bytes) {
        Ok(text) => {
            let layer = layer_file(name, text, format);
            match unloaded_rules(name, bytes, &layer, file) {
                None => overridden::read(layer, file),
                Some(reason) => without_rules(layer, reason, file),
            }
        }
        Err(error) => refused(
            format!("{} ", error.valid_prefix()),
            Code::Syntax,
            "this file is not UTF-8 text; save it as UTF-8".to_owned(),
        ),
    }
}

/// A file as a layer. `None` if [`document`] would refuse the file, or read none of its rules.
pub fn file(name: &str, bytes: &[u8], format: Option<Format>) -> Option<layers::File> {
    let text = Some(bytes).filter(|bytes| bytes.len() <= limits::FILE_BYTES).and_then(|bytes| decode(bytes).ok())?;
    Some(layer_file(name, text, format)).filter(|file| unloaded_rules(name, bytes, file, FileId::ROOT).is_none())
}

/// Why Codex does not load a rules file, where its decoded text does not show that.
fn unloaded_rules(name: &str, bytes: &[u8], file: &layers::File, id: FileId) -> Option<Diagnostic> {
    if file.format != Format::CodexRules {
        return None;
    }
    let first_line = Span::new(id, 0..file.text.find('\n').unwrap_or(file.text.len()));
    let has_lone_return = bytes.windows(2).any(|pair| pair[0] == b'\r' && pair[1] != b'\n');
    let (code, (message, help)) = match why_rules_are_skipped(&file.path, Path::new(name).is_symlink()) {
        Some(reason) => (Code::Ineffective, reason),
        None if bytes.starts_with("\u{feff}".as_bytes()) => {
            let message = "Codex cannot parse a rules file with a byte-order mark, and then applies no rules at all";
            (Code::Syntax, (message, "save it as UTF-8 without the mark"))
        }
        None if has_lone_return => (
            Code::Syntax,
            ("Codex does not end a line at a carriage return alone", "save it with LF or CRLF line ends"),
        ),
        None => return None,
    };
    Some(Diagnostic::new(code, first_line, message).help(help))
}

/// Why Codex skips a rules file, and what to do about that. Codex loads the regular files `rules/*.rules`.
fn why_rules_are_skipped(path: &str, is_link: bool) -> Option<(&'static str, &'static str)> {
    if is_link && path.rsplit('/').nth(1) == Some("rules") {
        let help = "put the file itself here, or make the whole `rules` directory a link";
        return Some(("Codex skips a rules file that is a symbolic link, so none of these rules holds", help));
    }
    let (_, within) = path.rsplit_once("/.codex/")?;
    let is_misplaced = match within.split('/').collect::<Vec<_>>()[..] {
        ["rules", name] => !name.ends_with(".rules"),
        [_] | [_, _] | ["rules", ..] => true,
        // Codex keeps whole work trees and plugins further down.
        _ => false,
    };
    let message = "Codex loads only `.codex/rules/*.rules`, so none of these rules holds";
    is_misplaced.then_some((message, "move or rename the file"))
}

/// A document that has the file's text, and the meaning of an empty file.
fn without_rules(mut file: layers::File, reason: Diagnostic, id: FileId) -> Document {
    let text = std::mem::take(&mut file.text);
    Document { text, diagnostics: vec![reason], ..overridden::read(file, id) }
}

fn layer_file(name: &str, text: String, format: Option<Format>) -> layers::File {
    let path = std::path::absolute(name).map_or_else(|_| name.to_owned(), |path| tidy(&path));
    let in_home = std::env::home_dir().and_then(|home| Path::new(&path).strip_prefix(home).ok().map(tidy));
    let path = in_home.filter(|rest| rest.starts_with('.')).map_or(path, |rest| format!("~/{rest}"));
    layers::File {
        format: format.unwrap_or_else(|| polc_formats::detect(&path, &text)),
        path,
        text,
        anchors: Anchors::default(),
    }
}
