//! A policy's answers as formulas. The scope is a part of them, so one search covers every task and tool.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use super::fact::{Fact, Formula, Root, Slot, Truth};
use super::form::{Former, Vocabulary};
use super::index::{self, Index};
use super::launching::launches;
use super::sieve::Sieves;
use crate::pattern::{self, PatternText};
use crate::policy::{
    Amount, Block, Comparison, Effect, Label, NETWORK_LABELS, Policy, Rule, Scope, Selector, TRUSTED, Target, Verb,
};
use crate::region::Region;
use crate::source::Origin;
use crate::text::Word;

pub struct Model<'a> {
    pub policy: &'a Policy,
    pub(super) vocabulary: &'a Vocabulary,
    pub(super) former: Former<'a>,
    verbs: Vec<OnceCell<Parts<'a>>>,
    sieves: OnceCell<Sieves>,
    /// For a rule and a verb: when its guard holds, and what its exceptions take out.
    shared: RefCell<HashMap<(Source, Verb), (Truth, Formula)>>,
    /// By name and verb.
    labels: RefCell<HashMap<(String, Verb), Rc<LabelIndex>>>,
    pub(super) declarations: OnceCell<Index<usize>>,
    /// How many searches have run out of budget.
    pub(super) exhausted: Cell<u32>,
}

/// Places in the labels, and among their targets.
type LabelIndex = Index<(usize, usize)>;

#[derive(Default)]
struct Parts<'a> {
    index: Index<usize>,
    /// The same split up, if the policy has tasks. What is in no task is under `None`.
    by_task: HashMap<Option<usize>, Index<usize>>,
    places: HashMap<*const Target, usize>,
    entries: Vec<(Source, &'a Target, OnceCell<Rc<Part<'a>>>)>,
}

/// A place in the policy's rules or limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Rule(usize),
    Limit(usize),
}

/// What one target of a rule or a limit does to the requests of one verb.
#[derive(Clone)]
pub struct Part<'a> {
    pub source: Source,
    pub origin: &'a Origin,
    pub target: &'a Target,
    pub effect: Effect,
    /// Whether it is a grant `with approval`.
    pub needs_approval: bool,
    /// It is in scope, and its selector matches.
    pub matches: Formula,
    /// It matches, and its guard holds.
    pub holds: Formula,
    /// It matches, and its guard is an error.
    pub fails: Formula,
}

/// The parts that decide the requests of one verb near some target. Its formulas say nothing of other requests.
#[derive(Clone)]
pub struct View<'a> {
    pub verb: Verb,
    pub parts: Vec<Rc<Part<'a>>>,
}

impl<'a> Model<'a> {
    pub fn new(policy: &'a Policy, vocabulary: &'a Vocabulary) -> Self {
        Self {
            policy,
            vocabulary,
            former: Former::new(policy, vocabulary),
            verbs: Verb::ALL.iter().map(|_| OnceCell::new()).collect(),
            sieves: OnceCell::new(),
            shared: RefCell::default(),
            labels: RefCell::default(),
            declarations: OnceCell::new(),
            exhausted: Cell::new(0),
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
            let rules = (0..self.policy.rules.len()).map(Source::Rule);
            for source in rules.chain((0..self.policy.limits.len()).map(Source::Limit)) {
                let (_, block, selector, rule) = self.statement(source);
                for target in selector.targets.iter().filter(|_| selector.concerns(verb)) {
                    let entry = parts.entries.len();
                    for key in self.keys(verb, rule, target) {
                        if !self.policy.tasks.is_empty() {
                            parts.by_task.entry(Scope::from(block).task).or_default().add(&key, entry);
                        }
                        parts.index.add(&key, entry);
                    }
                    parts.places.insert(target, entry);
                    parts.entries.push((source, target, OnceCell::new()));
                }
            }
            parts
        })
    }

    fn keys(&self, verb: Verb, rule: Option<&Rule>, target: &Target) -> Vec<Vec<u8>> {
        let sifted =
            rule.and_then(|rule| self.sieves.get_or_init(|| Sieves::of(self.policy)).key_of_rule(rule, target));
        sifted.map_or_else(|| index::keys(target, verb == Verb::Connect), |key| vec![key])
    }

    fn entry(&self, verb: Verb, entry: usize) -> Rc<Part<'a>> {
        let (source, target, part) = &self.parts(verb).entries[entry];
        part.get_or_init(|| Rc::new(self.part(*source, target, verb, &[]))).clone()
    }

    /// Without a target, it decides every request of the verb.
    pub fn view(&self, verb: Verb, near: Option<&Target>) -> View<'a> {
        let entries = self.parts(verb).index.near(near, verb == Verb::Connect);
        View { verb, parts: entries.into_iter().map(|entry| self.entry(verb, entry)).collect() }
    }

    /// A smaller view, which decides only the requests for which this target of a rule holds or fails.
    pub fn view_of(&self, verb: Verb, target: &Target) -> View<'a> {
        View { verb, parts: self.beside(verb, target).into_iter().map(|entry| self.entry(verb, entry)).collect() }
    }

    /// The same for a target of a rule that may be another policy's.
    pub fn view_like(&self, verb: Verb, rule: Option<&Rule>, target: &Target) -> View<'a> {
        let entries = self.parts(verb).index.near_keys(&self.keys(verb, rule, target));
        View { verb, parts: entries.into_iter().map(|entry| self.entry(verb, entry)).collect() }
    }

    /// The statements of the parts of [`Self::view_of`], for which no formula is made.
    pub fn sources_beside(&self, verb: Verb, target: &Target) -> impl Iterator<Item = Source> {
        self.beside(verb, target).into_iter().map(move |entry| self.parts(verb).entries[entry].0)
    }

    fn beside(&self, verb: Verb, target: &Target) -> Vec<usize> {
        let Parts { index, by_task, places, entries } = self.parts(verb);
        let statement = places.get(&std::ptr::from_ref(target)).map(|entry| self.statement(entries[*entry].0));
        let keys = self.keys(verb, statement.and_then(|(.., rule)| rule), target);
        let Some((_, Block::Task(task), ..)) = statement else { return index.near_keys(&keys) };
        let indexes = [None, Some(task)].into_iter().filter_map(|task| by_task.get(&task));
        let mut entries: Vec<usize> = indexes.flat_map(|index| index.near_keys(&keys)).collect();
        entries.sort_unstable();
        entries
    }

    /// What a target of this statement does.
    pub fn part_of(&self, source: Source, target: &'a Target, verb: Verb) -> Part<'a> {
        let entry = self.parts(verb).places.get(&std::ptr::from_ref(target));
        entry.map_or_else(|| self.part(source, target, verb, &[]), |entry| Part::clone(&self.entry(verb, *entry)))
    }

    /// What a target would do, or would do without some of its statement's exceptions.
    pub fn part(&self, source: Source, target: &'a Target, verb: Verb, dropped: &[usize]) -> Part<'a> {
        let (origin, block, selector, rule) = self.statement(source);
        let effect = rule.map_or(Effect::Deny, |rule| rule.effect);
        let permits = effect == Effect::Allow;
        let cached = self.shared.borrow().get(&(source, verb)).cloned();
        let (truth, mut freed) = cached.unwrap_or_else(|| {
            let truth = match (source, rule) {
                (Source::Limit(limit), _) => self.is_past(limit, verb),
                (_, rule) => self.guard(selector, rule.and_then(|rule| rule.condition.as_ref()), verb, permits),
            };
            let shared = (truth, Formula::of(&freed(selector, verb, &[])));
            if selector.targets.len() > 1 || !selector.except.is_empty() {
                self.shared.borrow_mut().insert((source, verb), shared.clone());
            }
            shared
        });
        let named = selector.named_by(target, verb);
        let matched = if verb == Verb::Run {
            matched_commands(&named, &self::freed(selector, verb, dropped), permits)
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
            target,
            effect,
            needs_approval: permits && rule.is_some_and(|rule| rule.approver.is_some()),
            holds: matches.and(&truth.yes),
            // Only a call that does not fit could make such a guard fail, and that is denied before any rule.
            fails: if is_total { Formula::FALSE } else { matches.and(&truth.error()) },
            matches,
        }
    }

    fn is_past(&self, limit: usize, verb: Verb) -> Truth {
        let limit = &self.policy.limits[limit];
        let selector = &limit.selector;
        let is_past = match limit.amount {
            _ if verb == Verb::Connect && selector.verbs == [Verb::Http] => Formula::TRUE,
            Amount::Bytes(_) => Formula::FALSE,
            Amount::Requests(0) => Formula::TRUE,
            Amount::Requests(most) => {
                let counted =
                    self.former.matched(limit.block, &selector.verbs, selector.region(selector.verbs[0]).clone());
                let counter = self.vocabulary.counters.number((counted, limit.period.seconds()));
                Slot::new(Root::Counter(counter)).amount(Comparison::AtLeast, most.into())
            }
        };
        Truth { no: is_past.negated(), yes: is_past }
    }

    /// The scopes that include a block.
    pub fn block(&self, block: Block) -> Formula {
        match block {
            Block::Top => Formula::TRUE,
            Block::Task(task) => self.task(Some(task)),
            Block::Tool(tool) => Formula::Atom(Fact::Runner(self.policy.tools[tool].names.clone())),
        }
    }

    /// The scopes with this task, or with none.
    pub fn task(&self, task: Option<usize>) -> Formula {
        Formula::Atom(Fact::Task(task.map(|task| (*self.policy.tasks[task]).into())))
    }

    /// The scopes with this tool's block, or those in which the agent itself acts.
    pub fn runner(&self, tool: Option<usize>) -> Formula {
        let any_tool =
            || pattern::names(&PatternText::new("*")).map_or(Formula::FALSE, |any| Formula::Atom(Fact::Runner(any)));
        tool.map_or_else(|| any_tool().negated(), |tool| self.block(Block::Tool(tool)))
    }

    /// That the request is made in this scope.
    pub fn scope(&self, scope: Scope) -> Formula {
        self.task(scope.task).and(&self.runner(scope.tool))
    }

    /// That the request is made with this task or none, and by this tool or the agent, whichever policy has them.
    pub fn named_scope(&self, task: Option<&str>, tool: Option<&str>) -> Formula {
        let runner = tool
            .map_or_else(|| self.runner(None), |tool| Formula::Atom(Fact::Runner(pattern::Language::literal(tool))));
        Formula::Atom(Fact::Task(task.map(Rc::from))).and(&runner)
    }

    /// The scopes that have all the blocks of that one.
    pub fn scopes_including(&self, task: Option<&str>, tool: Option<&str>) -> Formula {
        let names = |tool| {
            self.policy
                .tool_block(tool)
                .map_or_else(|| pattern::Language::literal(tool), |block| self.policy.tools[block].names.clone())
        };
        let facts = task
            .map(|task| Fact::Task(Some(task.into())))
            .into_iter()
            .chain(tool.map(|tool| Fact::Runner(names(tool))));
        Formula::all(facts.map(Formula::Atom))
    }

    /// What a formula on this policy's blocks says of one scope. The result no longer speaks of scopes.
    pub fn in_scope(&self, formula: &Formula, scope: Scope) -> Formula {
        let (task, names) =
            (scope.task.map(|task| &*self.policy.tasks[task]), scope.tool.map(|tool| &self.policy.tools[tool].names));
        formula.rewritten(&mut |fact| match fact {
            Fact::Task(this) => Some(Formula::Const(this.as_deref() == task)),
            Fact::Runner(these) => Some(Formula::Const(Some(these) == names)),
            _ => None,
        })
    }

    /// The requests of a verb that one target of a selector matches, read as a grant's is or as a restriction's.
    pub fn selected(&self, selector: &Selector, target: &Target, verb: Verb, permits: bool) -> Formula {
        match (selector.named_by(target, verb), freed(selector, verb, &[])) {
            _ if !selector.concerns(verb) => Formula::FALSE,
            (named, freed) if verb == Verb::Run => matched_commands(&named, &freed, permits),
            (named, freed) => Formula::of(&named.without(&freed)),
        }
    }

    /// The requests near a target that may carry a label. For `trusted`, those that surely do.
    pub fn marked(&self, name: &str, verb: Verb, near: Option<&Target>) -> Formula {
        let index = self
            .labels
            .borrow_mut()
            .entry((name.to_owned(), verb))
            .or_insert_with(|| {
                let mut index = Index::default();
                let labels = self.policy.labels.iter().enumerate();
                for (place, label) in labels.filter(|(_, label)| label.name == name && label.selector.concerns(verb)) {
                    let insert = if verb == Verb::Connect { Index::insert_whole } else { Index::insert };
                    label
                        .selector
                        .targets
                        .iter()
                        .enumerate()
                        .for_each(|(at, target)| insert(&mut index, target, (place, at)));
                }
                Rc::new(index)
            })
            .clone();
        let stated = Formula::any(index.near(near, verb == Verb::Connect).into_iter().map(|(label, target)| {
            let label = &self.policy.labels[label];
            self.labelled(label, &label.selector.targets[target], verb, name == TRUSTED)
        }));
        let is_implied = verb.is_outbound() && NETWORK_LABELS.contains(&name);
        if is_implied { stated.or(&self.marked(TRUSTED, verb, near).negated()) } else { stated }
    }

    /// The requests that one target of a label surely marks if it `permits`, as `trusted` does, and otherwise may mark.
    pub fn labelled(&self, label: &Label, target: &Target, verb: Verb, permits: bool) -> Formula {
        let truth = self.guard(&label.selector, label.condition.as_ref(), verb, permits);
        let holds = if permits { truth.yes } else { truth.no.negated() };
        Formula::all([self.block(label.block), self.selected(&label.selector, target, verb, permits), holds])
    }
}

fn freed(selector: &Selector, verb: Verb, dropped: &[usize]) -> Region {
    let kept = selector.except.iter().enumerate().filter(|(place, _)| !dropped.contains(place));
    Region::any(kept.map(|(_, except)| selector.freed_by(except, verb)))
}

/// A grant never sees what a command starts in turn, but its `except` does.
fn matched_commands(named: &Region, freed: &Region, permits: bool) -> Formula {
    let matched = named.without(freed);
    if permits {
        Formula::of(&matched).without(&launches(freed))
    } else {
        Formula::of(&matched).or(&launches(&matched))
    }
}

impl<'a> View<'a> {
    fn any(&self, formula: impl Fn(&Part) -> Option<Formula>) -> Formula {
        Formula::any(self.parts.iter().filter_map(|part| formula(part)))
    }

    /// Some grant applies.
    pub fn granted(&self) -> Formula {
        self.any(|part| (part.effect == Effect::Allow).then(|| part.holds.clone()))
    }

    /// A denial, a limit or an error refuses it, whatever is granted.
    pub fn denied(&self) -> Formula {
        self.any(|part| Some(if part.effect == Effect::Deny { part.holds.or(&part.fails) } else { part.fails.clone() }))
    }

    pub fn asked(&self) -> Formula {
        self.any(|part| (part.effect == Effect::Ask).then(|| part.holds.clone()))
    }

    /// The rules give this answer or a looser one. For a call, see also [`Model::at_most`].
    pub fn at_most(&self, effect: Effect) -> Formula {
        let plain = |part: &Part| (part.effect == Effect::Allow && !part.needs_approval).then(|| part.holds.clone());
        match effect {
            Effect::Allow => self.any(plain).without(&self.denied()).without(&self.asked()),
            Effect::Ask => self.granted().without(&self.denied()),
            Effect::Deny => Formula::TRUE,
        }
    }

    /// The same with fewer grants. The others can still deny, by an error.
    #[must_use]
    pub fn granting(&self, is_kept: impl Fn(&Part) -> bool) -> Self {
        let kept = |part: &Rc<Part<'a>>| match part.effect != Effect::Allow || is_kept(part) {
            true => Some(part.clone()),
            false => {
                (part.fails != Formula::FALSE).then(|| Rc::new(Part { holds: Formula::FALSE, ..Part::clone(part) }))
            }
        };
        Self { verb: self.verb, parts: self.parts.iter().filter_map(kept).collect() }
    }

    /// Without the limits that count. Those that are left always deny.
    #[must_use]
    pub fn uncounted(&self) -> Self {
        self.without(|part| matches!(part.source, Source::Limit(_)) && part.holds != part.matches)
    }

    #[must_use]
    pub fn without(&self, is_dropped: impl Fn(&Part) -> bool) -> Self {
        Self { verb: self.verb, parts: self.parts.iter().filter(|part| !is_dropped(part)).cloned().collect() }
    }
}

impl Part<'_> {
    pub fn rule<'p>(&self, policy: &'p Policy) -> Option<&'p Rule> {
        if let Source::Rule(rule) = self.source { Some(&policy.rules[rule]) } else { None }
    }

    pub fn is_of(&self, target: &Target) -> bool {
        std::ptr::eq(self.target, target)
    }
}
