//! The targets, and which of them governs what.

use polc_lang::policy::{TargetName, Verb};
use polc_lang::text::{self};

use crate::job::{Emitted, Job};
use crate::ledger::Subject;
use crate::{ascent, landlock, monitor, nftables, oci, seccomp};

pub(crate) fn emit(target: TargetName, job: &Job) -> Result<Emitted, String> {
    match target {
        TargetName::Landlock => landlock::emit(job),
        TargetName::Seccomp => seccomp::emit(job),
        TargetName::Nftables => nftables::emit(job),
        TargetName::Oci => oci::emit(job),
        TargetName::Monitor => Ok(monitor::emit(job)),
        TargetName::Ascent => ascent::emit(job),
        TargetName::Run => Err("there is nothing to build; `polc run --dry-run` gives its accounts".to_owned()),
    }
}

/// Without a verb, the question is about `sandbox` settings.
pub fn governs(target: TargetName, verb: Option<Verb>) -> bool {
    let Some(verb) = verb else { return matches!(target, TargetName::Oci | TargetName::Run) };
    match target {
        TargetName::Landlock => verb.is_file() || verb == Verb::Listen,
        TargetName::Seccomp => verb == Verb::Syscall,
        TargetName::Nftables => matches!(verb, Verb::Connect | Verb::Udp | Verb::Listen),
        TargetName::Oci => verb.is_file() || matches!(verb, Verb::Syscall | Verb::Capability | Verb::Env),
        TargetName::Monitor => matches!(verb, Verb::Call | Verb::Run | Verb::Http),
        TargetName::Ascent => verb == Verb::Call,
        TargetName::Run => !matches!(verb, Verb::Call | Verb::Run),
    }
}

/// What would enforce a verb, as a phrase.
pub fn enforcers(verb: Option<Verb>) -> String {
    let targets =
        TargetName::built().filter(|target| governs(*target, verb)).map(|target| format!("--target {target}"));
    let gate = matches!(verb, Some(Verb::Connect | Verb::Http)).then_some("`polc gate`");
    let commands = gate.into_iter().chain(governs(TargetName::Run, verb).then_some("`polc run`"));
    text::list(targets.chain(commands.map(str::to_owned)), "or")
}

/// Whether a target that enforces a statement thereby closes another's gap in it. A ruleset that was resolved against
/// `--root` has not seen what a pattern matches in an image, all of which a bundle lets be read and executed.
pub fn may_close(job: &Job, closer: TargetName, subject: Subject, verb: Option<Verb>) -> bool {
    let is_of_another_tree = closer == TargetName::Landlock && job.root.is_some() && job.image.is_some();
    let may_be_in_image = subject != Subject::Default && matches!(verb, Some(Verb::Read | Verb::Exec));
    governs(closer, verb) && !(is_of_another_tree && may_be_in_image)
}
