//! The monitor's engine: the answers of [`polc_core::eval::Session`], at a cost that does not grow with history.
//!
//! This is incremental view maintenance. What a condition asks of one event is fixed once that event has arrived. So
//! `compile` extracts those parts as materialised views, a [`Session`] evaluates them as each event arrives, and a
//! decision only looks their rows up. A view keeps no more than its reader can tell apart: that there is a row, the
//! best row, or a total.

mod ancestry;
mod arrival;
mod compile;
mod engine;
mod lost;
mod program;
mod quota;
mod session;
mod summary;
mod typed_index;
mod view_store;

pub use compile::unbounded_statements;
pub use engine::Engine;
pub use lost::Lost;
pub use program::Unbounded;
pub use session::{Session, State};

/// How many earlier events one cause of an answer names.
const MOST_EVIDENCE: usize = 16;
