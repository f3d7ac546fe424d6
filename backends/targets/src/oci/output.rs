//! Protects the build's output directory. A sandbox that could write there could rewrite what the next start obeys.

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_syntax::text::quote;

use super::mount_table::{Content, FileKind, image_rights, is_in_writable_bind};
use super::plan::Plan;
use crate::emitted::Emitted;
use crate::enforcement::Enforcement;
use crate::job::Job;
use crate::path_map::{beneath, nearest};
use crate::warning::Warning;

/// The output directory. `None` if no sandbox can write it, or if the sandbox's files are those of another tree.
fn directory<'j>(job: &Job<'j>) -> Option<&'j str> {
    job.options.output.as_deref().filter(|_| job.options.root.as_deref().is_none_or(|root| root == "/"))
}

/// Mounts the output directory read-only, unless the policy means something in it to be written.
pub fn guard(job: &Job, plan: &mut Plan, out: &mut Emitted) {
    let Some(directory) = directory(job).filter(|_| job.options.launcher.is_none()) else { return };
    let rights = plan.rights_at(directory);
    let holds_work = path::is_within(&job.policy.anchors.workspace, directory)
        || beneath(&plan.mount_table, directory).any(|(_, mount)| mount.rights.has(Verb::Write));
    if rights.has(Verb::Write) && is_in_writable_bind(&plan.mount_table, directory) && !holds_work {
        plan.mount(directory, Content::Host(Some(FileKind::Directory)), rights & image_rights());
        for verb in [Verb::Write, Verb::Delete] {
            plan.layout.record_on_grants(&mut out.coverage, verb, [directory], |_| {
                Enforcement::stricter(format!("{} holds this build, so it is read-only", quote(directory)))
            });
        }
    }
    let is_bound = nearest(&plan.mount_table, directory).is_some_and(|it| matches!(it.content, Content::Host(_)));
    out.warnings.extend(warning(job, |directory| is_bound && plan.rights_at(directory).has(Verb::Write)));
}

/// A warning if the artifact leaves the output directory writable.
pub fn warning(job: &Job, is_writable: impl Fn(&str) -> bool) -> Option<Warning> {
    let directory = directory(job).filter(|directory| is_writable(directory))?;
    Some(Warning::BuildIsWritable(directory.to_owned()))
}
