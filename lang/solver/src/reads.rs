//! What a condition mentions, for the dependency graph.

use std::collections::BTreeSet;

use polc_core::policy::{Condition, Literal, LiteralKind, RelationId, RelationRef};

use super::assumptions::tools_of;
use super::model::Model;
use super::term::{Head, Term};

/// What stands in the condition itself, not in the helper rules that it reads.
#[derive(Default)]
pub struct Reads {
    /// The defined relations that the condition reads.
    pub relations: BTreeSet<RelationId>,
    /// The tools whose calls the condition looks for.
    pub tools: BTreeSet<String>,
    /// `None` stands for a label that is not given by name.
    pub labels: BTreeSet<Option<String>>,
}

impl Model<'_> {
    pub fn reads(&self, condition: &Condition) -> Reads {
        let mut reads = Reads { relations: condition.uses.inlined.clone(), ..Reads::default() };
        let mut pending: Vec<&Literal> = condition.literals.iter().collect();
        while let Some(literal) = pending.pop() {
            pending.extend(literal.parts().into_iter().flatten());
            if let LiteralKind::Relation(RelationRef::Defined(relation), _) = literal.kind {
                reads.relations.insert(self.policy.relations[relation].copy_of.unwrap_or(relation));
            }
        }
        for part in self.term_builder.conjunction(&condition.literals).descendants() {
            reads.tools.extend(part.parts().iter().filter_map(|literal| tools_of(literal, part.parts())).flatten());
            let label = part.parts().last().filter(|_| matches!(part.head(), Some(Head::Labelled(..))));
            reads.labels.extend(label.map(|label| label.as_text().map(str::to_owned)));
        }
        reads
    }

    /// Whether labels on earlier events bear on the formula.
    pub fn reads_labels(&self, formula: &super::Formula) -> bool {
        let mut is_labelled = |term: &Term| matches!(term.head(), Some(Head::Labelled(..)));
        self.unknowns_in(formula).iter().any(|term| self.vocabulary.reaches(term, &mut is_labelled))
    }
}
