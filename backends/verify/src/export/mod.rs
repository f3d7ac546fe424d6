//! The files that configure other tools' sandboxes.
//!
//! The paths, hosts and variables that an export opens are compared with the policy, in one direction: the export may
//! allow nothing beyond the policy, the tool's baseline and the gaps that `coverage.json` declares. All else in these
//! files is compared only with a fresh build.

mod hosts;
mod tools;

use polc_core::policy::{Isolation, Policy, Scope, Setting, Verb};
use polc_core::request::Request;
use polc_targets::export::config::{PathAccess, SandboxConfig};
use polc_targets::export::{Attachment, Export};
use polc_targets::files::Rights;
use polc_targets::{catalogue, gvisor};

use self::tools::Tool;
use crate::checker::Checker;
use crate::error::VerifyError;
use crate::files::{self, OpenPaths, Rules, TreeView};
use crate::report::{FindingKind, Method};
use crate::static_rules::StaticRules;
use crate::tool_policy::{self, ReadError};
use crate::{fresh_build, monitor, oci, seccomp};

pub fn verify(checker: &mut Checker, export: &Export) -> Result<(), VerifyError> {
    let texts: Vec<Option<&str>> = export.documents.iter().map(|name| checker.text(name)).collect();
    // Findings are about the last artifact, and the first document has the paths and the hosts.
    checker.artifacts.rotate_left(1);
    let texts: Option<Vec<&str>> = texts.into_iter().collect();
    let parsed = texts.and_then(|texts| Some((checker.or_unproved((export.read)(&texts))?, texts)));
    fresh_build::compare_export(checker, export, parsed.as_ref())?;
    if let Some(((config, texts), tool)) = parsed.as_ref().zip(Tool::of(checker.job, checker.target)) {
        checker.set_method(export.documents[0], Method::Mixed);
        compare_with_policy(checker, &tool, config, texts[0])?;
    }
    for (name, attachment) in export.attachments {
        match attachment {
            Attachment::Filter => seccomp::verify_program(checker, name),
            Attachment::Profile => verify_profile(checker, name),
            Attachment::Monitor => monitor::verify_file(checker, name),
            Attachment::LauncherPolicy if checker.job.options.launcher.is_none() => {}
            Attachment::LauncherPolicy => oci::verify_launcher_policy(checker, name, true),
            Attachment::Empty if checker.bytes(name).is_none_or(<[u8]>::is_empty) => {}
            Attachment::Empty => checker.report(FindingKind::Unproved, "it is not empty"),
        }
    }
    Ok(())
}

fn verify_profile(checker: &mut Checker, name: &'static str) {
    let levels = checker.job.settings().filter_map(|(_, setting)| match setting {
        Setting::Isolation(level) => Some(*level),
        _ => None,
    });
    if levels.max() != Some(Isolation::Gvisor) {
        return seccomp::verify_profile_file(checker, name);
    }
    let Some(mut profile) = checker.json(name) else { return };
    gvisor::profile_from_runsc(&mut profile);
    if let Some(profile) = checker.or_unproved(serde_json::from_value(profile)) {
        seccomp::verify_profile(checker, &profile);
    }
}

/// `config` is what the parser of the export's own format made of `text`.
fn compare_with_policy(
    checker: &mut Checker,
    tool: &Tool,
    config: &SandboxConfig,
    text: &str,
) -> Result<(), VerifyError> {
    let allowed = checker.static_rules(Verb::Env).allowed();
    for request in config.variables.iter().map(|name| Request::Env(name.clone())) {
        if !allowed.contains(&request.point()) {
            checker.report_allowed(&request);
        }
    }
    let Some(format) = tool.format else {
        let host_rights =
            |access: &PathAccess| if let PathAccess::Host(rights) = access { *rights } else { Rights::NONE };
        let listed = config.paths.iter().map(|(path, access)| (path.clone(), host_rights(access)));
        return compare_files(checker, tool, OpenPaths::Listed(listed.collect()));
    };
    match tool_policy::read(format, checker.artifact(), text, &checker.job.policy.anchors) {
        Ok(enforced) => compare_tool_policy(checker, tool, &enforced)?,
        Err(ReadError::TooLarge) => checker.set_method(checker.artifact(), Method::FreshBuild),
        Err(error) => checker.report_unproved(error),
    }
    Ok(())
}

fn compare_tool_policy(checker: &mut Checker, tool: &Tool, enforced: &Policy) -> Result<(), VerifyError> {
    let rules = |verb| StaticRules::possibly_allowed(enforced, Scope::default(), verb);
    compare_files(checker, tool, OpenPaths::Rules(Box::new(Rules::new(rules))))?;
    for verb in [Verb::Connect, Verb::Http, Verb::Udp] {
        if catalogue::governs(checker.target, Some(verb)) {
            hosts::compare(checker, verb, &rules(verb), tool.baseline_host);
        }
    }
    Ok(())
}

fn compare_files(checker: &mut Checker, tool: &Tool, open: OpenPaths) -> Result<(), VerifyError> {
    // The launcher bounds all that the mounts show, and its policy is compared instead.
    if tool.takes_launcher && checker.job.options.launcher.is_some() {
        return Ok(());
    }
    let private = if tool.is_container { oci::private_directories(checker.job)? } else { Default::default() };
    files::check_no_wider(checker, &mut TreeView::new(checker.job.root, private), open, &tool.files)
}
