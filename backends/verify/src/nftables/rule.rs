//! Reads one rule: the packets that it matches, and its verdict.

use std::collections::{BTreeMap, HashMap};
use std::net::{Ipv4Addr, Ipv6Addr};

use polc_core::ranges::Ranges;

use super::packet::{self, *};
use super::syntax::{Statement, Token};
use crate::bdd::{Bdd, BitVector, Node};

pub(crate) enum RuleVerdict<'t> {
    Accept,
    /// `drop` or `reject`.
    Refuse,
    Return,
    Jump(&'t str),
    Goto(&'t str),
    Continue,
}

pub(crate) struct Set<'t> {
    pub types: Vec<&'t str>,
    pub has_intervals: bool,
    pub elements: &'t [Statement<'t>],
}

pub struct Reader<'r, 't> {
    pub bdd: &'r mut Bdd,
    /// The names of the interfaces. The first is empty, and stands for every interface that nothing names.
    pub interfaces: &'r mut Vec<String>,
    pub sets: HashMap<&'t str, Set<'t>>,
    pub counters: Vec<&'t str>,
    pub lookups: HashMap<(&'t str, Vec<BitVector>), Node>,
}

struct Cursor<'t>(&'t [Token<'t>]);

impl<'t> Cursor<'t> {
    /// Takes these words if they come next.
    fn takes(&mut self, words: &str) -> bool {
        let mut rest = self.0.iter();
        let fits = words.split(' ').all(|word| matches!(rest.next(), Some(Token::Word(next)) if *next == word));
        self.0 = if fits { rest.as_slice() } else { self.0 };
        fits
    }

    fn next(&mut self) -> Option<&'t Token<'t>> {
        self.0.split_off_first()
    }

    fn word(&mut self) -> Option<&'t str> {
        if let Token::Word(word) = self.next()? { Some(word) } else { None }
    }
}

type Equality = (BitVector, u128);
/// The first number and the last.
type Interval = (u128, u128);

/// Each expression with its field, and what a packet must be to have that field.
const SELECTORS: [(&str, BitVector, &[Equality]); 16] = [
    ("ip daddr", IPV4, &[(IS_IPV6, 0)]),
    ("ip6 daddr", IPV6, &[(IS_IPV6, 1)]),
    ("ip6 hoplimit", HOP_LIMIT, &[(IS_IPV6, 1)]),
    ("tcp dport", PORT, &[(PROTOCOL, 6)]),
    ("tcp sport", SOURCE_PORT, &[(PROTOCOL, 6)]),
    ("udp dport", PORT, &[(PROTOCOL, 17)]),
    ("udp sport", SOURCE_PORT, &[(PROTOCOL, 17)]),
    ("icmpv6 type", ICMP_TYPE, &[(IS_IPV6, 1), (PROTOCOL, 58)]),
    ("meta l4proto", PROTOCOL, &[]),
    ("meta skuid", OWNER, &[(HAS_OWNER, 1)]),
    ("ct state", STATE, &[]),
    ("ct direction", IS_REPLY, &[]),
    ("iifname", IN, &[]),
    ("oifname", OUT, &[]),
    ("meta iifname", IN, &[]),
    ("meta oifname", OUT, &[]),
];

fn set_type(field: BitVector) -> Option<&'static str> {
    match field {
        IPV4 => Some("ipv4_addr"),
        IPV6 => Some("ipv6_addr"),
        PORT | SOURCE_PORT => Some("inet_service"),
        _ => None,
    }
}

fn number(field: BitVector, text: &str) -> Option<u128> {
    match field {
        IPV4 => text.parse::<Ipv4Addr>().ok().map(|address| address.to_bits().into()),
        IPV6 => text.parse::<Ipv6Addr>().ok().map(Ipv6Addr::to_bits),
        // These are numbered otherwise in the kernel, and nft reads a leading zero as octal.
        STATE | IS_REPLY => None,
        _ => text.parse().ok().filter(|number| *number <= field.largest() && (text == "0" || !text.starts_with('0'))),
    }
}

impl<'t> Reader<'_, 't> {
    /// `None` if the rule has anything that is not understood.
    pub fn rule(&mut self, statement: &'t Statement<'t>) -> Option<(Node, RuleVerdict<'t>)> {
        let mut cursor = Cursor(&statement.tokens);
        let mut tests = Vec::new();
        let verdict = loop {
            if cursor.0.is_empty() || matches!(cursor.0[0], Token::Word("comment")) || cursor.takes("continue") {
                break RuleVerdict::Continue;
            } else if cursor.takes("accept") {
                break RuleVerdict::Accept;
            } else if cursor.takes("return") {
                break RuleVerdict::Return;
            } else if cursor.takes("jump") {
                break RuleVerdict::Jump(cursor.word()?);
            } else if cursor.takes("goto") {
                break RuleVerdict::Goto(cursor.word()?);
            } else if cursor.takes("reject with tcp reset") {
                // nft adds this test itself.
                tests.push(packet::one_of(self.bdd, PROTOCOL, &["tcp"]));
                break RuleVerdict::Refuse;
            } else if ["drop", "reject with icmpx admin-prohibited", "reject"].iter().any(|words| cursor.takes(words)) {
                break RuleVerdict::Refuse;
            } else if cursor.takes("counter name") {
                self.counters.contains(&cursor.word()?.trim_matches('"')).then_some(())?;
            } else if cursor.takes("tcp flags & rst == rst") || cursor.takes("tcp flags rst / rst") {
                tests.extend([packet::one_of(self.bdd, PROTOCOL, &["tcp"]), self.bdd.is(IS_RESET, 1)]);
            } else if !cursor.takes("counter") {
                self.test(&mut cursor, &mut tests)?;
            }
        };
        if cursor.takes("comment") {
            cursor.word()?;
        }
        cursor.0.is_empty().then(|| (self.bdd.all(&tests), verdict))
    }

    fn test(&mut self, cursor: &mut Cursor<'t>, tests: &mut Vec<Node>) -> Option<()> {
        let mut fields = Vec::new();
        while fields.is_empty() || cursor.takes(".") {
            let (_, field, needs) = SELECTORS.iter().find(|(words, ..)| cursor.takes(words))?;
            tests.extend(needs.iter().map(|(field, number)| self.bdd.is(*field, *number)));
            if *field == IS_REPLY {
                tests.push(packet::is_tracked(self.bdd));
            }
            fields.push(*field);
        }
        let is_negated = cursor.takes("!=");
        // With an operator, a list of states is one number and not a choice.
        let is_choice = !is_negated && !cursor.takes("==") && fields == [STATE];
        let matched = match cursor.next()? {
            Token::Block(elements) => self.elements(&fields, elements, true)?,
            Token::Word(name) if name.starts_with('@') => self.lookup(&name[1..], fields)?,
            Token::Word(first) => {
                let mut each = vec![self.values(fields[0], first)?];
                while is_choice && cursor.takes(",") {
                    each[0] = each[0].union(&self.values(STATE, cursor.word()?)?);
                }
                for field in &fields[1..] {
                    cursor.takes(".").then_some(())?;
                    each.push(self.values(*field, cursor.word()?)?);
                }
                let each: Vec<_> = fields.iter().zip(&each).map(|(field, it)| self.bdd.among(*field, it)).collect();
                self.bdd.all(&each)
            }
        };
        tests.push(if is_negated { self.bdd.not(matched) } else { matched });
        Some(())
    }

    fn lookup(&mut self, name: &'t str, fields: Vec<BitVector>) -> Option<Node> {
        if let Some(known) = self.lookups.get(&(name, fields.clone())) {
            return Some(*known);
        }
        let Set { types, has_intervals, elements } = self.sets.get(name)?;
        fields.iter().map(|field| set_type(*field)).eq(types.iter().copied().map(Some)).then_some(())?;
        let matched = self.elements(&fields, elements, *has_intervals)?;
        self.lookups.insert((name, fields), matched);
        Some(matched)
    }

    /// Elements that differ only in their first field make one part of the BDD.
    fn elements(&mut self, fields: &[BitVector], elements: &[Statement], has_intervals: bool) -> Option<Node> {
        let mut groups: BTreeMap<Vec<Interval>, Vec<Interval>> = BTreeMap::new();
        for element in elements {
            let mut cursor = Cursor(&element.tokens);
            let mut intervals = Vec::new();
            for field in fields {
                (intervals.is_empty() || cursor.takes(".")).then_some(())?;
                intervals.push(
                    self.values(*field, cursor.word()?)?.iter().next().filter(|it| has_intervals || it.0 == it.1)?,
                );
            }
            cursor.0.is_empty().then_some(())?;
            groups.entry(intervals[1..].to_vec()).or_default().push(intervals[0]);
        }
        let mut parts = Vec::new();
        for (rest, firsts) in groups {
            let each =
                [firsts].into_iter().chain(rest.into_iter().map(|interval| vec![interval])).map(Ranges::from_iter);
            let each: Vec<_> = fields.iter().zip(each).map(|(field, it)| self.bdd.among(*field, &it)).collect();
            parts.push(self.bdd.all(&each));
        }
        Some(self.bdd.any(&parts))
    }

    /// A name, a number, a range or a prefix.
    fn values(&mut self, field: BitVector, word: &str) -> Option<Ranges> {
        if matches!(field, IN | OUT) {
            let name = Some(word.trim_matches('"')).filter(|name| !name.is_empty() && !name.contains('*'))?;
            let index = self.interfaces.iter().position(|known| known == name).unwrap_or(self.interfaces.len());
            if index == self.interfaces.len() {
                self.interfaces.push(name.to_owned());
            }
            return (index as u128 <= field.largest()).then(|| Ranges::one(index as u128));
        }
        let (first, last) = match (packet::named(field, word), word.split_once('-'), word.split_once('/')) {
            (Some(number), ..) => (number, number),
            (None, Some((first, last)), _) => (number(field, first)?, number(field, last)?),
            (None, None, Some((network, length))) if matches!(field, IPV4 | IPV6) => {
                let length = number(HOP_LIMIT, length).filter(|length| *length <= field.width.into())?;
                let (network, hosts) =
                    (number(field, network)?, field.largest().checked_shr(length as u32).unwrap_or(0));
                (network & !hosts, network | hosts)
            }
            (None, None, _) => (number(field, word)?, number(field, word)?),
        };
        (first <= last).then(|| Ranges::between(first, last))
    }
}
