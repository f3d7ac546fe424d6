//! Compares what two policies mean.
//!
//! Each part finds the ways in which one side is weaker than the other. It runs once in each direction, so swapping the
//! sides mirrors the result.

mod answers;
mod approvals;
pub mod ceiling;
mod claims;
mod deeds;
mod history;
mod limits;
mod phrase;
mod readings;
mod refusals;
pub mod restrictions;
mod settings;
mod subsumed;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use polc_core::ScopedPolicy;
use polc_core::policy::ScopeNames;
use polc_core::policy::{Block, Effect, Narrowing, Policy, TaskId, Unmodelled};
use polc_solver::{Formula, Model, SearchResult, Vocabulary, Witness};
use polc_syntax::source::{FileId, Origin, Sources, Span};
use polc_syntax::text;
use serde::Serialize;

polc_syntax::words! {
    pub enum Verdict { Equivalent = "equivalent", Narrows = "narrows", Unproved = "unproved", Widens = "widens", Mixed = "mixed" }
}

polc_syntax::words! {
    /// In the order in which they are shown.
    pub enum Direction { Widens = "widens", Unproved = "unproved", Narrows = "narrows" }
}

polc_syntax::words! {
    /// What kind of thing changed.
    pub enum Aspect {
        Answer = "answer",
        Approval = "approval",
        Limit = "limit",
        Sandbox = "sandbox",
        Credential = "credential",
        Assertion = "assertion",
        Label = "label",
        Waiver = "waiver",
        Unmodelled = "unmodelled",
    }
}

polc_syntax::words! {
    pub enum Age { Old = "old", New = "new" }
}

#[derive(Serialize)]
pub struct Change {
    pub direction: Direction,
    /// A user's text stands in it only within double quotes.
    pub summary: String,
    pub witness: Option<String>,
    pub given: Vec<String>,
    pub old: Option<Effect>,
    pub new: Option<Effect>,
    pub task: Option<String>,
    pub tool: Option<String>,
    pub rules: Vec<Line>,
    pub kind: Aspect,
    /// What it is about, in a few words. Changes with one subject are shown together.
    pub subject: String,
    #[serde(skip)]
    gravity: u32,
}

/// A statement that is responsible for a change.
#[derive(Serialize, PartialEq)]
pub struct Line {
    pub file: String,
    pub line: usize,
    pub because: Option<String>,
    pub side: Age,
    pub text: String,
    #[serde(skip)]
    pub id: FileId,
}

/// One policy of the two.
#[derive(Clone, Copy)]
struct Side<'a> {
    model: &'a Model<'a>,
    policy: &'a Policy,
}

/// The two sides for one direction, and the scopes that are compared.
#[derive(Clone, Copy)]
struct Pair<'a> {
    loose: Side<'a>,
    strict: Side<'a>,
    scopes: &'a Formula,
    /// With those of the other tools that share their session, and so their limits and their history.
    sessions: &'a Formula,
    vocabulary: &'a Vocabulary,
    /// The strict side only bounds the loose one, and is not its predecessor.
    is_ceiling: bool,
}

/// A way in which the loose side is weaker.
struct Weakening {
    aspect: Aspect,
    subject: String,
    /// What to say if the loose side is the new one, and if it is the old one.
    summaries: [String; 2],
    gravity: u32,
    /// [`Outcome::None`] for one that no request shows.
    shown: SearchResult,
    block: ScopeNames,
    /// The statements responsible, in the loose side and in the strict one.
    origins: [Vec<Origin>; 2],
}

impl Weakening {
    fn new(aspect: Aspect, subject: impl Into<String>, gravity: u32, summaries: [String; 2]) -> Self {
        Self {
            aspect,
            subject: subject.into(),
            summaries,
            gravity,
            shown: SearchResult::None,
            block: ScopeNames::default(),
            origins: Default::default(),
        }
    }

    fn loose(mut self, origin: &Origin) -> Self {
        self.origins[0].push(origin.clone());
        self
    }

    fn strict(mut self, origin: &Origin) -> Self {
        self.origins[1].push(origin.clone());
        self
    }

    fn within(self, policy: &Policy, block: Block) -> Self {
        Self { block: names_of(policy, block), ..self }
    }

    /// Makes it unproved if the search that would rule it out ran out of budget.
    fn given(self, is_possible: Result<bool, polc_core::region::OverBudget>) -> Option<Self> {
        match is_possible {
            Ok(is_possible) => is_possible.then_some(self),
            Err(spent) => Some(Self { shown: SearchResult::Unproved(spent.to_string()), ..self }),
        }
    }
}

fn names_of(policy: &Policy, block: Block) -> ScopeNames {
    let scope = polc_core::policy::Scope::from(block);
    ScopeNames {
        task: scope.task.map(|task| policy.tasks[task].clone()),
        tool: scope.tool.map(|tool| policy.tools[tool].written.clone()),
    }
}

impl Change {
    /// A change to something that polc does not model.
    pub fn unproved(subject: String, summary: String) -> Self {
        Self {
            direction: Direction::Unproved,
            summary,
            witness: None,
            given: Vec::new(),
            old: None,
            new: None,
            task: None,
            tool: None,
            rules: Vec::new(),
            kind: Aspect::Unmodelled,
            subject,
            gravity: 0,
        }
    }
}

impl Verdict {
    pub fn of<'c>(changes: impl Iterator<Item = &'c Change>) -> Self {
        // A narrowing that no request shows is sure not to widen, and no more. It makes no verdict mixed.
        let is_sure = |change: &Change| {
            change.witness.is_some() || !matches!(change.kind, Aspect::Answer | Aspect::Approval | Aspect::Unmodelled)
        };
        let directions: BTreeSet<(Direction, bool)> =
            changes.map(|change| (change.direction, is_sure(change))).collect();
        match directions.first() {
            None => Self::Equivalent,
            Some((Direction::Widens, _)) if directions.contains(&(Direction::Narrows, true)) => Self::Mixed,
            Some((Direction::Widens, _)) => Self::Widens,
            Some((Direction::Unproved, _)) => Self::Unproved,
            Some((Direction::Narrows, _)) => Self::Narrows,
        }
    }

    pub fn needs_review(self) -> bool {
        self >= Self::Unproved
    }
}

/// With the places of the old assertions that are lost.
pub fn changes(old: &ScopedPolicy, new: &ScopedPolicy, only: &ScopeNames) -> Result<(Vec<Change>, Vec<usize>), String> {
    let vocabulary = Vocabulary::default();
    let models = [old, new].map(|side| Model::new(&side.policy, &vocabulary));
    let sessions = scopes(&models, &ScopeNames { task: only.task.clone(), tool: None })?;
    let scopes = scopes(&models, only)?;
    let [before, after] = models.each_ref().map(|model| Side { model, policy: model.policy });
    let widened = Pair {
        loose: after,
        strict: before,
        scopes: &scopes,
        sessions: &sessions,
        vocabulary: &vocabulary,
        is_ceiling: false,
    };
    let narrowed = Pair { loose: before, strict: after, ..widened };

    let mut apart = answers::apart(widened);
    let mut changes = Vec::new();
    for (pair, age) in [(widened, Age::New), (narrowed, Age::Old)] {
        let parts =
            [approvals::weakenings, limits::weakenings, settings::weakenings, claims::weakenings, history::weakenings];
        let weakenings = answers::weakenings(pair, &apart)
            .into_iter()
            .chain(restrictions::lost_over_possible_grants(pair, &apart))
            .chain(parts.into_iter().flat_map(|part| part(pair)));
        changes.extend(weakenings.map(|weakening| change(weakening, age, [old, new])));
        apart.iter_mut().for_each(|views| views.reverse());
    }
    changes.extend(unmodelled(old, new, Age::Old).into_iter().chain(unmodelled(new, old, Age::New)));
    if changes.iter().all(|change| change.direction != Direction::Widens) {
        changes.extend(subsumed::weakenings(widened).into_iter().map(|found| change(found, Age::New, [old, new])));
    }
    sort(&mut changes);
    Ok((changes, claims::lost_assertions(widened)))
}

/// A name need be known to one side only: to the other, it adds no block.
fn scopes(models: &[Model; 2], only: &ScopeNames) -> Result<Formula, String> {
    let either = |task: Option<&str>, tool: Option<&str>| {
        let [old, new] = [&models[0], &models[1]].map(|model| {
            let scope = model.policy.scope(task, tool)?;
            Ok::<_, String>(if task.is_some() { model.task(scope.task) } else { model.runner(scope.tool) })
        });
        new.or_else(|unknown| old.map_err(|_| unknown))
    };
    let parts = only
        .task
        .iter()
        .map(|task| either(Some(task), None))
        .chain(only.tool.iter().map(|tool| either(None, Some(tool))));
    parts.collect::<Result<Vec<_>, _>>().map(Formula::all)
}

/// A task that is gone, and one that is new with the very same statements, are one task.
pub fn follow_renamed_tasks(old: &mut Policy, new: &Policy) {
    let contents = |policy: &Policy, other: &Policy| {
        let known: HashSet<&String> = other.tasks.iter().collect();
        let rules = policy.rules.iter().map(|rule| (rule.block, &rule.origin));
        let mut tasks: BTreeMap<TaskId, BTreeSet<String>> = BTreeMap::new();
        for (block, origin) in rules.chain(policy.limits.iter().map(|limit| (limit.block, &limit.origin))) {
            if let Block::Task(task) = block
                && !known.contains(&policy.tasks[task])
            {
                tasks.entry(task).or_default().insert(origin.summary());
            }
        }
        tasks.into_iter().map(|(task, statements)| (statements, task)).collect::<BTreeMap<_, _>>()
    };
    let added = contents(new, old);
    for (statements, task) in contents(old, new) {
        added.get(&statements).into_iter().for_each(|renamed| old.tasks[task].clone_from(&new.tasks[*renamed]));
    }
}

fn line(span: Span, text: &str, because: Option<String>, side: Age, sources: &Sources) -> Line {
    Line {
        file: sources.file(span.file).name.clone(),
        line: sources.line(span),
        because,
        side,
        text: text::shorten(text, 300),
        id: span.file,
    }
}

/// `loose` is the age of the weaker side.
fn change(weakening: Weakening, loose: Age, sides: [&ScopedPolicy; 2]) -> Change {
    let Weakening { aspect, subject, summaries: [widens, narrows], gravity, shown, block, origins } = weakening;
    let (direction, summary) = match (&shown, loose) {
        (SearchResult::Unproved(why), Age::New) => {
            (Direction::Unproved, format!("may widen, so that it {widens}: {why}"))
        }
        (SearchResult::Unproved(_), Age::Old) => (Direction::Narrows, format!("may narrow, so that it {narrows}")),
        (_, Age::New) => (Direction::Widens, widens),
        (_, Age::Old) => (Direction::Narrows, narrows),
    };
    let ages = if loose == Age::New { [Age::New, Age::Old] } else { [Age::Old, Age::New] };
    let mut rules = Vec::new();
    for (age, origins) in ages.into_iter().zip(origins) {
        let ScopedPolicy { policy, sources, .. } = sides[age as usize];
        // The grants that stand for a library's importer have no text.
        for origin in origins.into_iter().filter(|origin| !origin.text.is_empty()) {
            let at =
                policy.rules.iter().find(|rule| rule.origin.span == origin.span && rule.origin.text == origin.text);
            let line = line(
                origin.span,
                &origin.summary(),
                at.and_then(|rule| Some(rule.because.as_ref()?.written.clone())),
                age,
                sources,
            );
            rules.extend((!rules.contains(&line)).then_some(line));
        }
    }
    let witness = shown.witness();
    let [old, new] = sides.map(|side| witness.as_ref().map(|witness| witness.answer(&side.policy).effect));
    let given = witness.iter().flat_map(|witness| &witness.given).map(ToString::to_string).collect();
    let (witness, ScopeNames { task, tool }) = witness
        .map_or((None, block), |Witness { request, task, tool, .. }| {
            (Some(request.to_string()), ScopeNames { task, tool })
        });
    Change { direction, summary, witness, given, old, new, task, tool, rules, kind: aspect, subject, gravity }
}

/// The entries that the model cannot represent, and that only this side has.
fn unmodelled(side: &ScopedPolicy, other: &ScopedPolicy, age: Age) -> Vec<Change> {
    let known: HashSet<_> = other.policy.unmodelled.iter().map(|entry| (entry.verb, entry.loss, &entry.what)).collect();
    let own = side.policy.unmodelled.iter().filter(|entry| !known.contains(&(entry.verb, entry.loss, &entry.what)));
    let modelled: HashSet<&String> = other.policy.modelled.iter().collect();
    let (verb, narrowing) = if age == Age::New { ("adds", Narrowing::Added) } else { ("removes", Narrowing::Removed) };
    let change = |entry: &Unmodelled| {
        let summary = format!("{verb} what polc cannot represent: {}", text::quote(&text::shorten(&entry.what, 400)));
        Change {
            direction: if entry.narrows_if == Some(narrowing) { Direction::Narrows } else { Direction::Unproved },
            rules: vec![line(entry.span, &text::visible(&entry.what), None, age, &side.sources)],
            ..Change::unproved("entries that polc cannot represent".to_owned(), summary)
        }
    };
    own.filter(|entry| !modelled.contains(&entry.what)).map(change).collect()
}

/// By direction, then each subject by its gravest change.
fn sort(changes: &mut [Change]) {
    let mut gravest = BTreeMap::new();
    for (place, change) in changes.iter().enumerate() {
        let (gravity, _) = gravest.entry((change.direction, change.subject.clone())).or_insert((0, place));
        *gravity = change.gravity.max(*gravity);
    }
    changes.sort_by_cached_key(|change| {
        let (gravity, first) = gravest[&(change.direction, change.subject.clone())];
        (change.direction, Reverse(gravity), first, Reverse(change.gravity))
    });
}
