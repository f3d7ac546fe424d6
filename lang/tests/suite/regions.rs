//! Patterns against a regular-expression engine, and the search against brute force.

use polc_core::linux::CAPABILITIES;
use polc_core::logic::Logic;
use polc_core::pattern::path::{Anchors, PathGlob};
use polc_core::pattern::{PatternText, address};
use polc_core::policy::Verb;
use polc_core::ranges::Ranges;
use polc_core::region::{Field, OverBudget, Point, Region};
use polc_core::request::Request;
use proptest::prelude::*;
use proptest::sample::select;
use regex_automata::meta::Regex;

use crate::{decide, policy, seeded};

/// A part of a path pattern, and the same as a regular expression.
const PARTS: &[(&str, &str)] = &[
    ("/a", "/a"),
    ("/ab", "/ab"),
    ("/*", "/[^/]*"),
    ("/a*", "/a[^/]*"),
    ("/*b", "/[^/]*b"),
    ("/?", "/[^/]"),
    ("/[!a]", "/[^/a]"),
    ("/[a-b]?", "/[ab][^/]"),
    ("/{a,b/c}", "/(a|b/c)"),
    ("/**", "(/[^/]+)*"),
];

fn pattern() -> impl Strategy<Value = (String, String)> {
    prop::collection::vec(select(PARTS), 1..4).prop_map(|parts| parts.into_iter().unzip())
}

fn region(glob: &str) -> Region {
    Region::paths(
        &PathGlob::parse(&PatternText::new(glob), &Anchors { workspace: "/w".into(), home: "/h".into() }).unwrap(),
    )
}

fn paths() -> Vec<Point> {
    let deeper = |paths: &Vec<String>| {
        Some(paths.iter().flat_map(|path| ["a", "b", "c", "ab", "bc"].map(|name| format!("{path}/{name}"))).collect())
    };
    std::iter::successors(Some(vec![String::new()]), deeper)
        .take(4)
        .flatten()
        .map(|path| Point::default().with_text(Field::Path, &path))
        .collect()
}

fn formula(atom: impl Strategy<Value = Region> + 'static) -> impl Strategy<Value = Region> {
    atom.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            (inner.clone(), inner.clone()).prop_map(|(a, b)| a.without(&b)),
            prop::collection::vec(inner.clone(), 2..4).prop_map(Logic::all),
            prop::collection::vec(inner, 2..3).prop_map(Logic::any),
        ]
    })
}

fn search_agrees(formulas: impl Strategy<Value = Region>, points: &[Point]) {
    let empty = std::cell::Cell::new(0);
    seeded(300)
        .run(&formulas, |region| {
            prop_assert_eq!(region.has_member(), region.find().map(|found| found.is_some()));
            match region.find().unwrap() {
                Some(found) => prop_assert!(region.contains(&found)),
                None => {
                    prop_assert_eq!(points.iter().find(|point| region.contains(point)), None);
                    empty.set(empty.get() + 1);
                }
            }
            Ok(())
        })
        .unwrap();
    assert!(empty.get() > 0, "some regions must be empty");
}

#[test]
fn path_patterns_match_as_regular_expressions_do() {
    let paths = paths();
    seeded(200)
        .run(&pattern(), |(glob, expression)| {
            let (region, regex) = (region(&glob), Regex::new(&format!("^{expression}(/.*)?$")).unwrap());
            for path in &paths {
                prop_assert_eq!(region.contains(path), regex.is_match(path.text(Field::Path).unwrap()), "{:?}", path);
            }
            Ok(())
        })
        .unwrap();
}

#[test]
fn the_search_finds_a_path_whenever_there_is_one() {
    search_agrees(formula(pattern().prop_map(|(glob, _)| region(&glob))), &paths());
}

#[test]
fn the_search_finds_arguments_whenever_there_are_some() {
    let test = (0..2_u8, 1..16_u64, 0..16_u128, 0..4_u128);
    let atom = test.prop_map(|(argument, mask, first, more)| {
        Region::argument(argument, mask, Ranges::between(first, first + more))
    });
    let point = |bits: u8| {
        Point::default().with_number(Field::Argument(0), bits & 15).with_number(Field::Argument(1), bits >> 4)
    };
    search_agrees(formula(atom), &Vec::from_iter((0..=255).map(point)));
}

#[test]
fn the_search_finds_a_command_among_many_patterns_whenever_there_is_one() {
    let patterns = ["a **", "b **", "a b **", "* a", "** c", "* * *", "c", "a c **", "** b **", "b a"];
    let atom = select(
        patterns.map(|text| Region::texts(Field::Command, &polc_core::pattern::commands(text).unwrap())).to_vec(),
    );
    let many = prop::collection::vec((formula(atom), any::<bool>()), 3..6).prop_map(|parts| {
        Region::all(parts.into_iter().map(|(part, holds)| if holds { part } else { part.negated() }))
    });
    let longer = |lines: &Vec<String>| {
        Some(lines.iter().flat_map(|line| ["a", "b", "c", "d"].map(|word| format!("{line}\0{word}"))).collect())
    };
    let lines = std::iter::successors(Some(vec![String::new()]), longer).skip(1).take(4).flatten();
    search_agrees(many, &Vec::from_iter(lines.map(|line| Point::default().with_text(Field::Command, &line))));
}

#[test]
fn a_witness_reads_back_as_a_request_that_gets_the_same_answer() {
    for (verb, selector) in [
        (Verb::Read, r#"read "./a/*/[!a-z]\"" except "**/A*""#),
        (Verb::Connect, r#"connect "*.a.example:8000-9000" at "10.0.0.0/8" from "/usr/bin/*""#),
        (Verb::Connect, r#"connect "[2001:db8::/32]:*" except "**:1-500""#),
        (Verb::Http, r#"http PUT "http://**.a.example/v?/**" except "http://*.a.example""#),
        (Verb::Udp, r#"udp "192.0.2.0/24:53""#),
        (Verb::Syscall, "syscall @all except @default"),
        (Verb::Call, r#"call "mcp *""#),
        (Verb::Run, r#"run "git 'a b' * **" except "git * a""#),
    ] {
        let policy = policy(&format!("allow {selector}"));
        let witness = Request::from_point(
            verb,
            &policy.rules[polc_core::policy::RuleId::from(0)].selector.region(verb).find().unwrap().unwrap(),
        )
        .to_string();
        assert_eq!(decide(&policy, &witness).effect, polc_core::policy::Effect::Allow, "{selector}: {witness}");
    }
}

/// Every string of at most `length` of these characters, shortest first.
fn strings(characters: &'static str, length: usize) -> Vec<String> {
    let longer = |texts: &Vec<String>| {
        Some(texts.iter().flat_map(|text| characters.chars().map(move |c| format!("{text}{c}"))).collect())
    };
    std::iter::successors(Some(vec![String::new()]), longer).take(length + 1).flatten().collect()
}

fn within(field: Field, first: u128, last: u128) -> Region {
    Region::numbers(field, Ranges::between(first, last))
}

fn like(field: Field, glob: &str) -> Region {
    Region::texts(field, &polc_core::pattern::names(&PatternText::new(glob)).unwrap())
}

#[test]
fn the_search_finds_a_shortest_text() {
    let globs = ["", "a", "a*", "*b", "*a*", "?", "??*", "[!a]*", "*[a-b]", "[b-é]?", "{a,é}b", "*[!a-é]"];
    let points = Vec::from_iter(strings("abcé!", 3).iter().map(|text| Point::default().with_text(Field::Text, text)));
    let length = |point: &Point| point.text(Field::Text).unwrap_or_default().chars().count();
    let formulas = formula(select(globs.map(|glob| like(Field::Text, glob)).to_vec()));
    let is_shortest = |region: Region| {
        let found = region.find().unwrap();
        prop_assert!(found.iter().all(|found| region.contains(found)));
        let shortest = points.iter().find(|point| region.contains(point)).map(length);
        prop_assert!(shortest.is_none() || found.as_ref().map(length) <= shortest && found.is_some(), "{:?}", found);
        Ok(())
    };
    seeded(200).run(&formulas, is_shortest).unwrap();
}

#[test]
fn the_search_settles_several_fields_together() {
    let atoms = vec![
        within(Field::Port, 0, 1),
        within(Field::Port, 2, 443),
        within(Field::Port, 443, 70_000),
        within(Field::Scheme, 0, 0),
        within(Field::Scheme, 1, 1),
        within(Field::Case, 1, 2),
        within(Field::Case, 2, u128::MAX),
        Region::argument(0, 1, Ranges::one(1)),
        like(Field::Name, "a*"),
        like(Field::Text, "a*"),
        like(Field::Text, "?"),
    ];
    let mut points = vec![Point::default()];
    for (field, numbers) in [
        (Field::Port, &[1_u128, 2, 443, 444][..]),
        (Field::Scheme, &[0, 1]),
        (Field::Case, &[0, 1, 2, 3]),
        (Field::Argument(0), &[0, 1]),
    ] {
        points = points.iter().flat_map(|it| numbers.iter().map(|n| it.clone().with_number(field, *n))).collect();
    }
    for (field, texts) in [(Field::Name, &["a", "b"][..]), (Field::Text, &["", "a", "b", "aa"])] {
        points = points.iter().flat_map(|it| texts.iter().map(|text| it.clone().with_text(field, text))).collect();
    }
    search_agrees(formula(select(atoms)), &points);
}

#[test]
fn what_a_point_knows_is_taken_out_of_a_region() {
    let (port, path) = (within(Field::Port, 80, 80), Region::tree("/a"));
    let both = port.and(&path);
    assert_eq!(both.given(&Point::default()), both);
    assert_eq!(both.given(&Point::default().with_number(Field::Port, 80_u8)), path);
    assert_eq!(both.given(&Point::default().with_text(Field::Path, "/a/b")), port);
    assert_eq!(both.given(&Point::default().with_text(Field::Path, "/ab")), Region::FALSE);
}

#[test]
fn the_search_offers_only_what_a_request_can_hold() {
    let (capabilities, copy_of_port) = (CAPABILITIES.len() as u128, Field::Extra(0, &Field::Port));
    for (field, last) in [(Field::Capability, capabilities - 1), (Field::Scheme, 1), (copy_of_port, 65_535)] {
        assert_eq!(within(field, last, u128::MAX).find().unwrap().unwrap().number(field), Some(last));
        assert_eq!(within(field, last + 1, u128::MAX).find(), Ok(None));
    }
    for (field, glob) in [(Field::Path, "*/../*"), (Field::Host, "*..*"), (Field::Host, "*.1"), (Field::Method, "*a*")]
    {
        assert_eq!(like(field, glob).has_member(), Ok(false), "{glob}");
    }
}

#[test]
fn a_witness_is_the_plainest_member() {
    let text = |region: Region| region.find().unwrap().unwrap().text(Field::Text).unwrap().to_owned();
    for (glob, plainest) in [
        ("?x", "ax"),
        ("[!a-y]", "z"),
        ("[!a-zA-Z]", "0"),
        ("[\u{1}-,]", "!"),
        ("[\u{1}\u{2}~]", "~"),
        ("{\u{1},é,~}", "~"),
        ("[\u{1}- ]", "\u{1}"),
        ("[é-ü]", "é"),
    ] {
        assert_eq!(text(like(Field::Text, glob)), plainest, "{glob}");
    }
    assert_eq!(text(like(Field::Text, "?").without(&like(Field::Text, "{a,b}"))), "c");

    let number = |field, region: Region| region.find().unwrap().unwrap().number(field).unwrap();
    assert_eq!(number(Field::Port, within(Field::Port, 1, 1_000)), 443);
    for (ranges, plainest) in [
        (["10.0.0.0/8", "192.0.2.0/24", "2001:db8::/32"], "192.0.2.0"),
        (["::2", "10.0.0.0/8", "2001:db8::/32"], "2001:db8::"),
        (["::2", "10.0.0.0/8", "fd00::/8"], "10.0.0.0"),
    ] {
        let addresses = Region::numbers(Field::Address, ranges.into_iter().filter_map(address::parse_range).collect());
        assert_eq!(address::from_number(number(Field::Address, addresses)).to_string(), plainest);
    }
    let (top, low) =
        (Region::argument(0, 1 << 63, Ranges::one(1 << 63)), Region::argument(0, 6, Ranges::between(3, 9)));
    assert_eq!(number(Field::Argument(0), top.and(&low)), 1 << 63 | 4);
}

fn ports(count: u128) -> impl Iterator<Item = Region> {
    (1..=count).map(|n| within(Field::Port, 2 * n, 2 * n))
}

#[test]
fn a_search_that_gives_up_does_not_call_the_region_empty() {
    let past = |count| {
        Region::all([within(Field::Port, 60_000, 60_000)].into_iter().chain(ports(count).map(|it| it.negated())))
    };
    assert_eq!(past(50).has_member(), Ok(true));
    assert_eq!(past(4_000).find(), Err(OverBudget));
    assert_eq!(past(4_000).has_member(), Err(OverBudget));
    assert!(OverBudget.to_string().contains("limit"));
}

#[test]
fn thousands_of_alternatives_do_not_hide_a_contradiction_beside_them() {
    let (wide, a) = (Region::any(ports(4_000)), like(Field::Text, "a*"));
    assert_eq!(Region::all([wide.clone(), a.clone(), like(Field::Text, "b*").or(&a.negated())]).find(), Ok(None));
    assert_eq!(wide.and(&a).find().unwrap().unwrap().number(Field::Port), Some(2));
}

/// Each pattern doubles the states of a plain product of automata, and each flag the values of an argument.
#[test]
fn patterns_and_flags_do_not_multiply() {
    let hidden = Region::any(('a'..='z').map(|name| region(&format!("/**/{name}"))));
    assert_eq!(region("/**/z/*").without(&hidden).find(), Ok(None));
    let flag = |bit: u32| Region::argument(0, 1 << bit, Ranges::one(1 << bit));
    assert_eq!(Region::all([Region::any((1..60).map(flag)), flag(0), flag(0).negated()]).find(), Ok(None));
}
