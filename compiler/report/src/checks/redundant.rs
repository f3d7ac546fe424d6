//! The page and the messages of `redundant`.

use polc_analysis::checks::facts::{NeedlessException, Redundant};
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;
use super::phrase::quoted;

pub(crate) const PAGE: Page = Page {
    code: Code::Redundant,
    finds: "a grant or an `except` that changes nothing",
    about: "Removing it would change no answer in any scope, so it misleads a reader about what is narrow and what is broad. An \
`except` that another grant undoes is the case to look at: what it names is allowed after all. Of two grants that cover \
each other, the later is reported. Restrictions that repeat one another are not reported, nor are the entries \
of another tool's file.

Remove it, or narrow the grant that covers it.",
    examples: [
        r#"allow read "/srv" except "/srv/app/keys"
allow read, exec "/srv/app""#,
        r#"allow read "/srv" except "/srv/app/keys"
allow exec "/srv/app/bin""#,
    ],
};

pub fn describe(facts: &Redundant, context: Context) -> Diagnostic {
    match facts {
        Redundant::AllExcepted { pattern } => context
            .diagnostic(format!("this grants nothing: its `except` takes out all of {}", quoted(pattern)))
            .help("remove the target, or narrow the `except`; an `except` with no port covers every port"),
        Redundant::AlreadyGranted { pattern, needs_approval: true } => context
            .diagnostic(format!("{} is granted already, so this asks for nothing", quoted(pattern)))
            .help("a plain grant wins over one `with approval`; write `ask` to restrict it"),
        Redundant::AlreadyGranted { pattern, needs_approval: false } => context
            .diagnostic(format!("{} is granted already", quoted(pattern)))
            .help("remove it, or narrow the other grant"),
        Redundant::Exception { pattern, reason } => {
            let (why, help) = match reason {
                NeedlessException::Unmatched => {
                    ("the rule does not match that anyway", "check its spelling, or remove it")
                }
                NeedlessException::GrantedElsewhere => {
                    ("another grant allows it", "an `except` narrows its own rule only; write a `deny`")
                }
                NeedlessException::DeniedElsewhere => ("it is denied anyway", "remove it"),
                NeedlessException::StillAsked => ("it needs approval anyway", "remove it, or grant it plainly"),
                NeedlessException::StillDenied => {
                    ("it is denied anyway", "an `except` grants nothing; add an `allow`, or remove it")
                }
            };
            context.diagnostic(format!("`except {}` changes nothing: {why}", quoted(pattern))).help(help)
        }
    }
}
