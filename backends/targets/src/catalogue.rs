//! The list of all targets: what each governs, what it writes, and the function that emits it.

use std::collections::BTreeSet;

use polc_core::policy::{TargetName, Verb};
use polc_syntax::text::{self, Word};

use crate::emitted::Emitted;
use crate::export::{self, Export};
use crate::job::Job;
use crate::subject::Subject;
use crate::{ascent, gvisor, landlock, monitor, nftables, oci, seccomp};

type Emit = fn(&Job) -> Result<Emitted, EmitError>;

#[derive(Debug, thiserror::Error)]
pub enum EmitError {
    #[error(transparent)]
    Ascent(#[from] ascent::TooManyRules),
    #[error(transparent)]
    Export(#[from] export::ExportError),
    #[error(transparent)]
    Gvisor(#[from] gvisor::GvisorError),
    #[error(transparent)]
    Landlock(#[from] landlock::LandlockError),
    #[error(transparent)]
    Nftables(#[from] nftables::NftablesError),
    #[error(transparent)]
    Oci(#[from] oci::OciError),
    #[error(transparent)]
    Seccomp(#[from] seccomp::FilterTooLarge),
    #[error("there is nothing to build; `polc run --dry-run` gives its accounts")]
    NothingToBuild,
}

/// All that the rest of polc needs to know about one target.
pub struct Descriptor {
    verbs: &'static [Verb],
    /// Whether the target governs the `sandbox` block.
    has_settings: bool,
    /// Whether the target comes with a gate of its own, which adds credentials to requests.
    adds_credentials: bool,
    /// The targets that are always built with this target.
    companions: &'static [TargetName],
    pub role: Role,
}

pub enum Role {
    /// A target that enforces a few verbs and is deployed with others, with its entries in the output directory.
    Layer(&'static [&'static str], Emit),
    /// A whole sandbox, for which `verify` has a reader of its own.
    Sandbox(Emit),
    /// A whole sandbox, or a note, that `verify` reads back into a `SandboxConfig`.
    Export(&'static Export),
    /// `polc run`, which writes nothing.
    Launcher,
}

pub fn of(target: TargetName) -> Descriptor {
    use Verb::*;
    let plain = |verbs, role| Descriptor { verbs, has_settings: false, adds_credentials: false, companions: &[], role };
    let layer = |verbs, entries, emit: Emit| plain(verbs, Role::Layer(entries, emit));
    let export =
        |it: &'static Export| Descriptor { has_settings: it.has_settings, ..plain(it.verbs, Role::Export(it)) };
    match target {
        TargetName::Landlock => {
            layer(&[Read, Write, Delete, Exec, Listen], &[landlock::FILE_NAME, landlock::POLICY_FILE], |job| {
                Ok(landlock::emit(job)?)
            })
        }
        TargetName::Seccomp => {
            layer(&[Syscall], &[seccomp::PROGRAM_FILE, seccomp::PROFILE_FILE, seccomp::LISTING_FILE], |job| {
                Ok(seccomp::emit(job)?)
            })
        }
        TargetName::Nftables => layer(&[Connect, Udp, Listen], &[nftables::FILE_NAME], |job| Ok(nftables::emit(job)?)),
        TargetName::Oci => Descriptor {
            has_settings: true,
            ..layer(
                &[Read, Write, Delete, Exec, Socket, Syscall, Capability, Env],
                &[oci::FILE_NAME, oci::ROOTFS, oci::EMPTY_FILE, oci::LAUNCHER_POLICY],
                |job| Ok(oci::emit(job)?),
            )
        },
        TargetName::Monitor => layer(&[Call, Run, Http], &[monitor::FILE_NAME], |job| Ok(monitor::emit(job))),
        TargetName::Ascent => layer(&[Call], &[ascent::FILE_NAME], |job| Ok(ascent::emit(job)?)),
        TargetName::Gvisor => Descriptor {
            has_settings: true,
            ..plain(
                &[Read, Write, Delete, Exec, Connect, Http, Udp, Socket, Syscall, Capability, Env],
                Role::Sandbox(|job| Ok(gvisor::emit(job)?)),
            )
        },
        TargetName::Bwrap => export(&export::bwrap::EXPORT),
        TargetName::Docker => Descriptor { adds_credentials: true, ..export(&export::docker::EXPORT) },
        TargetName::Kubernetes => Descriptor { adds_credentials: true, ..export(&export::kubernetes::EXPORT) },
        TargetName::Firecracker => {
            Descriptor { companions: &export::firecracker::COMPANIONS, ..export(&export::firecracker::EXPORT) }
        }
        TargetName::Wasi => export(&export::wasi::EXPORT),
        TargetName::Seatbelt => export(&export::seatbelt::EXPORT),
        TargetName::OpenShell => export(&export::openshell::EXPORT),
        TargetName::ClaudeCode => export(&export::claude_code::EXPORT),
        TargetName::Srt => export(&export::srt::EXPORT),
        TargetName::Codex => export(&export::codex::EXPORT),
        TargetName::Prompt => export(&export::prompt::EXPORT),
        TargetName::Run => Descriptor {
            has_settings: true,
            adds_credentials: true,
            ..plain(
                &[Read, Write, Delete, Exec, Connect, Http, Udp, Listen, Socket, Syscall, Capability, Env],
                Role::Launcher,
            )
        },
    }
}

pub fn emit(target: TargetName, job: &Job) -> Result<Emitted, EmitError> {
    match of(target).role {
        Role::Layer(_, emit) | Role::Sandbox(emit) => emit(job),
        Role::Export(export) => Ok(export.emit(job)?.1),
        Role::Launcher => Err(EmitError::NothingToBuild),
    }
}

/// The entries of an output directory that belong to a target. Each whole sandbox has a directory of its own, since the
/// files of different sandboxes share names.
pub fn entries(target: TargetName) -> Vec<&'static str> {
    match of(target).role {
        Role::Layer(entries, _) => entries.to_vec(),
        Role::Sandbox(_) | Role::Export(_) => vec![target.word()],
        Role::Launcher => Vec::new(),
    }
}

/// These targets, and the targets that are always built with them.
pub fn with_companions(targets: &BTreeSet<TargetName>) -> BTreeSet<TargetName> {
    let companions = targets.iter().flat_map(|target| of(*target).companions);
    targets.iter().chain(companions).copied().collect()
}

/// Whether a target governs a verb or, for `None`, the `sandbox` settings.
pub fn governs(target: TargetName, verb: Option<Verb>) -> bool {
    let Descriptor { verbs, has_settings, .. } = of(target);
    verb.map_or(has_settings, |verb| verbs.contains(&verb))
}

/// Whether a target comes with a gate of its own.
pub fn adds_credentials(target: TargetName) -> bool {
    of(target).adds_credentials
}

fn is_layer(target: TargetName) -> bool {
    matches!(of(target).role, Role::Layer(..))
}

/// The targets and commands that would enforce a verb, as a phrase.
pub fn enforcers(verb: Option<Verb>) -> String {
    let layers = TargetName::ALL.iter().filter(|target| is_layer(**target) && governs(**target, verb));
    let gate = matches!(verb, Some(Verb::Connect | Verb::Http)).then_some("`polc gate`");
    let commands = gate.into_iter().chain(governs(TargetName::Run, verb).then_some("`polc run`"));
    text::list(layers.map(|target| format!("--target {target}")).chain(commands.map(str::to_owned)), "or")
}

/// Whether `closer`, by enforcing a statement, closes the gap that `leaky` has in it. Whole sandboxes are alternatives,
/// so only layers close each other's gaps. A Landlock ruleset that was resolved against `--root` has not seen what a
/// pattern matches in an image, and a bundle lets all of its image be read and executed.
pub fn may_close(job: &Job, closer: TargetName, leaky: TargetName, subject: Subject, verb: Option<Verb>) -> bool {
    let is_of_another_tree = closer == TargetName::Landlock && job.root.is_some() && job.image.is_some();
    let may_be_in_image = subject != Subject::Default && matches!(verb, Some(Verb::Read | Verb::Exec));
    is_layer(closer) && is_layer(leaky) && governs(closer, verb) && !(is_of_another_tree && may_be_in_image)
}
