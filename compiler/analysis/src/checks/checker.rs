//! What every check works with: the model, shared queries, the waivers, and the list of findings.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::rc::Rc;

use polc_core::policy::{Block, Condition, Effect, Pattern, Policy, Rule, Verb};
use polc_core::region::OverBudget;
use polc_formats::Format;
use polc_solver::{Formula, Model, Part, SearchResult, Source, View, Witness};
use polc_syntax::diagnostic::Code;
use polc_syntax::source::{Authorship, FileId, Origin, Sources, Span};

use super::facts::Unproved;
use super::finding::{Finding, Role};
use super::hazard::Hazard;
use super::waivers::Waivers;
use crate::graph::Graph;
use crate::graph::reachability::Reachability;
use crate::rule_pattern::{RulePattern, span_in};
use crate::unproved::UnprovedReason;

/// A finding names at most this many other rules.
const MOST_RELATED: usize = 12;

pub(crate) struct Checker<'a> {
    pub model: &'a Model<'a>,
    pub policy: &'a Policy,
    pub sources: &'a Sources,
    pub waivers: Waivers<'a>,
    graph: OnceCell<Graph<'a>>,
    reachability: OnceCell<Option<Reachability<'a>>>,
    pub protected: OnceCell<Option<Policy>>,
    pub hazards: OnceCell<Vec<Hazard<'a>>>,
    /// The first restriction on commands in each block.
    pub run_restrictions: OnceCell<Vec<RulePattern<'a>>>,
    formats: OnceCell<Vec<Option<Format>>>,
    findings: RefCell<Vec<Finding>>,
    /// How many copies each rule has, by its span and text: its file may be imported into several blocks.
    copies: HashMap<(Span, &'a str), usize>,
}

/// How many copies of a rule have had a finding, by the rule's span, the finding's span and its facts.
pub(crate) type Votes<F> = HashMap<(Span, Span, F), usize>;

impl<'a> Checker<'a> {
    pub fn new(model: &'a Model<'a>, sources: &'a Sources) -> Self {
        let mut copies = HashMap::new();
        for rule in &model.policy.rules {
            *copies.entry((rule.origin.span, &*rule.origin.text)).or_default() += 1;
        }
        Self {
            model,
            policy: model.policy,
            sources,
            waivers: Waivers::new(model),
            graph: OnceCell::new(),
            reachability: OnceCell::new(),
            protected: OnceCell::new(),
            hazards: OnceCell::new(),
            run_restrictions: OnceCell::new(),
            formats: OnceCell::new(),
            findings: RefCell::default(),
            copies,
        }
    }

    #[must_use]
    pub(crate) fn ignoring_waivers(self) -> Self {
        Self { waivers: Waivers::none(self.model), ..self }
    }

    pub fn finish(self) -> Vec<Finding> {
        let mut findings = self.findings.take();
        let found: HashSet<(Span, Code)> = findings.iter().map(|finding| (finding.span, finding.code())).collect();
        // An entry that is at fault for a more serious reason has that finding only.
        findings.retain(|finding| {
            let (span, code) = (finding.span, finding.code());
            let more_serious: &[Code] = match code {
                Code::Redundant => &[Code::ApprovalBypass, Code::Ineffective],
                // The whole network has a container engine's socket in it.
                Code::DangerousPrivilege if self.format_of(span.file).is_some() => {
                    &[Code::SkippedPermissions, Code::InternalNetwork]
                }
                Code::InternalNetwork | Code::UnrestrictedShell => &[Code::SkippedPermissions],
                Code::ReadableSecret | Code::WritableConfig if self.format_of(span.file).is_some() => {
                    &[Code::SkippedPermissions, Code::DangerousPrivilege]
                }
                _ => &[],
            };
            !more_serious.iter().any(|other| found.contains(&(span, *other)))
        });
        findings
    }

    /// The format of a statement's file, if that is another tool's.
    pub(crate) fn tool_format(&self, origin: &Origin) -> Option<Format> {
        self.format_of(origin.span.file)
    }

    fn format_of(&self, file: FileId) -> Option<Format> {
        self.formats.get_or_init(|| self.sources.files.iter().map(polc_formats::tool_format).collect())[file.index()]
    }

    pub(crate) fn finding_count(&self) -> usize {
        self.findings.borrow().len()
    }

    pub fn graph(&self) -> &Graph<'a> {
        self.graph.get_or_init(|| Graph::of_grants(self.model))
    }

    /// `None` if a search ran out of budget, which is reported once.
    pub(crate) fn reachability(&self) -> Option<&Reachability<'a>> {
        self.reachability.get_or_init(|| self.decided(Span::default(), Reachability::of(self.graph()))).as_ref()
    }

    /// Whether the author can change a statement: it is neither in `std` nor a default of another tool.
    pub fn is_own(&self, origin: &Origin) -> bool {
        !self.sources.file(origin.span.file).is_std && origin.authorship != Authorship::Implied
    }

    /// Whether a param may bear on a condition, so that what is constant with these settings need not be with others.
    pub(crate) fn reads_a_param(&self, condition: &Condition) -> bool {
        let is_own = |name: &String| !["workspace", "home"].contains(&&**name);
        self.policy.params.keys().any(is_own)
            && (!condition.uses.params.is_empty() || !self.model.reads(condition).relations.is_empty())
    }

    /// The author's own patterns, of the rules with one of these effects.
    pub fn patterns(&self, effects: &'a [Effect]) -> impl DoubleEndedIterator<Item = RulePattern<'a>> {
        RulePattern::all(self.policy, |rule| effects.contains(&rule.effect) && self.is_own(&rule.origin))
    }

    pub fn grants(&self) -> impl DoubleEndedIterator<Item = RulePattern<'a>> {
        self.patterns(&[Effect::Allow])
    }

    pub fn restrictions(&self) -> impl DoubleEndedIterator<Item = RulePattern<'a>> {
        self.patterns(&[Effect::Ask, Effect::Deny])
    }

    /// The author's own grants that may overlap a pattern.
    pub(crate) fn grants_near(&self, verb: Verb, pattern: &Pattern) -> Vec<RulePattern<'a>> {
        let view = self.model.view(verb, Some(pattern));
        let grants = view.parts.iter().filter(|part| part.effect == Effect::Allow && self.is_own(part.origin));
        grants.filter_map(|part| RulePattern::of_part(self.policy, part)).collect()
    }

    /// For each file, whether it grants anything, itself or by an import. A file that does not is meant to be imported.
    pub(crate) fn files_that_grant(&self) -> Vec<bool> {
        let mut grants = vec![false; self.sources.files.len()];
        for rule in self.policy.rules.iter().filter(|rule| rule.effect == Effect::Allow) {
            grants[rule.origin.span.file.index()] = true;
        }
        let imports = |file: FileId| self.sources.file(file).references.values();
        while let Some(file) =
            self.sources.ids().find(|file| !grants[file.index()] && imports(*file).any(|other| grants[other.index()]))
        {
            grants[file.index()] = true;
        }
        grants
    }

    pub fn part(&self, item: RulePattern<'a>, verb: Verb) -> Part<'a> {
        self.model.part_of(Source::Rule(item.rule_id), item.pattern, verb)
    }

    pub fn view(&self, item: RulePattern, verb: Verb) -> View<'a> {
        self.model.view(verb, item.near())
    }

    /// The other rules and limits that may bear on a request for which this pattern holds. A limit is `None`.
    pub(crate) fn neighbours(&self, item: RulePattern, verb: Verb) -> impl Iterator<Item = Option<&'a Rule>> {
        let mut is_own_seen = false;
        let others = self.model.sources_beside(verb, item.pattern);
        let others = others
            .filter(move |source| *source != Source::Rule(item.rule_id) || std::mem::replace(&mut is_own_seen, true));
        others.map(|source| self.rule(source))
    }

    pub fn rule(&self, source: Source) -> Option<&'a Rule> {
        if let Source::Rule(rule) = source { Some(&self.policy.rules[rule]) } else { None }
    }

    /// The requests that a grant lets through with no approval.
    pub fn allowed_by(&self, grant: RulePattern, verb: Verb) -> Formula {
        self.model.through(grant.pattern, verb, Effect::Allow)
    }

    /// The requests that a grant lets through, with or without approval.
    pub fn permitted_by(&self, grant: RulePattern, verb: Verb) -> Formula {
        self.model.through(grant.pattern, verb, Effect::Ask)
    }

    /// The result of a search. A search that ran out of budget is reported as unproved.
    pub fn decided<T>(&self, span: Span, result: Result<T, OverBudget>) -> Option<T> {
        if result.is_err() {
            self.findings.borrow_mut().push(Finding::new(span, Unproved::OverBudget));
        }
        result.ok()
    }

    /// Whether some request surely satisfies the formula, as far as the model can tell.
    pub fn is_possible(&self, item: RulePattern, formula: &Formula) -> bool {
        self.decided(item.span(), self.model.is_possible(formula, item.near())) == Some(true)
    }

    /// Whether it is proved that no request satisfies the formula.
    pub fn is_impossible(&self, item: RulePattern, formula: &Formula) -> bool {
        self.decided(item.span(), self.model.is_possible(formula, item.near())) == Some(false)
    }

    /// A request of the formula that gets an answer which `fits`.
    pub fn witness(&self, verb: Verb, formula: &Formula, fits: impl Fn(Effect) -> bool) -> Option<Witness> {
        self.model.find_witness(verb, formula, &|witness| fits(witness.answer(self.policy).effect)).witness()
    }

    /// Relates to a finding those of the parts that may apply to some of the requests.
    pub(crate) fn involving<'v>(
        &self,
        mut finding: Finding,
        parts: impl Iterator<Item = &'v Rc<Part<'v>>>,
        requests: &Formula,
        role: Role,
    ) -> Finding {
        let meets =
            |part: &&Rc<Part>| self.model.is_possible(&requests.and(&part.holds.or(&part.fails)), None) != Ok(false);
        for part in parts.filter(meets).take(MOST_RELATED) {
            finding.relate_once(span_in(part.origin, part.target), role.clone());
        }
        finding
    }

    /// Reports a finding, unless waivers cover all the requests that it is about.
    pub fn report(&self, finding: Finding, about: &[(Verb, Formula)]) {
        if !self.waivers.cover(finding.code(), about) {
            self.findings.borrow_mut().push(finding);
        }
    }

    /// Reports an error with the witness that a search found. If the search was inconclusive, the error may not be real,
    /// and is reported as unproved.
    pub(crate) fn report_shown(&self, finding: Finding, result: SearchResult) {
        let finding = match result {
            SearchResult::None => return,
            SearchResult::Found(witness) => finding.shown_by(Some(*witness)),
            SearchResult::Unproved(reason) => Finding { unproved: Some(UnprovedReason::Search(reason)), ..finding },
        };
        self.findings.borrow_mut().push(finding);
    }

    /// Reports a finding on a rule once each copy of the rule has had one with the same facts. A rule that is imported
    /// into several blocks is at fault only if it is so in all of them.
    pub(crate) fn report_if_unanimous<F: Eq + Hash>(
        &self,
        votes: &mut Votes<F>,
        item: RulePattern<'a>,
        facts: F,
        finding: Finding,
    ) {
        let origin = &item.rule.origin;
        let count = votes.entry((origin.span, finding.span, facts)).or_default();
        *count += 1;
        if *count >= self.copies[&(origin.span, &*origin.text)] {
            let named = self.model.block(item.rule.block).and(&Formula::of(&item.pattern.region()));
            self.report(finding, &item.verbs().map(|verb| (verb, named.clone())).collect::<Vec<_>>());
        }
    }

    /// Reports the requests that no waiver accepts, and returns whether there are any. `finding` is given those requests.
    /// The witness, if one replays, gets `effect` or a looser answer.
    pub(crate) fn report_requests(
        &self,
        code: Code,
        item: RulePattern,
        (verb, requests, effect): (Verb, &Formula, Effect),
        finding: impl FnOnce(&Formula) -> Finding,
    ) -> bool {
        // These checks go by the lists of `std/protect`, and an exception to that says that it is meant.
        let is_listed = matches!(code, Code::ReadableSecret | Code::WritableConfig | Code::DangerousPrivilege);
        let meant = self.policy.exceptions.iter().filter(|_| is_listed).map(|it| Formula::of(it.region(verb)));
        let requests = &meant.fold(requests.clone(), |left, meant| left.without(&meant));
        if !self.is_possible(item, requests) {
            return false;
        }
        let left = self.waivers.subtract(code, verb, requests);
        let is_left = left == *requests || self.is_possible(item, &left);
        if is_left {
            let witness = self.witness(verb, &left, |answer| answer <= effect);
            self.findings.borrow_mut().push(finding(&left).shown_by(witness));
        }
        is_left
    }

    /// The scopes with this block that can come into play without anyone's approval.
    pub fn unattended(&self, block: Block) -> Formula {
        match (block, self.reachability()) {
            (Block::Tool(_), Some(reachability)) => {
                Formula::any(reachability.scopes_with(block).map(|scope| self.model.scope(scope)))
            }
            _ => self.model.runner(None),
        }
    }
}
