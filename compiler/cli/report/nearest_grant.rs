//! For a default denial: the grant that the author probably had in mind, and the line that would allow the request.

use polc_core::eval::{Answer, Cause, CauseKind};
use polc_core::policy::{Block, Effect, Pattern, Policy, Rule, Verb};
use polc_core::region::Region;
use polc_core::request::Request;
use polc_syntax::text::{self, escape_glob, quote};

/// The grant, and why it does not apply if that is not plain to see.
pub fn find<'p>(cause: &Cause, policy: &'p Policy) -> Option<(&'p Rule, Option<String>)> {
    let CauseKind::Default { unmet, example } = &cause.kind else { return None };
    if let Some(rule) = unmet.first() {
        return Some((&policy.rules[*rule], Some("it matches, but its condition does not hold".to_owned())));
    }
    let request = example.as_ref().unwrap_or(&cause.request);
    let (verb, point) = (request.verb(), request.point());
    let is_related = |other: &Verb| {
        *other == verb
            || other.is_file() && verb.is_file()
            || [*other, verb].iter().all(|verb| matches!(verb, Verb::Connect | Verb::Http))
    };
    let grants = || {
        policy.rules.iter().filter(|rule| rule.effect == Effect::Allow && rule.selector.verbs.iter().any(is_related))
    };

    let near_miss = |rule: &'p Rule| {
        let selector = &rule.selector;
        let is_named = Region::any(selector.patterns.iter().map(Pattern::region)).given(&point) != Region::FALSE;
        let (rank, remark) = match (cause.scope.includes(rule.block), selector.concerns(verb), rule.block) {
            _ if !is_named => return None,
            (true, true, _) if !selector.except.is_empty() => (0, "its `except` takes this out".to_owned()),
            (false, true, Block::Task(task)) => {
                (1, format!("it holds only with --task {}", text::visible(&policy.tasks[task])))
            }
            (false, true, Block::Tool(tool)) => {
                (1, format!("it holds only with --tool {}", text::visible(&policy.tools[tool].written)))
            }
            (true, false, _) => (2, format!("it grants {}, not {verb}", text::list(&selector.verbs, "and"))),
            _ => return None,
        };
        Some((rank, rule, remark))
    };
    if let Some((_, rule, remark)) = grants().filter_map(near_miss).min_by_key(|(rank, ..)| *rank) {
        return Some((rule, Some(remark)));
    }
    let wanted = compared_text(&request.as_pattern());
    let closeness = |pattern: &Pattern| match request {
        Request::Path(_, wanted) => {
            let shared = |base: &str| base.split('/').zip(wanted.split('/')).take_while(|(a, b)| a == b).count() as f64;
            pattern
                .paths()
                .iter()
                .map(|glob| shared(glob.base()) + text::similarity(glob.base(), wanted))
                .fold(0.0, f64::max)
        }
        _ => text::similarity(&pattern.written, &wanted),
    };
    let usable =
        grants().filter(|rule| cause.scope.includes(rule.block) && (rule.selector.concerns(verb) || !verb.is_file()));
    let scored = usable.map(|rule| (rule, rule.selector.patterns.iter().map(closeness).fold(0.0, f64::max)));
    scored.min_by(|(_, a), (_, b)| b.total_cmp(a)).map(|(rule, _)| (rule, None))
}

/// What grants are compared with: a request's pattern up to its first double quote, with a string's escapes.
fn compared_text(pattern: &str) -> String {
    let start = pattern.split_inclusive('"').next().unwrap_or_default();
    text::visible(&start.replace('\\', r"\\").replace('"', r"\"))
}

/// The `allow` lines that would let a request through. There are none if adding lines would not be enough.
pub fn suggestions(answer: &Answer, policy: &Policy) -> Vec<String> {
    let line = |cause: &Cause| match (&cause.kind, &cause.request) {
        (CauseKind::Default { example: None, .. }, Request::Path(verb, path)) => {
            Some(format!("allow {verb} {}", quote(&escape_glob(&policy.anchors.abbreviate(path)))))
        }
        (CauseKind::Default { example: None, .. }, request) => Some(format!("allow {}", request.as_selector())),
        _ => None,
    };
    let mut lines: Vec<String> = answer.causes.iter().map(line).collect::<Option<_>>().unwrap_or_default();
    lines.dedup();
    lines
}
