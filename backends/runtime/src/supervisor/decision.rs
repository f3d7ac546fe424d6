//! Decides a resolved name by the file rules, and reports what they refuse.

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_syntax::text::shorten;
use polc_targets::files::{Decision, FileRules, Rights};
use polc_targets::subject::Subject;
use rustix::fs::{OFlags, Stat};
use rustix::io::Errno;

use super::answer::{Cause, MAX_REPORTED_LENGTH, Refusal, Result};
use super::lookup::{Names, Object, describes_processes, is_at};
use super::state::Supervisor;

/// The `f_type` of the file systems that tell case apart unless a directory has the casefold flag: ext4, tmpfs, F2FS,
/// Btrfs, XFS, overlayfs and procfs.
const CASE_SENSITIVE: [u32; 7] = [0xef53, 0x0102_1994, 0xf2f5_2010, 0x9123_683e, 0x5846_5342, 0x794c_7630, 0x9fa0];
const FS_CASEFOLD_FL: u32 = 0x4000_0000;

/// A grant goes by the real path alone, and a restriction by any name.
fn decide_by(rules: &FileRules, names: &Names) -> Decision {
    let mut decision = rules.decide(&names.real);
    for alias in &names.aliases {
        decision.restrictions.extend(rules.decide(alias).restrictions);
    }
    decision
}

impl Supervisor {
    pub(super) fn decide(&self, names: &Names) -> Decision {
        let mut decision = decide_by(&self.rules.files, names);
        let aliases = names.aliases.iter().map(|alias| path::case_folded(alias)).collect();
        let folded = decide_by(&self.folded, &Names { real: path::case_folded(&names.real), aliases });
        if !(decision.allowed() - folded.allowed()).is_empty() && self.may_ignore_case(&names.real) {
            decision.granted = decision.granted & folded.granted;
            decision.restrictions.extend(folded.restrictions);
        }
        if self.rules.reads_own_processes && describes_processes(&names.real) {
            decision.granted |= Rights::READABLE;
        }
        decision
    }

    /// Whether another spelling of the path could be the same file.
    pub(super) fn may_ignore_case(&self, real: &str) -> bool {
        let mut above = path::ancestors(real).skip(1);
        let Some(directory) = above.find_map(|it| self.anchors.open_directory(it, OFlags::RDONLY).ok()) else {
            return true;
        };
        !rustix::fs::fstatfs(&directory).is_ok_and(|found| CASE_SENSITIVE.contains(&(found.f_type as u32)))
            || rustix::fs::ioctl_getflags(&directory).is_ok_and(|flags| flags.bits() & FS_CASEFOLD_FL != 0)
    }

    /// Whether some statement restricts writing this name.
    pub(super) fn is_restricted(&self, names: &Names) -> bool {
        self.decide(names).restriction(Verb::Write).is_some()
    }

    pub(super) fn rights_as_stream(&self, found: &Stat) -> Rights {
        let same = self.streams.iter().filter(|stream| stream.identity == (found.st_dev, found.st_ino));
        same.fold(Rights::NONE, |all, stream| all | stream.rights)
    }

    pub(super) fn refuse(&self, verb: Verb, names: &Names, cause: Cause) -> Errno {
        (self.report)(Refusal::File { verb, path: shorten(&names.real, MAX_REPORTED_LENGTH), cause });
        Errno::ACCESS
    }

    pub(super) fn require_of(&self, decision: &Decision, verb: Verb, names: &Names) -> Result<()> {
        match decision.restriction(verb) {
            Some(subject) => Err(self.refuse(verb, names, Cause::Restricted(subject))),
            None if decision.granted.has(verb) => Ok(()),
            // Programs look for their settings in many places, so these are listed only on request.
            None if verb == Verb::Read && !self.rules.explains => Err(Errno::ACCESS),
            None => Err(self.refuse(verb, names, Cause::NoGrant)),
        }
    }

    /// With `is_for_new_repository`, the statements of `std/protect/git` do not count.
    pub(super) fn decide_for(&self, names: &Names, is_for_new_repository: bool) -> Decision {
        self.exempt_new_repository(self.decide(names), is_for_new_repository)
    }

    /// With `is_for_new_repository`, removes the statements of `std/protect/git` from a decision.
    pub(super) fn exempt_new_repository(&self, mut decision: Decision, is_for_new_repository: bool) -> Decision {
        if is_for_new_repository {
            decision.restrictions.retain(|(subject, _)| !self.rules.git_statements.contains(subject));
        }
        decision
    }

    pub(super) fn require(&self, verb: Verb, names: &Names, is_for_new_repository: bool) -> Result<()> {
        self.require_of(&self.decide_for(names, is_for_new_repository), verb, names)
    }

    pub(super) fn require_of_object(&self, verb: Verb, object: &Object, is_for_new_repository: bool) -> Result<()> {
        match &object.names {
            None => Ok(()),
            Some(_) if object.is_open && self.rights_as_stream(&object.found).has(verb) => Ok(()),
            // Under a stage or a scratch directory, the name of a stream is that of another file.
            Some(names)
                if object.is_open
                    && !self.rights_as_stream(&object.found).is_empty()
                    && !is_at(&names.real, &object.found) =>
            {
                Err(self.refuse(verb, names, Cause::OutsideSandbox))
            }
            Some(names) => self.require(verb, names, is_for_new_repository),
        }
    }

    /// The statement that a link at this name would get around.
    pub(super) fn restriction_through(&self, names: &Names) -> Option<Subject> {
        let folded = || self.folded.restriction_through(&path::case_folded(&names.real));
        let own = self.rules.files.restriction_through(&names.real);
        own.or_else(|| folded().filter(|_| self.may_ignore_case(&names.real)))
    }

    pub(super) fn varies_within(&self, directory: &str) -> bool {
        self.folded.varies_within(&path::case_folded(directory))
    }
}
