//! Evidence on what an agent may do with its tools, and on the people who are asked.

use std::collections::BTreeSet;

use polc_core::policy::{ApprovalLifetime, Approver, Block, Effect, Verb};
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;
use polc_syntax::text::Word;

use super::case::{CaseKind, Exposure, Lacking, Status};
use super::prover::{Obligation, Prover};
use crate::signoff::grants;

pub(crate) const NO_TRIFECTA: Obligation = Obligation {
    verbs: Verb::ALL,
    prove: |prover| match prover.policy.labels.iter().any(|label| label.name == "private") {
        true => prover.require_no_findings(&[Code::Trifecta]),
        false => prover.unstated(Lacking::PrivateLabel),
    },
};

pub(crate) const IRREVERSIBLE_GATED: Obligation = Obligation { verbs: Verb::ALL, prove: irreversible_gated };

pub(crate) const NO_WAY_AROUND: Obligation = Obligation {
    verbs: Verb::ALL,
    prove: |prover| match prover.policy.rules.iter().any(|rule| rule.effect != Effect::Allow || rule.approver.is_some())
    {
        true => prover.require_no_findings(&[
            Code::ApprovalBypass,
            Code::BypassedDeny,
            Code::Interpreter,
            Code::NarrowDeny,
            Code::UnguardedLookup,
        ]),
        false => prover.unstated(Lacking::Restrictions),
    },
};

pub(crate) const TOOLS_DECLARED: Obligation = Obligation { verbs: &[Verb::Call], prove: tools_declared };

pub(crate) const USE_LIMITED: Obligation = Obligation {
    verbs: &[Verb::Call, Verb::Connect, Verb::Http, Verb::Udp],
    prove: |prover| {
        prover.is_met_by_approval = true;
        for (grant, verb) in prover.grants() {
            let unlimited = grants::limited(prover.model, grant, verb).negated();
            prover.forbid(grant, verb, &unlimited, &Exposure::UnlimitedUse);
        }
    },
};

pub(crate) const APPROVALS_SINGLE_USE: Obligation = Obligation { verbs: &[], prove: approvals_single_use };

pub(crate) const ASSERTIONS_PROVED: Obligation = Obligation {
    verbs: Verb::ALL,
    prove: |prover| match prover.policy.assertions.is_empty() {
        true => prover.unstated(Lacking::Assertions),
        false => prover.require_no_findings(&[Code::AssertionFailed]),
    },
};

fn irreversible_gated(prover: &mut Prover) {
    let (checker, model) = (prover.checker, prover.model);
    let labels: Vec<_> = prover.policy.labels.iter().filter(|label| label.name == "irreversible").collect();
    if labels.is_empty() {
        return prover.unstated(Lacking::IrreversibleLabel);
    }
    if checker.reachability().is_none() {
        prover.object(Status::Undecided, None, CaseKind::UnknownReachability);
    }
    (prover.waivable_as, prover.is_met_by_approval) = (Some(Code::UnguardedIrreversible), true);
    for label in labels {
        for verb in Verb::ALL.iter().copied().filter(|verb| label.selector.concerns(*verb)) {
            for pattern in &label.selector.patterns {
                let labelled = model.labelled(label, pattern, verb, false);
                for grant in prover.grants_near(verb, pattern) {
                    // What a tool's block grants is gated if every way to the tool is.
                    let block = if matches!(label.block, Block::Tool(_)) { label.block } else { grant.rule.block };
                    let unattended = labelled.and(&checker.unattended(block));
                    prover.forbid(grant, verb, &unattended, &Exposure::Irreversible);
                }
            }
        }
    }
}

fn tools_declared(prover: &mut Prover) {
    for (grant, verb) in prover.grants() {
        let near = prover.model.declarations(grant.near()).into_iter().map(|tool| &prover.policy.tools[tool]);
        let declared = Formula::any(near.map(|tool| Formula::of(&tool.pattern().region())));
        prover.forbid(grant, verb, &declared.negated(), &Exposure::UndeclaredTool);
    }
}

fn approvals_single_use(prover: &mut Prover) {
    let policy = prover.policy;
    let asked: BTreeSet<Approver> = policy.rules.iter().filter_map(|rule| rule.approver).collect();
    if asked.is_empty() {
        return prover.unstated(Lacking::Approvals);
    }
    for (id, approval) in policy.approvals.iter_enumerated() {
        if approval.lifetime != ApprovalLifetime::Once && asked.contains(&Approver::Named(id)) {
            prover.object(Status::Fails, Some(approval.origin.span), CaseKind::LastingApproval(approval.name.clone()));
        }
    }
}
