//! The two Landlock rulesets of a sandbox: the supervisor's, and the command's within it.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, make_bitflags,
};
use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_targets::files::Rights;
use polc_targets::landlock::{NetRight, Scoped};
use polc_targets::launcher::SOCKETS_SINCE;

use super::error::InitError;
use super::launch_spec::LaunchSpec;
use crate::kernel::open_without_links;
use crate::names::on_disk;
use crate::supervisor::Stream;
use crate::system::cannot;

pub(crate) struct Rulesets {
    pub of_supervisor: RulesetCreated,
    /// The command's ruleset grants no change to a file, so each change must go through the supervisor.
    pub of_command: RulesetCreated,
}

/// The supervisor's Landlock rights for these verbs. The supervisor lists a directory before it moves the directory.
fn access(verbs: Rights) -> BitFlags<AccessFs> {
    let each = verbs.verbs().map(|verb| match verb {
        Verb::Read => make_bitflags!(AccessFs::{ReadFile | ReadDir}),
        Verb::Write => make_bitflags!(AccessFs::{
            WriteFile | Truncate | IoctlDev | MakeDir | MakeReg | MakeSock | MakeFifo | MakeSym | Refer | ReadDir
        }),
        Verb::Delete => make_bitflags!(AccessFs::{RemoveDir | RemoveFile | Refer | ReadDir}),
        _ => AccessFs::Execute.into(),
    });
    each.fold(BitFlags::EMPTY, |all, more| all | more)
}

/// The command's Landlock rights for these verbs. The command opens the other end of a pseudo-terminal by an ioctl,
/// which needs the right to write that device.
fn own_access(granted: &str, verbs: Rights) -> BitFlags<AccessFs> {
    let on_terminals =
        verbs.has(Verb::Write) && path::is_within(granted, "/dev") && path::is_within("/dev/pts", granted);
    let devices = [(verbs.has(Verb::Write), AccessFs::IoctlDev), (on_terminals, AccessFs::WriteFile)];
    let reading = access(verbs - Verb::Write.into() - Verb::Delete.into());
    devices.into_iter().filter(|(is_given, _)| *is_given).fold(reading, |all, (_, more)| all | more)
}

fn create(
    abi: u8,
    files: BitFlags<AccessFs>,
    ports: &[(AccessNet, &Vec<u16>)],
) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(files)?;
    for (right, _) in ports {
        ruleset = ruleset.handle_access(*right)?;
    }
    if abi >= Scoped::SINCE {
        ruleset = ruleset.scope(Scope::AbstractUnixSocket | Scope::Signal)?;
    }
    let rules = ports.iter().flat_map(|(right, ports)| ports.iter().map(|port| Ok(NetPort::new(*port, *right))));
    ruleset.create()?.add_rules(rules)
}

pub(crate) fn rulesets(spec: &LaunchSpec, streams: &[Stream]) -> Result<Rulesets, InitError> {
    // Later ABIs add rights for UDP, which is left to the network around the sandbox.
    let abi = spec.abi.min(SOCKETS_SINCE);
    let version = ABI::from(i32::from(abi));
    let (handled, on_files) = (AccessFs::from_all(version), AccessFs::from_file(version) | AccessFs::ResolveUnix);
    let ports = [(AccessNet::BindTcp, &spec.listening), (AccessNet::ConnectTcp, &spec.connecting)];
    let ports =
        ports.into_iter().filter(|_| abi >= NetRight::SINCE).filter_map(|(right, it)| Some((right, it.as_ref()?)));
    let mut layers = [create(abi, handled, &ports.collect::<Vec<_>>())?, create(abi, handled, &[])?];

    let granted = spec.files.landlock.iter().map(|(path, verbs)| (&**path, [access(*verbs), own_access(path, *verbs)]));
    let sockets = spec.sockets.iter().map(|path| (&**path, [AccessFs::ResolveUnix.into(); 2]));
    let of_processes =
        if spec.files.reads_own_processes { access(Rights::READABLE) } else { AccessFs::ReadFile.into() };
    let callers = ("/proc", [of_processes, BitFlags::EMPTY]);
    for (path, rights) in granted.chain(sockets).chain([callers]) {
        let (is_directory, file) =
            match open_without_links(on_disk(path)).and_then(|it| Ok((it.metadata()?.is_dir(), it))) {
                Ok(opened) => opened,
                // The path has gone since the plan was made, and grants nothing.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => continue,
                Err(error) => return Err(cannot("open", Path::new(path))(error).into()),
            };
        for (layer, rights) in layers.iter_mut().zip(rights) {
            let rights = rights & if is_directory { handled } else { handled & on_files };
            if !rights.is_empty() {
                layer.add_rule(PathBeneath::new(&file, rights))?;
            }
        }
    }
    let (input, output, errors) = (io::stdin(), io::stdout(), io::stderr());
    for (descriptor, stream) in [input.as_fd(), output.as_fd(), errors.as_fd()].into_iter().zip(streams) {
        for (layer, rights) in layers.iter_mut().zip([access(stream.rights), own_access("/", stream.rights)]) {
            let rights = rights & handled & on_files;
            if !rights.is_empty() {
                // A pipe takes no rule, and needs none.
                _ = layer.add_rule(PathBeneath::new(descriptor, rights));
            }
        }
    }
    let [of_supervisor, of_command] = layers;
    Ok(Rulesets { of_supervisor, of_command })
}

/// Enforces a ruleset on the calling thread, and on the threads that it starts.
pub fn enforce(ruleset: RulesetCreated) -> io::Result<()> {
    let status = ruleset.restrict_self().map_err(io::Error::other)?;
    let is_whole = status.ruleset == RulesetStatus::FullyEnforced && status.no_new_privs;
    if is_whole { Ok(()) } else { Err(io::Error::other("the kernel enforces only a part of it")) }
}
