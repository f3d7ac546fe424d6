//! Changes to the files that configure an agent and that polc does not model. Each such change is unproved.

mod allow_rules;
mod markdown;
mod references;
mod scripts;
mod settings;
mod shell;
mod table;
mod tasks;
mod value;
mod wildcard;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use polc_syntax::text::quote;

use self::scripts::{Finder, Script};
use self::settings::Settings;
use self::table::{Kind, Syntax};
use self::value::Value;
use super::ChangedFile;
use crate::disk::snapshot::{Snapshot, ancestors, file_name, join, parent};
use crate::disk::{self, DiskError, discovery, policies};

/// Links to directories can give one file any number of names.
const MAX_LINKED_NAMES: usize = 1_000_000;

#[derive(Debug, thiserror::Error)]
pub enum AgentFilesError {
    #[error("links lead to more than the limit of {MAX_LINKED_NAMES} names")]
    TooManyLinks,
    #[error(transparent)]
    Disk(#[from] DiskError),
}

/// The agents' files on one side of a comparison.
pub struct AgentFiles<'s> {
    snapshot: &'s Snapshot,
    /// Each file's kind, by the name under which an agent finds the file. That name may lead through a link.
    kinds: BTreeMap<String, Kind>,
    /// The files that count only because they lie in an agent's own directory.
    unlisted: BTreeMap<String, Kind>,
    /// The links that lead out of the repository from where an agent looks, and the policies that are links to another
    /// kind of file.
    opaque_links: BTreeSet<String>,
}

impl<'s> AgentFiles<'s> {
    pub fn find(snapshot: &'s Snapshot) -> Result<Self, AgentFilesError> {
        let is_plugin = |directory: &str| {
            let mut markers = table::PLUGIN_MARKERS.iter().map(|marker| join(directory, marker));
            markers.any(|marker| snapshot.is_directory(&marker) || snapshot.file(&marker).is_some())
        };
        let mut files =
            Self { snapshot, kinds: BTreeMap::new(), unlisted: BTreeMap::new(), opaque_links: BTreeSet::new() };
        // Each name comes with the links to directories that it leads through, so that none is followed twice.
        let mut pending: Vec<(String, &String, Vec<&String>)> =
            snapshot.entries().map(|(name, _)| (name.clone(), name, Vec::new())).collect();
        let mut linked_names = 0;
        while let Some((name, entry, mut followed)) = pending.pop() {
            let kind = table::kind_of(&name, &is_plugin);
            if snapshot.entry(entry).is_some_and(|entry| entry.link.is_some()) {
                let (real, is_searched) = (snapshot.resolve(entry), table::is_searched(&name, &is_plugin));
                let is_file = snapshot.file(entry).is_some();
                if snapshot.is_directory(entry) {
                    if is_searched && !followed.contains(&entry) {
                        followed.push(entry);
                        for (inner, _) in snapshot.beneath(&real) {
                            let alias = join(&name, inner[real.len()..].trim_start_matches('/'));
                            pending.push((alias, inner, followed.clone()));
                            linked_names += 1;
                        }
                    }
                    if linked_names > MAX_LINKED_NAMES {
                        return Err(AgentFilesError::TooManyLinks);
                    }
                    continue;
                }
                let may_be_directory = is_searched && !file_name(&name).trim_start_matches('.').contains('.');
                let is_hidden_policy =
                    policies::is_pol(Path::new(&name)) && !policies::has_policy_extension(Path::new(&real));
                if is_hidden_policy || !is_file && (kind.is_some() || may_be_directory) {
                    files.opaque_links.insert(name.clone());
                }
            }
            match kind {
                Some(kind) => _ = files.kinds.insert(name, kind),
                None => files.unlisted.extend(table::unlisted_kind_of(&name).map(|kind| (name, kind))),
            }
        }
        files.add_included()?;
        Ok(files)
    }

    /// A plugin's manifest and Codex's settings can name further files.
    fn add_included(&mut self) -> Result<(), DiskError> {
        let mut included = Vec::new();
        for (name, kind) in self.kinds.iter().filter(|(_, kind)| [table::PLUGIN, table::CODEX].contains(kind)) {
            let Some(root) = self.settings(name, *kind)?.root else { continue };
            let mut manifests = vec![(String::new(), &root)];
            if let Some(Value::List(plugins)) = root.get("plugins") {
                let source = |plugin: &Value| plugin.get("source").and_then(Value::as_text).map(str::to_owned);
                manifests.extend(plugins.iter().filter_map(|plugin| Some((source(plugin)?, plugin))));
            }
            let roles = root.get("agents").map_or(&[][..], Value::entries);
            manifests.extend(roles.iter().map(|(_, role)| (String::new(), role)));
            for (source, manifest) in manifests {
                for (key, kind) in table::INCLUDING_KEYS {
                    for path in manifest.get(key).into_iter().flat_map(Value::texts) {
                        included.extend(ancestors(name).take(2).map(|base| (join(&join(base, &source), path), *kind)));
                    }
                }
            }
        }
        for (path, kind) in included {
            let beneath = self.snapshot.beneath(&path).map(|(name, _)| name.clone());
            let prompts = beneath.filter(|name| kind.syntax == Syntax::Markdown && name.ends_with(".md"));
            for name in prompts.chain(self.snapshot.file(&path).map(|_| path.clone())) {
                self.kinds.entry(name).or_insert(kind);
            }
        }
        Ok(())
    }

    /// The names that a reader of policies should look at.
    pub fn policy_candidates(&self) -> BTreeSet<&String> {
        let names = self.snapshot.entries().map(|(name, _)| name).chain(self.kinds.keys());
        let may_be_policy = |name: &&String| self.kinds.get(*name).is_none_or(|kind| kind.may_be_policy);
        names.filter(|name| policies::has_policy_extension(Path::new(name))).filter(may_be_policy).collect()
    }

    /// Whether an agent finds this file by its name.
    pub fn contains(&self, name: &str) -> bool {
        self.kinds.contains_key(name)
    }

    fn settings(&self, name: &str, kind: Kind) -> Result<Settings, DiskError> {
        Ok(self.snapshot.read(name)?.map(|bytes| Settings::read(kind, &bytes)).unwrap_or_default())
    }

    /// Claude Code puts a plugin's `bin` on the `PATH` of its shell. A marketplace's plugins need no manifest of their own.
    fn plugin_programs(&self, manifest: &str, root: Option<&Value>) -> Vec<Script> {
        if !file_name(parent(manifest)).eq_ignore_ascii_case(".claude-plugin") {
            return Vec::new();
        }
        let base = parent(parent(manifest));
        let mut plugins = Vec::new();
        if file_name(manifest).eq_ignore_ascii_case("plugin.json") {
            plugins.push(base.to_owned());
        } else if let Some(Value::List(entries)) = root.and_then(|root| root.get("plugins")) {
            let prefix = root.and_then(|root| root.get("metadata")?.get("pluginRoot")?.as_text()).unwrap_or(".");
            for source in entries.iter().filter_map(|entry| entry.get("source")?.as_text()) {
                plugins.extend([join(base, source), join(&join(base, prefix), source)]);
            }
        }
        let mut programs = Vec::new();
        for bin in plugins.iter().map(|plugin| join(plugin, "bin")) {
            let real = self.snapshot.resolve(&bin);
            for (name, entry) in self.snapshot.beneath(&real).filter(|(name, _)| parent(name) == real) {
                if entry.is_executable || !table::is_cosmetic(file_name(name)) {
                    programs.push(Script::file(join(&bin, file_name(name))));
                }
            }
        }
        programs
    }

    /// Adds each script that this side's commands run, with the agents' files that have those commands.
    fn add_scripts(&self, policies: &BTreeSet<&String>, found: &mut Runners) -> Result<(), DiskError> {
        let finder = Finder::new(self.snapshot);
        // Settings that a reader has recognised by their content have commands too.
        let recognised = policies.iter().filter(|name| !self.contains(name)).filter_map(|name| {
            let kinds = [(".json", table::CLAUDE_CODE), (".toml", table::CODEX)];
            kinds.into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, kind)| (*name, kind))
        });
        for (name, kind) in self.kinds.iter().map(|(name, kind)| (name, *kind)).chain(recognised) {
            let direct = match kind.syntax {
                Syntax::Script if kind == table::PLUGIN_CODE => vec![Script::file(name.clone())],
                Syntax::Script => continue,
                _ => {
                    let settings = self.settings(name, kind)?;
                    let mut scripts = finder.named_by(name, &settings.commands)?;
                    scripts.extend(finder.allowed_by(name, &settings.allowed_commands)?);
                    scripts.extend(self.plugin_programs(name, settings.root.as_ref()));
                    scripts
                }
            };
            for script in finder.closure(name, direct)? {
                found.entry(script).or_default().insert(name.clone());
            }
        }
        Ok(())
    }
}

/// For each script, the agents' files that run it.
type Runners = BTreeMap<Script, BTreeSet<String>>;

/// `policies` are the files that are compared by meaning instead. `is_wanted` says whether the user asked about a name.
pub fn changes(
    sides: &[AgentFiles; 2],
    policies: &BTreeSet<&String>,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<Vec<ChangedFile>, DiskError> {
    let [old, new] = sides;
    let snapshots = [old.snapshot, new.snapshot];
    let is_wanted = |name: &str| is_wanted(name) || snapshots.iter().any(|side| is_wanted(&side.resolve(name)));
    let mut found: BTreeMap<String, Vec<String>> = BTreeMap::new();

    let kinds: BTreeMap<&String, &Kind> = old.kinds.iter().chain(&new.kinds).collect();
    for (name, kind) in kinds.iter().filter(|(name, _)| !policies.contains(**name) && is_wanted(name)) {
        let differences = match kind.syntax {
            Syntax::Script => Vec::from_iter(file_difference(snapshots, name)?.map(str::to_owned)),
            _ => settings_differences(sides, name, **kind)?,
        };
        let sentences = differences.into_iter().map(|difference| format!("{}: {difference}", kind.what));
        found.entry((*name).clone()).or_default().extend(sentences);
    }

    for name in old.opaque_links.union(&new.opaque_links).filter(|name| is_wanted(name)) {
        if let Some(difference) = file_difference(snapshots, name)? {
            found.entry(name.clone()).or_default().push(format!("a link that polc does not follow: {difference}"));
        }
    }

    let mut runners = Runners::new();
    old.add_scripts(policies, &mut runners)?;
    new.add_scripts(policies, &mut runners)?;
    for (Script { name, entry }, files) in runners {
        let is_compared = policies.contains(&name) || kinds.contains_key(&name);
        if is_compared || !is_wanted(&name) && !files.iter().any(|file| is_wanted(file)) {
            continue;
        }
        let difference = match &entry {
            Some(entry) => {
                let [before, after] = snapshots.map(|side| tasks::command(side, &name, entry));
                (before? != after?).then(|| format!("its entry {} changes", quote(entry)))
            }
            None => file_difference(snapshots, &name)?.map(str::to_owned),
        };
        if let (Some(difference), Some(file)) = (difference, files.first()) {
            found.entry(name).or_default().push(format!("used by a command in {}: {difference}", quote(file)));
        }
    }

    found.retain(|_, summaries| !summaries.is_empty());

    let unlisted: BTreeMap<&String, &Kind> = old.unlisted.iter().chain(&new.unlisted).collect();
    for (name, kind) in unlisted {
        let is_compared = policies.contains(name) || kinds.contains_key(name) || found.contains_key(name);
        if !is_compared
            && is_wanted(name)
            && let Some(difference) = unlisted_difference(sides, name, *kind)?
        {
            found.insert(name.clone(), vec![format!("{}: {difference}", kind.what)]);
        }
    }

    let unproved = |(name, summaries): (String, Vec<String>)| {
        ChangedFile::unproved(snapshots.map(|side| exists(side, &name).then(|| name.clone())), summaries)
    };
    Ok(found.into_iter().map(unproved).collect())
}

/// Whether there is a file or a link under this name.
fn exists(snapshot: &Snapshot, name: &str) -> bool {
    snapshot.entry(&join(&snapshot.resolve(parent(name)), file_name(name))).is_some()
}

const RELINKED: &str = "a link makes it another file";

/// How a file differs whose every byte counts.
fn file_difference([old, new]: [&Snapshot; 2], name: &str) -> Result<Option<&'static str>, DiskError> {
    let is_executable = |side: &Snapshot| side.file(name).is_some_and(|file| file.is_executable);
    Ok(match (exists(old, name), exists(new, name)) {
        (false, false) => None,
        (false, true) => Some("it is added"),
        (true, false) => Some("it is removed"),
        _ if old.resolve(name) != new.resolve(name) => Some(RELINKED),
        _ if !old.has_same_content(new, name)? => Some("its content changes"),
        _ if is_executable(old) == is_executable(new) => None,
        _ if is_executable(new) => Some("it becomes executable"),
        _ => Some("it stops being executable"),
    })
}

/// How an unlisted file differs. Its keys are not named, since it may hold any data. A change of layout is ignored.
fn unlisted_difference(sides: &[AgentFiles; 2], name: &str, kind: Kind) -> Result<Option<&'static str>, DiskError> {
    let Some(difference) = file_difference(sides.each_ref().map(|side| side.snapshot), name)? else { return Ok(None) };
    let (before, after) = (sides[0].settings(name, kind)?, sides[1].settings(name, kind)?);
    Ok((after.root.is_none() || before.root != after.root).then_some(difference))
}

fn settings_differences(sides: &[AgentFiles; 2], name: &str, kind: Kind) -> Result<Vec<String>, DiskError> {
    let [old, new] = sides.each_ref().map(|side| side.snapshot);
    let is_relinked = exists(old, name) && exists(new, name) && old.resolve(name) != new.resolve(name);
    let is_same = old.has_same_content(new, name)?;
    if is_same && !is_relinked && sides[0].contains(name) == sides[1].contains(name) {
        return Ok(Vec::new());
    }
    let [before, after] = sides
        .each_ref()
        .map(|side| if side.contains(name) { side.settings(name, kind) } else { Ok(Settings::default()) });
    let (before, after) = (before?, after?);
    let mut differences = before.differences(&after);
    if differences.is_empty() && is_relinked && !after.is_empty() {
        differences.push(RELINKED.to_owned());
    }
    if differences.is_empty() && !is_same && after.is_cut_short {
        differences.push("it is too large to read".to_owned());
    }
    Ok(differences)
}

/// Compares two files that are named on the command line. `None` unless either is an agent's file that polc does not
/// model.
pub fn compare_files(paths: [&String; 2]) -> Result<Option<ChangedFile>, DiskError> {
    let is_plugin =
        |directory: &str| table::PLUGIN_MARKERS.iter().any(|marker| Path::new(directory).join(marker).exists());
    let may_be_policy = |path: &str| discovery::is_policy(Path::new(path)).unwrap_or(true);
    let kinds = paths.map(|path| {
        let absolute = std::path::absolute(path).map_or_else(|_| path.clone(), |path| policies::tidy(&path));
        // A copy of a skill may have any name.
        let has_front_matter = || {
            let is_markdown = path.ends_with(".md") && Path::new(path).is_file();
            is_markdown && policies::read_text(path).is_ok_and(|text| !markdown::find_front_matter(&text).0.is_empty())
        };
        // A file that is named and has no known extension is read as the policy language.
        let unlisted = || {
            let has_policy = || paths.iter().any(|path| may_be_policy(path));
            table::unlisted_kind_of(&absolute).filter(|kind| kind.syntax != Syntax::Script && !has_policy())
        };
        table::kind_of(&absolute, &is_plugin).or_else(unlisted).or_else(|| has_front_matter().then_some(table::PROMPT))
    });
    let is_policy = |side: usize| may_be_policy(paths[side]);
    let unmodelled = |side: usize| kinds[side].filter(|kind| !kind.may_be_policy || !is_policy(side));
    let Some(kind) = unmodelled(1).or_else(|| unmodelled(0)) else { return Ok(None) };
    let [old, new] = paths.map(|path| policies::read_bytes(path).map_err(|error| disk::cannot_read(path, error)));
    let (old, new) = (old?, new?);
    let [before, after] = [&old, &new].map(|bytes| Settings::read(kind, bytes));
    let mut differences = before.differences(&after);
    if kind.syntax == Syntax::Script {
        differences = Vec::from_iter((old != new).then(|| "its content changes".to_owned()));
    } else if differences.is_empty() && !after.is_parsed() {
        differences.push("neither version parses".to_owned());
    } else if (0..2).any(|side| kinds[side].map_or_else(|| is_policy(side), |other| other.what != kind.what)) {
        differences.push("the other file is of another kind".to_owned());
    }
    let summaries = differences.into_iter().map(|difference| format!("{}: {difference}", kind.what)).collect();
    Ok(Some(ChangedFile::unproved(paths.map(|path| Some(path.clone())), summaries)))
}
