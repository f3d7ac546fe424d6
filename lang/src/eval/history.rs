//! What has happened in a session, as the built-in relations. Each event depends on all that came before it.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::table::{Fault, Row, Table};
use crate::policy::Builtin;
use crate::value::{Decimal, Value};

/// Labels, each with the fault that leaves it in doubt, if one does.
pub type Labels = Vec<(String, Option<Fault>)>;

#[derive(Clone, Default)]
pub struct History {
    relations: BTreeMap<Builtin, Rc<Table>>,
    events: usize,
}

impl History {
    pub fn relation(&self, relation: Builtin) -> Rc<Table> {
        self.relations.get(&relation).cloned().unwrap_or_default()
    }

    pub fn state(&mut self, relation: Builtin, values: impl IntoIterator<Item = Value>) {
        self.insert(relation, Row::of(values));
    }

    pub fn insert(&mut self, relation: Builtin, row: Row) {
        Rc::make_mut(self.relations.entry(relation).or_default()).insert(row);
    }

    pub fn new_event(&mut self, agent: &str, time: Decimal, labels: &Labels) -> Value {
        let event = Value::Event(self.events);
        if let Some(previous) = self.events.checked_sub(1) {
            self.state(Builtin::Edge, [Value::Event(previous), event.clone()]);
        }
        self.events += 1;
        self.state(Builtin::Author, [event.clone(), Value::text(agent)]);
        self.state(Builtin::Happened, [event.clone(), Value::Time(time)]);
        self.state(Builtin::Ancestor, [event.clone()]);
        self.relations.remove(&Builtin::Parent);
        self.state(Builtin::Parent, [event.clone()]);
        for (label, fault) in labels {
            self.insert(Builtin::Labeled, Row { fault: fault.clone(), ..Row::of([event.clone(), Value::text(label)]) });
            self.insert(Builtin::Tainted, Row { fault: fault.clone(), ..Row::of([Value::text(label)]) });
        }
        event
    }
}
