//! `approval_policy`: when Codex asks its user.

use super::settings::{Location, Setting};
use crate::layers::Layer;

polc_syntax::words! {
    pub(crate) enum ApprovalPolicy { OnRequest = "on-request", OnFailure = "on-failure", Never = "never", Untrusted = "untrusted" }
}

/// When Codex asks its user. Where it may not ask, it refuses.
pub struct Approvals<'n> {
    pub location: Location<'n>,
    pub asks_for_rules: bool,
    pub asks_to_leave_sandbox: bool,
    pub asks_for_every_command: bool,
    pub never_asks: bool,
}

impl<'n> Approvals<'n> {
    pub fn read(layers: &mut [Layer], config: Option<&Setting<'n>>, start: Location<'n>) -> Self {
        let stated = config.and_then(|config| config.get("approval_policy"));
        let policy = stated.filter(|stated| !stated.is_table()).and_then(|stated| stated.word(layers));
        let never_asks = policy == Some(ApprovalPolicy::Never);
        let mut approvals = Self {
            location: stated.map_or(start, |stated| stated.location),
            asks_for_rules: !never_asks,
            asks_to_leave_sandbox: !never_asks,
            asks_for_every_command: policy == Some(ApprovalPolicy::Untrusted),
            never_asks,
        };
        if approvals.asks_for_every_command {
            let help = "use `on-request`; polc asks for every command that no rule allows";
            approvals.location.ineffective(layers, "Codex 0.177 refuses to start with `untrusted`", help);
        }
        if let Some(table) = stated.filter(|stated| stated.is_table()) {
            approvals.read_granular(layers, table);
        }
        approvals
    }

    fn read_granular(&mut self, layers: &mut [Layer], table: &Setting) -> Option<()> {
        let keys = ["sandbox_approval", "rules", "mcp_elicitations", "request_permissions", "skill_approval"];
        let is_complete = |granular: &&Setting| keys[..3].iter().all(|key| granular.get(key).is_some());
        let Some(granular) = table.get("granular").filter(is_complete) else {
            return table
                .location
                .refuse(layers, "a table here without `granular.sandbox_approval`, `.rules` and `.mcp_elicitations`");
        };
        granular.check_keys(layers, &keys);
        let [sandbox, rules, permissions, skills] =
            ["sandbox_approval", "rules", "request_permissions", "skill_approval"]
                .map(|key| granular.switched_on(layers, key).is_some());
        (self.asks_for_rules, self.asks_to_leave_sandbox) = (rules, sandbox || permissions || skills);
        Some(())
    }
}
