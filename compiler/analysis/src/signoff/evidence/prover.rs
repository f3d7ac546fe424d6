//! Looks for what speaks against one claim. A claim holds only if every search ends in a proof.

use std::collections::{BTreeSet, HashSet};

use polc_core::policy::{Effect, Pattern, PatternId, Policy, Verb, Waived};
use polc_solver::{Formula, Model, SearchResult, Witness};
use polc_syntax::diagnostic::Code;
use polc_syntax::source::Span;
use polc_syntax::text::Word;

use super::case::{Case, CaseKind, Exposure, Lacking, Objections, Status};
use crate::checks::{self, Checker};
use crate::rule_pattern::RulePattern;
use crate::signoff::grants;
use crate::unproved::UnprovedReason;

/// Replaying a witness reads every rule, so without a limit n cases would cost n².
const MOST_REPLAYS: usize = 32;

/// How to prove one claim.
pub(crate) struct Obligation {
    /// The verbs whose grants bear on the claim.
    pub verbs: &'static [Verb],
    pub prove: fn(&mut Prover),
}

pub(crate) struct Prover<'a> {
    pub checker: &'a Checker<'a>,
    pub model: &'a Model<'a>,
    pub policy: &'a Policy,
    verbs: &'static [Verb],
    /// The check whose waivers accept the requests that are found.
    pub waivable_as: Option<Code>,
    /// Whether the claim is met by a request that waits for a person.
    pub is_met_by_approval: bool,
    objections: Objections,
    /// The grants that fail already. One case for each is enough.
    failed: HashSet<PatternId>,
    /// The replays so far of requests that would fail the claim, and of the others. They are counted apart, so that the
    /// others cannot use up the chance to show a failure.
    replays: [usize; 2],
}

impl<'a> Prover<'a> {
    pub fn new(checker: &'a Checker<'a>, verbs: &'static [Verb]) -> Self {
        Self {
            checker,
            model: checker.model,
            policy: checker.policy,
            verbs,
            waivable_as: None,
            is_met_by_approval: false,
            objections: Objections::default(),
            failed: HashSet::new(),
            replays: [0; 2],
        }
    }

    /// Each pattern of a grant, with each of its verbs that bears on the claim.
    pub fn grants(&self) -> Vec<(RulePattern<'a>, Verb)> {
        let all = grants::all(self.policy).flat_map(|grant| grants::verbs(grant.rule).map(move |verb| (grant, verb)));
        all.filter(|(_, verb)| self.verbs.contains(verb)).collect()
    }

    /// The grants of a verb that may overlap a pattern.
    pub(crate) fn grants_near(&self, verb: Verb, near: &Pattern) -> Vec<RulePattern<'a>> {
        let view = self.model.view(verb, Some(near));
        let parts = view.parts.iter().filter(|part| part.effect == Effect::Allow);
        parts.filter_map(|part| RulePattern::of_part(self.policy, part)).collect()
    }

    pub fn object(&mut self, status: Status, span: Option<Span>, kind: CaseKind) {
        self.objections.cases.push(Case { status, span, kind, witness: None, unproved: None });
    }

    pub(crate) fn unstated(&mut self, lacking: Lacking) {
        self.object(Status::Unstated, None, CaseKind::Lacks(lacking));
    }

    /// No grant may let these requests through.
    pub fn forbid_all(&mut self, unwanted: &Formula, exposure: &Exposure) {
        for (grant, verb) in self.grants() {
            self.forbid(grant, verb, unwanted, exposure);
        }
    }

    /// This grant may not let these requests through.
    pub fn forbid(&mut self, grant: RulePattern, verb: Verb, unwanted: &Formula, exposure: &Exposure) {
        let model = self.model;
        let may_be = |requests: &Formula| model.is_possible(requests, grant.near()) != Ok(false);
        // The pattern alone rules most grants out, and makes a far smaller search than its view does.
        if self.failed.contains(&grant.pattern.id()) || !may_be(&Formula::of(&grant.pattern.region()).and(unwanted)) {
            return;
        }
        let through = |effect| model.through(grant.pattern, verb, effect).and(unwanted);
        let allowed = through(Effect::Allow);
        let unwaived =
            self.waivable_as.map_or_else(|| allowed.clone(), |it| self.checker.waivers.subtract(it, verb, &allowed));
        let worst_first = [
            Some((Status::Fails, unwaived.clone(), Effect::Allow)),
            (unwaived != allowed).then_some((Status::Waived, allowed, Effect::Allow)),
            (!self.is_met_by_approval).then(|| (Status::Gated, through(Effect::Ask), Effect::Ask)),
        ];
        for (status, requests, effect) in worst_first.into_iter().flatten().filter(|(_, requests, _)| may_be(requests))
        {
            let result = self.search(status, verb, &requests, effect);
            let (status, witness, unproved) = match (result, status) {
                (Ok(None), _) => continue,
                (Ok(witness), _) => (status, witness, None),
                (Err(reason), Status::Fails) => (Status::Undecided, None, Some(reason)),
                // The worse statuses are ruled out, so this status is an upper bound.
                (Err(_), _) => (status, None, None),
            };
            if status == Status::Fails {
                self.failed.insert(grant.pattern.id());
            }
            let kind = CaseKind::Grant { pattern: grant.written(), exposure: exposure.clone() };
            return self.objections.cases.push(Case { status, span: Some(grant.span()), kind, witness, unproved });
        }
    }

    /// A witness among the requests. `Ok(None)` is a proof that there is none.
    fn search(
        &mut self,
        status: Status,
        verb: Verb,
        requests: &Formula,
        effect: Effect,
    ) -> Result<Option<Witness>, UnprovedReason> {
        let replays = &mut self.replays[usize::from(status != Status::Fails)];
        if *replays >= MOST_REPLAYS {
            return Err(UnprovedReason::TooManyReplays);
        }
        *replays += 1;
        match self.model.find_witness(verb, requests, &|witness| witness.answer(self.policy).effect <= effect) {
            SearchResult::None => Ok(None),
            SearchResult::Found(witness) => Ok(Some(*witness)),
            SearchResult::Unproved(reason) => Err(UnprovedReason::Search(reason)),
        }
    }

    /// These checks must find nothing. What they find only without the policy's waivers is waived.
    pub(crate) fn require_no_findings(&mut self, codes: &[Code]) {
        let fresh = || Checker::new(self.model, self.checker.sources);
        let findings = checks::run_only(fresh(), codes);
        let is_of_these = |name: &str| codes.iter().any(|code| code.word() == name);
        if self.policy.waivers.iter().any(|it| matches!(&it.subject, Waived::Check(name) if is_of_these(name))) {
            let open: BTreeSet<_> = findings.iter().map(|finding| (finding.span, finding.code())).collect();
            let unwaived = checks::run_only(fresh().ignoring_waivers(), codes).into_iter();
            self.objections
                .waived_findings
                .extend(unwaived.filter(|finding| !open.contains(&(finding.span, finding.code()))));
        }
        self.objections.findings.extend(findings);
    }

    pub fn finish(mut self) -> Objections {
        // The model lacks these grants, so its proofs do not cover them.
        for grant in &self.policy.possible_grants {
            if self.verbs.iter().any(|verb| grant.concerns(*verb)) {
                self.object(Status::Undecided, Some(grant.span), CaseKind::UnmodelledGrant(grant.what.clone()));
            }
        }
        // Another tool does not deny what its format cannot speak of: a seccomp profile closes no host.
        let mut stated = self.policy.rules.iter().flat_map(|rule| &rule.selector.verbs);
        let is_stated =
            self.verbs.is_empty() || stated.any(|it| self.verbs.iter().any(|verb| verb.is_same_family(*it)));
        if !is_stated && grants::is_translated(self.policy) {
            self.unstated(Lacking::Rules);
        }
        self.objections
    }
}
