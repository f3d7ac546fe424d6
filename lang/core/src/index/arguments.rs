//! The argument index: tells the many rules on one tool apart by the texts or numbers that each requires of one
//! argument.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_syntax::value::Value;

use crate::pattern::Language;
use crate::policy::{Comparison, Expr, LiteralKind, Pattern, PatternKind, Policy, Rule, TextPattern, Verb};

/// Up to this many rules on one tool are all tried, so that a refusal can name each grant that came close.
const FEW: usize = 16;

/// For each tool that has many rules, the argument whose start or end tells the most of them apart. The keys that it
/// gives continue the tool's own key in an [`super::Index`].
pub struct ArgumentIndex(HashMap<String, IndexedArgument>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct IndexedArgument {
    argument: String,
    is_from_end: bool,
}

impl ArgumentIndex {
    pub fn of(policy: &Policy) -> Self {
        let mut rules: HashMap<String, Vec<&Rule>> = HashMap::new();
        for rule in policy.rules.iter().filter(|rule| rule.selector.verbs == [Verb::Call] && rule.condition.is_some()) {
            rule.selector
                .patterns
                .iter()
                .filter_map(tool_of)
                .for_each(|tool| rules.entry(tool).or_default().push(rule));
        }
        let finest = |(tool, rules): (String, Vec<&Rule>)| {
            let mut keys: BTreeMap<IndexedArgument, BTreeSet<Vec<Vec<u8>>>> = BTreeMap::new();
            for (argument, texts) in rules.into_iter().flat_map(required_texts) {
                for discriminator in
                    [false, true].map(|is_from_end| IndexedArgument { argument: argument.to_owned(), is_from_end })
                {
                    let of_rule = discriminator.keys_of_texts(&tool, &texts);
                    keys.entry(discriminator).or_default().insert(of_rule);
                }
            }
            Some((tool, keys.into_iter().max_by_key(|(_, keys)| keys.len())?.0))
        };
        Self(rules.into_iter().filter(|(_, rules)| rules.len() > FEW).filter_map(finest).collect())
    }

    /// The keys under which an index stores a pattern for the requests of a verb. Only a rule's pattern gets argument
    /// keys.
    pub fn keys(&self, rule: Option<&Rule>, pattern: &Pattern, verb: Verb) -> Vec<Vec<u8>> {
        rule.and_then(|rule| self.keys_of_rule(rule, pattern)).unwrap_or_else(|| super::keys(pattern, verb))
    }

    /// Two rules on a tool hold for one call only if a key of one starts with a key of the other.
    fn keys_of_rule(&self, rule: &Rule, pattern: &Pattern) -> Option<Vec<Vec<u8>>> {
        let tool = (!self.0.is_empty() && rule.selector.verbs == [Verb::Call]).then(|| tool_of(pattern))??;
        let discriminator = self.0.get(&tool)?;
        required_texts(rule)
            .find(|(argument, _)| *argument == discriminator.argument)
            .map(|(_, texts)| discriminator.keys_of_texts(&tool, &texts))
    }

    /// A rule with keys holds for the call only if the call's key starts with one of them. A call without such a text or
    /// number does not fit its declaration.
    pub fn key_of_call(&self, tool: &str, arguments: &Value) -> Option<Vec<u8>> {
        let discriminator = self.0.get(tool)?;
        let text = text_of(arguments.field(&discriminator.argument)?)?;
        Some(discriminator.key(tool, &text, true))
    }
}

impl IndexedArgument {
    fn keys_of_texts(&self, tool: &str, alternatives: &[Language]) -> Vec<Vec<u8>> {
        let key = |texts: &Language| {
            let shared = if self.is_from_end { texts.literal_suffix() } else { texts.literal_prefix() };
            self.key(tool, &shared, texts.is_literal())
        };
        alternatives.iter().map(key).collect()
    }

    fn key(&self, tool: &str, text: &str, is_whole: bool) -> Vec<u8> {
        let mut key = [tool, "\0", text].concat().into_bytes();
        if self.is_from_end {
            key[tool.len() + 1..].reverse();
        }
        // No text has this byte.
        key.extend(is_whole.then_some(0xff));
        key
    }
}

fn tool_of(pattern: &Pattern) -> Option<String> {
    if let PatternKind::Texts(_, names) = &pattern.kind { names.as_literal() } else { None }
}

/// The text that a value is indexed by. Equal numbers are displayed alike.
fn text_of(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::Text(text) => Some(Cow::Borrowed(text)),
        Value::Number(number) => Some(Cow::Owned(number.to_string())),
        _ => None,
    }
}

/// Each argument whose [`text_of`] must be in one of some sets, or else the condition is false whatever its other
/// literals are.
fn required_texts(rule: &Rule) -> impl Iterator<Item = (&str, Vec<Language>)> {
    let typed = rule.condition.iter().flat_map(|it| it.uses.typed_tests.iter().map(|index| &it.literals[*index]));
    let literals = |values: &[Value]| values.iter().map(|value| Some(Language::literal(&text_of(value)?))).collect();
    typed.filter_map(move |literal| {
        literal.tested_argument().zip(match &literal.kind {
            LiteralKind::Text(_, TextPattern::Like(texts)) => Some(vec![texts.clone()]),
            LiteralKind::Compare(_, Comparison::Equal, Expr::Constant(value)) => literals(std::slice::from_ref(value)),
            // A rule without any key would not be found even beside itself.
            LiteralKind::In(_, Expr::Constant(Value::List(items))) if !items.is_empty() => literals(items),
            _ => None,
        })
    })
}
