//! From text to a syntax tree. Nothing here knows what a name means.

pub mod ast;
mod condition;
mod expected;
mod format;
mod json;
mod next;
mod parser;
pub mod scan;
mod statement;
mod trace;
mod tree;

pub use format::format;
pub use json::parse_json;
pub use next::{Next, Slot};
pub use parser::{parse_request, parse_statements};
pub use scan::on_one_line;
pub use tree::Placement;

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "syntax/grammar.pest"]
    pub struct Grammar;
}
