//! Questions about all requests at once.
//!
//! A [`Model`] turns a policy into [`Formula`]s over the request, its scope, its arguments and its history. They are
//! exact for patterns and for comparisons of one value with constants. Any other literal is an unknown that may be true,
//! false or an error. So a formula admits at least what can really happen: "nothing satisfies it" is a proof, and
//! anything found is only a candidate until the evaluator has replayed it.

mod calls;
mod compare;
mod fact;
mod form;
mod guards;
mod history;
mod implication;
mod labels;
mod launching;
mod lower;
mod model;
mod nulls;
mod past;
mod reads;
mod scenario;
mod scopes;
mod sketch;
mod solve;
mod view;
mod witness;

pub use compare::Excess;
pub use fact::{Formula, Truth};
pub use form::Vocabulary;
pub use model::Model;
pub use past::Past;
pub use reads::Reads;
pub use view::{Part, Source, View};
pub use witness::{Given, Outcome, Witness};
