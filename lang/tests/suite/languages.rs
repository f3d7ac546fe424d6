//! The operations on regular languages, against the evaluator, the standard library and a regular-expression engine.

use polc_core::pattern::{self, Language, PatternText, Regex, Step, Steps};
use polc_core::policy::Effect;
use polc_core::region::{Field, Region};
use proptest::prelude::*;
use proptest::sample::select;

use crate::{decide, policy, seeded};

#[rustfmt::skip]
const CASE_ATOMS: &[&str] = &[
    "a", "A", "i", "k", "ß", "ǆ", "σ", "ς", "Σ", "İ", "\u{307}", "i\u{307}", "'", " ", ".", "[a-z]", "[^i]", "[σς]", "[^σ]",
    r"\w", r"\p{Lu}",
];
const CASE_CHARACTERS: &[char] =
    &['a', 'A', 'i', 'I', 'İ', 'ı', '\u{307}', 'k', '\u{212a}', 'ẞ', 'ǅ', 'Σ', 'Σ', 'σ', 'ς', '\'', 'ʰ', ' ', '𐐀'];

#[rustfmt::skip]
const LOOKS: &[&str] = &[
    "^", "$", r"\A", r"\z", "(?m:^)", "(?m:$)", "(?mR:^)", "(?mR:$)", r"\b", r"\B", r"\<", r"\>", r"\b{start-half}",
    r"\b{end-half}", r"(?-u:\b)", r"(?-u:\B)", r"(?-u:\<)", r"(?-u:\>)", r"(?-u:\b{start-half})", r"(?-u:\b{end-half})",
];
const LOOK_ATOMS: &[&str] =
    &["a", "é", " ", r"\n", r"\r", ".", "(?s:.)", "(?s:.*)", r"\w", r"\W", "[^a]", "(?-u:[a-z])"];
const LOOK_CHARACTERS: &[char] = &['a', '_', 'é', '\u{307}', ' ', '—', '\n', '\r'];

fn expression(atom: impl Strategy<Value = &'static str> + 'static) -> impl Strategy<Value = String> {
    atom.prop_map(str::to_owned).prop_recursive(3, 10, 3, |inner| {
        prop_oneof![
            2 => prop::collection::vec(inner.clone(), 2..4).prop_map(|parts| parts.concat()),
            1 => (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("(?:{a}|{b})")),
            1 => (inner, select(&["*", "+", "?", "{1,2}"][..])).prop_map(|(a, times)| format!("(?:{a}){times}")),
        ]
    })
}

fn of_expression(source: &str) -> Language {
    Regex::new(source).unwrap().language().unwrap()
}

fn of_glob(glob: &str) -> Language {
    pattern::names(&PatternText::new(glob)).unwrap()
}

/// From a regular expression, from a glob, or with runs that bar a character.
fn language(atoms: &'static [&str], characters: &'static [char]) -> impl Strategy<Value = Language> {
    let token =
        prop_oneof![select(characters).prop_map(String::from), select(&["*", "?", "{a,σ}"][..]).prop_map_into()];
    let step =
        prop_oneof![select(characters).prop_map(Step::Char), prop::option::of(select(characters)).prop_map(Step::Run)];
    prop_oneof![
        2 => expression(select(atoms)).prop_map(|source| of_expression(&source)),
        1 => prop::collection::vec(token, 1..4).prop_map(|tokens| of_glob(&tokens.concat().replace("**", "*"))),
        1 => prop::collection::vec(step, 0..4).prop_map(|steps| Steps::listed(steps).finish()),
    ]
}

fn text(characters: &'static [char], longest: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(characters), 0..=longest).prop_map(String::from_iter)
}

fn all_texts(characters: &[char], longest: usize) -> Vec<String> {
    let longer = |texts: &Vec<String>| {
        Some(texts.iter().flat_map(|text| characters.iter().map(move |c| format!("{text}{c}"))).collect())
    };
    std::iter::successors(Some(vec![String::new()]), longer).take(longest + 1).flatten().collect()
}

/// Holds each method that reads the steps, and the region search, to the oracle.
fn check(language: &Language, texts: &[String], oracle: impl Fn(&str) -> bool) -> Result<(), TestCaseError> {
    let (prefix, suffix) = (language.literal_prefix(), language.literal_suffix());
    let required = Steps::listed(language.steps().to_vec()).required_text();
    let member = Region::texts(Field::Text, language).find().unwrap();
    if let Some(member) = &member {
        prop_assert!(oracle(member.text(Field::Text).unwrap_or_default()), "{member:?}");
        prop_assert!(oracle(&language.example('q')), "the example {:?}", language.example('q'));
    }
    for text in texts {
        let expected = oracle(text);
        prop_assert_eq!(language.matches(text), expected, "{:?}", text);
        let mut states = language.start();
        for c in text.chars() {
            prop_assert_ne!(language.decided(&states), Some(!expected), "{:?}", text);
            states = language.step(&states, c);
        }
        prop_assert_eq!(language.accepts(&states), expected, "{:?}", text);
        if expected {
            prop_assert!(member.is_some());
            prop_assert!(text.starts_with(&prefix) && text.ends_with(&suffix) && text.contains(&required), "{text:?}");
            prop_assert!(language.as_literal().is_none_or(|literal| literal == *text), "{text:?}");
        }
    }
    Ok(())
}

#[test]
fn a_lowercase_preimage_agrees_with_to_lowercase() {
    let short = all_texts(CASE_CHARACTERS, 2);
    let cases = (language(CASE_ATOMS, CASE_CHARACTERS), prop::collection::vec(text(CASE_CHARACTERS, 6), 100));
    let agrees = |(language, long): (Language, Vec<String>)| {
        let texts = [&short[..], &long].concat();
        check(&language.lowercase_preimage().unwrap(), &texts, |text| language.matches(&text.to_lowercase()))
    };
    seeded(300).run(&cases, agrees).unwrap();
}

#[test]
fn the_form_of_a_sigma_depends_on_both_sides() {
    let texts = all_texts(&['Σ', 'A', 'İ', '\'', 'ʰ', ' '], 5);
    for language in ["*ς", "*σ", "*ς*", "*σ?*", "*ς?*", "?σς*", "*σσ*", "*[!σ]"].map(of_glob) {
        check(&language.lowercase_preimage().unwrap(), &texts, |text| language.matches(&text.to_lowercase())).unwrap();
    }
}

/// The tables are built from only some planes, which a new version of Unicode could outgrow.
#[test]
fn no_character_is_missing_from_the_tables_of_case() {
    let (mut lowered, mut kept) = (Vec::new(), Vec::new());
    for c in '\0'..=char::MAX {
        if c.to_lowercase().eq([c]) { &mut kept } else { &mut lowered }.push(c);
    }
    for c in lowered {
        let preimage = Language::literal(&c.to_lowercase().to_string()).lowercase_preimage().unwrap();
        assert!(preimage.matches(&c.to_string()), "{c:?}");
    }
    let final_sigma = of_glob("*ς").lowercase_preimage().unwrap();
    for text in kept.iter().map(|c| format!("a{c}Σ")) {
        assert_eq!(final_sigma.matches(&text), text.to_lowercase().ends_with('ς'), "{text:?}");
    }
}

#[test]
fn assertions_agree_with_the_engine() {
    let short = all_texts(LOOK_CHARACTERS, 3);
    let agrees = |(source, long): (String, Vec<String>)| {
        let regex = Regex::new(&source).unwrap();
        check(&regex.language().unwrap(), &[&short[..], &long].concat(), |text| regex.is_match(text))
    };
    for look in LOOKS {
        for source in [format!("(?s).?{look}.?"), format!("(?s).{look}.*"), format!("(?s).*{look}.")] {
            agrees((source.clone(), Vec::new())).expect(&source);
        }
    }
    let source = expression(prop_oneof![2 => select(LOOKS), 3 => select(LOOK_ATOMS)]);
    seeded(300).run(&(source, prop::collection::vec(text(LOOK_CHARACTERS, 7), 50)), agrees).unwrap();
}

#[test]
fn a_length_counts_characters() {
    let texts = all_texts(&['\0', 'é', char::MAX], 5);
    for (least, most) in (0..5).flat_map(|least| (0..5).map(Some).chain([None]).map(move |most| (least, most))) {
        let fits = |text: &str| (least..=most.unwrap_or(usize::MAX)).contains(&text.chars().count());
        check(&Language::of_length(least, most), &texts, fits).unwrap();
    }
}

#[test]
fn the_search_walks_long_lengths_in_linear_steps() {
    let lengths = |least, most| Region::texts(Field::Text, &Language::of_length(least, most));
    let longer = lengths(0, Some(10_000)).without(&lengths(0, Some(9_999))).find_within(500_000).unwrap().unwrap();
    assert_eq!(longer.text(Field::Text).unwrap().chars().count(), 10_000);
    assert_eq!(lengths(10_000, None).without(&lengths(9_999, None)).find_within(500_000).unwrap(), None);
}

#[test]
fn quotients_agree_with_concatenation() {
    const CHARACTERS: &[char] = &['a', 'é', '/'];
    let texts = all_texts(CHARACTERS, 4);
    let language = language(&["a", "é", "/", "aé", ".", "[^a]", r"\b"], CHARACTERS);
    let agrees = |(language, prefix, suffix): (Language, String, String)| {
        let (after, before) = (language.after_prefix(&prefix), language.before_suffix(&suffix));
        check(&after, &texts, |text| language.matches(&format!("{prefix}{text}")))?;
        check(&before, &texts, |text| language.matches(&format!("{text}{suffix}")))?;
        check(&after.before_suffix(&suffix), &texts, |text| language.matches(&format!("{prefix}{text}{suffix}")))
    };
    seeded(1_000).run(&(language, text(CHARACTERS, 2), text(CHARACTERS, 2)), agrees).unwrap();
}

#[test]
fn plain_patterns_stay_plain() {
    assert_eq!(of_glob("abc").after_prefix("a").before_suffix("c"), of_glob("b"));
    assert_eq!(of_glob("ab*").after_prefix("a"), of_glob("b*"));
    assert_eq!(of_glob("*-1*").lowercase_preimage(), Some(of_glob("*-1*")));
    assert_eq!(of_expression(r"\bab\b"), of_glob("ab"));
}

#[test]
fn lower_and_len_mean_what_they_do_to_the_evaluator() {
    let lowered = |language: Language| language.lowercase_preimage().unwrap();
    let conditions = [
        (r#"lower(args.s) like "*{ς,k}""#, lowered(of_glob("*{ς,k}"))),
        (r#"lower(args.s) matches ".*\\bi\\B.*""#, lowered(of_expression(r".*\bi\B.*"))),
        ("len(args.s) >= 2, len(args.s) <= 3", Language::of_length(2, Some(3))),
        ("len(lower(args.s)) == 2", lowered(Language::of_length(2, Some(2)))),
    ];
    for (condition, language) in conditions {
        let policy = policy(&format!("tool t(s: string)\nallow call t if {condition}"));
        let agrees = |text: String| {
            let answer = decide(&policy, &format!("call t {}", serde_json::json!({ "s": text })));
            prop_assert_eq!(language.matches(&text), answer.effect == Effect::Allow, "{}", condition);
            Ok(())
        };
        seeded(1_000).run(&text(CASE_CHARACTERS, 4), agrees).unwrap();
    }
}
