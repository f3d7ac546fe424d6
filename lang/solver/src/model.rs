//! A policy's answers as formulas. The scope is a part of them, so one search covers every task and tool.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use polc_core::index::ArgumentIndex;
use polc_core::index::Index;
use polc_core::pattern::path::Anchors;
use polc_core::policy::{
    Block, Builtin, Effect, LabelId, Literal, LiteralKind, Pattern, PatternId, Policy, RelationRef, Rule, Scope,
    Selector, TaskId, ToolId, Verb,
};
use polc_core::region::Region;
use polc_syntax::source::Origin;
use polc_syntax::text::Word;

use super::launching::launches;
use super::predicate::{Formula, Truth};
use super::rows::Calls;
use super::term::{Optionals, Term};
use super::view::{Part, Source, View};

/// Each item is a label, and an index among the label's patterns.
pub(crate) type LabelIndex = Index<(LabelId, usize)>;

pub struct Model<'a> {
    pub policy: &'a Policy,
    /// Whether a condition reads `approved`, here or in a policy that this one is compared with.
    pub reads_approvals: bool,
    pub(super) anchors: Rc<Anchors>,
    verbs: Vec<OnceCell<Parts<'a>>>,
    arguments: OnceCell<ArgumentIndex>,
    /// For a rule and a verb: when its guard holds, and what its exceptions take out.
    shared: RefCell<HashMap<(Source, Verb), (Truth, Formula)>>,
    pub(super) calls: RefCell<Calls>,
    /// By name and verb.
    pub(super) labels: RefCell<HashMap<(String, Verb), Rc<LabelIndex>>>,
    pub(super) declarations: OnceCell<Index<ToolId>>,
    pub(super) optionals: OnceCell<Optionals>,
    /// By name: whether the statements give the request being decided that label.
    pub(super) stated_labels: RefCell<HashMap<String, [Truth<Term>; 2]>>,
    /// The labels whose statements are being encoded, each for the sake of the one before it.
    pub(super) open_labels: RefCell<Vec<String>>,
    /// For each verb, what holds of its requests in every session under the policy.
    pub(super) admission: Vec<OnceCell<Rc<[Term]>>>,
}

#[derive(Default)]
struct Parts<'a> {
    index: Index<usize>,
    /// The same split up, if the policy has tasks. What is in no task is under `None`.
    by_task: HashMap<Option<TaskId>, Index<usize>>,
    entry_indexes: HashMap<PatternId, usize>,
    entries: Vec<Entry<'a>>,
}

/// A pattern of a statement, and its part once that has been asked for.
type Entry<'a> = (Source, &'a Pattern, OnceCell<Rc<Part<'a>>>);

impl<'a> Model<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        Self {
            policy,
            reads_approvals: reads_approvals(policy),
            anchors: Rc::new(policy.anchors.clone()),
            verbs: Verb::ALL.iter().map(|_| OnceCell::new()).collect(),
            arguments: OnceCell::new(),
            shared: RefCell::default(),
            calls: RefCell::default(),
            labels: RefCell::default(),
            declarations: OnceCell::new(),
            optionals: OnceCell::new(),
            stated_labels: RefCell::default(),
            open_labels: RefCell::default(),
            admission: Verb::ALL.iter().map(|_| OnceCell::new()).collect(),
        }
    }

    fn statement(&self, source: Source) -> (&'a Origin, Block, &'a Selector, Option<&'a Rule>) {
        match source {
            Source::Rule(rule) => {
                let rule = &self.policy.rules[rule];
                (&rule.origin, rule.block, &rule.selector, Some(rule))
            }
            Source::Limit(limit) => {
                let limit = &self.policy.limits[limit];
                (&limit.origin, limit.block, &limit.selector, None)
            }
        }
    }

    fn parts(&self, verb: Verb) -> &Parts<'a> {
        self.verbs[verb as usize].get_or_init(|| {
            let mut parts = Parts::default();
            let rules = self.policy.rules.keys().map(Source::Rule);
            for source in rules.chain(self.policy.limits.keys().map(Source::Limit)) {
                let (_, block, selector, rule) = self.statement(source);
                for pattern in selector.patterns.iter().filter(|_| selector.concerns(verb)) {
                    let entry = parts.entries.len();
                    for key in self.keys(verb, rule, pattern) {
                        if !self.policy.tasks.is_empty() {
                            parts.by_task.entry(Scope::from(block).task).or_default().add(&key, entry);
                        }
                        parts.index.add(&key, entry);
                    }
                    parts.entry_indexes.insert(pattern.id(), entry);
                    parts.entries.push((source, pattern, OnceCell::new()));
                }
            }
            parts
        })
    }

    fn keys(&self, verb: Verb, rule: Option<&Rule>, pattern: &Pattern) -> Vec<Vec<u8>> {
        self.arguments.get_or_init(|| ArgumentIndex::of(self.policy)).keys(rule, pattern, verb)
    }

    fn entry(&self, verb: Verb, entry: usize) -> Rc<Part<'a>> {
        let (source, pattern, part) = &self.parts(verb).entries[entry];
        part.get_or_init(|| Rc::new(self.part(*source, pattern, verb, &[]))).clone()
    }

    fn view_with(&self, verb: Verb, entries: Vec<usize>) -> View<'a> {
        View { verb, parts: entries.into_iter().map(|entry| self.entry(verb, entry)).collect() }
    }

    /// Without a pattern, it decides every request of the verb.
    pub fn view(&self, verb: Verb, near: Option<&Pattern>) -> View<'a> {
        self.view_with(verb, self.parts(verb).index.near(near, verb))
    }

    /// The patterns of the grants in [`Self::view`], for which no formula is made.
    pub fn grants_near(&self, verb: Verb, near: Option<&Pattern>) -> impl Iterator<Item = &'a Pattern> {
        let Parts { index, entries, .. } = self.parts(verb);
        let is_grant = |source| self.statement(source).3.is_some_and(|rule| rule.effect == Effect::Allow);
        index.near(near, verb).into_iter().map(|entry| &entries[entry]).filter(move |it| is_grant(it.0)).map(|it| it.1)
    }

    /// The parts of the rules of one kind. They decide no request.
    pub fn parts_where(&self, verb: Verb, is_wanted: impl Fn(&Rule) -> bool) -> Vec<Rc<Part<'a>>> {
        let entries = self.parts(verb).entries.iter().enumerate();
        let wanted = entries.filter(|(_, (source, ..))| self.statement(*source).3.is_some_and(&is_wanted));
        wanted.map(|(entry, _)| self.entry(verb, entry)).collect()
    }

    /// The whole views of two policies, less what both begin and end with. That is most of a large policy, so each such
    /// part is made, compared and let go.
    pub fn views_apart(&self, other: &Self, verb: Verb) -> [View<'a>; 2] {
        let [here, there] = [self, other].map(|model| &model.parts(verb).entries);
        let is_same = |(one, twin): &(&Entry<'a>, &Entry<'a>)| {
            self.part(one.0, one.1, verb, &[]).signature() == other.part(twin.0, twin.1, verb, &[]).signature()
        };
        let start = here.iter().zip(there).take_while(is_same).count();
        let end = here[start..].iter().rev().zip(there[start..].iter().rev()).take_while(is_same).count();
        [(self, here), (other, there)].map(|(model, all)| model.view_with(verb, (start..all.len() - end).collect()))
    }

    /// A smaller view, which decides only the requests for which this pattern of a rule holds or fails.
    pub fn view_of(&self, verb: Verb, pattern: &Pattern) -> View<'a> {
        self.view_with(verb, self.beside(verb, pattern))
    }

    /// The same for a pattern of a rule that may be another policy's.
    pub fn view_like(&self, verb: Verb, rule: Option<&Rule>, pattern: &Pattern) -> View<'a> {
        self.view_with(verb, self.parts(verb).index.near_keys(&self.keys(verb, rule, pattern)))
    }

    /// The statements of the parts of [`Self::view_of`], for which no formula is made.
    pub fn sources_beside(&self, verb: Verb, pattern: &Pattern) -> impl Iterator<Item = Source> {
        self.beside(verb, pattern).into_iter().map(move |entry| self.parts(verb).entries[entry].0)
    }

    fn beside(&self, verb: Verb, pattern: &Pattern) -> Vec<usize> {
        let Parts { index, by_task, entry_indexes, entries } = self.parts(verb);
        let statement = entry_indexes.get(&pattern.id()).map(|entry| self.statement(entries[*entry].0));
        let keys = self.keys(verb, statement.and_then(|(.., rule)| rule), pattern);
        let Some((_, Block::Task(task), ..)) = statement else { return index.near_keys(&keys) };
        let indexes = [None, Some(task)].into_iter().filter_map(|task| by_task.get(&task));
        let mut entries: Vec<usize> = indexes.flat_map(|index| index.near_keys(&keys)).collect();
        entries.sort_unstable();
        entries
    }

    /// What a pattern of this statement does.
    pub fn part_of(&self, source: Source, pattern: &'a Pattern, verb: Verb) -> Part<'a> {
        let entry = self.parts(verb).entry_indexes.get(&pattern.id());
        entry.map_or_else(|| self.part(source, pattern, verb, &[]), |entry| Part::clone(&self.entry(verb, *entry)))
    }

    /// What a pattern would do, or would do without some of its statement's exceptions.
    pub fn part(&self, source: Source, pattern: &'a Pattern, verb: Verb, dropped: &[usize]) -> Part<'a> {
        let (origin, block, selector, rule) = self.statement(source);
        let effect = rule.map_or(Effect::Deny, |rule| rule.effect);
        let permits = effect == Effect::Allow;
        let cached = self.shared.borrow().get(&(source, verb)).cloned();
        let (truth, mut freed) = cached.unwrap_or_else(|| {
            let truth = match (source, rule) {
                (Source::Limit(limit), _) => self.is_past(&self.policy.limits[limit], verb),
                (_, rule) => self.guard(selector, rule.and_then(|rule| rule.condition.as_ref()), verb, permits),
            };
            let shared = (truth, Formula::of(&freed(selector, verb, &[])));
            if selector.patterns.len() > 1 || !selector.except.is_empty() {
                self.shared.borrow_mut().insert((source, verb), shared.clone());
            }
            shared
        });
        let named = selector.named_by(pattern, verb);
        let matched = if verb == Verb::Run {
            matched_commands(pattern, &named, &self::freed(selector, verb, dropped), permits)
        } else {
            if !dropped.is_empty() {
                freed = Formula::of(&self::freed(selector, verb, dropped));
            }
            Formula::of(&named).without(&freed)
        };
        let matches = self.block(block).and(&matched);
        let condition = rule.and_then(|rule| rule.condition.as_ref());
        let is_total = condition.is_some_and(|condition| condition.uses.typed_tests.len() == condition.literals.len());
        Part {
            source,
            origin,
            target: pattern,
            effect,
            needs_approval: permits && rule.is_some_and(|rule| rule.approver.is_some()),
            holds: matches.and(&truth.yes),
            // Only a call that does not fit could make such a guard fail, and that is denied before any rule.
            fails: if is_total { Formula::FALSE } else { matches.and(&truth.error()) },
            matches,
        }
    }

    /// The requests of a verb that one pattern of a selector matches, read as a grant's is or as a restriction's.
    pub fn selected(&self, selector: &Selector, pattern: &Pattern, verb: Verb, permits: bool) -> Formula {
        match (selector.named_by(pattern, verb), freed(selector, verb, &[])) {
            _ if !selector.concerns(verb) => Formula::FALSE,
            (named, freed) if verb == Verb::Run => matched_commands(pattern, &named, &freed, permits),
            (named, freed) => Formula::of(&named.without(&freed)),
        }
    }
}

fn freed(selector: &Selector, verb: Verb, dropped: &[usize]) -> Region {
    let kept = selector.except.iter().enumerate().filter(|(index, _)| !dropped.contains(index));
    Region::any(kept.map(|(_, except)| selector.freed_by(except, verb)))
}

/// A grant never sees what a command starts in turn, but its `except` does.
fn matched_commands(pattern: &Pattern, named: &Region, freed: &Region, permits: bool) -> Formula {
    let matched = named.without(freed);
    if permits {
        Formula::of(&matched).without(&launches(freed))
    } else if pattern.is_direct {
        Formula::of(&matched)
    } else {
        Formula::of(&matched).or(&launches(&matched))
    }
}

fn reads_approvals(policy: &Policy) -> bool {
    fn reads(literals: &[Literal]) -> bool {
        literals.iter().any(|literal| {
            matches!(literal.kind, LiteralKind::Relation(RelationRef::Builtin(Builtin::Approved), _))
                || literal.parts().into_iter().any(reads)
        })
    }
    let guards =
        policy.rules.iter().map(|it| &it.condition).chain(policy.labels.iter().map(|it| &it.condition)).flatten();
    let claims = policy.assertions.iter().filter_map(|it| it.claim.condition());
    let bodies = policy.relations.iter().flat_map(|it| &it.clauses).map(|it| &it.body);
    guards.chain(claims).chain(bodies).any(|it| it.uses.reads_history && reads(&it.literals))
}
