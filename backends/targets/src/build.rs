//! Runs the targets of a build, and settles their accounts: which gaps are waived, which another target closes, and
//! which stay open.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::eval::Session;
use polc_core::policy::{Block, Effect, Loss, Selector, TargetName, Verb};
use polc_core::region::Region;
use polc_core::request::Request;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{Origin, Span};
use polc_syntax::text::{self, Word};

use crate::catalogue;
use crate::coverage::{self, Account, Coverage, Entry, Kind, Terms};
use crate::gaps::OpenGaps;
use crate::job::{Artifact, Emitted, Job};
use crate::landlock;
use crate::ledger::{Leak, Ledger, Status, Subject, Verdict};
use crate::waivers::Waivers;

/// For the open gaps, and again for the closed ones. Confirming a witness reads every rule, so without a limit n gaps
/// would cost n².
const MOST_WITNESSES: usize = 100;

/// Of a statement in `coverage.json`, in characters.
pub const LONGEST_TEXT: usize = 400;

pub struct Build {
    /// `coverage.json` is among them.
    pub files: BTreeMap<String, Artifact>,
    pub coverage: Coverage,
    /// An error for each cause of open gaps, and a warning for each waiver that these targets did not need.
    pub diagnostics: Vec<Diagnostic>,
    /// How many gaps those errors stand for.
    pub open_gaps: usize,
}

/// A statement, as the accounts see it.
pub struct Item {
    pub subject: Subject,
    pub kind: Kind,
    pub span: Option<Span>,
    pub text: String,
    pub block: Block,
    pub verbs: Vec<Option<Verb>>,
}

pub fn build(job: &Job, targets: &BTreeSet<TargetName>) -> Result<Build, String> {
    let emit = |target: &TargetName| {
        catalogue::emit(*target, job).map(|emitted| (*target, emitted)).map_err(|error| format!("{target}: {error}"))
    };
    Ok(settle(job, catalogue::with_companions(targets).iter().map(emit).collect::<Result<_, _>>()?))
}

pub fn settle(job: &Job, outputs: BTreeMap<TargetName, Emitted>) -> Build {
    let (mut files, mut terms, mut ledgers) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for (target, Emitted { files: own, ledger, assumptions, baseline, requires, warnings, losses }) in outputs {
        files.extend(own);
        ledgers.insert(target, ledger);
        terms.insert(target, Terms { assumptions, baseline, requires, warnings, losses });
    }

    let waivers = ledgers.keys().map(|target| (*target, Waivers::new(job, *target))).collect();
    let (items, open) = (items(job), OpenGaps::default());
    let mut settlement = Settlement { job, ledgers, waivers, used_waivers: BTreeSet::new(), witnesses: [0; 2], open };
    let rules = items.iter().flat_map(|item| settlement.entries(item)).collect();
    let mut diagnostics = settlement.open.diagnostics(job);
    for (target, waivers) in &settlement.waivers {
        for index in waivers.all().difference(&settlement.used_waivers) {
            let span = job.policy.waivers[*index].origin.span;
            let unused = Diagnostic::new(Code::Unused, span, format!("this build has no such gap in {target}"));
            diagnostics.push(unused.help("remove the waiver, unless a build with other options needs it"));
        }
    }

    let coverage = Coverage {
        version: coverage::VERSION,
        options: job.options.clone(),
        params: job.policy.params.clone(),
        files: files.keys().cloned().collect(),
        targets: terms,
        rules,
    };
    files.insert(coverage::FILE_NAME.to_owned(), text::json(&coverage, true).into());
    Build { files, coverage, diagnostics, open_gaps: settlement.open.count() }
}

pub fn items(job: &Job) -> Vec<Item> {
    let policy = job.policy;
    let item = |subject, kind, origin: &Origin, block, verbs| Item {
        subject,
        kind,
        span: Some(origin.span),
        text: origin.summary(),
        block,
        verbs,
    };
    let verbs = |selector: &Selector| selector.verbs.iter().copied().map(Some).collect();
    let mut items = Vec::new();
    for (index, rule) in policy.rules.iter_enumerated() {
        items.push(item(Subject::Rule(index), Kind::Rule, &rule.origin, rule.block, verbs(&rule.selector)));
    }
    for (index, limit) in policy.limits.iter_enumerated() {
        items.push(item(Subject::Limit(index), Kind::Limit, &limit.origin, limit.block, verbs(&limit.selector)));
    }
    for (index, setting) in policy.sandbox.iter().enumerate() {
        items.push(item(Subject::Setting(index), Kind::Setting, &setting.origin, setting.block, vec![None]));
    }
    for (index, credential) in policy.credentials.iter().enumerate() {
        items.push(item(
            Subject::Credential(index),
            Kind::Credential,
            &credential.origin,
            credential.block,
            vec![Some(Verb::Http)],
        ));
    }
    for (index, entry) in policy.unmodelled.iter().enumerate() {
        let (subject, text) = (Subject::Unmodelled(index), text::visible(&entry.what));
        items.push(Item {
            subject,
            kind: Kind::Unmodelled,
            span: Some(entry.span),
            text,
            block: Block::Top,
            verbs: vec![Some(entry.verb)],
        });
    }
    items.sort_by_key(|item| item.span);
    let (text, verbs) = ("deny what nothing grants".to_owned(), Verb::ALL.iter().copied().map(Some).collect());
    items.push(Item { subject: Subject::Default, kind: Kind::Default, span: None, text, block: Block::Top, verbs });
    items
}

struct Settlement<'a> {
    job: &'a Job<'a>,
    ledgers: BTreeMap<TargetName, Ledger>,
    waivers: BTreeMap<TargetName, Waivers>,
    used_waivers: BTreeSet<usize>,
    /// How many have been sought for open gaps, and for closed ones.
    witnesses: [usize; 2],
    open: OpenGaps<'a>,
}

impl<'a> Settlement<'a> {
    fn entries(&mut self, item: &'a Item) -> Vec<Entry> {
        // An `http` restriction also closes raw connections. That is listed only where a target fails to.
        let leaks = |ledger: &Ledger| {
            ledger.get(item.subject, Verb::Connect).is_some_and(|verdict| verdict.status == Status::Gap)
        };
        let raw = (item.verbs == [Some(Verb::Http)] && self.ledgers.values().any(leaks)).then_some(Some(Verb::Connect));
        item.verbs.iter().copied().chain(raw).map(|verb| self.entry(item, verb)).collect()
    }

    fn entry(&mut self, item: &'a Item, verb: Option<Verb>) -> Entry {
        let verdicts: Vec<_> = self.ledgers.keys().map(|target| (*target, self.verdict(*target, item, verb))).collect();
        let enforces =
            |verdict: &Verdict| matches!(verdict.status, Status::Exact | Status::Snapshot | Status::Stricter);
        let enforcing: Vec<_> =
            verdicts.iter().filter(|(_, verdict)| enforces(verdict)).map(|(target, _)| *target).collect();
        let mut targets = BTreeMap::new();
        for (target, verdict) in verdicts {
            let mut account = Account {
                status: verdict.status,
                reason: verdict.reason,
                witness: None,
                closed_by: None,
                waived: None,
            };
            if verdict.status == Status::Gap {
                let closes = |closer: &TargetName| catalogue::may_close(self.job, *closer, target, item.subject, verb);
                account.closed_by = enforcing.iter().copied().find(closes);
                self.settle_gap(target, item, verb, &verdict.leaks, &mut account);
            }
            if target == TargetName::Landlock {
                landlock::admit_bypass(self.job, item.subject, verb, &mut account);
            }
            targets.insert(target, account);
        }
        let sources = self.job.sources;
        Entry {
            kind: item.kind,
            file: item.span.map(|span| sources.portable_name(span.file).to_owned()),
            line: item.span.map(|span| sources.line(span)),
            text: text::shorten(&item.text, LONGEST_TEXT),
            verb,
            targets,
        }
    }

    fn verdict(&self, target: TargetName, item: &Item, verb: Option<Verb>) -> Verdict {
        let policy = self.job.policy;
        if matches!(item.subject, Subject::Credential(_)) && !catalogue::adds_credentials(target) {
            return Verdict::elsewhere("only `polc gate` and `polc run` add a credential, so no artifact holds one");
        }
        if !catalogue::governs(target, verb) {
            return Verdict::elsewhere(format!("enforced by {}", catalogue::enforcers(verb)));
        }
        match (self.ledgers[&target].get(item.subject, verb), item.subject, item.block) {
            (Some(verdict), ..) => verdict.clone(),
            (None, Subject::Unmodelled(index), _) => match policy.unmodelled[index].loss {
                Loss::Grant => Verdict::stricter("polc cannot represent this grant, so it is left out"),
                Loss::Behaviour => Verdict::elsewhere("only the tool that the file was written for does this"),
                Loss::Restriction => {
                    Verdict::gap("polc cannot represent this restriction", None, &["restate it in the policy language"])
                }
            },
            (None, _, Block::Task(task)) if !self.job.scope.includes(item.block) => {
                Verdict::elsewhere(format!("it holds in another scope: --task {}", text::visible(&policy.tasks[task])))
            }
            (None, _, Block::Tool(tool)) if !self.job.scope.includes(item.block) => Verdict::elsewhere(format!(
                "it holds in another scope: --tool {}",
                text::visible(&policy.tools[tool].written)
            )),
            (None, Subject::Rule(index), _)
                if verb.is_some_and(|verb| !policy.rules[index].selector.concerns(verb)) =>
            {
                Verdict::exact()
            }
            (None, ..) => Verdict::gap("the target gave no account of it, which is a fault in polc", None, &[]),
        }
    }

    /// Holds the waivers against a gap, and reports it if it stays open.
    fn settle_gap(
        &mut self,
        target: TargetName,
        item: &'a Item,
        verb: Option<Verb>,
        leaks: &[Leak],
        account: &mut Account,
    ) {
        let policy = self.job.policy;
        let mut reasons = BTreeSet::new();
        let mut open = Vec::new();
        for leak in leaks {
            let requests = leak.requests.as_ref().filter(|_| verb.is_some());
            let mut waived = Vec::new();
            for (index, accepted) in self.waivers[&target].accepting(policy, item.subject, verb, requests.is_some()) {
                let because = &*policy.waivers[index].because;
                let is_counted = self.used_waivers.contains(&index) && reasons.contains(because);
                if is_counted || requests.is_none_or(|requests| requests.and(&accepted).find() != Ok(None)) {
                    self.used_waivers.insert(index);
                    reasons.insert(because);
                    waived.push(accepted);
                }
            }
            let is_untouched = waived.is_empty();
            let left = requests.unwrap_or(&Region::TRUE).without(&Region::any(waived));
            if is_untouched || left.has_member() != Ok(false) {
                open.push(Leak { requests: requests.map(|_| left), ..leak.clone() });
            }
        }
        let Some(first) = open.first() else {
            account.waived = Some(Vec::from_iter(reasons).join("; "));
            return;
        };
        account.reason.clone_from(&first.reason);
        let sought = &mut self.witnesses[usize::from(account.closed_by.is_some())];
        if let Some((verb, left)) = verb.zip(first.requests.as_ref()).filter(|_| *sought < MOST_WITNESSES) {
            *sought += 1;
            account.witness = self.witness(verb, left);
        }
        for leak in open.iter().filter(|_| account.closed_by.is_none()) {
            self.open.add(target, item, verb, leak, account.witness.as_deref().filter(|_| leak.cause == first.cause));
        }
    }

    /// A request of the region, once the evaluator has confirmed that the policy does not allow it.
    fn witness(&self, verb: Verb, region: &Region) -> Option<String> {
        let request = Request::from_point(verb, &region.find().ok()??);
        (Session::new(self.job.policy, self.job.scope).decide(&request).effect != Effect::Allow)
            .then(|| request.to_string())
    }
}
