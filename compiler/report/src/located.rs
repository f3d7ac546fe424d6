//! A diagnostic with lines and columns in the place of spans, so that it outlives its sources. It is also the JSON that
//! scripts read: keys may be added, and never change.

use polc_formats::secrets::Redaction;
use polc_syntax::diagnostic::{Code, Diagnostic, Severity, WitnessContext};
use polc_syntax::source::{Sources, Span};
use polc_syntax::text;
use serde::Serialize;

#[derive(Serialize)]
pub struct LocatedDiagnostic {
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    #[serde(flatten)]
    pub location: Location,
    pub witness: Option<String>,
    #[serde(flatten)]
    pub context: WitnessContext,
    pub help: Option<String>,
    pub related: Vec<Related>,
    /// The witness and its context, for a person.
    #[serde(skip)]
    pub evidence: Vec<String>,
}

#[derive(Serialize)]
pub struct Related {
    pub message: String,
    #[serde(flatten)]
    pub location: Location,
}

#[derive(Serialize, Clone, PartialEq, Eq, Hash)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub end_line: usize,
    /// Just past the end.
    pub end_column: usize,
}

impl Location {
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

impl LocatedDiagnostic {
    /// Without the secrets of another tool's settings.
    pub fn all(diagnostics: &[Diagnostic], sources: &Sources) -> Vec<Self> {
        if diagnostics.is_empty() {
            return Vec::new();
        }
        let redaction = Redaction::of(sources);
        diagnostics.iter().map(|diagnostic| Self::unredacted(&redaction.diagnostic(diagnostic), sources)).collect()
    }

    /// With any secret that the diagnostic quotes, as suits an editor, which shows the file itself.
    pub fn unredacted(diagnostic: &Diagnostic, sources: &Sources) -> Self {
        let related = |(span, message): &(Span, String)| Related {
            message: message.clone(),
            location: Location::new(*span, sources),
        };
        Self {
            code: diagnostic.code,
            severity: diagnostic.code.severity(),
            message: diagnostic.message.clone(),
            location: Location::new(diagnostic.span, sources),
            witness: diagnostic.witness.clone(),
            context: (*diagnostic.context).clone(),
            evidence: evidence(diagnostic),
            help: diagnostic.help.clone(),
            related: diagnostic.related.iter().map(related).collect(),
        }
    }

    /// All that the diagnostic says, as plain lines that are safe to print.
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

/// The path to a finding and the request that shows it, as lines that are safe to print.
pub fn evidence(diagnostic: &Diagnostic) -> Vec<String> {
    const MOST_STEPS: usize = 24;
    let WitnessContext { task, tool, given, path } = &*diagnostic.context;
    let mut lines: Vec<String> = path.iter().take(MOST_STEPS).map(|step| format!("path:    {step}")).collect();
    let flags = [("task", task), ("tool", tool)]
        .into_iter()
        .filter_map(|(flag, name)| Some(format!("--{flag} {}", name.as_ref()?)));
    if let Some(flags) = flags.reduce(|task, tool| format!("{task} {tool}")) {
        lines.push(format!("scope:   {flags}"));
    }
    lines.extend(history(given).take(MOST_STEPS).map(|step| format!("given:   {step}")));
    lines.extend(diagnostic.witness.as_ref().map(|witness| format!("request: {}", text::shorten(witness, 400))));
    lines.iter().map(|line| text::visible(line)).collect()
}

/// The steps that lead up to a request, with a run of the same step as one line.
pub fn history(given: &[String]) -> impl Iterator<Item = String> {
    given.chunk_by(|one, other| one == other).map(|steps| {
        let times = if steps.len() > 1 { format!("  ({} times)", steps.len()) } else { String::new() };
        text::shorten(&steps[0], 400) + &times
    })
}
