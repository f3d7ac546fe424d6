//! The blast radius of each scope. A task or a tool is told by how it differs from the top level.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_core::policy::{ApprovalLifetime, Approver, Block, Effect, Pattern, Policy, Rule, Scope, Verb};
use polc_solver::{Model, Source};
use polc_syntax::source::Sources;
use serde::Serialize;

use super::grants::{self, Ability, Opening, Passage};
use super::{Capped, Statement, shortened};
use crate::checks::Item;

const MOST_SCOPES: usize = 50;
/// Targets of grants, for each block and ability.
const MOST_TARGETS: usize = 150;
const MOST_STATEMENTS: usize = 50;
const MOST_APPROVERS: usize = 20;

#[derive(Serialize)]
pub struct Radius {
    pub task: Option<String>,
    pub tool: Option<String>,
    /// Whether it also has what the top level has, where nothing here says otherwise.
    pub extends_top_level: bool,
    pub access: Vec<Access>,
    /// What the top level has and this scope has not.
    pub withdrawn: Vec<Withdrawn>,
    /// How many targets of grants were not examined. They may all be open.
    pub left_out: BTreeMap<Ability, usize>,
    pub limits: Capped<Statement>,
    pub sandbox: Capped<Statement>,
    pub credentials: Capped<Credential>,
    pub approvals: Capped<Approval>,
}

/// Targets that fare alike, of one grant or of one file of `std`.
#[derive(Serialize)]
pub struct Access {
    pub ability: Ability,
    pub verbs: Vec<Verb>,
    pub targets: Vec<String>,
    pub answer: Passage,
    pub granted_by: Vec<Statement>,
    /// Whether the grant says more than its targets: a condition, `except`, `at` or `from`.
    pub is_qualified: bool,
    pub is_std: bool,
    pub is_limited: bool,
    pub restrictions: Capped<Statement>,
}

#[derive(Serialize)]
pub struct Withdrawn {
    pub verbs: Vec<Verb>,
    pub target: String,
}

/// Its source is left out, since a command or a path may say more than a circulated page should.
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

/// A target of a grant, with the verbs that it has of one ability.
type Entry<'a> = (Ability, Item<'a>, Vec<Verb>);

struct Survey<'a> {
    model: &'a Model<'a>,
    sources: &'a Sources,
    entries: HashMap<Block, Vec<Entry<'a>>>,
    left_out: BTreeMap<(Block, Ability), usize>,
}

/// With `only`, that one scope in full.
pub fn of_scopes<'a>(model: &'a Model<'a>, sources: &'a Sources, only: Option<Scope>) -> Capped<Radius> {
    let (policy, survey) = (model.policy, Survey::new(model, sources));
    if let Some(scope) = only {
        return Capped::of([scope], 1, |scope| survey.radius(scope, false));
    }
    let tools = policy.tools.keys().filter(|tool| policy.tools[*tool].has_block).map(Block::Tool);
    let blocks = [Block::Top].into_iter().chain(policy.tasks.keys().map(Block::Task)).chain(tools);
    Capped::of(blocks, MOST_SCOPES, |block| survey.radius(block.into(), block != Block::Top))
}

impl<'a> Survey<'a> {
    fn new(model: &'a Model<'a>, sources: &'a Sources) -> Self {
        let mut all: Vec<Item> = grants::all(model.policy).collect();
        all.sort_by_key(|grant| sources.file(grant.rule.origin.span.file).is_std);
        let mut survey = Self { model, sources, entries: HashMap::new(), left_out: BTreeMap::new() };
        let mut taken: HashMap<_, usize> = HashMap::new();
        for grant in all {
            let mut abilities: BTreeMap<Ability, Vec<Verb>> = BTreeMap::new();
            grants::verbs(grant.rule).for_each(|verb| abilities.entry(Ability::of(verb)).or_default().push(verb));
            for (ability, verbs) in abilities {
                let taken = taken.entry((grant.rule.block, ability)).or_default();
                *taken += 1;
                if *taken <= MOST_TARGETS {
                    survey.entries.entry(grant.rule.block).or_default().push((ability, grant, verbs));
                } else {
                    *survey.left_out.entry((grant.rule.block, ability)).or_default() += 1;
                }
            }
        }
        survey
    }

    fn radius(&self, scope: Scope, extends_top_level: bool) -> Radius {
        let (model, policy) = (self.model, self.model.policy);
        let is_told = |block: Block| scope.includes(block) && !(extends_top_level && block == Block::Top);
        let blocks = scope.tool.map(Block::Tool).into_iter().chain(scope.task.map(Block::Task)).chain([Block::Top]);
        let (mut open, mut withdrawn) = (Vec::new(), Vec::new());
        for (ability, grant, verbs) in blocks.filter_map(|block| self.entries.get(&block)).flatten() {
            let (mut alike, mut lost) = (BTreeMap::<Opening, Vec<Verb>>::new(), Vec::new());
            let is_inherited = !is_told(grant.rule.block);
            for verb in verbs.iter().copied().filter(|verb| !is_inherited || self.may_differ(*grant, *verb, scope)) {
                match grants::opening(model, *grant, verb, scope) {
                    here if is_inherited && here == grants::opening(model, *grant, verb, Scope::default()) => {}
                    Some(opening) => alike.entry(opening).or_default().push(verb),
                    None => lost.extend(is_inherited.then_some(verb)),
                }
            }
            open.extend(alike.into_iter().map(|(opening, verbs)| (*ability, *grant, verbs, opening)));
            withdrawn.extend((!lost.is_empty()).then(|| Withdrawn { verbs: lost, target: written(grant.target) }));
        }
        let mut left_out = BTreeMap::new();
        for ((_, ability), number) in self.left_out.iter().filter(|((block, _), _)| is_told(*block)) {
            *left_out.entry(*ability).or_default() += number;
        }
        let statement = |origin| Statement::of(origin, self.sources);
        let limits = policy.limits.iter().filter(|limit| is_told(limit.block));
        let settings = policy.sandbox.iter().filter(|setting| is_told(setting.block));
        let credentials = policy.credentials.iter().filter(|credential| is_told(credential.block));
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
    fn may_differ(&self, grant: Item, verb: Verb, scope: Scope) -> bool {
        let is_own = |block: Block| block != Block::Top && scope.includes(block);
        let view = self.model.view(verb, grant.near());
        verb == Verb::Call || view.parts.iter().any(|part| is_own(grants::block_of(self.model.policy, part.source)))
    }

    fn merged(&self, open: Vec<(Ability, Item, Vec<Verb>, Opening)>) -> Vec<Access> {
        let policy = self.model.policy;
        let (mut rows, mut places) = (Vec::new(), BTreeMap::new());
        for (ability, Item { place, rule, target }, verbs, opening) in open {
            let is_placed = target.endpoint().is_some_and(|it| it.at.is_some() || it.programs.is_some());
            let is_qualified = rule.condition.is_some() || !rule.selector.except.is_empty() || is_placed;
            let file = rule.origin.span.file;
            let is_std = self.sources.file(file).is_std;
            let grant = (file, (!is_std || is_qualified).then_some(place), is_qualified);
            let row = *places.entry((grant, verbs.clone(), opening.clone())).or_insert_with(|| {
                let mut restrictions = Capped::of(opening.restrictions, MOST_STATEMENTS, |source| match source {
                    Source::Rule(rule) => Statement::of(&policy.rules[rule].origin, self.sources),
                    Source::Limit(limit) => Statement::of(&policy.limits[limit].origin, self.sources),
                });
                restrictions.left_out += opening.unexamined;
                rows.push(Access {
                    ability,
                    verbs,
                    targets: Vec::new(),
                    answer: opening.passage,
                    granted_by: Vec::new(),
                    is_qualified,
                    is_std,
                    is_limited: opening.is_limited,
                    restrictions,
                });
                rows.len() - 1
            });
            let (row, statement) = (&mut rows[row], Statement::of(&rule.origin, self.sources));
            row.targets.push(written(target));
            if row.granted_by.last() != Some(&statement) {
                row.granted_by.push(statement);
            }
        }
        rows.sort_by_key(|row| (row.ability, row.is_std));
        rows
    }

    fn approval(&self, rule: &Rule) -> Approval {
        let named = match rule.approver {
            Some(Approver::Named(place)) => Some(&self.model.policy.approvals[place]),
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

/// The rules that hold some of what is open for a person.
fn asking<'p>(policy: &'p Policy, open: &[(Ability, Item, Vec<Verb>, Opening)]) -> impl Iterator<Item = &'p Rule> {
    let mut places = BTreeSet::new();
    for (_, grant, _, opening) in open {
        places.extend((opening.passage != Passage::Allow).then_some(grant.place));
        places.extend(opening.restrictions.iter().filter_map(|source| match source {
            Source::Rule(rule) => Some(*rule),
            Source::Limit(_) => None,
        }));
    }
    places
        .into_iter()
        .map(|place| &policy.rules[place])
        .filter(|rule| rule.effect != Effect::Deny && rule.approver.is_some())
}

fn written(target: &Pattern) -> String {
    let methods = target.endpoint().and_then(|endpoint| endpoint.methods.as_ref());
    shortened(&(methods.map(|methods| methods.join(", ") + " ").unwrap_or_default() + &target.written))
}
