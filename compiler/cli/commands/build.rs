use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use clap::Args;
use polc_analysis::checks;
use polc_core::eval::Session;
use polc_core::linux::Arch;
use polc_core::pattern::path;
use polc_core::policy::ScopeNames;
use polc_core::policy::{Effect, TargetName, Verb};
use polc_core::request::Request;
use polc_syntax::diagnostic::{Code, Diagnostic, Severity};
use polc_syntax::text;
use polc_targets::job::{Hook, Job, Options};
use polc_targets::tree::Tree;
use polc_targets::{catalogue, coverage};
use polc_verify::Output;

use super::{FINDINGS, FINE};
use crate::arguments::{DEFAULT_POLICY, Input, ScopeArgs, word};
use crate::disk::tree::DiskTree;
use crate::disk::{self, output};
use crate::loading::{self, ScopedPolicy};
use crate::report::{self, Stream, human, progress};

const DEFAULT_OUT: &str = "polc-out";

/// Compile a policy, and account for every rule in coverage.json
#[derive(Args)]
#[command(after_help = "Example:\n  polc build policy.pol --target landlock,seccomp --here")]
pub struct Build {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,

    /// What to compile for, separated by commas
    #[arg(long, required = true, value_delimiter = ',', value_parser = crate::arguments::target())]
    target: Vec<TargetName>,

    /// Where to write. A build that fails leaves it as it was
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: String,

    #[command(flatten)]
    deployment: Deployment,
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
    scope: ScopeArgs,

    #[command(flatten)]
    input: Input,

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

impl Build {
    pub fn run(self) -> Result<u8, String> {
        progress::step(&format!("reading {}", self.policy));
        let mut options = Options::default();
        self.deployment.apply(&mut options)?;
        let ready =
            loading::load(&self.policy, &self.deployment.input(&options))?.ready(&self.deployment.scope.names())?;
        let ScopedPolicy { policy, sources, .. } = &ready;
        let stop = |errors: &[Diagnostic], remark: &str, count, noun| {
            report::note(&(human::diagnostics(errors, sources, Stream::Stderr) + remark));
            report::error(&format!("nothing was written, because of {}", text::count(count, noun)));
            Ok(FINDINGS)
        };
        progress::step("checking the policy");
        let errors = checks::run(policy, sources, Vec::new(), Severity::Error);
        if !errors.is_empty() {
            return stop(&errors, "", errors.len(), "error");
        }

        progress::step("compiling");
        options.output = output::real_name(Path::new(&self.out))
            .filter(|directory| options.launcher.is_some() || self.is_exposed(directory, &ready));
        let trees = Trees::settle(&mut options, &ready)?;
        let job = trees.job(&ready, &options);
        let build = polc_targets::build::build(&job, &BTreeSet::from_iter(self.target.iter().copied()))?;

        let (gaps, unused): (Vec<_>, Vec<_>) =
            build.diagnostics.into_iter().partition(|diagnostic| diagnostic.code == Code::Gap);
        if !gaps.is_empty() && !options.accept_gaps {
            return stop(
                &gaps,
                &report::build::baselines_beside_open_defaults(&build.coverage),
                build.open_gaps,
                "gap",
            );
        }
        progress::step("verifying the artifacts");
        let report = polc_verify::verify(&job, Output { files: &build.files, coverage: &build.coverage, place: None })?;
        if !report.findings.is_empty() {
            report::note(&report::verify::Outcome { report: &report, options: &options, sources }.human());
            return Err(
                "nothing was written, because the artifacts did not pass verification; that is a fault in polc".into(),
            );
        }
        // Some artifacts are policies too, which `check .` and `diff --git` would take for new ones.
        output::write(Path::new(&self.out), build.files, self.out == DEFAULT_OUT)?;
        report::note(&human::diagnostics(&unused, sources, Stream::Stderr));
        if !ready.warnings.is_empty() {
            report::note(&format!(
                "polc: reading this policy gave {}; `polc check` shows them\n",
                text::count(ready.warnings.len(), "warning")
            ));
        }
        // Any other exit code would say that the directory is as it was.
        if let Err(message) = report::result(&report::build::summary(&build.coverage, &self.out)) {
            report::error(&format!("{message}; the build is complete in {}", text::quote(&self.out)));
        }
        Ok(FINE)
    }

    /// Whether a sandbox of this build could write the directory. `polc run` guards a Landlock build by itself.
    fn is_exposed(&self, directory: &str, ready: &ScopedPolicy) -> bool {
        let is_sandbox = |it: &TargetName| *it != TargetName::Landlock && catalogue::governs(*it, Some(Verb::Write));
        let workspace = &ready.policy.anchors.workspace;
        let within = loading::real_path(workspace.as_ref())
            .filter(|real| path::is_within(directory, real))
            .map(|real| path::join(workspace, &format!(".{}", &directory[path::subject(&real).len()..])));
        let is_writable = |name: &str| {
            let request = Request::Path(Verb::Write, path::child(name, coverage::FILE_NAME));
            Session::new(&ready.policy, ready.scope).decide(&request).effect == Effect::Allow
        };
        self.target.iter().any(is_sandbox) && (is_writable(directory) || within.as_deref().is_some_and(is_writable))
    }
}

impl Deployment {
    /// Overrides the options that a flag names.
    pub fn apply(&self, options: &mut Options) -> Result<(), String> {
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
            flag.iter().for_each(|flag| option.clone_from(flag));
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
            let own = tempfile::tempfile().and_then(|file| file.metadata());
            let own = own.map_err(|error| format!("cannot tell who is building: {}", disk::reason(&error)))?;
            options.rootless = Some((self.uid.unwrap_or(own.uid()), self.gid.or(self.uid).unwrap_or(own.gid())));
        }
        // Which program is the launcher is never taken from coverage.json, since it holds all the file rules.
        if self.launcher.is_some() || options.launcher.is_some() {
            options.launcher = Some(disk::launcher::find(self.launcher.clone().flatten().as_deref())?);
        }
        if !self.command.is_empty() {
            options.command.clone_from(&self.command);
        }
        Ok(())
    }

    /// How to read the policy under these options.
    pub fn input(&self, options: &Options) -> Input {
        Input { set: options.set.clone().into_iter().collect(), ..self.input.clone() }
    }

    /// The params that `--here` stands for, unless `--set` gives them.
    fn directories_here(&self) -> Result<Vec<(String, String)>, String> {
        let mut params = Vec::new();
        for (name, directory) in loading::directories_here(".") {
            if self.input.set.iter().all(|(set, _)| set != name) {
                let directory = directory.filter(|directory| (name, &**directory) != ("workspace", "/"));
                let unknown = || format!("--here cannot tell where the {name} is; give it with --set {name}=DIR");
                params.push((name.to_owned(), directory.ok_or_else(unknown)?));
            }
        }
        Ok(params)
    }
}

/// What `--root` and `--rootfs` name.
pub struct Trees([Option<DiskTree>; 2]);

impl Trees {
    /// Also gives the options the trees' absolute names.
    pub fn open(options: &mut Options) -> Result<Self, String> {
        let [root, image] =
            [&options.root, &options.rootfs].map(|name| name.as_deref().map(DiskTree::open).transpose());
        let trees = [root?, image?];
        [options.root, options.rootfs] = trees.each_ref().map(|tree| tree.as_ref().map(DiskTree::name));
        Ok(Self(trees))
    }

    /// The same, and gives the options the scope in which the policy was loaded.
    pub fn settle(options: &mut Options, ready: &ScopedPolicy) -> Result<Self, String> {
        ScopeNames { task: options.task, tool: options.tool } = ready.names.clone();
        Self::open(options)
    }

    pub fn job<'a>(&'a self, ready: &'a ScopedPolicy, options: &'a Options) -> Job<'a> {
        let [root, image] = self.0.each_ref().map(|tree| tree.as_ref().map(|tree| tree as &dyn Tree));
        Job { policy: &ready.policy, sources: &ready.sources, scope: ready.scope, options, root, image }
    }
}
