//! The JSON that scripts read. Keys may be added, and never change.

use polc_lang::diagnostic::{Circumstances, Code, Diagnostic, Severity};
use polc_lang::eval::Answer;
use polc_lang::linux;
use polc_lang::policy::{Denial, Effect, Policy};
use polc_lang::source::{Sources, Span};
use polc_lang::text;
use polc_runtime::monitor::{Citation, approval_name};
use serde::Serialize;

#[derive(Serialize)]
pub struct Diagnostics {
    pub diagnostics: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    #[serde(flatten)]
    pub place: Place,
    witness: Option<String>,
    #[serde(flatten)]
    circumstances: Circumstances,
    pub help: Option<String>,
    pub related: Vec<Related>,
    /// The witness and its circumstances, for a person.
    #[serde(skip)]
    pub evidence: Vec<String>,
}

#[derive(Serialize)]
pub struct Related {
    pub message: String,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Serialize, Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub end_line: usize,
    /// Just past the end.
    pub end_column: usize,
}

impl Place {
    fn new(span: Span, sources: &Sources) -> Self {
        let end = Span::new(span.file, span.range().end..span.range().end);
        Self {
            file: sources.file(span.file).name.clone(),
            line: sources.line(span),
            column: sources.column(span),
            end_line: sources.line(end),
            end_column: sources.column(end),
        }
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
            circumstances: (*diagnostic.circumstances).clone(),
            evidence: super::human::evidence(diagnostic),
            help: diagnostic.help.clone(),
            related: diagnostic.related.iter().map(related).collect(),
        }
    }

    /// All that it says, as plain lines that are safe to print.
    pub fn in_full(&self) -> String {
        let help = self.help.iter().flat_map(|help| help.lines()).map(|line| format!("help: {}", text::visible(line)));
        [text::visible(&self.message)]
            .into_iter()
            .chain(self.evidence.clone())
            .chain(help)
            .collect::<Vec<_>>()
            .join("\n")
    }
}

#[derive(Serialize)]
pub struct Decision {
    request: String,
    decision: Effect,
    rules: Vec<Citation>,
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

impl Decision {
    pub fn new(request: String, answer: &Answer, policy: &Policy, sources: &Sources) -> Self {
        let rules = Citation::all(answer, policy, sources, |event| format!("#{}", event + 1));
        Self {
            request,
            decision: answer.effect,
            error: rules.iter().find_map(|rule| rule.error.clone()),
            rules,
            approvals: answer.approvers.iter().map(|approver| approval_name(*approver, policy)).collect(),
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
