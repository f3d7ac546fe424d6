//! Evidence on what an agent may do with its tools, and on the people who are asked.

use std::collections::BTreeSet;

use polc_core::policy::{ApprovalLifetime, Approver, Block, Effect, Verb};
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;
use polc_syntax::text::{Word, quote};

use super::inquiry::Inquiry;
use super::{Question, Status};
use crate::signoff::grants;

pub const NO_TRIFECTA: Question = Question {
    claim: "By the policy's labels, a task that takes in untrusted content cannot send private data out unchecked.",
    verbs: Verb::ALL,
    ask: |inquiry| match inquiry.policy.labels.iter().any(|label| label.name == "private") {
        true => inquiry.consult(&[Code::Trifecta]),
        false => inquiry.note(Status::Unstated, None, "nothing is labelled private"),
    },
};

pub const IRREVERSIBLE_GATED: Question = Question {
    claim: "Whatever is labelled irreversible is denied or waits for a person.",
    verbs: Verb::ALL,
    ask: irreversible_gated,
};

pub const NO_WAY_AROUND: Question = Question {
    claim: "The checks approval-bypass, interpreter, narrow-deny and unguarded-lookup find no way around a restriction.",
    verbs: Verb::ALL,
    ask: |inquiry| match inquiry.policy.rules.iter().any(|rule| rule.effect != Effect::Allow || rule.approver.is_some())
    {
        true => inquiry.consult(&[Code::ApprovalBypass, Code::Interpreter, Code::NarrowDeny, Code::UnguardedLookup]),
        false => inquiry.note(Status::Unstated, None, "the policy has no denial and no approval"),
    },
};

pub const TOOLS_DECLARED: Question = Question {
    claim: "Every tool that can be called has a declaration for its arguments to fit.",
    verbs: &[Verb::Call],
    ask: tools_declared,
};

pub const USE_LIMITED: Question = Question {
    claim: "Every tool call and network request counts against a limit, or waits for a person.",
    verbs: &[Verb::Call, Verb::Connect, Verb::Http, Verb::Udp],
    ask: |inquiry| {
        inquiry.is_met_by_approval = true;
        for (grant, verb) in inquiry.grants() {
            let unlimited = grants::limited(inquiry.model, grant, verb).negated();
            inquiry.forbid(grant, verb, &unlimited, "can be used without limit");
        }
    },
};

pub const APPROVALS_SINGLE_USE: Question =
    Question { claim: "Each approval is good for one request.", verbs: &[], ask: approvals_single_use };

pub const ASSERTIONS_PROVED: Question = Question {
    claim: "The policy's own assertions are proved for every request and history.",
    verbs: Verb::ALL,
    ask: |inquiry| match inquiry.policy.assertions.is_empty() {
        true => inquiry.note(Status::Unstated, None, "the policy asserts nothing"),
        false => inquiry.consult(&[Code::AssertionFailed]),
    },
};

fn irreversible_gated(inquiry: &mut Inquiry) {
    let (checker, model) = (inquiry.checker, inquiry.model);
    let labels: Vec<_> = inquiry.policy.labels.iter().filter(|label| label.name == "irreversible").collect();
    if labels.is_empty() {
        return inquiry.note(Status::Unstated, None, "nothing is labelled irreversible");
    }
    if checker.reach().is_none() {
        inquiry.note(Status::Undecided, None, "which tools can be started with no approval could not be worked out");
    }
    (inquiry.waivable_as, inquiry.is_met_by_approval) = (Some(Code::UnguardedIrreversible), true);
    for label in labels {
        for verb in Verb::ALL.iter().copied().filter(|verb| label.selector.concerns(*verb)) {
            for target in &label.selector.patterns {
                let labelled = model.labelled(label, target, verb, false);
                for grant in inquiry.grants_near(verb, target) {
                    // What a tool's block grants is gated if every way to the tool is.
                    let block = if matches!(label.block, Block::Tool(_)) { label.block } else { grant.rule.block };
                    let unattended = labelled.and(&checker.unattended(block));
                    inquiry.forbid(grant, verb, &unattended, "allows something irreversible with no approval");
                }
            }
        }
    }
}

fn tools_declared(inquiry: &mut Inquiry) {
    for (grant, verb) in inquiry.grants() {
        let near = inquiry.model.declarations(grant.near()).into_iter().map(|tool| &inquiry.policy.tools[tool]);
        let declared = Formula::any(near.map(|tool| Formula::of(&tool.pattern().region())));
        inquiry.forbid(grant, verb, &declared.negated(), "allows a tool that has no declaration");
    }
}

fn approvals_single_use(inquiry: &mut Inquiry) {
    let policy = inquiry.policy;
    let asked: BTreeSet<Approver> = policy.rules.iter().filter_map(|rule| rule.approver).collect();
    if asked.is_empty() {
        return inquiry.note(Status::Unstated, None, "no rule asks a person");
    }
    for (place, approval) in policy.approvals.iter_enumerated() {
        if approval.lifetime != ApprovalLifetime::Once && asked.contains(&Approver::Named(place)) {
            let message = format!("one yes from {} also covers later requests", quote(&approval.name));
            inquiry.note(Status::Fails, Some(approval.origin.span), message);
        }
    }
}
