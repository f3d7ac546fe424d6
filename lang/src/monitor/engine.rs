//! A policy, prepared once for all its sessions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::compile::compile;
use super::program::{Program, Source, Trigger};
use crate::analysis::Index;
use crate::eval::acts::{Act, Extent};
use crate::eval::knowledge::{Database, List};
use crate::eval::labels::within_reach;
use crate::eval::solver::{Budget, Inputs, Solver};
use crate::eval::table::Table;
use crate::policy::{Policy, RelationId, Scope, Selector, Verb};
use crate::text::Word;

pub struct Engine {
    pub policy: Policy,
    pub(super) program: Program,
    /// For each relation of the program: its facts, or all its rows if it is constant. `None` if that is too much work.
    pub(super) tables: Vec<Option<Arc<Table>>>,
    /// The views that an event with a trigger may give rows. Under `None`, those that any event may.
    pub(super) triggered: HashMap<Option<Trigger>, Vec<usize>>,
    pub(super) declarations: Index<usize>,
    /// By list and verb.
    statements: [Vec<Index<usize>>; 3],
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
            Source::Constant(relation) => Solver::new(&policy, &Inputs::new(), &Budget::new())
                .table(None, RelationId::Defined(relation), &[])
                .ok(),
            Source::View(_) => None,
        };
        let tables = program.sources.iter().map(table).collect();

        let mut triggered: HashMap<_, Vec<usize>> = HashMap::new();
        for (place, view) in program.views.iter().enumerate() {
            let triggers =
                view.triggers.as_ref().map_or(vec![None], |triggers| triggers.iter().cloned().map(Some).collect());
            triggers.into_iter().for_each(|trigger| triggered.entry(trigger).or_default().push(place));
        }
        let mut declarations = Index::default();
        for (place, tool) in policy.tools.iter().enumerate() {
            declarations.add(tool.names.literal_prefix().into(), place);
        }
        let statements = [
            by_verb(policy.rules.iter().map(|rule| &rule.selector)),
            by_verb(policy.labels.iter().map(|label| &label.selector)),
            by_verb(policy.limits.iter().map(|limit| &limit.selector)),
        ];
        Self { policy, program, tables, triggered, declarations, statements, reachable: Mutex::default() }
    }

    pub(super) fn near(&self, list: List, act: &Act) -> Vec<usize> {
        let index = &self.statements[list as usize][act.verb() as usize];
        let near = |extent: &Extent| match extent {
            Extent::One(point) => index.at(point),
            Extent::AnyOf(_) => index.near(None, true),
        };
        let mut places: Vec<usize> = act.readings.iter().chain(&act.disguises).flat_map(near).collect();
        places.sort_unstable();
        places.dedup();
        places
    }

    pub(super) fn within_reach(&self, scope: Scope) -> Vec<String> {
        let mut reachable = self.reachable.lock().unwrap_or_else(PoisonError::into_inner);
        let labels = reachable.entry(scope).or_insert_with(|| {
            let mut labels = within_reach(&self.policy, scope);
            labels.sort();
            labels.dedup();
            labels
        });
        labels.clone()
    }
}

fn by_verb<'a>(selectors: impl Iterator<Item = &'a Selector>) -> Vec<Index<usize>> {
    let mut indexes: Vec<Index<usize>> = Verb::ALL.iter().map(|_| Index::default()).collect();
    for (place, selector) in selectors.enumerate() {
        for verb in Verb::ALL.iter().filter(|verb| selector.concerns(**verb)) {
            selector.targets.iter().for_each(|target| indexes[*verb as usize].insert_whole(target, place));
        }
    }
    indexes
}
