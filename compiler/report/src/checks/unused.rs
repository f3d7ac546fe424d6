//! The page and the messages of `unused`.

use polc_analysis::checks::facts::Unused;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;
use super::phrase::name;

pub(crate) const PAGE: Page = Page {
    code: Code::Unused,
    finds: "a declaration or a waiver that nothing needs",
    about: "A name that nothing reads is often half of an edit: the rule that should use it is missing, or names something else. \
The check covers params, lets, relations, approvals, tools that no rule names, credentials for requests that nothing grants, \
and labels of your own that nothing reads. It looks only at the file that is checked, and not at all if that grants nothing, \
since a library offers more than each importer takes. A waiver that silences nothing is reported wherever it stands.

Use it or remove it.",
    examples: [
        r#"approval finance { group "finance" }
allow call refund with approval"#,
        r#"approval finance { group "finance" }
allow call refund with approval by finance"#,
    ],
};

pub fn describe(facts: &Unused, context: Context) -> Diagnostic {
    let message = match facts {
        Unused::Name(unread) => format!("nothing reads {}", name(unread)),
        Unused::Approval(approval) => format!("no rule asks {}", name(approval)),
        Unused::Tool(tool) => format!("no rule names the tool {}, so every call of it is denied", name(tool)),
        Unused::Credential(credential) => {
            format!("nothing grants the requests that {} is for; a credential grants none", name(credential))
        }
        Unused::Label(label) => format!("nothing reads the label {}", name(label)),
        Unused::Waiver => return context.diagnostic("this waiver silences nothing").help("remove it"),
    };
    context.diagnostic(message).help("use it, or remove it")
}
