use std::io::Read;
use std::path::Path;
use std::time::Duration;

use clap::Args;
use polc_syntax::limits;
use polc_syntax::source::{SourceFile, Sources};
use polc_syntax::text::{self, quote};
use similar::TextDiff;

use super::{COULD_NOT, FINDINGS, FINE};
use crate::arguments::DEFAULT_POLICY;
use crate::disk::rewriting::Original;
use crate::disk::{self, discovery, policies};
use crate::report::{self, Stream, human};

const STDIN: &str = "-";
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// After this, the rest of a difference is shown as one block.
const TIME_FOR_DIFFERENCE: Duration = Duration::from_secs(2);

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
    pub fn run(self) -> Result<u8, String> {
        let failed = |message: String| {
            report::error(&message);
            COULD_NOT
        };
        let format = |name: &String| {
            self.format(name).unwrap_or_else(|reason| failed(format!("cannot format {}: {reason}", quote(name))))
        };
        let format_all = |path: &String| files_at(path).map_or_else(failed, |names| worst(names.iter().map(format)));
        Ok(worst(self.paths.iter().map(format_all)))
    }

    fn format(&self, name: &str) -> Result<u8, String> {
        if !policies::is_in_the_language(Path::new(name)) {
            return Err("only the policy language is formatted; `polc import` translates other formats into it".into());
        }
        let file = (name != STDIN).then(|| Original::read(Path::new(name))).transpose()?;
        let old = file.as_ref().map_or_else(read_stdin, |file| Ok(file.bytes.clone()))?;
        if old.len() > limits::FILE_BYTES {
            return Err(format!("it is larger than the limit of {} MiB", limits::FILE_BYTES >> 20));
        }
        let old = String::from_utf8(old).map_err(|_| "it is not UTF-8 text; save it as UTF-8")?;
        let new = saved_like(&old, &formatted(name, policies::plain(&old))?);
        match file {
            _ if self.check && new != old => return report::result(&difference(name, &old, &new)).map(|_| FINDINGS),
            None if !self.check => _ = report::result(&new)?,
            Some(file) if new != old => {
                file.replace(new.as_bytes())?;
                report::note(&format!("formatted {}\n", text::visible(name)));
            }
            _ => {}
        }
        Ok(FINE)
    }
}

fn worst(codes: impl Iterator<Item = u8>) -> u8 {
    codes.max().unwrap_or(FINE)
}

fn files_at(path: &str) -> Result<Vec<String>, String> {
    if path == STDIN || !Path::new(path).is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_wanted = |path: &Path| policies::is_pol(path) && path.symlink_metadata().is_ok_and(|found| found.is_file());
    let names = discovery::files_in(path, is_wanted)?;
    if names.is_empty() { Err(format!("there is no .pol file in {}", quote(path))) } else { Ok(names) }
}

fn read_stdin() -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = std::io::stdin().take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes);
    read.map(|_| bytes).map_err(|error| disk::reason(&error))
}

/// Shows the errors, if there are any.
fn formatted(name: &str, text: String) -> Result<String, String> {
    polc_syntax::format(&text).map_err(|errors| {
        let sources = Sources { files: vec![SourceFile::new(name.to_owned(), text)] };
        report::note(&human::diagnostics(&errors, &sources, Stream::Stderr));
        format!("it has {}", text::count(errors.len(), "error"))
    })
}

/// With the old text's byte-order mark and its first line's end, which are the business of editors and of git.
fn saved_like(old: &str, new: &str) -> String {
    let mark = if old.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
    let has_returns = old.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    mark.to_owned() + &new.replace('\n', if has_returns { "\r\n" } else { "\n" })
}

fn difference(name: &str, old: &str, new: &str) -> String {
    let (name, lines) = (text::visible(name), TextDiff::configure().timeout(TIME_FOR_DIFFERENCE).diff_lines(old, new));
    let unified = lines.unified_diff().context_radius(1).header(&name, &name).to_string();
    unified.lines().map(|line| text::visible(line) + "\n").collect()
}
