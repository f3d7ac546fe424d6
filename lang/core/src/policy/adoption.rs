//! Copies the assertions of one policy into another, so that they can be checked there.

use super::{Block, Claim, Literal, LiteralKind, Policy, RelationRef};

impl Policy {
    /// Replaces this policy's assertions by those of `other` at these indexes, whose conditions keep their own helper
    /// rules. An assertion in a block that this policy lacks is left out. Their spans still refer to the other policy's
    /// files.
    pub fn adopt_assertions(&mut self, other: Policy, indexes: &[usize]) {
        let offset = self.relations.len();
        for mut relation in other.relations {
            for member in relation.cycle.iter_mut() {
                *member = (member.index() + offset).into();
            }
            for clause in relation.clauses.iter_mut() {
                renumber(&mut clause.body.literals, offset);
            }
            self.relations.push(relation);
        }
        self.assertions.clear();
        for (_, mut assertion) in other.assertions.into_iter().enumerate().filter(|(index, _)| indexes.contains(index))
        {
            let block = match assertion.block {
                Block::Top => Some(Block::Top),
                Block::Task(task) => self.tasks.position(|own| *own == other.tasks[task]).map(Block::Task),
                Block::Tool(tool) => self.tool_block_around(&other.tools[tool].names).map(Block::Tool),
            };
            if let Claim::Answer { condition: Some(condition), .. }
            | Claim::Possible { condition: Some(condition), .. }
            | Claim::Invariant(condition) = &mut assertion.claim
            {
                renumber(&mut condition.literals, offset);
            }
            self.assertions.extend(block.map(|block| super::Assertion { block, ..assertion }));
        }
    }
}

fn renumber(literals: &mut [Literal], offset: usize) {
    for literal in literals {
        match &mut literal.kind {
            LiteralKind::Relation(RelationRef::Defined(relation), _) => *relation = (relation.index() + offset).into(),
            LiteralKind::Not { literals, .. } => renumber(literals, offset),
            LiteralKind::Any { alternatives, .. } => {
                alternatives.iter_mut().for_each(|literals| renumber(literals, offset))
            }
            LiteralKind::Aggregate(aggregate) => renumber(&mut aggregate.body, offset),
            _ => {}
        }
    }
}
