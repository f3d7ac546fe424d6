//! The `landlock` target: a ruleset for files and listening ports, in the landlockconfig format.

pub mod bypasses;
pub mod config;
pub mod losses;
pub mod paths;
pub mod ports;

use std::ops::RangeInclusive;

use polc_core::pattern::Language;
use polc_core::policy::{TargetName, Verb};
use polc_core::region::{Field, Region};
use polc_syntax::text::{self, Word};

use crate::files::{Holes, Layout, Nesting};
use crate::job::{Emitted, Job};
use crate::ledger::{Ledger, Subject, Verdict};
use crate::standing::Standing;
pub use bypasses::{BUT_FOR_DEFAULT, admit_bypass, bypass};
pub use config::{Config, FsRight, NetPort, NetRight, PathBeneath, Ruleset, Scoped};
use paths::Paths;
pub use ports::{listening, outbound};

pub const FILE_NAME: &str = "landlock.json";
/// The whole policy, in the format of `monitor.json`, for `polc run --artifacts` to enforce as written.
pub const POLICY_FILE: &str = "launcher.json";
/// The format has no names for the rights of later ones.
pub const ABIS: RangeInclusive<u8> = 1..=6;

pub fn emit(job: &Job) -> Result<Emitted, String> {
    let abi = job.options.abi;
    if !ABIS.contains(&abi) {
        return Err(format!("`--abi` is from {} to {}", ABIS.start(), ABIS.end()));
    }
    let layout = Layout::new(job)?;
    let mut ledger = layout.ledger(Nesting::Adds)?;
    let mut holes = Holes::new(job, &layout, TargetName::Landlock)?;
    let paths = Paths::new(&layout, &mut holes, job.root, abi, &mut ledger)?;
    let losses = losses::sentences(job, &layout, &mut holes, &paths.withheld)?;
    let warnings = [layout.warnings.clone(), paths.warnings()].concat();
    let mut ruleset = Ruleset { handled_access_fs: paths::handled(abi), ..Ruleset::default() };
    if abi < FsRight::Truncate.since() {
        let root = Region::texts(Field::Path, &Language::literal(""));
        let writing = Standing::new(job.policy, job.scope, Verb::Write);
        let lack = Lack { verb: Verb::Write, what: "truncating a file", since: FsRight::Truncate.since() };
        lack.record(&writing, &root.negated(), &mut ledger);
    }

    let listening = Standing::new(job.policy, job.scope, Verb::Listen);
    let mut net_port = Vec::new();
    if abi < NetRight::SINCE {
        let lack = Lack { verb: Verb::Listen, what: "binding a port", since: NetRight::SINCE };
        lack.record(&listening, &Region::TRUE, &mut ledger);
    } else {
        net_port.extend(ports::rule(NetRight::BindTcp, &ports::listening(&listening)));
        net_port.extend(ports::rule(NetRight::ConnectTcp, &ports::outbound(job)));
        ruleset.handled_access_net.extend(net_port.iter().flat_map(|rule| &rule.allowed_access));
        net_port.retain(|rule| !rule.port.is_empty());
    }
    ledger.absorb(listening.ledger);
    if abi >= Scoped::SINCE {
        ruleset.scoped.extend(Scoped::ALL);
    }

    let config = Config { abi, ruleset: vec![ruleset], path_beneath: paths.into_rules(), net_port };
    let files = [(FILE_NAME, text::json(&config, true)), (POLICY_FILE, crate::monitor::bundle(job))];
    Ok(Emitted {
        files: files.map(|(name, text)| (name.to_owned(), text.into())).into(),
        ledger,
        assumptions: ASSUMPTIONS.map(str::to_owned).into_iter().chain(layout.assumptions()).collect(),
        baseline: baseline(abi),
        requires: Vec::new(),
        warnings,
        losses,
    })
}

/// Something that an old ABI cannot refuse.
struct Lack {
    verb: Verb,
    what: &'static str,
    since: u8,
}

impl Lack {
    /// Everything within `possible` that the policy refuses gets through.
    fn record(&self, standing: &Standing, possible: &Region, ledger: &mut Ledger) {
        let reason = format!("Landlock cannot refuse {} below ABI {}", self.what, self.since);
        let way_out = format!("build with `--abi {}` or later, for a kernel that has it", self.since);
        let ungranted = standing.ungranted();
        let restricted = standing.restrictions.iter().map(|part| (part.subject, &part.region));
        for (subject, refused) in restricted.chain([(Subject::Default, &ungranted)]) {
            let leak = refused.and(possible);
            if leak.find() != Ok(None) {
                ledger.record(subject, self.verb, Verdict::gap(&reason, Some(leak), &[&way_out]));
            }
        }
    }
}

pub const ASSUMPTIONS: [&str; 3] = [
    "a path that is missing when the ruleset is applied grants nothing, and cannot be created by its own grant",
    "a rule stays with the file or directory that had its name at launch, through any rename or replacement",
    "whatever applies the ruleset refuses a kernel that lacks its ABI, and drops directory rights from rules on files",
];

pub fn baseline(abi: u8) -> Vec<String> {
    let below = |since: u8, what: &'static str| (abi < since).then_some(what);
    let allowed = [
        Some("looking up any path: stat, access, readlink, chdir, inotify and getxattr"),
        Some("ioctl on any file but a device, such as setting its inode flags"),
        Some("running a readable file through the loader (`ld.so FILE`), an interpreter or a copy in memory"),
        Some("connecting to any port with MPTCP, or on some kernels with TCP Fast Open"),
        Some("using the descriptors that the process starts with"),
        below(FsRight::IoctlDev.since(), "ioctl on any device that the account may open, granted or not"),
        below(Scoped::SINCE, "signals and abstract Unix sockets that reach outside the sandbox"),
    ];
    allowed.into_iter().flatten().map(str::to_owned).collect()
}
