//! A policy, prepared once for all its sessions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use polc_core::eval::environment::Database;
use polc_core::eval::labels::reachable_labels;
use polc_core::eval::primitive::{Extent, PrimitiveRequest};
use polc_core::eval::query::{Budget, Inputs, QueryEvaluator};
use polc_core::eval::table::Table;
use polc_core::index::{ArgumentIndex, Index};
use polc_core::policy::{
    Block, IdVec, LabelId, LimitId, Policy, RelationId, RelationRef, Rule, RuleId, Scope, Selector, ToolId, Verb,
};
use polc_core::request::Request;
use polc_syntax::text::Word;

use super::compile::compile;
use super::program::{Program, Source, Trigger};

pub struct Engine {
    pub policy: Policy,
    pub(super) program: Program,
    /// For each relation of the program: its facts, or all its rows if it is constant. `None` for a view, and for a
    /// constant relation that is too much work to compute.
    pub(super) tables: IdVec<RelationId, Option<Arc<Table>>>,
    /// For each trigger, the views to which an event with that trigger may add rows. Under `None`, the views to which
    /// any event may.
    pub(super) triggered: HashMap<Option<Trigger>, Vec<usize>>,
    pub(super) declarations: Index<ToolId>,
    pub(super) rules: Indexes<RuleId>,
    pub(super) labels: Indexes<LabelId>,
    pub(super) limits: Indexes<LimitId>,
    arguments: ArgumentIndex,
    reachable: Mutex<HashMap<Scope, Vec<String>>>,
}

impl Engine {
    pub fn new(policy: Policy) -> Self {
        let program = compile(&policy);
        let mut facts = HashMap::new();
        let table = |source: &Source| match *source {
            Source::Derived(relation) => {
                Some(Arc::clone(facts.entry(relation).or_insert_with(|| policy.facts(relation))))
            }
            Source::Constant(relation) => QueryEvaluator::new(&policy, &Inputs::default(), &Budget::new())
                .table(None, RelationRef::Defined(relation), &[])
                .ok(),
            Source::View(_) => None,
        };
        let tables = program.sources.iter().map(table).collect();

        let mut triggered: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, view) in program.views.iter().enumerate() {
            let triggers =
                view.triggers.as_ref().map_or(vec![None], |triggers| triggers.iter().cloned().map(Some).collect());
            for trigger in triggers {
                triggered.entry(trigger).or_default().push(index);
            }
        }
        let mut declarations = Index::default();
        for (index, tool) in policy.tools.iter_enumerated() {
            declarations.add(tool.names.literal_prefix().as_bytes(), index);
        }
        let arguments = ArgumentIndex::of(&policy);
        let rules =
            indexes(&arguments, policy.rules.iter_enumerated().map(|(id, it)| (id, it.block, &it.selector, Some(it))));
        let labels =
            indexes(&arguments, policy.labels.iter_enumerated().map(|(id, it)| (id, it.block, &it.selector, None)));
        let limits =
            indexes(&arguments, policy.limits.iter_enumerated().map(|(id, it)| (id, it.block, &it.selector, None)));
        Self {
            policy,
            program,
            tables,
            triggered,
            declarations,
            rules,
            labels,
            limits,
            arguments,
            reachable: Mutex::default(),
        }
    }

    /// A superset of the statements that match the request, in order.
    pub(super) fn candidates<I: Copy + Ord>(&self, statements: &Indexes<I>, primitive: &PrimitiveRequest) -> Vec<I> {
        let (by_task, mut indexes) = (&statements[primitive.verb() as usize], Vec::new());
        let call = match &primitive.request {
            Request::Call(tool, arguments) if !by_task.is_empty() => self.arguments.key_of_call(tool, arguments),
            _ => None,
        };
        for index in [0]
            .into_iter()
            .chain(primitive.scope.task.map(|task| task.index() + 1))
            .filter_map(|task| by_task.get(task))
        {
            for extent in primitive.interpretations.iter().chain(&primitive.aliases) {
                match (extent, &call) {
                    (_, Some(key)) => index.before(key, &mut indexes),
                    (Extent::One(point), None) => index.at(point, &mut indexes),
                    (Extent::AnyOf(_), None) => indexes.extend(index.all()),
                }
            }
        }
        indexes.sort_unstable();
        indexes.dedup();
        indexes
    }

    pub(super) fn reachable_labels(&self, scope: Scope) -> Vec<String> {
        let mut reachable = self.reachable.lock().unwrap_or_else(PoisonError::into_inner);
        let labels = reachable.entry(scope).or_insert_with(|| {
            let mut labels = reachable_labels(&self.policy, scope);
            labels.sort();
            labels.dedup();
            labels
        });
        labels.clone()
    }
}

/// Prefix indexes by verb and then by task. The first index of a verb is for the statements in no task.
pub(super) type Indexes<I> = Vec<Vec<Index<I>>>;

fn indexes<'a, I: Copy + Ord>(
    arguments: &ArgumentIndex,
    statements: impl Iterator<Item = (I, Block, &'a Selector, Option<&'a Rule>)>,
) -> Indexes<I> {
    let mut indexes: Indexes<I> = Verb::ALL.iter().map(|_| Vec::new()).collect();
    for (id, block, selector, rule) in statements {
        let task = Scope::from(block).task.map_or(0, |task| task.index() + 1);
        for verb in Verb::ALL.iter().filter(|verb| selector.concerns(**verb)) {
            let by_task = &mut indexes[*verb as usize];
            by_task.resize_with(by_task.len().max(task + 1), Index::default);
            for pattern in &selector.patterns {
                for key in arguments.keys(rule, pattern, *verb).iter() {
                    by_task[task].add(key, id);
                }
            }
        }
    }
    indexes
}
