//! `unused`: a declaration or a waiver that nothing needs.

use std::collections::BTreeSet;

use polc_core::policy::{Approver, BUILT_IN_LABELS, Claim, Effect, Verb};
use polc_solver::Formula;
use polc_syntax::source::{FileId, Span};

use super::checker::Checker;
use super::facts::Unused;
use super::finding::Finding;

pub fn run(checker: &Checker) {
    if checker.files_that_grant()[FileId::ROOT.index()] {
        for (span, facts) in declarations(checker).into_iter().filter(|(span, _)| span.file == FileId::ROOT) {
            checker.report(Finding::new(span, facts), &[]);
        }
    }
    // A file that is imported into two blocks has each of its waivers twice, and one use is enough.
    let unneeded = checker.waivers.unused();
    let copies = |span: Span, waivers: &mut dyn Iterator<Item = Span>| waivers.filter(|other| *other == span).count();
    for span in unneeded.iter().map(|waiver| waiver.origin.span) {
        let mut all = checker.policy.waivers.iter().map(|waiver| waiver.origin.span);
        if copies(span, &mut unneeded.iter().map(|waiver| waiver.origin.span)) == copies(span, &mut all) {
            checker.report(Finding::new(span, Unused::Waiver), &[]);
        }
    }
}

fn declarations(checker: &Checker) -> Vec<(Span, Unused)> {
    let (model, policy) = (checker.model, checker.policy);
    let mut unused: Vec<_> =
        policy.unused_names.iter().map(|(unread, span)| (*span, Unused::Name(unread.clone()))).collect();

    let asked: BTreeSet<Approver> = policy.rules.iter().filter_map(|rule| rule.approver).collect();
    let unneeded = policy.approvals.iter_enumerated().filter(|(id, _)| !asked.contains(&Approver::Named(*id)));
    unused.extend(unneeded.map(|(_, approval)| (approval.origin.span, Unused::Approval(approval.name.clone()))));

    for tool in &policy.tools {
        let (pattern, calls) = (tool.pattern(), Formula::of(&tool.pattern().region()));
        let mut rules = model.sources_beside(Verb::Call, &pattern).filter_map(|source| checker.rule(source));
        if rules.any(|rule| rule.selector.region(Verb::Call).and(&pattern.region()).has_member() == Ok(true)) {
            continue;
        }
        let named = Formula::any(model.view(Verb::Call, Some(&pattern)).parts.iter().map(|part| part.matches.clone()));
        if checker.decided(tool.origin.span, model.is_possible(&calls.and(&named), Some(&pattern))) == Some(false) {
            unused.push((tool.origin.span, Unused::Tool(tool.written.clone())));
        }
    }

    for credential in &policy.credentials {
        let mut patterns = credential
            .applies_to
            .iter()
            .flat_map(|selector| selector.patterns.iter().map(move |pattern| (selector, pattern)));
        let is_granted = patterns.any(|(selector, pattern)| {
            let requests = model.block(credential.block).and(&model.selected(selector, pattern, Verb::Http, true));
            model.is_possible(&requests.and(&model.view(Verb::Http, Some(pattern)).at_most(Effect::Ask)), None)
                != Ok(false)
        });
        if !is_granted {
            unused.push((credential.origin.span, Unused::Credential(credential.name.clone())));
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
        let claims = policy.assertions.iter().filter_map(|assertion| assertion.claim.condition());
        read.extend(guards.chain(bodies).chain(claims).flat_map(|condition| model.reads(condition).labels));
        for assertion in &policy.assertions {
            if let Claim::NoFlow { from, to } = &assertion.claim {
                read.extend([Some(from.clone()), Some(to.clone())]);
            }
        }
    }
    let is_read = |label: &str| is_built_in(label) || read.contains(&None) || read.contains(&Some(label.to_owned()));
    let unread = policy.labels.iter().filter(|label| !is_read(&label.name));
    unused.extend(unread.map(|label| (label.origin.span, Unused::Label(label.name.clone()))));
    unused
}
