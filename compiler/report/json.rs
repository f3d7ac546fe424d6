//! The JSON that scripts read. Keys may be added, and never change.

use polc_lang::diagnostic::{Code, Diagnostic, Severity};
use polc_lang::eval::{Answer, Cause};
use polc_lang::linux;
use polc_lang::policy::{Approver, Denial, Effect, Policy};
use polc_lang::source::{Sources, Span};
use serde::Serialize;

#[derive(Serialize)]
pub struct Diagnostics {
    pub diagnostics: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Finding {
    code: Code,
    severity: Severity,
    message: String,
    #[serde(flatten)]
    place: Place,
    witness: Option<String>,
    help: Option<String>,
    related: Vec<Related>,
}

#[derive(Serialize)]
struct Related {
    message: String,
    #[serde(flatten)]
    place: Place,
}

#[derive(Serialize)]
struct Place {
    file: String,
    line: usize,
    column: usize,
}

impl Place {
    fn new(span: Span, sources: &Sources) -> Self {
        Self { file: sources.file(span.file).name.clone(), line: sources.line(span), column: sources.column(span) }
    }
}

impl Finding {
    pub fn new(diagnostic: &Diagnostic, sources: &Sources) -> Self {
        let related =
            |(span, message): &(Span, String)| Related { message: message.clone(), place: Place::new(*span, sources) };
        Self {
            code: diagnostic.code,
            severity: diagnostic.code.severity(),
            message: diagnostic.message.clone(),
            place: Place::new(diagnostic.span, sources),
            witness: diagnostic.witness.clone(),
            help: diagnostic.help.clone(),
            related: diagnostic.related.iter().map(related).collect(),
        }
    }
}

#[derive(Serialize)]
pub struct Decision {
    request: String,
    decision: Effect,
    rules: Vec<Rule>,
    /// `null` stands for whoever started polc.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    approvals: Vec<Option<String>>,
    /// For a syscall that is denied: `kill`, or an errno's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    denial: Option<&'static str>,
    /// For a default denial: a line that would allow it.
    #[serde(skip_serializing_if = "Option::is_none")]
    suggestion: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize, PartialEq)]
struct Rule {
    file: String,
    line: usize,
    because: Option<String>,
    effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Decision {
    pub fn new(request: String, answer: &Answer, policy: &Policy, sources: &Sources) -> Self {
        let rule = |cause: &Cause| {
            let span = cause.origin(policy)?.span;
            let error = cause.fault.as_ref().map(|fault| fault.message.to_string());
            let because = cause.because.clone().or_else(|| error.clone());
            Some(Rule {
                file: sources.file(span.file).name.clone(),
                line: sources.line(span),
                because,
                effect: cause.effect,
                error,
            })
        };
        let mut rules: Vec<Rule> = answer.causes.iter().filter_map(rule).collect();
        rules.dedup();
        let name = |approver: &Approver| match approver {
            Approver::Operator => None,
            Approver::Named(approval) => Some(policy.approvals[*approval].name.clone()),
        };
        Self {
            request,
            decision: answer.effect,
            error: rules.iter().find_map(|rule| rule.error.clone()),
            rules,
            approvals: answer.approvers.iter().map(name).collect(),
            denial: answer.denial.map(|denial| match denial {
                Denial::Kill => "kill",
                Denial::Errno(errno) => linux::errno_name(errno),
            }),
            suggestion: Some(super::nearest_grant::suggestions(answer, policy).join("\n"))
                .filter(|lines| !lines.is_empty()),
        }
    }

    /// The answer to what is not a request.
    pub fn malformed(line: String, error: String) -> Self {
        Self {
            request: line,
            decision: Effect::Deny,
            rules: Vec::new(),
            approvals: Vec::new(),
            denial: None,
            suggestion: None,
            error: Some(error),
        }
    }
}
