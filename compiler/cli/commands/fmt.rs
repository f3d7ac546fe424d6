//! `polc fmt`: formats policy files in place, or shows what would change.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use clap::Args;
use polc_syntax::limits;
use polc_syntax::source::{SourceFile, Sources};
use polc_syntax::text::{self, quote};
use similar::TextDiff;

use super::exit::{FAILURE, FINDINGS, SUCCESS};
use crate::arguments::DEFAULT_POLICY;
use crate::disk::in_place::{Original, ReplaceError};
use crate::disk::{ReadError, discovery, policies};
use crate::error::{Error, PolicyErrors, Result};
use crate::report::{self, StdoutError};

const STDIN: &str = "-";
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// After this long, the rest of a difference is shown as one block.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum FmtError {
    #[error("there is no .pol file in {}", quote(.0))]
    NoFiles(String),
    #[error("cannot format {}: {source}", quote(name))]
    File { name: String, source: FileError },
}

/// Why one file cannot be formatted.
#[derive(Debug, thiserror::Error)]
enum FileError {
    #[error("only the policy language is formatted; `polc import` translates other formats into it")]
    OtherFormat,
    #[error("it is larger than the limit of {} MiB", limits::FILE_BYTES >> 20)]
    TooLarge,
    #[error("it is not UTF-8 text; save it as UTF-8")]
    NotUtf8,
    #[error("it has {0}")]
    Syntax(#[source] PolicyErrors),
    #[error(transparent)]
    Stdin(#[from] ReadError),
    #[error(transparent)]
    Stdout(#[from] StdoutError),
    #[error(transparent)]
    Replace(#[from] ReplaceError),
}

/// Lay out .pol files in the usual style, changing nothing but blanks
#[derive(Args)]
#[command(after_help = "Examples:\n  polc fmt\n  polc fmt --check .\n  polc fmt - < policy.pol")]
pub struct Fmt {
    /// Files, directories to search for .pol files, or - to format stdin to stdout
    #[arg(value_name = "PATH", default_value = DEFAULT_POLICY)]
    paths: Vec<String>,

    /// Write nothing; show what would change, and exit with 1 if anything would
    #[arg(long)]
    check: bool,
}

impl Fmt {
    pub fn run(self) -> Result<u8> {
        let failed = |error: Error| {
            report::failure(&*error);
            FAILURE
        };
        let format = |name: &String| {
            self.format(name).unwrap_or_else(|source| failed(FmtError::File { name: name.clone(), source }.into()))
        };
        let format_all = |path: &String| files_at(path).map_or_else(failed, |names| worst(names.iter().map(format)));
        Ok(worst(self.paths.iter().map(format_all)))
    }

    fn format(&self, name: &str) -> Result<u8, FileError> {
        if !policies::is_in_the_language(Path::new(name)) {
            return Err(FileError::OtherFormat);
        }
        let file = (name != STDIN).then(|| Original::read(Path::new(name))).transpose()?;
        let old = file.as_ref().map_or_else(read_stdin, |file| Ok(file.bytes.clone()))?;
        if old.len() > limits::FILE_BYTES {
            return Err(FileError::TooLarge);
        }
        let old = String::from_utf8(old).map_err(|_| FileError::NotUtf8)?;
        let new = with_encoding_of(&old, &formatted(name, policies::plain(&old))?);
        match file {
            _ if self.check && new != old => {
                report::result(&difference(name, &old, &new))?;
                return Ok(FINDINGS);
            }
            None if !self.check => _ = report::result(&new)?,
            Some(file) if new != old => {
                file.replace(new.as_bytes())?;
                report::note(&format!("formatted {}\n", text::visible(name)));
            }
            _ => {}
        }
        Ok(SUCCESS)
    }
}

fn worst(codes: impl Iterator<Item = u8>) -> u8 {
    codes.max().unwrap_or(SUCCESS)
}

fn files_at(path: &str) -> Result<Vec<String>> {
    if path == STDIN || !Path::new(path).is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_wanted = |path: &Path| policies::is_pol(path) && path.symlink_metadata().is_ok_and(|found| found.is_file());
    let names = discovery::files_in(path, is_wanted)?;
    if names.is_empty() { Err(FmtError::NoFiles(path.to_owned()).into()) } else { Ok(names) }
}

fn read_stdin() -> Result<Vec<u8>, ReadError> {
    let mut bytes = Vec::new();
    std::io::stdin().take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn formatted(name: &str, text: String) -> Result<String, FileError> {
    polc_syntax::format(&text).map_err(|errors| {
        let sources = Sources { files: vec![SourceFile::new(name.to_owned(), text)] };
        FileError::Syntax(PolicyErrors { errors, sources })
    })
}

/// Gives the new text the old text's byte-order mark and style of line ends. Editors and git choose those, and not
/// polc.
fn with_encoding_of(old: &str, new: &str) -> String {
    let mark = if old.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
    let has_returns = old.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    mark.to_owned() + &new.replace('\n', if has_returns { "\r\n" } else { "\n" })
}

fn difference(name: &str, old: &str, new: &str) -> String {
    let (name, lines) = (text::visible(name), TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new));
    let unified = lines.unified_diff().context_radius(1).header(&name, &name).to_string();
    unified.lines().map(|line| text::visible(line) + "\n").collect()
}
