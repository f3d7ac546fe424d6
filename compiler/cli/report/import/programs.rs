//! A reader may limit a restriction or an `except` to some programs, and a written policy may not. Here the grants are
//! split by program instead. Where that cannot be done the restriction holds for all, which is stricter.

use polc_core::pattern::PatternText;
use polc_core::pattern::path::{Anchors, PathGlob};
use polc_core::policy::{Effect, Pattern, PatternKind, Rule, Verb};
use polc_core::region::{Field, Region};

use super::statement::{Selection, Statement};

/// Says whether there was anything to rewrite.
pub fn rewrite(statements: &mut Vec<(&Rule, Statement)>, anchors: &Anchors) -> bool {
    let is_limited =
        |(rule, statement): &(&Rule, Statement)| rule.effect != Effect::Allow && !statement.selection.from.is_empty();
    let (limited, mut others): (Vec<_>, Vec<_>) = std::mem::take(statements).into_iter().partition(is_limited);
    let has_work =
        !limited.is_empty() || others.iter().flat_map(|(_, it)| &it.excepts).any(|except| !except.from.is_empty());
    for (rule, mut restriction) in limited {
        if !move_into_grants(rule, &restriction, &mut others) {
            restriction.selection.from.clear();
            others.push((rule, restriction));
        }
    }
    let each = |(rule, statement)| by_program(statement, anchors).into_iter().map(move |part| (rule, part));
    *statements = others.into_iter().flat_map(each).collect();
    has_work
}

/// Makes it an `except` of the grants that it meets, if it would otherwise take something from another program.
fn move_into_grants(rule: &Rule, restriction: &Statement, statements: &mut [(&Rule, Statement)]) -> bool {
    let for_any_program = |target: &Pattern| {
        let mut target = target.clone();
        if let PatternKind::Endpoint(endpoint) = &mut target.kind {
            endpoint.programs = None;
        }
        target.region()
    };
    let widened = Region::any(rule.selector.patterns.iter().map(for_any_program));
    let meets = |grant: &Rule, region: &Region| {
        grant.effect == Effect::Allow && grant.selector.region(Verb::Http).and(region).find() != Ok(None)
    };
    let mut met: Vec<_> = statements.iter_mut().filter(|(grant, _)| meets(grant, &widened)).collect();
    let spared = widened.without(rule.selector.region(Verb::Http));
    let is_movable = rule.effect == Effect::Deny
        && rule.condition.is_none()
        && restriction.excepts.is_empty()
        && met.iter().all(|(_, grant)| grant.head == restriction.head)
        && met.iter().any(|(grant, _)| meets(grant, &spared));
    if is_movable {
        met.iter_mut().for_each(|(_, grant)| grant.excepts.push(restriction.selection.clone()));
    }
    is_movable
}

/// One statement for each group of programs to which the same exceptions apply.
fn by_program(statement: Statement, anchors: &Anchors) -> Vec<Statement> {
    let region = |programs: &[String]| {
        let globs = |quoted: &String| {
            PathGlob::parse(&PatternText::new(&serde_json::from_str::<String>(quoted).ok()?), anchors).ok()
        };
        let globs = programs.iter().map(globs).collect::<Option<Vec<_>>>().filter(|globs| !globs.is_empty());
        let of = |glob: &PathGlob| Region::texts(Field::Name, glob.language());
        globs.map_or(Region::TRUE, |globs| Region::any(globs.iter().flatten().map(of)))
    };
    if statement.excepts.iter().all(|except| except.from.is_empty()) {
        return vec![statement];
    }
    let programs: Vec<&[String]> =
        if statement.selection.from.is_empty() { vec![&[]] } else { statement.selection.from.chunks(1).collect() };
    let limits: Vec<Region> = statement.excepts.iter().map(|except| region(&except.from)).collect();
    let mut groups: Vec<Statement> = Vec::new();
    for program in programs {
        let own = region(program);
        let applying = statement.excepts.iter().zip(&limits).filter(|(_, limit)| own.and(limit).find() != Ok(None));
        let excepts: Vec<Selection> =
            applying.map(|(except, _)| Selection { from: Vec::new(), ..except.clone() }).collect();
        match groups.iter_mut().find(|group| group.excepts == excepts) {
            Some(group) => group.selection.from.extend_from_slice(program),
            None => {
                let selection = Selection { from: program.to_vec(), ..statement.selection.clone() };
                groups.push(Statement { selection, excepts, ..statement.clone() });
            }
        }
    }
    groups
}
