//! Evidence on which files are open.

use polc_core::pattern::PatternText;
use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Effect, Pattern, PatternKind, Rule, SecretSource, Verb};
use polc_core::region::Region;
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;
use polc_syntax::source::Span;
use polc_syntax::text;

use super::case::{CaseKind, Exposure, Protections, Status};
use super::prover::{Obligation, Prover};

const CHANGING: &[Verb] = &[Verb::Write, Verb::Delete];
const DEFAULT_WORKSPACE: &str = "/workspace";
const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/boot", "/proc", "/sys"];
/// Parts of these are commonly granted.
const PARTLY_SYSTEM: &[&str] = &["/var", "/dev", "/run", "/root", "/opt"];
/// What agents read at the start of each session as their instructions.
const INSTRUCTIONS: &[&str] =
    &["./AGENTS.md", "./CLAUDE.md", "./GEMINI.md", "./.cursorrules", "./.github/copilot-instructions.md"];
/// The sockets that `std/protect` does not list.
const OTHER_ENGINE_SOCKETS: &[&str] = &[
    "{/run,/var/run}/{containerd,podman,crio,k3s,docker,buildkit}",
    "{/run,/var/run}/user/*/{docker.sock,podman}",
    "~/.docker/{run,desktop}",
];

pub(crate) const NARROW_MOUNTS: Obligation = Obligation { verbs: &Verb::FILES, prove: narrow_mounts };

pub(crate) const ENGINE_SOCKETS_CLOSED: Obligation = Obligation {
    verbs: &[Verb::Socket],
    prove: |prover| {
        prover.waivable_as = Some(Code::DangerousPrivilege);
        forbid_protected(prover, &[Verb::Socket], |_| true, &Exposure::EngineSocket);
        for sockets in OTHER_ENGINE_SOCKETS {
            forbid_paths(prover, &[Verb::Socket], sockets, &Exposure::EngineSocket);
        }
    },
};

pub(crate) const SECRET_FILES_CLOSED: Obligation = Obligation {
    verbs: &[Verb::Read],
    prove: |prover| {
        prover.waivable_as = Some(Code::ReadableSecret);
        forbid_protected(prover, &[Verb::Read], |_| true, &Exposure::SecretFile);
        for credential in prover.policy.credentials.iter().filter(|it| it.source.0 == SecretSource::File) {
            let file = text::escape_glob(&prover.policy.anchors.resolve(&credential.source.1).unwrap_or_default());
            forbid_paths(prover, &[Verb::Read], &file, &Exposure::CredentialSource);
        }
    },
};

pub(crate) const PROTECTED_CONFIGURATION: Obligation = Obligation {
    verbs: CHANGING,
    prove: |prover| {
        prover.waivable_as = Some(Code::WritableConfig);
        forbid_protected(prover, CHANGING, |rule| !rule.selector.verbs.contains(&Verb::Read), &Exposure::Configuration);
        forbid_paths(prover, CHANGING, "~/.ssh", &Exposure::Configuration);
    },
};

pub(crate) const POLICY_PROTECTED: Obligation = Obligation { verbs: CHANGING, prove: policy_protected };

pub(crate) const INSTRUCTIONS_PROTECTED: Obligation = Obligation {
    verbs: CHANGING,
    prove: |prover| {
        for file in INSTRUCTIONS {
            forbid_paths(prover, CHANGING, file, &Exposure::Instructions);
        }
    },
};

pub(crate) const WRITTEN_NOT_EXECUTED: Obligation = Obligation { verbs: &[Verb::Exec], prove: written_not_executed };

pub(crate) const PROGRAMS_PROTECTED: Obligation =
    Obligation { verbs: &[Verb::Write], prove: |prover| prover.require_no_findings(&[Code::WritableProgram]) };

/// A pattern that cannot be read leaves the claim undecided, so that it is never passed over.
fn paths(prover: &mut Prover, written: &str) -> Option<Pattern> {
    let globs = PathGlob::parse(&PatternText::new(written), &prover.policy.anchors);
    let undecided =
        |error| prover.object(Status::Undecided, None, CaseKind::InvalidPath { pattern: written.to_owned(), error });
    let kind = PatternKind::Paths(globs.map_err(undecided).ok()?);
    Some(Pattern::new(Span::default(), written.to_owned(), kind))
}

fn forbid_paths(prover: &mut Prover, verbs: &[Verb], written: &str, exposure: &Exposure) {
    if let Some(pattern) = paths(prover, written) {
        forbid_region(prover, verbs, &pattern, &pattern.region(), exposure);
    }
}

/// The checks spare a grant that reaches `**/.env` only in a subdirectory. A claim must hold for the whole pattern.
fn forbid_protected(prover: &mut Prover, verbs: &[Verb], is_wanted: fn(&Rule) -> bool, exposure: &Exposure) {
    let checker = prover.checker;
    let rules: Vec<&Rule> = checker.protections(verbs[0]).filter(|rule| is_wanted(rule)).collect();
    if rules.is_empty() {
        prover.object(Status::Undecided, None, CaseKind::MissingProtections(Protections::Paths));
    }
    for rule in rules {
        for pattern in &rule.selector.patterns {
            forbid_region(prover, verbs, pattern, &pattern.region().and(rule.selector.region(verbs[0])), exposure);
        }
    }
}

fn forbid_region(prover: &mut Prover, verbs: &[Verb], near: &Pattern, part: &Region, exposure: &Exposure) {
    for verb in verbs {
        for grant in prover.grants_near(*verb, near) {
            // Scratch directories are not left out: some targets have none, and a workspace beneath one stays visible.
            prover.forbid(grant, *verb, &Formula::of(part), exposure);
        }
    }
}

fn narrow_mounts(prover: &mut Prover) {
    prover.waivable_as = Some(Code::DangerousPrivilege);
    let anchors = &prover.policy.anchors;
    // Only a grant on all of a directory covers a name that nobody would write.
    forbid_paths(prover, &Verb::FILES, "/any-name", &Exposure::WholeFileSystem);
    forbid_paths(prover, &Verb::FILES, "~/any-name", &Exposure::WholeHome);
    for name in PARTLY_SYSTEM.iter().filter(|name| anchors.workspace != **name) {
        forbid_paths(prover, CHANGING, &format!("{name}/any-name"), &Exposure::WholeSystemDirectory);
    }
    for name in SYSTEM {
        let Some(directory) = paths(prover, name) else { continue };
        // Images often keep the workspace in a directory such as /usr/src/app.
        let holds_workspace = anchors.workspace != *name && path::is_within(&anchors.workspace, name);
        let workspace = if holds_workspace { Region::tree(&anchors.workspace) } else { Region::FALSE };
        let rest = directory.region().without(&workspace);
        forbid_region(prover, CHANGING, &directory, &rest, &Exposure::SystemDirectory);
    }
}

fn policy_protected(prover: &mut Prover) {
    prover.waivable_as = Some(Code::WritableConfig);
    let workspace = &prover.policy.anchors.workspace;
    for file in prover.checker.sources.files.iter().filter(|file| !file.is_std) {
        let absolute = path::join(workspace, &file.name);
        forbid_paths(prover, CHANGING, &text::escape_glob(&absolute), &Exposure::Policy);
        // The default stands for any directory, and the real one may well hold this file.
        if workspace == DEFAULT_WORKSPACE && !path::is_within(&absolute, workspace) {
            let writers = paths(prover, ".").map(|all| prover.grants_near(Verb::Delete, &all));
            if writers.is_some_and(|writers| !writers.is_empty()) {
                prover.object(Status::Undecided, None, CaseKind::MayBeInWorkspace(file.name.clone()));
            }
        }
    }
}

fn written_not_executed(prover: &mut Prover) {
    let model = prover.model;
    for (runner, verb) in prover.grants() {
        let writers = prover.grants_near(Verb::Write, runner.pattern);
        if writers.is_empty() {
            continue;
        }
        // A file outlives the scope and the session that wrote it, so the writer's need not be the runner's.
        let executed = model.in_scope(&model.through(runner.pattern, verb, Effect::Ask), runner.rule.block.into());
        let executed = model.forgetting(&executed);
        let exposure = Exposure::WritableProgram(runner.written());
        for writer in writers {
            prover.forbid(writer, Verb::Write, &executed, &exposure);
        }
    }
}
