//! What `check` has to say about the agents' files that are no policy.

use std::collections::HashMap;
use std::path::Path;

use polc_core::policy::Unmodelled;
use polc_formats::commands::{self, Power};
use polc_formats::{secrets, tool_rules};
use polc_report::checks;
use polc_report::located::LocatedDiagnostic;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{FileId, Sources, Span};
use polc_syntax::text::quote;

use super::citations::sources;
use super::entry::Entry;
use super::markdown;
use super::permissions::{ALLOWED_TOOLS, MODE};
use super::settings::Settings;
use super::table::{self, Kind, Syntax};
use crate::disk::discovery::{self, DiscoveryError};
use crate::disk::{self, DiskError, lookalikes, policies};

/// Front matter that does not parse is worth an error only if it has one of these.
const PERMISSION_WORDS: [&str; 5] = ["tools:", "Tools:", "hooks:", "permission", "mcpServers:"];

#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    #[error(transparent)]
    Disk(#[from] DiskError),
}

/// The findings for each agent's file that is no policy, at a path or beneath it. A file that says nothing about what an
/// agent may do is left out, unless it is the one that was named.
pub fn check(path: &str, is_excluded: impl Fn(&Path) -> bool) -> Result<Vec<(Sources, Vec<Diagnostic>)>, CheckError> {
    let is_search = Path::new(path).is_dir();
    let names = if is_search {
        let is_set_aside = |file: &Path| lookalikes::is_set_aside(file.strip_prefix(path).unwrap_or(file));
        let is_wanted = |file: &Path| !is_excluded(file) && !is_set_aside(file);
        discovery::files_in(path, |file| kind_on_disk(file).is_some() && file.is_file() && is_wanted(file))?
    } else {
        vec![path.to_owned()]
    };
    let mut checked = Vec::new();
    for name in names {
        let Some(kind) = kind_on_disk(Path::new(&name)).filter(|kind| kind.syntax != Syntax::Script) else { continue };
        if kind.may_be_policy && discovery::is_policy(Path::new(&name)).unwrap_or(true) {
            continue;
        }
        let bytes = policies::read_bytes(&name).map_err(|error| disk::cannot_read(&name, error))?;
        let settings = Settings::read(kind, &absolute(Path::new(&name)), &bytes);
        let front_matter = markdown::find_front_matter(&settings.text).0;
        let is_prose = kind.syntax == Syntax::Markdown
            && settings.entries.is_empty()
            && !PERMISSION_WORDS.iter().any(|word| front_matter.contains(word));
        if !is_search || !settings.is_empty() && !is_prose {
            let (masked, found) = findings(&name, &settings);
            // A report finds the secrets of broken JSON and TOML by itself. A link may lead to any file.
            let is_shown = settings.error.is_some()
                && !matches!(kind.syntax, Syntax::Markdown | Syntax::Yaml)
                && !Path::new(&name).is_symlink();
            checked.push((if is_shown { sources(&name, settings.text) } else { masked }, found));
        }
    }
    Ok(checked)
}

pub fn absolute(path: &Path) -> String {
    policies::tidy(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
}

/// The kind of a file outside a commit.
pub fn kind_on_disk(path: &Path) -> Option<Kind> {
    let is_plugin =
        |directory: &str| table::PLUGIN_MARKERS.iter().any(|marker| Path::new(directory).join(marker).exists());
    table::kind_of(&absolute(path), &is_plugin)
}

/// The findings of the new version that the old one lacks. They are compared as they read, since lines move.
pub fn introduced(names: [&str; 2], [old, new]: [&Settings; 2]) -> Vec<LocatedDiagnostic> {
    let mut known: HashMap<_, usize> = HashMap::new();
    for finding in findings(names[0], old).1 {
        *known.entry((finding.code, finding.message)).or_default() += 1;
    }
    let (sources, mut found) = findings(names[1], new);
    found.retain(|finding| {
        let count = known.get_mut(&(finding.code, finding.message.clone()));
        count.filter(|count| **count > 0).map(|count| *count -= 1).is_none()
    });
    LocatedDiagnostic::all(&checks::fold(found, &sources), &sources)
}

/// The findings, with a text in which their positions hold and no secret is left.
fn findings(name: &str, settings: &Settings) -> (Sources, Vec<Diagnostic>) {
    let unmodelled = |entry: &Entry| {
        Unmodelled::new(Span::new(FileId::ROOT, entry.range.clone()), entry.list.clone(), Some(entry.meaning.clone()))
    };
    let entries: Vec<Unmodelled> = settings.entries.iter().map(unmodelled).collect();
    let mut found = checks::entries(&entries, &sources(name, settings.text.clone()));
    found.extend(settings.entries.iter().filter_map(of_permission));
    found.extend(settings.error.iter().map(|error| {
        let invalid = Diagnostic::new(Code::Syntax, Span::new(FileId::ROOT, error.offset..error.offset), error.reason);
        Diagnostic { help: error.help.clone(), ..invalid }
    }));
    found.sort();
    (sources(name, settings.masked_text()), found)
}

fn of_permission(entry: &Entry) -> Option<Diagnostic> {
    let (span, written) = (Span::new(FileId::ROOT, entry.range.clone()), entry.value.as_text()?);
    if entry.list == MODE && written == "bypassPermissions" {
        let finding = Diagnostic::new(Code::SkippedPermissions, span, "this subagent runs with no permission prompts");
        return Some(finding.help("remove the mode, and allow what the subagent needs"));
    }
    if entry.list != ALLOWED_TOOLS {
        return None;
    }
    let (power, words) = tool_rules::power(written).filter(commands::is_hazard)?;
    let (rule, example) = (quote(&secrets::redacted(written)), quote(&secrets::redacted(&words.join(" "))));
    let (code, consequence) = match power {
        Power::Unrestricted => (Code::UnrestrictedShell, "any command".to_owned()),
        Power::Elevate => (Code::DangerousPrivilege, format!("commands as root, such as {example},")),
        Power::Interpret => (Code::Interpreter, format!("any code, as in {example},")),
        Power::Download => (Code::Downloader, format!("a program that reaches any host, as in {example},")),
        Power::Launch | Power::Credential => return None,
    };
    let finding = Diagnostic::new(code, span, format!("{rule} lets the agent run {consequence} without a prompt"));
    Some(finding.help(
        "`allowed-tools` grants and does not restrict; list the commands that are needed, as in `Bash(npm test)`",
    ))
}
