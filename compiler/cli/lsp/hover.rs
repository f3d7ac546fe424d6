//! Hover text: what a statement does, and how each target enforces it. The text is plain, so a policy cannot inject
//! markup.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::policy::{Approver, Block, Effect, Pattern, PatternKind, Policy, Rule, RuleId, TargetName, Verb};
use polc_solver::{Formula, Model, SearchResult, Source, Witness};
use polc_syntax::source::{Origin, Sources, Span};
use polc_syntax::text::{self, quote, shorten};
use polc_targets::coverage::{Entry, Status, TargetEntry};
use polc_targets::job::{Job, Options};
use polc_targets::subject::Subject;
use polc_targets::{build, catalogue};
use serde_json::{Value, json};

use super::request::{HandlerResult, RequestContext, RequestError};
use super::symbols;

const MAX_DECLARATIONS: usize = 4;
const MAX_PATTERNS: usize = 6;
const MAX_RESTRICTIONS: usize = 64;
const MAX_LINE_CHARACTERS: usize = 400;

type Paragraph = Vec<String>;

pub fn hover(request: &RequestContext) -> HandlerResult {
    let root = request.workspace.root_of(request.buffer()?);
    let (symbols, cursor) = symbols::at_cursor(request, &root)?;
    let declarations = symbols.definitions(cursor).into_iter().filter_map(|(_, statement)| statement);
    let declarations = declarations.filter(|statement| !statement.span.contains(cursor)).take(MAX_DECLARATIONS);
    let mut paragraphs: Vec<Paragraph> = vec![declarations.map(Origin::summary).collect()];

    let resolution = request.workspace.resolve(&root)?.resolution;
    let sources = &resolution.sources;
    match &resolution.policy {
        Some(policy) => {
            if let Some(rule_id) = policy.rules.position(|rule| rule.origin.span.contains(cursor)) {
                paragraphs.push(meaning(policy, sources, rule_id, cursor));
            }
            if let Some((subject, block, verbs)) = enforceable(policy, cursor) {
                let options = &Options::default();
                let job = Job { policy, sources, scope: block.into(), options, root: None, image: None };
                paragraphs.push(enforcement(request, &job, subject, &verbs)?);
            }
        }
        None if symbols.statement_at(cursor).is_some() => {
            paragraphs.push(vec!["What this does can be told once the policy has no errors.".to_owned()]);
        }
        None => {}
    }
    paragraphs.retain(|lines| !lines.is_empty());
    let safe = |lines: &Paragraph| {
        lines.iter().map(|line| text::visible(&shorten(line, MAX_LINE_CHARACTERS)) + "\n").collect()
    };
    let value = paragraphs.iter().map(safe).collect::<Vec<String>>().join("\n");
    Ok(if value.is_empty() {
        Value::Null
    } else {
        json!({"contents": {"kind": "plaintext", "value": value.trim_end()}})
    })
}

/// Describes a rule and each of its patterns. The pattern at the cursor comes first.
fn meaning(policy: &Policy, sources: &Sources, rule_id: RuleId, cursor: Span) -> Paragraph {
    let rule = &policy.rules[rule_id];
    let model = Model::new(policy);
    let mut patterns: Vec<&Pattern> = rule.selector.patterns.iter().collect();
    patterns.sort_by_key(|pattern| !pattern.span.contains(cursor));
    let mut lines = vec![heading(policy, rule)];
    for pattern in patterns.iter().take(MAX_PATTERNS) {
        lines.push(format!("  {}", extent(pattern)));
        lines.extend(example_lines(&model, sources, rule_id, pattern).into_iter().map(|line| format!("    {line}")));
    }
    let left_out = patterns.len().saturating_sub(MAX_PATTERNS);
    if left_out > 0 {
        lines.push(format!("  and {}", text::count(left_out, "other target")));
    }
    lines.extend(rule.selector.except.iter().take(MAX_PATTERNS).map(|pattern| format!("  except {}", extent(pattern))));
    let left_out = rule.selector.except.len().saturating_sub(MAX_PATTERNS);
    if left_out > 0 {
        lines.push(format!("  and {}", text::count(left_out, "other exception")));
    }
    lines
}

fn heading(policy: &Policy, rule: &Rule) -> String {
    let approver = match rule.approver {
        Some(Approver::Named(approval)) => format!("approval by {}", policy.approvals[approval].name),
        Some(Approver::Operator) | None => "approval by whoever started polc".to_owned(),
    };
    let verbs = text::list(&rule.selector.verbs, "and");
    let action = match (rule.effect, rule.approver) {
        (Effect::Allow, None) => format!("Grants {verbs}"),
        (Effect::Allow, Some(_)) => format!("Grants {verbs}, with {approver}"),
        (Effect::Ask, _) => format!("Grants nothing, and requires {approver} for {verbs}"),
        (Effect::Deny, _) => format!("Denies {verbs}, whatever is granted"),
    };
    let scope = match rule.block {
        Block::Top => String::new(),
        Block::Task(task) => format!(", in the task {}", policy.tasks[task]),
        Block::Tool(tool) => format!(", to the tool {}", policy.tools[tool].written),
    };
    format!("{action}{scope}{}:", if rule.condition.is_some() { ", when its condition holds" } else { "" })
}

/// A pattern with what it implies, such as the files beneath a path or the default ports.
fn extent(pattern: &Pattern) -> String {
    let written = quote(&pattern.written);
    match &pattern.kind {
        PatternKind::Paths(globs) => match &globs[..] {
            [only] if only.is_literal() => format!("{} and all beneath it", quote(only.base())),
            _ => format!("what matches {written}, and all beneath that"),
        },
        PatternKind::Endpoint(endpoint) => {
            let methods = endpoint.methods.as_ref().map(|methods| methods.join(", ") + " ").unwrap_or_default();
            let range = |(first, last)| if first == last { format!("{first}") } else { format!("{first}-{last}") };
            let ports = match endpoint.ports == polc_core::pattern::host::all_ports() {
                true => "every port".to_owned(),
                false => format!("port {}", text::list(endpoint.ports.iter().map(range), "and")),
            };
            format!("{methods}{written}, on {ports}")
        }
        PatternKind::Numbers(..) | PatternKind::Texts(..) => written,
    }
}

/// An example of a request that the rule decides, with the whole policy's answer, and the restrictions that overlap a
/// grant.
fn example_lines<'a>(model: &Model<'a>, sources: &Sources, rule_id: RuleId, pattern: &'a Pattern) -> Vec<String> {
    let (policy, rule) = (model.policy, &model.policy.rules[rule_id]);
    let holds = |verb| model.part_of(Source::Rule(rule_id), pattern, verb).holds.and(&model.fits(verb, Some(pattern)));
    // A `connect` grant lets HTTP requests through even where a restriction closes the raw connection.
    let verbs =
        rule.selector.verbs.iter().copied().chain((rule.selector.verbs == [Verb::Connect]).then_some(Verb::Http));
    let verbs: Vec<Verb> = verbs.collect();
    let example = |verb: &Verb| match rule.effect {
        Effect::Allow => {
            let gets_through = |witness: &Witness| witness.answer(policy).effect != Effect::Deny;
            model.find_witness(*verb, &model.through(pattern, *verb, Effect::Ask), &gets_through)
        }
        Effect::Ask => {
            let asked = holds(*verb).and(&model.at_most(&model.view(*verb, Some(pattern)), Some(pattern), Effect::Ask));
            model.find_witness(*verb, &asked.and(&matches_directly(pattern, *verb)), &|witness| {
                witness.answer(policy).effect == Effect::Ask
            })
        }
        Effect::Deny => {
            let taken_back = holds(*verb).and(&model.view(*verb, Some(pattern)).granted());
            model.find_witness(*verb, &taken_back.and(&matches_directly(pattern, *verb)), &|witness| {
                witness.answer(policy).effect == Effect::Deny
            })
        }
    };
    let mut lines = match verbs.iter().map(example).find(|result| !matches!(result, SearchResult::None)) {
        Some(SearchResult::Found(witness)) => {
            let after = if witness.given.is_empty() { "" } else { ", after a history that fits" };
            vec![format!("for example {}: {}{after}", witness.request, witness.answer(policy).effect)]
        }
        Some(SearchResult::None | SearchResult::Unproved(_)) => Vec::new(),
        None => vec![match rule.effect {
            Effect::Allow => "no request gets through this grant".to_owned(),
            Effect::Ask => "this meets nothing that would otherwise be allowed".to_owned(),
            Effect::Deny => "this meets nothing that is granted".to_owned(),
        }],
    };
    if rule.effect == Effect::Allow {
        let spans = verbs.iter().flat_map(|verb| restrictions(model, pattern, *verb, &holds(*verb)));
        let spans: BTreeSet<Span> = spans.collect();
        let named = text::some_of(spans.into_iter().map(|span| sources.location(span)), "statement");
        lines.extend(named.map(|spans| format!("restricted by {spans}")));
    }
    lines
}

fn restrictions(model: &Model, pattern: &Pattern, verb: Verb, granted: &Formula) -> Vec<Span> {
    let view = model.view(verb, Some(pattern));
    let near = view.parts.iter().filter(|part| part.effect != Effect::Allow).take(MAX_RESTRICTIONS);
    let meeting = near.filter(|part| {
        let both = Formula::all([granted.clone(), part.matches.clone(), matches_directly(part.target, verb)]);
        model.is_possible(&both, Some(pattern)) != Ok(false)
    });
    meeting.map(|part| part.origin.span).collect()
}

/// Restricts a search to the commands that match a pattern themselves. The model over-approximates: it assumes that any
/// command may start a restricted command.
fn matches_directly(restricted: &Pattern, verb: Verb) -> Formula {
    if verb == Verb::Run { Formula::of(&restricted.region()) } else { Formula::TRUE }
}

/// The statement at the cursor, if targets account for it. A `sandbox` setting has no verb.
fn enforceable(policy: &Policy, cursor: Span) -> Option<(Subject, Block, Vec<Option<Verb>>)> {
    let rules = policy
        .rules
        .iter_enumerated()
        .map(|(id, rule)| (Subject::Rule(id), &rule.origin, rule.block, &*rule.selector.verbs));
    let limits = policy
        .limits
        .iter_enumerated()
        .map(|(id, limit)| (Subject::Limit(id), &limit.origin, limit.block, &*limit.selector.verbs));
    let credentials = policy.credentials.iter().enumerate().map(|(index, credential)| {
        (Subject::Credential(index), &credential.origin, credential.block, &[Verb::Http][..])
    });
    let settings = policy
        .sandbox
        .iter()
        .enumerate()
        .map(|(index, setting)| (Subject::Setting(index), &setting.origin, setting.block, &[][..]));
    let mut statements = rules.chain(limits).chain(credentials).chain(settings);
    let (subject, _, block, verbs) = statements.find(|(_, origin, ..)| origin.span.contains(cursor))?;
    Some((subject, block, if verbs.is_empty() { vec![None] } else { verbs.iter().copied().map(Some).collect() }))
}

/// Each target is built alone, so that none hides another's gaps, and shows its worst coverage entry for the statement.
fn enforcement(
    request: &RequestContext,
    job: &Job,
    subject: Subject,
    verbs: &[Option<Verb>],
) -> Result<Paragraph, RequestError> {
    let governs = |target: &TargetName| verbs.iter().any(|verb| catalogue::governs(*target, *verb));
    let is_own = |entry: &&Entry| entry.subject == Some(subject);
    let mut groups: BTreeMap<(Status, String), Vec<TargetName>> = BTreeMap::new();
    let mut unbuilt = Vec::new();
    for target in TargetName::built().filter(governs) {
        request.check_cancelled()?;
        match build::build(job, &BTreeSet::from([target])) {
            Ok(built) => {
                let entries = built.coverage.rules.iter().filter(is_own).filter_map(|entry| entry.targets.get(&target));
                let worst = entries.max_by_key(|entry| (entry.status, entry.waived.is_none()));
                let Some(entry) = worst.filter(|entry| entry.status != Status::Elsewhere) else { continue };
                groups.entry((entry.status, remark(entry))).or_default().push(target);
            }
            Err(error) => unbuilt.push(format!("  not built: {error}")),
        }
    }
    let mut lines = vec!["Targets, each built alone with no options:".to_owned()];
    for ((status, remark), targets) in groups {
        lines.push(format!("  {status}: {}{remark}", text::list(targets, "and")));
    }
    lines.extend(unbuilt);
    if lines.len() == 1 {
        lines = vec!["No target of `polc build` enforces this.".to_owned()];
    }
    if governs(&TargetName::Run) {
        lines.push("`polc run --dry-run` tells what `polc run` does with it.".to_owned());
    }
    Ok(lines)
}

fn remark(entry: &TargetEntry) -> String {
    match (entry.status, &entry.waived) {
        (Status::Exact, _) => String::new(),
        (_, Some(_)) => format!(" (waived; {})", entry.reason),
        (_, None) => format!(" ({})", entry.reason),
    }
}
