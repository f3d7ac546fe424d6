use polc_core::pattern::Language;
use polc_core::pattern::host::Hosts;
use polc_core::policy::{Block, Effect, Pattern, Scope, ToolId, Verb};
use polc_core::region::{Field, Region};
use polc_solver::{Formula, Witness};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text;

use super::Check;
use super::checker::{Checker, Item};
use crate::graph::reach::Reach;

pub const CHECK: Check = Check {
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
    run,
};

fn run(checker: &Checker) {
    let has_approvals = checker.policy.rules.iter().any(|rule| rule.approver.is_some());
    for grant in checker.grants().filter(|_| has_approvals) {
        let Block::Tool(tool) = grant.rule.block else { continue };
        let Some(reach) = checker.reach() else { return };
        if grant.has(Verb::Call) {
            reach.scopes_with(grant.rule.block).any(|scope| is_called_inside(checker, reach, grant, scope));
        }
        let tasks = [None].into_iter().chain(checker.policy.tasks.keys().map(Some));
        let asked = asked(checker, Some(&checker.policy.tools[tool].pattern()));
        for task in tasks {
            let asked = checker.model.in_scope(&asked, Scope { task, tool: None });
            if checker.is_possible(grant, &asked)
                && is_allowed_outside(checker, reach, grant, Scope { task, tool: Some(tool) }, &asked)
            {
                break;
            }
        }
    }
}

/// The calls of a target that wait for approval.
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

fn with_approvals(checker: &Checker, finding: Diagnostic, tool: &Pattern, asked: &Formula) -> Diagnostic {
    let view = checker.model.view(Verb::Call, Some(tool));
    let asking = view.parts.iter().filter(|part| part.needs_approval || part.effect == Effect::Ask);
    checker.involving(finding, asking, asked, "the approval is required here")
}

fn is_called_inside(checker: &Checker, reach: &Reach, grant: Item, scope: Scope) -> bool {
    let (model, graph) = (checker.model, checker.graph());
    let asked = model.in_scope(&asked(checker, grant.near()), Scope { tool: None, ..scope });
    let calls = Formula::all([model.scope(scope), checker.allowed_by(grant, Verb::Call), asked.clone()]);
    if !checker.is_possible(grant, &calls) {
        return false;
    }
    let confirms = |witness: &Witness| {
        let direct = Witness { tool: None, ..witness.clone() };
        witness.answer(checker.policy).effect == Effect::Allow && direct.answer(checker.policy).effect == Effect::Ask
    };
    let caller = graph.actor(scope);
    let mut path: Vec<String> = reach.path_to(scope).iter().map(|hop| graph.sentence(hop.scope, hop.grant)).collect();
    path.push(format!("{caller} may call {}", grant.quoted()));
    let finding = grant.finding(
        Code::ApprovalBypass,
        format!("{} needs approval, but {caller} needs none and may call it", grant.quoted()),
    );
    let help = format!("write `ask call {}`, which holds in every block, or ask before {caller} too", grant.quoted());
    let finding = with_approvals(checker, finding, grant.target, &asked).along(path).help(help);
    checker.report_shown(finding, model.find_witness(Verb::Call, &calls, &confirms));
    true
}

fn is_allowed_outside(checker: &Checker, reach: &Reach, grant: Item, inside: Scope, asked: &Formula) -> bool {
    let (model, graph) = (checker.model, checker.graph());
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
            if outside.tool.is_some_and(|tool| !is_steered(checker, tool, verb)) {
                continue;
            }
            let allowed = model.in_scope(&model.at_most(&view, grant.near(), Effect::Allow), outside);
            let mut both = meant.and(&allowed);
            if !reach.unattended.contains_key(&outside) || !checker.is_possible(grant, &both) {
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
            let Some(tool) = inside.tool.map(|tool| &checker.policy.tools[tool]) else { return false };
            let (name, actor) = (text::shorten(&tool.written, 80), graph.actor(outside));
            let message = format!("`{name}` needs approval, but {actor} reaches {} without it", grant.quoted());
            let both = both.and(&model.scope(outside));
            let finding = with_approvals(checker, grant.finding(Code::ApprovalBypass, message), &tool.pattern(), asked);
            let finding = checker.involving(
                finding,
                view.parts.iter().filter(|part| part.effect == Effect::Allow),
                &both,
                "allowed here",
            );
            let help = format!(
                "add `except {}` to the outer grant; if it is not meant for the tool alone, remove it from the block",
                grant.quoted()
            );
            let path = reach.path_to(outside).iter().map(|hop| graph.sentence(hop.scope, hop.grant)).collect();
            let shown =
                model.find_witness(verb, &both, &|witness| witness.answer(checker.policy).effect == Effect::Allow);
            checker.report_shown(finding.help(help).along(path), shown);
            return true;
        }
    }
    false
}

/// Whether a tool's arguments say which requests of a verb it makes. Otherwise its own code does.
fn is_steered(checker: &Checker, tool: ToolId, verb: Verb) -> bool {
    let declarations = checker.model.declarations(Some(&checker.policy.tools[tool].pattern()));
    let mut verbs = declarations.into_iter().flat_map(|tool| &checker.policy.tools[tool].does).map(|does| does.verb);
    verbs.any(|done| [verb, Verb::Run, Verb::Exec].contains(&done) || done.is_outbound() && verb.is_outbound())
}

/// For a grant on one named host, the requests that do more than read.
fn changes_on_one_host(grant: Item) -> Formula {
    let names_one = grant
        .target
        .endpoint()
        .is_some_and(|endpoint| matches!(&endpoint.hosts, Hosts::Names(names) if names.as_literal().is_some()));
    let method = |method| Region::texts(Field::Method, &Language::literal(method));
    let reads = Formula::of(&Region::any(["GET", "HEAD", "OPTIONS"].map(method)));
    if names_one { reads.negated() } else { Formula::FALSE }
}
