//! Soft constraints, which steer the search to short and plain sessions.

use super::candidate::Values;
use super::interpretation::Interpretation;
use super::relevancy::Assignment;
use super::solver::Solver;
use crate::term::{Attribute, EventType, Kinds, Map, Op, Sort, Term};

/// A session of no more events is left as it is.
const FEW_EVENTS: usize = 8;
/// With how many others an event is tried for the same.
const MOST_MERGERS: usize = 3;

impl Solver<'_> {
    /// Adds a soft constraint against each thing in the assignment that a test cannot state, or that needs a host's help.
    pub(super) fn prefer_plain(&mut self, assignment: &Assignment) {
        for (atom, _) in assignment.literals.iter().filter(|(_, value)| *value) {
            let is_odd = match (&atom.op, &atom.args[..]) {
                (Op::Related(relation), _) => relation.is_unstated(),
                // Further back, a label from the host ends a chain of events that each need a label.
                (Op::Has, [object, _]) => object.op == Op::Attribute(Attribute::Labels) && object.generation < 2,
                (Op::Equal, [word, of] | [of, word]) if of.op == Op::Attribute(Attribute::Type) => {
                    matches!(
                        word.as_text().and_then(EventType::of),
                        Some(EventType::Lost | EventType::LostMessage | EventType::Unreadable)
                    )
                }
                _ => false,
            };
            if is_odd {
                self.clauses.prefer(&[atom], &atom.not());
            }
        }
        for term in assignment.terms.iter().filter(|term| term.op == Op::Length) {
            if matches!(term.args[0].op, Op::Unknown(_, Sort::Value(Kinds::LIST))) {
                self.clauses.prefer(&[term], &term.at_most(&Term::zero()));
            }
        }
    }

    /// As in finite model finding: prefers two events of one type and tool to be one, so that each new event does not bring
    /// its own copies of all that has to come before it.
    pub(super) fn prefer_few_events(&mut self, values: &Values, interpretation: &Interpretation) {
        let mut groups: Map<_, Vec<&Term>> = Map::default();
        for event in (0..interpretation.this()).filter(|_| interpretation.this() > FEW_EVENTS) {
            let members = &values.classes.members[values.events[event]];
            // The call of a result follows the result.
            if let Some(name) =
                values.name_of(event).filter(|_| members.iter().all(|it| it.op != Op::Attribute(Attribute::Call)))
            {
                groups
                    .entry([Attribute::Type, Attribute::Name].map(|it| interpretation.stated(event, it)))
                    .or_default()
                    .push(name);
            }
        }
        for mut events in groups.into_values() {
            events.sort_by_key(|it| (it.generation, Term::clone(it)));
            for (index, event) in events.iter().enumerate() {
                let mut older = events[..index].iter().take(MOST_MERGERS);
                _ = older.any(|other| self.clauses.prefer(&[event, other], &event.equals(other)));
            }
        }
    }
}
