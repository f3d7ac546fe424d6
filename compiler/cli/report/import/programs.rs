//! Rewrites the `from` clauses that only a reader may use.
//!
//! A reader may limit a restriction or an `except` to some programs, and a written policy may not. Here the grants are
//! split by program instead. Where that cannot be done the restriction holds for all programs, which is stricter.

use polc_core::pattern::PatternText;
use polc_core::pattern::path::{Anchors, PathGlob};
use polc_core::policy::{Effect, Pattern, PatternKind, Rule, Verb};
use polc_core::region::{Field, Region};
use polc_syntax::ast::{Decision, Item, Patterns};

/// Each rule comes with its syntax tree. Returns whether there was anything to rewrite.
pub fn rewrite(rules: &mut Vec<(&Rule, Decision)>, anchors: &Anchors) -> bool {
    let is_limited =
        |(rule, syntax): &(&Rule, Decision)| rule.effect != Effect::Allow && !syntax.selector.patterns.from.is_empty();
    let (limited, mut others): (Vec<_>, Vec<_>) = std::mem::take(rules).into_iter().partition(is_limited);
    let has_work = !limited.is_empty() || others.iter().any(|(_, syntax)| has_limited_except(syntax));
    for (rule, mut restriction) in limited {
        if !move_into_grants(rule, &restriction, &mut others) {
            restriction.selector.patterns.from.clear();
            others.push((rule, restriction));
        }
    }
    let split = |(rule, syntax)| by_program(syntax, anchors).into_iter().map(move |part| (rule, part));
    *rules = others.into_iter().flat_map(split).collect();
    has_work
}

fn has_limited_except(syntax: &Decision) -> bool {
    syntax.selector.except.iter().any(|except| !except.from.is_empty())
}

/// Makes a denial an `except` of the grants that it overlaps, if without its `from` it would take requests from another
/// program. Returns whether it did.
fn move_into_grants(rule: &Rule, restriction: &Decision, rules: &mut [(&Rule, Decision)]) -> bool {
    let for_any_program = |pattern: &Pattern| {
        let mut pattern = pattern.clone();
        if let PatternKind::Endpoint(endpoint) = &mut pattern.kind {
            endpoint.programs = None;
        }
        pattern.region()
    };
    let widened = Region::any(rule.selector.patterns.iter().map(for_any_program));
    let overlaps = |grant: &Rule, region: &Region| {
        grant.effect == Effect::Allow && grant.selector.region(Verb::Http).and(region).find() != Ok(None)
    };
    let overlapping: Vec<_> = rules.iter_mut().filter(|(grant, _)| overlaps(grant, &widened)).collect();
    let of_other_programs = widened.without(rule.selector.region(Verb::Http));
    let is_movable = rule.effect == Effect::Deny
        && rule.condition.is_none()
        && restriction.selector.except.is_empty()
        && overlapping.iter().all(|(_, grant)| grant.selector.verbs == restriction.selector.verbs)
        && overlapping.iter().any(|(grant, _)| overlaps(grant, &of_other_programs));
    if is_movable {
        for (_, grant) in overlapping {
            grant.selector.except.push(restriction.selector.patterns.clone());
        }
    }
    is_movable
}

/// One rule for each group of programs to which the same exceptions apply.
fn by_program(syntax: Decision, anchors: &Anchors) -> Vec<Decision> {
    let region = |programs: &[Item]| {
        let globs = |program: &Item| PathGlob::parse(&PatternText::new(&program.text), anchors).ok();
        let globs = programs.iter().map(globs).collect::<Option<Vec<_>>>().filter(|globs| !globs.is_empty());
        let of = |glob: &PathGlob| Region::texts(Field::Name, glob.language());
        globs.map_or(Region::TRUE, |globs| Region::any(globs.iter().flatten().map(of)))
    };
    if !has_limited_except(&syntax) {
        return vec![syntax];
    }
    let (from, excepts) = (&syntax.selector.patterns.from, &syntax.selector.except);
    let programs: Vec<&[Item]> = if from.is_empty() { vec![&[]] } else { from.chunks(1).collect() };
    let limits: Vec<Region> = excepts.iter().map(|except| region(&except.from)).collect();
    let mut groups: Vec<Decision> = Vec::new();
    for program in programs {
        let own = region(program);
        let applying = excepts.iter().zip(&limits).filter(|(_, limit)| own.and(limit).find() != Ok(None));
        let applying: Vec<Patterns> =
            applying.map(|(except, _)| Patterns { from: Vec::new(), ..except.clone() }).collect();
        match groups.iter_mut().find(|group| group.selector.except == applying) {
            Some(group) => group.selector.patterns.from.extend_from_slice(program),
            None => {
                let selector = &mut groups.push_mut(syntax.clone()).selector;
                (selector.patterns.from, selector.except) = (program.to_vec(), applying);
            }
        }
    }
    groups
}
