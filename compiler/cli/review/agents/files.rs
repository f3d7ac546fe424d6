//! Finds the files that configure an agent in a repository, also behind links.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::scripts::Script;
use super::settings::Settings;
use super::table::{self, Kind, Syntax};
use super::value::Value;
use crate::disk::snapshot::{Snapshot, ancestors, file_name, join, parent};
use crate::disk::{DiskError, policies};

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
    pub(super) snapshot: &'s Snapshot,
    /// Each file's kind, by the name under which an agent finds the file. That name may lead through a link.
    pub(super) kinds: BTreeMap<String, Kind>,
    /// The policy files that Gemini CLI's settings name, each with those settings.
    pub(super) gemini_policies: BTreeMap<String, String>,
    /// The files that count only because they lie in an agent's own directory.
    pub(super) unlisted: BTreeMap<String, Kind>,
    /// The links that lead out of the repository from where an agent looks, and the policies that are links to another
    /// kind of file.
    pub(super) opaque_links: BTreeSet<String>,
}

impl<'s> AgentFiles<'s> {
    pub fn find(snapshot: &'s Snapshot) -> Result<Self, AgentFilesError> {
        let is_plugin = |directory: &str| {
            let mut markers = table::PLUGIN_MARKERS.iter().map(|marker| join(directory, marker));
            markers.any(|marker| snapshot.is_directory(&marker) || snapshot.file(&marker).is_some())
        };
        let mut files = Self {
            snapshot,
            kinds: BTreeMap::new(),
            gemini_policies: BTreeMap::new(),
            unlisted: BTreeMap::new(),
            opaque_links: BTreeSet::new(),
        };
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
        files.add_gemini_policies()?;
        Ok(files)
    }

    /// A plugin's manifest and Codex's settings can name further files.
    fn add_included(&mut self) -> Result<(), DiskError> {
        let mut included = Vec::new();
        for (name, kind) in self.kinds.iter().filter(|(_, kind)| [table::PLUGIN, table::CODEX].contains(kind)) {
            let Some(root) = self.settings(name, *kind)?.root else { continue };
            let mut manifests = vec![(String::new(), &root)];
            if let Some(plugins) = root.get("plugins").map(Value::items) {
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

    fn add_gemini_policies(&mut self) -> Result<(), DiskError> {
        for (settings, kind) in self.kinds.iter().filter(|(_, kind)| **kind == table::GEMINI) {
            for path in polc_formats::gemini_policy_paths(&self.settings(settings, *kind)?.text) {
                let real = self.snapshot.resolve(&join(parent(parent(settings)), &path));
                let inside = self.snapshot.beneath(&real).map(|(name, _)| name).filter(|name| parent(name) == real);
                let names = inside.chain(self.snapshot.entry(&real).map(|_| &real));
                for name in names.filter(|name| name.ends_with(".toml")) {
                    self.gemini_policies.insert(name.clone(), settings.clone());
                }
            }
        }
        for name in self.gemini_policies.keys() {
            self.unlisted.remove(name);
            self.kinds.insert(name.clone(), table::GEMINI_POLICY);
        }
        Ok(())
    }

    /// Whether Gemini CLI's settings name this file as one of their policy files.
    pub fn is_gemini_policy(&self, name: &str) -> bool {
        self.gemini_policies.contains_key(name)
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

    pub(super) fn settings(&self, name: &str, kind: Kind) -> Result<Settings, DiskError> {
        Ok(self.snapshot.read(name)?.map(|bytes| Settings::read(kind, name, &bytes)).unwrap_or_default())
    }

    /// Claude Code puts a plugin's `bin` on the `PATH` of its shell. A marketplace's plugins need no manifest of their own.
    pub(super) fn plugin_programs(&self, manifest: &str, root: Option<&Value>) -> Vec<Script> {
        if !file_name(parent(manifest)).eq_ignore_ascii_case(".claude-plugin") {
            return Vec::new();
        }
        let base = parent(parent(manifest));
        let mut plugins = Vec::new();
        if file_name(manifest).eq_ignore_ascii_case("plugin.json") {
            plugins.push(base.to_owned());
        } else if let Some(entries) = root.and_then(|root| root.get("plugins")).map(Value::items) {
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
}
