//! The page for a sign-off. It is laid out once, as blocks, which Markdown and HTML then only write out.

mod coverage;
mod evidence;
mod html;
mod markdown;
mod page;
mod radius;

use polc_analysis::signoff::evidence::Status;
use polc_report::signoff::SignOff;
use polc_report::signoff::coverage::Grade;
use polc_report::signoff::waivers::Waiver;
use polc_syntax::diagnostic::Severity;
use polc_syntax::text::{self, Word};

pub use self::page::Page;
use self::page::{Block, Line, Tone};
use crate::report::graph::picture::Picture;

/// Past this a picture shows nothing, and Mermaid refuses to draw it.
const MOST_ARROWS: usize = 250;

impl Page {
    pub fn of(sign_off: &SignOff) -> Self {
        let mut page = Self { policy: text::visible(&sign_off.policy), blocks: Vec::new() };
        page.heading(1, Line::new("Sandbox policy report: ").code(&sign_off.policy));
        page.blocks.push(Block::Notice(sign_off.notice.into()));
        page.summary(sign_off);
        page.blast_radius(&sign_off.scopes);
        page.graph(sign_off);
        page.hardening(&sign_off.evidence);
        page.owasp(sign_off);
        page.coverage(&sign_off.coverage);
        page.waivers(&sign_off.waivers);
        page.findings(sign_off);
        page.heading(2, "What no sandbox addresses");
        page.list(sign_off.not_addressed.iter().map(|limit| (Line::new(limit), Vec::new())));
        page
    }

    fn summary(&mut self, sign_off: &SignOff) {
        self.heading(2, "Summary");
        let tally = |is_hardening: bool| {
            let items = || sign_off.evidence.iter().filter(|item| item.is_hardening == is_hardening);
            let counts = Status::ALL.iter().rev().map(|it| (*it, items().filter(|item| item.status == *it).count()));
            let parts = counts.filter(|(_, number)| *number > 0);
            Line::joined(parts.map(|(status, number)| evidence::badge(status).words(&format!(" {number}"))), ", ")
        };
        let counts = [(sign_off.errors, "error"), (sign_off.warnings, "warning")].map(|(n, noun)| text::count(n, noun));
        let checked = match sign_off.errors {
            0 => Line::new(&counts.join(", ")),
            _ => Line::default().badge(Tone::Bad, &counts[0]).words(&format!(", {}", counts[1])),
        };
        let targets = sign_off.coverage.targets.iter().map(|target| {
            let name = Line::new(target.name.word());
            match (&target.failure, target.counts.get(&Grade::Gap)) {
                (Some(_), _) => name.words(" ").badge(Tone::Bad, "cannot be built"),
                (None, Some(gaps)) => name.words(" ").badge(Tone::Bad, &text::count(*gaps, "open gap")),
                (None, None) => name,
            }
        });
        let unenforced = sign_off.coverage.unenforced.iter().map(|verb| Line::new(verb.word()));
        let params = sign_off.params.iter().map(|(name, value)| Line::default().code(&format!("{name}={value}")));
        let scopes = sign_off.scopes.shown.len() + sign_off.scopes.left_out;
        let rows = [
            ("Hardening list", tally(true)),
            ("Other evidence", tally(false)),
            ("Findings of polc check", checked),
            ("Targets", Line::joined(targets, ", ").or("none chosen")),
            ("Verbs that no chosen target enforces", Line::joined(unenforced, ", ").or("none")),
            ("Waivers", Line::new(&sign_off.waivers.len().to_string())),
            ("Scopes described", Line::new(&scopes.to_string())),
            ("Params", Line::joined(params, ", ")),
            ("Made by", Line::new(&format!("polc {}", sign_off.polc))),
        ];
        self.table(["Subject", "Result"], rows.map(|(subject, result)| vec![vec![subject.into()], vec![result]]));
        if sign_off.is_translated {
            self.paragraph(
                "Some statements were read from another format. The report is about the policy as polc reads it, which \
                 denies what nothing grants. The tool that the file was written for may leave more open.",
            );
        }
    }

    fn graph(&mut self, sign_off: &SignOff) {
        self.heading(2, "Graph");
        match sign_off.graph.as_ref().map(Picture::of).filter(|it| it.arrows.len() <= MOST_ARROWS) {
            Some(picture) => {
                self.paragraph(
                    "What may call, read, write or reach what. A heavy arrow has an approval or a taint rule on it.",
                );
                self.blocks.push(Block::Graph { svg: picture.svg(), mermaid: picture.mermaid() });
            }
            None => self
                .paragraph(Line::new("The graph is too large for this page. ").code("polc graph").words(" gives it.")),
        }
    }

    fn waivers(&mut self, waivers: &[Waiver]) {
        self.heading(2, "Waivers");
        if waivers.is_empty() {
            return self.paragraph("The policy has none.");
        }
        let row = |waiver: &Waiver| {
            let subject = Line::default().code(&waiver.waives);
            let subject = waiver.target.into_iter().fold(subject, |line, target| line.words(" of ").code(target));
            let requests = waiver.requests.as_ref().map_or("all".into(), |requests| Line::default().code(requests));
            let is_needed = match waiver.is_needed {
                Some(true) => Line::default().badge(Tone::Doubtful, "in use"),
                Some(false) => "silences no finding".into(),
                None => "not built here".into(),
            };
            let scope = radius::name(waiver.task.as_deref(), waiver.tool.as_deref());
            vec![
                vec![subject],
                vec![requests],
                vec![Line::default().prose(&waiver.because)],
                vec![scope, Line::default().location(&waiver.statement.location())],
                vec![is_needed],
            ]
        };
        self.table(["Waives", "Requests", "Because", "Where", "Use"], waivers.iter().map(row));
    }

    fn findings(&mut self, sign_off: &SignOff) {
        self.heading(2, "Findings of polc check");
        if sign_off.findings.shown.is_empty() {
            return self.paragraph("There are none, other than those that are waived.");
        }
        self.list(sign_off.findings.shown.iter().map(|finding| {
            let tone = if finding.severity == Severity::Error { Tone::Bad } else { Tone::Doubtful };
            let line = Line::default().badge(tone, finding.code.word()).words(" ").prose(&finding.message).words(" ");
            (line.location(&format!("{}:{}", finding.location.file, finding.location.line)), finding.evidence.clone())
        }));
        self.left_out(sign_off.findings.left_out, "finding");
    }
}
