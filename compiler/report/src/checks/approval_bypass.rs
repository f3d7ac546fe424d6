//! The page and the messages of `approval-bypass`.

use polc_analysis::checks::facts::ApprovalBypass;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;
use super::phrase::{actor, name, quoted};

pub(crate) const PAGE: Page = Page {
    code: Code::ApprovalBypass,
    finds: "a way round the approval that a tool needs",
    about: "There are two such ways. Another tool that needs no approval may call the tool from its own block. Or what the \
tool's block grants is also allowed outside it, so the agent need not call the tool at all. The second is reported if all \
of a target is allowed outside, or if the target names one host and more than reading is allowed there. Another tool's block counts as outside only if the agent chooses its requests, by `does`.

Write the approval as an `ask`, which holds in every block, and keep the outer grants off the tool's targets.",
    examples: [
        r#"tool deploy() { allow connect "prod.example.com" }
allow call deploy with approval
allow connect "*.example.com""#,
        r#"tool deploy() { allow connect "prod.example.com" }
allow call deploy with approval
allow connect "*.example.com" except "prod.example.com""#,
    ],
};

pub fn describe(facts: &ApprovalBypass, context: Context) -> Diagnostic {
    match facts {
        ApprovalBypass::CalledByTool { pattern, caller } => {
            let (pattern, caller) = (quoted(pattern), actor(context.policy, *caller));
            context
                .diagnostic(format!("{pattern} needs approval, but {caller} needs none and may call it"))
                .help(format!("write `ask call {pattern}`, which holds in every block, or ask before {caller} too"))
        }
        ApprovalBypass::GrantedOutside { tool, pattern, outside } => {
            let tool = name(&context.policy.tools[*tool].written);
            let (pattern, actor) = (quoted(pattern), actor(context.policy, *outside));
            context.diagnostic(format!("{tool} needs approval, but {actor} reaches {pattern} without it")).help(format!(
"add `except {pattern}` to the outer grant; if it is not meant for the tool alone, remove it from the block"))
        }
    }
}
