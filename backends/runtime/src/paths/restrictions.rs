//! Checks the paths that a call names against the policy's restrictions.
//!
//! Most words are no paths, and a program opens files that no word names, so a named path needs no grant. Only one that
//! a `deny`, an `ask` or a grant with approval matches is added to the call, and is then decided like any other part of
//! it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use polc_core::pattern::path::PathGlob;
use polc_core::policy::{Effect, Policy, Rule, Scope, Selector, Verb};
use polc_core::request::Request;
use polc_syntax::value::Value;

use super::arguments::{Argument, Shape};
use super::error::PathError;
use super::git_index::Indexes;
use super::named::{Collector, Evidence, NamedPath};
use super::programs::Access;
use super::walk::Walk;
use crate::monitor::{Body, Event, FurtherRequest, RuntimePolicy};

/// A tool with one of these in its name is taken to change the paths that it is given.
const WRITING_WORDS: [&str; 12] =
    ["append", "copy", "create", "delete", "edit", "move", "patch", "put", "remove", "rename", "save", "write"];

pub(crate) struct Restrictions<'p> {
    policy: &'p Policy,
    rules: Vec<&'p Rule>,
    /// For each request that was added, its verb and the statements that match it. An equivalent request gets the same
    /// answer, and is not added.
    seen: HashSet<(Verb, Vec<bool>)>,
    indexes: Indexes,
    pub requests: Vec<FurtherRequest>,
}

impl<'p> Restrictions<'p> {
    pub fn new(loaded: &'p RuntimePolicy, tool: Option<&str>) -> Self {
        let policy = loaded.policy();
        let scope = Scope { tool: tool.and_then(|tool| policy.tool_block(tool)).or(loaded.scope.tool), ..loaded.scope };
        let restricts = |rule: &&Rule| {
            (rule.effect != Effect::Allow || rule.approver.is_some())
                && scope.includes(rule.block)
                && rule.selector.verbs[0].is_file()
        };
        let rules = policy.rules.iter().filter(restricts).collect();
        Self { policy, rules, seen: HashSet::new(), indexes: Indexes::default(), requests: Vec::new() }
    }

    pub fn add(&mut self, path: &NamedPath) -> Result<(), PathError> {
        let verbs: &[Verb] = match (path.evidence, path.access) {
            (Evidence::None, _) => return Ok(()),
            (Evidence::Coincidence, _) | (_, Access::Read | Access::Input) => &[Verb::Read],
            (_, Access::Execute) => &[Verb::Read, Verb::Exec],
            (_, Access::Write | Access::Create) => &[Verb::Read, Verb::Write],
            (_, Access::Delete) => &[Verb::Read, Verb::Delete],
        };
        // Under a rule on the whole directory, `origin/main` and `1.5` would be restricted paths.
        let unless_covered = (path.evidence == Evidence::Spelling).then_some(&*path.directory);
        for verb in verbs {
            self.add_if_restricted(*verb, Path::new(&path.written), unless_covered);
            if path.reached != Path::new(&path.written) {
                self.add_if_restricted(*verb, &path.reached, unless_covered);
            }
        }
        match &path.walk {
            Some(_) if path.access == Access::Delete => self.add_removed(&path.reached),
            Some(walk) => self.add_walked(path, walk)?,
            None => {}
        }
        Ok(())
    }

    fn globs(&self, verb: Verb) -> impl Iterator<Item = &'p PathGlob> {
        let rules = self.rules.iter().filter(move |rule| rule.selector.concerns(verb));
        rules.flat_map(|rule| &rule.selector.patterns).flat_map(|pattern| pattern.paths())
    }

    /// Adds the paths within a removed directory that a rule names literally. A wildcard would match something in most
    /// `node_modules`.
    fn add_removed(&mut self, directory: &Path) {
        for verb in [Verb::Read, Verb::Delete] {
            let literal = self.globs(verb).filter(|glob| glob.is_literal()).map(|glob| Path::new(glob.base()));
            let held: Vec<&Path> = literal.filter(|path| path.starts_with(directory) && path.exists()).collect();
            for path in held {
                self.add_if_restricted(verb, path, None);
            }
        }
    }

    fn add_walked(&mut self, path: &NamedPath, walk: &Walk) -> Result<(), PathError> {
        let bases: Vec<PathBuf> = self.globs(Verb::Read).map(|glob| PathBuf::from(glob.base())).collect();
        let follows_links = walk.follows_links;
        let is_near = move |path: &Path| {
            follows_links || bases.iter().any(|base| base.starts_with(path) || path.starts_with(base))
        };
        if self.globs(Verb::Read).next().is_none() || !is_near(&path.reached) {
            return Ok(());
        }
        for entry in walk.entries(&path.reached, &path.directory, is_near)? {
            let entry = entry?;
            if !entry.file_type().is_some_and(|kind| kind.is_file()) {
                continue;
            }
            let is_passed_over =
                walk.skips_tracked && (!self.restricts_reading(entry.path()) || self.indexes.is_tracked(entry.path()));
            if !is_passed_over {
                self.add_if_restricted(Verb::Read, entry.path(), None);
                if let Some(target) = follows_links.then(|| entry.path().canonicalize().ok()).flatten() {
                    self.add_if_restricted(Verb::Read, &target, None);
                }
            }
        }
        Ok(())
    }

    fn restricts_reading(&self, path: &Path) -> bool {
        let point = Request::Path(Verb::Read, path.to_string_lossy().into_owned()).point();
        self.rules.iter().any(|rule| rule.selector.region(Verb::Read).contains(&point))
    }

    /// A rule that also matches `unless_covered` does not count.
    fn add_if_restricted(&mut self, verb: Verb, path: &Path, unless_covered: Option<&Path>) {
        let request = |path: &Path| Request::Path(verb, path.to_string_lossy().into_owned());
        let (point, covered) = (request(path).point(), unless_covered.map(|path| request(path).point()));
        let matches = |selector: &Selector| selector.region(verb).contains(&point);
        let covers = |rule: &Rule| covered.as_ref().is_some_and(|point| rule.selector.region(verb).contains(point));
        if !self.rules.iter().any(|rule| matches(&rule.selector) && !covers(rule)) {
            return;
        }
        let rules = self.policy.rules.iter().map(|rule| &rule.selector);
        let selectors = rules.chain(self.policy.labels.iter().map(|label| &label.selector));
        if self.seen.insert((verb, selectors.map(matches).collect())) {
            self.requests.push(request(path).into());
        }
    }
}

/// For a tool that has no declared effects, takes each string in the call for a path that the tool may open.
pub fn restrict_undeclared_tool(event: &mut Event, loaded: &RuntimePolicy) -> Result<(), PathError> {
    let Ok(Body::Request(Request::Call(tool, arguments))) = event.body(loaded) else { return Ok(()) };
    let policy = loaded.policy();
    if policy.declarations_of(&tool).any(|declared| !declared.does.is_empty()) || tool == "WebSearch" {
        return Ok(());
    }
    let directory = event.cwd.clone().unwrap_or_else(|| policy.anchors.workspace.clone());
    let action = tool.rsplit("__").next().unwrap_or(&tool).to_lowercase();
    let is_writer = WRITING_WORDS.iter().any(|word| action.contains(word)) && tool != "TodoWrite";
    let mut collector = Collector::new(&policy.anchors, &directory);
    collector.add_strings(&arguments, if is_writer { Access::Write } else { Access::Input })?;
    if let (Some(Value::Text(code)), "PowerShell") = (arguments.field("command"), &*tool) {
        let argument =
            Argument { text: code.replace('\\', "/"), shape: Shape::Code, access: Access::Write, walk: None };
        collector.add(&argument, Path::new(&directory))?;
    }
    let mut restrictions = Restrictions::new(loaded, Some(&tool));
    for path in &collector.paths {
        restrictions.add(path)?;
    }
    event.also.append(&mut restrictions.requests);
    Ok(())
}
