//! The sections on the hardening list and on the OWASP risks.

use polc_analysis::signoff::evidence::Status;
use polc_report::signoff::SignOff;
use polc_report::signoff::evidence::{DescribedCase, DescribedEvidence};
use polc_syntax::text::Word;

use super::page::{Line, Page, Tone};

const MEANINGS: [(Status, &str); 6] = [
    (Status::Holds, "nothing that the policy allows goes against the claim"),
    (Status::Fails, "a request or a setting goes against it"),
    (Status::Undecided, "polc could neither prove nor refute it"),
    (Status::Waived, "it does not hold, and a waiver accepts that"),
    (Status::Gated, "only a person's approval stands in the way"),
    (Status::Unstated, "the policy gives nothing to judge it by"),
];

pub fn badge(status: Status) -> Line {
    let (tone, words) = match status {
        Status::Holds => (Tone::Good, "holds"),
        Status::Unstated => (Tone::Plain, "not stated"),
        Status::Gated => (Tone::Doubtful, "open with approval"),
        Status::Waived => (Tone::Doubtful, "waived"),
        Status::Undecided => (Tone::Doubtful, "undecided"),
        Status::Fails => (Tone::Bad, "does not hold"),
    };
    Line::default().badge(tone, words)
}

impl Page {
    pub(super) fn hardening(&mut self, evidence: &[DescribedEvidence]) {
        self.heading(2, "Hardening list for code executors");
        self.paragraph(
            "Each claim is put to the policy for all scopes at once. One that holds is true of a deployment only as far \
             as its targets enforce the policy.",
        );
        self.paragraph(Line::joined(MEANINGS.map(|(status, means)| badge(status).words(&format!(": {means}."))), " "));
        self.claims(evidence.iter().filter(|item| item.is_hardening));
    }

    pub(super) fn owasp(&mut self, sign_off: &SignOff) {
        self.heading(2, "OWASP Top 10 for Agentic Applications (2026)");
        self.paragraph("No policy settles any of these risks, so none has a status. The choice of evidence is polc's, not OWASP's.");
        let rows = sign_off.owasp.iter().map(|risk| {
            let items = sign_off.evidence.iter().filter(|item| risk.evidence.contains(&item.id));
            vec![
                vec![Line::new(&format!("{} {}", risk.id, risk.name))],
                items.map(|item| badge(item.status).words(&format!(" {}", item.id))).collect(),
                vec![risk.outside.into()],
            ]
        });
        self.table(["Risk", "Evidence", "Outside what a policy can say"], rows);
        self.heading(3, "Evidence beyond the hardening list");
        self.claims(sign_off.evidence.iter().filter(|item| !item.is_hardening));
    }

    fn claims<'e>(&mut self, items: impl Iterator<Item = &'e DescribedEvidence> + Clone) {
        let row = |item: &DescribedEvidence| {
            let reason = item.cases.shown.first().filter(|_| item.status == Status::Unstated);
            let claim = reason
                .into_iter()
                .fold(Line::new(item.claim), |it, case| it.words(" But ").words(&case.message).words("."));
            vec![vec![item.id.word().into()], vec![badge(item.status)], vec![claim]]
        };
        self.table(["Item", "Status", "Claim"], items.clone().map(row));
        for item in items.filter(|item| item.status > Status::Unstated) {
            self.heading(4, Line::new(&format!("{} ", item.id)).then(badge(item.status)));
            self.list(item.cases.shown.iter().map(|case| (sentence(case, item.status), case.lines.clone())));
            self.left_out(item.cases.left_out, "case");
        }
    }
}

fn sentence(case: &DescribedCase, status_of_claim: Status) -> Line {
    let start = if case.status == status_of_claim { Line::default() } else { badge(case.status).words(" ") };
    let location = case.file.as_ref().zip(case.line).map(|(file, line)| format!("{file}:{line}"));
    location.into_iter().fold(start.prose(&case.message), |line, location| line.words(" ").location(&location))
}
