//! File rules as a table that decides any path by its name, whether or not the path exists.

use std::collections::BTreeMap;

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::Verb;
use serde::{Deserialize, Serialize};

use super::clauses::Role;
use super::{Layout, Rights};
use crate::links::real;
use crate::path_map::beneath;
use crate::subject::Subject;
use crate::tree::{Tree, TreeError};

/// The patterns by their bases, so that a decision looks only at the patterns that start at or above its path.
#[derive(Default, Serialize, Deserialize)]
pub struct FileRules(BTreeMap<String, Vec<Pattern>>);

#[derive(Clone, Serialize, Deserialize)]
struct Pattern {
    /// An `except` applies only to the patterns of the same clause.
    clause: usize,
    /// [`Subject::Default`] for what polc itself adds.
    subject: Subject,
    role: Role,
    verbs: Rights,
    /// Whether this entry stands for a pattern that leads here through a symbolic link.
    is_linked: bool,
    glob: PathGlob,
    required_text: String,
}

/// What the rules say of one path.
#[derive(Default)]
pub struct Decision {
    pub granted: Rights,
    pub restrictions: Vec<(Subject, Rights)>,
}

impl Decision {
    pub fn allowed(&self) -> Rights {
        self.restrictions.iter().fold(self.granted, |allowed, (_, verbs)| allowed - *verbs)
    }

    pub fn restrictions_of(&self, verb: Verb) -> impl Iterator<Item = Subject> {
        self.restrictions.iter().filter(move |(_, verbs)| verbs.has(verb)).map(|(subject, _)| *subject)
    }

    /// One restriction of the verb. A statement of the policy is preferred to a restriction that polc adds.
    pub fn restriction(&self, verb: Verb) -> Option<Subject> {
        self.restrictions_of(verb).min()
    }
}

impl Layout<'_> {
    /// The patterns as they are written, and again wherever a link in the tree leads them.
    pub fn rules(&self, tree: &dyn Tree) -> Result<FileRules, TreeError> {
        let pattern = |index: usize, glob: PathGlob, verbs, is_linked| {
            let (written, subject) = (&self.clauses.patterns[index], self.clauses.of(index).subject);
            let required_text = glob.required_text();
            Pattern { clause: written.clause, subject, role: written.role, verbs, is_linked, glob, required_text }
        };
        let mut rules = FileRules::default();
        for (index, written) in self.clauses.patterns.iter().enumerate() {
            let (glob, verbs) = (written.glob, self.clauses.of(index).verbs);
            rules.add(pattern(index, glob.clone(), verbs, false));
            if written.role != Role::Grant
                && !glob.is_literal()
                && let Some((real, _)) = real(tree, glob.base())?.filter(|(real, _)| real != glob.base())
            {
                rules.add(pattern(index, glob.moved_to(&real), verbs, true));
            }
        }
        for (path, hits) in &self.linked {
            for hit in hits {
                rules.add(pattern(hit.pattern, PathGlob::tree(path), hit.verbs, true));
            }
        }
        Ok(rules)
    }
}

impl FileRules {
    fn add(&mut self, pattern: Pattern) {
        self.0.entry(pattern.glob.base().to_owned()).or_default().push(pattern);
    }

    fn add_own(&mut self, role: Role, path: &str, verbs: Rights) {
        let (clause, subject, glob) = (usize::MAX, Subject::Default, PathGlob::tree(path));
        self.add(Pattern { clause, subject, role, verbs, is_linked: false, glob, required_text: String::new() });
    }

    /// Adds a grant that is no part of the policy, for a file that polc gives the command.
    pub fn grant(&mut self, path: &str, verbs: Rights) {
        self.add_own(Role::Grant, path, verbs);
    }

    /// Adds a restriction that is no part of the policy, for a file of polc's own.
    pub fn restrict(&mut self, path: &str, verbs: Rights) {
        self.add_own(Role::Restriction, path, verbs);
    }

    /// The rules for [`path::case_folded`] names.
    #[must_use]
    pub fn case_folded(&self) -> Self {
        let mut folded = Self::default();
        for pattern in self.0.values().flatten() {
            let glob = pattern.glob.case_folded();
            folded.add(Pattern { required_text: glob.required_text(), glob, ..*pattern });
        }
        folded
    }

    fn at_or_above<'s>(&'s self, path: &str) -> impl Iterator<Item = &'s Pattern> {
        path::ancestors(path).filter_map(|base| self.0.get(base)).flatten()
    }

    fn strictly_beneath<'s>(&'s self, directory: &str) -> impl Iterator<Item = &'s Pattern> {
        beneath(&self.0, directory).flat_map(|(_, patterns)| patterns)
    }

    /// The patterns that can match beneath a directory and not the directory itself.
    fn within<'s>(&'s self, directory: &str) -> impl Iterator<Item = &'s Pattern> {
        self.at_or_above(directory).filter(|it| !it.glob.is_literal()).chain(self.strictly_beneath(directory))
    }

    pub fn decide(&self, path: &str) -> Decision {
        let covers = |it: &Pattern| it.glob.is_literal() || path.contains(&it.required_text) && it.glob.covers(path);
        let near: Vec<&Pattern> = self.at_or_above(path).collect();
        let mut decision = Decision::default();
        for pattern in &near {
            let excepts =
                |role| near.iter().filter(move |it| it.role == role && it.clause == pattern.clause && covers(it));
            // An `except` that is reached through a link never frees what a restriction covers by name.
            let is_freed = || excepts(Role::RestrictionExcept).any(|it| pattern.is_linked || !it.is_linked);
            match pattern.role {
                Role::Grant if covers(pattern) && excepts(Role::GrantExcept).next().is_none() => {
                    decision.granted |= pattern.verbs
                }
                Role::Restriction if covers(pattern) && !is_freed() => {
                    decision.restrictions.push((pattern.subject, pattern.verbs))
                }
                Role::Grant | Role::Restriction | Role::GrantExcept | Role::RestrictionExcept => {}
            }
        }
        decision
    }

    pub fn allows(&self, verb: Verb, path: &str) -> bool {
        self.decide(path).allowed().has(verb)
    }

    /// Whether something beneath a directory can be decided otherwise than the directory.
    pub fn varies_within(&self, directory: &str) -> bool {
        self.within(directory).next().is_some()
    }

    /// Whether something beneath a directory can lack a verb that the directory has.
    pub(crate) fn narrows_within(&self, directory: &str, verb: Verb) -> bool {
        self.within(directory).any(|it| it.role.narrows() && it.verbs.has(verb))
    }

    /// Whether a wildcard can give something beneath a directory a verb that the directory lacks.
    pub(crate) fn widens_within(&self, directory: &str, verb: Verb) -> bool {
        self.within(directory).any(|it| !it.role.narrows() && !it.glob.is_literal() && it.verbs.has(verb))
    }

    /// A statement that keeps some path beneath `path` from being written. A link at `path` would choose what is there.
    pub fn restriction_through(&self, path: &str) -> Option<Subject> {
        let mut narrowing = self.within(path).filter(|it| it.role.narrows() && it.verbs.has(Verb::Write));
        narrowing.find(|it| it.glob.leads_through(path)).map(|it| it.subject)
    }

    /// The base and the verbs of each grant with a wildcard.
    pub fn wildcard_grants(&self) -> impl Iterator<Item = (&str, Rights)> {
        let grants = self.0.values().flatten().filter(|it| it.role == Role::Grant && !it.glob.is_literal());
        grants.map(|it| (it.glob.base(), it.verbs))
    }
}
