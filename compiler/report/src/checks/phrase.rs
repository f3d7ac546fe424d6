//! The phrases that several checks share.

use polc_analysis::checks::facts::{FlowFix, SimpleSelector};
use polc_analysis::checks::{Role, Step};
use polc_core::policy::{Policy, Scope, Verb};
use polc_formats::secrets;
use polc_syntax::text::{self, Word, quote};

/// A pattern as a string of the language, cut short if it is long.
pub fn quoted(pattern: &str) -> String {
    quote(&text::shorten(pattern, 120))
}

/// The same for text that may hold a token, which could no longer be told once it is cut.
pub(crate) fn quoted_entry(entry: &str) -> String {
    quoted(&secrets::redacted(entry))
}

/// A declaration's name, as code.
pub fn name(name: &str) -> String {
    format!("`{}`", text::shorten(name, 80))
}

pub(crate) fn some_paths(paths: &[String]) -> String {
    text::some_of(paths.iter().map(|path| quote(path)), "path").unwrap_or_default()
}

/// As a statement would have it.
pub fn selector(SimpleSelector { verb, methods, pattern }: &SimpleSelector) -> String {
    let methods = methods.as_ref().map(|methods| methods.join(", ") + " ").unwrap_or_default();
    format!("{verb} {methods}{}", quote(pattern))
}

/// Who acts in a scope, as the subject of a sentence.
pub(crate) fn actor(policy: &Policy, scope: Scope) -> String {
    match (scope.task, scope.tool) {
        (_, Some(tool)) => format!("the tool {}", text::visible(&name(&policy.tools[tool].written))),
        (Some(task), None) => format!("the task {}", text::visible(&name(&policy.tasks[task]))),
        (None, None) => "the agent".to_owned(),
    }
}

/// The label on a related span.
pub fn role(role: &Role) -> String {
    let words = match role {
        Role::Grants => "granted here",
        Role::GrantsOutside => "allowed here",
        Role::GrantsTheRest => "the rest is granted here",
        Role::GrantsWriting => "writable here",
        Role::Denies => "denied here",
        Role::DeniesReading => "reading is denied here",
        Role::Asks => "held for approval here",
        Role::RequiresApproval => "the approval is required here",
        Role::RequiresEarlierCall => "required here",
        Role::Decides => "this decides it",
        Role::RestrictsByName => "restricted by name",
        Role::IsEscaped => "this does not see what it runs",
        Role::WalksAround => "this walks around it",
        Role::Names => "named here",
        Role::Labels => "labelled here",
        Role::OnPath(names) => &labels(names).unwrap_or_else(|| "on the way".to_owned()),
        Role::Aggregates => "its rows are counted here",
        Role::RestrictsInCeiling => "the ceiling restricts it here",
        Role::StatesInPolicy => "the policy says this",
        Role::StatesInCeiling => "the ceiling says this",
        Role::MayBreak => "this could break it",
    };
    words.to_owned()
}

fn labels(names: &[String]) -> Option<String> {
    names.iter().cloned().reduce(|first, second| format!("both {first} and {second}"))
}

/// One line of a path, as in "the task `a` may call "b"".
pub fn step(policy: &Policy, step: &Step) -> String {
    match step {
        Step::Request { scope, verb, pattern, labels: names } => {
            let action = match verb {
                Verb::Connect => "connect to",
                Verb::Http => "send requests to",
                Verb::Udp => "send datagrams to",
                Verb::Socket => "use the socket",
                Verb::Listen => "listen on",
                Verb::Env => "read the variable",
                Verb::Syscall => "make the syscall",
                Verb::Capability => "use the capability",
                other => other.word(),
            };
            let labels = labels(names).map(|labels| format!(", which is {labels}")).unwrap_or_default();
            format!("{} may {action} {}{labels}", actor(policy, *scope), quoted(pattern))
        }
        Step::Awaits { tool, earlier } => format!("{} needs an earlier call of {}", name(tool), name(earlier)),
        Step::Then(step) => format!("then: given {step}"),
        Step::AlwaysDenied { tool } => format!("every call of {} is denied", name(tool)),
    }
}

pub(crate) fn flow_fix(fix: &FlowFix) -> String {
    match fix {
        FlowFix::AskAlways { sink } => format!(
            "one call takes the data and passes it on, before any taint rule sees it; add `ask {}`",
            selector(sink)
        ),
        FlowFix::SeparateTasks { sink, label } => {
            format!("keep the tasks' files apart, label the shared path `{label}`, or add `ask {}`", selector(sink))
        }
        FlowFix::AskIfTainted { sink, labels } => {
            let guard: Vec<String> = labels.iter().map(|label| format!("tainted({})", quote(label))).collect();
            let trust = match sink.verb.is_outbound() {
                true => format!("; if the host may see the data, `label trusted {}`", selector(sink)),
                false => String::new(),
            };
            format!("add `ask {} if {}`{trust}", selector(sink), guard.join(", "))
        }
    }
}
