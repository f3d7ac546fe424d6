//! The targets, and which of them governs what.

use std::collections::BTreeSet;

use polc_lang::policy::{TargetName, Verb};
use polc_lang::text;

use crate::job::{Emitted, Job};
use crate::ledger::Subject;
use crate::{ascent, export, gvisor, landlock, monitor, nftables, oci, seccomp};

/// Each enforces a few verbs, and they are deployed on top of one another. Any other target is a whole sandbox.
const LAYERS: [TargetName; 6] = {
    use TargetName::*;
    [Landlock, Seccomp, Nftables, Oci, Monitor, Ascent]
};

pub(crate) fn emit(target: TargetName, job: &Job) -> Result<Emitted, String> {
    match target {
        TargetName::Landlock => landlock::emit(job),
        TargetName::Seccomp => seccomp::emit(job),
        TargetName::Nftables => nftables::emit(job),
        TargetName::Oci => oci::emit(job),
        TargetName::Monitor => Ok(monitor::emit(job)),
        TargetName::Ascent => ascent::emit(job),
        TargetName::Gvisor => gvisor::emit(job),
        _ => {
            let export =
                export::of(target).ok_or("there is nothing to build; `polc run --dry-run` gives its accounts")?;
            Ok(export.emit(job)?.1)
        }
    }
}

/// These targets, and those without which one of them is not whole.
pub(crate) fn with_companions(targets: &BTreeSet<TargetName>) -> BTreeSet<TargetName> {
    let companions = targets.contains(&TargetName::Firecracker).then_some(export::firecracker::COMPANIONS);
    targets.iter().copied().chain(companions.into_iter().flatten()).collect()
}

/// Without a verb, the question is about `sandbox` settings.
pub fn governs(target: TargetName, verb: Option<Verb>) -> bool {
    if let Some(export) = export::of(target) {
        return verb.map_or(export.has_settings, |verb| export.verbs.contains(&verb));
    }
    let Some(verb) = verb else { return matches!(target, TargetName::Oci | TargetName::Gvisor | TargetName::Run) };
    match target {
        TargetName::Landlock => verb.is_file() || verb == Verb::Listen,
        TargetName::Seccomp => verb == Verb::Syscall,
        TargetName::Nftables => matches!(verb, Verb::Connect | Verb::Udp | Verb::Listen),
        TargetName::Oci => verb.is_file() || matches!(verb, Verb::Syscall | Verb::Capability | Verb::Env),
        TargetName::Gvisor => governs(TargetName::Oci, Some(verb)) || gvisor::NETWORK.contains(&verb),
        TargetName::Monitor => matches!(verb, Verb::Call | Verb::Run | Verb::Http),
        TargetName::Ascent => verb == Verb::Call,
        TargetName::Run => !matches!(verb, Verb::Call | Verb::Run),
        _ => false,
    }
}

/// Whether a target comes with a gate of its own.
pub(crate) fn adds_credentials(target: TargetName) -> bool {
    matches!(target, TargetName::Run | TargetName::Docker | TargetName::Kubernetes)
}

/// What would enforce a verb, as a phrase.
pub fn enforcers(verb: Option<Verb>) -> String {
    let targets = LAYERS.into_iter().filter(|target| governs(*target, verb)).map(|target| format!("--target {target}"));
    let gate = matches!(verb, Some(Verb::Connect | Verb::Http)).then_some("`polc gate`");
    let commands = gate.into_iter().chain(governs(TargetName::Run, verb).then_some("`polc run`"));
    text::list(targets.chain(commands.map(str::to_owned)), "or")
}

/// Whether a target that enforces a statement thereby closes another's gap in it. Whole sandboxes are alternatives, so
/// none closes a gap or has one closed. A ruleset that was resolved against `--root` has not seen what a pattern
/// matches in an image, all of which a bundle lets be read and executed.
pub fn may_close(job: &Job, closer: TargetName, leaky: TargetName, subject: Subject, verb: Option<Verb>) -> bool {
    let is_of_another_tree = closer == TargetName::Landlock && job.root.is_some() && job.image.is_some();
    let may_be_in_image = subject != Subject::Default && matches!(verb, Some(Verb::Read | Verb::Exec));
    let are_layers = LAYERS.contains(&closer) && LAYERS.contains(&leaky);
    are_layers && governs(closer, verb) && !(is_of_another_tree && may_be_in_image)
}
