//! Pairs the entries of `coverage.json` with the policy's statements, and checks what needs no artifact.

use std::collections::{BTreeMap, HashMap, VecDeque};

use polc_core::policy::{Loss, TargetName, Verb};
use polc_syntax::source::Span;
use polc_syntax::text::{self, Word};
use polc_targets::build::{self, Item};
use polc_targets::catalogue::{self, Role};
use polc_targets::coverage::{Coverage, Entry};
use polc_targets::job::Job;
use polc_targets::ledger::{Status, Subject};

use super::Kind;
use super::audit::{Audit, describe};
use super::gaps::Gap;

pub struct Claims<'a> {
    pub entries: BTreeMap<(Subject, Option<Verb>), &'a Entry>,
    pub spans: HashMap<Subject, Span>,
    /// Statements without an entry, and entries without a statement.
    pub mismatches: Vec<(String, Option<Span>)>,
    pub(super) items: Vec<Item>,
}

impl<'a> Claims<'a> {
    /// Entries go by their text, so that a new comment in the policy changes nothing.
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

        let items = build::items(job);
        let (mut entries, mut mismatches) = (BTreeMap::new(), Vec::new());
        for item in &items {
            let text = text::shorten(&item.text, build::LONGEST_TEXT);
            // An `http` restriction has an entry for raw connections only where a target lets one through.
            let optional = (item.verbs == [Some(Verb::Http)]).then_some(Some(Verb::Connect));
            for verb in item.verbs.iter().copied().chain(optional) {
                let entry = unpaired.get_mut(&(item.kind, text.clone(), verb)).and_then(VecDeque::pop_front);
                entries.extend(entry.map(|entry| ((item.subject, verb), entry)));
                if Some(verb) != optional && entry.is_none_or(|it| !it.targets.keys().eq(coverage.targets.keys())) {
                    let what = describe(item.subject, verb);
                    mismatches.push((format!("it does not account for {what} under each target"), item.span));
                }
            }
        }
        for entry in unpaired.values().flatten() {
            let text = text::shorten(&entry.text, 100);
            mismatches.push((format!("it accounts for `{text}`, which the policy does not say"), None));
        }
        let spans = items.iter().filter_map(|item| Some((item.subject, item.span?))).collect();
        Self { entries, spans, mismatches, items }
    }
}

/// Follows the target's reader, which has said what it delegates.
pub fn check(audit: &mut Audit) {
    let Job { policy, scope, .. } = *audit.job;
    let is_monitor = audit.target == TargetName::Monitor;
    let evaluates = is_monitor || audit.target == TargetName::Ascent;
    let monitored = if let Role::Export(export) = catalogue::of(audit.target).role { export.monitored } else { &[] };
    let governed = Verb::ALL
        .iter()
        .filter(|verb| !evaluates && !monitored.contains(verb) && catalogue::governs(audit.target, Some(**verb)));
    let standing: HashMap<Verb, _> = governed.map(|verb| (*verb, audit.standing(*verb).ledger)).collect();

    for item in &audit.claims.items {
        for &verb in &item.verbs {
            let loss =
                if let Subject::Unmodelled(index) = item.subject { Some(policy.unmodelled[index].loss) } else { None };
            let is_governed = catalogue::governs(audit.target, verb)
                && (is_monitor || scope.includes(item.block))
                && (catalogue::adds_credentials(audit.target) || !matches!(item.subject, Subject::Credential(_)))
                && loss != Some(Loss::Behaviour);
            match loss.filter(|_| is_governed) {
                Some(Loss::Restriction) => {
                    audit.gaps.push(Gap::without_request(item.subject, verb, "polc cannot represent this restriction"));
                }
                Some(_) => audit.derive(item.subject, verb, Status::Stricter, "polc cannot represent this grant"),
                None => {}
            }
            let Some(account) = audit.account(item.subject, verb) else { continue };
            match (is_governed, account.status) {
                (false, Status::Elsewhere) => {}
                (false, _) => audit.misstated(item.subject, verb, "not for this target to enforce"),
                (true, Status::Elsewhere) if !audit.delegated.contains(&(item.subject, verb)) => {
                    audit.misstated(item.subject, verb, "for this target to enforce");
                }
                (true, _) => {}
            }
            if let Some(verdict) = verb.and_then(|verb| standing.get(&verb)?.get(item.subject, verb)) {
                audit.derive(item.subject, verb, verdict.status, &verdict.reason);
            }
        }
    }
}

/// The lists are fixed for each target, so they can be neither shortened nor added to.
pub fn check_terms(audit: &mut Audit, assumptions: Vec<String>, baseline: Vec<String>) {
    let terms = &audit.output.coverage.targets[&audit.target];
    for (what, mut fixed, stated) in
        [("assumptions", assumptions, &terms.assumptions), ("baseline", baseline, &terms.baseline)]
    {
        let mut stated = stated.clone();
        stated.sort();
        fixed.sort();
        if stated != fixed {
            let message = format!("`{what}` in coverage.json is not the target's list for the options in force");
            audit.report(Kind::Misstates, message);
        }
    }
}
