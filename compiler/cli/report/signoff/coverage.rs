//! The section that sets the targets side by side.

use polc_report::signoff::coverage::{Comparison, Departure, Grade, Grades, Target};
use polc_syntax::text::Word;
use polc_targets::job::Options;

use super::page::{Cell, Line, Page, Tone};

/// Targets in one table. More would not fit a printed page, so they go into another.
const MOST_COLUMNS: usize = 6;

fn badge(grade: Grade) -> Line {
    let tone = match grade {
        Grade::Elsewhere => return "–".into(),
        Grade::Exact => Tone::Good,
        Grade::Snapshot | Grade::Stricter => Tone::Plain,
        Grade::Waived => Tone::Doubtful,
        Grade::Gap => Tone::Bad,
    };
    Line::default().badge(tone, grade.word())
}

impl Page {
    pub(super) fn coverage(&mut self, comparison: &Comparison) {
        self.heading(2, "Coverage");
        if comparison.targets.is_empty() {
            let line =
                Line::new("No target was chosen, so nothing here shows that any rule is enforced. Name some with ");
            return self.paragraph(line.code("--target").words("."));
        }
        self.paragraph(
            "Each target is built on its own, so a gap is shown even if another target would close it. A cell has the \
             worst status of what it stands for: exact, snapshot (exact for the files that were there), stricter, waived \
             (a gap that a waiver accepts) or gap. A dash means that the target leaves it to something else.",
        );
        let options = changed(&comparison.options);
        if !options.is_empty() {
            self.paragraph(Line::new("Built with ").then(Line::codes(&options)).words("."));
        }
        let built: Vec<&Target> = comparison.targets.iter().filter(|target| target.failure.is_none()).collect();
        let verbs = comparison.verbs.iter().map(|(verb, grades)| (Line::new(verb.word()), grades));
        self.side_by_side("Verb", &built, &verbs.collect::<Vec<_>>());
        let statements = comparison.statements.shown.iter().map(|row| {
            let line = match &row.text {
                Some(text) => Line::default().code(text).words(" ").location(&row.location),
                None => Line::new("all of ").code(&row.location),
            };
            (line, &row.targets)
        });
        self.side_by_side("Statement", &built, &statements.collect::<Vec<_>>());
        self.left_out(comparison.statements.left_out, "statement");
        for target in &comparison.targets {
            self.target(target);
        }
    }

    fn side_by_side(&mut self, subject: &str, targets: &[&Target], rows: &[(Line, &Grades)]) {
        for targets in targets.chunks(MOST_COLUMNS) {
            let row = |(line, grades): &(Line, &Grades)| {
                let grade = |target: &&Target| grades.get(&target.name).copied().unwrap_or(Grade::Elsewhere);
                let cells = targets.iter().map(|target| vec![badge(grade(target))]);
                [vec![line.clone()]].into_iter().chain(cells).collect::<Vec<Cell>>()
            };
            self.table(
                [subject].into_iter().chain(targets.iter().map(|target| target.name.word())),
                rows.iter().map(row),
            );
        }
    }

    fn target(&mut self, target: &Target) {
        self.heading(3, Line::new(&format!("Target: {}", target.name)));
        if let Some(failure) = &target.failure {
            return self.paragraph(Line::default().badge(Tone::Bad, "cannot be built").words(" ").prose(failure));
        }
        let counts = target.counts.iter().rev().map(|(grade, number)| Line::new(&format!("{number} {grade}")));
        self.paragraph(Line::new("Statements: ").then(Line::joined(counts, ", ")).words("."));
        let mut items: Vec<_> = target.departures.shown.iter().map(departure).collect();
        let hidden = target.departures.left_out;
        if hidden > 0 {
            items.push((Line::new(&format!("And {hidden} more, no worse than these.")), Vec::new()));
        }
        let terms =
            [("Warns: ", &target.warnings), ("Always allows: ", &target.baseline), ("Assumes: ", &target.assumptions)];
        for (kind, terms) in terms {
            items.extend(terms.shown.iter().map(|term| (Line::new(kind).prose(term), Vec::new())));
            if terms.left_out > 0 {
                items.push((Line::new(&format!("{kind}{} more", terms.left_out)), Vec::new()));
            }
        }
        self.list(items);
    }
}

fn departure(departure: &Departure) -> (Line, Vec<String>) {
    let locations =
        Line::joined(departure.locations.shown.iter().map(|location| Line::default().location(location)), ", ");
    let line = badge(departure.status).words(" ").prose(&departure.reason).words(" ").then(locations);
    let witness = departure.witness.iter().map(|witness| format!("request: {witness}"));
    let waived = departure.waived.iter().map(|because| format!("waived:  {because}"));
    (line.and_more(departure.locations.left_out), witness.chain(waived).collect())
}

/// The options that are not at their defaults. They are found through their JSON, so that a new one cannot be missed.
fn changed(options: &Options) -> Vec<String> {
    let [given, usual] =
        [options, &Options::default()].map(|options| serde_json::to_value(options).unwrap_or_default());
    let fields = given.as_object().into_iter().flatten();
    fields
        .filter(|(name, value)| usual.get(name) != Some(value))
        .map(|(name, value)| format!("{name}={value}"))
        .collect()
}
