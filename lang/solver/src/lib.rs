//! Symbolic evaluation of a policy, to answer questions about all requests at once.
//!
//! A [`Model`] turns a policy into [`Formula`]s over the request, its scope, its arguments and its history. They are
//! exact for patterns and for comparisons of one value with constants. Any other literal is an uninterpreted predicate
//! (an "unknown") that may be true, false or an error. So a formula over-approximates what can really happen: "nothing
//! satisfies it" is a proof, and anything found is only a candidate until the evaluator has replayed it.

mod assumptions;
mod calls;
mod compare;
mod guards;
mod history;
mod implication;
mod labels;
mod launching;
mod lower;
mod model;
mod nulls;
mod predicate;
mod reads;
mod scenario;
mod scopes;
mod solve;
mod term;
mod term_builder;
mod unification;
mod view;
mod vocabulary;
mod witness;

pub use assumptions::HistoryAssumption;
pub use compare::Excess;
pub use model::Model;
pub use predicate::{Formula, Truth};
pub use reads::Reads;
pub use view::{Part, Source, View};
pub use vocabulary::Vocabulary;
pub use witness::{Given, SearchResult, UnprovedReason, Witness};
