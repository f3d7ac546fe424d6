//! Works out which packets a ruleset accepts. The first verdict in a chain stands, and a packet
//! must pass every chain on its hook.

use std::collections::{BTreeMap, HashMap};

use super::error::{MAX_JUMPS, RulesetError};
use super::packet::{self, HOOK, HOOKS};
use super::rule::{Reader, RuleVerdict, Set};
use super::syntax::{self, Statement, Token};
use crate::bdd::{Bdd, FALSE, Node, TRUE};

/// The table that a ruleset must replace, and where its chains must stand among those of others.
pub(crate) struct TableSpec<'e> {
    pub name: &'e str,
    pub priority: i32,
}

#[derive(Default)]
struct Chain<'t> {
    hook: Option<&'t str>,
    drops: bool,
    rules: Vec<&'t Statement<'t>>,
}

/// The packets that a chain accepts, and those that it hands back.
#[derive(Clone, Copy)]
struct ChainResult {
    accepted: Node,
    returned: Node,
}

pub fn accepted(
    text: &str,
    expected: &TableSpec,
    bdd: &mut Bdd,
    interfaces: &mut Vec<String>,
) -> Result<Node, RulesetError> {
    let file = syntax::parse(text)?;
    let reader = Reader { bdd, interfaces, sets: HashMap::new(), counters: Vec::new(), lookups: HashMap::new() };
    let mut table = Table { reader, chains: BTreeMap::new(), results: HashMap::new() };
    for statement in contents(&file, expected.name)? {
        table.declare(statement, expected.priority)?;
    }
    let mut passing = Vec::new();
    for name in table.chains.keys().copied().collect::<Vec<_>>() {
        let ChainResult { accepted, returned } = table.evaluate(name, 0)?;
        let (Chain { hook, drops, .. }, bdd) = (&table.chains[name], &mut *table.reader.bdd);
        let passed = bdd.any(&[accepted, if *drops { FALSE } else { returned }]);
        let is_met = packet::one_of(bdd, HOOK, hook.as_slice());
        passing.push(bdd.ite(is_met, passed, TRUE));
    }
    Ok(table.reader.bdd.all(&passing))
}

/// Unless the table is deleted first, the rules of an earlier load would stay ahead of these.
fn contents<'t>(file: &'t [Statement<'t>], table: &str) -> Result<Vec<&'t Statement<'t>>, RulesetError> {
    let (mut exists, mut contents) = (false, None::<Vec<_>>);
    for statement in file {
        let (words, block) = statement.head()?;
        match (&words[..], block) {
            (["table", "inet", name] | ["add", "table", "inet", name], _) if *name == table => {
                exists = true;
                if let Some(contents) = &mut contents {
                    contents.extend(block.unwrap_or_default());
                }
            }
            (["delete", "table", "inet", name], None) if *name == table && exists => {
                (exists, contents) = (false, Some(Vec::new()));
            }
            _ => return Err(RulesetError::OutsideTable { statement: statement.unknown(), table: table.to_owned() }),
        }
    }
    contents.ok_or_else(|| RulesetError::TableNotDeleted { table: table.to_owned() })
}

struct Table<'r, 't> {
    reader: Reader<'r, 't>,
    chains: BTreeMap<&'t str, Chain<'t>>,
    results: HashMap<&'t str, ChainResult>,
}

impl<'t> Table<'_, 't> {
    fn declare(&mut self, statement: &'t Statement<'t>, priority: i32) -> Result<(), RulesetError> {
        let (words, block) = statement.head()?;
        let is_new = match (&words[..], block) {
            (["counter", name], Some([])) => {
                self.reader.counters.push(name);
                true
            }
            (["set", name], Some(block)) => self.reader.sets.insert(name, set(block)?).is_none(),
            (["chain", name], Some(block)) => self.chains.insert(name, chain(block, priority)?).is_none(),
            _ => false,
        };
        if is_new { Ok(()) } else { Err(statement.unknown().into()) }
    }

    fn evaluate(&mut self, name: &'t str, depth: usize) -> Result<ChainResult, RulesetError> {
        let chain = self.chains.get(name).filter(|chain| depth == 0 || chain.hook.is_none());
        let rules = chain.ok_or_else(|| RulesetError::NoSuchChain(name.to_owned()))?.rules.clone();
        if let Some(known) = self.results.get(name) {
            return Ok(*known);
        } else if depth > MAX_JUMPS {
            return Err(RulesetError::TooManyJumps);
        }
        let mut rest = ChainResult { accepted: FALSE, returned: TRUE };
        for statement in rules.into_iter().rev() {
            let (matched, verdict) = self.reader.rule(statement).ok_or_else(|| statement.unknown())?;
            let own = match verdict {
                RuleVerdict::Continue => continue,
                RuleVerdict::Accept => ChainResult { accepted: TRUE, returned: FALSE },
                RuleVerdict::Refuse => ChainResult { accepted: FALSE, returned: FALSE },
                RuleVerdict::Return => ChainResult { accepted: FALSE, returned: TRUE },
                RuleVerdict::Goto(next) => self.evaluate(next, depth + 1)?,
                RuleVerdict::Jump(next) => {
                    let inner = self.evaluate(next, depth + 1)?;
                    self.ite(inner.returned, rest, ChainResult { returned: FALSE, ..inner })
                }
            };
            rest = self.ite(matched, own, rest);
        }
        self.results.insert(name, rest);
        Ok(rest)
    }

    fn ite(&mut self, condition: Node, then: ChainResult, otherwise: ChainResult) -> ChainResult {
        ChainResult {
            accepted: self.reader.bdd.ite(condition, then.accepted, otherwise.accepted),
            returned: self.reader.bdd.ite(condition, then.returned, otherwise.returned),
        }
    }
}

fn set<'t>(block: &'t [Statement<'t>]) -> Result<Set<'t>, RulesetError> {
    let mut set = Set { types: Vec::new(), has_intervals: false, elements: &[] };
    for statement in block {
        let (words, block) = statement.head()?;
        match (&words[..], block) {
            (["type", types @ ..], None) => set.types = types.iter().copied().filter(|word| *word != ".").collect(),
            (["flags", "interval"], None) => set.has_intervals = true,
            (["elements", "="], Some(elements @ [_, ..])) if set.elements.is_empty() => set.elements = elements,
            _ => return Err(statement.unknown().into()),
        }
    }
    Ok(set)
}

/// At another priority a chain could come before connection tracking or NAT, or after Docker's rules.
fn chain<'t>(block: &'t [Statement<'t>], expected: i32) -> Result<Chain<'t>, RulesetError> {
    let mut chain = Chain::default();
    for statement in block {
        if !matches!(statement.tokens[0], Token::Word("type" | "policy")) {
            chain.rules.push(statement);
            continue;
        }
        let is_expected = |words: &[&str]| match &*words.concat() {
            "filter" => expected == 0,
            written => written.trim_start_matches("filter").parse() == Ok(expected),
        };
        let (words, block) = statement.head()?;
        match (&words[..], block) {
            (["type", "filter", "hook", hook, "priority", priority @ ..], None)
                if HOOKS.contains(hook) && is_expected(priority) && chain.hook.is_none() =>
            {
                chain.hook = Some(hook);
            }
            (["policy", policy @ ("accept" | "drop")], None) => chain.drops = *policy == "drop",
            _ => return Err(statement.unknown().into()),
        }
    }
    Ok(chain)
}
