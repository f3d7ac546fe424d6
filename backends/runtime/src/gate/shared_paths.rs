//! Whether a gate needs the sandbox's real directories to read a history that it shares. The hook and the MCP proxy
//! record real paths, and a condition such as `under "./private"` would match none of them in another workspace.

use polc_core::pattern::path::is_within;
use polc_core::policy::{Literal, LiteralKind, Policy, Scope, TextPattern, TextTest};

use super::host_rules;

/// Whether a network rule may look for paths of history in this directory, itself or through a helper rule.
pub fn reads_paths_in(policy: &Policy, scope: Scope, directory: &str) -> bool {
    let rules = host_rules::conditional_rules(policy, scope);
    let mut conditions: Vec<_> = rules.iter().flat_map(|index| &policy.rules[*index].condition).collect();
    conditions.retain(|condition| condition.reads_relations());
    if !conditions.is_empty() {
        conditions.extend(policy.relations.iter().flat_map(|relation| &relation.clauses).map(|clause| &clause.body));
    }
    conditions.iter().any(|condition| tests_paths_in(&condition.literals, directory))
}

fn tests_paths_in(literals: &[Literal], directory: &str) -> bool {
    literals.iter().any(|literal| match &literal.kind {
        LiteralKind::Text(_, TextPattern::Under(globs)) => globs.iter().any(|glob| is_within(glob.base(), directory)),
        LiteralKind::Text(_, TextPattern::Computed(TextTest::Under, _)) => true,
        LiteralKind::Not { literals, .. } => tests_paths_in(literals, directory),
        LiteralKind::Any { alternatives, .. } => alternatives.iter().any(|it| tests_paths_in(it, directory)),
        LiteralKind::Aggregate(aggregate) => tests_paths_in(&aggregate.body, directory),
        _ => false,
    })
}
