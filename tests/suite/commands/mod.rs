//! The commands, from the command line.

mod build;
mod check;
mod examples;
mod explain;
mod gaps;
mod help;
mod import;
mod init;
mod input;
mod limits;
mod monitor;
mod shell;
mod shell_reader;
