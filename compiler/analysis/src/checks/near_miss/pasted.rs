//! Text that was pasted into a restriction and means something else there: a name with brackets, which a pattern takes for
//! a class, and the characters that word processors put in the place of plain ones.

use std::collections::BTreeSet;

use polc_core::policy::{Effect, Literal, LiteralKind, Pattern, RelationRef, Selector};
use polc_core::region::Region;
use polc_core::request::Request;
use polc_solver::Formula;
use polc_syntax::source::{Origin, Span};
use polc_syntax::text;

use super::conditions::{leaves, own_conditions, strings, strings_of_value};
use crate::checks::checker::Checker;
use crate::checks::facts::{Lookalike, NearMiss};
use crate::checks::finding::Finding;
use crate::rule_pattern::span_in;

pub fn run(checker: &Checker) {
    // A character that is only ever written as an escape is meant.
    let texts = checker.sources.files.iter().filter(|file| !file.text.is_ascii()).map(|file| &file.text);
    let typed: BTreeSet<char> = texts.flat_map(|text| text.chars()).filter(|c| lookalike(*c).is_some()).collect();

    for (origin, selector, patterns) in restricting_patterns(checker) {
        for pattern in patterns {
            let found =
                [brackets(checker, selector, patterns, pattern), character_in_pattern(selector, pattern, &typed)];
            for facts in found.into_iter().flatten() {
                let finding = Finding::new(span_in(origin, pattern), facts);
                checker.report(finding, &[(selector.verbs[0], Formula::of(&pattern.region()))]);
            }
        }
    }
    if typed.is_empty() {
        return;
    }
    for literal in own_conditions(checker).into_iter().flat_map(|(condition, _)| leaves(condition)) {
        if let Some(facts) = strings_in(checker, literal).into_iter().find_map(|text| character(text, &typed)) {
            checker.report(Finding::new(literal.span, facts), &[]);
        }
    }
}

/// The author's own lists of patterns that allow more when they fail to match.
fn restricting_patterns<'a>(checker: &Checker<'a>) -> Vec<(&'a Origin, &'a Selector, &'a Vec<Pattern>)> {
    let policy = checker.policy;
    let rules = policy.rules.iter().map(|rule| {
        let patterns = if rule.effect == Effect::Allow { &rule.selector.except } else { &rule.selector.patterns };
        (&rule.origin, &rule.selector, patterns)
    });
    let limits = policy.limits.iter().map(|limit| (&limit.origin, &limit.selector, &limit.selector.patterns));
    let labels = policy.labels.iter().map(|label| (&label.origin, &label.selector, &label.selector.patterns));
    rules.chain(limits).chain(labels).filter(|(origin, ..)| checker.is_own(origin)).collect()
}

/// `list` is the selector's patterns or its `except`, whichever has `pattern`.
fn brackets(checker: &Checker, selector: &Selector, list: &[Pattern], pattern: &Pattern) -> Option<NearMiss> {
    let written = &pattern.written;
    if pattern.paths().is_empty() {
        return None;
    }
    let (mut escaped, mut rest, mut first) = (String::new(), &**written, None);
    while let Some((before, after)) = rest.split_once('[') {
        // A `]` in first place is a member of the class.
        let length = after.char_indices().skip(1).find(|(_, c)| *c == ']')?.0;
        let (inner, later) = (&after[..length], &after[length + 1..]);
        escaped.push_str(before);
        if is_name(escaped.chars().next_back(), inner, later.chars().next()) {
            first.get_or_insert(inner.trim_start_matches('['));
            escaped.push_str(&format!("[{inner}]").replace('[', "[[]"));
        } else {
            escaped.push_str(&format!("[{inner}]"));
        }
        rest = later;
    }
    let inner = first?;
    let pasted = Request::Path(selector.verbs[0], checker.policy.anchors.resolve(written).ok()?).point();
    let is_matched = Region::any(list.iter().map(Pattern::region)).contains(&pasted);
    (!is_matched).then(|| NearMiss::Brackets {
        pattern: written.clone(),
        class: inner.to_owned(),
        escaped: escaped + rest,
    })
}

/// Whether brackets hold a name, as in `[id]`, `[...slug]` or `Photos [2020]`, and not a class, as in `*.[ch]`,
/// `[Ss]ecrets` or `[0-9]`.
fn is_name(before: Option<char>, inner: &str, after: Option<char>) -> bool {
    let characters: Vec<char> = inner.chars().collect();
    let is_range = |three: &[char]| {
        let are_both = |test: fn(&char) -> bool| test(&three[0]) && test(&three[2]);
        three.len() == 3 && three[1] == '-' && (are_both(char::is_ascii_digit) || are_both(char::is_ascii_alphabetic))
    };
    let has_ranges =
        characters.chunks(3).all(is_range) || ["a-z", "A-Z", "0-9", "a-f"].iter().any(|it| inner.contains(it));
    let is_one_letter = characters.iter().all(|c| c.eq_ignore_ascii_case(&characters[0]));
    if has_ranges || is_one_letter || inner.starts_with('!') || !inner.contains(char::is_alphanumeric) {
        return false;
    }
    let is_joined = |neighbour: Option<char>| neighbour.is_some_and(|c| c.is_alphanumeric() || "*?".contains(c));
    let has_repeats = BTreeSet::from_iter(&characters).len() < characters.len();
    has_repeats || !is_joined(before) && !is_joined(after) && before != Some('.')
}

/// What kind of lookalike a character is, and the plain text that it stands in for.
fn lookalike(c: char) -> Option<(Lookalike, &'static str)> {
    Some(match c {
        _ if c.is_ascii() => return None,
        '\u{a0}' | '\u{2007}' | '\u{202f}' => (Lookalike::NoBreakSpace, " "),
        '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{fe63}' | '\u{ff0d}' => (Lookalike::Dash, "-"),
        '\u{2018}'..='\u{201b}' => (Lookalike::Quote, "'"),
        '\u{201c}'..='\u{201f}' => (Lookalike::Quote, "\""),
        '\u{2026}' => (Lookalike::Ellipsis, "..."),
        _ if text::is_invisible(c) => (Lookalike::Invisible, ""),
        _ if c.is_whitespace() => (Lookalike::Space, " "),
        _ => return None,
    })
}

/// The text with plain characters, and the first one that was replaced. A character that follows a letter of another
/// script, or an emoji, belongs to it.
fn plain(text: &str, typed: &BTreeSet<char>) -> Option<(String, char)> {
    let (mut out, mut first) = (String::new(), None);
    for (at, c) in text.char_indices() {
        let is_pasted = typed.contains(&c) && out.chars().next_back().is_none_or(|previous| previous.is_ascii());
        let Some((_, replacement)) = lookalike(c).filter(|_| is_pasted) else {
            out.push(c);
            continue;
        };
        first.get_or_insert(c);
        // A word processor makes one long dash of the two that start an option.
        let word = text[at + c.len_utf8()..].chars().take_while(char::is_ascii_alphabetic).count();
        let is_long_option = matches!(c, '\u{2013}' | '\u{2014}') && (out.is_empty() || out.ends_with(' ')) && word > 2;
        out.push_str(if is_long_option { "--" } else { replacement });
    }
    // A text without a letter or a digit is taken to look for the character itself.
    first.filter(|_| text.contains(char::is_alphanumeric)).map(|first| (out, first))
}

fn character(text: &str, typed: &BTreeSet<char>) -> Option<NearMiss> {
    let (plain, character) = plain(text, typed)?;
    Some(NearMiss::Lookalike { text: text.to_owned(), character, kind: lookalike(character)?.0, plain })
}

fn character_in_pattern(selector: &Selector, pattern: &Pattern, typed: &BTreeSet<char>) -> Option<NearMiss> {
    let (plain, _) = plain(&pattern.written, typed)?;
    let has_both = selector.patterns.iter().chain(&selector.except).any(|other| other.written == plain);
    character(&pattern.written, typed).filter(|_| !has_both)
}

/// The constants of a literal, the facts that it reads, and the strings in its text, which include its patterns.
fn strings_in<'a>(checker: &Checker<'a>, literal: &'a Literal) -> Vec<&'a str> {
    let mut found = match &literal.kind {
        LiteralKind::Relation(relation, arguments) => {
            let facts =
                if let RelationRef::Defined(it) = relation { &checker.policy.relations[*it].facts[..] } else { &[] };
            arguments.iter().flat_map(strings).chain(facts.iter().flatten().flat_map(strings_of_value)).collect()
        }
        LiteralKind::Compare(left, _, right) | LiteralKind::Bind(left, right) | LiteralKind::In(left, right) => {
            [strings(left), strings(right)].concat()
        }
        _ => Vec::new(),
    };
    found.extend(source(checker, literal.span).split('"').skip(1).step_by(2));
    found
}

fn source<'a>(checker: &Checker<'a>, span: Span) -> &'a str {
    checker.sources.file(span.file).text.get(span.range()).unwrap_or_default()
}
