//! `allow … despite "std/…"`: turns such a grant into an `except` on the standard denials that cover it.

use polc_syntax::ast::{self, StatementKind, Text};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{Origin, Sources};
use polc_syntax::text::{escape_glob, quote};

use super::Resolver;
use crate::policy::{Block, Effect, IdVec, Interpretation, Pattern, Policy, Rule, RuleId, Selector, Verb};
use crate::region::Region;
use crate::request::Request;
use crate::stdlib;

const PROTECT: &str = "std/protect";

/// The one line that allows a request which nothing but `std/protect` denies. `None` for any other request, and for
/// one that is denied by its arguments, since the line would allow more than those.
pub fn exception_line(policy: &Policy, sources: &Sources, request: &Request) -> Option<String> {
    let (verb, point) = (request.verb(), request.point());
    let denies = |rule: &&Rule| rule.effect == Effect::Deny && rule.selector.region(verb).contains(&point);
    let denials: Vec<&Rule> = policy.rules.iter().filter(denies).collect();
    let gives_way = |rule: &&Rule| is_denial_of(rule, PROTECT, sources) && rule.condition.is_none();
    if denials.is_empty() || !denials.iter().all(gives_way) {
        return None;
    }
    let selector = match request {
        Request::Path(_, path) => {
            let verb = if verb == Verb::Delete { Verb::Write } else { verb };
            format!("{verb} {}", quote(&escape_glob(&policy.anchors.abbreviate(path))))
        }
        Request::Syscall(..) => request.as_selector(),
        _ => return None,
    };
    Some(format!("allow {selector} despite {}", quote(PROTECT)))
}

/// Whether a rule is a denial in this standard policy, or in one of its parts.
fn is_denial_of(rule: &Rule, standard: &str, sources: &Sources) -> bool {
    let file = sources.file(rule.origin.span.file);
    let is_named = file.name.strip_prefix(standard).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    rule.effect == Effect::Deny && file.is_std && is_named
}

impl Resolver<'_> {
    /// The rules with every exception applied, and what the exceptions took out.
    pub(super) fn apply_exceptions(
        &mut self,
        mut rules: IdVec<RuleId, Rule>,
        sources: &Sources,
    ) -> (IdVec<RuleId, Rule>, Vec<Selector>) {
        let exceptions = self.scoped(|resolver, block, origin, kind| {
            let StatementKind::Decision(decision) = kind else { return None };
            let standard = decision.despite.as_ref()?;
            Some((&*standard.value, resolver.exception(block, origin, decision, standard)?))
        });
        if exceptions.is_empty() {
            return (rules, Vec::new());
        }
        // For each rule, the exceptions that it gives way to, as indices into `taken`.
        let mut applying = vec![Vec::new(); rules.len()];
        let mut taken = Vec::new();
        for (standard, exception) in exceptions {
            let shares_verb = |rule: &Rule| rule.selector.verbs.iter().any(|verb| is_lifted(*verb, &exception));
            let denials: Vec<(usize, &Rule)> = (rules.iter().enumerate())
                .filter(|(_, rule)| is_denial_of(rule, standard, sources) && shares_verb(rule))
                .collect();
            for pattern in &exception.patterns {
                let covering = self.covering(&denials, pattern, standard);
                for index in &covering {
                    applying[*index].push(taken.len());
                }
                if !covering.is_empty() {
                    let mut one =
                        Selector::new(exception.verbs.clone(), Interpretation::Narrow, vec![pattern.clone()], vec![]);
                    one.params.clone_from(&exception.params);
                    taken.push(one);
                }
            }
        }
        for (rule, indices) in std::mem::take(&mut rules).into_iter().zip(applying) {
            if indices.is_empty() {
                rules.push(rule);
            } else {
                rules.extend(self.narrowed(&rule, &indices, &taken));
            }
        }
        (rules, taken)
    }

    /// What a grant with `despite` names, read as the `except` of a denial is.
    fn exception(
        &mut self,
        block: Block,
        origin: &Origin,
        syntax: &ast::Decision,
        standard: &Text,
    ) -> Option<Selector> {
        let known = stdlib::FILES.iter().map(|(name, _)| *name);
        if !known.clone().any(|name| name == standard.value) {
            let unknown = Diagnostic::unknown("standard policy", &standard.value, standard.span, known);
            return self.report(unknown.or_help("a denial in any other file takes an `except` of its own"));
        }
        let ast::Selector { patterns, except, .. } = &syntax.selector;
        let is_plain = syntax.guard.is_none()
            && syntax.with.is_none()
            && except.is_empty()
            && patterns.at.is_empty()
            && patterns.from.is_empty();
        let message = match syntax.effect {
            Effect::Ask | Effect::Deny => "`despite` is for `allow`",
            _ if block != Block::Top => "a grant with `despite` must stand at the top level",
            _ if !is_plain => "a grant with `despite` can have no condition, `except`, `at`, `from` or approval",
            _ => return self.selector(&syntax.selector, Interpretation::Narrow, origin),
        };
        self.error(Code::Misplaced, standard.span, message)
    }

    /// The indices of the denials that cover all of a pattern. It is an error if none does, though one covers a part.
    fn covering(&mut self, denials: &[(usize, &Rule)], pattern: &Pattern, standard: &str) -> Vec<usize> {
        let named = pattern.region();
        let denied = |rule: &Rule| Region::any(rule.selector.patterns.iter().map(Pattern::region));
        let covers = |rule: &Rule| named.without(&denied(rule)).has_member() == Ok(false);
        let covering: Vec<usize> = denials.iter().filter(|(_, rule)| covers(rule)).map(|(index, _)| *index).collect();
        let meets = |(_, rule): &(usize, &Rule)| named.and(&denied(rule)).has_member() != Ok(false);
        if covering.is_empty() && denials.iter().any(meets) {
            let message = format!("no denial in {} covers all of {}", quote(standard), quote(&pattern.written));
            let error = Diagnostic::new(Code::InvalidPattern, pattern.span, message);
            self.report::<()>(error.help("name each thing that is denied, and leave the rest to a plain `allow`"));
        }
        covering
    }

    /// A denial with these exceptions. Verbs that get different ones get a rule each.
    fn narrowed(&mut self, rule: &Rule, indices: &[usize], exceptions: &[Selector]) -> Vec<Rule> {
        let mut groups: Vec<(Vec<Verb>, Vec<usize>)> = Vec::new();
        for verb in &rule.selector.verbs {
            let own: Vec<usize> = indices.iter().copied().filter(|it| is_lifted(*verb, &exceptions[*it])).collect();
            match groups.iter_mut().find(|(_, others)| *others == own) {
                Some((verbs, _)) => verbs.push(*verb),
                None => groups.push((vec![*verb], own)),
            }
        }
        let outline = self.outline;
        let syntax = outline.scoped.iter().find_map(|(_, statement)| match &statement.kind {
            StatementKind::Decision(decision) if statement.origin.span == rule.origin.span => Some(decision),
            _ => None,
        });
        let syntax = syntax.expect("a rule is made from a statement of the outline");
        let part = |(verbs, own): (Vec<Verb>, Vec<usize>)| {
            let mut part = self.rule(rule.block, &rule.origin, syntax)?;
            let Selector { patterns, mut except, mut params, .. } = part.selector;
            for exception in own.iter().map(|index| &exceptions[*index]) {
                except.extend(exception.patterns.iter().cloned());
                params.extend(exception.params.iter().cloned());
            }
            part.selector = Selector::new(verbs, Interpretation::Wide, patterns, except);
            part.selector.params = params;
            Some(part)
        };
        groups.into_iter().filter_map(part).collect()
    }
}

/// A denial of `write` includes `delete`, so the two give way together.
fn is_lifted(verb: Verb, exception: &Selector) -> bool {
    exception.verbs.contains(if verb == Verb::Delete { &Verb::Write } else { &verb })
}
