//! The first line of a review, which is all that a hurried reviewer reads.

use indexmap::{IndexMap, IndexSet};
use polc_analysis::diff::{Category, Direction, Verdict};
use polc_core::policy::Risk;
use polc_report::diff::DescribedChange;
use polc_report::diff::sentence::{Template, abridged};
use polc_syntax::text;

use super::entries::sentence;

/// How many like changes a sentence names.
const MOST_NAMED: usize = 3;
const MOST_SENTENCES: usize = 3;
const QUOTATION_WIDTH: usize = 70;

pub fn risk_words(risk: Risk) -> &'static str {
    match risk {
        Risk::AnyCode => "code execution",
        Risk::WayOut => "a way out for data",
        Risk::Secret => "an exposed secret",
        Risk::LostGuard => "a lost guard",
    }
}

/// What a reader counts as one change. The hooks of one event share a subject.
fn identity(change: &DescribedChange) -> (Direction, &str) {
    (change.direction, if change.kind == Category::Entry { &change.summary } else { &change.subject })
}

/// A few sentences on the changes that matter most, each with those like it, and how many more there are. `changes` are in
/// the order of their rank.
pub fn overview(verdict: Verdict, changes: &[&DescribedChange]) -> Option<String> {
    let first = *changes.first()?;
    let is_counted = |direction| verdict != Verdict::Widens || direction != Direction::Narrows;
    // The first of each risk leads a sentence. Then so does whatever comes next, while there is room.
    let mut firsts: Vec<_> = changes.iter().filter(|it| it.shown_risk().is_some()).collect();
    firsts.dedup_by_key(|change| change.shown_risk());
    let narrowing = changes.iter().find(|it| it.direction == Direction::Narrows && is_counted(it.direction));
    let (mut sentences, mut named) = (Vec::new(), IndexSet::new());
    for leader in [&first].into_iter().chain(firsts).chain(narrowing).chain(changes) {
        let is_wanted = sentences.len() < 2 || sentences.len() < MOST_SENTENCES && leader.shown_risk().is_some();
        if is_wanted && is_counted(leader.direction) && !named.contains(&identity(leader)) {
            let class = |it: &DescribedChange| (it.direction, it.shown_risk(), sentence(it, ""));
            let peers =
                changes.iter().copied().filter(|it| !named.contains(&identity(it)) && class(it) == class(leader));
            let (template, objects) = said_together(leader, &peers.collect::<Vec<_>>());
            named.extend(objects.values().flatten().map(|change| identity(change)));
            sentences.push((*leader, template.filled(&Vec::from_iter(objects.into_keys()), MOST_NAMED)));
        }
    }
    sentences.sort_by_key(|(leader, _)| leader.rank());
    let mut parts = Vec::new();
    for (index, (leader, summary)) in sentences.iter().enumerate() {
        let (said, before) = (sentence(leader, summary), index.checked_sub(1).map(|before| sentences[before].0));
        let said = match said.strip_prefix("the agent ").filter(|_| before.is_some_and(|it| it.actor == leader.actor)) {
            Some(predicate) => format!("it {predicate}"),
            None => said,
        };
        let risk = leader.shown_risk().map(|risk| format!(" (risk: {})", risk_words(risk))).unwrap_or_default();
        parts.push(abridged(&said, QUOTATION_WIDTH) + &risk);
    }
    let nouns =
        [(Direction::Widens, "widening"), (Direction::Unproved, "unproved change"), (Direction::Narrows, "narrowing")];
    for (direction, noun) in nouns.into_iter().filter(|(direction, _)| is_counted(*direction)) {
        let others =
            changes.iter().map(|change| identity(change)).filter(|it| it.0 == direction && !named.contains(it));
        let more = if named.iter().any(|it| it.0 == direction) { "more " } else { "" };
        let count = others.collect::<IndexSet<_>>().len();
        parts.extend((count > 0).then(|| text::count(count, &format!("{more}{noun}"))));
    }
    Some(parts.join("; "))
}

/// The template of a sentence about `leader` and the peers that are like it, and their changes by what they are about.
fn said_together<'c>(
    leader: &DescribedChange,
    peers: &[&'c DescribedChange],
) -> (Template, IndexMap<String, Vec<&'c DescribedChange>>) {
    let fitting = |template_of: fn(&DescribedChange) -> Template| {
        let (template, mut objects) = (template_of(leader), IndexMap::<_, Vec<_>>::new());
        for (change, other) in peers.iter().map(|change| (*change, template_of(change))) {
            if (&other.before, &other.after) == (&template.before, &template.after) {
                objects.entry(other.object).or_default().push(change);
            }
        }
        (template, objects)
    };
    let covered = |(_, objects): &(Template, IndexMap<_, Vec<&'c DescribedChange>>)| {
        objects.values().flatten().map(|change| identity(change)).collect::<IndexSet<_>>().len()
    };
    // Naming every host or program matters more than the details that follow each.
    let loose = fitting(|change| match (&change.brief, change.kind) {
        (Some(brief), _) if brief.contains("further program") => Template::of(brief),
        (Some(brief), _) => Template { after: String::new(), ..Template::of(brief) },
        (None, Category::Entry) => Template::of(&change.summary).without_details(),
        (None, _) => Template::of(&change.summary),
    });
    let exact = fitting(|change| Template::of(&change.summary));
    if loose.1.len() > 1 && covered(&loose) > covered(&exact) { loose } else { exact }
}
