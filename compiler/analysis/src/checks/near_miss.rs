//! `near-miss`: a restriction that is one typo from a granted name.

mod conditions;
mod pasted;

use std::collections::{HashMap, HashSet};

use polc_core::pattern::host::Hosts;
use polc_core::policy::{Pattern, Tool, Verb};
use polc_solver::Formula;
use polc_syntax::source::Span;
use polc_syntax::text;

use self::conditions::LENGTHS;
use super::checker::{Checker, Votes};
use super::facts::NearMiss;
use super::finding::{Finding, Role};
use crate::rule_pattern::RulePattern;

const METHODS: [&str; 10] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "WEBSOCKET"];

/// The granted and declared names that are one typo from a restricted one. They are found by symmetric deletion:
/// two names that are one typo apart have a form in common, which is the name in lower case less at most one character.
pub struct Names(HashMap<(Verb, String), Known>);

#[derive(Default)]
struct Known {
    /// The restricted name is granted or declared itself, so it is no typo.
    is_known: bool,
    meant: Option<(Span, Pattern)>,
}

/// Verbs whose patterns are the same kind of name.
fn family(verb: Verb) -> Verb {
    match verb {
        _ if verb.is_file() => Verb::Read,
        Verb::Http => Verb::Connect,
        _ => verb,
    }
}

/// A pattern as it is compared: a path in full, a host without its port, a command without its last wildcard.
fn name(verb: Verb, pattern: &Pattern) -> Option<String> {
    let name = match (pattern.paths(), pattern.endpoint()) {
        ([glob], _) if glob.is_literal() => glob.base().to_owned(),
        (_, Some(endpoint)) => match &endpoint.hosts {
            Hosts::Names(names) => {
                names.as_literal()? + &endpoint.paths.as_ref().map(|paths| paths.literal_prefix()).unwrap_or_default()
            }
            _ => return None,
        },
        _ if matches!(verb, Verb::Call | Verb::Env | Verb::Run) => {
            pattern.written.trim_end_matches([' ', '*']).to_owned()
        }
        _ => return None,
    };
    LENGTHS.contains(&name.len()).then_some(name)
}

fn forms(name: &str) -> Vec<String> {
    let lowered = name.to_lowercase();
    let shorter = lowered.char_indices().map(|(at, c)| [&lowered[..at], &lowered[at + c.len_utf8()..]].concat());
    shorter.chain([lowered.clone()]).collect()
}

impl Names {
    pub fn of(checker: &Checker) -> Self {
        let mut names = HashMap::new();
        let mut by_form: HashMap<(Verb, String), Vec<String>> = HashMap::new();
        for item in checker.restrictions() {
            let verb = item.rule.selector.verbs[0];
            let Some(name) = name(verb, item.pattern) else { continue };
            if names.insert((family(verb), name.clone()), Known::default()).is_none() {
                for form in forms(&name) {
                    by_form.entry((family(verb), form)).or_default().push(name.clone());
                }
            }
        }
        let families: HashSet<Verb> = names.keys().map(|(family, _)| *family).collect();
        let declared: Vec<Pattern> = checker.policy.tools.iter().map(Tool::pattern).collect();
        let granted = checker.grants().map(|grant| (grant.rule.selector.verbs[0], grant.span(), grant.pattern));
        let known = granted.chain(declared.iter().map(|tool| (Verb::Call, tool.span, tool)));
        for (verb, span, pattern) in known.filter(|(verb, ..)| families.contains(&family(*verb))) {
            let Some(name) = name(verb, pattern) else { continue };
            for restricted in forms(&name).into_iter().filter_map(|form| by_form.get(&(family(verb), form))).flatten() {
                let known = names.entry((family(verb), restricted.clone())).or_default();
                known.is_known |= *restricted == name;
                // Numbered names are no typos for one another, and nor are short options.
                let letters = |name: &str| {
                    let words = name.split(' ').filter(|word| word.len() > 3 || !word.starts_with('-'));
                    words.collect::<Vec<_>>().join(" ").replace(|c: char| c.is_ascii_digit(), "")
                };
                if known.meant.is_none()
                    && letters(restricted) != letters(&name)
                    && text::is_one_typo(restricted, &name)
                {
                    known.meant = Some((span, pattern.clone()));
                }
            }
        }
        Self(names)
    }

    /// The granted or declared pattern that a restriction's pattern may be a typo for.
    pub(crate) fn meant_by(&self, item: RulePattern) -> Option<&(Span, Pattern)> {
        let verb = item.rule.selector.verbs[0];
        self.0.get(&(family(verb), name(verb, item.pattern)?)).filter(|known| !known.is_known)?.meant.as_ref()
    }
}

pub fn run(checker: &Checker) {
    conditions::run(checker);
    pasted::run(checker);
    let (names, mut votes) = (Names::of(checker), Votes::new());
    for item in checker.restrictions() {
        let verb = item.rule.selector.verbs[0];
        let mut methods = item.pattern.endpoint().into_iter().flat_map(|endpoint| endpoint.methods.iter().flatten());
        let standard_for = |method: &String| {
            METHODS.iter().find(|known| text::is_one_typo(method, known)).filter(|_| !METHODS.contains(&&**method))
        };
        if let Some((method, meant)) = methods.find_map(|method| Some((method, standard_for(method)?))) {
            let facts = NearMiss::Method { method: method.clone(), meant };
            checker.report_if_unanimous(&mut votes, item, facts.clone(), Finding::new(item.span(), facts));
        }
        if verb.is_file() && item.pattern.written.starts_with("$HOME") {
            let facts = NearMiss::HomeVariable { pattern: item.written() };
            checker.report_if_unanimous(&mut votes, item, facts.clone(), Finding::new(item.span(), facts));
        }
        let Some((span, meant)) = names.meant_by(item) else { continue };
        let looser = item.next_looser();
        let open = checker.model.at_most(&checker.model.view(verb, Some(meant)), Some(meant), looser);
        let missed = Formula::all([
            checker.model.block(item.rule.block),
            Formula::of(&meant.region().without(item.rule.selector.region(verb))),
            open,
        ]);
        if checker.is_possible(item, &missed) {
            let facts = NearMiss::Pattern { pattern: item.written(), meant: meant.written.clone() };
            let witness = checker.witness(verb, &missed, |answer| answer <= looser);
            let finding = Finding::new(item.span(), facts.clone()).related(*span, Role::Names).shown_by(witness);
            checker.report_if_unanimous(&mut votes, item, facts, finding);
        }
    }
}
