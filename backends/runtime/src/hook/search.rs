//! What Claude Code's Glob and Grep read. Grep reads the files beneath its path, and a rule may single one of them out.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use polc_core::pattern::path::Anchors;
use polc_core::policy::{Selector, Verb};
use polc_core::request::Request;
use serde_json::value::RawValue;

use super::error::UnsafeCall;
use crate::monitor::{Event, RuntimePolicy, raw};
use crate::paths::real;
use crate::paths::walk::{Walk, is_blank};

pub fn complete(event: &mut Event, loaded: &RuntimePolicy) -> Result<(), UnsafeCall> {
    let parse = |arguments: &RawValue| serde_json::from_str(arguments.get()).ok();
    let mut arguments: BTreeMap<String, Box<RawValue>> = event.args.as_deref().and_then(parse).unwrap_or_default();
    let text =
        |key: &str| serde_json::from_str::<String>(arguments.get(key)?.get()).ok().filter(|text| !text.is_empty());
    let (pattern, glob, workspace) = (text("pattern"), text("glob"), event.cwd.clone().unwrap_or_default());
    let path = text("path").unwrap_or_else(|| workspace.clone());
    if path.trim_matches(is_blank) != path {
        return Err(UnsafeCall::BlankInPath);
    }
    if arguments.get("path").is_none_or(|path| matches!(path.get(), "null" | "\"\"")) {
        arguments.insert("path".to_owned(), raw(&path));
        event.args = Some(serde_json::value::to_raw_value(&arguments)?);
    }
    let anchors = Anchors { workspace, ..loaded.policy().anchors.clone() };
    let root = anchors.resolve(&path)?;

    if event.tool.as_deref() == Some("Glob") {
        let pattern = pattern.unwrap_or_default();
        let (fixed, wild) = pattern.split_at(pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len()));
        if wild.contains("..") {
            return Err(UnsafeCall::ParentAfterWildcard);
        }
        let base = fixed.rfind('/').map(|slash| Anchors { workspace: root, ..anchors }.resolve(&fixed[..=slash]));
        event.also.extend(base.transpose()?.map(|base| Request::Path(Verb::Read, base).into()));
        return Ok(());
    }
    let (root, reached) = (Path::new(&root), real(Path::new(&root))?);
    // ripgrep starts a glob that has a slash at its working directory, which could be either of these.
    let mut starts = vec![root, Path::new(&anchors.workspace)];
    starts.dedup_by(|one, other| one == other || glob.is_none());
    for start in starts {
        event
            .also
            .extend(distinct_files([root, &reached, start], glob.as_deref(), loaded)?.into_iter().map(Into::into));
    }
    Ok(())
}

/// One file for each equivalence class: files that the same statements match, which no condition can tell apart.
fn distinct_files(
    [root, reached, start]: [&Path; 3],
    glob: Option<&str>,
    loaded: &RuntimePolicy,
) -> Result<Vec<Request>, UnsafeCall> {
    let policy = loaded.policy();
    let selectors =
        policy.rules.iter().map(|rule| &rule.selector).chain(policy.labels.iter().map(|label| &label.selector));
    let selectors: Vec<&Selector> = selectors.filter(|selector| selector.concerns(Verb::Read)).collect();
    let read = |path: &Path| Request::Path(Verb::Read, path.to_string_lossy().into_owned());
    let matched = |path: &Path| {
        let point = read(path).point();
        selectors.iter().map(|selector| selector.region(Verb::Read).contains(&point)).collect::<Vec<bool>>()
    };

    let (mut seen, mut found) = (HashSet::from([(matched(root), matched(reached))]), Vec::new());
    for file in Walk::of_grep_tool(glob).entries(root, start, |_| true)? {
        let file = file?;
        if !file.file_type().is_some_and(|kind| kind.is_file()) {
            continue;
        }
        let own = matched(file.path());
        let linked =
            file.path().strip_prefix(root).ok().filter(|_| root != reached).map(|rest| matched(&reached.join(rest)));
        if seen.insert((own.clone(), linked.unwrap_or(own))) {
            found.push(read(file.path()));
        }
    }
    Ok(found)
}
