//! Translates prefix rules into `run` rules. A restriction of the language also matches past wrappers and options, and
//! a prefix does not. So each restriction has an `except` for the commands in which some word differs from the
//! pattern's.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_core::pattern;
use polc_core::policy::{Effect, EntryKind, Loss, Meaning, Verb};
use polc_syntax::build::{self, select};
use polc_syntax::text::quote;

use super::approvals::Approvals;
use super::rules::{Decision, PrefixRule, Rules, file_name};
use crate::layers::Layer;
use crate::quoting::quoted;
use crate::selectors::{any_program, with_reason};

/// A longer pattern gets no exceptions, since their size is quadratic in a word's length.
const MAX_EXACT_LENGTH: usize = 1_000;
const MAX_GROUP_LENGTH: usize = 2_000;

pub fn translate(layers: &mut [Layer], rules: &Rules, approvals: &Approvals) -> Option<()> {
    let mut by_name: HashMap<&str, Vec<(&str, &PrefixRule)>> = HashMap::new();
    for rule in &rules.prefixes {
        for program in &rule.words[0] {
            by_name.entry(file_name(program)).or_default().push((program, rule));
        }
    }
    for rule in &rules.prefixes {
        let mut is_overruled = true;
        for program in &rule.words[0] {
            let related = &by_name[file_name(program)];
            rule.location
                .reader(layers)
                .spend(related.len() + rule.words.iter().map(BTreeSet::len).sum::<usize>(), rule.location.node)?;
            let overrules = |(other_program, other): &(&str, &PrefixRule)| {
                other_program == program && other.decision > rule.decision && covers(other, rule)
            };
            if !related.iter().any(overrules) {
                is_overruled = false;
                translate_for(layers, rules, (program, rule), related, approvals);
            } else if rule.decision == Decision::Allow {
                // The description is the one that the rule has when in force, so that a diff reports only the stricter
                // rule.
                let what = unsandboxed(&describe(rules, program, rule));
                rule.location.reader(layers).with_meaning(meaning(program, rule), |reader| {
                    reader.record_grant(rule.location.node, Verb::Run, what, &[]);
                });
            }
        }
        if is_overruled {
            let message = format!("this `{}` has no effect: a stricter rule matches all its commands", rule.decision);
            rule.location.ineffective(
                layers,
                message,
                "the strictest match wins, however short its pattern; narrow that one",
            );
        }
    }
    Some(())
}

fn describe(rules: &Rules, program: &str, rule: &PrefixRule) -> String {
    let words = std::iter::once(quote(program)).chain(rule.words[1..].iter().map(quoted_set));
    let only_at = rules.executables.get(program).map(|paths| format!(" at {}", quoted_set(paths))).unwrap_or_default();
    format!("[{}]{only_at}", words.collect::<Vec<_>>().join(", "))
}

fn unsandboxed(prefix: &str) -> String {
    format!("that commands which start {prefix} run outside the sandbox, unasked")
}

/// What an `allow` rule does for one of its programs.
fn meaning(program: &str, rule: &PrefixRule) -> Meaning {
    let word = |alternatives: &BTreeSet<&str>| Vec::from_iter(alternatives.iter().copied()).join("|");
    let prefix =
        std::iter::once(program.to_owned()).chain(rule.words[1..].iter().map(word)).collect::<Vec<_>>().join(" ");
    let commands = command_pattern(program, rule).and_then(|pattern| polc_core::pattern::commands(&pattern).ok());
    let risk = commands.and_then(|commands| Some(crate::commands::powers(&commands).next()?.0.risk()));
    let action = format!("runs {} without asking, outside the sandbox", quote(&format!("{prefix} *")));
    Meaning::new(EntryKind::Grant, format!("the command {}", quote(&prefix)), action).with_risk(risk)
}

fn covers(wide: &PrefixRule, narrow: &PrefixRule) -> bool {
    wide.words.len() <= narrow.words.len()
        && wide.words.iter().zip(&narrow.words).skip(1).all(|(wide, narrow)| narrow.is_subset(wide))
}

fn translate_for(
    layers: &mut [Layer],
    rules: &Rules,
    (program, rule): (&str, &PrefixRule),
    related: &[(&str, &PrefixRule)],
    approvals: &Approvals,
) {
    let (location, command_pattern) = (rule.location, command_pattern(program, rule));
    let paths = rules.executables.get(program);
    let justified = |effect, selector| with_reason(build::rule(effect, selector), rule.justification);
    let describe = || describe(rules, program, rule);
    if rule.decision == Decision::Allow {
        // The grant is implied, since the checks would report it as redundant beside the grant of every command.
        if let Some(pattern) = command_pattern {
            location.imply(layers, justified(Effect::Allow, select(&[Verb::Run], [pattern])));
        }
        return location.reader(layers).with_meaning(meaning(program, rule), |reader| {
            reader.unmodelled_grant(location.node, Verb::Run, unsandboxed(&describe()), &any_program());
        });
    }
    let Some(pattern) = command_pattern else {
        let what = format!("the decision `{}` for commands that start {}", rule.decision, describe());
        return location.unmodelled(layers, Verb::Run, Loss::Restriction, what);
    };
    let length = pattern.len() + paths.into_iter().flatten().map(|path| path.len()).sum::<usize>();
    let mut exceptions = Vec::new();
    if length <= MAX_EXACT_LENGTH {
        exceptions = other_words(program, paths, &rule.words[1..]);
    } else {
        let what = format!("that only commands which start exactly {} are `{}`", describe(), rule.decision);
        location.unmodelled(layers, Verb::Run, Loss::Grant, what);
    }
    // Codex goes by a program's name only if no rule for its path matches.
    let by_path = related
        .iter()
        .filter(|(path, other)| !program.contains('/') && *path != program && other.decision < rule.decision);
    exceptions.extend(by_path.filter_map(|(path, other)| self::command_pattern(path, other)));
    let effect = if rule.decision == Decision::Prompt && approvals.asks_for_rules { Effect::Ask } else { Effect::Deny };
    // Codex sees no command in a script with a redirection or a substitution, nor behind `xargs` or `eval`.
    let what = "that Codex applies its rules only to the commands of a script that is made of plain words".to_owned();
    let commands = select(&[Verb::Run], [pattern]);
    location.possible_grant(layers, what, std::slice::from_ref(&commands));
    location.translate(layers, justified(effect, commands.except(exceptions)));
}

fn quoted_set(words: &BTreeSet<&str>) -> String {
    if words.len() == 1 { quoted(words) } else { format!("[{}]", quoted(words)) }
}

/// The rule's pattern, if the language can write it.
fn command_pattern(program: &str, rule: &PrefixRule) -> Option<String> {
    let words =
        rule.words[1..].iter().map(|words| either(&words.iter().map(|word| escape(word)).collect::<Vec<_>>()) + " ");
    let pattern = format!("{} {}**", escape(program), words.collect::<String>());
    let has_empty_word = program.is_empty() || rule.words[1..].iter().any(|words| words.contains(""));
    (!has_empty_word && pattern::commands(&pattern).is_ok()).then_some(pattern)
}

fn escape(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./=:@+%~".contains(c);
    word.chars().flat_map(|c| (!is_plain(c)).then_some('\\').into_iter().chain([c])).collect()
}

fn either(alternatives: &[String]) -> String {
    if let [only] = alternatives { only.clone() } else { format!("{{{}}}", alternatives.join(",")) }
}

fn none_of(characters: impl IntoIterator<Item = char>) -> String {
    let member = |c: char| if c == '-' { r"\-".to_owned() } else { escape(&c.to_string()) };
    format!("[!{}]", characters.into_iter().map(member).collect::<String>())
}

/// Patterns for the commands that a restriction would match and the prefix does not.
fn other_words(program: &str, paths: Option<&BTreeSet<&str>>, rest: &[BTreeSet<&str>]) -> Vec<String> {
    let mut first = match paths {
        None if !program.contains('/') => other_programs(program),
        _ => all_but(paths.into_iter().flatten().copied().chain([program]), ""),
    };
    // A wildcard in a first word does not match the `=` of an assignment.
    if !program.contains('=') {
        first.push("*=*".to_owned());
    }
    let mut positions = vec![first];
    let mut follows_option = false;
    for words in rest {
        let has_option = words.iter().any(|word| word.starts_with(['-', '+']));
        let others = |start| all_but(words.iter().copied(), start);
        // Only an option can come between two words, and any word can be its value.
        positions.push(match (follows_option, has_option) {
            (true, _) => others(""),
            (false, true) => [others("-"), others("+")].concat(),
            (false, false) => vec!["[-+]*".to_owned()],
        });
        follows_option |= has_option;
    }
    let mut patterns = Vec::new();
    for (position, alternatives) in positions.iter().enumerate() {
        let longest = alternatives.iter().map(String::len).max().unwrap_or(0);
        let groups = alternatives.chunks((MAX_GROUP_LENGTH / (longest + 1)).max(1));
        patterns.extend(groups.map(|group| format!("{}{} **", "* ".repeat(position), either(group))));
    }
    patterns
}

/// The words that are not this program in any directory.
fn other_programs(name: &str) -> Vec<String> {
    let path = format!("/{name}");
    let ending = |(at, c): (usize, char)| {
        let after = escape(&path[at + c.len_utf8()..]);
        let shorter = (at > 0 && !after.is_empty()).then(|| after.clone());
        [format!("*{}{after}", none_of([c]))].into_iter().chain(shorter)
    };
    path.char_indices().rev().flat_map(ending).collect()
}

/// Patterns for the words that begin with `start` and are not among `words`: the complement of a trie.
fn all_but<'w>(words: impl Iterator<Item = &'w str>, start: &'w str) -> Vec<String> {
    // For each prefix of a word: whether the prefix is a whole word, and the characters that can follow it.
    let mut starts: BTreeMap<&str, (bool, BTreeSet<char>)> = BTreeMap::new();
    for word in words.filter(|word| word.starts_with(start)) {
        for (at, c) in word.char_indices().skip(start.len()) {
            starts.entry(&word[..at]).or_default().1.insert(c);
        }
        starts.entry(word).or_default().0 = true;
    }
    if starts.is_empty() {
        return vec![format!("{start}*")];
    }
    let mut others = Vec::new();
    for (start, (is_word, next)) in starts {
        if !is_word && !start.is_empty() {
            others.push(escape(start));
        }
        others.push(format!("{}{}*", escape(start), if next.is_empty() { "?".to_owned() } else { none_of(next) }));
    }
    others
}
