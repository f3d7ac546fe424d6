//! Which packets a ruleset accepts. The first verdict in a chain stands, and a packet must pass every chain on its hook.

use std::collections::{BTreeMap, HashMap};

use super::packet::{self, HOOK, HOOKS};
use super::rule::{Reader, Set, Verdict};
use super::syntax::{self, Statement, Token};
use crate::diagram::{Diagram, NO, Node, YES};

/// The kernel's `NFT_JUMP_STACK_SIZE`.
const MOST_JUMPS: usize = 16;

/// The table that a ruleset must replace, and where its chains must stand among those of others.
pub struct Expected<'e> {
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
struct Outcome {
    accepted: Node,
    returned: Node,
}

pub fn accepted(
    text: &str,
    expected: &Expected,
    diagram: &mut Diagram,
    interfaces: &mut Vec<String>,
) -> Result<Node, String> {
    let file = syntax::parse(text)?;
    let reader = Reader { diagram, interfaces, sets: HashMap::new(), counters: Vec::new(), lookups: HashMap::new() };
    let mut table = Table { reader, chains: BTreeMap::new(), outcomes: HashMap::new() };
    for statement in contents(&file, expected.name)? {
        table.declare(statement, expected.priority)?;
    }
    let mut passing = Vec::new();
    for name in table.chains.keys().copied().collect::<Vec<_>>() {
        let Outcome { accepted, returned } = table.outcome(name, 0)?;
        let (Chain { hook, drops, .. }, diagram) = (&table.chains[name], &mut *table.reader.diagram);
        let passed = diagram.any(&[accepted, if *drops { NO } else { returned }]);
        let is_met = packet::one_of(diagram, HOOK, hook.as_slice());
        passing.push(diagram.choose(is_met, passed, YES));
    }
    Ok(table.reader.diagram.all(&passing))
}

/// Unless the table is deleted first, the rules of an earlier load would stay ahead of these.
fn contents<'t>(file: &'t [Statement<'t>], table: &str) -> Result<Vec<&'t Statement<'t>>, String> {
    let (mut exists, mut contents) = (false, None);
    for statement in file {
        let (words, block) = statement.head()?;
        match (&words[..], block) {
            (["table", "inet", name] | ["add", "table", "inet", name], _) if *name == table => {
                exists = true;
                contents.iter_mut().for_each(|all: &mut Vec<_>| all.extend(block.unwrap_or_default()));
            }
            (["delete", "table", "inet", name], None) if *name == table && exists => {
                (exists, contents) = (false, Some(Vec::new()));
            }
            _ => return Err(format!("{}; it reads only the table `inet {table}`", statement.unknown())),
        }
    }
    contents.ok_or_else(|| format!("it does not delete the table `inet {table}` first, so earlier rules would stay"))
}

struct Table<'r, 't> {
    reader: Reader<'r, 't>,
    chains: BTreeMap<&'t str, Chain<'t>>,
    outcomes: HashMap<&'t str, Outcome>,
}

impl<'t> Table<'_, 't> {
    fn declare(&mut self, statement: &'t Statement<'t>, priority: i32) -> Result<(), String> {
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
        if is_new { Ok(()) } else { Err(statement.unknown()) }
    }

    fn outcome(&mut self, name: &'t str, depth: usize) -> Result<Outcome, String> {
        let chain = self.chains.get(name).filter(|chain| depth == 0 || chain.hook.is_none());
        let rules = chain.ok_or_else(|| format!("there is no chain `{name}` to jump to"))?.rules.clone();
        if let Some(known) = self.outcomes.get(name) {
            return Ok(*known);
        } else if depth > MOST_JUMPS {
            return Err(format!("its chains loop, or jump more than {MOST_JUMPS} deep"));
        }
        let mut rest = Outcome { accepted: NO, returned: YES };
        for statement in rules.into_iter().rev() {
            let (matched, verdict) = self.reader.rule(statement).ok_or_else(|| statement.unknown())?;
            let own = match verdict {
                Verdict::Continue => continue,
                Verdict::Accept => Outcome { accepted: YES, returned: NO },
                Verdict::Refuse => Outcome { accepted: NO, returned: NO },
                Verdict::Return => Outcome { accepted: NO, returned: YES },
                Verdict::Goto(next) => self.outcome(next, depth + 1)?,
                Verdict::Jump(next) => {
                    let inner = self.outcome(next, depth + 1)?;
                    self.choose(inner.returned, rest, Outcome { returned: NO, ..inner })
                }
            };
            rest = self.choose(matched, own, rest);
        }
        self.outcomes.insert(name, rest);
        Ok(rest)
    }

    fn choose(&mut self, condition: Node, then: Outcome, otherwise: Outcome) -> Outcome {
        Outcome {
            accepted: self.reader.diagram.choose(condition, then.accepted, otherwise.accepted),
            returned: self.reader.diagram.choose(condition, then.returned, otherwise.returned),
        }
    }
}

fn set<'t>(block: &'t [Statement<'t>]) -> Result<Set<'t>, String> {
    let mut set = Set { types: Vec::new(), has_intervals: false, elements: &[] };
    for statement in block {
        let (words, block) = statement.head()?;
        match (&words[..], block) {
            (["type", types @ ..], None) => set.types = types.iter().copied().filter(|word| *word != ".").collect(),
            (["flags", "interval"], None) => set.has_intervals = true,
            (["elements", "="], Some(elements @ [_, ..])) if set.elements.is_empty() => set.elements = elements,
            _ => return Err(statement.unknown()),
        }
    }
    Ok(set)
}

/// At another priority a chain could come before connection tracking or NAT, or after Docker's rules.
fn chain<'t>(block: &'t [Statement<'t>], expected: i32) -> Result<Chain<'t>, String> {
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
            _ => return Err(statement.unknown()),
        }
    }
    Ok(chain)
}
