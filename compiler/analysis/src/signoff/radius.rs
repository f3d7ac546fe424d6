//! The blast radius of each scope. A task or a tool is described by how it differs from the top level.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_core::policy::{ApprovalLifetime, Approver, Block, Effect, Pattern, Policy, Rule, Scope, Verb};
use polc_solver::{Model, Source};
use polc_syntax::source::Sources;
use serde::Serialize;

use super::capped::{Capped, Statement, shortened};
use super::grants::{self, Ability, EffectiveGrant, GrantAnswer};
use crate::rule_pattern::RulePattern;

const MOST_SCOPES: usize = 50;
/// Patterns of grants, for each block and ability.
const MOST_PATTERNS: usize = 150;
const MOST_STATEMENTS: usize = 50;
const MOST_APPROVERS: usize = 20;

#[derive(Serialize)]
pub struct Radius {
    pub task: Option<String>,
    pub tool: Option<String>,
    /// Whether the scope also has what the top level has, where nothing here says otherwise.
    pub extends_top_level: bool,
    pub access: Vec<Access>,
    /// What the top level has and this scope has not.
    pub withdrawn: Vec<Withdrawn>,
    /// How many patterns of grants were not examined. They may all be open.
    pub left_out: BTreeMap<Ability, usize>,
    pub limits: Capped<Statement>,
    pub sandbox: Capped<Statement>,
    pub credentials: Capped<Credential>,
    pub approvals: Capped<Approval>,
}

/// Patterns with the same answer and restrictions, of one grant or of one file of `std`.
#[derive(Serialize)]
pub struct Access {
    pub ability: Ability,
    pub verbs: Vec<Verb>,
    #[serde(rename = "targets")]
    pub patterns: Vec<String>,
    pub answer: GrantAnswer,
    pub granted_by: Vec<Statement>,
    /// Whether the grant says more than its patterns: a condition, `except`, `at` or `from`.
    pub is_qualified: bool,
    pub is_std: bool,
    pub is_limited: bool,
    pub restrictions: Capped<Statement>,
}

#[derive(Serialize)]
pub struct Withdrawn {
    pub verbs: Vec<Verb>,
    #[serde(rename = "target")]
    pub pattern: String,
}

/// A credential's source is left out, since a command or a path may say more than a circulated page should.
#[derive(Serialize)]
pub struct Credential {
    pub name: String,
    pub sent_to: Capped<String>,
    pub lifetime_seconds: Option<u64>,
}

#[derive(Serialize)]
pub struct Approval {
    pub rule: Statement,
    /// `None` stands for whoever started polc.
    pub approval: Option<String>,
    pub approvers: Capped<String>,
    pub quorum: u64,
    pub lasts: String,
}

/// A pattern of a grant, with the verbs that it has of one ability.
type Entry<'a> = (Ability, RulePattern<'a>, Vec<Verb>);

struct GrantsByBlock<'a> {
    model: &'a Model<'a>,
    sources: &'a Sources,
    entries: HashMap<Block, Vec<Entry<'a>>>,
    left_out: BTreeMap<(Block, Ability), usize>,
}

/// With `only`, that one scope in full.
pub(crate) fn of_scopes<'a>(model: &'a Model<'a>, sources: &'a Sources, only: Option<Scope>) -> Capped<Radius> {
    let (policy, by_block) = (model.policy, GrantsByBlock::new(model, sources));
    if let Some(scope) = only {
        return Capped::of([scope], 1, |scope| by_block.radius(scope, false));
    }
    let tools = policy.tools.keys().filter(|tool| policy.tools[*tool].has_block).map(Block::Tool);
    let blocks = [Block::Top].into_iter().chain(policy.tasks.keys().map(Block::Task)).chain(tools);
    Capped::of(blocks, MOST_SCOPES, |block| by_block.radius(block.into(), block != Block::Top))
}

impl<'a> GrantsByBlock<'a> {
    fn new(model: &'a Model<'a>, sources: &'a Sources) -> Self {
        let mut all: Vec<RulePattern> = grants::all(model.policy).collect();
        all.sort_by_key(|grant| sources.file(grant.rule.origin.span.file).is_std);
        let mut by_block = Self { model, sources, entries: HashMap::new(), left_out: BTreeMap::new() };
        let mut taken: HashMap<_, usize> = HashMap::new();
        for grant in all {
            let mut abilities: BTreeMap<Ability, Vec<Verb>> = BTreeMap::new();
            for verb in grants::verbs(grant.rule) {
                abilities.entry(Ability::of(verb)).or_default().push(verb);
            }
            for (ability, verbs) in abilities {
                let taken = taken.entry((grant.rule.block, ability)).or_default();
                *taken += 1;
                if *taken <= MOST_PATTERNS {
                    by_block.entries.entry(grant.rule.block).or_default().push((ability, grant, verbs));
                } else {
                    *by_block.left_out.entry((grant.rule.block, ability)).or_default() += 1;
                }
            }
        }
        by_block
    }

    fn radius(&self, scope: Scope, extends_top_level: bool) -> Radius {
        let (model, policy) = (self.model, self.model.policy);
        let is_described = |block: Block| scope.includes(block) && !(extends_top_level && block == Block::Top);
        let blocks = scope.tool.map(Block::Tool).into_iter().chain(scope.task.map(Block::Task)).chain([Block::Top]);
        let (mut open, mut withdrawn) = (Vec::new(), Vec::new());
        for (ability, grant, verbs) in blocks.filter_map(|block| self.entries.get(&block)).flatten() {
            let (mut alike, mut lost) = (BTreeMap::<EffectiveGrant, Vec<Verb>>::new(), Vec::new());
            let is_inherited = !is_described(grant.rule.block);
            for verb in verbs.iter().copied().filter(|verb| !is_inherited || self.may_differ(*grant, *verb, scope)) {
                match grants::effective(model, *grant, verb, scope) {
                    here if is_inherited && here == grants::effective(model, *grant, verb, Scope::default()) => {}
                    Some(effective) => alike.entry(effective).or_default().push(verb),
                    None if is_inherited => lost.push(verb),
                    None => {}
                }
            }
            open.extend(alike.into_iter().map(|(effective, verbs)| (*ability, *grant, verbs, effective)));
            if !lost.is_empty() {
                withdrawn.push(Withdrawn { verbs: lost, pattern: written(grant.pattern) });
            }
        }
        let mut left_out = BTreeMap::new();
        for ((_, ability), number) in self.left_out.iter().filter(|((block, _), _)| is_described(*block)) {
            *left_out.entry(*ability).or_default() += number;
        }
        let statement = |origin| Statement::of(origin, self.sources);
        let limits = policy.limits.iter().filter(|limit| is_described(limit.block));
        let settings = policy.sandbox.iter().filter(|setting| is_described(setting.block));
        let credentials = policy.credentials.iter().filter(|credential| is_described(credential.block));
        Radius {
            task: scope.task.map(|task| policy.tasks[task].clone()),
            tool: scope.tool.map(|tool| policy.tools[tool].written.clone()),
            extends_top_level,
            approvals: Capped::of(asking(policy, &open), MOST_STATEMENTS, |rule| self.approval(rule)),
            access: self.merged(open),
            withdrawn,
            left_out,
            limits: Capped::of(limits, MOST_STATEMENTS, |limit| statement(&limit.origin)),
            sandbox: Capped::of(settings, MOST_STATEMENTS, |setting| statement(&setting.origin)),
            credentials: Capped::of(credentials, MOST_STATEMENTS, |credential| Credential {
                name: credential.name.clone(),
                sent_to: Capped::of(credential.applies_to.iter().flat_map(|it| &it.patterns), MOST_STATEMENTS, written),
                lifetime_seconds: credential.lifetime_seconds,
            }),
        }
    }

    /// Whether a scope's own blocks bear on a grant of the top level. What a call `does` may meet any of their rules.
    fn may_differ(&self, grant: RulePattern, verb: Verb, scope: Scope) -> bool {
        let is_own = |block: Block| block != Block::Top && scope.includes(block);
        let view = self.model.view(verb, grant.near());
        verb == Verb::Call || view.parts.iter().any(|part| is_own(grants::block_of(self.model.policy, part.source)))
    }

    fn merged(&self, open: Vec<(Ability, RulePattern, Vec<Verb>, EffectiveGrant)>) -> Vec<Access> {
        let policy = self.model.policy;
        let (mut rows, mut indices) = (Vec::new(), BTreeMap::new());
        for (ability, RulePattern { rule_id, rule, pattern }, verbs, effective) in open {
            let is_placed = pattern.endpoint().is_some_and(|it| it.at.is_some() || it.programs.is_some());
            let is_qualified = rule.condition.is_some() || !rule.selector.except.is_empty() || is_placed;
            let file = rule.origin.span.file;
            let is_std = self.sources.file(file).is_std;
            let grant = (file, (!is_std || is_qualified).then_some(rule_id), is_qualified);
            let row = *indices.entry((grant, verbs.clone(), effective.clone())).or_insert_with(|| {
                let mut restrictions = Capped::of(effective.restrictions, MOST_STATEMENTS, |source| match source {
                    Source::Rule(rule) => Statement::of(&policy.rules[rule].origin, self.sources),
                    Source::Limit(limit) => Statement::of(&policy.limits[limit].origin, self.sources),
                });
                restrictions.left_out += effective.unexamined;
                rows.push(Access {
                    ability,
                    verbs,
                    patterns: Vec::new(),
                    answer: effective.answer,
                    granted_by: Vec::new(),
                    is_qualified,
                    is_std,
                    is_limited: effective.is_limited,
                    restrictions,
                });
                rows.len() - 1
            });
            let (row, statement) = (&mut rows[row], Statement::of(&rule.origin, self.sources));
            row.patterns.push(written(pattern));
            if row.granted_by.last() != Some(&statement) {
                row.granted_by.push(statement);
            }
        }
        rows.sort_by_key(|row| (row.ability, row.is_std));
        rows
    }

    fn approval(&self, rule: &Rule) -> Approval {
        let named = match rule.approver {
            Some(Approver::Named(id)) => Some(&self.model.policy.approvals[id]),
            Some(Approver::Operator) | None => None,
        };
        let users = named.iter().flat_map(|approval| &approval.users).map(|name| ("user", name));
        let groups = named.iter().flat_map(|approval| &approval.groups).map(|name| ("group", name));
        Approval {
            rule: Statement::of(&rule.origin, self.sources),
            approval: named.map(|approval| approval.name.clone()),
            approvers: Capped::of(users.chain(groups), MOST_APPROVERS, |(kind, name)| {
                format!("{kind} {}", shortened(name))
            }),
            quorum: named.map_or(1, |approval| approval.quorum),
            lasts: match named.map_or(ApprovalLifetime::Once, |approval| approval.lifetime) {
                ApprovalLifetime::Once => "once".to_owned(),
                ApprovalLifetime::Seconds(seconds) => format!("{seconds}s"),
                ApprovalLifetime::Session => "session".to_owned(),
            },
        }
    }
}

/// The rules that require an approval for some of what is granted.
fn asking<'p>(
    policy: &'p Policy,
    open: &[(Ability, RulePattern, Vec<Verb>, EffectiveGrant)],
) -> impl Iterator<Item = &'p Rule> {
    let mut ids = BTreeSet::new();
    for (_, grant, _, effective) in open {
        if effective.answer != GrantAnswer::Allow {
            ids.insert(grant.rule_id);
        }
        ids.extend(effective.restrictions.iter().filter_map(|source| match source {
            Source::Rule(rule) => Some(*rule),
            Source::Limit(_) => None,
        }));
    }
    ids.into_iter().map(|id| &policy.rules[id]).filter(|rule| rule.effect != Effect::Deny && rule.approver.is_some())
}

fn written(pattern: &Pattern) -> String {
    let methods = pattern.endpoint().and_then(|endpoint| endpoint.methods.as_ref());
    shortened(&(methods.map(|methods| methods.join(", ") + " ").unwrap_or_default() + &pattern.written))
}
