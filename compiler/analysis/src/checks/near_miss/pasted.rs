//! Text that was pasted into a restriction and means something else there: a name with brackets, which a pattern takes for
//! a class, and the characters that word processors put in the place of plain ones.

use std::collections::BTreeSet;

use polc_core::policy::{Effect, Literal, LiteralKind, Pattern, RelationRef, Selector};
use polc_core::region::Region;
use polc_core::request::Request;
use polc_solver::Formula;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{Origin, Span};
use polc_syntax::text::{self, quote};

use super::conditions::{leaves, own_conditions, strings, strings_of_value};
use crate::checks::checker::{Checker, quoted, span_in};

pub fn run(checker: &Checker) {
    // One that is only ever written as an escape is meant.
    let texts = checker.sources.files.iter().filter(|file| !file.text.is_ascii()).map(|file| &file.text);
    let typed: BTreeSet<char> = texts.flat_map(|text| text.chars()).filter(|c| lookalike(*c).is_some()).collect();

    for (origin, selector, target) in restricting_targets(checker) {
        let findings = [brackets(checker, selector, target), character_in_target(selector, target, &typed)];
        for (message, help) in findings.into_iter().flatten() {
            let finding = Diagnostic::new(Code::NearMiss, span_in(origin, target), message).help(help);
            checker.report(finding, &[(selector.verbs[0], Formula::of(&target.region()))]);
        }
    }
    if typed.is_empty() {
        return;
    }
    for literal in own_conditions(checker).into_iter().flat_map(|(condition, _)| leaves(condition)) {
        if let Some((message, help)) = strings_in(checker, literal).into_iter().find_map(|text| character(text, &typed))
        {
            checker.report(Diagnostic::new(Code::NearMiss, literal.span, message).help(help), &[]);
        }
    }
}

/// The author's own targets that allow more when they fail to match.
fn restricting_targets<'a>(checker: &Checker<'a>) -> Vec<(&'a Origin, &'a Selector, &'a Pattern)> {
    let policy = checker.policy;
    let rules = policy.rules.iter().map(|rule| {
        let targets = if rule.effect == Effect::Allow { &rule.selector.except } else { &rule.selector.patterns };
        (&rule.origin, &rule.selector, targets)
    });
    let limits = policy.limits.iter().map(|limit| (&limit.origin, &limit.selector, &limit.selector.patterns));
    let labels = policy.labels.iter().map(|label| (&label.origin, &label.selector, &label.selector.patterns));
    let own = rules.chain(limits).chain(labels).filter(|(origin, ..)| checker.is_own(origin));
    own.flat_map(|(origin, selector, targets)| targets.iter().map(move |target| (origin, selector, target))).collect()
}

fn brackets(checker: &Checker, selector: &Selector, target: &Pattern) -> Option<(String, String)> {
    let written = &target.written;
    if target.paths().is_empty() {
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
    let is_matched = [&selector.patterns, &selector.except]
        .into_iter()
        .filter(|list| list.iter().any(|other| std::ptr::eq(other, target)))
        .any(|list| Region::any(list.iter().map(Pattern::region)).contains(&pasted));
    let message =
        format!("`[{inner}]` stands for one character, so {} does not match the path of that name", quoted(target));
    (!is_matched).then(|| (message, format!("write {}", quote(&(escaped + rest)))))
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

/// What a character is called, and the plain text that it stands in for.
fn lookalike(c: char) -> Option<(&'static str, &'static str)> {
    Some(match c {
        _ if c.is_ascii() => return None,
        '\u{a0}' | '\u{2007}' | '\u{202f}' => ("a no-break space", " "),
        '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{fe63}' | '\u{ff0d}' => ("a typographic dash", "-"),
        '\u{2018}'..='\u{201b}' => ("a typographic quote", "'"),
        '\u{201c}'..='\u{201f}' => ("a typographic quote", "\""),
        '\u{2026}' => ("an ellipsis", "..."),
        _ if text::is_invisible(c) => ("an invisible character", ""),
        _ if c.is_whitespace() => ("a typographic space", " "),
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
    // Text that is nothing else looks for the character itself.
    first.filter(|_| text.contains(char::is_alphanumeric)).map(|first| (out, first))
}

fn character(text: &str, typed: &BTreeSet<char>) -> Option<(String, String)> {
    let (plain, c) = plain(text, typed)?;
    let (name, code) = (lookalike(c)?.0, u32::from(c));
    let shown = |text: &str| quote(&text::shorten(text, 120));
    let escape: String = c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    Some((
        format!("{} has {name} (U+{code:04X}), so it does not match the text that it looks like", shown(text)),
        format!("write {}, or `{escape}` if the character is meant", shown(&plain)),
    ))
}

fn character_in_target(selector: &Selector, target: &Pattern, typed: &BTreeSet<char>) -> Option<(String, String)> {
    let (plain, _) = plain(&target.written, typed)?;
    let has_both = selector.patterns.iter().chain(&selector.except).any(|other| other.written == plain);
    character(&target.written, typed).filter(|_| !has_both)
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
