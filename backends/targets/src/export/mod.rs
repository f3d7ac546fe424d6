//! The targets that configure another tool's sandbox.
//!
//! Each is an [`Export`] in a directory of its own. In its `mod.rs`, `lower` fits the policy to a [`SandboxConfig`]
//! that the tool can express, and records the coverage. In its `format.rs`, `write` prints that configuration in the
//! tool's format, and `read` parses it back for `verify`.

pub(crate) mod bwrap;
pub(crate) mod claude_code;
pub(crate) mod codex;
pub mod config;
pub(crate) mod container;
pub(crate) mod docker;
pub mod error;
pub(crate) mod firecracker;
pub mod hook;
pub mod hosts;
pub(crate) mod kubernetes;
pub mod markdown;
pub(crate) mod network;
pub(crate) mod openshell;
pub(crate) mod path_lists;
pub mod process;
pub(crate) mod prompt;
pub(crate) mod script;
pub(crate) mod seatbelt;
pub(crate) mod srt;
pub(crate) mod wasi;
pub(crate) mod yaml;

use polc_core::policy::Verb;
use polc_core::region::Region;
use polc_syntax::text;

use self::config::SandboxConfig;
pub use self::error::{ExportError, ReadError};
use crate::emitted::Emitted;
use crate::job::{Artifact, Job};
use crate::oci::{launch, launcher_policy};
use crate::{gvisor, monitor, seccomp};

pub struct Export {
    /// The files that `write` gives and `read` takes, in their order.
    pub documents: &'static [&'static str],
    pub attachments: &'static [(&'static str, Attachment)],
    pub verbs: &'static [Verb],
    /// The verbs that a polc beside the sandbox decides, with history and approvals.
    pub monitored: &'static [Verb],
    pub has_settings: bool,
    pub assumptions: &'static [&'static str],
    pub baseline: &'static [&'static str],
    pub lower: fn(&Job, &mut Emitted) -> Result<SandboxConfig, ExportError>,
    pub write: fn(&Job, &SandboxConfig) -> Vec<String>,
    /// May skip what it does not expect, since `verify` also writes the result again and compares the texts.
    pub read: fn(&[&str]) -> Result<SandboxConfig, ReadError>,
}

/// A file that a layer target writes too, and that is verified in the same way.
#[derive(Clone, Copy)]
pub enum Attachment {
    Filter,
    Profile,
    Monitor,
    /// `launcher.json`, which is written only with `--launcher`.
    LauncherPolicy,
    /// The empty file that is mounted over a masked file.
    Empty,
}

impl Export {
    pub fn emit(&self, job: &Job) -> Result<(SandboxConfig, Emitted), ExportError> {
        let owned = |texts: &[&str]| texts.iter().map(|text| (*text).to_owned()).collect();
        let mut out =
            Emitted { assumptions: owned(self.assumptions), baseline: owned(self.baseline), ..Emitted::default() };
        let config = (self.lower)(job, &mut out)?;
        if self.verbs.contains(&Verb::Syscall) {
            out.warnings.extend(seccomp::threads_cannot_start(job));
        }
        let documents = self.documents.iter().zip((self.write)(job, &config));
        out.files = documents.map(|(name, text)| ((*name).to_owned(), text.into())).collect();
        for (name, attachment) in self.attachments {
            let artifact = match attachment {
                Attachment::Filter => {
                    let (program, coverage) = seccomp::program(job, &Region::FALSE, &[])?;
                    out.coverage.merge(coverage);
                    Artifact::File(program)
                }
                Attachment::Profile => {
                    let (profile, coverage) = seccomp::profile(job);
                    out.coverage.merge(coverage);
                    if process::wants_gvisor(job) {
                        let mut profile = serde_json::json!(profile);
                        gvisor::profile_for_runsc(&mut profile);
                        text::json(&profile, true).into()
                    } else {
                        text::json(&profile, true).into()
                    }
                }
                Attachment::Monitor => monitor::bundle(job).into(),
                Attachment::LauncherPolicy => {
                    launch::adjust_coverage(job, &mut out);
                    if job.options.launcher.is_none() {
                        continue;
                    }
                    launcher_policy::text(job, true).into()
                }
                Attachment::Empty => String::new().into(),
            };
            out.files.insert((*name).to_owned(), artifact);
        }
        Ok((config, out))
    }
}
