//! The page and the messages of `near-miss`.

use polc_analysis::checks::facts::{Lookalike, NameKind, NearMiss};
use polc_syntax::diagnostic::{Code, Diagnostic, Fix};
use polc_syntax::text::quote;

use super::context::Context;
use super::page::Page;
use super::phrase::quoted;

pub(crate) const PAGE: Page = Page {
    code: Code::NearMiss,
    finds: "a restriction that is one typo from a granted name",
    about: "A misspelt grant shows at once, since something stops working. A misspelt restriction never does. The check compares \
restricted tools, hosts, paths, variables and commands with those that are granted or declared, and reports a difference of \
one character, or of case, where the granted name is still allowed. It also reports an HTTP method that is one typo from a \
standard one, and `$HOME` in a path, which polc does not expand.

In a condition, it reports a label, a tool, an approval or a role that is one typo from one that the policy has elsewhere.

It reports pasted text that means something else in a restriction or in a condition's string: a name such as `app/[id]`, where \
a pattern needs `app/[[]id]`, and the no-break spaces, dashes, quotes and invisible characters of a word processor. Write such a \
character as an escape, as in `\\u2013`, if you mean it.

Correct the spelling.",
    examples: [
        r#"tool delete_file(path: string)
allow call "*_file"
deny call delet_file"#,
        r#"tool delete_file(path: string)
allow call "*_file"
deny call delete_file"#,
    ],
};

pub fn describe(facts: &NearMiss, context: Context) -> Diagnostic {
    match facts {
        NearMiss::Pattern { pattern, meant } => context
            .diagnostic(format!("{} is one typo from {}, which this does not restrict", quoted(pattern), quote(meant)))
            .suggest(Fix::string(quote(meant))),
        NearMiss::Method { method, meant } => context
            .diagnostic(format!("`{method}` is not a standard method, so this does not restrict `{meant}`"))
            .suggest(Fix::word(*meant)),
        NearMiss::HomeVariable { pattern } => context
            .diagnostic("`$HOME` is not expanded, so this names a directory in the workspace")
            .help(format!("write {}", quote(&pattern.replacen("$HOME", "~", 1)))),
        NearMiss::Name { kind, name, meant } => {
            let kind = match kind {
                NameKind::Label => "label",
                NameKind::Tool => "tool",
                NameKind::Role => "role",
                NameKind::Approval => "approval",
                NameKind::MessageRole => "message's role",
            };
            let message =
                format!("{} is one typo from the {kind} {}, which this does not look for", quote(name), quote(meant));
            context.diagnostic(message).suggest(Fix::string(quote(meant)))
        }
        NearMiss::Brackets { pattern, class, escaped } => {
            let pattern = quoted(pattern);
            context
                .diagnostic(format!(
                    "`[{class}]` stands for one character, so {pattern} does not match the path of that name"
                ))
                .help(format!("write {}", quote(escaped)))
        }
        NearMiss::Lookalike { text, character, kind, plain } => {
            let kind = match kind {
                Lookalike::NoBreakSpace => "a no-break space",
                Lookalike::Space => "a typographic space",
                Lookalike::Dash => "a typographic dash",
                Lookalike::Quote => "a typographic quote",
                Lookalike::Ellipsis => "an ellipsis",
                Lookalike::Invisible => "an invisible character",
            };
            let (text, code) = (quoted(text), u32::from(*character));
            let escape: String =
                character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
            context
                .diagnostic(format!(
                    "{text} has {kind} (U+{code:04X}), so it does not match the text that it looks like"
                ))
                .help(format!("write {}, or `{escape}` if the character is meant", quoted(plain)))
        }
    }
}
