use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use clap::Args;
use polc_lang::diagnostic::{Code, Diagnostic};
use polc_lang::linux::Arch;
use polc_lang::policy::TargetName;
use polc_lang::{eval, text};
use polc_targets::job::{Hook, Job, Options};
use polc_targets::tree::Tree;

use super::arguments::{DEFAULT_POLICY, Input, ScopeNames, word};
use super::{FINDINGS, FINE};
use crate::disk::tree::DiskTree;
use crate::disk::{self, output};
use crate::loading::{self, Ready};
use crate::report::{self, Stream, human};

/// Compile a policy, and account for every rule in coverage.json
#[derive(Args)]
#[command(
    after_help = "Example:\n  polc build policy.pol --target landlock,seccomp --set workspace=\"$PWD\" --set home=\"$HOME\""
)]
pub struct Build {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,

    /// What to compile for, separated by commas
    #[arg(long, required = true, value_delimiter = ',', value_parser = word::<TargetName>())]
    target: Vec<TargetName>,

    /// Where to write. A build that fails leaves it as it was
    #[arg(long, value_name = "DIR", default_value = "polc-out")]
    out: String,

    /// Resolve paths against this file tree, usually /
    #[arg(long, value_name = "DIR")]
    root: Option<String>,

    /// Write the artifacts even if they allow what the policy does not
    #[arg(long)]
    accept_gaps: bool,

    #[command(flatten)]
    scope: ScopeNames,

    #[command(flatten)]
    input: Input,

    /// The architecture of the seccomp filter
    #[arg(long, default_value = "x86_64", value_parser = word::<Arch>(), help_heading = "Targets")]
    arch: Arch,

    /// The Landlock ABI of the oldest kernel that will enforce the ruleset
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u8).range(1..=6), help_heading = "Targets")]
    abi: u8,

    /// The egress gate through which names are reached
    #[arg(long, value_name = "ADDR:PORT", help_heading = "Targets")]
    gate: Option<SocketAddr>,

    /// The account whose traffic nftables filters, or that runs a rootless bundle
    #[arg(long, value_name = "N", help_heading = "Targets")]
    uid: Option<u32>,

    /// The group of the account that runs a rootless bundle
    #[arg(long, value_name = "N", requires = "rootless", help_heading = "Targets")]
    gid: Option<u32>,

    /// The host's interface to the sandbox, whose traffic nftables filters
    #[arg(long, value_name = "NAME", help_heading = "Targets")]
    iface: Option<String>,

    /// Where nftables filters what --iface sends on
    #[arg(long, requires = "iface", value_parser = word::<Hook>(), help_heading = "Targets")]
    hook: Option<Hook>,

    /// Make an OCI bundle that runs without root
    #[arg(long, help_heading = "Targets")]
    rootless: bool,

    /// An image to be the root of the OCI bundle
    #[arg(long, value_name = "DIR", help_heading = "Targets")]
    rootfs: Option<String>,

    /// What the OCI bundle runs
    #[arg(last = true, value_name = "COMMAND", default_value = "/bin/sh")]
    command: Vec<String>,
}

impl Build {
    pub fn run(self) -> Result<u8, String> {
        let ready = loading::load(&self.policy, &self.input)?.ready(&self.scope)?;
        let Ready { policy, sources, scope, .. } = &ready;
        let stop = |errors: &[Diagnostic], noun| {
            report::note(&human::diagnostics(errors, sources, Stream::Stderr));
            report::error(&format!("nothing was written, because of {}", text::count(errors.len(), noun)));
            Ok(FINDINGS)
        };
        let errors = eval::run_tests(policy);
        if !errors.is_empty() {
            return stop(&errors, "error");
        }

        let [root, image] =
            [&self.root, &self.rootfs].map(|directory| directory.as_deref().map(DiskTree::open).transpose());
        let (root, image) = (root?, image?);
        let options = self.options(&ready, root.as_ref(), image.as_ref())?;
        let [root, image] = [&root, &image].map(|tree| tree.as_ref().map(|tree| tree as &dyn Tree));
        let job = Job { policy, sources, scope: *scope, options: &options, root, image };
        let build = polc_targets::build::build(&job, &BTreeSet::from_iter(self.target.iter().copied()))?;

        let (gaps, unused): (Vec<_>, Vec<_>) =
            build.diagnostics.into_iter().partition(|diagnostic| diagnostic.code == Code::Gap);
        if !gaps.is_empty() && !self.accept_gaps {
            return stop(&gaps, "gap");
        }
        output::write(Path::new(&self.out), &build.files)?;
        report::note(&human::diagnostics(&unused, sources, Stream::Stderr));
        if !ready.warnings.is_empty() {
            report::note(&format!(
                "polc: `polc check` has {} on this policy\n",
                text::count(ready.warnings.len(), "warning")
            ));
        }
        report::result(&report::build::summary(&build.coverage, &self.out)).map(|_| FINE)
    }

    fn options(&self, ready: &Ready, root: Option<&DiskTree>, image: Option<&DiskTree>) -> Result<Options, String> {
        let owner = self.rootless.then(|| tempfile::tempfile().and_then(|file| file.metadata())).transpose();
        let owner = owner.map_err(|error| format!("cannot tell who is building: {}", disk::reason(&error)))?;
        Ok(Options {
            task: ready.names.task.clone(),
            tool: ready.names.tool.clone(),
            set: self.input.set.iter().cloned().collect(),
            root: root.map(DiskTree::name),
            accept_gaps: self.accept_gaps,
            arch: self.arch,
            abi: self.abi,
            gate: self.gate,
            uid: self.uid,
            iface: self.iface.clone(),
            hook: self.hook,
            rootless: owner.map(|own| (self.uid.unwrap_or(own.uid()), self.gid.or(self.uid).unwrap_or(own.gid()))),
            rootfs: image.map(DiskTree::name),
            command: self.command.clone(),
        })
    }
}
