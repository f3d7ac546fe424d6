//! The grants of commands that give more than their names suggest, and whether a sandbox confines them.

use std::collections::{HashMap, HashSet};

use polc_core::policy::{Block, Effect, PatternKind, Verb};
use polc_core::region::{Field, Point};
use polc_core::request::Request;
use polc_formats::Format;
use polc_formats::commands::{self, Power};
use polc_solver::{Formula, Witness};
use polc_syntax::source::{Authorship, Span};

use super::checker::Checker;
use super::facts::GrantedCommand;
use super::finding::{Finding, FindingKind};
use super::hazard::Hazard;
use crate::rule_pattern::RulePattern;

/// The evaluator may look at every rule for each request. Past this many grants, a pattern is taken at its word.
const MOST_REPLAYED: usize = 200;

impl<'a> Checker<'a> {
    /// In the order of the rules. A grant of every command stands for the others in its block.
    pub(crate) fn hazards(&self) -> &[Hazard<'a>] {
        self.hazards.get_or_init(|| {
            let mut hazards = self.find_hazards();
            let is_open = |hazard: &&Hazard| hazard.power == Power::Unrestricted && !hazard.is_confined;
            let open: HashSet<Block> = hazards.iter().filter(is_open).map(|hazard| hazard.grant.rule.block).collect();
            hazards.retain(|hazard| hazard.power == Power::Unrestricted || !open.contains(&hazard.grant.rule.block));
            hazards
        })
    }

    fn find_hazards(&self) -> Vec<Hazard<'a>> {
        let (mut hazards, mut replayed, mut confinement) = (Vec::new(), 0, HashMap::new());
        let grants = RulePattern::all(self.policy, |rule| rule.effect == Effect::Allow && rule.approver.is_none());
        for grant in grants {
            let (origin, block) = (&grant.rule.origin, grant.rule.block);
            let PatternKind::Texts(Field::Command, commands) = &grant.pattern.kind else { continue };
            // Codex allows every command in its sandbox anyway. What an `allow` rule adds is that it runs outside.
            let leaves_sandbox = self.tool_format(origin) == Some(Format::CodexRules)
                && origin.authorship == Authorship::Implied
                && grant.pattern.written != "**";
            let mut examples = commands::powers(commands).filter(commands::is_hazard).peekable();
            if !leaves_sandbox && !self.is_own(origin) || examples.peek().is_none() {
                continue;
            }
            replayed += 1;
            let shown = examples.find_map(|(power, example)| match replayed <= MOST_REPLAYED {
                true => self.allowed(block, command(&example)).map(|witness| (power, example, Some(witness))),
                false => Some((power, example, None)),
            });
            if let Some((power, example, witness)) = shown {
                let is_confined = !leaves_sandbox && *confinement.entry(block).or_insert_with(|| self.confines(block));
                hazards.push(Hazard { grant, power, example, witness, is_confined });
            }
        }
        hazards
    }

    /// The entries of other tools' files that grant every tool. One that grants every command too is a mode.
    pub(crate) fn grants_of_every_tool(&self) -> HashSet<Span> {
        let grants = self.grants().filter(|grant| grant.has(Verb::Call) && grant.pattern.written == "*");
        grants.filter(|grant| self.tool_format(&grant.rule.origin).is_some()).map(RulePattern::span).collect()
    }

    /// The request as a witness, if it is allowed in this block at the start of a session.
    pub(crate) fn allowed(&self, block: Block, request: Request) -> Option<Witness> {
        let (task, tool) = match block {
            Block::Top => (None, None),
            Block::Task(task) => (Some(self.policy.tasks[task].clone()), None),
            Block::Tool(tool) => (None, Some(self.policy.tools[tool].written.clone())),
        };
        let witness = Witness { request, task, tool, given: Vec::new() };
        (witness.answer(self.policy).effect == Effect::Allow).then_some(witness)
    }

    /// Whether a sandbox holds a command to rules on files or the network. Where no rule says which files may be executed,
    /// no sandbox can start, and only the command's words are looked at.
    fn confines(&self, block: Block) -> bool {
        let mut grants =
            self.policy.rules.iter().filter(|rule| rule.effect == Effect::Allow && rule.approver.is_none());
        grants.any(|rule| rule.selector.verbs.contains(&Verb::Exec) && rule.block.meets(block))
            && !self.leaves_all_open(block)
    }

    /// Whether any file may be written and any host reached.
    pub(crate) fn leaves_all_open(&self, block: Block) -> bool {
        [(Verb::Write, "/any-file"), (Verb::Connect, "any.example")].into_iter().all(|(verb, operand)| {
            Request::simple(verb, operand, &self.policy.anchors).is_ok_and(|it| self.allowed(block, it).is_some())
        })
    }

    /// Reports each grant with this power that no sandbox confines.
    pub(crate) fn report_hazards<F: Into<FindingKind>>(&self, power: Power, facts: fn(GrantedCommand) -> F) {
        for hazard in self.hazards().iter().filter(|hazard| hazard.power == power && !hazard.is_confined) {
            let grant = hazard.grant;
            // `interpreter` reports these, beside the restriction that they escape.
            if power != Power::Download && self.escaped_restriction(grant).is_some() {
                continue;
            }
            let granted = GrantedCommand { pattern: grant.written(), example: hazard.example.clone() };
            self.report_on_grant(Finding::new(grant.span(), facts(granted)).shown_by(hazard.witness.clone()), grant);
        }
    }

    /// Reports a finding, unless waivers cover all the commands of a grant.
    pub(crate) fn report_on_grant(&self, finding: Finding, grant: RulePattern) {
        let named = self.model.block(grant.rule.block).and(&Formula::of(&grant.pattern.region()));
        self.report(finding, &[(Verb::Run, named)]);
    }

    /// For a grant in one of polc's own formats, the first `run` restriction that can apply beside it.
    pub(crate) fn escaped_restriction(&self, grant: RulePattern) -> Option<RulePattern<'a>> {
        let restrictions = self.run_restrictions.get_or_init(|| {
            let mut blocks = HashSet::new();
            self.restrictions().filter(|item| item.has(Verb::Run) && blocks.insert(item.rule.block)).collect()
        });
        let restriction = restrictions.iter().find(|restriction| restriction.rule.block.meets(grant.rule.block));
        restriction.copied().filter(|_| self.tool_format(&grant.rule.origin).is_none())
    }
}

/// The request to run these words.
pub(crate) fn command(words: &[String]) -> Request {
    Request::from_point(Verb::Run, &Point::default().with_text(Field::Command, &format!("\0{}", words.join("\0"))))
}
