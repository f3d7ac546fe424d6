//! The gaps that stay open, as errors: one for each target and cause, with each way out given once.

use std::collections::BTreeMap;

use polc_core::policy::{TargetName, Verb};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::{self, Word};

use crate::job::Job;
use crate::ledger::{Cause, Leak, Subject};
use crate::{build::Item, waivers};

/// Of the waivers that one error suggests. The next build suggests the rest.
const MOST_WAIVERS: usize = 12;

#[derive(Default)]
pub struct OpenGaps<'i> {
    groups: Vec<Group<'i>>,
    places: BTreeMap<(TargetName, Cause), usize>,
}

struct Group<'i> {
    target: TargetName,
    reason: String,
    witness: Option<String>,
    ways_out: Vec<String>,
    gaps: Vec<Gap<'i>>,
}

/// One statement, with all of its verbs that leak for one cause.
struct Gap<'i> {
    item: &'i Item,
    leaks: Vec<(Option<Verb>, Leak)>,
}

impl<'i> OpenGaps<'i> {
    /// The leaks of one statement must be added one after another.
    pub fn add(&mut self, target: TargetName, item: &'i Item, verb: Option<Verb>, leak: &Leak, witness: Option<&str>) {
        let place = *self.places.entry((target, leak.cause.clone())).or_insert_with(|| {
            let (reason, witness) = (leak.reason.clone(), witness.map(str::to_owned));
            self.groups.push(Group { target, reason, witness, ways_out: Vec::new(), gaps: Vec::new() });
            self.groups.len() - 1
        });
        let group = &mut self.groups[place];
        for way in &leak.ways_out {
            if !group.ways_out.contains(way) {
                group.ways_out.push(way.clone());
            }
        }
        match group.gaps.last_mut().filter(|gap| gap.item.subject == item.subject) {
            Some(gap) => gap.leaks.push((verb, leak.clone())),
            None => group.gaps.push(Gap { item, leaks: vec![(verb, leak.clone())] }),
        }
    }

    /// A statement counts once for each target and cause.
    pub fn count(&self) -> usize {
        self.groups.iter().map(|group| group.gaps.len()).sum()
    }

    pub fn diagnostics(&self, job: &Job) -> Vec<Diagnostic> {
        let numbered = (1..).zip(&self.groups);
        numbered.map(|(number, group)| group.diagnostic(job, number == self.groups.len())).collect()
    }
}

impl Group<'_> {
    fn diagnostic(&self, job: &Job, is_last: bool) -> Diagnostic {
        let (target, first) = (self.target, &self.gaps[0]);
        let place =
            |gap: &Gap| gap.item.span.map_or("the default denial".to_owned(), |span| job.sources.location(span));
        let mut message = format!("{target} cannot enforce {}: {}", first.subject(), self.reason);
        if let Some(others) = text::some_of(self.gaps[1..].iter().map(place), "statement") {
            message += &format!("; likewise {others}");
        }

        let mut ways = self.ways_out.clone();
        let shown = self.gaps.iter().take(MOST_WAIVERS);
        let mut suggested = Vec::new();
        for waiver in shown.flat_map(|gap| waivers::suggest(job.policy, target, gap.item.subject, &gap.leaks)) {
            if !suggested.contains(&waiver) {
                suggested.push(waiver);
            }
        }
        if self.gaps.len() > MOST_WAIVERS {
            suggested.push(format!("… and {}", text::count(self.gaps.len() - MOST_WAIVERS, "other")));
        }
        match &suggested[..] {
            [] => {}
            [waiver] => ways.push(format!("accept it in the policy: {waiver}")),
            several => ways.push(format!("accept each in the policy:\n    {}", several.join("\n    "))),
        }
        if is_last {
            let action = if target == TargetName::Run { "start" } else { "build" };
            ways.push(format!("{action} anyway, with every gap open: --accept-gaps"));
        }

        let diagnostic = Diagnostic::new(Code::Gap, first.item.span.unwrap_or_default(), message);
        let help = (!ways.is_empty()).then(|| format!("the ways out:\n- {}", ways.join("\n- ")));
        Diagnostic { witness: self.witness.clone(), help, ..diagnostic }
    }
}

impl Gap<'_> {
    fn subject(&self) -> String {
        let verbs = text::list(waivers::written_verbs(&self.leaks).iter().map(|it| format!("`{}`", it.word())), "and");
        match self.item.subject {
            Subject::Setting(_) => "this setting".to_owned(),
            Subject::Default => format!("the default denial of {verbs}"),
            _ => format!("{verbs} as this says"),
        }
    }
}
