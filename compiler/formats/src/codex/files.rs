//! What the sandbox lets a command read and write. The most specific path decides, and on a tie the strongest entry.

use std::collections::BTreeMap;

use polc_core::pattern::PatternText;
use polc_core::pattern::path::{self, Anchors, PathGlob};
use polc_core::policy::{Loss, Verb};
use polc_syntax::build::{allow, deny, select};
use polc_syntax::text::{escape_glob, quote};

use super::keys::DIRECTORIES;
use super::settings::{Location, Setting};
use crate::layers::Layer;
use crate::selectors::{READ_EXEC, READ_WRITE_EXEC};

pub(crate) const WORKSPACE_ROOTS: &str = ":workspace_roots";
const MINIMAL: &[&str] = &["/bin", "/sbin", "/usr", "/etc", "/lib", "/lib64", "/nix/store", "/run/current-system/sw"];
/// The names that stay read-only at the top of each writable directory, unless an entry names them.
const PROTECTED: [&str; 4] = [".git", ".agents", ".codex", ".aws"];

polc_syntax::words! {
    /// In the order in which they win a tie.
    pub enum Access { Read = "read", Write = "write", Deny = "deny", None = "none" }
}

#[derive(Clone, Copy)]
struct Entry<'n> {
    location: Location<'n>,
    access: Access,
    is_default: bool,
}

/// The sandbox's path entries. Each path starts with `/`, with `~` or with `.` for the workspace, and has no other `.`
/// or `..` part.
pub struct Paths<'n> {
    location: Location<'n>,
    is_unconfined: bool,
    /// By key and subpath, as the profiles have them.
    written: BTreeMap<(&'n str, &'n str), Entry<'n>>,
    roots: Vec<(Option<Location<'n>>, String)>,
    literal: BTreeMap<String, Entry<'n>>,
    denied_globs: Vec<(Location<'n>, String)>,
}

/// What the relative paths in a file's `writable_roots` start from.
pub(crate) fn directory_of(file: &str) -> &'static str {
    let known = DIRECTORIES.into_iter().find(|directory| path::parent(file) == Some(*directory));
    known.unwrap_or("./.codex")
}

/// Normalises a path. `None` if it climbs out of the workspace or the home, whose paths only `--set` gives.
fn resolve(directory: &str, written: &str) -> Option<String> {
    let is_anchored = written.starts_with('/') || written == "~" || written.starts_with("~/");
    let whole = if is_anchored { written.to_owned() } else { format!("{directory}/{written}") };
    if whole.starts_with('/') {
        return Some(path::join("/", &whole));
    }
    let mut parts = Vec::new();
    for part in whole.split('/').skip(1).filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." { parts.pop().map(drop)? } else { parts.push(part) }
    }
    Some([&whole[..1]].into_iter().chain(parts).collect::<Vec<_>>().join("/"))
}

fn is_glob(path: &str) -> bool {
    path.contains(['*', '?', '[', ']'])
}

impl<'n> Paths<'n> {
    pub fn new(location: Location<'n>, is_unconfined: bool) -> Self {
        let roots = vec![(None, ".".to_owned())];
        Self {
            location,
            is_unconfined,
            written: BTreeMap::new(),
            roots,
            literal: BTreeMap::new(),
            denied_globs: Vec::new(),
        }
    }

    pub(crate) fn by_default(&mut self, key: &'static str, access: Access) {
        self.written.insert((key, "."), Entry { location: self.location, access, is_default: !self.is_unconfined });
    }

    pub fn add_root(&mut self, layers: &mut [Layer], location: Location<'n>, directory: &str, written: &str) {
        match resolve(directory, written) {
            Some(root) => self.roots.push((Some(location), root)),
            None => {
                let what = format!("the workspace root {}, seen from {}", quote(written), quote(directory));
                location.unmodelled(layers, Verb::Write, Loss::Grant, what);
            }
        }
    }

    /// A profile's `filesystem` table.
    pub fn read(&mut self, layers: &mut [Layer], table: &Setting<'n>) {
        for setting in table.entries(layers) {
            if setting.name == "glob_scan_max_depth" {
                let what = format!("that on Linux, globs that deny reach a depth of {} only", setting.describe());
                // What such a glob misses is declared where it is translated.
                setting.location.unmodelled_grant(layers, Verb::Read, what, &[]);
                continue;
            }
            let leaves = match setting.is_table() {
                true => setting.entries(layers).into_iter().map(|leaf| (leaf.name, leaf)).collect(),
                false => vec![(".", setting)],
            };
            for (subpath, leaf) in leaves {
                let Some(access) = leaf.word(layers).map(|access: Access| access.min(Access::Deny)) else { continue };
                self.written
                    .insert((setting.name, subpath), Entry { location: leaf.location, access, is_default: false });
            }
        }
    }

    /// Turns the entries as they are written into paths.
    pub fn expand(&mut self, layers: &mut [Layer]) {
        let [variable, slash_tmp] = [":tmpdir", ":slash_tmp"].map(|key| self.written.get(&(key, ".")));
        let access = |entry: Option<&Entry>| entry.map(|entry| entry.access);
        if let Some(entry) = variable.or(slash_tmp).filter(|_| access(variable) != access(slash_tmp)) {
            let right = access(variable).map_or("no right of its own".to_owned(), |access| format!("`{access}`"));
            let (verb, loss) = match access(variable) {
                Some(Access::Write) => (Verb::Write, Loss::Grant),
                Some(Access::Read) => (Verb::Read, Loss::Grant),
                _ => (Verb::Write, Loss::Behaviour),
            };
            entry.location.unmodelled(layers, verb, loss, format!("that `$TMPDIR`, unlike /tmp, gets {right}"));
        }
        for ((key, subpath), entry) in std::mem::take(&mut self.written) {
            self.expand_entry(layers, key, subpath, entry);
        }
        let is_guarded = |(path, entry): &(&String, &Entry)| entry.access == Access::Write && *path != "/";
        let protected = self.literal.iter().filter(is_guarded).flat_map(|(root, entry)| {
            PROTECTED.map(|name| (format!("{root}/{name}"), Entry { access: Access::Read, is_default: true, ..*entry }))
        });
        for (path, entry) in protected.collect::<Vec<_>>() {
            self.literal.entry(path).or_insert(entry);
        }
    }

    fn expand_entry(&mut self, layers: &mut [Layer], key: &str, subpath: &str, entry: Entry<'n>) -> Option<()> {
        let location = entry.location;
        let only = |path: &str| vec![(None, path.to_owned())];
        let bases = match key {
            WORKSPACE_ROOTS | ":project_roots" => self.roots.clone(),
            ":root" | ":minimal" | ":slash_tmp" | ":tmpdir" if subpath != "." => {
                return location.refuse(layers, &format!("paths beneath `{key}`"));
            }
            ":root" => only("/"),
            ":minimal" if entry.access == Access::Deny => Vec::new(),
            ":minimal" => MINIMAL.iter().flat_map(|path| only(path)).collect(),
            ":slash_tmp" => only("/tmp"),
            ":tmpdir" => Vec::new(),
            _ if key.starts_with(':') => {
                let help = "it knows `:root`, `:minimal`, `:workspace_roots`, `:tmpdir` and `:slash_tmp`";
                location.ineffective(layers, format!("Codex ignores the unknown path {}", quote(key)), help);
                location
                    .record_unmodelled(layers, format!("`{}` on {} in {}", entry.access, quote(subpath), quote(key)));
                return None;
            }
            _ if key.starts_with('/') || key == "~" || key.starts_with("~/") => only(key),
            _ => return location.refuse(layers, "a path that does not start with `/`, `~/` or `:`"),
        };
        if subpath != "."
            && (subpath.starts_with("./") || subpath.starts_with('/') || subpath.split('/').any(|part| part == ".."))
        {
            return location.refuse(layers, "a subpath that starts with `/` or `./`, or holds `..`");
        }
        let entry = if key == ":minimal" { Entry { access: Access::Read, is_default: true, ..entry } } else { entry };
        for (named_at, base) in bases {
            location.reader(layers).spend(256 + base.len() + subpath.len(), location.node)?;
            let Some(path) = resolve(".", &format!("{base}/{subpath}")) else {
                let what =
                    format!("`{}` on {}, which is above the home", entry.access, quote(&format!("{key}/{subpath}")));
                let (verb, loss) = match entry.access {
                    Access::Write => (Verb::Write, Loss::Grant),
                    Access::Read => (Verb::Read, Loss::Grant),
                    Access::Deny | Access::None => (Verb::Write, Loss::Restriction),
                };
                location.unmodelled(layers, verb, loss, what);
                continue;
            };
            let has_glob = is_glob(subpath) || is_glob(key);
            if has_glob && entry.access == Access::Deny {
                self.denied_globs.push((location, path));
                continue;
            }
            let tree = path
                .strip_suffix("/**")
                .filter(|_| has_glob)
                .map_or(&*path, |tree| if tree.is_empty() { "/" } else { tree });
            if has_glob && is_glob(tree) {
                return location.refuse(layers, "a glob other than a final `/**`, except to deny");
            }
            // A root that the user added counts as the user's entry, though the access to it is a default.
            let entry = named_at.filter(|_| entry.is_default).map_or(entry, |location| Entry {
                location,
                is_default: false,
                ..entry
            });
            self.add(layers, tree.to_owned(), entry);
        }
        Some(())
    }

    fn add(&mut self, layers: &mut [Layer], path: String, entry: Entry<'n>) {
        let kept = self.literal.entry(path).or_insert(entry);
        let beaten = if entry.access > kept.access { std::mem::replace(kept, entry) } else { entry };
        if beaten.access < kept.access && !beaten.is_default {
            let message =
                format!("this `{}` has no effect, since another entry gives the path `{}`", beaten.access, kept.access);
            beaten.location.ineffective(layers, message, "for one path, `deny` beats `write` and `write` beats `read`");
        }
    }
}

fn is_beneath(path: &str, directory: &str, anchors: &Anchors) -> bool {
    let [path, directory] = [path, directory].map(|path| anchors.resolve(path).unwrap_or_default());
    path != directory && path::is_within(&path, &directory)
}

pub fn translate(layers: &mut [Layer], paths: &Paths) -> Option<()> {
    let anchors = layers[0].file.anchors.clone();
    for (location, written) in &paths.denied_globs {
        let part = |part: &str| if part == "**" { part.to_owned() } else { part.replace("**", "*") };
        let glob = written.split('/').map(part).collect::<Vec<_>>().join("/").replace("[^", "[!").replace('$', "[$]");
        match PathGlob::parse(&PatternText::new(&glob), &anchors) {
            Ok(_) => translate_denied_glob(layers, paths, *location, &glob, &anchors)?,
            Err(_) => {
                location.unmodelled(layers, Verb::Read, Loss::Restriction, format!("the denial of {}", quote(written)))
            }
        }
    }
    for (path, entry) in &paths.literal {
        entry.location.reader(layers).spend(64 * paths.literal.len(), entry.location.node)?;
        let selector = |verbs: &[Verb], is_excepted: fn(Access) -> bool| {
            let beneath = paths
                .literal
                .iter()
                .filter(|(other, its)| is_excepted(its.access) && is_beneath(other, path, &anchors));
            select(verbs, [escape_glob(path)]).except(beneath.map(|(other, _)| escape_glob(other)))
        };
        let statement = match entry.access {
            Access::Read => allow(selector(READ_EXEC, |_| false)),
            // Each read-only path beneath this one has a grant of its own.
            Access::Write => allow(selector(READ_WRITE_EXEC, |access| access == Access::Read)),
            Access::Deny | Access::None => deny(selector(READ_WRITE_EXEC, |access| access < Access::Deny)),
        };
        // A read-only path in a writable one does its work as an `except`, and its grant may add nothing.
        let narrows =
            |(other, its): (&String, &Entry)| its.access == Access::Write && is_beneath(path, other, &anchors);
        match entry.is_default || entry.access == Access::Read && paths.literal.iter().any(narrows) {
            true => entry.location.imply(layers, statement),
            false => entry.location.translate(layers, statement),
        }
    }
    Some(())
}

/// Translates a glob that denies. Codex lists the files that match when a command starts, and hides those. It hides no
/// directory, and no file that is created later.
fn translate_denied_glob(
    layers: &mut [Layer],
    paths: &Paths,
    location: Location,
    glob: &str,
    anchors: &Anchors,
) -> Option<()> {
    let (glob, inside_directories) = match glob.strip_suffix("/**").or(glob.strip_suffix("/**/*")) {
        Some(directory) => (format!("{directory}/*"), None),
        None => (glob.to_owned(), Some(format!("{glob}/*"))),
    };
    location.translate(layers, deny(select(READ_WRITE_EXEC, [&glob]).except(inside_directories)));

    // A later file has the rights that the other entries give it.
    let entries = paths.literal.len();
    location.reader(layers).spend(entries.saturating_mul(entries + 64), location.node)?;
    let base = glob.split('/').take_while(|part| !is_glob(part) && !part.contains('{')).collect::<Vec<_>>().join("/");
    let resolved = |path: &str| anchors.resolve(if path.is_empty() { "/" } else { path }).unwrap_or_default();
    let base = resolved(&base);
    let entries: Vec<_> = paths.literal.iter().map(|(path, entry)| (path, resolved(path), entry.access)).collect();
    let mut upper_bound = Vec::new();
    for (verbs, granting) in [(READ_EXEC, &[Access::Read, Access::Write][..]), (&[Verb::Write], &[Access::Write])] {
        let grants = || entries.iter().filter(|(_, _, access)| granting.contains(access)).map(|(_, path, _)| path);
        if grants().any(|path| path::is_within(path, &base) || path::is_within(&base, path)) {
            let closed = entries.iter().filter(|(_, closed, _)| !grants().any(|path| path::is_within(path, closed)));
            upper_bound.push(select(verbs, [&glob]).except(closed.map(|(path, ..)| escape_glob(path))));
        }
    }
    location.possible_grant(
        layers,
        format!("that {} hides only the files that exist when a command starts", quote(&glob)),
        &upper_bound,
    );
    Some(())
}
