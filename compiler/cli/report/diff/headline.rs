//! The first line of a review, which is all that a hurried reviewer reads.

use indexmap::{IndexMap, IndexSet};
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
        let class = |it: &DescribedChange| (it.direction, it.shown_risk(), it.task.clone(), it.tool.clone());
        let peers: Vec<_> = changes.iter().copied().filter(|it| class(it) == class(leader)).collect();
        let (template, objects) = said_together(leader, &peers);
        named.extend(objects.values().flatten().map(|change| (change.direction, &change.subject)));
        let said = sentence(leader, &template.filled(&Vec::from_iter(objects.into_keys()), MOST_NAMED));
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

/// The template of a sentence about `leader` and the peers that are like it, and their changes by what they are about.
fn said_together<'c>(
    leader: &DescribedChange,
    peers: &[&'c DescribedChange],
) -> (Template, IndexMap<String, Vec<&'c DescribedChange>>) {
    let fitting = |template_of: fn(&DescribedChange) -> Option<Template>| {
        let (template, mut objects) = (template_of(leader)?, IndexMap::<_, Vec<_>>::new());
        for (change, other) in peers.iter().filter_map(|change| Some((*change, template_of(change)?))) {
            if (&other.before, &other.after) == (&template.before, &template.after) {
                objects.entry(other.object).or_default().push(change);
            }
        }
        Some((template, objects))
    };
    let subjects = |(_, objects): &(Template, IndexMap<_, Vec<&DescribedChange>>)| {
        objects.values().flatten().map(|change| &change.subject).collect::<IndexSet<_>>().len()
    };
    // Naming every host matters more than the methods and the programs.
    let by_host = fitting(|change| Some(Template { after: String::new(), ..Template::of(change.brief.as_ref()?) }));
    let exact = fitting(|change| Some(Template::of(&change.summary)));
    by_host
        .into_iter()
        .chain(exact)
        .max_by_key(subjects)
        .unwrap_or_else(|| (Template::of(&leader.summary), IndexMap::new()))
}
