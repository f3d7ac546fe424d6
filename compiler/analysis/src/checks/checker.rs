//! What every check works with.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use polc_core::policy::{Block, Condition, Effect, Literal, Pattern, Policy, Rule, RuleId, Verb};
use polc_core::region::OverBudget;
use polc_solver::{Formula, Model, Part, SearchResult, Source, View, Vocabulary, Witness};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{Authorship, FileId, Origin, Sources, Span};
use polc_syntax::text::{self, Word, quote};

use super::waivers::Waivers;
use crate::finding::ShownBy;
use crate::graph::Graph;
use crate::graph::reach::Reach;

/// A finding names at most this many other rules.
const MOST_RELATED: usize = 12;

pub struct Checker<'a> {
    pub model: &'a Model<'a>,
    pub vocabulary: &'a Vocabulary,
    pub policy: &'a Policy,
    pub sources: &'a Sources,
    pub waivers: Waivers<'a>,
    graph: OnceCell<Graph<'a>>,
    reach: OnceCell<Option<Reach<'a>>>,
    pub protected: OnceCell<Option<Policy>>,
    findings: RefCell<Vec<Diagnostic>>,
    /// In how many blocks each rule stands: its file may be imported into several.
    copies: HashMap<(Span, &'a str), usize>,
    votes: RefCell<HashMap<(Span, Span, String), usize>>,
}

/// One target of a rule.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub place: RuleId,
    pub rule: &'a Rule,
    pub target: &'a Pattern,
}

impl<'a> Item<'a> {
    pub fn span(self) -> Span {
        span_in(&self.rule.origin, self.target)
    }

    pub fn near(self) -> Option<&'a Pattern> {
        Some(self.target)
    }

    pub fn quoted(self) -> String {
        quoted(self.target)
    }

    /// The verbs that the author wrote, without the `delete` that `write` includes.
    pub fn verbs(self) -> impl Iterator<Item = Verb> {
        let verbs = &self.rule.selector.verbs;
        verbs.iter().copied().filter(|verb| *verb != Verb::Delete || !verbs.contains(&Verb::Write))
    }

    /// Every verb whose requests it can match.
    pub fn concerned(self) -> impl Iterator<Item = Verb> {
        Verb::ALL.iter().copied().filter(move |verb| self.rule.selector.concerns(*verb))
    }

    /// The strictest answer that a request can get if it escapes this restriction.
    pub fn next_looser(self) -> Effect {
        match self.rule.effect {
            Effect::Deny => Effect::Ask,
            Effect::Ask | Effect::Allow => Effect::Allow,
        }
    }

    pub fn has(self, verb: Verb) -> bool {
        self.rule.selector.verbs.contains(&verb)
    }

    pub fn finding(self, code: Code, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(code, self.span(), message)
    }
}

/// The target where it stands in the statement. One that comes from a `let` stands elsewhere.
pub fn span_in(origin: &Origin, target: &Pattern) -> Span {
    if origin.span.contains(target.span) { target.span } else { origin.span }
}

pub fn quoted(target: &Pattern) -> String {
    quote(&text::shorten(&target.written, 120))
}

/// One target as a statement would name it.
pub fn selector(verb: Verb, target: &Pattern) -> String {
    let methods = target.endpoint().and_then(|endpoint| endpoint.methods.as_ref());
    let methods = methods.map(|methods| methods.join(", ") + " ").unwrap_or_default();
    format!("{verb} {methods}{}", quote(&target.written))
}

impl<'a> Checker<'a> {
    pub fn new(model: &'a Model<'a>, vocabulary: &'a Vocabulary, sources: &'a Sources) -> Self {
        let mut copies = HashMap::new();
        model
            .policy
            .rules
            .iter()
            .for_each(|rule| *copies.entry((rule.origin.span, &*rule.origin.text)).or_default() += 1);
        Self {
            model,
            vocabulary,
            policy: model.policy,
            sources,
            waivers: Waivers::new(model),
            graph: OnceCell::new(),
            reach: OnceCell::new(),
            protected: OnceCell::new(),
            findings: RefCell::default(),
            copies,
            votes: RefCell::default(),
        }
    }

    pub fn finish(self) -> Vec<Diagnostic> {
        let mut findings = self.findings.into_inner();
        // A grant that is needless for a graver reason has that finding only.
        let is_graver = |finding: &&Diagnostic| matches!(finding.code, Code::ApprovalBypass | Code::Ineffective);
        let graver: HashSet<Span> = findings.iter().filter(is_graver).map(|finding| finding.span).collect();
        findings.retain(|finding| finding.code != Code::Redundant || !graver.contains(&finding.span));
        findings.sort();
        findings.dedup_by(|one, other| (one.span, one.code, &one.message) == (other.span, other.code, &other.message));
        findings
    }

    pub fn finding_count(&self) -> usize {
        self.findings.borrow().len()
    }

    pub fn graph(&self) -> &Graph<'a> {
        self.graph.get_or_init(|| Graph::of_grants(self.model))
    }

    pub fn reach(&self) -> Option<&Reach<'a>> {
        self.reach.get_or_init(|| self.decided(Span::default(), Reach::of(self.graph()))).as_ref()
    }

    /// Whether the author can change a statement: it is neither in `std` nor a default of another tool.
    pub fn is_own(&self, origin: &Origin) -> bool {
        !self.sources.file(origin.span.file).is_std && origin.authorship != Authorship::Implied
    }

    /// Whether a param may bear on a condition, so that what is constant with these settings need not be with others.
    pub fn reads_a_param(&self, condition: &Condition) -> bool {
        let has_one =
            |literal: &Literal| self.sources.file(literal.span.file).text[literal.span.range()].contains("${");
        let is_own = |name: &String| !["workspace", "home"].contains(&&**name);
        self.policy.params.keys().any(is_own)
            && (condition.literals.iter().any(has_one) || !self.model.reads(condition).relations.is_empty())
    }

    /// The author's own targets, of the rules with one of these effects.
    pub fn items(&self, effects: &'a [Effect]) -> impl DoubleEndedIterator<Item = Item<'a>> {
        let rules = self
            .policy
            .rules
            .iter_enumerated()
            .filter(|(_, rule)| effects.contains(&rule.effect) && self.is_own(&rule.origin));
        rules.flat_map(|(place, rule)| rule.selector.patterns.iter().map(move |target| Item { place, rule, target }))
    }

    pub fn grants(&self) -> impl DoubleEndedIterator<Item = Item<'a>> {
        self.items(&[Effect::Allow])
    }

    pub fn restrictions(&self) -> impl DoubleEndedIterator<Item = Item<'a>> {
        self.items(&[Effect::Ask, Effect::Deny])
    }

    /// The author's own grants that may overlap a target.
    pub fn grants_near(&self, verb: Verb, target: &Pattern) -> Vec<Item<'a>> {
        let item = |part: &Rc<Part<'a>>| match part.source {
            Source::Rule(place) if part.effect == Effect::Allow && self.is_own(part.origin) => {
                Some(Item { place, rule: &self.policy.rules[place], target: part.target })
            }
            _ => None,
        };
        self.model.view(verb, Some(target)).parts.iter().filter_map(item).collect()
    }

    /// Whether a file grants anything, itself or by an import. One that does not is meant to be imported.
    pub fn files_that_grant(&self) -> Vec<bool> {
        let mut grants = vec![false; self.sources.files.len()];
        self.policy
            .rules
            .iter()
            .filter(|rule| rule.effect == Effect::Allow)
            .for_each(|rule| grants[rule.origin.span.file.index()] = true);
        let imports = |file: FileId| self.sources.file(file).references.values();
        while let Some(file) =
            self.sources.ids().find(|file| !grants[file.index()] && imports(*file).any(|other| grants[other.index()]))
        {
            grants[file.index()] = true;
        }
        grants
    }

    pub fn part(&self, item: Item<'a>, verb: Verb) -> Part<'a> {
        self.model.part_of(Source::Rule(item.place), item.target, verb)
    }

    pub fn view(&self, item: Item, verb: Verb) -> View<'a> {
        self.model.view(verb, item.near())
    }

    /// The other rules and limits that may bear on a request for which this target holds.
    pub fn neighbours(&self, item: Item, verb: Verb) -> impl Iterator<Item = Option<&'a Rule>> {
        let mut is_own_seen = false;
        let others = self.model.sources_beside(verb, item.target);
        let others = others
            .filter(move |source| *source != Source::Rule(item.place) || std::mem::replace(&mut is_own_seen, true));
        others.map(|source| self.rule(source))
    }

    pub fn rule(&self, source: Source) -> Option<&'a Rule> {
        if let Source::Rule(rule) = source { Some(&self.policy.rules[rule]) } else { None }
    }

    /// The requests that a grant lets through with no approval.
    pub fn allowed_by(&self, grant: Item, verb: Verb) -> Formula {
        self.model.through(grant.target, verb, Effect::Allow)
    }

    /// The same, with or without approval.
    pub fn permitted_by(&self, grant: Item, verb: Verb) -> Formula {
        self.model.through(grant.target, verb, Effect::Ask)
    }

    /// The result of a search. One that ran out of budget is reported as unproved.
    pub fn decided<T>(&self, span: Span, result: Result<T, OverBudget>) -> Option<T> {
        let unproved = |spent| Diagnostic::new(Code::Unproved, span, format!("this could not be checked: {spent}"));
        let help = "write the patterns that overlap here with fewer wildcards";
        result.map_err(|spent| self.findings.borrow_mut().push(unproved(spent).help(help))).ok()
    }

    /// Whether some request surely satisfies the formula, as far as the model can tell.
    pub fn is_possible(&self, item: Item, formula: &Formula) -> bool {
        self.decided(item.span(), self.model.is_possible(formula, item.near())) == Some(true)
    }

    /// Whether it is proved that none does.
    pub fn is_impossible(&self, item: Item, formula: &Formula) -> bool {
        self.decided(item.span(), self.model.is_possible(formula, item.near())) == Some(false)
    }

    /// A request of the formula that gets an answer which `fits`.
    pub fn witness(&self, verb: Verb, formula: &Formula, fits: impl Fn(Effect) -> bool) -> Option<Witness> {
        self.model.find_witness(verb, formula, &|witness| fits(witness.answer(self.policy).effect)).witness()
    }

    /// Adds the restrictions, or the grants, that meet the requests.
    pub fn involving<'v>(
        &self,
        mut finding: Diagnostic,
        parts: impl Iterator<Item = &'v Rc<Part<'v>>>,
        requests: &Formula,
        label: &str,
    ) -> Diagnostic {
        let meets =
            |part: &&Rc<Part>| self.model.is_possible(&requests.and(&part.holds.or(&part.fails)), None) != Ok(false);
        for part in parts.filter(meets).take(MOST_RELATED) {
            let span = span_in(part.origin, part.target);
            if span != finding.span && finding.related.iter().all(|(other, _)| *other != span) {
                finding = finding.related(span, label);
            }
        }
        finding
    }

    /// Reports a finding, unless waivers cover all the requests that it is about.
    pub fn report(&self, finding: Diagnostic, about: &[(Verb, Formula)]) {
        if !self.waivers.cover(finding.code, about) {
            self.findings.borrow_mut().push(finding);
        }
    }

    /// Reports an error with the request that shows it. Without one it may not be real, and is reported as unproved.
    pub fn report_shown(&self, finding: Diagnostic, outcome: SearchResult) {
        self.findings.borrow_mut().extend(match outcome {
            SearchResult::None => None,
            SearchResult::Found(witness) => Some(finding.shown_by(&*witness)),
            SearchResult::Unproved(why) => {
                let message = format!("neither proved nor refuted that {}: {why}", finding.message);
                let help = super::unproved::HELP.to_owned();
                Some(Diagnostic { code: Code::Unproved, message, help: Some(help), ..finding })
            }
        });
    }

    /// The same for a finding on a rule that must hold in every block where the rule stands.
    pub fn report_on(&self, item: Item<'a>, finding: Diagnostic) {
        let origin = &item.rule.origin;
        let mut votes = self.votes.borrow_mut();
        let votes = votes.entry((origin.span, finding.span, finding.message.clone())).or_default();
        *votes += 1;
        if *votes >= self.copies[&(origin.span, &*origin.text)] {
            let named = self.model.block(item.rule.block).and(&Formula::of(&item.target.region()));
            self.report(finding, &item.verbs().map(|verb| (verb, named.clone())).collect::<Vec<_>>());
        }
    }

    /// Reports requests that get this answer or a looser one and that no waiver accepts, with one of them if it replays.
    /// Says whether there are any.
    pub fn report_requests(
        &self,
        code: Code,
        item: Item,
        (verb, requests, effect): (Verb, &Formula, Effect),
        finding: impl FnOnce(&Formula) -> Diagnostic,
    ) -> bool {
        if !self.is_possible(item, requests) {
            return false;
        }
        let left = self.waivers.subtract(code, verb, requests);
        let is_left = left == *requests || self.is_possible(item, &left);
        if is_left {
            let witness = self.witness(verb, &left, |answer| answer <= effect);
            self.findings.borrow_mut().push(finding(&left).shown_by(witness.as_ref()));
        }
        is_left
    }

    /// The scopes with this block that can come into play without anyone's approval.
    pub fn unattended(&self, block: Block) -> Formula {
        match (block, self.reach()) {
            (Block::Tool(_), Some(reach)) => {
                Formula::any(reach.scopes_with(block).map(|scope| self.model.scope(scope)))
            }
            _ => self.model.runner(None),
        }
    }
}
