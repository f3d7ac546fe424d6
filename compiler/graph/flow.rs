//! Where labelled data can go with no approval and no taint rule in its way.
//!
//! Whoever makes a request with the label holds the data. A call hands it to the tool and a result to the caller. A
//! file hands it to another task, whose session never saw the label, so that no taint rule there knows of it.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;

use ascent::ascent_run;
use petgraph::graphmap::DiGraphMap;
use polc_lang::analysis::{Formula, Index, Past};
use polc_lang::policy::{Block, Effect, Scope, Verb};
use polc_lang::region::{OverBudget, Region};

use super::reach::{Hop, Reach};
use super::{Grant, Graph};

/// A scope that holds the data, and whether its session's history shows that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Holder {
    scope: Scope,
    is_tainted: bool,
}

pub struct Question<'q> {
    pub from: &'q str,
    /// The labels that taint rules see once a session has the data.
    pub taints: &'q [&'q str],
    /// Requests to leave out of account.
    pub exempt: &'q dyn Fn(Verb) -> Formula,
}

pub struct Flow<'a> {
    /// The calls that lead to the source, the source, the steps between, and the sink.
    pub hops: Vec<Hop<'a>>,
    /// The source's place among them.
    pub source: usize,
}

pub struct Spread<'s, 'a> {
    graph: &'s Graph<'a>,
    reach: &'s Reach<'a>,
    question: &'s Question<'s>,
    sources: BTreeMap<Scope, Hop<'a>>,
    /// The nearest to a source first.
    holders: Vec<Holder>,
    /// From whom each has the data by a shortest way; `None` for a source.
    before: HashMap<Holder, Option<Holder>>,
    channels: RefCell<HashMap<(Holder, Scope), Option<[Hop<'a>; 2]>>>,
    /// What each task's scopes may read, to find what a write meets.
    reads: RefCell<HashMap<Scope, Rc<(Vec<Grant<'a>>, Index<usize>)>>>,
    is_over_budget: Cell<bool>,
}

impl<'s, 'a> Spread<'s, 'a> {
    pub fn of(graph: &'s Graph<'a>, reach: &'s Reach<'a>, question: &'s Question<'s>) -> Result<Self, OverBudget> {
        Self::from(graph, reach, question, &|_| true)
    }

    /// Of the data that is first read in these scopes.
    pub fn from(
        graph: &'s Graph<'a>,
        reach: &'s Reach<'a>,
        question: &'s Question<'s>,
        starts: &dyn Fn(Scope) -> bool,
    ) -> Result<Self, OverBudget> {
        let mut spread = Self {
            graph,
            reach,
            question,
            sources: BTreeMap::new(),
            holders: Vec::new(),
            before: HashMap::new(),
            channels: RefCell::default(),
            reads: RefCell::default(),
            is_over_budget: Cell::new(false),
        };
        let scopes = || reach.unattended.keys().copied();
        let source = |scope| Some((scope, spread.labelled(Holder { scope, is_tainted: false }, question.from)?));
        spread.sources = scopes().filter(|scope| starts(*scope)).filter_map(source).collect();
        let this = &spread;
        let mut derived = ascent_run! {
            relation unattended(Scope) = scopes().map(|scope| (scope,)).collect();
            relation calls(Scope, Scope) = reach.calls.keys().copied().collect();
            relation source(Scope) = this.sources.keys().map(|scope| (*scope,)).collect();
            relation step(Option<Holder>, Holder);
            relation holds(Holder);
            relation sees(Scope);

            // What a task's own agent comes to see, it sees with the label. Its taint rules are the author's answer there.
            sees(scope) <-- source(scope);
            sees(caller) <-- sees(callee), calls(caller, callee), unattended(caller);

            holds(holder) <-- step(_, holder);
            step(None, Holder { scope: *scope, is_tainted: true }) <-- source(scope);
            step(Some(*held), Holder { scope: *caller, ..*held }) <--
                holds(held), calls(caller, held.scope), unattended(caller);
            step(Some(*held), Holder { scope: *callee, ..*held }) <--
                holds(held), calls(held.scope, callee), if this.call(*held, *callee).is_some();
            step(Some(*held), Holder { scope: *reader, is_tainted: false }) <--
                holds(held), unattended(reader), if reader.task != held.scope.task,
                !sees(Scope { task: reader.task, tool: None }), if this.channel(*held, *reader).is_some();
        };
        derived.step.sort_unstable();
        let steps = DiGraphMap::<_, ()>::from_edges(derived.step.into_iter().map(|(from, to)| (from, Some(to))));
        let mut queue = VecDeque::from([None]);
        while let Some(from) = queue.pop_front() {
            for holder in steps.neighbors(from).flatten() {
                if let Entry::Vacant(entry) = spread.before.entry(holder) {
                    entry.insert(from);
                    spread.holders.push(holder);
                    queue.push_back(Some(holder));
                }
            }
        }
        if spread.is_over_budget.get() { Err(OverBudget) } else { Ok(spread) }
    }

    /// How the data comes to a task, from its source on.
    pub fn way_to(&self, task: Option<usize>) -> Option<Vec<Hop<'a>>> {
        let mut flow = self.flow(*self.holders.iter().find(|holder| holder.scope.task == task)?);
        Some(flow.hops.split_off(flow.source))
    }

    /// For each task in which a holder in one of these scopes can make a request with this label, a shortest way there.
    pub fn flows_to(&self, label: &str, ends: &dyn Fn(Scope) -> bool) -> Result<Vec<Flow<'a>>, OverBudget> {
        let mut flows = BTreeMap::new();
        for holder in self.holders.iter().filter(|holder| ends(holder.scope)) {
            if !flows.contains_key(&holder.scope.task)
                && let Some(sink) = self.labelled(*holder, label)
            {
                flows.entry(holder.scope.task).or_insert(self.flow(*holder)).hops.push(sink);
            }
        }
        if self.is_over_budget.get() { Err(OverBudget) } else { Ok(flows.into_values().collect()) }
    }

    fn flow(&self, end: Holder) -> Flow<'a> {
        let holders: Vec<Holder> = std::iter::successors(Some(end), |holder| self.before[holder]).collect();
        let start = holders[holders.len() - 1].scope;
        let mut hops = self.reach.path_to(start);
        let source = hops.len();
        hops.push(self.sources[&start].clone());
        for pair in holders.windows(2).rev() {
            let (to, from) = (pair[0].scope, pair[1]);
            if to.task != from.scope.task {
                let through = |[write, read]: [Hop<'a>; 2]| [vec![write], self.reach.path_to(to), vec![read]].concat();
                hops.extend(self.channel(from, to).into_iter().flat_map(through));
            } else if !self.reach.calls.contains_key(&(to, from.scope)) {
                hops.extend(self.call(from, to));
            }
        }
        Flow { hops, source }
    }

    /// The hop, if some of its requests are still allowed to this holder.
    fn open(&self, holder: Holder, grant: Grant<'a>, requests: &Formula) -> Option<Hop<'a>> {
        let model = self.graph.model;
        let mut requests = model.in_scope(&requests.without(&(self.question.exempt)(grant.verb)), holder.scope);
        if holder.is_tainted {
            requests = model.assuming(&requests, Past::Tainted(self.question.taints));
        }
        let is_possible = model.is_possible(&requests, Some(grant.target));
        self.is_over_budget.set(self.is_over_budget.get() || is_possible.is_err());
        (is_possible == Ok(true)).then_some(Hop { scope: holder.scope, grant, requests })
    }

    fn labelled(&self, holder: Holder, label: &str) -> Option<Hop<'a>> {
        let (graph, scope) = (self.graph, holder.scope);
        let has_labels = |tool| graph.policy().labels.iter().any(|label| label.block == Block::Tool(tool));
        let inherited =
            scope.tool.filter(|tool| has_labels(*tool)).map(|_| graph.grants_of(Scope { tool: None, ..scope }));
        graph.grants_of(scope).into_iter().chain(inherited.into_iter().flatten()).find_map(|grant| {
            let marked = Some(graph.model.marked(label, grant.verb, Some(grant.target)))
                .filter(|marked| *marked != Formula::FALSE)?;
            self.open(holder, grant, &graph.through(grant, Effect::Allow).and(&marked))
        })
    }

    fn call(&self, caller: Holder, callee: Scope) -> Option<Hop<'a>> {
        self.reach.calls[&(caller.scope, callee)].iter().find_map(|hop| self.open(caller, hop.grant, &hop.requests))
    }

    /// A write, and a read of the same file.
    fn channel(&self, writer: Holder, reader: Scope) -> Option<[Hop<'a>; 2]> {
        let find = || {
            let (graph, model) = (self.graph, self.graph.model);
            let reads = self.reads.borrow_mut().entry(reader).or_insert_with(|| self.reads_of(reader).into()).clone();
            let (grants, index) = &*reads;
            let mut writes = graph.grants_of(writer.scope).into_iter().filter(|grant| grant.verb == Verb::Write);
            writes.find_map(|write| {
                index.near(Some(write.target), false).into_iter().find_map(|read| {
                    let readable =
                        graph.through(grants[read], Effect::Allow).without(&(self.question.exempt)(Verb::Read));
                    let readable =
                        model.in_scope(&readable, reader).without(&self.private_files([writer.scope, reader]));
                    let write = self.open(writer, write, &graph.through(write, Effect::Allow).and(&readable))?;
                    let read = Hop { scope: reader, grant: grants[read], requests: readable };
                    Some([write, read])
                })
            })
        };
        let known = self.channels.borrow().get(&(writer, reader)).cloned();
        known.unwrap_or_else(|| {
            let found = find();
            self.channels.borrow_mut().insert((writer, reader), found.clone());
            found
        })
    }

    fn reads_of(&self, scope: Scope) -> (Vec<Grant<'a>>, Index<usize>) {
        let grants: Vec<Grant> =
            self.graph.grants_of(scope).into_iter().filter(|grant| grant.verb == Verb::Read).collect();
        let mut index = Index::default();
        grants.iter().enumerate().for_each(|(place, grant)| index.insert(grant.target, place));
        (grants, index)
    }

    /// What one sandbox writes there, another never reads.
    fn private_files(&self, scopes: [Scope; 2]) -> Formula {
        let scratch = scopes.into_iter().flat_map(|scope| self.graph.policy().sandbox_in(scope).scratch.into_keys());
        let devices = ["null", "zero", "full", "random", "urandom", "tty"].map(|device| format!("/dev/{device}"));
        Formula::of(&Region::any(scratch.chain(devices).map(|path| Region::tree(&path))))
    }
}
