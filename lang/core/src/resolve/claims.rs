//! Assertions, tests and waivers.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use polc_syntax::ast::{self, GivenResult, Spanned, StatementKind, Step, Text};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{FileId, Origin, Span};
use polc_syntax::text::Word;
use polc_syntax::value::{self, Value};

use super::load::Files;
use super::{ResolveError, Resolver, SANDBOX_KEYS, every, resolve_file};
use crate::policy::{
    Assertion, BUILT_IN_LABELS, Block, Claim, Condition, GapSubject, Interpretation, Policy, Promise, Selector, Test,
    TestStep, ToolFailure, Waived, Waiver, without_absent,
};
use crate::request::Request;

/// The words that a waiver of a gap can have instead of a verb.
const GAP_KINDS: [&str; 3] = ["setting", "default", "unmodelled"];

impl Resolver<'_> {
    /// A ceiling (`assert within`) is resolved as a separate policy, whose own assertions are ignored.
    pub(super) fn assertions(
        &mut self,
        files: &Files,
        root: FileId,
        settings: &BTreeMap<String, String>,
    ) -> Result<Vec<Assertion>, ResolveError> {
        if root != FileId::ROOT {
            return Ok(Vec::new());
        }
        let mut ceilings: HashMap<FileId, Arc<Policy>> = HashMap::new();
        let mut failure = None;
        let assertions = self.scoped(|resolver, block, origin, kind| {
            let StatementKind::Assertion { claim, because } = kind else { return None };
            let claim = match &**claim {
                ast::Claim::Answer { promise, selector, guard } => {
                    let interpretation =
                        if *promise == Promise::Always { Interpretation::Grant } else { Interpretation::Wide };
                    let (selector, condition) = resolver.requests(selector, interpretation, guard.as_ref(), origin)?;
                    Claim::Answer { promise: *promise, selector, condition }
                }
                ast::Claim::Possible { selector, guard } => {
                    let (selector, condition) =
                        resolver.requests(selector, Interpretation::Grant, guard.as_ref(), origin)?;
                    Claim::Possible { selector, condition }
                }
                ast::Claim::Invariant(condition) => {
                    let condition = resolver.invariant(condition);
                    if matches!(block, Block::Tool(_)) {
                        let message = "an invariant is about whole sessions, so it cannot stand in a tool's block";
                        let error = Diagnostic::new(Code::Misplaced, origin.span, message);
                        return resolver.report(error.help("move it to the top level, or to a task's block"));
                    }
                    Claim::Invariant(condition?)
                }
                ast::Claim::NoFlow { from, to } => {
                    let [from, to] = [from, to].map(|label| resolver.known_label(label));
                    Claim::NoFlow { from: from?, to: to? }
                }
                ast::Claim::Within(path) => {
                    let file = files.referenced(path)?;
                    if file == root {
                        return resolver.error(Code::Import, path.span, "a policy cannot be its own ceiling");
                    }
                    if let std::collections::hash_map::Entry::Vacant(entry) = ceilings.entry(file) {
                        let ceiling = resolve_file(files, file, settings, resolver.diagnostics)
                            .map_err(|error| failure = Some(error));
                        entry.insert(Arc::new(ceiling.ok()?.0));
                    }
                    Claim::Within(ceilings[&file].clone())
                }
            };
            Some(Assertion { origin: origin.clone(), block, claim, because: resolver.reason(because.as_ref())? })
        });
        failure.map_or(Ok(assertions), Err)
    }

    /// The requests that an assertion is about.
    fn requests(
        &mut self,
        selector: &ast::Selector,
        interpretation: Interpretation,
        guard: Option<&ast::Literal>,
        origin: &Origin,
    ) -> Option<(Box<Selector>, Option<Condition>)> {
        let selector = self.selector(selector, interpretation, origin);
        let (condition, _) = self.guard(guard, selector.as_ref(), None)?;
        Some((Box::new(selector?), condition))
    }

    /// A label must exist: a flow from a misspelt label would be proved impossible, so the assertion would hold
    /// vacuously.
    fn known_label(&mut self, label: &Text) -> Option<String> {
        let declared = self.outline.scoped.iter().filter_map(|(_, statement)| match &statement.kind {
            StatementKind::Label { name, .. } => Some(&*name.value),
            _ => None,
        });
        let mut known: Vec<&str> = declared.chain(BUILT_IN_LABELS).collect();
        known.sort_unstable();
        known.dedup();
        if known.contains(&&*label.value) {
            return Some(label.value.clone());
        }
        self.unknown(&label.value, Diagnostic::unknown("label", &label.value, label.span, known.into_iter()))
    }

    pub(super) fn tests(&mut self) -> Vec<Test> {
        self.scoped(|resolver, block, _, kind| {
            let StatementKind::Test { name, steps } = kind else { return None };
            if !steps.iter().any(|step| matches!(step.value, Step::Expect { .. })) {
                return resolver.error(
                    Code::InvalidValue,
                    name.span,
                    "this test expects nothing; add an `expect` line",
                );
            }
            let steps = every(steps.iter().map(|step| Some((step.span, resolver.test_step(step)?))))?;
            resolver.check_results(&steps)?;
            Some(Test { block, name: name.value.clone(), steps })
        })
    }

    /// Each `given result of` needs an earlier call that has no result yet.
    fn check_results<'s>(&mut self, steps: &'s [(Span, TestStep)]) -> Option<()> {
        let mut pending: HashMap<(&str, Value), usize> = HashMap::new();
        let check = |(span, step): &'s (Span, TestStep)| {
            match step {
                TestStep::Request { request: Request::Call(tool, arguments), result: None, .. } => {
                    *pending.entry((tool, self.present_arguments(tool, arguments))).or_default() += 1;
                }
                TestStep::Result { request: Request::Call(tool, arguments), .. } => {
                    let calls = pending.entry((tool, self.present_arguments(tool, arguments))).or_default();
                    *calls = calls.checked_sub(1).or_else(|| {
                        let error = Diagnostic::new(Code::InvalidValue, *span, "no such call is waiting for a result");
                        self.report(error.help("put a `given call` with the same tool and arguments before this"))
                    })?;
                }
                _ => {}
            }
            Some(())
        };
        every(steps.iter().map(check)).map(drop)
    }

    fn present_arguments(&self, tool: &str, arguments: &Value) -> Value {
        let declarations = self.tools.iter().filter(|declared| declared.names.matches(tool));
        without_absent(arguments, declarations).unwrap_or_else(|| arguments.clone())
    }

    fn test_step(&mut self, step: &Spanned<Step>) -> Option<TestStep> {
        Some(match &step.value {
            Step::Context { key, text: Text { value: text, span } } => match &*key.value {
                "time" => {
                    let help = "a time is written as in \"2024-05-15T15:00:00Z\"";
                    TestStep::Time(value::parse_time(text).or_else(|| self.error(Code::InvalidValue, *span, help))?)
                }
                "role" => TestStep::Role(text.clone()),
                "agent" => TestStep::Agent(text.clone()),
                "label" => TestStep::Label(text.clone()),
                role => TestStep::Message { role: role.to_owned(), text: text.clone() },
            },
            Step::Expect { expected, request, because } => TestStep::Expect {
                expected: *expected,
                request: self.request(request)?,
                because: because.as_ref().map(|text| text.value.clone()),
            },
            Step::Given { request, outcome } => {
                let request = self.request(request)?;
                let (approved, result) = match outcome {
                    GivenResult::Refused => return Some(TestStep::Refused(request)),
                    GivenResult::WentAhead => (None, None),
                    GivenResult::Approved { approval, approver } => {
                        (self.approval_named(approval).map(|_| Some((approval.value.clone(), approver.clone())))?, None)
                    }
                    GivenResult::Finished(result) => (None, Some(self.result_of(&request, result, step.span)?)),
                };
                TestStep::Request { request, approved, result }
            }
            Step::Result { request, result } => {
                let request = self.request(request)?;
                TestStep::Result { result: self.result_of(&request, result, step.span)?, request }
            }
        })
    }

    fn result_of(
        &mut self,
        request: &Request,
        result: &Result<Value, String>,
        span: Span,
    ) -> Option<Result<Value, ToolFailure>> {
        match request {
            Request::Call(..) => Some(result.clone().map_err(ToolFailure)),
            _ => self.error(Code::Misplaced, span, "only a `call` returns or fails"),
        }
    }

    fn request(&mut self, syntax: &ast::Request) -> Option<Request> {
        Request::from_syntax(syntax, &self.anchors).map_or_else(|error| self.report(*error), Some)
    }

    pub(super) fn waivers(&mut self) -> Vec<Waiver> {
        self.scoped(|resolver, block, origin, kind| {
            let StatementKind::Waiver { is_gap, subject, selector, because } = kind else { return None };
            let kind = |selector: &&ast::Selector| GAP_KINDS.contains(&&*selector.verbs[0].value);
            let named = selector.as_ref().filter(|_| *is_gap).filter(kind);
            let subject = if *is_gap {
                let gaps = named.map_or(Some(GapSubject::Anything), |named| resolver.gaps_in(named));
                resolver.word("target", subject).zip(gaps).map(|(pattern, gaps)| Waived::Gap(pattern, gaps))
            } else {
                resolver.warning(subject)
            };
            let selector = (selector.as_ref().filter(|_| named.is_none()))
                .map_or(Some(None), |selector| resolver.selector(selector, Interpretation::Wide, origin).map(Some));
            let reason = resolver.reason(Some(because))?.filter(|reason| !reason.trim().is_empty());
            let because =
                reason.or_else(|| resolver.error(Code::InvalidValue, because.span, "a waiver must say why"))?;
            Some(Waiver { origin: origin.clone(), block, subject: subject?, selector: selector?, because })
        })
    }

    /// `setting KEY`, `default VERB` and `unmodelled VERB` have the form of a selector.
    fn gaps_in(&mut self, syntax: &ast::Selector) -> Option<GapSubject> {
        let (kind, patterns) = (&*syntax.verbs[0].value, &syntax.patterns);
        let is_plain = syntax.except.is_empty() && patterns.at.is_empty() && patterns.from.is_empty();
        let ([_], [item], true) = (&syntax.verbs[..], &patterns.items[..], is_plain) else {
            return self.error(Code::InvalidValue, syntax.span, format!("`{kind}` takes one word here"));
        };
        let word = Text { value: item.text.clone(), span: item.span };
        match kind {
            "default" => self.word("verb", &word).map(GapSubject::Default),
            "unmodelled" => self.word("verb", &word).map(GapSubject::Unmodelled),
            _ => match SANDBOX_KEYS.iter().copied().find(|key| *key == word.value) {
                Some(key) => Some(GapSubject::Setting(key)),
                None => {
                    self.report(Diagnostic::unknown("setting", &word.value, word.span, SANDBOX_KEYS.iter().copied()))
                }
            },
        }
    }

    fn warning(&mut self, name: &Text) -> Option<Waived> {
        let warnings = Code::warnings().map(|word| word as &str);
        if warnings.clone().any(|warning| warning == name.value) {
            Some(Waived::Check(name.value.clone()))
        } else if Code::from_word(&name.value).is_some() {
            self.error(
                Code::InvalidValue,
                name.span,
                format!("`{}` is an error, and a waiver cannot silence an error", name.value),
            )
        } else {
            self.report(Diagnostic::unknown("warning", &name.value, name.span, warnings))
        }
    }
}
