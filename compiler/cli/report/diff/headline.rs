//! The first line of a review, which is all that a hurried reviewer reads.

use indexmap::IndexSet;
use polc_analysis::diff::{Direction, Verdict};
use polc_core::policy::Risk;
use polc_report::diff::DescribedChange;
use polc_report::diff::sentence::{Template, abridged};
use polc_syntax::text;

use super::entries::sentence;

/// How many like changes a sentence names.
const MOST_NAMED: usize = 3;
const QUOTATION_WIDTH: usize = 70;

pub fn risk_words(risk: Risk) -> &'static str {
    match risk {
        Risk::AnyCode => "code execution",
        Risk::WayOut => "a way out for data",
        Risk::Secret => "an exposed secret",
        Risk::LostGuard => "a lost guard",
    }
}

/// The riskiest change with those like it, the first of each other risk, and how many more there are. `changes` are in the
/// order of their rank.
pub fn overview(verdict: Verdict, changes: &[&DescribedChange]) -> Option<String> {
    let first = changes.first()?;
    let (mut parts, mut named) = (Vec::new(), IndexSet::new());
    let mut leaders: Vec<_> = changes.iter().filter(|it| it.direction == first.direction).collect();
    leaders.dedup_by_key(|change| change.shown_risk());
    for leader in leaders.into_iter().filter(|it| std::ptr::eq(**it, *first) || it.shown_risk().is_some()).take(3) {
        let template = Template::of(&leader.summary);
        let mut objects = IndexSet::new();
        for change in changes.iter().filter(|it| {
            (it.direction, it.shown_risk(), &it.task, &it.tool)
                == (leader.direction, leader.shown_risk(), &leader.task, &leader.tool)
        }) {
            let Template { before, object, after } = Template::of(&change.summary);
            if (&before, &after) == (&template.before, &template.after) {
                objects.insert(object);
                named.insert((change.direction, &change.subject));
            }
        }
        let said = sentence(leader, &template.filled(&Vec::from_iter(objects), MOST_NAMED));
        // The parts after the first share its grammatical subject.
        let said = match said.strip_prefix(first.actor).filter(|_| !parts.is_empty()) {
            Some(predicate) => format!("it{predicate}"),
            None => said,
        };
        let risk = leader.shown_risk().map(|risk| format!(" (risk: {})", risk_words(risk))).unwrap_or_default();
        parts.push(abridged(&said, QUOTATION_WIDTH) + &risk);
    }
    let others = |direction: Direction| {
        let subjects = changes.iter().map(|change| (change.direction, &change.subject));
        subjects.filter(|subject| subject.0 == direction && !named.contains(subject)).collect::<IndexSet<_>>().len()
    };
    let nouns =
        [(Direction::Widens, "widening"), (Direction::Unproved, "unproved change"), (Direction::Narrows, "narrowing")];
    for (direction, noun) in nouns {
        let (count, more) = (others(direction), if direction == first.direction { "more " } else { "" });
        if count > 0 && (verdict != Verdict::Widens || direction != Direction::Narrows) {
            parts.push(text::count(count, &format!("{more}{noun}")));
        }
    }
    Some(parts.join("; "))
}
