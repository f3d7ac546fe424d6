//! The commands as a user meets them.

mod build;
mod check;
mod examples;
mod explain;
mod import;
mod input;
mod monitor;
mod shell;
