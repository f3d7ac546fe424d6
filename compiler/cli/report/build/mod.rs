//! A build's coverage, for a person.

mod details;
mod lines;
mod summary;

pub use self::details::{baselines_beside_open_defaults, details};
pub use self::summary::{CONTAINERS, summary};
