//! The syntax of the policy language: the parser, the AST, its builder and printer, and the formatter.
//! No name is resolved here.

pub mod argument_type;
pub mod ast;
pub mod build;
mod condition;
pub mod diagnostic;
mod expected;
mod format;
mod json;
pub mod keywords;
pub mod limits;
mod next;
pub mod number;
mod parser;
mod place;
mod print;
pub mod quantity;
pub mod scan;
pub mod source;
mod statement;
pub mod text;
mod trace;
mod tree;
pub mod value;

pub use format::format;
pub use json::{JsonError, parse_json};
pub use next::{Next, Slot};
pub use parser::{parse_request, parse_statements};
pub use scan::on_one_line;
pub use tree::Placement;

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "grammar.pest"]
    pub(crate) struct Grammar;
}
