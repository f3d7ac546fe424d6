//! The work of `polc check`: finds policies, runs the checks, and applies fixes. Nothing here prints a result.

pub mod findings;
pub mod fixes;
pub mod search;
