//! The section on what each scope can do.

use std::collections::BTreeMap;

use polc_analysis::signoff::grants::{Ability, GrantAnswer};
use polc_analysis::signoff::radius::{Access, Approval, Radius};
use polc_analysis::signoff::{Capped, Statement};
use polc_core::policy::Verb;
use polc_syntax::text::{self, Word};

use super::page::{Cell, Line, Page, Tone};

/// Of one row from `std`, which is the same in every policy. The JSON has them all.
const MOST_STD_PATTERNS: usize = 6;
const MOST_RESTRICTIONS: usize = 8;
const MOST_UNLIMITED: usize = 12;

pub fn name(task: Option<&str>, tool: Option<&str>) -> Line {
    let parts =
        [("task ", task), ("tool ", tool)].into_iter().filter_map(|(kind, name)| Some(Line::new(kind).code(name?)));
    Line::joined(parts, ", ").or("top level")
}

impl Page {
    pub(super) fn blast_radius(&mut self, scopes: &Capped<Radius>) {
        self.heading(2, "Blast radius");
        self.paragraph(
            "What gets through once denials, conditions and approvals have had their say. All else is denied. A path \
             covers what is beneath it.",
        );
        for scope in &scopes.shown {
            self.scope(scope);
        }
        self.left_out(scopes.left_out, "scope");
    }

    fn scope(&mut self, scope: &Radius) {
        self.heading(3, Line::new("Scope: ").then(name(scope.task.as_deref(), scope.tool.as_deref())));
        if scope.extends_top_level {
            self.paragraph(match scope.tool {
                Some(_) => "It has what the top level and the calling task have, with these differences.",
                None => "It has what the top level has, with these differences.",
            });
        }
        let nothing = if scope.extends_top_level { "nothing more" } else { "nothing" };
        let mut rows: Vec<Vec<Cell>> = Vec::new();
        for ability in Ability::ALL {
            let start = rows.len();
            rows.extend(scope.access.iter().filter(|access| access.ability == *ability).map(row));
            let remark = match scope.left_out.get(ability) {
                Some(number) => Some(Line::default().badge(Tone::Doubtful, &format!("{number} more, not examined"))),
                None => (rows.len() == start && !scope.extends_top_level).then(|| nothing.into()),
            };
            rows.extend(remark.map(|remark| vec![Vec::new(), vec![remark], Vec::new(), Vec::new()]));
            if let Some(first) = rows.get_mut(start).and_then(|row| row.first_mut()) {
                first.push(Line::default().badge(Tone::Plain, ability.word()));
            }
        }
        self.table(["Can", "What", "Answer", "Narrowed by"], rows);

        let lost =
            scope.withdrawn.iter().map(|lost| Line::new(&format!("{} ", verbs(&lost.verbs))).code(&lost.pattern));
        let mut rows = Vec::from_iter((!scope.withdrawn.is_empty()).then(|| ("Loses", vec![Line::joined(lost, "; ")])));
        let mut approvals: Cell = scope.approvals.shown.iter().map(approval).collect();
        approvals.extend(more(scope.approvals.left_out));
        rows.extend([("Spends", spending(scope)), ("Needs a person", approvals)]);
        let or_nothing = |cell: Cell| if cell.is_empty() { vec![nothing.into()] } else { cell };
        self.table(["It also", "What"], rows.into_iter().map(|(what, cell)| vec![vec![what.into()], or_nothing(cell)]));
    }
}

fn verbs(verbs: &[Verb]) -> String {
    verbs.iter().map(|verb| verb.word()).collect::<Vec<_>>().join(", ")
}

fn more(number: usize) -> Option<Line> {
    (number > 0).then(|| Line::new(&format!("and {number} more")))
}

fn quoted(statement: &Statement) -> Line {
    Line::default().code(&statement.text).words(" ").location(&statement.location())
}

fn row(access: &Access) -> Vec<Cell> {
    let shown = if access.is_std { access.patterns.len().min(MOST_STD_PATTERNS) } else { access.patterns.len() };
    let patterns = Line::codes(&access.patterns[..shown]).and_more(access.patterns.len() - shown);
    let source =
        access.granted_by.first().map(|grant| if access.is_std { grant.file.clone() } else { grant.location() });
    let what = Line::new(&format!("{} ", verbs(&access.verbs)))
        .then(patterns)
        .words(" ")
        .location(&source.unwrap_or_default());
    let answer = match access.answer {
        GrantAnswer::Allow => "allowed".into(),
        GrantAnswer::AskForSome => Line::default().badge(Tone::Doubtful, "a person, for some"),
        GrantAnswer::Ask => Line::default().badge(Tone::Doubtful, "a person"),
        GrantAnswer::Undecided => Line::default().badge(Tone::Bad, "undecided"),
    };
    let qualified = access.granted_by.iter().filter(|_| access.is_qualified);
    let mut narrowed: Cell = qualified.map(|grant| Line::default().code(&grant.text)).collect();
    // A file of `std` is known by its name, and its statements would bury the policy's own.
    let (mut libraries, mut own) = (BTreeMap::<&str, usize>::new(), Vec::new());
    for restriction in &access.restrictions.shown {
        match restriction.file.starts_with("std/") {
            true => *libraries.entry(&restriction.file).or_default() += 1,
            false => own.push(restriction),
        }
    }
    narrowed.extend(own.iter().take(MOST_RESTRICTIONS).copied().map(quoted));
    let library = |(file, number)| Line::new(&format!("{} of ", text::count(number, "rule"))).code(file);
    narrowed.extend(libraries.into_iter().map(library));
    let hidden = own.len().saturating_sub(MOST_RESTRICTIONS) + access.restrictions.left_out;
    if hidden > 0 {
        narrowed.push(Line::new(&format!("and up to {hidden} more")));
    }
    vec![Vec::new(), vec![what], vec![answer], narrowed]
}

fn spending(scope: &Radius) -> Cell {
    let mut lines = Cell::new();
    for (kind, statements) in [("", &scope.limits), ("sandbox ", &scope.sandbox)] {
        lines.extend(statements.shown.iter().map(|statement| Line::new(kind).then(quoted(statement))));
        lines.extend(more(statements.left_out));
    }
    for credential in &scope.credentials.shown {
        let hosts = Line::codes(&credential.sent_to.shown).and_more(credential.sent_to.left_out);
        lines.push(Line::new("the credential ").code(&credential.name).words(" at ").then(hosts));
    }
    lines.extend(more(scope.credentials.left_out));
    let costs = |access: &&Access| access.verbs.iter().any(|verb| verb.is_outbound() || *verb == Verb::Call);
    let unlimited = scope.access.iter().filter(costs).filter(|it| !it.is_limited && it.answer != GrantAnswer::Ask);
    let mut patterns: Vec<String> = unlimited.flat_map(|access| access.patterns.clone()).collect();
    patterns.dedup();
    let hidden = patterns.split_off(patterns.len().min(MOST_UNLIMITED)).len();
    if !patterns.is_empty() {
        let start = Line::default().badge(Tone::Doubtful, "no limit statement").words(" covers all use of ");
        lines.push(start.then(Line::codes(&patterns)).and_more(hidden));
    }
    lines
}

fn approval(approval: &Approval) -> Line {
    let who = match &approval.approval {
        Some(name) if approval.approvers.shown.is_empty() => Line::default().code(name),
        Some(name) => Line::default()
            .code(name)
            .words(&format!(", which is {} of ", approval.quorum))
            .then(Line::codes(&approval.approvers.shown).and_more(approval.approvers.left_out)),
        None => "whoever started polc".into(),
    };
    quoted(&approval.rule).words(" asks ").then(who).words(&format!(" (lasts {})", approval.lasts))
}
