//! The real binary, against the real kernel and the real consumers of its artifacts.
//!
//! A test that needs more than `sh`, coreutils, `cc` and the Rust toolchain is marked `#[ignore = "needs ..."]`.
//! `.ci/run` installs what those tests need, and runs them too.

#![allow(clippy::unwrap_used)]

mod browser;
mod claude_code;
mod process;
mod support;
mod terminal;
#[cfg(target_os = "linux")]
mod workspace;

mod architecture;
mod checks;
mod commands;
mod diff;
mod editor;
mod formats;
mod manual;
mod monitor;
mod report;
mod smt;

#[cfg(target_os = "linux")]
mod export;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod learn;
#[cfg(target_os = "linux")]
mod nftables;
#[cfg(target_os = "linux")]
mod oci;
#[cfg(target_os = "linux")]
mod packaging;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
mod seccomp;
#[cfg(target_os = "linux")]
mod verify;
