//! The flags that say where artifacts will be deployed, which `build`, `verify` and `report` share.

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;

use clap::Args;
use polc_core::ScopedPolicy;
use polc_core::linux::Arch;
use polc_core::policy::ScopeNames;
use polc_targets::job::{Hook, Job, Options};
use polc_targets::tree::Tree;

use crate::arguments::{LoadArgs, ScopeArgs, word};
use crate::disk::launcher::LauncherError;
use crate::disk::tree::DiskTree;
use crate::disk::{self, DiskError};
use crate::loading;

#[derive(Debug, thiserror::Error)]
pub enum DeploymentError {
    #[error("--here cannot tell where the {param} is; give it with --set {param}=DIR")]
    UnknownDirectory { param: &'static str },
    #[error("cannot tell who is building: {}", disk::reason(.0))]
    UnknownAccount(#[source] std::io::Error),
    #[error(transparent)]
    Launcher(#[from] LauncherError),
}

/// The flags on which artifacts depend. `verify` takes them too.
#[derive(Args)]
pub struct Deployment {
    /// Resolve paths against this file tree, usually /
    #[arg(long, value_name = "DIR")]
    root: Option<String>,

    /// Fit the build to this machine, this directory and your home: --root / with those two params set
    #[arg(long, conflicts_with = "root")]
    here: bool,

    /// Go on even if a target cannot help allowing what the policy does not
    #[arg(long)]
    accept_gaps: bool,

    #[command(flatten)]
    pub(super) scope: ScopeArgs,

    #[command(flatten)]
    input: LoadArgs,

    /// The architecture of the seccomp filter [default: x86_64]
    #[arg(long, value_parser = word::<Arch>(), help_heading = "Targets")]
    arch: Option<Arch>,

    /// The Landlock ABI of the oldest kernel that will enforce the ruleset [default: 6]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=6), help_heading = "Targets")]
    abi: Option<u8>,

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

    /// An unpacked image: the root of the OCI bundle, or a copy of what --image holds
    #[arg(long, value_name = "DIR", help_heading = "Targets")]
    rootfs: Option<String>,

    /// What the Compose project or the Pod is called [default: agent]
    #[arg(long, help_heading = "Targets")]
    name: Option<String>,
    /// The agent's container image [default: localhost/agent]
    #[arg(long, value_name = "REFERENCE", help_heading = "Targets")]
    image: Option<String>,
    /// An image that has polc, for the gate [default: localhost/polc]
    #[arg(long, value_name = "REFERENCE", help_heading = "Targets")]
    gate_image: Option<String>,
    /// Start the container's command through polc, which enforces file rules by name [default: this polc]
    #[arg(long, value_name = "POLC", require_equals = true, help_heading = "Targets")]
    launcher: Option<Option<String>>,
    /// What the bundle or the container runs [default: /bin/sh, or the image's own command]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl Deployment {
    /// Overrides the options that a flag names.
    pub fn apply(&self, options: &mut Options) -> Result<(), DeploymentError> {
        fn set<T: Clone>(option: &mut Option<T>, flag: &Option<T>) {
            *option = flag.clone().or(option.take());
        }
        set(&mut options.task, &self.scope.task);
        set(&mut options.tool, &self.scope.tool);
        set(&mut options.root, &self.root);
        set(&mut options.rootfs, &self.rootfs);
        set(&mut options.gate, &self.gate);
        for (option, flag) in [
            (&mut options.name, &self.name),
            (&mut options.image, &self.image),
            (&mut options.gate_image, &self.gate_image),
        ] {
            if let Some(flag) = flag {
                option.clone_from(flag);
            }
        }
        if self.here {
            options.root = Some("/".to_owned());
            options.set.extend(self.directories_here()?);
        }
        options.set.extend(self.input.set.iter().cloned());
        options.accept_gaps = self.accept_gaps;
        options.arch = self.arch.unwrap_or(options.arch);
        options.abi = self.abi.unwrap_or(options.abi);
        if self.uid.is_some() || self.iface.is_some() {
            (options.uid, options.iface, options.hook) = (self.uid, self.iface.clone(), self.hook);
        }
        if self.rootless {
            // The owner of a new file is this process's account.
            let own = tempfile::tempfile().and_then(|file| file.metadata());
            let own = own.map_err(DeploymentError::UnknownAccount)?;
            options.rootless = Some((self.uid.unwrap_or(own.uid()), self.gid.or(self.uid).unwrap_or(own.gid())));
        }
        // The launcher's program is never taken from coverage.json, since that program enforces all the file rules.
        if self.launcher.is_some() || options.launcher.is_some() {
            options.launcher = Some(disk::launcher::find(self.launcher.clone().flatten().as_deref())?);
        }
        if !self.command.is_empty() {
            options.command.clone_from(&self.command);
        }
        Ok(())
    }

    /// How to read the policy under these options.
    pub fn input(&self, options: &Options) -> LoadArgs {
        LoadArgs { set: options.set.clone().into_iter().collect(), ..self.input.clone() }
    }

    /// The params that `--here` stands for, unless `--set` gives them.
    fn directories_here(&self) -> Result<Vec<(String, String)>, DeploymentError> {
        let mut params = Vec::new();
        for (param, directory) in loading::directories_here(".") {
            if !self.input.sets(param) {
                let directory = directory.filter(|directory| (param, &**directory) != ("workspace", "/"));
                params.push((param.to_owned(), directory.ok_or(DeploymentError::UnknownDirectory { param })?));
            }
        }
        Ok(params)
    }
}

/// The file trees that `--root` and `--rootfs` name.
pub struct Trees([Option<DiskTree>; 2]);

impl Trees {
    /// Opens the trees, and replaces their names in the options by absolute paths.
    pub fn open(options: &mut Options) -> Result<Self, DiskError> {
        let [root, image] =
            [&options.root, &options.rootfs].map(|name| name.as_deref().map(DiskTree::open).transpose());
        let trees = [root?, image?];
        [options.root, options.rootfs] = trees.each_ref().map(|tree| tree.as_ref().map(DiskTree::name));
        Ok(Self(trees))
    }

    /// As [`Self::open`], and also sets the options' task and tool to those with which the policy was loaded.
    pub fn open_in_scope(options: &mut Options, scoped: &ScopedPolicy) -> Result<Self, DiskError> {
        ScopeNames { task: options.task, tool: options.tool } = scoped.names.clone();
        Self::open(options)
    }

    pub fn job<'a>(&'a self, scoped: &'a ScopedPolicy, options: &'a Options) -> Job<'a> {
        let [root, image] = self.0.each_ref().map(|tree| tree.as_ref().map(|tree| tree as &dyn Tree));
        Job { policy: &scoped.policy, sources: &scoped.sources, scope: scoped.scope, options, root, image }
    }
}
