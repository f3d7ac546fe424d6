//! Applies `landlock.json` to the calling thread, and fails unless the kernel enforces all of it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use landlock::{
    Access, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus,
};
use polc_core::pattern::path::{self, Anchors};
use polc_syntax::text::quote;
use polc_targets::landlock::{Config, FsRight};

use crate::kernel;
use crate::paths::existing;
use crate::system::{FileError, cannot, quote_path};

/// The directories in which a distribution keeps its own symbolic links, and those to which such links lead.
const SYSTEM_LINKS: &[&str] = &["/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/usr"];
const SYSTEM_TARGETS: &[&str] = &["/usr", "/etc", "/run", "/lib"];

/// Why the kernel does not enforce a build's artifacts.
#[derive(Debug, thiserror::Error)]
pub enum ConfinementError {
    #[error("cannot give up new privileges: {0}")]
    NoNewPrivileges(nix::errno::Errno),
    #[error("this kernel cannot enforce landlock.json, since Landlock is not available: {0}")]
    NoLandlock(io::Error),
    #[error(
        "landlock.json needs Landlock ABI {needed}, and this kernel has {available}; build it with --abi {available}"
    )]
    OldAbi { needed: u8, available: u8 },
    #[error("the kernel refused landlock.json: {0}")]
    LandlockRefused(#[from] landlock::RulesetError),
    #[error("this kernel cannot enforce all of landlock.json")]
    PartlyEnforced,
    #[error("the kernel refused seccomp.bpf: {0}")]
    SeccompRefused(io::Error),
    #[error(transparent)]
    File(#[from] FileError),
}

/// What the user should know before the command starts. A variant with a `String` names a granted path.
#[derive(Debug, thiserror::Error)]
pub enum LaunchWarning {
    #[error("{} grants nothing: it does not exist", quote(.0))]
    Missing(String),
    #[error("{} grants nothing: this account cannot reach it", quote(.0))]
    Unreachable(String),
    #[error("{} grants nothing: it leads through a symbolic link; a build with --root / follows links", quote(.0))]
    ThroughLink(String),
    #[error("the command can rewrite {}, and so free its next run; build with an --out that it cannot write", quote_path(.0))]
    WritableArtifact(PathBuf),
}

fn is_within_any(target: &str, directories: &[&str]) -> bool {
    directories.iter().any(|directory| path::is_within(target, directory))
}

pub fn flags<A: Access>(bits: impl IntoIterator<Item = u32>) -> BitFlags<A>
where
    BitFlags<A>: TryFrom<u64>,
{
    // The format's rights are all known to the crate, so nothing is lost.
    BitFlags::try_from(bits.into_iter().fold(0_u64, |all, bit| all | 1 << bit)).unwrap_or(BitFlags::ALL)
}

/// Returns a warning for each granted path that grants nothing on this machine.
pub fn apply(config: &Config, anchors: &Anchors) -> Result<Vec<LaunchWarning>, ConfinementError> {
    let abi = kernel::landlock_abi().map_err(ConfinementError::NoLandlock)?;
    if abi < config.abi {
        return Err(ConfinementError::OldAbi { needed: config.abi, available: abi });
    }
    let handled = config.handled();
    let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset = ruleset
        .handle_access(flags::<landlock::AccessFs>(handled.handled_access_fs.iter().map(|right| *right as u32)))?;
    if !handled.handled_access_net.is_empty() {
        ruleset = ruleset.handle_access(flags::<landlock::AccessNet>(
            handled.handled_access_net.iter().map(|right| *right as u32),
        ))?;
    }
    if !handled.scoped.is_empty() {
        ruleset = ruleset.scope(flags::<landlock::Scope>(handled.scoped.iter().map(|scope| *scope as u32)))?;
    }
    let mut ruleset = ruleset.create()?;

    let opener = Opener::new(config, anchors);
    let mut warnings = Vec::new();
    for rule in &config.path_beneath {
        let only_reads = rule.allowed_access.iter().all(|right| {
            matches!(
                right,
                FsRight::Execute | FsRight::ReadFile | FsRight::ReadDir | FsRight::IoctlDev | FsRight::Refer
            )
        });
        for granted in &rule.parent {
            let opened = opener.open(granted, only_reads).and_then(|file| Ok((file.metadata()?.is_dir(), file)));
            match opened {
                Ok((is_directory, file)) => {
                    let rights = rule.allowed_access.iter().filter(|right| is_directory || right.fits_a_file());
                    let rights = flags::<landlock::AccessFs>(rights.map(|right| *right as u32));
                    if !rights.is_empty() {
                        ruleset = ruleset.add_rule(PathBeneath::new(file, rights))?;
                    }
                }
                Err(error) => warnings.extend(warning_for(granted, error)?),
            }
        }
    }
    for rule in &config.net_port {
        for port in &rule.port {
            ruleset =
                ruleset.add_rule(NetPort::new(*port, flags(rule.allowed_access.iter().map(|right| *right as u32))))?;
        }
    }
    match ruleset.restrict_self()?.ruleset {
        RulesetStatus::FullyEnforced => Ok(warnings),
        RulesetStatus::PartiallyEnforced | RulesetStatus::NotEnforced => Err(ConfinementError::PartlyEnforced),
    }
}

/// The warning for a granted path that could not be opened. An unexpected error stops the launch.
fn warning_for(granted: &str, error: io::Error) -> Result<Option<LaunchWarning>, FileError> {
    let warning = match error.kind() {
        // No system has every path that `std/base` names.
        ErrorKind::NotFound if is_within_any(granted, SYSTEM_LINKS) => return Ok(None),
        ErrorKind::NotFound | ErrorKind::NotADirectory => LaunchWarning::Missing,
        ErrorKind::PermissionDenied => LaunchWarning::Unreachable,
        _ if error.raw_os_error() == Some(libc::ELOOP) => LaunchWarning::ThroughLink,
        _ => return Err(cannot("open", Path::new(granted))(error)),
    };
    Ok(Some(warning(granted.to_owned())))
}

/// Opens granted paths. A Landlock rule on a link would grant the link's target, and `./src` in an untrusted repository
/// may lead to `~/.ssh`. So links are followed only on the way to the workspace and the home, and among the system's
/// own files.
struct Opener<'a> {
    /// Each anchor with its real path, the longer first.
    anchors: Vec<(&'a str, String)>,
    /// The directories in which the sandbox can plant a link for its next run.
    plantable: Vec<&'a str>,
}

impl<'a> Opener<'a> {
    fn new(config: &'a Config, anchors: &'a Anchors) -> Self {
        let linking = config.path_beneath.iter().filter(|rule| rule.allowed_access.contains(&FsRight::MakeSym));
        let mut opener = Self {
            anchors: Vec::new(),
            plantable: linking.flat_map(|rule| &rule.parent).map(String::as_str).collect(),
        };
        let trusted =
            [&*anchors.workspace, &*anchors.home].into_iter().filter(|anchor| !opener.could_be_planted(anchor));
        opener.anchors = trusted.filter_map(|anchor| Some((anchor, existing(anchor)?))).collect();
        opener.anchors.sort_by_key(|(anchor, _)| std::cmp::Reverse(anchor.len()));
        opener
    }

    fn could_be_planted(&self, named: &str) -> bool {
        path::parent(named).is_some_and(|directory| is_within_any(directory, &self.plantable))
    }

    fn open(&self, granted: &str, only_reads: bool) -> io::Result<File> {
        let anchor = self.anchors.iter().find(|(anchor, _)| *anchor != "/" && path::is_within(granted, anchor));
        if let Some((anchor, real)) = anchor {
            return kernel::open_without_links(format!("{real}{}", &granted[anchor.len()..]));
        }
        kernel::open_without_links(granted).or_else(|error| {
            let is_system_link =
                error.raw_os_error() == Some(libc::ELOOP) && only_reads && is_within_any(granted, SYSTEM_LINKS);
            if !is_system_link || self.could_be_planted(granted) {
                return Err(error);
            }
            let real = std::fs::canonicalize(granted)?;
            let is_systems = SYSTEM_TARGETS.iter().any(|directory| real.starts_with(directory));
            if is_systems { kernel::open_without_links(real) } else { Err(error) }
        })
    }
}
