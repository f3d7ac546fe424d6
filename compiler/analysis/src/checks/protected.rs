//! The well-known secrets, configuration and syscalls, taken from `std/protect` so that there is one list of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Effect, Pattern, PatternKind, Policy, Rule, Verb};
use polc_core::region::{Field, Point, Region};
use polc_formats::Format;
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;

use super::checker::Checker;
use super::finding::{Finding, FindingKind};
use crate::protection::protecting_policy;
use crate::rule_pattern::RulePattern;

impl Checker<'_> {
    /// `std/protect`, with this policy's workspace and home.
    pub(crate) fn protecting_policy(&self) -> Option<&Policy> {
        self.protected.get_or_init(|| protecting_policy(self.policy)).as_ref()
    }

    /// The denials in `std/protect` of a verb that hold whatever the request's values.
    pub(crate) fn protections(&self, verb: Verb) -> impl Iterator<Item = &Rule> {
        self.protecting_policy()
            .into_iter()
            .flat_map(|policy| &policy.rules)
            .filter(move |rule| rule.selector.verbs.contains(&verb) && rule.condition.is_none())
    }

    /// The paths of those denials. A pattern such as `**/.env` matches beneath every directory, so only its match in the
    /// workspace itself counts, and the matches that a grant names.
    pub(crate) fn protected_paths(&self, verb: Verb, is_wanted: impl Fn(&Rule) -> bool) -> Vec<Pattern> {
        let rules: Vec<&Rule> = self.protections(verb).filter(|rule| is_wanted(rule)).collect();
        let patterns = rules.iter().flat_map(|rule| &rule.selector.patterns);
        let written = patterns.map(|pattern| {
            pattern.written.strip_prefix("**/").map_or_else(|| pattern.written.clone(), |name| format!("./{name}"))
        });
        let mut paths: Vec<Pattern> = written
            .filter(|written| !written.contains('*'))
            .filter_map(|written| self.literal_path(&written))
            .collect();
        // A finding names the first few, and the short ones are the best known.
        paths.sort_by_key(|path| path.written.len());
        let listed = Region::any(paths.iter().map(Pattern::region));
        let others = Region::any(rules.iter().map(|rule| rule.selector.region(verb).clone())).without(&listed);
        let named = self.grants().filter(|grant| grant.has(verb)).flat_map(|grant| grant.pattern.paths());
        let named: BTreeSet<&str> = named.map(PathGlob::base).collect();
        let is_protected = |base: &&str| others.contains(&Point::default().with_text(Field::Path, path::subject(base)));
        paths.extend(named.into_iter().filter(is_protected).filter_map(|base| self.literal_path(base)));
        paths
    }

    pub(crate) fn literal_path(&self, written: &str) -> Option<Pattern> {
        let kind = PatternKind::Paths(vec![PathGlob::tree(&self.policy.anchors.resolve(written).ok()?)]);
        Some(Pattern::new(Default::default(), written.to_owned(), kind))
    }

    /// Reports each grant that allows some of these paths. `facts` is given the paths that it allows.
    pub(crate) fn report_paths<F: Into<FindingKind>>(
        &self,
        code: Code,
        verb: Verb,
        paths: &[Pattern],
        facts: fn(Vec<String>) -> F,
    ) {
        let mut by_grant: BTreeMap<_, (RulePattern, Vec<&Pattern>)> = BTreeMap::new();
        for path in paths {
            for grant in self.grants_near(verb, path).into_iter().filter(|grant| !self.is_usual(*grant, verb, path)) {
                let index = grant.rule.selector.patterns.iter().position(|pattern| pattern.id() == grant.pattern.id());
                by_grant.entry((grant.rule_id, index)).or_insert((grant, Vec::new())).1.push(path);
            }
        }
        let mut scratch = HashMap::new();
        let protected = Region::any(self.protections(verb).map(|rule| rule.selector.region(verb).clone()));
        let excepted = Region::any(self.protections(verb).map(|rule| rule.selector.excepted())).without(&protected);
        let excepted = Formula::of(&excepted);
        for (grant, paths) in by_grant.into_values() {
            // A scratch directory starts empty and is thrown away, but a workspace beneath it stays visible.
            let block = grant.rule.block;
            let scratch = scratch.entry(block).or_insert_with(|| {
                let workspace = &self.policy.anchors.workspace;
                let private = |directory: &String| match directory != workspace && path::is_within(workspace, directory)
                {
                    true => Region::tree(directory).without(&Region::tree(workspace)),
                    false => Region::tree(directory),
                };
                Formula::of(&Region::any(self.policy.sandbox_in(block.into()).scratch.keys().map(private)))
            });
            let allowed = self.allowed_by(grant, verb).without(scratch).without(&excepted);
            let requests = allowed.and(&Formula::of(&Region::any(paths.iter().map(|path| path.region()))));
            self.report_requests(code, grant, (verb, &requests, Effect::Allow), |left| {
                let is_left = |path: &&&Pattern| {
                    self.model.is_possible(&left.and(&Formula::of(&path.region())), Some(path)) == Ok(true)
                };
                Finding::new(
                    grant.span(),
                    facts(paths.iter().filter(is_left).map(|path| path.written.clone()).collect()),
                )
            });
        }
    }

    /// Whether a grant in another tool's file only does what agents do by default: they work in the workspace, as a user who
    /// cannot read the secrets in `/etc`, and Codex reads every file.
    fn is_usual(&self, grant: RulePattern, verb: Verb, path: &Pattern) -> bool {
        let Some(format) = self.tool_format(&grant.rule.origin).filter(|_| verb.is_file()) else { return false };
        let is_within = |directory: &str| path.paths().iter().all(|glob| path::is_within(glob.base(), directory));
        let anchors = &self.policy.anchors;
        is_within(&anchors.workspace) && anchors.workspace != anchors.home
            || verb == Verb::Read && (format == Format::Codex || is_within("/etc"))
    }

    /// Whether a path is in `/etc` and the sandbox's user is not root, so that file modes keep its secrets closed.
    pub(crate) fn is_closed_by_its_mode(&self, pattern: &Pattern) -> bool {
        let has_user = self.policy.sandbox_in(Default::default()).user.is_some_and(|user| !user.is_root());
        has_user && pattern.paths().iter().all(|glob| path::is_within(glob.base(), "/etc"))
    }
}
