//! Reports the gaps that stay open: one error for each target and cause, with each remedy given once.

use std::collections::BTreeMap;

use polc_core::policy::{TargetName, Verb};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::{self, Word};

use crate::enforcement::Gap;
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::statement::Statement;
use crate::subject::Subject;
use crate::waivers;

/// The most waivers that one error suggests. The next build suggests the rest.
const MOST_WAIVERS: usize = 12;

#[derive(Default)]
pub(crate) struct OpenGaps<'i> {
    groups: Vec<Group<'i>>,
    indices: BTreeMap<(TargetName, GapCause), usize>,
}

struct Group<'i> {
    target: TargetName,
    reason: String,
    witness: Option<String>,
    remedies: Vec<String>,
    statements: Vec<StatementGaps<'i>>,
}

/// One statement, with the gaps of one cause in each of its verbs.
struct StatementGaps<'i> {
    statement: &'i Statement,
    gaps: Vec<(Option<Verb>, Gap)>,
}

impl<'i> OpenGaps<'i> {
    /// The gaps of one statement must be added one after another.
    pub fn add(
        &mut self,
        target: TargetName,
        statement: &'i Statement,
        verb: Option<Verb>,
        gap: &Gap,
        witness: Option<&str>,
    ) {
        let index = *self.indices.entry((target, gap.cause)).or_insert_with(|| {
            let (reason, witness) = (gap.reason.clone(), witness.map(str::to_owned));
            self.groups.push(Group { target, reason, witness, remedies: Vec::new(), statements: Vec::new() });
            self.groups.len() - 1
        });
        let group = &mut self.groups[index];
        for remedy in &gap.remedies {
            if !group.remedies.contains(remedy) {
                group.remedies.push(remedy.clone());
            }
        }
        match group.statements.last_mut().filter(|leaking| leaking.statement.subject == statement.subject) {
            Some(leaking) => leaking.gaps.push((verb, gap.clone())),
            None => group.statements.push(StatementGaps { statement, gaps: vec![(verb, gap.clone())] }),
        }
    }

    /// A statement counts once for each target and cause.
    pub fn count(&self) -> usize {
        self.groups.iter().map(|group| group.statements.len()).sum()
    }

    pub fn diagnostics(&self, job: &Job) -> Vec<Diagnostic> {
        let numbered = (1..).zip(&self.groups);
        numbered.map(|(number, group)| group.diagnostic(job, number == self.groups.len())).collect()
    }
}

impl Group<'_> {
    fn diagnostic(&self, job: &Job, is_last: bool) -> Diagnostic {
        let (target, first) = (self.target, &self.statements[0]);
        let location = |leaking: &StatementGaps| {
            leaking.statement.span.map_or("the default denial".to_owned(), |span| job.sources.location(span))
        };
        let mut message = format!("{target} cannot enforce {}: {}", first.subject(), self.reason);
        if let Some(others) = text::some_of(self.statements[1..].iter().map(location), "statement") {
            message += &format!("; likewise {others}");
        }

        let mut remedies = self.remedies.clone();
        let shown = self.statements.iter().take(MOST_WAIVERS);
        let mut suggested = Vec::new();
        for waiver in
            shown.flat_map(|leaking| waivers::suggest(job.policy, target, leaking.statement.subject, &leaking.gaps))
        {
            if !suggested.contains(&waiver) {
                suggested.push(waiver);
            }
        }
        if self.statements.len() > MOST_WAIVERS {
            suggested.push(format!("… and {}", text::count(self.statements.len() - MOST_WAIVERS, "other")));
        }
        match &suggested[..] {
            [] => {}
            [waiver] => remedies.push(format!("accept it in the policy: {waiver}")),
            several => remedies.push(format!("accept each in the policy:\n    {}", several.join("\n    "))),
        }
        if is_last {
            let action = if target == TargetName::Run { "start" } else { "build" };
            remedies.push(format!("{action} anyway, with every gap open: --accept-gaps"));
        }

        let diagnostic = Diagnostic::new(Code::Gap, first.statement.span.unwrap_or_default(), message);
        let help = (!remedies.is_empty()).then(|| format!("the ways out:\n- {}", remedies.join("\n- ")));
        Diagnostic { witness: self.witness.clone(), help, fix: None, ..diagnostic }
    }
}

impl StatementGaps<'_> {
    fn subject(&self) -> String {
        let verbs = text::list(waivers::written_verbs(&self.gaps).iter().map(|it| format!("`{}`", it.word())), "and");
        match self.statement.subject {
            Subject::Setting(_) => "this setting".to_owned(),
            Subject::Default => format!("the default denial of {verbs}"),
            _ => format!("{verbs} as this says"),
        }
    }
}
