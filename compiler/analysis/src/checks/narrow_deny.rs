mod options;

use polc_core::linux;
use polc_core::pattern::host::Hosts;
use polc_core::pattern::path::PathGlob;
use polc_core::pattern::{self, Language, PatternText};
use polc_core::policy::{Effect, Pattern, PatternKind, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::Field;
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;
use polc_syntax::source::Authorship;
use polc_syntax::text::quote;

use super::Check;
use super::checker::{Checker, Item};

pub const CHECK: Check = Check {
    code: Code::NarrowDeny,
    finds: "a restriction that is narrower than it looks",
    about: r#"Each case is reported only if a request that the restriction seems to cover gets a looser answer.

| Written | Misses | Write |
|---|---|---|
| `"*.a.example"` | `x.y.a.example` | `"**.a.example"` |
| `"git push"`, `"git push *"` | `git push origin main` | `"git push **"` |
| `"git push --force **"` | `git push origin --force` | `"git push ** --force **"` |
| `"rm ** -rf **"` | `rm -fr a`, `rm -r -f a` | `"rm ** {-rf,-fr,-r ** -f,-f ** -r} **"` |
| `"*.key"` | `./sub/a.key` | `"**/*.key"` |
| `"https://a.example/admin/*"` with no method | `/admin/a/b` | `"https://a.example/admin/**"` |
| `clone`, `execve`, `unlink`, … | `clone3`, `execveat`, `unlinkat`, … | both |

polc does not know every name that a program has for an option, so restrict `-f` beside `--force`."#,
    examples: [
        r#"allow run "git **"
ask run "git push *""#,
        r#"allow run "git **"
ask run "git push **""#,
    ],
    run,
};

/// Syscalls that do the same job.
const SIBLINGS: &[&[&str]] = &[
    &["clone", "clone3"],
    &["execve", "execveat"],
    &["open", "openat", "openat2"],
    &["unlink", "unlinkat"],
    &["rename", "renameat", "renameat2"],
    &["link", "linkat"],
    &["symlink", "symlinkat"],
    &["mkdir", "mkdirat"],
    &["mknod", "mknodat"],
    &["chmod", "fchmod", "fchmodat", "fchmodat2"],
    &["chown", "fchown", "lchown", "fchownat"],
    &["accept", "accept4"],
    &["mount", "fsmount", "move_mount"],
    &["init_module", "finit_module"],
    &["kexec_load", "kexec_file_load"],
    &["setuid", "setreuid", "setresuid"],
    &["setgid", "setregid", "setresgid"],
];

fn run(checker: &Checker) {
    for item in checker.restrictions() {
        // The advice on options includes that on further words.
        let is_reported = other_options(item).is_some_and(|missed| report(checker, item, missed));
        if let Some(missed) = wider(checker, item).filter(|_| !is_reported) {
            report(checker, item, missed);
        }
    }
}

/// Another tool's rules cannot say that an option may stand anywhere.
fn other_options(item: Item) -> Option<(PatternKind, String)> {
    let is_written_command = item.has(Verb::Run) && item.rule.origin.authorship == Authorship::Written;
    let (commands, advice) = is_written_command.then(|| options::missed(&item.target.written))??;
    Some((PatternKind::Texts(Field::Command, commands), advice))
}

/// Says whether any of the things gets a looser answer.
fn report(checker: &Checker, item: Item, (things, advice): (PatternKind, String)) -> bool {
    let (model, selector, verb) = (checker.model, &item.rule.selector, item.rule.selector.verbs[0]);
    let wider = Pattern { kind: things, ..item.target.clone() };
    let view = model.view(verb, Some(&wider));
    let looser = item.next_looser();
    let (meant, applies) = match verb {
        // A sibling's arguments are others, and one that has rules of its own has been thought of.
        Verb::Syscall => (
            Formula::of(&wider.region()),
            Formula::any(
                view.parts.iter().filter(|part| part.effect != Effect::Allow).map(|part| part.matches.clone()),
            )
            .negated(),
        ),
        _ => (
            Formula::of(&wider.region().without(&selector.excepted())),
            model.guard(selector, item.rule.condition.as_ref(), verb, false).yes,
        ),
    };
    // A grant that names no more than what is missed is an exception that the author made.
    let is_broad = |part: &polc_solver::Part| {
        verb == Verb::Syscall
            || model.is_possible(&Formula::of(&part.target.region().and(&item.target.region())), None) != Ok(false)
    };
    let missed = Formula::all([model.block(item.rule.block), meant, applies, view.granting(is_broad).at_most(looser)]);
    checker.report_requests(Code::NarrowDeny, item, (verb, &missed, looser), |left| {
        let finding =
            item.finding(Code::NarrowDeny, format!("{} is narrower than it looks", item.quoted())).help(advice);
        checker.involving(
            finding,
            view.parts.iter().filter(|part| part.effect == Effect::Allow),
            left,
            "the rest is granted here",
        )
    })
}

fn glob(text: &str) -> Option<Language> {
    pattern::names(&PatternText::new(text)).ok()
}

/// What the author may have meant, and how to say it.
fn wider(checker: &Checker, item: Item) -> Option<(PatternKind, String)> {
    let written = &item.target.written;
    let advice = |what: &str, better: String| format!("{what}; write {}", quote(&better));
    match &item.target.kind {
        PatternKind::Texts(Field::Command, commands) if !written.trim_end().ends_with("**") => {
            let better = format!("{} **", written.trim_end().trim_end_matches(" *"));
            Some((
                PatternKind::Texts(Field::Command, commands.followed_by(&glob("\0?*")?)),
                advice("a pattern matches all of a command's words", better),
            ))
        }
        PatternKind::Paths(_)
            if written.trim_start_matches("./").starts_with("*.")
                && !written.trim_start_matches("./").contains('/') =>
        {
            let better = format!("**/{}", written.trim_start_matches("./"));
            let globs = PathGlob::parse(&PatternText::new(&better), &checker.policy.anchors).ok()?;
            Some((
                PatternKind::Paths(globs),
                advice("this is in the workspace itself, and in no directory beneath", better),
            ))
        }
        PatternKind::Endpoint(endpoint)
            if item.rule.origin.authorship == Authorship::Written || item.has(Verb::Connect) =>
        {
            let mut wider = endpoint.clone();
            let host = written.split_once("://").map_or(&**written, |(_, rest)| rest);
            match (&endpoint.hosts, &endpoint.paths) {
                (Hosts::Names(names), _) if host.starts_with("*.") => {
                    wider.hosts = Hosts::Names(glob("?*.")?.followed_by(names));
                    Some((PatternKind::Endpoint(wider), advice("`*` is one label", written.replacen("*.", "**.", 1))))
                }
                (_, Some(paths)) if written.ends_with("/*") && endpoint.methods.is_none() => {
                    wider.paths = Some(paths.followed_by(&glob("/?*")?));
                    Some((PatternKind::Endpoint(wider), advice("`*` is one part of a path", format!("{written}*"))))
                }
                _ => None,
            }
        }
        PatternKind::Numbers(Field::Syscall, _) => {
            let siblings = SIBLINGS.iter().find(|siblings| siblings.contains(&&**written))?;
            let others = siblings.iter().filter(|name| *name != written);
            let numbers: Ranges = others
                .clone()
                .filter_map(|name| linux::syscall(name))
                .map(|syscall| Ranges::one(syscall.index))
                .collect();
            Some((
                PatternKind::Numbers(Field::Syscall, numbers),
                format!("restrict {} too", polc_syntax::text::list(others, "and")),
            ))
        }
        _ => None,
    }
}
