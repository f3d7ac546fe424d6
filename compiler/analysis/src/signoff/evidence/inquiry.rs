//! Looks for what speaks against one claim. A claim holds only if every search ends in a proof.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use polc_core::policy::{Effect, Pattern, Policy, Verb, Waived};
use polc_solver::{Formula, Model, SearchResult, Source, Witness};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::Span;
use polc_syntax::text::Word;

use super::{Case, Status};
use crate::checks::{Checker, Item};
use crate::finding::ShownBy;
use crate::finding::evidence;
use crate::signoff::{Capped, grants, is_translated, shortened};

const MOST_CASES: usize = 5;
/// Replaying a witness reads every rule, so without a limit n cases would cost n².
const MOST_REPLAYS: usize = 32;

pub struct Inquiry<'a> {
    pub checker: &'a Checker<'a>,
    pub model: &'a Model<'a>,
    pub policy: &'a Policy,
    verbs: &'static [Verb],
    /// The check whose waivers accept the requests that are found.
    pub waivable_as: Option<Code>,
    /// Whether the claim is met by a request that waits for a person.
    pub is_met_by_approval: bool,
    cases: Vec<(Status, Option<Span>, Diagnostic)>,
    /// The targets of grants that fail already. One case each is enough.
    failed: HashSet<*const Pattern>,
    /// For what may fail, and apart from that for the rest, which must not use up the chance to show a failure.
    replays: [usize; 2],
}

impl<'a> Inquiry<'a> {
    pub fn new(checker: &'a Checker<'a>, verbs: &'static [Verb]) -> Self {
        Self {
            checker,
            model: checker.model,
            policy: checker.policy,
            verbs,
            waivable_as: None,
            is_met_by_approval: false,
            cases: Vec::new(),
            failed: HashSet::new(),
            replays: [0; 2],
        }
    }

    /// Each target of a grant, with each of its verbs that bears on the claim.
    pub fn grants(&self) -> Vec<(Item<'a>, Verb)> {
        let all = grants::all(self.policy).flat_map(|grant| grants::verbs(grant.rule).map(move |verb| (grant, verb)));
        all.filter(|(_, verb)| self.verbs.contains(verb)).collect()
    }

    /// The grants of a verb that may overlap a target.
    pub fn grants_near(&self, verb: Verb, near: &Pattern) -> Vec<Item<'a>> {
        let view = self.model.view(verb, Some(near));
        let parts = view.parts.iter().filter(|part| part.effect == Effect::Allow);
        let items = parts.filter_map(|part| match part.source {
            Source::Rule(place) => Some(Item { place, rule: &self.policy.rules[place], target: part.target }),
            Source::Limit(_) => None,
        });
        items.collect()
    }

    pub fn note(&mut self, status: Status, span: Option<Span>, message: impl Into<String>) {
        self.cases.push((status, span, Diagnostic::new(Code::Unproved, Span::default(), message)));
    }

    /// No grant may let these requests through. `does` ends the sentence that the grant's target starts.
    pub fn forbid_all(&mut self, unwanted: &Formula, does: &str) {
        self.grants().into_iter().for_each(|(grant, verb)| self.forbid(grant, verb, unwanted, does));
    }

    /// The same for one grant.
    pub fn forbid(&mut self, grant: Item, verb: Verb, unwanted: &Formula, does: &str) {
        let model = self.model;
        let may_be = |requests: &Formula| model.is_possible(requests, grant.near()) != Ok(false);
        let key = std::ptr::from_ref(grant.target);
        // The target alone rules most grants out, and makes a far smaller search than its view does.
        if self.failed.contains(&key) || !may_be(&Formula::of(&grant.target.region()).and(unwanted)) {
            return;
        }
        let through = |effect| model.through(grant.target, verb, effect).and(unwanted);
        let allowed = through(Effect::Allow);
        let unwaived =
            self.waivable_as.map_or_else(|| allowed.clone(), |it| self.checker.waivers.subtract(it, verb, &allowed));
        let rungs = [
            Some((Status::Fails, unwaived.clone(), Effect::Allow)),
            (unwaived != allowed).then_some((Status::Waived, allowed, Effect::Allow)),
            (!self.is_met_by_approval).then(|| (Status::Gated, through(Effect::Ask), Effect::Ask)),
        ];
        for (status, requests, effect) in rungs.into_iter().flatten().filter(|(_, requests, _)| may_be(requests)) {
            let message = format!("{} {does}", grant.quoted());
            let (status, message, witness) = match (self.show(status, verb, &requests, effect), status) {
                (SearchResult::None, _) => continue,
                (SearchResult::Found(witness), _) => (status, message, Some(*witness)),
                (SearchResult::Unproved(why), Status::Fails) => {
                    (Status::Undecided, format!("neither proved nor refuted that {message}: {why}"), None)
                }
                // The rungs above are ruled out, so it is no worse than this.
                (SearchResult::Unproved(_), _) => (status, message, None),
            };
            self.failed.extend((status == Status::Fails).then_some(key));
            let finding = grant.finding(Code::Unproved, message).shown_by(witness.as_ref());
            return self.cases.push((status, Some(grant.span()), finding));
        }
    }

    fn show(&mut self, status: Status, verb: Verb, requests: &Formula, effect: Effect) -> SearchResult {
        let replays = &mut self.replays[usize::from(status != Status::Fails)];
        if *replays >= MOST_REPLAYS {
            return SearchResult::Unproved("too many requests have been tried already".to_owned());
        }
        *replays += 1;
        self.model.find_witness(verb, requests, &|witness: &Witness| witness.answer(self.policy).effect <= effect)
    }

    /// These checks must find nothing. What they find only without the policy's waivers is waived.
    pub fn consult(&mut self, codes: &[Code]) {
        let fresh = || Checker::new(self.model, self.checker.vocabulary, self.checker.sources);
        let found = fresh().only(codes);
        let is_of_these = |name: &str| codes.iter().any(|code| code.word() == name);
        let is_waived =
            self.policy.waivers.iter().any(|it| matches!(&it.subject, Waived::Check(name) if is_of_these(name)));
        let unwaived = if is_waived { fresh().ignoring_waivers().only(codes) } else { Vec::new() };
        let standing: BTreeSet<_> = found.iter().map(|finding| (finding.span, finding.code)).collect();
        let silenced = unwaived.into_iter().filter(|finding| !standing.contains(&(finding.span, finding.code)));
        let all = found.into_iter().map(|it| (Status::Fails, it)).chain(silenced.map(|it| (Status::Waived, it)));
        for (status, finding) in all {
            let status = if finding.code == Code::Unproved { Status::Undecided } else { status };
            self.cases.push((status, Some(finding.span), finding));
        }
    }

    pub fn finish(mut self) -> (Status, Capped<Case>) {
        // The model lacks these grants, so its proofs do not cover them.
        for grant in &self.policy.possible_grants {
            if self.verbs.iter().any(|verb| grant.concerns(*verb)) {
                self.note(
                    Status::Undecided,
                    Some(grant.span),
                    format!("polc cannot represent a grant: {}", grant.what),
                );
            }
        }
        // Another tool does not deny what its format cannot speak of: a seccomp profile closes no host.
        let mut stated = self.policy.rules.iter().flat_map(|rule| &rule.selector.verbs);
        let is_stated =
            self.verbs.is_empty() || stated.any(|it| self.verbs.iter().any(|verb| verb.is_same_family(*it)));
        if !is_stated && is_translated(self.policy) {
            self.note(Status::Unstated, None, "the file is in another format, and has no rule on this");
        }
        self.cases.sort_by_key(|(status, ..)| Reverse(*status));
        let mut seen = HashSet::new();
        self.cases.retain(|(_, span, finding)| seen.insert((*span, finding.message.clone())));
        let sources = self.checker.sources;
        let worst = self.cases.first().map_or(Status::Holds, |(status, ..)| *status);
        let cases = Capped::of(self.cases, MOST_CASES, |(status, span, finding)| Case {
            status,
            message: shortened(&finding.message),
            file: span.map(|span| sources.file(span.file).name.clone()),
            line: span.map(|span| sources.line(span)),
            lines: evidence(&finding),
            witness: finding.witness,
            circumstances: *finding.context,
        });
        (worst, cases)
    }
}
