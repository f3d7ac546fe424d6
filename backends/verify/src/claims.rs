//! Pairs the entries of `coverage.json` with the policy's statements.

use std::collections::{BTreeMap, HashMap, VecDeque};

use polc_core::policy::{Block, Selector, Verb};
use polc_syntax::source::{Origin, Span};
use polc_syntax::text::{self, Word};
use polc_targets::coverage::{Coverage, Entry, Kind as EntryKind, LONGEST_TEXT};
use polc_targets::job::Job;
use polc_targets::subject::Subject;

/// A statement that needs a coverage entry for each of its verbs. A setting has one entry, without a verb.
pub struct Statement {
    pub subject: Subject,
    pub block: Block,
    pub verbs: Vec<Option<Verb>>,
    kind: EntryKind,
    span: Option<Span>,
    text: String,
}

/// In the order of their spans, with the default denial last.
fn statements(job: &Job) -> Vec<Statement> {
    let policy = job.policy;
    let mut all = Vec::new();
    let mut add = |subject, kind, origin: &Origin, block, verbs| {
        all.push(Statement { subject, block, verbs, kind, span: Some(origin.span), text: origin.summary() });
    };
    let verbs_of = |selector: &Selector| selector.verbs.iter().map(|verb| Some(*verb)).collect();
    for (id, rule) in policy.rules.iter_enumerated() {
        add(Subject::Rule(id), EntryKind::Rule, &rule.origin, rule.block, verbs_of(&rule.selector));
    }
    for (id, limit) in policy.limits.iter_enumerated() {
        add(Subject::Limit(id), EntryKind::Limit, &limit.origin, limit.block, verbs_of(&limit.selector));
    }
    for (index, setting) in policy.sandbox.iter().enumerate() {
        add(Subject::Setting(index), EntryKind::Setting, &setting.origin, setting.block, vec![None]);
    }
    for (index, it) in policy.credentials.iter().enumerate() {
        add(Subject::Credential(index), EntryKind::Credential, &it.origin, it.block, vec![Some(Verb::Http)]);
    }
    all.extend(policy.unmodelled.iter().enumerate().map(|(index, entry)| Statement {
        subject: Subject::Unmodelled(index),
        block: Block::Top,
        verbs: vec![Some(entry.verb)],
        kind: EntryKind::Unmodelled,
        span: Some(entry.span),
        text: text::visible(&entry.what),
    }));
    all.sort_by_key(|statement| statement.span);
    all.push(Statement {
        subject: Subject::Default,
        block: Block::Top,
        verbs: Verb::ALL.iter().map(|verb| Some(*verb)).collect(),
        kind: EntryKind::Default,
        span: None,
        text: "deny what nothing grants".to_owned(),
    });
    all
}

pub(crate) struct Claims<'a> {
    pub entries: BTreeMap<(Subject, Option<Verb>), &'a Entry>,
    pub spans: HashMap<Subject, Span>,
    /// Statements without an entry, and entries without a statement.
    pub mismatches: Vec<(String, Option<Span>)>,
    pub statements: Vec<Statement>,
}

impl<'a> Claims<'a> {
    /// Entries are paired by their text, so that a new comment in the policy changes nothing.
    pub fn new(job: &Job, coverage: &'a Coverage) -> Self {
        let mut in_order: Vec<&Entry> = coverage.rules.iter().collect();
        in_order.sort_by_key(|entry| entry.line);
        let mut by_text: BTreeMap<_, Vec<&Entry>> = BTreeMap::new();
        for entry in in_order {
            by_text.entry((entry.kind, entry.text.clone(), entry.verb)).or_default().push(entry);
        }
        // The same words in another file or block are another statement, and may have another status.
        let files: HashMap<&str, usize> =
            job.sources.ids().map(|id| (job.sources.portable_name(id), id.index())).collect();
        let by_file = |(key, mut entries): (_, Vec<&'a Entry>)| {
            entries.sort_by_key(|entry| entry.file.as_deref().and_then(|file| files.get(file)).unwrap_or(&0));
            (key, VecDeque::from(entries))
        };
        let mut unpaired: BTreeMap<_, _> = by_text.into_iter().map(by_file).collect();

        let statements = statements(job);
        let (mut entries, mut mismatches) = (BTreeMap::new(), Vec::new());
        for statement in &statements {
            let text = text::shorten(&statement.text, LONGEST_TEXT);
            // An `http` restriction has an entry for raw connections only where a target lets one through.
            let optional = (statement.verbs == [Some(Verb::Http)]).then_some(Some(Verb::Connect));
            for verb in statement.verbs.iter().copied().chain(optional) {
                let entry = unpaired.get_mut(&(statement.kind, text.clone(), verb)).and_then(VecDeque::pop_front);
                if let Some(entry) = entry {
                    entries.insert((statement.subject, verb), entry);
                }
                if Some(verb) != optional && entry.is_none_or(|it| !it.targets.keys().eq(coverage.targets.keys())) {
                    let what = describe(statement.subject, verb);
                    mismatches.push((format!("it does not account for {what} under each target"), statement.span));
                }
            }
        }
        for entry in unpaired.values().flatten() {
            let text = text::shorten(&entry.text, 100);
            mismatches.push((format!("it accounts for `{text}`, which the policy does not say"), None));
        }
        let spans = statements.iter().filter_map(|statement| Some((statement.subject, statement.span?))).collect();
        Self { entries, spans, mismatches, statements }
    }
}

/// A coverage entry, as a phrase.
pub fn describe(subject: Subject, verb: Option<Verb>) -> String {
    match (subject, verb) {
        (Subject::Default, Some(verb)) => format!("the default denial of `{verb}`"),
        (_, Some(verb)) => format!("`{verb}` in this statement"),
        (_, None) => "this setting".to_owned(),
    }
}
