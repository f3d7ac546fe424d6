//! Whether a formula can hold, and the search for a witness that the evaluator confirms.

use polc_core::pattern::Language;
use polc_core::policy::{Pattern, Verb};
use polc_core::region::{Field, OverBudget, Region};
use polc_core::request::Request;

use crate::assumptions::at_the_start;
use crate::blame::{Culprit, Obstacle, Suspects};
use crate::model::Model;
use crate::predicate::{Formula, Predicate, Quantified};
use crate::smt::{Budget, Interpretation, Solver};
use crate::smtlib::{self, Status};
use crate::term::{Attribute, Features, Set, Term};
use crate::translation::term_of;
use crate::witness::{Given, Witness};
use crate::{regions, requests, shrink};

/// Candidates that may fail their replay before a question is left open.
const MOST_FAILED_REPLAYS: usize = 12;
/// The budget of a search for a witness or a proof.
pub(crate) const STEPS_OF_WITNESS: u64 = 60_000_000;
/// The budget of the question whether a formula can hold, of which the checks ask many.
const STEPS_OF_POSSIBILITY: u64 = 20_000_000;
/// After this many candidates, a formula on history is taken to be possible.
const MOST_CANDIDATES_OF_POSSIBILITY: usize = 24;
/// No session repeats an event more often than this.
const MOST_COPIES: u64 = 2_000;
/// The seconds between repeated events that takes each out of the usual windows of time.
const LONG_PAUSE: u32 = 32 * 24 * 3_600;

/// A caller that has reasons of its own to leave a question open gives its own type for `R`.
pub enum SearchResult<R = UnprovedReason, W = Witness> {
    /// Proved: there is no such request.
    None,
    Found(Box<W>),
    /// Why it is neither proved nor shown.
    Unproved(R),
}

/// Why a search neither found a witness nor proved that there is none.
#[derive(Clone, Debug, thiserror::Error)]
pub enum UnprovedReason {
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error("no request that was tried shows it, and too many are left to try")]
    TooManyCandidates,
    #[error("{}", .0.obstacle)]
    Literal(Culprit),
}

impl<R> SearchResult<R> {
    pub fn witness(self) -> Option<Witness> {
        if let Self::Found(witness) = self { Some(*witness) } else { None }
    }
}

/// Why the solver stopped.
pub(crate) struct Undecided {
    pub obstacle: Obstacle,
    pub is_over_budget: bool,
}

impl Undecided {
    pub fn reason(&self, formula: &Formula) -> UnprovedReason {
        match culprit(formula, self.obstacle) {
            Some(culprit) if self.is_over_budget || culprit.obstacle > Obstacle::Test => {
                UnprovedReason::Literal(culprit)
            }
            _ if self.is_over_budget => OverBudget.into(),
            _ => UnprovedReason::TooManyCandidates,
        }
    }
}

/// The first literal of the formula's conditions with this obstacle, or else with the greatest one below it.
fn culprit(formula: &Formula, obstacle: Obstacle) -> Option<Culprit> {
    let suspects = formula.atoms().into_iter().filter_map(|atom| match atom {
        Predicate::Condition(_, Suspects(suspects)) => suspects.as_deref(),
        _ => None,
    });
    let rank = |it: &&Culprit| (it.obstacle > obstacle, std::cmp::Reverse(it.obstacle));
    suspects.flatten().min_by_key(rank).copied()
}

/// Turns an interpretation and the steps before its request into what the caller looks for, if the evaluator confirms it.
pub(crate) type Replay<'r, W> = &'r dyn Fn(&Interpretation, Vec<Given>) -> Option<W>;

fn has_conditions(formula: &Formula) -> bool {
    formula.terms().next().is_some()
}

/// An over-approximation where history is concerned: any is taken to be possible, admitted or not.
fn is_satisfiable(formula: &Formula) -> Result<bool, OverBudget> {
    if !has_conditions(formula)
        && let Ok(is_found) =
            if regions::is_guessed(formula) { Ok(true) } else { regions::solve(formula).map(|it| it.is_some()) }
    {
        return Ok(is_found);
    }
    let goal = Some(formula).filter(|it| has_conditions(it)).map(term_of).ok_or(OverBudget)?;
    if let Some(value) = goal.as_bool() {
        return Ok(value);
    }
    let budget = Budget::new(STEPS_OF_POSSIBILITY);
    let mut solver = Solver::new(&goal, &budget);
    let mut status = Status::Unknown;
    for count in 0..MOST_CANDIDATES_OF_POSSIBILITY {
        match solver.next_candidate() {
            Ok(None) => {
                smtlib::record_terms(&solver, Status::Unsatisfiable);
                return Ok(false);
            }
            Ok(Some(candidate)) => match candidate.interpretation.holds(&goal, &budget) {
                Ok(false) if candidate.is_excluded => {}
                holds => {
                    status = if holds == Ok(true) { Status::Satisfiable } else { status };
                    break;
                }
            },
            Err(OverBudget) if count == 0 => return Err(OverBudget),
            Err(OverBudget) => break,
        }
    }
    smtlib::record_terms(&solver, status);
    Ok(true)
}

impl Model<'_> {
    /// False is a proof. `near` is a pattern that the formula may well hold for, which is tried before any search.
    pub fn is_possible(&self, formula: &Formula, near: Option<&Pattern>) -> Result<bool, OverBudget> {
        if let Some(sample) = near.and_then(regions::sample) {
            let there = formula.assume(|it| if let Predicate::Field(atom) = it { sample.decides(atom) } else { None });
            let name = sample.text(Field::Name).filter(|_| has_conditions(&there));
            let is_named = name.map_or(Region::TRUE, |name| Region::texts(Field::Name, &Language::literal(name)));
            if is_satisfiable(&there.and(&Formula::of(&is_named)))? {
                return Ok(true);
            }
        }
        is_satisfiable(formula)
    }

    /// A request of the verb for which the formula holds after a session that this policy admits, and that `confirms`
    /// accepts after replaying it.
    pub fn find_witness(&self, verb: Verb, formula: &Formula, confirms: &dyn Fn(&Witness) -> bool) -> SearchResult {
        self.find_witness_after(&[], verb, formula, confirms)
    }

    /// The same with a history that starts so.
    pub fn find_witness_after(
        &self,
        start: &[Given],
        verb: Verb,
        formula: &Formula,
        confirms: &dyn Fn(&Witness) -> bool,
    ) -> SearchResult {
        let formula = formula.and(&Formula::of(&requests::well_formed(verb)));
        if !has_conditions(&formula) {
            return self
                .search_region(start, verb, formula, confirms)
                .unwrap_or_else(|it| SearchResult::Unproved(it.into()));
        }
        let shows_it = |witness: &Witness| confirms(witness) && witness.is_admitted(self, start.len());
        let replay = |interpretation: &Interpretation, given: Vec<Given>| {
            interpretation.witnesses(verb, &[start, &given].concat()).into_iter().find(shows_it)
        };
        let (goal, plain) = (term_of(&formula), Term::this().in_region(&requests::plain(verb)));
        // A request that needs no history is the plainest, and the quickest to find.
        let at_first =
            Some(&goal).filter(|it| it.has_feature(Features::HISTORY)).map(|it| it.rewritten(&mut at_the_start));
        let found = at_first.and_then(|goal| self.search(&goal, &plain, STEPS_OF_WITNESS / 16, &replay).ok().flatten());
        match found.map_or_else(|| self.search(&goal, &plain, STEPS_OF_WITNESS, &replay), |it| Ok(Some(it))) {
            Ok(None) => SearchResult::None,
            Ok(Some(witness)) => SearchResult::Found(Box::new(shrink::minimised(witness, start.len(), &shows_it))),
            Err(undecided) => SearchResult::Unproved(undecided.reason(&formula)),
        }
    }

    pub(crate) fn search_sessions<W>(
        &self,
        goal: &Term,
        steps: u64,
        replay: Replay<W>,
    ) -> Result<Option<W>, Undecided> {
        self.search(goal, &Term::truth(true), steps, replay)
    }

    /// `None` is a proof that the goal holds after no session that the policy admits.
    fn search<W>(&self, goal: &Term, preferred: &Term, steps: u64, replay: Replay<W>) -> Result<Option<W>, Undecided> {
        if goal.is_false() {
            return Ok(None);
        }
        let budget = Budget::new(steps);
        let mut solver = Solver::new(goal, &budget);
        solver.prefer(preferred);
        let mut failures = 0;
        let found = self.refine(&mut solver, goal, &budget, &mut failures, replay);
        let status = match &found {
            Ok(Some(_)) => Status::Satisfiable,
            Ok(None) if failures == 0 => Status::Unsatisfiable,
            _ => Status::Unknown,
        };
        smtlib::record_terms(&solver, status);
        match found {
            Ok(found) if found.is_some() || failures == 0 => Ok(found),
            _ => Err(Undecided { obstacle: solver.obstacle, is_over_budget: found.is_err() }),
        }
    }

    fn refine<W>(
        &self,
        solver: &mut Solver,
        goal: &Term,
        budget: &Budget,
        failures: &mut usize,
        replay: Replay<W>,
    ) -> Result<Option<W>, OverBudget> {
        let mut tried = Set::default();
        while let Some(candidate) = solver.next_candidate()?.filter(|_| *failures < MOST_FAILED_REPLAYS) {
            let (interpretation, mut is_excluded) = (&candidate.interpretation, candidate.is_excluded);
            if !candidate.is_plain {
                continue;
            }
            let mut is_admitted = true;
            for assumption in self.assumptions(interpretation, goal) {
                let is_broken = !interpretation.holds(&assumption, budget)?;
                if is_broken || candidate.repetitions.is_some() && assumption.has_feature(Features::SUM) {
                    is_admitted &= !is_broken;
                    is_excluded |= solver.assert(&assumption);
                }
            }
            let is_model = is_admitted && interpretation.holds(goal, budget)?;
            let mut histories =
                Vec::from_iter((is_model || !is_excluded).then(|| interpretation.history(self.policy, None)));
            for repetition in candidate.repetitions.iter().flatten().filter(|_| is_admitted) {
                // A long session waits until the search has had some time to find a short one.
                let spent = budget.spent();
                let most = if repetition.is_weighted { 3 + spent / 100_000 } else { (100_000 + spent / 5).isqrt() };
                let request =
                    [Attribute::Name, Attribute::Arguments].map(|it| interpretation.attribute(repetition.event, it));
                if repetition.copies as u64 <= most.min(MOST_COPIES)
                    && tried.insert((*repetition, request, interpretation.this()))
                {
                    let pauses = [0].into_iter().chain(goal.has_feature(Features::CLOCK).then_some(LONG_PAUSE));
                    histories
                        .extend(pauses.map(|pause| interpretation.history(self.policy, Some((*repetition, pause)))));
                }
            }
            for given in histories.into_iter().flatten() {
                budget.spend(2_000 + 10 * given.len().pow(2))?;
                if let Some(found) = replay(interpretation, given) {
                    return Ok(Some(found));
                }
            }
            if !is_excluded {
                *failures += 1;
                solver.block(&candidate);
            }
        }
        Ok(None)
    }

    fn search_region(
        &self,
        start: &[Given],
        verb: Verb,
        mut left: Formula,
        confirms: &dyn Fn(&Witness) -> bool,
    ) -> Result<SearchResult, OverBudget> {
        for _ in 0..MOST_FAILED_REPLAYS {
            let Some(any) = regions::solve(&left)? else { return Ok(SearchResult::None) };
            let plain = Some(left.and(&Formula::of(&requests::plain(verb)))).filter(|plain| *plain != left);
            let mut failed = None;
            for solution in plain.and_then(|plain| regions::solve(&plain).ok().flatten()).into_iter().chain([any]) {
                for request in requests::candidates(verb, &solution.point, &solution.launched(), &[]) {
                    let witness =
                        Witness { request, task: solution.task(), tool: solution.runner(), given: start.to_vec() };
                    if confirms(&witness) {
                        return Ok(SearchResult::Found(Box::new(witness)));
                    }
                    failed.get_or_insert(witness);
                }
            }
            let Some(refuted) = failed.and_then(|witness| self.only(&witness, &left)) else { break };
            left = left.without(&refuted);
        }
        Ok(SearchResult::Unproved(UnprovedReason::TooManyCandidates))
    }

    /// All that a formula on patterns cannot tell from this request, for which the replay has settled it.
    fn only(&self, witness: &Witness, formula: &Formula) -> Option<Formula> {
        let (field, text) = match &witness.request {
            Request::Call(tool, _) => (Field::Name, tool.clone()),
            Request::Run(line) => (Field::Command, polc_core::eval::literal_words(line, &self.policy.anchors)?),
            _ => return None,
        };
        let mut seen = Set::default();
        let in_scope = formula.atoms().into_iter().filter_map(|atom| {
            let holds = match atom {
                Predicate::Task(task) => task.as_deref() == witness.task.as_deref(),
                Predicate::Runner(names) => witness.tool.as_ref().is_some_and(|tool| names.matches(tool)),
                _ => return None,
            };
            let literal = Formula::Atom(atom.clone());
            seen.insert(atom).then(|| if holds { literal } else { literal.negated() })
        });
        Some(Formula::all(in_scope).and(&Formula::of(&Region::texts(field, &Language::literal(&text)))))
    }
}
