//! Diagnostics for a person, drawn by miette.

use std::collections::BTreeMap;
use std::fmt;

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, SourceCode};
use polc_formats::secrets::Redaction;
use polc_report::located::evidence;
use polc_syntax::diagnostic::{Diagnostic, Severity};
use polc_syntax::source::{FileId, Sources, Span};
use polc_syntax::text;

use super::excerpt::Excerpt;
use super::terminal::{Stream, visible_lines};

const MAX_SHOWN: usize = 200;
const MAX_LABELS: usize = 12;

/// A diagnostic in the form that miette draws.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Renderable {
    code: Option<String>,
    severity: miette::Severity,
    message: String,
    help: Option<String>,
    excerpt: Excerpt,
    labels: Vec<Option<String>>,
    other_files: Vec<Renderable>,
}

pub fn diagnostics(diagnostics: &[Diagnostic], sources: &Sources, stream: Stream) -> String {
    let findings: Vec<_> = diagnostics.iter().map(|diagnostic| (diagnostic, diagnostic.code.severity())).collect();
    with_severities(&findings, sources, stream)
}

/// For diagnostics whose severities a project has chosen.
pub fn with_severities(diagnostics: &[(&Diagnostic, Severity)], sources: &Sources, stream: Stream) -> String {
    if diagnostics.is_empty() {
        return String::new();
    }
    let redaction = Redaction::of(sources);
    let theme = if stream.has_colour() { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false).with_links(false);
    let mut out = String::new();
    // Errors must not be crowded out by warnings.
    let errors = diagnostics.iter().filter(|(_, severity)| *severity == Severity::Error).count();
    let mut remaining = [MAX_SHOWN.saturating_sub(errors), MAX_SHOWN];
    for &(diagnostic, severity) in diagnostics {
        let remaining = &mut remaining[usize::from(severity == Severity::Error)];
        if *remaining > 0 {
            *remaining -= 1;
            let diagnostic = &redaction.diagnostic(diagnostic);
            if handler.render_report(&mut out, &Renderable::new(diagnostic, severity, sources, &redaction)).is_err() {
                out += &format!("{}: {}\n", sources.location(diagnostic.span), text::visible(&diagnostic.message));
            }
            out.push('\n');
        }
    }
    if diagnostics.len() > MAX_SHOWN {
        out += &format!("… and {} more; `polc check --format json` lists them all\n\n", diagnostics.len() - MAX_SHOWN);
    }
    out
}

impl Renderable {
    fn new(diagnostic: &Diagnostic, severity: Severity, sources: &Sources, redaction: &Redaction) -> Self {
        let mut files: BTreeMap<FileId, Vec<(Span, Option<String>)>> = BTreeMap::new();
        for (span, label) in diagnostic.related.iter().take(MAX_LABELS) {
            files.entry(span.file).or_default().push((*span, Some(text::visible(label))));
        }
        let renderable = |labels: Vec<(Span, Option<String>)>| {
            let (spans, labels): (Vec<Span>, _) = labels.into_iter().unzip();
            let (message, excerpt) = ("in another file".to_owned(), Excerpt::new(sources, &spans, redaction));
            Self {
                code: None,
                severity: miette::Severity::Advice,
                message,
                help: None,
                excerpt,
                labels,
                other_files: Vec::new(),
            }
        };
        let own = renderable(
            [vec![(diagnostic.span, None)], files.remove(&diagnostic.span.file).unwrap_or_default()].concat(),
        );
        let evidence: String = evidence(diagnostic).iter().map(|line| format!("\n{line}")).collect();
        Self {
            code: Some(format!("{severity}[{}]", diagnostic.code)),
            severity: if severity == Severity::Error { miette::Severity::Error } else { miette::Severity::Warning },
            message: text::visible(&text::shorten(&diagnostic.message, 1_000)) + &evidence,
            help: diagnostic.help.as_deref().map(|help| visible_lines(&text::shorten(help, 4_000))),
            other_files: files.into_values().map(renderable).collect(),
            ..own
        }
    }
}

impl miette::Diagnostic for Renderable {
    fn code(&self) -> Option<Box<dyn fmt::Display + '_>> {
        self.code.as_ref().map(|code| Box::new(code) as _)
    }

    fn severity(&self) -> Option<miette::Severity> {
        Some(self.severity)
    }

    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        self.help.as_ref().map(|help| Box::new(help) as _)
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&self.excerpt)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(self.labels.iter().zip(&self.excerpt.spans).map(|(label, (range, _))| match label {
            None => LabeledSpan::new_primary_with_span(None, range.clone()),
            Some(_) => LabeledSpan::new_with_span(label.clone(), range.clone()),
        })))
    }

    fn related(&self) -> Option<Box<dyn Iterator<Item = &dyn miette::Diagnostic> + '_>> {
        Some(Box::new(self.other_files.iter().map(|other| other as _)))
    }
}
