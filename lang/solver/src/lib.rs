//! Symbolic evaluation of a policy, to answer questions about all requests and sessions at once.
//!
//! A [`Model`] turns a policy into [`Formula`]s over the request, its scope, its arguments and its history. A formula on
//! patterns alone goes to the region search, and any other to an SMT solver. "Nothing satisfies it" is a proof, and
//! anything found is only a candidate until the evaluator has replayed it.

mod admission;
mod assumptions;
mod blame;
mod calls;
mod compare;
mod encode;
mod guards;
mod invariant;
mod labels;
mod launching;
mod model;
mod ordering;
mod predicate;
mod reads;
mod regions;
mod requests;
mod rows;
mod scopes;
mod search;
mod sessions;
mod shrink;
mod smt;
mod smtlib;
mod term;
mod translation;
mod unapproved;
mod view;
mod witness;

pub use assumptions::HistoryAssumption;
pub use blame::{Culprit, Obstacle};
pub use compare::Excess;
pub use invariant::Violation;
pub use model::Model;
pub use predicate::{Formula, Truth};
pub use reads::Reads;
pub use search::{SearchResult, UnprovedReason};
pub use smtlib::record_queries;
pub use view::{Part, Source, View};
pub use witness::{Given, Witness};
