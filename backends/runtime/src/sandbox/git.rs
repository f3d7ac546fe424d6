//! What git needs in order to work in a sandbox.

use std::path::{Path, PathBuf};

use polc_lang::pattern::path;
use polc_lang::policy::{Effect, Policy, Scope, Verb};
use polc_lang::request::Request;
use polc_lang::text::quote;
use polc_targets::launcher::{Files, Mount, Shape};

use super::environment::Variables;
use super::exclusions::pattern;
use super::names;
use super::orders::{Kit, kit_directory};
use crate::paths::{existing, follow, git_index, linked_repository};
use crate::system::small_file;

pub fn unreachable_repository(workspace: &str, files: &Files) -> Option<String> {
    let is_unreachable =
        |repository: &String| files.mount_at(workspace).is_writable() && !files.is_readable(repository);
    let repository = quote(&linked_repository(workspace).filter(is_unreachable)?);
    Some(format!("git will not work here, since the repository is in {repository}; `import \"std/git\"` grants it"))
}

fn masked<'f>(workspace: &'f str, files: &'f Files) -> impl Iterator<Item = &'f String> {
    let is_masked = |file: &&String| files.mounts.get(*file) == Some(&Mount::Hide(Shape::File));
    files.masks.iter().filter(is_masked).filter(move |file| path::is_within(file, workspace))
}

pub fn tracked_secrets(workspace: &str, files: &Files) -> Option<String> {
    let masked: Vec<&str> =
        masked(workspace, files).filter_map(|file| file.get(path::subject(workspace).len() + 1..)).collect();
    let index =
        Some(path::child(workspace, ".git/index")).filter(|index| !masked.is_empty() && Path::new(index).is_file());
    let index = std::fs::read(index?).ok()?;
    let tracked = masked.into_iter().filter(|name| git_index::has_entry(&index, &names::bytes(name)));
    let tracked = polc_lang::text::some_of(tracked.map(quote), "file")?;
    Some(format!(
        "git will take the masked {tracked} for changed, until `git update-index --skip-worktree` is run on each"
    ))
}

/// The lines of one section that set one of these keys.
fn settings<'c>(configuration: &'c str, section: &'c str, keys: &'c [&str]) -> impl Iterator<Item = &'c str> {
    let mut is_within = false;
    configuration.lines().map(str::trim).filter(move |line| {
        is_within = if line.starts_with('[') { line.eq_ignore_ascii_case(section) } else { is_within };
        let key = line.split('=').next().unwrap_or_default().trim_end().to_ascii_lowercase();
        is_within && keys.contains(&&*key) && !line.ends_with('\\')
    })
}

/// The list of ignored files that a configuration names.
fn excludes_file(configuration: &str, home: &Path) -> Option<PathBuf> {
    let (_, value) = settings(configuration, "[core]", &["excludesfile"]).last()?.split_once('=')?;
    let name = value.split(['#', ';']).next()?.trim().trim_matches('"');
    Some(name.strip_prefix("~/").map_or_else(|| name.into(), |rest| home.join(rest)))
}

/// Whether some rule could deny reading a file or ask first, whatever its condition.
fn is_restricted(policy: &Policy, scope: Scope, file: &str) -> bool {
    let point = Request::Path(Verb::Read, file.to_owned()).point();
    let rules = policy.rules.iter().filter(|rule| scope.includes(rule.block) && rule.selector.concerns(Verb::Read));
    rules
        .filter(|rule| rule.effect != Effect::Allow || rule.approver.is_some())
        .any(|rule| rule.selector.region(Verb::Read).contains(&point))
}

/// git stops if the user's configuration cannot be read, cannot commit without the name in it, and cannot add a masked
/// file. So it may get a configuration of its own, which passes over those files and these placeholders.
pub fn configure(
    policy: &Policy,
    scope: Scope,
    files: &Files,
    placeholders: &[String],
    variables: &mut Variables,
    kit: &mut Kit,
) {
    let variable = |name: &str| variables.get(name).map(PathBuf::from);
    let shared =
        variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config"))).map(|it| it.join("git"));
    let shared = |name: &str| shared.as_ref().map(|directory| directory.join(name));
    let usual = || [shared("config"), variable("HOME").map(|home| home.join(".gitconfig"))];
    let named = variable("GIT_CONFIG_GLOBAL").map_or_else(usual, |named| [Some(named), None]);
    let found = |named: PathBuf| Some((existing(&named)?, named.to_str()?.to_owned()));
    let configurations: Vec<(String, String)> = named.into_iter().flatten().filter_map(found).collect();
    // A scratch directory stands in the place of what the host has there.
    let is_readable = |file: &str| files.is_readable(file) && !files.is_scratch(file);
    let passed_over = masked(&policy.anchors.workspace, files).chain(placeholders);
    let mut ignored: Vec<u8> =
        passed_over.filter_map(|file| pattern(file)).flat_map(|line| names::bytes(&line)).collect();
    if ignored.is_empty() && configurations.iter().all(|(file, _)| is_readable(file)) {
        return;
    }

    let may_tell = |named: &str| {
        let Ok(named) = std::path::absolute(named) else { return false };
        let mut names = vec![named.clone()];
        let Ok(real) = follow(&named, |name| names.push(name)) else { return false };
        !names.iter().chain([&real]).any(|name| is_restricted(policy, scope, &name.to_string_lossy()))
    };
    let (mut lines, directory) = (Vec::new(), kit_directory(files));
    let mut excludes = None;
    for (file, named) in &configurations {
        let text = small_file(file).ok().filter(|_| is_readable(file) || may_tell(named)).unwrap_or_default();
        excludes = excludes_file(&text, Path::new(&policy.anchors.home)).or(excludes);
        if is_readable(file) {
            lines.push(format!("[include]\npath = {}", quote(file)));
        } else {
            lines.extend(settings(&text, "[user]", &["name", "email"]).map(|line| format!("[user]\n{line}")));
        }
    }
    let is_closed = |name| shared(name).and_then(existing).is_some_and(|file| !is_readable(&file));
    if is_closed("attributes") {
        lines.push("[core]\nattributesFile = \"\"".to_owned());
    }
    if !ignored.is_empty() || excludes.is_some() || is_closed("ignore") {
        let own = excludes.or_else(|| shared("ignore")).and_then(existing).filter(|file| is_readable(file));
        ignored.extend(own.and_then(|file| small_file(&file).ok()).unwrap_or_default().bytes());
        lines.push(format!("[core]\nexcludesFile = {directory}/gitignore"));
        kit.insert("gitignore".to_owned(), ignored);
    }
    kit.insert("gitconfig".to_owned(), (lines.join("\n") + "\n").into());
    variables.insert("GIT_CONFIG_GLOBAL".to_owned(), format!("{directory}/gitconfig").into());
}
