use std::collections::BTreeSet;

use polc_core::policy::{Approver, BUILT_IN_LABELS, Claim, Effect, Verb};
use polc_solver::Formula;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{FileId, Span};
use polc_syntax::text::shorten;

use super::Check;
use super::checker::Checker;

pub const CHECK: Check = Check {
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
    run,
};

fn run(checker: &Checker) {
    if checker.files_that_grant()[FileId::ROOT.index()] {
        for (span, message) in declarations(checker).into_iter().filter(|(span, _)| span.file == FileId::ROOT) {
            checker.report(Diagnostic::new(Code::Unused, span, message).help("use it, or remove it"), &[]);
        }
    }
    // A file that is imported into two blocks has each of its waivers twice, and one use is enough.
    let idle = checker.waivers.idle();
    let copies = |span: Span, waivers: &mut dyn Iterator<Item = Span>| waivers.filter(|other| *other == span).count();
    for span in idle.iter().map(|waiver| waiver.origin.span) {
        let mut all = checker.policy.waivers.iter().map(|waiver| waiver.origin.span);
        if copies(span, &mut idle.iter().map(|waiver| waiver.origin.span)) == copies(span, &mut all) {
            checker.report(Diagnostic::new(Code::Unused, span, "this waiver silences nothing").help("remove it"), &[]);
        }
    }
}

fn declarations(checker: &Checker) -> Vec<(Span, String)> {
    let (model, policy) = (checker.model, checker.policy);
    let name = |name: &str| format!("`{}`", shorten(name, 80));
    let mut unused: Vec<_> =
        policy.unused_names.iter().map(|(unread, span)| (*span, format!("nothing reads {}", name(unread)))).collect();

    let asked: BTreeSet<Approver> = policy.rules.iter().filter_map(|rule| rule.approver).collect();
    let idle = policy.approvals.iter_enumerated().filter(|(place, _)| !asked.contains(&Approver::Named(*place)));
    unused.extend(idle.map(|(_, approval)| (approval.origin.span, format!("no rule asks {}", name(&approval.name)))));

    for tool in &policy.tools {
        let (target, calls) = (tool.pattern(), Formula::of(&tool.pattern().region()));
        let mut rules = model.sources_beside(Verb::Call, &target).filter_map(|source| checker.rule(source));
        if rules.any(|rule| rule.selector.region(Verb::Call).and(&target.region()).has_member() == Ok(true)) {
            continue;
        }
        let named = Formula::any(model.view(Verb::Call, Some(&target)).parts.iter().map(|part| part.matches.clone()));
        if checker.decided(tool.origin.span, model.is_possible(&calls.and(&named), Some(&target))) == Some(false) {
            unused.push((
                tool.origin.span,
                format!("no rule names the tool {}, so every call of it is denied", name(&tool.written)),
            ));
        }
    }

    for credential in &policy.credentials {
        let mut targets = credential
            .applies_to
            .iter()
            .flat_map(|selector| selector.patterns.iter().map(move |target| (selector, target)));
        let is_granted = targets.any(|(selector, target)| {
            let requests = model.block(credential.block).and(&model.selected(selector, target, Verb::Http, true));
            model.is_possible(&requests.and(&model.view(Verb::Http, Some(target)).at_most(Effect::Ask)), None)
                != Ok(false)
        });
        if !is_granted {
            unused.push((
                credential.origin.span,
                format!("nothing grants the requests that {} is for; a credential grants none", name(&credential.name)),
            ));
        }
    }

    let guards = policy
        .rules
        .iter()
        .map(|rule| &rule.condition)
        .chain(policy.labels.iter().map(|label| &label.condition))
        .flatten();
    let bodies = policy.relations.iter().flat_map(|relation| &relation.clauses).map(|clause| &clause.body);
    let mut read: BTreeSet<Option<String>> = BTreeSet::new();
    let is_built_in = |name: &str| BUILT_IN_LABELS.contains(&name);
    if policy.labels.iter().any(|label| !is_built_in(&label.name)) {
        read.extend(guards.chain(bodies).flat_map(|condition| model.reads(condition).labels));
        for assertion in &policy.assertions {
            match &assertion.claim {
                Claim::NoFlow { from, to } => read.extend([Some(from.clone()), Some(to.clone())]),
                Claim::Answer { condition, .. } => {
                    read.extend(condition.iter().flat_map(|condition| model.reads(condition).labels))
                }
                Claim::Within(_) => {}
            }
        }
    }
    let is_read = |label: &str| is_built_in(label) || read.contains(&None) || read.contains(&Some(label.to_owned()));
    let unread = policy.labels.iter().filter(|label| !is_read(&label.name));
    unused.extend(unread.map(|label| (label.origin.span, format!("nothing reads the label {}", name(&label.name)))));
    unused
}
