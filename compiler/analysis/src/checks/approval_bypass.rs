//! `approval-bypass`: a way round the approval that a tool needs.

use polc_core::pattern::Language;
use polc_core::pattern::host::Hosts;
use polc_core::policy::{Block, Effect, Pattern, Scope, ToolId, Verb};
use polc_core::region::{Field, Region};
use polc_solver::{Formula, Witness};

use super::checker::Checker;
use super::facts::ApprovalBypass;
use super::finding::{Finding, Role, Step};
use crate::graph::reachability::Reachability;
use crate::rule_pattern::RulePattern;

pub fn run(checker: &Checker) {
    let has_approvals = checker.policy.rules.iter().any(|rule| rule.approver.is_some());
    for grant in checker.grants().filter(|_| has_approvals) {
        let Block::Tool(tool) = grant.rule.block else { continue };
        let Some(reachability) = checker.reachability() else { return };
        if grant.has(Verb::Call) {
            reachability
                .scopes_with(grant.rule.block)
                .any(|scope| report_inner_call(checker, reachability, grant, scope));
        }
        let tasks = [None].into_iter().chain(checker.policy.tasks.keys().map(Some));
        let asked = asked(checker, Some(&checker.policy.tools[tool].pattern()));
        for task in tasks {
            let asked = checker.model.in_scope(&asked, Scope { task, tool: None });
            if checker.is_possible(grant, &asked)
                && report_outer_grant(checker, reachability, grant, Scope { task, tool: Some(tool) }, &asked)
            {
                break;
            }
        }
    }
}

/// The calls of the pattern's tools that wait for approval.
fn asked(checker: &Checker, tool: Option<&Pattern>) -> Formula {
    let view = checker.model.view(Verb::Call, tool);
    let named = Formula::all(tool.map(|tool| Formula::of(&tool.region())));
    Formula::all([
        named,
        checker.model.fits(Verb::Call, tool),
        view.at_most(Effect::Ask),
        view.at_most(Effect::Allow).negated(),
    ])
}

fn with_approvals(checker: &Checker, finding: Finding, tool: &Pattern, asked: &Formula) -> Finding {
    let view = checker.model.view(Verb::Call, Some(tool));
    let asking = view.parts.iter().filter(|part| part.needs_approval || part.effect == Effect::Ask);
    checker.involving(finding, asking, asked, Role::RequiresApproval)
}

fn path_to(reachability: &Reachability, scope: Scope) -> Vec<Step> {
    reachability.path_to(scope).iter().map(|hop| Step::of(hop, Vec::new())).collect()
}

/// Reports a call that needs approval from the agent and none from within `scope`. Returns whether there is one.
fn report_inner_call(checker: &Checker, reachability: &Reachability, grant: RulePattern, scope: Scope) -> bool {
    let model = checker.model;
    let asked = model.in_scope(&asked(checker, grant.near()), Scope { tool: None, ..scope });
    let calls = Formula::all([model.scope(scope), checker.allowed_by(grant, Verb::Call), asked.clone()]);
    if !checker.is_possible(grant, &calls) {
        return false;
    }
    let confirms = |witness: &Witness| {
        let direct = Witness { tool: None, ..witness.clone() };
        witness.answer(checker.policy).effect == Effect::Allow && direct.answer(checker.policy).effect == Effect::Ask
    };
    let mut path = path_to(reachability, scope);
    path.push(Step::Request { scope, verb: Verb::Call, pattern: grant.written(), labels: Vec::new() });
    let finding = Finding::new(grant.span(), ApprovalBypass::CalledByTool { pattern: grant.written(), caller: scope });
    let finding = with_approvals(checker, finding, grant.pattern, &asked).along(path);
    checker.report_shown(finding, model.find_witness(Verb::Call, &calls, &confirms));
    true
}

/// Reports requests of a grant in a tool's block that are also allowed outside it. Returns whether there are any.
fn report_outer_grant(
    checker: &Checker,
    reachability: &Reachability,
    grant: RulePattern,
    inside: Scope,
    asked: &Formula,
) -> bool {
    let model = checker.model;
    let is_needed_by_any_program = |verb: &Verb| matches!(verb, Verb::Syscall | Verb::Env | Verb::Exec);
    for verb in grant.verbs().filter(|verb| !is_needed_by_any_program(verb)) {
        let verb = if verb == Verb::Connect { Verb::Http } else { verb };
        let view = checker.view(grant, verb);
        let meant = model.in_scope(&checker.permitted_by(grant, verb), inside);
        let others = view.parts.iter().filter(|part| part.effect == Effect::Allow && checker.is_own(part.origin));
        let mut blocks: Vec<_> =
            others.filter_map(|part| part.rule(checker.policy)).map(|rule| Scope::from(rule.block).tool).collect();
        blocks.sort_unstable();
        blocks.dedup();
        for outside in blocks.into_iter().filter(|tool| *tool != inside.tool).map(|tool| Scope { tool, ..inside }) {
            if outside.tool.is_some_and(|tool| !is_chosen_by_arguments(checker, tool, verb)) {
                continue;
            }
            let allowed = model.in_scope(&model.at_most(&view, grant.near(), Effect::Allow), outside);
            let mut both = meant.and(&allowed);
            if !reachability.unattended.contains_key(&outside) || !checker.is_possible(grant, &both) {
                continue;
            }
            // An `ask` on a few of the requests leaves the rest as open as they were.
            let granted = model.in_scope(&view.granting(|part| !part.needs_approval).granted(), outside);
            if !checker.is_impossible(grant, &meant.without(&granted)) {
                both = both.and(&changes_on_one_host(grant));
                if !checker.is_possible(grant, &both) {
                    continue;
                }
            }
            let Some(tool) = inside.tool else { return false };
            let both = both.and(&model.scope(outside));
            let facts = ApprovalBypass::GrantedOutside { tool, pattern: grant.written(), outside };
            let finding = with_approvals(
                checker,
                Finding::new(grant.span(), facts),
                &checker.policy.tools[tool].pattern(),
                asked,
            );
            let finding = checker.involving(
                finding,
                view.parts.iter().filter(|part| part.effect == Effect::Allow),
                &both,
                Role::GrantsOutside,
            );
            let shown =
                model.find_witness(verb, &both, &|witness| witness.answer(checker.policy).effect == Effect::Allow);
            checker.report_shown(finding.along(path_to(reachability, outside)), shown);
            return true;
        }
    }
    false
}

/// Whether a tool's arguments say which requests of a verb it makes. Otherwise its own code does.
fn is_chosen_by_arguments(checker: &Checker, tool: ToolId, verb: Verb) -> bool {
    let declarations = checker.model.declarations(Some(&checker.policy.tools[tool].pattern()));
    let mut verbs = declarations.into_iter().flat_map(|tool| &checker.policy.tools[tool].does).map(|does| does.verb);
    verbs.any(|done| [verb, Verb::Run, Verb::Exec].contains(&done) || done.is_outbound() && verb.is_outbound())
}

/// For a grant on one named host, the requests that do more than read.
fn changes_on_one_host(grant: RulePattern) -> Formula {
    let names_one = grant
        .pattern
        .endpoint()
        .is_some_and(|endpoint| matches!(&endpoint.hosts, Hosts::Names(names) if names.as_literal().is_some()));
    let method = |method| Region::texts(Field::Method, &Language::literal(method));
    let reads = Formula::of(&Region::any(["GET", "HEAD", "OPTIONS"].map(method)));
    if names_one { reads.negated() } else { Formula::FALSE }
}
