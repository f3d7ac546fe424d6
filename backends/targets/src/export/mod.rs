//! The targets that configure somebody else's sandbox.
//!
//! Each goes the same way: `design` fits the policy to what the tool can be told and accounts for the difference,
//! `write` spells a [`Design`] in the tool's format, and `read` takes one back out of it for `verify`.

pub mod bwrap;
pub mod claude_code;
pub mod codex;
pub mod container;
pub mod design;
pub mod docker;
pub mod firecracker;
pub mod gate;
pub mod hook;
pub mod hosts;
pub mod kubernetes;
pub mod markdown;
pub mod openshell;
pub mod places;
pub mod process;
pub mod prompt;
pub mod reach;
pub mod script;
pub mod seatbelt;
pub mod srt;
pub mod wasi;
pub mod yaml;

use polc_core::policy::Verb;
use polc_syntax::text;

use self::design::Design;
use crate::job::{Artifact, Emitted, Job};
use crate::oci::launch;
use crate::{gvisor, monitor, seccomp};

pub struct Export {
    /// The files that `write` gives and `read` takes, in their order.
    pub documents: &'static [&'static str],
    pub attachments: &'static [(&'static str, Attachment)],
    pub verbs: &'static [Verb],
    /// Those of its verbs that a polc beside the sandbox decides, with history and approvals.
    pub monitored: &'static [Verb],
    pub has_settings: bool,
    pub assumptions: &'static [&'static str],
    pub baseline: &'static [&'static str],
    pub design: fn(&Job, &mut Emitted) -> Result<Design, String>,
    pub write: fn(&Job, &Design) -> Vec<String>,
    /// It may pass over what it does not expect, since `verify` also has `write` spell the result again.
    pub read: fn(&[&str]) -> Result<Design, String>,
}

/// A file that a layer writes too, and that is verified as it is there.
#[derive(Clone, Copy)]
pub enum Attachment {
    Filter,
    Profile,
    Monitor,
    /// `launcher.json`, which is written only with `--launcher`.
    LauncherPolicy,
    /// What is mounted over a masked file.
    Empty,
}

impl Export {
    pub fn emit(&self, job: &Job) -> Result<(Design, Emitted), String> {
        let owned = |texts: &[&str]| texts.iter().map(|text| (*text).to_owned()).collect();
        let mut out =
            Emitted { assumptions: owned(self.assumptions), baseline: owned(self.baseline), ..Emitted::default() };
        let design = (self.design)(job, &mut out)?;
        if self.verbs.contains(&Verb::Syscall) {
            out.warnings.extend(seccomp::threads_cannot_start(job));
        }
        let documents = self.documents.iter().zip((self.write)(job, &design));
        out.files = documents.map(|(name, text)| ((*name).to_owned(), text.into())).collect();
        for (name, attachment) in self.attachments {
            let artifact = match attachment {
                Attachment::Filter => {
                    let (program, ledger) = seccomp::program(job, &polc_core::region::Region::FALSE, &[])?;
                    out.ledger.absorb(ledger);
                    Artifact::File(program)
                }
                Attachment::Profile => {
                    let (profile, ledger) = seccomp::profile(job)?;
                    out.ledger.absorb(ledger);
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
                    launch::settle(job, &mut out);
                    if job.options.launcher.is_none() {
                        continue;
                    }
                    launch::policy(job, true)?.into()
                }
                Attachment::Empty => String::new().into(),
            };
            out.files.insert((*name).to_owned(), artifact);
        }
        Ok((design, out))
    }
}
