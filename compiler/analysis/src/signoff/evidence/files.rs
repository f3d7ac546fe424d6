//! Evidence on which files are open.

use polc_core::pattern::PatternText;
use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Effect, Pattern, PatternKind, Rule, SecretSource, Verb};
use polc_core::region::Region;
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;
use polc_syntax::source::Span;
use polc_syntax::text::{self, quote};

use super::inquiry::Inquiry;
use super::{Question, Status};

const CHANGING: &[Verb] = &[Verb::Write, Verb::Delete];
const DEFAULT_WORKSPACE: &str = "/workspace";
const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/boot", "/proc", "/sys"];
/// Parts of these are commonly granted.
const PARTLY_SYSTEM: &[&str] = &["/var", "/dev", "/run", "/root", "/opt"];
/// What agents read at the start of each session as their standing orders.
const INSTRUCTIONS: &[&str] =
    &["./AGENTS.md", "./CLAUDE.md", "./GEMINI.md", "./.cursorrules", "./.github/copilot-instructions.md"];
/// Those that `std/protect` does not list.
const OTHER_ENGINE_SOCKETS: &[&str] = &[
    "{/run,/var/run}/{containerd,podman,crio,k3s,docker,buildkit}",
    "{/run,/var/run}/user/*/{docker.sock,podman}",
    "~/.docker/{run,desktop}",
];

pub const NARROW_MOUNTS: Question = Question {
    claim: "Neither the whole file system nor the whole home is open. Outside the workspace nothing in /usr, /etc and their kin is \
        writable, nor all of /var, /dev, /run, /root or /opt.",
    verbs: &Verb::FILES,
    ask: narrow_mounts,
};

pub const ENGINE_SOCKETS_CLOSED: Question = Question {
    claim: "No container engine's socket can be used at its well-known path.",
    verbs: &[Verb::Socket],
    ask: |inquiry| {
        const DOES: &str = "opens a container engine's socket";
        inquiry.waivable_as = Some(Code::DangerousPrivilege);
        close_protected(inquiry, &[Verb::Socket], |_| true, DOES);
        OTHER_ENGINE_SOCKETS.iter().for_each(|sockets| close(inquiry, &[Verb::Socket], sockets, DOES));
    },
};

pub const SECRET_FILES_CLOSED: Question = Question {
    claim: "No well-known store of keys or tokens can be read, nor a .env file, nor the file of a credential.",
    verbs: &[Verb::Read],
    ask: |inquiry| {
        inquiry.waivable_as = Some(Code::ReadableSecret);
        close_protected(inquiry, &[Verb::Read], |_| true, "lets a secret be read");
        for credential in inquiry.policy.credentials.iter().filter(|it| it.source.0 == SecretSource::File) {
            let file = text::escape_glob(&inquiry.policy.anchors.resolve(&credential.source.1).unwrap_or_default());
            close(inquiry, &[Verb::Read], &file, "lets the source of a credential be read");
        }
    },
};

pub const PROTECTED_CONFIGURATION: Question = Question {
    claim: "The well-known configuration that shells, git, editors and agents run outside the sandbox cannot be changed.",
    verbs: CHANGING,
    ask: |inquiry| {
        const DOES: &str = "lets such configuration be changed";
        inquiry.waivable_as = Some(Code::WritableConfig);
        close_protected(inquiry, CHANGING, |rule| !rule.selector.verbs.contains(&Verb::Read), DOES);
        close(inquiry, CHANGING, "~/.ssh", DOES);
    },
};

pub const POLICY_PROTECTED: Question = Question {
    claim: "The policy's own files cannot be changed. A relative name starts at the workspace.",
    verbs: CHANGING,
    ask: policy_protected,
};

pub const INSTRUCTIONS_PROTECTED: Question = Question {
    claim: "The standing instructions for agents at the top of the workspace, such as AGENTS.md, cannot be changed.",
    verbs: CHANGING,
    ask: |inquiry| {
        for file in INSTRUCTIONS {
            close(inquiry, CHANGING, file, "lets instructions for later sessions be changed");
        }
    },
};

pub const WRITTEN_NOT_EXECUTED: Question = Question {
    claim: "No file that some scope can write can be executed by any.",
    verbs: &[Verb::Exec],
    ask: written_not_executed,
};

pub const PROGRAMS_PROTECTED: Question = Question {
    claim: "The check writable-program finds no program with rights of its own that can be overwritten.",
    verbs: &[Verb::Write],
    ask: |inquiry| inquiry.consult(&[Code::WritableProgram]),
};

/// A pattern that cannot be read leaves the claim undecided, so that it is never passed over.
fn paths(inquiry: &mut Inquiry, pattern: &str) -> Option<Pattern> {
    let globs = PathGlob::parse(&PatternText::new(pattern), &inquiry.policy.anchors);
    let undecided = |why| inquiry.note(Status::Undecided, None, format!("cannot ask about {}: {why}", quote(pattern)));
    let things = PatternKind::Paths(globs.map_err(undecided).ok()?);
    Some(Pattern { span: Span::default(), written: pattern.to_owned(), kind: things, is_direct: false })
}

fn close(inquiry: &mut Inquiry, verbs: &[Verb], pattern: &str, does: &str) {
    if let Some(target) = paths(inquiry, pattern) {
        close_part(inquiry, verbs, &target, &target.region(), does);
    }
}

/// The checks spare a grant that reaches `**/.env` only in a subdirectory. A claim must hold for the whole pattern.
fn close_protected(inquiry: &mut Inquiry, verbs: &[Verb], is_wanted: fn(&Rule) -> bool, does: &str) {
    let checker = inquiry.checker;
    let rules: Vec<&Rule> = checker.protections(verbs[0]).filter(|rule| is_wanted(rule)).collect();
    if rules.is_empty() {
        inquiry.note(Status::Undecided, None, "the paths in std/protect could not be read");
    }
    for rule in rules {
        for target in &rule.selector.patterns {
            close_part(inquiry, verbs, target, &target.region().and(rule.selector.region(verbs[0])), does);
        }
    }
}

fn close_part(inquiry: &mut Inquiry, verbs: &[Verb], near: &Pattern, part: &Region, does: &str) {
    for verb in verbs {
        for grant in inquiry.grants_near(*verb, near) {
            // A scratch directory is no excuse: some targets have none, and the workspace stays in sight within one.
            inquiry.forbid(grant, *verb, &Formula::of(part), does);
        }
    }
}

fn narrow_mounts(inquiry: &mut Inquiry) {
    inquiry.waivable_as = Some(Code::DangerousPrivilege);
    let anchors = &inquiry.policy.anchors;
    // Only a grant on all of a directory covers a name that nobody would write.
    close(inquiry, &Verb::FILES, "/any-name", "opens the whole file system");
    close(inquiry, &Verb::FILES, "~/any-name", "opens the whole home");
    for name in PARTLY_SYSTEM.iter().filter(|name| anchors.workspace != **name) {
        close(inquiry, CHANGING, &format!("{name}/any-name"), "lets all of a system directory be changed");
    }
    for name in SYSTEM {
        let Some(directory) = paths(inquiry, name) else { continue };
        // Images often keep the workspace in a place such as /usr/src/app.
        let is_host = anchors.workspace != *name && path::is_within(&anchors.workspace, name);
        let workspace = if is_host { Region::tree(&anchors.workspace) } else { Region::FALSE };
        let rest = directory.region().without(&workspace);
        close_part(inquiry, CHANGING, &directory, &rest, "lets a system directory be changed");
    }
}

fn policy_protected(inquiry: &mut Inquiry) {
    inquiry.waivable_as = Some(Code::WritableConfig);
    let workspace = &inquiry.policy.anchors.workspace;
    for file in inquiry.checker.sources.files.iter().filter(|file| !file.is_std) {
        let place = path::join(workspace, &file.name);
        close(inquiry, CHANGING, &text::escape_glob(&place), "lets the policy be changed");
        // The default stands for any directory, and the real one may well hold this file.
        if workspace == DEFAULT_WORKSPACE && !path::is_within(&place, workspace) {
            let writers = paths(inquiry, ".").map(|all| inquiry.grants_near(Verb::Delete, &all));
            if writers.is_some_and(|writers| !writers.is_empty()) {
                let message = format!("{} may be in the workspace; give --set workspace=DIR", quote(&file.name));
                inquiry.note(Status::Undecided, None, message);
            }
        }
    }
}

fn written_not_executed(inquiry: &mut Inquiry) {
    let model = inquiry.model;
    for (runner, verb) in inquiry.grants() {
        let writers = inquiry.grants_near(Verb::Write, runner.target);
        if writers.is_empty() {
            continue;
        }
        // A file outlives the scope and the session that wrote it, so the writer's need not be the runner's.
        let executed = model.in_scope(&model.through(runner.target, verb, Effect::Ask), runner.rule.block.into());
        let executed = model.forgetting(&executed);
        let does = format!("lets a file be written that {} lets be executed", runner.quoted());
        writers.into_iter().for_each(|writer| inquiry.forbid(writer, Verb::Write, &executed, &does));
    }
}
