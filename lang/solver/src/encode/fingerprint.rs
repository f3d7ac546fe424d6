//! Names for what is left uninterpreted. A name spells out all that the meaning depends on, so two policies share it only
//! if they mean the same by it.

use std::rc::Rc;

use polc_core::policy::{Builtin, Condition, Literal, LiteralKind, RelationId, RelationRef, TextPattern};

use crate::model::Model;

pub(super) fn of_condition(model: &Model, condition: &Condition) -> Rc<str> {
    let mut writer = Writer::new(model);
    writer.literals(&condition.literals);
    writer.finish()
}

pub(super) fn of_relation(model: &Model, relation: RelationId) -> Rc<str> {
    Writer { relations: vec![relation], ..Writer::new(model) }.finish()
}

struct Writer<'m, 'a> {
    model: &'m Model<'a>,
    text: String,
    /// Each is written as its position here.
    relations: Vec<RelationId>,
    reads_labels: bool,
}

impl<'m, 'a> Writer<'m, 'a> {
    fn new(model: &'m Model<'a>) -> Self {
        Self { model, text: String::new(), relations: Vec::new(), reads_labels: false }
    }

    fn write(&mut self, part: impl std::fmt::Debug) {
        self.text += &format!("{part:?};");
    }

    fn finish(mut self) -> Rc<str> {
        let (policy, mut next, mut has_labels) = (self.model.policy, 0, false);
        self.write((&policy.anchors, self.model.optionals_of(None)));
        while next < self.relations.len() || self.reads_labels && !has_labels {
            if let Some(relation) = self.relations.get(next).map(|id| &policy.relations[*id]) {
                next += 1;
                self.write((&relation.facts, relation.clauses.len()));
                for clause in &relation.clauses {
                    self.write(&clause.head);
                    self.literals(&clause.body.literals);
                }
                continue;
            }
            has_labels = true;
            for label in &policy.labels {
                let regions =
                    Vec::from_iter(label.selector.verbs.iter().map(|verb| (verb, label.selector.region(*verb))));
                self.write((&label.name, self.model.block(label.block), regions));
                self.literals(label.condition.as_ref().map_or(&[], |condition| &condition.literals));
            }
        }
        self.text.into()
    }

    fn literals(&mut self, literals: &[Literal]) {
        self.write(literals.len());
        for literal in literals {
            self.write((std::mem::discriminant(&literal.kind), literal.expressions(), literal.parts().len()));
            match &literal.kind {
                LiteralKind::Relation(RelationRef::Builtin(builtin), _) => {
                    self.reads_labels |= matches!(builtin, Builtin::Labeled | Builtin::Tainted);
                    self.write(builtin);
                }
                LiteralKind::Relation(RelationRef::Defined(relation), _) => {
                    let position = self.relations.iter().position(|known| known == relation);
                    self.write(position.unwrap_or(self.relations.len()));
                    self.relations.extend(position.is_none().then_some(*relation));
                }
                LiteralKind::Compare(_, comparison, _) => self.write(comparison),
                LiteralKind::Text(_, TextPattern::Matches(regex)) => self.write(regex.source()),
                LiteralKind::Text(_, pattern) => self.write(pattern),
                LiteralKind::Aggregate(it) => self.write((it.result, it.aggregator, &it.groups, &it.own)),
                _ => {}
            }
            literal.parts().into_iter().for_each(|part| self.literals(part));
        }
    }
}
